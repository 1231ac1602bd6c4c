#include "tests/support/samples.h"

#include "tests/support/sandbox.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void write_with_header(const char *path, const void *header, size_t header_bytes,
                              const void *values, size_t bytes) {
  char *file = scratch_memory(header_bytes + bytes);
  memcpy(file, header, header_bytes);
  memcpy(file + header_bytes, values, bytes);
  write_bytes(path, file, header_bytes + bytes);
}

void write_npy_file(const char *path, const char *type, const char *shape, const void *values,
                    int64_t bytes) {
  enum { PREFIX = 10, HEADER = 128 };
  char header[HEADER + 1] = "\x93NUMPY\1\0\x76";
  snprintf(header + PREFIX, sizeof header - PREFIX, "%-117s\n",
           formatted("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", type, shape));
  write_with_header(path, header, HEADER, values, (size_t)bytes);
}

static uint32_t scramble(uint32_t x) {
  x = (x ^ x >> 16) * 0x7feb352dU;
  x = (x ^ x >> 15) * 0x846ca68bU;
  return x ^ x >> 16;
}

static uint8_t label_of(int row, int classes) {
  return (uint8_t)(scramble((uint32_t)row + 1) % (uint32_t)classes);
}

// Each class has its own bright elements, under noise.
static uint8_t pixel_of(int row, int element, int classes) {
  bool is_bright = scramble((uint32_t)(element * 256 + label_of(row, classes))) % 3 == 0;
  return (uint8_t)(is_bright * 160U + scramble((uint32_t)row * 65537U + (uint32_t)element) % 96);
}

void write_sample_images(int rows, int side, int channels, int classes) {
  int elements = side * side * channels;
  int64_t count = (int64_t)rows * elements;
  float *x = scratch_memory((size_t)count * sizeof *x);
  uint8_t *y = scratch_memory((size_t)rows);
  for (int i = 0; i < count; i++) x[i] = (float)pixel_of(i / elements, i % elements, classes) / 255;
  for (int row = 0; row < rows; row++) y[row] = label_of(row, classes);
  write_npy_file("x.npy", "<f4", formatted("(%d, %d, %d, %d)", rows, side, side, channels), x,
                 count * 4);
  write_npy_file("y.npy", "|u1", formatted("(%d,)", rows), y, rows);
}

static void write_idx(const char *prefix, int first, int rows) {
  enum { CELLS = 28 * 28 };
  uint8_t header[16] = {
      0, 0, 8, 3, 0, 0, (uint8_t)(rows >> 8), (uint8_t)rows, [11] = 28, [15] = 28};
  uint8_t *values = scratch_memory((size_t)rows * CELLS);
  for (int i = 0; i < rows * CELLS; i++) values[i] = pixel_of(first + i / CELLS, i % CELLS, 10);
  write_with_header(formatted("%s-images-idx3-ubyte", prefix), header, 16, values,
                    (size_t)rows * CELLS);
  header[3] = 1;
  for (int row = 0; row < rows; row++) values[row] = label_of(first + row, 10);
  write_with_header(formatted("%s-labels-idx1-ubyte", prefix), header, 8, values, (size_t)rows);
}

static void write_cifar(const char *path, int first, int rows) {
  enum { RECORD = 1 + 3 * 32 * 32 };
  uint8_t *file = scratch_memory((size_t)rows * RECORD);
  for (int i = 0; i < rows * RECORD; i++)
    file[i] = i % RECORD ? pixel_of(first + i / RECORD, i % RECORD, 10)
                         : label_of(first + i / RECORD, 10);
  write_bytes(path, file, (size_t)rows * RECORD);
}

void write_named_samples(int rows) {
  write_idx("samples/mnist/train", 0, rows);
  write_idx("samples/mnist/t10k", rows, rows / 5);
  write_idx("samples/fashion_mnist/train", 2 * rows, rows);
  write_idx("samples/fashion_mnist/t10k", 3 * rows, rows / 5);
  for (int batch = 0; batch < 5; batch++)
    write_cifar(formatted("samples/cifar10/data_batch_%d.bin", batch + 1), batch * rows, rows / 5);
  write_cifar("samples/cifar10/test_batch.bin", 5 * rows, rows / 5);
  setenv("TFCC_DATA", formatted("%s/samples", getenv("SANDBOX")), 1);
}

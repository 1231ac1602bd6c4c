#include "runtime/run/drawing.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/heap.h"
#include "runtime/support/tensor.h"

#include <libdeflate.h>
#include <math.h>
#include <stdlib.h>

enum {
  MOST_HEIGHT = 256,
  MOST_WIDTH = 512,
  MOST_PANELS = 16,
  CURVE_WIDTH = 256,
  CURVE_HEIGHT = 128
};

typedef struct {
  const TfccTensor *tensor;
  const void *values;
  Drawing drawing;
  int64_t panels;
} Canvas;

// ---- Pixels ----

static bool is_curve(const TfccTensor *tensor) {
  return tensor->shape[0] == 1 && tensor->shape[2] == 1;
}

static bool is_coloured(const TfccTensor *tensor) {
  return tensor->shape[2] == 3;
}

static void choose_scale(Canvas *canvas) {
  const TfccTensor *tensor = canvas->tensor;
  double low = is_coloured(tensor) ? 0 : INFINITY, high = is_coloured(tensor) ? 1 : -INFINITY;
  for (int64_t i = 0; i < tensor_size(tensor); i++) {
    double value = element_load(tensor->type, canvas->values, i);
    if (!isfinite(value)) continue;
    low = fmin(low, value);
    high = fmax(high, value);
  }
  canvas->drawing.low = low <= high ? low : 0;
  canvas->drawing.high = low <= high ? high : 0;
}

// From 0 to 1, or NaN.
static double level_of(const Canvas *canvas, int64_t element) {
  double value = element_load(canvas->tensor->type, canvas->values, element);
  double span = canvas->drawing.high - canvas->drawing.low;
  return !isfinite(value) ? NAN : span > 0 ? (value - canvas->drawing.low) / span : 0.5;
}

static void paint_level(unsigned char *pixel, double level) {
  static const double STOPS[][3] = {{20, 24, 82}, {37, 99, 201}, {80, 190, 150}, {253, 231, 60}};
  int stop = isnan(level) ? 0 : (int)fmin(3 * level, 2);
  for (int i = 0; i < 3; i++)
    pixel[i] =
        (unsigned char)(isnan(level) ? UINT8_MAX
                                     : STOPS[stop][i] + (3 * level - stop) *
                                                            (STOPS[stop + 1][i] - STOPS[stop][i]));
}

// The line's height at the left edge of a column of pixels.
static double curve_at(const Canvas *canvas, int x) {
  int64_t last = canvas->tensor->shape[1] - 1;
  double place = (double)x * (double)last / CURVE_WIDTH;
  int64_t left = smaller((int64_t)place, last - 1);
  double level = level_of(canvas, left);
  level += (place - (double)left) * (level_of(canvas, left + 1) - level);
  return 2 + (1 - level) * (CURVE_HEIGHT - 5);
}

static void paint(const Canvas *canvas, int x, int y, unsigned char *pixel) {
  const int64_t *shape = canvas->tensor->shape;
  if (is_curve(canvas->tensor)) {
    double from = curve_at(canvas, x), to = curve_at(canvas, x + 1);
    paint_level(pixel, y >= fmin(from, to) - 1 && y <= fmax(from, to) + 1 ? 1 / 3.0 : NAN);
    return;
  }
  int64_t row = y * shape[0] / canvas->drawing.height;
  int64_t column = x * shape[1] * canvas->panels / canvas->drawing.width;
  int64_t element = (row * shape[1] + column % shape[1]) * shape[2] + column / shape[1];
  if (!is_coloured(canvas->tensor)) paint_level(pixel, level_of(canvas, element));
  for (int i = 0; is_coloured(canvas->tensor) && i < 3; i++)
    pixel[i] = (unsigned char)fmax(0, round(UINT8_MAX * level_of(canvas, element + i)));
}

// ---- The file ----

static void put_big_endian(FILE *out, uint32_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) fputc((int)(value >> shift & UINT8_MAX), out);
}

// The chunk begins with its type. This ends and frees it.
static void put_chunk(FILE *out, HeapText *chunk) {
  AUTO_FREE char *bytes = heap_text_end(chunk);
  put_big_endian(out, (uint32_t)chunk->size - 4);
  fwrite(bytes, 1, chunk->size, out);
  put_big_endian(out, libdeflate_crc32(0, bytes, chunk->size));
}

// A zlib stream with a stored block for each row, so that programs need carry no compressor.
static void put_rows(FILE *out, const Canvas *canvas) {
  unsigned char row[1 + 3 * MOST_WIDTH] = {0}; // the first byte says that it is not filtered
  int length = 1 + 3 * canvas->drawing.width;
  uint32_t checksum = 1;
  fputs("\x78\x01", out);
  for (int y = 0; y < canvas->drawing.height; y++) {
    for (int x = 0; x < canvas->drawing.width; x++) paint(canvas, x, y, &row[1 + 3 * x]);
    fputc(y + 1 == canvas->drawing.height, out);
    fwrite((uint16_t[]){(uint16_t)length, (uint16_t)~length}, sizeof(uint16_t), 2, out);
    fwrite(row, 1, (size_t)length, out);
    checksum = libdeflate_adler32(checksum, row, (size_t)length);
  }
  put_big_endian(out, checksum);
}

Drawing drawing_make(const TfccTensor *tensor, const void *values) {
  Canvas canvas = {tensor,
                   values,
                   {.name = tensor->name + strlen(PICTURE_PREFIX)},
                   is_coloured(tensor) ? 1 : smaller(tensor->shape[2], MOST_PANELS)};
  Drawing *drawing = &canvas.drawing;
  double height = is_curve(tensor) ? CURVE_HEIGHT : (double)tensor->shape[0];
  double width = is_curve(tensor) ? CURVE_WIDTH : (double)(tensor->shape[1] * canvas.panels);
  double scale = fmin(1, fmin(MOST_HEIGHT / height, MOST_WIDTH / width));
  drawing->height = (int)fmax(1, round(height * scale));
  drawing->width = (int)fmax(1, round(width * scale));
  choose_scale(&canvas);

  HeapText file, chunk;
  fputs("\x89PNG\r\n\x1A\n", heap_text_begin(&file));
  fputs("IHDR", heap_text_begin(&chunk));
  put_big_endian(chunk.stream, (uint32_t)drawing->width);
  put_big_endian(chunk.stream, (uint32_t)drawing->height);
  fwrite("\x08\x02\0\0", 1, 5, chunk.stream); // 8 bits of each colour, and nothing unusual
  put_chunk(file.stream, &chunk);
  fputs("IDAT", heap_text_begin(&chunk));
  put_rows(chunk.stream, &canvas);
  put_chunk(file.stream, &chunk);
  fputs("IEND", heap_text_begin(&chunk));
  put_chunk(file.stream, &chunk);
  drawing->png = heap_text_end(&file);
  drawing->size = file.size;
  return *drawing;
}

// libhdf5 unpacks on one thread, and with zlib. So chunks that are only deflated and shuffled are
// fetched as they are stored, and unpacked outside the lock.
#include "runtime/formats/hdf5/file.h"

#include "runtime/formats/hdf5/library.h"

#include <libdeflate.h>

enum { SLAB_BYTES = 8 << 20, MOST_CHUNK_BYTES = 256 << 20 };

typedef struct {
  const char *name;
  hid_t dataset;
  const Array *form;
  int64_t first, end, width; // rows, and the elements of one
  RunTaker *take;
  void *context;
  hsize_t chunk[H5S_MAX_RANK];
  size_t chunk_bytes; // 0 unless we can unpack them
  bool is_shuffled;
} RowReader;

static void enter(const RowReader *reader) {
  file_libraries_lock();
  h5_blame(reader->name);
}

static void leave(void) {
  h5_blame(NULL);
  file_libraries_unlock();
}

static H5Z_filter_t filter_at(hid_t creation, int index) {
  return h5.H5Pget_filter2(creation, (unsigned)index, NULL, NULL, NULL, 0, NULL, NULL);
}

static void find_chunks(RowReader *reader) {
  hid_t creation = h5.H5Dget_create_plist(reader->dataset), type = h5.H5Dget_type(reader->dataset);
  int filters = h5.H5Pget_nfilters(creation), rank = reader->form->rank;
  reader->is_shuffled = filters == 2 && filter_at(creation, 0) == H5Z_FILTER_SHUFFLE;
  if (filters == 1 + reader->is_shuffled &&
      filter_at(creation, filters - 1) == H5Z_FILTER_DEFLATE &&
      h5.H5Tequal(type, h5_native_type(reader->form->type)) > 0 &&
      h5.H5Pget_chunk(creation, H5S_MAX_RANK, reader->chunk) == rank) {
    double bytes = number_size(reader->form->type);
    for (int axis = 0; axis < rank; axis++) bytes *= (double)reader->chunk[axis];
    if (bytes <= MOST_CHUNK_BYTES) reader->chunk_bytes = (size_t)bytes;
  }
  h5_release(type);
  h5_release(creation);
}

// ---- Chunks ----

static bool fetch_chunk(const RowReader *reader, const hsize_t *corner, HostBuffer *packed) {
  hsize_t size = 0;
  uint32_t skipped_filters = 1;
  enter(reader);
  bool done =
      h5.H5Dget_chunk_storage_size(reader->dataset, corner, &size) >= 0 && size > 0 &&
      size <= 2 * reader->chunk_bytes + 1024 &&
      buffer_allocate(packed, size, reader->name, IGNORED_ERROR) &&
      h5.H5Dread_chunk(reader->dataset, H5P_DEFAULT, corner, &skipped_filters, packed->data) >= 0;
  leave();
  return done && !skipped_filters;
}

// The shuffle filter stores the first bytes of all elements, then all second bytes, and so on.
static inline __attribute__((always_inline)) void unshuffle(const unsigned char *restrict from,
                                                            size_t plane, size_t size, size_t count,
                                                            unsigned char *restrict to) {
  for (size_t i = 0; i < count; i++)
#pragma GCC unroll 8
    for (size_t byte = 0; byte < size; byte++) to[i * size + byte] = from[byte * plane + i];
}

static void take_run(const RowReader *reader, const unsigned char *chunk, int64_t from, int64_t to,
                     int64_t count) {
  enum { PIECE = 2048 };
  NumberType type = reader->form->type;
  size_t size = (size_t)number_size(type), plane = reader->chunk_bytes / size;
  if (!reader->is_shuffled || size == 1) {
    reader->take(reader->context, to, type, chunk + (size_t)from * size, count);
    return;
  }
  unsigned char values[PIECE * sizeof(double)];
  for (int64_t done = 0; done < count; done += PIECE) {
    size_t part = (size_t)(count - done < PIECE ? count - done : PIECE);
    if (size == 2) unshuffle(chunk + from + done, plane, 2, part, values);
    if (size == 4) unshuffle(chunk + from + done, plane, 4, part, values);
    if (size == 8) unshuffle(chunk + from + done, plane, 8, part, values);
    reader->take(reader->context, to + done, type, values, (int64_t)part);
  }
}

// Hands over the part of a chunk that lies in the rows and the array. `from` and `to` count the
// elements before this axis, in the chunk and in the rows.
static void take_box(const RowReader *reader, const unsigned char *chunk, const hsize_t *corner,
                     int axis, int64_t from, int64_t to) {
  const Array *form = reader->form;
  int64_t start = (int64_t)corner[axis], length = (int64_t)reader->chunk[axis];
  int64_t origin = axis ? 0 : reader->first, limit = axis ? form->shape[axis] : reader->end;
  int64_t low = start > origin ? start : origin,
          end = start + length < limit ? start + length : limit;
  from = from * length + low - start;
  to = to * form->shape[axis] + low - origin;
  int64_t inner = 1;
  bool is_whole = true; // in the further axes, so that the box is one run
  for (int later = axis + 1; later < form->rank; later++) {
    is_whole &= (int64_t)reader->chunk[later] == form->shape[later];
    inner *= form->shape[later];
  }
  if (is_whole) take_run(reader, chunk, from * inner, to * inner, (end - low) * inner);
  for (int64_t i = 0; !is_whole && i < end - low; i++)
    take_box(reader, chunk, corner, axis + 1, from + i, to + i);
}

static bool next_corner(const RowReader *reader, hsize_t *corner) {
  for (int axis = reader->form->rank - 1; axis > 0; axis--) {
    if ((int64_t)(corner[axis] += reader->chunk[axis]) < reader->form->shape[axis]) return true;
    corner[axis] = 0;
  }
  return (int64_t)(corner[0] += reader->chunk[0]) < reader->end;
}

// False also for a chunk that was never written, which is left to libhdf5.
static bool read_chunks(const RowReader *reader) {
  AUTO(buffer_free) HostBuffer plain = {0};
  struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
  bool done = decompressor && buffer_allocate(&plain, reader->chunk_bytes, "", IGNORED_ERROR);
  hsize_t corner[H5S_MAX_RANK] = {(hsize_t)reader->first / reader->chunk[0] * reader->chunk[0]};
  for (bool more = true; done && more; more = next_corner(reader, corner)) {
    AUTO(buffer_free) HostBuffer packed = {0};
    done = fetch_chunk(reader, corner, &packed) &&
           libdeflate_zlib_decompress(decompressor, packed.data, packed.size, plain.data,
                                      plain.size, NULL) == LIBDEFLATE_SUCCESS;
    if (done) take_box(reader, plain.data, corner, 0, 0, 0);
  }
  libdeflate_free_decompressor(decompressor);
  return done;
}

// ---- Any other storage ----

static bool read_slabs(const RowReader *reader) {
  NumberType type = reader->form->type;
  int64_t row_bytes = reader->width * number_size(type), step = SLAB_BYTES / row_bytes + 1;
  if (step > reader->end - reader->first) step = reader->end - reader->first;
  AUTO(buffer_free) HostBuffer slab = {0};
  bool done = buffer_allocate(&slab, (size_t)(step * row_bytes), "", IGNORED_ERROR);
  for (int64_t row = reader->first; done && row < reader->end; row += step) {
    int64_t rows = reader->end - row < step ? reader->end - row : step;
    enter(reader);
    done = h5_read_slab(reader->dataset, row, rows, type, slab.data);
    leave();
    if (done)
      reader->take(reader->context, (row - reader->first) * reader->width, type, slab.data,
                   rows * reader->width);
  }
  return done;
}

bool hdf5_read_rows(const char *name, const char *path, const Array *form, int64_t first,
                    int64_t rows, RunTaker *take, void *context, Error *error) {
  int64_t width = array_size(form) / (form->rank ? form->shape[0] : 1);
  RowReader reader = {name, 0, form, first, first + rows, width, take, .context = context};
  enter(&reader);
  hid_t file = h5.H5Fopen(name, READ_ONLY, H5P_DEFAULT);
  reader.dataset = h5.H5Oopen(file, path, h5.links_within);
  find_chunks(&reader);
  leave();
  bool done = (reader.chunk_bytes && read_chunks(&reader)) || read_slabs(&reader);
  enter(&reader);
  h5_release(reader.dataset);
  h5_release(file);
  leave();
  return done || FAIL(error,
                      "%s: the array %s is damaged in rows %lld to %lld" REMEDY
                      "copy or download the file again",
                      name, path, (long long)first + 1, (long long)reader.end);
}

#include "runtime/formats/compression.h"

#include "runtime/support/memory.h"

#include <libdeflate.h>

enum { FREE_ALLOWANCE = 512 << 20, MAX_RATIO = 200, DEFLATE_MAX_RATIO = 1032 };

static uint64_t expansion_limit(Bytes packed) {
  uint64_t limit = (uint64_t)packed.size * MAX_RATIO;
  if (limit < FREE_ALLOWANCE) limit = FREE_ALLOWANCE;
  uint64_t memory = memory_allowed() / 4 * 3;
  return limit < memory ? limit : memory;
}

static bool refuse_size(const char *name, Bytes packed, Error *error) {
  return FAIL(error,
              "%s: expands past the limit of %.0f MB (at most %d times its size or %d MiB, "
              "whichever is more, and within 3/4 of the job's memory)" REMEDY
              "if you trust it, unpack it first",
              name, (double)expansion_limit(packed) / 1e6, MAX_RATIO, FREE_ALLOWANCE >> 20);
}

static bool refuse_damage(const char *name, Error *error) {
  return FAIL(error,
              "%s: the compressed data is truncated or damaged" REMEDY
              "copy or download the file again",
              name);
}

static void free_decompressor(struct libdeflate_decompressor **decompressor) {
  libdeflate_free_decompressor(*decompressor);
}

bool is_gzip(Bytes bytes) {
  return bytes_start_with(bytes, "\x1f\x8b\x08", 3);
}

// A file may be several gzip members in a row, and tape tools pad it with zeros.
static enum libdeflate_result decompress_members(struct libdeflate_decompressor *decompressor,
                                                 Bytes packed, HostBuffer *plain) {
  size_t filled = 0;
  do {
    size_t read = 0, written = 0;
    enum libdeflate_result result =
        libdeflate_gzip_decompress_ex(decompressor, packed.data, packed.size, plain->data + filled,
                                      plain->size - filled, &read, &written);
    if (result != LIBDEFLATE_SUCCESS) return result;
    filled += written;
    packed = bytes_from(packed, read);
    while (packed.size && !packed.data[0]) packed = bytes_from(packed, 1);
  } while (packed.size);
  plain->size = filled;
  return LIBDEFLATE_SUCCESS;
}

// The trailer gives the last member's size modulo 2^32, and noise if the file was cut short.
static uint64_t likely_size(Bytes packed, uint64_t limit) {
  uint64_t size = packed.size >= 4 ? little_endian(packed.data + packed.size - 4, 4) : 0;
  if (size < packed.size / 2 || size > (uint64_t)packed.size * DEFLATE_MAX_RATIO || size > limit)
    size = (uint64_t)packed.size * 4;
  return size < limit ? size : limit;
}

bool gzip_decompress(const char *name, Bytes packed, HostBuffer *plain, Error *error) {
  *plain = (HostBuffer){0};
  AUTO(free_decompressor)
  struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
  if (!decompressor) return FAIL(error, "%s: out of memory", name);
  uint64_t limit = expansion_limit(packed), size = likely_size(packed, limit);
  while (buffer_allocate(plain, size, name, error)) {
    enum libdeflate_result result = decompress_members(decompressor, packed, plain);
    if (result == LIBDEFLATE_SUCCESS) return true;
    buffer_free(plain);
    if (result != LIBDEFLATE_INSUFFICIENT_SPACE) return refuse_damage(name, error);
    if (size == limit) return refuse_size(name, packed, error);
    size = size < limit / 8 ? size * 8 : limit; // pages that are never written cost nothing
  }
  return false;
}

bool deflate_decompress(const char *name, Bytes packed, uint64_t size, HostBuffer *plain,
                        Error *error) {
  *plain = (HostBuffer){0};
  if (size > expansion_limit(packed)) return refuse_size(name, packed, error);
  AUTO(free_decompressor)
  struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
  if (!decompressor) return FAIL(error, "%s: out of memory", name);
  if (!buffer_allocate(plain, size, name, error)) return false;
  if (libdeflate_deflate_decompress(decompressor, packed.data, packed.size, plain->data, size,
                                    NULL) == LIBDEFLATE_SUCCESS)
    return true;
  buffer_free(plain);
  return refuse_damage(name, error);
}

// Bytes in memory: a view of them, and an owner.
#pragma once

#include "runtime/support/error.h"
#include "runtime/support/heap.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

typedef struct {
  const unsigned char *data;
  size_t size;
} Bytes;

// A zeroed buffer is empty, and may be freed.
typedef struct {
  unsigned char *data; // read-only where it maps a user's file
  size_t size;
  bool mapped;
} HostBuffer;

// Aligned for any number, and not zeroed. `purpose` names the bytes if there is no room for them.
bool buffer_allocate(HostBuffer *buffer, size_t size, const char *purpose, Error *error);
// The same, but in a temporary file under $TMPDIR if it would crowd the job's memory.
bool buffer_allocate_or_spill(HostBuffer *buffer, size_t size, const char *purpose, Error *error);
void buffer_free(HostBuffer *buffer);

static inline Bytes buffer_bytes(const HostBuffer *buffer) {
  return (Bytes){buffer->data, buffer->size};
}

static inline Bytes bytes_of(const char *text) {
  return (Bytes){(const unsigned char *)text, strlen(text)};
}

static inline Bytes bytes_from(Bytes bytes, size_t offset) {
  return (Bytes){bytes.data + offset, bytes.size - offset};
}

static inline bool bytes_start_with(Bytes bytes, const char *prefix, size_t size) {
  return bytes.size >= size && memcmp(bytes.data, prefix, size) == 0;
}

static inline bool bytes_are(Bytes bytes, const char *text) {
  return bytes.size == strlen(text) && (!bytes.size || memcmp(bytes.data, text, bytes.size) == 0);
}

// Either may be NULL.
static inline bool is_same_text(const char *a, const char *b) {
  return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool ends_with(const char *text, const char *ending) {
  size_t length = strlen(text), size = strlen(ending);
  return length >= size && strcasecmp(text + length - size, ending) == 0;
}

// Whether `size` bytes at `offset` lie inside, whatever a file claims for either number.
static inline bool bytes_hold(Bytes bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size && size <= bytes.size - offset;
}

static inline uint64_t little_endian(const unsigned char *bytes, int size) {
  uint64_t value = 0;
  for (int i = size - 1; i >= 0; i--) value = value << 8 | bytes[i];
  return value;
}

static inline uint64_t big_endian(const unsigned char *bytes, int size) {
  uint64_t value = 0;
  for (int i = 0; i < size; i++) value = value << 8 | bytes[i];
  return value;
}

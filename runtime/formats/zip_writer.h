// Writing a zip archive of stored members, in any order, to a stream that can seek.
#pragma once

#include <stdint.h>
#include <stdio.h>

typedef struct {
  char *name;
  uint64_t start, size, written; // the first is that of its header
  uint32_t crc;
} ZipMember;

// Zeroed but for the stream, it is empty. Whoever closes the stream sees any failure.
typedef struct {
  FILE *stream;
  ZipMember *members;
  int count;
  uint64_t end, position; // of the members, and of the stream
} ZipWriter;

// Returns its number.
int zip_add_member(ZipWriter *zip, const char *name, uint64_t size);
void zip_append(ZipWriter *zip, int member, const void *bytes, size_t size);
// Once all members have all their bytes.
void zip_finish(ZipWriter *zip);
void zip_writer_free(ZipWriter *zip);

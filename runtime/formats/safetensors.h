// The safetensors format, which holds weights and checkpoints.
#pragma once

#include "runtime/formats/array.h"

#include <stdio.h>

// Zeroed, or after a failure to open, it may still be closed.
typedef struct {
  const char *name;    // for messages; the caller's string
  NamedArray *tensors; // sorted by name, pointing into the file
  int count;
  struct json_t *header;
  HostBuffer file;
} Safetensors;

typedef struct {
  const char *key, *value; // UTF-8
} Metadata;

bool safetensors_open(Safetensors *file, const char *path, Error *error);
// The bytes must outlive the result.
bool safetensors_parse(Safetensors *file, const char *name, Bytes bytes, Error *error);
void safetensors_close(Safetensors *file);

// The place in `tensors`, or -1.
int safetensors_index(const Safetensors *file, const char *name);
// Both are NULL for what the file lacks.
const Array *safetensors_find(const Safetensors *file, const char *name);
const char *safetensors_metadata(const Safetensors *file, const char *key);

// What to write. The arrays must be dense. Equal contents give equal bytes.
typedef struct {
  const NamedArray *tensors;
  int count;
  const Metadata *metadata; // one whose value is NULL is left out
  int metadata_count;
} SafetensorsContents;

// Replaces the file atomically.
bool safetensors_write(const char *path, const SafetensorsContents *contents, Error *error);
// For a caller that commits the file itself. Messages call it `name`.
bool safetensors_print(FILE *stream, const char *name, const SafetensorsContents *contents,
                       Error *error);

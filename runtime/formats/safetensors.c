// A file is a u64 length, that much JSON, then the tensors' bytes with no gap or overlap.
#include "runtime/formats/safetensors.h"

#include "runtime/formats/content.h"
#include "runtime/formats/file.h"
#include "runtime/formats/json.h"
#include "runtime/support/json.h"

#include <stdlib.h>

enum { MAX_HEADER_BYTES = 100000000 };

static const char METADATA[] = "__metadata__";
static const char *const DTYPES[] = {
    [NUMBER_BOOL] = "BOOL", [NUMBER_U8] = "U8",   [NUMBER_I8] = "I8",     [NUMBER_U16] = "U16",
    [NUMBER_I16] = "I16",   [NUMBER_U32] = "U32", [NUMBER_I32] = "I32",   [NUMBER_U64] = "U64",
    [NUMBER_I64] = "I64",   [NUMBER_F16] = "F16", [NUMBER_BF16] = "BF16", [NUMBER_F32] = "F32",
    [NUMBER_F64] = "F64",
};

// ---- Reading ----

static bool parse_shape(const json_t *shape, Array *array) {
  if (!json_is_array(shape)) return false;
  array->rank = (int)json_array_size(shape);
  for (int axis = 0; axis < array->rank; axis++) {
    const json_t *length = json_array_get(shape, (size_t)axis);
    array->shape[axis] = json_is_integer(length) ? json_integer_value(length) : -1;
  }
  return array_lay_out(array, false);
}

static bool parse_tensor(const char *file, json_t *entry, Bytes data, NamedArray *tensor,
                         Error *error) {
  Array *array = &tensor->array;
  const char *dtype = NULL;
  json_t *shape = NULL;
  json_int_t begin = 0, end = 0;
  if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape, "data_offsets",
                  &begin, &end) != 0)
    return FAIL(error, "%s: the entry of tensor %s is damaged", file, tensor->name);
  while (array->type <= NUMBER_F64 && strcmp(dtype, DTYPES[array->type]) != 0) array->type++;
  if (array->type > NUMBER_F64)
    return FAIL(error, "%s: tensor %s has the type %s" REMEDY "save it as F32, F16 or BF16", file,
                tensor->name, dtype);
  if (!array_check_rank(file, (int64_t)json_array_size(shape), error)) return false;
  if (!parse_shape(shape, array) || begin < 0 || end < begin ||
      (size_t)(end - begin) != array_bytes(array))
    return FAIL(error, "%s: the shape of tensor %s does not fit its offsets", file, tensor->name);
  if ((uint64_t)end > data.size)
    return FAIL(error, "%s is truncated: tensor %s ends %llu bytes past the end of the file", file,
                tensor->name, (unsigned long long)end - data.size);
  array->data = data.data + begin;
  return true;
}

static int by_position(const void *left, const void *right) {
  const Array *a = &((const NamedArray *)left)->array, *b = &((const NamedArray *)right)->array;
  if (a->data != b->data) return a->data < b->data ? -1 : 1;
  return (array_bytes(a) > 0) - (array_bytes(b) > 0);
}

static int by_name(const void *left, const void *right) {
  return strcmp(((const NamedArray *)left)->name, ((const NamedArray *)right)->name);
}

static bool check_tiling(Safetensors *file, Bytes data, Error *error) {
  qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, by_position);
  const unsigned char *next = data.data;
  for (int i = 0; i < file->count; i++) {
    if (file->tensors[i].array.data != next)
      return FAIL(error, "%s is damaged: tensor %s does not start where the one before it ends",
                  file->name, file->tensors[i].name);
    next += array_bytes(&file->tensors[i].array);
  }
  return next == data.data + data.size ||
         FAIL(error, "%s is damaged: bytes follow its last tensor", file->name);
}

static bool parse(Safetensors *file, Bytes bytes, Error *error) {
  uint64_t length = bytes.size > 8 ? little_endian(bytes.data, 8) : 0;
  if (length == 0 || length > MAX_HEADER_BYTES || bytes.data[8] != '{')
    return FAIL(error, "%s is not a safetensors file%s", file->name, content_hint(bytes));
  if (!bytes_hold(bytes, 8, length))
    return FAIL(error, "%s is truncated inside its header", file->name);
  file->header =
      json_parse(file->name, (Bytes){bytes.data + 8, length}, JSON_REJECT_DUPLICATES, error);
  if (!file->header) return false;
  file->tensors = calloc(json_object_size(file->header) + 1, sizeof *file->tensors);
  if (!file->tensors) return FAIL(error, "%s: out of memory", file->name);

  Bytes data = bytes_from(bytes, 8 + length);
  FOR_EACH_MEMBER (member, file->header) {
    if (strcmp(member.key, METADATA) == 0) continue;
    NamedArray *tensor = &file->tensors[file->count++];
    tensor->name = member.key;
    if (!parse_tensor(file->name, member.value, data, tensor, error)) return false;
  }
  if (!check_tiling(file, data, error)) return false;
  qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, by_name);
  return true;
}

bool safetensors_parse(Safetensors *file, const char *name, Bytes bytes, Error *error) {
  *file = (Safetensors){.name = name};
  if (parse(file, bytes, error)) return true;
  safetensors_close(file);
  return false;
}

bool safetensors_open(Safetensors *file, const char *path, Error *error) {
  *file = (Safetensors){.name = path};
  if (file_map(path, &file->file, error) && parse(file, buffer_bytes(&file->file), error))
    return true;
  safetensors_close(file);
  return false;
}

void safetensors_close(Safetensors *file) {
  free(file->tensors);
  json_decref(file->header);
  buffer_free(&file->file);
  *file = (Safetensors){0};
}

int safetensors_index(const Safetensors *file, const char *name) {
  if (file->count == 0) return -1;
  NamedArray key = {.name = name};
  const NamedArray *found = bsearch(&key, file->tensors, (size_t)file->count, sizeof key, by_name);
  return found ? (int)(found - file->tensors) : -1;
}

const Array *safetensors_find(const Safetensors *file, const char *name) {
  int index = safetensors_index(file, name);
  return index < 0 ? NULL : &file->tensors[index].array;
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
  return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}

// ---- Writing ----

static json_t *describe(const Array *array, size_t begin) {
  json_t *shape = json_array();
  for (int axis = 0; axis < array->rank; axis++)
    json_array_append_new(shape, json_integer(array->shape[axis]));
  size_t end = begin + array_bytes(array);
  return json_pack("{s:s, s:o, s:[II]}", "dtype", DTYPES[array->type], "shape", shape,
                   "data_offsets", (json_int_t)begin, (json_int_t)end);
}

// Returns the name that could not be added, or NULL.
static const char *fill_header(json_t *header, const SafetensorsContents *contents) {
  for (int i = 0; i < contents->metadata_count; i++) {
    const Metadata *item = &contents->metadata[i];
    if (!item->value) continue;
    if (!json_object_get(header, METADATA)) json_object_set_new(header, METADATA, json_object());
    if (json_object_set_new(json_object_get(header, METADATA), item->key, json_string(item->value)))
      return item->key;
  }
  size_t offset = 0;
  for (int i = 0; i < contents->count; i++) {
    const NamedArray *tensor = &contents->tensors[i];
    if (json_object_get(header, tensor->name) ||
        json_object_set_new(header, tensor->name, describe(&tensor->array, offset)))
      return tensor->name;
    offset += array_bytes(&tensor->array);
  }
  return NULL;
}

static void write_contents(FILE *stream, const char *header, const SafetensorsContents *contents) {
  uint64_t length = (strlen(header) + 7) / 8 * 8;
  fwrite(&length, sizeof length, 1, stream);
  fprintf(stream, "%-*s", (int)length, header);
  for (int i = 0; i < contents->count; i++) {
    const Array *array = &contents->tensors[i].array;
    if (array_bytes(array)) fwrite(array->data, 1, array_bytes(array), stream);
  }
}

bool safetensors_print(FILE *stream, const char *name, const SafetensorsContents *contents,
                       Error *error) {
  json_auto_t *header = json_object();
  const char *refused = fill_header(header, contents);
  AUTO_FREE char *text = refused ? NULL : json_dumps(header, JSON_COMPACT);
  if (refused) return FAIL(error, "cannot write %s: %s is repeated or not UTF-8", name, refused);
  if (!text) return FAIL(error, "cannot write %s: out of memory", name);
  write_contents(stream, text, contents);
  return true;
}

bool safetensors_write(const char *path, const SafetensorsContents *contents, Error *error) {
  AUTO(replacement_abandon) Replacement file = {0};
  return replacement_begin(&file, path, error) &&
         safetensors_print(file.stream, path, contents, error) && replacement_commit(&file, error);
}

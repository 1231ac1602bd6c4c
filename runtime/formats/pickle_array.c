// Recognises the calls by which a pickle would rebuild NumPy's objects:
//   _reconstruct(...), with the state (version, shape, dtype, fortran_order, bytes)
//   _frombuffer(bytes, dtype, shape, order), from protocol 5 on
//   scalar(dtype, bytes)
//   dtype(code, ...), with the state (version, byte_order, ...)
//   encode(text, "latin1"), which is how Python 3 writes bytes in protocol 2
#include "runtime/formats/pickle.h"

#include "runtime/formats/npy.h"

enum { CALLEE, ARGUMENTS, STATE };

static const PickleValue NOTHING = {.kind = PICKLE_OTHER};

static const PickleValue *item(const PickleValue *value, int index) {
  return index < value->count ? value->items[index] : &NOTHING;
}

static bool is_call(const PickleValue *value, const char *callee) {
  return value->kind == PICKLE_CALL && bytes_are(item(value, CALLEE)->text, callee);
}

static Bytes text_of(const PickleValue *value) {
  return is_call(value, "encode") ? item(item(value, ARGUMENTS), 0)->text : value->text;
}

const PickleValue *pickle_entry(const PickleValue *dict, const char *key) {
  for (int i = 0; dict->kind == PICKLE_DICT && i + 1 < dict->count; i += 2)
    if (bytes_are(text_of(dict->items[i]), key)) return dict->items[i + 1];
  return NULL;
}

static bool read_bytes(const char *name, const PickleValue *value, Bytes *bytes,
                       HostBuffer *storage, Error *error) {
  Bytes text = *bytes = text_of(value);
  if (!is_call(value, "encode")) return true;
  if (!buffer_allocate(storage, text.size, name, error)) return false;
  size_t size = 0;
  for (size_t i = 0; i < text.size; i++) { // UTF-8 gives the bytes from 128 up as two
    unsigned byte = text.data[i];
    if (byte >= 0x80 && i + 1 < text.size) byte = byte << 6 | (text.data[++i] & 0x3fU);
    storage->data[size++] = (unsigned char)byte;
  }
  *bytes = (Bytes){storage->data, size};
  return true;
}

typedef struct {
  const PickleValue *dtype, *shape, *bytes;
  bool fortran_order;
} Parts;

static bool take_apart(const PickleValue *value, Parts *parts) {
  const PickleValue *arguments = item(value, ARGUMENTS), *state = item(value, STATE);
  if (is_call(value, "_reconstruct"))
    *parts = (Parts){item(state, 2), item(state, 1), item(state, 4), item(state, 3)->integer != 0};
  else if (is_call(value, "_frombuffer"))
    *parts = (Parts){item(arguments, 1), item(arguments, 2), item(arguments, 0),
                     bytes_are(item(arguments, 3)->text, "F")};
  else if (is_call(value, "scalar"))
    *parts = (Parts){item(arguments, 0), &NOTHING, item(arguments, 1), false};
  else
    return false;
  return is_call(parts->dtype, "dtype");
}

static bool read_numpy(const char *name, const PickleValue *value, Array *array,
                       HostBuffer *storage, Error *error) {
  Parts parts;
  if (!take_apart(value, &parts))
    return FAIL(error, "%s is neither a NumPy array nor a list of integers", name);
  if (!array_check_rank(name, parts.shape->count, error)) return false;
  *array = (Array){.rank = parts.shape->count};
  if (!npy_parse_type(name, item(item(parts.dtype, ARGUMENTS), 0)->text, array, error))
    return false;
  array->big_endian = bytes_are(item(item(parts.dtype, STATE), 1)->text, ">");
  for (int axis = 0; axis < array->rank; axis++) {
    const PickleValue *length = item(parts.shape, axis);
    array->shape[axis] = length->kind == PICKLE_INTEGER ? length->integer : -1;
  }
  if (!array_lay_out(array, parts.fortran_order)) return FAIL(error, "%s has no valid shape", name);
  Bytes bytes;
  return read_bytes(name, parts.bytes, &bytes, storage, error) &&
         array_attach(array, bytes, name, error);
}

static bool read_number(const char *name, const PickleValue *value, double *number, Error *error) {
  *number = (double)value->integer;
  if (value->kind == PICKLE_INTEGER) return true;
  Array scalar;
  AUTO(buffer_free) HostBuffer storage = {0};
  if (!read_numpy(name, value, &scalar, &storage, error)) return false;
  if (array_size(&scalar) != 1) return FAIL(error, "%s is a list of arrays", name);
  array_read(&scalar, 0, 1, number);
  return true;
}

bool pickle_array(const char *name, const PickleValue *value, Array *array, HostBuffer *storage,
                  Error *error) {
  *storage = (HostBuffer){0};
  if (value->kind != PICKLE_LIST) return read_numpy(name, value, array, storage, error);
  if (!buffer_allocate(storage, (size_t)value->count * sizeof(double), name, error)) return false;
  *array = array_dense(storage->data, NUMBER_F64, 1, &(int64_t){value->count});
  for (int i = 0; i < value->count; i++)
    if (!read_number(name, value->items[i], (double *)storage->data + i, error)) return false;
  return true;
}

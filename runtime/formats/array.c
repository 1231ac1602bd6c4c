#include "runtime/formats/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "dense arrays are used in place");

// ---- Shapes ----

bool array_check_rank(const char *name, int64_t rank, Error *error) {
  return rank <= ARRAY_MAX_RANK ||
         FAIL(error, "%s has %" PRId64 " axes, more than the limit of %d" REMEDY "reshape it", name,
              rank, ARRAY_MAX_RANK);
}

bool array_lay_out(Array *array, bool fortran_order) {
  const int64_t most_bytes = INT64_C(1) << 56;
  int64_t stride = number_size(array->type);
  for (int i = 0; i < array->rank; i++) {
    int axis = fortran_order ? i : array->rank - 1 - i;
    int64_t length = array->shape[axis];
    if (length < 0 || length > most_bytes / stride) return false;
    array->strides[axis] = stride;
    if (length) stride *= length;
  }
  return true;
}

Array array_dense(const void *data, NumberType type, int rank, const int64_t *shape) {
  Array array = {.data = data, .type = type, .rank = rank};
  for (int axis = 0; axis < rank; axis++) array.shape[axis] = shape[axis];
  array_lay_out(&array, false);
  return array;
}

Array array_of_tensor(const TfccTensor *tensor, const void *values) {
  return array_dense(values, tensor->type, tensor->rank, tensor->shape);
}

int64_t array_size(const Array *array) {
  int64_t size = 1;
  for (int axis = 0; axis < array->rank; axis++) size *= array->shape[axis];
  return size;
}

size_t array_bytes(const Array *array) {
  return (size_t)(array_size(array) * number_size(array->type));
}

static bool is_row_major(const Array *array) {
  int64_t stride = number_size(array->type);
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    if (array->shape[axis] > 1 && array->strides[axis] != stride) return false;
    stride *= array->shape[axis];
  }
  return true;
}

bool array_attach(Array *array, Bytes values, const char *name, Error *error) {
  array->data = values.data;
  size_t needed = array_bytes(array);
  if (values.size == needed) return true;
  ShapeText shape = tuple_text(array->rank, array->shape);
  if (values.size > needed)
    return FAIL(error,
                "%s: %zu bytes follow the %s%s that its header announces" REMEDY
                "was a second array appended to it?",
                name, values.size - needed, number_name(array->type), shape.text);
  size_t row = array->rank && is_row_major(array) ? values.size / (size_t)array->strides[0] : 0;
  return FAIL(error,
              "%s is truncated in row %zu: %s%s takes %zu bytes, but only %zu are there" REMEDY
              "copy or download the file again",
              name, row + 1, number_name(array->type), shape.text, needed, values.size);
}

static bool is_swapped(const Array *array) {
  return array->big_endian && number_size(array->type) > 1;
}

bool array_is_dense(const Array *array) {
  return is_row_major(array) && !is_swapped(array);
}

ShapeText tuple_text(int rank, const int64_t *shape) {
  ShapeText result = {"["};
  size_t length = 1;
  for (int axis = 0; axis < rank; axis++)
    length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                               axis ? ", " : "", shape[axis]);
  result.text[length] = ']';
  return result;
}

// ---- Values ----

enum { BLOCK = 512, WIDEST_NUMBER = 16 };

static double from_f16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? (fraction + 1024) * 0x1p-25 * (double)(1U << exponent)
                                    : fraction * 0x1p-24;
  return bits >> 15 ? -magnitude : magnitude;
}

static double from_bf16(uint16_t bits) {
  uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

static void decode(NumberType type, const unsigned char *bytes, int64_t count, double *values) {
#define DECODE(Stored, expression)                                                                 \
  for (int64_t i = 0; i < count; i++) {                                                            \
    Stored x;                                                                                      \
    memcpy(&x, bytes + (size_t)i * sizeof x, sizeof x);                                            \
    values[i] = (double)(expression);                                                              \
  }                                                                                                \
  break
  switch (type) {
  case NUMBER_BOOL: DECODE(uint8_t, x != 0);
  case NUMBER_U8: DECODE(uint8_t, x);
  case NUMBER_I8: DECODE(int8_t, x);
  case NUMBER_U16: DECODE(uint16_t, x);
  case NUMBER_I16: DECODE(int16_t, x);
  case NUMBER_U32: DECODE(uint32_t, x);
  case NUMBER_I32: DECODE(int32_t, x);
  case NUMBER_U64: DECODE(uint64_t, x);
  case NUMBER_I64: DECODE(int64_t, x);
  case NUMBER_F16: DECODE(uint16_t, from_f16(x));
  case NUMBER_BF16: DECODE(uint16_t, from_bf16(x));
  case NUMBER_TF32:
  case NUMBER_F32: DECODE(float, x);
  case NUMBER_F64: DECODE(double, x);
  case NUMBER_LONG_DOUBLE: DECODE(long double, x);
  }
#undef DECODE
}

// Copies elements of any layout and byte order into a dense run.
static void gather(const Array *array, int64_t first, int64_t count, unsigned char *dense) {
  int size = number_size(array->type);
  int64_t index[ARRAY_MAX_RANK], offset = 0;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    index[axis] = first % array->shape[axis];
    first /= array->shape[axis];
    offset += index[axis] * array->strides[axis];
  }
  for (int64_t i = 0; i < count; i++, dense += size) {
    for (int byte = 0; byte < size; byte++)
      dense[byte] = array->data[offset + (array->big_endian ? size - 1 - byte : byte)];
    for (int axis = array->rank - 1; axis >= 0; axis--) {
      offset += array->strides[axis];
      if (++index[axis] < array->shape[axis]) break;
      offset -= index[axis] * array->strides[axis];
      index[axis] = 0;
    }
  }
}

void array_read(const Array *array, int64_t first, int64_t count, double *values) {
  if (array_is_dense(array)) {
    decode(array->type, array->data + first * number_size(array->type), count, values);
    return;
  }
  unsigned char dense[BLOCK * WIDEST_NUMBER];
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t part = count - done < BLOCK ? count - done : BLOCK;
    gather(array, first + done, part, dense);
    decode(array->type, dense, part, values + done);
  }
}

static bool is_float(NumberType type) {
  return type >= NUMBER_F16;
}

// Each returns how many values it stored before one that does not fit.

static int64_t store_f32(const double *values, int64_t count, bool may_round, float *stored) {
  for (int64_t i = 0; i < count; i++) {
    stored[i] = (float)values[i];
    if (may_round ? isinf(stored[i]) && !isinf(values[i]) : stored[i] != values[i]) return i;
  }
  return count;
}

static int64_t store_i32(const double *values, int64_t count, int32_t *stored) {
  for (int64_t i = 0; i < count; i++) {
    if (!(values[i] >= INT32_MIN && values[i] <= INT32_MAX)) return i;
    stored[i] = (int32_t)values[i];
    if (stored[i] != values[i]) return i;
  }
  return count;
}

static int64_t store_u8(const double *values, int64_t count, uint8_t *stored) {
  for (int64_t i = 0; i < count; i++) {
    if (!(values[i] >= 0 && values[i] <= UINT8_MAX)) return i;
    stored[i] = (uint8_t)values[i];
    if (stored[i] != values[i]) return i;
  }
  return count;
}

int64_t array_convert(const Array *array, NumberType type, void *values) {
  int64_t size = array_size(array);
  if (size == 0) return 0;
  if (array->type == type) {
    if (array_is_dense(array))
      memcpy(values, array->data, array_bytes(array));
    else
      gather(array, 0, size, values);
    return size;
  }
  double block[BLOCK];
  for (int64_t done = 0; done < size; done += BLOCK) {
    int64_t count = size - done < BLOCK ? size - done : BLOCK;
    array_read(array, done, count, block);
    int64_t stored = type == NUMBER_F32
                         ? store_f32(block, count, is_float(array->type), (float *)values + done)
                     : type == NUMBER_I32 ? store_i32(block, count, (int32_t *)values + done)
                                          : store_u8(block, count, (uint8_t *)values + done);
    if (stored < count) return done + stored;
  }
  return size;
}

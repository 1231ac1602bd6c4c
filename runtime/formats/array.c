#include "runtime/formats/array.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/elements.h"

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
  return product_of_extents(array->shape, array->rank);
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

// A loop for each type, so that none tests the type for each element.
static void load_all(NumberType type, const void *dense, int64_t count, double *values) {
#define X(NAME, ...)                                                                               \
  for (int64_t i = 0; type == NUMBER_##NAME && i < count; i++)                                     \
    values[i] = element_load(NUMBER_##NAME, dense, i);
  NUMBER_TYPES(X)
#undef X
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
    load_all(array->type, array->data + first * number_size(array->type), count, values);
    return;
  }
  unsigned char dense[BLOCK * WIDEST_NUMBER];
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t part = count - done < BLOCK ? count - done : BLOCK;
    gather(array, first + done, part, dense);
    load_all(array->type, dense, part, values + done);
  }
}

// Returns how many values it stored before one that does not fit.
static int64_t store_all(NumberType type, const double *values, int64_t count, bool may_round,
                         void *dense) {
#define X(NAME, ...)                                                                               \
  for (int64_t i = 0; type == NUMBER_##NAME && i < count; i++) {                                   \
    double held = element_store(NUMBER_##NAME, dense, i, values[i]);                               \
    if (may_round ? isinf(held) && !isinf(values[i]) : held != values[i]) return i;                \
  }
  NUMBER_TYPES(X)
#undef X
  return count;
}

int64_t array_convert_part(const Array *array, int64_t first, int64_t count, NumberType type,
                           void *values) {
  if (count == 0) return 0;
  if (array->type == type) {
    if (array_is_dense(array))
      memcpy(values, array->data + first * number_size(type), (size_t)(count * number_size(type)));
    else
      gather(array, first, count, values);
    return count;
  }
  double block[BLOCK];
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t part = count - done < BLOCK ? count - done : BLOCK;
    array_read(array, first + done, part, block);
    int64_t stored = store_all(type, block, part, is_real(type) && is_real(array->type),
                               (char *)values + done * number_size(type));
    if (stored < part) return done + stored;
  }
  return count;
}

int64_t array_convert(const Array *array, NumberType type, void *values) {
  return array_convert_part(array, 0, array_size(array), type, values);
}

// SIMD within a register: adding 1 to an exponent of all ones carries into the sign bit. Blocks of
// a fixed length are tested without a branch, which vectorises.
int64_t first_not_finite(NumberType type, const void *values, int64_t count, bool allows_infinity) {
  if (!is_real(type)) return count;
  int64_t size = number_size(type), at = 0, block = (int64_t)BLOCK * 8 / size;
  uint64_t ones = UINT64_MAX / (UINT64_MAX >> (64 - 8 * size)), signs = ones << (8 * size - 1);
  uint64_t step = (ones << (number_traits(type)->significand_bits - 1)) - ones * allows_infinity;
  for (uint64_t carries = 0, word = 0; at + block <= count; at += block) {
    for (int64_t i = 0; i < BLOCK; i++) {
      memcpy(&word, (const char *)values + at * size + 8 * i, 8);
      carries |= (word & ~signs) + step;
    }
    if (carries & signs) break;
  }
  for (; at < count; at++) {
    double value = element_load(type, values, at);
    if (allows_infinity ? isnan(value) : !isfinite(value)) break;
  }
  return at;
}

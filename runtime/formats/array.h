// A view of numbers as a file stores them: any type, byte order, layout and alignment.
#pragma once

#include "runtime/formats/buffer.h"
#include "runtime/program.h"

enum { ARRAY_MAX_RANK = 32 }; // as in NumPy

typedef struct {
  const unsigned char *data;
  NumberType type;
  bool big_endian;
  int rank;
  int64_t shape[ARRAY_MAX_RANK];
  int64_t strides[ARRAY_MAX_RANK]; // in bytes
} Array;

typedef struct {
  const char *name;
  Array array;
} NamedArray;

// Row-major and little-endian.
Array array_dense(const void *data, NumberType type, int rank, const int64_t *shape);
Array array_of_tensor(const TfccTensor *tensor, const void *values);
bool array_check_rank(const char *name, int64_t rank, Error *error);
// Gives strides to a shape that came from a file. False if an axis is negative or the size absurd.
bool array_lay_out(Array *array, bool fortran_order);
// Points a laid-out array at the rest of a file, which must hold exactly its values.
bool array_attach(Array *array, Bytes values, const char *name, Error *error);

int64_t array_size(const Array *array);
size_t array_bytes(const Array *array);
bool array_is_dense(const Array *array);

// Elements first, ..., first + count - 1 in row-major order.
void array_read(const Array *array, int64_t first, int64_t count, double *values);
// All elements, row-major, as `type`. Returns how many came before the first that the type cannot
// hold, so array_size() if all is well. Reals round to a real type, but must not overflow it.
int64_t array_convert(const Array *array, NumberType type, void *values);
// The same for `count` elements from `first` on, which go to the start of `values`.
int64_t array_convert_part(const Array *array, int64_t first, int64_t count, NumberType type,
                           void *values);
// The place of the first NaN or infinity among a tensor's elements, or `count`.
int64_t first_not_finite(NumberType type, const void *values, int64_t count, bool allows_infinity);

typedef struct {
  char text[ARRAY_MAX_RANK * 22 + 3];
} ShapeText;

// "[28, 28]", for a message: printf("%s", tuple_text(rank, shape).text).
ShapeText tuple_text(int rank, const int64_t *shape);

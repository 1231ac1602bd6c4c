#include "arrays.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

void *owned_memory(SEXP owner, size_t count, size_t size) {
  SEXP bytes = PROTECT(Rf_allocVector(RAWSXP, (R_xlen_t)(count * size + 1)));
  SETCDR(owner, Rf_cons(bytes, CDR(owner)));
  UNPROTECT(1);
  return memset(RAW(bytes), 0, count * size);
}

// The types that we pass or get end in their number of bits, except for "bool".
static int64_t element_bytes(const char *type) {
  const char *bits = strpbrk(type, "123456789");
  return bits ? strtol(bits, NULL, 10) / CHAR_BIT : 1;
}

static void describe_texts(SEXP owner, TfccHostArray *array, SEXP strings) {
  array->text_count = Rf_xlength(strings);
  const char **texts = owned_memory(owner, (size_t)array->text_count, sizeof *texts);
  for (R_xlen_t i = 0; i < array->text_count; i++)
    if (STRING_ELT(strings, i) != NA_STRING) texts[i] = CHAR(STRING_ELT(strings, i));
  array->texts = texts;
}

static void describe_values(SEXP owner, TfccHostArray *array, SEXP values) {
  switch (TYPEOF(values)) {
  case RAWSXP: array->type = "u8", array->data = RAW(values); break;
  case LGLSXP: array->type = "i32", array->data = LOGICAL(values); break;
  case INTSXP: array->type = "i32", array->data = INTEGER(values); break;
  case REALSXP: // the package bit64 keeps its integers in doubles
    array->type = Rf_inherits(values, "integer64") ? "i64" : "f64", array->data = REAL(values);
    break;
  case STRSXP: describe_texts(owner, array, values); return;
  default: Rf_error("cannot take values of the type %s", Rf_type2char((SEXPTYPE)TYPEOF(values)));
  }
  array->lowest_is_gap = array->type[0] == 'i';
  if (Rf_inherits(values, "Date")) array->time_unit = "days";
  if (Rf_inherits(values, "POSIXct")) array->time_unit = "seconds";
  if (!Rf_isFactor(values)) return;
  describe_texts(owner, array, Rf_getAttrib(values, R_LevelsSymbol));
  array->first_code = 1;
}

static void describe_shape(TfccHostArray *array, SEXP values) {
  SEXP extents = Rf_getAttrib(values, R_DimSymbol);
  array->rank = Rf_isNull(extents) ? 1 : Rf_length(extents);
  if (array->rank > TFCC_HOST_MAX_RANK)
    Rf_error("an array has more than %d axes", TFCC_HOST_MAX_RANK);
  int64_t stride = array->type ? element_bytes(array->type) : 0;
  for (int axis = 0; axis < array->rank; axis++) {
    array->shape[axis] = Rf_isNull(extents) ? Rf_xlength(values) : INTEGER(extents)[axis];
    array->strides[axis] = stride;
    stride *= array->shape[axis];
  }
}

TfccHostArray *arrays_from_r(SEXP owner, SEXP list) {
  TfccHostArray *arrays = owned_memory(owner, (size_t)Rf_xlength(list), sizeof *arrays);
  SEXP names = PROTECT(Rf_getAttrib(list, R_NamesSymbol));
  for (R_xlen_t i = 0; i < Rf_xlength(list); i++) {
    if (!Rf_isNull(names) && *CHAR(STRING_ELT(names, i)))
      arrays[i].name = CHAR(STRING_ELT(names, i));
    describe_values(owner, &arrays[i], VECTOR_ELT(list, i));
    describe_shape(&arrays[i], VECTOR_ELT(list, i));
  }
  UNPROTECT(1);
  return arrays;
}

TfccHostArray array_like(SEXP owner, const TfccHostArray *model, int64_t rows) {
  TfccHostArray array = *model;
  int64_t bytes = element_bytes(array.type);
  for (int64_t axis = array.rank - 1; axis >= 0; axis--) {
    if (array.shape[axis] < 0) array.shape[axis] = rows;
    array.strides[axis] = bytes;
    bytes *= array.shape[axis];
  }
  array.data = owned_memory(owner, (size_t)bytes, 1);
  return array;
}

SEXP text_to_r(const char *text) {
  return text ? Rf_mkCharCE(text, CE_UTF8) : NA_STRING;
}

static SEXP texts_to_r(const TfccHostArray *array) {
  SEXP texts = PROTECT(Rf_allocVector(STRSXP, array->text_count));
  for (R_xlen_t i = 0; i < array->text_count; i++)
    SET_STRING_ELT(texts, i, text_to_r(array->texts[i]));
  UNPROTECT(1);
  return texts;
}

static SEXP numbers_to_r(const TfccHost *host, const TfccHostArray *array) {
  SEXP extents = PROTECT(Rf_allocVector(INTSXP, array->rank));
  R_xlen_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->shape[axis] > INT_MAX) Rf_error("%s has an axis too long for R", array->name);
    count *= INTEGER(extents)[axis] = (int)array->shape[axis];
  }
  SEXP numbers = PROTECT(Rf_allocVector(REALSXP, count));
  if (host->read_columns(array, REAL(numbers))) Rf_error("%s", host->error());
  if (array->rank > 1) Rf_setAttrib(numbers, R_DimSymbol, extents);
  UNPROTECT(2);
  return numbers;
}

SEXP arrays_to_r(const TfccHost *host, const TfccHostArray *arrays, int64_t count) {
  SEXP list = PROTECT(Rf_allocVector(VECSXP, count));
  SEXP names = PROTECT(Rf_allocVector(STRSXP, count));
  for (R_xlen_t i = 0; i < count; i++) {
    const TfccHostArray *array = &arrays[i];
    SET_VECTOR_ELT(list, i, array->texts ? texts_to_r(array) : numbers_to_r(host, array));
    SET_STRING_ELT(names, i, text_to_r(array->name));
  }
  Rf_setAttrib(list, R_NamesSymbol, names);
  UNPROTECT(2);
  return list;
}

#include "runtime/formats/npy.h"

#include "runtime/formats/content.h"

#include <ctype.h>
#include <stdlib.h>

// NumPy's codes for the types, without the byte order. It has none for bf16.
static const char *const CODES[] = {
    [NUMBER_BOOL] = "b1", [NUMBER_U8] = "u1",           [NUMBER_I8] = "i1",   [NUMBER_U16] = "u2",
    [NUMBER_I16] = "i2",  [NUMBER_U32] = "u4",          [NUMBER_I32] = "i4",  [NUMBER_U64] = "u8",
    [NUMBER_I64] = "i8",  [NUMBER_F16] = "f2",          [NUMBER_BF16] = "V2", [NUMBER_F32] = "f4",
    [NUMBER_F64] = "f8",  [NUMBER_LONG_DOUBLE] = "f16",
};

bool is_npy(Bytes file) {
  return bytes_start_with(file, "\x93NUMPY", 6);
}

bool npy_parse_type(const char *name, Bytes code, Array *array, Error *error) {
  if (code.size && strchr("<>|=", code.data[0])) {
    array->big_endian = code.data[0] == '>';
    code = bytes_from(code, 1);
  }
  for (NumberType type = 0; type <= NUMBER_LONG_DOUBLE; type++) {
    array->type = type;
    if (type != NUMBER_BF16 && bytes_are(code, CODES[type])) return true;
  }
  const char *held = "values that are not plain numbers; save them with astype(\"float32\")";
  switch (code.size ? code.data[0] : 0) {
  case 'O':
    held = "Python objects, such as rows of unequal lengths; save a rectangular array of numbers";
    break;
  case 'U':
  case 'S': held = "text; number the classes with numpy.unique(y, return_inverse=True)"; break;
  case 'c': held = "complex numbers; save the real and imaginary parts along a new axis"; break;
  default: break;
  }
  return FAIL(error, "%s holds %s", name, held);
}

// ---- The header, a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (5, 3), } ----

static bool take(Bytes *text, const char *token) {
  while (text->size && isspace(text->data[0])) *text = bytes_from(*text, 1);
  if (!bytes_start_with(*text, token, strlen(token))) return false;
  *text = bytes_from(*text, strlen(token));
  return true;
}

static bool take_string(Bytes *text, Bytes *string) {
  int quote = take(text, "'") ? '\'' : take(text, "\"") ? '"' : 0;
  const unsigned char *end = quote ? memchr(text->data, quote, text->size) : NULL;
  if (!end) return false;
  *string = (Bytes){text->data, (size_t)(end - text->data)};
  *text = bytes_from(*text, string->size + 1);
  return true;
}

static bool take_shape(Bytes *text, Array *array) {
  if (!take(text, "(")) return false;
  for (array->rank = 0; !take(text, ")"); take(text, ",")) {
    if (!text->size || !isdigit(text->data[0])) return false;
    int64_t length = 0;
    for (; text->size && isdigit(text->data[0]); *text = bytes_from(*text, 1)) {
      if (length >= INT64_MAX / 10) return false;
      length = length * 10 + (text->data[0] - '0');
    }
    if (array->rank < ARRAY_MAX_RANK) array->shape[array->rank] = length;
    array->rank++;
    take(text, "L"); // Python 2
  }
  return true;
}

// "<U12" and "|S12" become a last axis of 12 letters, and "<M8[s]" a count of that unit.
static bool parse_other_type(Bytes code, Array *array, NpyMeaning *meaning) {
  char text[32] = "";
  snprintf(text, sizeof text, "%.*s", code.size < 31 ? (int)code.size : 31,
           (const char *)code.data);
  if (!text[0] || !strchr("<|", text[0])) return false;
  if (sscanf(text + 1, "M8[%3[a-zA-Z]]", meaning->time_unit) == 1) {
    array->type = NUMBER_I64;
    return true;
  }
  if ((text[1] != 'U' && text[1] != 'S') || array->rank != 1) return false;
  meaning->is_text = true;
  array->type = text[1] == 'U' ? NUMBER_U32 : NUMBER_U8;
  array->shape[array->rank++] = strtoll(text + 2, NULL, 10);
  return array->shape[1] > 0;
}

static bool parse_header(const char *name, Bytes text, Array *array, NpyMeaning *meaning,
                         Error *error) {
  Bytes key, code = {0};
  bool fortran_order = false, has_shape = false, fine = take(&text, "{");
  while (fine && !take(&text, "}")) {
    fine = take_string(&text, &key) && take(&text, ":");
    if (!fine) break;
    if (bytes_are(key, "descr")) {
      if (take(&text, "["))
        return FAIL(error,
                    "%s holds records with named fields" REMEDY
                    "save numpy.lib.recfunctions.structured_to_unstructured(array) instead",
                    name);
      fine = take_string(&text, &code);
    } else if (bytes_are(key, "fortran_order")) {
      fortran_order = take(&text, "True");
      fine = fortran_order || take(&text, "False");
    } else {
      fine = has_shape = bytes_are(key, "shape") && take_shape(&text, array);
    }
    take(&text, ",");
  }
  if (!fine || !code.data || !has_shape) return FAIL(error, "%s: the npy header is damaged", name);
  if (!array_check_rank(name, array->rank, error)) return false;
  if (!(meaning && parse_other_type(code, array, meaning)) &&
      !npy_parse_type(name, code, array, error))
    return false;
  fortran_order &= !(meaning && meaning->is_text);
  return array_lay_out(array, fortran_order) ||
         FAIL(error, "%s: the npy header gives the impossible shape %s", name,
              tuple_text(array->rank, array->shape).text);
}

bool npy_parse(const char *name, Bytes file, Array *array, Error *error) {
  return npy_parse_any(name, file, array, NULL, error);
}

bool npy_parse_any(const char *name, Bytes file, Array *array, NpyMeaning *meaning, Error *error) {
  *array = (Array){0};
  if (!is_npy(file)) return FAIL(error, "%s is not an npy file%s", name, content_hint(file));
  if (file.size < 12) return FAIL(error, "%s is truncated inside its header", name);
  int version = file.data[6], length_bytes = version == 1 ? 2 : 4;
  if (version < 1 || version > 3)
    return FAIL(error, "%s has npy version %d; versions 1 to 3 can be read", name, version);
  size_t start = 8 + (size_t)length_bytes, length = little_endian(file.data + 8, length_bytes);
  if (!bytes_hold(file, start, length))
    return FAIL(error, "%s is truncated inside its header", name);
  return parse_header(name, (Bytes){file.data + start, length}, array, meaning, error) &&
         array_attach(array, bytes_from(file, start + length), name, error);
}

// ---- Writing ----

void npy_write_header(FILE *stream, const Array *array) {
  char code[8];
  snprintf(code, sizeof code, "%c%s", number_size(array->type) == 1 ? '|' : '<',
           CODES[array->type]);
  npy_write_header_of(stream, code, array);
}

void npy_write_header_of(FILE *stream, const char *code, const Array *array) {
  ShapeText shape = tuple_text(array->rank, array->shape);
  char header[sizeof shape.text + 128];
  int length = snprintf(header, sizeof header,
                        "{'descr': '%s', 'fortran_order': False, 'shape': (%.*s%s), }", code,
                        (int)strlen(shape.text) - 2, shape.text + 1, array->rank == 1 ? "," : "");
  int padded = (10 + length + 1 + 63) / 64 * 64 - 10; // the values start on a 64-byte boundary
  fprintf(stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded & 255, padded >> 8, padded - 1, header);
}

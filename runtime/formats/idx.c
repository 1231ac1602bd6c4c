// Two zero bytes, the type, the rank, a u32 for each axis, then the values; all big-endian.
#include "runtime/formats/idx.h"

#include "runtime/formats/content.h"

static bool type_of(unsigned char code, NumberType *type) {
  switch (code) {
  case 0x08: *type = NUMBER_U8; return true;
  case 0x09: *type = NUMBER_I8; return true;
  case 0x0B: *type = NUMBER_I16; return true;
  case 0x0C: *type = NUMBER_I32; return true;
  case 0x0D: *type = NUMBER_F32; return true;
  case 0x0E: *type = NUMBER_F64; return true;
  default: return false;
  }
}

bool is_idx(Bytes file) {
  NumberType type;
  return file.size >= 4 && !file.data[0] && !file.data[1] && type_of(file.data[2], &type) &&
         file.data[3] >= 1;
}

bool idx_parse(const char *name, Bytes file, Array *array, Error *error) {
  if (!is_idx(file)) return FAIL(error, "%s is not an IDX file%s", name, content_hint(file));
  if (!array_check_rank(name, file.data[3], error)) return false;
  *array = (Array){.big_endian = true, .rank = file.data[3]};
  type_of(file.data[2], &array->type);
  size_t header = 4 + 4 * (size_t)array->rank;
  if (file.size < header) return FAIL(error, "%s is truncated inside its header", name);
  for (size_t axis = 0; axis < (size_t)array->rank; axis++)
    array->shape[axis] = (int64_t)big_endian(file.data + 4 + 4 * axis, 4);
  if (!array_lay_out(array, false))
    return FAIL(error, "%s: the IDX header gives the impossible shape %s", name,
                tuple_text(array->rank, array->shape).text);
  return array_attach(array, bytes_from(file, header), name, error);
}

#include "runtime/host/arrays.h"

#include <inttypes.h>

static const char *name_of(const TfccHostArray *given) {
  return given->name ? given->name : given->is_target ? "y" : "x";
}

bool array_from_host(const TfccHostArray *given, Array *array, Error *error) {
  const char *name = name_of(given), *type = given->type ? given->type : "u8";
  if (given->rank < 0 || given->rank > TFCC_HOST_MAX_RANK)
    return FAIL(error, "%s has %" PRId64 " axes, more than the limit of %d", name, given->rank,
                TFCC_HOST_MAX_RANK);
  *array = (Array){given->type ? given->data : NULL, .rank = (int)given->rank};
  while (array->type <= NUMBER_LONG_DOUBLE && strcmp(type, number_name(array->type)) != 0)
    array->type++;
  if (array->type > NUMBER_LONG_DOUBLE || !(given->type || given->texts))
    return FAIL(error, "%s holds %s, which are neither real numbers nor text", name,
                given->type ? type : "values without a type");
  memcpy(array->shape, given->shape, (size_t)array->rank * sizeof *array->shape);
  if (!array_lay_out(array, false)) return FAIL(error, "%s has an impossible shape", name);
  memcpy(array->strides, given->strides, (size_t)array->rank * sizeof *array->strides);
  // Readers step through rows by their stride, which an axis of one element need not have.
  if (array_is_dense(array)) array_lay_out(array, false);
  return array->data || !given->type || !array_size(array) || FAIL(error, "%s has no data", name);
}

TfccHostArray array_to_host(const char *name, const Array *array) {
  TfccHostArray result = {name, number_name(array->type), array->data, .rank = array->rank};
  memcpy(result.shape, array->shape, sizeof result.shape);
  memcpy(result.strides, array->strides, sizeof result.strides);
  return result;
}

bool array_holds_lowest(const Array *array) {
  enum { BLOCK = 512 };
  double lowest = array->type == NUMBER_I32 ? INT32_MIN : (double)INT64_MIN, block[BLOCK];
  if (array->type != NUMBER_I32 && array->type != NUMBER_I64) return false;
  bool is_found = false;
  for (int64_t at = 0, size = array_size(array); !is_found && at < size; at += BLOCK) {
    int64_t count = size - at < BLOCK ? size - at : BLOCK;
    array_read(array, at, count, block);
    for (int64_t i = 0; i < count; i++) is_found |= block[i] == lowest;
  }
  return is_found;
}

static Given given_as(const TfccHostArray *given) {
  return given->is_target ? GIVEN_AS_TARGET : given->name ? GIVEN_BY_NAME : GIVEN_AS_INPUT;
}

static bool lend(const TfccHostArray *given, bool is_table, LentArray *lent, Error *error) {
  *lent = (LentArray){given->name,       given_as(given),   .texts = given->texts,
                      given->text_count, given->first_code, given->time_unit};
  const Array *values = &lent->values;
  if (!array_from_host(given, &lent->values, error)) return false;
  if ((given->texts || (is_table && !given->is_target)) &&
      (values->rank == 0 || array_size(values) != values->shape[0]))
    return FAIL(error, "%s has the shape %s, but %s has one value for each row", name_of(given),
                tuple_text(values->rank, values->shape).text,
                given->texts ? "text" : "a table's column");
  lent->has_lowest = given->lowest_is_gap && !given->texts && array_holds_lowest(values);
  return true;
}

bool source_from_host(const TfccHostFlag *flag, LentSource *source, Error *error) {
  source->arrays = heap_zeroed((size_t)flag->array_count, sizeof *source->arrays);
  source->is_table = flag->is_table;
  int counts[GIVEN_AS_TARGET + 1] = {0};
  for (Given given = GIVEN_BY_NAME; given <= GIVEN_AS_TARGET; given++)
    for (int64_t i = 0; i < flag->array_count; i++) {
      if (given_as(&flag->arrays[i]) != given) continue;
      counts[given]++;
      if (!lend(&flag->arrays[i], source->is_table, &source->arrays[source->count++], error))
        return false;
    }
  if (source->is_table ? !counts[GIVEN_BY_NAME] : counts[GIVEN_AS_TARGET] == source->count)
    return FAIL(error, "%s has no inputs", source->name);
  return !source->is_table || !counts[GIVEN_AS_INPUT] ||
         FAIL(error, "a column of %s has no name", source->name);
}

bool array_read_columns(const TfccHostArray *given, double *values, Error *error) {
  Array array;
  if (!array_from_host(given, &array, error)) return false;
  if (!given->type) return FAIL(error, "%s holds text", name_of(given));
  Array reversed = array;
  for (int axis = 0; axis < array.rank; axis++) {
    reversed.shape[axis] = array.shape[array.rank - 1 - axis];
    reversed.strides[axis] = array.strides[array.rank - 1 - axis];
  }
  if (array_size(&array)) array_read(&reversed, 0, array_size(&array), values);
  return true;
}

// A few rows go straight to the calls of a compiled library, which keep their device between calls.
#include "runtime/data/sources/stored.h"
#include "runtime/host/arrays.h"
#include "runtime/host/net.h"
#include "runtime/support/cores.h"

enum { MOST_ROWS = 256, MOST_INPUTS = 64 };

static bool is_acceptable(const TfccColumn *column, const void *values, int64_t count) {
  NumberType type = column->tensor.type;
  for (int64_t at = first_not_finite(type, values, count, false); at < count; at++) {
    double value = element_load(type, values, at);
    if (isinf(value) || (isnan(value) && !column->field.allows_nan)) return false;
  }
  return true;
}

// The values as the column takes them, in place if they can be, or NULL.
static const void *values_for(const TfccColumn *column, const TfccHostArray *given,
                              HostBuffer *copy, Error *error) {
  Stored stored = {0};
  const Array *array = &stored.array;
  NumberType type = column->tensor.type;
  if (column->field.kind != FIELD_NUMBERS || column->field.window != WINDOW_OWN || given->texts ||
      given->time_unit || !array_from_host(given, &stored.array, error) ||
      !stored_check_shape(&stored, column, error) ||
      (given->lowest_is_gap && array_holds_lowest(array)))
    return NULL;
  int64_t size = array_size(array);
  const void *values = array->data;
  if (array->type != type || !array_is_dense(array) ||
      (uintptr_t)values % (uintptr_t)number_size(type)) {
    if (!buffer_allocate(copy, (size_t)(size * number_size(type)), "an input", error) ||
        array_convert(array, type, copy->data) < size)
      return NULL;
    values = copy->data;
  }
  return is_acceptable(column, values, size) ? values : NULL;
}

static bool open_predictor(TfccNet *net) {
  if (net->predictor) return true;
  if (tfcc_create(&net->program, &net->predictor, "cpu", cores_granted()) == 0 &&
      (net->weights || tfcc_load_weights(net->predictor, INITIAL_WEIGHTS) == 0))
    return true;
  tfcc_destroy(net->predictor);
  net->predictor = NULL;
  return false;
}

// Of what the weights remember: see invocation_adopt_rows.
static bool reads_rows_its_own_way(const TfccNet *net) {
  const json_t *rows = json_object_get(net->schema, "rows");
  return rows && (json_object_get(rows, "missing_values") || json_object_get(rows, "test_from"));
}

bool net_predict(TfccNet *net, const TfccHostArray *inputs, void *const *outputs, Error *error) {
  int64_t count = net->counts[TFCC_INPUTS], rows = count ? inputs->shape[0] : 0, taken = 0;
  if (rows < 1 || rows > MOST_ROWS || count + net->counts[TFCC_TARGETS] > MOST_INPUTS ||
      reads_rows_its_own_way(net) || (!net->predictor && !net_check_trained(net, error)))
    return false;
  const void *columns[MOST_INPUTS] = {0};
  HostBuffer copies[MOST_INPUTS];
  bool ok = true;
  for (; ok && taken < count; taken++) {
    copies[taken] = (HostBuffer){0};
    columns[taken] =
        inputs[taken].shape[0] == rows
            ? values_for(&net->program.columns[taken], &inputs[taken], &copies[taken], error)
            : NULL;
    ok = columns[taken] != NULL;
  }
  ok = ok && open_predictor(net) && tfcc_predict(net->predictor, 0, rows, columns, outputs) == 0;
  while (taken-- > 0) buffer_free(&copies[taken]);
  return ok;
}

#include "runtime/report/values.h"

#include "runtime/engine/engine.h"

// Both walk the axes from `axis` on, and move `next` past the elements that they have taken.

static void print_axes(FILE *out, const TfccTensor *tensor, int axis, const void *values,
                       int64_t *next) {
  if (axis == tensor->rank) {
    double value = element_load(tensor->type, values, (*next)++);
    fputs(shortest_decimal(is_real(tensor->type) ? tensor->type : NUMBER_F64, value).text, out);
    return;
  }
  fputc('[', out);
  for (int64_t i = 0; i < tensor->shape[axis]; i++) {
    if (i > 0 && axis + 1 == tensor->rank) fputs(", ", out);
    if (i > 0 && axis + 1 < tensor->rank) fprintf(out, ",\n%*s", axis + 1, "");
    print_axes(out, tensor, axis + 1, values, next);
  }
  fputc(']', out);
}

static json_t *axes_to_json(const TfccTensor *tensor, int axis, const void *values, int64_t *next) {
  if (axis == tensor->rank) {
    double value = element_load(tensor->type, values, (*next)++);
    return is_real(tensor->type) ? json_real_in(tensor->type, value)
                                 : json_integer((json_int_t)value);
  }
  json_t *array = json_array();
  for (int64_t i = 0; i < tensor->shape[axis]; i++)
    json_array_append_new(array, axes_to_json(tensor, axis + 1, values, next));
  return array;
}

void values_print(FILE *out, const TfccEntry *entry, void *const *outputs) {
  for (int i = 0; i < entry->output_count; i++) {
    int64_t next = 0;
    print_axes(out, &entry->outputs[i].tensor, 0, outputs[i], &next);
    fputc('\n', out);
  }
}

static json_t *output_to_json(const TfccOutput *output, const void *values, int64_t row) {
  int64_t next = output->batched ? row * tensor_size(&output->tensor) : 0;
  return axes_to_json(&output->tensor, 0, values, &next);
}

json_t *values_to_json(const TfccEntry *entry, void *const *outputs, int64_t row) {
  if (entry->output_count == 1) return output_to_json(entry->outputs, outputs[0], row);
  json_t *all = json_array();
  for (int i = 0; i < entry->output_count; i++)
    json_array_append_new(all, output_to_json(&entry->outputs[i], outputs[i], row));
  return all;
}

#include "runtime/formats/weights.h"

#include "runtime/support/tensor.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_LISTED = 4 }; // of each kind of fault

typedef struct {
  Error text;
  int count;
} Faults;

static bool matches(const char *pattern, const char *name) {
  size_t length = strlen(pattern);
  if (length && pattern[length - 1] == '/') return strncmp(pattern, name, length) == 0;
  return strcmp(pattern, name) == 0 || fnmatch(pattern, name, FNM_LEADING_DIR) == 0;
}

bool weights_skip(SkipList skip, const char *name) {
  for (int i = 0; i < skip.count; i++)
    if (matches(skip.patterns[i], name)) return true;
  return false;
}

static bool same_shape(const Array *array, const TfccTensor *tensor) {
  return array->rank == tensor->rank &&
         memcmp(array->shape, tensor->shape, (size_t)array->rank * sizeof *array->shape) == 0;
}

static void add_fault(Faults *faults, const char *kind, const char *name, const Array *found,
                      const TfccTensor *wanted) {
  if (++faults->count > MOST_LISTED) return;
  Error *text = &faults->text;
  error_add(text, "\n  %s: %.100s", kind, name);
  if (found) error_add(text, ", %s in the file", tuple_text(found->rank, found->shape).text);
  if (wanted) error_add(text, ", %s in the model", tuple_text(wanted->rank, wanted->shape).text);
}

static const char *list(Faults *faults) {
  if (faults->count > MOST_LISTED)
    error_add(&faults->text, "\n    and %d more", faults->count - MOST_LISTED);
  return faults->text.message;
}

static bool check_patterns(const Safetensors *file, const TfccVariable *variables, int count,
                           SkipList skip, Error *error) {
  for (int p = 0; p < skip.count; p++) {
    bool used = false;
    for (int i = 0; i < count && !used; i++)
      used = is_weight(&variables[i]) && matches(skip.patterns[p], variables[i].tensor.name);
    for (int i = 0; i < file->count && !used; i++)
      used = matches(skip.patterns[p], file->tensors[i].name);
    if (!used)
      return FAIL(error, "--skip-weights %s matches no tensor of the model or of %s",
                  skip.patterns[p], file->name);
  }
  return true;
}

bool weights_match(const Safetensors *file, const TfccVariable *variables, int count, SkipList skip,
                   Error *error) {
  if (!check_patterns(file, variables, count, skip, error)) return false;
  AUTO_FREE bool *claimed = heap_zeroed((size_t)file->count + 1, sizeof *claimed);
  Faults missing = {0}, misshapen = {0}, extra = {0};
  for (int i = 0; i < count; i++) {
    const TfccTensor *tensor = &variables[i].tensor;
    if (!is_weight(&variables[i]) || weights_skip(skip, tensor->name)) continue;
    int index = safetensors_index(file, tensor->name);
    if (index < 0) {
      add_fault(&missing, "missing", tensor->name, NULL, tensor);
      continue;
    }
    claimed[index] = true;
    const Array *array = &file->tensors[index].array;
    if (!same_shape(array, tensor)) add_fault(&misshapen, "misshapen", tensor->name, array, tensor);
  }
  for (int i = 0; i < file->count; i++)
    if (!claimed[i] && !weights_skip(skip, file->tensors[i].name) &&
        !matches("optimizer/", file->tensors[i].name))
      add_fault(&extra, "extra", file->tensors[i].name, &file->tensors[i].array, NULL);
  if (missing.count + misshapen.count + extra.count == 0) return true;
  return FAIL(error,
              "%s does not fit the model:%s%s%s" END_OF_CAUSE
              "\n--skip-weights PATTERN leaves tensors out, as for fine-tuning",
              file->name, list(&misshapen), list(&missing), list(&extra));
}

bool weights_hold_state(const Safetensors *file, const TfccVariable *variable) {
  const Array *array = safetensors_find(file, variable->tensor.name);
  return variable->role == ROLE_OPTIMIZER && array && same_shape(array, &variable->tensor);
}

bool weights_read(const Safetensors *file, const TfccTensor *tensor, void *values, Error *error) {
  const Array *array = safetensors_find(file, tensor->name);
  if (!array || !same_shape(array, tensor))
    return FAIL(error, "%s has no tensor %s of the shape %s", file->name, tensor->name,
                tuple_text(tensor->rank, tensor->shape).text);
  int64_t good = array_convert(array, tensor->type, values);
  good = first_not_finite(tensor->type, values, good, true); // masks hold infinities
  if (good == tensor_size(tensor)) return true;
  double value = 0;
  array_read(array, good, 1, &value);
  return FAIL(error, "%s: tensor %s holds %g, which is not a usable %s", file->name, tensor->name,
              value, number_name(tensor->type));
}

#include "tests/compiler/interop/onnx/interpreted.h"

#include "compiler/interop/onnx/graph/file.h"
#include "compiler/interop/onnx/onnx.h"
#include "compiler/pipeline.h"
#include "ir/interpreter/interpreter.h"
#include "tests/support/sandbox.h"

#include <math.h>

void need_onnx(void) {
  Arena *arena = arena_create();
  Error error;
  onnx_read(arena, "", bytes_of(""), &(OnnxFile){0}, &error);
  arena_destroy(arena);
  if (!strstr(error.message, "built without")) return;
  cr_assert(!getenv("TFCC_ALL_TOOLS"), "%s", error.message);
  cr_skip_test("this tfcc cannot import ONNX");
}

static Bytes whole_file(const char *path) {
  Bytes bytes = {0};
  bytes.data = (const unsigned char *)read_whole(path, &bytes.size);
  return bytes;
}

Import *import_in_process(Arena *arena, const char *path, const Define *defines, int define_count) {
  Import *import = NEW(arena, Import);
  *import = (Import){arena, path, whole_file(path), "imported", .source.arena = arena};
  for (int i = 0; i < define_count; i++) PUSH(arena, import->defines, defines[i]);
  Error error;
  cr_assert(is_onnx(import->file), "%s is not recognised", path);
  cr_assert(import_onnx(import, &error), "%s", error.message);
  return import;
}

static const double *values_of(Arena *arena, const Array *array) {
  double *values = NEW_ARRAY(arena, double, array_size(array) + 1);
  array_read(array, 0, array_size(array), values);
  return values;
}

Array recorded_tensor(Arena *arena, const char *folder, int set, const char *kind, int index) {
  const char *path = formatted("%s/test_data_set_%d/%s_%d.pb", folder, set, kind, index);
  OnnxConstant constant;
  Error error;
  cr_assert(onnx_read_tensor(arena, whole_file(path), &constant, &error), "%s: %s", path,
            error.message);
  cr_assert_null(constant.obstacle, "%s %s", path, constant.obstacle);
  return constant.array;
}

typedef LIST(OnnxDeclaration) Declarations;

// Those that the sets hold values for: all but the initializers.
static Declarations recorded_inputs(Arena *arena, const char *folder, int *output_count) {
  const char *path = formatted("%s/model.onnx", folder);
  OnnxFile file;
  Error error;
  cr_assert(onnx_read(arena, path, whole_file(path), &file, &error), "%s", error.message);
  Declarations inputs = {0};
  for (int i = 0; i < file.graph.inputs.count; i++) {
    bool is_weight = false;
    for (int k = 0; k < file.graph.initializers.count; k++)
      is_weight |=
          strcmp(file.graph.initializers.items[k].name, file.graph.inputs.items[i].name) == 0;
    if (!is_weight) PUSH(arena, inputs, file.graph.inputs.items[i]);
  }
  *output_count = file.graph.outputs.count;
  return inputs;
}

const char *recorded_input_text(Arena *arena, const char *folder, const char *name) {
  int output_count = 0, index = 0;
  Declarations inputs = recorded_inputs(arena, folder, &output_count);
  while (index < inputs.count && strcmp(inputs.items[index].name, name) != 0) index++;
  Array array = recorded_tensor(arena, folder, 0, "input", index);
  const double *values = values_of(arena, &array);
  Text text = {.arena = arena};
  for (int i = 0; i < array_size(&array); i++) text_add(&text, "%s%.17g", i ? "," : "", values[i]);
  return text.length ? text.bytes : "none";
}

static bool is_fixed(const Import *import, const char *input) {
  for (int i = 0; i < import->defines.count; i++)
    if (strcmp(import->defines.items[i].name, input) == 0) return true;
  return false;
}

const double *const *variable_values(const Import *import, const Module *module) {
  const double **values = NEW_ARRAY(import->arena, const double *, module->variables.count + 1);
  int count = module->variables.count;
  while (count && module->variables.items[count - 1].role == ROLE_FAULT) count--;
  cr_assert_eq(count, import->weights.count, "%s", import->source.bytes);
  for (int i = 0; i < count; i++) {
    const Variable *variable = &module->variables.items[i];
    for (int k = 0; k < import->weights.count; k++) {
      const Array *array = &import->weights.items[k].array;
      if (strcmp(import->weights.items[k].name, variable->name) != 0) continue;
      cr_assert_str_eq(tuple_text(array->rank, array->shape).text,
                       shape_text(import->arena, variable->node->shape), "%s", variable->name);
      values[i] = values_of(import->arena, array);
    }
    cr_assert_not_null(values[i], "no weight is called %s", variable->name);
  }
  return values;
}

// A prediction has its rows first, and the axes of one example after them.
static bool has_shape(const Node *output, int64_t rows, const Array *expected) {
  Shape whole = {0}, wanted = {0};
  for (int axis = 0; axis < expected->rank; axis++) shape_append(&wanted, expected->shape[axis]);
  if (shape_equal(output->shape, &wanted)) return rows == 1;
  if (output->shape->rank == wanted.rank) { // the file merges the batch with the first axis
    whole = *output->shape;
    whole.extents[0] *= rows;
    return shape_equal(&whole, &wanted);
  }
  shape_append(&whole, rows);
  for (int axis = 0; axis < output->shape->rank; axis++)
    shape_append(&whole, output->shape->extents[axis]);
  if (whole.rank != wanted.rank) return false;
  whole = shape_without(&whole, shape_unit_axes(&whole));
  wanted = shape_without(&wanted, shape_unit_axes(&wanted));
  return shape_equal(&whole, &wanted);
}

static const char *difference(Arena *arena, const Node *output, const double *values, int64_t rows,
                              const Array *expected, bool is_coarse) {
  if (!has_shape(output, rows, expected))
    return formatted("%d rows of %s, not %s", (int)rows, shape_text(arena, output->shape),
                     tuple_text(expected->rank, expected->shape).text);
  if ((output->type == TYPE_F32) != (expected->type >= NUMBER_F16))
    return formatted("%s, not %s", type_name(output->type), number_name(expected->type));
  const double *wanted = values_of(arena, expected);
  double relative = is_coarse || expected->type == NUMBER_F16 ? 1e-3 : 1e-4;
  for (int64_t i = 0; i < array_size(expected); i++) {
    double got = values[output->batched ? i : i % shape_size(output->shape)];
    bool is_near =
        got == wanted[i] || (isnan(got) && isnan(wanted[i])) ||
        (output->type == TYPE_F32 && fabs(got - wanted[i]) <= 1e-5 + relative * fabs(wanted[i]));
    if (!is_near) return formatted("element %d is %.9g, not %.9g", (int)i, got, wanted[i]);
  }
  return NULL;
}

// ONNX 1.12 recorded its windows with 3.1415 for pi, and one sampling to four decimals. They get
// the tolerance of ONNX's own runner.
static bool is_coarse(const char *folder) {
  return strstr(folder, "window_expanded") || strstr(folder, "window_symmetric_expanded") ||
         strstr(folder, "test_gridsample_bicubic");
}

static const char *check_set(const Import *import, const Module *module, const char *folder,
                             int set) {
  Arena *arena = import->arena;
  int output_count = 0, column = 0;
  Declarations inputs = recorded_inputs(arena, folder, &output_count);
  const double **columns = NEW_ARRAY(arena, const double *, inputs.count + 1);
  LeafValues bindings = {.rows = 1,
                         .inputs = columns,
                         .variables = variable_values(import, module),
                         .settings = (double[SETTING_FIRST_OPTION]){0}};
  for (int i = 0; i < inputs.count; i++) {
    Array array = recorded_tensor(arena, folder, set, "input", i);
    if (is_fixed(import, inputs.items[i].name) || !array_size(&array)) continue;
    int64_t rows = array_size(&array) / shape_size(module->columns.items[column].node->shape);
    if (column && rows != bindings.rows) return "the inputs have different numbers of rows";
    bindings.rows = rows;
    columns[column] = values_of(arena, &array);
    double limit = (double)module->columns.items[column].index_limit;
    for (int64_t k = 0; limit > 0 && k < array_size(&array); k++)
      if (columns[column][k] < 0 || columns[column][k] >= limit)
        return "a program would refuse an index";
    column++;
  }
  const Entry *entry = module_entry(module, ENTRY_PREDICT);
  if (entry->outputs.count != output_count) return formatted("%d outputs", entry->outputs.count);
  NodeList roots = entry_roots(arena, &(Entry){.outputs = entry->outputs});
  double **values = NEW_ARRAY(arena, double *, roots.count);
  interpret(arena, module->graph, &bindings, roots.items, roots.count, values);
  for (int i = 0; i < output_count; i++) {
    Array expected = recorded_tensor(arena, folder, set, "output", i);
    const char *fault =
        difference(arena, roots.items[i], values[i], bindings.rows, &expected, is_coarse(folder));
    if (fault) return formatted("output %d: %s", i, fault);
  }
  return NULL;
}

const char *check_against_folder(const Import *import, const char *folder) {
  write_text("imported.model", import->source.bytes);
  const Model *model = model_load(import->arena, "imported.model", NULL, 0, NUMBER_F32, stderr);
  const char *fault = model ? check_set(import, &model->module, folder, 0) : "it does not compile";
  for (int set = 1; !fault && path_exists(formatted("%s/test_data_set_%d", folder, set)); set++)
    fault = check_set(import, &model->module, folder, set);
  return fault ? formatted("%s: %s\n%s", folder, fault, import->source.bytes) : NULL;
}

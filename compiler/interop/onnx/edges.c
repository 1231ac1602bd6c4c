#include "compiler/interop/onnx/edges.h"

#include "compiler/interop/onnx/operators/translate.h"
#include "compiler/interop/onnx/tensor/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
  Import *import;
  Edges *edges;
  bool *is_define_used;
  Error *error;
} Finder;

// ---- What the user gave ----

static const char *defined(const Finder *finder, const char *name) {
  const char *value = NULL;
  for (int i = 0; i < finder->import->defines.count; i++) {
    if (strcmp(finder->import->defines.items[i].name, name) != 0) continue;
    finder->is_define_used[i] = true;
    value = finder->import->defines.items[i].value;
  }
  return value;
}

static bool fill_named_lengths(const Finder *finder, GraphInput *input) {
  for (int axis = 0; axis < input->shape.rank; axis++) {
    const char *name = input->declared->axis_names[axis], *value = defined(finder, name);
    if (!value) continue;
    char *end = NULL;
    long long length = strtoll(value, &end, 10);
    if (*end || length < 1 || length > INT32_MAX)
      return FAIL(finder->error, "-D %s takes a length, not '%s'", name, value);
    input->shape.extents[axis] = length;
  }
  return true;
}

static bool fix_values(const Finder *finder, GraphInput *input, const char *text) {
  Arena *arena = finder->import->arena;
  LIST(double) values = {0};
  bool is_empty = strcmp(text, "none") == 0;
  for (char *end = NULL; !is_empty && (!end || *end); text = end + 1) {
    PUSH(arena, values, strtod(text, &end));
    if (end == text || !strchr(",", *end))
      return FAIL(finder->error, "-D %s takes numbers with commas between", input->declared->name);
  }
  Shape *shape = &input->shape;
  if (!input->declared->has_shape || (shape->rank == 1 && shape->extents[0] == OPEN_LENGTH))
    *shape = (Shape){1, {values.count}};
  Array array = {(const unsigned char *)values.items, NUMBER_F64, .rank = shape->rank};
  memcpy(array.shape, shape->extents, sizeof array.shape);
  if (!array_lay_out(&array, false) || array_size(&array) != values.count)
    return FAIL(finder->error, "-D %s has %d numbers, but that input has the shape %s",
                input->declared->name, values.count, shape_text(arena, shape));
  input->values = arena_copy(arena, &array, sizeof array);
  return true;
}

// `--shape` leaves the batch out.
static bool fill_given_shape(const Finder *finder, GraphInput *input) {
  const GivenShape *given = import_given_shape(finder->import, input->declared->name);
  if (!given) return true;
  Shape *shape = &input->shape;
  bool fits = given->rank + (input->batch_axis != NO_AXIS) == shape->rank;
  for (int axis = 0, i = 0; fits && axis < shape->rank; axis++) {
    if (axis == input->batch_axis) continue;
    if (shape->extents[axis] == OPEN_LENGTH) shape->extents[axis] = given->lengths[i];
    fits = shape->extents[axis] == given->lengths[i++];
  }
  return fits ||
         FAIL(finder->error, "--shape %s does not fit the input %s, which with its batch is %s",
              tuple_text(given->rank, given->lengths).text, input->declared->name,
              shape_text(finder->import->arena, &input->declared->shape));
}

// ---- The batch ----

// An axis that is called so, or else one with the name of the first input's open first axis.
static int named_batch_axis(const Edges *edges, const GraphInput *input) {
  const char *first = "";
  for (int i = edges->inputs.count - 1; i >= 0; i--) {
    const GraphInput *other = &edges->inputs.items[i];
    if (!other->values && other->shape.rank && other->shape.extents[0] == OPEN_LENGTH)
      first = other->declared->axis_names[0];
  }
  for (int pass = 0; pass < 2; pass++)
    for (int axis = 0; axis < input->shape.rank; axis++) {
      const char *name = input->declared->axis_names[axis];
      if (pass ? *first && strcmp(name, first) == 0 : strcasestr(name, "batch") != NULL)
        return axis;
    }
  return input->shape.rank && input->shape.extents[0] == OPEN_LENGTH ? 0 : NO_AXIS;
}

// Without names, a first axis that all inputs share is tried as the batch.
static void guess_batch(Edges *edges) {
  int64_t length = 0;
  for (int i = 0; i < edges->inputs.count; i++) {
    const GraphInput *input = &edges->inputs.items[i];
    if (input->values) continue;
    if (input->shape.rank < (length ? 1 : 2) || (length && input->shape.extents[0] != length))
      return;
    length = input->shape.extents[0];
  }
  for (int i = 0; i < edges->inputs.count; i++)
    if (!edges->inputs.items[i].values) edges->inputs.items[i].batch_axis = 0;
  edges->is_guess = true;
}

static bool find_batch(const Finder *finder) {
  Edges *edges = finder->edges;
  const char *flag = finder->import->batch_axis;
  if (flag && strcmp(flag, "none") == 0) return true;
  char *end = NULL;
  long chosen = flag ? strtol(flag, &end, 10) : 0;
  if (flag && (end == flag || *end || chosen < 0 || chosen >= ONNX_MAX_RANK))
    return FAIL(finder->error, "--batch-axis takes an axis from 0 on, or none, not '%s'", flag);
  bool is_found = false;
  for (int i = 0; i < edges->inputs.count; i++) {
    GraphInput *input = &edges->inputs.items[i];
    if (input->values) continue;
    input->batch_axis = !flag                        ? named_batch_axis(edges, input)
                        : chosen < input->shape.rank ? (int)chosen
                                                     : NO_AXIS;
    is_found |= input->batch_axis != NO_AXIS;
  }
  if (flag && !is_found)
    return FAIL(finder->error, "--batch-axis %s: no input has that axis", flag);
  if (!is_found) guess_batch(edges);
  for (int i = 0; i < edges->inputs.count; i++) {
    const GraphInput *input = &edges->inputs.items[i];
    if (input->batch_axis == NO_AXIS) continue;
    int64_t length = input->shape.extents[input->batch_axis];
    if (edges->batch > 0 && length > 0 && length != edges->batch)
      return FAIL(finder->error, "the inputs' batches have the lengths %" PRId64 " and %" PRId64,
                  edges->batch, length);
    if (edges->batch <= 0) edges->batch = length;
  }
  return true;
}

// ---- Finding the inputs ----

static void refuse_unfit(Import *import, const GraphInput *input) {
  const OnnxDeclaration *declared = input->declared;
  const char *place = arena_format(import->arena, "input %s", declared->name);
  if (declared->obstacle)
    import_refuse(import, place, "it %s", declared->obstacle);
  else if (!declared->has_shape && !input->shape.rank)
    import_refuse(import, place, "it has no shape; give one with --shape");
  for (int axis = 0; !input->values && axis < input->shape.rank; axis++) {
    const char *name = declared->axis_names[axis];
    if (input->shape.extents[axis] != OPEN_LENGTH || axis == input->batch_axis) continue;
    if (*name)
      import_refuse(import, place, "the length of axis %d is open; fix it with -D %s=LENGTH", axis,
                    name);
    else
      import_refuse(import, place, "the length of axis %d is open; fix it with --shape", axis);
  }
}

static bool add_input(const Finder *finder, OnnxDeclaration *declared) {
  GraphInput input = {declared, declared->shape, NO_AXIS, NULL};
  const char *values = declared->obstacle ? NULL : defined(finder, declared->name);
  const GivenShape *given = import_given_shape(finder->import, declared->name);
  if (!declared->has_shape && given && !values && given->rank < ONNX_MAX_RANK) {
    input.shape.rank = given->rank + 1;
    for (int axis = 0; axis < input.shape.rank; axis++) {
      input.shape.extents[axis] = OPEN_LENGTH;
      declared->axis_names[axis] = "";
    }
  }
  for (int axis = 0; axis < input.shape.rank; axis++)
    if (input.shape.extents[axis] == 0) values = "none"; // without elements it has but one value
  if (!fill_named_lengths(finder, &input) || (values && !fix_values(finder, &input, values)))
    return false;
  PUSH(finder->import->arena, finder->edges->inputs, input);
  return true;
}

bool onnx_find_edges(Import *import, const OnnxGraph *graph, Edges *edges, Error *error) {
  *edges = (Edges){0};
  Finder finder = {import, edges, NEW_ARRAY(import->arena, bool, import->defines.count + 1), error};
  Table weights = {.arena = import->arena}; // older files list these among the inputs too
  for (int i = 0; i < graph->initializers.count; i++) {
    OnnxConstant *constant = &graph->initializers.items[i];
    *table_place(&weights, constant->name, strlen(constant->name)) = constant;
  }
  for (int i = 0; i < graph->inputs.count; i++) {
    OnnxDeclaration *declared = &graph->inputs.items[i];
    if (!table_find(&weights, declared->name, strlen(declared->name)) &&
        !add_input(&finder, declared))
      return false;
  }
  for (int i = 0; i < import->defines.count; i++)
    if (!finder.is_define_used[i])
      return FAIL(error, "-D %s: %s has no open axis and no input of that name",
                  import->defines.items[i].name, import->path);
  if (!find_batch(&finder)) return false;
  for (int i = 0; i < edges->inputs.count; i++) {
    GraphInput *input = &edges->inputs.items[i];
    if (!input->values && !input->declared->obstacle && !fill_given_shape(&finder, input))
      return false;
    refuse_unfit(import, input);
  }
  return true;
}

Edges edges_without_batch(Arena *arena, const Edges *edges) {
  Edges whole = {0};
  for (int i = 0; i < edges->inputs.count; i++) {
    PUSH(arena, whole.inputs, edges->inputs.items[i]);
    whole.inputs.items[i].batch_axis = NO_AXIS;
  }
  return whole;
}

// ---- Translating them ----

static bool is_usable(const GraphInput *input) {
  for (int axis = 0; axis < input->shape.rank; axis++)
    if (input->shape.extents[axis] < 1 && axis != input->batch_axis) return false;
  return !input->declared->obstacle && (input->declared->has_shape || input->shape.rank);
}

static void translate_input(Translator *t, void *context) {
  const GraphInput *input = context;
  NumberType type = input->declared->type;
  if (input->values) {
    Tensor *fixed = constant_of_array(t, input->values);
    fixed->type = type;
    translator_define(t, input->declared->name, fixed);
    return;
  }
  if (type == NUMBER_BF16) step_refuse(t, "it holds bf16; export the model in float32");
  if (!is_usable(input)) longjmp(*t->escape, 1);
  Shape shape = input->shape;
  AxisSet own = axes_between(0, shape.rank);
  BatchPlace batch = {0};
  if (input->batch_axis != NO_AXIS) {
    shape.extents[input->batch_axis] = 1;
    own &= ~(1U << input->batch_axis);
    batch = (BatchPlace){input->batch_axis, t->batch > 1};
  }
  translator_meet_type(t, type);
  Axes order = axes_of_set(own);
  const char *stored = type_is_float(type)                        ? "f32"
                       : type == NUMBER_U8 || type == NUMBER_BOOL ? "u8"
                                                                  : "i32";
  const Term *term = script_add(
      &t->script,
      (Term){.kind = TERM_INPUT,
             .pattern = FORMAT(t, "%s%s", stored, own ? axes_lengths(t, &order, &shape) : ""),
             .name = input->declared->name});
  if (type == NUMBER_BOOL) term = TERM(t, "$0 != 0", term);
  translator_define(t, input->declared->name,
                    tensor_like(t, &(Tensor){.type = type, .batch = batch}, &shape, term, order));
}

void translate_inputs(Translator *t, const Edges *edges) {
  for (int i = 0; i < edges->inputs.count; i++) {
    GraphInput *input = &edges->inputs.items[i];
    if (!translator_attempt(t, FORMAT(t, "input %s", input->declared->name), translate_input,
                            input))
      translator_define(t, input->declared->name, NULL);
  }
}

typedef struct {
  const char *name;
  const Edges *edges;
  const Term **term;
} GraphOutput;

// In a batch of one the batch is not followed. Any axis of length 1 serves, since all give the same
// elements, but where the inputs have it is the likeliest.
static int single_batch_axis(const Edges *edges, const Shape *shape) {
  for (int i = 0; i < edges->inputs.count; i++) {
    int axis = edges->inputs.items[i].batch_axis;
    if (axis != NO_AXIS && axis < shape->rank && shape->extents[axis] == 1) return axis;
  }
  return edges->batch && shape->rank && shape->extents[0] == 1 ? 0 : NO_AXIS;
}

static void translate_output(Translator *t, void *context) {
  const GraphOutput *output = context;
  const Tensor *y = translated_value(t, output->name);
  if (y->is_sequence) step_refuse(t, "it is a sequence");
  int batch_axis = t->batch == 1 ? single_batch_axis(output->edges, &y->shape) : y->batch.axis;
  if (t->batch > 1) {
    if (!y->batch.stride) {
      if (!y->shape.rank || y->shape.extents[0] != t->batch) step_refuse_mixing(t);
      y = tensor_beside_batch(t, y, (BatchPlace){batch_axis = 0, 1});
    }
    // Rows come first in what a program predicts, and a guess must not reorder the file's result.
    bool is_first =
        shape_span(&y->shape, 0, batch_axis + 1) == (batch_axis ? 1 : y->shape.extents[0]) &&
        (!y->batch.stride || y->shape.extents[batch_axis] == y->batch.stride);
    if (output->edges->is_guess && !is_first) step_refuse_mixing(t);
  }
  AxisSet dropped = batch_axis == NO_AXIS ? 0 : 1U << batch_axis & shape_unit_axes(&y->shape);
  Axes order = axes_of_set(axes_between(0, y->shape.rank) & ~dropped);
  *output->term = tensor_arranged(t, y, &order);
  if (y->type == NUMBER_BOOL) *output->term = TERM(t, "cast($0, i32)", *output->term);
}

const Term **translate_outputs(Translator *t, const OnnxGraph *graph, const Edges *edges) {
  const Term **terms = NEW_ARRAY(t->arena, const Term *, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    GraphOutput output = {graph->outputs.items[i].name, edges, &terms[i]};
    translator_attempt(t, FORMAT(t, "output %s", output.name), translate_output, &output);
  }
  return terms;
}

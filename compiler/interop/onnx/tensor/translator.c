#include "compiler/interop/onnx/tensor/tensor.h"

#include <inttypes.h>

void step_refuse(Translator *t, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *cause = arena_vformat(t->arena, format, arguments);
  va_end(arguments);
  PUSH(t->arena, t->refusals, (Remark){t->place, cause});
  longjmp(*t->escape, 1);
}

void step_refuse_mixing(Translator *t) {
  t->mixes_examples = true;
  step_refuse(t, "it does not treat each example of the batch alike and apart");
}

void translator_note(Translator *t, const char *note) {
  for (int i = 0; i < t->notes.count; i++)
    if (strcmp(t->notes.items[i], note) == 0) return;
  PUSH(t->arena, t->notes, note);
}

void translator_meet_type(Translator *t, NumberType type) {
  t->has_f64 |= type == NUMBER_F64;
  if (type == NUMBER_F64)
    translator_note(t,
                    "the file computes in f64; to keep its digits, compile with --precision f64");
  else if (number_traits(type)->kind == KIND_FLOAT && type != NUMBER_F32)
    translator_note(
        t, FORMAT(t, "what the file computes in %s is computed in f32", number_name(type)));
}

void translator_doubt(Translator *t, Doubt doubt, const char *name) {
  PUSH(t->arena, t->doubts[doubt], name);
}

// ---- Values ----

Readers readers_of(const Translator *t, const char *value) {
  const Readers *readers = *value ? table_find(&t->readers, value, strlen(value)) : NULL;
  return readers ? *readers : (Readers){0};
}

bool step_output_is_read(const Translator *t, int index) {
  const OnnxNode *node = t->step.node;
  return index < node->outputs.count && readers_of(t, node->outputs.items[index]).count > 0;
}

bool step_is_settled(Translator *t, int input, int output, Shape *shape) {
  const Tensor *given = step_input(t, input);
  const char *name = t->step.node->outputs.items[output];
  const OnnxDeclaration *declared = table_find(&t->declarations, name, strlen(name));
  if (!given || given->known || given->maker || !declared || !declared->has_shape) return false;
  for (int axis = 0; axis < declared->shape.rank; axis++)
    if (declared->shape.extents[axis] == OPEN_LENGTH) return false;
  shape_check(t, &declared->shape);
  *shape = declared->shape;
  translator_note(
      t, FORMAT(t, "the input %s is not read, since the file declares the shape that it leads to",
                t->step.node->inputs.items[input]));
  return true;
}

int64_t step_length(Translator *t, int input, int axis, const char *what) {
  Shape shape;
  if (step_is_settled(t, input, 0, &shape)) return shape.extents[step_axis(t, axis, shape.rank)];
  return step_input_integer(t, input, what, 0);
}

// ---- Inputs and attributes ----

const Tensor *step_input(const Translator *t, int index) {
  return index < t->step.node->inputs.count ? t->step.inputs[index] : NULL;
}

const Tensor *step_known_input(Translator *t, int index, const char *what) {
  const Tensor *x = step_input(t, index);
  if (!x || x->known) return x;
  const char *name = t->step.node->inputs.items[index];
  if (x->term && x->term->depth) step_refuse(t, "%s, %s, changes between iterations", what, name);
  if (x->maker) step_refuse(t, "%s, %s, depends on the data, but must be fixed", what, name);
  step_refuse(t, "%s, %s, is an input of the model; fix it with -D %s=A,B,...", what, name, name);
}

Integers step_input_integers(Translator *t, int index, const char *what) {
  const Tensor *x = step_known_input(t, index, what);
  return x ? constant_integers(t, x) : (Integers){0};
}

int64_t step_input_integer(Translator *t, int index, const char *what, int64_t otherwise) {
  Integers given = step_input_integers(t, index, what);
  if (given.items && given.count != 1) step_refuse(t, "%s is not one number", what);
  return given.items ? given.items[0] : otherwise;
}

const OnnxAttribute *step_attribute(const Translator *t, const char *name) {
  const OnnxNode *node = t->step.node;
  for (int i = 0; i < node->attributes.count; i++)
    if (strcmp(node->attributes.items[i].name, name) == 0) return &node->attributes.items[i];
  return NULL;
}

const Tensor *step_attribute_tensor(Translator *t, const char *name) {
  const OnnxAttribute *attribute = step_attribute(t, name);
  if (!attribute) return NULL;
  if (!attribute->numbers) step_refuse(t, "%s holds no numbers", name);
  if (attribute->numbers->obstacle) step_refuse(t, "%s %s", name, attribute->numbers->obstacle);
  return constant_of_array(t, &attribute->numbers->array);
}

Integers step_integers(Translator *t, const char *name) {
  const Tensor *x = step_attribute_tensor(t, name);
  return x ? constant_integers(t, x) : (Integers){0};
}

int64_t step_integer(Translator *t, const char *name, int64_t otherwise) {
  Integers list = step_integers(t, name);
  if (list.items && list.count != 1) step_refuse(t, "%s is not one number", name);
  return list.items ? list.items[0] : otherwise;
}

double step_number(Translator *t, const char *name, double otherwise) {
  const Tensor *x = step_attribute_tensor(t, name);
  return x ? constant_number(t, x) : otherwise;
}

NumberType step_type(Translator *t, const char *name, NumberType otherwise) {
  if (step_attribute(t, name) && !onnx_number_type(step_integer(t, name, 0), &otherwise))
    step_refuse(t, "%s is no type of numbers", name);
  return otherwise;
}

const char *step_text(Translator *t, const char *name, const char *otherwise) {
  const OnnxAttribute *attribute = step_attribute(t, name);
  if (attribute && !attribute->text) step_refuse(t, "%s is not a string", name);
  return attribute ? attribute->text : otherwise;
}

bool step_text_is(Translator *t, const char *name, const char *text) {
  return strcmp(step_text(t, name, ""), text) == 0;
}

Integers step_integers_or_input(Translator *t, const char *name, int index) {
  if (step_attribute(t, name)) return step_integers(t, name);
  return step_input_integers(t, index, FORMAT(t, "its %s", name));
}

Shape shape_from(Translator *t, Integers lengths) {
  if (lengths.count > ONNX_MAX_RANK) step_refuse(t, "it needs more than %d axes", ONNX_MAX_RANK);
  Shape shape = {0};
  for (int i = 0; i < lengths.count; i++) shape_append(&shape, lengths.items[i]);
  return shape;
}

int step_axis(Translator *t, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    step_refuse(t, "axis %" PRId64 " is out of range for %d axes", axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

AxisSet step_axis_set(Translator *t, Integers axes, int rank) {
  AxisSet set = 0;
  for (int i = 0; i < axes.count; i++) set |= 1U << step_axis(t, axes.items[i], rank);
  return set;
}

const Term *term_of(Translator *t, const char *pattern, const Term *const *operands, int count) {
  return script_add(&t->script,
                    (Term){.pattern = pattern, .operands = operands, .operand_count = count});
}

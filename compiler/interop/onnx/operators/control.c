// Branches, and sequences, whose lengths must be settled at import.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/translate.h"

enum { MOST_PARTS = 1 << 16 };

static const Tensor **branch_outputs(Translator *t, bool holds) {
  const OnnxAttribute *chosen = step_attribute(t, holds ? "then_branch" : "else_branch");
  if (!chosen || !chosen->graph || chosen->graph->inputs.count ||
      chosen->graph->outputs.count != t->step.node->outputs.count)
    step_refuse(t, "its branch does not give its outputs");
  return translate_subgraph(t, chosen->graph, NULL);
}

// If the condition comes at run time, both branches are computed.
static const Tensor *branch(Translator *t) {
  const Tensor *condition = tensor_reshape(t, step_input(t, 0), (Shape){0});
  const Tensor **taken = branch_outputs(t, !constant_is_all(condition, 0));
  const Tensor **other = condition->known ? NULL : branch_outputs(t, false);
  for (int i = 0; i < t->step.node->outputs.count; i++) {
    if (other) {
      Shape yes = tensor_file_shape(t, taken[i]), no = tensor_file_shape(t, other[i]);
      if (taken[i]->is_sequence || other[i]->is_sequence || !shape_equal(&yes, &no))
        step_known_input(t, 0, "the condition that decides its shape");
      taken[i] = tensor_map(t, "where($0, $1, $2)", NULL, taken[i]->type,
                            (const Tensor *[]){condition, taken[i], other[i]}, 3);
    }
    step_give(t, i, taken[i]);
  }
  return t->step.outputs[0];
}

// ---- Sequences ----

static Tensor *new_sequence(Translator *t) {
  return tensor_copy(t, &(Tensor){.is_sequence = true});
}

static void add_part(Translator *t, Tensor *sequence, const Tensor *part) {
  if (sequence->parts.count == MOST_PARTS || t->elements_left-- < 0)
    step_refuse(t, "it makes more than %d parts, or too many in all", MOST_PARTS);
  PUSH(t->arena, sequence->parts, part);
}

// A loop's parts are only cut out of its result for those that ask.
static const Tensor *with_parts(Translator *t, const Tensor *sequence) {
  if (!sequence->stacked) return sequence;
  Tensor *y = new_sequence(t);
  for (int64_t i = 0; i < sequence->stacked->shape.extents[0]; i++)
    add_part(t, y, tensor_item(t, sequence->stacked, 0, i));
  return y;
}

const Tensor *sequence_stacked(Translator *t, const Tensor *sequence, int64_t axis) {
  const Tensor *whole = sequence->stacked;
  if (whole) return tensor_move_axis(t, whole, 0, step_axis(t, axis, whole->shape.rank));
  int count = sequence->parts.count;
  if (!count) step_refuse(t, "it stacks no parts");
  int place = step_axis(t, axis, sequence->parts.items[0]->shape.rank + 1);
  const Tensor **parts = NEW_ARRAY(t->arena, const Tensor *, count);
  for (int i = 0; i < count; i++)
    parts[i] = tensor_with_new_axis(t, sequence->parts.items[i], place);
  return tensor_join(t, parts, count, place);
}

const Tensor *sequence_extended(Translator *t, const Tensor *sequence, const Tensor *stacked) {
  Tensor *y = new_sequence(t);
  y->stacked = stacked;
  if (sequence->stacked || sequence->parts.count)
    y->stacked =
        tensor_join(t, (const Tensor *[]){sequence_stacked(t, sequence, 0), stacked}, 2, 0);
  return y;
}

static const Tensor *sequence_of_inputs(Translator *t) {
  Tensor *sequence = new_sequence(t);
  for (int i = 0; i < t->step.node->inputs.count; i++) add_part(t, sequence, step_input(t, i));
  return sequence;
}

static const Tensor *split_to_sequence(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int axis = step_axis(t, step_integer(t, "axis", 0), x->shape.rank);
  Integers sizes = step_input_integers(t, 1, "its sizes");
  bool is_listed = sizes.items && step_input(t, 1)->shape.rank;
  bool drops_axis = !sizes.items && !step_integer(t, "keepdims", 1);
  int64_t length = tensor_file_shape(t, x).extents[axis];
  Tensor *sequence = new_sequence(t);
  for (int64_t i = 0, start = 0; is_listed ? i < sizes.count : start < length; i++) {
    int64_t size = sizes.items ? sizes.items[is_listed ? i : 0] : 1;
    if (!is_listed && size > length - start) size = length - start;
    add_part(t, sequence,
             drops_axis ? tensor_item(t, x, axis, start) : tensor_part(t, x, axis, start, size));
    start += size;
  }
  return sequence;
}

// One of `places` in a sequence, by default the last.
static int given_position(Translator *t, int input, int count, int places) {
  Integers given = step_input_integers(t, input, "its position");
  int64_t position = given.count ? given.items[0] + (given.items[0] < 0 ? count : 0) : places - 1;
  if (given.count > 1 || position < 0 || position >= places)
    step_refuse(t, "its position is not one of the sequence's %d", count);
  return (int)position;
}

static const Tensor *sequence_at(Translator *t) {
  const Tensor *sequence = step_input(t, 0), *whole = sequence->stacked;
  int count = whole ? (int)whole->shape.extents[0] : sequence->parts.count;
  if (whole && !step_input(t, 1)->known)
    return tensor_take(t, whole, counted_from_start(t, step_input(t, 1), count), 0);
  int position = given_position(t, 1, count, count);
  return whole ? tensor_item(t, whole, 0, position) : sequence->parts.items[position];
}

static const Tensor *sequence_insert(Translator *t) {
  const Tensor *old = with_parts(t, step_input(t, 0));
  int count = old->parts.count, position = given_position(t, 2, count, count + 1);
  Tensor *sequence = new_sequence(t);
  for (int i = 0; i <= count; i++)
    add_part(t, sequence, i == position ? step_input(t, 1) : old->parts.items[i - (i > position)]);
  return sequence;
}

static const Tensor *sequence_length(Translator *t) {
  return constant_scalar(t, NUMBER_I64, with_parts(t, step_input(t, 0))->parts.count);
}

static const Tensor *concat_from_sequence(Translator *t) {
  const Tensor *sequence = step_input(t, 0);
  int64_t given = step_integer(t, "axis", 0);
  if (step_integer(t, "new_axis", 0)) return sequence_stacked(t, sequence, given);
  if (!sequence->stacked && !sequence->parts.count) step_refuse(t, "it joins no parts");
  if (!sequence->stacked)
    return tensor_join(t, sequence->parts.items, sequence->parts.count,
                       step_axis(t, given, sequence->parts.items[0]->shape.rank));
  int axis = step_axis(t, given, sequence->stacked->shape.rank - 1);
  const Tensor *x = sequence_stacked(t, sequence, axis);
  Shape shape = tensor_file_shape(t, x);
  shape.extents[axis + 1] *= shape.extents[axis];
  return tensor_reshape(t, x, shape_without(&shape, 1U << axis));
}

#define ON_SEQUENCE(name, least, most, attributes, translate)                                      \
  {name, 11, least, most, attributes, translate, TAKES_SEQUENCE, NULL, NULL}

const Operator onnx_control_operators[] = {
    OPERATOR("If", 1, 1, 1, "then_branch else_branch", branch),
    OPERATOR("SequenceEmpty", 11, 0, 0, "dtype", sequence_of_inputs),
    OPERATOR("SequenceConstruct", 11, 1, ANY_NUMBER, "", sequence_of_inputs),
    OPERATOR("SplitToSequence", 11, 1, 2, "axis keepdims", split_to_sequence),
    ON_SEQUENCE("SequenceAt", 2, 2, "", sequence_at),
    ON_SEQUENCE("SequenceInsert", 2, 3, "", sequence_insert),
    ON_SEQUENCE("SequenceLength", 1, 1, "", sequence_length),
    ON_SEQUENCE("ConcatFromSequence", 1, 1, "axis new_axis", concat_from_sequence),
    {0},
};

// Branches and sequences, both of which must be settled at import.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/translate.h"

enum { MOST_PARTS = 1 << 16 };

static const Tensor *branch(Translator *t) {
  bool holds = constant_number(t, step_known_input(t, 0, "its condition")) != 0;
  const OnnxAttribute *chosen = step_attribute(t, holds ? "then_branch" : "else_branch");
  if (!chosen || !chosen->graph || chosen->graph->outputs.count != t->step.node->outputs.count)
    step_refuse(t, "its branch does not give its outputs");
  translate_nodes(t, chosen->graph);
  for (int i = 0; i < chosen->graph->outputs.count; i++)
    step_give(t, i, translated_value(t, chosen->graph->outputs.items[i].name));
  return t->step.outputs[0];
}

static const Tensor *split_to_sequence(Translator *t) {
  const Tensor *x = step_input(t, 0);
  int axis = step_axis(t, step_integer(t, "axis", 0), x->shape.rank);
  Integers sizes = step_input_integers(t, 1, "its sizes");
  bool is_listed = sizes.items && step_input(t, 1)->shape.rank;
  bool drops_axis = !sizes.items && !step_integer(t, "keepdims", 1);
  int64_t length = tensor_file_shape(t, x).extents[axis];
  Tensor *sequence = NEW(t->arena, Tensor);
  for (int64_t i = 0, start = 0; is_listed ? i < sizes.count : start < length; i++) {
    int64_t size = sizes.items ? sizes.items[is_listed ? i : 0] : 1;
    if (i == MOST_PARTS) step_refuse(t, "it makes more than %d parts", MOST_PARTS);
    if (!is_listed && size > length - start) size = length - start;
    PUSH(t->arena, sequence->parts,
         drops_axis ? tensor_item(t, x, axis, start) : tensor_part(t, x, axis, start, size));
    start += size;
  }
  if (!sequence->parts.count) step_refuse(t, "it makes no parts");
  return sequence;
}

static const Tensor *sequence_at(Translator *t) {
  const Tensor *sequence = step_input(t, 0);
  Integers given = step_input_integers(t, 1, "its position");
  int count = sequence->parts.count;
  if (given.count != 1 || given.items[0] < -count || given.items[0] >= count)
    step_refuse(t, "its position is not one of the sequence's %d", count);
  return sequence->parts.items[given.items[0] + (given.items[0] < 0 ? count : 0)];
}

const Operator onnx_control_operators[] = {
    OPERATOR("If", 1, 1, 1, "then_branch else_branch", branch),
    OPERATOR("SplitToSequence", 11, 1, 2, "axis keepdims", split_to_sequence),
    {"SequenceAt", 11, 2, 2, "", sequence_at, TAKES_SEQUENCE, NULL, NULL},
    {0},
};

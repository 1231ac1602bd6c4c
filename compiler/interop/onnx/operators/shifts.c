#include "compiler/interop/onnx/operators/shifts.h"

#include "compiler/interop/onnx/operators/translate.h"

#include <math.h>

static const Tensor *without_shift(Translator *t, const Tensor *x) {
  Tensor *own = tensor_copy(t, x);
  own->shift = NULL;
  return own;
}

const Tensor *tensor_shifted(Translator *t, const Tensor *own, const Tensor *shift) {
  shift = tensor_expand(t, shift, tensor_file_shape(t, own));
  if (constant_is_all(shift, 0)) return own;
  if (!own->batch.stride || constant_share(t, shift, own->batch))
    return tensor_map(t, "$0 + $1", elements_add, own->type, (const Tensor *[]){own, shift}, 2);
  Tensor *y = tensor_copy(t, own);
  y->shift = shift;
  return y;
}

// ---- Following them ----

static void translate_plainly(Translator *t, void *result) {
  *(const Tensor **)result = t->step.entry->translate(t);
}

// The first `count` inputs are parted into terms and shifts. What is known is all shift.
static const Tensor *translate_part(Translator *t, int count, bool wants_shifts) {
  const Tensor **given = t->step.inputs;
  t->step.inputs = arena_copy(t->arena, given, (size_t)t->step.node->inputs.count * sizeof *given);
  for (int i = 0; i < count; i++) {
    const Tensor *x = given[i];
    const Tensor *part = wants_shifts ? (x->known ? x : x->shift)
                         : x->known   ? NULL
                                      : without_shift(t, x);
    t->step.inputs[i] =
        part ? part : tensor_expand(t, constant_scalar(t, x->type, 0), tensor_file_shape(t, x));
  }
  const Tensor *y = t->step.entry->translate(t);
  t->step.inputs = given;
  return y;
}

const Tensor *translate_with_shifts(Translator *t) {
  const OnnxNode *node = t->step.node;
  bool sums = is_among(node->kind, "Add Concat Sub");
  bool moves = is_among(node->kind,
                        "Cast Expand Flatten Identity Reshape Slice Squeeze Transpose Unsqueeze");
  int parted = sums ? node->inputs.count : moves;
  bool has_shift = false, may_shift = sums && t->batch > 1;
  for (int i = 0; i < node->inputs.count; i++) {
    const Tensor *x = step_input(t, i);
    may_shift &= x && !type_is_float(x->type) && x->type != NUMBER_BOOL;
    if (!x || !x->shift || is_among(node->kind, i == 1 ? "Gather GatherND ScatterND" : "Shape"))
      continue;
    if (i >= parted) step_refuse_mixing(t);
    has_shift = true;
  }
  const Tensor *y = NULL;
  if (!has_shift && !may_shift) return t->step.entry->translate(t);
  if (!has_shift && !translator_try(t, translate_plainly, (void *)&y)) return y;
  y = translate_part(t, parted, false);
  const Tensor *shift = translate_part(t, parted, true);
  if (type_is_float(y->type) || y->type == NUMBER_BOOL || !shift->known) step_refuse_mixing(t);
  return tensor_shifted(t, y, shift);
}

// ---- Using them ----

const Tensor *tensor_of_example(Translator *t, const Tensor *x, BatchPlace batch) {
  Tensor *share = tensor_copy(t, tensor_beside_batch(t, x, batch));
  share->batch = (BatchPlace){0};
  return share;
}

const Tensor *tensor_of_batch(Translator *t, const Tensor *x, BatchPlace batch) {
  if (batch.axis >= x->shape.rank || x->shape.extents[batch.axis] % batch.stride != 0)
    step_refuse_mixing(t);
  Axes order = tensor_order(x);
  Tensor *y = tensor_like(t, x, &x->shape, tensor_arranged(t, x, &order), order);
  y->batch = batch;
  return y;
}

// (shift, position, its stride, examples, the length of each)
static double back_to_first_example(const double *x) {
  return x[0] - fmod(floor(x[1] / x[2]), x[3]) * x[4];
}

BatchPlace index_within_example(Translator *t, const Tensor **x, const Tensor **indices, int axis) {
  const Tensor *given = *indices, *shift = given->shift;
  BatchPlace place = given->batch, batch = (*x)->batch;
  Shape whole = tensor_file_shape(t, *x), own = shift->shape;
  if (!batch.stride && whole.rank) // as of zeros that are scattered into
    batch = (BatchPlace){axis == NO_AXIS ? 0 : axis,
                         whole.extents[axis == NO_AXIS ? 0 : axis] / t->batch};
  if (!batch.stride || whole.extents[batch.axis] != batch.stride * t->batch ||
      (axis == NO_AXIS ? batch.axis >= own.extents[own.rank - 1] || place.axis == own.rank - 1
                       : batch.axis != axis))
    step_refuse_mixing(t);
  Shape row = {1, {axis == NO_AXIS ? own.extents[own.rank - 1] : 1}};
  double *lengths = constant_elements(t, &row);
  lengths[axis == NO_AXIS ? batch.axis : 0] = (double)batch.stride;
  const Tensor *operands[] = {
      shift, positions_along(t, own.extents[place.axis], place.axis, own.rank),
      constant_scalar(t, NUMBER_I64, (double)place.stride),
      constant_scalar(t, NUMBER_I64, (double)t->batch), constant_of(t, NUMBER_I64, &row, lengths)};
  given = tensor_shifted(t, without_shift(t, given),
                         constant_map(t, back_to_first_example, NUMBER_I64, operands, 5));
  if (given->shift) step_refuse_mixing(t);
  *indices = tensor_of_example(t, given, place);
  *x = tensor_of_example(t, *x, batch);
  return batch;
}

// Exporters spell some layers out as several nodes. At the last of them we look back, and call the
// layer on the first one's input; the terms of those between are then left unused.
#include "compiler/interop/onnx/operators/operators.h"

#include <math.h>

// The inputs of the node that made x, if it is of that kind.
static const Tensor *const *made_by(const Tensor *x, const char *kind) {
  return x && x->maker && strcmp(x->maker->node->kind, kind) == 0 ? x->maker->inputs : NULL;
}

// Weights must not end up both in a layer and in what the nodes were first translated to.
static bool has_one_reader(const Translator *t, const Tensor *x) {
  return x->maker && readers_of(t, x->maker->node->outputs.items[0]).count == 1;
}

static bool is_about(Translator *t, const Tensor *x, double value) {
  return x->known && !tensor_is_learned(x) && !x->shape.rank &&
         fabs(constant_number(t, x) - value) <= 1e-6 * value;
}

typedef struct {
  const Tensor *varying, *known;
} OperandPair;

// Of two operands in either order. Both are NULL unless exactly one is known.
static OperandPair sort_pair(const Tensor *const *operands) {
  if (!operands || !operands[0] || !operands[1] || !operands[0]->known == !operands[1]->known)
    return (OperandPair){0};
  int known = operands[1]->known != NULL;
  return (OperandPair){operands[!known], operands[known]};
}

static bool keeps_shape(const Tensor *x, const Tensor *other) {
  Shape both;
  return shape_broadcast(&x->shape, &other->shape, &both) && shape_equal(&both, &x->shape);
}

// ---- Activations ----

// The x of 1 + erf(x / sqrt(2)), or NULL.
static const Tensor *gelu_gate_input(Translator *t, const Tensor *gate) {
  OperandPair sum = sort_pair(made_by(gate, "Add"));
  const Tensor *const *erf = made_by(sum.varying, "Erf");
  if (!erf || !is_about(t, sum.known, 1)) return NULL;
  const Tensor *const *quotient = made_by(erf[0], "Div");
  if (quotient) return is_about(t, quotient[1], M_SQRT2) ? quotient[0] : NULL;
  OperandPair product = sort_pair(made_by(erf[0], "Mul"));
  return product.known && is_about(t, product.known, M_SQRT1_2) ? product.varying : NULL;
}

// 0.5 * x * gate, grouped in any way.
static const Tensor *gelu_input(Translator *t, const Tensor *product, const Tensor *other) {
  const Tensor *const *inner = made_by(product, "Mul");
  for (int gate = 0; inner && gate < 3; gate++) {
    const Tensor *factors[] = {inner[0], inner[1], other};
    const Tensor *x = gelu_gate_input(t, factors[gate]);
    OperandPair rest =
        sort_pair((const Tensor *[]){factors[(gate + 1) % 3], factors[(gate + 2) % 3]});
    if (x && rest.varying == x && is_about(t, rest.known, 0.5)) return x;
  }
  return NULL;
}

static const Tensor *activation_idiom(Translator *t) {
  for (int side = 0; side < 2; side++) {
    const Tensor *one = step_input(t, side), *other = step_input(t, !side);
    const Tensor *const *sigmoid = made_by(one, "Sigmoid"), *x = gelu_input(t, one, other);
    if (sigmoid && sigmoid[0] == other) return MAP(t, "silu($0)", other);
    if (x) return MAP(t, "gelu($0)", x);
  }
  return NULL;
}

// PyTorch's attention gives zeros for a wholly masked row by where(isnan(y), 0, y) after a softmax.
static const Tensor *masked_softmax_idiom(Translator *t) {
  const Tensor *y = step_input(t, 2), *const *tested = made_by(step_input(t, 0), "IsNaN");
  if (!tested || tested[0] != y || !made_by(y, "Softmax") ||
      !constant_is_all(step_input(t, 1), 0) || !keeps_shape(y, step_input(t, 1)))
    return NULL;
  Term call = *y->term;
  call.pattern = FORMAT(t, "masked_%s", call.pattern);
  y = tensor_like(t, y, &y->shape, script_add(&t->script, call), y->order);
  return MAP(t, "where(isnan($0), 0.0, $0)", y);
}

// ---- Normalizations ----

// The one axis along which `mean` is the kept mean of what `*x` becomes, or NO_AXIS.
static int mean_axis(const Tensor *mean, const Tensor **x) {
  const Tensor *const *inputs = made_by(mean, "ReduceMean");
  if (!inputs || inputs[0]->shape.rank != mean->shape.rank) return NO_AXIS;
  *x = inputs[0];
  AxisSet reduced = shape_unit_axes(&mean->shape) & ~shape_unit_axes(&inputs[0]->shape);
  return __builtin_popcount(reduced) == 1 ? __builtin_ctz(reduced) : NO_AXIS;
}

// (x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)
static const Tensor *layer_normalization_idiom(Translator *t, OperandPair scaled,
                                               const Tensor *offset) {
  const Tensor *const *quotient = made_by(scaled.varying, "Div");
  const Tensor *const *centred = quotient ? made_by(quotient[0], "Sub") : NULL;
  const Tensor *const *root = centred ? made_by(quotient[1], "Sqrt") : NULL;
  OperandPair guarded = sort_pair(root ? made_by(root[0], "Add") : NULL);
  if (!guarded.known || guarded.known->shape.rank) return NULL;
  const Tensor *x = NULL, *squares = NULL;
  int axis = mean_axis(centred[1], &x);
  if (axis == NO_AXIS || x != centred[0] || mean_axis(guarded.varying, &squares) != axis)
    return NULL;
  const Tensor *const *power = made_by(squares, "Pow");
  if (!power || power[0] != quotient[0] || !is_about(t, power[1], 2)) return NULL;
  return layer_normalization_of(t, x, 1U << axis, constant_number(t, guarded.known), scaled.known,
                                offset);
}

// Instance normalization of [batch, groups, -1], between two reshapes.
static const Tensor *group_normalization_idiom(Translator *t, OperandPair scaled,
                                               const Tensor *offset) {
  const Tensor *const *back = made_by(scaled.varying, "Reshape");
  const Tensor *const *instance = back ? made_by(back[0], "InstanceNormalization") : NULL;
  const Tensor *const *there = instance ? made_by(instance[0], "Reshape") : NULL;
  if (!there || !constant_is_all(instance[1], 1) || !constant_is_all(instance[2], 0)) return NULL;
  const Tensor *x = there[0];
  int64_t groups = instance[0]->shape.extents[1];
  if (!shape_equal(&x->shape, &scaled.varying->shape) || x->shape.rank < 3 ||
      x->shape.extents[0] != instance[0]->shape.extents[0] || x->shape.extents[1] % groups != 0)
    return NULL;
  OnnxStep adding = t->step;
  t->step = *back[0]->maker;
  double epsilon = step_number(t, "epsilon", 1e-5);
  t->step = adding;
  return group_normalization_of(t, x, groups, epsilon, scaled.known, offset);
}

// What ends with adding a constant.
static const Tensor *biased_idiom(Translator *t) {
  OperandPair sum = sort_pair(t->step.inputs);
  if (!sum.known || !type_is_float(sum.known->type) || !has_one_reader(t, sum.varying) ||
      !keeps_shape(sum.varying, sum.known))
    return NULL;
  const Shape *bias = &sum.known->shape;
  const Tensor *const *factors = made_by(sum.varying, "MatMul");
  if (factors && factors[1]->known && factors[1]->shape.rank == 2 && bias->rank &&
      shape_size(bias) == factors[1]->shape.extents[1] &&
      shape_size(bias) == bias->extents[bias->rank - 1])
    return dense_layer(t, factors[0], factors[1], sum.known);
  OperandPair scaled = sort_pair(made_by(sum.varying, "Mul"));
  if (!scaled.known || !keeps_shape(scaled.varying, scaled.known)) return NULL;
  const Tensor *y = layer_normalization_idiom(t, scaled, sum.known);
  return y ? y : group_normalization_idiom(t, scaled, sum.known);
}

const Tensor *translate_idiom(Translator *t) {
  if (strcmp(t->step.node->kind, "Where") == 0) return masked_softmax_idiom(t);
  return strcmp(t->step.node->kind, "Add") == 0 ? biased_idiom(t) : activation_idiom(t);
}

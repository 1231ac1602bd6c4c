// Operators that work element by element.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/spelling.h"

#include <math.h>

#define FOLD(name, value)                                                                          \
  double name(const double *x) {                                                                   \
    return (double)(value);                                                                        \
  }
#define OWN_FOLD(name, value) static FOLD(name, value)
FOLD(elements_add, x[0] + x[1])
FOLD(elements_multiply, x[0] * x[1])
FOLD(elements_maximum, isnan(x[0]) || x[0] > x[1] ? x[0] : x[1])
FOLD(elements_minimum, isnan(x[0]) || x[0] < x[1] ? x[0] : x[1])
FOLD(elements_choose, x[0] != 0 ? x[1] : x[2])
OWN_FOLD(same, x[0])
OWN_FOLD(negated, -x[0])
OWN_FOLD(absolute, fabs(x[0]))
OWN_FOLD(floored, floor(x[0]))
OWN_FOLD(ceiled, ceil(x[0]))
OWN_FOLD(rounded, nearbyint(x[0]))
OWN_FOLD(truncated, isnan(x[0]) ? 0 : trunc(x[0]))
OWN_FOLD(rooted, sqrt(x[0]))
OWN_FOLD(inverted, 1 / x[0])
OWN_FOLD(is_zero, x[0] == 0)
OWN_FOLD(is_not_zero, x[0] != 0)
OWN_FOLD(difference, x[0] - x[1])
OWN_FOLD(quotient, x[0] / x[1])
OWN_FOLD(whole_quotient, x[1] == 0 ? 0 : trunc(x[0] / x[1]))
OWN_FOLD(floored_rest, x[1] == 0 ? 0 : x[0] - floor(x[0] / x[1]) * x[1])
OWN_FOLD(truncated_rest, fmod(x[0], x[1]))
OWN_FOLD(power, pow(x[0], x[1]))
OWN_FOLD(equal, x[0] == x[1])
OWN_FOLD(unequal, x[0] != x[1])
OWN_FOLD(less, x[0] < x[1])
OWN_FOLD(at_most, x[0] <= x[1])
OWN_FOLD(greater, x[0] > x[1])
OWN_FOLD(at_least, x[0] >= x[1])
OWN_FOLD(both, x[0] != 0 && x[1] != 0)
OWN_FOLD(either, x[0] != 0 || x[1] != 0)
OWN_FOLD(common_bits, llrint(x[0]) & llrint(x[1]))
OWN_FOLD(any_bits, llrint(x[0]) | llrint(x[1]))
OWN_FOLD(other_bits, llrint(x[0]) ^ llrint(x[1]))

static const Tensor *map_one(Translator *t, const char *pattern, const Tensor *x) {
  return tensor_map(t, pattern, NULL, x->type, &x, 1);
}

static const Tensor *map_two(Translator *t, const char *pattern, ElementFunction *fold,
                             const Tensor *a, const Tensor *b) {
  return tensor_map(t, pattern, fold, a->type, (const Tensor *[]){a, b}, 2);
}

// The table says all.
static const Tensor *plain(Translator *t) {
  const Operator *entry = t->step.entry;
  NumberType type = entry->traits & GIVES_BOOL ? NUMBER_BOOL : step_input(t, 0)->type;
  return tensor_map(t, entry->pattern, entry->fold, type, t->step.inputs, entry->most_inputs);
}

// A large offset of doubles, as for times, or a large factor of long integers, as in a hash, shows
// that the file needs its 64 bits.
static void check_width(Translator *t) {
  bool is_product = t->step.entry->fold == elements_multiply;
  for (int side = 0; side < 2; side++) {
    const Tensor *x = step_input(t, side);
    if (!x->known || step_input(t, !side)->known || number_size(x->type) < 8 ||
        type_is_float(x->type) == is_product || (!is_product && constant_is_mask(x)))
      continue;
    const double *values = constant_values(t, x);
    for (int64_t i = 0, size = shape_size(&x->shape); i < size; i++) {
      if (fabs(values[i]) < 0x1p20 || !isfinite(values[i])) continue;
      if (is_product)
        step_refuse(t,
                    "with %.17g it needs 64 bits, but integers have 32; do this step to the data "
                    "beforehand",
                    values[i]);
      t->f64_need = FORMAT(t, "the model shifts an f64 by %.17g", values[i]);
      break;
    }
  }
}

static const Tensor *subtract(Translator *t) {
  check_width(t);
  return plain(t);
}

static const Tensor *idiom_or_plain(Translator *t) {
  check_width(t);
  const Tensor *y = translate_idiom(t);
  return y ? y : plain(t);
}

// An i64 has 32 bits here, so a product that needs more stops the program.
static const Tensor *multiply(Translator *t) {
  const Tensor *a = step_input(t, 0), *b = step_input(t, 1);
  if (type_is_float(a->type) || number_size(a->type) < 8) return idiom_or_plain(t);
  check_width(t);
  return map_two(t, "checked_product($0, $1)", elements_multiply, a, b);
}

static const Tensor *chained(Translator *t) {
  const Tensor *y = step_input(t, 0);
  for (int i = 1; i < t->step.node->inputs.count; i++)
    y = map_two(t, t->step.entry->pattern, t->step.entry->fold, y, step_input(t, i));
  return y;
}

static const Tensor *mean(Translator *t) {
  return map_one(t, FORMAT(t, "$0 / %d", t->step.node->inputs.count), chained(t));
}

static const Tensor *logical(Translator *t) {
  for (int i = 0; i < t->step.node->inputs.count; i++)
    if (step_input(t, i)->type != NUMBER_BOOL)
      step_refuse(t, "it is given %s, and takes only bool", tensor_describe(t, step_input(t, i)));
  return plain(t);
}

static const Tensor *bitwise(Translator *t) {
  for (int i = 0; i < 2; i++)
    if (type_is_float(step_input(t, i)->type) || step_input(t, i)->type == NUMBER_BOOL)
      step_refuse(t, "it is given %s, and takes only integers",
                  tensor_describe(t, step_input(t, i)));
  return plain(t);
}

static const Tensor *where(Translator *t) {
  const Tensor *condition = step_input(t, 0), *yes = step_input(t, 1), *no = step_input(t, 2);
  const Tensor *idiom = translate_idiom(t);
  if (idiom) return idiom;
  if (!shape_size(&condition->shape) || !condition->known || (yes->known && no->known))
    return tensor_map(t, "where($0, $1, $2)", elements_choose, yes->type, t->step.inputs, 3);
  bool is_never = constant_is_all(condition, 0);
  if (!is_never && !constant_is_all(condition, 1))
    return tensor_map(t, "where($0, $1, $2)", NULL, yes->type, t->step.inputs, 3);
  const Tensor *y = tensor_expand(t, is_never ? no : yes, condition->shape);
  return tensor_expand(t, y, tensor_file_shape(t, is_never ? yes : no));
}

// ---- Arithmetic that depends on the type ----

static const Tensor *divide(Translator *t) {
  const Tensor *a = step_input(t, 0), *b = step_input(t, 1);
  if (type_is_float(a->type)) return plain(t);
  return map_two(t, "truncated_quotient($0, $1)", whole_quotient, a, b);
}

static const Tensor *modulo(Translator *t) {
  const Tensor *a = step_input(t, 0), *b = step_input(t, 1);
  if (!step_integer(t, "fmod", 0)) return plain(t);
  return map_two(t,
                 type_is_float(a->type) ? "truncated_remainder($0, $1)"
                                        : "$0 - $1 * truncated_quotient($0, $1)",
                 truncated_rest, a, b);
}

// Exporters write deviations and distances as roots, and PyTorch gives those the slope 0 at 0.
static const Tensor *root(Translator *t) {
  const OnnxStep *maker = step_input(t, 0)->maker;
  bool is_guarded = maker && strcmp(maker->node->kind, "Add") == 0 &&
                    (maker->inputs[0]->known || maker->inputs[1]->known);
  return tensor_map(t, is_guarded ? "sqrt($0)" : "root($0)", rooted, step_input(t, 0)->type,
                    t->step.inputs, 1);
}

// An f64 just above -1 is -1 in f32, and its logarithm would be -inf.
static const Tensor *logarithm_near_one(Translator *t) {
  if (step_input(t, 0)->type == NUMBER_F64)
    step_refuse(t, "it is not supported for f64; export the model in float32");
  return plain(t);
}

// A small whole exponent is written as an integer, which has a gradient at negative numbers too.
static const Tensor *raise_to_power(Translator *t) {
  const Tensor *x = step_input(t, 0), *exponent = step_input(t, 1);
  if (exponent->known && shape_size(&exponent->shape) == 1 && !tensor_is_learned(exponent)) {
    double *value = constant_elements(t, &exponent->shape);
    *value = constant_number(t, exponent);
    if (*value == floor(*value) && *value >= 0 && *value <= 64)
      return map_two(t, "$0 ** $1", power, x, constant_of(t, NUMBER_I64, &exponent->shape, value));
  }
  if (!type_is_float(x->type)) step_refuse(t, "it raises integers to a power that is not fixed");
  return plain(t);
}

static const Tensor *cast_to(Translator *t, const Tensor *x, NumberType type) {
  if (x->type == type) return x;
  if (type == NUMBER_BOOL) return tensor_map(t, "$0 != 0", is_not_zero, type, &x, 1);
  if (type_is_narrow(type) && x->type != NUMBER_BOOL)
    step_refuse(t, "it casts to %s, and all integers here have 32 bits", number_name(type));
  if (type == NUMBER_BF16 && !x->known)
    step_refuse(t, "it casts to bf16; export the model in float32");
  translator_meet_type(t, type);
  if (x->type == NUMBER_BOOL || type_is_float(x->type) != type_is_float(type))
    return tensor_map(t, type_is_float(type) ? "cast($0, f32)" : "cast($0, i32)",
                      type_is_float(type) ? same : truncated, type, &x, 1);
  // What computes with halves may be more exact, but a cast that nothing computes with must round.
  const OnnxNode *reader = readers_of(t, t->step.node->outputs.items[0]).last;
  if (type == NUMBER_F16 && (!reader || strcmp(reader->kind, "Cast") == 0))
    return tensor_map(t, "rounded_to_f16($0)", NULL, type, &x, 1);
  Tensor *y = tensor_copy(t, x);
  y->type = type;
  return y;
}

static const Tensor *cast(Translator *t) {
  NumberType type = NUMBER_F32;
  if (!onnx_number_type(step_integer(t, "to", 0), &type))
    step_refuse(t, "it casts to strings or to numbers of the type %d",
                (int)step_integer(t, "to", 0));
  return cast_to(t, step_input(t, 0), type);
}

static const Tensor *cast_like(Translator *t) {
  return cast_to(t, step_input(t, 0), step_input(t, 1)->type);
}

// ---- With attributes ----

static const char *attribute_literal(Translator *t, const char *name, double otherwise) {
  return number_literal(t, NUMBER_F32, step_number(t, name, otherwise));
}

static const Tensor *leaky_relu(Translator *t) {
  const char *slope = attribute_literal(t, "alpha", 0.01);
  return map_one(t, FORMAT(t, "leaky_relu($0, negative_slope = %s)", slope), step_input(t, 0));
}

static const Tensor *with_alpha(Translator *t) {
  const char *name = t->step.entry->pattern;
  return map_one(t, FORMAT(t, "%s($0, alpha = %s)", name, attribute_literal(t, "alpha", 1)),
                 step_input(t, 0));
}

// Before opset 7 the slopes went by channel; since then they broadcast.
static const Tensor *prelu(Translator *t) {
  const Tensor *x = step_input(t, 0), *slopes = step_input(t, 1);
  if (t->opset < 7 && slopes->shape.rank == 1 && x->shape.rank > 1)
    slopes = tensor_along(t, slopes, 1, x->shape.rank);
  return map_two(t, "where($0 > 0, $0, $0 * $1)", NULL, x, slopes);
}

static const Tensor *selu(Translator *t) {
  return map_one(t,
                 FORMAT(t, "%s * elu($0, alpha = %s)", attribute_literal(t, "gamma", 1.05070102),
                        attribute_literal(t, "alpha", 1.67326319)),
                 step_input(t, 0));
}

static const Tensor *hard_sigmoid(Translator *t) {
  double alpha = step_number(t, "alpha", 0.2), beta = step_number(t, "beta", 0.5);
  if (fabs(alpha - 1.0 / 6) < 1e-7 && beta == 0.5)
    return map_one(t, "hard_sigmoid($0)", step_input(t, 0));
  return map_one(t,
                 FORMAT(t, "clip(%s * $0 + %s, 0, 1)", number_literal(t, NUMBER_F32, alpha),
                        number_literal(t, NUMBER_F32, beta)),
                 step_input(t, 0));
}

static const Tensor *thresholded_relu(Translator *t) {
  return map_one(t, FORMAT(t, "where($0 > %s, $0, 0.0)", attribute_literal(t, "alpha", 1)),
                 step_input(t, 0));
}

static const Tensor *shrink(Translator *t) {
  return map_one(t,
                 FORMAT(t, "where(abs($0) > %s, $0 - sign($0) * %s, 0.0)",
                        attribute_literal(t, "lambd", 0.5), attribute_literal(t, "bias", 0)),
                 step_input(t, 0));
}

static const Tensor *gelu(Translator *t) {
  bool is_rough = step_text_is(t, "approximate", "tanh");
  return map_one(t, is_rough ? "gelu($0, approximate = true)" : "gelu($0)", step_input(t, 0));
}

static const Tensor *swish(Translator *t) {
  double alpha = step_number(t, "alpha", 1);
  if (alpha == 1) return map_one(t, "silu($0)", step_input(t, 0));
  return map_one(t, FORMAT(t, "$0 * sigmoid(%s * $0)", number_literal(t, NUMBER_F32, alpha)),
                 step_input(t, 0));
}

static const Tensor *is_infinite(Translator *t) {
  static const char *const patterns[2][2] = {{"$0 > inf", "$0 == inf"},
                                             {"$0 == -inf", "abs($0) == inf"}};
  const char *pattern = patterns[step_integer(t, "detect_negative", 1) != 0]
                                [step_integer(t, "detect_positive", 1) != 0];
  return tensor_map(t, pattern, NULL, NUMBER_BOOL, t->step.inputs, 1);
}

static const Tensor *clip(Translator *t) {
  const Tensor *x = step_input(t, 0);
  const Tensor *low = step_attribute(t, "min") ? step_attribute_tensor(t, "min") : step_input(t, 1);
  const Tensor *high =
      step_attribute(t, "max") ? step_attribute_tensor(t, "max") : step_input(t, 2);
  if (low && high && !x->known)
    return tensor_map(t, "clip($0, $1, $2)", NULL, x->type, (const Tensor *[]){x, low, high}, 3);
  if (low) x = map_two(t, "maximum($0, $1)", elements_maximum, x, low);
  return high ? map_two(t, "minimum($0, $1)", elements_minimum, x, high) : x;
}

// A draw for each element, also along the axes that x was broadcast to, and for each node.
static const Tensor *dropped_out(Translator *t, const Tensor *x, const char *call) {
  Axes order =
      axes_with(tensor_order(x), axes_between(0, x->shape.rank) & ~shape_unit_axes(&x->shape));
  return tensor_like(t, x, &x->shape, drawn_term(t, call, tensor_arranged(t, x, &order)), order);
}

// In training mode it is on in predictions too. Otherwise it stays for further training.
static const Tensor *dropout(Translator *t) {
  const Tensor *x = step_input(t, 0), *ratio = step_input(t, 1), *mode = step_input(t, 2);
  bool is_on = mode && !constant_is_all(mode, 0);
  if (is_on && (!mode->known || (ratio && !ratio->known)))
    step_refuse(t, "its ratio or its mode is only known at run time");
  if (!is_on)
    step_give(t, 1, tensor_expand(t, constant_scalar(t, NUMBER_BOOL, 1), tensor_file_shape(t, x)));
  if (!is_on && (x->known || (ratio && !ratio->known))) return x;
  double rate = ratio ? constant_number(t, ratio) : step_number(t, "ratio", 0.5);
  if (is_on && !(rate >= 0 && rate < 1)) step_refuse(t, "its ratio is %g", rate);
  if (!(rate > 0 && rate < 1)) return x;
  const char *call = FORMAT(t, "dropout($0, %s%s)", float_literal(t->arena, NUMBER_F32, rate),
                            is_on ? ", training = true" : "");
  bool may_meet_batch = !is_on && t->batch > 1 && !x->batch.stride; // and then needs its recipe
  return may_meet_batch ? map_one(t, call, x) : dropped_out(t, x, call);
}

#define UNARY(name, since, function)                                                               \
  {name, since, 1, 1, "", plain, TAKES_FLOATS, function "($0)", NULL}

const Operator onnx_element_operators[] = {
    UNARY("Acos", 7, "arccos"),
    UNARY("Acosh", 9, "arccosh"),
    UNARY("Asin", 7, "arcsin"),
    UNARY("Asinh", 9, "arcsinh"),
    UNARY("Atan", 7, "arctan"),
    UNARY("Atanh", 9, "arctanh"),
    UNARY("Cos", 7, "cos"),
    UNARY("Cosh", 9, "cosh"),
    UNARY("Erf", 9, "erf"),
    UNARY("Exp", 6, "exp"),
    UNARY("Expm1", 1, "expm1"), // tf2onnx writes this and Log1p under any opset, and Erfc too
    {"Erfc", 1, 1, 1, "", plain, TAKES_FLOATS, "1 - erf($0)", NULL},
    UNARY("HardSwish", 14, "hard_silu"),
    UNARY("Log", 6, "log"),
    {"Log1p", 1, 1, 1, "", logarithm_near_one, TAKES_FLOATS, "log1p($0)", NULL},
    UNARY("Mish", 18, "mish"),
    UNARY("Relu", 6, "relu"),
    UNARY("Sigmoid", 6, "sigmoid"),
    UNARY("Sin", 7, "sin"),
    UNARY("Sinh", 9, "sinh"),
    UNARY("Softplus", 1, "softplus"),
    UNARY("Softsign", 1, "softsign"),
    UNARY("Tan", 7, "tan"),
    UNARY("Tanh", 6, "tanh"),
    {"Abs", 6, 1, 1, "", plain, MAY_WRAP, "abs($0)", absolute},
    {"Neg", 6, 1, 1, "", plain, MAY_WRAP, "-$0", negated},
    {"Sign", 9, 1, 1, "", plain, 0, "sign($0)", NULL},
    {"Floor", 6, 1, 1, "", plain, TAKES_FLOATS, "floor($0)", floored},
    {"Ceil", 6, 1, 1, "", plain, TAKES_FLOATS, "ceil($0)", ceiled},
    {"Round", 11, 1, 1, "", plain, TAKES_FLOATS, "round($0)", rounded},
    FLOAT_OPERATOR("Sqrt", 6, 1, 1, "", root),
    {"Reciprocal", 6, 1, 1, "", plain, TAKES_FLOATS, "1 / $0", inverted},
    {"IsNaN", 9, 1, 1, "", plain, GIVES_BOOL, "isnan($0)", NULL},
    OPERATOR("IsInf", 10, 1, 1, "detect_negative detect_positive", is_infinite),

    {"Add", 6, 2, 2, "", idiom_or_plain, MAY_WRAP, "$0 + $1", elements_add},
    {"Sub", 6, 2, 2, "", subtract, MAY_WRAP, "$0 - $1", difference},
    {"Mul", 6, 2, 2, "", multiply, MAY_WRAP, "$0 * $1", elements_multiply},
    {"Div", 6, 2, 2, "", divide, 0, "$0 / $1", quotient},
    {"Mod", 10, 2, 2, "fmod", modulo, 0, "$0 % $1", floored_rest},
    {"Pow", 1, 2, 2, "", raise_to_power, MAY_WRAP, "$0 ** $1", power},
    {"Max", 6, 1, ANY_NUMBER, "", chained, 0, "maximum($0, $1)", elements_maximum},
    {"Min", 6, 1, ANY_NUMBER, "", chained, 0, "minimum($0, $1)", elements_minimum},
    {"Sum", 6, 1, ANY_NUMBER, "", chained, TAKES_FLOATS, "$0 + $1", elements_add},
    {"Mean", 6, 1, ANY_NUMBER, "", mean, TAKES_FLOATS, "$0 + $1", elements_add},
    FLOAT_OPERATOR("PRelu", 6, 2, 2, "", prelu),

    {"Equal", 7, 2, 2, "", plain, GIVES_BOOL, "$0 == $1", equal},
    {"Less", 7, 2, 2, "", plain, GIVES_BOOL, "$0 < $1", less},
    {"LessOrEqual", 12, 2, 2, "", plain, GIVES_BOOL, "$0 <= $1", at_most},
    {"Greater", 7, 2, 2, "", plain, GIVES_BOOL, "$0 > $1", greater},
    {"GreaterOrEqual", 12, 2, 2, "", plain, GIVES_BOOL, "$0 >= $1", at_least},
    {"Not", 1, 1, 1, "", logical, 0, "not $0", is_zero},
    {"And", 7, 2, 2, "", logical, 0, "$0 and $1", both},
    {"Or", 7, 2, 2, "", logical, 0, "$0 or $1", either},
    {"Xor", 7, 2, 2, "", logical, 0, "$0 != $1", unequal},
    {"BitwiseAnd", 18, 2, 2, "", bitwise, 0, "bit_by_bit($0, $1, logical_and)", common_bits},
    {"BitwiseOr", 18, 2, 2, "", bitwise, 0, "bit_by_bit($0, $1, logical_or)", any_bits},
    {"BitwiseXor", 18, 2, 2, "", bitwise, 0, "bit_by_bit($0, $1, logical_xor)", other_bits},
    OPERATOR("Where", 9, 3, 3, "", where),
    OPERATOR("Cast", 6, 1, 1, "to saturate round_mode", cast),
    OPERATOR("CastLike", 15, 2, 2, "saturate round_mode", cast_like),

    {"Celu", 12, 1, 1, "alpha", with_alpha, TAKES_FLOATS, "celu", NULL},
    OPERATOR("Clip", 6, 1, 3, "min max", clip),
    FLOAT_OPERATOR("Dropout", 7, 1, 3, "ratio seed", dropout),
    {"Elu", 6, 1, 1, "alpha", with_alpha, TAKES_FLOATS, "elu", NULL},
    FLOAT_OPERATOR("Gelu", 20, 1, 1, "approximate=none|tanh", gelu),
    FLOAT_OPERATOR("HardSigmoid", 6, 1, 1, "alpha beta", hard_sigmoid),
    FLOAT_OPERATOR("LeakyRelu", 6, 1, 1, "alpha", leaky_relu),
    FLOAT_OPERATOR("Selu", 6, 1, 1, "alpha gamma", selu),
    FLOAT_OPERATOR("Shrink", 9, 1, 1, "bias lambd", shrink),
    FLOAT_OPERATOR("Swish", 24, 1, 1, "alpha", swish),
    FLOAT_OPERATOR("ThresholdedRelu", 10, 1, 1, "alpha", thresholded_relu),
    {0},
};

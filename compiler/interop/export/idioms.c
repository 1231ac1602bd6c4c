// Operators of ONNX that stand for several primitives. Each is found by a pattern at the last of
// them, and those before it are then left unused.
#include "compiler/interop/export/operators.h"

#include "runtime/support/elements.h"

#include <ctype.h>
#include <stdlib.h>

// ---- Patterns ----

typedef struct {
  Operand *at['z' + 1];
} Captures;

static bool is_scalar(const Operand *x) {
  return x->bytes && !x->shape.rank && !x->is_weight;
}

static double number_in(const Operand *x) {
  return element_load(x->type, x->bytes, 0);
}

// In a pattern, `Kind(a,b)` is an operator with its first inputs, and a number is that constant. A
// small letter is any operand, but the same wherever it stands, and `a=Kind(...)` is both. A `~`
// looks through a Reshape. Returns the end of the pattern, or NULL if x does not match.
static const char *match(const char *pattern, Operand *x, Captures *captures) {
  if (*pattern == '~')
    return match(pattern + 1, is_made_by(x, "Reshape") ? x->maker->inputs.items[0] : x, captures);
  if (islower(*pattern)) {
    Operand **place = &captures->at[(int)*pattern];
    if (*place && *place != x) return NULL;
    *place = x;
    return pattern[1] == '=' ? match(pattern + 2, x, captures) : pattern + 1;
  }
  char *end = NULL;
  if (isdigit(*pattern)) return is_scalar(x) && strtod(pattern, &end) == number_in(x) ? end : NULL;
  size_t length = strcspn(pattern, "(");
  if (!x->maker || strncmp(x->maker->kind, pattern, length) != 0 || x->maker->kind[length])
    return NULL;
  pattern += length;
  for (int i = 0; pattern && *pattern != ')'; i++)
    pattern = match(pattern + 1, x->maker->inputs.items[i], captures);
  return pattern ? pattern + 1 : NULL;
}

// ---- What they become, or NULL ----

typedef Operand *Rewrite(OnnxBuilder *b, const char *kind, Operand *const *at);

static Operand *function_of_x(OnnxBuilder *b, const char *kind, Operand *const *at) {
  return MAP(b, kind, at['x']);
}

static Operand *test_of_x(OnnxBuilder *b, const char *kind, Operand *const *at) {
  return is_real(at['x']->type) ? TEST(b, kind, at['x']) : NULL;
}

static Operand *with_alpha(OnnxBuilder *b, const char *kind, Operand *const *at) {
  Operand *x = at['x'], *alpha = at['a'];
  if (x->type != NUMBER_F32 || (alpha && !is_scalar(alpha))) return NULL;
  return emit(b, kind, x->type, &x->shape, OPERANDS(x),
              ATTRIBUTES(REAL("alpha", alpha ? number_in(alpha) : 1)));
}

static AxisSet reduced_axes(const Operand *reduced) {
  return shape_unit_axes(&reduced->shape) &
         ~shape_unit_axes(&reduced->maker->inputs.items[0]->shape);
}

static Operand *mean(OnnxBuilder *b, const char *kind, Operand *const *at) {
  int64_t count = shape_size(&at['x']->shape) / shape_size(&at['s']->shape);
  if (!is_real(at['x']->type) || !is_scalar(at['n']) || number_in(at['n']) != (double)count)
    return NULL;
  return emit_reduce(b, kind, at['x'], reduced_axes(at['s']));
}

static Operand *inner(OnnxBuilder *b, const char *kind, Operand *const *at) {
  (void)b, (void)kind;
  return at['m'];
}

// m * n / n, where n counts elements or rows.
static Operand *without_count(OnnxBuilder *b, const char *kind, Operand *const *at) {
  const Operand *n = at['n'];
  bool is_count = is_scalar(n) ? number_in(n) >= 1 && number_in(n) < INT32_MAX
                               : n == emit_row_count(b, b->real);
  return is_count ? inner(b, kind, at) : NULL;
}

static Operand *remade(OnnxBuilder *b, const Operand *y, Operand *const *inputs, int attributes) {
  OperatorAttribute *kept = NEW_ARRAY(b->arena, OperatorAttribute, attributes + 1);
  for (int i = 0; i < attributes; i++) kept[i] = y->maker->attributes.items[i];
  return emit(b, y->maker->kind, y->type, &y->shape, inputs, kept);
}

// The sums of windows, divided by how many of their elements are no padding.
static Operand *mean_without_padding(OnnxBuilder *b, const char *kind, Operand *const *at) {
  const ExportedOperator *sums = at['s']->maker, *counts = at['c']->maker;
  int last = sums->attributes.count - 1; // count_include_pad
  for (int i = 0; i < last; i++)
    if (!shape_equal(&sums->attributes.items[i].integers, &counts->attributes.items[i].integers))
      return NULL;
  const Shape *lengths = &at['x']->shape, *ones = &counts->inputs.items[0]->shape;
  for (int axis = 2; axis < lengths->rank; axis++)
    if (lengths->extents[axis] != ones->extents[axis]) return NULL;
  (void)kind;
  return remade(b, at['s'], OPERANDS(at['x']), last);
}

static Operand *softmax(OnnxBuilder *b, const char *kind, Operand *const *at) {
  AxisSet axes = reduced_axes(at['m']);
  if (!shape_equal(&at['m']->shape, &at['s']->shape) || (axes & (axes - 1))) return NULL;
  return emit(b, kind, b->real, &at['x']->shape, OPERANDS(at['x']),
              ATTRIBUTES(INTEGER("axis", __builtin_ctz(axes))));
}

// Attention divides by the sum of the weights only after it has applied them.
static Operand *attention(OnnxBuilder *b, const char *kind, Operand *const *at) {
  Operand *weights = softmax(b, kind, at);
  if (!weights || reduced_axes(at['m']) != 1U << (weights->shape.rank - 1)) return NULL;
  return remade(b, at['p'], OPERANDS(weights, at['v']), 0);
}

// v as a vector, if it has an element for each place on that axis of x and broadcasts along it.
static Operand *along(OnnxBuilder *b, Operand *v, const Operand *x, int axis) {
  int own = v->shape.rank - x->shape.rank + axis;
  int64_t extent = x->shape.extents[axis];
  if (extent < 0 || shape_size(&v->shape) != extent ||
      (own < 0 ? 1 : v->shape.extents[own]) != extent)
    return NULL;
  return emit_reshape(b, v, &(Shape){1, {extent}});
}

static Operand *with_bias(OnnxBuilder *b, const char *kind, Operand *const *at) {
  const Operand *y = at['y'];
  if (!is_made_by(y, kind) || y->maker->inputs.count > 2) return NULL;
  Operand *bias = along(b, at['b'], y, 1), *const *inputs = y->maker->inputs.items;
  return bias ? remade(b, y, OPERANDS(inputs[0], inputs[1], bias), y->maker->attributes.count)
              : NULL;
}

static Operand *batch_normalization(OnnxBuilder *b, const char *kind, Operand *const *at) {
  Operand *x = at['x'];
  if (x->shape.rank < 2 || x->type != NUMBER_F32 || !is_scalar(at['e']) || !along(b, at['f'], x, 1))
    return NULL;
  Shape channels = {1, {x->shape.extents[1]}};
  Operand *offset = along(b, at['b'], x, 1), *middle = along(b, at['m'], x, 1);
  if (!offset || !middle || shape_size(&at['g']->shape) != channels.extents[0] ||
      shape_size(&at['v']->shape) != channels.extents[0])
    return NULL;
  return emit(b, kind, x->type, &x->shape,
              OPERANDS(x, emit_reshape(b, at['g'], &channels), offset, middle,
                       emit_reshape(b, at['v'], &channels)),
              ATTRIBUTES(REAL("epsilon", number_in(at['e']))));
}

static Operand *layer_normalization(OnnxBuilder *b, const char *kind, Operand *const *at) {
  Operand *x = at['x'];
  int last = x->shape.rank - 1;
  if (x->type != NUMBER_F32 || !is_scalar(at['e']) || reduced_axes(at['m']) != 1U << last ||
      reduced_axes(at['v']) != 1U << last)
    return NULL;
  Operand *scale = along(b, at['g'], x, last), *offset = along(b, at['b'], x, last);
  if (!scale || !offset) return NULL;
  return emit(b, kind, x->type, &x->shape, OPERANDS(x, scale, offset),
              ATTRIBUTES(REAL("epsilon", number_in(at['e']))));
}

#define EXPM1 "Mul(Tanh(Mul(n=Min(x,0),0.5)),Add(Exp(n),1))"
#define WEIGHTS "e=Exp(Sub(x,m=ReduceMax(x)))"

static const struct {
  const char *kind, *pattern;
  Rewrite *rewrite;
} IDIOMS[] = {
    {"Relu", "Where(LessOrEqual(x,0),0,x)", function_of_x},
    {"LeakyRelu", "Where(LessOrEqual(x,0),Mul(a,x),x)", with_alpha},
    {"Elu", "Where(Less(0,x),x," EXPM1 ")", with_alpha},
    {"Elu", "Where(Less(0,x),x,Mul(a," EXPM1 "))", with_alpha},
    {"Mod", "Sub(x,Mul(Where(Equal(p,Sub(x,m=Mod(x,n)))),n))", inner},
    {"IsNaN", "Not(Equal(x,x))", test_of_x},
    {"ReduceMean", "Div(~s=ReduceSum(x),n)", mean},
    {"ReduceMean", "Div(~Mul(m=ReduceMean(x),n),n)", without_count},
    {"AveragePool", "Div(~Mul(m=AveragePool(x),n),n)", without_count},
    {"AveragePool", "Div(Mul(s=AveragePool(x),n),Mul(c=AveragePool(~Expand(1)),n))",
     mean_without_padding},
    {"Softmax", "Div(" WEIGHTS ",s=ReduceSum(e))", softmax},
    {"Softmax", "Div(p=MatMul(" WEIGHTS ",v),s=ReduceSum(e))", attention},
    {"LogSoftmax", "Sub(d=Sub(x,m=ReduceMax(x)),Log(s=ReduceSum(Exp(d))))", softmax},
    {"Conv", "Add(y,b)", with_bias},
    {"ConvTranspose", "Add(y,b)", with_bias},
    {"BatchNormalization", "Add(Mul(Sub(x,m),f=~Mul(g,Div(1,Sqrt(Add(v,e))))),b)",
     batch_normalization},
    {"LayerNormalization",
     "Add(Mul(Mul(c=Sub(x,m=ReduceMean(x)),Div(1,Sqrt(Add(v=ReduceMean(Mul(c,c)),e)))),g),b)",
     layer_normalization},
};

Operand *with_idioms(OnnxBuilder *b, Operand *x) {
  for (int i = 0; i < COUNT_OF(IDIOMS); i++) {
    Captures captures = {0};
    if (!match(IDIOMS[i].pattern, x, &captures)) continue;
    Operand *y = IDIOMS[i].rewrite(b, IDIOMS[i].kind, captures.at);
    if (y) return emit_reshape(b, y, &x->shape);
  }
  return x;
}

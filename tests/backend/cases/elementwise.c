// Elementwise operations: their gradients, their edges, and the accuracy of the functions.
#include "tests/backend/cases/cases.h"
#include "tests/backend/cases/notation.h"

#include <float.h>

#define LISTED(array) ((Values){.listed = (array), .listed_count = COUNT_OF(array)})
#define DECADES(from, to) ((Values){.low = (from), .high = (to), .logarithmic = true})
#define ULPS(count) ((Tolerance){.relative = (count) * (double)FLT_EPSILON})

static const double EDGES[] = {0,        -0.0,     1,        -1,        0.5, -0.5, 2,
                               -2,       3,        -3,       2.5,       100, -100, 0x1p100,
                               -0x1p100, 0x1p-100, INFINITY, -INFINITY, NAN};
static const double WHOLE_EDGES[] = {0, 1, -1, 2, -2, 7, -7, 100, 46341, INT32_MAX, INT32_MIN};

static void gradients(Sample *s) {
  static const Op UNARY[] = {OP_COPY,     OP_NEGATE, OP_ABS, OP_EXP, OP_TANH,
                             OP_LOGISTIC, OP_ERF,    OP_SIN, OP_COS, OP_EXPM1};
  static const Op BINARY[] = {OP_ADD,   OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE,
                              OP_POWER, OP_MAXIMUM,  OP_MINIMUM,  OP_MODULO};
  for (int i = 0; i < COUNT_OF(UNARY); i++) {
    sample_begin(s, op_name(UNARY[i]));
    sample_train(s, unary(s, UNARY[i], input(s, SHAPE(3 + 5 * i))), SMOOTH);
  }
  for (int i = 0; i < COUNT_OF(BINARY); i++) {
    sample_begin(s, op_name(BINARY[i]));
    const Node *a = sample_column(s, TYPE_F32, SHAPE(3, 1 + 3 * i), BETWEEN(0.5, 2));
    const Node *b = sample_weight(s, i % 2 ? SHAPE(3, 1) : SHAPE(1 + 3 * i), BETWEEN(0.5, 2));
    sample_train(s, binary(s, BINARY[i], a, b), SMOOTH);
  }
  sample_begin(s, "positive");
  const Node *x = sample_column(s, TYPE_F32, SHAPE(19), BETWEEN(0.5, 3));
  const Node *y = add(s, unary(s, OP_LOG, x), unary(s, OP_SQRT, x));
  sample_train(s, add(s, y, binary(s, OP_POWER, x, real(s, -1.5))), SMOOTH);

  sample_begin(s, "select");
  x = input(s, SHAPE(2, 9));
  y = graph_select(s->graph, binary(s, OP_LESS, x, real(s, 0.25)), multiply(s, x, x),
                   weight(s, SHAPE(9)));
  y = add(s, binary(s, OP_MINIMUM, real(s, 0.5), rectify(s, y)),
          unary(s, OP_FLOOR, scale(s, x, 4)));
  sample_train(s, y, SMOOTH);

  sample_begin(s, "ties");
  x = sample_column(s, TYPE_F32, SHAPE(21), WHOLE(-1, 1));
  y = sample_column(s, TYPE_F32, SHAPE(21), WHOLE(-1, 1));
  y = add(s, binary(s, OP_MAXIMUM, x, y), scale(s, binary(s, OP_MINIMUM, x, y), 2));
  sample_train(s, add(s, y, multiply(s, unary(s, OP_ABS, x), unary(s, OP_STOP_GRADIENT, y))),
               KINKED);
}

static void edges(Sample *s, Type type, Values values) {
  static const Op OPS[] = {OP_NEGATE, OP_ABS,     OP_FLOOR,   OP_ADD,  OP_SUBTRACT,   OP_MULTIPLY,
                           OP_DIVIDE, OP_MAXIMUM, OP_MINIMUM, OP_LESS, OP_LESS_EQUAL, OP_EQUAL};
  const Node *a = sample_column(s, type, SHAPE(61), values);
  const Node *b = sample_column(s, type, SHAPE(61), values);
  for (int i = 0; i < COUNT_OF(OPS); i++) {
    sample_begin(s, arena_format(s->arena, "%s_%s", type_name(type), op_name(OPS[i])));
    const Node *y = op_operand_count(OPS[i]) == 1 ? unary(s, OPS[i], a) : binary(s, OPS[i], a, b);
    sample_output(s, y, y->type == TYPE_F32 ? ULPS(1) : EXACTLY);
  }
  sample_begin(s, "casts");
  sample_output(s, graph_cast(s->graph, a, type == TYPE_F32 ? TYPE_I32 : TYPE_F32), EXACTLY);
  sample_output(s, binary(s, OP_DIVIDE, a, graph_scalar(s->graph, type, 7)),
                type == TYPE_F32 ? ULPS(1) : EXACTLY);
  const Node *p = graph_cast(s->graph, a, TYPE_BOOL);
  const Node *q = binary(s, OP_LESS, a, b);
  sample_begin(s, "logic");
  sample_output(s, binary(s, OP_AND, p, unary(s, OP_NOT, q)), EXACTLY);
  sample_output(s, to_real(s, binary(s, OP_OR, unary(s, OP_NOT, p), q)), EXACTLY);
  sample_output(s, graph_select(s->graph, binary(s, OP_EQUAL, p, q), a, b), EXACTLY);
}

static void leaves(Sample *s) {
  sample_begin(s, "bytes");
  const Node *bytes = sample_column(s, TYPE_U8, SHAPE(5, 7), WHOLE(0, 255));
  sample_output(s, bytes, EXACTLY);
  sample_output(s, binary(s, OP_DIVIDE, to_real(s, bytes), real(s, 255)), ULPS(1));
  sample_begin(s, "leaves");
  const Node *literal =
      graph_literal(s->graph, TYPE_F32, SHAPE(7), (double[]){1, 2, 3, 5, 8, 13, 21});
  const Node *iota = graph_iota(s->graph, SHAPE(5, 7));
  sample_output(s, add(s, to_real(s, bytes), multiply(s, literal, to_real(s, iota))), EXACTLY);
  const Node *x = input(s, SHAPE(3));
  const Node *plain[] = {literal, iota, real(s, 7), x, x, weight(s, SHAPE(3, 20))};
  for (int i = 0; i < COUNT_OF(plain); i++) sample_output(s, plain[i], EXACTLY);
  for (int i = 0; i <= SETTING_FIRST_OPTION; i++)
    sample_output(s, graph_setting(s->graph, i), EXACTLY);

  sample_begin(s, "random");
  sample_output(s, graph_random(s->graph, iota, 1, false), EXACTLY);
  sample_output(s, graph_random(s->graph, whole(s, 0), 0xFFFFFFF0U, true), EXACTLY);
  const Node *keeps = binary(s, OP_LESS, real(s, 0.25), graph_random(s->graph, iota, 2, true));
  sample_train(s, graph_select(s->graph, keeps, input(s, iota->shape), real(s, 0)), SMOOTH);
}

void cases_arithmetic(Sample *s) {
  gradients(s);
  edges(s, TYPE_F32, LISTED(EDGES));
  edges(s, TYPE_I32, LISTED(WHOLE_EDGES));
  leaves(s);
}

static void functions_beyond_f32(Sample *s) {
  const struct {
    Op op;
    Values range;
  } functions[] = {{OP_EXP, BETWEEN(-720, 720)},   {OP_EXPM1, BETWEEN(-50, 720)},
                   {OP_EXPM1, DECADES(1e-300, 1)}, {OP_LOG, DECADES(1e-307, 1e308)},
                   {OP_TANH, BETWEEN(-25, 25)},    {OP_LOGISTIC, BETWEEN(-720, 50)},
                   {OP_ERF, BETWEEN(-6.5, 6.5)},   {OP_SIN, BETWEEN(-2e7, 2e7)},
                   {OP_COS, DECADES(1, 1e300)}};
  for (int i = 0; i < COUNT_OF(functions); i++) {
    sample_begin(s, op_name(functions[i].op));
    const Node *x = sample_column(s, TYPE_F32, SHAPE(131), functions[i].range);
    sample_output(s, unary(s, functions[i].op, x), ULPS(4));
  }
  sample_begin(s, "power");
  const Node *a = sample_column(s, TYPE_F32, SHAPE(131), DECADES(1e-30, 1e30));
  sample_output(s, binary(s, OP_POWER, a, sample_column(s, TYPE_F32, a->shape, BETWEEN(-10, 10))),
                ULPS(4));
}

void cases_functions(Sample *s) {
  const Tolerance wave = {.relative = 4 * FLT_EPSILON, .of_largest = FLT_EPSILON};
  const struct {
    Op op;
    Values ranges[3];
    Tolerance tolerance;
  } functions[] = {
      {OP_SQRT, {DECADES(1e-37, 1e38), BETWEEN(-1, 4), LISTED(EDGES)}, ULPS(1)},
      {OP_EXP, {BETWEEN(-110, 95), BETWEEN(-2, 2), LISTED(EDGES)}, ULPS(4)},
      {OP_EXPM1, {BETWEEN(-110, 95), DECADES(1e-30, 2), LISTED(EDGES)}, ULPS(4)},
      {OP_LOG, {DECADES(1e-37, 3e38), BETWEEN(0.5, 1.5), LISTED(EDGES)}, ULPS(4)},
      {OP_TANH, {DECADES(1e-30, 100), BETWEEN(-10, 10), LISTED(EDGES)}, ULPS(4)},
      {OP_LOGISTIC, {BETWEEN(-110, 110), BETWEEN(-5, 5), LISTED(EDGES)}, ULPS(4)},
      {OP_ERF, {DECADES(1e-30, 100), BETWEEN(-5, 5), LISTED(EDGES)}, ULPS(4)},
      {OP_SIN, {DECADES(1e-30, 1), BETWEEN(-1e4, 1e4), DECADES(1e4, 3e38)}, wave},
      {OP_COS, {BETWEEN(-7, 7), BETWEEN(-1e4, 1e4), DECADES(1e4, 3e38)}, wave},
  };
  for (int i = 0; i < COUNT_OF(functions); i++) {
    sample_begin(s, op_name(functions[i].op));
    for (int k = 0; k < 3; k++) {
      const Node *x = sample_column(s, TYPE_F32, SHAPE(131), functions[i].ranges[k]);
      sample_output(s, unary(s, functions[i].op, x), functions[i].tolerance);
    }
  }
  if (s->precision == PRECISION_F64) functions_beyond_f32(s);
  static const double NO_ANGLES[] = {0, INFINITY, -INFINITY, NAN};
  sample_begin(s, "no_angles");
  const Node *x = sample_column(s, TYPE_F32, SHAPE(9), LISTED(NO_ANGLES));
  sample_output(s, unary(s, OP_SIN, x), wave);
  sample_output(s, unary(s, OP_COS, x), wave);

  // As exp(b log a), a power in f32 loses a unit in the last place for each unit of |b log a|.
  const Values powers[][2] = {{DECADES(1e-3, 1e3), BETWEEN(-4, 4)},
                              {BETWEEN(-3, 3), WHOLE(-6, 6)},
                              {BETWEEN(0.9, 1), WHOLE(1, 200)},
                              {LISTED(EDGES), LISTED(EDGES)}};
  sample_begin(s, "power");
  for (int i = 0; i < COUNT_OF(powers); i++) {
    const Node *a = sample_column(s, TYPE_F32, SHAPE(131), powers[i][0]);
    sample_output(s, binary(s, OP_POWER, a, sample_column(s, TYPE_F32, a->shape, powers[i][1])),
                  ULPS(s->precision == PRECISION_F64 ? 4 : 128));
  }
}

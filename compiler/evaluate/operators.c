#include "compiler/evaluate/operators.h"

#include "compiler/evaluate/convert.h"
#include "ir/support/invariant.h"

#include <math.h>

enum { MAX_MULTIPLIED_POWER = 64 };

static bool is_comparison(TokenKind op) {
  return op == TOKEN_EQUAL || op == TOKEN_NOT_EQUAL || op == TOKEN_LESS || op == TOKEN_LESS_EQUAL ||
         op == TOKEN_GREATER || op == TOKEN_GREATER_EQUAL;
}

static bool is_numeric(Value value) {
  return is_number(value) || value.kind == VALUE_LIST || value.kind == VALUE_TENSOR;
}

// ---- Numbers ----

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
  for (*result = 1; exponent; exponent /= 2) {
    if (exponent % 2 && __builtin_mul_overflow(*result, base, result)) return false;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return false;
  }
  return true;
}

// False on overflow. Division rounds down, so a remainder has the divisor's sign.
static bool integer_arithmetic(TokenKind op, int64_t a, int64_t b, int64_t *result) {
  if (op == TOKEN_PLUS) return !__builtin_add_overflow(a, b, result);
  if (op == TOKEN_MINUS) return !__builtin_sub_overflow(a, b, result);
  if (op == TOKEN_TIMES) return !__builtin_mul_overflow(a, b, result);
  if (op == TOKEN_POWER) return integer_power(a, b, result);
  if (b == 0 || (a == INT64_MIN && b == -1)) return false;
  bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
  *result = op == TOKEN_MODULO ? a % b + (rounds_up ? b : 0) : a / b - rounds_up;
  return true;
}

static double float_arithmetic(TokenKind op, double a, double b) {
  switch (op) {
  case TOKEN_PLUS: return a + b;
  case TOKEN_MINUS: return a - b;
  case TOKEN_TIMES: return a * b;
  case TOKEN_DIVIDE: return a / b;
  case TOKEN_FLOOR_DIVIDE: return floor(a / b);
  case TOKEN_MODULO: return op_evaluate(OP_MODULO, TYPE_F32, (double[]){a, b});
  case TOKEN_POWER: return pow(a, b);
  default: UNREACHABLE();
  }
}

static Value compare_numbers(TokenKind op, Value a, Value b) {
  bool is_float = a.kind == VALUE_FLOAT || b.kind == VALUE_FLOAT;
  bool less = is_float ? number_of(a) < number_of(b) : a.integer < b.integer;
  bool greater = is_float ? number_of(a) > number_of(b) : a.integer > b.integer;
  bool equal = is_float ? number_of(a) == number_of(b) : a.integer == b.integer;
  if (op == TOKEN_LESS || op == TOKEN_LESS_EQUAL)
    return bool_value(less || (equal && op == TOKEN_LESS_EQUAL));
  return bool_value(greater || (equal && op == TOKEN_GREATER_EQUAL));
}

static Value combine_numbers(Evaluator *evaluator, TokenKind op, Value a, Value b) {
  if (is_comparison(op)) return compare_numbers(op, a, b);
  if (number_of(b) == 0 && (op == TOKEN_DIVIDE || op == TOKEN_FLOOR_DIVIDE || op == TOKEN_MODULO))
    fail(evaluator, "division by zero");
  if (a.kind == VALUE_FLOAT || b.kind == VALUE_FLOAT || op == TOKEN_DIVIDE ||
      (op == TOKEN_POWER && b.integer < 0))
    return float_value(float_arithmetic(op, number_of(a), number_of(b)));
  int64_t result = 0;
  if (!integer_arithmetic(op, a.integer, b.integer, &result))
    fail(evaluator, "integer overflow in `%s`\nhelp: integers have 64 bits; use a float",
         token_spelling(op));
  return integer_value(result);
}

// ---- Tensors ----

// By multiplication, which is exact for integers and has a gradient at negative x.
static const Node *whole_power(Graph *graph, const Node *x, int64_t exponent) {
  if (exponent == 0) return graph_constant(graph, x->type, x->shape, 1);
  if (exponent == 1) return x;
  const Node *half = whole_power(graph, x, exponent / 2);
  const Node *square = graph_binary(graph, OP_MULTIPLY, half, half);
  return exponent % 2 ? graph_binary(graph, OP_MULTIPLY, square, x) : square;
}

static const Node *floor_divide(Graph *graph, const Node *a, const Node *b) {
  return graph_unary(graph, OP_FLOOR, graph_binary(graph, OP_DIVIDE, a, b));
}

static const Node *combine_nodes(Graph *graph, TokenKind op, const Node *a, const Node *b) {
  switch (op) {
  case TOKEN_PLUS: return graph_binary(graph, OP_ADD, a, b);
  case TOKEN_MINUS: return graph_binary(graph, OP_SUBTRACT, a, b);
  case TOKEN_TIMES: return graph_binary(graph, OP_MULTIPLY, a, b);
  case TOKEN_DIVIDE: return graph_binary(graph, OP_DIVIDE, a, b);
  case TOKEN_FLOOR_DIVIDE: return floor_divide(graph, a, b);
  case TOKEN_MODULO:
    if (a->type == TYPE_F32) return graph_binary(graph, OP_MODULO, a, b);
    return graph_binary(graph, OP_SUBTRACT, a,
                        graph_binary(graph, OP_MULTIPLY, floor_divide(graph, a, b), b));
  case TOKEN_POWER: return graph_binary(graph, OP_POWER, a, b);
  case TOKEN_EQUAL: return graph_binary(graph, OP_EQUAL, a, b);
  case TOKEN_NOT_EQUAL: return graph_unary(graph, OP_NOT, graph_binary(graph, OP_EQUAL, a, b));
  case TOKEN_LESS: return graph_binary(graph, OP_LESS, a, b);
  case TOKEN_LESS_EQUAL: return graph_binary(graph, OP_LESS_EQUAL, a, b);
  case TOKEN_GREATER: return graph_binary(graph, OP_LESS, b, a);
  case TOKEN_GREATER_EQUAL: return graph_binary(graph, OP_LESS_EQUAL, b, a);
  case TOKEN_AND: return graph_binary(graph, OP_AND, a, b);
  case TOKEN_OR: return graph_binary(graph, OP_OR, a, b);
  default: UNREACHABLE();
  }
}

static void require_truth(Evaluator *evaluator, TokenKind op, Value value) {
  if (!is_numeric(value) || value_type(evaluator, value) != TYPE_BOOL)
    fail(evaluator, "`%s` needs true or false, but got %s\nhelp: compare it with something",
         token_spelling(op), describe(evaluator, value));
}

static const Node *beneath_cast(const Node *x) {
  return x->op == OP_CAST ? x->operands[0] : x;
}

// A target [3] and an output [3, 1] would compare every element with every other.
static void refuse_crossed_target(Evaluator *evaluator, const Node *x, const Node *y,
                                  const Shape *both) {
  if (!evaluator->compared[0] || !evaluator->compared[1]) return;
  const Node *target = beneath_cast(evaluator->compared[0]);
  const Node *output = beneath_cast(evaluator->compared[1]);
  x = beneath_cast(x);
  y = beneath_cast(y);
  bool are_compared = (x == target && y == output) || (x == output && y == target);
  if (!are_compared ||
      (shape_size(both) == shape_size(x->shape) && shape_size(both) == shape_size(y->shape)))
    return;
  fail(evaluator,
       "the target %s would broadcast against the output %s\n"
       "help: give `target` the output's shape, or use `reshape` or `broadcast_to` if it is meant",
       shape_text(evaluator->arena, target->shape), shape_text(evaluator->arena, output->shape));
}

static Value combine_tensors(Evaluator *evaluator, TokenKind op, Value a, Value b) {
  Type type = common_type(value_type(evaluator, a), value_type(evaluator, b));
  if (op != TOKEN_AND && op != TOKEN_OR) type = common_type(type, TYPE_I32);
  if (op == TOKEN_POWER && b.kind == VALUE_INTEGER && b.integer >= 0 &&
      b.integer <= MAX_MULTIPLIED_POWER)
    return tensor_value(whole_power(evaluator->graph, to_type(evaluator, a, type), b.integer));
  if (op == TOKEN_DIVIDE || op == TOKEN_POWER) type = TYPE_F32;
  const Node *x = to_type(evaluator, a, type);
  const Node *y = to_type(evaluator, b, type);
  if (op == TOKEN_MATMUL) return tensor_value(apply_matmul(evaluator, x, y));
  Shape both = broadcast_shapes(evaluator, x->shape, y->shape, token_spelling(op));
  refuse_crossed_target(evaluator, x, y, &both);
  return tensor_value(combine_nodes(evaluator->graph, op, x, y));
}

// ---- Any values ----

Value apply_unary(Evaluator *evaluator, TokenKind op, Value x) {
  if (op == TOKEN_NOT) {
    require_truth(evaluator, op, x);
    if (x.kind == VALUE_BOOL) return bool_value(!x.integer);
    return tensor_value(graph_unary(evaluator->graph, OP_NOT, to_tensor(evaluator, x)));
  }
  if (x.kind == VALUE_FLOAT) return float_value(-x.number);
  if (is_number(x)) return combine_numbers(evaluator, op, integer_value(0), x);
  const Node *node = to_type(evaluator, x, common_type(value_type(evaluator, x), TYPE_I32));
  return tensor_value(graph_unary(evaluator->graph, OP_NEGATE, node));
}

static bool compares_elements(Evaluator *evaluator, Value a, Value b) {
  return is_numeric(a) && is_numeric(b) &&
         (holds_tensor(evaluator, a) || holds_tensor(evaluator, b));
}

Value apply_binary(Evaluator *evaluator, TokenKind op, Value a, Value b) {
  if ((op == TOKEN_EQUAL || op == TOKEN_NOT_EQUAL) && !compares_elements(evaluator, a, b))
    return bool_value(values_equal(evaluator, a, b) == (op == TOKEN_EQUAL));
  if (op == TOKEN_AND || op == TOKEN_OR) {
    require_truth(evaluator, op, a);
    require_truth(evaluator, op, b);
    if (is_number(a) && is_number(b))
      return bool_value(op == TOKEN_AND ? a.integer && b.integer : a.integer || b.integer);
  }
  if (is_number(a) && is_number(b) && op != TOKEN_MATMUL)
    return combine_numbers(evaluator, op, a, b);
  if (op == TOKEN_PLUS && a.kind == VALUE_LIST && b.kind == VALUE_LIST)
    return list_join(evaluator, a, b);
  if (op == TOKEN_PLUS && a.kind == VALUE_STRING && b.kind == VALUE_STRING)
    return string_value(joined_text(evaluator, list_of(evaluator, (Value[]){a, b}, 2)));
  if (a.kind == VALUE_STRING || b.kind == VALUE_STRING)
    fail(evaluator, "`%s` cannot take %s and %s%s", token_spelling(op), describe(evaluator, a),
         describe(evaluator, b), op == TOKEN_PLUS ? "\nhelp: `str(x)` makes a string" : "");
  return combine_tensors(evaluator, op, a, b);
}

// Builders of elementwise operations. No rewrite here reorders float arithmetic.
#include "ir/graph/intern.h"

#include <math.h>

enum { MAX_OPERANDS = 3, MAX_UNROLLED_POWER = 4 };

// The result's number or numbers if the operands' are known, or NULL.
static const Node *fold_known(Graph *graph, const Node *draft) {
  bool varied = false;
  for (int i = 0; i < draft->operand_count; i++) {
    if (!node_is_known(draft->operands[i])) return NULL;
    varied |= draft->operands[i]->op == OP_LITERAL;
  }
  int64_t size = varied ? shape_size(draft->shape) : 1;
  if (draft->op == OP_RANDOM || size > MAX_FOLDED_ELEMENTS) return NULL;

  View views[MAX_OPERANDS];
  for (int i = 0; i < draft->operand_count; i++) {
    views[i] = view_broadcast(draft->operands[i]->shape, draft->shape);
  }
  double *numbers = NEW_ARRAY(graph->arena, double, size);
  for (int64_t element = 0; element < size; element++) {
    double values[MAX_OPERANDS] = {0};
    for (int i = 0; i < draft->operand_count; i++) {
      const Node *x = draft->operands[i];
      values[i] = known_element(x, view_source_element(&views[i], draft->shape, x->shape, element));
    }
    numbers[element] = op_evaluate(draft->op, draft->type, values);
  }
  return varied ? graph_literal(graph, draft->type, draft->shape, numbers)
                : graph_constant(graph, draft->type, draft->shape, numbers[0]);
}

static const Node *constant_power(Graph *graph, const Node *x, double exponent) {
  if (exponent == 0) return graph_scalar(graph, TYPE_F32, 1);
  if (exponent == 1) return x;
  if (exponent == 0.5) return graph_unary(graph, OP_SQRT, x);
  if (exponent == -0.5 || exponent == -1 || exponent == -2) {
    const Node *one = graph_scalar(graph, TYPE_F32, 1);
    return graph_binary(graph, OP_DIVIDE, one, constant_power(graph, x, -exponent));
  }
  if (exponent < 0 || exponent > (double)MAX_UNROLLED_POWER || exponent != floor(exponent))
    return NULL;
  double half = floor(exponent / 2);
  return graph_binary(graph, OP_MULTIPLY, constant_power(graph, x, exponent - half),
                      constant_power(graph, x, half));
}

// The other operand, if one of them is `number`.
static const Node *beside(const Node *const *operands, double number) {
  if (node_is_constant(operands[1], number)) return operands[0];
  return node_is_constant(operands[0], number) ? operands[1] : NULL;
}

static const Node *simplify_product(Graph *graph, const Node *draft) {
  bool is_zero = draft->type != TYPE_F32 && beside(draft->operands, 0);
  return is_zero ? graph_scalar(graph, draft->type, 0) : beside(draft->operands, 1);
}

// Algebraic simplification: a simpler value that broadcasts to the draft's, or NULL. -(-x) is kept,
// since a gradient by the inner node needs the path through it.
static const Node *simplify(Graph *graph, const Node *draft) {
  const Node *const *x = draft->operands;
  switch (draft->op) {
  case OP_STOP_GRADIENT:
    return draft->type != TYPE_F32 || x[0]->op == OP_STOP_GRADIENT ? x[0] : NULL;
  case OP_FLOOR: return draft->type == TYPE_I32 ? x[0] : NULL;
  case OP_NOT: return x[0]->op == OP_NOT ? x[0]->operands[0] : NULL;
  case OP_ADD: return beside(x, 0);
  case OP_OR: return beside(x, 1) ? graph_scalar(graph, TYPE_BOOL, 1) : beside(x, 0);
  case OP_MULTIPLY:
  case OP_AND: return simplify_product(graph, draft);
  case OP_SUBTRACT: return node_is_constant(x[1], 0) ? x[0] : NULL;
  case OP_DIVIDE: return node_is_constant(x[1], 1) ? x[0] : NULL;
  case OP_POWER: return x[1]->op == OP_CONSTANT ? constant_power(graph, x[0], x[1]->number) : NULL;
  case OP_SELECT:
    if (x[0]->op == OP_CONSTANT) return x[0]->number != 0 ? x[1] : x[2];
    return x[1] == x[2] ? x[1] : NULL;
  default: return NULL;
  }
}

// The scalar that fills every element of x, or NULL.
static const Node *uniform_value(Graph *graph, const Node *x) {
  if (x->op == OP_CONSTANT) return graph_scalar(graph, x->type, x->number);
  if (x->op == OP_VIEW && shape_size(x->operands[0]->shape) == 1 &&
      view_is_inside(x->view, x->shape, x->operands[0]->shape)) {
    x = x->operands[0];
  }
  return shape_size(x->shape) == 1 ? graph_squeeze(graph, x) : NULL;
}

static const Node *elementwise(Graph *graph, Node draft) {
  Shape shape = {0};
  for (int i = 0; i < draft.operand_count; i++) {
    bool fits = shape_broadcast(&shape, draft.operands[i]->shape, &shape);
    INVARIANT(fits);
  }
  draft.shape = &shape;
  const Node *simpler = fold_known(graph, &draft);
  if (!simpler) simpler = simplify(graph, &draft);
  if (simpler) return graph_broadcast(graph, simpler, &shape);

  const Node *operands[MAX_OPERANDS] = {0};
  bool uniform = shape_size(&shape) > 1;
  for (int i = 0; i < draft.operand_count && uniform; i++) {
    operands[i] = uniform_value(graph, draft.operands[i]);
    uniform = operands[i] != NULL;
  }
  for (int i = 0; i < draft.operand_count && !uniform; i++) {
    operands[i] = graph_broadcast(graph, draft.operands[i], &shape);
  }
  draft.operands = operands;
  if (uniform) return graph_broadcast(graph, elementwise(graph, draft), &shape);
  return intern_node(graph, &draft);
}

const Node *graph_unary(Graph *graph, Op op, const Node *x) {
  INVARIANT(op > OP_CAST && op != OP_RANDOM && op_is_elementwise(op) && op_operand_count(op) == 1);
  INVARIANT(op_accepts(op, x->type));
  Node draft = {.op = op, .type = x->type, .shape = x->shape, .operand_count = 1, .operands = &x};
  return op == OP_COPY || op == OP_NARROW ? intern_node(graph, &draft) : elementwise(graph, draft);
}

const Node *graph_binary(Graph *graph, Op op, const Node *a, const Node *b) {
  INVARIANT(op_is_elementwise(op) && op_operand_count(op) == 2);
  INVARIANT(a->type == b->type && op_accepts(op, a->type));
  const Node *operands[] = {a, b};
  Type type = op_is_comparison(op) ? TYPE_BOOL : a->type;
  return elementwise(graph,
                     (Node){.op = op, .type = type, .operand_count = 2, .operands = operands});
}

const Node *graph_select(Graph *graph, const Node *condition, const Node *yes, const Node *no) {
  INVARIANT(condition->type == TYPE_BOOL && yes->type == no->type &&
            op_accepts(OP_SELECT, yes->type));
  const Node *operands[] = {condition, yes, no};
  return elementwise(
      graph, (Node){.op = OP_SELECT, .type = yes->type, .operand_count = 3, .operands = operands});
}

const Node *graph_with_derivative(Graph *graph, const Node *y, const Node *x,
                                  const Node *derivative) {
  const Node *operands[] = {y, x, derivative};
  for (int i = 0; i < COUNT_OF(operands); i++) INVARIANT(operands[i]->type == TYPE_F32);
  return elementwise(
      graph,
      (Node){.op = OP_WITH_DERIVATIVE, .type = TYPE_F32, .operand_count = 3, .operands = operands});
}

const Node *graph_cast(Graph *graph, const Node *x, Type type) {
  bool is_widened_byte =
      x->op == OP_CAST && type_is_byte(x->operands[0]->type) && x->type != TYPE_BOOL;
  if (is_widened_byte) x = x->operands[0];
  if (x->type == type) return x;
  INVARIANT(type != TYPE_U8);
  return elementwise(graph,
                     (Node){.op = OP_CAST, .type = type, .operand_count = 1, .operands = &x});
}

const Node *graph_batched(Graph *graph, const Node *x) {
  if (x->batched) return x;
  return intern_node(graph, &(Node){.op = OP_COPY,
                                    .type = x->type,
                                    .batched = true,
                                    .shape = x->shape,
                                    .operand_count = 1,
                                    .operands = &x});
}

const Node *graph_packed(Graph *graph, const Node *x, Packing packing) {
  INVARIANT(!packing.kind || node_is_narrowed(x));
  return intern_node(graph, &(Node){.op = OP_COPY,
                                    .type = x->type,
                                    .shape = x->shape,
                                    .operand_count = 1,
                                    .operands = &x,
                                    .packing = packing});
}

bool node_is_narrowed(const Node *node) {
  while (node_is_move(node) || node->op == OP_COPY || node->op == OP_GATHER)
    node = node->operands[0];
  return node->op == OP_NARROW;
}

bool node_is_narrowed_product(const Node *node) {
  return node->op == OP_CONTRACT && node_is_narrowed(node->operands[0]) &&
         node_is_narrowed(node->operands[1]);
}

const Node *graph_random(Graph *graph, const Node *counter, uint32_t site, bool batched) {
  INVARIANT(op_accepts(OP_RANDOM, counter->type));
  return elementwise(graph, (Node){.op = OP_RANDOM,
                                   .type = TYPE_F32,
                                   .batched = batched,
                                   .operand_count = 1,
                                   .operands = &counter,
                                   .site = site});
}

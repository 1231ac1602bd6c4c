#include "compiler/interop/export/translate.h"

NumberType stored_type(const OnnxBuilder *b, Type type) {
  return type == TYPE_F32   ? b->real
         : type == TYPE_I32 ? NUMBER_I32
         : type == TYPE_U8  ? NUMBER_U8
                            : NUMBER_BOOL;
}

// ---- Elementwise ----

static const char *const SAME_IN_ONNX[OP_RESHAPE] = {[OP_NEGATE] = "Neg",
                                                     [OP_ABS] = "Abs",
                                                     [OP_FLOOR] = "Floor",
                                                     [OP_SQRT] = "Sqrt",
                                                     [OP_EXP] = "Exp",
                                                     [OP_LOG] = "Log",
                                                     [OP_TANH] = "Tanh",
                                                     [OP_LOGISTIC] = "Sigmoid",
                                                     [OP_SIN] = "Sin",
                                                     [OP_COS] = "Cos",
                                                     [OP_ADD] = "Add",
                                                     [OP_SUBTRACT] = "Sub",
                                                     [OP_MULTIPLY] = "Mul",
                                                     [OP_DIVIDE] = "Div",
                                                     [OP_POWER] = "Pow",
                                                     [OP_MAXIMUM] = "Max",
                                                     [OP_MINIMUM] = "Min",
                                                     [OP_LESS] = "Less",
                                                     [OP_EQUAL] = "Equal",
                                                     [OP_NOT] = "Not",
                                                     [OP_LESS_EQUAL] = "LessOrEqual",
                                                     [OP_AND] = "And",
                                                     [OP_OR] = "Or",
                                                     [OP_SELECT] = "Where"};

static Operand *like(OnnxBuilder *b, const Operand *x, double number) {
  return emit_scalar(b, x->type, number);
}

// Div rounds towards 0. It may fail where the divisor is 0 or -1, and there the product is right.
static Operand *floor_quotient(OnnxBuilder *b, Operand *x, Operand *y, bool is_safe) {
  if (!is_safe) {
    Operand *is_small = TEST(b, "Equal", MAP(b, "Sign", y), y);
    return MAP(b, "Where", is_small, MAP(b, "Mul", x, y),
               floor_quotient(b, x, MAP(b, "Where", is_small, like(b, y, 1), y), true));
  }
  Operand *quotient = MAP(b, "Div", x, y), *multiple = MAP(b, "Sub", x, MAP(b, "Mod", x, y));
  return MAP(b, "Where", TEST(b, "Equal", MAP(b, "Mul", quotient, y), multiple), quotient,
             MAP(b, "Sub", quotient, like(b, x, 1)));
}

// For floats, Mod has the sign of the dividend.
static Operand *floor_remainder(OnnxBuilder *b, Operand *x, Operand *y) {
  Shape shape;
  shape_broadcast(&x->shape, &y->shape, &shape);
  Operand *rest = emit(b, "Mod", x->type, &shape, OPERANDS(x, y), ATTRIBUTES(INTEGER("fmod", 1)));
  Operand *has_other_sign = TEST(b, "Less", MAP(b, "Mul", rest, MAP(b, "Sign", y)), like(b, x, 0));
  return MAP(b, "Where", has_other_sign, MAP(b, "Add", rest, y), rest);
}

static Operand *cast(OnnxBuilder *b, Operand *x, NumberType type) {
  if (type == NUMBER_I32 && x->type == b->real) // Cast does not saturate
    x = MAP(b, "Clip", x, like(b, x, INT32_MIN),
            like(b, x, b->real == NUMBER_F32 ? 0x1.fffffep30 : INT32_MAX));
  return emit_cast(b, x, type);
}

static Operand *mapped(OnnxBuilder *b, const Node *node, Operand *const *x) {
  switch (node->op) {
  case OP_CAST: return cast(b, x[0], stored_type(b, node->type));
  case OP_ERF: // ONNX Runtime has none in f64
    return emit_cast(b, MAP(b, "Erf", emit_cast(b, x[0], NUMBER_F32)), b->real);
  case OP_EXPM1: // exp(x) - 1 would cancel
    return MAP(b, "Mul", MAP(b, "Tanh", MAP(b, "Mul", x[0], like(b, x[0], 0.5))),
               MAP(b, "Add", MAP(b, "Exp", x[0]), like(b, x[0], 1)));
  case OP_MAXIMUM:
  case OP_MINIMUM:
    if (!b->keeps_nan || node->type != TYPE_F32) break;
    Operand *is_better = TEST(b, node->op == OP_MAXIMUM ? "Less" : "Greater", x[0], x[1]);
    return MAP(b, "Where", MAP(b, "Or", is_better, TEST(b, "IsNaN", x[1])), x[1], x[0]);
  case OP_MODULO: return floor_remainder(b, x[0], x[1]);
  case OP_DIVIDE:
    if (node->type != TYPE_I32) break;
    return floor_quotient(b, x[0], x[1],
                          node->operands[1]->op == OP_CONSTANT && node->operands[1]->number > 0);
  case OP_SELECT:
    if (node->type != TYPE_BOOL) break; // which ONNX Runtime's Where lacks
    return MAP(b, "Or", MAP(b, "And", x[0], x[1]), MAP(b, "And", MAP(b, "Not", x[0]), x[2]));
  default: break;
  }
  INVARIANT(SAME_IN_ONNX[node->op]);
  return (op_is_comparison(node->op) ? emit_test : emit_map)(b, SAME_IN_ONNX[node->op], x);
}

// In the layout of the first operand that has all the axes of the others, if there is one.
static Arranged elementwise(OnnxBuilder *b, const Node *node, const Arranged *all) {
  Dims held[3], needed = {0};
  for (int i = 0; i < node->operand_count; i++) {
    held[i] = dims_of(&all[node->operands[i]->id]);
    dims_include(&needed, &held[i]);
  }
  Dims plain = plain_dims(node->shape, true), dims = dims_like(&plain, &needed);
  for (int i = node->operand_count - 1; i >= 0; i--)
    if (!dims_without(&needed, &held[i]).shape.rank) dims = held[i];
  Operand *operands[4] = {0};
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = broadcastable_to(b, &all[node->operands[i]->id], &dims);
  Operand *y = mapped(b, node, operands);
  return arranged_as(b, b->keeps_nan ? y : with_idioms(b, y), &dims);
}

// The counters give only the shape. Like the program's numbers, these are never 0 or 1.
static Arranged drawn(OnnxBuilder *b, const Node *node, const Arranged *counters) {
  Dims dims = plain_dims(node->shape, node->batched);
  ExportedOperator *draw =
      new_operator(b, "RandomUniformLike", OPERANDS(laid_out(b, counters, &dims)),
                   ATTRIBUTES(INTEGER("dtype", onnx_type_code(b->real)), REAL("low", 0x1p-24),
                              REAL("high", 1 - 0x1p-24)));
  return arranged_as(b, new_output(b, draw, b->real, &dims.shape), &dims);
}

// ---- Reductions ----

static Arranged position_of_maximum(OnnxBuilder *b, const Arranged *x, const Dims *reduced) {
  Dims held = dims_of(x), dims = dims_without(&held, reduced), all = dims;
  dims_include(&all, reduced);
  Shape flat = dims.shape;
  shape_append(&flat, shape_size(&reduced->shape));
  Operand *y = emit(b, "ArgMax", NUMBER_I64, &dims.shape,
                    OPERANDS(emit_reshape(b, laid_out(b, x, &all), &flat)),
                    ATTRIBUTES(INTEGER("axis", -1), INTEGER("keepdims", 0)));
  return arranged_as(b, emit_cast(b, y, NUMBER_I32), &dims);
}

static Arranged reduced_along(OnnxBuilder *b, const char *kind, const Arranged *x,
                              const Dims *reduced) {
  Dims dims = dims_of(x);
  dims_include(&dims, reduced);
  Operand *whole = laid_out(b, x, &dims);
  AxisSet axes = 0;
  for (int axis = 0; axis < dims.shape.rank; axis++) {
    if (dims_find(reduced, dims.labels[axis]) == NO_AXIS) continue;
    axes |= 1U << axis;
    dims.shape.extents[axis] = 1;
  }
  Operand *y = emit_reduce(b, kind, whole, axes);
  if (b->keeps_nan && y->type == b->real && is_made_by(y, "ReduceMax")) {
    Operand *gaps = MAP(b, "Where", TEST(b, "IsNaN", whole), whole, like(b, y, 0));
    y = MAP(b, "Add", y, emit_reduce(b, "ReduceSum", gaps, axes));
  }
  return arranged_as(b, y, &dims);
}

static Arranged reduction(OnnxBuilder *b, const Node *node, const Arranged *all) {
  const Shape *shape = node->operands[0]->shape;
  AxisSet left = node->reduce.axes;
  Arranged x = export_pooling(b, node, all, &left);
  if (!x.operand) x = all[node->operands[0]->id];
  Dims reduced = {0};
  int8_t labels[MAX_RANK];
  for (int axis = 0, kept = 0; axis < shape->rank; axis++) {
    if (axis_in(left, axis)) dims_add(&reduced, axis, shape->extents[axis]);
    if (!axis_in(node->reduce.axes, axis)) labels[axis] = (int8_t)kept++;
  }
  x = node->reduce.kind == REDUCE_ARGMAX
          ? position_of_maximum(b, &x, &reduced)
          : reduced_along(b, node->reduce.kind == REDUCE_SUM ? "ReduceSum" : "ReduceMax", &x,
                          &reduced);
  return relabelled(&x, labels);
}

// As a mean times the rows, which `batch_mean` then divides by again.
static Arranged batch_sum(OnnxBuilder *b, const Arranged *x) {
  Dims batch = plain_dims(&(Shape){0}, true);
  Arranged y = has_batch(x) ? reduced_along(b, "ReduceMean", x, &batch) : *x;
  y.operand = MAP(b, "Mul", y.operand, emit_row_count(b, b->real));
  return y;
}

// ---- Scans ----

// An input of the loop's body.
static Operand *changing(OnnxBuilder *b, const Loop *loop, const char *name, NumberType type,
                         const Shape *shape) {
  Operand *x = new_operand(b, scoped_name(b, name), type, shape, NULL);
  x->loop = loop;
  return x;
}

static Operand *position_in(OnnxBuilder *b, const Loop *loop) {
  void **place = table_place(&b->interned, &loop->id, sizeof loop->id);
  if (!*place) *place = changing(b, loop, "position", NUMBER_I32, &(Shape){0});
  return *place;
}

static Arranged carry(OnnxBuilder *b, const Node *node) {
  Dims dims = plain_dims(node->shape, node->batched);
  return arranged_as(
      b, changing(b, node->scan.loop, "carry", stored_type(b, node->type), &dims.shape), &dims);
}

// So far with only its carries for inputs. A stack may change with an outer loop that the carries
// ignore, and then gets a Scan inside that one.
static ExportedOperator *scan_for(OnnxBuilder *b, const Node *result, const Arranged *all) {
  const Node *scan = result->operands[0];
  const Loop *loop = scan->scan.loop;
  const void *key[] = {scan, result->inside};
  ExportedOperator *made = table_find(&b->interned, (const void *)key, sizeof key);
  if (made) return made;
  made = new_operator(b, "Scan", OPERANDS(NULL), NULL);
  GraphBody *body = made->body = NEW(b->arena, GraphBody);
  *body = (GraphBody){loop, .position = position_in(b, loop)};
  for (int i = 0; i < scan_carry_count(scan); i++) {
    Operand *own = all[scan->operands[i]->id].operand;
    Dims dims = dims_of(&all[scan->operands[i]->id]);
    PUSH(b->arena, made->inputs, laid_out(b, &all[scan_first(scan, i)->id], &dims));
    PUSH(b->arena, body->inputs, own);
    PUSH(b->arena, body->outputs, laid_out(b, &all[scan_next(scan, i)->id], &dims));
    new_output(b, made, own->type, &own->shape)->loop = result->inside;
  }
  return *table_place(&b->interned, (const void *)key, sizeof key) = made;
}

// The rows that the stack adds up, if it is a running sum, or NULL.
static const Node *running_sum_of(const Node *stack) {
  const Node *scan = stack->operands[0], *sum = stack->operands[1];
  bool is_sum = scan_carry_count(scan) == 1 && scan_next(scan, 0) == sum && sum->op == OP_ADD &&
                node_is_constant(scan_first(scan, 0), 0) && sum->operands[0] == scan->operands[0] &&
                node_is_iteration_of(sum->operands[1], scan->scan.loop) &&
                !scan->scan.loop->reversed;
  return is_sum ? sum->operands[1]->operands[0] : NULL;
}

static Arranged running_sum(OnnxBuilder *b, const Arranged *x, int64_t length) {
  Dims dims = dims_of(x), along = plain_dims(&(Shape){1, {length}}, false);
  dims_include(&dims, &along);
  Operand *y =
      emit(b, "CumSum", x->operand->type, &dims.shape,
           OPERANDS(laid_out(b, x, &dims), emit_scalar(b, NUMBER_I32, dims_find(&dims, 0))), NULL);
  return arranged_as(b, y, &dims);
}

static Arranged stack(OnnxBuilder *b, const Node *node, const Arranged *all) {
  const Loop *loop = node->scan.loop;
  const Node *terms = running_sum_of(node);
  if (terms && loop->trip_count > 1) return running_sum(b, &all[terms->id], loop->trip_count);
  ExportedOperator *scan = scan_for(b, node, all);
  const Arranged *value = &all[node->operands[1]->id];
  Dims held = dims_of(value), dims = {0};
  dims_add(&dims, 0, loop->trip_count);
  for (int axis = 0; axis < held.shape.rank; axis++)
    dims_add(&dims, held.labels[axis] + (held.labels[axis] >= 0), held.shape.extents[axis]);
  PUSH(b->arena, scan->body->outputs, value->operand);
  Operand *y = new_output(b, scan, value->operand->type, &dims.shape);
  y->loop = node->inside;
  Arranged rows = arranged_as(b, y, &dims);
  View flip = view_identity(node->shape->rank);
  flip.offset[0] = loop->trip_count - 1;
  flip.stride[0] = -1;
  return loop->reversed ? export_view(b, &rows, node->shape, node->shape, &flip) : rows;
}

// ---- Any node ----

static Arranged translated(OnnxBuilder *b, const Node *node, const Arranged *all) {
  const Node *first = node->operand_count ? node->operands[0] : node;
  const Arranged *x = &all[first->id];
  Dims plain = plain_dims(node->shape, false);
  NumberType type = stored_type(b, node->type);
  if (node->op == OP_COPY || node->op == OP_STOP_GRADIENT || node->op == OP_WITH_DERIVATIVE)
    return *x;
  if (node->op == OP_RANDOM) return drawn(b, node, x);
  Arranged y;
  switch (node->op) {
    CASE_ELEMENTWISE return elementwise(b, node, all);
  case OP_INPUT:
  case OP_VARIABLE:
  case OP_SETTING:
  case OP_SCAN: return all[node->id];
  case OP_CONSTANT: return (Arranged){.operand = emit_scalar(b, type, node->number)};
  case OP_LITERAL: return arranged_as(b, emit_numbers(b, type, node->shape, node->numbers), &plain);
  case OP_IOTA: return arranged_as(b, emit_range(b, 0, shape_size(node->shape), 1), &plain);
  case OP_RESHAPE: return export_reshape(b, x, first->shape, node->shape);
  case OP_VIEW: return export_view(b, x, first->shape, node->shape, node->view);
  case OP_FOLD:
    y = export_transposed_convolution(b, node, all);
    return y.operand ? y : export_fold(b, x, first->shape, node->shape, node->view);
  case OP_CONCAT: return export_concat(b, node, all);
  case OP_REDUCE: return reduction(b, node, all);
  case OP_CONTRACT: return export_contraction(b, node, all);
  case OP_GATHER: return export_gather(b, node, all);
  case OP_SCATTER: return export_scatter(b, node, all);
  case OP_BATCH_SUM: return batch_sum(b, x);
  case OP_SCAN_INDEX: return (Arranged){.operand = position_in(b, node->scan.loop)};
  case OP_SCAN_CARRY: return carry(b, node);
  case OP_SCAN_FINAL:
    y = all[first->operands[node->scan.index]->id];
    y.operand = scan_for(b, node, all)->outputs.items[node->scan.index];
    return y;
  case OP_SCAN_STACK: return stack(b, node, all);
  case OP_MIX: break; // only rewrites make it
  }
  UNREACHABLE();
}

// What a test for NaN, which is x == x, reads.
static NodeList tested_for_nan(Graph *graph, NodeList nodes) {
  NodeList tested = {0};
  for (int i = 0; i < nodes.count; i++) {
    const Node *const *x = nodes.items[i]->operands;
    if (nodes.items[i]->op == OP_EQUAL && x[0] == x[1]) PUSH(graph->arena, tested, x[0]);
  }
  return graph_order(graph, tested.items, tested.count);
}

void export_nodes(OnnxBuilder *b, Graph *graph, NodeList nodes, Arranged *all) {
  enum { MOST_LOOSE_AXES = 6 }; // each reduction and slice may leave one more of extent 1
  NodeList tested = tested_for_nan(graph, nodes);
  for (int i = 0; i < nodes.count; i++) {
    b->keeps_nan = order_find(&tested, nodes.items[i]) >= 0;
    b->scope = nodes.items[i]->origin.scope;
    Arranged y = translated(b, nodes.items[i], all);
    if (y.operand && y.operand->shape.rank > MOST_LOOSE_AXES && !op_is_leaf(nodes.items[i]->op)) {
      Dims held = dims_of(&y), squeezed = dims_squeezed(&held);
      y = arranged_as(b, y.operand, &squeezed);
    }
    all[nodes.items[i]->id] = y;
  }
}

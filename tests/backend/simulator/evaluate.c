#include "tests/backend/simulator/evaluate.h"

#include "codegen/kernel/print.h"
#include "ir/support/invariant.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  double key, position;
} SortedPosition;

typedef struct {
  const Kernel *kernel;
  const TfccCall *call;
  const Span *spans;
  Clock start, now;
  double *values; // by expression id; every integer here is exact as a double
  ExprList of_term, of_segment, of_writes;
  LIST(SortedPosition) sorted;
  Pool *pool;
  const Axis **outputs, **reduced; // independent axes before ordered ones; each ends in NULL
} Evaluation;

static void require(const Evaluation *e, bool holds, const char *fault, const Expr *expr) {
  if (holds) return;
  fprintf(stderr, "%s, at a %s", fault, expr_op_name(expr->op));
  if (expr->array) fprintf(stderr, " of argument %d", expr->array->index);
  if (e->kernel) fprintf(stderr, " in %s:\n%s", e->kernel->name, kernel_text(e->kernel));
  abort();
}

static double operand(const Evaluation *e, const Expr *expr, int index) {
  return e->values[expr->operands[index]->id];
}

// ---- Memory ----

Memory *span_element(const Span *span, int64_t position) {
  return span->memory + position * number_size(span->buffer->type);
}

static bool is_rival(const Evaluation *e, Clock element) {
  return element > e->start && element != e->now;
}

static Memory *reach(const Evaluation *e, const Expr *place) {
  const Span *span = &e->spans[place->array->index];
  int64_t position = (int64_t)operand(e, place, 0);
  int64_t size = span->buffer->layout.size;
  int64_t stride = span->buffer->stride ? span->buffer->stride : size;
  require(e, position >= 0 && position / stride < span->copies && position % stride < size,
          "outside the buffer", place);
  Memory *memory = span_element(span, position);
  require(e, !is_rival(e, memory->writer), "another element writes here", place);
  return memory;
}

static double load(const Evaluation *e, const Expr *place) {
  if (operand(e, place, 1) == 0) return 0;
  Memory *memory = reach(e, place);
  require(e, memory->owner == e->spans[place->array->index].buffer, "never written, or overwritten",
          place);
  if (memory->reader <= e->start) memory->reader = e->now;
  return memory->value;
}

static void store(const Evaluation *e, const Expr *place, double value) {
  if (operand(e, place, 1) == 0) return;
  Memory *memory = reach(e, place);
  require(e, place->array->written, "said to be only read", place);
  require(e, !is_rival(e, memory->reader), "another element reads here", place);
  *memory = (Memory){value, e->spans[place->array->index].buffer, e->now, memory->reader};
}

// ---- Expressions ----

static int64_t call_field(const TfccCall *call, int64_t field) {
  const int64_t fields[] = {call->rows, call->first_row, call->first_task, call->end_task,
                            call->accumulate};
  return field < CALL_FIRST_ITERATION ? fields[field]
                                      : call->iteration[field - CALL_FIRST_ITERATION];
}

static double bitwise(const Evaluation *e, const Expr *expr) {
  uint32_t a = (uint32_t)(int64_t)operand(e, expr, 0);
  uint32_t b = (uint32_t)(int64_t)operand(e, expr, 1);
  switch (expr->op) {
  case EXPR_BIT_AND: return (int32_t)(a & b);
  case EXPR_BIT_OR: return (int32_t)(a | b);
  case EXPR_BIT_XOR: return (int32_t)(a ^ b);
  case EXPR_SHIFT_LEFT: return (int32_t)(a << b);
  case EXPR_SHIFT_RIGHT: return (int32_t)(a >> b);
  default: UNREACHABLE();
  }
}

static double elementwise(const Evaluation *e, const Expr *expr) {
  static const Type TYPES[] = {[SCALAR_REAL] = TYPE_F32,
                               [SCALAR_I32] = TYPE_I32,
                               [SCALAR_BOOL] = TYPE_BOOL,
                               [SCALAR_INDEX] = TYPE_F32};
  double operands[3] = {0};
  for (int i = 0; i < expr->operand_count; i++) operands[i] = operand(e, expr, i);
  double value = op_evaluate((Op)(OP_CAST + (expr->op - EXPR_CAST)), TYPES[expr->type], operands);
  if (expr->type == SCALAR_INDEX) return floor(value);
  return expr->type == SCALAR_REAL ? (float)value : value;
}

static double compute(const Evaluation *e, const Expr *expr) {
  switch (expr->op) {
  case EXPR_CONSTANT: return expr->type == SCALAR_REAL ? expr->number : (double)expr->constant;
  case EXPR_VARIABLE:
  case EXPR_REGISTER: return e->values[expr->id];
  case EXPR_CALL: INVARIANT(e->call); return (double)call_field(e->call, expr->constant);
  case EXPR_SETTING: {
    INVARIANT(e->call);
    TfccSetting setting = e->call->settings[expr->constant];
    return expr->type == SCALAR_REAL ? (double)(float)setting.real : (double)setting.i32;
  }
  case EXPR_LOAD: return load(e, expr);
  case EXPR_SUM: {
    double sum = (double)expr->constant;
    for (int i = 0; i < expr->operand_count; i++)
      sum += (double)expr->factors[i] * operand(e, expr, i);
    return sum;
  }
  case EXPR_QUOTIENT:
  case EXPR_REMAINDER: {
    int64_t x = (int64_t)operand(e, expr, 0);
    require(e, x >= 0, "a negative index is divided", expr);
    int64_t result = expr->op == EXPR_QUOTIENT ? x / expr->constant : x % expr->constant;
    return (double)result;
  }
  case EXPR_CHOOSE: {
    double which = operand(e, expr, 0);
    return operand(e, expr, which > 0 && which < expr->operand_count - 1 ? 1 + (int)which : 1);
  }
  case EXPR_FMA:
    return fmaf((float)operand(e, expr, 0), (float)operand(e, expr, 1), (float)operand(e, expr, 2));
  default: return expr->op >= EXPR_CAST ? elementwise(e, expr) : bitwise(e, expr);
  }
}

static void compute_all(const Evaluation *e, const ExprList *order) {
  for (int i = 0; i < order->count; i++) {
    const Expr *expr = order->items[i];
    double value = e->values[expr->id] = compute(e, expr);
    if (expr->type == SCALAR_INDEX)
      require(e, value >= (double)expr->min && value <= (double)expr->max, "outside its range",
              expr);
  }
}

double evaluate_expr(Pool *pool, const Expr *expr, const Expr *const *variables,
                     const int64_t *values, int count) {
  Evaluation e = {.values = NEW_ARRAY(pool->arena, double, pool->count)};
  for (int i = 0; i < count; i++) e.values[variables[i]->id] = (double)values[i];
  ExprList order = expr_order(pool, &expr, 1);
  for (int i = 0; i < order.count; i++) INVARIANT(order.items[i]->op != EXPR_LOAD);
  compute_all(&e, &order);
  return e.values[expr->id];
}

// ---- Axes ----

static void reduce(Evaluation *e, const Axis **axes, double *so_far, bool *is_first) {
  const Kernel *kernel = e->kernel;
  if (*axes) {
    if (axis_is_segment(*axes)) compute_all(e, &e->of_segment);
    for (int64_t i = 0; i < (int64_t)e->values[(*axes)->extent->id]; i++) {
      e->values[(*axes)->variable->id] = (double)i;
      reduce(e, axes + 1, so_far, is_first);
    }
    return;
  }
  INVARIANT(kernel->term);
  compute_all(e, &e->of_term);
  double term = e->values[kernel->term->id];
  if (kernel->sorting) {
    PUSH(e->pool->arena, e->sorted, (SortedPosition){term, e->sorted.count});
    return;
  }
  Type type = kernel->term->type == SCALAR_REAL ? TYPE_F32 : TYPE_I32;
  if (kernel->position && (*is_first || (!isnan(*so_far) && !(term <= *so_far))))
    e->values[kernel->reduced->id] = e->values[kernel->position->id];
  *is_first = false;
  *so_far = op_evaluate(kernel->reduction == REDUCE_SUM ? OP_ADD : OP_MAXIMUM, type,
                        (double[]){*so_far, term});
}

static int by_key(const void *left, const void *right) {
  const SortedPosition *a = left, *b = right;
  double gap = a->key != b->key ? a->key - b->key : a->position - b->position;
  return (gap > 0) - (gap < 0);
}

static void store_entry(Evaluation *e, const Expr *results, const ExprList *order, int64_t entry,
                        double value) {
  e->values[e->kernel->sorting->entry->id] = (double)entry;
  compute_all(e, order);
  store(e, results, value);
}

static void evaluate_sorting(Evaluation *e) {
  const Sorting *sorting = e->kernel->sorting;
  e->sorted.count = 0;
  reduce(e, e->reduced, &(double){0}, &(bool){true});
  const SortedPosition *sorted = e->sorted.items;
  if (sorted) qsort(e->sorted.items, (size_t)e->sorted.count, sizeof *sorted, by_key);
  ExprList of_order = expr_order(e->pool, sorting->order->operands, 2);
  ExprList of_ends = expr_order(e->pool, sorting->ends->operands, 2);
  for (int64_t key = 0, end = 0; key < sorting->keys; key++) {
    for (; sorted && end < e->sorted.count && sorted[end].key == (double)key; end++)
      store_entry(e, sorting->order, &of_order, end, sorted[end].position);
    store_entry(e, sorting->ends, &of_ends, key, (double)end);
  }
}

static void evaluate_element(Evaluation *e) {
  const Kernel *kernel = e->kernel;
  if (kernel->term) {
    double result = kernel->reduction == REDUCE_SUM ? 0 : -(double)INFINITY;
    reduce(e, e->reduced, &result, &(bool){true});
    if (!kernel->position)
      e->values[kernel->reduced->id] = kernel->term->type == SCALAR_REAL ? (float)result : result;
  }
  compute_all(e, &e->of_writes);
  for (int i = 0; i < kernel->writes.count; i++)
    store(e, kernel->writes.items[i].place, e->values[kernel->writes.items[i].value->id]);
}

static void evaluate_elements(Evaluation *e, const Axis **axes) {
  const Axis *axis = *axes;
  if (!axis) (e->kernel->sorting ? evaluate_sorting : evaluate_element)(e);
  for (int64_t i = 0; axis && i < (int64_t)e->values[axis->extent->id]; i++) {
    e->values[axis->variable->id] = (double)i;
    e->now += axis->role == AXIS_OUTPUT;
    evaluate_elements(e, axes + 1);
  }
}

static const Axis **axes_with(Arena *arena, const Kernel *kernel, AxisRole first, AxisRole last) {
  const Axis **axes = NEW_ARRAY(arena, const Axis *, kernel->axes.count + 1);
  int count = 0;
  for (AxisRole role = first; role <= last; role++)
    for (int i = 0; i < kernel->axes.count; i++)
      if (kernel->axes.items[i].role == role) axes[count++] = &kernel->axes.items[i];
  return axes;
}

void evaluate_kernel(const Kernel *kernel, const TfccCall *call, const Span *spans, Clock *clock) {
  Pool pool = {.arena = arena_create()};
  Evaluation e = {.kernel = kernel,
                  .pool = &pool,
                  .call = call,
                  .spans = spans,
                  .start = *clock,
                  .now = *clock + 1,
                  .values = NEW_ARRAY(pool.arena, double, kernel->pool->count),
                  .outputs = axes_with(pool.arena, kernel, AXIS_OUTPUT, AXIS_ORDERED),
                  .reduced = axes_with(pool.arena, kernel, AXIS_REDUCED, AXIS_REDUCED)};
  if (kernel->term)
    e.of_term = expr_order(&pool, (const Expr *[]){kernel->term, kernel->position},
                           kernel->position ? 2 : 1);
  ExprList roots = {0};
  for (int i = 0; i < kernel->writes.count; i++) {
    const Write *write = &kernel->writes.items[i];
    PUSH(pool.arena, roots, write->value);
    for (int k = 0; k < 2; k++) PUSH(pool.arena, roots, write->place->operands[k]);
  }
  e.of_writes = expr_order(&pool, roots.items, roots.count);
  for (int i = 0; i < kernel->axes.count; i++) {
    ExprList extent = expr_order(&pool, &kernel->axes.items[i].extent, 1);
    if (axis_is_segment(&kernel->axes.items[i]))
      e.of_segment = extent;
    else
      compute_all(&e, &extent);
  }
  evaluate_elements(&e, e.outputs);
  *clock = e.now;
  arena_destroy(pool.arena);
}

// From a group of the plan to its kernel: the axes, the reduction root's reduction, and the stores.
#include "codegen/kernel/elements.h"
#include "codegen/kernel/index.h"
#include "codegen/kernel/segments.h"
#include "ir/graph/labelled.h"
#include "ir/support/invariant.h"

const Expr *add_axis(KernelBuilder *builder, AxisRole role, const char *name, const Expr *extent,
                     int64_t usual) {
  if (expr_is(extent, 1)) return expr_index(builder->pool, 0);
  Axis axis = {role, expr_variable(builder->pool, name, 0, extent->max - 1), extent, usual};
  PUSH(builder->pool->arena, builder->kernel->axes, axis);
  return axis.variable;
}

static const Expr *add_fixed_axis(KernelBuilder *builder, AxisRole role, int64_t extent) {
  return add_axis(builder, role, role == AXIS_REDUCED ? "k" : "i",
                  expr_index(builder->pool, extent), extent);
}

static const Expr *add_reduced_axis(KernelBuilder *builder, int64_t extent) {
  return add_fixed_axis(builder, AXIS_REDUCED, extent);
}

// An axis of the shape that the group's cut may divide, and then a row kernel's tiles. The kernel
// then has only one tile of it.
static const Expr *add_axis_of(KernelBuilder *builder, AxisRole role, const Shape *shape,
                               int axis) {
  Pool *pool = builder->pool;
  const Step *step = builder->step;
  const Group *group = step->group;
  int64_t length = shape->extents[axis];
  const Expr *start = expr_index(pool, 0);
  if (group->cut.tiles && group->cut.axis == axis && group->batched == (role == AXIS_OUTPUT)) {
    length /= tiles_of(group->cut);
    start = index_scale(pool, loop_position(builder, group->cut.tiles), length);
  }
  if (builder->kernel->row_tile && axis == 0 && role == AXIS_OUTPUT) {
    length /= step->row_tiles;
    start = index_add_multiple(pool, start, length, builder->kernel->row_tile);
  }
  return index_add(pool, add_fixed_axis(builder, role, length), start);
}

static const Expr *all_rows(Pool *pool) {
  return expr_call(pool, CALL_ROWS, 0, INT32_MAX);
}

static void add_rows(KernelBuilder *builder, AxisRole role) {
  Pool *pool = builder->pool;
  int64_t microbatch = builder->step->microbatch_rows;
  const Expr *rows = microbatch == 0   ? all_rows(pool)
                     : microbatch == 1 ? expr_index(pool, 1)
                                       : expr_call(pool, CALL_ROWS, 1, microbatch);
  builder->row =
      add_axis(builder, role, "row", rows, microbatch ? microbatch : builder->kernel->usual_rows);
}

static Element add_elements(KernelBuilder *builder, const Shape *shape, AxisSet ordered) {
  Element element = element_anywhere(builder->pool);
  for (int axis = 0; axis < shape->rank; axis++)
    element.at[axis] =
        add_axis_of(builder, axis_in(ordered, axis) ? AXIS_ORDERED : AXIS_OUTPUT, shape, axis);
  return element;
}

// ---- Terms ----

static const Expr *contraction_term(KernelBuilder *builder, const Node *node,
                                    const Element *element) {
  const Expr *by_label[MAX_LABELS] = {0};
  for (int axis = 0; axis < node->shape->rank; axis++)
    by_label[node->labels->result[axis]] = element->at[axis];
  // The larger operand sets the order of the sum, which then runs along its memory.
  int first = shape_size(node->operands[1]->shape) > shape_size(node->operands[0]->shape);
  const Expr *factors[2];
  Einsum einsum = einsum_of(node);
  for (int iteration = 0; iteration < 2; iteration++) {
    int side = iteration ^ first;
    const Node *operand = node->operands[side];
    Element of_operand = element_anywhere(builder->pool);
    for (int axis = 0; axis < operand->shape->rank; axis++) {
      int8_t label = node->labels->operand[side][axis];
      const Expr **at = &by_label[label];
      int of_first = labelled_axis(&einsum.operands[0], label);
      if (!*at)
        *at = of_first == NO_AXIS
                  ? add_reduced_axis(builder, operand->shape->extents[axis])
                  : add_axis_of(builder, AXIS_REDUCED, node->operands[0]->shape, of_first);
      of_operand.at[axis] = *at;
    }
    factors[side] = lower_element(builder, operand, &of_operand);
  }
  return expr_binary(builder->pool, EXPR_MULTIPLY, factors[0], factors[1]);
}

static const Expr *reduction_term(KernelBuilder *builder, const Node *node,
                                  const Element *element) {
  Pool *pool = builder->pool;
  const Shape *shape = node->operands[0]->shape;
  const Expr *position = expr_index(pool, 0);
  Element of_operand = element_anywhere(pool);
  for (int axis = 0, kept = 0; axis < shape->rank; axis++) {
    if (!axis_in(node->reduce.axes, axis)) {
      of_operand.at[axis] = element->at[kept++];
      continue;
    }
    of_operand.at[axis] = add_axis_of(builder, AXIS_REDUCED, shape, axis);
    position = index_add_multiple(pool, of_operand.at[axis], shape->extents[axis], position);
  }
  Kernel *kernel = builder->kernel;
  kernel->reduction = node->reduce.kind == REDUCE_FIRST_MAX ? REDUCE_MAX : node->reduce.kind;
  if (kernel->reduction == REDUCE_ARGMAX) kernel->position = expr_cast(pool, position, SCALAR_I32);
  return lower_element(builder, node->operands[0], &of_operand);
}

static const Expr *merge_term(KernelBuilder *builder, const Element *element) {
  Pool *pool = builder->pool;
  const Step *step = builder->step;
  const Access *sums = &step->group->reads.items[step->group->reads.count - 1];
  INVARIANT(step->microbatch_rows > 0);
  const Loop *loop = step->group->cut.tiles;
  int64_t tiles = loop && loop->is_parallel ? loop->trip_count : 1;
  const Expr *microbatches =
      index_scale(pool, index_quotient_up(pool, all_rows(pool), step->microbatch_rows), tiles);
  int64_t usual = quotient_up(builder->kernel->usual_rows, step->microbatch_rows) * tiles;
  const Expr *partial =
      add_axis(builder, AXIS_REDUCED, "slot",
               expr_binary(pool, EXPR_MINIMUM, microbatches, expr_index(pool, step->partials)),
               usual < step->partials ? usual : step->partials);
  return load_element(builder, sums->buffer, element, partial);
}

static const Expr *root_term(KernelBuilder *builder, const Element *element) {
  const Group *group = builder->step->group;
  if (group->kind == GROUP_MERGE) return merge_term(builder, element);
  if (group->segments) return segment_term(builder, element);
  if (group->root->op == OP_BATCH_SUM) add_rows(builder, AXIS_REDUCED);
  const Node *core = group->core;
  switch (core->op) {
  case OP_CONTRACT: return contraction_term(builder, core, element);
  case OP_REDUCE: return reduction_term(builder, core, element);
  case OP_FOLD: return lower_fold(builder, core, element, add_reduced_axis);
  default: return lower_element(builder, core->operands[0], element);
  }
}

// ---- Stores ----

static const Expr *row_of(const KernelBuilder *builder, const Buffer *buffer) {
  return buffer->batched ? builder->row : NULL;
}

// Stores the value, on top of what is there wherever `adds` holds.
static void add_write(KernelBuilder *builder, const Buffer *buffer, const Element *element,
                      const Expr *value, const Expr *adds) {
  Pool *pool = builder->pool;
  const Expr *place = load_element(builder, buffer, element, row_of(builder, buffer));
  value = expr_cast(pool, value, place->type);
  if (adds)
    value =
        expr_binary(pool, EXPR_ADD, expr_load(pool, place->array, place->operands[0], adds), value);
  PUSH(pool->arena, builder->kernel->writes, (Write){place, value});
}

static void lower_write(KernelBuilder *builder, const Access *write, const Element *element) {
  Pool *pool = builder->pool;
  const Group *group = builder->step->group;
  const Expr *zero = expr_index(pool, 0);
  const Expr *terms_before = zero;
  if (group->kind == GROUP_PARTIAL) terms_before = expr_call(pool, CALL_ACCUMULATE, 0, 1);
  if (group->kind == GROUP_PARTIAL && group->cut.tiles && !group->cut.tiles->is_parallel)
    terms_before = index_add(pool, terms_before, loop_position(builder, group->cut.tiles));
  Element target = element_anywhere(pool);
  int rank = 0;
  if (write->stacked) target.at[rank++] = loop_position(builder, write->stacked);
  for (int axis = 0; axis < group->shape->rank; axis++) {
    if (axis_in(write->totalled, axis))
      terms_before = index_add(pool, terms_before, element->at[axis]);
    else
      target.at[rank++] = element->at[axis];
  }
  add_write(builder, write->buffer, &target, lower_element(builder, write->value, element),
            terms_before == zero ? NULL : expr_binary(pool, EXPR_LESS, zero, terms_before));
}

// A scatter that is not sorted runs over its values, not over its result.
static void lower_scatter(KernelBuilder *builder, const Node *node) {
  Pool *pool = builder->pool;
  const Group *group = builder->step->group;
  if (node->batched) add_rows(builder, group->batched ? AXIS_OUTPUT : AXIS_ORDERED);
  const Node *values = node->operands[0];
  int index_rank = node->operands[1]->shape->rank;
  Element element =
      add_elements(builder, values->shape, (((AxisSet)1 << index_rank) - 1) << node->axis);
  Element of_index = element_anywhere(pool);
  Element target = element_anywhere(pool);
  for (int axis = 0; axis < index_rank; axis++) of_index.at[axis] = element.at[node->axis + axis];
  for (int axis = 0; axis < node->shape->rank; axis++)
    if (axis != node->axis)
      target.at[axis] = element.at[axis < node->axis ? axis : axis + index_rank - 1];
  target.at[node->axis] = clamped_index(pool, lower_element(builder, node->operands[1], &of_index),
                                        node->shape->extents[node->axis]);
  add_write(builder, group->writes.items[0].buffer, &target,
            lower_element(builder, values, &element), expr_bool(pool, true));
}

static void lower_group(KernelBuilder *builder) {
  const Group *group = builder->step->group;
  Kernel *kernel = builder->kernel;
  AxisSet totalled = 0;
  for (int i = 0; i < group->writes.count; i++) totalled |= group->writes.items[i].totalled;
  if (group->batched) add_rows(builder, AXIS_OUTPUT);
  Element element = add_elements(builder, group->shape, totalled);
  if (group->core) {
    const Expr *term = root_term(builder, &element);
    kernel->term = term->type == SCALAR_BOOL ? expr_cast(kernel->pool, term, SCALAR_I32) : term;
    kernel->reduced = expr_register(kernel->pool, "reduced",
                                    kernel->position ? SCALAR_I32 : kernel->term->type, 0);
  }
  for (int i = 0; i < group->writes.count; i++)
    lower_write(builder, &group->writes.items[i], &element);
}

// `before` gives the pool, the first arguments and the row tile.
static Kernel *lower_after(const Kernel *before, const Plan *plan, const Step *step) {
  INVARIANT(step->kind == STEP_KERNEL);
  Arena *arena = before->pool->arena;
  Kernel *kernel = NEW(arena, Kernel);
  *kernel = (Kernel){.pool = before->pool,
                     .row_tile = before->row_tile,
                     .name = step->group->name,
                     .usual_rows = plan->module->usual_rows,
                     .in_microbatch = step->microbatch_rows && step->group->kind != GROUP_MERGE,
                     .is_sliced = step->is_sliced};
  for (int i = 0; i < before->arguments.count; i++)
    PUSH(arena, kernel->arguments, before->arguments.items[i]);
  for (int i = 0; i < step->fetches.count; i++)
    kernel->fetched_bytes += step->fetches.items[i].end - step->fetches.items[i].first;
  KernelBuilder builder = {
      .pool = kernel->pool, .kernel = kernel, .step = step, .done.arena = arena};
  const Node *core = step->group->core;
  kernel->is_narrowed = core && node_is_narrowed_product(core);
  const Segments *segments = step->group->segments;
  if (step->group->kind == GROUP_SORT) {
    if (step->group->batched) add_rows(&builder, AXIS_OUTPUT);
    lower_sorting(&builder);
    return kernel;
  }
  if (core && core->op == OP_SCATTER && !segments)
    lower_scatter(&builder, core);
  else
    lower_group(&builder);
  tidy_axes(kernel);
  return kernel;
}

Kernel *lower_kernel(Arena *arena, const Plan *plan, const Step *step) {
  Kernel nothing = {.pool = pool_create(arena, plan->target->precision.accumulate)};
  return lower_after(&nothing, plan, step);
}

const Kernel **lower_row_kernel(Arena *arena, const Plan *plan, const Step *head) {
  const Kernel **members = NEW_ARRAY(arena, const Kernel *, head->joined + 1);
  Kernel nothing = {.pool = pool_create(arena, plan->target->precision.accumulate)};
  if (head->joined)
    nothing.row_tile = head->row_tiles == 1
                           ? expr_index(nothing.pool, 0)
                           : expr_variable(nothing.pool, "row_tile", 0, head->row_tiles - 1);
  for (int i = 0; i <= head->joined; i++)
    members[i] = lower_after(i ? members[i - 1] : &nothing, plan, head + i);
  return members;
}

#include "codegen/kernel/segments.h"

#include "codegen/kernel/index.h"

static const Expr *load_entry(KernelBuilder *builder, const Buffer *buffer, const Expr *entry,
                              const Expr *guard) {
  const Expr *row = builder->step->group->segments->ends->batched ? builder->row : NULL;
  return load_element(builder, buffer, &(Element){{entry}, .guard = guard}, row);
}

// Sets the axes from `first` on to those of a row-major position in the shape.
static void unravel(Pool *pool, const Expr *position, const Shape *shape, const Expr **first) {
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    first[axis] = index_remainder(pool, position, shape->extents[axis]);
    position = index_quotient(pool, position, shape->extents[axis]);
  }
}

void lower_sorting(KernelBuilder *builder) {
  Pool *pool = builder->pool;
  const Segments *segments = builder->step->group->segments;
  int64_t count = shape_size(segments->indices->shape), keys = shape_size(segments->ends->shape);
  bool is_whole_batch = sorts_whole_batch(segments);
  const Expr *rows =
      is_whole_batch ? expr_call(pool, CALL_ROWS, 0, INT32_MAX) : expr_index(pool, 1);
  const Expr *position = add_axis(builder, AXIS_REDUCED, "k", index_scale(pool, rows, count),
                                  (is_whole_batch ? builder->kernel->usual_rows : 1) * count);
  if (is_whole_batch) builder->row = index_quotient(pool, position, count);
  Element element = element_anywhere(pool);
  unravel(pool, position, segments->indices->shape, element.at);

  const Expr *entry = expr_variable(pool, "entry", 0, INT32_MAX);
  Sorting sorting = {keys, position, entry, load_entry(builder, segments->ends, entry, NULL),
                     load_entry(builder, segments->order, entry, NULL)};
  Kernel *kernel = builder->kernel;
  kernel->sorting = arena_copy(pool->arena, &sorting, sizeof sorting);
  kernel->term = clamped_index(pool, lower_element(builder, segments->indices, &element), keys);
}

const Expr *segment_term(KernelBuilder *builder, const Element *element) {
  Pool *pool = builder->pool;
  const Node *scatter = builder->step->group->core;
  const Segments *segments = builder->step->group->segments;
  const Shape *of_indices = segments->indices->shape;
  int64_t count = shape_size(of_indices), keys = shape_size(segments->ends->shape);
  bool is_whole_batch = sorts_whole_batch(segments);
  int64_t most = is_whole_batch ? INT32_MAX : count;
  int64_t usual = (is_whole_batch ? builder->kernel->usual_rows : 1) * count / keys;

  const Expr *key = element->at[scatter->axis];
  const Expr *end = load_entry(builder, segments->ends, key, NULL);
  const Expr *begin = load_entry(builder, segments->ends, index_offset(pool, key, -1),
                                 expr_binary(pool, EXPR_LESS, expr_index(pool, 0), key));
  const Expr *length = clamped_index(pool, expr_binary(pool, EXPR_SUBTRACT, end, begin), most + 1);
  const Expr *entry = index_add(pool, expr_cast(pool, begin, SCALAR_INDEX),
                                add_axis(builder, AXIS_REDUCED, "k", length, usual ? usual : 1));
  const Expr *position =
      clamped_index(pool, load_entry(builder, segments->order, entry, NULL), most);
  if (is_whole_batch) builder->row = index_quotient(pool, position, count);

  Element of_values = element_anywhere(pool);
  unravel(pool, position, of_indices, of_values.at + scatter->axis);
  for (int axis = 0; axis < scatter->shape->rank; axis++)
    if (axis != scatter->axis)
      of_values.at[axis < scatter->axis ? axis : axis + of_indices->rank - 1] = element->at[axis];
  return lower_element(builder, scatter->operands[0], &of_values);
}

// Indexing and slicing, as in NumPy.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/operators.h"

#include "compiler/evaluate/index_checks.h"
#include <inttypes.h>

typedef struct {
  int64_t start, count, step;
} SliceRange;

static int64_t position_in(Evaluator *evaluator, int64_t index, int64_t extent) {
  if (index < -extent || index >= extent)
    fail(evaluator,
         "index %" PRId64 " is out of range for a length of %" PRId64 "\n"
         "help: positions count from 0, and there is no batch axis",
         index, extent);
  return index < 0 ? index + extent : index;
}

static int64_t slice_bound(Evaluator *evaluator, Value bound, int64_t extent, int64_t lowest,
                           int64_t otherwise) {
  if (is_none(bound)) return otherwise;
  int64_t position = to_integer(evaluator, bound, "a slice's bound");
  if (position < 0) position += extent;
  return position < lowest ? lowest : position > lowest + extent ? lowest + extent : position;
}

static SliceRange slice_range(Evaluator *evaluator, Value slice, int64_t extent) {
  int64_t step = is_none(slice.items[2]) ? 1 : to_integer(evaluator, slice.items[2], "a step");
  if (step == 0) fail(evaluator, "a slice's step cannot be 0");
  if (step > extent || step < -extent) step = step > 0 ? extent + 1 : -extent - 1;
  bool forward = step > 0;
  int64_t lowest = forward ? 0 : -1;
  int64_t start = slice_bound(evaluator, slice.items[0], extent, lowest, forward ? 0 : extent - 1);
  int64_t stop = slice_bound(evaluator, slice.items[1], extent, lowest, forward ? extent : -1);
  int64_t count = (stop - start + step + (forward ? -1 : 1)) / step;
  return (SliceRange){start, count > 0 ? count : 0, step};
}

// ---- Tensors of indices ----

static const Node *wrap_literal(Evaluator *evaluator, const Node *indices, int64_t extent) {
  if (indices->op == OP_CONSTANT)
    return graph_constant(evaluator->graph, TYPE_I32, indices->shape,
                          (double)position_in(evaluator, (int64_t)indices->number, extent));
  int64_t size = shape_size(indices->shape);
  double *elements = spend_memory(evaluator, size, sizeof(double));
  for (int64_t i = 0; i < size; i++)
    elements[i] = (double)position_in(evaluator, (int64_t)indices->numbers[i], extent);
  return graph_literal(evaluator->graph, TYPE_I32, indices->shape, elements);
}

const Node *to_indices(Evaluator *evaluator, Value value, int64_t extent) {
  Graph *graph = evaluator->graph;
  const Node *indices = to_tensor(evaluator, value);
  bool is_known = indices->op == OP_CONSTANT || indices->op == OP_LITERAL;
  if (indices->op == OP_IOTA) position_in(evaluator, shape_size(indices->shape) - 1, extent);
  if (!is_known) require_in_range(evaluator, indices, -extent, extent);
  if (indices->type != TYPE_I32)
    fail(evaluator, "an index must be an integer, but is %s\nhelp: %s", describe(evaluator, value),
         indices->type == TYPE_BOOL ? "shapes are fixed, so mask with `where(mask, x, 0)`"
                                    : "convert it with `int(x)`");
  if (is_known) return wrap_literal(evaluator, indices, extent);
  if (interval_of(evaluator, indices).low >= 0) return indices;
  const Node *negative = graph_binary(graph, OP_LESS, indices, graph_scalar(graph, TYPE_I32, 0));
  const Node *length = graph_scalar(graph, TYPE_I32, (double)extent);
  return graph_select(graph, negative, graph_binary(graph, OP_ADD, indices, length), indices);
}

const Node *checked_gather(Evaluator *evaluator, const Node *x, const Node *indices, int axis) {
  Shape shape = shape_without(x->shape, 1U << axis);
  for (int i = 0; i < indices->shape->rank; i++)
    grow_shape(evaluator, &shape, indices->shape->extents[i]);
  check_shape(evaluator, &shape);
  return graph_gather(evaluator->graph, x, indices, axis);
}

// ---- Subscripts of a tensor ----

// Integers, slices and new axes make one view. The axes that tensors index are then merged into
// one, and gathered.
typedef struct {
  const Node *x;
  int source_axis;
  View view;
  Shape shape;
  const Node *indices; // into the merged axis
  AxisSet indexed;
  // NumPy leaves the indices' axes in place if they and the integers stand side by side.
  int runs, place;
  bool in_run;
} Subscripting;

static void keep_axis(Evaluator *evaluator, Subscripting *selection, SliceRange range) {
  if (range.count == 0)
    fail(evaluator, "this slice of %s is empty\nhelp: every axis length must be at least 1",
         describe(evaluator, tensor_value(selection->x)));
  int axis = selection->shape.rank;
  grow_shape(evaluator, &selection->shape, range.count);
  selection->view.source_axis[axis] = selection->source_axis;
  selection->view.stride[axis] = range.step;
  selection->view.offset[selection->source_axis++] = range.start;
}

static int64_t next_extent(const Subscripting *selection) {
  return selection->x->shape->extents[selection->source_axis];
}

static void keep_whole_axes(Evaluator *evaluator, Subscripting *selection, int count) {
  while (count-- > 0) keep_axis(evaluator, selection, (SliceRange){0, next_extent(selection), 1});
}

static void select_by_tensor(Evaluator *evaluator, Subscripting *selection, Value subscript) {
  Value extent = integer_value(next_extent(selection));
  Value indices = tensor_value(to_indices(evaluator, subscript, extent.integer));
  if (selection->indices) {
    Value outer = apply_binary(evaluator, TOKEN_TIMES, tensor_value(selection->indices), extent);
    indices = apply_binary(evaluator, TOKEN_PLUS, outer, indices);
  }
  selection->indices = indices.node;
  selection->indexed |= 1U << selection->shape.rank;
  keep_whole_axes(evaluator, selection, 1);
}

static void select_one(Evaluator *evaluator, Subscripting *selection, Value subscript,
                       int skipped) {
  bool picks =
      !is_none(subscript) && subscript.kind != VALUE_SLICE && subscript.kind != VALUE_ELLIPSIS;
  if (picks && !selection->in_run) selection->place = selection->runs++ ? 0 : selection->shape.rank;
  selection->in_run = picks;

  if (is_none(subscript)) {
    selection->view.source_axis[selection->shape.rank] = NO_AXIS;
    grow_shape(evaluator, &selection->shape, 1);
  } else if (subscript.kind == VALUE_ELLIPSIS) {
    keep_whole_axes(evaluator, selection, skipped);
  } else if (subscript.kind == VALUE_SLICE) {
    keep_axis(evaluator, selection, slice_range(evaluator, subscript, next_extent(selection)));
  } else if (subscript.kind == VALUE_LIST || subscript.kind == VALUE_TENSOR) {
    select_by_tensor(evaluator, selection, subscript);
  } else {
    int64_t index = to_integer(evaluator, subscript, "an index");
    int64_t position = position_in(evaluator, index, next_extent(selection));
    selection->view.offset[selection->source_axis++] = position;
  }
}

static const Node *gather_selection(Evaluator *evaluator, const Subscripting *selection,
                                    const Node *x) {
  int order[MAX_RANK];
  int count = 0;
  Shape rest = shape_without(x->shape, selection->indexed);
  Shape merged = {0};
  for (int axis = 0, kept = 0; kept <= rest.rank; kept++) {
    if (kept == selection->place) {
      for (int i = 0; i < x->shape->rank; i++)
        if (axis_in(selection->indexed, i)) order[count++] = i;
      shape_append(&merged, shape_size(x->shape) / shape_size(&rest));
    }
    if (kept == rest.rank) break;
    while (axis_in(selection->indexed, axis)) axis++;
    order[count++] = axis++;
    shape_append(&merged, rest.extents[kept]);
  }
  check_shape(evaluator, &merged);
  x = graph_reshape(evaluator->graph, graph_transpose(evaluator->graph, x, order), &merged);
  return checked_gather(evaluator, x, selection->indices, selection->place);
}

static Value index_tensor(Evaluator *evaluator, const Node *x, const Value *subscripts, int count) {
  int used = 0;
  int ellipses = 0;
  for (int i = 0; i < count; i++) {
    ellipses += subscripts[i].kind == VALUE_ELLIPSIS;
    used += subscripts[i].kind != VALUE_ELLIPSIS && !is_none(subscripts[i]);
  }
  if (ellipses > 1) fail(evaluator, "an index can have only one `...`");
  if (used > x->shape->rank)
    fail(evaluator,
         "%d indices are too many for %s\n"
         "help: Keras counts the batch as axis 0 and this language does not: drop the first `:`",
         used, describe(evaluator, tensor_value(x)));

  Subscripting selection = {.x = x};
  for (int i = 0; i < count; i++)
    select_one(evaluator, &selection, subscripts[i], x->shape->rank - used);
  keep_whole_axes(evaluator, &selection, x->shape->rank - selection.source_axis);
  x = graph_view(evaluator->graph, x, &selection.shape, &selection.view);
  return tensor_value(selection.indices ? gather_selection(evaluator, &selection, x) : x);
}

// ---- Any value ----

static Value index_list(Evaluator *evaluator, Value list, Value subscript) {
  if (subscript.kind != VALUE_SLICE)
    return list
        .items[position_in(evaluator, to_integer(evaluator, subscript, "an index"), list.count)];
  SliceRange range = slice_range(evaluator, subscript, list.count);
  Value part = list_create(evaluator, range.count);
  for (int i = 0; i < part.count; i++)
    list_put(evaluator, &part, i, list.items[range.start + i * range.step]);
  return part;
}

Value apply_index(Evaluator *evaluator, Value base, const Value *subscripts, int count) {
  if (base.kind == VALUE_TYPE && base.type->shape.rank == 0 && !base.type->field.is_declared) {
    TensorType *type = spend_memory(evaluator, 1, sizeof *type);
    if (count == 1 && subscripts[0].kind == VALUE_LIST)
      *type = (TensorType){base.type->type, .shape = to_shape(evaluator, subscripts[0])};
    else
      *type = (TensorType){base.type->type,
                           .shape = to_shape(evaluator, list_of(evaluator, subscripts, count))};
    return (Value){.kind = VALUE_TYPE, .type = type};
  }
  if (base.kind == VALUE_LIST && count == 1) {
    Value subscript = known_value(evaluator, subscripts[0]);
    if (is_number(subscript) || subscript.kind == VALUE_SLICE || subscript.kind == VALUE_STRING)
      return index_list(evaluator, base, subscript);
  }
  if (base.kind != VALUE_LIST && base.kind != VALUE_TENSOR && !is_number(base))
    fail(evaluator, "%s cannot be indexed", describe(evaluator, base));
  return index_tensor(evaluator, to_tensor(evaluator, base), subscripts, count);
}

// The primitives that move elements, and their adjoints.
#include "compiler/interop/export/arranged.h"

static Dims one_axis(int label, int64_t extent) {
  return (Dims){{1, {extent}}, {(int8_t)label}};
}

// The layout with one axis replaced by those of `middle`.
static Dims spliced(const Dims *dims, int place, const Dims *middle) {
  Dims result = {0};
  for (int axis = 0; axis < dims->shape.rank; axis++) {
    for (int k = 0; axis == place && k < middle->shape.rank; k++)
      dims_add(&result, middle->labels[k], middle->shape.extents[k]);
    if (axis != place) dims_add(&result, dims->labels[axis], dims->shape.extents[axis]);
  }
  return result;
}

// ---- Reshapes ----

// The shortest run of axes around `axis` that begins and ends where axes of the other shape do,
// and those axes.
static void find_runs(const Shape *source, const Shape *shape, int axis, Dims *from, Dims *to) {
  int64_t had = 1, made = 1;
  for (int i = 0, k = 0; i <= axis || had != made;) {
    if (had == made) *from = *to = (Dims){0};
    if (had <= made) {
      dims_add(from, i, source->extents[i]);
      had *= source->extents[i++];
    } else {
      dims_add(to, k, shape->extents[k]);
      made *= shape->extents[k++];
    }
  }
}

// Each run is reshaped where the last of its axes stands, so splitting the channels does not move
// them.
Arranged export_reshape(OnnxBuilder *b, const Arranged *x, const Shape *source,
                        const Shape *shape) {
  Dims held = dims_of(x), before = {0}, after = {0};
  int8_t labels[MAX_RANK];
  bool only_renames = true;
  for (int axis = 0; axis < held.shape.rank; axis++) {
    if (held.shape.extents[axis] == 1) continue;
    int8_t label = held.labels[axis];
    Dims from = one_axis(label, OPEN_EXTENT), to = from;
    if (label != BATCH_LABEL) find_runs(source, shape, label, &from, &to);
    bool is_last = true;
    for (int later = axis + 1; later < held.shape.rank; later++)
      is_last &= dims_find(&from, held.labels[later]) == NO_AXIS;
    only_renames &= is_last;
    if (!is_last) continue;
    dims_include(&before, &from);
    dims_include(&after, &to);
    only_renames &= shape_equal(&before.shape, &after.shape);
    if (label != BATCH_LABEL) labels[label] = after.labels[after.shape.rank - 1];
  }
  return only_renames ? relabelled(x, labels) : arranged_as(b, laid_out(b, x, &before), &after);
}

// ---- Views ----

// The axes of a view that move along one axis of its source.
static Dims followers_of(const View *view, const Shape *shape, int from) {
  Dims found = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    if (view->source_axis[axis] == from && shape->extents[axis] != 1)
      dims_add(&found, axis, shape->extents[axis]);
  return found;
}

// For each element of those axes, its position counted from the lowest.
static Operand *positions_of(OnnxBuilder *b, const View *view, const Dims *axes) {
  Operand *sum = NULL;
  for (int i = 0; i < axes->shape.rank; i++) {
    int64_t count = axes->shape.extents[i], stride = view->stride[axes->labels[i]];
    Arranged steps = {emit_range(b, stride < 0 ? stride * (1 - count) : 0, count, stride),
                      {axes->labels[i]}};
    Operand *term = broadcastable_to(b, &steps, axes);
    sum = sum ? MAP(b, "Add", sum, term) : term;
  }
  return sum;
}

typedef struct {
  int64_t start, count, step;
} AxisRegion;

// A region for each axis. What lies outside x is the fill.
static Operand *emit_region(OnnxBuilder *b, Operand *x, const AxisRegion *regions, double fill) {
  Shape padded = x->shape, shape = x->shape, pads = {.rank = 2 * shape.rank};
  Shape starts = {0}, ends = {0}, axes = {0}, steps = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    AxisRegion region = regions[axis];
    if (shape.extents[axis] < 0) continue;
    int64_t last = region.start + (region.count - 1) * region.step;
    int64_t before = -(region.step > 0 ? region.start : last);
    int64_t after = (region.step > 0 ? last : region.start) + 1 - shape.extents[axis];
    pads.extents[axis] = before = before > 0 ? before : 0;
    pads.extents[shape.rank + axis] = after = after > 0 ? after : 0;
    padded.extents[axis] += before + after;
    shape.extents[axis] = region.count;
    if (region.step > 0 && region.count == padded.extents[axis]) continue;
    int64_t end = before + last + (region.step > 0 ? 1 : -1);
    shape_append(&starts, before + region.start);
    shape_append(&ends, end < 0 ? -1 - padded.extents[axis] : end);
    shape_append(&axes, axis);
    shape_append(&steps, region.step);
  }
  if (!shape_equal(&padded, &x->shape))
    x = emit(b, "Pad", x->type, &padded,
             OPERANDS(x, emit_list(b, &pads), emit_scalar(b, x->type, fill)), NULL);
  return !axes.rank ? x
                    : emit(b, "Slice", x->type, &shape,
                           OPERANDS(x, emit_list(b, &starts), emit_list(b, &ends),
                                    emit_list(b, &axes), emit_list(b, &steps)),
                           NULL);
}

static Arranged gathered(OnnxBuilder *b, const Arranged *x, int axis, const Arranged *indices) {
  Dims held = dims_of(x), picked = dims_of(indices), dims = spliced(&held, axis, &picked);
  Operand *y = emit(b, "Gather", x->operand->type, &dims.shape,
                    OPERANDS(x->operand, indices->operand), ATTRIBUTES(INTEGER("axis", axis)));
  return arranged_as(b, y, &dims);
}

// One Pad and one Slice, and then a Gather for each axis that windows slide along.
Arranged export_view(OnnxBuilder *b, const Arranged *x, const Shape *source, const Shape *shape,
                     const View *view) {
  Dims held = dims_of(x), added = {0};
  for (int from = 0; from < source->rank; from++) {
    Reach reach = view_reach(view, shape, from);
    bool is_padded = reach.lowest < 0 || reach.highest >= source->extents[from];
    if (is_padded && dims_find(&held, from) == NO_AXIS)
      dims_add(&added, from, source->extents[from]);
  }
  if (added.shape.rank) held = dims_squeezed(&held);
  for (int i = 0; i < added.shape.rank; i++)
    dims_add(&held, added.labels[i], added.shape.extents[i]);
  AxisRegion regions[MAX_RANK];
  Arranged y;
  for (int axis = 0; axis < held.shape.rank; axis++) {
    int8_t from = y.labels[axis] = held.labels[axis];
    regions[axis] = (AxisRegion){0, 1, 1};
    if (from < 0) continue;
    Reach reach = view_reach(view, shape, from);
    Dims followers = followers_of(view, shape, from);
    int8_t only = followers.labels[0];
    bool is_slice = followers.shape.rank == 1;
    regions[axis] = is_slice
                        ? (AxisRegion){view->offset[from], shape->extents[only], view->stride[only]}
                        : (AxisRegion){reach.lowest, reach.highest - reach.lowest + 1, 1};
    y.labels[axis] = (int8_t)(is_slice ? only : SPARE_LABELS + from);
  }
  y.operand = emit_region(b, laid_out(b, x, &held), regions, view->fill);
  for (int from = 0; from < source->rank; from++) {
    held = dims_of(&y);
    int axis = dims_find(&held, SPARE_LABELS + from);
    if (axis == NO_AXIS) continue;
    Dims windows = followers_of(view, shape, from);
    Arranged indices = arranged_as(b, positions_of(b, view, &windows), &windows);
    y = gathered(b, &y, axis, &indices);
  }
  return y;
}

// ---- Sums into places ----

// ScatterElements and GatherElements see a table as [batch, indexed axis, rest...], and want an
// index for each element that they move.
static Dims table_dims(bool batched, const Dims *indexed, const Dims *rest) {
  Dims dims = plain_dims(&(Shape){0}, batched);
  for (int axis = 0; axis < indexed->shape.rank; axis++)
    dims_add(&dims, indexed->labels[axis], indexed->shape.extents[axis]);
  dims_include(&dims, rest);
  return dims;
}

static Operand *as_table(OnnxBuilder *b, const Arranged *x, bool batched, const Dims *picked,
                         const Dims *rest) {
  Dims groups[] = {plain_dims(&(Shape){0}, true), *picked};
  return merged(b, x, &groups[!batched], batched + 1, rest);
}

static Operand *index_table(OnnxBuilder *b, const Arranged *indices, bool batched,
                            const Dims *picked, const Dims *rest) {
  Dims units = *rest, flat = one_axis(NO_AXIS, shape_size(&picked->shape));
  for (int axis = 0; axis < units.shape.rank; axis++) units.shape.extents[axis] = 1;
  Dims whole = table_dims(batched, &flat, rest);
  return emit_expand(b, as_table(b, indices, has_batch(indices), picked, &units), &whole.shape);
}

static Dims beside_batch(const Arranged *x, const Dims *without) {
  Dims held = dims_of(x), others = table_dims(true, without, &(Dims){0});
  return dims_without(&held, &others);
}

// Adds x's elements along the axes `picked` to the places on a new axis that the indices give.
// Unlike ScatterND, ScatterElements adds repeated indices on one thread in ONNX Runtime.
static Arranged scattered(OnnxBuilder *b, const Arranged *x, const Dims *picked,
                          const Arranged *indices, int label, int64_t extent) {
  bool batched = has_batch(x) || has_batch(indices);
  Dims rest = beside_batch(x, picked), places = one_axis(label, extent);
  Dims dims = table_dims(batched, &places, &rest);
  NumberType type = x->operand->type;
  Operand *y =
      emit(b, "ScatterElements", type, &dims.shape,
           OPERANDS(emit_expand(b, emit_scalar(b, type, 0), &dims.shape),
                    index_table(b, indices, batched, picked, &rest),
                    as_table(b, x, batched, picked, &rest)),
           ATTRIBUTES(INTEGER("axis", batched), {"reduction", ATTRIBUTE_TEXT, .text = "add"}));
  return arranged_as(b, y, &dims);
}

// Here the view maps x, of the shape `source`, into the result. Sums are taken over all that it
// reaches, and then cut or padded.
Arranged export_fold(OnnxBuilder *b, const Arranged *x, const Shape *source, const Shape *shape,
                     const View *view) {
  Arranged y = *x;
  Shape reached = *shape;
  View rest = view_identity(shape->rank);
  int8_t labels[SPARE_LABELS + MAX_RANK];
  for (int to = 0; to < shape->rank; to++) {
    Reach reach = view_reach(view, source, to);
    Dims followers = followers_of(view, source, to);
    int8_t first = followers.labels[0];
    reached.extents[to] = reach.highest - reach.lowest + 1;
    rest.offset[to] = -reach.lowest;
    if (followers.shape.rank == 1 && view->stride[first] == 1) {
      labels[first] = (int8_t)to;
    } else if (followers.shape.rank) {
      Arranged indices = arranged_as(b, positions_of(b, view, &followers), &followers);
      y = scattered(b, &y, &followers, &indices, SPARE_LABELS + to, reached.extents[to]);
      labels[SPARE_LABELS + to] = (int8_t)to;
    }
  }
  y = relabelled(&y, labels);
  return export_view(b, &y, &reached, shape, &rest);
}

// ---- Joining and indexing ----

Arranged export_concat(OnnxBuilder *b, const Node *node, const Arranged *all) {
  bool batched = false;
  const Arranged *largest = &all[node->operands[0]->id];
  for (int i = 0; i < node->operand_count; i++) {
    const Arranged *part = &all[node->operands[i]->id];
    batched |= has_batch(part);
    if (part->operand->shape.rank > largest->operand->shape.rank) largest = part;
  }
  Dims held = dims_of(largest), plain = plain_dims(node->shape, batched);
  Dims dims = dims_like(&held, &plain), own = dims;
  int axis = dims_find(&dims, node->axis);
  Operand **parts = NEW_ARRAY(b->arena, Operand *, node->operand_count + 1);
  for (int i = 0; i < node->operand_count; i++) {
    own.shape.extents[axis] = node->operands[i]->shape->extents[node->axis];
    parts[i] = laid_out(b, &all[node->operands[i]->id], &own);
  }
  Operand *y =
      emit(b, "Concat", parts[0]->type, &dims.shape, parts, ATTRIBUTES(INTEGER("axis", axis)));
  return arranged_as(b, y, &dims);
}

// Adds `shift` to the labels from `first` on, but not to those set aside.
static Arranged shifted(const Arranged *x, int first, int shift) {
  Arranged y = *x;
  for (int axis = 0; axis < x->operand->shape.rank; axis++)
    if (y.labels[axis] >= first && y.labels[axis] < SPARE_LABELS)
      y.labels[axis] = (int8_t)(y.labels[axis] + shift);
  return y;
}

// Indices are not clamped: a program refuses one that is too large, and so does ONNX Runtime.
Arranged export_gather(OnnxBuilder *b, const Node *node, const Arranged *all) {
  Arranged x = all[node->operands[0]->id],
           indices = shifted(&all[node->operands[1]->id], 0, node->axis);
  Dims held = dims_of(&x);
  int axis = dims_find(&held, node->axis);
  if (axis != NO_AXIS) x.labels[axis] = SPARE_LABELS;
  x = shifted(&x, node->axis + 1, node->operands[1]->shape->rank - 1);
  if (axis == NO_AXIS) return x;
  if (!has_batch(&x) || !has_batch(&indices)) return gathered(b, &x, axis, &indices);

  Dims indexed = one_axis(SPARE_LABELS, held.shape.extents[axis]);
  Dims picked = beside_batch(&indices, &(Dims){0}), rest = beside_batch(&x, &indexed);
  Dims dims = table_dims(true, &picked, &rest);
  Operand *places = index_table(b, &indices, true, &picked, &rest);
  Operand *y = emit(b, "GatherElements", x.operand->type, &places->shape,
                    OPERANDS(as_table(b, &x, true, &indexed, &rest), places),
                    ATTRIBUTES(INTEGER("axis", 1)));
  return arranged_as(b, y, &dims);
}

Arranged export_scatter(OnnxBuilder *b, const Node *node, const Arranged *all) {
  const Shape *shape = node->operands[1]->shape;
  Arranged indices = shifted(&all[node->operands[1]->id], 0, node->axis);
  Dims picked = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    dims_add(&picked, node->axis + axis, shape->extents[axis]);
  Arranged y = scattered(b, &all[node->operands[0]->id], &picked, &indices, SPARE_LABELS,
                         node->shape->extents[node->axis]);
  y = shifted(&y, node->axis, 1 - shape->rank);
  y.labels[has_batch(&y)] = (int8_t)node->axis;
  return y;
}

// A product commutes with a gather or a scatter along an axis that it does not touch. Where there
// are more indices than rows, as a graph has more edges than nodes, it is done on the rows:
//   x[i] @ w = (x @ w)[i]      x[i]' @ g = x' @ scatter(g, i)      scatter(a @ w, i) = scatter(a,
//   i) @ w
#include "ir/graph/labelled.h"
#include "ir/rewrite/rewrite.h"

enum { LEAST_INDICES_PER_ROW = 2, LEAST_ROW = 8 };

// What is known of a node before the rewrite, and passed on to what takes its place.
typedef struct {
  int users;
  bool has_scattered_slice;
} Usage;

static Usage *usage_of(Table *usages, const Node *node) {
  void **usage = table_place(usages, &node->id, sizeof node->id);
  if (!*usage) *usage = NEW(usages->arena, Usage);
  return *usage;
}

// `rows` is what a gather reads, or what a scatter gives.
static bool has_many_indices(const Node *node, const Node *rows) {
  int64_t extent = rows->shape->extents[node->axis];
  return shape_size(node->operands[1]->shape) >= LEAST_INDICES_PER_ROW * extent &&
         shape_size(rows->shape) >= LEAST_ROW * extent;
}

static LabelList index_labels(const Node *node, const int8_t *labels) {
  LabelList list = {0};
  for (int i = 0; i < node->operands[1]->shape->rank; i++)
    labels_add(&list, labels[node->axis + i]);
  return list;
}

static int count_among(const LabelList *wanted, LabelList list) {
  int count = 0;
  for (int i = 0; i < wanted->count; i++) count += labels_find(&list, wanted->labels[i]) != NO_AXIS;
  return count;
}

// The labels once the axes of the indices are one axis of rows, which keeps the first one's label.
static LabelList by_rows(LabelList list, const LabelList *indexed) {
  LabelList result = {0};
  for (int i = 0; i < list.count; i++)
    if (labels_find(indexed, list.labels[i]) <= 0) labels_add(&result, list.labels[i]);
  return result;
}

static Labelled with_labels(const Node *node, LabelList list) {
  Labelled x = {.node = node};
  for (int i = 0; i < list.count; i++) x.labels[i] = list.labels[i];
  return x;
}

// Scatters x as `node` does, or as the adjoint of that gather.
static Labelled scatter_like(Graph *graph, const Labelled *x, const LabelList *indexed,
                             const Node *node, int64_t extent) {
  Labelled values = labelled_lead_with(graph, x, indexed);
  return with_labels(graph_scatter(graph, values.node, node->operands[1], 0, extent),
                     by_rows(labelled_labels(&values), indexed));
}

static Labelled slice_along(Graph *graph, Labelled x, int label, int64_t start, int64_t extent) {
  int axis = labelled_axis(&x, label);
  if (axis != NO_AXIS) x.node = graph_slice(graph, x.node, axis, start, extent, 1, 0);
  return x;
}

static const Node *build(Graph *graph, const Einsum *einsum) {
  return einsum_build(graph, &einsum->operands[0], &einsum->operands[1], &einsum->result).node;
}

// ---- Products of gathered rows ----

// The axes of the indices must be all in the result, or all in the other operand, and not in both.
static bool can_pass_gather(const Einsum *einsum, int side, const Node *gather) {
  if (gather->op != OP_GATHER || !has_many_indices(gather, gather->operands[0])) return false;
  LabelList indexed = index_labels(gather, einsum->operands[side].labels);
  int kept = count_among(&indexed, einsum->result);
  int met = count_among(&indexed, labelled_labels(&einsum->operands[1 - side]));
  return kept + met == indexed.count && (kept == 0 || met == 0);
}

static const Node *product_on_rows(Graph *graph, const Einsum *einsum);

static const Node *pass_gather(Graph *graph, const Einsum *einsum, int side) {
  const Labelled *x = &einsum->operands[side];
  const Node *gather = x->node, *rows = gather->operands[0];
  LabelList indexed = index_labels(gather, x->labels);
  Einsum inner = *einsum;
  inner.operands[side] = with_labels(rows, by_rows(labelled_labels(x), &indexed));
  if (!count_among(&indexed, einsum->result)) {
    inner.operands[1 - side] = scatter_like(graph, &einsum->operands[1 - side], &indexed, gather,
                                            rows->shape->extents[gather->axis]);
    return product_on_rows(graph, &inner);
  }
  LabelList gathered = indexed;
  for (int i = 0; i < einsum->result.count; i++)
    if (labels_find(&indexed, einsum->result.labels[i]) == NO_AXIS)
      labels_add(&gathered, einsum->result.labels[i]);
  inner.result = by_rows(gathered, &indexed);
  Labelled result = with_labels(
      graph_gather(graph, product_on_rows(graph, &inner), gather->operands[1], 0), gathered);
  return labelled_lead_with(graph, &result, &einsum->result).node;
}

// Each part of a concatenation gets a product of its own. Those are joined, or else summed.
static const Node *product_by_parts(Graph *graph, const Einsum *einsum, int side) {
  const Node *concat = einsum->operands[side].node;
  int label = (int)einsum->operands[side].labels[concat->axis];
  const Node **products = NEW_ARRAY(graph->arena, const Node *, concat->operand_count);
  for (int64_t i = 0, start = 0; i < concat->operand_count; i++) {
    int64_t extent = concat->operands[i]->shape->extents[concat->axis];
    Einsum part = *einsum;
    part.operands[side].node = concat->operands[i];
    part.operands[1 - side] = slice_along(graph, einsum->operands[1 - side], label, start, extent);
    products[i] = product_on_rows(graph, &part);
    start += extent;
  }
  int axis = labels_find(&einsum->result, label);
  if (axis != NO_AXIS) return graph_concat(graph, products, concat->operand_count, axis);
  for (int i = 1; i < concat->operand_count; i++)
    products[0] = graph_binary(graph, OP_ADD, products[0], products[i]);
  return products[0];
}

static const Node *product_on_rows(Graph *graph, const Einsum *einsum) {
  for (int side = 0; side < 2; side++) {
    const Node *x = einsum->operands[side].node;
    if (can_pass_gather(einsum, side, x)) return pass_gather(graph, einsum, side);
    for (int i = 0; x->op == OP_CONCAT && i < x->operand_count; i++)
      if (can_pass_gather(einsum, side, x->operands[i]))
        return product_by_parts(graph, einsum, side);
  }
  return build(graph, einsum);
}

// A plan fuses a sum over the batch only with a product right under it.
static const Node *batch_sum_by_parts(Graph *graph, const Node *concat) {
  const Node **sums = NEW_ARRAY(graph->arena, const Node *, concat->operand_count);
  for (int i = 0; i < concat->operand_count; i++)
    sums[i] = graph_batch_sum(graph, concat->operands[i]);
  return graph_concat(graph, sums, concat->operand_count, concat->axis);
}

// ---- Scatters of products ----

static bool is_box_of_product(const Node *node) {
  if (node->op != OP_VIEW || node->operands[0]->op != OP_CONTRACT) return false;
  const Shape *source = node->operands[0]->shape;
  bool is_box =
      node->shape->rank == source->rank && view_is_inside(node->view, node->shape, source);
  for (int axis = 0; is_box && axis < source->rank; axis++)
    is_box = node->view->source_axis[axis] == axis && node->view->stride[axis] == 1;
  return is_box;
}

static const Node *product_of_slices(Graph *graph, const Node *box) {
  Einsum einsum = einsum_of(box->operands[0]);
  for (int axis = 0; axis < box->shape->rank; axis++)
    for (int side = 0; side < 2; side++)
      einsum.operands[side] = slice_along(graph, einsum.operands[side], einsum.result.labels[axis],
                                          box->view->offset[axis], box->shape->extents[axis]);
  return build(graph, &einsum);
}

static const Node *scatter_before_product(Graph *graph, const Node *scatter, const Node *product) {
  Einsum einsum = einsum_of(product);
  LabelList indexed = index_labels(scatter, einsum.result.labels);
  for (int side = 0; side < 2; side++) {
    if (count_among(&indexed, labelled_labels(&einsum.operands[1 - side]))) continue;
    einsum.operands[side] = scatter_like(graph, &einsum.operands[side], &indexed, scatter,
                                         scatter->shape->extents[scatter->axis]);
    einsum.result = by_rows(einsum.result, &indexed);
    return build(graph, &einsum);
  }
  return NULL;
}

// A term that is the same for all indices, such as a bias, counts once for each.
static const Node *scatter_term(Graph *graph, const Node *scatter, const Node *term) {
  const Node *indices = scatter->operands[1];
  int axis = scatter->axis, rank = indices->shape->rank;
  bool is_uniform = term->op == OP_VIEW;
  for (int i = 0; is_uniform && i < rank; i++)
    is_uniform = term->view->source_axis[axis + i] == NO_AXIS;
  if (!is_uniform) return graph_rebuild(graph, scatter, (const Node *[]){term, indices});
  Shape one_row = *scatter->shape, column = {0};
  one_row.extents[axis] = 1;
  for (int i = axis; i < one_row.rank; i++)
    shape_append(&column, i == axis ? scatter->shape->extents[axis] : 1);
  for (int i = 0; i < rank; i++) term = graph_slice(graph, term, axis + i, 0, 1, 1, 0);
  const Node *ones = graph_constant(graph, TYPE_I32, indices->shape, 1);
  const Node *counts = graph_scatter(graph, ones, indices, 0, column.extents[0]);
  return graph_binary(graph, OP_MULTIPLY, graph_reshape(graph, term, &one_row),
                      graph_reshape(graph, graph_cast(graph, counts, TYPE_F32), &column));
}

// The scatter of these values, or NULL if that spares no product.
static const Node *scatter_first(Graph *graph, Table *usages, const Node *scatter,
                                 const Node *values, int sums) {
  if (usage_of(usages, values)->users > 1) return NULL;
  if (values->op == OP_CONTRACT) return scatter_before_product(graph, scatter, values);
  if (values->op != OP_ADD || sums == 0) return NULL;
  const Node *terms[2];
  for (int i = 0; i < 2; i++)
    terms[i] = scatter_first(graph, usages, scatter, values->operands[i], sums - 1);
  if (!terms[0] && !terms[1]) return NULL;
  for (int i = 0; i < 2; i++)
    if (!terms[i]) terms[i] = scatter_term(graph, scatter, values->operands[i]);
  return graph_binary(graph, OP_ADD, terms[0], terms[1]);
}

static const Node *move_product(Graph *graph, const Node *old, const Node *node, void *usages) {
  enum { MOST_SUMS = 4 };
  const Node *moved = NULL;
  if (node->op == OP_CONTRACT) {
    moved = product_on_rows(graph, (Einsum[]){einsum_of(node)});
  } else if (node->op == OP_BATCH_SUM && node->operands[0]->op == OP_CONCAT &&
             old->op == OP_BATCH_SUM && old->operands[0]->op == OP_CONTRACT) {
    moved = batch_sum_by_parts(graph, node->operands[0]);
  } else if (is_box_of_product(node) && usage_of(usages, node->operands[0])->has_scattered_slice) {
    moved = product_of_slices(graph, node);
  } else if (node->op == OP_SCATTER && has_many_indices(node, node)) {
    moved = scatter_first(graph, usages, node, node->operands[0], MOST_SUMS);
  }
  if (moved) node = moved;
  *usage_of(usages, node) = *usage_of(usages, old);
  return node;
}

void move_products_to_rows(Graph *graph, NodeList *roots, const Rewriting *rewriting) {
  (void)rewriting;
  Table usages = {.arena = graph->arena};
  NodeList nodes = graph_order(graph, roots->items, roots->count);
  bool has_indices = false;
  for (int i = 0; i < nodes.count; i++)
    has_indices |= nodes.items[i]->op == OP_GATHER || nodes.items[i]->op == OP_SCATTER;
  if (!has_indices) return;
  for (int i = 0; i < roots->count; i++) usage_of(&usages, roots->items[i])->users++;
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.items[i];
    for (int k = 0; k < node->operand_count; k++) usage_of(&usages, node->operands[k])->users++;
    if (node->op == OP_SCATTER && has_many_indices(node, node) &&
        is_box_of_product(node->operands[0]))
      usage_of(&usages, node->operands[0]->operands[0])->has_scattered_slice = true;
  }
  graph_rewrite(graph, roots->items, roots->count, move_product, &usages);
}

#include "ir/plan/layout.h"

#include "ir/graph/labelled.h"

Layout layout_dense(const Shape *shape) {
  Layout layout = {.size = 1};
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    layout.stride[axis] = layout.size;
    layout.size *= shape->extents[axis];
  }
  return layout;
}

Layout layout_in_panels(const Shape *shape, int64_t panel) {
  Shape one_panel = *shape;
  int64_t columns = shape->extents[shape->rank - 1];
  one_panel.extents[shape->rank - 1] = panel;
  Layout layout = layout_dense(&one_panel);
  layout.panel = panel;
  layout.panel_stride = layout.size;
  layout.size *= quotient_up(columns, panel);
  return layout;
}

// Adds a cache line to a stride that is a multiple of `lines` cache lines, against conflict misses.
static int64_t padded_stride(const Target *target, int64_t stride, NumberType type, int lines) {
  int64_t line = target->caches.line / number_size(type);
  return stride % (lines * line) ? stride : stride + line;
}

int64_t stride_between_copies(const Target *target, int64_t size, NumberType type) {
  int64_t line = target->caches.line / number_size(type);
  return padded_stride(target, round_up(size, line), type, 8);
}

// Loops walk the whole of the last axis but one, so its stride is padded soonest. Of the outer axes
// they touch only a few elements at a time, which seldom conflict.
Layout layout_padded(const Target *target, const Shape *shape, NumberType type) {
  Layout layout = {.size = 1};
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (shape->extents[axis] > 1)
      layout.size = padded_stride(target, layout.size, type, axis == shape->rank - 2 ? 8 : 32);
    layout.stride[axis] = layout.size;
    layout.size *= shape->extents[axis];
  }
  return layout;
}

bool layout_is_dense(const Layout *layout, const Shape *shape) {
  return !layout->panel && layout->packing.kind != PAIRS_ALONG_AXIS &&
         layout->size == shape_size(shape);
}

// Panels pay where a product reads a shared operand down its columns, a few columns at a time.
static void note_panels(SharedLayouts *layouts, const Node *contraction) {
  Einsum einsum = einsum_of(contraction);
  if (einsum.result.count == 0) return;
  for (int side = 0; side < 2; side++) {
    const Node *x = einsum.operands[side].node;
    int axis = labelled_axis(&einsum.operands[side], einsum.result.labels[einsum.result.count - 1]);
    if (x->batched || axis == NO_AXIS || operand_stride(x, axis) != 1) continue;
    if (x->op == OP_VIEW && x->view->offset[x->view->source_axis[axis]] % layouts->panel) continue;
    int64_t columns = x->shape->extents[axis];
    const Node *stored = x->op == OP_VIEW ? x->operands[0] : x;
    const Shape *shape = stored->shape;
    if (stored->op != OP_RESHAPE && shape->rank >= 2 && columns > layouts->panel &&
        shape->extents[shape->rank - 1] == columns)
      *table_place(&layouts->panelled, (const void *)&shape, sizeof shape) = layouts;
  }
}

SharedLayouts choose_shared_layouts(const Module *module, const Target *target) {
  Graph *graph = module->graph;
  SharedLayouts layouts = {.panelled.arena = graph->arena,
                           .panel = target->uses[USE_PANELS] ? target_panel(target) : 0};
  for (int i = 0; layouts.panel && i < module->entries.count; i++) {
    NodeList roots = entry_roots(graph->arena, &module->entries.items[i]);
    NodeList nodes = graph_order(graph, roots.items, roots.count);
    for (int n = 0; n < nodes.count; n++)
      if (nodes.items[n]->op == OP_CONTRACT) note_panels(&layouts, nodes.items[n]);
  }
  return layouts;
}

Layout shared_layout(const SharedLayouts *layouts, const Node *node) {
  bool panelled = node->type == TYPE_F32 &&
                  table_find(&layouts->panelled, (const void *)&node->shape, sizeof node->shape);
  return panelled ? layout_in_panels(node->shape, layouts->panel) : layout_dense(node->shape);
}

// Which buffer holds which value, and which values must reach a given buffer.
#include "ir/plan/planner.h"

Buffer *buffer_create(Planner *planner, const Node *node, Layout layout) {
  Buffer *buffer = NEW(planner->arena, Buffer);
  *buffer = (Buffer){.id = planner->buffer_count++,
                     .type = number_type_for(node->type, planner->target->precision.accumulate),
                     .shape = node->shape,
                     .batched = node->batched,
                     .node = node,
                     .layout = layout,
                     .stride = node->batched ? layout.size : 0};
  return buffer;
}

static Buffer *add_buffer(Planner *planner, const Node *node, Layout layout) {
  PUSH(planner->arena, planner->result->buffers, buffer_create(planner, node, layout));
  return planner->result->buffers.items[planner->result->buffers.count - 1];
}

// Neighbours along an even last axis are pairs in any layout.
static Packing packing_of(const Node *node) {
  Packing packing = node_packing(node);
  bool is_plain = packing.kind == PAIRS_ALONG_AXIS && packing.axis == node->shape->rank - 1 &&
                  node->shape->extents[packing.axis] % 2 == 0;
  return is_plain ? (Packing){0} : packing;
}

// `unit` is the type of what its strides count.
static Layout layout_for(const Planner *planner, const Node *node, Shape shape, NumberType unit) {
  Packing packing = packing_of(node);
  bool is_halved = packing.kind == PAIRS_ALONG_AXIS;
  if (is_halved) shape.extents[packing.axis] = (shape.extents[packing.axis] + 1) / 2;
  int64_t panel = node->batched ? 0 : shared_layout(&planner->layouts, node).panel;
  bool pads = node->batched && planner->target->uses[USE_PADDED_STRIDES] &&
              !planner->placements[node->id].reshaped;
  Layout layout = panel  ? layout_in_panels(&shape, panel)
                  : pads ? layout_padded(planner->target, &shape, unit)
                         : layout_dense(&shape);
  layout.packing = packing;
  if (is_halved) layout.size *= 2;
  return layout;
}

static void lay_out(const Planner *planner, Buffer *buffer) {
  const Target *target = planner->target;
  NumberType unit = packing_of(buffer->node).kind ? NUMBER_BF16X2 : buffer->type;
  buffer->layout = layout_for(planner, buffer->node, *buffer->shape, unit);
  buffer->stride = buffer->batched ? buffer->layout.size : 0;
  if (buffer->batched && target->uses[USE_PADDED_STRIDES] &&
      buffer_row_bytes(buffer) >= 4 * target->caches.line)
    buffer->stride = stride_between_copies(target, buffer->stride,
                                           buffer_pairs_rows(buffer) ? unit : buffer->type);
}

Buffer *new_buffer(Planner *planner, const Node *node) {
  Buffer *buffer = add_buffer(planner, node, (Layout){0});
  if (node_packing(node).kind) buffer->type = NUMBER_BF16;
  lay_out(planner, buffer);
  return buffer;
}

void settle_cut(const Planner *planner, Buffer *buffer, bool is_local) {
  Shape tile = *buffer->shape;
  tile.extents[buffer->cut.axis] /= tiles_of(buffer->cut);
  Packing packing = node_packing(buffer->node);
  bool parts_pairs = packing.kind == PAIRS_ALONG_AXIS && packing.axis == buffer->cut.axis &&
                     tile.extents[packing.axis] % 2;
  if (!is_local || parts_pairs) {
    buffer->cut.tiles = NULL;
    return;
  }
  buffer->shape = arena_copy(planner->arena, &tile, sizeof tile);
  lay_out(planner, buffer);
}

static Buffer *public_buffer(Planner *planner, const Node *node) {
  Buffer *buffer = add_buffer(planner, node, layout_dense(node->shape));
  buffer->is_public = true;
  return buffer;
}

static Buffer *constant_buffer(Planner *planner, const Node *node) {
  void **known = table_place(&planner->constants, &node->id, sizeof node->id);
  if (*known) return *known;
  Buffer *buffer = buffer_create(planner, node, layout_dense(node->shape));
  append_buffer(buffer, SPACE_CONSTANTS, &planner->plan->constant_bytes);
  PUSH(planner->arena, planner->plan->constants, buffer);
  return *known = buffer;
}

static Buffer *first_buffer_of(Planner *planner, const Node *node) {
  switch (node->op) {
  case OP_INPUT: return planner->result->columns[node->index] = public_buffer(planner, node);
  case OP_VARIABLE: return planner->plan->variables[node->index];
  case OP_LITERAL: return constant_buffer(planner, node);
  case OP_SCAN_FINAL: return buffer_of(planner, node->operands[0]->operands[node->scan.index]);
  default: return new_buffer(planner, node);
  }
}

Buffer *buffer_of(Planner *planner, const Node *node) {
  Placement *placement = &planner->placements[node->id];
  if (!placement->buffer) placement->buffer = first_buffer_of(planner, node);
  return placement->buffer;
}

static void add_sink(Planner *planner, const Node *value, Buffer *buffer, const Loop *region,
                     const Node *scan) {
  Sink sink = {.write = {.value = value, .buffer = buffer}, .region = region, .scan = scan};
  PUSH(planner->arena, planner->sinks, sink);
}

static void add_carry_sinks(Planner *planner, const Node *scan) {
  const Loop *loop = scan->scan.loop;
  for (int i = 0; i < scan_carry_count(scan); i++) {
    const Node *carry = scan->operands[i];
    const Node *next = scan_next(scan, i);
    Buffer *buffer = buffer_of(planner, carry);
    buffer->is_replaced = true;
    add_sink(planner, scan_first(scan, i), buffer, planner->enclosing[loop->id], scan);
    if (next != carry && planner->placements[next->id].buffer != buffer)
      add_sink(planner, next, buffer, loop, scan);
  }
}

static void place_stacks_on_carries(Planner *planner, const Node *scan) {
  for (int i = 0; i < scan_carry_count(scan); i++) {
    const Node *next = scan_next(scan, i);
    if (next->op == OP_SCAN_STACK && next->scan.loop->stacks_in_place)
      planner->placements[next->id].buffer = buffer_of(planner, scan->operands[i]);
  }
}

// A loop stands inside the innermost one that changes its results.
static void find_enclosing_loops(Planner *planner) {
  for (int i = 0; i < planner->nodes.count; i++) {
    const Node *node = planner->nodes.items[i];
    if (node->op != OP_SCAN && node->op != OP_SCAN_STACK) continue;
    const Node *scan = node->op == OP_SCAN ? node : node->operands[0];
    if (node->inside) planner->enclosing[scan->scan.loop->id] = node->inside;
  }
}

// True if each axis of the reshape lies within one of its operand, whose strides then do not
// matter.
static bool only_splits(const Node *reshape) {
  const Shape *source = reshape->operands[0]->shape;
  int64_t elements = 1;
  int64_t source_elements = 1;
  for (int axis = 0, next = 0; next < source->rank; next++) {
    source_elements *= source->extents[next];
    while (elements < source_elements) elements *= reshape->shape->extents[axis++];
    if (elements != source_elements) return false;
  }
  return true;
}

void find_sinks(Planner *planner) {
  find_enclosing_loops(planner);
  for (int i = 0; i < planner->nodes.count; i++)
    if (planner->nodes.items[i]->op == OP_RESHAPE && !only_splits(planner->nodes.items[i]))
      planner->placements[planner->nodes.items[i]->operands[0]->id].reshaped = true;
  for (int i = 0; i < planner->nodes.count; i++)
    if (planner->nodes.items[i]->op == OP_SCAN)
      place_stacks_on_carries(planner, planner->nodes.items[i]);
  for (int i = 0; i < planner->nodes.count; i++) {
    const Node *node = planner->nodes.items[i];
    if (node->op == OP_SCAN) add_carry_sinks(planner, node);
    if (node->op != OP_SCAN_STACK) continue;
    const Node *scan = node->operands[0];
    add_sink(planner, node->operands[1], buffer_of(planner, node), scan->scan.loop, scan);
    planner->sinks.items[planner->sinks.count - 1].write.stacked = scan->scan.loop;
  }
  const Entry *entry = planner->entry;
  for (int i = 0; i < entry->assignments.count; i++) {
    Assignment assignment = entry->assignments.items[i];
    Buffer *variable = planner->plan->variables[assignment.variable];
    if (assignment.value != variable->node)
      add_sink(planner, assignment.value, variable, NULL, NULL);
  }
  for (int i = 0; i < entry->outputs.count; i++) {
    const Node *value = entry->outputs.items[i].value;
    planner->result->outputs[i] = public_buffer(planner, value);
    add_sink(planner, value, planner->result->outputs[i], NULL, NULL);
  }
}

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

Buffer *new_buffer(Planner *planner, const Node *node) {
  if (!node->batched) return add_buffer(planner, node, shared_layout(&planner->layouts, node));
  const Target *target = planner->target;
  bool is_sum = node->op == OP_SCATTER || node->op == OP_SCAN_CARRY || node->op == OP_REDUCE;
  NumberType type = number_type_for(node->type, is_sum ? target->precision.accumulate
                                                       : target->precision.storage);
  bool pads = target->uses[USE_PADDED_STRIDES];
  bool dense = !pads || planner->placements[node->id].reshaped;
  Buffer *buffer = add_buffer(
      planner, node, dense ? layout_dense(node->shape) : layout_padded(target, node->shape, type));
  buffer->type = type;
  if (pads && buffer_row_bytes(buffer) >= 4 * target->caches.line)
    buffer->stride = stride_between_copies(target, buffer->stride, type);
  return buffer;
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
    if (next != carry) add_sink(planner, next, buffer, loop, scan);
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

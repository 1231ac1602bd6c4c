// Chooses between storing and recomputing. A value that is not stored is computed inside whatever
// uses it, so one is stored if it would be computed more than once, or inside a matmul's inner
// loop.
#include "ir/plan/planner.h"

#include <stdlib.h>

enum { DEEPEST_INLINING = 48, MOST_RECOMPUTED = 3 };

// What the users of a value ask of it.
typedef struct {
  int uses;
  bool repeated;   // some element is read several times
  bool multiplied; // it is a product's operand
  bool unmixed;    // it is computed from a MIX, which cannot be fused into one of its users
  bool batch_summed;
  int depth;
  int recomputed; // operations above it that several users each do for themselves
} Demand;

// Whether the view reaches some element of its source from several of its own.
static bool view_overlaps(const View *view, const Shape *shape) {
  for (int i = 0; i < shape->rank; i++) {
    if (view->source_axis[i] == NO_AXIS) {
      if (shape->extents[i] > 1) return true;
      continue;
    }
    int64_t reach = 0; // of the finer axes along the same source axis
    for (int j = 0; j < shape->rank; j++)
      if (j != i && view->source_axis[j] == view->source_axis[i] &&
          llabs(view->stride[j]) <= llabs(view->stride[i]))
        reach += llabs(view->stride[j]) * (shape->extents[j] - 1);
    if (reach >= llabs(view->stride[i])) return true;
  }
  return false;
}

static bool has_windows(const Node *node) {
  for (int i = 0; i < node->shape->rank; i++)
    for (int j = 0; j < i; j++)
      if (node->view->source_axis[i] != NO_AXIS &&
          node->view->source_axis[i] == node->view->source_axis[j])
        return true;
  return false;
}

bool is_reduction_root(const Node *node) {
  return node->op == OP_CONTRACT || node->op == OP_REDUCE || node->op == OP_BATCH_SUM ||
         node->op == OP_SCATTER ||
         (node->op == OP_FOLD && view_overlaps(node->view, node->operands[0]->shape));
}

bool is_in_memory(const Node *node) {
  return node->op == OP_INPUT || node->op == OP_VARIABLE || node->op == OP_LITERAL ||
         node->op == OP_SCAN_CARRY || node->op == OP_SCAN_FINAL || node->op == OP_SCAN_STACK;
}

// A loop's position, or a number that a table holds for it.
static bool is_loop_position(const Node *node) {
  bool is_looked_up = node->op == OP_GATHER && node->operands[0]->op == OP_LITERAL;
  return (is_looked_up ? node->operands[1] : node)->op == OP_SCAN_INDEX && node->shape->rank == 0;
}

// True if the node only changes which address is read, and keeps addresses affine.
static bool is_addressing(const Node *node) {
  switch (node->op) {
  case OP_VIEW: return true;
  case OP_RESHAPE: return node->operands[0]->op != OP_VIEW;
  case OP_GATHER: return is_loop_position(node->operands[1]);
  default: return op_is_leaf(node->op);
  }
}

// A MIX is cheap only when its kernel's axes are unrolled along it. So it is fused with the views
// and reshapes of its result, and then with elementwise work, but no further, and not past a value
// that has several users.
typedef enum { NO_MIX, MIX_ARRANGED, MIX_MAPPED, MIX_SHARED } MixBelow;

static bool carries_mix(const Node *node, MixBelow below) {
  if (op_is_elementwise(node->op)) return below != MIX_SHARED;
  return below == MIX_ARRANGED && (node->op == OP_MIX || node->op == OP_RESHAPE ||
                                   (node->op == OP_VIEW && !has_windows(node)));
}

static MixBelow mix_below(const Node *node, const MixBelow *mixes) {
  if (node->op == OP_MIX) return MIX_ARRANGED;
  for (int i = 0; i < node->operand_count && node->op != OP_COPY; i++) {
    MixBelow below = mixes[node->operands[i]->id];
    if (below && carries_mix(node, below))
      return op_is_elementwise(node->op) ? MIX_MAPPED : MIX_ARRANGED;
  }
  return NO_MIX;
}

static const MixBelow *find_mixes(const Planner *planner, int node_count) {
  MixBelow *mixes = NEW_ARRAY(planner->arena, MixBelow, node_count);
  int *users = NEW_ARRAY(planner->arena, int, node_count);
  for (int i = 0; i < planner->nodes.count; i++)
    for (int k = 0; k < planner->nodes.items[i]->operand_count; k++)
      users[planner->nodes.items[i]->operands[k]->id]++;
  for (int i = 0; i < planner->nodes.count; i++) {
    const Node *node = planner->nodes.items[i];
    MixBelow below = mix_below(node, mixes);
    mixes[node->id] = below && users[node->id] > 1 ? MIX_SHARED : below;
  }
  return mixes;
}

static bool is_summing(const Node *node) {
  return node->op == OP_CONTRACT || node->op == OP_SCATTER ||
         (node->op == OP_REDUCE && node->reduce.kind == REDUCE_SUM);
}

static bool is_small_beside(const Node *operand) {
  return operand->op == OP_CONSTANT ||
         (operand->op == OP_VIEW &&
          4 * shape_size(operand->operands[0]->shape) <= shape_size(operand->shape));
}

// Whether the node is one instruction on one large value. Its users then recompute it from that
// value, which is often stored anyway.
static bool is_cheap_to_repeat(const Node *node, const Demand *demand) {
  if (!op_is_elementwise(node->op) || op_cost(node->op) > 1 || node->type != TYPE_F32 ||
      demand->recomputed >= MOST_RECOMPUTED)
    return false;
  int large = 0;
  for (int i = 0; i < node->operand_count; i++) large += !is_small_beside(node->operands[i]);
  return large == 1 && !node->inside && node->shape->rank > 0;
}

// Such as a causal mask, which takes fewer instructions to compute than to load.
static bool compares_positions(const Node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    const Node *x = node->operands[i];
    while (!op_is_leaf(x->op) && is_addressing(x)) x = x->operands[0];
    if (x->op != OP_IOTA) return false;
  }
  return op_is_comparison(node->op);
}

static bool must_store(const Node *node, const Demand *demand) {
  if (is_reduction_root(node) || node->op == OP_COPY || demand->unmixed) return true;
  if (op_is_leaf(node->op)) return false;
  if (demand->depth > DEEPEST_INLINING) return true;
  if (is_addressing(node) || compares_positions(node)) return false;
  return demand->repeated || demand->multiplied ||
         (demand->uses > 1 && !is_cheap_to_repeat(node, demand));
}

static void ask(Demand *demand, const Demand *by, const Node *value, bool batched,
                const Loop *region) {
  demand->uses += by->uses;
  demand->repeated |= by->repeated || batched != value->batched || region != value->inside;
  demand->multiplied |= by->multiplied;
  demand->unmixed |= by->unmixed;
  demand->batch_summed |= by->batch_summed;
  if (by->recomputed > demand->recomputed) demand->recomputed = by->recomputed;
  if (by->depth >= demand->depth) demand->depth = by->depth + 1;
}

static void ask_operands(const Node *node, Demand by, bool stored, const MixBelow *mixes,
                         Demand *demands) {
  if (stored) by = (Demand){.uses = 1};
  if (!stored && !is_addressing(node))
    by = (Demand){.uses = by.uses, .depth = by.depth, .recomputed = by.recomputed + (by.uses > 1)};
  by.multiplied |= node->op == OP_CONTRACT;
  by.batch_summed = node->op == OP_BATCH_SUM;
  by.repeated |= node->op == OP_VIEW && view_overlaps(node->view, node->shape);
  for (int i = 0; i < node->operand_count; i++) {
    const Node *operand = node->operands[i];
    if (op_is_elementwise(node->op) && i > 0 && operand == node->operands[i - 1]) continue;
    Demand of_operand = by;
    of_operand.unmixed = mixes[operand->id] && !carries_mix(node, mixes[operand->id]);
    // An index is read for every element that it moves, and a gather reads elements at will.
    of_operand.repeated |= node->op == OP_GATHER || (node->op == OP_SCATTER && i == 1);
    ask(&demands[operand->id], &of_operand, operand, node->batched || by.batch_summed,
        node->inside);
  }
}

void choose_stored(Planner *planner) {
  int node_count = planner->plan->module->graph->node_count;
  Demand *demands = NEW_ARRAY(planner->arena, Demand, node_count);
  const MixBelow *mixes = find_mixes(planner, node_count);
  for (int i = 0; i < planner->sinks.count; i++) {
    const Sink *sink = &planner->sinks.items[i];
    ask(&demands[sink->write.value->id], &(Demand){.uses = 1}, sink->write.value,
        sink->write.buffer->batched, sink->region);
  }
  for (int i = planner->nodes.count - 1; i >= 0; i--) {
    const Node *node = planner->nodes.items[i];
    if (node->op == OP_SCAN || is_in_memory(node)) continue; // sinks stand for a scan's operands
    const Demand *demand = &demands[node->id];
    Placement *placement = &planner->placements[node->id];
    placement->users = demand->uses;
    if (demand->uses == 0) continue;
    placement->absorbed = is_summing(node) && demand->batch_summed && demand->uses == 1;
    placement->stored = !placement->absorbed && must_store(node, demand);
    ask_operands(node, *demand, placement->stored, mixes, demands);
  }
}

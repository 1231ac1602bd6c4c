#include "ir/plan/tracing.h"

#include "ir/graph/labelled.h"

AxisTracer tracer_create(const Planner *planner) {
  int nodes = planner->plan->module->graph->node_count;
  return (AxisTracer){NEW_ARRAY(planner->arena, int, nodes),
                      .visits = NEW_ARRAY(planner->arena, int, nodes)};
}

static void follow(AxisTracer *tracer, const Group *group, const Node *node, int axis) {
  if (tracer->visits[node->id] == tracer->visit) {
    if (tracer->axes[node->id] == axis || tracer->axes[node->id] == CROSSED_AXIS) return;
    axis = CROSSED_AXIS;
  }
  tracer->visits[node->id] = tracer->visit;
  tracer->axes[node->id] = axis;
  for (int i = 0; i < group->reads.count; i++)
    if (group->reads.items[i].value == node) return;
  for (int side = 0; side < node->operand_count; side++)
    follow(tracer, group, node->operands[side], operand_axis(node, side, axis, tracer->tiles));
}

static void follow_group(AxisTracer *tracer, const Group *group, int axis) {
  tracer->visit++;
  for (int i = 0; group->batched && i < group->writes.count; i++)
    follow(tracer, group, group->writes.items[i].value, axis);
  if (group->batched) return;
  follow(tracer, group, group->core->operands[0], axis);
  if (group->core->op != OP_CONTRACT) return;
  Einsum einsum = einsum_of(group->core);
  follow(tracer, group, group->core->operands[1],
         labelled_axis(&einsum.operands[1], einsum.operands[0].labels[axis]));
}

int trace_axis(AxisTracer *tracer, const Group *group, int axis, int64_t tiles,
               const Buffer *buffer) {
  tracer->tiles = tiles;
  const AccessList *reads = &group->reads;
  for (int i = 0; i < reads->count; i++) {
    if (reads->items[i].buffer != buffer) continue;
    follow_group(tracer, group, axis);
    int id = reads->items[i].value->id;
    return tracer->visits[id] == tracer->visit ? tracer->axes[id] : CROSSED_AXIS;
  }
  return UNREAD;
}

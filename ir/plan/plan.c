#include "ir/plan/planner.h"

static void plan_entry(Planner *planner, int index) {
  const Module *module = planner->plan->module;
  Arena *arena = planner->arena;
  planner->entry = &module->entries.items[index];
  planner->result = &planner->plan->entries[index];
  planner->sinks.count = planner->jobs.count = 0;
  NodeList roots = entry_roots(arena, planner->entry);
  planner->nodes = graph_order(module->graph, roots.items, roots.count);
  planner->placements = NEW_ARRAY(arena, Placement, module->graph->node_count);
  planner->enclosing = NEW_ARRAY(arena, const Loop *, module->graph->loop_count + 1);
  planner->result->columns = NEW_ARRAY(arena, Buffer *, module->columns.count);
  planner->result->outputs = NEW_ARRAY(arena, Buffer *, planner->entry->outputs.count);

  find_sinks(planner);
  choose_stored(planner);
  fuse_into_jobs(planner);
  order_jobs(planner);
  join_row_kernels(planner);
  prepare_crews(planner);
  place_buffers(planner);
  choose_replicated(planner);
  choose_fetches(planner);
}

const Plan *plan_module(const Module *module, const Target *target) {
  Arena *arena = module->graph->arena;
  Plan *plan = NEW(arena, Plan);
  *plan = (Plan){target, module, NEW_ARRAY(arena, Buffer *, module->variables.count),
                 .entries = NEW_ARRAY(arena, EntryPlan, module->entries.count)};
  Planner planner = {arena, target, choose_shared_layouts(module, target), plan,
                     .constants.arena = arena};
  for (int i = 0; i < module->variables.count; i++) {
    const Node *node = module->variables.items[i].node;
    plan->variables[i] = buffer_create(&planner, node, shared_layout(&planner.layouts, node));
    plan->variables[i]->is_replaced = true;
    append_buffer(plan->variables[i], SPACE_VARIABLES, &plan->variable_bytes);
  }
  for (int i = 0; i < module->entries.count; i++) plan_entry(&planner, i);
  name_kernels(plan);
  return plan;
}

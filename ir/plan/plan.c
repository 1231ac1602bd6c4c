#include "ir/plan/planner.h"

#include "ir/rewrite/rewrite.h"

static void plan_entry(Planner *planner) {
  const Module *module = planner->plan->module;
  Arena *arena = planner->arena;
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
  place_buffers(planner);
  choose_replicated(planner);
}

const Plan *plan_module(const Module *module, const Tuning *tuning) {
  Arena *arena = module->graph->arena;
  Plan *plan = NEW(arena, Plan);
  plan->module = module = rewrite_module(module, tuning);
  plan->variables = NEW_ARRAY(arena, Buffer *, module->variables.count);
  plan->entries = NEW_ARRAY(arena, EntryPlan, module->entries.count);

  SharedLayouts layouts = choose_shared_layouts(module, tuning);
  int buffer_count = 0;
  for (int i = 0; i < module->variables.count; i++) {
    const Node *node = module->variables.items[i].node;
    Buffer *buffer = plan->variables[i] = NEW(arena, Buffer);
    *buffer = (Buffer){.id = buffer_count++,
                       .node = node,
                       .layout = shared_layout(&layouts, node),
                       .is_replaced = true};
    append_buffer(buffer, SPACE_VARIABLES, &plan->variable_bytes);
  }
  Table constants = {.arena = arena};
  for (int i = 0; i < module->entries.count; i++)
    plan_entry(&(Planner){.arena = arena,
                          .tuning = tuning,
                          .layouts = &layouts,
                          .plan = plan,
                          .result = &plan->entries[i],
                          .constants = &constants,
                          .buffer_count = &buffer_count,
                          .entry = &module->entries.items[i]});
  return plan;
}

const void *plan_constants(const Plan *plan, size_t slack) {
  char *bytes = arena_allocate(plan->module->graph->arena, (size_t)plan->constant_bytes + slack, 1);
  for (int i = 0; i < plan->constants.count; i++) {
    const Buffer *buffer = plan->constants.items[i];
    const Node *node = buffer->node;
    void *values = bytes + buffer->offset;
    for (int64_t element = 0; element < buffer->layout.size; element++) {
      double number = node->numbers[element];
      switch (node->type) {
      case TYPE_F32: ((float *)values)[element] = (float)number; break;
      case TYPE_I32: ((int32_t *)values)[element] = (int32_t)number; break;
      case TYPE_U8:
      case TYPE_BOOL: ((uint8_t *)values)[element] = (uint8_t)number; break;
      }
    }
  }
  return bytes;
}

#include "codegen/gpu/launches/packer.h"

enum { MOST_ROWS = 1 << 20 };

// As many as keep every position within 32 bits, unless the model's own batch is larger still.
static int64_t choose_most_rows(const Plan *plan) {
  int64_t rows = MOST_ROWS;
  for (int entry = 0; entry < plan->module->entries.count; entry++)
    for (int i = 0; i < plan->entries[entry].buffers.count; i++)
      while (rows * plan->entries[entry].buffers.items[i]->stride > 1 << 30) rows /= 2;
  return rows >= 2 * plan->module->usual_rows ? rows : 4 * plan->module->usual_rows;
}

GpuPlan *pack_launches(const Plan *plan) {
  Arena *arena = plan->module->graph->arena;
  int count = plan->module->entries.count;
  GpuPlan *result = NEW(arena, GpuPlan);
  *result =
      (GpuPlan){plan, NEW_ARRAY(arena, LaunchList, count), .most_rows = choose_most_rows(plan)};
  for (int i = 0; i < count; i++) {
    EntryPlan *entry = &plan->entries[i];
    bool is_minor = module_entry(plan->module, ENTRY_TRAIN)->name &&
                    !(plan->module->entries.items[i].flags & ENTRY_ADVANCES_STEP);
    Packer packer = {arena, plan, entry, result->most_rows, is_minor, {.arena = arena}};
    LaunchList *launches = &result->entries[i];
    *launches = group_jobs(&packer, list_jobs(&packer, entry->steps.items, entry->steps.count));
    schedule_launches(&packer, launches);
    place_again(&packer, launches);
    if (plan->target->uses[USE_BRANCHES]) choose_branches(&packer, launches);
  }
  return result;
}

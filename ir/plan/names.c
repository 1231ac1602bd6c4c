// Gives each kernel of a plan a name of its own. Kernels of one layer and phase are numbered in the
// order in which they run, as in "loss.forward#2". Outside the entry that `bench` times, the
// entry's name stands in front, as in "evaluate:dense.forward".
#include "ir/plan/planner.h"

#include <ctype.h>
#include <string.h>

typedef struct {
  int count, named;
} Namesakes;

static Namesakes *namesakes_of(Table *all, const char *name) {
  void **place = table_place(all, name, strlen(name));
  return *place = *place ? *place : NEW(all->arena, Namesakes);
}

void name_kernels(const Plan *plan) {
  const Module *module = plan->module;
  Arena *arena = module->graph->arena;
  const char *timed = module_entry(module, ENTRY_TRAIN)->name ? ENTRY_TRAIN : ENTRY_PREDICT;
  Table all = {.arena = arena};
  LIST(Group *) groups = {0};
  for (int i = 0; i < module->entries.count; i++) {
    const char *entry = module->entries.items[i].name;
    for (int k = 0; k < plan->entries[i].steps.count; k++) {
      Group *group = (Group *)plan->entries[i].steps.items[k].group;
      if (!group) continue;
      if (strcmp(entry, timed) != 0) group->name = arena_format(arena, "%s:%s", entry, group->name);
      namesakes_of(&all, group->name)->count++;
      PUSH(arena, groups, group);
    }
  }
  for (int i = 0; i < groups.count; i++) {
    Group *group = groups.items[i];
    Namesakes *namesakes = namesakes_of(&all, group->name);
    if (namesakes->count > 1)
      group->name = arena_format(arena, "%s#%d", group->name, ++namesakes->named);
  }
}

const char *printable_name(Arena *arena, const char *name) {
  char *copy = arena_format(arena, "%s", name);
  for (char *c = copy; *c; c++)
    if (iscntrl((unsigned char)*c)) *c = '?';
  return copy;
}

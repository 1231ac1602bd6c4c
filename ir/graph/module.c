#include "ir/graph/module.h"

#include <string.h>

NodeList entry_roots(Arena *arena, const Entry *entry) {
  NodeList roots = {0};
  for (int i = 0; i < entry->assignments.count; i++) {
    PUSH(arena, roots, entry->assignments.items[i].value);
  }
  for (int i = 0; i < entry->outputs.count; i++) PUSH(arena, roots, entry->outputs.items[i].value);
  return roots;
}

Entry entry_with_roots(Arena *arena, const Entry *entry, const Node *const *roots) {
  Entry copy = {.name = entry->name, .flags = entry->flags};
  for (int i = 0; i < entry->assignments.count; i++) {
    PUSH(arena, copy.assignments, (Assignment){entry->assignments.items[i].variable, *roots++});
  }
  for (int i = 0; i < entry->outputs.count; i++) {
    PUSH(arena, copy.outputs, entry->outputs.items[i]);
    copy.outputs.items[i].value = *roots++;
  }
  return copy;
}

void module_add_entry(Module *module, const char *name, unsigned flags, Entry entry) {
  entry.name = name;
  entry.flags = flags;
  if (entry.assignments.count || entry.outputs.count)
    PUSH(module->graph->arena, module->entries, entry);
}

const Entry *module_entry(const Module *module, const char *name) {
  static const Entry NONE = {0};
  for (int i = 0; i < module->entries.count; i++)
    if (strcmp(module->entries.items[i].name, name) == 0) return &module->entries.items[i];
  return &NONE;
}

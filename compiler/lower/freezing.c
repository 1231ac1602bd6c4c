// What a stage leaves as it is: the layers whose params no optimizer takes, and the states that
// `frozen_statistics` names.
#include "compiler/lower/lowering.h"

#include <string.h>

// Of the params in a scope, at any depth.
typedef struct {
  bool is_taken;
} ScopeUse;

// The length of the path of the scope around the first `length` bytes of a name.
static size_t scope_around(const char *name, size_t length) {
  for (length -= length > 0; length && name[length - 1] != '/';) length--;
  return length;
}

static bool is_taken(const Lowering *lowering, int weight) {
  for (int i = 0; i < lowering->optimizers.count; i++)
    if (optimizer_takes(&lowering->optimizers.items[i], weight)) return true;
  return false;
}

int64_t count_taken(const Lowering *lowering) {
  int64_t count = 0;
  for (int i = 0; i < lowering->evaluator->weights.count; i++) {
    if (!is_taken(lowering, i)) continue;
    lowering->evaluator->weights.items[i]->is_taken = true;
    count += shape_size(lowering->module->variables.items[i].node->shape);
  }
  return count;
}

static Table uses_of_scopes(const Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  Table uses = {.arena = evaluator->arena};
  for (int i = 0; i < evaluator->weights.count; i++) {
    const char *name = lowering->module->variables.items[i].name;
    for (size_t length = strlen(name); evaluator->weights.items[i]->is_trained && length;) {
      length = scope_around(name, length);
      void **use = table_place(&uses, name, length);
      if (!*use) *use = NEW(evaluator->arena, ScopeUse);
      ((ScopeUse *)*use)->is_taken |= is_taken(lowering, i);
    }
  }
  return uses;
}

// A layer without params goes with the nearest around it that has some.
static bool is_frozen(const Table *uses, const char *name) {
  for (size_t length = strlen(name); length;) {
    length = scope_around(name, length);
    const ScopeUse *use = table_find(uses, name, length);
    if (use) return !use->is_taken;
  }
  return false;
}

void freeze_for_stage(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  SkipList held =
      to_patterns(evaluator, train_key(evaluator, "frozen_statistics"), "frozen_statistics");
  Table uses = uses_of_scopes(lowering);
  for (int i = 0; i < evaluator->weights.count; i++) {
    Weight *weight = evaluator->weights.items[i];
    const Variable *variable = variable_of(evaluator, weight);
    const char *name = variable->name;
    weight->is_held = variable->role == ROLE_STATE && weights_skip(held, name);
    if (!is_weight_role(variable->role) || !(weight->is_held || is_frozen(&uses, name))) continue;
    void **place = table_place(&evaluator->freezings, name, scope_around(name, strlen(name)));
    Freezing *freezing = *place = *place ? *place : NEW(evaluator->arena, Freezing);
    freezing->is_frozen = is_frozen(&uses, name);
    freezing->holds_statistics |= weight->is_held;
  }
}

void thaw(Evaluator *evaluator) {
  evaluator->freezings = (Table){.arena = evaluator->arena};
  for (int i = 0; i < evaluator->weights.count; i++) evaluator->weights.items[i]->is_held = false;
}

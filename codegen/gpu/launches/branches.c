// Launches that do not depend on each other go to different streams, and so become branches of the
// graph. A weight's gradient can then fill the GPU while small kernels go on down the layers.
#include "codegen/gpu/launches/packer.h"

// The calls of cuBLAS share a workspace.
static bool may_call_library(const Launch *launch) {
  return launch->loop || library_call(launch);
}

bool are_tied(const Launch *a, const Launch *b, bool are_placed) {
  for (int i = 0; i < a->arguments.count; i++) {
    for (int k = 0; k < b->arguments.count; k++) {
      const KernelArgument *x = &a->arguments.items[i], *y = &b->arguments.items[k];
      if ((x->array->written || y->array->written) &&
          (are_placed ? buffers_overlap(x->buffer, y->buffer) : x->buffer == y->buffer))
        return true;
    }
  }
  return may_call_library(a) && may_call_library(b);
}

// For each branch, how many of the list's first launches hold all of its own that have finished.
typedef struct {
  int of[TFCC_BRANCHES];
} Finished;

// The first branch that ends in something that it needs, or else the one that has been idle
// longest.
static int choose_branch(const Launch *launch, const Launch *const *ends) {
  int idlest = 0;
  for (int branch = 0; branch < TFCC_BRANCHES; branch++) {
    if (ends[branch] && are_tied(ends[branch], launch, true)) return branch;
    if (ends[idlest] && (!ends[branch] || ends[branch]->position < ends[idlest]->position))
      idlest = branch;
  }
  return idlest;
}

void choose_branches(const Packer *packer, const LaunchList *launches) {
  Finished *after = NEW_ARRAY(packer->arena, Finished, launches->count + 1); // by launch
  const Launch *ends[TFCC_BRANCHES] = {0};
  for (int i = 0; i < launches->count; i++) {
    Launch *launch = launches->items[i];
    int own = launch->branch = choose_branch(launch, ends);
    if (ends[own]) after[i] = after[ends[own]->position];
    for (int k = i - 1; k >= 0; k--) {
      const Launch *other = launches->items[k];
      if (k < after[i].of[other->branch] || !are_tied(other, launch, true)) continue;
      launch->after[other->branch] = other;
      for (int branch = 0; branch < TFCC_BRANCHES; branch++)
        if (after[k].of[branch] > after[i].of[branch]) after[i].of[branch] = after[k].of[branch];
    }
    after[i].of[own] = i + 1;
    ends[own] = launch;
  }
}

// Where the time of a step goes.
#pragma once

#include "runtime/engine/engine.h"

typedef struct {
  KernelTime *kernels; // for one step, in the order in which they run
  int count;
  double seconds, flops; // of them all
} Profile;

// Each kernel's best time in `runs` runs of a pass of one batch. On a shared node, a mean would
// show mostly which kernel the system happened to interrupt.
bool profile_take(Profile *profile, Engine *engine, const Pass *step, int64_t runs, Error *error);
void profile_sort(Profile *profile); // the slowest first
void profile_free(Profile *profile); // takes a zeroed one

// Of a kernel's name, as "dense" in "dense.forward#2".
static inline size_t layer_length(const char *name) {
  const char *phase = strrchr(name, '.');
  return phase ? (size_t)(phase - name) : strlen(name);
}

static inline double gigaflops(double flops, double seconds) {
  return seconds > 0 ? flops / seconds * 1e-9 : 0;
}

#include "runtime/engine/profile.h"

#include "runtime/support/heap.h"

#include <stdlib.h>

// Kernels are matched from the end, because the first run may begin with some that the later ones
// need not repeat. Those are left out.
static void add_run(Profile *profile, const KernelTime *times, int count) {
  if (!profile->kernels) {
    profile->kernels =
        memcpy(heap_zeroed((size_t)count, sizeof *times), times, (size_t)count * sizeof *times);
    profile->count = count;
  }
  if (count < profile->count) {
    memmove(profile->kernels, profile->kernels + profile->count - count,
            (size_t)count * sizeof *times);
    profile->count = count;
  }
  times += count - profile->count;
  for (int i = 0; i < profile->count; i++)
    if (times[i].seconds < profile->kernels[i].seconds) profile->kernels[i] = times[i];
}

bool profile_take(Profile *profile, Engine *engine, const Pass *step, int64_t runs, Error *error) {
  *profile = (Profile){0};
  for (int64_t run = 0; run < runs; run++) {
    const KernelTime *times = NULL;
    int count = 0;
    if (!engine->device->profile(engine->device, step, &times, &count, error)) return false;
    add_run(profile, times, count);
  }
  for (int i = 0; i < profile->count; i++) {
    profile->seconds += profile->kernels[i].seconds;
    profile->flops += profile->kernels[i].flops;
  }
  return true;
}

static int by_falling_time(const void *a, const void *b) {
  double first = ((const KernelTime *)a)->seconds, second = ((const KernelTime *)b)->seconds;
  return (first < second) - (first > second);
}

void profile_sort(Profile *profile) {
  if (profile->count)
    qsort(profile->kernels, (size_t)profile->count, sizeof *profile->kernels, by_falling_time);
}

void profile_free(Profile *profile) {
  free(profile->kernels);
  *profile = (Profile){0};
}

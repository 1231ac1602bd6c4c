#include "runtime/device/cpu/peak.h"

#include "runtime/device/cpu/team.h"
#include "runtime/support/clock.h"
#include "runtime/support/cores.h"

#include <math.h>

enum { TRIES = 30, FLOPS_PER_TRY = 50000000 };

static int count_calls(const TfccKernel *kernel) {
  return (int)ceil(FLOPS_PER_TRY / kernel->flops);
}

static void keep_busy(void *context, int member) {
  (void)member;
  const TfccKernel *kernel = context;
  _Alignas(256) char zeros[TFCC_PEAK_BYTES + TFCC_SLACK_BYTES] = {0};
  for (int i = count_calls(kernel); i > 0; i--)
    kernel->function(&(TfccCall){.end_task = 1}, (void *[]){zeros});
}

double processor_peak(const TfccTarget *target, int threads) {
  int cores = cores_available();
  if (threads > cores) threads = cores;
  Team *team = team_create(threads, cores);
  if (!team) return 0;
  threads = team_resize(team, threads);
  TfccKernel kernel = target->peak;
  double best = INFINITY;
  for (int attempt = 0; attempt < TRIES; attempt++) {
    double start = seconds_now();
    team_run(team, keep_busy, &kernel);
    best = fmin(best, seconds_now() - start);
  }
  team_destroy(team);
  return kernel.flops * count_calls(&kernel) * threads / best * 1e-9;
}

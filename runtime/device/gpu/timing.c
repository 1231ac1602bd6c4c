// The time of each kernel, between two events.
#include "runtime/device/gpu/pass.h"

#include <stdlib.h>

typedef struct {
  const TfccStep *steps;
  int *first_times; // by step
} EventTiming;

// The stages that share a launch run one at a time here, so each pays for a launch of its own.
static bool time_stages(Gpu *gpu, const TfccStep *step, void *context) {
  const EventTiming *timing = context;
  KernelTime *times = gpu->times + timing->first_times[step - timing->steps];
  for (int i = 0; i < step->launch->stage_count; i++) {
    const TfccStage *stage = &step->launch->stages[i];
    float milliseconds;
    if (!CUDA(gpu, record_event, gpu->started, gpu->stream) || !gpu_launch(gpu, step, i) ||
        !CUDA(gpu, record_event, gpu->ended, gpu->stream) || !CUDA(gpu, finish_event, gpu->ended) ||
        !CUDA(gpu, elapsed_milliseconds, &milliseconds, gpu->started, gpu->ended))
      return false;
    times[i].name = stage->name;
    times[i].seconds += milliseconds * 1e-3;
    times[i].flops += stage->flops + stage->flops_per_row * gpu->call.rows;
  }
  return true;
}

bool gpu_profile(Device *device, const Pass *pass, const KernelTime **times, int *count,
                 Error *error) {
  Gpu *gpu = (Gpu *)device;
  const TfccPlan *plan = &gpu->target->plans[pass->entry];
  EventTiming timing = {plan->steps, calloc((size_t)plan->step_count + 1, sizeof(int))};
  if (!timing.first_times) return FAIL(error, "out of memory");
  int stages = 0;
  for (int i = 0; i < plan->step_count; i++) {
    timing.first_times[i] = stages;
    if (plan->steps[i].launch) stages += plan->steps[i].launch->stage_count;
  }
  free(gpu->times);
  *times = gpu->times = calloc((size_t)stages + 1, sizeof *gpu->times);
  bool done = gpu->times ? gpu_run_visited(gpu, pass, &(Visitor){time_stages, &timing}, error)
                         : FAIL(error, "out of memory");
  *count = done && gpu->times[0].name ? stages : 0;
  free(timing.first_times);
  return done;
}

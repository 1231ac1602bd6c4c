// The time of each kernel, between two events, and the GPU's peaks.
#include "runtime/device/gpu/counts.h"
#include "runtime/device/gpu/pass.h"
#include "runtime/support/heap.h"

#include <stdlib.h>

static bool time_since_start(Gpu *gpu, double *seconds) {
  float milliseconds = 0;
  bool done = CUDA(gpu, record_event, gpu->ended, gpu->stream) &&
              CUDA(gpu, finish_event, gpu->ended) &&
              CUDA(gpu, elapsed_milliseconds, &milliseconds, gpu->started, gpu->ended);
  *seconds = milliseconds * 1e-3;
  return done;
}

bool gpu_time_graph(Gpu *gpu, CUgraphExec graph, double *seconds) {
  return CUDA(gpu, record_event, gpu->started, gpu->stream) &&
         CUDA(gpu, launch_graph, graph, gpu->stream) && time_since_start(gpu, seconds);
}

bool gpu_time_launch(Gpu *gpu, const TfccStep *step, int only, double *seconds) {
  return CUDA(gpu, record_event, gpu->started, gpu->stream) && gpu_launch(gpu, step, only) &&
         time_since_start(gpu, seconds);
}

typedef struct {
  const TfccStep *steps;
  int *first_times; // by step
} EventTiming;

typedef struct {
  KernelTime *time;
  int64_t rows;
} WorkCount;

static void add_work(const TfccLaunch *launch, const TfccStage *stage, double times,
                     void *context) {
  (void)launch;
  const WorkCount *count = context;
  if (!count->time->name) count->time->name = stage->name;
  count->time->flops += times * stage_flops(stage, count->rows);
  count->time->bytes += times * (double)size_for(stage->bytes, count->rows);
  count->time->uses_tensor_cores |= stage->uses_tensor_cores;
}

// The stages that share a launch run one at a time here, so each pays for a launch of its own. A
// loop that is one launch is timed whole, under the name of its first kernel.
static bool time_stages(Gpu *gpu, const TfccStep *step, void *context) {
  const EventTiming *timing = context;
  const TfccLaunch *launch = step->launch;
  bool is_loop = step->kind == STEP_LOOP;
  for (int i = 0; i < (is_loop ? 1 : launch->stage_count); i++) {
    WorkCount count = {&gpu->times[timing->first_times[step - timing->steps] + i], gpu->call.rows};
    double seconds = 0;
    if (!gpu_time_launch(gpu, step, is_loop ? launch->selection : launch->first_stage + i,
                         &seconds))
      return false;
    count.time->seconds += seconds;
    if (is_loop)
      gpu_visit_stages(step, 1 + step->inside, add_work, &count);
    else
      add_work(launch, &launch->stages[i], 1, &count);
  }
  return true;
}

bool gpu_profile(Device *device, const Pass *pass, const KernelTime **times, int *count,
                 Error *error) {
  Gpu *gpu = (Gpu *)device;
  const TfccPlan *plan = &gpu->target->plans[pass->entry];
  EventTiming timing = {plan->steps, calloc((size_t)plan->step_count + 1, sizeof(int))};
  if (!timing.first_times) return FAIL(error, "out of memory");
  int stages = *count = 0;
  for (int i = 0; i < plan->step_count; i++) {
    timing.first_times[i] = stages;
    if (plan->steps[i].launch) stages += plan->steps[i].launch->stage_count;
  }
  free(gpu->times);
  *times = gpu->times = calloc((size_t)stages + 1, sizeof *gpu->times);
  bool done = gpu->times
                  ? gpu_run_visited(gpu, pass, &(Visitor){time_stages, .context = &timing}, error)
                  : FAIL(error, "out of memory");
  for (int i = 0; done && i < stages; i++)
    if (gpu->times[i].name) gpu->times[(*count)++] = gpu->times[i];
  free(timing.first_times);
  return done;
}

// The work doubles until the launch itself no longer counts.
static bool measure_peak(Gpu *gpu, NumberType operand, double *peak) {
  enum { BLOCKS_PER_CORE = 16, MOST_FLOPS = 1 << 26 };
  const double long_enough = 0.005;
  AUTO_FREE char *name = heap_format("%s_peak", number_name(operand));
  unsigned blocks = BLOCKS_PER_CORE * (unsigned)gpu->facts.multiprocessors;
  CUfunction function = NULL;
  if (!CUDA(gpu, get_function, &function, gpu->module, name)) return false;
  double seconds = 0;
  for (int32_t flops = 1 << 10, slow = 0; slow < 2 && flops <= MOST_FLOPS; flops *= 2) {
    void *parameters[] = {&gpu->slots[0].device, &flops};
    if (!CUDA(gpu, record_event, gpu->started, gpu->stream) ||
        !gpu_start(gpu, function, (GpuGrid){blocks, 1, 1}, 0, parameters) ||
        !time_since_start(gpu, &seconds))
      return false;
    *peak = fmax(*peak, (double)flops * blocks * TFCC_BLOCK_THREADS / seconds);
    slow += seconds > long_enough;
  }
  return true;
}

bool gpu_measure_peaks(Device *device, GpuPeaks *peaks, Error *error) {
  Gpu *gpu = (Gpu *)device;
  const Precision *precision = precision_of(gpu->target->precision);
  *peaks = (GpuPeaks){.bytes_per_second = gpu->facts.bytes_per_second};
  if (!gpu_enter(gpu, error)) return false;
  bool done = measure_peak(gpu, precision->accumulate, &peaks->multiply_adds) &&
              (!gpu->target->has_tensor_cores ||
               measure_peak(gpu, precision->operand, &peaks->tensor_cores));
  gpu_leave(gpu);
  return done;
}

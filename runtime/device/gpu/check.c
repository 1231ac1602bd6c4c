// Differential testing of each GPU kernel against its reference kernel on the CPU. That works in a
// copy of the GPU's memory, refreshed before each kernel, so no error passes on to the next.
#include "runtime/device/cpu/processor.h"
#include "runtime/device/gpu/memory.h"
#include "runtime/device/gpu/pass.h"
#include "runtime/formats/buffer.h"
#include "runtime/support/elements.h"

#include <math.h>
#include <stdlib.h>

// A sum whose terms cancel is measured against this share of its largest input instead of itself.
#define INPUT_SHARE 0.1

typedef struct {
  HostBuffer mirror, found; // each as large as the GPU's allocation
  void **arguments;
  KernelError *errors;
  const TfccStage **stages; // of the errors
  int count;
} Check;

static size_t offset_of(const Gpu *gpu, TfccAddress address) {
  return (size_t)(gpu_address(gpu, address) - gpu->memory);
}

static bool copy_argument(Gpu *gpu, const TfccStage *stage, int index, const HostBuffer *to) {
  size_t offset = offset_of(gpu, stage->reference->arguments[index]);
  return gpu_read(gpu, to->data + offset, gpu->memory + offset,
                  (size_t)size_for(stage->reference->extents[index].bytes, gpu->call.rows));
}

static double largest_finite(NumberType type, const void *values, int64_t count) {
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    double value = element_load(type, values, i);
    if (isfinite(value)) largest = fmax(largest, fabs(value));
  }
  return largest;
}

// Rounding may flip a few comparisons, so for masks and indices the error is the share that differ.
static double error_of(NumberType type, const void *wanted, const void *found, int64_t count,
                       double floor) {
  double largest = 0, different = 0;
  for (int64_t i = 0; i < count; i++) {
    double a = element_load(type, wanted, i), b = element_load(type, found, i);
    if (a == b || (isnan(a) && isnan(b))) continue;
    largest = fmax(largest, isnan(a - b) ? INFINITY : fabs(a - b));
    different++;
  }
  if (!is_real(type)) return different > 1 ? different / (double)count : 0;
  return largest > 0 ? largest / fmax(largest_finite(type, wanted, count), floor) : 0;
}

static bool run_reference(Gpu *gpu, const TfccStage *stage, Check *check, double *largest_input) {
  const TfccKernel *reference = stage->reference;
  int64_t rows = gpu->call.rows;
  unsigned char *header = check->mirror.data + (gpu->header - gpu->memory);
  if (!gpu_read(gpu, header, gpu->header, gpu->header_bytes)) return false;
  *largest_input = 0;
  for (int i = 0; i < reference->argument_count; i++) {
    TfccExtent extent = reference->extents[i];
    if (!copy_argument(gpu, stage, i, &check->mirror)) return false;
    check->arguments[i] = check->mirror.data + offset_of(gpu, reference->arguments[i]);
    int64_t count = size_for(extent.bytes, rows) / number_size(extent.type);
    if (is_real(extent.type) && !extent.written)
      *largest_input =
          fmax(*largest_input, largest_finite(extent.type, check->arguments[i], count));
  }
  int64_t shares = reference->rows_per_task
                       ? (rows + reference->rows_per_task - 1) / reference->rows_per_task
                       : 1;
  TfccCall call = {.settings = (const TfccSetting *)(header + header_settings(gpu->program)),
                   .rows = rows,
                   .first_row = ((const GpuClock *)header)->first_row,
                   .end_task = reference->tasks * shares};
  for (int i = 0; i < MAX_SCAN_DEPTH; i++) call.iteration[i] = gpu->call.iteration[i];
  FloatMode mode = processor_enter_kernel_mode();
  reference->function(&call, check->arguments);
  processor_restore_mode(mode);
  return true;
}

static void note_error(Check *check, const TfccStage *stage, double error) {
  int i = 0;
  while (i < check->count && check->stages[i] != stage) i++;
  if (i == check->count) check->stages[check->count++] = stage;
  check->errors[i] = (KernelError){stage->name, fmax(error, check->errors[i].error)};
}

static bool check_stage(Gpu *gpu, const TfccStep *step, int index, Check *check) {
  const TfccStage *stage = &step->launch->stages[index];
  double largest_input;
  if (!run_reference(gpu, stage, check, &largest_input) ||
      !gpu_launch(gpu, step, step->launch->first_stage + index))
    return false;
  for (int i = 0; i < stage->reference->argument_count; i++) {
    TfccExtent extent = stage->reference->extents[i];
    if (!extent.written) continue;
    if (!copy_argument(gpu, stage, i, &check->found)) return false;
    const void *found = check->found.data + offset_of(gpu, stage->reference->arguments[i]);
    int64_t count = size_for(extent.bytes, gpu->call.rows) / number_size(extent.type);
    note_error(
        check, stage,
        error_of(extent.type, check->arguments[i], found, count, INPUT_SHARE * largest_input));
  }
  return true;
}

// Of a scan only the first iterations are checked: the others run the same code.
static bool check_stages(Gpu *gpu, const TfccStep *step, void *context) {
  for (int depth = 0; depth < MAX_SCAN_DEPTH; depth++)
    if (gpu->call.iteration[depth] > 2) return gpu_launch(gpu, step, step->launch->selection);
  for (int i = 0; i < step->launch->stage_count; i++)
    if (!(step->launch->stages[i].reference ? check_stage(gpu, step, i, context)
                                            : gpu_launch(gpu, step, step->launch->first_stage + i)))
      return false;
  return true;
}

static bool allocate_check(Gpu *gpu, const TfccPlan *plan, Check *check) {
  size_t stages = 1, arguments = 1;
  for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++)
    for (int i = 0; step->launch && i < step->launch->stage_count; i++, stages++) {
      const TfccKernel *reference = step->launch->stages[i].reference;
      if (reference) arguments += (size_t)reference->argument_count;
    }
  check->arguments = calloc(arguments, sizeof *check->arguments);
  check->errors = calloc(stages, sizeof *check->errors);
  check->stages = calloc(stages, sizeof *check->stages);
  if (!check->arguments || !check->errors || !check->stages)
    return FAIL(gpu->error, "out of memory");
  size_t bytes =
      (size_t)(gpu->spaces[SPACE_WORK] - gpu->memory) + gpu->batch_bytes + TFCC_SLACK_BYTES;
  return buffer_allocate(&check->mirror, bytes, "a copy of the GPU's memory", gpu->error) &&
         buffer_allocate(&check->found, bytes, "a copy of the GPU's memory", gpu->error);
}

bool gpu_check_kernels(Device *device, const Pass *pass, KernelError **errors, int *count,
                       Error *error) {
  Gpu *gpu = (Gpu *)device;
  if (!gpu_enter(gpu, error)) return false;
  Check check = {0};
  bool done = gpu_prepare_pass(gpu, pass) &&
              allocate_check(gpu, &gpu->target->plans[pass->entry], &check) &&
              gpu_run_pass(gpu, pass, &(Visitor){check_stages, &check, .enters_loops = true});
  gpu_leave(gpu);
  buffer_free(&check.mirror);
  buffer_free(&check.found);
  free(check.arguments);
  free(check.stages);
  if (!done) free(check.errors);
  *errors = done ? check.errors : NULL;
  *count = done ? check.count : 0;
  return done;
}

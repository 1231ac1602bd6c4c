#include "runtime/device/gpu/launch.h"

#include "runtime/device/gpu/blas.h"
#include "runtime/device/gpu/memory.h"
#include "runtime/device/gpu/separate.h"
#include "runtime/device/gpu/tuning.h"
#include "runtime/ranks/overlap.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BYTES_PER_MOVER = 4096, MOST_MOVERS = 256 }; // blocks that copy one row

static int64_t count_blocks(const TfccVariant *variant, int64_t rows) {
  int64_t blocks = 0;
  for (int i = 0; i < variant->grid_count; i++) blocks += blocks_for(variant->grid[i], rows);
  return blocks;
}

static const TfccVariant *chosen_variant(const Gpu *gpu, const TfccStep *step) {
  return &step->launch
              ->variants[gpu_candidate(gpu, step) - (step->kernel.matmul ? BLAS_CANDIDATES : 0)];
}

// In a graph, a launch may start while the one before it still runs: the kernels themselves wait
// for it, from sm_90 on. Drivers capture such dependencies from CUDA 12.3 on.
bool gpu_start(Gpu *gpu, CUfunction function, GpuGrid grid, int shared_bytes, void **parameters) {
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                             .value.programmaticStreamSerializationAllowed = 1};
  bool is_early = gpu->is_recording && gpu->target->architecture >= 90 &&
                  gpu->driver.version >= 12030 && !gpu_debugs("late");
  CUlaunchConfig config = {grid.x,
                           grid.y,
                           grid.z,
                           TFCC_BLOCK_THREADS,
                           1,
                           1,
                           (unsigned)shared_bytes,
                           gpu->branches[gpu->branch],
                           &early,
                           is_early};
  return CUDA(gpu, launch, &config, function, parameters, NULL);
}

// With the arguments at the GPU's addresses.
static bool launch_kernel(Gpu *gpu, const TfccStep *step) {
  const TfccVariant *variant = chosen_variant(gpu, step);
  gpu->call.shared_bytes = gpu_shared_bytes(gpu, variant);
  gpu->parameters[0] = &gpu->call;
  for (int i = 0; i < step->kernel.argument_count; i++) gpu->parameters[i + 1] = &gpu->addresses[i];
  GpuGrid grid = {(unsigned)count_blocks(variant, gpu->call.rows), 1, 1};
  return gpu_start(gpu, gpu->functions[variant->function], grid, gpu->call.shared_bytes,
                   gpu->parameters);
}

bool gpu_launch(Gpu *gpu, const TfccStep *step, int only) {
  const TfccKernel *kernel = &step->kernel;
  if (kernel->matmul && gpu_candidate(gpu, step) < BLAS_CANDIDATES)
    return gpu_multiply(gpu, kernel, gpu_candidate(gpu, step), gpu->branches[gpu->branch]);
  int64_t blocks = count_blocks(chosen_variant(gpu, step), gpu->call.rows);
  if (!blocks) return true;
  if (blocks > INT32_MAX)
    return FAIL(gpu->error, "%s needs %" PRId64 " blocks, which no GPU has; use a smaller batch",
                kernel->name, blocks);
  gpu->call.only = only;
  for (int i = 0; i < kernel->argument_count; i++)
    gpu->addresses[i] = gpu_address(gpu, kernel->arguments[i]);
  return gpu->separates ? gpu_launch_separately(gpu, step, launch_kernel)
                        : launch_kernel(gpu, step);
}

bool nccl_check(Gpu *gpu, ncclResult_t result) {
  return !result || FAIL(gpu->error, "NCCL failed: %s; NCCL_DEBUG=WARN tells more",
                         gpu->share.nccl.error_string(result));
}

// Gradient bucketing: adjacent all-reduces form one NCCL group, on a stream beside the kernels.
static bool begin_all_reduces(Gpu *gpu, const TfccStep *first, const TfccStep *end) {
  const GpuShare *share = &gpu->share;
  if (!CUDA(gpu, record_event, gpu->reduce_ready, gpu->stream) ||
      !CUDA(gpu, follow_event, gpu->reduce_stream, gpu->reduce_ready, 0) ||
      !nccl_check(gpu, share->nccl.begin_group()))
    return false;
  ncclResult_t result = 0;
  for (const TfccStep *sum = first; !result && sum < end; sum++) {
    void *values = gpu_pointer(gpu_address(gpu, sum->address));
    result = share->nccl.all_reduce(values, values, (size_t)sum->count,
                                    sum->address.type == NUMBER_F64 ? ncclFloat64 : ncclFloat32,
                                    ncclSum, share->communicator, gpu->reduce_stream);
  }
  ncclResult_t ended = share->nccl.end_group();
  gpu->is_reducing = true;
  return nccl_check(gpu, result ? result : ended);
}

static bool finish_all_reduces(Gpu *gpu) {
  if (!gpu->is_reducing) return true;
  gpu->is_reducing = false;
  return CUDA(gpu, record_event, gpu->reduced, gpu->reduce_stream) &&
         CUDA(gpu, follow_event, gpu->stream, gpu->reduced, 0);
}

typedef struct {
  const TfccPlan *plan;
  const bool *waits; // NULL if this GPU has the batch to itself
  const Visitor *visitor;
  bool is_nested;
  int depth;   // of loops
  int64_t run; // the iterations of those, as the digits of one number
} Walk;

static bool run_steps(Gpu *gpu, const Walk *walk, const TfccStep *step, const TfccStep *end);

static bool run_inside(Gpu *gpu, const Walk *walk, const TfccStep *step) {
  Walk inner = *walk;
  inner.is_nested = true;
  if (step->kind == STEP_KERNEL) return run_steps(gpu, &inner, step + 1, step + 1 + step->inside);
  TfccRange live = step->live ? step->live[walk->run] : (TfccRange){0, step->trip_count};
  bool done = true;
  inner.depth++;
  for (int64_t iteration = live.first; done && iteration < live.end; iteration++) {
    gpu->call.iteration[walk->depth] = (int32_t)iteration;
    inner.run = walk->run * step->trip_count + iteration;
    done = run_steps(gpu, &inner, step + 1, step + 1 + step->inside);
  }
  gpu->call.iteration[walk->depth] = 0;
  return done;
}

// A launch does all the steps inside it at once, unless something must come between them.
static bool run_step(Gpu *gpu, const Walk *walk, const TfccStep *step) {
  const Visitor *visitor = walk->visitor;
  bool is_parted = step->kind == STEP_LOOP ? visitor && visitor->enters_loops : walk->waits != NULL;
  if (!step->launch || (step->inside && is_parted)) return run_inside(gpu, walk, step);
  return visitor ? visitor->visit(gpu, step, visitor->context)
                 : gpu_launch(gpu, step, step->launch->selection);
}

static bool run_steps(Gpu *gpu, const Walk *walk, const TfccStep *step, const TfccStep *end) {
  bool done = true;
  for (const TfccStep *next = NULL; done && step < end; step = next) {
    next = step + 1 + step->inside;
    if (walk->waits && (walk->is_nested || walk->waits[step - walk->plan->steps]) &&
        !finish_all_reduces(gpu))
      return false;
    if (step->kind != STEP_ALL_REDUCE) {
      done = run_step(gpu, walk, step);
      continue;
    }
    while (next < end && next->kind == STEP_ALL_REDUCE) next++;
    done = !walk->waits || begin_all_reduces(gpu, step, next);
  }
  return done && finish_all_reduces(gpu);
}

// Event i + 1 follows step i, and event 0 all that came before the plan.
static bool run_on_branches(Gpu *gpu, const Walk *walk) {
  const TfccStep *steps = walk->plan->steps;
  int ends[TFCC_BRANCHES] = {0};
  bool done = CUDA(gpu, record_event, gpu->step_events[0], gpu->stream);
  for (int i = 0; done && i < walk->plan->step_count; i += 1 + steps[i].inside) {
    if (steps[i].kind == STEP_ALL_REDUCE) continue;
    CUstream stream = gpu->branches[gpu->branch = steps[i].branch];
    if (gpu->branch && !ends[gpu->branch])
      done = CUDA(gpu, follow_event, stream, gpu->step_events[0], 0);
    for (const int *back = steps[i].after; done && back < steps[i].after + TFCC_BRANCHES; back++)
      done = !*back || CUDA(gpu, follow_event, stream, gpu->step_events[i + 1 - *back], 0);
    ends[gpu->branch] = i + 1;
    done = done && run_step(gpu, walk, &steps[i]) &&
           CUDA(gpu, record_event, gpu->step_events[i + 1], stream);
  }
  gpu->branch = 0;
  for (int branch = 1; done && branch < TFCC_BRANCHES; branch++)
    done = !ends[branch] || CUDA(gpu, follow_event, gpu->stream, gpu->step_events[ends[branch]], 0);
  return done;
}

bool gpu_run_plan(Gpu *gpu, int entry, const Visitor *visitor) {
  const TfccPlan *plan = &gpu->target->plans[entry];
  bool **waits = &gpu->waits[entry];
  if (!*waits && gpu_all_reduces(gpu, entry)) {
    if (!(*waits = calloc((size_t)plan->step_count + 1, sizeof **waits)))
      return FAIL(gpu->error, "out of memory");
    overlap_find_waits(plan, *waits);
  }
  Walk walk = {plan, *waits, .visitor = visitor};
  return *waits || visitor || gpu->separates
             ? run_steps(gpu, &walk, plan->steps, plan->steps + plan->step_count)
             : run_on_branches(gpu, &walk);
}

// The grid is rows x tensors x pieces of a row. Even with none, one block moves the clock.
static bool move_rows(Gpu *gpu, CUfunction function, int first_move, int move_count,
                      int64_t row_bytes, int32_t step) {
  CUdeviceptr moves = gpu->header + header_move(first_move);
  CUdeviceptr counter = gpu->call.settings + SETTING_STEP * sizeof(TfccSetting);
  void *parameters[] = {&moves, &step, &gpu->call.rows, &gpu->header, &counter};
  int64_t movers = row_bytes / BYTES_PER_MOVER + 1;
  GpuGrid grid = {gpu->call.rows ? (unsigned)gpu->call.rows : 1,
                  move_count ? (unsigned)move_count : 1,
                  movers < MOST_MOVERS ? (unsigned)movers : MOST_MOVERS};
  return gpu_start(gpu, function, grid, 0, parameters);
}

bool gpu_run_batches(Gpu *gpu, WindowShape shape, const Visitor *visitor) {
  const TfccProgram *program = gpu->program;
  const TfccPlan *plan = &gpu->target->plans[shape.entry];
  const TfccEntry *entry = &program->entries[shape.entry];
  int64_t column_bytes = 0, output_bytes = 0;
  for (int i = 0; i < program->column_count; i++)
    if (plan->columns[i].row_stride > column_bytes) column_bytes = plan->columns[i].row_stride;
  for (int i = 0; i < entry->output_count; i++)
    if (plan->outputs[i].row_stride > output_bytes) output_bytes = plan->outputs[i].row_stride;

  for (int32_t step = 0; step < shape.steps; step++) {
    if (!move_rows(gpu, gpu->fetch_batch, 0, program->column_count, column_bytes, step) ||
        !gpu_run_plan(gpu, shape.entry, visitor))
      return false;
    if (shape.keeps_outputs && !move_rows(gpu, gpu->keep_outputs, program->column_count,
                                          entry->output_count, output_bytes, step))
      return false;
  }
  return true;
}

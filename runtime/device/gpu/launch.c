#include "runtime/device/gpu/launch.h"

#include "runtime/device/gpu/memory.h"
#include "runtime/device/gpu/separate.h"
#include "runtime/ranks/overlap.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BYTES_PER_MOVER = 4096, MOST_MOVERS = 256 }; // blocks that copy one row

static void *matrix_start(const Gpu *gpu, const TfccKernel *kernel, TfccMatrix matrix) {
  return (char *)gpu_pointer(gpu_address(gpu, kernel->arguments[matrix.argument])) +
         matrix.offset * number_size(kernel->matmul->type);
}

// cuBLAS is column-major, and so sees c' = b' a'.
static bool multiply(Gpu *gpu, const TfccKernel *kernel) {
  const TfccMatmul *matmul = kernel->matmul;
  int64_t rows = gpu->call.rows;
  int count = (int)size_for(matmul->count, rows), m = (int)size_for(matmul->m, rows);
  int n = (int)size_for(matmul->n, rows), k = (int)size_for(matmul->k, rows);
  TfccMatrix a = matmul->a, b = matmul->b, c = matmul->c;
  void *result = matrix_start(gpu, kernel, c);
  if (!count || !m || !n) return true;
  if (!k)
    return CUDA(gpu, fill, (uintptr_t)result, 0,
                (size_t)count * (size_t)m * (size_t)n * (size_t)number_size(matmul->type),
                gpu->stream);
  const void *left = matrix_start(gpu, kernel, a), *right = matrix_start(gpu, kernel, b);
  int transpose_a = a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  int transpose_b = b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
#define GEMM(T, gemm)                                                                              \
  (count == 1                                                                                      \
       ? gpu->cublas.gemm(gpu->blas, transpose_b, transpose_a, n, m, k, &(T){1}, right,            \
                          (int)b.pitch, left, (int)a.pitch, &(T){0}, result, (int)c.pitch)         \
       : gpu->cublas.gemm##_batched(gpu->blas, transpose_b, transpose_a, n, m, k, &(T){1}, right,  \
                                    (int)b.pitch, b.stride, left, (int)a.pitch, a.stride, &(T){0}, \
                                    result, (int)c.pitch, c.stride, count))
  cublasStatus_t status = matmul->type == NUMBER_F64 ? GEMM(double, dgemm) : GEMM(float, sgemm);
#undef GEMM
  return !status || FAIL(gpu->error, "cuBLAS failed in %s with status %d; compile without --blas",
                         kernel->name, status);
}

static int64_t count_blocks(const TfccLaunch *launch, int64_t rows) {
  int64_t blocks = 0;
  for (int i = 0; i < launch->stage_count; i++) {
    const TfccStage *stage = &launch->stages[i];
    int64_t elements = rows * stage->row_elements;
    blocks +=
        stage->blocks *
        (stage->row_elements ? (elements + stage->block_elements - 1) / stage->block_elements : 1);
  }
  return blocks;
}

// With the arguments at the GPU's addresses.
static bool launch_kernel(Gpu *gpu, const TfccStep *step) {
  const TfccLaunch *launch = step->launch;
  gpu->parameters[0] = &gpu->call;
  for (int i = 0; i < step->kernel.argument_count; i++) gpu->parameters[i + 1] = &gpu->addresses[i];
  CUfunction function = gpu->functions[launch->function];
  return CUDA(gpu, launch, function, (unsigned)count_blocks(launch, gpu->call.rows), 1, 1,
              TFCC_BLOCK_THREADS, 1, 1, (unsigned)launch->shared_bytes, gpu->stream,
              gpu->parameters, NULL);
}

bool gpu_launch(Gpu *gpu, const TfccStep *step, int only) {
  const TfccKernel *kernel = &step->kernel;
  if (kernel->matmul) return multiply(gpu, kernel);
  int64_t blocks = count_blocks(step->launch, gpu->call.rows);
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
} Walk;

static bool run_steps(Gpu *gpu, const Walk *walk, const TfccStep *step, const TfccStep *end,
                      int depth) {
  const Visitor *visitor = walk->visitor;
  bool done = true;
  for (const TfccStep *next = NULL; done && step < end; step = next) {
    next = step + 1 + step->inside;
    if (walk->waits && (depth || walk->waits[step - walk->plan->steps]) && !finish_all_reduces(gpu))
      return false;
    switch (step->kind) {
    case STEP_KERNEL:
      done =
          visitor ? visitor->visit(gpu, step, visitor->context) : gpu_launch(gpu, step, ALL_STAGES);
      break;
    case STEP_LOOP:
      for (int32_t iteration = 0; done && iteration < step->trip_count; iteration++) {
        gpu->call.iteration[depth] = iteration;
        done = run_steps(gpu, walk, step + 1, next, depth + 1);
      }
      gpu->call.iteration[depth] = 0;
      break;
    case STEP_ALL_REDUCE:
      while (next < end && next->kind == STEP_ALL_REDUCE) next++;
      done = !walk->waits || begin_all_reduces(gpu, step, next);
      break;
    case STEP_MICROBATCHES:
      return FAIL(gpu->error, "the GPU's plan has micro-batches, a fault in tfcc");
    }
  }
  return done && finish_all_reduces(gpu);
}

bool gpu_run_plan(Gpu *gpu, int entry, const Visitor *visitor) {
  const TfccPlan *plan = &gpu->target->plans[entry];
  bool **waits = &gpu->waits[entry];
  if (!*waits && gpu_all_reduces(gpu, entry)) {
    if (!(*waits = calloc((size_t)plan->step_count + 1, sizeof **waits)))
      return FAIL(gpu->error, "out of memory");
    overlap_find_waits(plan, *waits);
  }
  return run_steps(gpu, &(Walk){plan, *waits, visitor}, plan->steps, plan->steps + plan->step_count,
                   0);
}

int64_t gpu_count_launches(const TfccStep *steps, int count) {
  int64_t launches = 0;
  for (const TfccStep *step = steps; step < steps + count; step += 1 + step->inside)
    launches += step->kind == STEP_LOOP
                    ? step->trip_count * gpu_count_launches(step + 1, step->inside)
                    : step->kind == STEP_KERNEL;
  return launches;
}

// The grid is rows x tensors x pieces of a row. Even with none, one block moves the clock.
static bool move_rows(Gpu *gpu, CUfunction function, int first_move, int move_count,
                      int64_t row_bytes, int32_t step) {
  CUdeviceptr moves = gpu->header + header_move(first_move);
  CUdeviceptr counter = gpu->call.settings + SETTING_STEP * sizeof(TfccSetting);
  void *parameters[] = {&moves, &step, &gpu->call.rows, &gpu->header, &counter};
  int64_t movers = row_bytes / BYTES_PER_MOVER + 1;
  return CUDA(gpu, launch, function, gpu->call.rows ? (unsigned)gpu->call.rows : 1,
              move_count ? (unsigned)move_count : 1,
              movers < MOST_MOVERS ? (unsigned)movers : MOST_MOVERS, TFCC_BLOCK_THREADS, 1, 1, 0,
              gpu->stream, parameters, NULL);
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

#include "runtime/device/gpu/memory.h"

#include "runtime/device/gpu/blas.h"
#include "runtime/device/gpu/graphs.h"
#include "runtime/device/gpu/residents.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

enum { USUAL_SLOT_BYTES = 4 << 20 };

static size_t larger_size(size_t a, size_t b) {
  return a > b ? a : b;
}

static int most_moves(const TfccProgram *program) {
  int outputs = 0;
  for (int i = 0; i < program->entry_count; i++)
    if (program->entries[i].output_count > outputs) outputs = program->entries[i].output_count;
  return program->column_count + outputs;
}

size_t header_move(int index) {
  return sizeof(GpuClock) + (size_t)index * sizeof(GpuMove);
}

size_t header_settings(const TfccProgram *program) {
  return header_move(most_moves(program));
}

static size_t header_bytes(const TfccProgram *program) {
  size_t settings = (size_t)(SETTING_FIRST_OPTION + program->option_count) * sizeof(TfccSetting);
  return gpu_aligned((int64_t)(header_settings(program) + settings));
}

// A slot holds a header, then the order, the columns and the outputs of its rows, each aligned.
static size_t slot_overhead(const TfccProgram *program) {
  return header_bytes(program) + 256 * (size_t)(1 + most_moves(program));
}

static size_t slot_bytes_per_row(const TfccProgram *program, int entry) {
  int64_t bytes = sizeof(int64_t);
  for (int i = 0; i < program->column_count; i++)
    bytes += tensor_bytes(&program->columns[i].tensor);
  const TfccEntry *results = &program->entries[entry];
  for (int i = 0; i < results->output_count; i++)
    if (results->outputs[i].batched) bytes += tensor_bytes(&results->outputs[i].tensor);
  return (size_t)bytes;
}

// It does not depend on the slots that there are, since all ranks must make graphs alike.
int64_t gpu_steps_in_slot(const Gpu *gpu, int entry, int64_t rows) {
  size_t one_batch = slot_bytes_per_row(gpu->program, entry) * (size_t)rows;
  return rows ? (int64_t)larger_size(1, USUAL_SLOT_BYTES / one_batch) : MOST_WINDOW_STEPS;
}

bool gpu_write(Gpu *gpu, CUdeviceptr to, const void *from, size_t bytes) {
  return !bytes ||
         (CUDA(gpu, upload, to, from, bytes, gpu->stream) && CUDA(gpu, finish_stream, gpu->stream));
}

bool gpu_read(Gpu *gpu, void *to, CUdeviceptr from, size_t bytes) {
  return !bytes || (CUDA(gpu, download, to, from, bytes, gpu->stream) &&
                    CUDA(gpu, finish_stream, gpu->stream));
}

void gpu_release(Gpu *gpu) {
  gpu_forget_graphs(gpu); // they hold addresses
  gpu_forget_columns(gpu);
  if (gpu->memory) gpu->driver.deallocate(gpu->memory);
  if (gpu->slots[0].host) gpu->driver.deallocate_pinned(gpu->slots[0].host);
  gpu->memory = 0;
  gpu->slots[0].host = NULL;
  gpu->slot_bytes = gpu->batch_bytes = 0;
}

static bool explain_shortage(Gpu *gpu, size_t bytes, int64_t rows) {
  size_t available = 0, total = 0;
  gpu->driver.free_memory(&available, &total);
  if (rows > TFCC_CAPACITY_MULTIPLE)
    return FAIL(gpu->error,
                "%s has %.0f MB free, but a batch of %" PRId64 " rows needs %.0f MB" REMEDY
                "use a smaller --batch-size or a larger GPU",
                gpu->facts.name, (double)available / 1e6, rows, (double)bytes / 1e6);
  return FAIL(gpu->error,
              "%s has %.0f MB free, but the model needs %.0f MB" REMEDY "use a larger GPU",
              gpu->facts.name, (double)available / 1e6, (double)bytes / 1e6);
}

static CUdeviceptr take(CUdeviceptr *next, size_t bytes) {
  *next += bytes;
  return *next - bytes;
}

// The counters of all entries, which lie at different places for different rows.
static size_t counter_bytes_per_row(const Gpu *gpu) {
  size_t bytes = 0;
  for (int i = 0; i < gpu->program->entry_count; i++)
    bytes = larger_size(bytes, (size_t)gpu->target->plans[i].scratch_bytes);
  return bytes;
}

// The variables are given as their whole space, or NULL for zeros.
static bool allocate(Gpu *gpu, size_t slot_bytes, size_t batch_bytes, const void *variables,
                     int64_t rows) {
  const TfccTarget *target = gpu->target;
  size_t variable_bytes = gpu_aligned(target->variable_bytes);
  size_t constant_bytes = gpu_aligned(target->constant_bytes);
  size_t blas_bytes = gpu->blas ? BLAS_WORKSPACE_BYTES : 0;
  gpu->header_bytes = header_bytes(gpu->program);
  size_t counter_bytes =
      gpu_aligned((int64_t)counter_bytes_per_row(gpu) * gpu_capacity(gpu->most_rows));
  size_t total = counter_bytes + variable_bytes + constant_bytes + gpu->header_bytes +
                 SLOT_COUNT * slot_bytes + blas_bytes + batch_bytes;
  CUdeviceptr next;
  CUresult result = gpu->driver.allocate(&next, total);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return explain_shortage(gpu, total, rows);
  if (!driver_check(&gpu->driver, result, "allocate", gpu->error)) return false;
  gpu->memory = next;
  void *pinned;
  if (!CUDA(gpu, allocate_pinned, &pinned, SLOT_COUNT * slot_bytes)) return false;

  gpu->spaces[SPACE_VARIABLES] = take(&next, variable_bytes);
  gpu->spaces[SPACE_CONSTANTS] = take(&next, constant_bytes);
  gpu->header = take(&next, gpu->header_bytes);
  for (size_t i = 0; i < SLOT_COUNT; i++) {
    gpu->slots[i].host = (char *)pinned + i * slot_bytes;
    gpu->slots[i].device = take(&next, slot_bytes);
  }
  gpu->blas_workspace = take(&next, blas_bytes);
  gpu->spaces[SPACE_SCRATCH] = take(&next, counter_bytes);
  gpu->spaces[SPACE_WORK] = next;
  gpu->call.first_row = gpu->header + offsetof(GpuClock, first_row);
  gpu->call.settings = gpu->header + header_settings(gpu->program);
  gpu->slot_bytes = slot_bytes;
  gpu->batch_bytes = batch_bytes;

  if (counter_bytes && !CUDA(gpu, fill, gpu->spaces[SPACE_SCRATCH], 0, counter_bytes, gpu->stream))
    return false;
  if (variable_bytes && !CUDA(gpu, fill, gpu->memory, 0, variable_bytes, gpu->stream)) return false;
  return gpu_write(gpu, gpu->memory, variables, variables ? (size_t)target->variable_bytes : 0) &&
         gpu_write(gpu, gpu->spaces[SPACE_CONSTANTS], target->constants,
                   (size_t)target->constant_bytes);
}

// The variables wait on the host, so that the old and the new memory need not fit together.
static bool grow(Gpu *gpu, size_t slot_bytes, size_t batch_bytes, int64_t rows) {
  size_t variable_bytes = (size_t)gpu->target->variable_bytes;
  size_t old_slot = gpu->slot_bytes, old_batch = gpu->batch_bytes;
  int64_t old_rows = gpu->most_rows;
  void *variables = malloc(variable_bytes + 1);
  if (!variables) return FAIL(gpu->error, "out of memory");
  bool grown = gpu_read(gpu, variables, gpu->memory, variable_bytes);
  if (grown) {
    gpu_release(gpu);
    if (rows > old_rows) gpu->most_rows = rows;
    grown = allocate(gpu, slot_bytes, batch_bytes, variables, rows);
    if (!grown) {
      Error reason = *gpu->error;
      gpu_release(gpu);
      gpu->most_rows = old_rows;
      if (allocate(gpu, old_slot, old_batch, variables, 0)) *gpu->error = reason;
    }
  }
  free(variables);
  return grown;
}

bool gpu_reserve(Gpu *gpu, int entry, int64_t rows) {
  if (rows > gpu->target->most_rows)
    return FAIL(gpu->error,
                "the GPU code takes batches of up to %" PRId64 " rows" REMEDY
                "use a smaller --batch-size, or compile with this batch_size in the train block",
                gpu->target->most_rows);
  const TfccPlan *plan = &gpu->target->plans[entry];
  size_t work_bytes = gpu_aligned(plan->work_bytes);
  size_t batch_bytes = work_bytes + gpu_aligned(plan->row_bytes * gpu_capacity(rows));
  size_t one_batch = slot_bytes_per_row(gpu->program, entry) * (size_t)rows;
  size_t carried = larger_size(one_batch, USUAL_SLOT_BYTES);
  size_t slot_bytes = gpu_aligned((int64_t)(slot_overhead(gpu->program) + carried));

  bool ready = true;
  if (!gpu->memory) gpu->most_rows = rows;
  if (!gpu->memory)
    ready = allocate(gpu, slot_bytes, batch_bytes, NULL, rows);
  else if (batch_bytes > gpu->batch_bytes || slot_bytes > gpu->slot_bytes ||
           gpu_capacity(rows) > gpu_capacity(gpu->most_rows))
    ready = grow(gpu, larger_size(slot_bytes, gpu->slot_bytes),
                 larger_size(batch_bytes, gpu->batch_bytes), rows);
  gpu->spaces[SPACE_ROWS] = gpu->spaces[SPACE_WORK] + work_bytes;
  return ready;
}

CUdeviceptr gpu_address(const Gpu *gpu, TfccAddress address) {
  int64_t scale = address.space >= SPACE_ROWS ? gpu_capacity(gpu->call.rows) : 1;
  return gpu->spaces[address.space] + (CUdeviceptr)(address.offset * scale);
}

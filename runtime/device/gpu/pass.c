#include "runtime/device/gpu/pass.h"

#include "runtime/device/gpu/counts.h"
#include "runtime/device/gpu/memory.h"
#include "runtime/device/gpu/residents.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/tensor.h"

#include <sched.h>
#include <string.h>

enum { MOST_GRAPH_NODES = 1024 }; // larger graphs take longer to build, and run no faster

typedef struct {
  WindowShape shape;
  int64_t first;         // its place in the order
  int64_t skipped;       // rows of each batch that come before this GPU's
  size_t input_end, end; // in the slot; the outputs lie between the two
  StagingSlot *slot;     // NULL once the window is over
} StepWindow;

static int64_t largest_share(const Gpu *gpu, const Pass *pass) {
  int64_t rows = pass->rows ? smaller(pass->batch_size, pass->end - pass->first) : 0;
  int sharers = gpu_sharers(gpu, pass->entry);
  return quotient_up(rows, sharers);
}

// 0 for one that the entry does not read.
static size_t column_bytes(const Gpu *gpu, const Pass *pass, int column) {
  const TfccPlan *plan = &gpu->target->plans[pass->entry];
  if (!pass->rows || !plan->columns[column].row_stride || !pass->rows->columns[column]) return 0;
  return (size_t)tensor_bytes(&gpu->program->columns[column].tensor);
}

// 0 for one that has no rows or is not wanted.
static size_t output_bytes(const Gpu *gpu, const Pass *pass, int index) {
  const TfccOutput *output = &gpu->program->entries[pass->entry].outputs[index];
  if (!pass->outputs || !pass->outputs[index] || !output->batched) return 0;
  return (size_t)tensor_bytes(&output->tensor);
}

// A rank that has predicted may have dropped graphs that the others still hold. It cannot capture
// those again alone, so all start afresh.
static void align_graphs(Gpu *gpu, const Pass *pass) {
  const Ranks *ranks = gpu->share.ranks;
  if (!ranks || !pass->rows) return;
  bool is_alone = gpu_sharers(gpu, pass->entry) == 1;
  if (!is_alone && ranks_maximum(ranks, gpu->has_run_alone) > 0) gpu_forget_graphs(gpu);
  gpu->has_run_alone = is_alone;
}

bool gpu_prepare_pass(Gpu *gpu, const Pass *pass) {
  align_graphs(gpu, pass);
  if (!gpu_reserve(gpu, pass->entry, largest_share(gpu, pass))) return false;
  for (int i = 0; pass->rows && pass->rows_last && i < gpu->program->column_count; i++) {
    int64_t bytes = (int64_t)column_bytes(gpu, pass, i);
    if (bytes &&
        !gpu_keep_column(gpu, pass->rows->columns[i], (size_t)rows_span(pass->rows, i, bytes)))
      return false;
  }
  return true;
}

// The number of steps is a power of two, so that a few graphs serve passes of any length.
static StepWindow next_window(const Gpu *gpu, const Pass *pass, int64_t first) {
  StepWindow window = {.shape = {.entry = pass->entry, .steps = 1}, .first = first};
  if (!pass->rows) return window;
  const TfccPlan *plan = &gpu->target->plans[pass->entry];
  int64_t rows = window.shape.batch_rows = smaller(pass->batch_size, pass->end - first);
  int sharers = gpu_sharers(gpu, pass->entry), rank = sharers > 1 ? gpu->share.rank : 0;
  RankShare share = share_of_rank(rank, sharers, rows);
  window.skipped = share.first;
  window.shape.rows = share.count;
  int64_t most = smaller((pass->end - first) / rows, MOST_WINDOW_STEPS);
  most = smaller(most, gpu_steps_in_slot(gpu, pass->entry, largest_share(gpu, pass)));
  most = smaller(most, MOST_GRAPH_NODES / (gpu_count_launches(plan->steps, plan->step_count) + 1));
  while (2 * window.shape.steps <= most) window.shape.steps *= 2;
  for (int i = 0; i < gpu->program->entries[pass->entry].output_count; i++)
    window.shape.keeps_outputs |= output_bytes(gpu, pass, i) != 0;
  return window;
}

static size_t claim(StepWindow *window, size_t bytes_per_row) {
  size_t start = window->end;
  window->end += gpu_aligned((int64_t)bytes_per_row * window->shape.rows * window->shape.steps);
  return start;
}

static GpuMove *move_in(const StagingSlot *slot, int index) {
  return (GpuMove *)(slot->host + header_move(index));
}

static void write_header(const Gpu *gpu, const Pass *pass, const StepWindow *window) {
  const TfccProgram *program = gpu->program;
  char *header = window->slot->host;
  memset(header, 0, gpu->header_bytes);
  TfccSetting *settings = (TfccSetting *)(header + header_settings(program));
  memcpy(settings, pass->settings,
         (size_t)(SETTING_FIRST_OPTION + program->option_count) * sizeof *settings);
  settings[SETTING_BATCH_ROWS].i32 = (int32_t)window->shape.batch_rows;
  GpuClock clock = {.start_row = (int32_t)window->skipped,
                    .start_step = settings[SETTING_STEP].i32};
  if (entry_has(gpu->program, pass->entry, ENTRY_ADVANCES_STEP) && pass->rows) {
    clock.start_step += (int32_t)((window->first - pass->first) / pass->batch_size);
    clock.step_increment = 1;
  } else {
    clock.start_row = (int32_t)(window->skipped + window->first);
    clock.row_increment = (int32_t)window->shape.batch_rows;
  }
  clock.first_row = clock.start_row;
  memcpy(header, &clock, sizeof clock);
}

// The GPU gathers from a column that it holds; the rows of any other travel in the slot.
static void write_moves(const Gpu *gpu, const Pass *pass, StepWindow *window) {
  const TfccPlan *plan = &gpu->target->plans[pass->entry];
  const StagingSlot *slot = window->slot;
  size_t order_start = claim(window, sizeof(int64_t));
  int64_t *order = (int64_t *)(slot->host + order_start), count = 0;
  for (int64_t step = 0; step < window->shape.steps; step++)
    for (int64_t row = 0; row < window->shape.rows; row++) {
      int64_t place = window->first + step * window->shape.batch_rows + window->skipped + row;
      order[count++] = pass->order ? pass->order[place] : place;
    }

  for (int i = 0; i < gpu->program->column_count; i++) {
    size_t bytes = column_bytes(gpu, pass, i);
    if (!bytes) continue;
    const Rows *rows = pass->rows;
    GpuMove *move = move_in(slot, i);
    *move = (GpuMove){.batch = gpu_address(gpu, plan->columns[i]),
                      .bytes = (int64_t)bytes,
                      .stride = (int64_t)bytes};
    if (pass->rows_last && (move->rows = gpu_find_column(
                                gpu, rows->columns[i], (size_t)rows_span(rows, i, move->bytes)))) {
      move->stride = rows_stride(rows, i, move->bytes);
      move->order = slot->device + order_start;
      continue;
    }
    size_t start = claim(window, bytes);
    move->rows = slot->device + start;
    for (int64_t row = 0; row < count; row++)
      memcpy(slot->host + start + (size_t)row * bytes, rows_value(rows, i, order[row], move->bytes),
             bytes);
  }

  window->input_end = window->end;
  for (int i = 0; i < gpu->program->entries[pass->entry].output_count; i++) {
    size_t bytes = output_bytes(gpu, pass, i);
    if (bytes)
      *move_in(slot, gpu->program->column_count + i) =
          (GpuMove){.batch = gpu_address(gpu, plan->outputs[i]),
                    .rows = slot->device + claim(window, bytes),
                    .bytes = (int64_t)bytes,
                    .stride = (int64_t)bytes};
  }
}

// The rows go by a stream of their own, so that they travel while the window before still runs.
static bool start_window(Gpu *gpu, const Pass *pass, StepWindow *window, const Visitor *visitor) {
  const StagingSlot *slot = window->slot;
  size_t header = window->end = gpu->header_bytes;
  gpu->call.rows = (int32_t)window->shape.rows;
  write_header(gpu, pass, window);
  write_moves(gpu, pass, window);
  size_t middle = window->input_end;
  if (middle > header && !(CUDA(gpu, upload, slot->device + header, slot->host + header,
                                middle - header, gpu->copy_stream) &&
                           CUDA(gpu, record_event, slot->filled, gpu->copy_stream) &&
                           CUDA(gpu, follow_event, gpu->stream, slot->filled, 0)))
    return false;
  return CUDA(gpu, upload, gpu->header, slot->host, header, gpu->stream) &&
         gpu_run_window(gpu, window->shape, pass->rows != NULL, visitor) &&
         (window->end == middle || CUDA(gpu, download, slot->host + middle, slot->device + middle,
                                        window->end - middle, gpu->stream)) &&
         CUDA(gpu, record_event, slot->done, gpu->stream);
}

// An all-reduce waits for ever if another GPU has failed, so with partners this keeps looking.
static bool wait_for(Gpu *gpu, CUevent event) {
  const GpuShare *share = &gpu->share;
  if (!share->communicator) return CUDA(gpu, finish_event, event);
  CUresult result;
  while ((result = gpu->driver.query_event(event)) == CUDA_ERROR_NOT_READY) {
    ncclResult_t failure = 0;
    if (!nccl_check(gpu, share->nccl.get_failure(share->communicator, &failure)) ||
        !nccl_check(gpu, failure))
      return false;
    if (share->peers && share->peers->abandoned) return FAIL(gpu->error, "another GPU has failed");
    sched_yield();
  }
  watchdog_note_progress(share->watchdog);
  return driver_check(&gpu->driver, result, "query_event", gpu->error);
}

static bool finish_window(Gpu *gpu, const Pass *pass, StepWindow *window) {
  const StagingSlot *slot = window->slot;
  window->slot = NULL;
  if (!slot) return true;
  if (!wait_for(gpu, slot->done)) return false;
  for (int i = 0; i < gpu->program->entries[pass->entry].output_count; i++) {
    size_t bytes = output_bytes(gpu, pass, i), share = bytes * (size_t)window->shape.rows;
    if (!share) continue;
    const char *from =
        slot->host + (move_in(slot, gpu->program->column_count + i)->rows - slot->device);
    for (int64_t step = 0; step < window->shape.steps; step++, from += share) {
      int64_t row = window->first - pass->first + step * window->shape.batch_rows + window->skipped;
      memcpy((char *)pass->outputs[i] + (size_t)row * bytes, from, share);
    }
  }
  return true;
}

static bool read_shared_outputs(Gpu *gpu, const Pass *pass) {
  const TfccEntry *entry = &gpu->program->entries[pass->entry];
  const TfccPlan *plan = &gpu->target->plans[pass->entry];
  // The GPUs of one process write to the same outputs, and these are equal on all of them.
  if (!pass->outputs || (gpu->share.peers && gpu->share.rank)) return true;
  for (int i = 0; i < entry->output_count; i++)
    if (pass->outputs[i] && !entry->outputs[i].batched &&
        !gpu_read(gpu, pass->outputs[i], gpu_address(gpu, plan->outputs[i]),
                  (size_t)tensor_bytes(&entry->outputs[i].tensor)))
      return false;
  return true;
}

bool gpu_run_pass(Gpu *gpu, const Pass *pass, const Visitor *visitor) {
  if (pass->rows && pass->first >= pass->end) return true;
  if (pass->rows && !gpu_upload_columns(gpu)) return false;
  StepWindow windows[SLOT_COUNT] = {0};
  int64_t first = pass->first;
  int next = 0;
  do {
    StepWindow *window = &windows[next];
    if (!finish_window(gpu, pass, window)) return false;
    *window = next_window(gpu, pass, first);
    window->slot = &gpu->slots[next];
    if (!start_window(gpu, pass, window, visitor)) return false;
    first += window->shape.batch_rows * window->shape.steps;
    next = (next + 1) % SLOT_COUNT;
  } while (pass->rows && first < pass->end);
  for (int i = 0; i < SLOT_COUNT; i++)
    if (!finish_window(gpu, pass, &windows[(next + i) % SLOT_COUNT])) return false;
  return read_shared_outputs(gpu, pass);
}

#include "codegen/cuda/launches.h"

enum {
  MOST_STAGES = 24,
  MOST_LOOKED_BACK = 12,     // launches
  PARTIALS_BYTES = 32 << 20, // partial sums take turns in about this much memory
  MOST_ROWS = 1 << 20,
};

typedef struct {
  Arena *arena;
  const Tuning *tuning;
  const EntryPlan *plan;
  GpuEntry *entry;
  int64_t usual_rows, most_rows;
  int floor;                // nothing moves above this step
  int64_t partials_used[2]; // shared, and for each row
} Packer;

int buffer_place(const BufferList *buffers, const Buffer *buffer) {
  for (int i = 0; i < buffers->count; i++)
    if (buffers->items[i] == buffer) return i;
  return -1;
}

// ---- What must wait for what ----

typedef enum {
  TIE_NONE,
  TIE_ROW, // a row of one needs only the same row of the other
  TIE_ALL,
} Tie;

static bool overlap(const Buffer *a, const Buffer *b) {
  return a->space == b->space && a->offset < b->offset + b->bytes &&
         b->offset < a->offset + a->bytes;
}

static Tie tie_to_buffer(const Kernel *kernel, const Buffer *buffer, bool written) {
  Tie tie = TIE_NONE;
  for (int i = 0; i < kernel->arguments.count; i++) {
    const KernelArgument *argument = &kernel->arguments.items[i];
    if (!(written || argument->array->written) || !overlap(argument->buffer, buffer)) continue;
    if (argument->buffer != buffer || !buffer->node->batched) return TIE_ALL;
    tie = TIE_ROW;
  }
  return tie;
}

static Tie tie_between(const Kernel *a, const Kernel *b) {
  Tie tie = TIE_NONE;
  for (int i = 0; i < b->arguments.count; i++) {
    const KernelArgument *argument = &b->arguments.items[i];
    Tie one = tie_to_buffer(a, argument->buffer, argument->array->written);
    if (one > tie) tie = one;
  }
  return tie;
}

static bool is_tied_to(const GpuStep *step, const Kernel *kernel) {
  if (step->kind == STEP_ALL_REDUCE)
    return tie_to_buffer(kernel, step->step->buffer, true) != TIE_NONE;
  for (int i = 0; i < step->stages.count; i++)
    if (tie_between(kernel, step->stages.items[i].kernel) != TIE_NONE) return true;
  return false;
}

// ---- Sharing launches ----

static bool is_small(const LaunchStage *stage) {
  return stage->schedule && stage->schedule->is_small;
}

static bool has_room(const GpuStep *launch, const LaunchStage *stage) {
  return launch->kind == STEP_KERNEL && is_small(&launch->stages.items[0]) &&
         launch->stages.count < MOST_STAGES &&
         launch->arguments.count + stage->kernel->arguments.count <= MOST_LAUNCH_ARGUMENTS / 4;
}

static bool is_one_block(const GpuSchedule *schedule) {
  return schedule->count.blocks == 1 && !schedule->count.row_elements;
}

static void insert_stage(const Packer *packer, GpuStep *launch, int place, LaunchStage stage) {
  PUSH(packer->arena, launch->stages, stage);
  LaunchStage *stages = launch->stages.items;
  for (int i = launch->stages.count - 1; i > place; i--) stages[i] = stages[i - 1];
  stages[place] = stage;
  for (int i = 0; i < stage.kernel->arguments.count; i++) {
    const Buffer *buffer = stage.kernel->arguments.items[i].buffer;
    if (buffer_place(&launch->arguments, buffer) < 0)
      PUSH(packer->arena, launch->arguments, buffer);
  }
}

// A stage can follow those that it needs if each block needs only its own results. They become one
// chain, with the stage at its end.
static bool join_chains(const Packer *packer, GpuStep *launch, LaunchStage stage) {
  bool joins[MOST_STAGES] = {0};
  int count = launch->stages.count;
  const LaunchStage *stages = launch->stages.items;
  for (int i = 0, head = 0; i < count; i++) {
    if (!stages[i].follows) head = i;
    Tie tie = tie_between(stage.kernel, stages[i].kernel);
    if (tie == TIE_NONE) continue;
    if (!(is_one_block(stage.schedule) && is_one_block(stages[i].schedule)) &&
        !(tie == TIE_ROW && stage.schedule->by_row && stages[i].schedule->by_row))
      return false;
    for (int k = head; k < count && (k == head || stages[k].follows); k++) joins[k] = true;
  }
  launch->stages.items = NULL;
  launch->stages.count = launch->stages.capacity = 0;
  for (int i = 0; i < count; i++)
    if (!joins[i]) PUSH(packer->arena, launch->stages, stages[i]);
  int head = launch->stages.count;
  for (int i = 0; i < count; i++) {
    LaunchStage link = stages[i];
    link.follows = launch->stages.count > head;
    if (joins[i]) PUSH(packer->arena, launch->stages, link);
  }
  stage.follows = true;
  insert_stage(packer, launch, count, stage);
  return true;
}

// Into the earliest launch that can take it. But what waits for a sum over ranks passes no large
// launch, since that is when the sum travels.
static bool join_launch(const Packer *packer, LaunchStage stage) {
  GpuStep **steps = packer->entry->steps.items;
  GpuStep *earliest = NULL, *earliest_of_late = NULL;
  bool passed_large = false;
  int launches = 0;
  for (int i = packer->entry->steps.count - 1; i >= packer->floor && launches < MOST_LOOKED_BACK;
       i--) {
    GpuStep *step = steps[i];
    if (is_tied_to(step, stage.kernel)) {
      if (step->kind == STEP_ALL_REDUCE) earliest = earliest_of_late;
      if (has_room(step, &stage) && join_chains(packer, step, stage)) return true;
      break;
    }
    if (step->kind != STEP_KERNEL) continue;
    launches++;
    passed_large |= !is_small(&step->stages.items[0]);
    if (has_room(step, &stage)) earliest = step;
    if (!passed_large) earliest_of_late = earliest;
  }
  if (earliest) insert_stage(packer, earliest, earliest->stages.count, stage);
  return earliest != NULL;
}

static GpuStep *add_step(const Packer *packer, const Step *step) {
  GpuStep *added = NEW(packer->arena, GpuStep);
  *added = (GpuStep){.kind = step->kind, .step = step};
  PUSH(packer->arena, packer->entry->steps, added);
  return added;
}

// Right behind the launch that makes the sum, and behind the sums that are there already.
static void add_all_reduce(const Packer *packer, const Step *step) {
  GpuStep *sum = add_step(packer, step);
  GpuStep **steps = packer->entry->steps.items;
  int last = packer->entry->steps.count - 1, place = last;
  for (int i = last - 1; i >= packer->floor; i--) {
    if (steps[i]->kind != STEP_KERNEL) continue;
    if (buffer_place(&steps[i]->arguments, step->buffer) >= 0) break;
    place = i;
  }
  for (int i = last; i > place; i--) steps[i] = steps[i - 1];
  steps[place] = sum;
}

// ---- From the plan's steps ----

static void place_partials(Packer *packer, Buffer *buffer) {
  bool batched = buffer->node->batched;
  int64_t *used = &packer->partials_used[batched];
  int64_t *size = batched ? &packer->entry->row_bytes : &packer->entry->work_bytes;
  if (!batched) buffer->bytes = divide_up(buffer->bytes, 256) * 256;
  if ((*used + buffer->bytes) * (batched ? packer->usual_rows : 1) > PARTIALS_BYTES) *used = 0;
  buffer->offset = *used + (batched ? packer->plan->row_bytes : packer->plan->work_bytes);
  *used += buffer->bytes;
  if (buffer->offset + buffer->bytes > *size) *size = buffer->offset + buffer->bytes;
}

static void add_kernel(Packer *packer, const Step *step) {
  const Kernel *kernel = lower_kernel(packer->arena, NULL, step, packer->usual_rows);
  LaunchStage work = {.step = step,
                      .kernel = kernel,
                      .whole = kernel,
                      .flops = step->group->flops,
                      .flops_per_row = step->group->flops_per_row};
  const TfccMatmul *matmul = packer->tuning->bare_matmuls ? blas_matmul(kernel) : NULL;
  if (matmul) {
    GpuStep *launch = add_step(packer, step);
    launch->matmul = matmul;
    insert_stage(packer, launch, 0, work);
    return;
  }
  GpuStages stages = schedule_for_gpu(kernel, packer->tuning, packer->most_rows);
  if (stages.partials) place_partials(packer, stages.partials);
  for (int i = 0; i < stages.count; i++) {
    LaunchStage stage = i ? (LaunchStage){.step = step} : work;
    stage.schedule = stages.stages[i];
    stage.kernel = stage.schedule->kernel;
    stage.whole = i == stages.count - 1 ? kernel : NULL;
    if (!(packer->tuning->joined_launches && is_small(&stage) && join_launch(packer, stage)))
      insert_stage(packer, add_step(packer, step), 0, stage);
  }
}

static void add_steps(Packer *packer, const Step *steps, int count) {
  for (const Step *step = steps; step < steps + count; step += 1 + step->inside) {
    if (step->kind == STEP_KERNEL) {
      add_kernel(packer, step);
    } else if (step->kind == STEP_ALL_REDUCE) {
      add_all_reduce(packer, step);
    } else {
      GpuStep *loop = add_step(packer, step);
      int first = packer->floor = packer->entry->steps.count;
      add_steps(packer, step + 1, step->inside);
      packer->floor = packer->entry->steps.count;
      loop->inside = packer->floor - first;
    }
  }
}

// As many as keep every position within 32 bits, unless the model's own batch is larger still.
static int64_t choose_most_rows(const Plan *plan) {
  int64_t rows = MOST_ROWS;
  for (int entry = 0; entry < plan->module->entries.count; entry++)
    for (int i = 0; i < plan->entries[entry].buffers.count; i++)
      while (rows * plan->entries[entry].buffers.items[i]->stride > 1 << 30) rows /= 2;
  return rows >= 2 * plan->module->usual_rows ? rows : 4 * plan->module->usual_rows;
}

GpuPlan plan_for_gpu(const Module *module, const Tuning *tuning) {
  Arena *arena = module->graph->arena;
  const Plan *plan = plan_module(module, tuning);
  GpuPlan result = {plan, NEW_ARRAY(arena, GpuEntry, module->entries.count),
                    choose_most_rows(plan)};
  for (int i = 0; i < module->entries.count; i++) {
    const EntryPlan *entry = &plan->entries[i];
    result.entries[i] = (GpuEntry){.work_bytes = entry->work_bytes, .row_bytes = entry->row_bytes};
    Packer packer = {arena,
                     tuning,
                     entry,
                     &result.entries[i],
                     plan->module->usual_rows,
                     .most_rows = result.most_rows};
    add_steps(&packer, entry->steps.items, entry->steps.count);
  }
  return result;
}

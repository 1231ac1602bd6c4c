#include "codegen/gpu/launches.h"

enum {
  MOST_STAGES = 24,
  MOST_LOOKED_BACK = 12,     // launches
  PARTIALS_BYTES = 32 << 20, // split-K's buffers are a ring of about this size
  MOST_ROWS = 1 << 20,
};

typedef struct {
  Arena *arena;
  const Plan *plan;
  const EntryPlan *kernels;
  GpuEntry *entry;
  int64_t most_rows;
  int floor;                // nothing moves above this step
  int64_t partials_used[2]; // shared, and for each row
} Packer;

int argument_place(const GpuStep *launch, const Buffer *buffer) {
  for (int i = 0; i < launch->arguments.count; i++)
    if (launch->arguments.items[i].buffer == buffer) return i;
  return -1;
}

// ---- Dependences between kernels ----

typedef enum {
  TIE_NONE,
  TIE_ROW, // a row of one needs only the same row of the other
  TIE_ALL,
} Tie;

static Tie tie_to_buffer(const Kernel *kernel, const Buffer *buffer, bool written) {
  Tie tie = TIE_NONE;
  for (int i = 0; i < kernel->arguments.count; i++) {
    const KernelArgument *argument = &kernel->arguments.items[i];
    if (!(written || argument->array->written) || !buffers_overlap(argument->buffer, buffer))
      continue;
    if (argument->buffer != buffer || !buffer->batched) return TIE_ALL;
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
    if (tie_between(kernel, step->stages.items[i].code->kernel) != TIE_NONE) return true;
  return false;
}

// ---- Sharing launches ----

static bool is_small(const LaunchStage *stage) {
  return stage->code->schedule.is_small;
}

static bool has_room(const GpuStep *launch, const LaunchStage *stage) {
  return launch->kind == STEP_KERNEL && is_small(&launch->stages.items[0]) &&
         launch->stages.count < MOST_STAGES &&
         launch->arguments.count + stage->code->kernel->arguments.count <=
             MOST_LAUNCH_ARGUMENTS / 4;
}

static bool is_one_block(const LaunchStage *stage) {
  BlockCount count = stage->code->schedule.count;
  return count.blocks == 1 && !count.row_elements;
}

static bool is_by_row(const LaunchStage *stage) {
  return stage->code->schedule.direct.row != NULL;
}

static void insert_stage(const Packer *packer, GpuStep *launch, int place, LaunchStage stage) {
  PUSH(packer->arena, launch->stages, stage);
  LaunchStage *stages = launch->stages.items;
  for (int i = launch->stages.count - 1; i > place; i--) stages[i] = stages[i - 1];
  stages[place] = stage;
  for (int i = 0; i < stage.code->kernel->arguments.count; i++) {
    KernelArgument argument = stage.code->kernel->arguments.items[i];
    int known = argument_place(launch, argument.buffer);
    if (known < 0) PUSH(packer->arena, launch->arguments, argument);
    if (known >= 0 && argument.array->written) launch->arguments.items[known] = argument;
  }
}

// A stage can run after those that it depends on, in the same blocks, if each block needs only its
// own results. They become one chain, with the stage at its end.
static bool join_chains(const Packer *packer, GpuStep *launch, LaunchStage stage) {
  bool joins[MOST_STAGES] = {0};
  int count = launch->stages.count;
  const LaunchStage *stages = launch->stages.items;
  for (int i = 0, head = 0; i < count; i++) {
    if (!stages[i].follows) head = i;
    Tie tie = tie_between(stage.code->kernel, stages[i].code->kernel);
    if (tie == TIE_NONE) continue;
    if (!(is_one_block(&stage) && is_one_block(&stages[i])) &&
        !(tie == TIE_ROW && is_by_row(&stage) && is_by_row(&stages[i])))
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

// Puts the stage into the earliest launch that can take it. One that needs an all-reduce does not
// move above a large launch, since the all-reduce overlaps with that launch.
static bool join_launch(const Packer *packer, LaunchStage stage) {
  GpuStep **steps = packer->entry->steps.items;
  GpuStep *earliest = NULL, *earliest_of_late = NULL;
  bool passed_large = false;
  int launches = 0;
  for (int i = packer->entry->steps.count - 1; i >= packer->floor && launches < MOST_LOOKED_BACK;
       i--) {
    GpuStep *step = steps[i];
    if (is_tied_to(step, stage.code->kernel)) {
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

// Directly after the launch that computes its buffer, and after the all-reduces that are there
// already.
static void add_all_reduce(const Packer *packer, const Step *step) {
  GpuStep *sum = add_step(packer, step);
  GpuStep **steps = packer->entry->steps.items;
  int last = packer->entry->steps.count - 1, place = last;
  for (int i = last - 1; i >= packer->floor; i--) {
    if (steps[i]->kind != STEP_KERNEL) continue;
    if (argument_place(steps[i], step->buffer) >= 0) break;
    place = i;
  }
  for (int i = last; i > place; i--) steps[i] = steps[i - 1];
  steps[place] = sum;
}

// ---- From the plan's steps ----

static void place_partials(Packer *packer, Buffer *buffer) {
  bool batched = buffer->batched;
  int64_t *used = &packer->partials_used[batched];
  int64_t *size = batched ? &packer->entry->row_bytes : &packer->entry->work_bytes;
  if (!batched) buffer->bytes = quotient_up(buffer->bytes, 256) * 256;
  if ((*used + buffer->bytes) * (batched ? packer->plan->module->usual_rows : 1) > PARTIALS_BYTES)
    *used = 0;
  buffer->offset = *used + (batched ? packer->kernels->row_bytes : packer->kernels->work_bytes);
  *used += buffer->bytes;
  if (buffer->offset + buffer->bytes > *size) *size = buffer->offset + buffer->bytes;
}

// A bound on the rows lets most indices be 32 bits wide. Where the rows are an output axis, a block
// runs only if there is at least one.
static Kernel *with_bounded_rows(const Kernel *kernel, int64_t most_rows) {
  Kernel *copy = kernel_copy(kernel);
  for (Axis *axis = copy->axes.items; axis < copy->axes.items + copy->axes.count; axis++)
    if (axis->extent->op == EXPR_CALL)
      axis->extent = expr_call(kernel->pool, CALL_ROWS, axis->role == AXIS_OUTPUT, most_rows);
  return copy;
}

static void add_kernel(Packer *packer, const Step *step) {
  const Target *target = packer->plan->target;
  const Kernel *kernel = lower_kernel(packer->arena, packer->plan, step);
  Schedule schedule = choose_schedule(with_bounded_rows(kernel, packer->most_rows), target);
  GpuStages stages = write_gpu_loops(&schedule);
  if (stages.partials) place_partials(packer, stages.partials);
  for (int i = 0; i < stages.count; i++) {
    LaunchStage stage = {stages.items[i], step, i == stages.count - 1 ? kernel : NULL,
                         .flops = i ? 0 : step->group->flops, i ? 0 : step->group->flops_per_row};
    if (!(target->uses[USE_JOINED_LAUNCHES] && is_small(&stage) && join_launch(packer, stage)))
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

GpuPlan *pack_launches(const Plan *plan) {
  Arena *arena = plan->module->graph->arena;
  int count = plan->module->entries.count;
  GpuPlan *result = NEW(arena, GpuPlan);
  *result = (GpuPlan){plan, NEW_ARRAY(arena, GpuEntry, count), .most_rows = choose_most_rows(plan)};
  for (int i = 0; i < count; i++) {
    const EntryPlan *entry = &plan->entries[i];
    result->entries[i] = (GpuEntry){.work_bytes = entry->work_bytes, .row_bytes = entry->row_bytes};
    Packer packer = {arena, plan, entry, &result->entries[i], .most_rows = result->most_rows};
    add_steps(&packer, entry->steps.items, entry->steps.count);
  }
  return result;
}

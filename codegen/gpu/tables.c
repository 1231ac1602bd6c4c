// A GPU's launches as the runtime reads them.
#include "codegen/gpu/gpu.h"

#include "codegen/cpu/cpu.h"
#include "codegen/image/tables.h"

// The entry that `compare` runs: the training step, or else the first that takes rows.
static int compared_entry(const Module *module) {
  int found = -1;
  for (int i = 0; i < module->entries.count; i++) {
    unsigned flags = module->entries.items[i].flags;
    if (found >= 0 ? flags & ENTRY_ADVANCES_STEP && module->columns.count
                   : flags & ENTRY_TAKES_ROWS)
      found = i;
  }
  return found;
}

typedef struct {
  Arena *arena;
  CpuCode *code;
  const Target *cpu; // for reference kernels, or NULL
  LIST(TfccStep) steps;
} StepWriter;

static TfccStage stage_table(const StepWriter *writer, const GpuJob *job) {
  const Schedule *schedule = &job->stages[0]->schedule;
  const Group *group = job->step->group;
  TfccStage table = {group->name,
                     job->call ? "a call of BLAS" : schedule_text(schedule),
                     group->flops,
                     group->flops_per_row,
                     job->bytes,
                     .uses_tensor_cores =
                         uses_tensor_cores(schedule) ||
                         (job->call && schedule->target->precision.operand == NUMBER_TF32)};
  if (schedule->kind == SCHEDULE_TILED)
    table.tile = (TfccTile){tile_size(&schedule->tiled.tile, MATMUL_M),
                            tile_size(&schedule->tiled.tile, MATMUL_N)};
  if (writer->cpu)
    table.reference = arena_copy(
        writer->arena,
        (TfccKernel[]){cpu_compile_kernel(writer->code, job->step, job->lowered, writer->cpu)},
        sizeof(TfccKernel));
  return table;
}

// A tail has a block, so that it also runs where the chains have none.
static const TfccVariant *variant_tables(Arena *arena, const Launch *launch, int64_t divisor) {
  TfccVariant *variants = NEW_ARRAY(arena, TfccVariant, launch->variant_count + 1);
  for (int i = 0; i < launch->variant_count; i++) {
    int count = launch->chains.count;
    TfccBlocks *grid = NEW_ARRAY(arena, TfccBlocks, count + 1);
    for (int k = 0; k < count; k++) grid[k] = chain_blocks(launch->chains.items[k], i);
    grid->blocks /= divisor;
    grid[count].blocks = launch->tail.count != 0;
    variants[i] = (TfccVariant){launch->functions[i], launch->shared_bytes[i], grid, count + 1,
                                launch->cache_bytes};
  }
  return variants;
}

static int add_step(StepWriter *writer, TfccStep step) {
  PUSH(writer->arena, writer->steps, step);
  return writer->steps.count - 1;
}

static void close_step(const StepWriter *writer, int index) {
  writer->steps.items[index].inside = writer->steps.count - index - 1;
}

// A step that runs only some stages of another's launch.
static void add_share(StepWriter *writer, TfccStep whole, TfccLaunch launch, int first, int count) {
  launch.stages += first;
  launch.first_stage = first;
  launch.stage_count = count;
  whole.kernel.name = launch.stages->name;
  add_step(writer, (TfccStep){STEP_KERNEL, .kernel = whole.kernel,
                              .launch = arena_copy(writer->arena, &launch, sizeof launch)});
}

static void add_loop_body(StepWriter *writer, const GpuJobs *jobs, const TfccStep *whole,
                          TfccLaunch launch) {
  for (int i = 0; i < jobs->count; i++) {
    const GpuJob *job = jobs->items[i];
    if (job->kernel) {
      launch.selection = job->number;
      add_share(writer, *whole, launch, job->number, 1);
      continue;
    }
    int loop = add_step(writer, step_table(job->step));
    add_loop_body(writer, &job->body, whole, launch);
    close_step(writer, loop);
  }
}

static void add_all_reduces(StepWriter *writer, const GpuJobs *kernels, int first, int end) {
  for (int i = first; i < end; i++)
    if (kernels->items[i]->all_reduce) add_step(writer, step_table(kernels->items[i]->all_reduce));
}

// The all-reduces of the last piece follow the whole launch.
static void add_pieces(StepWriter *writer, const GpuJobs *kernels, int index) {
  static const TfccBlocks ONE_BLOCK = {.blocks = 1};
  TfccStep whole = writer->steps.items[index];
  TfccLaunch launch = *whole.launch;
  int first = 0;
  for (int end = 1; kernels->items[kernels->count - 1]->piece && end <= kernels->count; end++) {
    if (end < kernels->count && kernels->items[end]->piece == kernels->items[first]->piece)
      continue;
    launch.selection = -2 - kernels->items[first]->piece;
    add_share(writer, whole, launch, first, end - first);
    if (end == kernels->count) break;
    add_all_reduces(writer, kernels, first, end);
    first = end;
    TfccVariant tail = {launch.variants->function, launch.variants->shared_bytes, &ONE_BLOCK,
                        .grid_count = 1};
    launch.variants = arena_copy(writer->arena, &tail, sizeof tail);
  }
  close_step(writer, index);
  add_all_reduces(writer, kernels, first, kernels->count);
}

static void add_launch(StepWriter *writer, const Launch *launch) {
  Arena *arena = writer->arena;
  const Chain *chain = launch->chains.items[0];
  const GpuJobs *kernels = &launch->kernels;
  TfccStage *stages = NEW_ARRAY(arena, TfccStage, kernels->count);
  for (int i = 0; i < kernels->count; i++) stages[i] = stage_table(writer, kernels->items[i]);
  TfccLaunch table = {variant_tables(arena, launch, 1), stages, launch->variant_count,
                      kernels->count, .selection = TFCC_ALL_STAGES};
  TfccStep step = step_table(chain->jobs.items[0]->step);
  step.kernel = kernel_table(arena, kernels->items[0]->step, launch->arguments.items,
                             launch->arguments.count);
  step.kernel.matmul = library_call(launch);
  step.launch = arena_copy(arena, &table, sizeof table);
  int index = add_step(writer, step);
  if (!chain_loop(chain)) {
    add_pieces(writer, kernels, index);
    return;
  }
  table.variants = variant_tables(arena, launch, parallel_iterations(chain));
  add_loop_body(writer, &chain->jobs.items[0]->body, &step, table);
  close_step(writer, index);
}

static void add_launches(StepWriter *writer, const LaunchList *launches) {
  for (int i = 0; i < launches->count; i++) {
    Launch *launch = launches->items[i];
    launch->step = writer->steps.count;
    if (launch->loop) {
      add_step(writer, step_table(launch->loop->step));
      add_launches(writer, &launch->body);
      close_step(writer, launch->step);
    } else {
      add_launch(writer, launch);
    }
    TfccStep *step = &writer->steps.items[launch->step];
    step->branch = launch->branch;
    for (int branch = 0; branch < TFCC_BRANCHES; branch++)
      if (launch->after[branch]) step->after[branch] = launch->step - launch->after[branch]->step;
  }
}

TfccTarget gpu_table(const GpuPlan *plan, CpuCode *code, const Target *cpu) {
  Target *plain = arena_copy(code->arena, cpu, sizeof *cpu); // quick to compile
  memset(plain->uses, false, sizeof plain->uses);
  plain->uses[USE_VECTORS] = true;
  plain->uses_blas = false;
  TfccPlan *plans;
  TfccTarget table = target_table(plan->plan, &plans);
  for (int e = 0, compared = compared_entry(plan->plan->module); e < table.plan_count; e++) {
    StepWriter writer = {code->arena, code, .cpu = e == compared ? plain : NULL};
    add_launches(&writer, &plan->entries[e]);
    for (int i = 0; i < writer.steps.count; i++)
      table.uses_blas |= writer.steps.items[i].kernel.matmul != NULL;
    plans[e].steps = writer.steps.items;
    plans[e].step_count = writer.steps.count;
  }
  table.functions = plan->functions.items;
  table.function_count = plan->functions.count;
  table.has_tensor_cores = plan->plan->target->matrix != NULL;
  table.most_rows = plan->most_rows;
  return table;
}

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

static TfccStage stage_table(const LaunchStage *stage, CpuCode *code, const Target *cpu) {
  BlockCount count = stage->follows ? (BlockCount){0} : stage->code->schedule.count;
  TfccStage table = {stage->code->kernel->name, stage->flops,
                     stage->flops_per_row,      count.blocks,
                     count.row_elements,        .block_elements = count.block_elements};
  if (cpu && stage->whole)
    table.reference = arena_copy(
        code->arena, (TfccKernel[]){cpu_compile_kernel(code, stage->step, stage->whole, cpu)},
        sizeof(TfccKernel));
  return table;
}

static TfccStep launch_table(const GpuStep *step, CpuCode *code, const Target *cpu) {
  TfccStep table = step_table(step->step);
  table.inside = step->inside;
  if (step->kind != STEP_KERNEL) return table;
  TfccStage *stages = NEW_ARRAY(code->arena, TfccStage, step->stages.count);
  for (int i = 0; i < step->stages.count; i++)
    stages[i] = stage_table(&step->stages.items[i], code, cpu);
  table.kernel =
      kernel_table(code->arena, step->step, step->arguments.items, step->arguments.count);
  table.kernel.matmul = library_call(step);
  table.launch = arena_copy(
      code->arena, (TfccLaunch[]){{step->function, step->shared_bytes, stages, step->stages.count}},
      sizeof(TfccLaunch));
  return table;
}

TfccTarget gpu_table(const GpuPlan *plan, CpuCode *code, const Target *cpu) {
  Target *plain = arena_copy(code->arena, cpu, sizeof *cpu); // quick to compile
  memset(plain->uses, false, sizeof plain->uses);
  plain->uses[USE_VECTORS] = true;
  plain->uses_blas = false;
  TfccPlan *plans;
  TfccTarget table = target_table(plan->plan, &plans);
  for (int e = 0, compared = compared_entry(plan->plan->module); e < table.plan_count; e++) {
    const GpuEntry *entry = &plan->entries[e];
    TfccStep *steps = NEW_ARRAY(code->arena, TfccStep, entry->steps.count);
    for (int i = 0; i < entry->steps.count; i++) {
      steps[i] = launch_table(entry->steps.items[i], code, e == compared ? plain : NULL);
      table.uses_blas |= steps[i].kernel.matmul != NULL;
    }
    plans[e].steps = steps;
    plans[e].step_count = entry->steps.count;
    plans[e].work_bytes = entry->work_bytes;
    plans[e].row_bytes = entry->row_bytes;
  }
  table.functions = plan->functions.items;
  table.function_count = plan->functions.count;
  table.most_rows = plan->most_rows;
  return table;
}

#include "compiler/stages.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/print.h"
#include "compiler/pipeline.h"
#include "ir/graph/print.h"

static void print_kernel(FILE *out, const Plan *plan, int entry, int index, Stage stage) {
  Arena *arena = arena_create();
  const Step *step = &plan->entries[entry].steps.items[index];
  const Kernel **members = lower_row_kernel(arena, plan, step);
  Schedule *schedules = NEW_ARRAY(arena, Schedule, step->joined + 1);
  fprintf(out, "kernel %s, step %d of %s\n", members[0]->name, index,
          plan->module->entries.items[entry].name);
  for (int i = 0; i <= step->joined; i++) {
    schedules[i] = choose_schedule(members[i], plan->target);
    fprintf(out, "%sscheduled for %s in %s: %s\n",
            stage == STAGE_KERNEL ? kernel_text(members[i]) : "", plan->target->name,
            plan->target->precision.name, schedule_text(&schedules[i]));
  }
  if (schedules->sparse)
    fprintf(out, "where zeros are few: %s\n",
            schedule_text((Schedule[]){choose_dense_twin(schedules)}));
  if (stage == STAGE_KERNEL && !schedules->call)
    fprintf(out, "%s\n", routine_text(write_cpu_loops(schedules, step->joined + 1)));
  arena_destroy(arena);
}

// Equal kernels share a function, which is named after the first.
static void print_functions(FILE *out, Arena *arena, const TfccTarget *table, const char *comment) {
  for (const TfccPlan *plan = table->plans; plan < table->plans + table->plan_count; plan++)
    for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++)
      if (step->kernel.function_symbol)
        fprintf(out, "%s kernel %s is %s\n", comment, printable_name(arena, step->kernel.name),
                step->kernel.function_symbol);
}

static void print_for(FILE *out, const Plan *plan, Stage stage) {
  if (stage == STAGE_FUSED) {
    print_plan(out, plan);
  } else if (stage >= STAGE_LLVM) {
    CpuCode code = {.arena = plan->module->graph->arena};
    TfccTarget table = cpu_compile(&code, plan);
    print_functions(out, code.arena, &table, stage == STAGE_LLVM ? ";" : "#");
    BlobList units = cpu_code_finish(&code, stage == STAGE_LLVM ? FORM_IR : FORM_ASSEMBLY);
    for (int i = 0; i < units.count; i++) fwrite(units.items[i].bytes, 1, units.items[i].size, out);
  } else {
    for (int entry = 0; entry < plan->module->entries.count; entry++)
      for (int i = 0; i < plan->entries[entry].steps.count;
           i += 1 + plan->entries[entry].steps.items[i].joined)
        if (plan->entries[entry].steps.items[i].kind == STEP_KERNEL)
          print_kernel(out, plan, entry, i, stage);
  }
}

static GpuBuild *plan_for_gpu(const Module *module, const Targets *targets, int architecture,
                              Error *error) {
  GpuBuild *build = gpu_build_create(module->graph->arena, (ArchitectureList){&architecture, 1, 1},
                                     &targets->options);
  return plan_for_gpus(module, build, error) ? build : NULL;
}

static bool print_for_gpu(FILE *out, const Module *module, Targets *targets, Stage stage,
                          Error *error) {
  Arena *arena = module->graph->arena;
  ArchitectureList *list = &targets->architectures;
  const Nvrtc *nvrtc = stage >= STAGE_PTX ? nvrtc_open(arena, list, error) : NULL;
  if (stage >= STAGE_PTX && !nvrtc) return false;
  int newest = list->count ? list->items[list->count - 1] : NEWEST_DEFAULT_GPU;
  const GpuBuild *build = plan_for_gpu(module, targets, newest, error);
  if (!build) return false;
  const char *source = gpu_build_source(build, 0);
  const GpuCode *code =
      nvrtc ? nvrtc_finish(nvrtc_start(arena, nvrtc, source, newest), error) : NULL;
  if (nvrtc && !code) return false;
  if (code && stage == STAGE_CUBIN)
    return fwrite(code->cubin.bytes, 1, code->cubin.size, out), true;
  fputs(code ? code->ptx.bytes : source, out);
  for (char *rest = code ? arena_format(arena, "%s", code->report.bytes) : NULL; rest && *rest;)
    fprintf(out, "// %s\n", strsep(&rest, "\n"));
  fputs("\n// ---- Which function runs which kernels ----\n", out);
  for (int i = 0; i < build->variants.count; i++)
    print_launches(out, build->variants.items[i]->plan, arena_format(arena, "sm_%d", newest),
                   "// ");
  return true;
}

bool print_stage(FILE *out, const Module *module, TargetOptions options, Stage stage,
                 Error *error) {
  Arena *arena = module->graph->arena;
  Targets targets;
  if (!options.cpus) options.cpus = "native";
  if (!choose_targets(arena, &options, &targets, error)) return false;
  if (stage >= STAGE_CUDA) return print_for_gpu(out, module, &targets, stage, error);
  if (stage == STAGE_IR) print_module(out, module);
  for (int i = 0; stage != STAGE_IR && i < targets.cpus.count; i++)
    print_for(out, plan_for(module, &targets.cpus.items[i]), stage);
  for (int i = 0; stage == STAGE_SCHEDULE && i < targets.architectures.count; i++) {
    int architecture = targets.architectures.items[i];
    const GpuBuild *build = plan_for_gpu(module, &targets, architecture, error);
    if (!build) return false;
    print_launches(out, build->variants.items[0]->plan, arena_format(arena, "sm_%d", architecture),
                   "");
  }
  return true;
}

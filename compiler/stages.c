#include "compiler/stages.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/print.h"
#include "compiler/pipeline.h"
#include "ir/graph/print.h"

static void print_kernel(FILE *out, const Plan *plan, int entry, int index, Stage stage) {
  Arena *arena = arena_create();
  const Kernel *kernel = lower_kernel(arena, plan, &plan->entries[entry].steps.items[index]);
  Schedule schedule = choose_schedule(kernel, plan->target);
  fprintf(out, "kernel %s, step %d of %s\n%sscheduled for %s in %s: %s\n", kernel->name, index,
          plan->module->entries.items[entry].name, stage == STAGE_KERNEL ? kernel_text(kernel) : "",
          plan->target->name, plan->target->precision.name, schedule_text(&schedule));
  if (schedule.sparse)
    fprintf(out, "where zeros are few: %s\n",
            schedule_text((Schedule[]){choose_dense_twin(&schedule)}));
  if (stage == STAGE_KERNEL && !schedule.call)
    fprintf(out, "%s\n", routine_text(write_cpu_loops(&schedule)));
  arena_destroy(arena);
}

static void print_for(FILE *out, const Plan *plan, Stage stage) {
  if (stage == STAGE_FUSED) {
    print_plan(out, plan);
  } else if (stage >= STAGE_LLVM) {
    CpuCode code = {.arena = plan->module->graph->arena};
    cpu_compile(&code, plan);
    BlobList units = cpu_code_finish(&code, stage == STAGE_LLVM ? FORM_IR : FORM_ASSEMBLY);
    for (int i = 0; i < units.count; i++) fwrite(units.items[i].bytes, 1, units.items[i].size, out);
  } else {
    for (int entry = 0; entry < plan->module->entries.count; entry++)
      for (int i = 0; i < plan->entries[entry].steps.count; i++)
        if (plan->entries[entry].steps.items[i].kind == STEP_KERNEL)
          print_kernel(out, plan, entry, i, stage);
  }
}

static bool print_for_gpu(FILE *out, const Module *module, Targets *targets, Stage stage,
                          Error *error) {
  Arena *arena = module->graph->arena;
  ArchitectureList *list = &targets->architectures;
  const Nvrtc *nvrtc = stage == STAGE_PTX ? nvrtc_open(arena, list, error) : NULL;
  if (stage == STAGE_PTX && !nvrtc) return false;
  int newest = list->count ? list->items[list->count - 1] : NEWEST_DEFAULT_GPU;
  GpuBuild *build = gpu_build_create(arena, (ArchitectureList){&newest, 1, 1}, &targets->options);
  if (!plan_for_gpus(module, build, error)) return false;
  const char *source = gpu_build_source(build, 0);
  if (!nvrtc) return fputs(source, out), true;
  const GpuCode *code = nvrtc_finish(nvrtc_start(arena, nvrtc, source, newest), error);
  if (!code) return false;
  fputs(code->ptx.bytes, out);
  for (char *rest = arena_format(arena, "%s", code->report.bytes); rest && *rest;)
    fprintf(out, "// %s\n", strsep(&rest, "\n"));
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
  for (int i = 0; stage == STAGE_SCHEDULE && i < targets.architectures.count; i++)
    print_for(out,
              plan_for(module, gpu_targets(arena, targets.architectures.items[i], &options).items),
              stage);
  return true;
}

#include "codegen/cpu/cpu.h"

#include "codegen/cpu/barriers.h"
#include "codegen/kernel/print.h"

#include <inttypes.h>
#include <math.h>

static const TfccMatmul *kept(Arena *arena, const TfccMatmul *matmul) {
  return matmul ? arena_copy(arena, matmul, sizeof *matmul) : NULL;
}

static CpuKernel left_to_blas(Arena *arena, const Kernel *kernel, const TfccMatmul *matmul,
                              double flops) {
  const double task_flops = 1e6, most_tasks = 64;
  CpuKernel result = {"NULL", (int64_t)fmin(1 + flops / task_flops, most_tasks),
                      .matmul = kept(arena, matmul)};
  for (int i = 0; i < kernel->arguments.count; i++)
    PUSH(arena, result.arguments, kernel->arguments.items[i].buffer);
  return result;
}

static CpuKernel compile_step(const CpuTarget *target, CpuCode *code, const Step *step) {
  Arena *arena = arena_create();
  int64_t rows = target->plan->module->usual_rows;
  const Kernel *kernel = lower_kernel(arena, NULL, step, rows);
  const TfccMatmul *matmul = target->tuning.bare_matmuls ? blas_matmul(kernel) : NULL;
  double flops = step->group->flops + step->group->flops_per_row * (double)rows;
  CpuKernel result = matmul ? left_to_blas(code->arena, kernel, matmul, flops)
                            : cpu_code_add(code, kernel, target->processor, &target->tuning);
  if (step->microbatch_rows == 1 && kernel_is_contraction(kernel)) { // it has lost its axis of rows
    Step whole = *step;
    whole.microbatch_rows = 0;
    kernel = lower_kernel(arena, NULL, &whole, rows);
  }
  result.sizes = kept(code->arena, blas_sizes(kernel));
  arena_destroy(arena);
  return result;
}

void cpu_compile(CpuTarget *target, CpuCode *code) {
  const Module *module = target->plan->module;
  target->kernels = NEW_ARRAY(code->arena, CpuKernel *, module->entries.count);
  for (int e = 0; e < module->entries.count; e++) {
    const EntryPlan *entry = &target->plan->entries[e];
    target->kernels[e] = NEW_ARRAY(code->arena, CpuKernel, entry->steps.count);
    for (int i = 0; i < entry->steps.count; i++) {
      if (entry->steps.items[i].kind != STEP_KERNEL) continue;
      target->kernels[e][i] = compile_step(target, code, &entry->steps.items[i]);
    }
  }
}

void cpu_add_kernel(Text *text, const Step *step, const CpuKernel *kernel) {
  text_add(text, "{.function = %s, .tasks = %" PRId64 ", .rows_per_task = %" PRId64 ", ",
           kernel->function, kernel->tasks, kernel->rows_per_task);
  text_add(text, ".matmul = %s, .sizes = %s, ", blas_matmul_text(text->arena, kernel->matmul),
           blas_matmul_text(text->arena, kernel->sizes));
  tables_add_kernel(text, step, kernel->arguments.items, kernel->arguments.count);
  text_add(text, "}");
}

typedef struct {
  const CpuTarget *target;
  const bool *(*barriers)[2]; // by entry, by whether steps are replicated, and by step
} Steps;

static void write_step(Text *text, int entry, int index, void *context) {
  const Steps *steps = context;
  const Step *step = &steps->target->plan->entries[entry].steps.items[index];
  text_add(text, ".barrier = %d, .barrier_if_replicating = %d, ", steps->barriers[entry][0][index],
           steps->barriers[entry][1][index]);
  if (step->kind != STEP_KERNEL) return;
  text_add(text, ".kernel = ");
  cpu_add_kernel(text, step, &steps->target->kernels[entry][index]);
}

void cpu_add_target(Tables *tables, const CpuTarget *target) {
  int entries = target->plan->module->entries.count;
  Steps steps = {target, arena_allocate(tables->arena, (size_t)entries, sizeof *steps.barriers)};
  for (int e = 0; e < entries; e++)
    for (int replicating = 0; replicating < 2; replicating++)
      steps.barriers[e][replicating] =
          place_barriers(tables->arena, &target->plan->entries[e], target->kernels[e], replicating);
  text_add(&tables->members, "\n{.name = \"%s\", .features = \"%s\",\n", target->processor->name,
           target->processor->needs);
  tables_add_plan(tables, &tables->members, target->plan, write_step, &steps);
  text_add(&tables->members, "},");
}

void cpu_add_objects(Tables *tables, CpuCode *code) {
  for (int i = 0; i < code->names.count; i++)
    text_add(&tables->definitions, "TfccFunction %s __attribute__((visibility(\"hidden\")));\n",
             code->names.items[i]);
  const Blob *objects = cpu_code_finish(code, FORM_OBJECT);
  for (int i = 0; i < code->units.count; i++) {
    GeneratedFile file = {arena_format(tables->arena, "kernels%d.o", i), objects[i].bytes,
                          objects[i].size};
    PUSH(tables->arena, tables->generated->files, file);
  }
}

void cpu_print_kernels(FILE *out, const CpuTarget *target) {
  const Module *module = target->plan->module;
  for (int e = 0; e < module->entries.count; e++) {
    const EntryPlan *entry = &target->plan->entries[e];
    for (int i = 0; i < entry->steps.count; i++) {
      if (entry->steps.items[i].kind != STEP_KERNEL) continue;
      Arena *arena = arena_create();
      const Kernel *kernel = lower_kernel(arena, NULL, &entry->steps.items[i], module->usual_rows);
      fprintf(out, "kernel %s, step %d of %s\n%s", kernel->name, i, module->entries.items[e].name,
              kernel_text(kernel));
      Scheduled scheduled = schedule_for_cpu(kernel, target->processor, &target->tuning);
      fprintf(out, "scheduled for %s\n%s\n", target->processor->name,
              routine_text(scheduled.routine));
      arena_destroy(arena);
    }
  }
}

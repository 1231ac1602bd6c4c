#include "codegen/codegen.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cuda/cuda.h"
#include "codegen/switches.h"
#include "ir/graph/print.h"

#include <string.h>

typedef LIST(CpuTarget) CpuTargetList;

// A library takes plain matrices, and fuses nothing.
static void tune_for_blas(Tuning *tuning) {
  tuning->bare_matmuls = true;
  tuning->panel = 0;
  tuning->spread_strides = tuning->skip_zeros = tuning->fuse_totals = false;
}

static const char *choose_cpus(Arena *arena, const CodegenOptions *options, CpuTargetList *cpus) {
  ProcessorList processors = {0};
  const char *problem = choose_processors(arena, options->cpus, &processors);
  for (int i = 0; !problem && i < processors.count; i++) {
    CpuTarget cpu = {.processor = processors.items[i],
                     .tuning = processor_tuning(processors.items[i])};
    if (!llvm_can_target(cpu.processor))
      return arena_format(arena, "this LLVM was built without %s", cpu.processor->name);
    cpu.tuning.across_ranks = options->across_ranks;
    if (options->blas) tune_for_blas(&cpu.tuning);
    problem = disable_optimisations(arena, options->disabled, &cpu.tuning);
    PUSH(arena, *cpus, cpu);
  }
  return problem;
}

// The members become a macro, whose lines must be joined.
static const char *finish_tables(Tables *tables) {
  text_add(&tables->definitions, "#define GENERATED_MEMBERS");
  for (const char *line = text_string(&tables->members); *line;) {
    int length = (int)strcspn(line, "\n");
    text_add(&tables->definitions, " \\\n%.*s", length, line);
    line += length + (line[length] != '\0');
  }
  text_add(&tables->definitions, "\n");
  return text_string(&tables->definitions);
}

const char *codegen_generate(const Module *module, const CodegenOptions *options,
                             Generated *generated) {
  Arena *arena = module->graph->arena;
  CpuTargetList cpus = {0};
  const char *problem = choose_cpus(arena, options, &cpus);
  CudaTarget gpu;
  if (problem || (problem = cuda_read_options(arena, options, &gpu))) return problem;

  *generated = (Generated){0};
  Tables tables = {arena, {.arena = arena}, {.arena = arena}, generated};
  CpuCode code = {.arena = arena};
  tables_add_model(&tables, module);
  text_add(&tables.members, " .cpu_count = %d, .cpus = (const TfccTarget[]){", cpus.count);
  for (CpuTarget *cpu = cpus.items; cpu < cpus.items + cpus.count; cpu++) {
    cpu->plan = plan_module(module, &cpu->tuning);
    cpu_compile(cpu, &code);
    cpu_add_target(&tables, cpu);
  }
  text_add(&tables.members, "},\n");
  problem = cuda_start(&gpu, module);
  if (gpu.jobs) cuda_add_references(&gpu, &code, cpus.items[cpus.count - 1].processor);
  cpu_add_objects(&tables, &code);
  if (gpu.jobs) problem = cuda_finish(&tables, &gpu);
  generated->without_gpus = problem;
  if (problem && gpu.is_required) return problem;
  generated->tables = finish_tables(&tables);
  return NULL;
}

static void print_code(FILE *out, Arena *arena, CpuTarget *cpu, UnitForm form) {
  CpuCode code = {.arena = arena};
  cpu_compile(cpu, &code);
  const Blob *units = cpu_code_finish(&code, form);
  for (int i = 0; i < code.units.count; i++) fwrite(units[i].bytes, 1, units[i].size, out);
}

// Unless processors are named, it shows the code for this one.
const char *codegen_print(const Module *module, const CodegenOptions *options, Stage stage,
                          FILE *out) {
  Arena *arena = module->graph->arena;
  if (stage == STAGE_CUDA || stage == STAGE_PTX) return cuda_print(out, module, options, stage);
  CodegenOptions shown = *options;
  if (!shown.cpus) shown.cpus = "native";
  CpuTargetList cpus = {0};
  const char *problem = choose_cpus(arena, &shown, &cpus);
  if (problem) return problem;
  if (stage == STAGE_IR) print_module(out, module);
  for (int i = 0; stage != STAGE_IR && i < cpus.count; i++) {
    CpuTarget *cpu = &cpus.items[i];
    cpu->plan = plan_module(module, &cpu->tuning);
    if (stage == STAGE_FUSED)
      print_plan(out, cpu->plan);
    else if (stage == STAGE_KERNEL)
      cpu_print_kernels(out, cpu);
    else
      print_code(out, arena, cpu, stage == STAGE_LLVM ? FORM_IR : FORM_ASSEMBLY);
  }
  return NULL;
}

MemoryNeed codegen_memory_need(const Module *module) {
  ProcessorList native = {0};
  choose_processors(module->graph->arena, "native", &native);
  Tuning tuning = processor_tuning(native.items[0]);
  const Plan *plan = plan_module(module, &tuning);
  MemoryNeed most = {0};
  for (int i = 0; i < module->entries.count; i++) {
    const EntryPlan *steps = &plan->entries[i];
    if (steps->work_bytes > most.fixed) most.fixed = steps->work_bytes;
    if (steps->row_bytes > most.per_row) most.per_row = steps->row_bytes;
    if (steps->scratch_bytes > most.per_thread) most.per_thread = steps->scratch_bytes;
  }
  most.fixed += plan->variable_bytes + plan->constant_bytes;
  return most;
}

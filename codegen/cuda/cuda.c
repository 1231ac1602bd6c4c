#include "codegen/cuda/cuda.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cuda/toolkit.h"
#include "codegen/switches.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// ---- Options ----

static const char *read_tuning(Arena *arena, const CodegenOptions *options, Tuning *tuning) {
  // There are no lanes: tiles turn and pad their operands on the way, so none is ever copied.
  *tuning = (Tuning){.register_tiles = true,
                     .direct_matmuls = true,
                     .split_sums = true,
                     .joined_launches = true,
                     .bare_matmuls = options->blas,
                     .private_bytes = 4096,
                     .across_ranks = true};
  return disable_optimisations(arena, options->disabled, tuning);
}

static int by_value(const void *a, const void *b) {
  return *(const int *)a - *(const int *)b;
}

static const char *read_architectures(Arena *arena, const char *names, ArchitectureList *list) {
  for (char *rest = arena_format(arena, "%s", names); rest;) {
    const char *name = strsep(&rest, ","), *digits = name + (strncmp(name, "sm_", 3) ? 0 : 3);
    size_t length = strspn(digits, "0123456789");
    if (digits[length] || length < 2 || length > 3 || *digits == '0')
      return arena_format(arena, "--gpu takes none, or a list such as sm_70,sm_90, and not '%s'",
                          name);
    int architecture = (int)strtol(digits, NULL, 10);
    if (list->count &&
        bsearch(&architecture, list->items, (size_t)list->count, sizeof(int), by_value))
      continue;
    PUSH(arena, *list, architecture);
    qsort(list->items, (size_t)list->count, sizeof(int), by_value);
  }
  return NULL;
}

static const char *refuse_architecture(Arena *arena, const Nvrtc *nvrtc, int architecture) {
  Text text = {.arena = arena};
  text_add(&text, "NVRTC %d.%d has no sm_%d%s; it has", nvrtc->major, nvrtc->minor, architecture,
           architecture < 75 && nvrtc->major > 12 ? ", which needs NVRTC 12" : "");
  for (int i = 0; i < nvrtc->supported.count; i++)
    text_add(&text, "%s sm_%d", i ? "," : "", nvrtc->supported.items[i]);
  return text_string(&text);
}

const char *cuda_read_options(Arena *arena, const CodegenOptions *options, CudaTarget *target) {
  bool is_named = options->gpus && strcmp(options->gpus, "none") != 0;
  *target = (CudaTarget){.is_required = is_named && strcmp(options->gpus, DEFAULT_GPUS) != 0,
                         .references.arena = arena};
  target->is_wanted = target->is_required || (is_named && !toolkit_is_declined());
  const char *problem = read_tuning(arena, options, &target->tuning);
  return problem || !target->is_required
             ? problem
             : read_architectures(arena, options->gpus, &target->architectures);
}

static const char *open_nvrtc(Arena *arena, CudaTarget *target) {
  const Nvrtc *nvrtc = nvrtc_open(arena, target->architectures);
  if (!nvrtc) return "NVRTC was not found; load a CUDA module, or see `tfcc doctor`";
  int lacking = nvrtc_lacks(nvrtc, target->architectures);
  if (lacking) return refuse_architecture(arena, nvrtc, lacking);
  if (!target->is_required) target->architectures = nvrtc_default_architectures(arena, nvrtc);
  target->nvrtc = nvrtc;
  return NULL;
}

// ---- Code ----

const char *cuda_start(CudaTarget *target, const Module *module) {
  Arena *arena = module->graph->arena;
  const char *problem = target->is_wanted && !target->nvrtc ? open_nvrtc(arena, target) : NULL;
  if (!target->nvrtc) return problem;
  target->plan = plan_for_gpu(module, &target->tuning);
  for (int entry = 0; entry < module->entries.count; entry++) {
    for (int i = 0; i < target->plan.entries[entry].steps.count; i++) {
      const GpuStep *step = target->plan.entries[entry].steps.items[i];
      if (step->arguments.count > MOST_LAUNCH_ARGUMENTS)
        return arena_format(arena, "%s takes %d tensors, and a GPU's kernel at most %d",
                            step->step->group->name, step->arguments.count, MOST_LAUNCH_ARGUMENTS);
    }
  }
  target->source = write_cuda_source(&target->plan);
  target->jobs = nvrtc_start(arena, target->nvrtc, target->source.text, target->architectures);
  return NULL;
}

void cuda_add_references(CudaTarget *target, CpuCode *code, const Processor *processor) {
  const Module *module = target->plan.plan->module;
  const GpuEntry *entry = NULL; // the one that `compare` runs
  for (int i = 0; i < module->entries.count; i++) {
    unsigned flags = module->entries.items[i].flags;
    if (entry ? flags & ENTRY_ADVANCES_STEP && module->columns.count : flags & ENTRY_TAKES_ROWS)
      entry = &target->plan.entries[i];
  }
  Tuning plain = {.lanes = processor->lanes}; // quick to compile
  for (int i = 0; entry && i < entry->steps.count; i++) {
    for (int k = 0; k < entry->steps.items[i]->stages.count; k++) {
      const Kernel *kernel = entry->steps.items[i]->stages.items[k].whole;
      if (!kernel) continue;
      CpuKernel reference = cpu_code_add(code, kernel, processor, &plain);
      *table_place(&target->references, (const void *)&kernel, sizeof kernel) =
          arena_copy(code->arena, &reference, sizeof reference);
    }
  }
}

const char *cuda_print(FILE *out, const Module *module, const CodegenOptions *options,
                       Stage stage) {
  Arena *arena = module->graph->arena;
  CudaTarget target;
  const char *problem = cuda_read_options(arena, options, &target);
  if (problem) return problem;
  if (stage == STAGE_CUDA) {
    target.plan = plan_for_gpu(module, &target.tuning);
    fputs(write_cuda_source(&target.plan).text, out);
    return NULL;
  }
  if ((problem = open_nvrtc(arena, &target))) return problem;
  ArchitectureList *list = &target.architectures;
  *list = (ArchitectureList){&list->items[list->count - 1], 1, 1};
  GpuCode code;
  if ((problem = cuda_start(&target, module)) || (problem = nvrtc_finish(target.jobs, &code)))
    return problem;
  fputs(code.ptx.bytes, out);
  for (const char *line = code.report.bytes; *line; line += *line == '\n') {
    int length = (int)strcspn(line, "\n");
    fprintf(out, "// %.*s\n", length, line);
    line += length;
  }
  return NULL;
}

// ---- Tables ----

static void add_bytes(Text *text, const Buffer *buffer) {
  text_add(text, "{.%s = %" PRId64 "},", buffer->node->batched ? "per_row" : "fixed",
           buffer->layout.size * type_bytes(buffer->node->type));
}

static void add_reference(Text *text, const LaunchStage *stage, const CpuKernel *reference) {
  text_add(text, ", .reference = &(const TfccKernel)");
  cpu_add_kernel(text, stage->step, reference);
  text_add(text, ", .extents = (const TfccExtent[]){");
  for (int i = 0; i < stage->whole->arguments.count; i++) {
    const KernelArgument *argument = &stage->whole->arguments.items[i];
    Type type = argument->buffer->node->type;
    text_add(text, "{%d, ", type_storage(type));
    add_bytes(text, argument->buffer);
    text_add(text, " %d},", argument->array->written);
  }
  text_add(text, "}");
}

static void add_stage(Text *text, const CudaTarget *target, const LaunchStage *stage) {
  BlockCount count = stage->schedule && !stage->follows ? stage->schedule->count : (BlockCount){0};
  text_add(text, "\n   {");
  text_add_c_string(text, stage->kernel->name);
  text_add(text, ", %g, %g, %" PRId64 ", %" PRId64 ", %" PRId64, stage->flops, stage->flops_per_row,
           count.blocks, count.row_elements, count.block_elements);
  const CpuKernel *reference =
      table_find(&target->references, (const void *)&stage->whole, sizeof stage->whole);
  if (reference) add_reference(text, stage, reference);
  text_add(text, "},");
}

static void write_step(Text *text, int entry, int index, void *context) {
  const CudaTarget *target = context;
  const GpuStep *step = target->plan.entries[entry].steps.items[index];
  if (step->kind != STEP_KERNEL) return;
  text_add(text, ".kernel = {.matmul = %s, ", blas_matmul_text(text->arena, step->matmul));
  tables_add_kernel(text, step->step, step->arguments.items, step->arguments.count);
  text_add(text, "}, .launch = &(const TfccLaunch){");
  const LaunchCode *codes = launch_codes(&target->source, step);
  if (codes)
    text_add(text, "%d, %d, %d, %d, ", codes[0].function, codes[1].function, codes[0].shared_bytes,
             codes[1].shared_bytes);
  text_add(text, ".argument_bytes = (const TfccSize[]){");
  for (int i = 0; i < step->arguments.count; i++) add_bytes(text, step->arguments.items[i]);
  text_add(text, "}, .stage_count = %d, .stages = (const TfccStage[]){", step->stages.count);
  for (int i = 0; i < step->stages.count; i++) add_stage(text, target, &step->stages.items[i]);
  text_add(text, "}}");
}

// The plan with a step for each launch.
static const Plan *plan_of_launches(Arena *arena, const GpuPlan *gpu, bool *uses_blas) {
  int count = gpu->plan->module->entries.count;
  Plan *plan = arena_copy(arena, gpu->plan, sizeof *plan);
  plan->entries = NEW_ARRAY(arena, EntryPlan, count);
  for (int i = 0; i < count; i++) {
    const GpuEntry *entry = &gpu->entries[i];
    plan->entries[i] = (EntryPlan){.columns = gpu->plan->entries[i].columns,
                                   .outputs = gpu->plan->entries[i].outputs,
                                   .work_bytes = entry->work_bytes,
                                   .row_bytes = entry->row_bytes};
    for (int k = 0; k < entry->steps.count; k++) {
      Step step = *entry->steps.items[k]->step;
      step.inside = entry->steps.items[k]->inside;
      *uses_blas |= entry->steps.items[k]->matmul != NULL;
      PUSH(arena, plan->entries[i].steps, step);
    }
  }
  return plan;
}

const char *cuda_finish(Tables *tables, CudaTarget *target) {
  int count = target->architectures.count;
  GpuCode *codes = NEW_ARRAY(tables->arena, GpuCode, count);
  const char *problem = nvrtc_finish(target->jobs, codes);
  if (problem) return problem;

  Text *text = &tables->members;
  bool uses_blas = false;
  text_add(text, " .gpu = &(const TfccGpu){.target = {.name = \"cuda\",\n");
  tables_add_plan(tables, text, plan_of_launches(tables->arena, &target->plan, &uses_blas),
                  write_step, target);
  text_add(text, "},\n .uses_blas = %d, .most_rows = %" PRId64 ", .cuda_version = %d,\n", uses_blas,
           target->plan.most_rows, 1000 * target->nvrtc->major + 10 * target->nvrtc->minor);
  text_add(text, " .image_count = %d, .images = (const TfccImage[]){", count + 1);
  for (int i = 0; i <= count; i++) {
    const GpuCode *code = &codes[i < count ? i : count - 1];
    Blob image = i < count ? code->cubin : code->ptx;
    text_add(text, "{%d, %d, %s},", code->architecture, i == count,
             tables_embed(tables, image.bytes, image.size + 1));
  }
  text_add(text, "},\n .function_count = %d, .functions = (const char *const[]){",
           target->source.functions.count);
  for (int i = 0; i < target->source.functions.count; i++)
    text_add(text, "\n  \"%s\",", target->source.functions.items[i]);
  text_add(text, "NULL}},\n");
  return NULL;
}

#include "compiler/pipeline.h"

#include "codegen/cpu/cpu.h"
#include "codegen/gpu/source.h"
#include "codegen/image/tables.h"
#include "ir/graph/verify.h"
#include "ir/rewrite/rewrite.h"

#include <inttypes.h>

static const Module *verified(const Module *module) {
  const char *fault = verify_module(module);
  if (fault) invariant_broken(__FILE__, __LINE__, fault);
  return module;
}

// .model -> syntax tree -> tensor graph, with gradients
Model *model_load_text(Diagnostics *diagnostics, const char *path, const char *text,
                       const Define *defines, int count, NumberType real) {
  if (setjmp(diagnostics->failed)) return NULL;
  Program program = program_load(diagnostics, path, text, defines, count);
  Model *model = lower_model(diagnostics, &program, real);
  verified(&model->module);
  model->meaning = arena_format(diagnostics->arena, "%016" PRIx64,
                                program_meaning(diagnostics->arena, &program));
  model->consts = program_consts(diagnostics->arena, &program, defines, count);
  return model;
}

Model *model_load(Arena *arena, const char *path, const Define *defines, int define_count,
                  NumberType real, FILE *diagnostics) {
  return model_load_text(&(Diagnostics){.arena = arena, .out = diagnostics}, path, NULL, defines,
                         define_count, real);
}

// tensor graph -> rewritten graph -> plan
const Plan *plan_for(const Module *module, const Target *target) {
  return plan_module(verified(rewrite_module(module, target)), target);
}

// plan -> kernels -> schedules -> loops -> launches -> CUDA
bool plan_for_gpus(const Module *module, GpuBuild *build, Error *error) {
  for (int i = 0; i < build->variants.count; i++) {
    GpuVariant *variant = build->variants.items[i];
    variant->plan = pack_launches(plan_for(module, &variant->target));
    if (!write_cuda(variant->plan, &build->definitions, error)) return false;
  }
  return true;
}

BlobList compile_module(const Module *module, const Targets *targets, TfccProgram program,
                        Error *error) {
  Arena *arena = module->graph->arena;
  const Target *first_cpu = targets->cpus.items, *last_cpu = first_cpu + targets->cpus.count - 1;
  error->message[0] = '\0';

  // CUDA -> NVRTC, which works in the background from here on
  GpuBuild *gpus = gpu_build_open(arena, targets, error);
  if (gpus && !plan_for_gpus(module, gpus, error)) gpus = NULL;
  if (gpus) gpu_build_start(gpus);

  // plan -> kernels -> schedules -> loops -> LLVM -> objects
  CpuCode code = {.arena = arena};
  TfccTarget *cpus = NEW_ARRAY(arena, TfccTarget, targets->cpus.count);
  program.cpus = cpus;
  for (const Target *cpu = first_cpu; cpu <= last_cpu; cpu++)
    cpus[program.cpu_count++] = cpu_compile(&code, plan_for(module, cpu));
  for (int i = 0; gpus && i < gpus->variants.count; i++)
    gpus->variants.items[i]->table = gpu_table(gpus->variants.items[i]->plan, &code, last_cpu);
  BlobList objects = cpu_code_finish(&code, FORM_OBJECT);

  // cubins and tables -> one more object
  if (!(gpus && gpu_build_finish(gpus, &program, error)) && targets->architectures.count)
    return (BlobList){0};
  program.precision = targets->options.precision;
  tabulate_module(&program, module, real_type(&program));
  ProgramImage image = flatten_program(arena, &program);
  PUSH(arena, objects, llvm_image_object(arena, last_cpu, &image));
  return objects;
}

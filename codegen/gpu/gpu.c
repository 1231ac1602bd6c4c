#include "codegen/gpu/gpu.h"

#include "codegen/gpu/cuda/toolkit.h"
#include "codegen/gpu/source.h"

#include <stdlib.h>

GpuBuild *gpu_build_create(Arena *arena, ArchitectureList architectures,
                           const TargetOptions *options) {
  GpuBuild *build = NEW(arena, GpuBuild);
  Table known = build->definitions = (Table){.arena = build->arena = arena};
  for (int i = 0; i < architectures.count; i++) {
    GpuUnit unit = {.architecture = architectures.items[i]};
    TargetList targets = gpu_targets(arena, unit.architecture, options);
    for (Target *target = targets.items; target < targets.items + targets.count; target++) {
      target->name = NULL;
      void **variant = table_place(&known, target, sizeof *target);
      if (!*variant) {
        *variant = arena_copy(arena, &(GpuVariant){.target = *target}, sizeof(GpuVariant));
        PUSH(arena, build->variants, *variant);
      }
      PUSH(arena, unit.variants, *variant);
    }
    PUSH(arena, build->units, unit);
  }
  return build;
}

GpuBuild *gpu_build_open(Arena *arena, const Targets *targets, Error *error) {
  ArchitectureList architectures = targets->architectures;
  const char *names = targets->options.gpus;
  if (!architectures.count && (!names || strcmp(names, "none") == 0 || toolkit_is_declined()))
    return NULL;
  const Nvrtc *nvrtc = nvrtc_open(arena, &architectures, error);
  if (!nvrtc) return NULL;
  GpuBuild *build = gpu_build_create(arena, architectures, &targets->options);
  build->nvrtc = nvrtc;
  return build;
}

const char *gpu_build_source(const GpuBuild *build, int unit) {
  LIST(GpuPlan *) plans = {0};
  for (int i = 0; i < build->units.items[unit].variants.count; i++)
    PUSH(build->arena, plans, build->units.items[unit].variants.items[i]->plan);
  return cuda_source(build->arena, plans.items, plans.count);
}

void gpu_build_start(GpuBuild *build) {
  for (int i = 0; i < build->units.count; i++)
    build->units.items[i].job = nvrtc_start(build->arena, build->nvrtc, gpu_build_source(build, i),
                                            build->units.items[i].architecture);
}

typedef LIST(TfccTarget) TargetTables;

// As the assembler reports them, or 0.
static const int *count_registers(Arena *arena, const TfccTarget *table, const char *report) {
  int *registers = NEW_ARRAY(arena, int, table->function_count + 1);
  for (int i = 0; i < table->function_count; i++) {
    const char *at = strstr(report, arena_format(arena, "function '%s'", table->functions[i]));
    if (at && (at = strstr(at, "Used ")))
      registers[i] = (int)strtol(at + strlen("Used "), NULL, 10);
  }
  return registers;
}

static void add_image(const GpuBuild *build, const GpuUnit *unit, const GpuCode *all, bool is_ptx,
                      TargetTables *tables) {
  Blob code = is_ptx ? all->ptx : all->cubin;
  TfccImage *image = NEW(build->arena, TfccImage);
  *image = (TfccImage){is_ptx, 1000 * build->nvrtc->major + 10 * build->nvrtc->minor,
                       (const unsigned char *)code.bytes, (int64_t)code.size + 1};
  for (int i = 0; i < unit->variants.count; i++) {
    TfccTarget table = unit->variants.items[i]->table;
    table.name = arena_format(build->arena, "%s_%d", is_ptx ? "compute" : "sm", unit->architecture);
    table.architecture = unit->architecture;
    table.image = image;
    table.registers = count_registers(build->arena, &table, all->report.bytes);
    PUSH(build->arena, *tables, table);
  }
}

// The newest architecture's PTX serves all later ones.
bool gpu_build_finish(GpuBuild *build, TfccProgram *program, Error *error) {
  TargetTables tables = {0};
  bool is_whole = true;
  for (int i = 0; i < build->units.count; i++) {
    const GpuUnit *unit = &build->units.items[i];
    const GpuCode *code = nvrtc_finish(unit->job, is_whole ? error : IGNORED_ERROR);
    is_whole &= code != NULL;
    if (code) add_image(build, unit, code, false, &tables);
    if (code && i == build->units.count - 1) add_image(build, unit, code, true, &tables);
  }
  program->gpus = is_whole ? tables.items : NULL;
  program->gpu_count = is_whole ? tables.count : 0;
  return is_whole;
}

#include "codegen/gpu/source.h"

#include "codegen/gpu/cuda/emit.h"
#include "ir/support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

extern const char cuda_prelude[]; // prelude.cuh

typedef struct {
  Arena *arena;
  GpuPlan *plan;
  Table *known; // CudaDefinitions, by their parameters and body
  Table places; // in the plan's list of functions, by name
} CudaWriter;

typedef struct {
  const char *name, *text;
} CudaDefinition;

// A kernel's name may come from a user's file, and so may hold anything.
static const char *identifier(Arena *arena, const char *kind, int number, const char *name) {
  char *text = arena_format(arena, "%s%d_%.48s", kind, number, name);
  for (char *c = text; *c; c++)
    if (!isascii(*c) || !isalnum(*c)) *c = '_';
  return text;
}

// Returns the name of the function, or of an equal one.
static const char *define(CudaWriter *writer, const char *qualifier, const char *kind,
                          const char *name, const char *text) {
  int number = (int)writer->known->count;
  void **place = table_place(writer->known, text, strlen(text));
  CudaDefinition *definition = *place = *place ? *place : NEW(writer->arena, CudaDefinition);
  if (!definition->name) {
    definition->name = identifier(writer->arena, kind, number, name);
    definition->text = arena_format(writer->arena, "\n%s %s%s", qualifier, definition->name, text);
  }
  PUSH(writer->arena, writer->plan->definitions, definition->text);
  return definition->name;
}

// Each parameter gets a comment with its number of elements. Where stages follow each other,
// threads read each other's stores, so no pointer is __restrict__.
static void write_parameters(Text *text, const GpuStep *launch) {
  const char *restriction = "__restrict__ ";
  for (int i = 0; i < launch->stages.count; i++)
    if (launch->stages.items[i].follows) restriction = "";
  text_add(text, "(const Call call");
  for (int i = 0; i < launch->arguments.count; i++) {
    const Buffer *buffer = launch->arguments.items[i].buffer;
    text_add(text, ",\n    %s%s *%sp%d /* ",
             launch->arguments.items[i].array->written ? "" : "const ",
             number_traits(buffer->type)->cuda_name, restriction, i);
    text_add(text, "%s%" PRId64 " */", buffer->batched ? "rows x " : "", buffer->layout.size);
  }
  text_add(text, ") {\n");
}

static const char *blocks_text(Arena *arena, BlockCount count) {
  if (!count.row_elements) return arena_format(arena, "%" PRId64, count.blocks);
  const char *groups =
      count.row_elements == count.block_elements
          ? "call.rows"
          : arena_format(arena, "(int)((call.rows * %" PRId64 "LL + %" PRId64 ") / %" PRId64 ")",
                         count.row_elements, count.block_elements - 1, count.block_elements);
  return count.blocks == 1 ? groups : arena_format(arena, "%" PRId64 " * %s", count.blocks, groups);
}

static void write_call(CudaWriter *writer, Text *text, GpuStep *launch, int index) {
  const GpuStage *stage = launch->stages.items[index].code;
  CudaFunction function = emit_cuda(stage);
  if (function.shared_bytes > launch->shared_bytes) launch->shared_bytes = function.shared_bytes;
  text_add(text, "%s(call, block",
           define(writer, "INLINE void", "stage", stage->kernel->name, function.text));
  for (int i = 0; i < stage->kernel->arguments.count; i++)
    text_add(text, ", p%d", argument_place(launch, stage->kernel->arguments.items[i].buffer));
  text_add(text, ");\n");
}

static void write_chains(CudaWriter *writer, Text *text, GpuStep *launch) {
  const LaunchStage *stages = launch->stages.items;
  for (int i = 0; i < launch->stages.count;) {
    const char *blocks = blocks_text(writer->arena, stages[i].code->schedule.count);
    text_add(text, "  if (block < %s) {\n", blocks);
    do {
      text_add(text, "%s    if (runs(call, %d)) ",
               stages[i].follows ? "    __syncthreads();\n" : "", i);
      write_call(writer, text, launch, i++);
    } while (i < launch->stages.count && stages[i].follows);
    text_add(text, i < launch->stages.count ? "    return;\n  }\n  block -= %s;\n" : "  }\n",
             blocks);
  }
}

static void write_launch(CudaWriter *writer, GpuStep *launch) {
  Arena *arena = writer->arena;
  Text text = {.arena = arena};
  write_parameters(&text, launch);
  text_add(&text, "  int block = blockIdx.x;\n%s", launch->stages.count == 1 ? "  " : "");
  if (launch->stages.count == 1)
    write_call(writer, &text, launch, 0);
  else
    write_chains(writer, &text, launch);
  text_add(&text, "}\n");
  const Schedule *first = &launch->stages.items[0].code->schedule;
  const char *kind =
      first->kind == SCHEDULE_TILED && first->tiled.matrix
          ? arena_format(arena, "%s_launch", number_name(first->tiled.matrix->operand))
          : "launch";
  const char *name = define(writer, "KERNEL", kind, first->kernel->name, text.bytes);
  void **place = table_place(&writer->places, name, strlen(name));
  if (!*place) {
    *place = arena_copy(arena, &writer->plan->functions.count, sizeof(int));
    PUSH(arena, writer->plan->functions, name);
  }
  launch->function = *(int *)*place;
}

bool write_cuda(GpuPlan *plan, Table *known, Error *error) {
  const Module *module = plan->plan->module;
  CudaWriter writer = {module->graph->arena, plan, known, {.arena = module->graph->arena}};
  const MatrixInstruction *matrix = plan->plan->target->matrix;
  if (matrix) PUSH(writer.arena, plan->definitions, emit_matrix_function(writer.arena, matrix));
  for (int entry = 0; entry < module->entries.count; entry++) {
    for (int i = 0; i < plan->entries[entry].steps.count; i++) {
      GpuStep *step = plan->entries[entry].steps.items[i];
      if (step->arguments.count > MOST_LAUNCH_ARGUMENTS)
        return FAIL(error, "%s takes %d tensors, and a GPU's kernel at most %d",
                    step->step->group->name, step->arguments.count, MOST_LAUNCH_ARGUMENTS);
      if (step->kind == STEP_KERNEL && !library_call(step)) write_launch(&writer, step);
    }
  }
  return true;
}

const char *cuda_source(Arena *arena, GpuPlan *const *plans, int count) {
  Text text = {.arena = arena};
  Table written = {.arena = arena};
  text_add(&text,
           "%s\n// ---- The model. A stage is one kernel's work for one block; a launch runs "
           "stages. ----\n",
           cuda_prelude);
  for (int i = 0; i < count; i++) {
    for (int k = 0; k < plans[i]->definitions.count; k++) {
      const char *definition = plans[i]->definitions.items[k];
      void **place = table_place(&written, (const void *)&definition, sizeof definition);
      if (!*place) text_add(&text, "%s", definition);
      *place = arena;
    }
  }
  return text_string(&text);
}

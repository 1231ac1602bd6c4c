#include "codegen/cuda/source.h"

#include "codegen/cuda/emit.h"
#include "ir/support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

extern const char cuda_prelude[]; // prelude.cuh

typedef struct {
  Arena *arena;
  CudaSource source;
  Text text;
  Table stages, launches; // by their text: a name, and a LaunchCode
  int stage_count;
} Writer;

// A kernel's name may come from a user's file, and so may hold anything.
static const char *identifier(Arena *arena, const char *kind, int number, const char *name) {
  char *text = arena_format(arena, "%s%d_%.48s", kind, number, name);
  for (char *c = text; *c; c++)
    if (!isascii(*c) || !isalnum(*c)) *c = '_';
  return text;
}

static const char *write_stage(Writer *writer, const GpuSchedule *schedule, bool tf32,
                               LaunchCode *code) {
  CudaFunction function = emit_cuda(schedule, tf32 ? schedule->tf32 : &schedule->routine);
  if (function.shared_bytes > code->shared_bytes) code->shared_bytes = function.shared_bytes;
  void **name = table_place(&writer->stages, function.text, strlen(function.text));
  if (!*name) {
    *name =
        (void *)identifier(writer->arena, "stage", writer->stage_count++, schedule->kernel->name);
    text_add(&writer->text, "\nINLINE void %s%s", (const char *)*name, function.text);
  }
  return *name;
}

static bool is_written(const GpuStep *launch, const Buffer *buffer) {
  for (int i = 0; i < launch->stages.count; i++) {
    const Kernel *kernel = launch->stages.items[i].kernel;
    for (int k = 0; k < kernel->arguments.count; k++)
      if (kernel->arguments.items[k].buffer == buffer && kernel->arguments.items[k].array->written)
        return true;
  }
  return false;
}

// Each says how many elements it has. Where stages follow each other, threads see each other's
// stores, and so nothing is restricted.
static void write_parameters(Text *text, const GpuStep *launch) {
  const char *restriction = "__restrict__ ";
  for (int i = 0; i < launch->stages.count; i++)
    if (launch->stages.items[i].follows) restriction = "";
  text_add(text, "(const Call call");
  for (int i = 0; i < launch->arguments.count; i++) {
    const Buffer *buffer = launch->arguments.items[i];
    text_add(text, ",\n    %s%s *%sp%d /* ", is_written(launch, buffer) ? "" : "const ",
             cuda_type_name(buffer->node->type), restriction, i);
    text_add(text, "%s%" PRId64 " */", buffer->node->batched ? "rows x " : "", buffer->layout.size);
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

static void write_call(Writer *writer, Text *text, const GpuStep *launch, int index, bool tf32,
                       LaunchCode *code) {
  const LaunchStage *stage = &launch->stages.items[index];
  text_add(text, "%s(call, block", write_stage(writer, stage->schedule, tf32, code));
  for (int i = 0; i < stage->kernel->arguments.count; i++)
    text_add(text, ", p%d",
             buffer_place(&launch->arguments, stage->kernel->arguments.items[i].buffer));
  text_add(text, ");\n");
}

static void write_chains(Writer *writer, Text *text, const GpuStep *launch, LaunchCode *code) {
  const LaunchStage *stages = launch->stages.items;
  for (int i = 0; i < launch->stages.count;) {
    const char *blocks = blocks_text(writer->arena, stages[i].schedule->count);
    text_add(text, "  if (block < %s) {\n", blocks);
    do {
      text_add(text, "%s    if (runs(call, %d)) ",
               stages[i].follows ? "    __syncthreads();\n" : "", i);
      write_call(writer, text, launch, i++, false, code);
    } while (i < launch->stages.count && stages[i].follows);
    text_add(text, i < launch->stages.count ? "    return;\n  }\n  block -= %s;\n" : "  }\n",
             blocks);
  }
}

static LaunchCode write_launch(Writer *writer, const GpuStep *launch, bool tf32) {
  Text text = {.arena = writer->arena};
  LaunchCode code = {.function = writer->source.functions.count};
  write_parameters(&text, launch);
  text_add(&text, "  int block = blockIdx.x;\n");
  if (launch->stages.count == 1) {
    text_add(&text, "  ");
    write_call(writer, &text, launch, 0, tf32, &code);
  } else {
    write_chains(writer, &text, launch, &code);
  }
  void **known = table_place(&writer->launches, text.bytes, text.length);
  if (*known) return *(LaunchCode *)*known;
  *known = arena_copy(writer->arena, &code, sizeof code);
  const char *name = identifier(writer->arena, tf32 ? "tf32_launch" : "launch", code.function,
                                launch->stages.items[0].kernel->name);
  PUSH(writer->arena, writer->source.functions, name);
  text_add(&writer->text, "\nKERNEL %s%s}\n", name, text.bytes);
  return code;
}

const LaunchCode *launch_codes(const CudaSource *source, const GpuStep *launch) {
  return table_find(&source->codes, (const void *)&launch, sizeof launch);
}

static void write_launches(Writer *writer, const GpuPlan *plan, bool tf32) {
  for (int entry = 0; entry < plan->plan->module->entries.count; entry++) {
    for (int i = 0; i < plan->entries[entry].steps.count; i++) {
      const GpuStep *step = plan->entries[entry].steps.items[i];
      if (step->kind != STEP_KERNEL || step->matmul) continue;
      void **place = table_place(&writer->source.codes, (const void *)&step, sizeof step);
      LaunchCode *codes = *place = tf32 ? *place : NEW_ARRAY(writer->arena, LaunchCode, 2);
      bool differs = !tf32 || step->stages.items[0].schedule->tf32;
      codes[tf32] = differs ? write_launch(writer, step, tf32) : codes[0];
    }
  }
}

CudaSource write_cuda_source(const GpuPlan *plan) {
  Arena *arena = plan->plan->module->graph->arena;
  Writer writer = {arena, .source.codes.arena = arena, .text.arena = arena, .stages.arena = arena,
                   .launches.arena = arena};
  text_add(
      &writer.text,
      "%s\n// ---- The model. A stage is one kernel's work for one block; a launch runs stages."
      " ----\n",
      cuda_prelude);
  write_launches(&writer, plan, false);
  text_add(&writer.text,
           "\n// ---- Its large products again, on tensor cores ----\n\n#if __CUDA_ARCH__ >= %d0\n",
           TFCC_FIRST_TF32_ARCHITECTURE);
  write_launches(&writer, plan, true);
  text_add(&writer.text, "\n#endif\n");
  writer.source.text = text_string(&writer.text);
  return writer.source;
}

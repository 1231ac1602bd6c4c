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

// A kernel's name may come from a user's file, and so may hold anything. Its end says the most.
static const char *identifier(Arena *arena, const char *kind, int number, const char *name) {
  enum { LONGEST = 80 };
  if (strlen(name) > LONGEST) name += strlen(name) - LONGEST;
  char *text = arena_format(arena, "%s%d_%s", kind, number, name);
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

// ---- One launch ----

typedef struct {
  CudaWriter *writer;
  Launch *launch;
  int variant;
  Text text;
  int indent;
  int last_bytes, stage_bytes; // of shared memory: for the last stage, and the most for any
  bool has_mma;
} LaunchWriter;

__attribute__((format(printf, 2, 3))) static void line(LaunchWriter *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_add(&out->text, "%*s%s\n", 2 * out->indent, "",
           arena_vformat(out->writer->arena, format, arguments));
  va_end(arguments);
}

static void close_brace(LaunchWriter *out) {
  out->indent--;
  line(out, "}");
}

// Each parameter gets a comment with its number of elements. Where threads read each other's
// stores, the pointer is not __restrict__.
static void write_parameters(Text *text, const Launch *launch) {
  bool has_order = launch->tail.count;
  for (int i = 0; i < launch->chains.count; i++) has_order |= launch->chains.items[i]->parts != 0;
  text_add(text, "(const Call call");
  for (int i = 0; i < launch->arguments.count; i++) {
    const Buffer *buffer = launch->arguments.items[i].buffer;
    bool written = launch->arguments.items[i].array->written;
    text_add(text, ",\n    %s%s *%sp%d /* ", written ? "" : "const ",
             number_traits(buffer->type)->cuda_name,
             written && (has_order || buffer->id < 0) ? "" : "__restrict__ ", i);
    text_add(text, "%s%" PRId64 " */", buffer->batched ? "rows x " : "", buffer->layout.size);
  }
  text_add(text, ") {\n");
}

static const char *blocks_text(Arena *arena, TfccBlocks count) {
  if (!count.row_elements) return arena_format(arena, "%" PRId64, count.blocks);
  const char *groups =
      count.row_elements == count.block_elements
          ? "call.rows"
          : arena_format(arena, "(int)((call.rows * %" PRId64 "LL + %" PRId64 ") / %" PRId64 ")",
                         count.row_elements, count.block_elements - 1, count.block_elements);
  return count.blocks == 1 ? groups : arena_format(arena, "%" PRId64 " * %s", count.blocks, groups);
}

static const char *call_text(LaunchWriter *out, const Chain *chain, GpuJob *job,
                             const char *block) {
  const GpuStage *stage = job->stages[out->variant];
  bool *are_cached = NEW_ARRAY(out->writer->arena, bool, stage->kernel->arguments.count + 1);
  for (int i = 0; i < stage->kernel->arguments.count; i++)
    are_cached[i] = is_cached(chain, stage->kernel->arguments.items[i].buffer);
  CudaFunction function = emit_cuda(stage, are_cached);
  out->last_bytes = function.shared_bytes;
  if (function.shared_bytes > out->stage_bytes) out->stage_bytes = function.shared_bytes;
  out->has_mma |= uses_tensor_cores(&stage->schedule);
  Text text = {.arena = out->writer->arena};
  text_add(&text, "%s(%s, %s%s",
           define(out->writer, "INLINE void", "stage", stage->kernel->name, function.text),
           chain && chain_loop(chain) ? "inner" : "call", block, stage->part ? ", part" : "");
  for (int i = 0; i < stage->kernel->arguments.count; i++) {
    const Buffer *buffer = stage->kernel->arguments.items[i].buffer;
    text_add(&text, ", %s%d",
             are_cached[i]                        ? "cached"
             : chain && private_of(chain, buffer) ? "own"
                                                  : "p",
             argument_place(&out->launch->arguments, buffer));
  }
  return text_string(&text);
}

// One block does the work of all the blocks of the kernel's schedule.
static void write_in_turn(LaunchWriter *out, const Chain *chain, GpuJob *job) {
  const Schedule *schedule = &job->stages[0]->schedule;
  const char *blocks = blocks_text(out->writer->arena, schedule->count);
  bool is_one = strcmp(blocks, "1") == 0;
  line(out, "if (runs(call, %d, %d)) {", job->number, job->piece);
  out->indent++;
  if (!is_one) line(out, "#pragma unroll 1");
  if (!is_one) line(out, "for (int iteration = 0; iteration < %s; iteration++) {", blocks);
  out->indent += !is_one;
  line(out, "%s);", call_text(out, chain, job, is_one ? "0" : "iteration"));
  bool shares = out->last_bytes > 0;
  if (!is_one && shares) line(out, "__syncthreads();");
  if (!is_one) close_brace(out);
  if (is_one || !shares) line(out, "__syncthreads();");
  close_brace(out);
}

// A table of the loop's live ranges, and its row for the iterations of the loops around it.
static const char *live_range(LaunchWriter *out, const Loop *loop) {
  Text table = {.arena = out->writer->arena}, row = table;
  text_add(&table, "[] = {");
  for (int64_t i = 0; i < loop_runs(loop); i++)
    text_add(&table, "%s{%" PRId64 ", %" PRId64 "},", i % 8 ? " " : "\n  ", loop->live[i].first,
             loop->live[i].end);
  text_add(&table, "\n};\n");
  text_add(&row, "%s[0",
           define(out->writer, "__device__ const Range", "live", "ranges", table.bytes));
  int64_t weight = 1;
  for (const Loop *outer = loop->parent; outer; weight *= outer->trip_count, outer = outer->parent)
    text_add(&row, " + %" PRId64 " * inner.iteration[%d]", weight, outer->depth);
  text_add(&row, "]");
  return row.bytes;
}

static void write_jobs(LaunchWriter *out, const Chain *chain, const GpuJobs *jobs, int depth) {
  for (int i = 0; i < jobs->count; i++) {
    GpuJob *job = jobs->items[i];
    const Loop *loop = job->step->loop;
    if (job->kernel) {
      write_in_turn(out, chain, job);
      continue;
    }
    const char *range = arena_format(out->writer->arena, "{0, %" PRId64 "}", loop->trip_count);
    if (loop->live && loop_live_share(loop) < 1) range = live_range(out, loop);
    if (chain && loop == chain_loop(chain) && loop->is_parallel) range = "{spread, spread + 1}";
    line(out, "#pragma unroll 1");
    line(out,
         "for (Range range = iterations(call, %d, %s); range.first < range.end; range.first++) {",
         depth, range);
    out->indent++;
    line(out, "inner.iteration[%d] = range.first;", depth);
    write_jobs(out, chain, &job->body, depth + 1);
    close_brace(out);
  }
}

// A stage that runs by itself finds and leaves private values in their own buffers.
static void write_privates(LaunchWriter *out, const Chain *chain) {
  const ArgumentList *arguments = &out->launch->arguments;
  Arena *arena = out->writer->arena;
  for (int i = 0; i < chain->privates.count; i++) {
    const Private *private = &chain->privates.items[i];
    const char *type = number_traits(private->buffer->type)->cuda_name;
    const char *start =
        private->copies ? arena_format(arena, "p%d + %" PRId64 "LL * block",
                                       argument_place(arguments, private->copies),
                                       private->copies->layout.size / parallel_iterations(chain))
                        : arena_format(arena, "(%s *)&shared_memory[privates + %d]", type,
                                       private->offset / CHUNK_BYTES);
    int place = argument_place(arguments, private->buffer);
    line(out, "%s *const own%d = call.only >= 0 ? p%d : %s - %" PRId64 "LL * part;", type, place,
         place, start, private->buffer->batched == chain->batched ? private->slice : 0);
  }
}

// A loop's state moves into shared memory before it, and back after it.
static void move_carries(LaunchWriter *out, const Chain *chain, bool is_back) {
  for (int i = 0; i < chain->privates.count; i++) {
    const Private *private = &chain->privates.items[i];
    int place = argument_place(&out->launch->arguments, private->buffer);
    const char *start =
        arena_format(out->writer->arena, "%d + %" PRId64 "LL * part", place, private->slice);
    if (private->is_carried)
      line(out, "if (call.only < 0) copy_in_block(%s%s, %s%s, %" PRId64 ");", is_back ? "p" : "own",
           start, is_back ? "own" : "p", start, private->slice);
  }
}

static void fill_caches(LaunchWriter *out, const Chain *chain) {
  int64_t start = out->launch->private_bytes;
  for (int i = 0; i < chain->cached.count; i++) {
    const Buffer *buffer = chain->cached.items[i];
    int place = argument_place(&out->launch->arguments, buffer);
    line(out, "const auto cached%d = cache(call, p%d, %" PRId64 ", privates + %" PRId64 ");", place,
         place, buffer->layout.size, start / CHUNK_BYTES);
    start += buffer_row_bytes(buffer);
  }
}

static void write_chain(LaunchWriter *out, const Chain *chain) {
  GpuJob *first = chain->jobs.items[0];
  if (!chain->parts) {
    line(out, "if (runs(call, %d, 0)) %s);", first->number, call_text(out, NULL, first, "block"));
    return;
  }
  int depth = 0;
  while (depth < MAX_SCAN_DEPTH && first->step->enclosing[depth]) depth++;
  if (chain_loop(chain)) line(out, "Call inner = call;");
  if (chain_loop(chain) && chain_loop(chain)->is_parallel)
    line(out,
         "const int spread = block %% %" PRId64 ", part = call.only >= 0 ? block : block / %" PRId64
         ";",
         parallel_iterations(chain), parallel_iterations(chain));
  else
    line(out, "const int part = block;");
  write_privates(out, chain);
  fill_caches(out, chain);
  move_carries(out, chain, false);
  write_jobs(out, chain, &chain->jobs, depth);
  move_carries(out, chain, true);
}

static void write_body(LaunchWriter *out) {
  const Launch *launch = out->launch;
  Arena *arena = out->writer->arena;
  const Chain *first = launch->chains.items[0];
  line(out, "if (!has_its_turn(call.rows)) return;");
  line(out, "int block = blockIdx.x;");
  if (launch->kernels.count == 1 && !first->parts) {
    line(out, "%s);", call_text(out, NULL, first->jobs.items[0], "block"));
    return;
  }
  const char *before = NULL;
  for (int i = 0; i < launch->chains.count; i++) {
    const char *blocks = blocks_text(arena, chain_blocks(launch->chains.items[i], 0));
    if (before)
      line(out, "} else if ((block -= %s) < %s) {", before, blocks);
    else
      line(out, "if (block < %s) {", blocks);
    out->indent++;
    write_chain(out, launch->chains.items[i]);
    out->indent--;
    before = blocks;
  }
  line(out, "}");
  if (!launch->tail.count) return;
  line(out, "if (!arrives_last(p%d, gridDim.x)) return;",
       argument_place(&launch->arguments, launch->counter));
  write_jobs(out, NULL, &launch->tail, 0);
}

static void write_launch(CudaWriter *writer, Launch *launch, int variant) {
  Arena *arena = writer->arena;
  LaunchWriter out = {writer, launch, variant, {.arena = arena}, .indent = 1};
  write_body(&out);
  Text text = {.arena = arena};
  write_parameters(&text, launch);
  if (launch->private_bytes || launch->cache_bytes)
    text_add(&text, "  const int privates = %d;\n", out.stage_bytes / CHUNK_BYTES);
  text_add(&text, "%s}\n", out.text.bytes);
  const char *kind = out.has_mma
                         ? arena_format(arena, "%s_launch",
                                        number_name(writer->plan->plan->target->matrix->operand))
                         : "launch";
  const char *name =
      define(writer, "KERNEL", kind, launch->kernels.items[0]->kernel->name, text.bytes);
  void **place = table_place(&writer->places, name, strlen(name));
  if (!*place) {
    *place = arena_copy(arena, &writer->plan->functions.count, sizeof(int));
    PUSH(arena, writer->plan->functions, name);
  }
  launch->functions[variant] = *(int *)*place;
  launch->shared_bytes[variant] = out.stage_bytes + launch->private_bytes;
  INVARIANT(launch->shared_bytes[variant] <= writer->plan->plan->target->shared_bytes);
}

static bool write_launches(CudaWriter *writer, const LaunchList *launches, Error *error) {
  for (int i = 0; i < launches->count; i++) {
    Launch *launch = launches->items[i];
    if (!launch->loop && launch->arguments.count > MOST_LAUNCH_ARGUMENTS)
      return FAIL(error, "%s takes %d tensors, and a GPU's kernel at most %d",
                  launch->kernels.items[0]->kernel->name, launch->arguments.count,
                  MOST_LAUNCH_ARGUMENTS);
    for (int variant = 0; variant < launch->variant_count; variant++)
      write_launch(writer, launch, variant);
    if (!write_launches(writer, &launch->body, error)) return false;
  }
  return true;
}

// ---- The file ----

bool write_cuda(GpuPlan *plan, Table *known, Error *error) {
  const Module *module = plan->plan->module;
  CudaWriter writer = {module->graph->arena, plan, known, {.arena = module->graph->arena}};
  const Target *target = plan->plan->target;
  NumberType real = target->precision.accumulate;
  PUSH(writer.arena, plan->definitions,
       arena_format(
           writer.arena,
           "\nKERNEL %s_peak(%s *out, int flops) { repeat<%s, multiply_add, 8>(out, flops); }\n",
           number_name(real), number_traits(real)->cuda_name, number_traits(real)->cuda_name));
  if (target->matrix)
    PUSH(writer.arena, plan->definitions, emit_matrix_function(writer.arena, target->matrix));
  // Equal functions are named after the first, so the training step goes before the other entries.
  for (int i = 0, count = module->entries.count; i < 2 * count; i++)
    if (!(module->entries.items[i % count].flags & ENTRY_ADVANCES_STEP) == (i >= count) &&
        !write_launches(&writer, &plan->entries[i % count], error))
      return false;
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
      void **place = table_place(&written, definition, strlen(definition));
      if (!*place) text_add(&text, "%s", definition);
      *place = arena;
    }
  }
  return text_string(&text);
}

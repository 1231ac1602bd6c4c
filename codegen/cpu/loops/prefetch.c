// Software prefetching. A matmul keeps the arithmetic units busy and the memory system idle, so it
// fetches ahead: a little of the next panel in each iteration, and what a tile's epilogue will
// touch as its sum begins.
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/index.h"

#include <math.h>

enum { LEAST_PANEL_LINES = 32, MOST_LINES = 32 };

static const Buffer *buffer_of_load(const Kernel *kernel, const Expr *load) {
  return kernel->arguments.items[load->array->index].buffer;
}

// The stride between the terms of the panel: 0 if they lie together in memory, and -1 if they do
// not and have no single stride.
static int64_t stride_of_terms(const Schedule *schedule, double elements) {
  const Kernel *kernel = schedule->kernel;
  const Expr *panel = kernel->term->operands[schedule->panel];
  double reach = 0;
  for (int a = schedule->outputs; a < kernel->axes.count; a++)
    reach += reach_along(schedule, panel, a, axis_at(schedule, a)->usual);
  if (reach <= elements) return 0;
  int64_t stride = 0;
  bool is_single = has_plain_sum(schedule) &&
                   is_strided_along(kernel->pool, panel,
                                    axis_at(schedule, schedule->outputs)->variable, &stride);
  return is_single ? stride : -1;
}

// The tiles along M that read one panel. A task may have only some of them.
static double tiles_for_each_panel(const Schedule *schedule) {
  double tiles = tiles_along(schedule, MATMUL_M);
  for (int a = 0; a < schedule->outputs; a++)
    if (schedule->roles[a] == MATMUL_M) tiles /= (double)schedule->cuts[a].parts;
  return tiles;
}

// Outside micro-batches, each thread keeps its own panels of small weights in its cache. The next
// panel may be another thread's, which would have to fetch it back to update it.
static bool is_worth_fetching(const Schedule *schedule, const Buffer *panels) {
  if (panels->space == SPACE_SCRATCH || schedule->sparse) return false;
  return schedule->kernel->in_microbatch || panels->space == SPACE_ROWS ||
         panels->bytes > schedule->target->caches.l3 / 4;
}

Lookahead start_lookahead(const Schedule *schedule, Block *block, const TileSpan *spans) {
  const Kernel *kernel = schedule->kernel;
  Pool *pool = kernel->pool;
  int vectors = schedule->vector_axis;
  if (!schedule->prefetches || vectors == NO_AXIS || vectors >= schedule->outputs ||
      schedule->roles[vectors] != MATMUL_N)
    return (Lookahead){0};
  const Expr *panel = kernel->term->operands[schedule->panel];
  double elements = sum_depth(kernel) * (double)spans[vectors].elements;
  double tiles = tiles_for_each_panel(schedule);
  int64_t stride = stride_of_terms(schedule, elements), line = line_elements(schedule);
  if (elements < (double)(LEAST_PANEL_LINES * line) || tiles < 2 || stride < 0 ||
      !is_worth_fetching(schedule, buffer_of_load(kernel, panel)))
    return (Lookahead){0};

  // In a batched matmul, the next panel is the one that follows in memory.
  bool follows_memory = !stride && schedule->roles[schedule->nest[0]] == MATMUL_BATCH;
  Substitution first_element = {.pool = pool};
  for (int a = 0; a < kernel->axes.count; a++) {
    const Expr *at = a < schedule->outputs && schedule->roles[a] != MATMUL_M ? spans[a].start
                                                                             : expr_index(pool, 0);
    if (a == schedule->vector_axis && !follows_memory)
      at = index_offset(pool, at, spans[a].elements);
    substitution_add(&first_element, axis_at(schedule, a)->variable, at);
  }
  const Expr *start = substitute(&first_element, panel->operands[0]);
  const Expr *count = expr_register(pool, "ahead", SCALAR_INDEX, 0);
  if (!stride) {
    block_assign_one(pool, block, count,
                     index_offset(pool, start, follows_memory ? (int64_t)elements : 0));
    return (Lookahead){count, count, panel->array, elements / tiles / sum_depth(kernel), line};
  }
  // The count is of steps. Each term of the next panel gets one for each tile, and so all its
  // lines.
  block_assign_one(pool, block, count, expr_index(pool, 0));
  const Expr *position = index_sum(
      pool, 0, 3, (int64_t[]){1, stride, line},
      (const Expr *[]){block_let(pool, block, "next", start),
                       index_quotient(pool, count, (int64_t)tiles),
                       index_remainder(pool, count, quotient_up(spans[vectors].elements, line))});
  return (Lookahead){count, position, panel->array, 1, 1};
}

Lookahead start_streaming(const Schedule *schedule, Routine *routine) {
  const Kernel *kernel = schedule->kernel;
  Pool *pool = kernel->pool;
  if (!fetched_per_task(schedule)) return (Lookahead){0};
  double steps = 1;
  for (int a = 0; a < kernel->axes.count; a++)
    steps *= (double)quotient_up(axis_at(schedule, a)->usual,
                                 a == schedule->vector_axis ? routine->lanes : 1);
  KernelArray *array = NEW(pool->arena, KernelArray);
  *array = (KernelArray){ARRAY_ARGUMENT, routine->argument_count++, .type = NUMBER_U8};
  const Expr *count = expr_register(pool, "stream", SCALAR_INDEX, 0);
  Lookahead lookahead = {count, count, array, (double)kernel->fetched_bytes / steps,
                         schedule->target->caches.line};
  const Expr *first_task = expr_call(pool, CALL_FIRST_TASK, 0, microbatch_tasks(schedule));
  block_assign_one(pool, &routine->body, count,
                   index_scale(pool, first_task, fetched_per_task(schedule)));
  return lookahead;
}

void advance_lookahead(Pool *pool, Block *block, const Lookahead *lookahead, int64_t steps) {
  if (!lookahead->count) return;
  int64_t advance = (int64_t)ceil(lookahead->per_step * (double)steps);
  for (int64_t at = 0; at < advance; at += lookahead->per_line) {
    const Expr *position = substitute_one(pool, lookahead->position, lookahead->count,
                                          index_offset(pool, lookahead->count, at));
    block_add(pool, block, STATEMENT_PREFETCH)->begin =
        expr_load(pool, lookahead->array, position, NULL);
  }
  block_assign_one(pool, block, lookahead->count, index_offset(pool, lookahead->count, advance));
}

// Whether the buffer is too large to be in the cache. Panels are walked in order, so the hardware
// prefetches them.
static bool is_far(const Schedule *schedule, const Expr *load) {
  const Buffer *buffer = buffer_of_load(schedule->kernel, load);
  int64_t copies = buffer->space == SPACE_ROWS ? schedule->kernel->usual_rows : 1;
  bool is_streamed = buffer->space == SPACE_ROWS && schedule->kernel->fetched_bytes;
  return buffer->space != SPACE_SCRATCH && !is_streamed && !buffer->layout.panel &&
         (double)buffer->bytes * (double)copies > (double)schedule->target->caches.l2 / 4;
}

void prefetch_writes(const Schedule *schedule, Block *block, const Expr *const *roots, int count) {
  Pool *pool = schedule->kernel->pool;

  ExprList all = expr_order(pool, roots, count);
  ExprList lines = {0};
  Table seen = {.arena = pool->arena};
  for (int i = 0; i < all.count; i++) {
    const Expr *load = all.items[i];
    if (load->op != EXPR_LOAD || !load->lanes || !is_far(schedule, load)) continue;
    const Expr *position = load->operands[0];
    int64_t constant = position->op == EXPR_SUM ? position->constant : 0;
    int64_t line = constant * number_size(load->array->type) / schedule->target->caches.line;
    int64_t key[] = {load->array->index, index_offset(pool, position, -constant)->id, line};
    void **mark = table_place(&seen, key, sizeof key);
    if (!*mark) PUSH(pool->arena, lines, load);
    *mark = pool;
  }
  for (int i = 0; i < lines.count && lines.count <= MOST_LINES; i++)
    block_add(pool, block, STATEMENT_PREFETCH)->begin = lines.items[i];
}

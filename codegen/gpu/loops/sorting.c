// A stable counting sort. A block has a range of keys, and each of its warps takes a quarter of the
// indices, 32 at a time: once to count them, and once to list their positions.
#include "codegen/gpu/loops/loops.h"
#include "codegen/kernel/index.h"

typedef struct {
  const GpuStage *stage;
  Pool *pool;
  int64_t keys; // of a block
  const Expr *row, *low, *counts;
} BlockSort;

static const char *for_keys(const BlockSort *sort, const char *function) {
  return arena_format(sort->pool->arena, "%s<%d>", function, (int)sort->keys);
}

// Past the last index, a lane has a key above the block's.
static void visit_keys(const BlockSort *sort, Block *body, const char *function,
                       const Expr *result) {
  Pool *pool = sort->pool;
  const Kernel *kernel = sort->stage->kernel;
  const Expr *thread = sort->stage->routine.thread, *iteration = NULL;
  const Expr *count = kernel->axes.count > (int)sorts_each_row(kernel)
                          ? kernel->axes.items[kernel->axes.count - 1].extent
                          : expr_index(pool, 1);
  const Expr *iterations = index_quotient_up(pool, count, BLOCK_THREADS);
  body = block_repeat(pool, body, "iteration", iterations, 4, &iteration);
  const Expr *first = index_add(
      pool,
      expr_binary(pool, EXPR_MULTIPLY, index_quotient(pool, thread, WARP_THREADS), iterations),
      iteration);
  const Expr *position = block_let(
      pool, body, "position",
      index_add_multiple(pool, index_remainder(pool, thread, WARP_THREADS), WARP_THREADS, first));
  const Expr *read = block_let_below(
      pool, body, "read", expr_binary(pool, EXPR_MINIMUM, position, index_offset(pool, count, -1)),
      count);
  const Expr *key = sorted_key(kernel, sort->row, read);
  key = expr_select(pool, expr_binary(pool, EXPR_LESS, position, count),
                    index_add_multiple(pool, key, -1, sort->low), expr_index(pool, sort->keys));
  block_call(pool, body, for_keys(sort, function), ARGUMENTS(sort->counts, key, position, result));
}

void write_sorting(GpuStage *stage) {
  Pool *pool = stage->kernel->pool;
  Routine *routine = &stage->routine;
  Block *body = &routine->body;
  const Sorting *sorting = stage->kernel->sorting;
  int64_t blocks = stage->schedule.tasks, keys = quotient_up(sorting->keys, blocks);
  const Expr *zero = expr_index(pool, 0), *lower = expr_register(pool, "lower", SCALAR_I32, 0);
  const KernelArray *counts =
      routine_array(routine, ARRAY_SHARED, NUMBER_I32, BLOCK_WARPS * keys + 2L * BLOCK_THREADS);
  BlockSort sort = {stage,
                    pool,
                    keys,
                    index_quotient(pool, stage->tile, blocks),
                    index_scale(pool, index_remainder(pool, stage->tile, blocks), keys),
                    expr_load(pool, counts, zero, NULL)};
  block_assign_one(pool, body, lower, expr_i32(pool, 0));
  block_call(pool, body, for_keys(&sort, "clear_counts"), ARGUMENTS(sort.counts));
  visit_keys(&sort, body, "count_key", lower);
  block_call(pool, body, for_keys(&sort, "scan_counts"),
             ARGUMENTS(sort.counts, lower,
                       sorted_entry(stage->kernel, sorting->ends, sort.row, sort.low),
                       index_add_multiple(pool, expr_index(pool, sorting->keys), -1, sort.low)));
  visit_keys(&sort, body, "list_position",
             sorted_entry(stage->kernel, sorting->order, sort.row, zero));
}

// The loops over tasks and tiles.
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/counting_sort.h"
#include "codegen/kernel/index.h"

// A task's share of an axis: tiles of a fixed one, or rows.
typedef struct {
  const Expr *first, *end;
} Share;

typedef struct {
  const Schedule *schedule;
  Routine *routine;
  Share *shares; // by output axis
  TileSpan *spans;
  Prefetching prefetching;
  PackedBlock packed;
  Substitution *packing; // while the block is being packed: the term at hand
} Nest;

static void write_level(Nest *nest, Block *block, int level);

static const Expr *least(Pool *pool, const Expr *a, const Expr *b) {
  return expr_binary(pool, EXPR_MINIMUM, a, b);
}

static const Expr *greatest(Pool *pool, const Expr *a, const Expr *b) {
  return expr_binary(pool, EXPR_MAXIMUM, a, b);
}

// Tile t of [first, end) starts at origin + t * elements.
static void write_run(Nest *nest, Block *block, int level, Share tiles, const Expr *origin,
                      int64_t elements) {
  Pool *pool = nest->routine->pool;
  if (tiles.end->max <= tiles.first->min) return;
  const Expr *tile = NULL;
  Block *body = block_for(pool, block, "tile", tiles.first, tiles.end, &tile);
  nest->spans[nest->schedule->nest[level]] =
      (TileSpan){index_add_multiple(pool, origin, elements, tile), elements};
  write_level(nest, body, level + 1);
}

static void write_fixed_runs(Nest *nest, Block *block, int level, const Cut *cut, Share share) {
  Pool *pool = nest->routine->pool;
  const TileRun *runs = cut->runs;
  const Expr *border = expr_index(pool, runs[0].count);
  write_run(nest, block, level, (Share){share.first, least(pool, share.end, border)},
            expr_index(pool, 0), runs[0].elements);
  if (!runs[1].count) return;
  write_run(nest, block, level, (Share){greatest(pool, share.first, border), share.end},
            expr_index(pool, runs[0].count * (runs[0].elements - runs[1].elements)),
            runs[1].elements);
}

// Returns the rows that are left over.
static Share write_row_run(Nest *nest, Block *block, int level, TileRun run, Share rows) {
  Pool *pool = nest->routine->pool;
  const Expr *zero = expr_index(pool, 0);
  const Expr *left = greatest(pool, index_add_multiple(pool, rows.end, -1, rows.first), zero);
  const Expr *count = index_quotient(pool, left, run.elements);
  if (run.count) count = least(pool, count, expr_index(pool, run.count));
  count = block_let(pool, block, "tiles", count);
  write_run(nest, block, level, (Share){zero, count}, rows.first, run.elements);
  return (Share){index_add_multiple(pool, rows.first, run.elements, count), rows.end};
}

static void write_row_runs(Nest *nest, Block *block, int level, const Cut *cut, Share rows) {
  const Schedule *schedule = nest->schedule;
  for (int i = 0; i < 2 && cut->runs[i].count && cut->runs[i].elements > 1; i++) {
    int64_t most = i == 0 && cut->runs[1].count ? cut->runs[0].count : 0;
    rows = write_row_run(nest, block, level, (TileRun){cut->runs[i].elements, most}, rows);
  }
  for (int64_t few = 4; few > 1 && tiles_slices(schedule, schedule->nest[level]); few /= 2)
    if (few < last_tile_length(cut))
      rows = write_row_run(nest, block, level, (TileRun){few, 0}, rows);
  write_run(nest, block, level, rows, expr_index(nest->routine->pool, 0), 1);
}

static void write_level(Nest *nest, Block *block, int level) {
  const Schedule *schedule = nest->schedule;
  if (nest->packing) {
    pack_tile(schedule, &nest->packed, block, nest->spans[0], nest->packing);
    return;
  }
  if (level == schedule->outputs) {
    Schedule own = *schedule;
    if (schedule->packs) own.kernel = kernel_on_packed(schedule, &nest->packed, nest->spans[0]);
    write_tile(&own, nest->routine, block, nest->spans, &nest->prefetching);
    return;
  }
  int axis = schedule->nest[level];
  if (level > 0 && schedule->roles[axis] == MATMUL_M &&
      schedule->roles[schedule->nest[level - 1]] == MATMUL_N)
    nest->prefetching.panel = start_lookahead(schedule, block, nest->spans);
  (axis_is_fixed(&schedule->kernel->axes.items[axis]) ? write_fixed_runs : write_row_runs)(
      nest, block, level, &schedule->cuts[axis], nest->shares[axis]);
}

static Share share_of_tiles(Pool *pool, Block *block, const Cut *cut, const Expr *part) {
  int64_t tiles = tile_count(cut);
  part = block_let(pool, block, "part", part);
  const Expr *scaled = index_scale(pool, part, tiles);
  return (Share){index_quotient(pool, scaled, cut->parts),
                 index_quotient(pool, index_offset(pool, scaled, tiles), cut->parts)};
}

// A task's number has one mixed-radix digit for each axis. This takes the digit of the rows off
// `rest`, and returns the rows that it stands for.
static Share share_of_rows(const Schedule *schedule, Block *block, const Expr *rows,
                           bool is_highest, const Expr **rest) {
  Pool *pool = schedule->kernel->pool;
  int64_t count = schedule->rows_per_task;
  if (!count) return (Share){expr_index(pool, 0), rows};
  const Expr *part = *rest;
  if (!is_highest) {
    const Expr *parts = index_quotient_up(pool, rows, count);
    *rest = block_let(pool, block, "rest", expr_binary(pool, EXPR_DIVIDE, part, parts));
    part = index_add_multiple(pool, part, -1, expr_binary(pool, EXPR_MULTIPLY, *rest, parts));
  }
  part =
      least(pool, greatest(pool, part, expr_index(pool, 0)), expr_index(pool, INT32_MAX / count));
  const Expr *first = index_scale(pool, block_let(pool, block, "part", part), count);
  if (count == 1) return (Share){first, index_offset(pool, first, 1)};
  return (Share){first, least(pool, index_offset(pool, first, count), rows)};
}

// Opens the loop over M-blocks, and returns its body.
static Block *write_m_blocks(const Schedule *schedule, Block *block, Share *m_block) {
  Pool *pool = schedule->kernel->pool;
  int axis = 0;
  while (axis_is_fixed(axis_at(schedule, axis))) axis++;
  const Expr *rows = axis_at(schedule, axis)->extent, *number = NULL;
  block = block_for(pool, block, "m_block", expr_index(pool, 0),
                    index_quotient_up(pool, rows, schedule->m_block), &number);
  m_block->first = index_scale(pool, number, schedule->m_block);
  m_block->end = least(pool, index_offset(pool, m_block->first, schedule->m_block), rows);
  return block;
}

// A thread's tasks mostly share their block along M, so it packs one only if it differs from the
// last, whose start the register `held` keeps.
static void write_packing(Nest *nest, Block *block, const Expr *held) {
  const Schedule *schedule = nest->schedule;
  Pool *pool = nest->routine->pool;
  const Cut *cut = &schedule->cuts[0];
  const Expr *first = nest->shares[0].first;
  const Expr *short_tiles =
      greatest(pool, index_offset(pool, first, -cut->runs[0].count), expr_index(pool, 0));
  const Expr *start =
      index_add_multiple(pool, index_scale(pool, first, cut->runs[0].elements),
                         cut->runs[1].elements - cut->runs[0].elements, short_tiles);
  nest->packed.start = block_let(pool, block, "block", start);
  block =
      block_if(pool, block,
               expr_unary(pool, EXPR_NOT, expr_binary(pool, EXPR_EQUAL, held, nest->packed.start)));
  block_assign_one(pool, block, held, nest->packed.start);
  Substitution terms = {.pool = pool};
  for (int a = schedule->outputs; a < schedule->kernel->axes.count; a++) {
    const Expr *k = NULL;
    block = block_for(pool, block, "k", expr_index(pool, 0), axis_at(schedule, a)->extent, &k);
    substitution_add(&terms, axis_at(schedule, a)->variable, k);
  }
  nest->packing = &terms;
  write_fixed_runs(nest, block, 1, cut, nest->shares[0]);
  nest->packing = NULL;
}

static void write_tasks(const Schedule *schedule, Routine *routine, Block *body, Lookahead stream) {
  const Kernel *kernel = schedule->kernel;
  Pool *pool = kernel->pool;
  Nest nest = {schedule, routine, NEW_ARRAY(pool->arena, Share, schedule->outputs),
               NEW_ARRAY(pool->arena, TileSpan, schedule->outputs), .prefetching.rows = stream};
  const Expr *held = NULL;
  if (schedule->packs) {
    if (!routine->arrays.count) // K-blocks share it
      routine_array(routine, ARRAY_PRIVATE, pool->real, schedule->packs);
    nest.packed.array = routine->arrays.items[0];
    held = expr_register(pool, "held", SCALAR_INDEX, 0);
    block_assign_one(pool, body, held, expr_index(pool, -1));
  }
  Share m_block = {0};
  if (schedule->m_block) body = write_m_blocks(schedule, body, &m_block);
  const Expr *task = expr_index(pool, 0);
  int64_t most = schedule->rows_per_task ? schedule->tasks * INT32_MAX : schedule->tasks;
  if (most > 1)
    body = block_for(pool, body, "task", expr_call(pool, CALL_FIRST_TASK, 0, most),
                     expr_call(pool, CALL_END_TASK, 0, most), &task);
  const Expr *rest = task;
  int64_t higher_parts = schedule->tasks;
  for (int i = schedule->outputs - 1; i >= 0; i--) {
    int axis = schedule->digits[i];
    const Cut *cut = &schedule->cuts[axis];
    if (!axis_is_fixed(&kernel->axes.items[axis])) {
      nest.shares[axis] = m_block.end
                              ? m_block
                              : share_of_rows(schedule, body, kernel->axes.items[axis].extent,
                                              higher_parts == 1, &rest);
      continue;
    }
    nest.shares[axis] = share_of_tiles(pool, body, cut, index_remainder(pool, rest, cut->parts));
    rest = index_quotient(pool, rest, cut->parts);
    higher_parts /= cut->parts;
  }
  if (held) write_packing(&nest, body, held);
  write_level(&nest, body, 0);
}

static void write_k_blocks(const Schedule *schedule, Routine *routine, Block *block,
                           Lookahead stream) {
  Pool *pool = routine->pool;
  Schedule of_k_block = *schedule;
  if (schedule->k_block) {
    const Expr *count = block_let(pool, block, "k_blocks", early_k_blocks(schedule));
    const Expr *index = NULL;
    Block *body = block_for(pool, block, "k_block", expr_index(pool, 0), count, &index);
    of_k_block.kernel = kernel_of_k_block(schedule, index, false);
    write_tasks(&of_k_block, routine, body, stream);
    of_k_block.kernel = kernel_of_k_block(schedule, count, true);
  }
  write_tasks(&of_k_block, routine, block, stream);
}

// Its tasks are the tiles.
static void write_row_kernel(const Schedule *members, int count, Routine *routine) {
  Pool *pool = routine->pool;
  const Expr *tile = members->kernel->row_tile;
  Block *body = &routine->body;
  if (tile->max) {
    Statement *loop = block_add(pool, body, STATEMENT_FOR);
    loop->variable = tile;
    loop->begin = expr_call(pool, CALL_FIRST_TASK, 0, tile->max);
    loop->end = expr_call(pool, CALL_END_TASK, 1, tile->max + 1);
    body = &loop->body;
  }
  for (int i = 0; i < count; i++) write_k_blocks(&members[i], routine, body, (Lookahead){0});
}

Routine *write_cpu_loops(const Schedule *schedule, int count) {
  Pool *pool = schedule->kernel->pool;
  Routine *routine = NEW(pool->arena, Routine);
  *routine = (Routine){.pool = pool,
                       .lanes = target_lanes(schedule->target),
                       .argument_count = schedule[count - 1].kernel->arguments.count};
  if (schedule->kernel->row_tile) {
    write_row_kernel(schedule, count, routine);
  } else if (schedule->kind == SCHEDULE_SORTING) {
    int64_t most = schedule->tasks * (schedule->rows_per_task ? INT32_MAX : 1);
    write_counting_sort(schedule->kernel, routine, &routine->body, schedule->tasks,
                        expr_call(pool, CALL_FIRST_TASK, 0, most - 1),
                        expr_call(pool, CALL_END_TASK, 1, most));
  } else {
    if (schedule->matrix.depth)
      configure_matrix_unit(routine, matrix_rows(schedule), schedule->matrix.depth);
    write_k_blocks(schedule, routine, &routine->body, start_streaming(schedule, routine));
    if (schedule->matrix.depth) release_matrix_unit(routine);
  }
  return routine;
}

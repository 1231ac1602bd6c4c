#include "codegen/kernel/counting_sort.h"

#include "codegen/kernel/index.h"

enum { WORD_BITS = 32, MARKED_AT_ONCE = 2 * WORD_BITS };

typedef struct {
  const Kernel *kernel;
  Pool *pool;
  int lanes;
  const Expr *row, *low, *high;
} Sorter;

// What is done for an index that has one of the thread's keys.
typedef void Visit(const Sorter *sorter, Block *block, const Expr *position, const Expr *key);

static const Expr *key_at(const Sorter *sorter, const Expr *position) {
  return sorted_key(sorter->kernel, sorter->row, position);
}

static const Expr *end_of(const Sorter *sorter, const Expr *key) {
  return sorted_entry(sorter->kernel, sorter->kernel->sorting->ends, sorter->row, key);
}

static const Expr *is_below(Pool *pool, const Expr *key, const Expr *limit) {
  return expr_binary(pool, EXPR_LESS, expr_cast(pool, key, SCALAR_I32),
                     expr_cast(pool, limit, SCALAR_I32));
}

static const Expr *is_own(const Sorter *sorter, const Expr *key) {
  Pool *pool = sorter->pool;
  return expr_binary(pool, EXPR_AND, expr_unary(pool, EXPR_NOT, is_below(pool, key, sorter->low)),
                     is_below(pool, key, sorter->high));
}

static void add_to(Pool *pool, Block *block, const Expr *place, const Expr *value) {
  block_assign_one(pool, block, place,
                   expr_binary(pool, EXPR_ADD, place, expr_cast(pool, value, SCALAR_I32)));
}

static const Expr *sum_of_lanes(Pool *pool, const Expr *x) {
  for (int half = x->lanes / 2; half; half /= 2)
    x = expr_binary(pool, EXPR_ADD, x, expr_butterfly(pool, x, half));
  return expr_unary(pool, EXPR_FIRST_LANE, x);
}

// Bit i says that the index at `first + i` has one of the thread's keys.
static const Expr *mark_own(const Sorter *sorter, Block *block, const Expr *first,
                            const Expr *lower) {
  Pool *pool = sorter->pool;
  const Expr *zero = expr_i32(pool, 0), *marks = zero;
  for (int at = 0; at < WORD_BITS; at += sorter->lanes) {
    const Expr *place = index_offset(pool, expr_lane(pool, sorter->lanes), at);
    const Expr *key = key_at(sorter, index_add(pool, first, place));
    const Expr *bit =
        expr_binary(pool, EXPR_SHIFT_LEFT, expr_i32(pool, 1), expr_cast(pool, place, SCALAR_I32));
    marks = expr_binary(pool, EXPR_ADD, marks, expr_select(pool, is_own(sorter, key), bit, zero));
    if (lower) add_to(pool, block, lower, is_below(pool, key, sorter->low));
  }
  return sum_of_lanes(pool, marks);
}

// Vectors pass over the keys of other threads quickly, and leave no branch to be guessed wrong.
static void visit_marked(const Sorter *sorter, Block *block, const Expr *words, Visit *visit,
                         const Expr *lower) {
  Pool *pool = sorter->pool;
  const Expr *word = NULL, *zero = expr_i32(pool, 0);
  const Expr *by_lane = lower ? expr_register(pool, "lower", SCALAR_I32, sorter->lanes) : NULL;
  if (lower) block_assign_one(pool, block, by_lane, zero);
  Block *body = block_for(pool, block, "word", expr_index(pool, 0), words, &word);
  const Expr *first = index_scale(pool, word, MARKED_AT_ONCE);
  const Expr *begin = mark_own(sorter, body, first, by_lane);
  const Expr *end = mark_own(sorter, body, index_offset(pool, first, WORD_BITS), by_lane);
  Statement *loop = block_add(pool, body, STATEMENT_FOR_BITS);
  loop->variable = expr_variable(pool, "bit", 0, MARKED_AT_ONCE - 1);
  loop->begin = begin;
  loop->end = end;
  const Expr *position = index_add(pool, first, loop->variable);
  visit(sorter, &loop->body, position,
        block_let(pool, &loop->body, "key", key_at(sorter, position)));
  if (lower) add_to(pool, block, lower, sum_of_lanes(pool, by_lane));
}

// In the order of the indices. If there is a register `lower`, it counts the keys below the range.
static void visit_own(const Sorter *sorter, Block *block, Visit *visit, const Expr *lower) {
  Pool *pool = sorter->pool;
  const Kernel *kernel = sorter->kernel;
  const Expr *count = kernel->axes.count > (int)sorts_each_row(kernel)
                          ? kernel->axes.items[kernel->axes.count - 1].extent
                          : expr_index(pool, 1);
  const Expr *done = expr_index(pool, 0), *position = NULL;
  if (sorter->lanes && count->max >= MARKED_AT_ONCE) {
    const Expr *words = index_quotient(pool, count, MARKED_AT_ONCE);
    visit_marked(sorter, block, words, visit, lower);
    done = index_scale(pool, words, MARKED_AT_ONCE);
  }
  block = block_for(pool, block, "k", done, count, &position);
  const Expr *key = block_let(pool, block, "key", key_at(sorter, position));
  if (lower) add_to(pool, block, lower, is_below(pool, key, sorter->low));
  visit(sorter, block_if(pool, block, is_own(sorter, key)), position, key);
}

static void count_key(const Sorter *sorter, Block *block, const Expr *position, const Expr *key) {
  (void)position;
  add_to(sorter->pool, block, end_of(sorter, key), expr_i32(sorter->pool, 1));
}

static void list_position(const Sorter *sorter, Block *block, const Expr *position,
                          const Expr *key) {
  Pool *pool = sorter->pool;
  const Sorting *sorting = sorter->kernel->sorting;
  const Expr *end = end_of(sorter, key);
  const Expr *entry = block_let(pool, block, "entry", expr_cast(pool, end, SCALAR_INDEX));
  block_assign_one(pool, block, end, expr_cast(pool, index_offset(pool, entry, 1), SCALAR_I32));
  block_assign_one(pool, block, sorted_entry(sorter->kernel, sorting->order, sorter->row, entry),
                   expr_cast(pool, position, SCALAR_I32));
}

// The place for each key's end first counts that key, and then tells where its next position goes.
static void sort_own_keys(const Sorter *sorter, Block *block) {
  Pool *pool = sorter->pool;
  const Expr *lower = expr_register(pool, "lower", SCALAR_I32, 0), *key = NULL;
  block_assign_one(pool, block, lower, expr_i32(pool, 0));
  Block *body = block_for(pool, block, "key", sorter->low, sorter->high, &key);
  block_assign_one(pool, body, end_of(sorter, key), expr_i32(pool, 0));
  visit_own(sorter, block, count_key, lower);

  body = block_for(pool, block, "key", sorter->low, sorter->high, &key);
  WriteList writes = {0};
  PUSH(pool->arena, writes, (Write){end_of(sorter, key), lower});
  PUSH(pool->arena, writes,
       (Write){lower, expr_binary(pool, EXPR_ADD, lower, end_of(sorter, key))});
  block_assign(pool, body, writes);
  visit_own(sorter, block, list_position, NULL);
}

static const Expr *first_key(const Sorter *sorter, int64_t tasks_per_row, const Expr *task) {
  Pool *pool = sorter->pool;
  int64_t keys = sorter->kernel->sorting->keys;
  task = index_add_multiple(pool, task, -tasks_per_row, sorter->row);
  task = expr_binary(pool, EXPR_MAXIMUM, task, expr_index(pool, 0));
  return expr_binary(pool, EXPR_MINIMUM, index_scale(pool, task, quotient_up(keys, tasks_per_row)),
                     expr_index(pool, keys));
}

void write_counting_sort(const Kernel *kernel, const Routine *routine, Block *block,
                         int64_t tasks_per_row, const Expr *first, const Expr *end) {
  Pool *pool = kernel->pool;
  Sorter sorter = {kernel, pool, routine->lanes, .row = expr_index(pool, 0)};
  if (sorts_each_row(kernel))
    block = block_for(pool, block, "row", index_quotient(pool, first, tasks_per_row),
                      index_quotient_up(pool, end, tasks_per_row), &sorter.row);
  sorter.low = block_let(pool, block, "low", first_key(&sorter, tasks_per_row, first));
  sorter.high = block_let(pool, block, "high", first_key(&sorter, tasks_per_row, end));
  sort_own_keys(&sorter,
                block_if(pool, block, expr_binary(pool, EXPR_LESS, sorter.low, sorter.high)));
}

// A block takes a few groups of elements, and `sharers` threads take each group. They read every
// sharers-th term straight from memory, and then combine their results by shuffles, or through
// shared memory.
#include "codegen/gpu/loops/loops.h"
#include "codegen/kernel/index.h"
#include "codegen/kernel/long_sum.h"

typedef struct {
  const Schedule *schedule;
  const DirectSchedule *sharing;
  const Kernel *kernel;
  Pool *pool;
  GpuStage *stage;
  const Expr *group, *sharer;
  const Expr *is_inside, *stores; // the group is, and this thread does so for it
  const Expr *results[VECTOR_WIDTH], *positions[VECTOR_WIDTH];
  Substitution *early; // of the epilogue's loads, which do not wait for the sum
} Direct;

static void place_threads(Direct *direct, Block *body, const Expr *tile) {
  Pool *pool = direct->pool;
  const DirectSchedule *sharing = direct->sharing;
  int64_t per_block = BLOCK_THREADS / sharing->sharers;
  const Expr *thread = direct->stage->routine.thread;
  const Expr *own = sharing->sharers_adjoin ? index_quotient(pool, thread, sharing->sharers)
                                            : index_remainder(pool, thread, per_block);
  direct->sharer =
      block_let(pool, body, "sharer",
                sharing->sharers_adjoin ? index_remainder(pool, thread, sharing->sharers)
                                        : index_quotient(pool, thread, per_block));
  own = block_let(pool, body, "place", index_add_multiple(pool, own, per_block, tile));
  const Expr *limit = group_vectors(pool, &sharing->elements, sharing->width);
  direct->is_inside = expr_binary(pool, EXPR_LESS, own, limit);
  direct->group = block_let_below(pool, body, "element", own, limit);
}

static Substitution element_of(const Direct *direct, int lane) {
  Substitution element = {.pool = direct->pool};
  group_bind(&direct->sharing->elements, &element, direct->group, direct->sharing->width, lane);
  return element;
}

// ---- Reducing ----

typedef struct {
  const Expr *value, *position; // the second only in an ARGMAX
} Running;

// A thread meets its own terms in order. Between threads, the earlier position wins a tie.
static Running take_in(const Direct *direct, Running so_far, Running next, bool in_order) {
  Pool *pool = direct->pool;
  if (!next.position)
    return (Running){.value = reduction_step(direct->kernel, so_far.value, next.value)};
  const Expr *wins = reduction_prefers(pool, next.value, so_far.value);
  if (!in_order) {
    const Expr *ties =
        expr_unary(pool, EXPR_NOT, reduction_prefers(pool, so_far.value, next.value));
    const Expr *earlier = expr_binary(pool, EXPR_LESS, next.position, so_far.position);
    wins = expr_binary(pool, EXPR_OR, wins, expr_binary(pool, EXPR_AND, ties, earlier));
  }
  return (Running){expr_select(pool, wins, next.value, so_far.value),
                   expr_select(pool, wins, next.position, so_far.position)};
}

static Running running_of(const Direct *direct, int lane) {
  return (Running){direct->results[lane], direct->positions[lane]};
}

static void add_writes(Pool *pool, WriteList *writes, Running places, Running values) {
  PUSH(pool->arena, *writes, (Write){places.value, values.value});
  if (places.position) PUSH(pool->arena, *writes, (Write){places.position, values.position});
}

static void start_results(Direct *direct, Block *body) {
  Pool *pool = direct->pool;
  const Kernel *kernel = direct->kernel;
  WriteList writes = {0};
  for (int lane = 0; lane < direct->sharing->width; lane++) {
    direct->results[lane] = expr_register(pool, kernel->reduction == REDUCE_SUM ? "sum" : "best",
                                          kernel->term->type, 0);
    if (kernel->position) direct->positions[lane] = expr_register(pool, "where", SCALAR_I32, 0);
    add_writes(pool, &writes, running_of(direct, lane),
               (Running){reduction_start(kernel), expr_i32(pool, 0)});
  }
  block_assign(pool, body, writes);
}

static void reduce_own_terms(Direct *direct, Block *body) {
  Pool *pool = direct->pool;
  Substitution own = element_of(direct, 0);
  const Kernel *kernel = kernel_for_segment(direct->kernel, &own);
  const DirectSchedule *sharing = direct->sharing;
  int64_t stride = sharing->sharers * direct->schedule->split_k;
  const Expr *count = substitute(&own, group_vectors(pool, &sharing->terms, sharing->term_width));
  const Expr *first =
      index_add_multiple(pool, direct->sharer, sharing->sharers, direct->stage->split);
  const Expr *trip_count =
      index_quotient_up(pool, index_add_multiple(pool, count, -1, first), stride);
  const Expr *iteration = NULL;
  LongSum sum = long_sum_begin(
      kernel, body, (ExprList){.items = direct->results, .count = sharing->width}, stride);
  Block *loop = long_sum_for(&sum, body, trip_count, stride * sharing->term_width, 1, &iteration);
  const Expr *k =
      block_let_below(pool, loop, "k", index_add_multiple(pool, first, stride, iteration), count);

  WriteList writes = {0};
  for (int lane = 0; lane < sharing->width; lane++) {
    Running running = running_of(direct, lane);
    for (int step = 0; step < sharing->term_width; step++) {
      Substitution element = element_of(direct, lane);
      group_bind(&sharing->terms, &element, k, sharing->term_width, step);
      Running next = {substitute(&element, kernel->term),
                      kernel->position ? substitute(&element, kernel->position) : NULL};
      running = take_in(direct, running, next, true);
    }
    add_writes(pool, &writes, running_of(direct, lane), running);
  }
  block_assign(pool, loop, writes);
  int64_t usual = quotient_up(sharing->terms.usual / sharing->term_width, stride);
  // A block of a chain has fewer others to fill its waits.
  int registers = AHEAD_REGISTERS + (is_one_block(direct->schedule->target) ? 16 : 0);
  load_ahead(&direct->stage->routine, body, iteration, usual, registers);
  long_sum_end(&sum, body);
}

typedef struct {
  const KernelArray *values, *positions;
} Posts;

static Running post_of(const Direct *direct, Posts posts, const Expr *thread, int lane) {
  Pool *pool = direct->pool;
  const Expr *at = index_offset(pool, index_scale(pool, thread, direct->sharing->width), lane);
  return (Running){expr_load(pool, posts.values, at, NULL),
                   posts.positions ? expr_load(pool, posts.positions, at, NULL) : NULL};
}

// A butterfly among neighbours in a warp.
static void exchange_results(const Direct *direct, Block *body) {
  Pool *pool = direct->pool;
  INVARIANT(direct->kernel->term);
  const Expr *round = NULL;
  int64_t rounds = __builtin_ctzll((unsigned long long)direct->sharing->sharers);
  body = block_repeat(pool, body, "round", expr_index(pool, rounds), 0, &round);
  const Expr *distance =
      expr_binary(pool, EXPR_SHIFT_LEFT, expr_i32(pool, 1), expr_cast(pool, round, SCALAR_I32));
  WriteList writes = {0};
  for (int lane = 0; lane < direct->sharing->width; lane++) {
    Running own = running_of(direct, lane);
    Running other = {expr_register(pool, "other", direct->kernel->term->type, 0),
                     own.position ? expr_register(pool, "elsewhere", SCALAR_I32, 0) : NULL};
    block_call(pool, body, "exchange", ARGUMENTS(other.value, own.value, distance));
    if (own.position)
      block_call(pool, body, "exchange", ARGUMENTS(other.position, own.position, distance));
    add_writes(pool, &writes, own, take_in(direct, own, other, false));
  }
  block_assign(pool, body, writes);
}

// A tree reduction. In each round the first `left` sharers add in the results of the others.
static void pool_results(const Direct *direct, Block *body) {
  Pool *pool = direct->pool;
  const DirectSchedule *sharing = direct->sharing;
  Routine *routine = &direct->stage->routine;
  INVARIANT(direct->kernel->term);
  const Expr *thread = direct->stage->routine.thread;
  int64_t size = (int64_t)BLOCK_THREADS * sharing->width;
  NumberType type = scalar_number_type(pool, direct->kernel->term->type);
  Posts posts = {.values = routine_array(routine, ARRAY_SHARED, type, size)};
  if (direct->kernel->position)
    posts.positions = routine_array(routine, ARRAY_SHARED, NUMBER_I32, size);
  int64_t distance = sharing->sharers_adjoin ? 1 : BLOCK_THREADS / sharing->sharers;

  for (int64_t active = sharing->sharers, left = 0; active > 1; active = left) {
    left = active > POOLED_AT_ONCE ? active / 8 : 1;
    const Expr *stays = expr_binary(pool, EXPR_LESS, direct->sharer, expr_index(pool, left));
    WriteList posted = {0}, taken = {0};
    for (int lane = 0; lane < sharing->width; lane++)
      add_writes(pool, &posted, post_of(direct, posts, thread, lane), running_of(direct, lane));
    const Expr *leaves = expr_binary(
        pool, EXPR_AND, expr_binary(pool, EXPR_LESS_EQUAL, expr_index(pool, left), direct->sharer),
        expr_binary(pool, EXPR_LESS, direct->sharer, expr_index(pool, active)));
    block_assign(pool, block_if(pool, body, leaves), posted);
    block_add(pool, body, STATEMENT_BARRIER);

    const Expr *iteration = NULL;
    Block *loop = block_repeat(pool, block_if(pool, body, stays), "other",
                               expr_index(pool, active / left - 1), 0, &iteration);
    const Expr *other =
        index_add_multiple(pool, thread, left * distance, index_offset(pool, iteration, 1));
    for (int lane = 0; lane < sharing->width; lane++)
      add_writes(
          pool, &taken, running_of(direct, lane),
          take_in(direct, running_of(direct, lane), post_of(direct, posts, other, lane), false));
    block_assign(pool, loop, taken);
  }
}

// ---- Storing ----

static void store_in_order(const Direct *direct, Block *body) {
  AxisGroup ordered = group_of_role(direct->kernel, AXIS_ORDERED);
  Pool *pool = direct->pool;
  const Expr *iteration = NULL;
  body = block_repeat(pool, body, "iteration", group_vectors(pool, &ordered, 1), 1, &iteration);
  WriteList writes = {0};
  for (int lane = 0; lane < direct->sharing->width; lane++) {
    Substitution element = element_of(direct, lane);
    group_bind(&ordered, &element, iteration, 1, 0);
    if (lane == 0) body = block_if(pool, body, substitute(&element, direct->sharing->owns));
    add_element_writes(direct->kernel, &element, &writes);
  }
  block_assign(pool, body, writes);
}

static WriteList writes_of(const Direct *direct, const Kernel *kernel) {
  WriteList writes = {0};
  for (int lane = 0; lane < direct->sharing->width; lane++) {
    Substitution element = element_of(direct, lane);
    if (direct->kernel->term)
      substitution_add(&element, direct->kernel->reduced,
                       direct->positions[lane] ? direct->positions[lane] : direct->results[lane]);
    add_element_writes(kernel, &element, &writes);
  }
  return writes;
}

static void store(const void *writer, const Kernel *kernel, Block *body) {
  const Direct *direct = writer;
  WriteList writes = writes_of(direct, kernel);
  for (int i = 0; i < writes.count; i++)
    writes.items[i].value = substitute(direct->early, writes.items[i].value);
  block_assign(direct->pool, block_if(direct->pool, body, direct->stores), writes);
}

void write_direct(GpuStage *stage) {
  const Kernel *kernel = stage->kernel;
  Pool *pool = kernel->pool;
  Substitution early = {.pool = pool};
  Direct direct = {&stage->schedule, &stage->schedule.direct, kernel, pool,
                   .stage = stage,   .early = &early};
  Routine *routine = &stage->routine;
  int64_t iterations = direct.sharing->iterations;
  const Expr *iteration = NULL;
  Block *body =
      block_repeat(pool, &routine->body, "iteration", expr_index(pool, iterations), 1, &iteration);
  place_threads(&direct, body, index_add_multiple(pool, iteration, iterations, stage->tile));
  direct.stores = expr_binary(pool, EXPR_AND, direct.is_inside,
                              expr_binary(pool, EXPR_EQUAL, direct.sharer, expr_index(pool, 0)));
  if (kernel->term) {
    start_results(&direct, body);
    Block *inside = block_if(pool, body, direct.is_inside);
    if (stage->schedule.split_k == 1 && !direct.sharing->owns)
      early = load_early(routine, inside, direct.stores, writes_of(&direct, kernel));
    reduce_own_terms(&direct, inside);
  }
  if (direct.sharing->sharers > 1)
    (direct.sharing->sharers_adjoin && direct.sharing->sharers <= WARP_THREADS
         ? exchange_results
         : pool_results)(&direct, body);
  if (direct.sharing->owns)
    store_in_order(&direct, block_if(pool, body, direct.stores));
  else
    finish_sums(stage, body, store, &direct);
  if (!kernel->term && !direct.sharing->owns)
    load_ahead(routine, &routine->body, iteration, iterations, AHEAD_REGISTERS / 2);
}

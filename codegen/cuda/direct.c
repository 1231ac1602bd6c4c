// A block takes a few groups of elements, and `sharers` threads take each group. They read every
// sharers-th term straight from memory, and then pool their results through shared memory.
#include "codegen/cuda/schedule.h"
#include "codegen/kernel/index.h"
#include "codegen/kernel/long_sum.h"

enum {
  ENOUGH_THREADS = 1 << 15, // to hide the memory's latency on a large GPU
  SMALL_BLOCKS = 1024,
  LONG_TRIP_COUNT = 64,     // a thread with more terms than this waits longer than a launch takes
  MOST_ROW_TERMS = 1 << 15, // for one block
  CHEAP_EXPRESSIONS = 48,
  VECTOR_EXPRESSIONS = 160,
  MANY_ELEMENTS = 1 << 18,
  POOLED_AT_ONCE = 16,
  OWNERS = 64,
};

typedef struct {
  AxisGroup elements, terms;
  int width, term_width; // elements in a group, and terms in an iteration
  int64_t sharers;
  bool sharers_adjoin; // neighbouring threads take neighbouring terms, not neighbouring elements
  bool is_cheap;
} Sharing;

typedef struct {
  GpuSchedule *schedule;
  const Kernel *kernel;
  Pool *pool;
  Sharing sharing;
  const Axis *row; // if the block is the row
  const Expr *group, *sharer, *split;
  const Expr *is_inside; // of the group
  const Expr *results[VECTOR_WIDTH], *positions[VECTOR_WIDTH];
} Direct;

static int64_t power_of_two_from(int64_t least) {
  int64_t power = 1;
  while (power < least) power *= 2;
  return power;
}

static Sharing choose_sharing(const Kernel *kernel) {
  Pool *pool = kernel->pool;
  Sharing sharing = {.elements = span_of_role(kernel, AXIS_OUTPUT),
                     .terms = span_of_role(kernel, AXIS_REDUCED),
                     .width = 1,
                     .term_width = 1,
                     .sharers = 1};
  ExprList roots = kernel_roots(kernel);
  // Vectors are four times the code, which long expressions repay only on many elements.
  bool is_short = expr_order(pool, roots.items, roots.count).count <=
                  (sharing.elements.usual < MANY_ELEMENTS ? CHEAP_EXPRESSIONS : VECTOR_EXPRESSIONS);
  if (!kernel->term) {
    if (is_short && sharing.elements.usual > BLOCK_THREADS)
      sharing.width = span_width(&sharing.elements);
    return sharing;
  }
  sharing.is_cheap = expr_order(pool, &kernel->term, 1).count <= CHEAP_EXPRESSIONS;
  bool along_elements = span_is_contiguous_in(pool, &sharing.elements, kernel->term);
  bool along_terms = span_is_contiguous_in(pool, &sharing.terms, kernel->term);
  if (along_elements && (is_short || kernel_is_contraction(kernel)))
    sharing.width = span_width(&sharing.elements);
  if (along_terms && sharing.is_cheap) sharing.term_width = span_width(&sharing.terms);
  sharing.sharers_adjoin = along_terms && (!along_elements || sharing.elements.fixed == 1);

  // Neighbouring threads should read at least 64 bytes in a row.
  int64_t groups = sharing.elements.usual / sharing.width;
  int64_t trip_count = sharing.terms.usual / sharing.term_width;
  int64_t neighbours = sharing.sharers_adjoin ? 1 : 16 / sharing.width;
  int64_t most = BLOCK_THREADS / power_of_two_from(groups < neighbours ? groups : neighbours);
  while (sharing.sharers < most && trip_count > 4 * sharing.sharers &&
         (groups * sharing.sharers < ENOUGH_THREADS ||
          (sharing.sharers_adjoin && sharing.sharers * sharing.term_width < 32)))
    sharing.sharers *= 2;
  // A short sum is unrolled, and then all its loads are in flight at once.
  if (trip_count <= POOLED_AT_ONCE && sharing.is_cheap) sharing.sharers = 1;
  return sharing;
}

static int64_t usual_blocks(const Sharing *sharing) {
  return divide_up(sharing->elements.usual / sharing->width, BLOCK_THREADS / sharing->sharers);
}

int64_t direct_splits(const Kernel *kernel) {
  if (!kernel->term || kernel->reduction == REDUCE_ARGMAX) return 1;
  Sharing sharing = choose_sharing(kernel);
  int64_t trip_count = sharing.terms.usual / sharing.term_width / sharing.sharers;
  int64_t wanted = trip_count / (LONG_TRIP_COUNT / 4), room = SMALL_BLOCKS / usual_blocks(&sharing);
  if (trip_count <= LONG_TRIP_COUNT || room < 2) return 1;
  return wanted < room ? wanted : room;
}

// One block for each row lets kernels follow each other with only a barrier between them.
static bool take_rows_whole(Direct *direct) {
  Sharing *sharing = &direct->sharing;
  AxisGroup *elements = &sharing->elements;
  int64_t groups = elements->fixed / sharing->width;
  if (!elements->rows || direct->schedule->splits > 1 || groups > BLOCK_THREADS ||
      elements->usual / elements->fixed > SMALL_BLOCKS ||
      elements->fixed * sharing->terms.usual > MOST_ROW_TERMS)
    return false;
  while (sharing->sharers * groups > BLOCK_THREADS) sharing->sharers /= 2;
  direct->row = elements->axes.items++;
  elements->axes.count--;
  elements->rows = NULL;
  return true;
}

static void place_threads(Direct *direct, Block *body) {
  Pool *pool = direct->pool;
  GpuSchedule *schedule = direct->schedule;
  const Sharing *sharing = &direct->sharing;
  int64_t per_block = BLOCK_THREADS / sharing->sharers;
  int64_t groups = sharing->elements.fixed / sharing->width;
  if (direct->row)
    schedule_set_count(schedule, (BlockCount){1, 1, 1}, direct->row->extent);
  else if (sharing->elements.rows)
    schedule_set_count(schedule, (BlockCount){schedule->splits, groups, per_block},
                       sharing->elements.rows);
  else
    schedule_set_count(
        schedule, (BlockCount){.blocks = schedule->splits * divide_up(groups, per_block)}, NULL);

  const Expr *thread = schedule->thread;
  const Expr *own = sharing->sharers_adjoin ? index_quotient(pool, thread, sharing->sharers)
                                            : index_remainder(pool, thread, per_block);
  direct->sharer =
      block_let(pool, body, "sharer",
                sharing->sharers_adjoin ? index_remainder(pool, thread, sharing->sharers)
                                        : index_quotient(pool, thread, per_block));
  direct->split =
      block_let(pool, body, "slice", index_remainder(pool, schedule->block, schedule->splits));
  if (!direct->row)
    own = index_add_multiple(pool, own, per_block,
                             index_quotient(pool, schedule->block, schedule->splits));
  own = block_let(pool, body, "place", own);
  const Expr *limit = span_groups(pool, &sharing->elements, sharing->width);
  direct->is_inside = expr_binary(pool, EXPR_LESS, own, limit);
  direct->group = block_let_below(pool, body, "cell", own, limit);
}

static Substitution element_of(const Direct *direct, int lane) {
  Substitution element = {.pool = direct->pool};
  if (direct->row) substitution_add(&element, direct->row->variable, direct->schedule->block);
  span_bind(&direct->sharing.elements, &element, direct->group, direct->sharing.width, lane);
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
  for (int lane = 0; lane < direct->sharing.width; lane++) {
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
  const Kernel *kernel = direct->kernel;
  const Sharing *sharing = &direct->sharing;
  int64_t stride = sharing->sharers * direct->schedule->splits;
  const Expr *count = span_groups(pool, &sharing->terms, sharing->term_width);
  const Expr *first = index_add_multiple(pool, direct->sharer, sharing->sharers, direct->split);
  const Expr *trip_count =
      index_quotient_up(pool, index_add_multiple(pool, count, -1, first), stride);
  bool is_short = trip_count->op == EXPR_CONSTANT && trip_count->constant <= POOLED_AT_ONCE;
  const Expr *iteration = NULL;
  LongSum sum = long_sum_begin(
      kernel, body, (ExprList){.items = direct->results, .count = sharing->width}, stride);
  Block *loop = long_sum_for(&sum, body, trip_count, stride * sharing->term_width,
                             !sharing->is_cheap ? 1
                             : is_short         ? 0
                                                : 4,
                             &iteration);
  const Expr *k =
      block_let_below(pool, loop, "k", index_add_multiple(pool, first, stride, iteration), count);

  WriteList writes = {0};
  for (int lane = 0; lane < sharing->width; lane++) {
    Running running = running_of(direct, lane);
    for (int step = 0; step < sharing->term_width; step++) {
      Substitution element = element_of(direct, lane);
      span_bind(&sharing->terms, &element, k, sharing->term_width, step);
      Running next = {substitute(&element, kernel->term),
                      kernel->position ? substitute(&element, kernel->position) : NULL};
      running = take_in(direct, running, next, true);
    }
    add_writes(pool, &writes, running_of(direct, lane), running);
  }
  block_assign(pool, loop, writes);
  long_sum_end(&sum, body);
}

typedef struct {
  const Storage *values, *positions;
} Posts;

static Running post_of(const Direct *direct, Posts posts, const Expr *thread, int lane) {
  Pool *pool = direct->pool;
  const Expr *at = index_offset(pool, index_scale(pool, thread, direct->sharing.width), lane);
  return (Running){expr_load(pool, posts.values, at, NULL),
                   posts.positions ? expr_load(pool, posts.positions, at, NULL) : NULL};
}

// In each round the sharers past the first `left` post their results, and those take them in.
static void pool_results(const Direct *direct, Block *body) {
  Pool *pool = direct->pool;
  const Sharing *sharing = &direct->sharing;
  Routine *routine = &direct->schedule->routine;
  const Expr *thread = direct->schedule->thread;
  int64_t size = (int64_t)BLOCK_THREADS * sharing->width;
  Type type = direct->kernel->term->type == SCALAR_F32 ? TYPE_F32 : TYPE_I32;
  Posts posts = {.values = routine_array(routine, ARRAY_SHARED, type, size)};
  if (direct->kernel->position)
    posts.positions = routine_array(routine, ARRAY_SHARED, TYPE_I32, size);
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

// The index from the data that decides where an ordered kernel adds, or NULL.
static const Expr *scattering_index(const Kernel *kernel) {
  const Expr *position = kernel->writes.items[0].place->operands[0];
  if (position->op == EXPR_CAST) return position;
  for (int i = 0; position->op == EXPR_SUM && i < position->operand_count; i++)
    if (position->operands[i]->op == EXPR_CAST && position->operands[i]->min >= 0)
      return position->operands[i];
  return NULL;
}

// A scatter adds in order. Many threads can still share it: each looks at every index, and adds
// only for those that it owns.
static const Expr *add_owners(Direct *direct, const AxisGroup *ordered) {
  Pool *pool = direct->pool;
  const Expr *index = scattering_index(direct->kernel);
  AxisGroup *elements = &direct->sharing.elements;
  if (!index || index->min < 0 || ordered->usual < OWNERS || elements->usual >= ENOUGH_THREADS)
    return expr_bool(pool, true);
  const Expr *owner = expr_variable(pool, "owner", 0, OWNERS - 1);
  AxisGroup with_owners = span_empty();
  span_add(pool, &with_owners, (Axis){AXIS_OUTPUT, owner, expr_index(pool, OWNERS), OWNERS});
  for (int i = 0; i < elements->axes.count; i++)
    span_add(pool, &with_owners, elements->axes.items[i]);
  *elements = with_owners;
  direct->sharing.width = 1;
  return expr_binary(pool, EXPR_EQUAL, index_remainder(pool, index, OWNERS), owner);
}

static void store_in_order(const Direct *direct, const AxisGroup *ordered, const Expr *owns,
                           Block *body) {
  Pool *pool = direct->pool;
  const Expr *iteration = NULL;
  body = block_repeat(pool, body, "turn", span_groups(pool, ordered, 1), 1, &iteration);
  WriteList writes = {0};
  for (int lane = 0; lane < direct->sharing.width; lane++) {
    Substitution element = element_of(direct, lane);
    span_bind(ordered, &element, iteration, 1, 0);
    if (lane == 0) body = block_if(pool, body, substitute(&element, owns));
    add_element_writes(direct->schedule, &element, direct->split, &writes);
  }
  block_assign(pool, body, writes);
}

static void store(const Direct *direct, Block *body) {
  WriteList writes = {0};
  for (int lane = 0; lane < direct->sharing.width; lane++) {
    Substitution element = element_of(direct, lane);
    if (direct->kernel->term)
      substitution_add(&element, direct->kernel->reduced,
                       direct->positions[lane] ? direct->positions[lane] : direct->results[lane]);
    add_element_writes(direct->schedule, &element, direct->split, &writes);
  }
  block_assign(direct->pool, body, writes);
}

void schedule_direct(GpuSchedule *schedule, bool may_go_by_row) {
  const Kernel *kernel = schedule->kernel;
  Pool *pool = kernel->pool;
  Direct direct = {schedule, kernel, pool, .sharing = choose_sharing(kernel)};
  AxisGroup ordered = span_of_role(kernel, AXIS_ORDERED);
  const Expr *owns = ordered.axes.count ? add_owners(&direct, &ordered) : NULL;
  schedule->is_small = usual_blocks(&direct.sharing) * schedule->splits <= SMALL_BLOCKS;
  schedule->by_row = may_go_by_row && take_rows_whole(&direct);
  schedule->routine = (Routine){.pool = pool, .argument_count = kernel->arguments.count};
  Block *body = &schedule->routine.body;

  place_threads(&direct, body);
  if (kernel->term) start_results(&direct, body);
  Block *inside = block_if(pool, body, direct.is_inside);
  if (kernel->term) reduce_own_terms(&direct, inside);
  if (direct.sharing.sharers > 1) {
    pool_results(&direct, body);
    const Expr *is_first = expr_binary(pool, EXPR_EQUAL, direct.sharer, expr_index(pool, 0));
    inside = block_if(pool, body, expr_binary(pool, EXPR_AND, direct.is_inside, is_first));
  }
  if (owns)
    store_in_order(&direct, &ordered, owns, inside);
  else
    store(&direct, inside);
}

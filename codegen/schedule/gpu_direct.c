// How many threads share each element of a GPU's kernel, where they read straight from memory.
#include "codegen/kernel/index.h"
#include "codegen/schedule/choosing.h"

enum {
  BUSY_THREADS = 256,   // on each multiprocessor, to hide the memory's latency
  SMALL_BLOCKS = 8,     // for each multiprocessor
  LONG_TRIP_COUNT = 64, // a thread with more terms than this waits longer than a launch takes
  CHEAP_EXPRESSIONS = 48,
  VECTOR_EXPRESSIONS = 160,
  MANY_ELEMENTS = 1 << 18,
  SHORT_SUM = 16,
  MANY_TERMS = 256, // for each thread
  MOST_ITERATIONS = 8,
  OWNERS = 64,
};

static int64_t power_of_two_from(int64_t least) {
  int64_t power = 1;
  while (power < least) power *= 2;
  return power;
}

static int64_t busy_threads(const Target *target) {
  return is_one_block(target) ? BLOCK_THREADS : (int64_t)BUSY_THREADS * target->cores;
}

static DirectSchedule choose_sharing(const Kernel *kernel, const Target *target) {
  Pool *pool = kernel->pool;
  DirectSchedule direct = {group_of_role(kernel, AXIS_OUTPUT),
                           group_of_role(kernel, AXIS_REDUCED),
                           .width = 1,
                           .term_width = 1,
                           .sharers = 1,
                           .iterations = 1};
  ExprList roots = kernel_roots(kernel);
  // Vectors take four times the code, which for a long expression pays only on many elements.
  bool is_short = expr_order(pool, roots.items, roots.count).count <=
                  (direct.elements.usual < MANY_ELEMENTS ? CHEAP_EXPRESSIONS : VECTOR_EXPRESSIONS);
  if (!kernel->term) {
    if (is_short && direct.elements.usual > BLOCK_THREADS)
      direct.width = group_width(&direct.elements);
    return direct;
  }
  bool is_cheap = expr_order(pool, &kernel->term, 1).count <= CHEAP_EXPRESSIONS;
  bool along_elements = group_is_contiguous_in(pool, &direct.elements, kernel->term);
  bool along_terms = group_is_contiguous_in(pool, &direct.terms, kernel->term);
  // A product's elements share a factor, so a thread that has several anyway takes them at once.
  bool has_several = direct.elements.axes.count && direct.elements.usual * direct.terms.usual >=
                                                       MANY_TERMS * busy_threads(target);
  if ((kernel_is_matmul(kernel) ? along_elements || has_several : along_elements && is_short) &&
      !axis_has_segments(kernel, &direct.elements.axes.items[direct.elements.axes.count - 1]))
    direct.width = group_width(&direct.elements);
  if (along_terms && is_cheap) direct.term_width = group_width(&direct.terms);
  direct.sharers_adjoin = along_terms && (!along_elements || direct.elements.fixed == 1);

  // Coalescing: neighbouring threads should read at least a cache line in a row.
  int64_t vectors = direct.elements.usual / direct.width,
          steps = direct.terms.usual / direct.term_width;
  int64_t neighbours =
      direct.sharers_adjoin ? 1 : target->caches.line / real_bytes(target) / direct.width;
  int64_t most = BLOCK_THREADS / power_of_two_from(vectors < neighbours ? vectors : neighbours);
  while (direct.sharers < most && steps > 4 * direct.sharers &&
         (vectors * direct.sharers < busy_threads(target) ||
          (direct.sharers_adjoin && direct.sharers * direct.term_width < 32)))
    direct.sharers *= 2;
  // All the loads of a short sum are under way at once.
  if (steps <= SHORT_SUM && steps * direct.width * direct.term_width <= 2L * AHEAD_REGISTERS &&
      is_cheap && !(direct.sharers_adjoin && steps > 4 && vectors < busy_threads(target)))
    direct.sharers = 1;
  return direct;
}

static int64_t usual_blocks(const DirectSchedule *direct) {
  return quotient_up(direct->elements.usual / direct->width, BLOCK_THREADS / direct->sharers);
}

static int64_t choose_split_k(const Schedule *schedule) {
  const DirectSchedule *direct = &schedule->direct;
  int64_t small_blocks = (int64_t)SMALL_BLOCKS * schedule->target->cores;
  int64_t steps = direct->terms.usual / direct->term_width / direct->sharers;
  int64_t wanted = steps / (LONG_TRIP_COUNT / 4), room = small_blocks / usual_blocks(direct);
  if (!schedule->target->uses[USE_SPLIT_K] || schedule->kernel->position ||
      steps <= LONG_TRIP_COUNT || room < 2)
    return 1;
  return wanted < room ? wanted : room;
}

// The index from the data that decides where an ordered kernel adds, or NULL.
static const Expr *scattering_index(const Kernel *kernel) {
  const Expr *position = kernel->writes.items[0].place->operands[0];
  if (position->op == EXPR_CAST) return position;
  for (int i = 0; position->op == EXPR_SUM && i < position->operand_count; i++)
    if (position->operands[i]->op == EXPR_CAST && position->operands[i]->min >= 0)
      return position->operands[i];
  return NULL;
}

// A scatter that is not sorted adds in order. Many threads can still share it: each looks at every
// index, and adds only for those that it owns.
static void choose_owners(Schedule *schedule, int64_t ordered) {
  Pool *pool = schedule->kernel->pool;
  DirectSchedule *direct = &schedule->direct;
  const Expr *index = scattering_index(schedule->kernel);
  direct->owns = expr_bool(pool, true);
  if (!index || index->min < 0 || ordered < OWNERS ||
      direct->elements.usual >= busy_threads(schedule->target))
    return;
  const Expr *owner = expr_variable(pool, "owner", 0, OWNERS - 1);
  AxisGroup with_owners = NO_AXES;
  group_add(pool, &with_owners, (Axis){AXIS_OUTPUT, owner, expr_index(pool, OWNERS), OWNERS});
  for (int i = 0; i < direct->elements.axes.count; i++)
    group_add(pool, &with_owners, direct->elements.axes.items[i]);
  direct->elements = with_owners;
  direct->width = 1;
  direct->owns = expr_binary(pool, EXPR_EQUAL, index_remainder(pool, index, OWNERS), owner);
}

// A GPU starts about one block in a nanosecond, which is too few if each does next to nothing.
static void choose_iterations(Schedule *schedule) {
  DirectSchedule *direct = &schedule->direct;
  const Target *target = schedule->target;
  int64_t enough = is_one_block(target) ? 1 : (int64_t)SMALL_BLOCKS * target->cores;
  if (direct->sharers > 1 || schedule->split_k > 1 || direct->owns) return;
  while (direct->iterations < MOST_ITERATIONS && usual_blocks(direct) > enough * direct->iterations)
    direct->iterations *= 2;
}

void choose_direct(Schedule *schedule) {
  DirectSchedule *direct = &schedule->direct;
  schedule->kind = SCHEDULE_DIRECT;
  *direct = choose_sharing(schedule->kernel, schedule->target);
  split_sums(schedule, choose_split_k(schedule));
  AxisGroup ordered = group_of_role(schedule->kernel, AXIS_ORDERED);
  if (ordered.axes.count) choose_owners(schedule, ordered.usual);
  choose_iterations(schedule);
  int64_t vectors = direct->elements.fixed / direct->width,
          in_block = direct->iterations * BLOCK_THREADS / direct->sharers;
  schedule->count =
      direct->elements.rows
          ? (TfccBlocks){schedule->split_k, vectors, in_block}
          : (TfccBlocks){.blocks = schedule->split_k * quotient_up(vectors, in_block)};
}

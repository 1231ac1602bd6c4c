// A very long sum would push its operands out of the cache before they are used again. It is cut
// into passes along its outermost axis, and a thread takes all its tasks through one pass before
// the next. Between passes the sums wait in the place of one of the results.
#include "codegen/cpu/schedule/schedule.h"
#include "codegen/kernel/index.h"

#include <math.h>

enum { LEAST_TILES = 4 };

// In terms of a sum: from how many on it is cut, and how many a pass then has.
typedef struct {
  double long_sum, pass;
} Depths;
static const Depths OF_PACKED = {2304, 768};
static const Depths OF_STRIDED = {288, 192}; // each term touches a new cache line of the block

// The condition under which the write only adds the sum to what is there, or NULL.
static const Expr *adding_condition(const Kernel *kernel, Write write) {
  if (write.value == kernel->reduced) return expr_bool(kernel->pool, false);
  if (write.value->op != EXPR_ADD || write.value->operands[1] != kernel->reduced) return NULL;
  const Expr *old = write.value->operands[0];
  bool is_same_place = old->op == EXPR_LOAD && old->array == write.place->array &&
                       old->operands[0] == write.place->operands[0];
  return is_same_place ? old->operands[1] : NULL;
}

static bool only_adds(const Kernel *kernel) {
  return kernel->writes.count == 1 && adding_condition(kernel, kernel->writes.items[0]);
}

static bool is_read(const Kernel *kernel, const Storage *array) {
  for (int w = 0; w < kernel->writes.count; w++) {
    ExprList all = expr_order(kernel->pool, &kernel->writes.items[w].value, 1);
    for (int i = 0; i < all.count; i++)
      if (all.items[i]->array == array) return true;
  }
  return false;
}

static const Expr *waiting_place(const Kernel *kernel) {
  for (int w = 0; w < kernel->writes.count; w++) {
    const Expr *place = kernel->writes.items[w].place;
    if (place->type == SCALAR_F32 && (only_adds(kernel) || !is_read(kernel, place->array)))
      return place;
  }
  return NULL;
}

static bool is_packed(const Schedule *schedule, const Expr *load) {
  return reach_along(schedule, load, schedule->kernel->axes.count - 1, 2) < 16;
}

double likely_passes(const Schedule *schedule, const Tuning *tuning) {
  const Kernel *kernel = schedule->kernel;
  double depth = sum_depth(kernel);
  if (!tuning->sums_in_passes || !kernel_is_contraction(kernel) || depth < OF_STRIDED.long_sum)
    return 1;
  for (int side = 0; side < 2; side++)
    if (is_packed(schedule, kernel->term->operands[side])) return 1;
  return ceil(depth / OF_STRIDED.pass);
}

void choose_passes(Schedule *schedule, const Tuning *tuning) {
  const Kernel *kernel = schedule->kernel;
  double depth = sum_depth(kernel);
  if (!tuning->sums_in_passes || !kernel_is_contraction(kernel) ||
      kernel->axes.count == schedule->outputs)
    return;
  const Expr *block = kernel->term->operands[1 - schedule->panel];
  Depths depths = is_packed(schedule, block) ? OF_PACKED : OF_STRIDED;
  if (depth < depths.long_sum || schedule->vector_axis >= schedule->outputs ||
      !waiting_place(kernel) || tiles_on_side(schedule, SIDE_BLOCK) < LEAST_TILES)
    return;
  for (int a = 0; a < schedule->outputs; a++)
    if (axis_at(schedule, a)->role == AXIS_ORDERED) return;
  int64_t extent = axis_at(schedule, schedule->outputs)->usual;
  int64_t elements = quotient_up(extent, (int64_t)ceil(depth / depths.pass));
  if (elements > 64) elements = quotient_up(elements, 16) * 16; // whole cache lines
  if (elements < extent) schedule->pass_elements = elements;
}

const Expr *early_pass_count(const Schedule *schedule) {
  Pool *pool = schedule->kernel->pool;
  const Expr *last = index_offset(pool, axis_at(schedule, schedule->outputs)->extent, -1);
  return index_quotient(pool, expr_binary(pool, EXPR_MAXIMUM, last, expr_index(pool, 0)),
                        schedule->pass_elements);
}

const Kernel *kernel_of_pass(const Schedule *schedule, const Expr *pass, bool is_last) {
  const Kernel *whole = schedule->kernel;
  Pool *pool = whole->pool;
  Kernel *kernel = kernel_copy(whole);
  Axis *axis = &kernel->axes.items[schedule->outputs];
  const Expr *start = index_scale(pool, pass, schedule->pass_elements);
  const Expr *elements = expr_index(pool, schedule->pass_elements);
  const Expr *left = expr_binary(
      pool, EXPR_MAXIMUM, index_add_multiple(pool, axis->extent, -1, start), expr_index(pool, 0));
  const Expr *whole_variable = axis->variable;
  axis->extent = is_last ? expr_binary(pool, EXPR_MINIMUM, left, elements) : elements;
  axis->usual = axis->extent->max;
  axis->variable = expr_variable(pool, "k", 0, axis->usual - 1);
  kernel->term =
      substitute_one(pool, kernel->term, whole_variable, index_add(pool, start, axis->variable));

  const Expr *place = waiting_place(whole);
  const Expr *has_sum = expr_binary(pool, EXPR_LESS, expr_index(pool, 0), pass);
  if (only_adds(whole))
    has_sum = expr_binary(pool, EXPR_OR, has_sum, adding_condition(whole, whole->writes.items[0]));
  const Expr *sum = expr_binary(
      pool, EXPR_ADD, expr_load(pool, place->array, place->operands[0], has_sum), kernel->reduced);
  if (is_last && !only_adds(whole)) {
    Substitution substitution = {.pool = pool};
    substitution_add(&substitution, kernel->reduced, sum);
    kernel_substitute(kernel, &substitution);
  } else {
    kernel->writes.items[0] = (Write){place, sum};
    kernel->writes.count = 1;
  }
  return kernel;
}

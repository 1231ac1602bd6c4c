// A matmul as an implicit GEMM: its matrices, and how each operand can be copied.
#include "codegen/kernel/index.h"
#include "codegen/schedule/choosing.h"

enum { SMALL_MATMUL = 1 << 23 };

static bool find_matrices(const Kernel *kernel, TiledSchedule *tiled) {
  AxisGroup outputs = group_of_role(kernel, AXIS_OUTPUT);
  if (!kernel_is_matmul(kernel) || !outputs.axes.count ||
      group_of_role(kernel, AXIS_ORDERED).axes.count)
    return false;
  const Axis *last = &outputs.axes.items[outputs.axes.count - 1];
  int b = matmul_role(kernel, last, 1) == MATMUL_N;
  *tiled = (TiledSchedule){
      .groups = {NO_AXES, NO_AXES, NO_AXES, NO_AXES},
      .operands = {{.load = kernel->term->operands[!b]}, {.load = kernel->term->operands[b]}}};
  for (const Axis *axis = kernel->axes.items; axis < kernel->axes.items + kernel->axes.count;
       axis++)
    group_add(kernel->pool, &tiled->groups[matmul_role(kernel, axis, b)], *axis);
  return matmul_role(kernel, last, b) == MATMUL_N;
}

static bool is_at_least(const int64_t *sizes, int64_t side, double multiply_adds) {
  double size = 1;
  for (MatmulRole role = 0; role < MATMUL_ROLES; role++) {
    if (role != MATMUL_BATCH && sizes[role] < side) return false;
    size *= (double)sizes[role];
  }
  return size >= multiply_adds;
}

bool is_tiled_in_one_block(const int64_t *sizes) {
  return is_at_least(sizes, FRAGMENT, SMALL_IN_ONE_BLOCK);
}

static bool is_large(const Schedule *schedule) {
  int64_t sizes[MATMUL_ROLES];
  for (MatmulRole role = 0; role < MATMUL_ROLES; role++)
    sizes[role] = schedule->tiled.groups[role].usual;
  return is_one_block(schedule->target) ? is_tiled_in_one_block(sizes)
                                        : is_at_least(sizes, LEAST_TILED_SIDE, SMALL_MATMUL);
}

Substitution operand_at(Pool *pool, const TiledSchedule *tiled, int side, const Expr *matmul,
                        const Expr *element, const Expr *term) {
  Substitution at = {.pool = pool};
  group_bind(&tiled->groups[MATMUL_BATCH], &at, matmul, 1, 0);
  group_bind(&tiled->groups[side], &at, element, 1, 0);
  group_bind(&tiled->groups[MATMUL_K], &at, term, 1, 0);
  return at;
}

static const Expr *any_vector(Pool *pool, const AxisGroup *group, int width) {
  return expr_variable(pool, "any", 0, group_vectors(pool, group, width)->max - 1);
}

static bool is_multiple(Pool *pool, const Expr *index, int64_t unit) {
  return expr_is(index_remainder(pool, index, unit), 0);
}

// Whether so many neighbours along a line are always one aligned vector, under one guard.
static bool has_vectors(Pool *pool, const TiledSchedule *tiled, int side, int width) {
  const TiledOperand *operand = &tiled->operands[side];
  int line = operand->along_k ? MATMUL_K : side;
  if (tiled->groups[line].fixed % width) return false;
  const Expr *at[MATMUL_ROLES], *first = NULL;
  for (int role = 0; role < MATMUL_ROLES; role++)
    at[role] = any_vector(pool, &tiled->groups[role], role == line ? width : 1);
  at[line] = index_scale(pool, at[line], width);
  for (int lane = 0; lane < width; lane++, at[line] = index_offset(pool, at[line], 1)) {
    Substitution element = operand_at(pool, tiled, side, at[MATMUL_BATCH], at[side], at[MATMUL_K]);
    const Expr *load = substitute(&element, operand->load);
    if (lane == 0) first = load;
    if (load->op != EXPR_LOAD || load->operands[1] != first->operands[1] ||
        load->operands[0] != index_offset(pool, first->operands[0], lane))
      return false;
  }
  return first && is_multiple(pool, first->operands[0], width);
}

static void choose_copies(const Schedule *schedule, TiledSchedule *tiled, int side) {
  Pool *pool = schedule->kernel->pool;
  TiledOperand *operand = &tiled->operands[side];
  NumberType type = operand->load->array->type;
  operand->along_k = !group_is_contiguous_in(pool, &tiled->groups[side], operand->load);
  bool may_be_async = schedule->target->uses[USE_ASYNC_COPIES] && type == tiled->staged;
  operand->width = may_be_async ? CHUNK_BYTES / number_size(type) : VECTOR_WIDTH;
  while (operand->width > 1 && !has_vectors(pool, tiled, side, operand->width))
    operand->width /= may_be_async ? 2 : VECTOR_WIDTH;
  operand->is_async = may_be_async && operand->width * number_size(type) >= 4;

  const Buffer *buffer = schedule->kernel->arguments.items[operand->load->array->index].buffer;
  operand->is_reread = (double)tiled->groups[side].usual * (double)tiled->groups[MATMUL_K].usual >
                       2.0 * (double)buffer->layout.size *
                           (double)(buffer->batched ? schedule->kernel->usual_rows : 1);
  const Expr *element = any_vector(pool, &tiled->groups[side], 1), *zero = expr_index(pool, 0);
  Substitution at = operand_at(pool, tiled, side, zero, element, zero);
  operand->is_linear =
      index_stride(pool, substitute(&at, operand->load->operands[0]), element, &operand->stride);
}

// That spares each copy a test, but gives it an address of its own. Copies whose lines lie a page
// apart have one anyway, and all but the largest tiles have the registers to keep it.
bool repeats_last(const TiledSchedule *tiled, int side) {
  const TiledOperand *operand = &tiled->operands[side];
  const int *own = tiled->tile.own;
  bool are_apart = 4 * operand->stride * number_size(tiled->staged) >= COPY_PAGE_BYTES / 2;
  bool has_room = tiled->matrix && own[MATMUL_M] * own[MATMUL_N] < 16 * FRAGMENT * FRAGMENT;
  return operand->along_k && (!operand->is_linear || (are_apart && has_room));
}

// ldmatrix transposes only 16-bit numbers. Wider ones whose lines run across K take half as many
// loads as the instruction's first operand than as its second.
static int choose_first(const TiledSchedule *tiled) {
  const TiledOperand *operands = tiled->operands;
  if (!tiled->matrix || factors_per_register(tiled->matrix) > 1 || operands[MATMUL_N].along_k)
    return MATMUL_M;
  return operands[MATMUL_M].along_k || tiled->groups[MATMUL_N].usual > tiled->groups[MATMUL_M].usual
             ? MATMUL_N
             : MATMUL_M;
}

// Across K, few threads share a line, so that each has few terms whose places it must work out.
TileCopy tile_copy(const TiledSchedule *tiled, int side) {
  const TiledOperand *operand = &tiled->operands[side];
  int size = tile_size(&tiled->tile, side);
  TileCopy copy = {.lines = operand->along_k ? size : tiled->k_tile,
                   .length = operand->along_k ? tiled->k_tile : size};
  // A swizzle would give each plain load of a fragment an address of its own.
  copy.pitch = copy.length + (tiled->matrix && !has_ldmatrix(tiled, side) ? 8 : 0);
  int vectors = copy.length / operand->width, bytes = operand->width * number_size(tiled->staged);
  int run = tiled->matrix ? BANKS_BYTES / 2 : BANKS_BYTES; // as the layout needs it
  for (copy.across = 1;
       vectors % (2 * copy.across) == 0 &&
       (operand->along_k || copy.across * bytes < run || copy.across * copy.lines < BLOCK_THREADS);)
    copy.across *= 2;
  copy.line_passes = (int)quotient_up(copy.lines, BLOCK_THREADS / copy.across);
  copy.column_passes = vectors / copy.across;
  return copy;
}

// The padding keeps a warp's stores on different banks.
int result_pitch(const TiledSchedule *tiled) {
  return tile_size(&tiled->tile, MATMUL_N) + (tiled->first == MATMUL_M ? 8 : 4);
}

Schedule tiled_variant(const Schedule *schedule, int variant) {
  Schedule result = *schedule;
  TiledSchedule *tiled = &result.tiled;
  tiled->tile = tiled->variants[variant];
  TfccBlocks *count = &result.count;
  *count = (TfccBlocks){.blocks = schedule->split_k};
  for (MatmulRole role = 0; role < MATMUL_ROLES; role++) {
    if (role == MATMUL_K) continue;
    int size = role < MATMUL_K ? tile_size(&tiled->tile, (int)role) : 1;
    if (tiled->groups[role].rows)
      *count = (TfccBlocks){count->blocks, tiled->groups[role].fixed, size};
    else
      count->blocks *= quotient_up(tiled->groups[role].fixed, size);
  }
  return result;
}

bool choose_tiled(Schedule *schedule) {
  const Target *target = schedule->target;
  TiledSchedule *tiled = &schedule->tiled;
  if (!target->uses[USE_REGISTER_TILES] || !find_matrices(schedule->kernel, tiled) ||
      (target->uses[USE_DIRECT_MATMULS] && !is_large(schedule)))
    return false;
  schedule->kind = SCHEDULE_TILED;
  if (schedule->kernel->is_narrowed || target->precision.operand == NUMBER_TF32)
    tiled->matrix = target->matrix;
  tiled->staged = tiled->matrix && factors_per_register(tiled->matrix) > 1
                      ? tiled->matrix->operand
                      : schedule->kernel->pool->real;
  for (int side = 0; side < 2; side++) choose_copies(schedule, tiled, side);
  tiled->first = choose_first(tiled);
  choose_block_tiles(schedule);
  *schedule = tiled_variant(schedule, 0);
  return true;
}

// The order of the loops over tiles, and their division into tasks.
//
// As in BLIS, a matmul's N loops stand outside its M loops. So a panel of one operand stays in the
// nearest cache, and a task takes only as large a block of the other as stays in the next one.
#include "codegen/schedule/choosing.h"

#include <math.h>

enum {
  LEAST_TASK_CYCLES = 2000,
  LEAST_PACKED_COLUMNS = 512, // with fewer, the copy costs as much as it saves
  LEAST_BLOCK_ELEMENTS = 48,  // with fewer, a panel is not read often enough to pay for fetching it
};

double block_capacity(const Schedule *schedule) {
  return 0.375 * (double)schedule->target->caches.l2 / real_bytes(schedule->target);
}

// Vectors that both operands run along, as the channels of a depthwise convolution, go innermost:
// nothing is read again, so memory may as well be walked in order.
static void list_axes(const Schedule *schedule, MatmulRole second, int *order) {
  MatmulRole roles[] = {MATMUL_BATCH, second, second == MATMUL_N ? MATMUL_M : MATMUL_N};
  int last = schedule->outputs - 1;
  bool streams =
      last >= 0 && schedule->vector_axis == last && schedule->roles[last] == MATMUL_BATCH;
  for (int i = 0; i < COUNT_OF(roles); i++)
    for (int a = 0; a < schedule->outputs - streams; a++)
      if (schedule->roles[a] == roles[i]) *order++ = a;
  if (streams) *order = last;
}

// Cuts the axis into at least so many parts, as far as it has tiles.
static void divide_axis(Schedule *schedule, int index, int64_t parts) {
  const Axis *axis = axis_at(schedule, index);
  Cut *cut = &schedule->cuts[index];
  if (axis->role != AXIS_OUTPUT || parts <= cut->parts) return;
  if (axis_is_fixed(axis)) {
    cut->parts = parts < tile_count(cut) ? parts : tile_count(cut);
    return;
  }
  int64_t tile = cut->runs[0].elements;
  int64_t rows = quotient_up(axis->usual, parts);
  if (index == schedule->vector_axis)
    rows = round_up(rows, tile);
  else if (tile > 1 && rows < 16)
    rows = axis->usual < 16 ? axis->usual : 16;
  schedule->rows_per_task = rows;
  cut->parts = quotient_up(axis->usual, rows);
}

// Returns whether the block had to be cut. Windows overlap, so it may reach less memory than it has
// elements.
static bool fit_block_in_cache(Schedule *schedule, const Expr *load) {
  double elements = 1;
  double depth = 1;
  double reach = 1;
  bool is_cut = false;
  for (int a = schedule->kernel->axes.count - 1; a >= 0; a--) {
    if (a < schedule->outputs && schedule->roles[a] != MATMUL_M) continue;
    int64_t along = a == schedule->outputs && schedule->k_block ? schedule->k_block
                                                                : axis_at(schedule, a)->usual;
    double extent = (double)along;
    reach += reach_along(schedule, load, a, along);
    *(a < schedule->outputs ? &elements : &depth) *= extent;
    if (a >= schedule->outputs) continue;
    double parts =
        fmin(fmin(elements * depth, reach) / block_capacity(schedule),
             elements / LEAST_BLOCK_ELEMENTS / (schedule->matrix.depth ? MATRIX_SPEEDUP : 1));
    parts = exp2(floor(log2(parts))); // so that the tasks come out even on 32, 64 or 128 cores
    if (is_cut || parts >= 2) divide_axis(schedule, a, (int64_t)(is_cut ? extent : parts));
    is_cut |= parts >= 2;
  }
  return is_cut;
}

int64_t packed_depth(const Schedule *schedule) {
  int64_t depth = 1;
  for (int a = schedule->outputs; a < schedule->kernel->axes.count; a++) {
    int64_t extent = axis_at(schedule, a)->extent->max;
    depth *= a == schedule->outputs && schedule->k_block ? schedule->k_block : extent;
  }
  return depth;
}

// For a plain product whose M operand runs along M, and is read again for many panels.
static bool choose_packing(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  schedule->packs = 0;
  if (!schedule->target->uses[USE_PACKING] || !kernel_is_matmul(kernel) || schedule->outputs != 2 ||
      schedule->vector_axis != 1 || schedule->roles[0] != MATMUL_M ||
      schedule->roles[1] != MATMUL_N || !axis_is_fixed(axis_at(schedule, 0)) || schedule->sparse ||
      schedule->is_sequential || axis_at(schedule, 1)->usual < LEAST_PACKED_COLUMNS)
    return false;
  const Expr *load = kernel->term->operands[1 - schedule->panel];
  double depth = (double)packed_depth(schedule), elements = (double)axis_at(schedule, 0)->usual;
  if (load->array->type != kernel->pool->real || !is_contiguous_along(schedule, load, 0) ||
      depth * LEAST_BLOCK_ELEMENTS > block_capacity(schedule) ||
      8 * depth * elements < block_capacity(schedule))
    return false;
  divide_axis(schedule, 0,
              (int64_t)exp2(ceil(log2(fmax(1, depth * elements / block_capacity(schedule))))));
  const Cut *cut = &schedule->cuts[0];
  schedule->packs =
      quotient_up(tile_count(cut), cut->parts) * cut->runs[0].elements * packed_depth(schedule);
  return true;
}

static void order_axes(Schedule *schedule) {
  bool is_cut =
      choose_packing(schedule) ||
      (tiles_along(schedule, MATMUL_N) > 1 && !schedule->kernel->row_tile &&
       fit_block_in_cache(schedule, schedule->kernel->term->operands[1 - schedule->panel]));
  list_axes(schedule, MATMUL_N, schedule->nest);
  // Threads divide N where they can, so that each keeps the same panels of weights from the forward
  // pass to the update.
  list_axes(schedule, is_cut ? MATMUL_M : MATMUL_N, schedule->digits);
}

static int64_t part_count(const Schedule *schedule) {
  int64_t count = 1;
  for (int a = 0; a < schedule->outputs; a++) count *= schedule->cuts[a].parts;
  return count;
}

bool tiles_slices(const Schedule *schedule, int axis) {
  return schedule->kernel->is_sliced && kernel_is_matmul(schedule->kernel) &&
         axis != schedule->vector_axis && !axis_is_fixed(axis_at(schedule, axis)) &&
         axis_at(schedule, axis)->usual <= MOST_MICROBATCH_ROWS;
}

// Fits the tiles along the rows to the rows of one task.
static void settle_rows(Schedule *schedule, int index) {
  const Axis *axis = axis_at(schedule, index);
  Cut *cut = &schedule->cuts[index];
  int64_t rows = schedule->rows_per_task ? schedule->rows_per_task : axis->usual;
  if (rows >= axis->extent->max) schedule->rows_per_task = 0;
  int64_t most = cut->runs[0].elements;
  schedule->has_even_rows = tiles_slices(schedule, index) && !schedule->rows_per_task &&
                            rows % 2 == 0 && most != 1 && most != 3;
  int64_t unit = schedule->has_even_rows ? 2 : 1;
  if (index == schedule->vector_axis) {
    *cut = (Cut){.runs = {cut->runs[0]}, .parts = 1};
    return;
  }
  *cut = balanced_cut(rows / unit, most / unit);
  for (int i = 0; i < 2; i++) cut->runs[i].elements *= unit;
}

// M-blocking. A batch may be far larger than the usual one, and would then leave the cache between
// one panel and the next.
static void choose_m_block(Schedule *schedule, int index) {
  const Axis *axis = axis_at(schedule, index);
  if (schedule->rows_per_task || axis->role != AXIS_OUTPUT || index == schedule->vector_axis ||
      schedule->roles[index] != MATMUL_M || tiles_along(schedule, MATMUL_N) < 2)
    return;
  const Expr *block = schedule->kernel->term->operands[1 - schedule->panel];
  double row_size = reach_along(schedule, block, index, 2);
  double wanted = fmax(LEAST_BLOCK_ELEMENTS, block_capacity(schedule) / fmax(row_size, 1));
  int64_t tile = last_tile_length(&schedule->cuts[index]);
  int64_t rows =
      axis->usual + tile * (int64_t)ceil(fmax(0, wanted - (double)axis->usual) / (double)tile);
  if (rows < axis->extent->max) schedule->m_block = rows;
}

void choose_tasks(Schedule *schedule) {
  Arena *arena = schedule->kernel->pool->arena;
  schedule->nest = NEW_ARRAY(arena, int, schedule->outputs);
  schedule->digits = NEW_ARRAY(arena, int, schedule->outputs);
  order_axes(schedule);

  int64_t wanted = 1;
  while (wanted < schedule->target->cores && !schedule->kernel->row_tile &&
         (double)(2 * wanted * LEAST_TASK_CYCLES) <= schedule->cycles)
    wanted *= 2;
  for (int i = 0; i < schedule->outputs && part_count(schedule) < wanted; i++) {
    int axis = schedule->nest[i];
    divide_axis(schedule, axis,
                quotient_up(wanted, part_count(schedule) / schedule->cuts[axis].parts));
  }
  for (int a = 0; a < schedule->outputs; a++) {
    if (axis_is_fixed(axis_at(schedule, a))) continue;
    settle_rows(schedule, a);
    if (schedule->target->uses[USE_M_BLOCKING]) choose_m_block(schedule, a);
  }
  schedule->tasks = part_count(schedule);
}

// Rows left over from a matrix unit's tiles are rounded in another way, and those left over from a
// matmul's vectors are slow.
int64_t slice_multiple(const Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  if (schedule->matrix.depth) return 0;
  if (schedule->kind == SCHEDULE_CPU && kernel_is_matmul(kernel) &&
      schedule->vector_axis != NO_AXIS && !axis_is_fixed(axis_at(schedule, schedule->vector_axis)))
    return target_lanes(schedule->target);
  for (int i = 0; i < kernel->arguments.count; i++)
    if (buffer_pairs_rows(kernel->arguments.items[i].buffer)) return 2;
  return schedule->has_even_rows ? 2 : 1;
}

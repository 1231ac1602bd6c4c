// The tile of an implicit GEMM, and how many blocks share its K axis.
#include "codegen/schedule/choosing.h"

#include <math.h>

enum {
  K_TILE = 16,
  SMALL_MATMUL = 1 << 23,
  BUSY_BLOCKS = 3, // on each multiprocessor
  LEAST_K_TILES_IN_SPLIT = 4,
  MOST_TILE_BYTES = 32 << 10, // of sums, which fill the registers and pass through shared memory
};

static const BlockTile TILES[] = {
    {{128, 64}, {8, 8}}, {{64, 128}, {8, 8}}, {{128, 32}, {8, 4}},
    {{32, 128}, {4, 8}}, {{64, 64}, {8, 4}},  {{64, 32}, {4, 4}},
    {{32, 64}, {4, 4}},  {{128, 16}, {4, 4}}, {{16, 128}, {4, 4}},
};

static bool find_matrices(const Kernel *kernel, TiledSchedule *tiled) {
  AxisGroup outputs = group_of_role(kernel, AXIS_OUTPUT);
  if (!kernel_is_matmul(kernel) || !outputs.axes.count ||
      group_of_role(kernel, AXIS_ORDERED).axes.count)
    return false;
  const Axis *last = &outputs.axes.items[outputs.axes.count - 1];
  int b = matmul_role(kernel, last, 1) == MATMUL_N;
  *tiled = (TiledSchedule){{NO_AXES, NO_AXES, NO_AXES, NO_AXES},
                           {kernel->term->operands[!b], kernel->term->operands[b]},
                           .k_tile = K_TILE};
  for (const Axis *axis = kernel->axes.items; axis < kernel->axes.items + kernel->axes.count;
       axis++)
    group_add(kernel->pool, &tiled->groups[matmul_role(kernel, axis, b)], *axis);
  return matmul_role(kernel, last, b) == MATMUL_N;
}

static bool is_small(const AxisGroup *groups) {
  double size = 1;
  for (MatmulRole role = 0; role < MATMUL_ROLES; role++) {
    if (role != MATMUL_BATCH && groups[role].usual < 8) return true;
    size *= (double)groups[role].usual;
  }
  return size < SMALL_MATMUL;
}

// A block's time is that of its multiplications and its reads of shared memory. Blocks too few to
// fill the GPU take as long as enough of them, and split-K costs a pass over the partial sums.
static void choose_tile(Schedule *schedule) {
  const AxisGroup *groups = schedule->tiled.groups;
  int64_t k_tiles = quotient_up(groups[MATMUL_K].usual, K_TILE),
          enough = (int64_t)BUSY_BLOCKS * schedule->target->cores;
  double best = INFINITY;
  for (const BlockTile *tile = TILES; tile < TILES + COUNT_OF(TILES); tile++) {
    if (tile->size[MATMUL_M] * tile->size[MATMUL_N] * real_bytes(schedule->target) >
        MOST_TILE_BYTES)
      continue;
    int64_t blocks = groups[MATMUL_BATCH].usual;
    for (int side = 0; side < 2; side++)
      blocks *= quotient_up(groups[side].usual, tile->size[side]);
    int64_t splits = enough / blocks;
    if (splits > k_tiles / LEAST_K_TILES_IN_SPLIT) splits = k_tiles / LEAST_K_TILES_IN_SPLIT;
    if (splits < 1 || !schedule->target->uses[USE_SPLIT_K]) splits = 1;
    blocks *= splits;
    int elements = tile->own[MATMUL_M] * tile->own[MATMUL_N];
    double k_tile_time = K_TILE * (elements + 2 * (tile->own[MATMUL_M] + tile->own[MATMUL_N]));
    double time =
        (double)(blocks > enough ? blocks : enough) *
        ((double)quotient_up(k_tiles, splits) * k_tile_time + (splits > 1 ? 96 : 16) * elements);
    if (time >= best) continue;
    best = time;
    schedule->tiled.tile = *tile;
    schedule->split_k = splits;
  }
}

static void choose_loads(Pool *pool, TiledSchedule *tiled, int side) {
  bool along_side = group_is_contiguous_in(pool, &tiled->groups[side], tiled->operands[side]);
  bool is_contiguous =
      along_side || group_is_contiguous_in(pool, &tiled->groups[MATMUL_K], tiled->operands[side]);
  bool has_vectors =
      is_contiguous && tiled->tile.size[side] * K_TILE >= BLOCK_THREADS * VECTOR_WIDTH;
  tiled->loads_along_k[side] = !along_side;
  tiled->load_widths[side] =
      has_vectors ? group_width(&tiled->groups[along_side ? side : MATMUL_K]) : 1;
}

bool choose_tiled(Schedule *schedule) {
  const Target *target = schedule->target;
  TiledSchedule *tiled = &schedule->tiled;
  if (!target->uses[USE_REGISTER_TILES] || !find_matrices(schedule->kernel, tiled) ||
      (target->uses[USE_DIRECT_MATMULS] && is_small(tiled->groups)))
    return false;
  schedule->kind = SCHEDULE_TILED;
  if (schedule->kernel->is_narrowed || target->precision.operand == NUMBER_TF32)
    tiled->matrix = target->matrix;
  choose_tile(schedule);
  for (int side = 0; side < 2; side++) choose_loads(schedule->kernel->pool, tiled, side);
  BlockCount *count = &schedule->count;
  count->blocks = schedule->split_k;
  for (MatmulRole role = 0; role < MATMUL_ROLES; role++) {
    int size = role < MATMUL_K ? tiled->tile.size[role] : 1;
    if (role == MATMUL_K) continue;
    if (tiled->groups[role].rows)
      *count = (BlockCount){count->blocks, tiled->groups[role].fixed, size};
    else
      count->blocks *= quotient_up(tiled->groups[role].fixed, size);
  }
  return true;
}

// The tile of an implicit GEMM, its pipeline and its split-K, by a search over a cost model. The
// model only ranks them: the program times the best few. Its constants are fitted to the times of
// 700 schedules on an H200, which it meets within about a tenth.
#include "codegen/schedule/choosing.h"

#include <math.h>

enum {
  FEW_REGISTERS = 168,  // with these, a multiprocessor holds three blocks
  MOST_REGISTERS = 236, // of the 255, since the estimate is rough
  BLOCKS_REGISTERS = 65536 / BLOCK_THREADS,
  MOST_COPIES = 34, // by one thread, for one K-tile
  MOST_STAGES = 4,
  // In cycles, and in bytes for each cycle of one multiprocessor.
  LATENCY = 900,
  MEMORY_RATE = 52,
  SHARED_RATE = 208,
  EPILOGUE_RATE = 20,
};
static const double NEARLY_AS_FAST = 1.15, NEARLY_AS_DENSE = 0.93;
static const double LONG_PRODUCT = 0x1p31; // multiply-adds

// What one block takes.
typedef struct {
  BlockTile tile;
  int k_tile;
  int64_t resident;     // blocks on one multiprocessor
  double k_tile_cycles; // if it has the multiprocessor's units to itself
  double stall_cycles;  // in each K-tile, which only other blocks can fill
  double density; // the share of its loop's instructions that are useful products on tensor cores
} Candidate;
typedef LIST(Candidate) Candidates;

static int count_copies(const TiledSchedule *tiled, int side) {
  TileCopy copy = tile_copy(tiled, side);
  return copy.line_passes * copy.column_passes;
}

// Sums, factors, elements on their way to shared memory, and what each copy keeps of its place.
static int count_registers(const TiledSchedule *tiled, int words) {
  const int *own = tiled->tile.own;
  int registers = 24 + words * own[MATMUL_M] * own[MATMUL_N] / (tiled->matrix ? WARP_THREADS : 1);
  for (int side = 0; side < 2; side++) {
    const TiledOperand *operand = &tiled->operands[side];
    TileCopy copy = tile_copy(tiled, side);
    registers += tiled->matrix ? own[side] / 2 : words * own[side] * (operand->along_k ? 4 : 1);
    if (!operand->is_async) registers += count_copies(tiled, side) * (words * operand->width + 1);
    registers += (operand->along_k ? copy.line_passes : copy.column_passes) *
                 (2 * (!operand->is_linear || repeats_last(tiled, side)) +
                  !expr_is(operand->load->operands[1], true));
  }
  return registers;
}

// A warp's loads from shared memory, for one K-tile.
static double count_reads(const TiledSchedule *tiled, int side) {
  double elements = tiled->tile.own[side] * tiled->k_tile;
  if (!tiled->matrix) return elements / VECTOR_WIDTH;
  return elements / FRAGMENT / tiled->matrix->k *
         (has_ldmatrix(tiled, side) ? 1
          : side == tiled->first    ? 2
                                    : 4);
}

// Wide copies cost more, and so do those that pass through the first cache.
static double copying_cycles(const TiledSchedule *tiled, int side) {
  const TiledOperand *operand = &tiled->operands[side];
  return count_copies(tiled, side) * (operand->width > 1 ? 15 : 6.5) *
         (operand->is_reread ? 2.5 : 1);
}

// The slowest of arithmetic, shared memory and the second cache, and then the other instructions.
static void estimate_k_tile(const TiledSchedule *tiled, const Target *target,
                            Candidate *candidate) {
  const BlockTile *tile = &tiled->tile;
  int m = tile_size(tile, MATMUL_M), n = tile_size(tile, MATMUL_N);
  double line = tiled->k_tile * number_size(tiled->staged), others = 6, stalls = 20, fetched = 0;
  double rate = tiled->matrix ? target->matrix_rate * factors_per_register(tiled->matrix)
                              : target->multiply_rate * 4.0 / real_bytes(target);
  for (int side = 0; side < 2; side++) {
    double reading = count_reads(tiled, side) * (tiled->matrix ? 0.75 : 2.4);
    others += reading + copying_cycles(tiled, side);
    stalls += 2 * reading + 6 * count_copies(tiled, side);
    fetched += tile_size(tile, side) * line / (tiled->operands[side].is_reread ? 2.5 : 1);
  }
  double read = BLOCK_WARPS * (tile->own[MATMUL_M] + tile->own[MATMUL_N]) * line *
                (tiled->matrix ? 1 : WARP_THREADS / 2); // neighbours often read the same
  double cycles = fmax(fmax(m * n * tiled->k_tile / rate, fetched / MEMORY_RATE),
                       (read + (m + n) * line) / SHARED_RATE) +
                  others;
  candidate->k_tile_cycles = cycles;
  candidate->stall_cycles = stalls + fmax(0, (double)LATENCY / (tile->stages - 1) - cycles);
}

static double estimate_density(const TiledSchedule *tiled) {
  const int *own = tiled->tile.own;
  double products =
      (double)own[MATMUL_M] * own[MATMUL_N] * tiled->k_tile / (FRAGMENT * 8 * tiled->matrix->k);
  double instructions = products + 30, useful = 1;
  for (int side = 0; side < 2; side++) {
    int64_t extent = tiled->groups[side].usual, size = tile_size(&tiled->tile, side);
    instructions += count_reads(tiled, side) + 2.5 * count_copies(tiled, side);
    useful *= (double)extent / (double)round_up(extent, size);
  }
  return useful * products / instructions;
}

// The swizzle needs lines that fill the banks evenly.
static bool has_even_lines(const TiledSchedule *tiled, int side) {
  int bytes = tile_copy(tiled, side).length * number_size(tiled->staged);
  return bytes % BANKS_BYTES == 0 || BANKS_BYTES % bytes == 0;
}

static void consider(const Schedule *schedule, const TiledSchedule *tiled, Candidates *all) {
  const Target *target = schedule->target;
  const BlockTile *tile = &tiled->tile;
  int registers = count_registers(tiled, real_bytes(target) / 4), staged = 0;
  for (int side = 0; side < 2; side++)
    staged += tile_copy(tiled, side).lines * tile_copy(tiled, side).pitch;
  int bytes = (int)fmax(tile->stages * staged * number_size(tiled->staged),
                        tile_size(tile, MATMUL_M) * result_pitch(tiled) * real_bytes(target));
  bool is_least = tile->own[MATMUL_M] * tile->own[MATMUL_N] == VECTOR_WIDTH * VECTOR_WIDTH;
  int most = is_one_block(target) || !(tiled->matrix || is_least) ? FEW_REGISTERS : MOST_REGISTERS;
  if (bytes > target->shared_bytes || registers > most ||
      count_copies(tiled, MATMUL_M) + count_copies(tiled, MATMUL_N) > MOST_COPIES ||
      !has_even_lines(tiled, MATMUL_M) || !has_even_lines(tiled, MATMUL_N))
    return;
  int resident =
      (int)fmin(target->core_shared_bytes / (bytes + 1024.0), (double)BLOCKS_REGISTERS / registers);
  Candidate candidate = {*tile, tiled->k_tile, .resident = is_one_block(target) ? 1 : resident};
  estimate_k_tile(tiled, target, &candidate);
  if (tiled->matrix) candidate.density = estimate_density(tiled);
  PUSH(schedule->kernel->pool->arena, *all, candidate);
}

// A long product on tensor cores is as fast as its main loop is dense, unless it is so narrow that
// it waits for its copies. The fit has seen few of those, and would prefer a fuller last wave.
static void keep_the_densest(const TiledSchedule *tiled, Candidates *all) {
  double work = 1, best = 0;
  for (MatmulRole role = 0; role < MATMUL_ROLES; role++) work *= (double)tiled->groups[role].usual;
  if (work < LONG_PRODUCT || tiled->groups[MATMUL_M].usual < 64 ||
      tiled->groups[MATMUL_N].usual < 64)
    return;
  for (int i = 0; i < all->count; i++) best = fmax(best, all->items[i].density);
  int kept = 0;
  for (int i = 0; i < all->count; i++)
    if (all->items[i].density >= NEARLY_AS_DENSE * best) all->items[kept++] = all->items[i];
  all->count = kept;
}

static Candidates list_candidates(const Schedule *schedule) {
  TiledSchedule tiled = schedule->tiled;
  BlockTile *tile = &tiled.tile;
  int workers = tiled.matrix ? BLOCK_WARPS : BLOCK_THREADS, fewest = tiled.matrix ? 1 : 4;
  int unit = tiled.matrix ? FRAGMENT : VECTOR_WIDTH, lengths = tiled.matrix ? 4 : 2;
  int longest = tiled.matrix ? BANKS_BYTES / number_size(tiled.staged) : 16;
  bool is_async = tiled.operands[MATMUL_M].is_async || tiled.operands[MATMUL_N].is_async;
  Candidates all = {0};
  for (tiled.k_tile = longest; 2 * tiled.k_tile >= longest; tiled.k_tile /= 2)
    for (int m = fewest; m * fewest <= workers; m *= 2)
      for (int shape = 0; shape < lengths * lengths; shape++)
        for (int stages = 2; stages <= (is_async ? MOST_STAGES : 2); stages++) {
          *tile = (BlockTile){{m, workers / m},
                              {unit * (1 + shape / lengths), unit * (1 + shape % lengths)},
                              stages};
          consider(schedule, &tiled, &all);
        }
  keep_the_densest(&tiled, &all);
  return all;
}

// A multiprocessor's blocks share its units, and each waits for memory unless others hide that.
// With split-K they also store their sums, and then a few blocks add those beside other work.
static double cycles_of(const Schedule *schedule, const Candidate *candidate) {
  const AxisGroup *groups = schedule->tiled.groups;
  const BlockTile *tile = &candidate->tile;
  int64_t splits = schedule->split_k, fan = schedule->split_fan;
  int64_t blocks = groups[MATMUL_BATCH].usual * splits;
  double result = real_bytes(schedule->target); // a tile's bytes
  for (int side = 0; side < 2; side++) {
    blocks *= quotient_up(groups[side].usual, tile_size(tile, side));
    result *= tile_size(tile, side);
  }
  double k_tiles = (double)quotient_up(groups[MATMUL_K].usual, candidate->k_tile * splits);
  int64_t own = quotient_up(blocks, schedule->target->cores), resident = candidate->resident;
  double busy = (k_tiles + (tile->stages - 1) / 4.0) * candidate->k_tile_cycles +
                (splits > 1 ? 2 : 1) * result / EPILOGUE_RATE;
  double idle = 2 * LATENCY + k_tiles * candidate->stall_cycles;
  int64_t waves = own / resident, rest = own % resident;
  double unhidden = (double)waves / (double)resident + (rest ? 1 / (double)rest : 0);
  double adding = splits == 1 ? 0 : 2 * LATENCY + (double)fan * result / MEMORY_RATE;
  if (splits > fan) adding += 2 * LATENCY + (double)splits / (double)fan * result / MEMORY_RATE;
  return (double)own * busy + unhidden * idle + adding;
}

void split_sums(Schedule *schedule, int64_t wanted) {
  int64_t most = (int64_t)MOST_FAN * MOST_FAN, splits = wanted < most ? wanted : most;
  schedule->split_fan = splits <= MOST_FAN ? splits : (int64_t)ceil(sqrt((double)splits));
  schedule->split_k = splits / schedule->split_fan * schedule->split_fan;
}

static bool has_shape_of(const BlockTile *a, const BlockTile *b) {
  return tile_size(a, MATMUL_M) == tile_size(b, MATMUL_M) &&
         tile_size(a, MATMUL_N) == tile_size(b, MATMUL_N);
}

// Tensor cores idle behind the copies of a much smaller tile, whatever the model hopes.
static bool is_much_smaller(const TiledSchedule *tiled, const BlockTile *tile) {
  const int *best = tiled->variants->own;
  return tiled->matrix &&
         4 * tile->own[MATMUL_M] * tile->own[MATMUL_N] < 3 * best[MATMUL_M] * best[MATMUL_N];
}

// The best tile of another shape, and the best one's with another number of stages.
static void add_variant(Schedule *schedule, const Candidates *all, double limit, bool keeps_shape) {
  TiledSchedule *tiled = &schedule->tiled;
  const Candidate *best = NULL;
  for (const Candidate *one = all->items; one < all->items + all->count; one++) {
    if (one->k_tile != tiled->k_tile || has_shape_of(&one->tile, tiled->variants) != keeps_shape ||
        (keeps_shape && one->tile.stages == tiled->variants->stages) ||
        is_much_smaller(tiled, &one->tile) || cycles_of(schedule, one) >= limit)
      continue;
    limit = cycles_of(schedule, best = one);
  }
  if (best) tiled->variants[tiled->variant_count++] = best->tile;
}

void choose_block_tiles(Schedule *schedule) {
  TiledSchedule *tiled = &schedule->tiled;
  Candidates all = list_candidates(schedule);
  int64_t most = schedule->target->uses[USE_SPLIT_K] ? tiled->groups[MATMUL_K].usual / 64 : 1;
  double least = INFINITY;
  int64_t best = 1;
  for (int64_t splits = 1;
       splits == 1 || (splits <= most && splits <= (int64_t)MOST_FAN * MOST_FAN);
       splits += 1 + splits / 12) {
    split_sums(schedule, splits);
    for (const Candidate *one = all.items; one < all.items + all.count; one++) {
      double cycles = cycles_of(schedule, one);
      if (cycles >= least) continue;
      least = cycles;
      best = splits;
      tiled->variants[0] = one->tile;
      tiled->k_tile = one->k_tile;
    }
  }
  INVARIANT(least < INFINITY);
  split_sums(schedule, best);
  tiled->variant_count = 1;
  add_variant(schedule, &all, NEARLY_AS_FAST * least, false);
  add_variant(schedule, &all, NEARLY_AS_FAST * least, true);
}

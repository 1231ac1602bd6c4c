// The parts of a Schedule that only a GPU has.
#pragma once

#include "codegen/schedule/axis_group.h"

enum {
  BLOCK_THREADS = TFCC_BLOCK_THREADS,
  WARP_THREADS = 32,
  BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS,
  POOLED_AT_ONCE = 16,
  FRAGMENT = 16,          // elements along M or N that four registers of each thread of a warp hold
  CHUNK_BYTES = 16,       // the widest access
  COPY_PAGE_BYTES = 4096, // within which asynchronous copies share an address
  BANKS_BYTES = 128,
  MOST_FAN = 16,        // partial sums that one block adds
  AHEAD_REGISTERS = 64, // for loads that are under way
  MOST_VARIANTS = 3,
  LEAST_TILED_SIDE = 8,
  SMALL_IN_ONE_BLOCK = 1 << 14, // multiply-adds
};

typedef struct {
  AxisGroup elements, terms;
  int width, term_width; // elements that a thread takes at once, and terms in one iteration
  int64_t sharers;       // threads for each of those groups of elements
  int64_t iterations;    // groups that a thread takes, one after another
  bool sharers_adjoin;   // neighbouring threads take neighbouring terms, not neighbouring elements
  const Expr *owns;      // of a scatter: whether this thread adds the value at hand; else NULL
} DirectSchedule;

// By MATMUL_M and MATMUL_N. A worker is a warp with a matrix instruction, and else a thread.
typedef struct {
  int workers[2], own[2]; // how many there are along each side, and the elements of each
  int stages;             // K-tiles in shared memory
} BlockTile;

static inline int tile_size(const BlockTile *tile, int side) {
  return tile->workers[side] * tile->own[side];
}

// A K-tile lies in shared memory as it does in the tensor, so that no copy transposes.
typedef struct {
  const Expr *load;
  bool along_k; // its lines run along K, and not along its own side
  int width;    // elements in one copy
  bool is_async;
  bool is_linear; // along its own side
  int64_t stride; // between elements, if so
  bool is_reread; // windows overlap, so the first cache has much of it
} TiledOperand;

typedef struct {
  AxisGroup groups[MATMUL_ROLES];
  TiledOperand operands[2];        // the result is contiguous along N
  const MatrixInstruction *matrix; // or NULL, for multiply-adds
  int first;                       // the side that is the instruction's first operand
  NumberType staged;               // what shared memory holds
  int k_tile;
  BlockTile tile;
  // The tiles that are worth timing, `tile` first. They add in the same order.
  BlockTile variants[MOST_VARIANTS];
  int variant_count;
} TiledSchedule;

static inline bool has_ldmatrix(const TiledSchedule *tiled, int side) {
  return tiled->operands[side].along_k || factors_per_register(tiled->matrix) > 1;
}

// How a block's threads copy one operand's K-tile, which is `lines` lines of `length` elements.
typedef struct {
  int lines, length;
  int pitch;  // from line to line in shared memory; lines without padding are swizzled
  int across; // threads along a line
  int line_passes, column_passes;
} TileCopy;

TileCopy tile_copy(const TiledSchedule *tiled, int side);
// Whether copies past the operand's edge read its last element again, in place of zeros.
bool repeats_last(const TiledSchedule *tiled, int side);
int result_pitch(const TiledSchedule *tiled); // of the tile of sums, in shared memory
// Binds the axes of one operand to a matmul of the batch, an element of its side and a term.
Substitution operand_at(Pool *pool, const TiledSchedule *tiled, int side, const Expr *matmul,
                        const Expr *element, const Expr *term);
// Whether a product of these sizes, by MatmulRole, gains from tiles if one block does all of it.
bool is_tiled_in_one_block(const int64_t *sizes);

static inline bool is_one_block(const Target *target) {
  return target->cores == 1;
}

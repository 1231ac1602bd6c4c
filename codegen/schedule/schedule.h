// A schedule is every decision about how one kernel runs on one target, as a plain value.
// choose_schedule makes it, and the back ends only write it out as loops. Shapes and the target
// decide, never the number of threads, so a schedule fixes the order of every sum.
#pragma once

#include "codegen/schedule/gpu_schedule.h"

typedef enum {
  SCHEDULE_CPU,
  SCHEDULE_DIRECT,  // a few GPU threads take each element, and read its terms from memory
  SCHEDULE_TILED,   // an implicit GEMM, through a GPU's shared memory
  SCHEDULE_LIBRARY, // a call of OpenBLAS or cuBLAS
  SCHEDULE_SORTING, // `tasks` share each row's keys; on a GPU each is a block
} ScheduleKind;

// `count` tiles of `elements` elements each, side by side along an axis.
typedef struct {
  int64_t elements, count;
} TileRun;

// How a CPU tiles an output axis. An axis of fixed extent is the first run followed by the second.
// The rows of a task are the runs as far as they fit, the last run repeated, and then single rows.
typedef struct {
  TileRun runs[2]; // the second may be empty
  int64_t parts;   // tasks share the tiles of a fixed axis in so many parts
} Cut;

// A matrix unit takes `depth` terms at once along this reduced axis. Its rows lie along the lead
// axis.
typedef struct {
  int axis;
  int64_t depth; // 0 if the kernel does not use it
} MatrixTile;

typedef struct {
  ScheduleKind kind;
  const Kernel *kernel;
  const Target *target;
  const TfccMatmul *call; // SCHEDULE_LIBRARY

  // On a CPU
  int outputs;        // the kernel's first axes; the others are reduced
  int vector_axis;    // or NO_AXIS
  int lead_axis;      // the one that changes slowest within a register tile, or NO_AXIS
  Cut *cuts;          // by output axis
  double cycles;      // an estimate, for the usual rows
  int panel;          // the operand of the term that has the N axes, and is read again along M
  MatmulRole *roles;  // by output axis
  const Expr *sparse; // the operand whose zeros are skipped, or NULL
  MatrixTile matrix;
  bool is_sequential; // each sum takes its terms one by one, as it does where zeros are skipped
  // Tiles and slices have even numbers of rows. So only a batch's last row can be alone in a tile,
  // and its sums may then take the order that is fastest for one row.
  bool has_even_rows;
  bool prefetches;
  bool transposes;       // tiles of a map are squares, which it transposes in registers
  int64_t k_block;       // elements of the first reduced axis, or 0 for all
  int64_t packs;         // if not 0, a task copies its M operand into an array of so many elements
  int64_t m_block;       // if not 0, all of a thread's tasks take so many rows before any goes on
  int *nest;             // the output axes from a task's outermost loop in
  int *digits;           // the same axes as the digits of a task's number, the highest first
  int64_t tasks;         // for each `rows_per_task` rows
  int64_t rows_per_task; // 0 if every task takes all rows

  // On a GPU
  int64_t split_k, split_fan; // blocks that share each sum, and how many of theirs one adds up
  TfccBlocks count;
  union {
    DirectSchedule direct;
    TiledSchedule tiled;
  };
} Schedule;

// Leaves the kernel as it is. The schedule's own may have its functions expanded.
Schedule choose_schedule(const Kernel *kernel, const Target *target);
// For a schedule that skips zeros: one with the same bits that is faster where there are few.
Schedule choose_dense_twin(const Schedule *sparse);
// A GPU's schedule with another of its TiledSchedule.variants.
Schedule tiled_variant(const Schedule *schedule, int variant);
const char *schedule_text(const Schedule *schedule);

// ---- What the choosers and the writers of loops share ----

static inline const Axis *axis_at(const Schedule *schedule, int index) {
  return &schedule->kernel->axes.items[index];
}

static inline int64_t line_elements(const Schedule *schedule) {
  return schedule->target->caches.line / real_bytes(schedule->target);
}

static inline int64_t tile_count(const Cut *cut) {
  return cut->runs[0].count + cut->runs[1].count;
}

static inline int64_t last_tile_length(const Cut *cut) {
  return cut->runs[cut->runs[1].count != 0].elements;
}

// In a micro-batch of the full size.
static inline int64_t microbatch_tasks(const Schedule *schedule) {
  int64_t rows = schedule->rows_per_task;
  return schedule->tasks * (rows ? quotient_up(axis_at(schedule, 0)->usual, rows) : 1);
}

static inline int64_t fetched_per_task(const Schedule *schedule) {
  return schedule->kernel->fetched_bytes / microbatch_tasks(schedule);
}

static inline bool uses_tensor_cores(const Schedule *schedule) {
  return schedule->kind == SCHEDULE_TILED && schedule->tiled.matrix;
}

// Whether this axis of rows also has tiles of 4 and of 2, for slices too short for its usual ones.
bool tiles_slices(const Schedule *schedule, int axis);
// What the rows of a slice must be a multiple of, or 0 if a micro-batch must stay whole.
int64_t slice_multiple(const Schedule *schedule);
// How many independent sums of one element a tile of so many vectors needs to keep the units busy.
int64_t chain_count(const Schedule *schedule, int64_t positions);
int64_t matrix_rows(const Schedule *schedule); // in each register of the matrix unit
// The instructions that the expressions take, roughly.
double operation_cost(Pool *pool, const Expr *const *roots, int count);
double tiles_along(const Schedule *schedule, MatmulRole role);
// From the first of so many elements along the axis to the last. Infinite if it varies.
double reach_along(const Schedule *schedule, const Expr *load, int axis, int64_t elements);
bool is_contiguous_along(const Schedule *schedule, const Expr *load, int axis);
// True for a plain LOAD, of memory that the kernel leaves alone, that skips elements as the leaf
// moves.
bool is_strided_along(Pool *pool, const Expr *load, const Expr *leaf, int64_t *stride);
// True for a sum along one axis, outside micro-batches. Its next panel is prefetched at any stride.
bool has_plain_sum(const Schedule *schedule);
// The most terms that a tile takes at once, which are those of a K-block if there are any.
int64_t packed_depth(const Schedule *schedule);
// The terms of one sum.
double sum_depth(const Kernel *kernel);
// Where the sums wait between K-blocks, or NULL. If the kernel only adds its sum to what is there,
// `adds` is the condition under which it does, and otherwise NULL.
const Expr *waiting_place(const Kernel *kernel, const Expr **adds);
// The sizes of any matmul, as if its operands were gathered into dense matrices, or NULL.
const TfccMatmul *matmul_sizes(const Kernel *kernel);

// How a GPU's threads share a kernel. Shapes alone decide, never the GPU, so every sum has one
// order on all of them.
#pragma once

#include "codegen/kernel/routine.h"
#include "codegen/kernel/substitute.h"
#include "runtime/program.h"

enum { BLOCK_THREADS = TFCC_BLOCK_THREADS, VECTOR_WIDTH = 4 };

// Axes that one index runs through, the last fastest. The rows, if they are among them, are first.
typedef struct {
  LIST(Axis) axes;
  const Expr *rows; // or NULL
  int64_t fixed;    // the product of the other extents
  int64_t usual;
} AxisGroup;

// As in TfccStage: blocks * (row_elements ? ceil(rows * row_elements / block_elements) : 1) blocks.
typedef struct {
  int64_t blocks, row_elements, block_elements;
} BlockCount;

typedef struct {
  const Kernel *kernel;
  int64_t splits;    // how many blocks share each sum
  const Expr *split; // with several, the variable that the kernel's writes use for this block's
  const Expr *block, *thread;

  BlockCount count;
  bool by_row;   // block i does all of row i
  bool is_small; // it cannot fill a GPU, so its time is mostly that of its launch
  Routine routine;
  Routine *tf32; // the same on tensor cores, or NULL
} GpuSchedule;

// One or two stages that do a kernel's work. With two, the first leaves partial sums in a buffer,
// its last argument, that is yet to be placed.
typedef struct {
  GpuSchedule *stages[2];
  int count;
  Buffer *partials;
} GpuStages;

GpuStages schedule_for_gpu(const Kernel *kernel, const Tuning *tuning, int64_t most_rows);

// ---- The two schedules. Each first says how many blocks should share a sum. ----

// direct.c: any kernel. A few threads take each element, and read their terms from memory.
int64_t direct_splits(const Kernel *kernel);
void schedule_direct(GpuSchedule *schedule, bool may_go_by_row);

// tiled.c: a contraction as an implicit matrix product. There are 0 splits if tiles do not suit it.
int64_t tiled_splits(const Kernel *kernel, bool even_if_small);
void schedule_tiled(GpuSchedule *schedule);

// ---- span.c: what they share ----

static inline AxisGroup span_empty(void) {
  return (AxisGroup){.fixed = 1, .usual = 1};
}
void span_add(Pool *pool, AxisGroup *span, Axis axis);
AxisGroup span_of_role(const Kernel *kernel, AxisRole role);
// VECTOR_WIDTH if the last axis is whole vectors, else 1.
int span_width(const AxisGroup *span);
const Expr *span_groups(Pool *pool, const AxisGroup *span, int width);
// Replaces each axis by its share of width * group + lane.
void span_bind(const AxisGroup *span, Substitution *substitution, const Expr *group, int width,
               int lane);
// Whether some load under `expr` moves to the next element as the span's last axis does.
bool span_is_contiguous_in(Pool *pool, const AxisGroup *span, const Expr *expr);

int64_t count_blocks(BlockCount count, int64_t rows);
// Sets the count, and makes the variables for the block and the thread.
void schedule_set_count(GpuSchedule *schedule, BlockCount count, const Expr *rows);
// Names a value that is used only where it is below `limit`.
const Expr *block_let_below(Pool *pool, Block *block, const char *name, const Expr *value,
                            const Expr *limit);
// A loop from 0. See Statement.unroll.
Block *block_repeat(Pool *pool, Block *block, const char *name, const Expr *trip_count, int unroll,
                    const Expr **counter);
// Adds the kernel's writes for one element, whose axes and result the substitution gives.
void add_element_writes(const GpuSchedule *schedule, Substitution *element, const Expr *split,
                        WriteList *writes);

static inline int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

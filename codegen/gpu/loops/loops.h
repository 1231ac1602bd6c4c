// Writes a GPU's schedule out as the loops of one thread.
#pragma once

#include "codegen/kernel/routine.h"
#include "codegen/schedule/schedule.h"

// One kernel's work for one block. A call of a library has no routine.
typedef struct {
  Schedule schedule;
  const Kernel *kernel; // the schedule's, or with split-K one that stores partial sums instead
  const Expr *split;    // with split-K, the variable that those stores use for this block's share
  Routine routine;
} GpuStage;

// With split-K there are two, and the first leaves its sums in a buffer that is yet to be placed.
typedef struct {
  GpuStage *items[2];
  int count;
  Buffer *partials;
} GpuStages;

GpuStages write_gpu_loops(const Schedule *schedule);

// ---- The two kinds, and what they share ----

void write_direct(GpuStage *stage);
void write_tiled(GpuStage *stage);

// Names a value that is used only where it is below `limit`.
const Expr *block_let_below(Pool *pool, Block *block, const char *name, const Expr *value,
                            const Expr *limit);
// A loop from 0. See Statement.unroll.
Block *block_repeat(Pool *pool, Block *block, const char *name, const Expr *trip_count, int unroll,
                    const Expr **counter);
// Adds the kernel's writes for one element, whose axes and result the substitution gives.
void add_element_writes(const GpuStage *stage, Substitution *element, const Expr *split,
                        WriteList *writes);

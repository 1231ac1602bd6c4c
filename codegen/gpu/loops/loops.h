// Writes a GPU's schedule out as the loops of one thread.
#pragma once

#include "codegen/kernel/routine.h"
#include "codegen/schedule/schedule.h"

// One kernel's work for one block. A call of a library has no routine.
typedef struct {
  Schedule schedule;
  const Kernel *kernel; // the schedule's; with split-K it also takes the two SplitBuffers
  const Expr *part;     // the variable that says which part of a chain this is, or NULL
  const Expr *tile;     // the elements of this block, and
  const Expr *split;    // its share of their sums
  Routine routine;
} GpuStage;

// Both are yet to be placed.
typedef struct {
  Buffer *partials, *counters;
} SplitBuffers;

// They serve these variants of one schedule. Without split-K there are none.
SplitBuffers split_buffers(const Schedule *variants, int count);
// For blocks that count their arrivals: zeros before a launch, and again after it.
Buffer *counter_buffer(Arena *arena, int64_t count, bool batched);
Buffer *plain_buffer(Arena *arena, NumberType type, int64_t size, bool batched);

GpuStage *write_gpu_loops(const Schedule *schedule, SplitBuffers buffers, const Expr *part);

// ---- The three kinds, and what they share ----

void write_direct(GpuStage *stage);
void write_tiled(GpuStage *stage);
void write_sorting(GpuStage *stage);

// Does the kernel's writes for each of the block's elements, with its sum for `reduced`.
typedef void Epilogue(const void *writer, const Kernel *kernel, Block *body);
// With split-K, all blocks store their sums, and the last of them to arrive adds those and goes on.
void finish_sums(const GpuStage *stage, Block *body, Epilogue *epilogue, const void *writer);

// Names a value that is used only where it is below `limit`.
const Expr *block_let_below(Pool *pool, Block *block, const char *name, const Expr *value,
                            const Expr *limit);
// A loop from 0. See Statement.unroll.
Block *block_repeat(Pool *pool, Block *block, const char *name, const Expr *trip_count, int unroll,
                    const Expr **counter);
// Rewrites the loop with this counter, which ends the block, so that the loads of several
// iterations are under way at once, in up to `registers`. It usually has `usual` iterations, and
// none of them reads what another writes to memory.
void load_ahead(Routine *routine, Block *block, const Expr *counter, int64_t usual, int registers);
// Starts in the block the loads of writes that come later, under that condition. The result gives
// those their values.
Substitution load_early(Routine *routine, Block *block, const Expr *condition, WriteList writes);
// Calls a function of cuda/prelude.cuh. Returns the statements that run if it gives true.
Block *block_call(Pool *pool, Block *block, const char *function, const Expr *const *arguments);
#define ARGUMENTS(...) ((const Expr *[]){__VA_ARGS__, NULL})
// Adds the kernel's writes for one element, whose axes and result the substitution gives.
void add_element_writes(const Kernel *kernel, Substitution *element, WriteList *writes);

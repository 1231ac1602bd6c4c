// The steps of choose_schedule. Those that return false leave the kernel to the next.
#pragma once

#include "codegen/schedule/schedule.h"

bool choose_library(Schedule *schedule);
bool choose_tiled(Schedule *schedule);
void choose_direct(Schedule *schedule);
void choose_sorting(Schedule *schedule);
void choose_gpu_sorting(Schedule *schedule);

// For a GPU.
void choose_block_tiles(Schedule *schedule);
void split_sums(Schedule *schedule, int64_t wanted); // or a few fewer, in even groups
const char *gpu_schedule_text(const Schedule *schedule);

// For a CPU, in this order.
void choose_sparse_operand(Schedule *schedule);
void choose_register_tile(Schedule *schedule);
void choose_transposing(Schedule *schedule);
void choose_panel(Schedule *schedule);
void choose_matrix_tile(Schedule *schedule);
void choose_k_block(Schedule *schedule);
void choose_tasks(Schedule *schedule);

enum { MATRIX_SPEEDUP = 4 }; // of a matrix unit over dot products, as kernels reach it

// What a task may take of the M operand, in elements: 3/8 of the second cache.
double block_capacity(const Schedule *schedule);
// An estimate that needs no tiles yet. Each K-block reads and writes the results again.
double likely_k_blocks(const Schedule *schedule);
// Whole tiles, and one for what is left.
Cut aligned_cut(int64_t extent, int64_t elements);
// Runs of tiles no longer than `most` that differ by at most one element.
Cut balanced_cut(int64_t extent, int64_t most);

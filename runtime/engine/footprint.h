// The host memory that running a program takes, from its plans.
#pragma once

#include "runtime/engine/engine.h"

// In bytes: fixed + per_row * the rows of one process's batch.
typedef struct {
  double fixed, per_row;
} Footprint;

// Of the variables and of running `entry` on the CPU. Training runs every other entry too.
Footprint footprint_on_cpu(const TfccProgram *program, const TfccTarget *target, int entry,
                           int64_t rows, int threads);

// The bytes that the process can safely take beside those that it has.
double footprint_room(const Ranks *ranks);

// Fails, with the size needed and a batch size that fits, if the job's memory cannot hold what the
// process has now, batches of `entry` over so many rows, and `extra` bytes.
bool footprint_check(const Engine *engine, int entry, int64_t batch_size, int64_t rows,
                     double extra, Error *error);
// Adds to an error about memory which state of an optimizer takes most of it, if one does.
void blame_largest_state(const TfccProgram *program, Error *error);

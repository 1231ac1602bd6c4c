// What a step would cost on any number of threads: the real walk of each thread, with its kernels
// and barriers counted and not run.
#pragma once

#include "runtime/device/cpu/team.h"
#include "runtime/program.h"

// Work is in the unit of kernel_work. Work that several threads replicate counts once.
typedef struct {
  double flops, bytes, work;
  double longest_share; // of the work, on any one thread
} StepCount;

typedef struct {
  int64_t barriers; // the most that any one thread passes
  double work, longest_path;
  StepCount *steps; // by step of the plan
} PlanCount;

PlanCount tally_plan(const TfccProgram *program, const TfccPlan *plan, int64_t rows, int threads);
void plan_count_free(PlanCount *count);
// The calls that one rank would make to MPI, if the batch were shared.
int64_t tally_all_reduces(const TfccProgram *program, const TfccPlan *plan, int64_t rows);

// The most threads, of 1, 2, 4 and so on, of which each doubling still shortens a step by a
// quarter.
int tally_useful_threads(const TfccProgram *program, const TfccPlan *plan, int64_t rows, int most);

// ---- For the walk ----

typedef struct Tally Tally;
void tally_call(Tally *tally, int member, const TfccStep *step, int64_t rows, double share,
                bool is_replica);
void tally_copy(Tally *tally, int member, int64_t bytes, bool is_replica);
void tally_meet(Tally *tally, int member, Circle circle);

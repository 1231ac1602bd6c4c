// A module's steps on a GPU. A launch costs more than a small kernel does, so kernels share
// launches:
//
// - A launch is some *chains* side by side, each in blocks of its own.
// - A chain is one kernel, or several that follow each other with only a barrier between them. Each
//   block then takes a *part* of a row through all of them. A chain may also be a whole loop.
// - The last block of a launch to finish goes on with its *tail*, a few tiny kernels.
#pragma once

#include "codegen/gpu/loops/loops.h"

// The parameters of a launch must fit 4096 bytes.
enum { MOST_LAUNCH_ARGUMENTS = 500 };

typedef LIST(KernelArgument) ArgumentList; // each with the array of a kernel that writes it, if any
typedef struct Launch Launch;
typedef LIST(Launch *) LaunchList;
typedef struct Touch Touch;

// A kernel or a loop of the plan.
typedef struct GpuJob GpuJob;
typedef LIST(GpuJob *) GpuJobs;
struct GpuJob {
  const Step *step;
  const Kernel *lowered, *kernel; // the second has a bound on its rows; both are NULL in a loop
  GpuJobs body;
  ArgumentList arguments;
  const Step *all_reduce; // of its result, or NULL
  LIST(Touch *) touches;
  MatmulRole *roles; // by axis
  double flops;
  double elements;         // of its result
  double time;             // an estimate in ns, with the GPU to itself
  bool is_small;           // it cannot fill the GPU
  bool may_tile, is_heavy; // it is a matmul that could be tiled, and one worth tuning
  const TfccMatmul *call;  // if cuBLAS can do it

  GpuJobs needs; // in the same loop
  int height;    // the jobs on the longest path from here to the end
  Launch *launch;

  GpuStage *stages[MOST_VARIANTS];
  int number, piece; // in its launch
  TfccSize bytes;    // that it moves in device memory
};

// A value that no other chain uses. Each block has its own slice of it, in shared memory or in a
// buffer of copies.
typedef struct {
  const Buffer *buffer;
  int64_t slice;        // in elements
  int offset;           // in bytes, among the chain's in shared memory
  const Buffer *copies; // or NULL
  bool is_carried;      // others have it before and after the chain's loop
} Private;

typedef struct {
  GpuJobs jobs, kernels; // the second has those inside loops in place of the loops
  int64_t parts;         // of each row, or 0 for one kernel that spreads as its schedule says
  bool batched;
  double time;
  LIST(Private) privates;
  int shared_bytes;            // of those
  LIST(const Buffer *) cached; // a loop's invariant operands, for the rest of the shared memory
} Chain;

struct Launch {
  LIST(Chain *) chains;
  GpuJobs tail, kernels; // the second has all, in the order of their numbers
  const GpuJob *loop;    // if not NULL, this is no launch, but a loop of those in `body`
  LaunchList body;
  ArgumentList arguments;
  const Buffer *counter; // of the blocks that have finished, if there is a tail
  int position;          // in its list
  int branch;
  const Launch *after[TFCC_BRANCHES];                        // see TfccStep
  int step;                                                  // its place in the tables
  int variant_count;                                         // 0 if only a library does it
  int functions[MOST_VARIANTS], shared_bytes[MOST_VARIANTS]; // see TfccVariant
  int private_bytes; // of that shared memory, for the private values of its largest chain
  int cache_bytes;   // see TfccVariant
};

typedef struct {
  const Plan *plan;
  LaunchList *entries;
  int64_t most_rows;
  LIST(const char *) definitions; // in CUDA, each after those that it calls
  LIST(const char *) functions;   // the names of those that launches start
} GpuPlan;

// It places the plan's buffers again, for the order of the launches.
GpuPlan *pack_launches(const Plan *plan);
int argument_place(const ArgumentList *arguments, const Buffer *buffer); // or -1
const Private *private_of(const Chain *chain, const Buffer *buffer);     // or NULL
bool is_cached(const Chain *chain, const Buffer *buffer);
// The blocks of a chain. Those of a parallel loop are for all its iterations.
TfccBlocks chain_blocks(const Chain *chain, int variant);

static inline const Loop *chain_loop(const Chain *chain) {
  return chain->jobs.items[0]->step->loop;
}

static inline int64_t parallel_iterations(const Chain *chain) {
  return chain_loop(chain) && chain_loop(chain)->is_parallel ? chain_loop(chain)->trip_count : 1;
}

// The matmul that cuBLAS can do in place of a launch, or NULL.
static inline const TfccMatmul *library_call(const Launch *launch) {
  return launch->loop ? NULL : launch->chains.items[0]->jobs.items[0]->call;
}

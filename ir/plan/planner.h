// The stages of planning one entry, in the order in which they run, and what they hand on.
#pragma once

#include "ir/plan/plan.h"

// A sink: a value that must end up in a certain buffer, as an assignment, an output, a carry or a
// stack.
typedef struct {
  Access write;
  const Loop *region; // the loop whose every iteration writes it, or NULL
  const Node *scan;   // the SCAN that it belongs to, or NULL
} Sink;

// A group or a whole loop, waiting for its place in the order.
typedef struct Job Job;
typedef LIST(Job *) JobList;
struct Job {
  int position;       // jobs need only jobs of lower positions
  Group *group;       // NULL for a loop
  const Loop *loop;   // NULL for a group
  const Loop *region; // the loop that it stands in, or NULL
  JobList needs;
  AccessList root_reads, other_reads; // the group's reads, for its reduction and for its epilogue
  NodeList scattered_reads;           // values of which it reads other elements than it writes
  int64_t microbatch_rows, partials;  // of the stage whose partial accumulators it merges
  int operations;
  Phase phase;
  bool is_needed; // by another job
  bool varies;    // it reads a setting or draws random numbers
  bool has_mixes; // so its axes will be unrolled, and cannot follow a product's tiles
};

typedef struct {
  // Users in other kernels load it. A value that is not stored is computed again by each user.
  bool stored;
  bool absorbed; // a sum that is done in one loop with the BATCH_SUM that uses it
  bool reshaped; // a reshape joins some of its axes, so it is best stored without padding
  int users;
  Buffer *buffer;
} Placement;

typedef struct {
  Arena *arena;
  const Target *target;
  SharedLayouts layouts;
  Plan *plan;
  Table constants; // buffers by node
  int buffer_count;

  // Of the entry at hand:
  EntryPlan *result;
  const Entry *entry;
  NodeList nodes;
  Placement *placements; // by node id
  LIST(Sink) sinks;
  const Loop **enclosing; // by loop id: the region that the loop stands in
  JobList jobs;
} Planner;

void find_sinks(Planner *planner);        // buffers.c
void choose_stored(Planner *planner);     // storing.c
void fuse_into_jobs(Planner *planner);    // fusion.c
void order_jobs(Planner *planner);        // ordering.c
void join_row_kernels(Planner *planner);  // row_kernels.c
void prepare_crews(Planner *planner);     // crews.c
void place_buffers(Planner *planner);     // memory.c
void choose_replicated(Planner *planner); // replication.c
void choose_fetches(Planner *planner);    // streaming.c
void name_kernels(const Plan *plan);      // names.c, after all entries

// microbatches.c: which jobs take the batch in micro-batches, and of how many rows.
bool job_fits_microbatches(const Planner *planner, const Job *job);
// Whether a micro-batch can go through all iterations of a loop with these jobs, independently of
// the rest of the batch.
bool loop_fits_microbatches(const Planner *planner, const JobList *body);
// Whether each iteration of each example is a micro-batch of its own.
bool runs_in_parallel(const Planner *planner, const Loop *loop);
int64_t choose_microbatch_rows(const Planner *planner, const JobList *stage);
// 0 if no job sums the batch.
int64_t choose_partials(const Planner *planner, const JobList *stage, int64_t microbatch_rows);
bool fits_partial_accumulators(const Target *target, const Group *sum);
int64_t bytes_per_row(const AccessList *accesses);
int64_t traffic_per_row(const Group *group); // the bytes that it reads and writes
double weights_of(const Group *group); // elements of the shared tensor that it reads or sums into

// stretches.c: a stage's jobs in runs that take each example tile by tile, or else whole.
typedef struct {
  JobList jobs;
  const Loop *tiles; // or NULL
} Stretch;
typedef LIST(Stretch) StretchList;
StretchList cut_into_stretches(Planner *planner, const JobList *stage);

// segments.c: scatters by sorted indices. `sums_batch` says that a BATCH_SUM has absorbed it.
bool has_wide_rows(const Node *scatter);
bool is_worth_sorting(const Planner *planner, const Node *scatter, bool sums_batch);
// Turns a job over the scatter's indices into their sort.
void make_sorting(Planner *planner, Job *job, const Node *scatter, bool sums_batch);
void add_segments(Planner *planner, AccessList *accesses, const Segments *segments,
                  const Node *scatter);

// The buffer that holds a stored node or a leaf, made at the first call.
Buffer *buffer_of(Planner *planner, const Node *node);
// One that is yet to be given a place.
Buffer *buffer_create(Planner *planner, const Node *node, Layout layout);
// A further buffer for values like this node.
Buffer *new_buffer(Planner *planner, const Node *node);
// For a buffer that has a cut: makes it hold one tile if only its stretch uses it, and else drops
// the cut.
void settle_cut(const Planner *planner, Buffer *buffer, bool is_local);
// Gives the buffer the next free offset of a space in which nothing is reused.
void append_buffer(Buffer *buffer, TfccSpace space, int64_t *space_bytes);

bool is_reduction_root(const Node *node);
bool is_in_memory(const Node *node); // a leaf or a scan's result, which no group computes

// How one kind of processor runs a module: which values are stored and where, which are computed
// together, and in what order. Nothing here is decided at run time but the number of rows.
#pragma once

#include "ir/plan/layout.h"

#include <stdio.h>

// An axis that is cut into equal tiles, of which each iteration of the loop takes one.
typedef struct {
  const Loop *tiles; // or NULL
  int axis;
} TileAxis;

static inline int64_t tiles_of(TileAxis cut) {
  return cut.tiles ? cut.tiles->trip_count : 1;
}

typedef struct Buffer {
  int id;
  NumberType type;
  const Shape *shape;
  bool batched;
  const Node *node; // the value that it was made for, if any
  Layout layout;
  int64_t partials; // if not 0, it holds this many partial sums of a shared value
  int64_t stride;   // elements from one row or partial accumulator to the next, or 0
  bool is_replaced; // a variable or a carry, whose old value is read before its new one is written
  bool is_public;   // a column or an output, which the runtime fills or reads
  bool is_private;  // a replicated step writes it
  TileAxis cut;     // if it holds only the tile at hand, whose `shape` it then has

  TfccSpace space;
  int64_t offset, bytes;        // in SPACE_ROWS, both are for each row of the capacity
  const struct Buffer *in_crew; // of scratch: a copy that has its place in a crew; see TfccCrew
} Buffer;

// Bytes of one row or partial accumulator, or of all of a buffer that has neither.
static inline int64_t buffer_row_bytes(const Buffer *buffer) {
  return (buffer->stride ? buffer->stride : buffer->layout.size) * number_size(buffer->type);
}

// A micro-batch that touches such a buffer has an even number of rows.
static inline bool buffer_pairs_rows(const Buffer *buffer) {
  return buffer->layout.packing.kind == PAIRS_OF_ROWS;
}

static inline bool buffers_overlap(const Buffer *a, const Buffer *b) {
  return a->space == b->space && a->offset < b->offset + b->bytes &&
         b->offset < a->offset + a->bytes;
}

// A value, and the buffer that a group finds it in or leaves it in.
typedef struct {
  const Node *value;
  Buffer *buffer;
  const Loop *stacked; // a write that goes to this loop's position along the buffer's first axis
  AxisSet totalled;    // a write of the value's sum over these axes
} Access;
typedef LIST(Access) AccessList;

static inline bool accesses_have(const AccessList *accesses, const Buffer *buffer) {
  for (int i = 0; i < accesses->count; i++)
    if (accesses->items[i].buffer == buffer) return true;
  return false;
}

typedef enum {
  GROUP_PLAIN,
  // Adds a micro-batch's share of the reduction root, a BATCH_SUM, to its partial accumulator.
  GROUP_PARTIAL,
  GROUP_MERGE, // adds the partial accumulators up, and then does the epilogue
  GROUP_SORT,  // makes the Segments of some indices
} GroupKind;

// A scatter's indices, sorted. `order` lists their row-major positions by the row of the result
// that they name, and that row's part of the list stops at `ends[row]`.
typedef struct {
  const Node *indices;
  Buffer *ends, *order;
} Segments;

// If so, positions and `order` run on from one example to the next.
static inline bool sorts_whole_batch(const Segments *segments) {
  return segments->order->batched && !segments->ends->batched;
}

// Values that one kernel computes, element by element over `shape`. Whatever lies between its reads
// and its writes is computed in registers. At most one of those values, the reduction root, needs a
// loop of its own: a CONTRACT, REDUCE, BATCH_SUM, SCATTER or overlapping FOLD.
typedef struct {
  GroupKind kind;
  const char *name; // "dense_1.backward#2": no other kernel of the plan has it
  const Node *root;
  const Node *core; // the reduction root, or the sum that a BATCH_SUM has absorbed
  const Shape *shape;
  bool batched;
  AccessList reads, writes;
  const Segments *segments; // that it makes, or that its SCATTER follows; else NULL
  // It does one tile: of `shape`, or in a sum over the batch, of the first operand of `core`.
  TileAxis cut;
  double flops, flops_per_row;
} Group;

static inline bool group_reads_from(const Group *reader, const Group *writer) {
  for (int i = 0; i < writer->writes.count; i++)
    if (accesses_have(&reader->reads, writer->writes.items[i].buffer)) return true;
  return false;
}

// Bytes [first, end) of a buffer's rows in this micro-batch or the next, to prefetch.
typedef struct {
  const Buffer *buffer;
  int64_t first, end;
  bool is_next;
} Fetch;
typedef LIST(Fetch) FetchList;

enum { MOST_MICROBATCH_ROWS = 16 };

// Steps form a tree, listed with each parent before the `inside` steps below it.
typedef struct Step {
  TfccStepKind kind;
  int inside;
  bool replicated;    // see TfccStep
  const Group *group; // KERNEL
  FetchList fetches;  // KERNEL: for those that follow it
  // A row kernel is a KERNEL and the `joined` steps after it. Each of its tasks takes one of
  // `row_tiles` parts of their first axis through all of them.
  int joined;
  int64_t row_tiles; // 0 in any other kernel
  // Of MICROBATCHES, and of a KERNEL that lies inside them or merges their partial accumulators.
  int64_t microbatch_rows, partials;
  bool is_sliced;       // KERNEL: a crew may call it on a slice of a micro-batch
  bool is_serial;       // LOOP: a scan keeps its rows on one thread, and so needs no barriers
  bool is_deferred;     // KERNEL: see TfccCrew
  TfccCrew crew;        // MICROBATCHES; schedules may ask for larger slices
  const Loop *loop;     // LOOP; in MICROBATCHES, the tiles of an example, if it has any
  const Buffer *buffer; // ALL_REDUCE
  const Loop *enclosing[MAX_SCAN_DEPTH]; // from the outermost
} Step;

typedef struct {
  LIST(Step) steps;
  int invariant_steps;    // see TfccPlan
  int64_t replicate_rows; // likewise
  LIST(Buffer *) buffers; // all but variables and constants
  Buffer **columns;       // NULL for one that is not read
  Buffer **outputs;
  int64_t work_bytes, row_bytes, scratch_bytes;
} EntryPlan;

typedef struct {
  const Target *target;
  const Module *module; // as rewritten for it
  Buffer **variables;
  int64_t variable_bytes;
  LIST(Buffer *) constants; // of LITERAL nodes
  int64_t constant_bytes;
  EntryPlan *entries;
} Plan;

// The module has been rewritten for the target.
const Plan *plan_module(const Module *module, const Target *target);
void print_plan(FILE *out, const Plan *plan);
// A name may come from a user's file. This one can stand in a comment of one line.
const char *printable_name(Arena *arena, const char *name);

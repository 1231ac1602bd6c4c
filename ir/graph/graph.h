// The tensor graph. Nodes are immutable and interned, so equal computations are one pointer, and
// a node's id is larger than its operands'. Shapes describe one example: a node is either
// `batched`, with a value for each example, or shared by all of them.
//
// Builders simplify as they go, so they may return a node of another operation. They abort on
// operands that do not fit: checking a user's shapes is the front end's job.
#pragma once

#include "ir/graph/ops.h"
#include "ir/graph/shape.h"
#include "ir/support/table.h"
#include "runtime/program.h"

// An affine index map. Axis i of the view moves `stride[i]` elements along `source_axis[i]`:
//   source[a] = offset[a] + sum of stride[i] * index[i] over i with source_axis[i] = a
// That is enough for transposes, broadcasts, slices, flips, padding and sliding windows.
// In a node, an axis of extent 1 or stride 0 always has NO_AXIS and stride 0.
enum { NO_AXIS = -1 };
typedef struct {
  int source_axis[MAX_RANK];
  int64_t stride[MAX_RANK];
  int64_t offset[MAX_RANK]; // by source axis
  double fill;
} View;

// Each axis of the operands and the result has a label below MAX_LABELS, at most once in each of
// the three. Labels that the result lacks are summed over.
enum { MAX_LABELS = 2 * MAX_RANK };
typedef struct {
  int8_t operand[2][MAX_RANK];
  int8_t result[MAX_RANK];
} Labels;

typedef enum {
  REDUCE_SUM,
  REDUCE_MAX,       // ties share the gradient
  REDUCE_FIRST_MAX, // the same value, but the first of a tie takes the whole gradient
  REDUCE_ARGMAX,    // the row-major position of that first one among the reduced axes
} Reduction;

// Whether a scan's gradient computes the body again from the carries, or reads stored values.
typedef enum { RECOMPUTE_IF_LARGE, RECOMPUTE_ALWAYS, RECOMPUTE_NEVER } Recomputation;

// A scan's identity. Its body is whatever depends on its SCAN_INDEX or SCAN_CARRY leaves, so a
// value that does not change from iteration to iteration stands outside by construction.
typedef struct Loop {
  const struct Loop *parent;
  int id, depth; // an outermost loop has depth 0
  int64_t trip_count;
  bool reversed; // the position counts down
  Recomputation recomputation;

  // What tiling knows of its own loops. None of it changes a result.
  bool is_parallel;      // it has no carries, and each iteration is worth a thread
  bool stacks_in_place;  // a stack that replaces an outer carry reads only its own row of that
  const TfccRange *live; // see TfccStep
} Loop;

typedef enum { PHASE_FORWARD, PHASE_BACKWARD, PHASE_UPDATE } Phase;

// Where a node first came from. It names kernels ("dense_1.backward") and is no part of identity.
typedef struct {
  const char *scope; // "block_1/conv2d", or NULL
  int line, column;  // in the user's file
  Phase phase;
} Origin;

// How a COPY holds its value: as any other does, or as bf16 numbers of which neighbours along an
// axis, or those of two rows, share a 32-bit word. Only narrowed values are packed.
typedef struct {
  enum { UNPACKED, PAIRS_ALONG_AXIS, PAIRS_OF_ROWS } kind;
  int axis;
} Packing;

typedef struct Node Node;
typedef LIST(const Node *) NodeList;

struct Node {
  Op op;
  Type type;
  bool batched;
  int id;
  int operand_count;
  uint32_t hash;
  const Node *const *operands;
  const Shape *shape; // interned: equal shapes are one pointer
  const Loop *inside; // the innermost scan whose iterations change this value, or NULL
  // Bit d is set if the value changes with the iterations of the loop of depth d, which is `inside`
  // or a loop around it.
  unsigned depths;
  Origin origin;
  union {
    double number;         // CONSTANT
    const double *numbers; // LITERAL
    int index;             // INPUT, VARIABLE, SETTING
    uint32_t site;         // RANDOM
    int axis;              // CONCAT, GATHER, SCATTER
    const View *view;      // VIEW, FOLD
    Packing packing;       // COPY
    const Labels *labels;  // CONTRACT
    struct {
      Reduction kind;
      AxisSet axes;
    } reduce;
    struct {
      const Loop *loop;
      int index;
    } scan; // SCAN and SCAN_*
    struct {
      const double *matrix; // [result's extent][operand's extent]
      int axis;
      int copy; // mixes that differ only here stay apart, to be recomputed instead of kept
    } mix;
  };
};

typedef struct {
  Arena *arena;
  Origin origin; // given to new nodes
  int node_count, loop_count;
  const Node **slots; // a hash set of all nodes
  size_t slot_count;
  Table attributes;
  void (*watch)(void *watcher); // if set, called now and then as the graph grows, to limit it
  void *watcher;
  LIST(bool) reached; // by id; all false but while graph_order runs
} Graph;

Graph *graph_create(Arena *arena);

// Views and reshapes only move elements. A rewrite looks through this many in a row, and no more.
enum { MAX_MOVES_SEEN_THROUGH = 4 };
static inline bool node_is_move(const Node *node) {
  return node->op == OP_VIEW || node->op == OP_RESHAPE;
}

// True for a CONTRACT whose operands hold only the results of a NARROW, or padding.
bool node_is_narrowed_product(const Node *node);
bool node_is_narrowed(const Node *node);

static inline Packing node_packing(const Node *node) {
  return node->op == OP_COPY ? node->packing : (Packing){0};
}

bool node_is_constant(const Node *node, double number);
// True if the node's value changes from iteration to iteration of the loop.
bool node_varies_in(const Node *node, const Loop *loop);

// Leaves. Numbers are kept as given, in double precision; back ends round them to the type.
const Node *graph_constant(Graph *graph, Type type, const Shape *shape, double number);
const Node *graph_scalar(Graph *graph, Type type, double number);
const Node *graph_literal(Graph *graph, Type type, const Shape *shape, const double *numbers);
const Node *graph_iota(Graph *graph, const Shape *shape);
const Node *graph_input(Graph *graph, int index, Type type, const Shape *shape);
const Node *graph_variable(Graph *graph, int index, Type type, const Shape *shape);
const Node *graph_setting(Graph *graph, int index);

// Elementwise operations broadcast their operands as NumPy does.
const Node *graph_unary(Graph *graph, Op op, const Node *x);
const Node *graph_binary(Graph *graph, Op op, const Node *a, const Node *b);
const Node *graph_with_derivative(Graph *graph, const Node *y, const Node *x,
                                  const Node *derivative);
const Node *graph_select(Graph *graph, const Node *condition, const Node *yes, const Node *no);
const Node *graph_cast(Graph *graph, const Node *x, Type type);
// x itself if it is batched, or else a COPY of it for each example.
const Node *graph_batched(Graph *graph, const Node *x);
const Node *graph_packed(Graph *graph, const Node *x, Packing packing); // a COPY
// `counter` is usually an IOTA, plus a multiple of the position inside a scan.
const Node *graph_random(Graph *graph, const Node *counter, uint32_t site, bool batched);

const Node *graph_reshape(Graph *graph, const Node *x, const Shape *shape);
const Node *graph_view(Graph *graph, const Node *x, const Shape *shape, const View *view);
// `view` maps positions of x to positions in `shape`. A FOLD node has no axis to sum outright:
// those become a REDUCE before it.
const Node *graph_fold(Graph *graph, const Node *x, const Shape *shape, const View *view);
const Node *graph_concat(Graph *graph, const Node *const *parts, int count, int axis);
const Node *graph_mix(Graph *graph, const Node *x, int axis, int extent, const double *matrix,
                      int copy);
const Node *graph_reduce(Graph *graph, const Node *x, Reduction kind, AxisSet axes);
// In a CONTRACT node, every summed label is in both operands, and there is at least one, or else
// the node is an outer product of two batched values, which a BATCH_SUM turns into a real one.
const Node *graph_contract(Graph *graph, const Node *a, const Node *b, int rank,
                           const Labels *labels);
const Node *graph_gather(Graph *graph, const Node *x, const Node *indices, int axis);
const Node *graph_scatter(Graph *graph, const Node *values, const Node *indices, int axis,
                          int64_t extent);
// The sum of a shared value is that value times SETTING_BATCH_ROWS.
const Node *graph_batch_sum(Graph *graph, const Node *x);

// Common views.
View view_identity(int rank);
// The positions that a view of that shape reads on one axis of its source.
typedef struct {
  int64_t lowest, highest;
} Reach;
Reach view_reach(const View *view, const Shape *shape, int source_axis);
// True if no element of the view lies outside the source, so that its fill is never read.
bool view_is_inside(const View *view, const Shape *shape, const Shape *source);
// The row-major position in the source that an element of the view reads, or -1 outside it.
int64_t view_source_element(const View *view, const Shape *shape, const Shape *source,
                            int64_t element);
const Node *graph_squeeze(Graph *graph, const Node *x); // drops every axis of extent 1
const Node *graph_broadcast(Graph *graph, const Node *x, const Shape *shape);
const Node *graph_transpose(Graph *graph, const Node *x, const int *source_axes);
// `extent` elements from `start`, `step` apart; those outside x are `fill`.
const Node *graph_slice(Graph *graph, const Node *x, int axis, int64_t start, int64_t extent,
                        int64_t step, double fill);

// A scan: open a loop, build the next carries and any values to stack from its leaves, and close
// it. xs[position] is graph_gather(xs, graph_scan_index(loop), 0). A carry must be batched if its
// first or its next value is. A stacked value never depends on a result of its own scan.
const Loop *graph_loop(Graph *graph, const Loop *parent, int64_t trip_count, bool reversed);
const Loop *graph_loop_like(Graph *graph, Loop draft); // which needs no id and no depth
// How often the loop begins, and the share of all its iterations that no mask hides.
int64_t loop_runs(const Loop *loop);
double loop_live_share(const Loop *loop);
const Node *graph_scan_index(Graph *graph, const Loop *loop);
const Node *graph_scan_carry(Graph *graph, const Loop *loop, int index, Type type,
                             const Shape *shape, bool batched);
// The SCAN node's operands are the `count` carry leaves, their first values, then their next ones.
const Node *graph_scan(Graph *graph, const Loop *loop, int count, const Node *const *carries,
                       const Node *const *first, const Node *const *next);
const Node *graph_scan_final(Graph *graph, const Node *scan, int index);
const Node *graph_scan_stack(Graph *graph, const Node *scan, const Node *value);

// True for xs[position], where xs stands outside the loop and has a row for each iteration.
bool node_is_iteration_of(const Node *node, const Loop *loop);

static inline int scan_carry_count(const Node *scan) {
  return scan->operand_count / 3;
}

static inline const Node *scan_first(const Node *scan, int index) {
  return scan->operands[scan_carry_count(scan) + index];
}

static inline const Node *scan_next(const Node *scan, int index) {
  return scan->operands[2 * scan_carry_count(scan) + index];
}

// Every node that the roots depend on, themselves included, by rising id. It does not recurse.
NodeList graph_order(Graph *graph, const Node *const *roots, int count);
// The node's place in a list that is sorted by id, or -1.
int order_find(const NodeList *order, const Node *node);
// The same elementwise operation on any other operands.
const Node *graph_elementwise_like(Graph *graph, const Node *node, const Node *const *operands);
// The same operation on other operands of the same shapes.
const Node *graph_rebuild(Graph *graph, const Node *node, const Node *const *operands);

// Rebuilds everything under the roots from the leaves up, and replaces the roots. The rule sees
// each node as it was and with its operands already rewritten, while graph->origin is that node's,
// and returns the second or an equal value.
typedef const Node *RewriteRule(Graph *graph, const Node *old, const Node *node, void *context);
void graph_rewrite(Graph *graph, const Node **roots, int count, RewriteRule *rule, void *context);

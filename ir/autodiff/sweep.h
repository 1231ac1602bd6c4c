// The parts of reverse-mode autodiff. A node's cotangent is the gradient of y by that node. A
// batched node has one for each example, even where they all happen to be equal.
#pragma once

#include "ir/graph/graph.h"

// One term of a cotangent: the whole, or the elements from `start` on along `axis`.
typedef struct {
  const Node *value;
  int axis; // or NO_AXIS
  int64_t start;
} CotangentTerm;

typedef LIST(CotangentTerm) TermList;

// What is known of one node under y.
typedef struct {
  bool is_goal;          // one of the xs
  bool feeds_y, reads_x; // by ways that a gradient can take
  const Node *scan;      // of a carry, unless y itself is inside that loop
  TermList terms;        // so far
  const Node *gradient;  // of a goal, once it is complete
} Facts;

typedef struct {
  Graph *graph;
  bool per_example; // nothing is summed over the batch
  NodeList order;
  Facts *facts; // by place in the order
} Differentiation;

// A deferred cotangent: what a loop's body contributes to a value outside the loop, such as a
// weight. The terms are stacked inside the loop, and one large operation sums over all iterations
// afterwards.
typedef enum { DEFERRED_SUM, DEFERRED_ITERATION, DEFERRED_CONTRACT, DEFERRED_SCATTER } DeferredKind;
typedef struct {
  DeferredKind kind;
  const Node *consumer, *target;
  const Node *g;     // the term itself, or the cotangent of a CONTRACT or GATHER
  const Node *other; // the other operand of those two
  int side;          // which operand of a CONTRACT the target is
  int stacked;       // leading axes of `g` and `other`, one for each loop left so far
} DeferredCotangent;

typedef struct {
  const Node *node, *g; // a SCAN_FINAL or SCAN_STACK, and its cotangent
} Seed;

typedef LIST(Seed) SeedList;

// One backward walk: over a scan's body, or over everything outside the scans.
typedef struct ReverseSweep {
  Differentiation *all;
  struct ReverseSweep *outer;
  const Node *scan;     // NULL for the outermost sweep
  const Loop *backward; // where its cotangents are computed
  NodeList pending;     // a heap, the highest id first
  SeedList seeds;       // waiting for the sweep to reach their scan
  LIST(DeferredCotangent) deferrals;
  Table *recomputed; // forward values by id, if the body is computed again; else NULL
} ReverseSweep;

static inline Facts *facts_of(const Differentiation *all, const Node *node) {
  return &all->facts[order_find(&all->order, node)];
}

static inline bool passes_gradient(const Differentiation *all, const Node *node) {
  if (node->op == OP_BATCH_SUM && all->per_example) return false;
  return node->type == TYPE_F32 && node->op != OP_STOP_GRADIENT && node->op != OP_FLOOR;
}

static inline bool wants_gradient(const ReverseSweep *sweep, const Node *node) {
  const Facts *facts = facts_of(sweep->all, node);
  return facts->feeds_y && facts->reads_x;
}

static inline const Node *or_zeros(Graph *graph, const Node *g, const Node *like) {
  return g ? g : graph_constant(graph, TYPE_F32, like->shape, 0);
}

static inline bool sweep_covers(const ReverseSweep *sweep, const Node *node) {
  return !sweep->scan || node->inside == sweep->scan->scan.loop;
}

// gradient.c: lists the nodes under y, and marks those that lie between it and the goals.
Differentiation find_paths(Graph *graph, const Node *y, const Node *const *goals, int count);

// sweep.c
void sweep_run(ReverseSweep *sweep);
void sweep_visit_later(ReverseSweep *sweep, const Node *node);
void sweep_add_term(ReverseSweep *sweep, const Node *target, CotangentTerm term);
// Adds what `consumer` gives to the cotangent of `target`, wherever the target stands.
void sweep_contribute(ReverseSweep *sweep, const Node *consumer, const Node *target, const Node *g);
// The sum of the node's terms, which it then no longer has. NULL if it had none.
const Node *sweep_collect(ReverseSweep *sweep, const Node *node);
void sweep_take_origin(ReverseSweep *sweep, const Node *node);

// rules.c
// What the cotangent g of an elementwise node gives to one operand, and of a REDUCE to its only
// one.
const Node *elementwise_rule(const ReverseSweep *sweep, const Node *node, int side, const Node *g);
const Node *reduce_rule(const ReverseSweep *sweep, const Node *node, const Node *g);
void apply_rule(ReverseSweep *sweep, const Node *node, const Node *g);
// The term that it stands for, summed over the loops left so far.
const Node *deferred_term(Graph *graph, const DeferredCotangent *deferred);
// Contributes a deferred cotangent whose target the sweep covers, and keeps any other for later.
void settle_deferred(ReverseSweep *sweep, DeferredCotangent deferred);

// loops.c
// The value that a forward node had at the positions that the backward loops have reached.
const Node *forward_value(const ReverseSweep *sweep, const Node *node);
void seed_scan(ReverseSweep *sweep, const Node *node, const Node *g);
void reverse_seeded_scan(ReverseSweep *sweep, const Node *scan);

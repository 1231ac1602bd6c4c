// Rewrites that choose how to compute a differentiated graph. Each is a RewriteRule whose context
// is a Rewriting, looks only at shapes, and keeps the value, up to rounding.
#pragma once

#include "ir/graph/module.h"
#include "ir/target/target.h"

typedef struct {
  const Target *target;
  int64_t usual_rows;
  Table clone_loops;
} Rewriting;

// For a rewrite that must see the whole graph, not one node at a time. It replaces the roots.
typedef void GraphRewrite(Graph *graph, NodeList *roots, const Rewriting *rewriting);

// Applies it to each entry in turn.
void apply_to_roots(Module *module, GraphRewrite *rewrite, const Rewriting *rewriting);

// The module after every rewrite that the target uses.
const Module *rewrite_module(const Module *module, const Target *target);

// The entries with the operands of their large products narrowed, if the precision asks for that.
// It is the only step of rewrite_module that changes values.
void narrow_module(Module *module, const Precision *precision);

RewriteRule rewrite_narrowing;
// Narrowed operands in the pairs that a dot-product instruction reads.
RewriteRule rewrite_packed_operands;
// Narrowed operands in two bytes each, for a GPU.
RewriteRule rewrite_narrow_storage;
// Products of gathered or scattered values as products of the fewer rows. It replaces the roots.
GraphRewrite move_products_to_rows;
// The sum of two scatters into a large table as one scatter.
RewriteRule rewrite_joined_scatters;
// Values behind a statistic of the batch, computed again for the gradients instead of kept.
RewriteRule rewrite_recomputed;
// fold(contract(a, b)) as contract(windows(a), flipped(b)): no window-sized buffer.
RewriteRule rewrite_folded_matmul;
// A filter's gradient over the same windows as the input's gradient, so that the two share them.
RewriteRule rewrite_filter_gradient;
// A product over windows of up to 5 x 5, in as little as a quarter of the multiplications.
RewriteRule rewrite_winograd;
// Copies of a product's operands, where padding or their order would slow its inner loop.
RewriteRule rewrite_matmul_operands;
// A large sum or scatter as many small ones and their total.
RewriteRule rewrite_large_sum;
// A concatenation of many parts as a tree of small ones.
RewriteRule rewrite_wide_concat;
// Splits an inner scan whose results do not all depend on the same outer loops, as the planner
// needs.
RewriteRule rewrite_nested_loop;

// For a padded view, the same view of a copy of just the box that it reaches, padding included.
const Node *without_bounds_checks(Graph *graph, const Node *node);

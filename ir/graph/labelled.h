// Tensors whose axes go by label, as in einsum, so that rewrites of a contraction need not count
// axis positions.
#pragma once

#include "ir/graph/graph.h"

typedef struct {
  const Node *node;
  int8_t labels[MAX_RANK];
} Labelled;

typedef struct {
  int count;
  int8_t labels[MAX_RANK];
} LabelList;

// A CONTRACT node taken apart.
typedef struct {
  Labelled operands[2];
  LabelList result;
  int unused_label; // this one and all above it are free
} Einsum;

// One of the two axes that replace another.
typedef struct {
  int label;
  int64_t extent, stride;
} Part;

Einsum einsum_of(const Node *contraction);
Labelled einsum_build(Graph *graph, const Labelled *a, const Labelled *b, const LabelList *result);
// Multiply-adds for one example.
double einsum_multiplies(const Einsum *einsum);

void labels_add(LabelList *list, int label);
int labels_find(const LabelList *list, int label); // NO_AXIS if it is absent
LabelList labelled_labels(const Labelled *x);
int labelled_axis(const Labelled *x, int label); // NO_AXIS if it is absent
int64_t labelled_extent(const Labelled *x, int label);

// y[.., i, j, ..] = x[.., offset + outer.stride * i + inner.stride * j, ..], or 0 outside x.
Labelled labelled_split(Graph *graph, const Labelled *x, int label, int64_t offset, Part outer,
                        Part inner);
// Joins the label's axis with the next one.
Labelled labelled_merge(Graph *graph, const Labelled *x, int label);
// Puts these labels first, in this order, and keeps the order of the others.
Labelled labelled_lead_with(Graph *graph, const Labelled *x, const LabelList *first);
// A stored copy, with this label's axis last.
Labelled labelled_copy_with_last(Graph *graph, const Labelled *x, int label);
// Takes the first element along each of these axes.
Labelled labelled_without(Graph *graph, const Labelled *x, AxisSet axes);

// The two axes of a VIEW node that slide windows along one axis of its source: the longer counts
// the places of a window, and the shorter its taps.
typedef struct {
  int places, taps;
} WindowAxes;
bool find_window_axes(const Node *view, int source_axis, WindowAxes *found);

// How many elements the operand moves in memory along one of its axes, if it is stored densely.
int64_t operand_stride(const Node *operand, int axis);

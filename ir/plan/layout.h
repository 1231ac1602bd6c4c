// Where the elements of a tensor lie in its buffer. Graph shapes are logical: only this decides.
#pragma once

#include "ir/graph/module.h"
#include "ir/target/target.h"

// position = sum of stride[a] * index[a], in elements. With `panel` not 0, the last axis instead
// adds index / panel * panel_stride + index % panel. All that may count pairs of elements instead:
// then position = 2 * (that of the pair) + index % 2, by the index along the packing's axis, or the
// row.
typedef struct {
  int64_t stride[MAX_RANK];
  int64_t panel, panel_stride;
  int64_t size; // in elements, with the padding
  Packing packing;
} Layout;

Layout layout_dense(const Shape *shape);
Layout layout_in_panels(const Shape *shape, int64_t panel);
// With strides that do not keep hitting the same cache sets.
Layout layout_padded(const Target *target, const Shape *shape, NumberType type);
bool layout_is_dense(const Layout *layout, const Shape *shape);
// The padded stride from one row or partial accumulator of this size to the next. Each starts a
// cache line.
int64_t stride_between_copies(const Target *target, int64_t size, NumberType type);

// Shared values of one shape share one layout, so a weight, its gradient and its moments do.
typedef struct {
  Table panelled; // shapes
  int panel;
} SharedLayouts;

SharedLayouts choose_shared_layouts(const Module *module, const Target *target);
Layout shared_layout(const SharedLayouts *layouts, const Node *node);

// Where the elements of a tensor lie in its buffer. Graph shapes are logical: only this decides.
#pragma once

#include "ir/graph/module.h"
#include "ir/plan/tuning.h"

// position = sum of stride[a] * index[a], in elements. With `panel` not 0, the last axis instead
// adds index / panel * panel_stride + index % panel.
typedef struct {
  int64_t stride[MAX_RANK];
  int64_t panel, panel_stride;
  int64_t size; // with the padding
} Layout;

Layout layout_dense(const Shape *shape);
Layout layout_in_panels(const Shape *shape, int64_t panel);
Layout layout_spread(const Shape *shape, Type type);
bool layout_is_dense(const Layout *layout, const Shape *shape);
// The stride, or a slightly larger one if that many bytes would keep hitting the same cache sets.
int64_t spread_stride(int64_t stride, Type type, int64_t crowding_bytes);

// Shared values of one shape share one layout, so a weight, its gradient and its moments do.
typedef struct {
  Table panelled; // shapes
  int panel;
} SharedLayouts;

SharedLayouts choose_shared_layouts(const Module *module, const Tuning *tuning);
Layout shared_layout(const SharedLayouts *layouts, const Node *node);

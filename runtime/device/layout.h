// Moves a variable between logical row-major order and the layout that kernels use.
#pragma once

#include "runtime/program.h"

// One of so many shares of the lines, for threads that copy together.
typedef struct {
  int index, count;
} LayoutPart;

// Both leave the padding alone.
void layout_store(const TfccTensor *tensor, TfccLayout layout, const void *logical, void *stored,
                  LayoutPart part);
void layout_load(const TfccTensor *tensor, TfccLayout layout, const void *stored, void *logical,
                 LayoutPart part);

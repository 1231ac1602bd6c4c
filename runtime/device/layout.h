// Moves a variable between logical row-major order and the layout that kernels use.
#pragma once

#include "runtime/program.h"

// Both leave the padding alone.
void layout_store(const TfccTensor *tensor, TfccLayout layout, const void *logical, void *stored);
void layout_load(const TfccTensor *tensor, TfccLayout layout, const void *stored, void *logical);

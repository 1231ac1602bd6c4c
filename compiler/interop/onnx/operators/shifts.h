// Indices that count across the batch, as exporters write x[arange(batch), i]. Such a tensor is a
// term for one example plus a known `shift` that differs from example to example. It may be added
// to and rearranged, and must end as the indices of a gather or scatter that stays in each example.
#pragma once

#include "compiler/interop/onnx/operators/operators.h"

// The sum of the two. It keeps a shift only if that differs by example.
const Tensor *tensor_shifted(Translator *t, const Tensor *own, const Tensor *shift);
// Runs the present node's translation, on the terms and on the shifts if it has to.
const Tensor *translate_with_shifts(Translator *t);

// Replaces x and the indices by one example's, without the batch. The indices count along `axis`
// of x, or with NO_AXIS each of their rows has an index for each of its first axes. Returns where
// x has the batch.
BatchPlace index_within_example(Translator *t, const Tensor **x, const Tensor **indices, int axis);
// One example's share as a tensor of its own, and the way back.
const Tensor *tensor_of_example(Translator *t, const Tensor *x, BatchPlace batch);
const Tensor *tensor_of_batch(Translator *t, const Tensor *x, BatchPlace batch);

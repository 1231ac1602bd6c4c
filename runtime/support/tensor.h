// Sizes of the tensors in a program's tables.
#pragma once

#include "runtime/program.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/elements.h"

static inline int64_t tensor_size(const TfccTensor *tensor) {
  return product_of_extents(tensor->shape, tensor->rank);
}

static inline int64_t tensor_bytes(const TfccTensor *tensor) {
  return tensor_size(tensor) * number_size(tensor->type);
}

static inline float class_threshold(const TfccOutput *output) {
  return output->scores == SCORES_LOGITS ? 0 : 0.5F;
}

static inline bool is_weight(const TfccVariable *variable) {
  return is_weight_role(variable->role);
}

// With room for the rounding of whoever scaled the data.
static inline bool is_probability(double value) {
  return value > -1e-3 && value < 1 + 1e-3;
}

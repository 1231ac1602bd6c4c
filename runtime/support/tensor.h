// Sizes of the tensors in a program's tables.
#pragma once

#include "runtime/program.h"

static inline int64_t tensor_size(const TfccTensor *tensor) {
  int64_t size = 1;
  for (int axis = 0; axis < tensor->rank; axis++) size *= tensor->shape[axis];
  return size;
}

static inline int64_t tensor_bytes(const TfccTensor *tensor) {
  return tensor_size(tensor) * (tensor->type == TFCC_U8 ? 1 : 4);
}

static inline double element_at(TfccType type, const void *values, int64_t index) {
  if (type == TFCC_F32) return ((const float *)values)[index];
  return type == TFCC_I32 ? ((const int32_t *)values)[index] : ((const uint8_t *)values)[index];
}

static inline float class_threshold(const TfccOutput *output) {
  return output->scores == TFCC_LOGITS ? 0 : 0.5F;
}

static inline bool is_weight(const TfccVariable *variable) {
  return variable->role == TFCC_PARAMETER || variable->role == TFCC_STATE;
}

// With room for the rounding of whoever scaled the data.
static inline bool is_probability(double value) {
  return value > -1e-3 && value < 1 + 1e-3;
}

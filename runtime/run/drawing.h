// What `show` was given, drawn as a PNG file for the report and for TensorBoard.
#pragma once

#include "runtime/program.h"

typedef struct {
  const char *name;
  int width, height;
  double low, high; // the values at the two ends of the scale
  char *png;        // for the caller to free
  size_t size;
} Drawing;

// Of a variable with ROLE_PICTURE. One row becomes a curve, and three channels are red, green and
// blue. Any other channels stand side by side, on one scale from dark blue to yellow.
Drawing drawing_make(const TfccTensor *tensor, const void *values);

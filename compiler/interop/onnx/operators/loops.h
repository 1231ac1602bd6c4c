// A Loop or Scan that is being translated, and what the nodes of its body ask of it.
#pragma once

#include "compiler/interop/onnx/operators/operators.h"
#include "compiler/interop/onnx/tensor/scan.h"

typedef enum {
  CARRY_CHANGES,
  CARRY_STAYS,  // as the weights that tf2onnx hands to each iteration
  CARRY_COUNTS, // an integer that goes up or down in even steps
  CARRY_GROWS,  // a sequence to which each iteration only appends
} CarryKind;

typedef struct {
  CarryKind kind;
  const Tensor *first;
  Tensor *form;       // the batch and the axes of one that changes, in all iterations
  int part;           // among the scan's carries
  double start, step; // of a counter
  const Term *now;    // what the body sees of it
} Carry;

struct OnnxLoop {
  const OnnxGraph *body;
  // A Loop's body also takes the iteration's number and a condition, and gives the next condition.
  bool is_scan;
  int64_t most_iterations;
  LIST(Carry) carries;
  LIST(const Tensor *) sequences; // that a Scan goes through, along their first axes
  int output_count;               // the last carries, and then the stacked outputs

  ScanDraft scan;
  const Tensor *condition, **results; // of the last iteration that was translated
};

// ---- iterations.c ----

// How many scans lie around the present node.
int loop_depth(const Translator *t);
// A tensor of that form which the body is handed.
Tensor *argument_like(Translator *t, const Tensor *form, const Term *term);
// The iteration's item along the first axis of x, which is the same in all iterations.
const Tensor *present_item(Translator *t, OnnxLoop *loop, const Tensor *x);
// x at the index, if that counts the iterations of the innermost scan, or else NULL.
const Tensor *loop_item(Translator *t, const Tensor *x, const Tensor *index, int axis);
// The present Slice, whose bounds are computed from the number of the iteration.
const Tensor *moving_slice(Translator *t);

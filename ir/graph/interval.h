// Interval arithmetic on the values that a tensor's elements may take.
#pragma once

#include "ir/graph/ops.h"

#include <math.h>

typedef struct {
  double low, high; // both included
} Interval;

#define EMPTY_INTERVAL ((Interval){INFINITY, -INFINITY})
#define UNBOUNDED ((Interval){-INFINITY, INFINITY})

static inline Interval interval_hull(Interval a, Interval b) {
  return (Interval){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static inline Interval interval_at(double x) {
  return isnan(x) ? UNBOUNDED : (Interval){x, x};
}

// For an operation that is monotonic in each operand. It computes in reals, so it never wraps.
static inline Interval interval_of_corners(Op op, Interval a, Interval b) {
  Interval all = EMPTY_INTERVAL;
  for (int corner = 0; corner < 4; corner++) {
    double operands[] = {corner / 2 ? a.high : a.low, corner % 2 ? b.high : b.low};
    all = interval_hull(all, interval_at(op_evaluate(op, TYPE_F32, operands)));
  }
  return all;
}

// Which part of its inputs a tile of a group reads.
#pragma once

#include "ir/graph/axes.h"
#include "ir/plan/planner.h"

enum { UNREAD = -3 };

typedef struct {
  int *axes, *visits; // by node id: the axis that a group's cut falls on, and in which visit
  int visit;
  int64_t tiles;
} AxisTracer;

AxisTracer tracer_create(const Planner *planner);
// The axis along which tile i of the group reads only tile i of the buffer, or else a negative one.
int trace_axis(AxisTracer *tracer, const Group *group, int axis, int64_t tiles,
               const Buffer *buffer);

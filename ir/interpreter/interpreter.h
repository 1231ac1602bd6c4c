// The meaning of a graph, computed slowly and plainly in double precision. Back ends are tested
// against it.
#pragma once

#include "ir/graph/graph.h"

// Values of every type are doubles in row-major order, a batched one with its rows first.
typedef struct {
  int64_t rows;
  int64_t first_row;              // for random numbers
  const double *const *inputs;    // by column
  const double *const *variables; // by index
  const double *settings;         // by Setting
  double jitter; // if not 0, results that a float cannot hold are off by up to this share
} LeafValues;

// Sets values[i] to the value of roots[i], allocated in `arena`.
void interpret(Arena *arena, Graph *graph, const LeafValues *bindings, const Node *const *roots,
               int count, double **values);

// The one table of cases that checks gradients in the interpreter, and every back end against it.
#pragma once

#include "tests/backend/cases/sample.h"

// X(name, most rows). The cases of one group share a module.
#define CASE_GROUPS(X)                                                                             \
  X(arithmetic, 33)                                                                                \
  X(functions, 33)                                                                                 \
  X(moves, 33)                                                                                     \
  X(reductions, 33)                                                                                \
  X(drifting_sums, 3)                                                                              \
  X(pooling, 17)                                                                                   \
  X(indexing, 33)                                                                                  \
  X(segments, 33)                                                                                  \
  X(sharing, 133)                                                                                  \
  X(dense, 71)                                                                                     \
  X(sparse_dense, 37)                                                                              \
  X(products, 17)                                                                                  \
  X(convolutions_1d_3d, 9)                                                                         \
  X(convolutions_2d, 9)                                                                            \
  X(grouped_convolutions, 9)                                                                       \
  X(wide_convolutions, 3)                                                                          \
  X(network, 5)                                                                                    \
  X(scans, 17)                                                                                     \
  X(nested_scans, 9)                                                                               \
  X(second_derivatives, 9)

#define X(name, rows) void cases_##name(Sample *s);
CASE_GROUPS(X)
#undef X
void cases_wide_scan(Sample *s); // with 256 KiB of weights

// Sums over the batch, of the same kind as those of drifting_sums.
void cases_large_batch(Sample *s);

// Products of every kind, narrowed as --precision bf16 does it.
Sample *narrowed_sample(void);

// Adds a random graph of about `size` operations, with its gradients. It has kinks only where
// rounding is unlikely to decide them.
void cases_random(Sample *s, int size);
// A sample of one such graph. The seed also decides its size, and the batch size to tune for.
Sample *random_sample(int seed);
// A few layers of sizes like those of real models.
Sample *random_network(int seed);

// The seeds of a test on random graphs: from 0 up to `usual`, unless TFCC_SEEDS=FIRST:END asks for
// others.
typedef struct {
  int first, end;
} Seeds;
Seeds seeds_to_try(int usual);

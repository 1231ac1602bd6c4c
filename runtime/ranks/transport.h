// The little that ranks need from MPI. mpi.c is the only file that sees <mpi.h>, and the site's own
// mpicc compiles it when a model is linked, since no one binary suits every implementation.
#pragma once

#include "runtime/numbers.h"

#include <stdbool.h>

typedef union {
  void *pointer; // Open MPI's
  int number;    // MPICH's
} Transfer;

// Every rank makes the same calls in the same order, on its main thread. MPI ends the job if one
// of them fails.
typedef struct TfccTransport {
  void (*join)(int *rank, int *count);
  void (*leave)(void);
  void (*abort)(int status);

  // Sums f32 or f64. `values` is either `sums` itself, or apart from it.
  void (*begin_all_reduce)(NumberType type, const void *values, void *sums, int count,
                           Transfer *transfer);
  void (*begin_gather)(const void *mine, void *all, int bytes_each, Transfer *transfer);
  // Also moves all transfers on, which MPI may not do by itself.
  bool (*is_done)(Transfer *transfer);

  const char *srun_plugin; // what `srun --mpi=` needs to start it
} TfccTransport;

extern const TfccTransport tfcc_mpi;

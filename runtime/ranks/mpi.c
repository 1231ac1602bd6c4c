#include "runtime/ranks/transport.h"

#include <mpi.h>
#include <stddef.h>

_Static_assert(sizeof(MPI_Request) <= sizeof(Transfer), "a transfer holds a request");

static void join(int *rank, int *count) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, count);
}

static void leave(void) {
  MPI_Finalize();
}

static void abort_all(int status) {
  MPI_Abort(MPI_COMM_WORLD, status);
}

static void begin_all_reduce(NumberType type, const void *values, void *sums, int count,
                             Transfer *transfer) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE is such a cast
  MPI_Iallreduce(values == sums ? MPI_IN_PLACE : values, sums, count,
                 type == NUMBER_F64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                 (MPI_Request *)transfer);
}

static void begin_gather(const void *mine, void *all, int bytes_each, Transfer *transfer) {
  MPI_Iallgather(mine, bytes_each, MPI_BYTE, all, bytes_each, MPI_BYTE, MPI_COMM_WORLD,
                 (MPI_Request *)transfer);
}

static bool is_done(Transfer *transfer) {
  int done = 0;
  MPI_Test((MPI_Request *)transfer, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

#ifdef OPEN_MPI
#define SRUN_PLUGIN "pmix"
#else
#define SRUN_PLUGIN "pmi2"
#endif

const TfccTransport tfcc_mpi = {join,         leave,   abort_all,  begin_all_reduce,
                                begin_gather, is_done, SRUN_PLUGIN};

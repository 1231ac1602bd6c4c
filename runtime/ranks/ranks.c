#include "runtime/ranks/ranks.h"

#include "runtime/ranks/launcher.h"
#include "runtime/support/clock.h"
#include "runtime/support/cores.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double USUAL_PATIENCE = 600, NAP_AFTER = 0.5; // seconds

void *ranks_gather(const Ranks *ranks, const void *mine, int size) {
  void *all = heap_zeroed((size_t)ranks->count, (size_t)size);
  Transfer transfer;
  ranks->transport->begin_gather(mine, all, size, &transfer);
  ranks_await(ranks, &transfer);
  return all;
}

typedef struct {
  char host[72];
  cpu_set_t cores;
} RankPlace;

// Some launchers bind each rank to its own cores; others leave all on the same ones.
static void find_neighbours(Ranks *ranks) {
  RankPlace mine = {0};
  gethostname(mine.host, sizeof mine.host - 1);
  sched_getaffinity(0, sizeof mine.cores, &mine.cores);
  RankPlace *seats = ranks_gather(ranks, &mine, sizeof mine);
  int sharers = 1;
  for (int other = 0; other < ranks->count; other++) {
    if (other == ranks->rank || strcmp(seats[other].host, mine.host) != 0) continue;
    ranks->local_count++;
    ranks->local_rank += other < ranks->rank;
    sharers += CPU_EQUAL(&seats[other].cores, &mine.cores);
  }
  free(seats);
  ranks->cores = (int)fmax(1, fmin(cores_granted(), (double)cores_available() / sharers));
}

bool ranks_join(Ranks *ranks, const TfccProgram *program, Error *error) {
  *ranks = (Ranks){.count = 1, .local_count = 1, .patience = USUAL_PATIENCE};
  const char *patience = getenv("TFCC_RANK_TIMEOUT");
  if (patience && strtod(patience, NULL) > 0) ranks->patience = strtod(patience, NULL);
  const char *separate = getenv("TFCC_SEPARATE_TASKS");
  if ((separate && strcmp(separate, "1") == 0) || launcher_started_a_shell()) return true;
  const char *variable = NULL;
  long tasks = launcher_tasks(&variable);
  if (!program->transport)
    return tasks <= 1 ||
           FAIL(error,
                "started as %ld tasks (%s), but compiled without --mpi, so each would train "
                "alone" REMEDY "compile with --mpi or start one task (TFCC_SEPARATE_TASKS=1 if "
                "they are meant to run apart)",
                tasks, variable);

  ranks->transport = program->transport;
  ranks->transport->join(&ranks->rank, &ranks->count);
  if (ranks->count > 1) find_neighbours(ranks);
  if (ranks->count > 1 || tasks <= 1) return true;
  ranks_leave(ranks);
  ranks->transport = NULL;
  return FAIL(
      error,
      "started as %ld tasks (%s), but MPI sees only one: the launcher does not match the MPI that "
      "this program was linked with" REMEDY
      "use that MPI's mpirun, or srun with --mpi=pmix for Open MPI and --mpi=pmi2 for MPICH",
      tasks, variable);
}

RankShare share_of_rank(int rank, int count, int64_t rows) {
  int64_t first = rows * rank / count;
  return (RankShare){first, rows * (rank + 1) / count - first};
}

RankShare ranks_share(const Ranks *ranks, int64_t rows) {
  return ranks ? share_of_rank(ranks->rank, ranks->count, rows) : (RankShare){0, rows};
}

void ranks_await(const Ranks *ranks, Transfer *transfer) {
  double waited = 0;
  for (double before = seconds_now(); !ranks->transport->is_done(transfer);) {
    // A long gap means that the scheduler had suspended the job, which is nobody's silence.
    double now = seconds_now();
    waited += fmin(now - before, ranks->patience / 10);
    before = now;
    if (waited > ranks->patience) {
      Error error;
      error_set(
          &error,
          "another rank has not answered for %.0f s, so it has died or is stuck" REMEDY
          "the same command goes on from the last checkpoint (TFCC_RANK_TIMEOUT sets the seconds)",
          waited);
      ranks_abandon(ranks, error.message, 1);
    }
    if (waited > NAP_AFTER)
      usleep(500);
    else
      sched_yield();
  }
}

double ranks_maximum(const Ranks *ranks, double value) {
  if (ranks->count == 1) return value;
  double *values = ranks_gather(ranks, &value, sizeof value);
  for (int i = 0; i < ranks->count; i++) value = fmax(value, values[i]);
  free(values);
  return value;
}

static void ranks_broadcast_from(const Ranks *ranks, int sender, void *bytes, int size) {
  if (ranks->count == 1) return;
  char *all = ranks_gather(ranks, bytes, size);
  memcpy(bytes, all + (size_t)sender * (size_t)size, (size_t)size);
  free(all);
}

void ranks_broadcast(const Ranks *ranks, void *bytes, int size) {
  ranks_broadcast_from(ranks, 0, bytes, size);
}

bool ranks_all_succeed(const Ranks *ranks, bool succeeded, Error *error) {
  int failed = (int)ranks_maximum(ranks, succeeded ? -1 : ranks->rank);
  if (failed < 0 || ranks->count == 1) return failed < 0;
  Error reason = *error;
  ranks_broadcast_from(ranks, failed, &reason, sizeof reason);
  error_set(error, "on rank %d, %.2000s", failed, reason.message);
  error->remedy_length = reason.remedy_length;
  return false;
}

void ranks_meet(const Ranks *ranks) {
  if (ranks->transport) ranks_maximum(ranks, 0);
}

void ranks_leave(const Ranks *ranks) {
  if (ranks->transport) ranks->transport->leave();
}

void ranks_abandon(const Ranks *ranks, const char *message, int status) {
  // Most faults strike all ranks alike. Rank 0 gets time to say it once and end the job.
  if (ranks->rank > 0) {
    sleep(2);
    fprintf(stderr, "error: rank %d: %s\n", ranks->rank, message);
  } else {
    fprintf(stderr, "error: %s\n", message);
  }
  if (ranks->count == 1) {
    ranks_leave(ranks);
    return;
  }
  fflush(NULL);
  usleep(100000); // a launcher drops the output that it has not yet passed on
  ranks->transport->abort(status);
  _exit(status);
}

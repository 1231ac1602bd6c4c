#include "runtime/commands/job_cores.h"

#include "runtime/commands/workload.h"
#include "runtime/commands/workshop.h"
#include "runtime/device/cpu/division.h"
#include "runtime/device/cpu/tally.h"
#include "runtime/device/cpu/topology.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <unistd.h>

enum { LARGEST_NODE = 256, BESIDE_A_GPU = 4, ENOUGH_ROWS = 16384 }; // to fill that node

// A scheduler refuses a job that no node can hold, and the node at hand is the only one known.
static int cores_of_this_node(void) {
  cpu_set_t all;
  CPU_ZERO(&all);
  for (long cpu = sysconf(_SC_NPROCESSORS_ONLN); cpu-- > 0;) CPU_SET((size_t)cpu, &all);
  AUTO_FREE Topology *topology = heap_zeroed(1, sizeof *topology);
  topology_read(topology, TOPOLOGY_FOLDER, &all, 0);
  return topology->cores;
}

static int useful_cores(const Session *session, const JobScript *job) {
  const TfccProgram *program = session->program;
  int64_t sharers = session->invocation.is_study ? 1 : (int64_t)job->nodes * job->ranks_per_node;
  int64_t rows = quotient_up(session->invocation.training.batch_size, sharers);
  return tally_useful_threads(program, &program->cpus->plans[workload_entry(program)],
                              smaller(rows, ENOUGH_ROWS), LARGEST_NODE);
}

int job_cores(Session *session, const JobScript *job, int64_t runs) {
  int at_hand = (int)fmax(1, cores_of_this_node() / (double)job->ranks_per_node);
  // Each of a study's runs has a thread that feeds its GPU.
  int64_t feeders = smaller(runs, TRIALS_ON_A_GPU * job->gpus / job->ranks_per_node);
  if (job->gpus)
    return job->cores ? job->cores : (int)smaller(larger(BESIDE_A_GPU, feeders), at_hand);
  int useful = useful_cores(session, job);
  if (session->invocation.is_study)
    return job->cores ? job->cores : (int)smaller(useful * runs, at_hand);
  if (job->cores > 2 * useful)
    console_note(&session->console,
                 "note: a step can use about %d core%s, far fewer than the %d asked for; a larger "
                 "--batch-size can use more, and `plan --threads N` gives the counts",
                 useful, plural(useful), job->cores);
  if (!job->cores && useful > at_hand)
    console_note(&session->console,
                 "note: a step can use %d cores, but the job asks for %d, as many as fit on this "
                 "node; give --cores if the cluster has larger nodes",
                 useful, at_hand);
  return job->cores ? job->cores : (int)smaller(useful, at_hand);
}

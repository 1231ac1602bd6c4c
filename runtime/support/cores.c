#include "runtime/support/cores.h"

#include "runtime/support/cgroup.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

static int cores_in_affinity(void) {
  cpu_set_t sets[8]; // Linux is built for at most 8,192 processors
  if (sched_getaffinity(0, sizeof sets, sets) == 0) return CPU_COUNT_S(sizeof sets, sets);
  return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

static double cores_in_quota(const char *folder) {
  double quota = cgroup_number(folder, "cpu.max", 0);
  if (isfinite(quota)) return quota / cgroup_number(folder, "cpu.max", 1);
  quota = cgroup_number(folder, "cpu.cfs_quota_us", 0);
  return isfinite(quota) ? quota / cgroup_number(folder, "cpu.cfs_period_us", 0) : quota;
}

int cores_available(void) {
  return (int)fmax(1, fmin(cores_in_affinity(), ceil(cgroup_limit("cpu", cores_in_quota))));
}

int cores_scheduled(void) {
  // The first count that is set wins. The second name, if any, shows that the scheduler set it.
  static const char *const variables[][2] = {
      {"SLURM_CPUS_PER_TASK", NULL}, {"SLURM_CPUS_ON_NODE", NULL}, {"PBS_NUM_PPN", NULL},
      {"NCPUS", "PBS_JOBID"},        {"LSB_DJOB_NUMPROC", NULL},   {"NSLOTS", "SGE_ROOT"},
  };
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
    const char *text = getenv(variables[i][0]);
    if (!text || (variables[i][1] && !getenv(variables[i][1]))) continue;
    long granted = strtol(text, NULL, 10);
    if (granted > 0) return granted < INT_MAX ? (int)granted : INT_MAX;
  }
  return 0;
}

int cores_granted(void) {
  int available = cores_available(), scheduled = cores_scheduled();
  return scheduled && scheduled < available ? scheduled : available;
}

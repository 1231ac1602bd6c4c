#include "runtime/ranks/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long number_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? strtol(text, NULL, 10) : 0;
}

// mpirun's word comes first, because inside an allocation it uses srun to start one helper on each
// node.
long launcher_tasks(const char **variable) {
  static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE",
                                          "SLURM_STEP_NUM_TASKS"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
    if (getenv(*variable = variables[i])) return number_in(*variable);
  return 1;
}

// srun may set PMI_SIZE as well, but then PMI_JOBID with it.
static bool is_under_mpirun(void) {
  return getenv("OMPI_COMM_WORLD_SIZE") || getenv("MV2_COMM_WORLD_SIZE") ||
         getenv("MPI_LOCALNRANKS") || (getenv("PMI_SIZE") && !getenv("PMI_JOBID"));
}

// The start of one of a process's files under /proc, or "" if it is hidden.
static void read_of_process(long process, const char *name, char *text, int size) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%ld/%s", process, name);
  FILE *file = fopen(path, "re");
  if (!file || !fgets(text, size, file)) *text = '\0';
  if (file) fclose(file);
}

// Its parent is Slurm's daemon, under a title such as "slurmstepd: [12.batch]".
static bool is_batch_script(pid_t task) {
  char text[128];
  read_of_process(task, "stat", text, sizeof text); // "pid (name) S parent ..."
  const char *name_end = strrchr(text, ')');
  if (!name_end) return false;
  read_of_process(strtol(name_end + strlen(") S"), NULL, 10), "cmdline", text, sizeof text);
  return strstr(text, ".batch]") != NULL;
}

// Tasks that are launched from the shell inherit SLURM_PTY_PORT too. But only a task with a
// terminal leads a session, and only an interactive shell gives each command a process group.
bool launcher_started_a_shell(void) {
  if (!getenv("SLURM_PTY_PORT") || number_in("SLURM_PROCID") != 0 || is_under_mpirun())
    return false;
  pid_t task = (pid_t)number_in("SLURM_TASK_PID"), session = task > 0 ? getsid(task) : -1;
  return session < 0 || (session == task && getpgrp() != task) || is_batch_script(task);
}

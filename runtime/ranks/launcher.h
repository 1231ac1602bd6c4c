// What the variables of srun or mpirun say about how this process was started.
#pragma once

#include <stdbool.h>

// How many tasks were started, and the variable that says so.
long launcher_tasks(const char **variable);

// Whether the variables describe the shell of `srun --pty bash` rather than this program, which
// was typed into that shell or stands in a batch script submitted from it.
bool launcher_started_a_shell(void);

// Batch scripts that run a program until its training is done.
#pragma once

#include <stdint.h>
#include <stdio.h>

typedef struct {
  // Directives cannot quote, so these must be plain names. All but the first may be NULL.
  const char *name, *partition, *account, *gres;
  int64_t seconds, megabytes;             // of one turn, and for each node
  int nodes, ranks_per_node, cores, gpus; // cores for each rank, GPUs for each node
  const char *srun_plugin;                // that suits the program's MPI, or NULL

  const char **modules;
  int module_count;
  const char *data_path; // $TFCC_DATA, or NULL

  // These two are text for the shell, with every word quoted.
  char *command;
  char **variants; // the flags of each task of an array
  int variant_count;
} JobScript;

void script_for_slurm(FILE *out, const JobScript *job);
void script_for_pbs(FILE *out, const JobScript *job);

// ---- The parts that both have ----

void script_write_heading(FILE *out, const char *submitter);
void script_write_time(FILE *out, int64_t seconds); // HH:MM:SS
// `task` is the shell's expression for the place in the array.
void script_write_setup(FILE *out, const JobScript *job, const char *task);
void script_write_command(FILE *out, const JobScript *job);
// Passes signals on to `process`, an expression of the shell, and sets $terminated on SIGTERM.
void script_write_traps(FILE *out, const char *process);
// Runs the command written just before in the background, and leaves its exit status in $status.
void script_write_wait(FILE *out);
// The three together.
void script_write_run(FILE *out, const JobScript *job, const char *launcher);

#include "runtime/cluster/script.h"

#include <inttypes.h>

static void write_directives(FILE *out, const JobScript *job) {
  fprintf(out, "#SBATCH --job-name=%s\n", job->name);
  if (job->partition) fprintf(out, "#SBATCH --partition=%s\n", job->partition);
  if (job->account) fprintf(out, "#SBATCH --account=%s\n", job->account);
  fputs("#SBATCH --time=", out);
  script_write_time(out, job->seconds);
  fprintf(out,
          "\n#SBATCH --nodes=%d\n#SBATCH --ntasks-per-node=%d\n#SBATCH --cpus-per-task=%d\n"
          "#SBATCH --mem=%" PRId64 "M\n",
          job->nodes, job->ranks_per_node, job->cores, job->megabytes);
  if (job->gres)
    fprintf(out, "#SBATCH --gres=%s\n", job->gres);
  else if (job->gpus)
    fprintf(out, "#SBATCH --gres=gpu:%d\n", job->gpus);
  if (job->variant_count) fprintf(out, "#SBATCH --array=0-%d\n", job->variant_count - 1);
  // The warning may come a minute early, so a short job gets a short one.
  int warning = job->seconds < 600 ? (int)(job->seconds / 10) + 1 : 60;
  fprintf(out,
          "#SBATCH --output=%s-%s.log\n#SBATCH --open-mode=append\n#SBATCH --requeue\n"
          "#SBATCH --signal=B:USR1@%d\n",
          job->name, job->variant_count ? "%A_%a" : "%j", warning);
}

// One task of an array has the number of the whole, which would requeue them all.
static void write_requeue(FILE *out, const JobScript *job) {
  fprintf(out,
          "\n# 75 means saved but not done. A job that was cancelled stays so, and Slurm itself\n"
          "# requeues one that it has preempted.\n"
          "if ((status == 75)); then\n"
          "  job=%s\n"
          "  case $(squeue -h -t all -j \"$job\" -o '%%T %%r') in\n"
          "    RUNNING* | *TimeLimit) scontrol requeue \"$job\" ;;\n"
          "    COMPLETING* | CANCELLED* | PENDING*) ;;\n"
          "    *) [[ $terminated ]] || scontrol requeue \"$job\" ;;\n"
          "  esac\n"
          "fi\n"
          "exit \"$status\"\n",
          job->variant_count ? "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" : "$SLURM_JOB_ID");
}

// srun takes dozens of variables as options, and releases add more. So the list is of those
// to keep: what sbatch sets afresh for this script, and what describes the site.
static void write_clean_environment(FILE *out, const JobScript *job) {
  fprintf(out,
          "\n# sbatch hands on the variables of an interactive job, and srun would obey them.\n"
          "for name in \"${!SLURM_@}\" \"${!SRUN_@}\"; do\n"
          "  case ${name#SLURM_} in\n"
          "    JOB* | NNODES | NODELIST | *TASKS_PER_NODE | CPUS_PER_TASK | RESTART_COUNT%s) ;;\n"
          "    CONF* | CLUSTER* | JWT | MPI_TYPE | NETWORK | PMIX_* | *DIR) ;;\n"
          "    *) unset \"$name\" ;;\n"
          "  esac\n"
          "done\n",
          job->variant_count ? " | ARRAY_*" : "");
}

// Slurm 22.05 and 23.02 do not hand the job's --cpus-per-task to srun.
static void write_run_of_ranks(FILE *out, const JobScript *job) {
  fprintf(out,
          "\n[[ $SLURM_MPI_TYPE == none ]] && unset SLURM_MPI_TYPE\n"
          "if scontrol show config | grep -Eq '^MpiDefault += (none|.null.)'; then\n"
          "  export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-%s}\nfi\n",
          job->srun_plugin);
  fprintf(
      out,
      "\n# Slurm may send SIGTERM to this shell's group and descendants, and srun answers it by\n"
      "# killing the ranks before they can save. So srun is started outside both, and a pipe\n"
      "# brings back its process id and then its exit status.\n"
      "start_ranks() {\n"
      "  srun --cpus-per-task=%d ",
      job->cores);
  script_write_command(out, job);
  fputs(" >&4 &\n"
        "  echo $!; wait $!; echo $?\n"
        "}\n"
        "exec 4>&1\n"
        "exec 3< <(set -m; start_ranks &)\n"
        "read -r launcher <&3\n",
        out);
  script_write_traps(out, "$launcher");
  fputs("(trap '' USR1 TERM; read -r code <&3; exit \"${code:-1}\")", out);
  script_write_wait(out);
}

void script_for_slurm(FILE *out, const JobScript *job) {
  script_write_heading(out, "sbatch");
  write_directives(out, job);
  write_clean_environment(out, job);
  script_write_setup(out, job, "$SLURM_ARRAY_TASK_ID");
  if (job->nodes * job->ranks_per_node > 1)
    write_run_of_ranks(out, job);
  else
    script_write_run(out, job, "");
  write_requeue(out, job);
}

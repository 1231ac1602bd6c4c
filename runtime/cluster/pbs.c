// For PBS Professional and OpenPBS. They give no warning before the limit and cannot requeue a job
// from inside, so the program is told its time and the script submits itself again.
#include "runtime/cluster/script.h"

#include <inttypes.h>

static void write_directives(FILE *out, const JobScript *job) {
  fprintf(out, "#PBS -N %s\n", job->name);
  if (job->partition) fprintf(out, "#PBS -q %s\n", job->partition);
  if (job->account) fprintf(out, "#PBS -A %s\n", job->account);
  fputs("#PBS -l walltime=", out);
  script_write_time(out, job->seconds);
  fprintf(out, "\n#PBS -l select=%d:ncpus=%d:mpiprocs=%d:ompthreads=%d:mem=%" PRId64 "mb",
          job->nodes, job->ranks_per_node * job->cores, job->ranks_per_node, job->cores,
          job->megabytes);
  if (job->gpus) fprintf(out, ":ngpus=%d", job->gpus);
  if (job->nodes > 1) fputs("\n#PBS -l place=scatter", out);
  if (job->variant_count) fprintf(out, "\n#PBS -J 0-%d", job->variant_count - 1);
  fputs("\n#PBS -S /bin/bash\n#PBS -r y\n#PBS -j oe\n", out);
}

// PBS hands over a job's own output only when it ends, and under a new name for each turn.
static void write_log(FILE *out, const JobScript *job) {
  fputs("\ncd \"$PBS_O_WORKDIR\" || exit 1\nfirst=${TFCC_FIRST_JOB:-${PBS_JOBID%%[!0-9]*}}\n", out);
  if (job->variant_count) fputs("task=${TFCC_TASK:-$PBS_ARRAY_INDEX}\n", out);
  fprintf(out, "exec >>\"%s-${first}%s.log\" 2>&1\n", job->name,
          job->variant_count ? "_$task" : "");
}

// Open MPI and Cray's PALS would bind each rank to one core. Open MPI also needs to be told the
// nodes unless it was built for PBS, and would kill its ranks seconds after qdel's SIGTERM, while
// they save.
static void write_launcher_flags(FILE *out, const JobScript *job) {
  fprintf(out,
          "\nflags=()\n"
          "if mpiexec --version 2>&1 | grep -Eq 'Open ?(MPI|RTE)'; then\n"
          "  flags=(--bind-to none)\n"
          "  ompi_info 2>&1 | grep -q 'ras: tm' || flags+=(--hostfile \"$PBS_NODEFILE\")\n"
          "  export OMPI_MCA_odls_base_sigkill_timeout=15\n"
          "elif mpiexec --help 2>&1 | grep -q -e --cpu-bind; then\n"
          "  flags=(--ppn %d --cpu-bind none)\n"
          "fi\n",
          job->ranks_per_node);
}

// Flags of qsub outrank the directives, so the next turn needs them too. qstat shows them on a line
// that it folds. Those that held the first turn back, or made it an array, are left out.
static void write_qsub_flags(FILE *out) {
  fputs(
      "  shown=$(qstat -f \"$PBS_JOBID\" 2>/dev/null)\n"
      "  read -ra words < <(sed -n 's/^ *Submit_arguments = //p' <<<\"${shown//$'\\n\\t'/}\")\n"
      "  given=() variables='' account=$PBS_ACCOUNT queue=${PBS_O_QUEUE:-$PBS_QUEUE}\n"
      "  while getopts :a:A:c:C:e:j:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW: flag \"${words[@]}\"; do\n"
      "    case $flag in\n"
      "      A) account=$OPTARG ;;\n"
      "      q) queue=$OPTARG ;;\n"
      "      v) variables+=,$OPTARG ;;\n"
      "      V) given+=(-V) ;;\n"
      "      W) OPTARG=$(tr , '\\n' <<<\"$OPTARG\" | grep -E '^(group_list|umask)=' | paste -sd,)\n"
      "         [[ $OPTARG ]] && given+=(-W \"$OPTARG\") ;;\n"
      "      [elmMNopPu]) given+=(\"-$flag\" \"$OPTARG\") ;;\n"
      "      *) ;;\n"
      "    esac\n"
      "  done\n"
      "  [[ $account ]] && given+=(-A \"$account\")\n"
      "  [[ $queue ]] && given+=(-q \"$queue\")\n"
      "  next+=$(sed -E 's/,TFCC_(FIRST_JOB|RESTART_COUNT|TASK)=[0-9]*//g' <<<\"$variables\")\n",
      out);
}

static void write_resubmission(FILE *out, const JobScript *job) {
  fprintf(out,
          "\n# 75 means saved but not done. SIGTERM comes from qdel, or from PBS as it reruns the "
          "job.\n"
          "if ((status == 75)) && [[ ! $terminated ]]; then\n"
          "  next=TFCC_FIRST_JOB=$first,TFCC_RESTART_COUNT=$((TFCC_RESTART_COUNT + 1))%s\n"
          "  # The next turn gets the flags that qsub was given for this one.\n",
          job->variant_count ? ",TFCC_TASK=$task" : "");
  write_qsub_flags(out);
  fprintf(
      out,
      "  if job=$(%s); then\n"
      "    echo \"queued again as $job\"\n"
      "  else\n"
      "    echo \"error: the run is saved, but qsub failed; submit the script again to go on\"\n"
      "  fi\n"
      "fi\nexit \"$status\"\n",
      job->variant_count ? "grep -v '^#PBS -J' \"$0\" | qsub -v \"$next\" \"${given[@]}\""
                         : "qsub -v \"$next\" \"${given[@]}\" \"$0\"");
}

void script_for_pbs(FILE *out, const JobScript *job) {
  script_write_heading(out, "qsub");
  write_directives(out, job);
  write_log(out, job);
  script_write_setup(out, job, "$task");
  char launcher[160] = "";
  int ranks = job->nodes * job->ranks_per_node;
  if (ranks > 1) {
    write_launcher_flags(out, job);
    // Open MPI leaves the environment behind on other nodes.
    snprintf(launcher, sizeof launcher,
             "mpiexec -n %d \"${flags[@]}\" env LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH\" %s", ranks,
             job->data_path ? "TFCC_DATA=\"$TFCC_DATA\" " : "");
  }
  script_write_run(out, job, launcher);
  write_resubmission(out, job);
}

#include "runtime/cluster/script.h"

#include "runtime/support/shell.h"

#include <inttypes.h>

void script_write_heading(FILE *out, const char *submitter) {
  fprintf(out,
          "#!/bin/bash\n"
          "# Submit this with %s, from the folder where it was printed. The job saves before its\n"
          "# time is up, and goes back into the queue until training is done.\n",
          submitter);
}

void script_write_time(FILE *out, int64_t seconds) {
  fprintf(out, "%02" PRId64 ":%02d:%02d", seconds / 3600, (int)(seconds / 60 % 60),
          (int)(seconds % 60));
}

void script_write_setup(FILE *out, const JobScript *job, const char *task) {
  fputs("\n# The shell that submitted this job may itself have been a rank of another.\n"
        "unset \"${!OMPI_COMM_WORLD_@}\" \"${!MV2_COMM_WORLD_@}\" PMI_{SIZE,RANK,FD,PORT,JOBID}\n"
        "unset \"${!PMIX_SERVER_@}\" PMIX_{NAMESPACE,RANK} TFCC_SEPARATE_TASKS\n",
        out);
  if (job->module_count)
    fputs("\n# shellcheck source=/dev/null\ntype module &>/dev/null || source /etc/profile\n", out);
  for (int i = 0; i < job->module_count; i++) {
    fputs("module load ", out);
    shell_write_word(out, job->modules[i]);
    fputs(" || exit 1\n", out);
  }
  if (job->data_path) {
    fputs("\nexport TFCC_DATA=", out);
    shell_write_word(out, job->data_path);
    fputc('\n', out);
  }
  if (job->variant_count == 0) return;
  fprintf(out, "\ncase %s in\n", task);
  for (int i = 0; i < job->variant_count; i++)
    fprintf(out, "  %d) sweep=(%s) ;;\n", i, job->variants[i]);
  fputs("  *) echo \"error: this job is no task of the sweep\" >&2; exit 2 ;;\nesac\n", out);
}

void script_write_command(FILE *out, const JobScript *job) {
  fprintf(out, "%s%s", job->command, job->variant_count ? " \"${sweep[@]}\"" : "");
}

// Launchers kill their ranks on SIGTERM but pass SIGUSR1 on, so both become the second.
void script_write_traps(FILE *out, const char *process) {
  fprintf(out,
          "\n# The shell takes signals only while it waits, and each one cuts the wait short.\n"
          "terminated=''\n"
          "trap 'signalled=1; kill -USR1 %s 2>/dev/null' USR1\n"
          "trap 'signalled=1 terminated=1; kill -USR1 %s 2>/dev/null' TERM\n",
          process, process);
}

void script_write_wait(FILE *out) {
  fputs(" &\nwhile signalled=''; wait $!; status=$?; [[ $signalled ]]; do :; done\n", out);
}

void script_write_run(FILE *out, const JobScript *job, const char *launcher) {
  script_write_traps(out, "$!");
  fputs(launcher, out);
  script_write_command(out, job);
  script_write_wait(out);
}

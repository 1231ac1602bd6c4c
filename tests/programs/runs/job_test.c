// Job scripts, run against mocks of the schedulers' commands. tests/cluster has a real Slurm.
#include "tests/support/classifier.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void enter_cluster(void) {
  classifier_enter();
  write_text("bin/squeue", "#!/bin/sh\ncase $* in *%L*) echo 1:00:00;; *) echo $STATE;; esac\n");
  write_text("bin/scontrol", "#!/bin/sh\necho \"$*\" >> scontrol.log\n");
  write_text("bin/module", "#!/bin/sh\nprintf '%s\\n' \"$@\" >> module.log\n");
  write_text("bin/qsub", "#!/bin/bash\necho \"$*\" > qsub.log; echo \"$2\" | tr , ' ' > next.env\n"
                         "while getopts v:A:q:l:P:W: flag; do :; done; shift $((OPTIND - 1))\n"
                         "cat $1 > next.tmp; mv next.tmp next.sh\n");
  write_text("bin/qstat", "#!/bin/sh\ncat qstat.txt\n");
  must_run("chmod +x bin/*");
  setenv("PATH", formatted("%s/bin:%s", getenv("SANDBOX"), getenv("PATH")), 1);
}

TestSuite(job, .init = enter_cluster, .fini = sandbox_leave, .timeout = 900);

Test(job, resources_become_directives) {
  const char *flags = "--time 1-02:00:00 --cores 8 --queue long --account lab-7 --memory 1.5G";
  const char *slurm = must_run("./net job slurm %s --epochs 9", flags);
  assert_contains(slurm, "--partition=long\n#SBATCH --account=lab-7\n#SBATCH --time=26:00:00\n");
  assert_contains(slurm, "--cpus-per-task=8\n#SBATCH --mem=1536M\n");
  assert_contains(slurm, "\n./net train --epochs 9 &\n");
  const char *pbs = must_run("./net job pbs %s", flags);
  assert_contains(
      pbs, "walltime=26:00:00\n#PBS -l select=1:ncpus=8:mpiprocs=1:ompthreads=8:mem=1536mb\n");
  assert_contains(pbs, "--time-limit 93540 &\n");
  assert_contains(must_run("./net job slurm"), "--mem=256M\n");
  assert_failure(run_command("./net job slurm --data later.npz"), 0, "leaves the data out");
}

Test(job, what_cannot_work_is_refused) {
  static const char *const cases[][2] = {
      {"", "`job slurm` or `job pbs`"},
      {"slurm --nodes 2", "compiled with --mpi"},
      {"slurm --gres gpu:1g.10gb:1", "no code for a GPU"},
      {"slurm --memory 8", "500M or 8G"},
      {"slurm --account 'a b'", "directive"},
      {"pbs --queue \"$(printf 'a\\nrm x.npy')\"", "directive"},
      {"slurm --sweep lr=0.1", "two or more values"},
      {"slurm --sweep lr=0.1,0.1", "twice"},
      {"slurm --sweep lr=0.1,fast", "--lr takes a number"},
      {"slurm --sweep lrr=1,2", "did you mean --lr?"},
      {"slurm --sweep threads=1,2", "the same run"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    Outcome outcome = run_command("./net job %s", cases[i][0]);
    assert_failure(outcome, 2, cases[i][1]);
    cr_assert_str_empty(outcome.out);
  }
}

Test(job, text_stays_text) {
  const char *text = "it's $(touch ran) `touch ran`; \"*\" \\\n#SBATCH --qos=x\n#PBS -J 0-1";
  setenv("TEXT", text, 1);
  for (int pbs = 0; pbs <= 1; pbs++) {
    must_run("rm -rf module.log \"$TEXT\"; TFCC_DATA=$TEXT ./net job %s --out \"$TEXT\" --module "
             "\"$TEXT\" > job.sh\n"
             "! grep -E '^#SBATCH --qos|^#PBS -J' job.sh && PBS_O_WORKDIR=$PWD bash job.sh",
             pbs ? "pbs" : "slurm");
    cr_assert(path_exists(formatted("%s/report.html", text)));
    cr_assert_str_eq(read_whole("module.log", NULL), formatted("load\n%s\n", text));
    cr_assert_not(path_exists("ran"));
  }
  need_tool("shellcheck");
  must_run("for s in slurm pbs; do ./net job $s --module a --sweep lr=1,2 | shellcheck - >&2 || "
           "exit; done");
}

static bool is_requeued_after(int signal_number, const char *state) {
  remove("log");
  remove("scontrol.log");
  pid_t job = start_command("SLURM_JOB_ID=5 STATE='%s' exec bash job.sh >log 2>&1", state);
  await_success("grep -q ^epoch log");
  kill(job, signal_number);
  cr_assert_eq(finish_command(job), 75, "%s", read_whole("log", NULL));
  return run_command("grep -x 'requeue 5' scontrol.log").status == 0;
}

Test(job, slurm_signals_reach_the_program_and_only_a_cancelled_job_stays_out) {
  must_run("./net job slurm --epochs 1000000000 > job.sh");
  cr_assert(is_requeued_after(SIGUSR1, "RUNNING None"));
  cr_assert(is_requeued_after(SIGTERM, "COMPLETING TimeLimit"));
  cr_assert_not(is_requeued_after(SIGUSR1, "COMPLETING None"));
  cr_assert(is_requeued_after(SIGUSR1, ""));
  cr_assert_not(is_requeued_after(SIGTERM, ""));
}

Test(job, a_task_of_a_pbs_sweep_submits_itself_until_it_is_done) {
  must_run("./net job pbs --sweep lr=0.1,0.02 --sweep seed=1,2,3 --out sweep --restart --epochs 2 "
           "--batch-size 100 --time-limit 0 > job.sh && grep -x '#PBS -J 0-5' job.sh");
  must_run("export PBS_O_WORKDIR=$PWD; (cd / && PBS_JOBID='41[4].server' PBS_ARRAY_INDEX=4 bash "
           "$PBS_O_WORKDIR/job.sh)\n"
           "for id in $(seq 42 60); do\n"
           "  mv next.sh job.sh && ! grep '^#PBS -J' job.sh || exit\n"
           "  env $(cat next.env) PBS_JOBID=$id.server bash job.sh && break\n"
           "done");
  cr_assert_not(path_exists("next.sh"));
  cr_assert_str_eq(must_run("grep -c '^stopped by the time limit' net-41_4.log"), "5\n");
  must_run("./net --lr 0.02 --seed 2 --epochs 2 --batch-size 100 --out steady\n"
           "cmp steady/weights.safetensors sweep/lr=0.02+seed=2/weights.safetensors");
}

Test(job, the_next_pbs_turn_gets_the_flags_given_to_qsub) {
  must_run("./net job pbs --queue short --account old --epochs 9 --time-limit 0 > job.sh");
  const char *turn = "PBS_O_WORKDIR=$PWD PBS_JOBID=7.server bash job.sh; cat qsub.log";
  cr_assert_str_eq(must_run("PBS_ACCOUNT=lab PBS_O_QUEUE=route PBS_QUEUE=inner %s", turn),
                   "-v TFCC_FIRST_JOB=7,TFCC_RESTART_COUNT=1 -A lab -q route job.sh\n");
  write_text(
      "qstat.txt",
      "Job Id: 7.server\n"
      "    Submit_arguments = -h -A lab-7 -qlong -l walltime=24:00:00,filesystems=ho\n"
      "\tme -P p1 -J 0-3 -W depend=afterok:3,group_list=g -v TFCC_RESTART_COUNT=4,A=b job.sh\n"
      "    project = p1\n");
  cr_assert_str_eq(must_run("TFCC_RESTART_COUNT=4 %s", turn),
                   "-v TFCC_FIRST_JOB=7,TFCC_RESTART_COUNT=5,A=b -l walltime=24:00:00,filesystems="
                   "home -P p1 -W group_list=g -A lab-7 -q long job.sh\n");
}

Test(job, variables_of_the_submitting_shell_do_not_reach_the_program) {
  must_run("./net job slurm --out run | sed 's|^./net|env > seen; &|' > job.sh\n"
           "SLURM_JOB_ID=5 SLURM_CONF=site SLURM_STEP_NUM_TASKS=8 SLURM_CPU_BIND=mask_cpu:1 "
           "SLURM_ARRAY_JOB_ID=3 SRUN_CPUS_PER_TASK=9 PMI_SIZE=8 OMPI_COMM_WORLD_SIZE=8 "
           "TFCC_SEPARATE_TASKS=1 bash job.sh");
  cr_assert_str_eq(must_run("grep -E '^(SLURM|SRUN|PMI|OMPI_COMM|TFCC_SEP)' seen | sort"),
                   "SLURM_CONF=site\nSLURM_JOB_ID=5\n");
}

static long megabytes_for(const char *data) {
  Outcome job = run_command("./net job slurm --data %s", data);
  cr_assert_str_empty(job.err);
  return strtol(strstr(job.out, "--mem=") + strlen("--mem="), NULL, 10);
}

// A zip archive that lists x.npy as deflated from 3 GiB, and has none of its bytes.
static void write_hollow_npz(const char *path) {
  const unsigned char zip[103] = {
      'P',        'K', 3,   4,                                    // the member
      [30] = 'P', 'K', 1,   2,   [40] = 8, [57] = 0xC0, [58] = 5, // its method, size and
      [76] = 'x', '.', 'n', 'p', 'y',                             // name in the directory
      [81] = 'P', 'K', 5,   6,   [91] = 1, [97] = 30};            // where that lies
  write_bytes(path, zip, sizeof zip);
}

Test(job, compressed_data_counts_as_it_unpacks) {
  write_hollow_npz("wrapped/set.npz");
  cr_assert_geq(megabytes_for("wrapped/set.npz"), 3072 * 4 / 3);
  cr_assert_eq(megabytes_for("wrapped"), megabytes_for("wrapped/set.npz"));
  // The last of several gzip members tells nothing about the size of the whole.
  must_run("mkdir big; head -c 33M /dev/zero | gzip > part\n"
           "for i in $(seq 64); do cat part; done > big/x.npy.gz; cp y.npy big");
  cr_assert_geq(megabytes_for("big"), 33 * 64 * 4 / 3);
  must_run("mkdir plain; truncate -s 100G plain/x.npy plain/unused.npy; cp y.npy plain");
  cr_assert_eq(megabytes_for("plain"), megabytes_for("plain/x.npy,plain/y.npy"));
  cr_assert_lt(megabytes_for("plain"), 100 << 10, "a mapped file need not fit");
}

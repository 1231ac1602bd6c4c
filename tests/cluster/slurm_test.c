// The scripts that `job slurm` prints, on a real Slurm of one node.
#include "tests/cluster/isolation.h"
#include "tests/support/classifier.h"
#include "tests/support/samples.h"

#include <signal.h>
#include <stdlib.h>

#define ENDLESS "--epochs 1000000000"

static pid_t servers[3];

static void start_slurm(void) {
  classifier_enter();
  isolate();
  setenv("SLURM_CONF", formatted("%s/slurm/slurm.conf", getenv("SANDBOX")), 1);
  must_run("mkdir -p slurm/state slurm/spool && chmod 755 . && cd slurm && umask 077 && "
           "head -c 128 /dev/urandom > munge.key && "
           "sed \"s|@HERE@|$PWD|\" " SOURCE_FOLDER
           "/tests/cluster/fixtures/slurm.conf > slurm.conf");
  setenv("PATH", formatted("%s:/usr/sbin", getenv("PATH")), 1);
  servers[0] = start_command("cd slurm; exec munged -F -f --socket $PWD/munge.socket --key-file "
                             "munge.key --pid-file munge.pid --seed-file munge.seed 2>munged.log");
  await_success("test -S slurm/munge.socket");
  servers[1] = start_command("exec slurmctld -D >slurm/slurmctld.log 2>&1");
  servers[2] = start_command("exec slurmd -D >slurm/slurmd.log 2>&1");
  await_success("sinfo -h -o %%t | grep -x idle");
}

static void stop_slurm(void) {
  run_command("scancel --user root; timeout 60 sh -c 'while squeue -h | grep .; do sleep 1; done'");
  for (int i = 2; i >= 0; i--) {
    if (!servers[i]) continue;
    kill(servers[i], SIGTERM);
    finish_command(servers[i]);
  }
  sandbox_leave();
}

TestSuite(slurm, .init = start_slurm, .fini = stop_slurm, .timeout = 1800);

// Slurm holds a requeued job back for two minutes, unless it is told otherwise. It kills one that
// starts in the second of its requeue, so only those that stay pending for a while are let go. A
// requeue renews the time of submission.
static void await_with_queue_moving(const char *condition) {
  const char *pending = "squeue -h -r -t pending -o %i,%V";
  await_success("%s || { before=$(%s); sleep 2; for job in $(%s | grep -Fx \"$before\"); do "
                "scontrol update JobId=${job%%,*} StartTime=now; done; false; }",
                condition, pending, pending);
}

static void await_turn(int turn) {
  await_with_queue_moving(
      formatted("[ $(grep -A1 -E '^(training|resuming)' net-1.log | grep -c ^epoch) = %d ]", turn));
}

static void assert_completed(const char *job) {
  await_with_queue_moving("! squeue -h | grep .");
  cr_assert_str_eq(must_run("squeue -h -t all -j %s -o %%T | sort -u", job), "COMPLETED\n", "%s",
                   must_run("squeue -t all; cat *.log; tail -n 20 slurm/slurm*d.log"));
}

Test(slurm, a_job_outlasts_its_time_limit_and_a_preemption) {
  write_sample_images(20000, 4, 1, CLASSIFIER_CLASSES);
  const char *flags = "--batch-size 1 --threads 1";
  must_run("./net job slurm --time 00:01:00 --out run %s " ENDLESS " > job.sh && sbatch job.sh",
           flags);

  // The program is held until Slurm's warning has reached it, which spares the processor.
  await_turn(1);
  long writer = strtol(must_run("sed 's/.*\"pid\":\\([0-9]*\\).*/\\1/' run/writer.lock"), NULL, 10);
  kill((pid_t)writer, SIGSTOP);
  await_success("grep -E '^ShdPnd:.*[2367abef]..$' /proc/%ld/status", writer);
  kill((pid_t)writer, SIGCONT);
  await_turn(2);
  assert_contains(read_whole("net-1.log", NULL), "stopped by SIGUSR1");

  must_run("sbatch --partition urgent --cpus-per-task 4 --output /dev/null --wrap true");
  await_turn(3);
  assert_contains(read_whole("net-1.log", NULL), "DUE TO PREEMPTION");

  must_run("scancel 1");
  await_success("! squeue -h -t running,completing | grep .");
  cr_assert_str_eq(must_run("squeue -h -t all -j 1 -o %%T"), "CANCELLED\n");
  cr_assert_str_eq(must_run("grep -c '^stopped by' net-1.log"), "3\n");
  must_run("grep ^epoch net-1.log | awk -F'[ /]' '$2 != NR { exit 1 }'"); // each once, in order

  const char *epochs = "--epochs $(($(grep -c ^epoch net-1.log) + 2))";
  must_run("./net job slurm --out run %s %s | sbatch", flags, epochs);
  assert_completed("3");
  must_run("./net --out steady %s %s", flags, epochs);
  cr_assert(same_bytes("run/weights.safetensors", "steady/weights.safetensors"));
  cr_assert(same_bytes("run/history.csv", "steady/history.csv"));
}

Test(slurm, a_program_in_any_script_knows_the_limit) {
  must_run("sbatch --time 1 --mem 1G --output log --wrap 'sleep 40; ./net --threads 1 " ENDLESS
           " --batch-size 1 >/dev/null; echo status $?'");
  await_success("grep ^status log");
  assert_contains(read_whole("log", NULL), "stopped by the time limit");
  assert_contains(read_whole("log", NULL), "status 75");
}

Test(slurm, each_task_of_a_sweep_is_requeued_alone) {
  must_run("./net job slurm --cores 1 --sweep batch-size=300,100,150 --epochs 1 --time-limit 0 "
           "--time 00:10:00 --restart | sbatch");
  assert_completed("1");
  cr_assert_str_eq(must_run("grep -c '^stopped' net-1_?.log"),
                   "net-1_0.log:0\nnet-1_1.log:2\nnet-1_2.log:1\n");
  cr_assert_str_eq(must_run("ls runs/*/report.html | wc -l"), "3\n");
}

static void compile_with_mpi(void) {
  setenv("OMPI_MCA_pml", "ob1", 1);
  setenv("OMPI_MCA_btl", "self,vader", 1);
  setenv("OMPI_MCA_btl_vader_single_copy_mechanism", "none", 1);
  setenv("OMPI_MCA_oob_tcp_if_include", "lo", 1);
  // Shared memory is named after the job's number, which the other tests' clusters use too.
  setenv("OMPI_MCA_btl_vader_backing_directory", getenv("SANDBOX"), 1);
  setenv("TMPDIR", getenv("SANDBOX"), 1);
  must_run("TFCC_MPICC=mpicc.openmpi tfcc net.model --mpi --cpu native --gpu none -o shared");
}

Test(slurm, ranks_start_under_srun_and_stop_on_its_signal) {
  compile_with_mpi();
  must_run("./shared job slurm --ranks-per-node 2 --cores 1 --out run " ENDLESS " | sbatch");
  await_turn(1);
  must_run("scancel --batch --signal USR1 1");
  await_turn(2);
  assert_contains(read_whole("net-1.log", NULL), "2 ranks");
  assert_contains(read_whole("net-1.log", NULL), "stopped by SIGUSR1");
}

// The first rank is held until the signal has reached it, so the study cannot end before.
Test(slurm, a_study_on_ranks_goes_on_after_a_requeue) {
  compile_with_mpi();
  const char *study =
      "sweep lr=log:1e-4..1 --trials 400 --halving --folds 3 --batch-size 1 --epochs 90";
  must_run("./shared job slurm --ranks-per-node 2 --cores 1 %s --out study | sbatch", study);
  await_success("grep ^trial net-1.log");
  long writer =
      strtol(must_run("sed 's/.*\"pid\":\\([0-9]*\\).*/\\1/' study/writer.lock"), NULL, 10);
  kill((pid_t)writer, SIGSTOP);
  must_run("scancel --batch --signal USR1 1");
  await_success("grep -E '^ShdPnd:.*[2367abef]..$' /proc/%ld/status", writer);
  kill((pid_t)writer, SIGCONT);
  assert_completed("1");
  assert_contains(read_whole("net-1.log", NULL), "stopped by SIGUSR1");
  assert_contains(read_whole("net-1.log", NULL), "resuming the study");
  cr_assert_str_eq(must_run("grep -c '^trial [0-9]' net-1.log"), "400\n", "each is trained once");
  must_run("./shared %s --out steady", study);
  must_run("diff -r -x run.json -x report.html -x '*.bin' steady study");
}

// The model is wide, so that a kill would come before its checkpoint is written.
Test(slurm, cancelled_ranks_save) {
  write_text("net.model", "model net(x: f32[1]) { dense(dense(dense(x, 4000), 4000), 1) }\n"
                          "train {\n  loss = mse\n  optimizer = adam(learning_rate = 1e-6)\n}\n");
  compile_with_mpi();
  must_run("(echo x,y; seq -f 0.%%g,1 100000; echo 1,2) > t.csv\n"
           "./shared job slurm --ranks-per-node 2 --cores 1 --data t.csv --batch-size 2 --out run "
           "| sbatch");
  await_success("grep ^training net-1.log");
  must_run("scancel 1");
  await_success("! squeue -h -t running,completing | grep .");
  assert_contains(read_whole("net-1.log", NULL), "and saved");
  cr_assert(path_exists("run/checkpoint.safetensors"));
  cr_assert_str_eq(must_run("squeue -h -t all -j 1 -o %%T"), "CANCELLED\n");
}

Test(slurm, an_interactive_shell_runs_programs_and_submits_jobs) {
  compile_with_mpi();
  write_text("typed.sh",
             "[ $SLURM_PROCID = 0 ] || exit 0\n"
             "./net --out typed\n"
             "./shared --out typed_mpi\n"
             "srun --overlap -n 2 timeout 600 ./net --out tasks 2>tasks.log\n"
             "srun --overlap --mpi=pmix -n 2 ./shared --out ranks 2>ranks.log\n"
             "export SLURM_MEM_PER_CPU=100 SLURM_MPI_TYPE=none\n"
             "./net job slurm --cores 1 --out job | sbatch\n"
             "./shared job slurm --cores 1 --out job_mpi | sbatch\n"
             "./shared job slurm --cores 1 --ranks-per-node 3 --out job_ranks | sbatch\n"
             "sbatch --mem 1G --output own.log --wrap 'exec ./net --out own_script'\n");
  // `script` supplies the terminal.
  const char *screen = must_run(
      "script -qec 'srun -n 2 --mem 2G --mpi=pmi2 --pty bash --norc -i typed.sh' /dev/null");
  assert_completed("2,3,4,5");
  const char *runs[] = {"typed", "typed_mpi", "ranks", "job", "job_mpi", "job_ranks", "own_script"};
  for (size_t i = 0; i < sizeof runs / sizeof *runs; i++)
    cr_assert(path_exists(formatted("%s/report.html", runs[i])), "%s:\n%s", runs[i], screen);
  assert_contains(read_whole("tasks.log", NULL), "started as 2 tasks");
  cr_assert_not(path_exists("tasks"));
  assert_contains(read_whole("ranks.log", NULL), "2 ranks");
  assert_contains(read_whole("net-4.log", NULL), "3 ranks");
}

// Training across ranks, with both of the MPIs that clusters have.
#include "tests/programs/procedure.h"
#include "tests/programs/small_network.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <stdlib.h>
#include <string.h>

#define OPEN_MPI "timeout 300 mpirun.openmpi --oversubscribe --bind-to none"
#define MPICH "timeout 300 mpirun.mpich -hosts 127.0.0.1 -launcher fork"

TestSuite(mpi, IN_SANDBOX);

static void set_up_ranks(void) {
  need_tool("mpirun.openmpi");
  need_tool("mpirun.mpich");
  const char *const environment[][2] = {
      {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
      // Shared memory alone, in ways that containers allow.
      {"OMPI_MCA_pml", "ob1"},
      {"OMPI_MCA_btl", "self,vader"},
      {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
      {"OMPI_MCA_oob_tcp_if_include", "lo"},
      {"OMPI_MCA_plm", "isolated"},
      {"UCX_TLS", "self,posix"},
      {"HWLOC_COMPONENTS", "-gl,-opencl"},
      {"ASAN_OPTIONS", "detect_leaks=0"}, // both libraries keep memory at exit
      {"TMPDIR", getenv("SANDBOX")}};
  for (size_t i = 0; i < sizeof environment / sizeof *environment; i++)
    setenv(environment[i][0], environment[i][1], 1);
}

static void compile_with(const char *wrapper) {
  set_up_ranks();
  write_sample_images(SMALL_ROWS, 9, 3, 5);
  write_text("net.model", SMALL_NETWORK);
  must_run("TFCC_MPICC=%s tfcc net.model --mpi --cpu native --gpu none", wrapper);
}

static void assert_agrees(const char *alone, const char *log, const char *run) {
  cr_assert_float_eq(event_number(log, "epoch", -1, "loss"),
                     event_number(alone, "epoch", -1, "loss"), 1e-5);
  cr_assert_lt(
      weights_distance("run1/weights.safetensors", formatted("%s/weights.safetensors", run)), 1e-5);
}

// The last batch leaves all ranks but one without rows.
static void assert_ranks_agree(const char *launcher) {
  const char *alone = must_run("%s -n 1 ./net --json --out run1", launcher);
  for (int ranks = 2; ranks <= 3; ranks++) {
    const char *log = must_run("%s -n %d ./net --json --out run%d", launcher, ranks, ranks);
    cr_assert_eq(event_number(log, "start", -1, "ranks"), ranks);
    cr_assert_eq(event_number(log, "epoch", 1, "epoch"), 2, "rank 0 alone logs:\n%s", log);
    assert_agrees(alone, log, formatted("run%d", ranks));
  }
  must_run("%s -n 3 ./net --epochs 1 --out resumed", launcher);
  const char *log = must_run("%s -n 2 ./net --json --out resumed", launcher);
  cr_assert_eq(event_number(log, "epoch", 0, "epoch"), 2);
  assert_agrees(alone, log, "resumed");
}

// From four ranks on the sums use two buffers, and one of 64 KiB takes another algorithm.
static void assert_four_ranks_repeat_their_bits(const char *wrapper, const char *launcher) {
  write_text("wide.model", "model wide(x: f32[1]) { dense(dense(dense(x, 160, activation = tanh), "
                           "160, activation = tanh), 1) }\n"
                           "train {\n  loss = mse\n  optimizer = sgd(learning_rate = 0.01)\n"
                           "  data = \"wide.csv\"\n  epochs = 2\n}\n");
  write_text("wide.csv", "x,y\n1,2\n2,1\n-1,0\n0.5,1\n-2,3\n");
  must_run("TFCC_MPICC=%s tfcc wide.model --mpi --cpu native --gpu none", wrapper);
  must_run("%s -n 1 ./wide --out one && %s -n 4 ./wide --out four", launcher, launcher);
  cr_assert_lt(weights_distance("one/weights.safetensors", "four/weights.safetensors"), 1e-5);
  must_run("for n in 1 2; do %s -n 4 ./wide --epochs $n --out again || exit; done", launcher);
  cr_assert(same_bytes("four/weights.safetensors", "again/weights.safetensors"));
}

// A study changes its ranks on the way, and the first job stops within its trials.
static void assert_ranks_sweep_alike(const char *launcher) {
  const char *study = "./net sweep seed=0..999 --trials 25 --halving --folds 2 --epochs 3";
  must_run("%s --out study1", study);
  run_command("%s -n 3 %s --time-limit 0 --out study2", launcher, study);
  cr_assert(path_exists("study2/checkpoints/rank-2.bin"));
  must_run("%s -n 2 %s --out study2", launcher, study);
  must_run("diff -r -x run.json -x report.html -x '*.bin' study1 study2");
  cr_assert_str_eq(must_run("ls study2/checkpoints"), "rank-0.bin\n");
}

static void assert_ends_with(Outcome outcome, const char *message) {
  enum { TIMED_OUT = 124 };
  cr_assert(outcome.status != 0 && outcome.status != TIMED_OUT, "exited with %d:\n%s",
            outcome.status, outcome.err);
  assert_contains(formatted("%s%s", outcome.out, outcome.err), message);
}

static void assert_pbs_script_runs(const char *mpiexec) {
  write_text("bin/mpiexec", formatted("#!/bin/sh\nexec %s \"$@\"\n", mpiexec));
  must_run("chmod +x bin/mpiexec && printf 'localhost\\nlocalhost\\n' > nodes\n"
           "./net job pbs --ranks-per-node 2 --cores 1 --out pbs > job.sh");
  Outcome job = run_command(
      "PATH=$PWD/bin:$PATH PBS_O_WORKDIR=$PWD PBS_JOBID=7.server PBS_NODEFILE=$PWD/nodes "
      "timeout 300 bash job.sh");
  cr_assert_eq(job.status, 0, "%s", read_whole("net-7.log", NULL));
  cr_assert(same_bytes("run2/weights.safetensors", "pbs/weights.safetensors"));
}

// Rank 1 gets the signal once there is a checkpoint.
static Outcome signal_a_rank(const char *launcher, const char *signal) {
  write_text("rank.sh", "echo $$ > pid${OMPI_COMM_WORLD_RANK:-$PMI_RANK}\n"
                        "exec ./net --epochs 1000000 --out long\n");
  return run_command(
      "rm -rf long; %s -n 2 sh rank.sh & job=$!\n"
      "while kill -0 $job && ! [ -e long/checkpoint.safetensors ]; do sleep 0.1; done\n"
      "kill -%s $(cat pid1); wait $job",
      launcher, signal);
}

Test(mpi, open_mpi) {
  compile_with("mpicc.openmpi");
  assert_ranks_agree(OPEN_MPI);
  assert_four_ranks_repeat_their_bits("mpicc.openmpi", OPEN_MPI);
  assert_pbs_script_runs("mpiexec.openmpi");
  assert_ranks_sweep_alike(OPEN_MPI);
  assert_ends_with(run_command(OPEN_MPI " -n 2 ./net --data none.npz"), "none.npz");
  assert_ends_with(signal_a_rank(OPEN_MPI, "KILL"), "rank 1");
}

Test(mpi, mpich) {
  compile_with("mpicc.mpich");
  assert_ranks_agree(MPICH);
  assert_four_ranks_repeat_their_bits("mpicc.mpich", MPICH);
  assert_pbs_script_runs("mpiexec.mpich");
  assert_ranks_sweep_alike(MPICH);
  assert_ends_with(run_command(OPEN_MPI " -n 2 ./net"), "the launcher does not match");
  cr_assert_not(path_exists("runs"));
  cr_assert_eq(signal_a_rank(MPICH, "USR1").status, 75, "a signal to any rank saves the run");
  setenv("TFCC_RANK_TIMEOUT", "8", 1);
  assert_ends_with(signal_a_rank(MPICH, "STOP"), "another rank has not answered");
}

Test(mpi, several_tasks_without_it_are_refused) {
  need_tool("mpirun.mpich");
  write_sample_images(SMALL_ROWS, 9, 3, 5);
  compile_model("net", SMALL_NETWORK);
  assert_ends_with(run_command(MPICH " -n 2 ./net"), "compiled without --mpi");
  cr_assert_not(path_exists("runs"));
}

Test(mpi, sums_in_f64) {
  compile_with("mpicc.mpich");
  must_run("TFCC_MPICC=mpicc.mpich tfcc net.model --mpi --cpu native --gpu none --precision f64");
  must_run(MPICH " -n 1 ./net --out one && " MPICH " -n 2 ./net --out two");
  cr_assert_lt(weights_distance("one/weights.safetensors", "two/weights.safetensors"), 1e-12);
}

Test(mpi, a_whole_procedure) {
  set_up_ranks();
  write_sample_images(PROCEDURE_ROWS, 4, 1, 3);
  write_text("net.model", PROCEDURE);
  must_run("TFCC_MPICC=mpicc.mpich tfcc net.model --mpi --cpu native --gpu none");
  must_run(MPICH " -n 1 ./net --out one && " MPICH " -n 2 ./net --out two");
  cr_assert_lt(weights_distance("one/weights.safetensors", "two/weights.safetensors"), 1e-4);
  must_run("for n in 0 1; do " MPICH " -n 2 ./net --epochs full=$n --out again || exit; done");
  cr_assert(same_bytes("two/weights.safetensors", "again/weights.safetensors"));
}

// Scripts for programs with GPU code and MPI, of which `job` needs only the tables.
#include "runtime/program.h"
#include "runtime/ranks/transport.h"
#include "tests/support/sandbox.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(job_resources, IN_SANDBOX);

static const TfccTraining TRAINING = {.prefix = "", .data = "x.npy", .epochs = 1, .batch_size = 8};
static const TfccProgram program = {.name = "_net",
                                    .columns = &(const TfccColumn){.tensor.name = "x"},
                                    .column_count = 1,
                                    .stages = &TRAINING,
                                    .stage_count = 1,
                                    .training = &TRAINING,
                                    .gpus = &(const TfccTarget){0},
                                    .gpu_count = 1,
                                    .transport = &(const TfccTransport){.srun_plugin = "pmix"}};

// The script, or the error.
static const char *job(int status, const char *flags) {
  char *words[32] = {0}, *rest = formatted("./net job %s --cores 2 --memory 1G", flags);
  int count = 0;
  while (rest) words[count++] = strsep(&rest, " ");
  unsetenv("TFCC_DATA");
  FILE *stream = status == 0 ? stdout : stderr;
  cr_assert(freopen("output", "w", stream));
  cr_assert_eq(tfcc_main(&program, count, words), status, "%s", flags);
  fflush(stream);
  return read_whole("output", NULL);
}

Test(job_resources, gpus_of_one_node_share_a_process) {
  const char *slice = job(0, "slurm --gres gpu:1g.10gb:1");
  assert_contains(slice, "--job-name=job_net\n");
  assert_contains(slice, "--gres=gpu:1g.10gb:1\n");
  assert_contains(slice, "\n./net train --device gpu &");
  assert_contains(job(0, "slurm --gres gpu:1g.10gb"), "\n./net train --device gpu &");
  assert_contains(job(0, "slurm --gres tmp:10,gpu:a100:4"),
                  "\n./net train --device gpu --gpus 4 &");
  assert_contains(job(0, "slurm --device gpu"), "--gres=gpu:1\n");
  assert_contains(job(0, "pbs --gpus 2"), ":ncpus=2:mpiprocs=1:ompthreads=2:mem=1024mb:ngpus=2\n");
  assert_contains(job(2, "slurm --gpus all"), "how many");
}

Test(job_resources, on_several_nodes_each_gpu_has_a_rank) {
  const char *slurm = job(0, "slurm --nodes 3 --gpus 4");
  assert_contains(slurm, "--nodes=3\n#SBATCH --ntasks-per-node=4\n");
  assert_contains(slurm, "${SLURM_MPI_TYPE:-pmix}");
  assert_contains(slurm, " srun --cpus-per-task=2 ./net train --device gpu --checkpoint-every 60 ");
  const char *pbs = job(0, "pbs --nodes 3 --gpus 4");
  assert_contains(
      pbs, "select=3:ncpus=8:mpiprocs=4:ompthreads=2:mem=1024mb:ngpus=4\n#PBS -l place=scatter");
  assert_contains(pbs, "\nmpiexec -n 12 \"${flags[@]}\" env LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH\" "
                       "./net train --device gpu --checkpoint-every 60 --time-limit");
  assert_contains(job(2, "slurm --nodes 2 --gpus 4 --ranks-per-node 2"), "must be 4");
}

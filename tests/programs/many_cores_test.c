// Plans for large nodes, by their counts, and real runs with as many threads.
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <stdlib.h>

TestSuite(many_cores, IN_SANDBOX);

static void write_waves(const char *path, int rows, int cells, double scale) {
  float *values = scratch_memory((size_t)rows * (size_t)cells * sizeof *values);
  for (int i = 0; i < rows * cells; i++) values[i] = (float)floor(scale * fabs(sin(i * 0.37)));
  write_npy_file(path, "<f4", formatted("(%d, %d)", rows, cells), values,
                 (int64_t)rows * cells * (int64_t)sizeof *values);
}

static double planned(const char *name, int threads, const char *member) {
  return event_number(must_run("./%s plan --threads %d --json", name, threads), "plan", 0, member);
}

// The data has a whole batch and a short one.
static void check_example(const char *name, const char *data, double parallelism_at_128) {
  must_run("tfcc \"$MODELS/%s.model\" --cpu native --gpu none", name);
  for (int threads = 8; threads <= 128; threads *= 4)
    cr_expect_leq(planned(name, threads, "barriers"), 300, "%s at %d", name, threads);
  cr_expect_eq(planned(name, 1, "parallelism"), 1);
  cr_expect_geq(planned(name, 32, "parallelism"), 24);
  cr_expect_leq(planned(name, 32, "parallelism"), 32);
  cr_expect_geq(planned(name, 128, "parallelism"), parallelism_at_128);

  const int counts[] = {1, 2, 7, 32, 128};
  for (int i = 0; i < 5; i++) {
    must_run("TFCC_EXACT_THREADS=1 ./%s --data %s --epochs 1 --validation-split 0 --threads %d "
             "--out run%d",
             name, data, counts[i], i);
    cr_expect_eq(
        weights_distance("run0/weights.safetensors", formatted("run%d/weights.safetensors", i)), 0,
        "%s at %d", name, counts[i]);
  }
}

Test(many_cores, cifar10) {
  write_sample_images(256 + 37, 32, 3, 10);
  write_waves("x.npy", 256 + 37, 32 * 32 * 3, 255);
  check_example("cifar10", "x.npy,y.npy", 64);
}

Test(many_cores, resnet20) {
  write_sample_images(128 + 13, 32, 3, 10);
  write_waves("x.npy", 128 + 13, 32 * 32 * 3, 255);
  check_example("resnet20", "x.npy,y.npy", 64);
}

Test(many_cores, unet) {
  write_waves("x.npy", 16 + 3, 64 * 64, 5);
  check_example("unet", "x.npy,x.npy", 64);
}

Test(many_cores, gpt) {
  write_waves("x.npy", 16 + 7, 65, 255);
  check_example("gpt", "x.npy", 64);
}

Test(many_cores, forecaster) {
  write_waves("x.npy", 64 + 23, 96 * 8, 9);
  write_waves("y.npy", 64 + 23, 12, 9);
  write_text("forecaster.model", must_run("grep -v early_stopping \"$MODELS/forecaster.model\""));
  setenv("MODELS", ".", true);
  check_example("forecaster", "x.npy,y.npy", 24);
}

static const char MIXED[] =
    "model net(x: f32[24, 16]) {\n"
    "  x |> conv1d(64, 3) |> batch_normalization() |> lstm(64) |> dense(3)\n"
    "}\n"
    "train {\n  loss = mse\n  optimizer = adam()\n  batch_size = 48\n}\n";

Test(many_cores, plan_counts_the_barriers_of_a_real_step) {
  compile_model("net", MIXED);
  const int counts[] = {1, 2, 3, 8, 9, 32, 75, 128};
  for (int i = 0; i < 8; i++) {
    const char *lines =
        must_run("TFCC_EXACT_THREADS=1 ./net bench --runs 1 --threads %d --json", counts[i]);
    double real = event_number(lines, "bench", 0, "barriers");
    cr_expect_eq(planned("net", counts[i], "barriers"), real, "at %d", counts[i]);
    cr_expect_eq(real > 0, counts[i] > 1);
  }
}

Test(many_cores, a_job_asks_for_what_its_plan_can_use) {
  compile_model("tiny", "model tiny(x: f32[4]) { dense(x, 1) }\n"
                        "train {\n  data = \"t.csv\"\n  loss = mse\n  optimizer = sgd()\n}\n");
  assert_contains(must_run("./tiny job slurm --memory 1G"), "--cpus-per-task=1\n");
  Outcome many = run_command("./tiny job slurm --memory 1G --cores 64");
  assert_contains(many.out, "--cpus-per-task=64\n");
  assert_contains(many.err, "can use about 1 core, far fewer than the 64");
  must_run("tfcc \"$MODELS/cifar10.model\" --cpu native --gpu none");
  cr_expect_str_empty(run_command("./cifar10 job slurm --memory 1G --cores 64").err);
}

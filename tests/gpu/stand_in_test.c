// The stand-in must notice faults. Each test spoils one line of a program's CUDA source.
#include "tests/gpu/setting.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

TestSuite(stand_in, ON_GPU);

enum { FAULT = 70 };

// The stand-in takes the source from the cache. Both texts are equally long.
static Outcome run_spoiled(const char *command, const char *before, const char *after) {
  cr_assert_eq(strlen(before), strlen(after));
  must_run("rm -rf $TFCC_CACHE && cp -r whole $TFCC_CACHE");
  glob_t files;
  cr_assert_eq(glob(formatted("%s/*", getenv("TFCC_CACHE")), 0, NULL, &files), 0);
  int spoiled = 0;
  for (size_t i = 0; i < files.gl_pathc; i++) {
    size_t size = 0;
    char *bytes = read_whole(files.gl_pathv[i], &size);
    char *place = memmem(bytes, size, before, strlen(before));
    if (!place) continue; // the CPU's code
    spoiled++;
    for (size_t k = 0; after[k]; k++) place[k] = after[k];
    write_bytes(files.gl_pathv[i], bytes, size);
  }
  globfree(&files);
  cr_assert_gt(spoiled, 0, "the source has no '%s'", before);
  return run_command("./product %s --device gpu", command);
}

static void compile_product(const char *disabled) {
  write_text("product.model",
             "model product() { random_normal([10, 400]) |> dense(12, use_bias = false) }\n");
  must_run("tfcc product.model --cpu native --gpu sm_90 --disable gpu-chains,%s && cp -r "
           "$TFCC_CACHE whole",
           disabled);
  must_run("./product --device gpu");
}

Test(stand_in, catches_faults_in_a_pipeline) {
  compile_product("gpu-direct,gpu-split");
  assert_failure(run_spoiled("", ">();\n    __syncthreads();", ">();\n                    "), FAULT,
                 "of shared memory");
  assert_failure(run_spoiled("", "    wait_for_copies<", "  //wait_for_copies<"), FAULT,
                 "before the wait for its copy");
}

Test(stand_in, catches_a_missing_fence) {
  compile_product("gpu-direct");
  assert_failure(
      run_spoiled("", "    __threadfence();\n    is_last", "                    \n    is_last"),
      FAULT, "races with another thread");
  assert_failure(run_spoiled("", "    __threadfence();\n  }", "                    \n  }"), FAULT,
                 "races with another thread");
}

Test(stand_in, catches_a_launch_that_does_not_wait_for_its_turn) {
  setenv("STAND_IN_GPUS", "90", 1);
  compile_product("gpu-direct");
  assert_failure(run_spoiled("bench --runs 1", "  if (has_its_turn(rows) && block",
                             "  if (                      block"),
                 FAULT, "before the wait for the launch ahead");
}

static long count_conflicts(const char *formula, int terms, const char *flags) {
  write_text(
      "product.model",
      formatted("model product() { einsum(\"%s->mn\", random_normal(%s), random_normal(%s)) }\n",
                formula, formatted(formula[0] == 'k' ? "[%d, 64]" : "[64, %d]", terms),
                formatted(formula[3] == 'k' ? "[%d, 64]" : "[64, %d]", terms)));
  return strtol(must_run("tfcc product.model --cpu native --disable "
                         "gpu-direct,gpu-split,gpu-chains %s && rm -f log && "
                         "STAND_IN_BANKS=1 STAND_IN_LOG=log ./product --device gpu >result && "
                         "awk '/^conflicts/ { n += $2 } END { print n }' log",
                         flags),
                NULL, 10);
}

// The tile of results has a few, but those do not grow with the sum.
Test(stand_in, finds_no_bank_conflicts_in_main_loops) {
  const char *formula = "mk,kn";
  for (int i = 0; i < 2; i++) {
    setenv("STAND_IN_GPUS", i ? "90" : "70", 1);
    const char *flags = i ? "--gpu sm_90 --precision tf32" : "--gpu sm_70";
    cr_assert_eq(count_conflicts(formula, 256, flags), count_conflicts(formula, 512, flags), "%s",
                 flags);
  }
}

Test(stand_in, catches_wrong_indices_and_divergence) {
  compile_product("gpu-joining");
  assert_failure(run_spoiled("", "if (place < 30)", "if (place < 31)"), FAULT, "out of bounds");
  assert_failure(run_spoiled("", "[4 * thread], sum", "[4*thread+1], sum"), FAULT, "misaligned");
  assert_failure(run_spoiled("", "< 30) {\n    #pragma unroll 1", "< 30) {\n    __syncthreads();"),
                 FAULT, "divergent barrier");
  assert_failure(run_spoiled("", "&& sharer == 0", "&& sharer <= 1"), FAULT,
                 "races with another thread");
  assert_failure(run_spoiled("", "if (place < 4000)", "if (place < 3999)"), FAULT,
                 "nothing has set");
}

Test(stand_in, compare_catches_a_wrong_result) {
  compile_product("gpu-joining");
  assert_failure(run_spoiled("compare --runs 1", "sum = sum + v", "sum = sum - v"), 1,
                 "dense.forward is off by");
}

// What can be held against NVIDIA's own software without a GPU.
#include "codegen/gpu/cuda/toolkit.h"
#include "tests/gpu/setting.h"

#include <stdlib.h>
#include <string.h>

TestSuite(toolkit, ON_GPU);

Test(toolkit, prototypes_match_the_real_headers) {
  const char *home = getenv("CUDA_HOME") ? getenv("CUDA_HOME") : "/usr/local/cuda";
  if (!path_exists(formatted("%s/include/cublasLt.h", home)))
    cr_skip_test("no CUDA headers in %s", home);
  must_run(
      "cc -fsyntax-only -Werror -I '%s' -isystem '%s/include' '%s/tests/gpu/fixtures/prototypes.c'",
      SOURCE_FOLDER, home, SOURCE_FOLDER);
}

Test(toolkit, nvrtc_is_found_where_clusters_keep_it) {
  static const char *const PLACES[][2] = {
      {"CUDA_HOME", "lib64"},
      {"CONDA_PREFIX", "lib"},
      {"LD_LIBRARY_PATH", "."},
      {"VIRTUAL_ENV", "lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib"}};
  Arena *arena = arena_create();
  unsetenv("TFCC_NVRTC");
  for (int i = 0; i < COUNT_OF(PLACES); i++) unsetenv(PLACES[i][0]);
  write_text("newer/lib64/libnvrtc.so.13", "");
  setenv("CUDA_PATH", formatted("%s/newer", getenv("SANDBOX")), 1);
  for (int i = 0; i < COUNT_OF(PLACES); i++) {
    const char *root = formatted("%s/root[%d]", getenv("SANDBOX"), i);
    write_text(formatted("%s/%s/libnvrtc.so.12", root, PLACES[i][1]), "");
    setenv(PLACES[i][0], root, 1);
    PathList found = toolkit_find_nvrtc(arena);
    cr_assert(found.count >= 2, "in %s", PLACES[i][0]);
    assert_contains(found.items[0], root);
    unsetenv(PLACES[i][0]);
  }
  arena_destroy(arena);
}

// scripts/checks/spills.sh takes every model through every architecture.
static void check_release(const char *library, const char *oldest) {
  Arena *arena = arena_create();
  unsetenv("TFCC_NVRTC");
  setenv("CUDA_PATH", SOURCE_FOLDER "/.deps/nvrtc", 1);
  PathList found = toolkit_find_nvrtc(arena);
  for (int i = found.count - 1; i >= 0; i--)
    if (strstr(found.items[i], library)) setenv("TFCC_NVRTC", found.items[i], 1);
  arena_destroy(arena);
  if (!getenv("TFCC_NVRTC")) cr_skip_test("there is no %s", library);

  write_text(
      "net.model",
      "model net() { random_normal([3, 20, 8]) |> conv1d(16, 3, activation = gelu) |> sum() }\n");
  const char *compile = "tfcc net.model --disable gpu-direct,gpu-chains --cpu native";
  must_run("%s --gpu sm_%s,sm_90", compile, oldest);
  double expected = strtod(must_run("./net --device cpu"), NULL);
  cr_assert_float_eq(strtod(must_run("STAND_IN_GPUS=%s ./net --device gpu", oldest), NULL),
                     expected, 1e-2);
  cr_assert_float_eq(strtod(must_run("STAND_IN_GPUS=120 ./net --device gpu"), NULL), expected,
                     1e-2);
  const char *ptx = must_run("%s --gpu sm_90 --emit ptx", compile);
  assert_contains(ptx, "mma.sync");
  assert_contains(ptx, "cp.async");
  assert_contains(ptx, "ldmatrix");
  assert_contains(ptx, "ld.global.nc.v4");
  assert_contains(ptx, " 0 bytes spill stores");
}

Test(toolkit, nvrtc_12) {
  check_release("libnvrtc.so.12", "60");
}

Test(toolkit, nvrtc_13) {
  check_release("libnvrtc.so.13", "75");
  assert_failure(run_command("tfcc net.model --gpu sm_70"), 1, "needs NVRTC 12");
}

// CUDA does not survive a fork, so a library's handle has to say so.
#include "tests/gpu/setting.h"
#include "tests/support/sanitizer.h"

TestSuite(gpu_fork, ON_GPU);

Test(gpu_fork, the_child_gets_an_error_and_the_parent_goes_on) {
  write_text("m.model", "model net(x: f32[8]) { sum(x * x) }");
  must_run("tfcc m.model --library --cpu native --gpu sm_90 && " TFCC_BUILD_CC
           " -I. %s '" SOURCE_FOLDER
           "/tests/programs/library/fixtures/forks.c' libnet.a -pthread -ldl -lm -o forks",
           SANITIZER_FLAGS);
  assert_contains(must_run("./forks gpu"), "does not survive a fork");
}

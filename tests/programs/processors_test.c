// One program for a mixed cluster, on processors that qemu imitates.
#include "compiler/support/configuration.h"
#include "tests/programs/small_network.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

// qemu cannot give AddressSanitizer the terabytes of address space that it maps.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)

TestSuite(processors, IN_SANDBOX);

static void assert_agrees_with_native(const char *command, const char *code) {
  must_run("./net --out native");
  Outcome outcome = run_command("%s --out other", command);
  cr_assert_eq(outcome.status, 0, "%s", outcome.err);
  assert_contains(outcome.err, code);
  cr_assert_lt(weights_distance("native/weights.safetensors", "other/weights.safetensors"), 1e-5);
}

Test(processors, an_old_one_runs_the_default_program) {
  need_tool("qemu-x86_64");
  write_sample_images(SMALL_ROWS, 9, 3, 5);
  write_text("net.model", SMALL_NETWORK);
  must_run("tfcc net.model --gpu none");
  assert_agrees_with_native("qemu-x86_64 -cpu Nehalem ./net", "x86-64-v2");
  assert_failure(run_command("qemu-x86_64 -cpu core2duo ./net"), 1, "this processor lacks");
}

Test(processors, too_old_a_one_gets_a_message) {
  need_tool("qemu-x86_64");
  must_run("tfcc $MODELS/hello.model --cpu x86-64-v4,x86-64-v3 --gpu none");
  assert_failure(run_command("qemu-x86_64 -cpu Nehalem ./hello"), 1, "code for x86-64-v3 needs");
  cr_assert_str_eq(must_run("qemu-x86_64 -cpu Haswell ./hello"), "7\n");
}

Test(processors, aarch64) {
  write_sample_images(SMALL_ROWS, 9, 3, 5);
  compile_model("net", SMALL_NETWORK);
  Outcome built = run_command("tfcc net.model --cpu aarch64 --static -o arm");
  if (!TFCC_CROSS) {
    assert_failure(built, 1, "-DTFCC_CROSS=ON");
    return;
  }
  cr_assert_eq(built.status, 0, "%s", built.err);
  need_tool("qemu-aarch64");
  assert_agrees_with_native("TFCC_EXACT_THREADS=1 qemu-aarch64 ./arm --threads 3", "aarch64");

  must_run("tfcc net.model --precision f64 --cpu native --gpu none && ./net --out native64");
  must_run("tfcc net.model --precision f64 --cpu aarch64 --static -o arm");
  must_run("qemu-aarch64 ./arm --out arm64");
  cr_assert_lt(weights_distance("native64/weights.safetensors", "arm64/weights.safetensors"),
               1e-12);
}

#endif

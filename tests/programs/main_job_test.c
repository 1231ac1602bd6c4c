// From a model file to a program that trains, as a user meets it.
#include "compiler/support/configuration.h"
#include "tests/programs/small_network.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <string.h>

#define QUICKLY " --cpu native --gpu none"

TestSuite(main_job, IN_SANDBOX);

Test(main_job, hello_runs_alone_and_needs_only_the_c_library) {
  must_run("tfcc $MODELS/hello.model && mkdir elsewhere && mv hello elsewhere/other");
  cr_assert_str_eq(must_run("cd elsewhere && env -i ./other"), "7\n");
#ifndef __SANITIZE_ADDRESS__
  const char *foreign = "grep -vE '^\\s*(linux-vdso|/.*/ld-linux|lib(c|m|dl|pthread)\\.so)'";
  cr_assert_str_empty(must_run("ldd elsewhere/other > libraries && ! %s libraries", foreign));
#endif
}

#ifndef __SANITIZE_ADDRESS__ // whose runtime only a C compiler can link
Test(main_job, only_static_needs_a_tool_of_the_system) {
#define ALONE "PATH=/none '" TFCC_PATH "' $MODELS/hello.model" QUICKLY
  cr_assert_str_eq(must_run(ALONE " && ./hello"), "7\n");
  must_run(ALONE " --library && " ALONE " --host -o host.so && ls libhello.a libhello.so host.so");
  must_run("PATH=/none '" TFCC_PATH "' doctor");
  assert_failure(run_command(ALONE " --static"), 1, "--static needs a C compiler");
}
#endif

Test(main_job, a_c_compiler_that_is_named_links_everything) {
  write_text("spy", "#!/bin/sh\necho >> \"${0%/*}/calls\" && exec " TFCC_BUILD_CC " \"$@\"\n");
  cr_assert_str_eq(must_run("chmod +x spy && for product in --library '--host -o host.so' ''; do "
                            "TFCC_CC=./spy tfcc $MODELS/hello.model $product" QUICKLY " || exit; "
                            "done; ./hello && wc -l < calls"),
                   "7\n3\n");
}

Test(main_job, mnist_learns_and_its_weights_can_be_built_in) {
  write_named_samples(500);
  must_run("tfcc $MODELS/mnist.model -o mnist" QUICKLY);
  const char *log = must_run("./mnist --json --out run");
  cr_assert_gt(event_number(log, "epoch", 0, "loss"), 4 * event_number(log, "epoch", 4, "loss"));
  cr_assert_gt(event_number(log, "evaluate", 0, "accuracy"), 0.95);
  cr_assert_eq(event_number(log, "evaluate", 0, "rows"), 100);

  must_run("tfcc $MODELS/mnist.model --weights run/weights.safetensors -o trained" QUICKLY);
  must_run("./mnist predict --out run --to loaded.npy && mv run elsewhere");
  must_run("./trained predict --to built_in.npy");
  cr_assert(same_bytes("loaded.npy", "built_in.npy"));

  Outcome other =
      run_command("tfcc $MODELS/mnist512.model --weights elsewhere/weights.safetensors");
  assert_failure(other, 1, "dense/kernel, [784, 128] in the file, [784, 512] in the model");
  cr_assert_not(path_exists("mnist512"));
}

Test(main_job, weights_are_the_same_bytes_at_any_thread_count) {
  write_sample_images(SMALL_ROWS, 9, 3, 5);
  compile_model("net", SMALL_NETWORK);
  must_run("./net --threads 1 --out one");
  const int counts[] = {2, 3, 8};
  for (int i = 0; i < 3; i++) {
    // Left to itself, so small a model would keep to one thread.
    must_run("TFCC_EXACT_THREADS=1 ./net --threads %d --out run%d", counts[i], i);
    cr_assert(same_bytes("one/weights.safetensors", formatted("run%d/weights.safetensors", i)),
              "%d threads differ from one", counts[i]);
  }
}

#ifndef __SANITIZE_ADDRESS__ // which cannot be linked statically
Test(main_job, a_static_program_trains_alike) {
  write_sample_images(SMALL_ROWS, 9, 3, 5);
  compile_model("net", SMALL_NETWORK);
  Outcome built = run_command("tfcc net.model --static --cpu native -o static");
  cr_assert(built.status == 0 && !*built.err, "%s", built.err);
  cr_assert_neq(run_command("ldd static | grep '\\.so'").status, 0);
  must_run("./net --out one && ./static --out two");
  cr_assert(same_bytes("one/weights.safetensors", "two/weights.safetensors"));
  assert_failure(run_command("./static --device gpu"), 1, "GPU");
}
#endif

Test(main_job, each_stage_can_be_printed) {
  write_text("m.model", "model m(x: f32[19]) { dense(x, 33, activation = relu) }");
  const char *const stages[][2] = {{"ir", "contract"},    {"fused", "dense"},  {"kernel", "dense"},
                                   {"schedule", "K[19]"}, {"llvm", "define "}, {"asm", "ret"}};
  for (int i = 0; i < 6; i++)
    assert_contains(must_run("tfcc m.model --emit %s" QUICKLY, stages[i][0]), stages[i][1]);
  cr_assert_str_eq(must_run("ls"), "m.model\n");
  cr_assert_str_empty(must_run("tfcc m.model --emit ir -o m.ir"));
  cr_assert_str_eq(read_whole("m.ir", NULL), must_run("tfcc m.model --emit ir"));
}

Test(main_job, replaces_a_program_that_is_named_like_its_data) {
  write_text("mnist.model", "model mnist(x: f32[2]) { dense(x, 1) }\n"
                            "train { data = \"mnist\", loss = mse, optimizer = sgd }");
  must_run("tfcc mnist.model" QUICKLY " && tfcc mnist.model -o mnist" QUICKLY);
  write_text("mnist", "1,2,3\n");
  assert_failure(run_command("tfcc mnist.model -o mnist" QUICKLY), 1, "would overwrite mnist");
}

Test(main_job, a_failure_leaves_the_old_program_and_nothing_else) {
  must_run("mkdir tmp && echo old > m");
  write_text("m.model", "model m() { 1.0 }");
  write_text("bad.model", "model m() { 1.0 + }");
  const char *const failures[][2] = {
      {"tfcc bad.model -o m", "bad.model:1:"},
      {"tfcc none.model -o m", "none.model"},
      {"TFCC_CC=false tfcc m.model -o m", "could not build"},
      {"TFCC_CC=no-such-cc tfcc m.model -o m", "TFCC_CC names no-such-cc"},
      {"TFCC_MPICC=no-such-cc tfcc m.model -o m --mpi", "TFCC_MPICC names"},
      {"ulimit -f 64; tfcc m.model -o m", "File too large"},
      {"tfcc m.model -o m.model", "would overwrite m.model"},
      {"tfcc m.model -o tmp", "is a folder"},
      {"tfcc m.model -o no/m", "cannot write no/m"},
      {"tfcc m.model -o m --weights m.model", "m.model"},
      {"tfcc m.model", "would overwrite m, which tfcc did not make"}};
  for (size_t i = 0; i < sizeof failures / sizeof *failures; i++) {
    assert_failure(run_command("export TMPDIR=$PWD/tmp; %s" QUICKLY, failures[i][0]), 1,
                   failures[i][1]);
    cr_assert_str_eq(must_run("cat m; LC_ALL=C ls -A -I .cache . tmp | xargs"),
                     "old\n.: bad.model m m.model tmp tmp:\n", "after %s", failures[i][0]);
  }
}

Test(main_job, wrong_usage_exits_with_2) {
  write_text("m.model", "model m() { 1.0 }");
  const char *const mistakes[][2] = {{"", "name a model file"},
                                     {"m.model --wieghts w", "--weights"},
                                     {"m.model --emit c", "fused"},
                                     {"m.model --cpu pentium", "pentium"},
                                     {"m.model -D hidden", "NAME=VALUE"},
                                     {"m.model --mpi --static", "exclude each other"},
                                     {"chek m.model", "'chek' is no command"},
                                     {"doctor m.model", "no arguments"}};
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++)
    assert_failure(run_command("tfcc %s", mistakes[i][0]), 2, mistakes[i][1]);
}

Test(main_job, odd_file_names_stay_names) {
  write_text("a \"b\" $(c)/-x;\\n.model", "# \"quoted\" \\ ?\?/ */ %s \xc3\xa9\nmodel m() { 2.5 }");
  cr_assert_str_eq(must_run("cd a* && TMPDIR=$PWD tfcc" QUICKLY " -- -x* && './-x;\\n'"), "2.5\n");
}

Test(main_job, doctor_says_what_is_missing) {
  write_named_samples(5);
  const char *report = must_run("TFCC_NVRTC=none TFCC_MPICC=no-such-cc tfcc doctor");
  assert_contains(report, "ok      C compiler");
  assert_contains(report, "missing NVRTC");
  assert_contains(report, "missing MPI");
  assert_contains(report, "samples/cifar10");
  assert_failure(run_command("TFCC_CC=false tfcc doctor"), 1, "C compiler");
}

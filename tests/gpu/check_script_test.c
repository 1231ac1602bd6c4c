// The check.sh that goes to a real GPU, with a small model in place of the packed ones.
#include "tests/gpu/setting.h"

#include <stdlib.h>

TestSuite(check_script, ON_GPU);

static void pack(void) {
  write_text("mnist.model", "model mnist(image: u8[28, 28]) { image[0] / 255 |> dense(10) }\n"
                            "train { loss = sparse_categorical_crossentropy(from_logits = true)\n"
                            "optimizer = adam()\n batch_size = 8 }\n");
  must_run("mkdir models && tfcc mnist.model --cpu native --gpu sm_90 -o models/mnist && "
           "cp '" SOURCE_FOLDER "/scripts/checks/on_gpu.sh' check.sh");
  setenv("GPU_CHECK_MODELS", "mnist", 1);
  setenv("GPU_CHECK_SLOWDOWN", "10", 1);
}

Test(check_script, passes_on_a_sound_gpu) {
  pack();
  const char *verdicts = must_run("STAND_IN_LOG=$PWD/log ./check.sh nccl resume ptx conformance");
  assert_contains(verdicts, "passed     nccl");
  assert_contains(verdicts, "passed     resume");
  assert_contains(verdicts, "passed     ptx");
  assert_contains(verdicts, "NOT RUN    conformance");
  must_run("grep -q 'nccl sum' log && grep -q 'module compute_90' log && grep -q SIGTERM "
           "logs/resume.log");
}

Test(check_script, fails_on_a_broken_gpu_and_goes_on) {
  pack();
  Outcome broken = run_command("STAND_IN_FAILURE=20 ./check.sh nccl resume compare");
  cr_assert_eq(broken.status, 1);
  assert_contains(broken.out, "FAILED     nccl");
  assert_contains(broken.out, "FAILED     resume");
  assert_contains(broken.out, "FAILED     compare");
  assert_contains(broken.out, "CUDA error 719");
  assert_failure(run_command("./check.sh third"), 2, "first, second or one of");
}

Test(check_script, takes_the_verdict_of_each_sanitizer) {
  pack();
  write_text("bin/compute-sanitizer",
             "#!/bin/sh\n[ $2 != \"$FAULTY\" ] || exit 1\nshift 6\nexec \"$@\"\n");
  assert_contains(must_run("chmod +x bin/* && PATH=$PWD/bin:$PATH ./check.sh races"),
                  "passed     races");
  Outcome faulty = run_command("FAULTY=racecheck PATH=$PWD/bin:$PATH ./check.sh races");
  cr_assert_eq(faulty.status, 1);
  assert_contains(read_whole("logs/races.log", NULL), "mnist, tf32, racecheck: status 1");
}

Test(check_script, ends_a_stage_at_its_limit) {
  pack();
  must_run("sed -i 's/\\[nccl\\]=[0-9]*/[nccl]=1/' check.sh");
  Outcome stuck = run_command("GPU_CHECK_SLOWDOWN=1 STAND_IN_HANG=join ./check.sh nccl");
  cr_assert_eq(stuck.status, 1);
  assert_contains(stuck.out, "TIMED OUT  nccl");
}

// Studies on the stand-in.
#include "tests/gpu/setting.h"

#include <stdlib.h>

TestSuite(study, ON_GPU);

// Folds number the kinds differently, so no worker may keep another trial's codes on its GPU.
Test(study, trials_share_gpus_and_give_the_bits_of_runs_alone) {
  must_run("seq 12 | awk 'BEGIN { print \"x,kind,y\" } { print $1 / 9 \",k\" ($1 < 4 ? $1 : 9) "
           "\",\" $1 %% 3 }' > t.csv");
  write_text("net.model",
             "option lr = 0.1\n"
             "data(x: f32[1], kind: category(5), target: f32[1] from \"y\") {\n"
             "  v = concatenate([x, one_hot(kind, 5)])\n}\n"
             "model net(v: f32[6]) { dense(v, 1) }\n"
             "train {\n  data = \"t.csv\"\n  loss = mse\n  optimizer = sgd(learning_rate = lr)\n"
             "  epochs = 2\n}\n");
  must_run("tfcc net.model --cpu native");
  const char *study = "./net sweep lr=0.001,0.01,0.05,0.1 --folds 3";
  assert_failure(run_command("%s --out one", study), 0, "up to 4 runs at a time");
  assert_failure(run_command("STAND_IN_GPUS=80,80 %s --gpus 2 --out two", study), 0,
                 "up to 8 runs at a time");
  cr_assert(same_bytes("one/trials.csv", "two/trials.csv"));
  must_run("for fold in 1 2 3; do ./net --device gpu --lr $(awk -F, 'NR == 2 { print $2 }' "
           "one/trials.csv) "
           "--folds 3 --fold $fold --out $fold && cmp $fold/weights.* one/members/fold-$fold.* || "
           "exit; done");
  assert_failure(run_command("%s --gpus 3", study), 1, "--gpus 3 is more than the");
}

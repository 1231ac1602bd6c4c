// A fault gives one clear error, and leaves the last good state usable.
#include "tests/support/classifier.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

TestSuite(faults, WITH_CLASSIFIER);

static void assert_run_goes_on(void) {
  assert_failure(run_command("./net --out run --epochs 5"), 0, "the run in run ");
  must_run(
      "./net --out steady --epochs 5 && cmp run/weights.safetensors steady/weights.safetensors");
  cr_assert_str_eq(must_run("ls -A run"), must_run("ls -A steady"));
}

Test(faults, a_read_only_folder_is_found_before_the_data_is_read) {
  if (geteuid() == 0) cr_assert_eq(prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE), 0);
  must_run("./net --out run && chmod a-w run");
  assert_failure(run_command("./net --out run --epochs 5 --data none.npz"), 1,
                 "cannot write in run: Permission denied");
  assert_failure(run_command("./net --out run/deeper/still"), 1, "Permission denied");
  assert_failure(run_command("./net --out x.npy"), 1, "Not a directory");
  must_run("./net evaluate --out run && chmod u+w run");
  assert_run_goes_on();
}

Test(faults, a_file_size_limit) {
  must_run("./net --out run && cp run/checkpoint.safetensors good");
  Outcome outcome = run_command("ulimit -f 4; ./net --out run --epochs 5");
  assert_failure(outcome, 1, "checkpoint.safetensors: File too large");
  assert_contains(outcome.err, "the last good checkpoint is kept in run");
  cr_assert(same_bytes("run/checkpoint.safetensors", "good"));
  assert_run_goes_on();
}

Test(faults, no_space_for_the_history) {
  must_run("./net --out run && ln -sf /dev/full run/history.csv");
  assert_failure(run_command("./net --out run --epochs 5"), 1, "history.csv: No space left");
  must_run("rm run/history.csv");
  assert_run_goes_on();
}

Test(faults, closed_streams_harm_no_file) {
  must_run("./net --out run --checkpoint-every 0 <&- >&- 2>&-");
  assert_run_goes_on();
}

Test(faults, a_damaged_checkpoint_is_never_used) {
  must_run("./net --out run");
  size_t size = 0;
  char *good = read_whole("run/checkpoint.safetensors", &size);
  for (size_t place = 0; place < size; place += size / 23) {
    write_bytes("run/checkpoint.safetensors", good, place);
    assert_failure(run_command("./net --out run --epochs 5"), 1, "run/checkpoint.safetensors");
    good[place] ^= 1;
    write_bytes("run/checkpoint.safetensors", good, size);
    assert_failure(run_command("./net --out run --epochs 5"), 1,
                   "--weights run/weights.safetensors");
    good[place] ^= 1;
  }
  must_run("./net evaluate --out run");
  write_bytes("run/checkpoint.safetensors", good, size);
  assert_run_goes_on();
}

Test(faults, a_diverging_loss_keeps_the_last_good_epoch) {
  compile_model("wild", "model wild(image: f32[4, 4, 1]) { image |> flatten() |> dense(1) }\n"
                        "train {\n data = \"x.npy,y.npy\"\n loss = mse\n epochs = 4\n"
                        " optimizer = sgd(learning_rate = where(epoch < 2, 0.01, 1e30))\n}\n");
  Outcome outcome = run_command("./wild --out run");
  assert_failure(outcome, 1, "the loss is not finite in epoch 3");
  assert_contains(outcome.err, "the last good checkpoint is kept in run");
  assert_contains(read_whole("run/run.json", NULL), "\"status\": \"failed\"");
  must_run(
      "./wild --out steady --epochs 2 && cmp run/weights.safetensors steady/weights.safetensors");
  assert_failure(run_command("./wild --out run --epochs 2"), 0, "finished");
}

Test(faults, only_a_rate_that_has_moved_the_weights_is_blamed) {
  write_text("first.csv", "x,y\n1e30,2\n1,3\n");
  write_text("second.csv", "x,y\n1,2\n1e30,3\n");
  compile_model("line", "option lr = 0.1\nmodel line(x: f32[1]) { dense(x, 1) }\n"
                        "train {\n loss = mse\n batch_size = 1\n shuffle = false\n"
                        " optimizer = sgd(learning_rate = lr)\n}\n");
  assert_failure(run_command("./line --data first.csv"), 1, "look for huge data");
  assert_failure(run_command("./line --data second.csv --lr 0"), 1, "look for huge data");
  assert_failure(run_command("./line --data second.csv"), 1, "a lower learning rate");
}

// A mock of the system's limit would prove less, but a sanitizer cannot start under a real one.
#ifndef __SANITIZE_ADDRESS__
Test(faults, too_large_a_batch_is_refused_with_one_that_fits) {
  write_sample_images(4000, 4, 1, CLASSIFIER_CLASSES);
  compile_model(
      "wide",
      "model wide(image: f32[4, 4, 1]) {\n"
      "  image |> flatten() |> dense(20000) |> batch_normalization() |> dense(1)\n}\n"
      "train {\n data = \"x.npy,y.npy\"\n loss = mse\n optimizer = sgd(learning_rate = 1e-5)\n}\n");
  Outcome outcome = run_command("ulimit -d 200000; ./wide --batch-size 4000");
  assert_failure(outcome, 1, "iB, but the job has 195 MiB");
  cr_assert_not(path_exists("runs"));
  const char *advice = strstr(outcome.err, "to --batch-size ");
  cr_assert(advice && strtol(advice + strlen("to --batch-size "), NULL, 10) >= 100, "%s",
            outcome.err);
  assert_failure(run_command("ulimit -d 200000; ./wide --time-limit 0 %s", advice + 3), 75,
                 "after step 1");
}
#endif

Test(faults, two_classes_from_1_and_accountants_numbers) {
  compile_model("binary", "model m(x: f32[2]) { dense(x, 1, activation = sigmoid) }\n"
                          "train { loss = binary_crossentropy, optimizer = sgd() }\n");
  write_text("from_1.csv", "a,b,y\n0.5,1,1\n2,3,2\n");
  assert_contains(must_run("./binary --data from_1.csv 2>&1"),
                  "the 2 labels from 1 to 2 are numbered from 0");
  write_text("from_1.csv", "a,b,y\n0.5,1,1\n2,3,2\n4,5,0\n");
  Outcome outcome = run_command("./binary --data from_1.csv");
  assert_failure(outcome, 1, "the label 2 is outside 0 to 1");
  assert_contains(outcome.err, "from_1.csv: row 2");
  write_text("excel.csv", "a,b,y\n(1.5),(2),(3)\n4,5.25,0\n7,8,1\n");
  assert_failure(run_command("./binary --data excel.csv"), 1, "\"(1.5)\" is not a plain number");
}

Test(faults, indices_are_checked_as_floats_in_some_cells_and_shifted) {
  compile_model(
      "tables",
      "model m(x: f32[4]) {\n"
      "  embedding(x[0], 3, 2) + embedding(x[1] - 1, 5, 2) + x[2] + array([1.0, 2.0])[int(x[3])]\n"
      "}\n");
  compile_model("tokens", "model m(x: f32[4]) { embedding(x, 3, 2) }\n");
  compile_model("padded",
                "model m(x: f32[4]) {\n"
                "  embedding(x[0] + 1, 3, 2) + sum(embedding(x[1:], 3, 2)) + one_hot(x[3] - 1, 2)\n"
                "}\n");
  const char *const cases[][3] = {
      {"padded", "-1,2,2,0", NULL},
      {"padded", "2,2,2,0", "the index 2 is outside -1 to 1"},
      {"tables", "2,5,-99,-2", NULL},
      {"tables", "3,1,0,0", "column 1 (a): the index 3 is outside 0 to 2"},
      {"tables", "-1,1,0,0", "but none may be negative"},
      {"tables", "0,0,0,0", "column 2 (b): the index 0 is outside 1 to 5"},
      {"tables", "0,1,0,2", "column 4 (d): the index 2 is outside -2 to 1"},
      {"tokens", "0,1,2,2", NULL},
      {"tokens", "0,1,3,2", "column 3 (c): the index 3 is outside 0 to 2"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    write_text("rows.csv", formatted("a,b,c,d\n0,1,0,0\n%s\n", cases[i][1]));
    assert_failure(run_command("./%s predict --weights initial --data rows.csv", cases[i][0]),
                   cases[i][2] != NULL, cases[i][2] ? cases[i][2] : "weights: initial");
  }
}

// Weights carry what they mean, and nothing predicts from weights that cannot have been meant.
#include "runtime/formats/provenance.h"
#include "tests/support/results.h"
#include "tests/support/sandbox.h"

#include <stdlib.h>

#define TFCC "tfcc net.model --cpu native --gpu none "

// Whatever the gain and the scale, training ends where x = 2 gives 4.
static void set_up(void) {
  sandbox_enter();
  write_text("t.csv", "x,y\n1,2\n2,4\n");
  compile_model("net", "option gain = 1\noption lr = 0.01\nconst scale = 1\nconst rate = 0.0\n"
                       "model net(x: f32[1]) {\n"
                       "  dropout(x * gain * scale, rate)\n"
                       "    |> dense(1, use_bias = false, kernel_initializer = zeros)\n}\n"
                       "train {\n data = \"t.csv\"\n loss = mse\n epochs = 30\n"
                       " optimizer = sgd(learning_rate = lr)\n}\n");
}

TestSuite(provenance, .init = set_up, .fini = sandbox_leave, .timeout = 600);

static void assert_predicts(const char *command, double wanted) {
  double got =
      strtod(must_run("%s --to out.csv && tail -n 1 out.csv && rm out.csv", command), NULL);
  cr_assert_float_eq(got, wanted, 1e-3, "%s gave %g", command, got);
}

static json_t *member_of_record(const char *folder, const char *key) {
  json_t *record = record_read(folder), *member = json_incref(json_object_get(record, key));
  json_decref(record);
  return member;
}

// As tfcc 0.1.0 wrote them.
static void strip_provenance(const char *path) {
  Safetensors file;
  Error error;
  cr_assert(safetensors_open(&file, path, &error));
  cr_assert(
      safetensors_write(path, &(SafetensorsContents){file.tensors, file.count, NULL, 0}, &error));
  safetensors_close(&file);
}

Test(provenance, options_go_wherever_the_weights_go) {
  must_run("./net --gain 4 --lr 0.02 --out run && cp run/weights.safetensors copy");
  assert_predicts("./net predict --weights run", 4);
  assert_predicts("./net predict --weights copy", 4);
  assert_predicts("./net predict --weights copy --gain 2", 2);

  must_run("./net --weights copy --epochs 1 --out tuned");
  assert_predicts("./net predict --out tuned", 4);
  assert_contains(read_whole("tuned/report.html", NULL), "--gain=4.0\n--lr=0.01\n");

  strip_provenance("run/weights.safetensors");
  assert_predicts("./net predict --weights run/weights.safetensors", 4);
  must_run(TFCC "--weights run -o built && rm -r run");
  assert_predicts("./built predict", 4);
}

// tfcc 0.1.0 began it so without the flag.
Test(provenance, a_fine_tuning_that_began_with_a_default_goes_on_with_it) {
  must_run("./net --gain 4 --out run && ./net --weights run --gain 1 --epochs 1 --out tuned");
  assert_failure(run_command("./net --weights run --epochs 2 --out tuned"), 0, "resuming");
  assert_failure(run_command("./net --weights run --out tuned --restart"), 0, "their --gain 4");
}

Test(provenance, a_folder_is_refused_once_the_model_predicts_otherwise) {
  must_run("./net --gain 4 --out run && sed -i '1i option unused = 2' net.model");
  assert_predicts(TFCC "&& ./net predict --weights run", 4);
  must_run("sed -i s/gain/factor/ net.model && " TFCC);
  assert_failure(run_command("./net predict --weights run"), 1, "predicts otherwise");
  assert_failure(run_command(TFCC "--weights run"), 1, "predicts otherwise");
  assert_predicts("./net predict --weights run/weights.safetensors --factor 4", 4);
  must_run("./net --weights run");
}

Test(provenance, consts_are_recorded_and_must_agree) {
  must_run(TFCC "-D scale=4 -o scaled && ./scaled --out run");
  assert_contains(read_whole("run/run.json", NULL), "\"scale\": \"4\"");
  assert_contains(read_whole("run/report.html", NULL), "-D scale=4");
  assert_failure(run_command("./net predict --weights run"), 1, "-D scale=4");
  assert_failure(run_command("./net --weights run"), 1, "-D scale=4");

  must_run(TFCC "--weights run -o built");
  assert_predicts("./built predict", 4);
  must_run(TFCC "--weights run -D scale=2 -o built");
  assert_predicts("./built predict", 2);
  must_run(TFCC "-D scale=4.0 -D rate=0.5 -o alike"); // dropout is no part of a prediction
  assert_predicts("./alike predict --weights run", 4);

  strip_provenance("run/weights.safetensors");
  assert_failure(run_command("./net predict --weights run"), 1, "other -D values");
  assert_predicts("./scaled predict --weights run", 4);
}

Test(provenance, a_const_that_shapes_an_input_or_a_skipped_tensor_may_change) {
  write_text("wide.csv", "a,b,y\n1,1,2\n2,2,4\n");
  compile_model("net", "const cells = 1\nconst units = 1\n"
                       "model net(x: f32[cells]) {\n"
                       "  mean(x, 0, keepdims = true) |> dense(units) |> dense(1)\n}\n"
                       "train {\n data = \"t.csv\"\n loss = mse\n optimizer = sgd()\n}\n");
  must_run(TFCC "-D cells=2 -o wide && ./wide --data wide.csv --out run");
  must_run("./net predict --weights run --features x");
  must_run(TFCC "-D units=3 -o large && ./large --out large_run");
  assert_failure(run_command("./net --weights large_run"), 1, "trained with -D units=3");
  must_run("./net --weights large_run --skip-weights 'dense*'");
}

Test(provenance, built_in_weights_give_way_to_their_further_training) {
  must_run("./net --epochs 1 && " TFCC "--weights runs/* -o built");
  assert_predicts("./built predict", 0.2);
  must_run("./built --lr 0.2");
  assert_predicts("./built predict", 4);
  assert_predicts("./built predict --weights built-in", 0.2);
}

Test(provenance, only_a_finished_run_stands_for_its_result) {
  must_run("./net --lr 0.2");
  cr_assert_eq(run_command("./net --lr 100").status, 1);
  assert_failure(run_command("./net predict"), 1, "(not finished)");
  assert_predicts("./net predict --lr 0.2", 4);

  cr_assert_eq(run_command("./net --lr 100 --out wild").status, 1);
  assert_failure(run_command("./net evaluate --out wild"), 1, "has failed");
  assert_failure(run_command(TFCC "--weights wild"), 1, "has failed");

  cr_assert_eq(run_command("./net --time-limit 0 --out stopped").status, 75);
  assert_failure(run_command("./net predict --weights stopped"), 1, "not finished");
  must_run("./net evaluate --out stopped");
  assert_predicts("./net predict --weights stopped/weights.safetensors", 0.2);
}

Test(provenance, the_flags_of_a_fine_tuning_do_not_predict_from_its_start) {
  must_run("./net --epochs 1 --out base && ./net --weights base --out tuned");
  assert_failure(run_command("./net predict --weights base --out tuned"), 2, "different weights");
  assert_failure(run_command("./net predict --weights base --skip-weights dense"), 2,
                 "dense/kernel untrained");
}

Test(provenance, the_record_holds_the_validation_scores_and_the_columns) {
  const char *log = must_run("./net --validation-data t.csv --epochs 3 --out run --json");
  json_t *scores = member_of_record("run", "validation");
  cr_assert_eq(json_number_value(json_object_get(scores, "loss")),
               event_number(log, "epoch", -1, "val_loss"));
  json_decref(scores);
  assert_contains(read_whole("run/report.html", NULL), "features: x\ntarget: y\n");
}

// Validation, the callbacks, fine-tuning, preparations, and several inputs and outputs.
#include "tests/support/classifier.h"
#include "tests/support/results.h"

#include <string.h>

TestSuite(training, WITH_CLASSIFIER);

// One weight w that moves from 0 towards 1 by the learning rate in each epoch, since its loss is
// |w - 1|. On the validation row the loss is |w - 0.3|.
static void compile_walker(const char *callback) {
  write_text("train.csv", "x,y\n1,1\n1,2\n");
  write_text("held.csv", "x,y\n1,0.3\n");
  compile_model("walk", formatted("model walk(x: f32[1]) {\n param w = zeros([1])\n x * w\n}\n"
                                  "train {\n data = \"train.csv\"\n loss = mae\n epochs = 8\n"
                                  " optimizer = sgd(learning_rate = 0.125)\n %s\n}\n",
                                  callback));
}

// Returns the log of a steady run, which one that stops in every epoch must equal.
static const char *walk_steadily_and_in_stops(void) {
  const char *command = "./walk --validation-data held.csv --test-data held.csv --json";
  const char *log = must_run("%s --out steady", command);
  must_run(
      "for job in $(seq 20); do %s --out stopped --time-limit 0 && break; done; [ $job -ge 4 ]",
      command);
  cr_assert(same_bytes("steady/history.csv", "stopped/history.csv"));
  cr_assert(same_bytes("steady/weights.safetensors", "stopped/weights.safetensors"));
  return log;
}

Test(training, early_stopping_keeps_the_best_weights) {
  compile_walker("early_stopping = early_stopping(patience = 3)");
  assert_failure(run_command("./walk"), 1, "no validation rows");
  const char *log = walk_steadily_and_in_stops();
  cr_assert_eq(event_number(log, "epoch", -1, "epoch"), 2 + 3);
  cr_assert_float_eq(event_number(log, "epoch", -1, "val_loss"), 0.625 - 0.3, 1e-6);
  cr_assert_float_eq(event_number(log, "evaluate", 0, "loss"), 0.3 - 0.25, 1e-6);
  cr_assert_float_eq(
      event_number(must_run("./walk evaluate --out stopped --json"), "evaluate", 0, "loss"),
      0.3 - 0.25, 1e-6);
}

Test(training, a_plateau_lowers_the_rate_down_to_its_least) {
  compile_walker(
      "reduce_lr_on_plateau = reduce_lr_on_plateau(factor = 0.5, patience = 2, min_lr = 0.05)");
  const char *log = walk_steadily_and_in_stops();
  const double rates[] = {0.125, 0.125, 0.125, 0.125, 0.0625, 0.0625, 0.05, 0.05};
  double w = 0;
  for (int epoch = 0; epoch < 8; epoch++) {
    cr_assert_float_eq(event_number(log, "epoch", epoch, "learning_rate"), rates[epoch], 1e-7);
    w += rates[epoch];
  }
  cr_assert_float_eq(event_number(log, "evaluate", 0, "loss"), w - 0.3, 1e-6);
}

Test(training, a_split_takes_the_last_rows_and_warns_of_new_classes) {
  must_run("for c in ant bee wasp; do for i in 1 2 3 4; do echo $(seq -s, $i $((i + 15))),$c; "
           "done; done > all.csv\n"
           "tail -n 4 all.csv > last.csv");
  Outcome sorted =
      run_command("./net --data all.csv --header false --validation-split 0.33 --json --out run");
  assert_failure(sorted, 0, "1 class that training never sees (wasp)");
  cr_assert_eq(
      event_number(sorted.out, "epoch", -1, "val_loss"),
      event_number(must_run("./net evaluate --out run --data last.csv --header false --json"),
                   "evaluate", 0, "loss"));
  cr_assert_null(strstr(run_command("./net --validation-split 0.3").err, "warning"));
  assert_failure(run_command("./net --validation-split 0.999"), 1, "leaves none for training");
}

Test(training, skipped_weights_start_afresh) {
  must_run("./net --out first && sed 's/dense(3)/dense(5, trainable = true)/; s/relu)/relu, "
           "trainable = false)/' net.model > more.model");
  compile_model("more", read_whole("more.model", NULL));
  assert_failure(run_command("./more --weights first/weights.safetensors"), 1,
                 "misshapen: dense_1/kernel");
  must_run("./more --weights first/weights.safetensors --skip-weights dense_1 --out second");
  // The frozen layer is the first run's: cut off from the other, it predicts alike with both.
  must_run("sed 's/|> dense(3)//' net.model > base.model");
  compile_model("base", read_whole("base.model", NULL));
  const char *predict = "./base predict --skip-weights 'dense_1/*' --weights";
  cr_assert_str_eq(must_run("%s first", predict), must_run("%s second", predict));
  cr_assert_str_neq(must_run("%s first", predict), must_run("./base predict --weights initial"));
}

Test(training, further_training_keeps_the_order_of_columns_and_classes) {
  write_text("first.csv", "a,b,kind\n1,0,ant\n0,1,bee\n1,1,wasp\n");
  write_text("same.csv", "a,b,kind\n0,2,bee\n3,1,wasp\n");
  write_text("turned.csv", "b,a,kind\n2,0,bee\n1,3,wasp\n");
  write_text("other.csv", "p,q,tree\n1,0,ash\n0,1,elm\n1,1,oak\n");
  compile_model("table",
                "model table(x: f32[2]) { dense(x, 3, activation = softmax) }\n"
                "train {\n loss = sparse_categorical_crossentropy\n optimizer = sgd()\n}\n");
  must_run("./table --data first.csv --out first && for name in same turned other; do "
           "./table --data $name.csv --weights first --out $name || exit; done");
  cr_assert_str_eq(must_run("./table predict --out same --data first.csv"),
                   must_run("./table predict --out turned --data first.csv"));
  assert_contains(must_run("./table predict --out turned"), "kind,ant,bee,wasp\n");
  assert_contains(must_run("./table predict --out other"), "tree,ash,elm,oak\n");
}

Test(training, preparations_see_only_training_rows_and_survive_a_stop) {
  write_text("rows.csv", "a,b,y,z\n1,10,0,1\n2,20,1,0\n3,30,0,1\n6,60,1,1\n100,1000,0,0\n");
  compile_model("two",
                "model two(a: f32[1], b: f32[1]) {\n"
                "  [dense(a, 1) * 0 + data_mean(a), data_mean(b - data_mean(a)) + 0 * b]\n}\n"
                "train {\n data = \"rows.csv\"\n loss = mse\n optimizer = sgd()\n"
                " batch_size = 1\n validation_split = 0.2\n}\n");
  assert_failure(run_command("./two --time-limit 0"), 75, "after step 1");
  must_run("./two");
  cr_assert_str_eq(must_run("./two predict --limit 1"), "y,z\n3,27\n");
}

// The output turns toward the target in every epoch.
Test(training, a_renamed_cosine_is_better_higher) {
  write_text("turn.model", "model turn(x: f32[1]) {\n  param w = array([1.0, 0.0])\n  w * x\n}\n"
                           "train {\n  loss = mse\n  optimizer = sgd(learning_rate = 0.1)\n"
                           "  metrics = [cosine(name = \"fit\")]\n  epochs = 5\n"
                           "  early_stopping = early_stopping(monitor = \"fit\")\n}\n");
  write_text("rows.csv", "x,a,b\n1,0,1\n2,0.1,2\n");
  must_run("tfcc turn.model --cpu native --gpu none");
  cr_assert_eq(event_number(must_run("./turn --data rows.csv --json"), "epoch", -1, "epoch"), 5);
}

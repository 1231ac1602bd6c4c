// Models that Keras saved in the middle of training: see fixtures/keras/trained.py.
#include "tests/support/results.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <stdlib.h>

TestSuite(import_keras_training, IN_SANDBOX);

#define SAVED SOURCE_FOLDER "/tests/programs/fixtures/keras/trained"

static void import(const char *name) {
  must_run("tfcc import " SAVED "/%s.*.gz -o net.model", name);
  must_run("cp " SAVED "/%s.npz data.npz", name);
}

static void compile(void) {
  must_run("tfcc net.model --weights net.safetensors --cpu native --gpu none");
}

static void assert_measures_as_keras(const char *name) {
  const char *found = must_run("./net evaluate --data data.npz --json");
  char *lines = formatted("%s", read_whole(formatted(SAVED "/%s.txt", name), NULL));
  for (char *line = NULL; (line = strsep(&lines, "\n")) && *line;) {
    const char *member = strsep(&line, " ");
    double ours = event_number(found, "evaluate", -1, member), theirs = strtod(line, NULL);
    cr_assert(fabs(ours - theirs) < 1e-5, "%s: %s is %g, not %g", name, member, ours, theirs);
  }
}

// The largest difference from Keras's predictions after two more steps.
static double distance_after_training(const char *name, const char *last_output) {
  must_run("rm -rf run out*.npy && ./net --data data.npz --epochs 2 --out run && "
           "./net predict --data data.npz --out run --to out.npy");
  Array found = read_array(last_output), wanted = read_array(formatted(SAVED "/%s.npy", name));
  cr_assert_eq(array_size(&found), array_size(&wanted));
  double largest = 0;
  for (int64_t i = 0; i < array_size(&wanted); i++) {
    double ours = 0, theirs = 0;
    array_read(&found, i, 1, &ours);
    array_read(&wanted, i, 1, &theirs);
    cr_assert(isfinite(ours));
    largest = fmax(largest, fabs(ours - theirs));
  }
  return largest;
}

static void assert_goes_on_as_keras(const char *name, const char *last_output) {
  import(name);
  compile();
  assert_measures_as_keras(name);
  double distance = distance_after_training(name, last_output);
  cr_assert(distance < 1e-5, "%s: off by %g", name, distance);
}

#define GOES_ON(name)                                                                              \
  Test(import_keras_training, name) {                                                              \
    assert_goes_on_as_keras(#name, "out.npy");                                                     \
  }
GOES_ON(adam_3_16)
GOES_ON(adam_theano)
GOES_ON(nadam_3_16)
GOES_ON(adafactor_3_16)
GOES_ON(rmsprop_2_2)
GOES_ON(both_ways_2_2)
GOES_ON(labels_2_2)
GOES_ON(logits_3_16)
GOES_ON(scores_3_16)
GOES_ON(windows_theano)
GOES_ON(statistics_2_15)
GOES_ON(small_units_3_16)
GOES_ON(terms_2_15)

Test(import_keras_training, masks_reach_the_losses_and_metrics_of_all_outputs) {
  assert_goes_on_as_keras("padded_theano", "out_2.npy");
  assert_goes_on_as_keras("padded_3_16", "out_2.npy");
}

Test(import_keras_training, another_optimizer_starts_afresh) {
  import("adam_3_16");
  must_run("sed -i '/optimizer =/,/saved\")/c optimizer = adam(learning_rate = 0.01)' net.model");
  compile();
  const char *run = "./net --data data.npz --weights net.safetensors --out";
  must_run("%s kept", run);
  must_run("sed -i 's|/saved/|/other/|g' net.safetensors && %s without", run);
  cr_assert_eq(weights_distance("kept/weights.safetensors", "without/weights.safetensors"), 0);
}

Test(import_keras_training, a_term_that_is_code_leaves_a_model_that_only_predicts) {
  must_run("tfcc import " SAVED "/coded_term_2_15.h5.gz -o net.model");
  const char *source = read_whole("net.model", NULL);
  assert_contains(source, "# Note: layer code (Lambda): it holds Python code");
  assert_contains(source, "\n# train {\n");
}

Test(import_keras_training, an_added_metric_is_watched_only_with_a_mode) {
  import("terms_2_15");
  must_run("sed -i '/^train {/a early_stopping = early_stopping(monitor = \"spread\")' net.model");
  assert_failure(run_command("tfcc check net.model"), 1, "a higher or a lower `spread`");
}

// Models that Keras 2 and 3 saved, in both formats: see fixtures/keras/make.py.
#include "tests/support/results.h"
#include "tests/support/sandbox.h"

#include <math.h>

TestSuite(import_keras, IN_SANDBOX);

#define SAVED SOURCE_FOLDER "/tests/programs/fixtures/keras"

static const char *const forms[] = {"3.keras", "3.h5", "2.keras", "2.h5"};
enum { FORM_COUNT = sizeof forms / sizeof *forms };

// `stem` is a model's name and the version that saved it.
static void assert_program_predicts(const char *stem) {
  must_run("./net predict --weights net.safetensors --data " SAVED "/%s.npz --to out.npy", stem);
  Array found = read_array("out.npy"), wanted = read_array(formatted(SAVED "/%s.npy", stem));
  cr_assert_str_eq(tuple_text(found.rank, found.shape).text,
                   tuple_text(wanted.rank, wanted.shape).text);
  for (int64_t k = 0; k < array_size(&wanted); k++) {
    double ours = 0, theirs = 0;
    array_read(&found, k, 1, &ours);
    array_read(&wanted, k, 1, &theirs);
    cr_assert(fabs(ours - theirs) < 1e-5 * (1 + fabs(theirs)), "%s: %g, not %g", stem, ours,
              theirs);
  }
}

static void assert_model_predicts(const char *stem) {
  must_run("tfcc net.model --cpu native --gpu none");
  assert_program_predicts(stem);
}

static void assert_file_predicts(const char *stem, const char *suffix) {
  must_run("tfcc import " SAVED "/%s.%s.gz -o net.model", stem, suffix);
  assert_model_predicts(stem);
}

static void assert_predicts_as_keras(const char *name) {
  const char *compiled = "";
  for (int i = 0; i < FORM_COUNT; i++) {
    must_run("tfcc import " SAVED "/%s%s.gz -o net.model", name, forms[i]);
    const char *source = strchr(read_whole("net.model", NULL), '\n');
    if (strcmp(source, compiled) != 0) must_run("tfcc net.model --cpu native --gpu none");
    compiled = source;
    assert_program_predicts(formatted("%s%c", name, forms[i][0]));
  }
}

Test(import_keras, a_sequential_model) {
  assert_predicts_as_keras("images");
}

Test(import_keras, nested_models_shared_layers_and_operators) {
  assert_predicts_as_keras("nested");
  assert_predicts_as_keras("towers");
}

Test(import_keras, masks_states_and_attention) {
  assert_predicts_as_keras("sequences");
  assert_predicts_as_keras("translator");
}

Test(import_keras, batch_normalization_for_each_frame) {
  assert_predicts_as_keras("frames");
}

Test(import_keras, cells_states_and_channels_first) {
  assert_file_predicts("cells2", "h5");
  assert_file_predicts("cells3", "keras");
  const char *source = read_whole("net.model", NULL);
  assert_contains(source, "carries its state from batch to batch");
  assert_contains(
      source, "zero_padding2d(padding = [[1, 1], [1, 1]])\n    |> batch_normalization(axis = 2");
}

Test(import_keras, adapted_lookups_and_bins) {
  assert_file_predicts("table2", "keras");
  assert_file_predicts("table3", "keras");
}

Test(import_keras, what_only_keras_2_has) {
  assert_file_predicts("functions2", "h5");
  assert_file_predicts("cudnn2", "h5");
}

#define IMPORT_CELLS "tfcc import -o net.model " SAVED "/cells"

Test(import_keras, a_configuration_and_its_weights) {
  assert_failure(run_command(IMPORT_CELLS "2.json.gz"), 1, "name the file of save_weights() too");
  assert_failure(run_command(IMPORT_CELLS "3.weights.h5.gz"), 1,
                 "put the file of to_json() before it");
  assert_failure(run_command(IMPORT_CELLS "2.json.gz " SAVED "/cells2.npy"), 1,
                 "cells2.npy is not HDF5");
  assert_failure(run_command(IMPORT_CELLS "2.json.gz " SAVED "/images2.h5.gz"), 1,
                 "has weights for 4 layers, but");
  must_run("gunzip <" SAVED
           "/cells2.json.gz | sed 's/\"keras_version\": \"2/\"keras_version\": \"1/' >old.json");
  assert_failure(run_command("tfcc import old.json " SAVED "/cells2_weights.h5.gz"), 1,
                 "is from Keras 1");
  cr_assert_str_eq(must_run("ls"), "old.json\n");
  must_run(IMPORT_CELLS "2.json.gz " SAVED "/cells2_weights.h5.gz");
  assert_model_predicts("cells2");
  must_run(IMPORT_CELLS "3.json.gz " SAVED "/cells3.weights.h5.gz");
  assert_model_predicts("cells3");
}

static void assert_gaps_can_be_filled(const char *stem, const char *suffix, const char *slope) {
  const char *command = formatted("tfcc import " SAVED "/%s.%s.gz -o net.model", stem, suffix);
  assert_failure(run_command("%s", command), 1, "With --gaps, each such layer becomes a def");
  assert_failure(run_command("%s --gaps", command), 0, "layer inner/gate (Gate): ");
  const char *const bodies[][2] = {
      {"twice", "2 * x"}, {"gate", formatted("x * %s + x_1", slope)}, {"cube", "x ** 3"}};
  for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
    assert_failure(run_command("tfcc check net.model"), 1,
                   formatted("write the def `%s`", bodies[i][0]));
    must_run("sed -i '/`%s`/{N;c %s\n}' net.model", bodies[i][0], bodies[i][1]);
  }
  assert_model_predicts(stem);
}

// Recorded by tests/keras/masks.py under the version of Keras that each name gives.
Test(import_keras, masks_as_each_version_passed_them) {
  static const char *const STEMS[] = {"masks3_3", "masks3_9", "masks3_13", "masks3_16"};
  for (size_t i = 0; i < sizeof STEMS / sizeof *STEMS; i++) assert_file_predicts(STEMS[i], "keras");
}

Test(import_keras, gaps_for_code) {
  assert_gaps_can_be_filled("gaps2", "h5", "slope");
  assert_gaps_can_be_filled("gaps3", "keras", "weight_0");
}

Test(import_keras, a_gap_passes_its_mask_on) {
  need_tool("unzip");
  must_run("gunzip <" SAVED "/habits2.keras.gz >net.keras && unzip -q net.keras -d saved && "
           "sed -i s/BatchNormalization/batch_normalization/ saved/config.json");
  must_run("tfcc import saved --gaps -o net.model");
  assert_contains(read_whole("net.model", NULL), "mask = mask_of(masked_out)");
  must_run(
      "sed -i '/`masked_1`/{N;c with_mask((x - weight_2) * rsqrt(weight_3 + 0.001) * weight_0 + "
      "weight_1, mask)\n}' net.model");
  assert_model_predicts("habits2");
}

Test(import_keras, what_matters_only_in_training) {
  assert_predicts_as_keras("habits");
  must_run("tfcc import " SAVED "/habits3.keras.gz -o net.model");
  const char *source = read_whole("net.model", NULL);
  assert_contains(source, "batch_normalization(mask = ");
  assert_contains(source, "unroll = true");
  assert_contains(source, "metrics = [cosine, auc(curve = \"PR\", name = \"prc\")]");
}

Test(import_keras, the_text_reads_as_if_written_by_hand) {
  must_run("tfcc import " SAVED "/images3.keras.gz -o net.model");
  cr_assert_str_eq(
      strstr(read_whole("net.model", NULL), "model net"),
      "model net(image: u8[6, 7, 2]) {\n"
      "  image\n"
      "    |> rescaling(1 / 255)\n"
      "    |> random_flip(mode = \"horizontal\")\n"
      "    |> conv2d(3, 3, activation = hard_sigmoid, kernel_regularizer = l2, name = \"first\")\n"
      "    |> batch_normalization(axis = 2, scale = false, name = \"a\\\"b\\\\ #c\")\n"
      "    |> prelu(shared_axes = [0, 1], name = \"p_re_lu\")\n"
      "    |> max_pooling2d()\n"
      "    |> flatten()\n"
      "    |> dense(4, activation = softmax, name = \"relu\")\n"
      "}\n\n"
      "train {\n"
      "  loss = sparse_categorical_crossentropy\n"
      "  optimizer = sgd(learning_rate = exponential_decay(step, 0.1, 10, 0.5), momentum = 0.9)\n"
      "  metrics = [accuracy, true_positives]\n"
      "}\n");
}

Test(import_keras, a_layer_in_two_models_stays_one) {
  must_run("tfcc import " SAVED "/nested3.keras.gz -o net.model");
  cr_assert_str_eq(must_run("grep -ao '[a-z/]*shared/kernel' net.safetensors"), "shared/kernel\n");
  assert_contains(read_whole("net.model", NULL), "trainable = false");
  assert_contains(run_command("tfcc import " SAVED "/nested3.h5.gz -o net.model").err,
                  "will train apart");
}

Test(import_keras, all_that_is_unsupported_is_listed_at_once) {
  for (int i = 0; i < FORM_COUNT; i++) {
    Outcome outcome = run_command("tfcc import " SAVED "/unsupported%s.gz -o net.model", forms[i]);
    assert_failure(outcome, 1, "layer code (Lambda): it holds Python code, which is never run");
    assert_contains(outcome.err, "layer mine (Mine): ");
    assert_contains(outcome.err, "layer across (Softmax): axis = 0, which is across the batch");
  }
  cr_assert_str_eq(must_run("ls"), "");
}

Test(import_keras, open_lengths_and_a_train_block_with_a_mistake) {
  for (int i = 0; i < FORM_COUNT; i++) {
    const char *command =
        formatted("tfcc import " SAVED "/open_length%s.gz -o net.model", forms[i]);
    assert_failure(run_command("%s", command), 1,
                   "is [?, 2]; give all lengths with --shape series=");
    assert_failure(run_command("%s --shape 9,3", command), 1, "give one that fits");
    assert_failure(run_command("%s --shape 9,2 --shape x=1", command), 1, "x, which is no input");
    assert_failure(run_command("%s --shape series=9,2", command), 0,
                   "the train block is only a comment");
    assert_contains(read_whole("net.model", NULL), "net(series: f32[9, 2])");
    assert_contains(read_whole("net.model", NULL), "\n# train {\n#   loss = categorical");
  }
}

Test(import_keras, nothing_is_lost) {
  must_run("gunzip <" SAVED "/images3.keras.gz >net.keras && tfcc import net.keras");
  assert_failure(run_command("tfcc import net.keras"), 1, "net.model exists");
  must_run("echo '# mine' >>net.model && cp net.model edited && cp net.safetensors weights");
  assert_failure(run_command("ulimit -f 1; tfcc import net.keras -o net.model"), 1, "cannot write");
  must_run("head -c 9000 net.keras >cut.keras");
  assert_failure(run_command("tfcc import cut.keras -o net.model"), 1, "cut.keras is truncated");
  cr_assert(same_bytes("net.model", "edited") && same_bytes("net.safetensors", "weights"));
  must_run("tfcc import net.keras -o net.model && ! ls *.tmp");
  cr_assert(same_bytes("net.model~", "edited"));
}

Test(import_keras, folders_with_damaged_graphs) {
  need_tool("unzip");
  must_run("gunzip <" SAVED "/nested3.keras.gz >net.keras && unzip -q net.keras -d saved && "
           "cp saved/config.json whole && tfcc import saved -o net.model");
  const char *const cases[][2] = {
      {"s/\\[\"left\", 0, 0\\]}/[\"nowhere\", 0, 0]}/", "a tensor that the model does not have"},
      {"s/\\[\"left\", 0, 0\\]}/[\"dot\", 0, 0]}/", "form a cycle"},
      {"s/\"units\": 3/\"units\": 4/", "does not compile"},
      {"s/\"use_bias\": true/\"use_bias\": false/", "a weight that its layer should not have"},
      {"s/\"linear\"/\"exp) # \"/", "no match for exp) # "},
      {"s/\"output_layers\"/\"others\"/g", "only Sequential and Functional"},
      {"s/}$//", "its JSON is damaged"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    must_run("sed '%s' whole >saved/config.json", cases[i][0]);
    Outcome outcome = run_command("tfcc import saved -o bad.model");
    assert_failure(outcome, 1, cases[i][1]);
  }
  must_run("gunzip <" SAVED "/images3.keras.gz >net.keras && unzip -qo net.keras -d saved && "
           "sed -i s/TruePositives/Mine/ saved/config.json");
  assert_failure(run_command("tfcc import saved -o net.model"), 0,
                 "no match for Mine; it is left out");
  assert_contains(read_whole("net.model", NULL), "# Note: the metric Mine: ");
  must_run("sed -i s/L2/Penalty/ saved/config.json");
  assert_failure(run_command("tfcc import saved -o net.model"), 0,
                 "no match for Penalty; so the train block is only a comment");
  must_run("mkdir old && touch old/saved_model.pb");
  assert_failure(run_command("tfcc import old -o bad.model"), 1, "it is a SavedModel");
}

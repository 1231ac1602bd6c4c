// What programs make of their launches: tuning, branches, loops, and what they tell of them.
#include "tests/gpu/setting.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"

#include <stdlib.h>
#include <string.h>

TestSuite(launches, ON_GPU);

// Kernels are chosen for `batch_size`, and then run on 4 rows.
static void compile_for(int batch_size, const char *input, const char *body, const char *flags) {
  write_text("net.model",
             formatted("model net(x: f32[%s]) { %s }\n"
                       "train { data = \"x.npy,y.npy\"\n optimizer = sgd(learning_rate = 0.1)\n"
                       " loss = sparse_categorical_crossentropy(from_logits = true)\n"
                       " batch_size = %d }\n",
                       input, body, batch_size));
  must_run("tfcc net.model --cpu native --gpu sm_90 %s", flags);
}

static void compile_heavy(const char *flags) {
  write_sample_images(8, 8, 1, 3);
  compile_for(1 << 17, "8, 8, 1", "flatten(x) |> dense(64, activation = tanh) |> dense(3)", flags);
}

static int count_lines(const char *pattern, const char *file) {
  return (int)strtol(run_command("grep -c -e '%s' %s", pattern, file).out, NULL, 10);
}

// The log ends with the training steps.
static void train(const char *environment, const char *out) {
  must_run("rm -f log && STAND_IN_LOG=log %s ./net --device gpu --batch-size 4 --out %s",
           environment, out);
  must_run("sed -i '/_report_/q' log");
}

// The function of a variant of the first layer's product.
static const char *variant_of_dense(int variant) {
  return must_run(
      "tfcc net.model --gpu sm_90 --emit schedule | grep -B 1 'kernel dense.forward$' | "
      "awk '/launch/ { sub(\",\", \"\"); printf \"%%s\", $%d }'",
      2 + 2 * variant);
}

Test(launches, are_timed_once_and_the_fastest_is_kept) {
  compile_heavy("");
  const char *first = variant_of_dense(0), *second = variant_of_dense(1);
  assert_contains(second, "dense_forward");
  train(formatted("STAND_IN_FASTEST=%s", second), "timed");
  cr_assert(count_lines(first, "log") > 0 && count_lines(second, "log") > 0);
  train(formatted("STAND_IN_FASTEST=%s", first), "recalled");
  cr_assert_eq(count_lines(first, "log"), 0);
  cr_assert_gt(count_lines(second, "log"), 0);

  must_run("echo x | tee $TFCC_CACHE/tuning-*");
  train(formatted("STAND_IN_FASTEST=%s", first), "damaged");
  train("", "first");
  cr_assert(count_lines(first, "log") > 0 && count_lines(second, "log") == 0);
  cr_assert(same_bytes("timed/weights.safetensors", "first/weights.safetensors"));
  train("STAND_IN_GPUS=90 STAND_IN_DRIVER=13010", "other_driver");
  cr_assert_gt(count_lines(second, "log"), 0);
}

Test(launches, compete_with_cublas) {
  compile_heavy("--blas");
  train("STAND_IN_FASTEST=cublas", "library");
  cr_assert_gt(count_lines("cublas product 1", "log"), 0, "its second algorithm is timed too");
  train("", "library_again");
  int products = count_lines("cublas product", "log");
  const char *own =
      must_run("rm $TFCC_CACHE/tuning-*; tfcc net.model --gpu sm_90 --blas --emit schedule | "
               "grep -B 1 'kernel dense.forward#1' | awk '/launch/ "
               "{ printf \"%%s\", $2 }'");
  train(formatted("STAND_IN_FASTEST=%s", own), "generated");
  train("", "generated_again");
  cr_assert_lt(count_lines("cublas product", "log"), products);
  cr_assert_gt(count_lines(own, "log"), 0);
  cr_assert_lt(weights_distance("library/weights.safetensors", "generated/weights.safetensors"),
               1e-5);
}

Test(launches, lie_on_branches_that_change_no_bit) {
  write_sample_images(8, 8, 1, 3);
  const char *body = "flatten(x) |> dense(64) |> dense(64, activation = tanh) |> dense(3)";
  for (int i = 0; i < 2; i++) {
    compile_for(1 << 17, "8, 8, 1", body,
                i ? "--disable gpu-variants" : "--disable gpu-variants,gpu-branches");
    train("", i ? "forked" : "plain");
    cr_assert_eq(count_lines("graph with [1-9]", "log") > 0, i);
  }
  cr_assert(same_bytes("plain/weights.safetensors", "forked/weights.safetensors"));
}

static double planned(const char *member) {
  return event_number(must_run("./net plan --device gpu --json"), "plan", 0, member);
}

static void assert_trains_as_the_cpu(void) {
  must_run("./net --device cpu --batch-size 4 --out cpu");
  train("", "gpu");
  cr_assert_lt(weights_distance("cpu/weights.safetensors", "gpu/weights.safetensors"), 1e-5);
}

// 169 positions leave the last block ragged, and the mask hides some blocks whole.
Test(launches, hold_blockwise_attention) {
  write_sample_images(4, 13, 1, 3);
  const char *body =
      "y = reshape(x, [169, 1]) |> dense(8, activation = tanh)\n"
      "multi_head_attention(y, y, 2, 16, use_causal_mask = true) |> mean(0) |> dense(3)";
  compile_for(512, "13, 13, 1", body, "--disable blockwise");
  double stored = planned("bytes");
  compile_for(512, "13, 13, 1", body, "--disable gpu-variants");
  cr_assert_lt(planned("bytes"), stored);
  cr_assert_lt(planned("launches"), 30);
  assert_contains(must_run("tfcc net.model --gpu sm_90 --emit cuda"), "_ranges[");
  assert_trains_as_the_cpu();
  cr_assert_lt(
      event_number(must_run("./net compare --batch-size 1 --runs 1 --json"), "compare", 0, "error"),
      1e-4);
}

Test(launches, are_as_many_as_plan_says) {
  write_sample_images(8, 8, 1, 3);
  double launches[2];
  for (int i = 0; i < 2; i++) {
    compile_for(4, "8, 8, 1", "x[..., 0] |> lstm(8) |> dense(3)", i ? "" : "--disable gpu-loops");
    launches[i] = planned("launches");
    must_run("rm -rf cpu gpu");
    assert_trains_as_the_cpu();
    const char *replayed = must_run("awk '/^graph/ { on = 1; next } "
                                    "on && !/^launch/ { print n; exit } on { n++ }' log");
    cr_assert_eq(strtod(replayed, NULL), launches[i], "%s, not %g", replayed, launches[i]);
  }
  cr_assert_geq(launches[0], launches[1] + 2 * 7);
  const char *both = must_run("./net plan");
  assert_contains(both, "registers");
  assert_contains(both, "\nlstm ");
  assert_contains(both, " launches, and moves ");
  cr_assert_null(strstr(must_run("./net plan --threads 2"), "GPU"));
  must_run("tfcc net.model --cpu native --gpu none");
  assert_failure(run_command("./net plan --device gpu"), 1, "no GPU code");
}

Test(launches, have_kernels_of_one_name_everywhere) {
  write_sample_images(8, 8, 1, 3);
  compile_for(4, "8, 8, 1", "flatten(x) |> dense(3, name = \"<b>&\")", "");
  must_run("./net compare --runs 1 >table");
  for (int i = 0; i < 2; i++) {
    must_run("./net bench --device %s --runs 1 | awk '/\\.(forward|backward|update)/ { print $1 }' "
             ">names",
             i ? "gpu" : "cpu");
    cr_assert_gt(count_lines("loss.forward#", "names"), 1);
    cr_assert_str_empty(must_run("sort names | uniq -d"));
    must_run("for stage in %s; do tfcc net.model --gpu sm_90 --emit $stage >text; while read -r "
             "name; do "
             "grep -qF -e \"$name\" table && grep -qF -e \"kernel $name\" text || exit 1; done "
             "<names; done",
             i ? "schedule cuda ptx" : "fused schedule kernel llvm asm");
  }
  const char *page = read_whole("net-compare.html", NULL);
  assert_contains(page, "&#60;b&#62;&#38;.forward");
  assert_contains(page, "of the peak");
  cr_assert_gt(
      event_number(must_run("./net compare --json --to other.html"), "kernel", -1, "peak_share"),
      0);
  cr_assert(path_exists("other.html"));
  assert_failure(run_command("./net compare --to nowhere/page.html"), 1, "nowhere");
  assert_failure(run_command("./net compare --to x.npy"), 1, "data that the model reads");
  assert_contains(run_command("./net compare --runs 1").err, "wrote net-compare.html");
  write_text("net-compare.html", "mine");
  assert_contains(run_command("./net compare --runs 1").err, "is not an earlier comparison");
  cr_assert_str_eq(read_whole("net-compare.html", NULL), "mine");
}

// The softmax keeps its row in shared memory, in the launch of a product that wants all of that.
Test(launches, share_their_shared_memory_within_its_limit) {
  write_text("net.model", "model net(x: f32[180, 32]) {\n"
                          "  a = softmax(reshape(x, [180 * 32]) * 2.0)\n"
                          "  dense(a, 4) + dense(global_average_pooling1d(dense(x, 128)), 4)\n"
                          "}\n"
                          "train { loss = mse, optimizer = adam(), batch_size = 128 }\n");
  must_run("tfcc net.model --cpu native --gpu sm_86");
  must_run("STAND_IN_GPUS=86 ./net bench --device gpu --precision tf32 --batch-size 1 --runs 1");
}

// tfcc --precision bf16, as a user meets it.
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

TestSuite(bf16, IN_SANDBOX);

static const char NETWORK[] =
    "model net(image: f32[9, 9, 3]) {\n"
    "  image |> conv2d(16, 3, activation = tanh) |> conv2d(18, 3, activation = tanh)\n"
    "    |> reshape([25, 18]) |> lstm(32) |> dense(131, activation = tanh) |> dense(5)\n"
    "}\n"
    "train {\n"
    "  data = \"x.npy,y.npy\"\n"
    "  loss = sparse_categorical_crossentropy(from_logits = true)\n"
    "  optimizer = sgd(learning_rate = 0.05)\n"
    "  epochs = 2\n"
    "  batch_size = 23\n"
    "}\n";

Test(bf16, trains_close_to_f32_with_equal_bits_on_any_threads) {
  write_sample_images(93, 9, 3, 5);
  compile_model("net", NETWORK);
  must_run("tfcc net.model --cpu native --gpu none --precision bf16 -o narrow");
  must_run("./net --out f32 && ./narrow --threads 1 --out one");
  must_run("TFCC_EXACT_THREADS=1 ./narrow --threads 3 --out three");
  double distance = weights_distance("f32/weights.safetensors", "one/weights.safetensors");
  cr_assert(distance > 1e-6 && distance < 2e-3, "%g", distance);
  cr_assert_eq(weights_distance("one/weights.safetensors", "three/weights.safetensors"), 0);

  const char *wide = must_run("./net evaluate --weights one --data x.npy,y.npy --json");
  const char *narrow = must_run("./narrow evaluate --weights one --data x.npy,y.npy --json");
  cr_assert_float_eq(event_number(wide, "evaluate", -1, "loss"),
                     event_number(narrow, "evaluate", -1, "loss"), 5e-3);
}

// 257 lies midway between two bf16 numbers, and becomes 256.
Test(bf16, narrows_only_large_products_of_examples) {
  write_text("net.model", "model net(x: f32[1]) {\n"
                          "  param large = ones([64, 64])\n"
                          "  param small = ones([64, 8])\n"
                          "  wide = x * ones([64])\n"
                          "  stack([(wide @ large)[0], (wide @ small)[0],\n"
                          "         (257 * large @ large)[0, 0], (wide @ (257 * large))[0]])\n"
                          "}\n");
  write_text("x.csv", "257\n");
  must_run("tfcc net.model --gpu none --precision bf16");
  assert_contains(must_run("./net predict --data x.csv --weights initial"),
                  "16384,16448,16448,4194304");
}

// Its rows are stored in pairs, so a lone one needs the room of two.
Test(bf16, threads_share_a_lone_row_with_equal_bits) {
  write_sample_images(3, 32, 8, 3);
  write_text(
      "net.model",
      "model net(x: f32[32, 32, 8]) {\n"
      "  x |> reshape([512, 16]) |> dense(64, activation = relu)\n"
      "    |> dense(512, activation = relu) |> dense(64, activation = relu)\n"
      "    |> global_max_pooling1d() |> dense(128, activation = relu)\n"
      "    |> dense(64, activation = relu) |> dense(3, activation = softmax)\n"
      "}\n"
      "train { loss = sparse_categorical_crossentropy, optimizer = adam(), batch_size = 256 }\n");
  bool has_avx2 = run_command("grep -qw avx2 /proc/cpuinfo").status == 0;
  must_run("tfcc net.model --cpu %s --gpu none --precision bf16",
           has_avx2 ? "x86-64-v4-on-v3" : "native");
  for (int threads = 1; threads <= 3; threads += 2)
    must_run("TFCC_EXACT_THREADS=1 ./net --data x.npy,y.npy --batch-size 2 --epochs 2 --threads %d "
             "--out on%d",
             threads, threads);
  cr_assert_eq(weights_distance("on1/weights.safetensors", "on3/weights.safetensors"), 0);
}

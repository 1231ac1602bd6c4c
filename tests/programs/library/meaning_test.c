// A library predicts only from weights that were meant, with their options and statistics.
#include "tests/support/sandbox.h"
#include "tests/support/sanitizer.h"

TestSuite(library_meaning, IN_SANDBOX);

static const char HOST[] =
    "#include \"net.h\"\n#include <math.h>\n#include <stdio.h>\n#include <string.h>\n"
    "#define EXPECT(holds) if (!(holds)) return printf(\"%s: %s\", #holds, net_error(a)), 1\n"
    "#define FAILS(call, part) EXPECT((call) == 1 && strstr(net_error(a), part))\n"
    "net_model *a, *b;\n"
    "float x[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};\n"
    "float at(net_model *net, float x) { float y; return net_predict(net, 1, &x, &y) ? NAN : y; }\n"
    "int near(float y, float wanted) { return fabsf(y - wanted) < 1e-3; }\n"
    "int check(void);\n"
    "int main(void) {\n"
    "  int failed = net_create(&a, 0, 0) || net_create(&b, 0, 0) || check();\n"
    "  net_destroy(a), net_destroy(b);\n"
    "  return failed;\n"
    "}\n";

// `body` has two new handles, a and b.
static void run_host(const char *body) {
  write_text("host.c", formatted("%sint check(void) {\n%s\nreturn 0;\n}\n", HOST, body));
  must_run("tfcc net.model --library --cpu native --gpu none && " TFCC_BUILD_CC
           " %s host.c libnet.a -o host -pthread -ldl -lm",
           SANITIZER_FLAGS);
  Outcome outcome = run_command("./host");
  cr_assert_eq(outcome.status, 0, "%s%s", outcome.out, outcome.err);
}

Test(library_meaning, options_are_loaded_and_saved_with_the_weights) {
  write_text("t.csv", "x,y\n1,2\n2,4\n");
  compile_model("net", "option gain = 1\nconst scale = 1\n"
                       "model net(x: f32[1]) { dense(x * gain * scale, 1, use_bias = false) }\n"
                       "train {\n loss = mse\n optimizer = sgd()\n epochs = 30\n}\n");
  must_run("./net --data t.csv --gain 4 --out run && tfcc net.model -D scale=2 --cpu native "
           "--gpu none && ./net --data t.csv --out scaled");
  run_host("FAILS(net_predict(a, 1, x, x), \"no trained weights\");\n"
           "EXPECT(!net_save_weights(a, \"untrained\") && !net_load_weights(a, \"untrained\"));\n"
           "FAILS(net_predict(a, 1, x, x), \"no trained weights\");\n"
           "EXPECT(!net_load_weights(a, \"run\") && near(at(a, 2), 4));\n"
           "FAILS(net_load_weights(a, \"scaled\"), \"scale = 2\");\n"
           "EXPECT(near(at(a, 2), 4) && !net_save_weights(a, \"saved\"));\n"
           "EXPECT(!net_load_weights(b, \"saved\") && near(at(b, 2), 4));\n"
           "EXPECT(!net_set_option(b, \"gain\", 2) && !net_load_weights(b, \"run\"));\n"
           "EXPECT(near(at(b, 2), 2));");
}

Test(library_meaning, training_needs_statistics_and_epochs_and_recovers_from_divergence) {
  write_text(
      "net.model",
      "option lr = 0\n"
      "model net(x: f32[1]) { x |> normalization() |> dense(1, kernel_initializer = ones) }\n"
      "train {\n loss = mse\n batch_size = 4\n"
      " optimizer = sgd(learning_rate = lr / (1 + epoch), momentum = 0.5)\n}\n");
  run_host("FAILS(net_train_step(a, 2, x, x, 0), \"net_adapt\");\n"
           "EXPECT(!net_adapt(a, 10, x, x) && !net_set_option(a, \"seed\", 3));\n"
           "FAILS(net_train_step(a, 2, x, x, 0), \"steps_per_epoch\");\n"
           "EXPECT(!net_set_option(a, \"steps_per_epoch\", 5) && !net_train_step(a, 2, x, x, 0));\n"
           "EXPECT(near(at(a, 9), 1.5667) && !net_save_weights(a, \"good\"));\n"
           "FAILS(net_adapt(a, 2, x, x), \"own statistics\");\n"
           "EXPECT(!net_set_option(a, \"lr\", 1e30));\n"
           "for (int i = 0; i < 9; i++) net_train_step(a, 2, x, x, 0);\n"
           "FAILS(net_predict(a, 1, x, x), \"not finite\");\n"
           "EXPECT(!net_set_option(a, \"lr\", 0) && !net_load_weights(a, \"good\"));\n"
           "EXPECT(!net_train_step(a, 2, x, x, 0) && near(at(a, 9), 1.5667));");
}

Test(library_meaning, noise_differs_unless_the_seed_is_the_same) {
  write_text("net.model", "model net(x: f32[1]) { gaussian_noise(x, 1.0, training = true) }\n");
  run_host("EXPECT(at(a, 0) != at(b, 0) || at(a, 0) != at(b, 0));\n"
           "EXPECT(!net_set_option(a, \"seed\", 7) && !net_set_option(b, \"seed\", 7));\n"
           "float first = at(a, 0), second = at(a, 0);\n"
           "EXPECT(first != second && at(b, 0) == first && at(b, 0) == second);\n"
           "EXPECT(!net_set_option(b, \"seed\", 8) && isfinite(at(b, 0)));\n"
           "EXPECT(!net_set_option(b, \"seed\", 8) && at(b, 0) != first);\n"
           "FAILS(net_set_option(a, \"seed\", 0.5), \"whole number\");");
}

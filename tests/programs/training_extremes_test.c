// Losses and optimizers in f32, where their plain formulas would cancel or overflow.
#include "tests/support/results.h"
#include "tests/support/sandbox.h"

#include <math.h>

TestSuite(training_extremes, IN_SANDBOX);

// Each result is a ratio to the true value. The input, which is 1, keeps it from being a constant.
Test(training_extremes, losses_and_clipping_keep_their_digits) {
  write_text("net.model",
             "model net(one: f32[1]) {\n"
             "  sure = one * 1.0\n"
             "  ruled_out = join([-inf * one, one, one], 0)\n"
             "  stack([\n"
             "    log_cosh(0, 1e-6 * one) / 5e-13,\n"
             "    log_cosh(0, 0.9 * one) / 0.35983043,\n"
             "    log_cosh(0, -3e38 * one) / 3e38,\n"
             "    msle(1e6, 1000001 * one) / 9.99997e-13,\n"
             "    binary_crossentropy(1, 30 * one, from_logits = true) / exp(-30),\n"
             "    binary_crossentropy(0, 1e-6 * one) / 1e-6,\n"
             "    binary_focal_crossentropy(1, 20 * one, from_logits = true) / exp(-60),\n"
             "    1 + grad(binary_focal_crossentropy(1, sure, gamma = 0.5), sure)[0],\n"
             "    categorical_crossentropy([0, 1, 0], ruled_out, from_logits = true) / log(2),\n"
             "    clip_by_global_norm([3e30 * one, 4e30 * one], 5)[1][0] / 4])\n"
             "}\n");
  must_run("tfcc net.model --cpu native --gpu none && printf 'one\\n1\\n' >one.csv && "
           "./net predict --data one.csv --to out.npy");
  Array ratios = read_array("out.npy");
  cr_assert_eq(array_size(&ratios), 10);
  for (int64_t i = 0; i < array_size(&ratios); i++) {
    double ratio = 0;
    array_read(&ratios, i, 1, &ratio);
    cr_assert(fabs(ratio - 1) < 1e-5, "result %d is %g of its true value", (int)i, ratio);
  }
}

Test(training_extremes, weights_without_a_gradient_stay_finite) {
  const char *const optimizers[] = {"adafactor()", "ftrl(initial_accumulator_value = 0)"};
  must_run("printf 'a,b,y\\n1,0,5\\n2,0,3\\n' >rows.csv");
  for (size_t i = 0; i < sizeof optimizers / sizeof *optimizers; i++) {
    write_text("net.model", formatted("model net(x: f32[2]) { dense(x, 2)[:1] }\n"
                                      "train {\n  loss = mse\n  optimizer = %s\n}\n",
                                      optimizers[i]));
    const char *log = must_run("tfcc net.model --cpu native --gpu none && "
                               "./net --data rows.csv --epochs 2 --json --out run%zu",
                               i);
    cr_assert(isfinite(event_number(log, "epoch", -1, "loss")));
  }
}

Test(training_extremes, a_variance_beyond_f32_stops_the_run) {
  write_text("net.model", "model net(x: f32[1]) { x |> normalization() |> dense(1) }\n"
                          "train {\n  loss = mse\n  optimizer = sgd()\n}\n");
  must_run(
      "printf 'mass,y\\n1e30,1\\n3e30,2\\n' >rows.csv && tfcc net.model --cpu native --gpu none");
  cr_assert_neq(run_command("./net --data rows.csv").status, 0);
}

Test(training_extremes, a_long_running_sum_does_not_drift) {
  compile_model("m", "model m(x: f32[2]) {\n"
                     "  sums = cumsum(broadcast_to(x[:, none], [2, 300001]), 1)\n"
                     "  int(max(abs(sums / x[:, none] / (iota([300001]) + 1) - 1)) < 1e-5)\n}\n");
  write_text("x.csv", "a,b\n297.13,0.1\n");
  cr_assert_str_eq(must_run("./m predict --data x.csv"), "output\n1\n");
}

Test(training_extremes, the_highest_distance_is_not_called_the_class) {
  const char *const scores[] = {"-y_pred", "y_pred"};
  write_text("rows.csv", "x,y\n1,ant\n2,bee\n");
  for (int i = 0; i < 2; i++) {
    compile_model("m", formatted("def own(y_true, y_pred) { -log_softmax(%s)[y_true] }\n"
                                 "model m(x: f32[1]) { square(dense(x, 2)) }\n"
                                 "train {\n  loss = own\n  optimizer = sgd()\n}\n",
                                 scores[i]));
    must_run("./m --data rows.csv --out run%d", i);
    cr_assert_eq(run_command("./m predict --out run%d | grep -E '^(ant|bee),'", i).status, !i);
  }
}

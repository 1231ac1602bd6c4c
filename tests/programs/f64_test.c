// tfcc --precision f64, as a user meets it.
#include "tests/programs/small_network.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"
#include "tests/support/sanitizer.h"

#include <math.h>
#include <stdlib.h>

#define IN_F64 " --cpu native --gpu none --precision f64"

TestSuite(f64, IN_SANDBOX);

static const char LINE[] = "option rate = 0.1\n"
                           "model line(x: f32[1]) {\n"
                           "  param w = array([1 / 3])\n"
                           "  w * x\n"
                           "}\n"
                           "train {\n"
                           "  loss = mse\n"
                           "  optimizer = sgd(learning_rate = rate)\n"
                           "  epochs = 1\n"
                           "}\n";
static const double X = 1.0000000001234567, Y = 0.70000000000123457, RATE = 0.12345678901234567;

static double loss_at(double w) {
  return (w * X - Y) * (w * X - Y);
}

static double after_step(double w) {
  return w - RATE * 2 * (w * X - Y) * X;
}

static void assert_close(double actual, double expected) {
  cr_assert_leq(fabs(actual - expected), 2e-15 * fabs(expected), "%.17g is not %.17g", actual,
                expected);
}

static void compile_line(void) {
  write_text("line.model", LINE);
  write_text("rows.csv", formatted("x,y\n%.17g,%.17g\n", X, Y));
  must_run("tfcc line.model" IN_F64);
}

static double last_number(const char *command) {
  return strtod(must_run("%s | tail -n 1", command), NULL);
}

Test(f64, keeps_every_digit_from_the_data_to_the_results) {
  compile_line();
  const char *train = formatted("./line --data rows.csv --rate %.17g --out run --json", RATE);
  const char *log = must_run("%s", train);
  assert_close(event_number(log, "epoch", 0, "loss"), loss_at(1.0 / 3));
  cr_assert_eq(event_number(log, "epoch", 0, "learning_rate"), RATE);
  double w = after_step(1.0 / 3);
  assert_close(event_number(must_run("%s --epochs 2", train), "epoch", 0, "loss"), loss_at(w));
  assert_close(last_number("sed -n 2p run/history.csv | cut -d, -f2"), loss_at(1.0 / 3));
  assert_failure(run_command("%s --rate %.17g", train, nextafter(RATE, 1)), 1, "--rate was");

  w = after_step(w);
  assert_close(event_number(must_run("./line evaluate --out run --json"), "evaluate", 0, "loss"),
               loss_at(w));
  assert_close(last_number("./line predict --out run"), w * X);
  write_npy_file("x.npy", "<f8", "(1, 1)", &X, sizeof X);
  must_run("tfcc line.model --weights run -o built" IN_F64);
  must_run("./built predict --data x.npy --to y.npy");
  Array y = read_array("y.npy");
  double predicted = 0;
  array_read(&y, 0, 1, &predicted);
  assert_close(predicted, w * X);
  assert_contains(must_run("./line --data rows.csv --json"), "\"learning_rate\": 0.1,");
}

Test(f64, shares_weights_but_no_run_with_f32) {
  compile_line();
  must_run("tfcc line.model --cpu native --gpu none -o single");
  assert_failure(run_command("./single --precision f64"), 2, "tfcc --precision f64");
  assert_failure(run_command("./line --precision f32"), 2, "tfcc --precision f32");
  must_run("./single --data rows.csv --out in_f32 && ./line --data rows.csv --out in_f64");
  assert_failure(run_command("./line --data rows.csv --out in_f32 --epochs 2"), 1,
                 "(--precision was f32 and is now f64)");
  assert_failure(run_command("./single --data rows.csv --out in_f64 --epochs 2"), 1,
                 "(--precision was f64 and is now f32)");
  double exact = last_number("./line predict --weights in_f64");
  cr_assert_float_eq(last_number("./single predict --weights in_f64"), exact, 1e-7);
  cr_assert_float_eq(last_number("./line predict --weights in_f32"), exact, 1e-7);

  must_run("./single --data rows.csv && ./line --data rows.csv");
  cr_assert_eq(last_number("./line predict"), exact, "it takes the run in its own precision");
}

// The first feature varies in its tenth digit, and the second is constant.
Test(f64, normalizes_what_f32_takes_for_constant) {
  write_text("net.model", "model net(x: f32[2]) { normalization(x) }\n"
                          "train { loss = mse, optimizer = sgd, epochs = 1, batch_size = 7 }\n");
  must_run("for i in $(seq 150); do echo 1700000000.1,0.7,0,0; echo 1700000000.3,0.7,1,2; done "
           "> rows.csv");
  write_text("new.csv", "1700000000.4,1.7,0,0\n");
  must_run("tfcc net.model -o double" IN_F64 " && tfcc net.model --cpu native --gpu none");
  must_run("./double --data rows.csv --out in_f64 && ./net --data rows.csv --out in_f32");
  const char *predict = "./double predict --data new.csv --weights";
  cr_assert_float_eq(last_number(formatted("%s in_f64 | cut -d, -f1", predict)), 2, 1e-4);
  cr_assert_float_eq(last_number(formatted("%s in_f64 | cut -d, -f2", predict)), 1, 1e-12);
  cr_assert_float_eq(last_number(formatted("%s in_f32 | cut -d, -f2", predict)), 1, 1e-6);
}

Test(f64, holds_numbers_beyond_f32) {
  write_text("far.model", "option big = 1e200\n"
                          "model far() { stack([hypot(3 * big, 4 * big) / big, nan_to_num(big * "
                          "big)]) }\n");
  must_run("tfcc far.model" IN_F64);
  cr_assert_str_eq(must_run("./far --big 0x1p900"), "[5, 1.7976931348623157e+308]\n");
  assert_failure(run_command("tfcc far.model"), 1, "must fit in an f32");
}

Test(f64, log_cosh_keeps_its_digits) {
  write_text("m.model", "option gap = 0\nmodel m() { log_cosh([0.0], stack([gap])) }\n");
  must_run("tfcc m.model" IN_F64);
  assert_close(last_number("./m --gap 0.999"), (double)logl(coshl(0.999)));
}

Test(f64, openblas_gives_the_same_weights) {
  write_sample_images(SMALL_ROWS, 9, 3, 5);
  write_text("net.model", SMALL_NETWORK);
  must_run("tfcc net.model" IN_F64 " && tfcc net.model --blas -o blas" IN_F64);
  Outcome outcome = run_command("./blas --out blas_run");
  if (outcome.status && !getenv("TFCC_ALL_TOOLS") && strstr(outcome.err, "was not found"))
    cr_skip_test("no OpenBLAS");
  cr_assert_eq(outcome.status, 0, "%s", outcome.err);
  must_run("./net --out own");
  cr_assert_lt(weights_distance("own/weights.safetensors", "blas_run/weights.safetensors"), 1e-12);
  cr_assert_gt(event_number(must_run("./net bench --runs 1 --json"), "bench", 0, "gflops"), 0);
}

static void assert_host_steps_in_f64(const char *compiler, const char *sources) {
  write_text("line.model", LINE);
  must_run("tfcc line.model --library" IN_F64);
  must_run("%s -Wall -Werror -I. %s %s libline.a -pthread -ldl -lm -o host", compiler,
           SANITIZER_FLAGS, sources);
  char *rest = NULL;
  assert_close(strtod(must_run("./host"), &rest), loss_at(1.0 / 3));
  assert_close(strtod(rest, NULL), after_step(1.0 / 3) * X);
}

Test(f64, a_library_takes_doubles_in_c) {
  write_text("host.c", formatted("#include \"line.h\"\n#include <stdio.h>\n"
                                 "int main(void) {\n"
                                 "  double x = %.17g, y = %.17g, loss = 0;\n"
                                 "  line_model *m = NULL;\n"
                                 "  int failed = line_create(&m, \"cpu\", 1) ||\n"
                                 "    line_set_option(m, \"rate\", %.17g) ||\n"
                                 "    line_train_step(m, 1, &x, &y, &loss) ||\n"
                                 "    line_predict(m, 1, &x, &y);\n"
                                 "  printf(\"%%.17g %%.17g\", loss, y);\n"
                                 "  line_destroy(m);\n"
                                 "  return failed;\n"
                                 "}\n",
                                 X, Y, RATE));
  assert_host_steps_in_f64(TFCC_BUILD_CC, "host.c");
}

Test(f64, a_library_takes_doubles_in_fortran) {
  need_tool("gfortran");
  write_text("host.f90", formatted("use line_library\n"
                                   "type(line_model) :: m\n"
                                   "double precision :: x(1) = %.17gd0, y(1) = %.17gd0, loss\n"
                                   "if (line_create(m) /= 0) stop 1\n"
                                   "if (line_set_option(m, 'rate', %.17gd0) /= 0) stop 1\n"
                                   "if (line_train_step(m, 1, x, y, loss) /= 0) stop 1\n"
                                   "if (line_predict(m, 1, x, y) /= 0) stop 1\n"
                                   "print *, loss, y\n"
                                   "call line_destroy(m)\n"
                                   "end\n",
                                   X, Y, RATE));
  assert_host_steps_in_f64("gfortran", "line.f90 host.f90");
}

// An import trains as its source does: see fixtures/training.py.
#include "tests/compiler/interop/onnx/interpreted.h"
#include "tests/compiler/interop/onnx/sketch.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <math.h>

#define FIXTURES SOURCE_FOLDER "/tests/compiler/interop/onnx/training"

TestSuite(onnx_training, IN_SANDBOX);

Test(onnx_training, takes_the_steps_of_pytorch) {
  need_onnx();
  const struct {
    const char *name;
    double loss;
  } cases[] = {
      {"tied_folded", 0.9098542}, {"tied_dynamo", 0.9098542}, {"equal_dynamo", 0.974849},
      {"zeros", 1.151929},        {"zeros_dynamo", 1.151929}, {"layers", 1.043809},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) {
    const char *name = cases[i].name;
    must_run("tfcc import '" FIXTURES "/%s.onnx' -o imported.model", name);
    compile_model(
        name, formatted("%s\ntrain {\n  loss = mse\n  optimizer = sgd(learning_rate = 0.3)\n}\n",
                        read_whole("imported.model", NULL)));
    const char *out =
        must_run("cp '" FIXTURES "'/?.npy . && ./%s train --weights imported.safetensors --data "
                 "x.npy,y.npy --epochs 3 --json",
                 name);
    double loss = event_number(out, "epoch", -1, "loss");
    cr_expect_leq(fabs(loss - cases[i].loss), 2e-5, "%s has the loss %.7g", name, loss);
  }
}

static Outcome import_lines(const char *lines) {
  need_onnx();
  write_sketch("net.onnx", formatted("input x f32 n,3\n%s\noutput y", lines));
  return run_command("tfcc import net.onnx -o net.model");
}

Test(onnx_training, holds_each_stored_element_once) {
  const char *const uses[] = {
      "node Transpose w v\nnode MatMul h,v y",
      "node Gemm h,w y transB=1",
      "node Identity w v\nnode MatMul h,v y",
      "node Cast w v to=1\nnode Gemm h,v,b y",
      "node Slice w,zero,two v\nnode Gemm h,v y transB=1",
      "node Concat w,w v axis=1\nnode MatMul h,v y",
      "integers twice 1,2\nnode Tile w,twice v\nnode MatMul h,v y",
      "node Slice w,zero,one v\nnode Add h,v y",
  };
  for (int i = 0; i < COUNT_OF(uses); i++) {
    Outcome outcome =
        import_lines(formatted("weight w 3,3\nweight b 3\nintegers zero 0\nintegers one 1\n"
                               "integers two 2\nnode Gemm x,w,b h\n%s",
                               uses[i]));
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    assert_contains(must_run("tfcc check net.model | tr -s ' '"), "Parameters 12");
  }
}

Test(onnx_training, keeps_layers_that_hold_separate_parts_of_a_tensor) {
  import_lines("weight w 3,6\nnode Split w a,b axis=1\nnode MatMul x,a h\nnode MatMul h,b y");
  cr_assert_str_eq(must_run("grep -c 'dense(' net.model"), "2\n");
}

Test(onnx_training, writes_down_what_the_file_leaves_open) {
  import_lines("weight table 2,3\nweight gain 1\ninteger one 1\nnode Unsqueeze x,one u\n"
               "node Add u,table h\nnode Mul h,gain y");
  const char *model = read_whole("net.model", NULL);
  assert_contains(model, "table: ONNX does not tell parameters from buffers");
  assert_contains(model, "gain: ONNX does not tell parameters from constants");
}

Test(onnx_training, refuses_what_it_would_compute_otherwise) {
  assert_failure(import_lines("weight w 3\nnode BatchNormalization x,w,w,w,w y training_mode=1"), 1,
                 "export after model.eval()");
  assert_failure(import_lines("integer prime 73856093\nnode Cast x i to=7\nnode Mul i,prime y"), 1,
                 "it needs 64 bits");
}

// The factor is too small to be refused at import.
Test(onnx_training, stops_at_a_product_that_needs_64_bits) {
  import_lines("integer prime 1000003\nnode Cast x i to=7\nnode Mul i,prime y");
  compile_model("net", read_whole("net.model", NULL));
  write_npy_file("small.npy", "<f4", "(1, 3)", (float[]){1, -2147, 2147}, sizeof(float[3]));
  write_npy_file("large.npy", "<f4", "(1, 3)", (float[]){1, 2, 2148}, sizeof(float[3]));
  assert_contains(must_run("./net predict --data small.npy"), "2147006441");
  assert_failure(run_command("./net predict --data large.npy"), 1, "does not fit in i32");
}

// The slope of LeakyRelu is an f32, like all attributes.
Test(onnx_training, keeps_the_digits_of_f64) {
  assert_failure(import_lines("integer start 1700000001\nintegers sizes 3,7,9,11,13,17,19,21,23\n"
                              "integer one 1\nnode Cast one unit to=11\nnode Cast sizes n to=11\n"
                              "node Div unit,n table\nnode Cast start s to=11\n"
                              "node Cast x d to=11\nnode Sub d,s e\nnode LeakyRelu e r\n"
                              "node Concat r,r,r c axis=1\nnode Mul c,table y"),
                 0, "it needs --precision f64");
  assert_failure(run_command("tfcc net.model"), 1, "compile with --precision f64");
  must_run("tfcc net.model --precision f64 --weights net.safetensors --cpu native --gpu none");
  write_text("x.csv", "1700000000.5,1700000003,0\n");
  must_run("./net predict --data x.csv --to y.npy");
  Array y = read_array("y.npy");
  double values[2];
  array_read(&y, 0, 2, values);
  cr_expect_float_eq(values[0], -0.5 * 0.01F / 3, 1e-18);
  cr_expect_float_eq(values[1], 2.0 / 7, 1e-16);
}

static Array predicted(const char *lines, const float *rows, int count) {
  cr_assert_eq(import_lines(lines).status, 0);
  write_npy_file("x.npy", "<f4", formatted("(%d, 3)", count), rows,
                 (int64_t)count * 3 * (int64_t)sizeof *rows);
  compile_model("built", read_whole("net.model", NULL));
  must_run("./built predict --data x.npy --to y.npy");
  return read_array("y.npy");
}

// The sum of two nodes is 2 only where their draws differ.
Test(onnx_training, drops_out_in_predictions_if_the_file_does) {
  enum { ROWS = 200 };
  float ones[3 * ROWS];
  for (int i = 0; i < 3 * ROWS; i++) ones[i] = 1;
  Array y = predicted("integer one 1\nnode Cast one on to=9\nnode Dropout x,,on a\n"
                      "node Dropout x,,on b\nnode Add a,b y",
                      ones, ROWS);
  int twos = 0;
  for (int i = 0; i < 3 * ROWS; i++) {
    double value = 0;
    array_read(&y, i, 1, &value);
    twos += value == 2;
  }
  cr_assert(twos > ROWS && twos < 2 * ROWS, "%d cells are 2", twos);
}

Test(onnx_training, rounds_in_a_cast_to_f16_and_back) {
  Array y = predicted("node Cast x h to=10\nnode Cast h y to=1",
                      (float[]){0.1F, 2049, 1e-7F, -65519, 0, 2051}, 2);
  const double wanted[] = {0.0999755859375, 2048, 0x1p-23, -65504, 0, 2052};
  for (int i = 0; i < COUNT_OF(wanted); i++) {
    double value = 0;
    array_read(&y, i, 1, &value);
    cr_expect_eq(value, wanted[i], "element %d is %g", i, value);
  }
}

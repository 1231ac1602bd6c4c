// What becomes of loops and draws. Their results are checked in exported_test.c.
#include "tests/compiler/interop/onnx/interpreted.h"
#include "tests/compiler/interop/onnx/sketch.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <math.h>

#define FIXTURES SOURCE_FOLDER "/tests/compiler/interop/onnx/fixtures"

TestSuite(onnx_loops, IN_SANDBOX);

// `iteration` makes g of h, and the condition `go`.
static Outcome import_loop(const char *iterations, const char *iteration) {
  need_onnx();
  write_sketch("net.onnx",
               formatted("input x f32 n,4\nweight cell.weight 4,4\ninteger one 1\nintegers first "
                         "0\nintegers along 1\n"
                         "%s\nnode Equal one,one yes\n"
                         "body\ninput i\ninput c\ninput h\n%s\noutput go\noutput g\nend\n"
                         "node Loop iterations,yes,x y body\noutput y",
                         iterations, iteration));
  return run_command("tfcc import net.onnx -o net.model");
}

Test(onnx_loops, a_million_iterations_are_one_scan) {
  cr_assert_eq(
      import_loop("integer iterations 1000000", "node MatMul h,cell.weight g\nnode Identity c go")
          .status,
      0);
  assert_contains(read_whole("net.model", NULL), "scan(loop_1(name = \"\"), x, length = 1000000)");
  assert_contains(read_whole("net.model", NULL),
                  "dense(carry, 4, use_bias = false, name = \"cell\")");
}

Test(onnx_loops, the_fixtures_stay_loops) {
  need_onnx();
  const char *names[] = {"loops", "scans", "moving_slices", "keras_masked"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    Arena *arena = arena_create();
    const char *text = import_text(
        import_in_process(arena, formatted(FIXTURES "/%s/model.onnx", names[i]), NULL, 0));
    assert_contains(text, "scan(");
    cr_assert_null(strstr(text, "written out"), "%s", text);
    arena_destroy(arena);
  }
}

Test(onnx_loops, refuses_by_name_what_has_no_fixed_end) {
  const char *plain = "node Tanh h g\nnode Identity c go";
  assert_failure(import_loop("input iterations i64 1", plain), 1, "-D iterations=A,B,...");
  assert_failure(import_loop("integer iterations 9",
                             "node Tanh h g\nnode ReduceMax cell.weight m\nnode Less m,m go"),
                 1, "node 2 (Loop): when it ends depends on the data");
  assert_failure(import_loop("integer iterations 9", "node Mystery h g\nnode Identity c go"), 1,
                 "node 1 (Mystery) in node 2: this operator is not supported");
  assert_failure(import_loop("integer iterations 9000000000000000000", plain), 1,
                 "too many iterations");
  cr_assert(!path_exists("net.model") && !path_exists("net.safetensors"));
}

// The sum of 16 normal draws has the variance 16 only if each node and each iteration draws anew.
Test(onnx_loops, every_node_iteration_and_example_has_its_own_draws) {
  enum { ROWS = 1000 };
  Outcome outcome = import_loop(
      "integer iterations 8",
      "node RandomNormalLike x a\nnode RandomNormalLike x b\nnode Sum h,a,b g\nnode Identity c go");
  assert_contains(outcome.err, "draws random numbers");
  compile_model("net", read_whole("net.model", NULL));
  write_npy_file("x.npy", "<f4", "(1000, 4)", scratch_memory(sizeof(float[ROWS][4])),
                 sizeof(float[ROWS][4]));
  must_run("./net predict --data x.npy --to y.npy");
  Array y = read_array("y.npy");
  double sum = 0, squares = 0;
  for (int i = 0; i < ROWS * 4; i++) {
    double value = 0;
    array_read(&y, i, 1, &value);
    sum += value / (ROWS * 4);
    squares += value * value / (ROWS * 4);
  }
  cr_assert_lt(fabs(sum), 0.25);
  cr_assert_lt(fabs(squares - 16), 1.5, "%g", squares);
}

Test(onnx_loops, draws_in_a_computed_shape_have_the_batch) {
  need_onnx();
  write_sketch("net.onnx", "input x f32 n,4\nnode Shape x size\nnode ConstantOfShape size zeros\n"
                           "node RandomUniformLike zeros u\nnode Add x,u y\n"
                           "node Multinomial y classes sample_size=3\noutput y\noutput classes");
  must_run("tfcc import net.onnx -o net.model");
  assert_contains(read_whole("net.model", NULL), "x + random_uniform([4], 0.0, 1.0)");
  assert_contains(read_whole("net.model", NULL), "categorical(x, 3)");
}

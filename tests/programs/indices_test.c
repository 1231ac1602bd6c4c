// An index that the model computes is checked as the program runs.
#include "tests/support/sandbox.h"

TestSuite(indices, IN_SANDBOX);

Test(indices, one_out_of_range_stops_a_prediction) {
  compile_model("m", "model m(site: i32, shift: i32) {\n"
                     "  array([10.0, 20.0, 30.0, 40.0, 50.0, 60.0])[site * 3 + shift]\n}\n");
  write_text("good.csv", "site,shift\n0,1\n1,2\n-1,0\n");
  write_text("bad.csv", "site,shift\n0,1\n9,0\n");
  cr_assert_str_eq(must_run("./m predict --data good.csv"), "output\n20\n60\n40\n");
  Outcome refused = run_command("./m predict --data bad.csv --to p.csv");
  assert_failure(refused, 1, "an index at m.model:2:3 is out of range: it must be from -6 to 5");
  cr_assert_not(path_exists("p.csv"));
}

Test(indices, one_inside_a_scan_stops_training) {
  compile_model("m", "def hop(place, step, table) { [place + step, table[place + step]] }\n"
                     "model m(steps: i32[2]) {\n"
                     "  param table = ones([4])\n"
                     "  sum(scan(hop(table = table), 0, steps)[1])\n}\n"
                     "train {\n  loss = mse\n  optimizer = sgd()\n}\n");
  write_text("good.csv", "a,b,y\n1,2,5\n0,3,1\n");
  write_text("bad.csv", "a,b,y\n1,2,5\n2,2,1\n");
  must_run("./m --data good.csv --out good && ./m --data good.csv --out good --epochs 2");
  assert_failure(run_command("./m --data bad.csv --out bad"), 1, "m.model:1:46 is out of range");
  cr_assert_not(path_exists("bad/weights.safetensors"));
}

Test(indices, a_computed_label_is_one_too) {
  compile_model("m", "model m(x: f32[1]) { dense(x, 3) }\n"
                     "train {\n  loss = sparse_categorical_crossentropy(from_logits = true)\n"
                     "  optimizer = sgd()\n  target = int(2 * x[0])\n}\n");
  write_text("x.csv", "x\n0.5\n1.5\n");
  assert_failure(run_command("./m --data x.csv"), 1, "it must be from 0 to 2");
}

Test(indices, those_that_cannot_miss_cost_nothing) {
  write_text("m.model",
             "model m(x: f32[8, 8, 1], i: i32) {\n"
             "  y = x |> random_crop(5, 5) |> random_zoom(0.1) |> resizing(9, 9) |> ravel()\n"
             "  dense(y[[argmax(y), clip(i, 0, 80), i % 81]], 1)\n}\n"
             "train {\n  loss = mse\n  optimizer = sgd()\n}\n");
  must_run("! tfcc m.model --emit ir | grep 'out of range'");
  must_run("sed -i 's/80/81/' m.model && tfcc m.model --emit ir | grep 'out of range'");
}

Test(indices, none_slips_through_a_slice_a_clip_or_a_first_value) {
  const char *const bodies[] = {"slice(x, [int(x[0]) * 2], [2])", "x[int(clip(log(x[0]), 0, 2))]",
                                "state s = iota([3])[randint([], 2, 4) + 1]\n  x + s"};
  write_text("x.csv", "a,b,c\n-1,2,3\n");
  for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
    compile_model("m", formatted("model m(x: f32[3]) {\n  %s\n}\n", bodies[i]));
    assert_failure(run_command("./m predict --weights initial --data x.csv"), 1, "out of range");
  }
}

Test(indices, an_ignored_label_needs_no_class_weight) {
  compile_model("m", "model m(x: f32[1]) { dense(x, 2, activation = softmax) }\n"
                     "train {\n  loss = sparse_categorical_crossentropy(ignore_class = 255)\n"
                     "  optimizer = sgd()\n  class_weight = [1, 2]\n}\n");
  must_run("printf 'x,y\\n1,1\\n2,255\\n' >rows.csv && ./m --data rows.csv");
}

Test(indices, a_failed_cast_is_found_behind_arithmetic) {
  const char *const indices[] = {"int(log(x)) + 1",
                                 "int(log(x)) * 2 + 1",
                                 "int(0.5 * int(log(x))) + 1",
                                 "scan(hop, 1, log(x)[none])[0]",
                                 "int(1 / (x + 1)) * 2",
                                 "sum(int(log(stack([x, 1]))) // 2)",
                                 "join([iota([1]), int(log(x))[none]], 0)[1] - 1"};
  write_text("good.csv", "x\n1\n");
  write_text("bad.csv", "x\n-1\n");
  for (size_t i = 0; i < sizeof indices / sizeof *indices; i++) {
    compile_model("m", formatted("def hop(place, x) { [place + int(x), none] }\n"
                                 "model m(x: f32) { (10.0 * iota([4]))[%s] }\n",
                                 indices[i]));
    must_run("./m predict --data good.csv");
    assert_failure(run_command("./m predict --data bad.csv"), 1, "it must be from -4 to 3");
  }
}

Test(indices, a_failed_cast_that_is_set_aside_is_no_error) {
  compile_model("m", "model m(x: f32, k: i32) {\n"
                     "  i = int(log(x))\n"
                     "  (10.0 * iota([4]))[stack([where(x > 0, i, 1), clip(i, 0, 1), i % 2,\n"
                     "                            stack([i, k])[k]]) + k] |> sum()\n}\n");
  write_text("x.csv", "x,k\n-1,1\n");
  cr_assert_str_eq(must_run("./m predict --data x.csv"), "output\n60\n");
}

Test(indices, a_sum_or_product_beyond_i32_is_an_error) {
  const char *const bodies[] = {"sum(x)", "cumsum(x)[-1]", "prod(x)", "cumprod(x)[-1]",
                                "trace(stack([x, x]))"};
  const char *const results[] = {"2147483646", "2147483646", "-2147483647", "-2147483647",
                                 "2147483646"};
  write_text("good.csv", "a,b\n2147483647,-1\n");
  write_text("bad.csv", "a,b\n2147483647,2\n");
  for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
    compile_model("m", formatted("model m(x: i32[2]) { %s }\n", bodies[i]));
    cr_assert_str_eq(must_run("./m predict --data good.csv"),
                     formatted("output\n%s\n", results[i]));
    assert_failure(run_command("./m predict --data bad.csv"), 1, "does not fit in i32");
  }
  write_text("m.model", "model m(x: u8[500, 500]) { [sum(x), sum(x > 0), cumsum(x > 0, 0)] }\n");
  must_run("! tfcc m.model --emit ir | grep 'does not fit'");
}

// Data blocks and fields on tables: what reaches the model, and which split each example is in.
#include "tests/support/results.h"
#include "tests/support/sandbox.h"
#include "tests/support/sanitizer.h"

TestSuite(fields, IN_SANDBOX);

#define SGD "optimizer = sgd(learning_rate = 0.1)\n"

Test(fields, categories_keep_their_levels) {
  compile_model(
      "m",
      "data(kind: category(4) from \"the kind\", size: category([\"s\", \"l\"]), target: f32) {\n"
      "  x = float(stack([kind, size]))\n}\n"
      "model m(x: f32[2]) { param unused = 0.0\n x[0] * 10 + x[1] + 0 * unused }\n"
      "train { loss = mse\n" SGD "}");
  write_text("a.csv",
             "note,the kind,size,target\nhi,pear,l,1\nho,apple,s,2\nhe,,s,3\n,fig,l,4\n,,,\n\n");
  must_run("./m --data a.csv");
  cr_expect_str_eq(must_run("./m predict"), "target\n21\n0\n30\n11\n");
  write_text("b.csv", "size,id,the kind\ns,007,pear\nl,=x,kiwi\n");
  Outcome later = run_command("./m predict --data b.csv --keep id");
  cr_expect_str_eq(later.out, "id,target\n007,20\n\"'=x\",31\n");
  assert_contains(later.err, "1 of the rows have a level of the kind that training never saw");
  assert_contains(must_run("./m predict --data b.csv --keep id --json"), "\"007\"");
  write_text("c.csv", "size,the kind\ns,pear\nxl,fig\n");
  assert_failure(run_command("./m predict --data c.csv"), 1, "\"xl\" is not a level of `size`");
}

// It predicts the number of the level.
static void compile_level_numbers(void) {
  compile_model("m", "model m(code: category(8)) { param unused = 0.0\n code + 0 * unused }\n"
                     "train { loss = mse\n" SGD "}");
}

Test(fields, only_training_rows_give_levels) {
  compile_level_numbers();
  write_text("a.csv", "day,code,y\n1,b,0\n2,d,1\n3,,2\n4,a,2\n5,c,2\n");
  Outcome trained = run_command(
      "./m --data a.csv --target y --time day --validation-from 4 --test-from 5 --json");
  assert_contains(trained.err, "2 of the rows have a level of code that training never saw");
  cr_expect_eq(event_number(trained.out, "epoch", 0, "loss"), 0);
  cr_expect_eq(event_number(trained.out, "epoch", 0, "val_loss"), 0);
  cr_expect_eq(event_number(trained.out, "evaluate", 0, "loss"), 0);
  cr_expect_str_eq(must_run("./m predict --test-from none"), "y\n0\n1\n2\n2\n2\n");
}

Test(fields, codes_that_are_equal_as_numbers_stay_apart) {
  compile_level_numbers();
  write_text("a.csv", "code,y\n1.1,0\n1.10,1\n01,2\n1,3\n2.0,4\n");
  write_text("b.csv", "code\n1.0\n2\n1.100\n");
  cr_expect_str_eq(must_run("./m --data a.csv --target y >log && ./m predict"),
                   "y\n2\n3\n0\n1\n4\n");
  cr_expect_str_eq(must_run("./m predict --data b.csv"), "y\n1\n4\n5\n");
}

static const char *const SERIES =
    "day,site,v\n2024-02-27,a,1\n2024-02-28,a,2\n2024-02-29,a,3\n2024-03-01,a,4\n"
    "2024-03-05,a,5\n2024-03-06,a,6\n2024-03-07,a,7\n";

// Its loss is the mean of the targets.
static void compile_forecaster(void) {
  compile_model("m", "data(x: past(f32, 2) from \"v\", target: future(f32, 1) from \"v\") {}\n"
                     "def plain(y_true, y_pred) { y_true + 0 * y_pred }\n"
                     "model m(x: f32[2]) { param unused = 0.0\n x[:1] * 10 + x[1:] + 0 * unused }\n"
                     "train { loss = plain\n" SGD "time = \"day\" }");
  write_text("a.csv", SERIES);
}

Test(fields, windows_span_no_gap_and_forecast_past_the_end) {
  compile_forecaster();
  Outcome trained = run_command("./m --data a.csv --json --out run");
  assert_contains(trained.err, "left out 2 windows that would span a gap in day");
  cr_expect_float_eq(event_number(trained.out, "epoch", 0, "loss"), (3 + 4 + 7) / 3.0, 1e-6);
  cr_expect_str_eq(
      must_run("./m predict --out run"),
      "day,v\n2024-02-29,12\n2024-03-01,23\n2024-03-02,34\n2024-03-07,56\n2024-03-08,67\n");
  cr_expect_eq(
      event_number(must_run("./m --data a.csv --json --time none --stride 2"), "epoch", 0, "loss"),
      5);

  const char *split = must_run(
      "./m --data a.csv --json --validation-from 2024-03-01 --test-from 2024-03-06 --out split");
  cr_expect_eq(event_number(split, "epoch", 0, "loss"), 3);
  cr_expect_eq(event_number(split, "epoch", 0, "val_loss"), 4);
  cr_expect_eq(event_number(split, "evaluate", 0, "loss"), 7);
  cr_expect_eq(event_number(must_run("./m evaluate --out split --json"), "evaluate", 0, "loss"), 7);

  assert_failure(run_command("./m --data a.csv --validation-split 0.4 --validation-by random"), 1,
                 "overlap");
  must_run("(head -n 1 a.csv; tail -n +2 a.csv | tac) >back.csv; sed "
           "'s/2024-\\(..\\)-\\(..\\)/\\2.\\1.2024/' a.csv >de.csv");
  assert_failure(run_command("./m --data back.csv"), 1,
                 "the time 2024-03-06 does not come after 2024-03-07");
  assert_failure(run_command("./m --data de.csv"), 1, "date(\"%d.%m.%Y\")");
}

Test(fields, later_files_have_their_own_times) {
  compile_forecaster();
  must_run("./m --data a.csv --test-from 2024-03-06 --out run && grep -v 02-27 a.csv >b.csv");
  cr_expect_str_eq(must_run("./m predict --out run --data a.csv"),
                   "day,v\n2024-03-07,56\n2024-03-08,67\n");
  cr_expect_str_eq(must_run("./m predict --out run --data b.csv"),
                   "day,v\n2024-03-01,23\n2024-03-02,34\n2024-03-07,56\n2024-03-08,67\n");
  assert_failure(run_command("./m evaluate --out run --data b.csv"), 1, "--test-from none");
  cr_expect_eq(event_number(must_run("./m evaluate --out run --data b.csv --test-from none --json"),
                            "evaluate", 0, "loss"),
               5.5);

  write_text("hours.csv", "day,v\n2024-01-01 00:00,1\n2024-01-01 01:00,2\n");
  assert_failure(run_command("./m predict --out run --data hours.csv"), 1,
                 "steps of 1 h, but the model was trained on steps of 24");
  cr_expect_str_eq(must_run("./m predict --out run --data hours.csv --time none"), "v\n12\n");

  write_text("zone.csv", "day,v\n2024-01-01 00:00+01:00,1\n2024-01-02 00:00+01:00,2\n");
  cr_expect_str_eq(must_run("./m predict --out run --data zone.csv"),
                   "day,v\n2024-01-02 23:00:00+00:00,12\n");
  assert_failure(run_command("./m predict --out run --data zone.csv --test-from 2024-01-02"), 1,
                 "has a time zone");
}

Test(fields, groups_stay_whole) {
  compile_forecaster();
  write_text("sites.csv", "day,site,v\n1,a,1\n1,b,5\n2,a,2\n2,b,6\n3,a,3\n3,b,7\n4,a,4\n");
  assert_failure(run_command("./m --data sites.csv"), 1, "--groups");
  const char *lines = must_run("./m --data sites.csv --groups site --validation-split 0.3 --json");
  cr_expect_eq(event_number(lines, "epoch", 0, "loss"), 3.5);
  cr_expect_eq(event_number(lines, "epoch", 0, "val_loss"), 7);
  cr_expect_str_eq(must_run("./m predict --keep site"),
                   "site,day,v\na,3,12\na,4,23\na,5,34\nb,3,56\nb,4,67\n");
}

Test(fields, a_stratified_split_takes_its_share_of_each_class) {
  compile_model("m", "def label(y_true, y_pred) { float(y_true) }\n"
                     "model m(x: f32[1]) { dense(x, 2) }\n"
                     "train { loss = sparse_categorical_crossentropy(from_logits = true)\n" SGD
                     "metrics = [label]\n validation_split = 0.25 }");
  must_run("(echo x,y; seq 30 | sed 's/$/,3/'; seq 10 | sed 's/$/,8/') >a.csv");
  cr_expect_eq(event_number(must_run("./m --data a.csv --json"), "epoch", 0, "val_label"), 1);
  const char *lines = must_run("./m --data a.csv --validation-by stratified --json --out even");
  cr_expect_float_eq(event_number(lines, "epoch", 0, "val_label"), 0.25, 0.051);
  assert_contains(must_run("./m predict --out even --limit 1"), "y,3,8\n");
  assert_failure(run_command("./m --data a.csv --validation-by random --out even"), 1,
                 "the training data differs");
}

Test(fields, gaps_are_taken_only_where_the_model_says_so) {
  compile_model("m", "model m(a: f32, b: f32) { param unused = 0.0\n stack([nan_to_num(a - "
                     "data_mean(a)), b]) + 0 * unused }\n"
                     "train { loss = masked(mse)\n metrics = [mae]\n" SGD "}");
  write_text("a.csv", "a,b,u,v\n1,1,NA,3\n-200,2,4,\n5,3,2,3\n9,?,0,0\n");
  Outcome refused = run_command("./m --data a.csv --target u,v");
  assert_failure(refused, 1, "1 of 4 rows have such gaps");
  assert_contains(refused.err, "--missing drop");
  const char *lines =
      must_run("./m --data a.csv --target u,v --missing drop --missing-values -200,-999 --json");
  cr_expect_float_eq(event_number(lines, "epoch", 0, "loss"), (4 + 16 + 0 + 0) / 4.0, 1e-6);
  cr_expect_float_eq(event_number(lines, "epoch", 0, "mae"), (2 + 4 + 0 + 0) / 4.0, 1e-6);
  cr_expect_str_eq(must_run("./m predict --missing drop"), "u,v\n-2,1\n0,2\n2,3\n");
}

Test(fields, examples_are_made_up) {
  const char *model =
      "data() { x = random_uniform([1])\n target = 3 * x }\n"
      "def seen(y_true, y_pred) { y_true }\n"
      "model m(x: f32[1]) { dense(x, 1) }\n"
      "train { loss = mse\n metrics = [seen]\n optimizer = sgd(learning_rate = 0.3)\n"
      "examples = 256\n epochs = 20\n redraw =";
  compile_model("m", formatted("%s true }", model));
  const char *lines = must_run("./m --json --out whole");
  cr_expect_lt(event_number(lines, "epoch", -1, "loss"), 1e-4);
  cr_expect_neq(event_number(lines, "epoch", 0, "seen"), event_number(lines, "epoch", 1, "seen"));
  must_run("./m --epochs 7 --out parts && ./m --out parts");
  cr_expect(same_bytes("whole/weights.safetensors", "parts/weights.safetensors"));
  cr_expect_str_eq(must_run("./m predict --out whole --examples 5 --keep x | wc -l"), "6\n");
  write_text("a.csv", "x,y\n1,5\n2,7\n");
  cr_expect_eq(event_number(must_run("./m --data a.csv --epochs 1 --json"), "epoch", 0, "seen"), 6);
  must_run("./m job slurm");

  compile_model("m", formatted("%s false }", model));
  lines = must_run("./m --json --shuffle false --epochs 2");
  cr_expect_eq(event_number(lines, "epoch", 0, "seen"), event_number(lines, "epoch", 1, "seen"));
}

Test(fields, a_library_takes_the_fields_that_prediction_needs) {
  write_text("net.model", "data(target: f32, v: past(f32, 2), scale: fixed(f32[2]), k: "
                          "category(3)) { x = nan_to_num(v) * scale + k }\n"
                          "model net(x: f32[2]) { sum(x) }");
  write_text("main.c", "#include \"lib/net.h\"\n#include <math.h>\n#include <stdio.h>\n"
                       "int main(void) { net_model *m; float y[2];\n"
                       "  if (net_create(&m, \"cpu\", 1) || net_predict(m, 2, (float[]){1, 2, NAN, "
                       "4}, (float[]){10, 100}, (int32_t[]){0, 2}, y)) return 1;\n"
                       "  printf(\"%g %g\", y[0], y[1]);\n  net_destroy(m);\n}\n");
  must_run("tfcc net.model --library --cpu native --gpu none -o lib && " TFCC_BUILD_CC
           " %s main.c lib/libnet.a -pthread -ldl -lm -o main",
           SANITIZER_FLAGS);
  cr_expect_str_eq(must_run("./main"), "210 404");
}

Test(fields, mistakes_in_a_data_block_are_named) {
  const char *const cases[][2] = {
      {"data(a: f32) { b = a }", "the data block gives no `x`"},
      {"data(x: past(f32, 2)) {}", "gives `x` as f32[2]"},
      {"data(x: past(future(f32, 1), 1)) {}", "has its rows already"},
      {"data(a: f32[1]) { x = dense(a, 1)[0] }", "a data block makes no param"},
      {"data() { x = normalization(random_uniform([1]))[0] }", "have no mean yet"},
      {"train { loss = none, optimizer = sgd(), examples = 5 }", "examples that are made up"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    write_text("m.model", formatted("%s\nmodel m(x: f32) { x }", cases[i][0]));
    assert_failure(run_command("tfcc check m.model"), 1, cases[i][1]);
  }
}

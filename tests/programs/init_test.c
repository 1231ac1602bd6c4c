// What `tfcc init` writes must train as it is.
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <stdio.h>

TestSuite(init, IN_SANDBOX);

// Returns what init said, and then the JSON lines.
static const char *init_and_train(const char *arguments, const char *flags, const char **lines) {
  const char *said = must_run("tfcc init %s -o m.model", arguments);
  *lines = must_run("tfcc m.model --cpu native --gpu none && ./m --json %s", flags);
  return said;
}

static void write_table(void) {
  FILE *table = fopen("a b.csv", "w");
  cr_assert_not_null(table);
  fputs("PlotId,Date,\"a \"\"b\"\", c\",if,remark,same,\"x\\\"\") {\n# }\",kind\n", table);
  for (int row = 0; row < 336; row++) {
    double a = sin(row * 0.3);
    fprintf(table, "%d,%02d/%02d/2021,%g,%s,note %d,1,%g,%s\n", row * 7 % 340, row % 28 + 1,
            row / 28 + 1, row % 40 ? a : -999, row % 9 ? (row % 2 ? "wet" : "dry") : "", row,
            5 * a + row % 2, a > 0 ? "high" : "low");
  }
  fclose(table);
}

Test(init, a_table_with_awkward_names) {
  write_table();
  const char *lines = NULL, *said = init_and_train("'a b.csv'", "--epochs 30", &lines);
  assert_contains(said, "PlotId, which looks like an identifier");
  assert_contains(said, "remark, which is free text");
  assert_contains(said, "same, which never changes");
  assert_contains(said, "`missing_values` has -999");
  assert_contains(read_whole("m.model", NULL), "date(\"%d/%m/%Y\")");
  cr_expect_gt(event_number(lines, "epoch", -1, "val_accuracy"), 0.9);

  init_and_train("'a b.csv' --target 7 --past 4", "--epochs 60", &lines);
  cr_expect_gt(event_number(lines, "epoch", -1, "val_r2_score"), 0.8);
  assert_contains(must_run("cat m.model~"), "stratified"); // the first file is kept
  assert_failure(run_command("tfcc init 'a b.csv' --target same"), 1,
                 "the target same never changes");
  assert_failure(run_command("tfcc init 'a b.csv' --target knid"), 1, "kind");
  write_text("sheet.csv", "a;b;,,\n1.5;2.5;\n2.5;3.5;,,\n4.5;1.5;\n");
  assert_contains(must_run("tfcc init sheet.csv"), "The target is column b");
}

Test(init, forecasts_fit_the_times_of_the_rows) {
  must_run("echo Date,v >stock.csv; echo Date,site,v >panel.csv; echo Year,v >years.csv; "
           "for i in $(seq 0 59); do day=$(date -d \"2024-01-01 +$i days\" +%%F); "
           "[ $((i %% 7)) -gt 4 ] || echo $day,$i.5 >>stock.csv; "
           "for site in a b c; do echo $day,$site,$i.5; done >>panel.csv; "
           "echo $((1900 + i + i / 30 * 5)),$i.5 >>years.csv; done; "
           "(head -n 1 stock.csv; tail -n +2 stock.csv | tac) >back.csv");
  const char *lines = NULL;
  assert_contains(init_and_train("stock.csv --past 10", "--epochs 1", &lines), "such as a weekend");
  assert_contains(init_and_train("panel.csv --past 3", "--epochs 1", &lines),
                  "one series for each site");
  init_and_train("years.csv --past 10", "--epochs 1", &lines);
  assert_contains(must_run("./m predict | tail -n 1"), "1965,");
  assert_failure(run_command("tfcc init back.csv --past 3"), 1, "sort the rows by time");
  assert_failure(run_command("echo Total,1 >>stock.csv; tfcc init stock.csv --past 3"), 1,
                 "\"Total\" is not a date");
  assert_failure(run_command("tfcc init years.csv --past 60"), 1, "shorten the windows");
}

Test(init, arrays_and_grids) {
  const char *lines = NULL;
  write_sample_images(200, 9, 3, 4);
  init_and_train("x.npy,y.npy", "--epochs 10", &lines);
  cr_expect_gt(event_number(lines, "epoch", -1, "val_accuracy"), 0.8);
  write_named_samples(20);
  assert_contains(must_run("tfcc init mnist -o digits.model && tfcc check digits.model"), "28, 28");

  must_run("cp -r " SOURCE_FOLDER "/tests/programs/fixtures/sources/era .");
  assert_failure(run_command("tfcc init 'era/*.nc'"), 1, "--target");
  init_and_train("'era/*.nc' --target sst --past 2", "", &lines);
  cr_expect_lt(event_number(lines, "epoch", -1, "val_mae"), 1);
}

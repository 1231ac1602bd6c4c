// Each model for researchers in models/ is compiled, and learns a small made-up task.
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

TestSuite(examples, IN_SANDBOX);

// Returns the JSON lines. The last epoch's loss must be below that share of the first's.
static const char *train(const char *name, const char *defines, const char *flags, double share) {
  must_run("tfcc \"$MODELS/%s.model\" --cpu native --gpu none %s", name, defines);
  const char *lines = must_run("./%s --json --threads 1 %s", name, flags);
  double first = event_number(lines, "epoch", 0, "loss");
  double last = event_number(lines, "epoch", -1, "loss");
  cr_expect_lt(last, share * first, "%s went from %g to %g", name, first, last);
  return lines;
}

// From 0 to 1, and evenly spread for each `which`.
static double scattered(int row, int which) {
  static const int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
  return fmod((row + 1) * sqrt(primes[which]), 1);
}

typedef double Cell(int row, int cell);

static void write_floats(const char *path, int rows, int cells, Cell *value) {
  float *values = scratch_memory((size_t)rows * (size_t)cells * sizeof *values);
  for (int i = 0; i < rows * cells; i++) values[i] = (float)value(i / cells, i % cells);
  write_npy_file(path, "<f4", formatted("(%d, %d)", rows, cells), values,
                 (int64_t)rows * cells * (int64_t)sizeof *values);
}

Test(examples, surrogate) {
  FILE *table = fopen("runs.csv", "w");
  cr_assert_not_null(table);
  fputs("a,b,c,d,e,f,g,h,pressure,flow,loss\n", table);
  for (int row = 0; row < 400; row++) {
    for (int i = 0; i < 8; i++) fprintf(table, "%g,", pow(10, i - 3) * scattered(row, i));
    fprintf(table, "%g,%g,%g\n", 1e5 + 900 * scattered(row, 0) * scattered(row, 1),
            1e-3 * sin(2 * scattered(row, 2)), scattered(row, 7) - scattered(row, 3));
  }
  fclose(table);
  const char *lines = train("surrogate", "", "--data runs.csv --target 9-11 --epochs 60", 0.1);
  cr_expect_gt(event_number(lines, "epoch", -1, "val_r2_score"), 0.95);
}

static double tone(int row, int cell) {
  int time = cell / 3;
  return sin(0.3 * (row % 4 + 1) * time + 6 * scattered(row, cell % 3));
}

static double pitch(int row, int cell) {
  return (row + cell) % 4;
}

Test(examples, signal) {
  write_floats("x.npy", 160, 64 * 3, tone);
  write_floats("y.npy", 160, 1, pitch);
  const char *lines = train("signal", "-D length=64", "--data x.npy,y.npy --epochs 15", 0.3);
  cr_expect_gt(event_number(lines, "epoch", -1, "val_accuracy"), 0.9);
}

static double source(int row, int cell) {
  int line = cell / 8;
  return sin(line * scattered(row, 0) + cell % 8 * scattered(row, 1));
}

static double response(int row, int cell) {
  return 1 - source(row, cell);
}

Test(examples, unet) {
  write_floats("x.npy", 64, 64, source);
  write_floats("y.npy", 64, 64, response);
  train("unet", "-D side=8 -D 'widths=[8, 16]'", "--data x.npy,y.npy --epochs 30", 0.2);
}

static double history(int row, int cell) {
  int time = cell / 2;
  return 50 + 10 * sin(0.4 * (row + time) + cell % 2);
}

static double future(int row, int cell) {
  return history(row, 2 * (12 + cell));
}

Test(examples, forecaster) {
  write_floats("x.npy", 320, 12 * 2, history);
  write_floats("y.npy", 320, 3, future);
  const char *lines = train("forecaster", "-D window=12 -D quantities=2 -D horizon=3",
                            "--data x.npy,y.npy --epochs 15", 0.1);
  cr_expect_lt(event_number(lines, "epoch", -1, "val_mae"), 2);
}

Test(examples, pinn) {
  write_floats("points.npy", 512, 2, scattered);
  train("pinn", "", "--data points.npy --diffusivity 0.2", 0.01);
  write_text("probe.csv", "x,t\n0.5,1\n");
  must_run("./pinn predict --data probe.csv --diffusivity 0.2 --to u.csv");
  double u = 0;
  cr_assert_eq(sscanf(must_run("tail -n 1 u.csv"), "%lf", &u), 1); // NOLINT(cert-err34-c)
  cr_expect_float_eq(u, exp(-0.2 * M_PI * M_PI), 0.01);
}

static double letter(int row, int cell) {
  static const char text[] = "the quick brown fox jumps over a lazy dog. ";
  return text[(size_t)(row + cell) % (sizeof text - 1)];
}

Test(examples, gpt) {
  write_floats("text.npy", 128, 9, letter);
  const char *lines =
      train("gpt", "-D context=8 -D width=32 -D depth=2", "--data text.npy --epochs 25", 0.2);
  cr_expect_gt(event_number(lines, "epoch", -1, "accuracy"), 0.85);
}

Test(examples, vae) {
  write_named_samples(64);
  const char *lines = train("vae", "", "--batch-size 16 --epochs 5", 0.95);
  cr_expect_gt(event_number(lines, "epoch", -1, "kl"), 0);
}

Test(examples, resnet20) {
  write_named_samples(16);
  train("resnet20", "-D epochs=6", "--batch-size 16 --lr 0.02", 0.9);
}

Test(examples, fashion) {
  write_named_samples(64);
  train("fashion", "-D epochs=5", "--batch-size 16", 0.5);
}

Test(examples, penguins) {
  FILE *table = fopen("raw.csv", "w");
  cr_assert_not_null(table);
  fputs("Individual ID,Species,Island,Culmen Length (mm),Depth,Flipper,Body Mass (g),Sex\n", table);
  for (int row = 0; row < 150; row++)
    fprintf(table, "N%d,kind %d,isle %d,%g,%s,%g,%d,%s\n", row, row / 50, row % 3,
            40 + 2 * scattered(row, 0) + 5 * floor(row / 50.0), row % 10 ? "18" : "NA",
            190 + scattered(row, 1), 3000 + row % 7 * 100,
            row % 13 ? (row % 2 ? "MALE" : "FEMALE") : "NA");
  fclose(table);
  cr_expect_gt(
      event_number(train("penguins", "", "--data raw.csv", 0.2), "epoch", -1, "val_accuracy"), 0.9);
  assert_contains(must_run("./penguins predict --keep 'Individual ID'"), "\nN149,kind 2,");
}

Test(examples, weather) {
  FILE *table = fopen("days.csv", "w");
  cr_assert_not_null(table);
  fputs("Date,Temp\n", table);
  for (time_t day = 0; day < 730; day++) {
    char text[16];
    strftime(text, sizeof text, "%F", gmtime(&(time_t){day * 86400}));
    if (day != 300)
      fprintf(table, day % 50 ? "%s,%g\n" : "%s,\n", text, 10 + 8 * sin((double)day * 0.4));
  }
  fclose(table);
  cr_expect_lt(event_number(train("weather", "", "--data days.csv --test-from 1971-11-01", 0.2),
                            "evaluate", 0, "mae"),
               1);
  assert_contains(must_run("./weather predict | tail -n 1"), "1972-01-01,1972-01-02,1972-01-03,");
}

Test(examples, photos) {
  must_run("for name in 1.jpg 10.jpeg; do mkdir -p all/is_$name; for i in $(seq 10); do "
           "cp " SOURCE_FOLDER
           "/tests/programs/fixtures/sources/pictures/$name all/is_$name/$i.jpg; done; done");
  setenv("TFCC_PICTURE_CACHE", "none", 1);
  train("photos", "-D side=16 -D classes=2", "--data all --epochs 40 --batch-size 4", 0.2);
  assert_contains(must_run("./photos predict --keep file"), "\nis_10.jpeg/3.jpg,is_10.jpeg,");
}

Test(examples, emulator) {
  must_run("cp -r " SOURCE_FOLDER "/tests/programs/fixtures/sources/era .");
  train("emulator", "-D 'grid=[8, 8]'", "--data 'era/*.nc' --test-from 2020-02-05 --batch-size 4",
        0.1);
  must_run("./emulator predict --to forecast.nc");
  const char *arrays = must_run("tfcc import forecast.nc");
  assert_contains(arrays, "t2m");
  assert_contains(arrays, "lon");
}

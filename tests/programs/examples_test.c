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

// By the Cole-Hopf transform, u is a weighted mean of the start around x.
static double exact_burgers(double x, double t) {
  double viscosity = 0.01 / M_PI, sum = 0, weights = 0;
  for (int i = -400; i <= 400; i++) {
    double z = i / 40.0, y = x - sqrt(4 * viscosity * t) * z;
    double weight = exp(-z * z - cos(M_PI * y) / (2 * M_PI * viscosity));
    sum -= sin(M_PI * y) * weight;
    weights += weight;
  }
  return sum / weights;
}

static double space_and_time(int row, int cell) {
  return cell ? scattered(row, 1) : 2 * scattered(row, 0) - 1;
}

// A short run on few points; bench/run.sh procedures makes the whole one.
Test(examples, burgers) {
  enum { POINTS = 2000 };
  train("burgers", "", "--examples 2048 --batch-size 2048 --epochs fine=5", 1e-3);
  write_floats("points.npy", POINTS, 2, space_and_time);
  must_run("./burgers predict --data points.npy --to u.npy");
  const float *u = (const float *)read_array("u.npy").data;
  double errors = 0, squares = 0;
  for (int i = 0; i < POINTS; i++) {
    double exact = exact_burgers(space_and_time(i, 0), space_and_time(i, 1));
    errors += pow(u[i] - exact, 2);
    squares += exact * exact;
  }
  cr_expect_lt(sqrt(errors / squares), 5e-3);
}

Test(examples, inverse) {
  const char *lines = train("inverse", "", "", 1e-3);
  cr_expect_float_eq(event_number(lines, "epoch", -1, "diffusivity"), 0.25, 0.005);
  assert_contains(must_run("./inverse weights | head -n 1"), "diffusivity");
}

// The critic soon tells noise from digits, and the generator then follows it.
Test(examples, gan) {
  write_named_samples(64);
  must_run("tfcc $MODELS/gan.model --cpu native --gpu none");
  const char *lines = must_run("./gan --json --threads 1 --epochs 6");
  cr_expect_lt(event_number(lines, "epoch", -1, "critic_loss"),
               0.9 * event_number(lines, "epoch", 0, "critic_loss"));
  must_run("./gan predict --model sample --examples 2 --to digits/ && test -s digits/2.png");
  const char *sample = "./gan predict --model sample --examples 1";
  cr_expect_str_neq(must_run("%s", sample), must_run("%s --weights initial", sample));
}

Test(examples, diffusion) {
  enum { SAMPLES = 200 };
  train("diffusion", "", "--epochs 6", 0.95);
  must_run("./diffusion predict --model sample --examples %d --to samples.npy", SAMPLES);
  const float *point = (const float *)read_array("samples.npy").data;
  int on_ring = 0, on_left = 0;
  for (int i = 0; i < SAMPLES; i++, point += 2) {
    on_ring += fabs(hypotf(point[0], point[1]) - 1.5) < 0.2;
    on_left += point[0] < 0;
  }
  cr_expect(on_ring > 0.9 * SAMPLES && abs(2 * on_left - SAMPLES) < SAMPLES / 3, "%d, %d", on_ring,
            on_left);
}

static double coarse_wave(int row, int cell) {
  return 0.4 * sin(2 * M_PI * cell / 64 + row);
}

static double fine_wave(int row, int cell) {
  return 0.4 * sin(2 * M_PI * cell / 256 + row);
}

Test(examples, fourier) {
  train("fourier", "", "--examples 320 --epochs 10", 0.2);
  write_floats("coarse.npy", 1, 64, coarse_wave);
  write_floats("fine.npy", 1, 256, fine_wave);
  must_run("./fourier predict --data coarse.npy --to a.npy");
  must_run("./fourier predict --model finer --data fine.npy --to b.npy");
  const float *a = (const float *)read_array("a.npy").data,
              *b = (const float *)read_array("b.npy").data;
  for (int64_t i = 0; i < 64; i++) cr_assert_float_eq(a[i], b[4 * i], 1e-3);
}

// A rollout begins as the three steps do, and stays on the attractor, whose mean is 2.3.
Test(examples, rollout) {
  train("rollout", "", "--epochs 3", 1e-3);
  must_run("./rollout predict --examples 8 --to short.npy");
  must_run("./rollout predict --model long --examples 8 --to long.npy");
  Array first = read_array("short.npy"), all = read_array("long.npy");
  cr_assert_eq(all.shape[1], 100);
  double sum = 0;
  for (int64_t i = 0; i < array_size(&all); i++) sum += ((const float *)all.data)[i];
  cr_expect_float_eq(sum / (double)array_size(&all), 2.3, 0.3);
  for (int i = 0; i < 3 * 40; i++)
    cr_assert_float_eq(((const float *)first.data)[i], ((const float *)all.data)[i], 1e-4);
}

// The device against a hand-written program that uses every kind of step.
#include "runtime/device/device.h"
#include "runtime/support/cores.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { PREDICT, TRAIN, ENTRY_COUNT };
enum {
  WIDTH = 5,
  MICROBATCH = 3,
  PARTIALS = 4,
  TRIP_COUNT = 3,
  COUNT = 53,
  ROW = WIDTH * sizeof(float)
};
enum { WEIGHTS, PACKINGS };

#define KERNEL(name) static void name(const TfccCall *call, void *const *arguments)
#define EACH_TASK(i) for (int64_t(i) = call->first_task; (i) < call->end_task; (i)++)
#define AT(index) ((float *)arguments[index])

// scaled = x * w + its row's place + the step
KERNEL(scale) {
  EACH_TASK(i) for (int64_t row = 0; row < call->rows; row++) {
    AT(2)
    [row * WIDTH + i] = AT(0)[row * WIDTH + i] * AT(1)[i] + (float)(call->first_row + row) +
                        (float)call->settings[SETTING_STEP].i32;
  }
}

// Reads the columns backwards, so a task needs what another wrote.
KERNEL(add_up) {
  EACH_TASK(i) {
    if (!call->accumulate) AT(1)[i] = 0;
    for (int64_t row = 0; row < call->rows; row++) AT(1)[i] += AT(0)[row * WIDTH + WIDTH - 1 - i];
  }
}

KERNEL(merge) {
  int64_t microbatches = (call->rows + MICROBATCH - 1) / MICROBATCH;
  EACH_TASK(i) {
    float sum = 0;
    for (int64_t partial = 0; partial < microbatches && partial < PARTIALS; partial++)
      sum += AT(0)[partial * WIDTH + i];
    AT(1)[i] = sum / (float)call->settings[SETTING_BATCH_ROWS].i32 / 64;
  }
}

KERNEL(stir) {
  AT(0)[call->iteration[0]] += AT(0)[call->iteration[0] + 1];
}

KERNEL(pack) {
  (void)call;
  memcpy(AT(1), AT(0), ROW);
  AT(2)[0]++;
}

KERNEL(apply) {
  EACH_TASK(row) for (int i = 0; i < WIDTH; i++) {
    AT(2)[row * WIDTH + i] = AT(0)[row * WIDTH + i] * AT(1)[i];
  }
}

static const TfccExtent ROWS_OF_ANY[] = {{.bytes.per_row = ROW}, {0}, {.bytes.per_row = ROW}};
#define X {SPACE_ROWS, 0, ROW, 0}
#define Y {SPACE_ROWS, ROW, ROW, 0}
#define W {SPACE_VARIABLES, 0, 0, 0}
#define COUNTER {SPACE_VARIABLES, 256, 0, 0}
#define SCALED {SPACE_SCRATCH, 0, 0, 0}
#define SUMS {SPACE_WORK, 0, 0, ROW}
#define CALL(function, tasks, ...)                                                                 \
  {#function,                                                                                      \
   {function},                                                                                     \
   (const TfccAddress[]){__VA_ARGS__},                                                             \
   ROWS_OF_ANY,                                                                                    \
   sizeof(TfccAddress[]){__VA_ARGS__} / sizeof(TfccAddress),                                       \
   tasks}

typedef struct {
  TfccStep train[6], predict[2];
  TfccPlan plans[ENTRY_COUNT];
  TfccTarget target;
  TfccProgram program;
  float x[COUNT][WIDTH];
  int64_t order[COUNT];
  const void *columns[1];
  Rows rows;
  TfccSetting settings[SETTING_FIRST_OPTION];
} Example;

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const TfccStep train[] = {
    {STEP_MICROBATCHES, .inside = 2, .microbatch_rows = MICROBATCH, .partials = PARTIALS},
    {STEP_KERNEL, .kernel = CALL(scale, WIDTH, X, W, SCALED)},
    {STEP_KERNEL, true, .kernel = CALL(add_up, WIDTH, SCALED, SUMS)},
    {STEP_KERNEL, true, .kernel = CALL(merge, WIDTH, SUMS, W)},
    {STEP_LOOP, true, .inside = 1, .trip_count = TRIP_COUNT},
    {STEP_KERNEL, .is_serial = true, .kernel = CALL(stir, 1, W)},
};
static const TfccStep predict[] = {
    {STEP_KERNEL, .kernel = CALL(pack, 1, W, SUMS, COUNTER)},
    {STEP_KERNEL, true, .kernel = CALL(apply, 1, X, SUMS, Y)},
};
static const TfccAddress column_addresses[] = {X}, output_addresses[] = {Y};
static const TfccColumn columns[] = {{{"x", NUMBER_F32, 1, {WIDTH}}}};
static const TfccVariable variables[] = {{{"w", NUMBER_F32, 1, {WIDTH}}},
                                         {{"packings", NUMBER_F32}}};
static const TfccPlace places[] = {{0, {WIDTH}}, {256, {1}}};
static const TfccOutput outputs[] = {{{"y", NUMBER_F32, 1, {WIDTH}}, .batched = true}};
static const TfccEntry entries[ENTRY_COUNT] = {
    {ENTRY_PREDICT, ENTRY_TAKES_ROWS, outputs, 1},
    {.name = ENTRY_TRAIN, .flags = ENTRY_TAKES_ROWS | ENTRY_ADVANCES_STEP}};
static const float first_weights[WIDTH] = {0.1F, -0.2F, 0.3F, 0.7F, 1.1F};

// The device shares out micro-batches by how many FLOPs their kernels claim, and by what the stage
// allows a crew.
static void build_example(Example *e, double claimed_flops, bool defers) {
  *e = (Example){.columns = {e->x}, .rows = {COUNT, e->columns}};
  memcpy(e->train, train, sizeof train);
  memcpy(e->predict, predict, sizeof predict);
  e->train[1].kernel.flops_per_row = claimed_flops;
  e->train[0].crew = (TfccCrew){defers ? ROW : 0, ROW, defers, defers};
  e->train[2].is_deferred = defers;
  e->predict[1].kernel.rows_per_task = 1;
  e->plans[TRAIN] = (TfccPlan){.steps = e->train,
                               .step_count = 6,
                               .columns = column_addresses,
                               .work_bytes = (int64_t)PARTIALS * ROW,
                               .row_bytes = ROW,
                               .scratch_bytes = (int64_t)MICROBATCH * ROW,
                               .barrier_flops = 1e4};
  e->plans[PREDICT] = (TfccPlan){.steps = e->predict,
                                 .step_count = 2,
                                 .invariant_steps = 1,
                                 .columns = column_addresses,
                                 .outputs = output_addresses,
                                 .work_bytes = ROW,
                                 .row_bytes = (int64_t)2 * ROW};
  e->target = (TfccTarget){"plain", .places = places, .variable_bytes = 512, .plans = e->plans};
  e->program = (TfccProgram){.columns = columns,
                             .column_count = 1,
                             .variables = variables,
                             .variable_count = 2,
                             .entries = entries,
                             .entry_count = ENTRY_COUNT,
                             .cpus = &e->target,
                             .cpu_count = 1};
  for (int row = 0; row < COUNT; row++) {
    e->order[row] = row * 17 % COUNT;
    for (int i = 0; i < WIDTH; i++) e->x[row][i] = 1 / (float)(1 + row + i * i);
  }
  e->settings[SETTING_STEP].i32 = 10;
}

static Device *open_example(const Example *e, int threads) {
  setenv("TFCC_EXACT_THREADS", "1", 1);
  Error error;
  Device *device = cpu_device_open(&e->program, threads, &error);
  cr_assert(device, "%s", error.message);
  cr_assert(device->write_variable(device, WEIGHTS, first_weights, &error));
  return device;
}

static void train_by_hand(const Example *e, int batch_size, float *w) {
  memcpy(w, first_weights, ROW);
  for (int first = 0, step = 10; first < COUNT; first += batch_size, step++) {
    int rows = COUNT - first < batch_size ? COUNT - first : batch_size;
    int microbatches = (rows + MICROBATCH - 1) / MICROBATCH,
        partials = microbatches < PARTIALS ? microbatches : PARTIALS;
    float next[WIDTH] = {0};
    for (int i = 0, j = WIDTH - 1; i < WIDTH; i++, j--)
      for (int partial = 0; partial < partials; partial++) {
        float sum = 0;
        for (int row = partial * microbatches / partials * MICROBATCH;
             row < rows && row < (partial + 1) * microbatches / partials * MICROBATCH; row++)
          sum += e->x[e->order[first + row]][j] * w[j] + (float)row + (float)step;
        next[i] += sum;
      }
    for (int i = 0; i < WIDTH; i++) w[i] = next[i] / (float)rows / 64;
    for (int iteration = 0; iteration < TRIP_COUNT; iteration++) w[iteration] += w[iteration + 1];
  }
}

static void assert_trains(double claimed_flops, bool defers, int threads, int batch_size) {
  Example e;
  build_example(&e, claimed_flops, defers);
  Device *device = open_example(&e, threads);
  Pass pass = {.entry = TRAIN,
               .rows = &e.rows,
               .order = e.order,
               .end = COUNT,
               .batch_size = batch_size,
               .settings = e.settings};
  float found[WIDTH], expected[WIDTH];
  Error error;
  cr_assert(device->run(device, &pass, &error));
  cr_assert(device->read_variable(device, WEIGHTS, found, &error));
  train_by_hand(&e, batch_size, expected);
  cr_assert_arr_eq(found, expected, ROW, "%d threads, batches of %d", threads, batch_size);
  device->close(device);
}

Test(cpu, gives_the_same_bits_however_it_shares_the_work) {
  const int thread_counts[] = {1, 2, 3, 7, 8, 24, 75}, batch_sizes[] = {1, 4, 13, 26, 100};
  for (int i = 0; i < 7; i++)
    for (int j = 0; j < 5; j++) {
      assert_trains(1, false, thread_counts[i], batch_sizes[j]);
      assert_trains(1e8, false, thread_counts[i], batch_sizes[j]);
      assert_trains(1e8, true, thread_counts[i], batch_sizes[j]);
    }
}

static float predict_and_count_packings(Device *device, const Example *e) {
  float y[COUNT - 2][WIDTH], packings = 0;
  void *results[] = {y};
  Pass pass = {.entry = PREDICT,
               .rows = &e->rows,
               .first = 2,
               .end = COUNT,
               .batch_size = 8,
               .settings = e->settings,
               .outputs = results};
  Error error;
  cr_assert(device->run(device, &pass, &error));
  for (int row = 2; row < COUNT; row++) cr_assert_eq(y[row - 2][3], e->x[row][3] * 0.7F);
  cr_assert(device->read_variable(device, PACKINGS, &packings, &error));
  return packings;
}

Test(cpu, replicates_invariant_steps_only_after_a_change) {
  Example e;
  build_example(&e, 1, false);
  Device *device = open_example(&e, 3);
  cr_assert_eq(predict_and_count_packings(device, &e), 1);
  cr_assert_eq(predict_and_count_packings(device, &e), 1);
  Error error;
  cr_assert(device->write_variable(device, WEIGHTS, first_weights, &error));
  cr_assert_eq(predict_and_count_packings(device, &e), 2);
  device->close(device);
}

Test(cpu, flushes_denormals_and_restores_the_callers_mode) {
  Example e;
  build_example(&e, 1, false);
  for (int row = 0; row < COUNT; row++) e.x[row][0] = FLT_MIN;
  Device *device = open_example(&e, 2);
  float y[COUNT][WIDTH];
  void *results[] = {y};
  Pass pass = {.entry = PREDICT,
               .rows = &e.rows,
               .end = COUNT,
               .batch_size = COUNT,
               .settings = e.settings,
               .outputs = results};
  Error error;
  fesetround(FE_UPWARD);
  cr_assert(device->run(device, &pass, &error));
  volatile float tiny = FLT_MIN, one = 1;
  cr_assert(tiny / 2 > 0 && one + tiny > 1);
  cr_assert(y[0][0] == 0 && y[COUNT - 1][0] == 0);
  device->close(device);
}

Test(cpu, profiles_each_kernel) {
  Example e;
  build_example(&e, 7, false);
  Device *device = open_example(&e, 2);
  Pass pass = {
      .entry = TRAIN, .rows = &e.rows, .end = COUNT, .batch_size = 20, .settings = e.settings};
  const KernelTime *times = NULL;
  int count = 0;
  Error error;
  cr_assert(device->profile(device, &pass, &times, &count, &error));
  cr_assert_eq(count, 4);
  cr_assert_str_eq(times[0].name, "scale");
  cr_assert_eq(times[0].flops, 7 * COUNT);
  device->close(device);
}

Test(cpu, says_what_a_batch_too_large_needs) {
  Example e;
  build_example(&e, 1, false);
  e.plans[TRAIN].row_bytes = INT64_MAX / 4;
  Device *device = open_example(&e, 1);
  Pass pass = {
      .entry = TRAIN, .rows = &e.rows, .end = COUNT, .batch_size = 32, .settings = e.settings};
  Error error;
  cr_assert_not(device->run(device, &pass, &error));
  cr_assert(strstr(error.message, "smaller --batch-size"));
  device->close(device);
}

Test(cpu, takes_the_first_target_that_it_can_run) {
  Example e;
  build_example(&e, 1, false);
  TfccTarget targets[] = {e.target, e.target};
  targets[0].name = "future";
  targets[0].features = (const TfccFeature[]){{"teleport", X86_XCR0, 63}, {0}};
  e.program.cpus = targets;
  Error error;
  cr_assert_null(cpu_device_open(&e.program, 1, &error));
  cr_assert(strstr(error.message, "lacks teleport, which code for future needs"));
  e.program.cpu_count = 2;
  Device *device = open_example(&e, 1);
  cr_assert(strstr(device->description, ", plain, 1 thread"));
  device->close(device);
}

Test(cpu, counts_the_cores_that_the_scheduler_granted) {
  clearenv();
  setenv("NCPUS", "1", 1);
  cr_assert_eq(cores_granted(), cores_available());
  setenv("PBS_JOBID", "7.server", 1);
  cr_assert_eq(cores_granted(), 1);
  setenv("SLURM_CPUS_PER_TASK", "100000", 1);
  cr_assert_eq(cores_granted(), cores_available());
}

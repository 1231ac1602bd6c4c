// runtime/host/host.h, called as R's package does: with column-major doubles, factors and NA.
#include "runtime/host/host.h"
#include "tests/support/sandbox.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>

enum { ROWS = 60 };

TestSuite(host, IN_SANDBOX);

static const TfccHost *host;

static TfccNet *open_net(const char *source) {
  write_text("net.model", source);
  must_run("tfcc net.model --host --gpu none -o net.so");
  void *library = dlopen("./net.so", RTLD_NOW);
  cr_assert(library, "%s", dlerror());
  host = dlsym(library, "tfcc_host");
  cr_assert_eq(host->version, TFCC_HOST_VERSION);
  return host->open();
}

typedef struct {
  TfccHostNews end;
  const char *said; // all lines, and then the message
  const char *first_name;
  double *first; // result, by columns
  int64_t length;
} Finished;

static Finished finish(TfccJob *job, const char *stop_at) {
  cr_assert(job, "%s", host->error());
  Finished finished = {.said = ""};
  for (const char *text = NULL; finished.end < TFCC_DONE;) {
    finished.end = host->wait(job, 1, &text);
    if (finished.end > TFCC_PROGRESS) finished.said = formatted("%.9999s%s\n", finished.said, text);
    if (stop_at && strstr(text, stop_at)) host->stop(job);
  }
  int64_t count = 0;
  const TfccHostArray *result = host->results(job, &count);
  if (count) {
    finished.first_name = formatted("%s", result->name);
    finished.length =
        result->rank ? result->shape[0] * (result->rank > 1 ? result->shape[1] : 1) : 1;
    finished.first = scratch_memory((size_t)finished.length * sizeof(double));
    cr_assert_eq(host->read_columns(result, finished.first), 0);
  }
  host->release(job);
  return finished;
}

#define START(net, command, ...)                                                                   \
  host->start(net, command, (TfccHostFlag[]){__VA_ARGS__},                                         \
              sizeof((TfccHostFlag[]){__VA_ARGS__}) / sizeof(TfccHostFlag))

static TfccHostArray column(const char *name, const char *type, const void *data, int64_t size) {
  return (TfccHostArray){name, type, data, 1, {ROWS}, {size}, .lowest_is_gap = 1};
}

Test(host, a_matrix_by_columns_trains_stops_and_predicts) {
  TfccNet *net = open_net("model line(x: f32[2]) { dense(x, 1) }\n"
                          "train {\n  loss = mse\n  optimizer = sgd(learning_rate = 0.3)\n}\n");
  double x[2][ROWS], y[ROWS];
  for (int i = 0; i < ROWS; i++) {
    x[0][i] = sin(i), x[1][i] = cos(3.0 * i);
    y[i] = 2 * x[0][i] - x[1][i];
  }
  TfccHostArray data[] = {{.type = "f64", x, 2, {ROWS, 2}, {8, 8L * ROWS}},
                          column(NULL, "f64", y, 8)};
  data[1].is_target = 1;
  TfccHostFlag both = {"data", .arrays = data, 2}, inputs = {"data", .arrays = data, 1};
  float one = 0;
  data->shape[0] = 1;
  cr_assert_eq(host->predict(net, data, (void *[]){&one}), 1);
  data->shape[0] = ROWS;
  Finished early = finish(START(net, "predict", inputs), NULL);
  cr_assert_eq(early.end, TFCC_FAILED);
  assert_contains(early.said, "no trained weights");

  Finished stopped = finish(START(net, "train", both, {.name = "epochs", "99999999"}), "epoch 30/");
  cr_assert_eq(stopped.end, TFCC_STOPPED, "%s", stopped.said);
  const char *folder = formatted("%s", host->text(net, TFCC_RUN));
  Finished resumed = finish(
      START(net, "train", both, {.name = "epochs", formatted("%ld", (long)stopped.length + 2)}),
      NULL);
  cr_assert_eq(resumed.length, stopped.length + 2, "%s", resumed.said);
  cr_assert_str_eq(resumed.first_name, "loss");
  cr_assert_str_eq(host->text(net, TFCC_RUN), folder);

  float kernel[2];
  int64_t count = 0;
  cr_assert_str_eq(host->list(net, TFCC_WEIGHTS, &count)->name, "dense/kernel");
  cr_assert_eq(host->get_weight(net, 0, kernel), 0);
  cr_assert(fabsf(kernel[0] - 2) + fabsf(kernel[1] + 1) < 1e-3);
  Finished predicted = finish(START(net, "predict", inputs), NULL);
  for (int i = 0; i < ROWS; i++) cr_assert_float_eq(predicted.first[i], y[i], 1e-3);
  cr_assert_lt(*finish(START(net, "evaluate", both), NULL).first, 1e-6);

  TfccHostArray bias = {"dense/bias", "i32", &(int32_t){5}, 1, .shape = {1}, {4}};
  cr_assert_eq(host->set_weights(net, &bias, 1), 0);
  cr_assert_null(host->text(net, TFCC_RUN));
  cr_assert_eq(host->save_weights(net, "saved") + host->load_weights(net, "saved"), 0);
  data->shape[0] = 1;
  cr_assert_eq(host->predict(net, data, (void *[]){&one}), 0);
  cr_assert_float_eq(one, y[0] + 5, 1e-3);

  cr_assert_eq(finish(START(net, "train", {.name = "epochs", "many"}), NULL).end, TFCC_MISUSED);
  cr_assert_null(START(net, "job", both));
  cr_assert_null(START(net, "train", both, both));
  assert_contains(host->error(), "--data is given twice");
  host->release(START(net, "train", both, {.name = "epochs", "99999999"}));
  host->close(net);
}

Test(host, a_data_frame_is_the_same_run_as_its_file) {
  TfccNet *net = open_net(
      "data(count: f32, soil: category(3), day: date, target: category(2) from \"crop\") {\n"
      "  x = concatenate([nan_to_num(stack([count, day[0] / 20000.0])), one_hot(soil, 3)])\n}\n"
      "model plots(x: f32[5]) { dense(x, 2, activation = softmax) }\n"
      "train {\n  loss = sparse_categorical_crossentropy\n  optimizer = adam()\n}\n");
  static const char *const SOILS[] = {"sand", "clay"};
  int32_t counts[ROWS], soils[ROWS];
  double days[ROWS];
  const char *crops[ROWS], *table = "count,soil,day,crop\n";
  for (int i = 0; i < ROWS; i++) {
    counts[i] = i % 7 ? i : INT32_MIN;
    soils[i] = i % 3 ? i % 3 : INT32_MIN;
    days[i] = i % 28;
    crops[i] = i % 2 ? "wheat" : "rye";
    table = formatted("%s%s,%s,1970-01-%02d,%s\n", table, i % 7 ? formatted("%d", i) : "NA",
                      i % 3 ? SOILS[i % 3 - 1] : "", i % 28 + 1, crops[i]);
  }
  write_text("plots.csv", table);
  TfccHostArray data[] = {column("crop", NULL, NULL, 0), column("count", "i32", counts, 4),
                          column("soil", "i32", soils, 4), column("day", "f64", days, 8)};
  data[0].texts = crops, data[0].text_count = ROWS;
  data[2].texts = SOILS, data[2].text_count = 2, data[2].first_code = 1;
  data[3].time_unit = "days";
  Finished trained = finish(START(net, "train", {"data", NULL, data, 4, .is_table = 1}), NULL);
  cr_assert_eq(trained.end, TFCC_DONE, "%s", trained.said);
  int64_t count = 0;
  cr_assert_str_eq(host->list(net, TFCC_CLASSES, &count)->texts[1], "wheat");

  TfccNet *other = host->open();
  assert_contains(finish(START(other, "train", {.name = "data", "plots.csv"}), NULL).said,
                  "has already finished");
  data[0].is_target = 1;
  Finished apart = finish(START(net, "evaluate", {"data", NULL, data, 4, .is_table = 1}), NULL);
  Finished of_file = finish(START(other, "evaluate", {.name = "data", "plots.csv"}), NULL);
  cr_assert(apart.first && of_file.first, "%s%s", apart.said, of_file.said);
  cr_assert_eq(*apart.first, *of_file.first);
  host->close(other);
  host->close(net);
}

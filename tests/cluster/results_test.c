// What a run leaves to look at, as the programs that people use see it.
#include "tests/cluster/isolation.h"
#include "tests/support/classifier.h"
#include "tests/support/results.h"

#include <stdlib.h>
#include <string.h>

TestSuite(results, WITH_CLASSIFIER);

static const char *read_events(const char *folder) {
  cr_assert(getenv("TENSORBOARD_PYTHON"),
            "set TENSORBOARD_PYTHON to a Python that has tensorboard");
  return must_run("$TENSORBOARD_PYTHON " SOURCE_FOLDER "/tests/cluster/fixtures/read_events.py %s",
                  folder);
}

static void assert_series(const char *events, const char *tag, const char *log,
                          const char *member) {
  const char *line = tag;
  for (int epoch = 0; epoch < 4; epoch++)
    line = formatted("%s %d:%.5f", line, epoch, (float)event_number(log, "epoch", epoch, member));
  assert_contains(events, formatted("%s\n", line));
}

Test(results, tensorboard_reads_a_run_that_was_killed_in_a_record) {
  const char *log = must_run("./net --json --validation-split 0.2 --epochs 4 --out steady");
  must_run("./net --validation-split 0.2 --epochs 2 --out run && truncate -s -7 run/logs/*/* && "
           "./net --validation-split 0.2 --epochs 4 --out run");
  const char *train = read_events("run/logs/train");
  assert_series(train, "epoch_loss", log, "loss");
  assert_series(train, "epoch_accuracy", log, "accuracy");
  assert_series(train, "epoch_learning_rate", log, "learning_rate");
  assert_series(read_events("run/logs/validation"), "epoch_loss", log, "val_loss");
  assert_contains(train, "dense/kernel/histogram step 3 of 176\n");
  assert_contains(train, "flatten is flatten of image\n");
  assert_contains(train, "dense_1 is dense of dropout\n");
}

// The page's elements as Chromium has built them.
static const char *render(const char *folder) {
  return must_run("HOME=$PWD timeout 300 chromium --headless --no-sandbox --disable-gpu "
                  "--disable-dev-shm-usage --dump-dom file://$PWD/%s/report.html",
                  folder);
}

Test(results, chromium_shows_the_report) {
  isolate();
  must_run(
      "for i in $(seq 30); do for c in 1 2 3; do echo \"$(seq -s, $c $((c + 15))),<img src=$c>\"; "
      "done; done > marked.csv && ./net --data marked.csv --header false --out classes");
  const char *page = render("classes");
  assert_contains(page, "<h2>Confusion matrix</h2>");
  assert_contains(page, "<th>&lt;img src=2&gt;</th>");
  assert_contains(page, "<g class=\"training\"><polyline");
  assert_contains(page, "<td>dense_1</td><td>f32[3]</td><td>36</td>");
  assert_contains(page, "<h2>Kernel times in one step</h2>");
  cr_assert(!strstr(page, "<img") && !strstr(page, "<script") && !strstr(page, "://"));

  compile_model("line", "model line(x: f32[1]) { dense(x, 1) } # </pre><script>\n"
                        "train {\n loss = mse\n optimizer = sgd()\n}\n");
  write_text("line.csv", "x,y\n0,1\n1,3\n2,5\n");
  must_run("./line --data line.csv --out numbers");
  page = render("numbers");
  assert_contains(page, "<h2>Predicted against true</h2>");
  assert_contains(page, "<g class=\"dots\"><circle");
  cr_assert_null(strstr(page, "<script"));
}

Test(results, chromium_shows_a_study) {
  isolate();
  must_run("for i in $(seq 30); do for c in 1 2 3; do echo \"$(seq -s, $c $((c + 15))),c$c\"; "
           "done; done | "
           "tee plain.csv > '<img src=a>.csv' && ./net sweep lr=log:1e-4..1 'data=plain.csv,<img "
           "src=a>.csv' "
           "--header false --trials 40 --halving --folds 2 --epochs 9 --out study");
  write_text("page.html", render("study"));
  const char *page = read_whole("page.html", NULL);
  assert_contains(page, "<h2>val_loss by lr<span");
  assert_contains(page, ">&lt;img src=a&gt;.csv</text>");
  assert_contains(page, "<th>val_loss_stddev</th>");
  cr_assert_str_eq(must_run("grep -o '<circle class=\"halved' page.html | wc -l"), "72\n");
  cr_assert_str_eq(must_run("grep -o '<g class=\"validation\"><polyline' page.html | wc -l"),
                   "4\n");
  cr_assert(!strstr(page, "<img") && !strstr(page, "<script") && !strstr(page, "://"));
}

// Cross-validation, ensembles and variants, on models of their own.
#include "runtime/formats/safetensors.h"
#include "tests/programs/procedure.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <stdlib.h>

TestSuite(folds, IN_SANDBOX);

static double number_from(const char *command) {
  return strtod(must_run("%s", command), NULL);
}

static double weight_in(const char *path, const char *name) {
  AUTO(safetensors_close) Safetensors file = {0};
  cr_assert(safetensors_open(&file, path, IGNORED_ERROR) && safetensors_find(&file, name));
  double value = 0;
  array_read(safetensors_find(&file, name), 0, 1, &value);
  return value;
}

// The rows are sorted by class, x is their number, and only one has the kind "a".
static void compile_table_model(void) {
  must_run("seq 60 | awk 'BEGIN { print \"x,kind,site,y\" } { print $1 \",\" ($1 == 9 ? \"a\" : $1 "
           "%% 2 ? \"b\" : \"c\") "
           "\",s\" $1 %% 4 \",\" ($1 > 45 ? \"ill\" : \"well\") }' > t.csv");
  write_text(
      "net.model",
      "option lr = 0.05\nconst hidden = 4\nconst depth = 1\n"
      "data(x: f32[1], kind: category(4), target: category(2) from \"y\") {\n"
      "  v = concatenate([normalization(x), one_hot(kind, 4)])\n}\n"
      "model net(v: f32[5]) { dense(dense(v, hidden * depth, activation = tanh), 2, activation = "
      "softmax) }\n"
      "train {\n  data = \"t.csv\"\n  loss = sparse_categorical_crossentropy\n"
      "  optimizer = adam(learning_rate = lr)\n  early_stopping = early_stopping(patience = 1)\n"
      "  validation_split = 0.2\n  epochs = 6\n}\n");
  must_run("tfcc net.model --cpu native --gpu none --variants hidden=2,4");
}

static void assert_folds_are_runs_of_their_own(void) {
  const char *command =
      must_run("./net sweep lr=0.001,0.1 --folds 3 --keep y --out study | tail -1");
  for (int fold = 1; fold <= 3; fold++) {
    const char *member = formatted("study/members/fold-%d.safetensors", fold);
    must_run("./net --lr 0.1 --folds 3 --fold %d --out alone%d && cmp alone%d/weights.* %s", fold,
             fold, fold, member);
    cr_assert_float_eq(weight_in(member, "data/normalization/mean"),
                       number_from(formatted("awk -F, 'NR > 1 && $3 != %d { sum += $1 } END { "
                                             "print sum / 40 }' study/out_of_fold.csv",
                                             fold)),
                       1e-4, "the statistics are those of the fold's own training rows");
    cr_assert_eq(number_from(formatted("grep -c ,ill,%d, study/out_of_fold.csv", fold)), 5);
    must_run("./net predict --weights %s | paste -d, study/out_of_fold.csv - | "
             "awk -F, '$3 == %d && ($5 - $8) ^ 2 > 1e-12 { exit 1 }'",
             member, fold);
  }
  cr_assert_eq(number_from("grep -la 'levels.\":\\[.\"a' study/members/* | wc -l"), 2,
               "a fold knows only the levels that it trains on");
  assert_contains(command, "./net --lr 0.1 --validation-split 0 --callbacks false --epochs ");
  assert_failure(run_command("%s", command), 0, "training on 60 rows");
}

// The second column is the first probability, and the fourth its deviation.
static void assert_ensemble_averages(const char *study) {
  must_run("./net predict --ensemble %s --to all.csv && rm -f member*.csv && n=0 && "
           "for member in %s/members/*; do n=$((n + 1)); ./net predict --weights $member | cut -d, "
           "-f2 > member$n.csv; done",
           study, study);
  cr_assert_str_eq(must_run("head -1 all.csv"), "y,ill,well,ill_stddev,well_stddev\n");
  must_run("paste -d, all.csv member*.csv | awk -F, 'NR > 1 { sum = squares = 0; n = NF - 5\n"
           "  for (i = 6; i <= NF; i++) sum += $i\n"
           "  for (i = 6; i <= NF; i++) squares += ($i - sum / n) ^ 2\n"
           "  if (n < 3 || $4 == 0 || ($2 - sum / n) ^ 2 > 1e-12 || ($4 - sqrt(squares / n)) ^ 2 > "
           "1e-12) exit 1 }'");
}

static void assert_variants_are_programs_of_their_own(void) {
  must_run("./net sweep hidden=2,4 seed=1,2 --out widths && tfcc net.model --cpu native --gpu none "
           "-D hidden=2 -o narrow");
  must_run("./narrow --seed 2 --out narrow2 && cmp narrow2/weights.* widths/members/trial-2.*");
  must_run("./net --seed 1 --out usual && cmp usual/weights.* widths/members/trial-3.*");
  cr_assert_str_eq(must_run("./net predict --out narrow2"),
                   must_run("./narrow predict --out narrow2"));
  assert_contains(must_run("./net --help"), "4, 2");
  assert_failure(run_command("./net sweep hidden=2,8"), 2,
                 "hidden = 8 was not built in, only 4, 2; add it to `tfcc --variants");
  assert_failure(run_command("./net sweep depth=1,2"), 2, "`tfcc --variants depth=1,2`");
  assert_failure(run_command("tfcc net.model --variants lr=1,2"), 1, "has no const of that name");
  assert_failure(run_command("tfcc net.model --variants hidden=1,2 --library"), 2,
                 "--variants is for a program");
}

Test(folds, of_a_table_with_variants_and_ensembles) {
  compile_table_model();
  assert_folds_are_runs_of_their_own();
  assert_ensemble_averages("study");
  assert_variants_are_programs_of_their_own();
  assert_ensemble_averages("widths");
  assert_failure(run_command("./net predict --ensemble usual"), 1, "usual holds no ensemble");

  must_run("./net sweep --folds 3 --groups site --keep site --out sites");
  cr_assert_eq(number_from("tail -n +2 sites/out_of_fold.csv | cut -d, -f2,3 | sort -u | wc -l"),
               4);
  assert_failure(run_command("./net sweep --folds 5 --groups site --out five"), 1,
                 "--folds 5 is more than the 4 groups");
  cr_assert_not(path_exists("five"));
}

// The model's statistic is the mean of all that its training windows read.
Test(folds, of_a_series_are_blocks_that_training_never_reads) {
  must_run("seq 0 59 | awk 'BEGIN { print \"t,v\" } { print $1 \",\" ($1 >= 18 && $1 < 33 || $1 >= "
           "48) }' > t.csv");
  compile_model("net", "data(v: past(f32, 3), target: future(f32, 1) from \"v\") { x = v }\n"
                       "model net(x: f32[3]) { dense(normalization(x, axis = none), 1) }\n"
                       "train {\n  data = \"t.csv\"\n  time = \"t\"\n  test_from = \"48\"\n  loss "
                       "= mse\n  optimizer = sgd()\n}\n");
  must_run("./net sweep --folds 3 --out study");
  cr_assert_str_eq(must_run("cut -d, -f2 study/out_of_fold.csv | uniq -c | tr -s ' \n' ' '"),
                   " 1 fold 15 1 15 2 15 3 ");
  cr_assert_eq(weight_in("study/members/fold-2.safetensors", "normalization/mean"), 0);
  cr_assert_gt(weight_in("study/members/fold-1.safetensors", "normalization/mean"), 0);
  assert_failure(run_command("./net sweep --folds 3 --validation-by random"), 1,
                 "windows of 4 rows overlap");
}

Test(folds, and_halving_go_through_stages) {
  write_sample_images(PROCEDURE_ROWS, 4, 1, 3);
  compile_model("net", PROCEDURE);
  must_run("./net sweep lr=0.001..0.1 --trials 20 --halving --folds 2 --out study");
  must_run("./net --lr $(awk -F, 'NR == 2 { print $2 }' study/trials.csv) --folds 2 --fold 2 --out "
           "alone");
  cr_assert(same_bytes("study/members/fold-2.safetensors", "alone/weights.safetensors"));
  assert_contains(must_run("./net predict --ensemble study --model encode --limit 1"),
                  "output_4_stddev\n");
  assert_failure(run_command("./net sweep lr=1,2 --halving --monitor val_accuracy"), 2,
                 "the stage head does not log it");
  assert_failure(run_command("./net sweep lr=1,2 --monitor gain"), 2, "give --monitor max:gain or");
}

Test(folds, examples_that_are_made_up_follow_each_trials_seed) {
  compile_model(
      "net", "data() {\n  x = random_normal([2])\n  target = sum(x, keepdims = true)\n}\n"
             "model net(x: f32[2]) { dense(x, 1) }\n"
             "train {\n  examples = 40\n  redraw = false\n  loss = mse\n  optimizer = sgd()\n}\n");
  must_run("./net sweep seed=1,2,3 --threads 1 --out study && ./net --seed 3 --out alone");
  cr_assert(same_bytes("study/members/trial-3.safetensors", "alone/weights.safetensors"));
  cr_assert_eq(number_from("./net predict --ensemble study | wc -l"), 41);
}

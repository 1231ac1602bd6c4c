// Stages, line searches, further models and checkpoints, as a program runs them.
#include "compiler/support/configuration.h"
#include "tests/programs/procedure.h"
#include "tests/support/classifier.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(procedures, IN_SANDBOX);

static void compile_procedure(void) {
  write_sample_images(PROCEDURE_ROWS, 4, 1, 3);
  compile_model("net", PROCEDURE);
}

static void assert_same_run(const char *folder, const char *other) {
  must_run("cmp %s/weights.safetensors %s/weights.safetensors", folder, other);
  must_run("cmp %s/history.csv %s/history.csv", folder, other);
}

static bool checkpoint_names(const char *folder, const char *name) {
  return run_command("grep -qaF '%s' %s/checkpoint.safetensors", name, folder).status == 0;
}

Test(procedures, stages_are_one_run) {
  compile_procedure();
  const char *lines = must_run("./net --json --out steady");
  assert_contains(lines, "\"epoch\": 3, \"stage\": \"turns\"");
  assert_contains(lines, "\"epoch\": 8, \"stage\": \"full\"");
  cr_assert_lt(event_number(lines, "epoch", -1, "loss"), event_number(lines, "epoch", 0, "loss"));
  cr_assert_str_eq(must_run("head -n 1 steady/history.csv"),
                   "epoch,stage,loss,spread,gain,accuracy,val_loss,val_spread,val_accuracy,"
                   "learning_rate\n");
  assert_contains(must_run("sed -n 2p steady/history.csv"), ",1,,");

  must_run("./net --epochs full=0,limited=0,turns=0 --out head");
  cr_assert(checkpoint_names("head", "optimizer/head/kernel/with_ema/average"));
  cr_assert_not(checkpoint_names("head", "optimizer/body") || checkpoint_names("head", "bfgs"));

  must_run("./net --epochs full=0 --out grown");
  assert_failure(run_command("./net --epochs 1 --out grown"), 0, "is for the last stage, full");
  assert_same_run("steady", "grown");
  assert_failure(run_command("./net --epochs head=3 --out grown"), 1,
                 "--epochs was 2 and is now 3 in the stage head");
  assert_failure(run_command("./net --epochs tail=3"), 2, "the stages are head, turns, limited");
  must_run("./net --epochs head=1 && ./net --epochs head=3 && ./net evaluate --epochs head=3");
  cr_assert_str_eq(must_run("ls runs | wc -l"), "2\n");
}

// With no time, each job takes one step or only validates.
Test(procedures, no_stop_changes_a_bit) {
  compile_procedure();
  must_run("./net --out steady --threads 1");
  int jobs = 1;
  while (run_command("./net --time-limit 0 --out stepped").status == 75) cr_assert_lt(jobs++, 60);
  cr_assert_geq(jobs, 29);
  assert_same_run("steady", "stepped");

  const char *flags = "--epochs head=100,turns=100,limited=150,full=100 --checkpoint-every 0";
  must_run("TFCC_EXACT_THREADS=1 ./net %s --threads 3 --out long", flags);
  unsigned seed = 1;
  for (int kills = 0; kills < 12; kills++) {
    pid_t child = start_command("exec ./net %s --out killed >/dev/null 2>&1", flags);
    usleep((useconds_t)(3000 + rand_r(&seed) % 15000));
    kill(child, kills % 2 ? SIGKILL : SIGTERM);
    finish_command(child);
  }
  must_run("./net %s --out killed", flags);
  assert_same_run("long", "killed");
}

#define LINE "model line(x: f32) {\n  param w = 0.0\n  show(w, name = \"w\")\n  w * x\n}\n"

Test(procedures, each_stage_has_its_own_data_and_early_stopping) {
  write_text("up.csv", "x,y\n1,2\n1,2\n1,2\n1,1\n");
  write_text("down.csv", "x,y\n1,-3\n2,-6\n");
  compile_model("line", LINE "train up { data = \"up.csv\", loss = mae, validation_split = 0.25\n"
                             "  optimizer = sgd(learning_rate = 0.5), epochs = 50\n"
                             "  early_stopping = early_stopping(patience = 1) }\n"
                             "train down { data = \"down.csv\", validation_split = 0, epochs = 1\n"
                             "  early_stopping = none }\n");
  const char *lines = must_run("./line --json");
  cr_assert_eq(event_number(lines, "epoch", 2, "w"), 1.5);
  cr_assert_eq(event_number(lines, "epoch", 3, "w"), 1 - 0.75, "it goes on from the best");
  cr_assert_str_eq(must_run("./line weights"), "w  param  f32 = 0.25\n");
  cr_assert_eq(event_number(must_run("./line weights --json"), "weight", 0, "value"), 0.25);
  cr_assert_str_eq(must_run("./line weights --weights initial"), "w  param  f32 = 0.0\n");
}

Test(procedures, weights_files_hold_the_average_and_a_run_goes_on_without_it) {
  write_text("up.csv", "x,y\n1,100\n");
  compile_model("line",
                LINE "train { data = \"up.csv\", loss = mae, epochs = 2\n"
                     "  optimizer = sgd(learning_rate = 1, use_ema = true, ema_momentum = 0.5) }");
  const char *lines = must_run("./line --json --out run --test-data up.csv");
  cr_assert_eq(event_number(lines, "evaluate", 0, "loss"), 98.5);
  assert_contains(must_run("./line weights --out run"), "= 1.5\n");
  cr_assert_eq(event_number(must_run("./line --json --out run --epochs 3"), "epoch", 0, "w"), 3);
  assert_contains(must_run("./line weights --out run"), "= 2.25\n");
}

static void compile_two_stages(const char *first, const char *second) {
  must_run("(echo t,x,y; seq 20 | sed 's/.*/&,1,&/') > rows.csv && cp rows.csv other.csv");
  compile_model("line",
                formatted("option lr = 1\noption m = 0.5\n"
                          "data(x: f32, target: f32 from \"y\") {}\n" LINE
                          "train one { data = \"rows.csv\", loss = mae, epochs = 2\n"
                          "  optimizer = sgd(learning_rate = lr)\n %s }\ntrain two { %s }\n",
                          first, second));
}

#define LEAK "the stage one trains on rows of rows.csv that the stage two validates or tests on"

Test(procedures, no_stage_trains_on_what_a_later_one_holds_out) {
  compile_two_stages("", "validation_split = 0.2");
  assert_failure(run_command("./line"), 1, LEAK);
  assert_failure(run_command("./line sweep seed=1,2"), 1, "give the split in the first stage");
  must_run("./line --epochs one=0 && ./line --epochs two=0 && ./line --validation-split 0.2");
  compile_two_stages("", "validation_by = \"last\"");
  assert_failure(run_command("./line sweep --folds 5"), 1, LEAK);
  compile_two_stages("time = \"t\"", "test_from = \"15\"");
  assert_failure(run_command("./line"), 1, LEAK);
  assert_failure(run_command("./line sweep seed=1,2"), 1, LEAK);
}

Test(procedures, stages_may_change_the_seed_the_source_or_refit) {
  compile_two_stages("validation_split = 0.2, validation_by = \"random\"", "seed = 1");
  const char *lines = must_run("./line --lr 0 --json");
  cr_assert_eq(event_number(lines, "epoch", 0, "val_loss"),
               event_number(lines, "epoch", -1, "val_loss"));
  compile_two_stages("validation_split = 0.2", "validation_split = 0");
  must_run("./line");
  compile_two_stages("", "data = \"other.csv\", validation_split = 0.2");
  must_run("./line");
  assert_failure(run_command("./line --validation-data rows.csv"), 1, LEAK);
}

Test(procedures, final_scores_are_those_of_the_averages) {
  compile_two_stages("validation_split = 0.2",
                     "optimizer = sgd(learning_rate = 1, use_ema = true, ema_momentum = m)");
  // The weight ends at 3.5625 after 2.8125, and the validation rows have a mean of 18.5.
  const char *lines = must_run("./line sweep m=0.75,0.5 --json --out study");
  cr_assert_eq(event_number(lines, "trial", 0, "val_loss") +
                   event_number(lines, "trial", 1, "val_loss"),
               15.5 + 15.3125);
  assert_contains(must_run("sed -n 2p study/trials.csv"), "2,0.5,15.3125,");
  cr_assert_eq(event_number(must_run("./line --json --out run"), "epoch", -1, "val_loss"), 14.9375);
  assert_contains(must_run("tr -d ' \\n' < run/run.json"), "\"validation\":{\"loss\":15.3125");
}

Test(procedures, a_study_goes_by_the_last_stage_that_runs) {
  compile_two_stages("", "data = \"short.csv\", validation_split = 0.2");
  must_run("head -n 11 rows.csv > short.csv");
  must_run("./line sweep lr=0,0.25 --epochs two=0 --out plain");
  assert_contains(must_run("sed -n 2p plain/trials.csv"), "2,0.25,10.25,");
  must_run("./line sweep lr=0,0.25 --epochs two=0 --folds 2 --out folds");
  cr_assert_str_eq(must_run("wc -l < folds/out_of_fold.csv"), "21\n");
}

Test(procedures, a_winner_counts_the_kept_epochs_of_each_stage) {
  write_text("up.csv", "x,y\n1,2\n1,2\n1,2\n1,1\n");
  compile_model("line",
                "option by = 1\n" LINE "model scaled(x: f32) { param w = 0.0\n by * w * x }\n"
                "train one { data = \"up.csv\", loss = mae, validation_split = 0.25\n"
                "  optimizer = sgd(learning_rate = 0.5), epochs = 50\n"
                "  early_stopping = early_stopping(patience = 1) }\n"
                "train two { epochs = 9 }\n");
  assert_contains(must_run("./line sweep seed=1,2"), "--epochs one=2,two=1\n");
  assert_failure(run_command("./line sweep by=1,2"), 2, "only a further model reads it");
}

Test(procedures, a_search_warns_of_batches_and_of_memory) {
  write_sample_images(PROCEDURE_ROWS, 4, 1, 3);
  write_text("net.model", "const units = 3\n"
                          "model net(image: f32[4, 4, 1]) { image |> flatten() |> dense(units) }\n"
                          "train { data = \"x.npy,y.npy\", optimizer = bfgs(), epochs = 20\n"
                          "  loss = sparse_categorical_crossentropy(from_logits = true) }\n");
  must_run("tfcc net.model --cpu native --gpu none");
  Outcome outcome = run_command("./net --json");
  assert_failure(outcome, 0, "the line search can compare no losses");
  cr_assert_lt(event_number(outcome.out, "epoch", -1, "loss"),
               event_number(outcome.out, "epoch", 0, "loss"));
  cr_assert_null(strstr(run_command("./net --batch-size 45").err, "warning"));
  if (TFCC_SANITIZE[0]) return; // a sanitizer needs a large address space of its own
  must_run("tfcc net.model -D units=1500 --cpu native --gpu none");
  assert_failure(run_command("ulimit -v 2000000; ./net"), 1, "optimizer/bfgs/factor alone takes");
  assert_failure(run_command("ulimit -v 4000000; ./net"), 1, "optimizer/bfgs/factor alone takes");
}

Test(procedures, further_models_and_pictures) {
  compile_procedure();
  must_run("./net --out run && ./net predict --out run --model encode --to codes.npy");
  cr_assert_eq(read_array("codes.npy").shape[0], PROCEDURE_ROWS);
  cr_assert_eq(read_array("codes.npy").shape[1], 5);
  const char *lines = must_run("./net predict --out run --model guess --examples 3");
  cr_assert_str_eq(must_run("printf '%s' | sort -u | wc -l", lines), "4\n");
  assert_contains(must_run("./net predict --out run --model guess --json"), "\"result\"");
  assert_failure(run_command("./net predict --model gues"), 2, "the models are net, encode, guess");

  write_text("more.model", PROCEDURE "option by = 1\nmodel decode(code: f32[5]) {\n"
                                     "  param gain = 1.0\n"
                                     "  by * gain * dense(code, 3, name = \"head\")\n}\n");
  must_run("tfcc more.model --cpu native --gpu none");
  assert_failure(run_command("./more --out run --by 2"), 0, "has already finished");
  must_run("./more predict --out run --model decode --data codes.npy --to decoded.npy");
  must_run("./more predict --out run --to whole.npy");
  cr_assert_lt(arrays_distance("whole.npy", "decoded.npy"), 1e-6);

  const char *page = read_whole("run/report.html", NULL);
  assert_contains(page, "<h2>&#60;image&#62;</h2>");
  must_run("mkdir pictures && sed -n 's/.*png;base64,\\([^'\\'']*\\).*/\\1/p' run/report.html | "
           "base64 -d > pictures/1.png && grep -qa IHDR run/logs/train/*");
  compile_model("spread", "model spread(image: picture(4, 4, 3)) { max(image) - min(image) }");
  cr_assert_str_eq(must_run("./spread --data pictures | tail -n 1"), "233\n", "the whole scale");
}

Test(procedures, a_further_model_takes_fields_from_the_block_and_the_source) {
  write_text("days.csv", "rain,wind,level\n1,10,5\n2,20,6\n3,30,7\n4,40,8\n");
  compile_model("days",
                "data(rain: past(f32, 2), target: future(f32, 1) from \"level\") {\n"
                "  wet = sum(rain)\n}\n"
                "model days(wet: f32) { param w = 2.0\n [w * wet] }\n"
                "model long(wet: f32) { param w = 2.0\n w * wet * ones([3]) }\n"
                "model ahead(wet: f32, wind: future(f32, 2)) { param w = 2.0\n w * wet + wind }\n"
                "train { data = \"days.csv\", loss = mse, optimizer = sgd(learning_rate = 0) }\n");
  cr_assert_str_eq(must_run("./days >&2 && ./days predict --model ahead | tail -n +2"), "36,46\n");
  const char *lines = must_run("./days predict --model long --time wind --limit 1");
  cr_assert_str_eq(strchr(lines, '\n') + 1, "30,40,50,6,6,6\n", "the times of all its steps");
}

TestSuite(checkpoints, WITH_CLASSIFIER);

Test(checkpoints, start_a_new_run) {
  must_run("./net --epochs 2 --out first && cp -r first copy && ./net --epochs 5 --out whole");
  const char *lines = must_run("./net --from-checkpoint first --epochs 3 --out rest --json");
  cr_assert_eq(event_number(lines, "epoch", 0, "epoch"), 1);
  cr_assert_eq(weights_distance("whole/weights.safetensors", "rest/weights.safetensors"), 0);

  const char *other = "--lr 0.1 --batch-size 50 --validation-split 0.5 --from-checkpoint first";
  assert_failure(run_command("./net %s --time-limit 0 --out other", other), 75, "after step 27");
  must_run("./net %s --out other && ./net %s --out steady", other, other);
  assert_same_run("other", "steady");
  assert_failure(run_command("./net --weights first --epochs 3 --out rest"), 1, "different run");
  assert_failure(run_command("./net --from-checkpoint first --out first --restart"), 2,
                 "another --out");
  assert_failure(run_command("./net --from-checkpoint nowhere"), 1, "holds no checkpoint");
  must_run("diff -r first copy");

  must_run("sed 's/\\[accuracy\\]/[]/' net.model > quiet.model && sed s/adam/lion/ net.model > "
           "lion.model");
  must_run("for m in quiet lion; do tfcc $m.model --cpu native --gpu none; done");
  must_run("./quiet --from-checkpoint first/checkpoint.safetensors --epochs 3 --out quietly");
  cr_assert_eq(weights_distance("whole/weights.safetensors", "quietly/weights.safetensors"), 0);
  assert_failure(run_command("./lion --from-checkpoint first"), 1, "--weights starts from");
}

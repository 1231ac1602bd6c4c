// `sweep` and `runs` on the small classifier.
#include "tests/support/classifier.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(sweep, WITH_CLASSIFIER);

#define HALVING "./net sweep lr=log:1e-4..1 batch-size=4,16 --validation-split 0.25 --halving "

static long number_from(const char *command) {
  return strtol(must_run("%s", command), NULL, 10);
}

static void assert_same_study(const char *one, const char *other) {
  must_run("cmp %s/trials.csv %s/trials.csv && cmp %s/weights.safetensors %s/weights.safetensors",
           one, other, one, other);
}

Test(sweep, a_trial_is_the_run_made_alone) {
  const char *flags = "--validation-split 0.25 --validation-by random";
  const char *log = must_run("./net sweep seed=1,2 lr=0.001,0.03 %s --json --out study", flags);
  const char *alone = must_run("./net --seed 2 --lr 0.001 %s --json --out alone", flags);
  cr_assert(same_bytes("study/members/trial-3.safetensors", "alone/weights.safetensors"));
  assert_contains(log, "\"trial\": 3, \"settings\": {\"seed\": 2, \"lr\": 0.001}");
  cr_assert_eq(strtod(must_run("grep ^3, study/trials.csv | cut -d, -f4"), NULL),
               event_number(alone, "epoch", -1, "val_loss"));
  cr_assert_str_eq(must_run("head -1 study/trials.csv"),
                   "trial,seed,lr,val_loss,val_accuracy,loss,accuracy,epochs,status\n");
  must_run("tail -n +2 study/trials.csv | sort -c -g -t, -k4,4");
  must_run(
      "cmp study/weights.safetensors study/members/trial-$(sed -n '2s/,.*//p' study/trials.csv).*");
  cr_assert_str_eq(must_run("./net predict --weights study"),
                   must_run("./net predict --weights study/weights.safetensors"));

  must_run("./net sweep seed=1,2 lr=0.001,0.03 %s --monitor val_accuracy --out highest", flags);
  must_run("tail -n +2 highest/trials.csv | cut -d, -f4 | sort -c -g -r");
  Outcome winner =
      run_command("./net sweep seed=1,2 lr=0.001,0.03 %s --out study | tail -1 | sh", flags);
  assert_failure(winner, 0, "has already finished");
  assert_contains(winner.err, formatted("training on %d rows", CLASSIFIER_ROWS));
}

Test(sweep, halving_gives_one_table_at_any_threads_and_after_any_stops) {
  const char *study = HALVING "--trials 400 --epochs 18";
  must_run("%s --threads 1 --out one && %s --threads 7 --out seven", study, study);
  assert_same_study("one", "seven");
  cr_assert_lt(number_from("awk -F, '{ sum += $8 } END { print sum }' one/trials.csv"),
               400 * 18 / 3);
  cr_assert_eq(number_from("grep -c finished one/trials.csv"), 40);
  must_run("./net --validation-split 0.25 --epochs 18 --out alone "
           "$(awk -F, 'NR == 2 { print \"--lr\", $2, \"--batch-size\", $3 }' one/trials.csv)");
  cr_assert(same_bytes("one/weights.safetensors", "alone/weights.safetensors"));

  // The study grows under the stops, so that each has work to strike however fast the machine is.
  unsigned seed = 1;
  for (int stop = 1; stop <= 30; stop++) {
    int number = stop % 3 ? SIGKILL : SIGTERM;
    remove("notes");
    pid_t child =
        start_command("exec " HALVING "--trials %d --epochs 18 --threads %d --checkpoint-every 0 "
                      "--out stopped >/dev/null 2>notes",
                      13 * stop, 1 + stop % 4);
    await_success("grep -E 'sweeping|resuming|error' notes");
    usleep((useconds_t)(rand_r(&seed) % 120000));
    kill(child, number);
    int status = finish_command(child);
    cr_assert(status == 0 || status == (number == SIGKILL ? 128 + SIGKILL : 75), "%s",
              read_whole("notes", NULL));
  }
  must_run("%s --out stopped", study);
  assert_same_study("one", "stopped");
  cr_assert_str_eq(must_run("cd stopped; find . -type f | sort"),
                   must_run("cd one; find . -type f | sort"));
  cr_assert_lt(number_from("find stopped -type f | wc -l"), 20);
}

Test(sweep, a_chain_of_short_jobs_goes_on_within_its_trials) {
  const char *study = "./net sweep lr=0.01,0.02 --batch-size 40 --epochs 2 --validation-split 0.5";
  assert_failure(run_command("%s --out short --time-limit 0", study), 75,
                 "to go on, run: ./net sweep lr=");
  assert_failure(run_command("./net predict --weights short"), 1, "short holds no weights");
  must_run("for job in $(seq 20); do %s --out short --time-limit 0 && exit; done; false", study);
  must_run("%s --out steady", study);
  assert_same_study("steady", "short");
}

Test(sweep, more_trials_extend_it_and_lost_files_cost_only_time) {
  must_run(HALVING "--trials 60 --out fresh && " HALVING "--trials 40 --out grown");
  cr_assert_eq(
      number_from(HALVING "--trials 60 --out grown --json | grep -c '\"event\": \"trial\"'"), 20);
  assert_same_study("fresh", "grown");
  must_run("truncate -s -5 grown/journal.bin && rm -r grown/checkpoints grown/weights.* "
           "grown/trials.csv");
  must_run(HALVING "--trials 60 --out grown");
  assert_same_study("fresh", "grown");
  must_run(
      "printf damage | dd of=grown/checkpoints/rank-0.bin bs=1 seek=900 conv=notrunc && " HALVING
      "--trials 60 --out grown");
  assert_same_study("fresh", "grown");
  assert_failure(run_command(HALVING "--trials 59 --out grown"), 1, "give at least --trials 60");
}

Test(sweep, a_trial_that_diverges_or_is_refused_is_a_row) {
  must_run(
      "./net sweep lr=1e38,0.01,-1,0.02 --threads 1 --out study && ./net --lr 0.01 --out alone");
  cr_assert_str_eq(must_run("cut -d, -f1,6 study/trials.csv | tail -2"), "1,diverged\n3,refused\n");
  cr_assert(same_bytes("study/members/trial-2.safetensors", "alone/weights.safetensors"));
  assert_failure(run_command("./net sweep lr=1e38,2e38 --out none"), 1, "no trial has finished");
  cr_assert_eq(number_from("grep -c diverged none/trials.csv"), 2);
  assert_failure(run_command("./net sweep seed=1,2 --lr -1"), 2, "lr must be positive");
}

Test(sweep, wrong_usage_is_one_error_before_any_training) {
  const char *const cases[][2] = {
      {"lrr=1,2", "unknown setting lrr; did you mean lr?"},
      {"lr=0.1..0.1 --trials 2", "the range lr=0.1..0.1 is empty"},
      {"lr=log:0..1 --trials 2", "must lie above 0"},
      {"lr=1..x --trials 2", "a range lies between two numbers"},
      {"lr=0.1..1", "give --trials N"},
      {"lr=", "has an empty value"},
      {"lr=1,1", "has the value '1' twice"},
      {"lr=1,2 lr=3,4", "lr is swept twice"},
      {"lr=1,2 --lr 3", "both swept and given"},
      {"lr=1,fast", "--lr takes a number"},
      {"batch-size=8,0", "--batch-size takes"},
      {"shuffle=0..1 --trials 2", "takes a list of values"},
      {"threads=1,2", "threads cannot be swept"},
      {"lr", "'lr' is no setting to sweep"},
      {"", "name the settings to sweep"},
      {"seed=1,2 --monitor test_loss", "the model logs no test_loss"},
      {"seed=1,2 --monitor val_loss", "has no validation rows"},
      {"seed=1,2 --folds 1", "--folds takes 2 or more"},
      {"seed=1,2 --folds 3 --validation-split 0.1", "--folds chooses the validation rows"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    Outcome outcome = run_command("./net sweep %s", cases[i][0]);
    assert_failure(outcome, 2, cases[i][1]);
    cr_assert(!strstr(strstr(outcome.err, "error:") + 1, "error:"));
  }
  assert_failure(run_command("./net sweep seed=1,2 data=x.npy,none.npz"), 1, "x.npy");
  assert_failure(run_command("./net --folds 3"), 2, "`sweep --folds 3` trains all");
  assert_failure(run_command("./net --trials 3"), 2, "--trials is not a flag of train");
  cr_assert_not(path_exists("runs"));
}

Test(sweep, nothing_in_a_folder_is_lost) {
  must_run("./net sweep seed=1,2 --out study && ./net --out run && cp -r study before");
  assert_failure(run_command("./net sweep seed=1,3 --out study"), 1,
                 "holds a different study (the settings swept differ");
  assert_failure(run_command("./net sweep seed=1,2 --epochs 4 --out study"), 1,
                 "--epochs was 3 and is now 4");
  assert_failure(run_command("./net --out study"), 1, "study holds a study");
  assert_failure(run_command("./net predict --weights study --to study/trials.csv"), 1,
                 "part of a run");
  assert_failure(run_command("./net sweep seed=1,2 --out run"), 1, "of a run, and no study");
  write_text("mine/trials.csv", "patient,dose\n");
  assert_failure(run_command("./net sweep seed=1,2 --out mine --restart"), 1,
                 "which a study would replace");
  must_run("diff -r before study && ./net sweep seed=1,3 --out study --restart && diff -r before "
           "study/previous-1");
}

Test(sweep, test_rows_and_first_weights) {
  must_run("./net sweep lr=0.01,0.1 --folds 2 --test-data absent.npz --out unread");
  must_run("./net --out first && ./net sweep lr=0.01,0.1 --weights first --skip-weights dense_1 "
           "--out tuned");
  must_run("./net --lr 0.1 --weights first --skip-weights dense_1 --out alone");
  cr_assert(same_bytes("tuned/members/trial-2.safetensors", "alone/weights.safetensors"));
}

Test(sweep, runs_sets_folders_side_by_side) {
  assert_failure(run_command("./net runs"), 1, "there is no run in runs/");
  must_run(
      "for lr in 0.0001 0.01; do ./net --lr $lr --validation-split 0.25 --out all/lr=$lr; done");
  run_command("./net --seed 3 --validation-split 0.25 --time-limit 0 --out 'all/=late'");
  cr_assert_str_eq(must_run("./net runs all | awk '{ print $1, $2, $3, $NF }'"),
                   "run seed lr status\nall/lr=0.01 0 0.01 finished\nall/lr=0.0001 0 0.0001 "
                   "finished\nall/=late 3 0.01 stopped\n");
  cr_assert_eq(event_number(must_run("./net runs all --json"), "run", 0, "epochs"), 3);
  must_run("./net runs all --to runs.csv && grep -x "
           "'run,seed,lr,val_loss,val_accuracy,epochs,status' runs.csv");
}

Test(sweep, a_job_runs_the_study) {
  const char *study = "sweep 'lr=log:1e-4..1e-1' --trials 30 --halving --folds 2 --out";
  const char *script = must_run("./net job slurm --cores 64 %s study", study);
  assert_contains(
      script, "\n./net sweep lr=log:1e-4..1e-1 --trials 30 --halving --folds 2 --out study &\n");
  cr_assert_null(strstr(script, "--array"));
  assert_failure(run_command("./net job slurm sweep lrr=1,2"), 2, "unknown setting lrr");
  must_run("./net job pbs %s study > job.sh && PBS_O_WORKDIR=$PWD PBS_JOBID=7.server bash job.sh",
           study);
  must_run("./net %s steady", study);
  assert_same_study("steady", "study");
}

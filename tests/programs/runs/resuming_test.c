// Runs go on where they stopped, and never mix.
#include "tests/support/classifier.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"

#include <signal.h>
#include <string.h>

TestSuite(resuming, WITH_CLASSIFIER);

static void assert_same_run(const char *folder, const char *other) {
  must_run("cmp %s/weights.safetensors %s/weights.safetensors", folder, other);
  must_run("cmp %s/history.csv %s/history.csv", folder, other);
}

Test(resuming, random_stops_change_nothing) {
  assert_stops_change_nothing(12);
}

// With no time, each job takes one step or only validates.
Test(resuming, a_stop_after_every_step_changes_nothing) {
  const char *flags = "--batch-size 50 --validation-split 0.3 --epochs 2";
  Outcome first = run_command("./net %s --time-limit 0 --restart --out 'my run'", flags);
  assert_failure(first, 75, "stopped by the time limit after step 1");
  const char *command = strstr(first.err, "run: ") + strlen("run: ");
  int jobs = 2;
  while (run_command("%s", command).status == 75) cr_assert_lt(jobs++, 20);
  cr_assert_geq(jobs, 6);
  must_run("./net %s --out steady", flags);
  assert_same_run("'my run'", "steady");
}

Test(resuming, more_epochs_extend_a_run_and_fewer_are_an_error) {
  must_run("./net --epochs 2 && ./net --epochs 4 --out steady");
  cr_assert_eq(event_number(must_run("./net --epochs 4 --json --threads 1"), "epoch", 0, "epoch"),
               3);
  assert_same_run("runs/*", "steady");
  assert_failure(run_command("./net --epochs 3"), 1, "has reached epoch 4");

  must_run("cp -r steady copy");
  Outcome again = run_command("./net --epochs 4 --out steady --test-data x.npy,y.npy");
  assert_failure(again, 0, "has already finished");
  assert_contains(again.err, "--restart");
  cr_assert(strstr(again.out, "test  loss") == again.out, "%s", again.out);
  must_run("diff -r steady copy");
  must_run("rm steady/weights.safetensors && ./net --epochs 4 --out steady");
  assert_same_run("steady", "copy");
}

Test(resuming, the_same_values_under_names_give_the_weights_those_names) {
  compile_model("line",
                "model line(x: f32[2]) { dense(x, 1) }\ntrain { loss = mse, optimizer = sgd() }");
  write_npy_file("a.npy", "<f4", "(2, 2)", (float[]){1, 2, 3, 5}, 16);
  write_npy_file("b.npy", "<f4", "(2, 1)", (float[]){7, 9}, 8);
  write_text("named.csv", "a,b,y\n1,2,7\n3,5,9\n");
  write_text("swapped.csv", "b,a\n2,1\n5,3\n");
  must_run("./line --data a.npy,b.npy --out run && ./line --data named.csv --out run");
  cr_assert_str_eq(must_run("./line predict --weights run --data swapped.csv"),
                   must_run("./line predict --weights run --data named.csv"));
}

Test(resuming, the_folder_follows_from_the_meaning) {
  must_run("./net; ./net --lr 0.010 --checkpoint-every 5; mkdir d; cp ?.npy d; ./net --data "
           "d/x.npy,d/y.npy");
  must_run("(echo '# a comment'; cat net.model) > b.model && tfcc b.model --cpu native --gpu none "
           "&& ./b");
  cr_assert_str_eq(must_run("ls runs | wc -l"), "1\n");
  must_run("./net --lr 0.02 & ./net --seed 1 & ./net --shuffle false & ./net --device cpu & wait");
  cr_assert_str_eq(must_run("ls runs/*/report.html | wc -l"), "5\n");
}

Test(resuming, a_different_run_is_refused) {
  must_run("./net --out run && cp -r run copy");
  assert_failure(run_command("./net --out run --lr 0.5 --batch-size 4"), 1,
                 "--batch-size was 16 and is now 4; --lr was 0.01 and is now 0.5");
  assert_failure(run_command("./net --out run --weights copy/weights.safetensors"), 1,
                 "the first weights differ");
  size_t size = 0;
  char *images = read_whole("x.npy", &size);
  images[size - 4] ^= 1;
  write_bytes("x.npy", images, size);
  assert_failure(run_command("./net --out run"), 1, "the training data differs");
  must_run("diff -r run copy");

  write_text("mine/weights.safetensors", "precious");
  assert_failure(run_command("./net --out mine"), 1, "no checkpoint");
  cr_assert_str_eq(read_whole("mine/weights.safetensors", NULL), "precious");
}

Test(resuming, restart_keeps_the_old_files_and_waits_for_a_new_job) {
  must_run("./net --out run && cp -r run copy && ./net --out run --restart --lr 0.1");
  must_run("diff -r run/previous-1 copy");
  assert_failure(run_command("SLURM_RESTART_COUNT=1 ./net --out run --restart --lr 0.1"), 0,
                 "finished");
  assert_failure(run_command("PBS_JOBID=7.a ./net --out run --restart --time-limit 0"), 75,
                 "previous-2");
  assert_failure(run_command("PBS_JOBID=7.a ./net --out run --restart"), 0, "resuming");
  assert_failure(
      run_command("./net --out run --restart --weights run/weights.safetensors --time-limit 0"), 75,
      "--weights run/previous-3/weights.safetensors --time-limit 0\n");
}

Test(resuming, a_requeued_restart_finds_the_weights_that_it_moved) {
  must_run("./net --out run && cp -r run copy && ./net --out wanted --weights copy");
  const char *const forms[] = {"run/weights.safetensors", "run"};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
    must_run("rm -r run && cp -r copy run && mkdir run/previous-7");
    const char *command = formatted("./net --out run --restart --weights %s", forms[i]);
    assert_failure(run_command("%s --time-limit 0", command), 75,
                   "--weights run/previous-8/weights.safetensors");
    assert_failure(run_command("SLURM_RESTART_COUNT=1 %s", command), 0, "resuming");
    cr_assert_eq(weights_distance("wanted/weights.safetensors", "run/weights.safetensors"), 0);
  }
}

Test(resuming, a_job_that_was_requeued_before_it_began_still_restarts) {
  must_run(
      "SLURM_JOB_ID=4 ./net --out run && SLURM_JOB_ID=5 ./net --out run --restart --weights run");
  assert_failure(
      run_command("SLURM_JOB_ID=6 SLURM_RESTART_COUNT=1 ./net --out run --restart --weights run"),
      0, "moved the earlier run to run/previous-2");
}

Test(resuming, one_writer_at_a_time) {
  pid_t first = start_command("exec ./net --out run --epochs 1000000000 >/dev/null 2>&1");
  await_success("test -e run/checkpoint.safetensors");
  kill(first, SIGSTOP);
  assert_failure(run_command("./net --out run --restart"), 1,
                 formatted("in use by process %d", first));
  cr_assert_not(path_exists("run/previous-1"));
  kill(first, SIGKILL);
  finish_command(first);
  assert_failure(run_command("./net --out run --epochs 1000000000 --time-limit 0"), 75, "resuming");
}

Test(resuming, a_writer_on_another_host_counts_while_it_touches_its_file) {
  write_text("run/writer.lock", "{\"host\": \"node7\", \"pid\": 1}");
  pid_t heart = start_command("while :; do touch run/writer.lock; sleep 0.2; done");
  assert_failure(run_command("./net --out run"), 1, "in use by process 1 on node7");
  kill(heart, SIGKILL);
  finish_command(heart);
  must_run("sleep 0.3; touch -d '2 minutes ago' run/writer.lock && ./net --out run");
}

Test(resuming, the_schedulers_limit_is_kept) {
  assert_failure(run_command("SLURM_JOB_END_TIME=$(date +%%s) ./net --out a"), 75, "time limit");
  must_run("SLURM_JOB_END_TIME=1000000000 ./net --out a"); // of a job that is long gone
  assert_failure(run_command("PBS_WALLTIME=0.0001 ./net --out b"), 75, "time limit");
  write_text("bin/squeue", "#!/bin/sh\necho \"$*\" > asked; echo $LEFT\n");
  const char *in_slurm = "chmod +x bin/squeue; PATH=$PWD/bin SLURM_JOB_ID=12";
  assert_failure(
      run_command("%s LEFT=0:00 SLURM_ARRAY_JOB_ID=12 SLURM_ARRAY_TASK_ID=3 ./net", in_slurm), 75,
      "time limit");
  assert_contains(read_whole("asked", NULL), "--jobs=12_3");
  must_run("for left in UNLIMITED 1-00:00:00 1:00:00 ''; do %s LEFT=$left ./net --out r$left || "
           "exit; done",
           in_slurm);
}

// Commands spare the user's files, notice data that changes, and leave nothing behind.
#include "tests/support/classifier.h"
#include "tests/support/samples.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define QUICKLY " --cpu native --gpu none"
#define KERAS SOURCE_FOLDER "/tests/programs/fixtures/keras/images3.keras.gz"
#define ARRAYS SOURCE_FOLDER "/tests/programs/fixtures/hdf5/weather.nc.gz"

enum { MAPPED_ROWS = 20000 }; // enough for x.npy to be used in place

TestSuite(files, WITH_CLASSIFIER);

static void assert_spared(const char *path, const char *command) {
  must_run("cp %s precious", path);
  assert_failure(run_command("%s", command), 1, path);
  cr_assert(same_bytes(path, "precious"), "after %s", command);
}

// ---- Replacing ----

Test(files, the_compiler_spares_data_and_what_it_did_not_make) {
  write_text("m.model", "model m(x: f32[1]) { dense(x, 1) }\n"
                        "train { data = \"table\", loss = mse, optimizer = sgd() }\n");
  must_run("echo 1,2 > table && ln -s y.npy link && for f in m m.h m.f90 libm.a libm.so; do "
           "mkdir own_$f && echo mine > own_$f/$f; done && echo mine > m");
  assert_spared("table", "tfcc m.model -o table" QUICKLY);
  assert_spared("x.npy", "tfcc m.model --emit ir -o x.npy");
  assert_spared("link", "tfcc m.model -o link" QUICKLY);
  assert_spared("m", "tfcc m.model" QUICKLY);
  const char *const names[] = {"m.h", "m.f90", "libm.a", "libm.so"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    assert_spared(formatted("own_%s/%s", names[i], names[i]),
                  formatted("tfcc m.model --library -o own_%s" QUICKLY, names[i]));
  must_run("tfcc m.model -o m" QUICKLY " && tfcc m.model" QUICKLY);
  must_run("for time in 1 2; do tfcc m.model --library" QUICKLY " || exit; done");
}

Test(files, an_import_keeps_every_earlier_model_and_its_weights) {
  const char *import = "tfcc import " KERAS " -o new.model";
  must_run("echo first > new.model && echo trained > new.safetensors && %s", import);
  must_run("echo second > new.model && %s && %s", import, import);
  cr_assert_str_eq(must_run("cat new.model~ new.model.~2~ new.safetensors~; ls *~ | wc -l"),
                   "first\nsecond\ntrained\n3\n");
  must_run("ln -sf y.npy new.safetensors");
  assert_spared("new.safetensors", import);
}

Test(files, imported_arrays_replace_only_a_named_file) {
  must_run("tfcc import " ARRAYS " -o w && tfcc import " ARRAYS " -o w");
  must_run("rm w/gaps.npy && cp y.npy w/t2m.npy && cp " ARRAYS " source.npy");
  assert_spared("w/t2m.npy", "tfcc import " ARRAYS " -o w");
  cr_assert_str_eq(must_run("ls w | xargs"), "kind.npy rain.npy t2m.npy\n");
  assert_spared("source.npy", "tfcc import source.npy t2m -o source.npy");
  must_run("tfcc import " ARRAYS " t2m -o w/t2m.npy && ! cmp w/t2m.npy y.npy");
}

Test(files, predictions_spare_the_data_of_the_train_block_and_of_runs) {
  must_run("cp x.npy rows.npy && cp x.npy a.npy && cp y.npy b.npy && ln y.npy hard.npy");
  must_run("./net --data a.npy,b.npy && cp runs/*/weights.safetensors copied && mkdir deep");
  const char *const paths[] = {"y.npy", "hard.npy", "b.npy"};
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
    assert_spared(paths[i],
                  formatted("./net predict --weights copied --data rows.npy --to %s", paths[i]));
  assert_spared("b.npy",
                "cd deep && ../net predict --weights ../runs/* --data ../rows.npy --to ../b.npy");
}

Test(files, numbered_predictions_replace_only_earlier_ones) {
  compile_model("two", "model two(x: f32[4, 4, 1]) { [x + 1, sum(x)] }");
  must_run("cp x.npy own_1.npy && ./two predict --data x.npy --to p.npy");
  must_run("./two predict --data x.npy --to p.npy --limit 2");
  assert_spared("own_1.npy", "./two predict --data x.npy --to own.npy");
}

Test(files, a_run_among_the_users_own_files) {
  must_run("mkdir -p work/logs/train && cd work && touch logs/job.log logs/train/notes "
           "history.csv.2024-01.tmp && find . -type f > ../own");
  must_run("./net --out work && ./net --out work --restart && cd work && xargs ls < ../own");
  must_run("ls work/logs/train/*.tfcc work/previous-1/logs/train/*.tfcc");
  must_run("mkdir other && cp -r work/logs other");
  assert_failure(run_command("./net --out other"), 1, "holds the logs of another run");

  compile_model("line", "model line(x: f32[1]) { dense(x, 1) }\n"
                        "train { loss = mse, optimizer = sgd() }\n");
  write_text("tables/history.csv", "x,y\n1,2.5\n2,4.5\n");
  assert_spared("tables/history.csv", "./line --data tables/history.csv --out tables --restart");
}

Test(files, a_linked_copy_of_a_run_leaves_the_original_alone) {
  must_run("./net --out run && cp -r run before && cp -al run hard && cp -rs $PWD/run soft");
  must_run("./net --out hard --epochs 5");
  assert_failure(run_command("./net --out soft --epochs 5"), 1, "is a link to another file");
  must_run("diff -r run before");
}

// ---- Data that changes ----

// As numpy.memmap does once a page is dirty, this leaves the file's times as they were.
static void write_through_a_mapping(const char *path) {
  size_t size = 0;
  read_whole(path, &size);
  must_run("touch -r %s times", path);
  int file = open(path, O_RDWR);
  char *bytes = mmap(NULL, size, PROT_WRITE, MAP_SHARED, file, 0);
  cr_assert(bytes != MAP_FAILED);
  memset(bytes + 128, 0, size - 128);
  must_run("touch -r times %s", path);
  munmap(bytes, size);
  close(file);
}

Test(files, no_checkpoint_holds_a_step_on_changed_data) {
  write_sample_images(MAPPED_ROWS, 4, 1, CLASSIFIER_CLASSES);
  must_run("cp x.npy good.npy");
  const char *const changes[] = {": > x.npy",
                                 "dd if=/dev/zero of=x.npy seek=9 count=99 conv=notrunc", NULL};
  for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
    pid_t child = start_command("TFCC_EXACT_THREADS=1 exec ./net --threads 2 --out run "
                                "--epochs 100000 --checkpoint-every 0 >/dev/null 2>err");
    await_success("test -e run/run.json");
    if (changes[i]) must_run("%s", changes[i]);
    if (!changes[i]) write_through_a_mapping("x.npy");
    cr_assert_eq(finish_command(child), 1);
    assert_contains(read_whole("err", NULL), "error: x.npy changed while it was in use");
    assert_contains(read_whole("run/run.json", NULL), "\"failed\"");
    must_run("cp good.npy x.npy && epochs=$(($(wc -l < run/history.csv) + 1)) && "
             "./net --out run --epochs $epochs && ./net --out steady --epochs $epochs && "
             "cmp run/weights.safetensors steady/weights.safetensors && rm -r run steady");
  }
}

// The command waits at the pipe, after it has read x.npy.
Test(files, evaluation_and_prediction_notice_changed_data) {
  write_sample_images(MAPPED_ROWS, 4, 1, CLASSIFIER_CLASSES);
  must_run("cp x.npy good.npy && mkfifo pipe.npy pipe.csv");
  const char *const changes[] = {": > x.npy",
                                 "dd if=/dev/zero of=x.npy seek=9 count=9 conv=notrunc"};
  for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
    assert_failure(run_command("cp good.npy x.npy; { %s; cat y.npy; } > pipe.npy & "
                               "./net evaluate --weights initial --data x.npy,pipe.npy",
                               changes[i]),
                   1, "error: x.npy changed");
    assert_failure(run_command("cp good.npy x.npy; { %s; cat; } < pipe.csv > /dev/null & "
                               "./net predict --weights initial --data x.npy --to pipe.csv",
                               changes[i]),
                   1, "error: x.npy changed");
  }
}

Test(files, data_that_is_replaced_whole_stays_as_it_was_read) {
  write_sample_images(MAPPED_ROWS, 4, 1, CLASSIFIER_CLASSES);
  const char *expected = must_run("./net evaluate --weights initial | cut -d ' ' -f 2-");
  cr_assert_str_eq(
      must_run("mkfifo pipe.npy; { chmod 600 x.npy; : > new; mv new x.npy; cat y.npy; }"
               " > pipe.npy & ./net evaluate --weights initial --data x.npy,pipe.npy "
               "| cut -d ' ' -f 2-"),
      expected);
}

// ---- Leftovers ----

// The first output is begun, and the second waits for a reader.
static pid_t start_waiting_writer(void) {
  pid_t child = start_command("exec tfcc import " KERAS " -o out/net.model");
  await_success("ls out/*.tmp");
  return child;
}

Test(files, a_killed_writer_leaves_nothing_and_a_live_one_is_spared) {
  must_run("mkdir out && mkfifo out/net.safetensors");
  const char *predict = "./net predict --weights initial --to out/p.csv && ls out | wc -l";
  pid_t child = start_waiting_writer();
  kill(child, SIGTERM);
  cr_assert_eq(finish_command(child), 128 + SIGTERM);
  cr_assert_str_eq(must_run("ls out"), "net.safetensors\n");

  child = start_waiting_writer();
  cr_assert_str_eq(must_run("%s", predict), "3\n");
  kill(child, SIGKILL);
  finish_command(child);
  cr_assert_str_eq(must_run("%s", predict), "2\n");

  const char *elsewhere = "out/p.csv.tfcc-00000000-7fffffff-00000000.tmp";
  cr_assert_str_eq(must_run("touch %s && %s", elsewhere, predict), "3\n");
  cr_assert_str_eq(must_run("touch -d '1 hour ago' %s && %s", elsewhere, predict), "2\n");
}

Test(files, the_next_compilation_removes_a_killed_ones_folder) {
  write_text("m.model", "model m() { 1.0 }");
  write_text("killer", "#!/bin/sh\nkill -9 $PPID\n");
  must_run("chmod +x killer && mkdir tmp && ! TMPDIR=tmp TFCC_CC=./killer tfcc m.model" QUICKLY
           " && ls -d tmp/*");
  cr_assert_str_empty(must_run("TMPDIR=tmp tfcc m.model" QUICKLY " && ls -A tmp"));
}

// ---- Memory ----

#ifndef __SANITIZE_ADDRESS__ // which cannot start under a limit
Test(files, a_job_of_the_size_that_check_prints_trains_and_resumes) {
  compile_model("wide", "model wide(x: f32[1]) { x |> dense(3000) |> dense(3000) |> dense(1) }\n"
                        "train { data = \"t.csv\", loss = mse, optimizer = adam() }\n");
  write_text("t.csv", "x,y\n1,2.5\n2,4.5\n");
  const char *line = must_run("tfcc check wide.model | grep Memory");
  cr_assert_str_eq(must_run("./wide summary | grep Memory"), line);
  assert_contains(line, " MB to train");
  double kibibytes = strtod(line + strlen("Memory"), NULL) * 1e6 / 1024;
  must_run("ulimit -v %.0f; for flags in '--epochs 1' '--epochs 2' '--restart --weights run'; do "
           "./wide --threads 1 --out run $flags || exit; done",
           kibibytes + 64000);
  assert_failure(run_command("ulimit -v %.0f; ./wide --threads 1", kibibytes * 0.9), 1,
                 "out of memory");
}
#endif

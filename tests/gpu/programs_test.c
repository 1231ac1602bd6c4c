// Generated programs on the stand-in, as users run them.
#include "tests/gpu/setting.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sanitizer.h"

#include <stdlib.h>
#include <string.h>

TestSuite(programs, ON_GPU);

#define TINY_NETWORK                                                                               \
  "model net(image: f32[4, 4, 1]) { image |> flatten() |> dense(8, activation = tanh)\n"           \
  "  |> dropout(0.25) |> batch_normalization() |> dense(3) }\n"                                    \
  "train {\n"                                                                                      \
  "  data = \"x.npy,y.npy\"\n"                                                                     \
  "  loss = sparse_categorical_crossentropy(from_logits = true)\n"                                 \
  "  optimizer = sgd(learning_rate = 0.05, momentum = 0.5)\n"                                      \
  "  epochs = 2\n"                                                                                 \
  "  batch_size = 5\n"                                                                             \
  "}\n"

// The last batch has one row.
static void compile_tiny(const char *flags) {
  write_sample_images(41, 4, 1, 3);
  write_text("net.model", TINY_NETWORK);
  must_run("tfcc net.model --cpu native %s", flags);
}

static void assert_runs_agree(const char *one, const char *other) {
  double distance = weights_distance(formatted("%s/weights.safetensors", one),
                                     formatted("%s/weights.safetensors", other));
  cr_assert_lt(distance, 1e-5, "%s and %s are %g apart", one, other, distance);
}

static int count_in_log(const char *pattern) {
  return (int)strtol(run_command("grep -c '%s' log", pattern).out, NULL, 10);
}

Test(programs, train_as_on_the_cpu_and_move_between_devices) {
  compile_tiny("");
  const char *cpu = must_run("./net --device cpu --json --out cpu");
  const char *gpu = must_run("STAND_IN_LOG=log ./net --json --out gpu");
  assert_contains(gpu, "\"gpu\"");
  cr_assert_float_eq(event_number(gpu, "epoch", -1, "loss"), event_number(cpu, "epoch", -1, "loss"),
                     1e-5);
  assert_runs_agree("cpu", "gpu");
  cr_assert_gt(count_in_log("^graph"), 0);
  cr_assert_eq(count_in_log("upload 2624 pageable"), 1, "the images go to the GPU once");

  must_run("./net --device gpu --epochs 1 --out moved && ./net --device cpu --out moved");
  assert_runs_agree("cpu", "moved");
  must_run(
      "STAND_IN_ORDER=backward ./net --device gpu --epochs 1 --out resumed && ./net --out resumed");
  cr_assert(same_bytes("gpu/weights.safetensors", "resumed/weights.safetensors"));
}

Test(programs, stream_data_that_does_not_fit) {
  enum { ROWS = 700, SIDE = 64 };
  write_sample_images(ROWS, SIDE, 1, 3);
  write_text("net.model", "model net(image: f32[64, 64, 1]) { image[0] |> flatten() |> dense(3) }\n"
                          "train { data = \"x.npy,y.npy\"\n loss = "
                          "sparse_categorical_crossentropy(from_logits = true)\n"
                          "optimizer = sgd()\n batch_size = 50 }\n");
  must_run("tfcc net.model --cpu native --gpu sm_90 && ./net --device cpu --out cpu");
  must_run("STAND_IN_LOG=log STAND_IN_MEMORY=15000000 ./net --device gpu --out gpu");
  cr_assert_eq(count_in_log(formatted("upload %d ", ROWS * SIDE * SIDE * 4)), 0);
  assert_runs_agree("cpu", "gpu");
}

// Each piece of 8 MB takes longer than a pass may spend on uploads.
Test(programs, answer_signals_while_data_is_uploaded) {
  write_sample_images(4096, 64, 1, 3);
  write_text("net.model", "model net(image: f32[64, 64, 1]) { image[0][0] |> dense(3) }\n"
                          "train { data = \"x.npy,y.npy\"\n loss = "
                          "sparse_categorical_crossentropy(from_logits = true)\n"
                          "optimizer = sgd()\n batch_size = 32\n validation_split = 0.5 }\n");
  must_run(
      "tfcc net.model --cpu native --gpu sm_90 && touch log && ./net --device gpu --out whole");
  Outcome stopped = run_command(
      "STAND_IN_LOG=log STAND_IN_UPLOAD=200000 ./net --device gpu --out cut & "
      "while kill -0 $! && ! grep -q 'upload 8388608' log; do sleep 0.1; done; kill $!; wait $!");
  assert_failure(stopped, 75, "SIGTERM");
  cr_assert_lt(count_in_log("upload 8388608"), 4, "all four pieces were uploaded first");
  must_run("./net --device gpu --out cut");
  cr_assert(same_bytes("whole/weights.safetensors", "cut/weights.safetensors"));
}

Test(programs, say_why_they_fall_back) {
  static const struct {
    const char *environment, *reason, *remedy;
  } CASES[] = {
      {"STAND_IN_INIT=34", "stub", "LD_LIBRARY_PATH"},
      {"STAND_IN_INIT=803", "does not match", "restarted"},
      {"STAND_IN_GPUS=", "shows no GPU", "--gres=gpu:1"},
      {"STAND_IN_DRIVER=11080", "too old for code from CUDA 12.9", "update the driver"},
      {"STAND_IN_GPUS=60", "holds code for sm_70, sm_80, compute_80", "--gpu sm_60"},
      {"STAND_IN_GPUS=100 STAND_IN_DRIVER=12080", "PTX", "--gpu sm_100"},
      {"STAND_IN_MEMORY=1000000", "1 MB free", "larger GPU"},
      {"LD_LIBRARY_PATH=.", "no NVIDIA driver", "--nv"},
  };
  compile_tiny("--gpu sm_80,sm_70");
  write_text("libcuda.so.1", "hides a real driver");
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    Outcome fallen = run_command("%s ./net --epochs 1 --out run%d", CASES[i].environment, i);
    assert_failure(fallen, 0, "on the CPU");
    const char *line = strstr(fallen.err, "on the CPU");
    assert_contains(formatted("%.*s", (int)strcspn(line, "\n"), line), CASES[i].reason);
    Outcome refused = run_command("%s ./net --device gpu", CASES[i].environment);
    assert_failure(refused, 1, CASES[i].reason);
    assert_contains(refused.err, CASES[i].remedy);
  }
  assert_failure(run_command("./net --device gpu --batch-size 2000000"), 1, "--batch-size");
  assert_failure(run_command("STAND_IN_FAILURE=3 ./net"), 1, "CUDA error 719");
}

Test(programs, take_the_right_image) {
  static const char *const CASES[][2] = {{"60", "sm_60"},   {"61", "sm_60"}, {"75", "sm_70"},
                                         {"89", "sm_80"},   {"90", "sm_90"}, {"120", "compute_90"},
                                         {"35,70", "sm_70"}};
  must_run("tfcc $MODELS/hello.model --cpu native");
  const char *expected = must_run("./hello --device cpu");
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    cr_assert_str_eq(
        must_run("STAND_IN_LOG=log%d STAND_IN_GPUS=%s ./hello --device gpu", i, CASES[i][0]),
        expected);
    assert_contains(read_whole(formatted("log%d", i), NULL), formatted("module %s\n", CASES[i][1]));
  }
  const char *devices = must_run("STAND_IN_GPUS=35,70 ./hello devices");
  assert_contains(devices, "sm_35, 384 cores in 2 multiprocessors, 4.00 GiB, 16 GB/s; not usable");
  assert_contains(devices, "gpu 1 ");
}

Test(programs, compare_and_bench) {
  write_text("conv.model",
             "model conv() { random_normal([4, 22, 22, 3]) |> conv2d(64, 7) |> sum() }\n");
  must_run("tfcc conv.model --cpu native --gpu sm_70,sm_90");
  const char *table = must_run("./conv compare --runs 1");
  assert_contains(table, "conv2d.forward");
  assert_contains(table, "\nGPU, sum of 1 run: ");
  assert_contains(table, "\nGPU speedup over CPU: ");
  double f32 =
      event_number(must_run("STAND_IN_GPUS=70 ./conv compare --runs 1 --precision tf32 --json"),
                   "compare", 0, "error");
  double tf32 = event_number(must_run("./conv compare --runs 1 --precision tf32 --json"), "compare",
                             0, "error");
  cr_assert(f32 < 1e-5 && tf32 > 2e-5, "only tensor cores round their factors: %g and %g", f32,
            tf32);
  assert_failure(run_command("STAND_IN_GPUS= ./conv compare"), 1, "no GPU");
  must_run("tfcc conv.model --cpu native --gpu sm_90 --precision tf32");
  assert_contains(must_run("./conv 2>&1"), "sm_90, tf32)");
  assert_contains(must_run("./conv --precision f32 2>&1"), "sm_90, f32)");
  must_run("tfcc conv.model --cpu native --gpu sm_90 --precision f64");
  cr_assert_lt(event_number(must_run("./conv compare --runs 1 --json"), "compare", 0, "error"),
               1e-13);

  compile_tiny("--gpu sm_90");
  cr_assert_gt(event_number(must_run("./net bench --json"), "kernel", 0, "seconds"), 0);
  cr_assert_lt(event_number(must_run("./net compare --json"), "compare", 0, "error"), 1e-4);
}

Test(programs, bench_runs_many_steps_in_each_graph) {
  compile_tiny("--gpu sm_90");
  write_text("noise.model", "model noise() { random_normal([8]) |> sum() }\n");
  must_run("tfcc noise.model --cpu native --gpu sm_90");
  static const char *const COMMANDS[] = {"net bench", "net bench --data x.npy,y.npy", "net compare",
                                         "noise bench"};
  for (int i = 0; i < COUNT_OF(COMMANDS); i++) {
    // Counts the steps that follow each launch of a graph, up to the next thing that the host does.
    const char *most = must_run(
        "rm -f log && STAND_IN_LOG=log ./%s --runs 16 >table && awk '/^graph/ { n = 0; on = 1 } "
        "/^upload/ { on = 0 } on && /fetch_batch/ && ++n > most { most = n } END { print most }' "
        "log",
        COMMANDS[i]);
    cr_assert_str_eq(most, "16\n", "%s: %s", COMMANDS[i], most);
  }
}

Test(programs, debug_modes_change_no_bit) {
  // The dense layer's kernel has 16 x 8 floats.
  static const char *const MODES[][2] = {
      {"nccl", "nccl sum on 0"}, {"ptx", "module compute_90"}, {"separate", "allocate 512$"}};
  compile_tiny("--gpu sm_90");
  for (int i = 0; i < COUNT_OF(MODES); i++) {
    must_run("rm -f log && STAND_IN_LOG=log ./net --gpus 1 --epochs 1 --restart --out plain");
    cr_assert_eq(count_in_log(MODES[i][1]), 0, "%s", MODES[i][0]);
    must_run("STAND_IN_LOG=log TFCC_GPU_DEBUG=%s ./net --gpus 1 --epochs 1 --restart --out debug",
             MODES[i][0]);
    cr_assert_gt(count_in_log(MODES[i][1]), 0, "%s", MODES[i][0]);
    cr_assert(same_bytes("plain/weights.safetensors", "debug/weights.safetensors"));
  }
}

Test(programs, give_up_when_nccl_hangs) {
  static const char *const PLACES[] = {"join", "call", "sum"};
  compile_tiny("--gpu sm_90");
  setenv("STAND_IN_GPUS", "90,90", 1);
  for (int i = 0; i < COUNT_OF(PLACES); i++)
    assert_failure(run_command("STAND_IN_HANG=%s TFCC_RANK_TIMEOUT=1 ./net --gpus 2", PLACES[i]), 1,
                   "waited for each other for 1 s");
  must_run("./net --gpus 2");
}

Test(programs, several_gpus_agree_with_one) {
  compile_tiny("--gpu sm_90");
  setenv("STAND_IN_GPUS", "90,90,90", 1);
  must_run("./net --out one && STAND_IN_LOG=log ./net --gpus 2 --out two && ./net --gpus all --out "
           "three");
  assert_runs_agree("one", "two");
  assert_runs_agree("one", "three");
  cr_assert(count_in_log("sum on 1") > 0 && count_in_log("on 2") == 0);
  cr_assert_eq(count_in_log("NVLS off"), 2);
  must_run("./net predict --out one --data x.npy --to one.npy && ./net bench --gpus 2 --runs 1");
  must_run("./net predict --out one --data x.npy --to three.npy --gpus 3");
  cr_assert(same_bytes("one.npy", "three.npy"));
  assert_failure(run_command("./net --gpus 4"), 1, "the driver shows 3");
  assert_failure(run_command("STAND_IN_FAILURE=30 ./net --gpus 3 --out failed"), 1,
                 "CUDA error 719");
}

Test(programs, ranks_take_a_gpu_each) {
  need_tool("mpirun.mpich");
  setenv("TFCC_MPICC", "mpicc.mpich", 1);
  setenv("UCX_TLS", "self,posix", 1);
  setenv("HWLOC_COMPONENTS", "-gl,-opencl,-cuda,-nvml", 1);
  setenv("ASAN_OPTIONS", "detect_leaks=0", 1); // MPI keeps memory at exit
  const char *launch = "timeout 300 mpirun.mpich -hosts 127.0.0.1 -launcher fork -n 2";
  compile_tiny("--gpu sm_90 --mpi");
  must_run(
      "./net --out one && STAND_IN_LOG=log STAND_IN_GPUS=90,90 %s ./net --device gpu --out two",
      launch);
  assert_runs_agree("one", "two");
  cr_assert_gt(count_in_log("sum on 1"), 0);
  cr_assert_eq(count_in_log("NVLS off"), 2);
  assert_failure(run_command("STAND_IN_GPUS=90,70 %s ./net --out mixed", launch), 0, "on rank 1, ");
  assert_runs_agree("one", "mixed");
  Outcome stuck = run_command(
      "STAND_IN_GPUS=90,90 STAND_IN_HANG=call TFCC_RANK_TIMEOUT=3 %s ./net --out stuck", launch);
  cr_assert_neq(stuck.status, 0);
  assert_contains(stuck.err, "TFCC_RANK_TIMEOUT");
  Outcome crowded = run_command("%s ./net --device gpu --out crowded", launch);
  cr_assert_neq(crowded.status, 0);
  assert_contains(crowded.err, "a whole GPU of its own");
}

Test(programs, blas_on_both_devices) {
  compile_tiny("--gpu sm_90 --blas");
  must_run("tfcc net.model --cpu native --gpu none -o plain && ./plain --out plain_run");
  must_run("STAND_IN_LOG=log ./net --device gpu --out gpu && TFCC_EXACT_THREADS=1 ./net --device "
           "cpu --threads 3 --out cpu");
  cr_assert_gt(count_in_log("cublas product"), 0);
  assert_runs_agree("plain_run", "gpu");
  assert_runs_agree("plain_run", "cpu");
  assert_contains(must_run("./plain bench --json"), "openblas_seconds");
  cr_assert_null(strstr(must_run("TFCC_OPENBLAS=./none ./plain bench"), "OpenBLAS"));
  assert_failure(run_command("TFCC_OPENBLAS=./none ./net --device cpu"), 1,
                 "compile without --blas");

  assert_failure(run_command("TFCC_CUBLAS=/nowhere ./net --device gpu"), 1,
                 "cuBLAS (libcublas.so.13 or older) was not found");
  assert_failure(run_command("TFCC_NCCL=/nowhere STAND_IN_GPUS=90,90 ./net --gpus 2"), 1,
                 "need NCCL");
}

Test(programs, find_cublas_and_nccl_in_wheels) {
  compile_tiny("--gpu sm_90 --blas");
  // The empty files hide any that the loader would find.
  must_run("w=venv/lib/python3.12/site-packages/nvidia s='" STAND_IN_FOLDER "/libcuda.so.1' && "
           "mkdir -p $w/cu13/lib $w/nccl/lib && ln -s \"$s\" $w/cu13/lib/libcublas.so.13 && "
           "ln -s \"$s\" $w/nccl/lib/libnccl.so.2 && ln -s \"$s\" . && touch libcublas.so.13 "
           "libnccl.so.2");
  must_run("env -i LD_LIBRARY_PATH=. PATH=\"$PATH\" TFCC_CACHE=$TFCC_CACHE VIRTUAL_ENV=$PWD/venv "
           "STAND_IN_LOG=log STAND_IN_GPUS=90,90 ./net --gpus 2 --epochs 1");
  cr_assert(count_in_log("cublas product") > 0 && count_in_log("nccl sum") > 0);
}

Test(programs, a_library_uses_the_gpu) {
  must_run("tfcc $MODELS/embedding/drag.model --library --cpu native --gpu sm_90");
  write_text("caller.c",
             "#include \"drag.h\"\n#include <stdio.h>\n"
             "int main(int argc, char **argv) {\n"
             "  static float x[80], y[40];\n"
             "  for (int i = 0; i < 80; i++) x[i] = (float)i / 80;\n"
             "  drag_model *model;\n"
             "  float loss;\n"
             "  if (drag_create(&model, argv[1], 1) || drag_train_step(model, 3, x, x, &loss) ||\n"
             "      drag_predict(model, 40, x, y)) return fputs(drag_error(model), stderr), 1;\n"
             "  drag_destroy(model);\n"
             "  printf(\"%g\", loss + y[39]);\n"
             "}\n");
  must_run(TFCC_BUILD_CC " %s caller.c libdrag.a -o caller -pthread -ldl -lm", SANITIZER_FLAGS);
  cr_assert_float_eq(strtod(must_run("STAND_IN_LOG=log ./caller gpu"), NULL),
                     strtod(must_run("./caller cpu"), NULL), 1e-5);
  cr_assert_gt(count_in_log("^launch"), 0);
}

Test(programs, the_compiler_keeps_the_cpu_program_when_nvrtc_fails) {
  const char *hello = "tfcc $MODELS/hello.model --cpu native";
  assert_failure(run_command("STAND_IN_NVRTC_FAILS=1 %s", hello), 0, "CPU only");
  assert_failure(run_command("./hello --device gpu"), 1, "no GPU code");
  assert_failure(run_command("STAND_IN_NVRTC_FAILS=crash %s && ./hello", hello), 0, "Killed");
  assert_failure(run_command("TFCC_NVRTC=/nowhere %s", hello), 0, "NVRTC was not found");
  cr_assert_str_empty(run_command("TFCC_NVRTC=none %s", hello).err);
  assert_failure(run_command("STAND_IN_NVRTC_FAILS=1 %s --gpu sm_90", hello), 1,
                 "failed for sm_90");
  assert_failure(run_command("TFCC_NVRTC=none %s --gpu sm_90", hello), 1, "NVRTC was not found");
  assert_failure(run_command("%s --gpu sm_35", hello), 1, "has no sm_35");
  assert_failure(run_command("%s --gpu a100", hello), 2, "sm_70,sm_90");
  assert_failure(run_command("%s --gpu sm_90 --static", hello), 2, "--static");

  must_run("%s --gpu sm_90 && STAND_IN_NVRTC_FAILS=1 %s --gpu sm_90", hello, hello); // cached
  must_run("for file in $TFCC_CACHE/*; do truncate -s -9 $file; done; %s --gpu sm_90 && ./hello "
           "--device gpu",
           hello);
}

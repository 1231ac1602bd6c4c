// `tfcc --library`, called from each language.
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"
#include "tests/support/sanitizer.h"

#include <stdlib.h>

#define EXAMPLES "$MODELS/embedding"
#define SYSTEM " -pthread -ldl -lm"

TestSuite(embedding, IN_SANDBOX);

static void build_library(const char *model) {
  must_run("tfcc %s --library --cpu native --gpu none", model);
}

static void compile_c(const char *arguments) {
  must_run(TFCC_BUILD_CC " -Wall -Werror -I. %s %s" SYSTEM, SANITIZER_FLAGS, arguments);
}

// It leaves the weights that the others load, and returns the prediction that all must print.
static const char *run_c_example(void) {
  build_library(EXAMPLES "/drag.model");
  compile_c(EXAMPLES "/example.c -L. -ldrag -o example");
  return must_run("LD_LIBRARY_PATH=. ./example");
}

Test(embedding, c_trains_weights_that_a_program_takes) {
  double predicted = strtod(run_c_example(), NULL);
  cr_assert_float_eq(predicted, 0.5 * 0.8 * 0.8 / 2, 0.02);
  write_npy_file("x.npy", "<f4", "(1, 2)", (float[]){0.8F, 0.5F}, 8);
  must_run("tfcc " EXAMPLES "/drag.model --cpu native --gpu none");
  must_run("./drag predict --data x.npy --weights drag.safetensors --to y.npy");
  size_t size = 0;
  const float *file = (const float *)read_whole("y.npy", &size);
  cr_assert_float_eq(file[size / sizeof *file - 1], predicted, 1e-4);
}

Test(embedding, fortran) {
  need_tool("gfortran");
  const char *expected = run_c_example();
  must_run(
      "gfortran -std=f2018 -Wall -Werror -ffpe-trap=invalid,zero,overflow %s drag.f90 " EXAMPLES
      "/example.f90 libdrag.a -o example" SYSTEM,
      SANITIZER_FLAGS);
  cr_assert_str_eq(must_run("./example"), expected);
  cr_assert_not(same_bytes("drag.safetensors", "tuned.safetensors"));
  assert_failure(run_command("rm drag.safetensors; ASAN_OPTIONS=detect_leaks=0 ./example"), 1,
                 "drag.safetensors");
}

Test(embedding, two_models_keep_their_promises_in_one_host) {
  write_text("words.model", "option scale = 1\n"
                            "model words(pair: i32[2]) {\n"
                            "  check scale > 0, \"scale must be positive\"\n"
                            "  param table = random_normal([11, 3])\n"
                            "  scale * sum(take(table, pair, axis = 0), axis = 0)\n"
                            "}\n");
  build_library("words.model");
  build_library(EXAMPLES "/drag.model");
  cr_assert_str_empty(must_run("nm -g --defined-only libdrag.a | grep ' [A-Z] ' > symbols && "
                               "! grep -v ' drag_' symbols"));
  compile_c("-D_GNU_SOURCE -frounding-math -o host '" SOURCE_FOLDER
            "/tests/programs/library/fixtures/host.c' libdrag.a libwords.a -Wl,--wrap=malloc,"
            "--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=mmap");
  Outcome outcome = run_command("./host");
  cr_assert(outcome.status == 0 && !*outcome.out && !*outcome.err, "%d: %s%s", outcome.status,
            outcome.out, outcome.err);
}

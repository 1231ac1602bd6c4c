// Plans and schedules that only real sizes reach. The interpreter is too slow for these, so they
// are only compiled.
#include "compiler/stages.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/models.h"
#include "tests/support/sandbox.h"

TestSuite(real_sizes, IN_SANDBOX);

static void must_print(const Sample *s, TargetOptions options, Stage stage) {
  FILE *out = fopen("/dev/null", "w");
  cr_assert_not_null(out);
  Error error;
  cr_assert(print_stage(out, &s->module, options, stage, &error), "%s: %s", s->name, error.message);
  fclose(out);
}

Test(real_sizes, random_models_compile) {
  static const char *const CPUS[] = {"x86-64-v4", "x86-64-v3", "x86-64-v2"};
  Seeds seeds = seeds_to_try(60);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *s = random_large_model(seed);
    cr_log_info("%s", s->name);
    TargetOptions options = {
        .cpus = CPUS[seed % COUNT_OF(CPUS)], .across_ranks = seed % 5 == 0, .blas = seed % 7 == 0};
    if (seed % 6 == 0)
      options = (TargetOptions){seed % 12 ? "x86-64-v4-amx" : "x86-64-v4-bf16",
                                .precision = PRECISION_BF16};
    if (seed % 6 == 1) options.precision = PRECISION_F64;
    must_print(s, options, seed % 4 ? STAGE_KERNEL : STAGE_ASM);
    must_print(s, options, STAGE_CUDA);
    sample_destroy(s);
  }
}

Test(real_sizes, an_index_into_a_wide_layer) {
  Sample *s = model_sample("model m(x: f32[8], a: i32) { dense(x, 4000)[a] }\n"
                           "train {\n loss = mse\n optimizer = sgd()\n}\n",
                           PRECISION_F32);
  must_print(s, (TargetOptions){.cpus = "native"}, STAGE_ASM);
  sample_destroy(s);
}

// Apart from backend_test.c, which is also built without the compiler.
#include "tests/backend/models.h"
#include "tests/gpu/checking.h"

TestSuite(gpu_models, ON_GPU);

Test(gpu_models, random) {
  check_random(random_model, "model", 2, 5);
}

// A GPU tiles only what would fill its memory, so these are tuned for a huge batch.
Test(gpu_models, tiles_bulky_values) {
  for (int i = 1; i < BULKY_MODELS; i += 5) {
    Sample *s = bulky_model(i, 1 << 17, &(bool){0});
    cr_expect_gt(tiling_of(s, gpu_targets(s->arena, 90, &(TargetOptions){0}).items).nests, 0);
    check(s, 3, formatted("bulky%d", i), (Variant){0});
  }
}

static Sample *random_model_in_f64(int seed) {
  Sample *sample = random_model(seed);
  sample->precision = PRECISION_F64;
  return sample;
}

Test(gpu_models, f64_random) {
  check_random(random_model_in_f64, "f64_model", 1, 5);
}

Test(gpu_models, bf16_random) {
  check_random(random_bf16_model, "bf16_model", 1, 3);
}

Test(gpu_models, tf32_random) {
  check_random(random_tf32_model, "tf32_model", 1, 3);
}

#include "tests/gpu/checking.h"

#include "tests/backend/cases/cases.h"

#include <stdlib.h>

void check_on(const TfccProgram *program, Trials *trials, Variant variant, const char *name) {
  static const char *const ORDERS[] = {"shuffled", "backward", "forward"};
  Error error;
  Device *device = gpu_device_open(program, &variant.device, &error);
  cr_assert_not_null(device, "%s", error.message);
  for (int i = 0; i <= variant.orders; i++) {
    setenv("STAND_IN_ORDER", ORDERS[i], 1);
    trials_run(trials, device, i ? MATCH_LAST_RUN_TOO : MATCH_INTERPRETER, name);
  }
  device->close(device);
}

void check(Sample *sample, int64_t rows, const char *name, Variant variant) {
  check_on(gpu_program(sample, name, variant.code), trials_create(sample, gpu_rows(rows)), variant,
           name);
  sample_destroy(sample);
}

void check_random(Sample *(*make)(int seed), const char *name, int usual_count, int64_t rows) {
  Seeds seeds = seeds_to_try(usual_count);
  for (int seed = seeds.first; seed < seeds.end; seed++) {
    Sample *sample = make(seed);
    check(sample, rows, formatted("%s_%d", name, seed),
          (Variant){.code.disabled = seed % 3 ? NULL : "gpu-direct",
                    .device.precision = sample->precision});
  }
}

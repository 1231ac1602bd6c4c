// Whole training procedures on the stand-in.
#include "tests/gpu/setting.h"
#include "tests/programs/procedure.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"

TestSuite(procedures, ON_GPU);

Test(procedures, run_as_on_the_cpu_and_resume) {
  write_sample_images(PROCEDURE_ROWS, 4, 1, 3);
  write_text("net.model", PROCEDURE);
  must_run("tfcc net.model --cpu native --gpu sm_90");
  must_run("./net --device cpu --out cpu && ./net --device gpu --out gpu");
  cr_assert_lt(weights_distance("cpu/weights.safetensors", "gpu/weights.safetensors"), 1e-4);

  must_run("./net --device gpu --epochs full=0 --out resumed && ./net --device gpu --out resumed");
  cr_assert(same_bytes("gpu/weights.safetensors", "resumed/weights.safetensors"));
  must_run("STAND_IN_GPUS=90,90 ./net --gpus 2 --out two");
  cr_assert_lt(weights_distance("cpu/weights.safetensors", "two/weights.safetensors"), 1e-4);

  const char *const models[] = {"encode --limit 3", "guess --examples 3"};
  for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
    const char *predict = formatted("./net predict --out cpu --json --model %s", models[i]);
    must_run("%s --device cpu --to a.npy && %s --device gpu --to b.npy", predict, predict);
    cr_assert_lt(arrays_distance("a.npy", "b.npy"), 1e-5);
  }
}

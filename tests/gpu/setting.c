#include "tests/gpu/setting.h"

#include "tests/backend/models.h"
#include <stdlib.h>

// With $GPU_CHECK_FOLDER, programs are compiled by the real NVRTC, and kept there.
void gpu_sandbox_enter(void) {
  const char *folder = getenv("GPU_CHECK_FOLDER"), *chosen = getenv("TFCC_NVRTC");
  const char *nvrtc = folder ? formatted("%s", chosen ? chosen : "") : STAND_IN_FOLDER "/quick";
  sandbox_enter();
  setenv("LD_LIBRARY_PATH", STAND_IN_FOLDER, 1);
  setenv("TFCC_NVRTC", nvrtc, 1);
  if (folder) unsetenv("TFCC_CACHE"); // so that the stand-in can try the packed folder too
}

int64_t gpu_rows(int64_t most) {
  return most < 4 || getenv("TFCC_SEEDS") ? most : 4;
}

const TfccProgram *gpu_program(Sample *sample, const char *name, TargetOptions options) {
  const char *folder = getenv("GPU_CHECK_FOLDER");
  options.gpus = folder ? getenv("GPU_CHECK_GPUS") : "sm_90";
  options.cpus = folder ? NULL : "native";
  // The CPU's code will not run, and is quicker to compile without these.
  options.disabled = formatted("vectors,winograd,chunks%s%s", options.disabled ? "," : "",
                               options.disabled ? options.disabled : "");
  const TfccProgram *program = load_program(sample, &options);
  cr_assert_gt(program->gpu_count, 0);
  if (folder) must_run("cp \"$(ls -v [0-9]*.so | tail -n 1)\" \"$GPU_CHECK_FOLDER/%s.so\"", name);
  return program;
}

const TfccProgram *gpu_program_of(const char *source, const char *name, PrecisionId precision) {
  Sample *sample = model_sample(source, precision);
  const TfccProgram *program = gpu_program(sample, name, (TargetOptions){0});
  sample_destroy(sample);
  return program;
}

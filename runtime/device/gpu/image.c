// Which of a program's targets a GPU and its driver can run.
#include "runtime/device/gpu/gpu.h"

#include <stdio.h>

// A cubin for X.y runs on X.z from z = y on, and PTX on anything later. Later images are better.
static const TfccTarget *best_target(const TfccProgram *program, int architecture, bool is_ptx,
                                     PrecisionId precision) {
  const TfccTarget *best = NULL;
  for (int i = 0; i < program->gpu_count; i++) {
    const TfccTarget *target = &program->gpus[i];
    if (target->image->is_ptx != is_ptx || target->architecture > architecture ||
        (!is_ptx && target->architecture / 10 != architecture / 10))
      continue;
    if (!best || best->architecture < target->architecture || target->precision == precision)
      best = target;
  }
  return best;
}

static void explain_absence(const TfccProgram *program, const GpuFacts *gpu, Error *error) {
  const TfccTarget *targets = program->gpus;
  char list[512] = "";
  size_t length = 0;
  for (int i = 0; i < program->gpu_count && length < sizeof list; i++)
    if (!i || strcmp(targets[i].name, targets[i - 1].name) != 0)
      length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "",
                                 targets[i].name);
  error_set(error,
            "%s is sm_%d, but the program holds code for %s" REMEDY "compile it with --gpu sm_%d%s",
            gpu->name, gpu->architecture, list, gpu->architecture,
            gpu->architecture < 75 ? " and NVRTC 12" : "");
}

bool gpu_has_code(const TfccProgram *program, Error *error) {
  return program->gpu_count || FAIL(error, "the program holds no GPU code" REMEDY
                                           "compile it where tfcc finds NVRTC, without --gpu none");
}

const TfccTarget *gpu_choose_target(const TfccProgram *program, const GpuFacts *gpu, int driver,
                                    PrecisionId precision, Error *error) {
  if (!gpu_has_code(program, error)) return NULL;
  int made = program->gpus->image->cuda_version;
  if (driver / 1000 < made / 1000) {
    error_set(error,
              "the NVIDIA driver is for CUDA %d.%d, too old for code from CUDA %d.%d" REMEDY
              "update the driver, or compile with NVRTC %d",
              driver / 1000, driver % 1000 / 10, made / 1000, made % 1000 / 10, driver / 1000);
    return NULL;
  }
  const TfccTarget *target =
      gpu_debugs("ptx") ? NULL : best_target(program, gpu->architecture, false, precision);
  if (target) return target;
  target = best_target(program, gpu->architecture, true, precision);
  if (!target) {
    explain_absence(program, gpu, error);
  } else if (driver < made) {
    error_set(error,
              "%s needs the program's PTX, which is from CUDA %d.%d and too new for the driver's "
              "%d.%d" REMEDY "compile with --gpu sm_%d",
              gpu->name, made / 1000, made % 1000 / 10, driver / 1000, driver % 1000 / 10,
              gpu->architecture);
    return NULL;
  }
  return target;
}

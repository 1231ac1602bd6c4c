// Which of a program's images a GPU and its driver can run.
#include "runtime/device/gpu/gpu.h"

#include <stdio.h>

// A cubin for X.y runs on X.z from z = y on, and PTX on anything later. Later images are better.
static const TfccImage *best_image(const TfccGpu *code, int architecture, bool is_ptx) {
  for (int i = code->image_count; i--;) {
    const TfccImage *image = &code->images[i];
    if (image->is_ptx == is_ptx && image->architecture <= architecture &&
        (is_ptx || image->architecture / 10 == architecture / 10))
      return image;
  }
  return NULL;
}

static void explain_absence(const TfccGpu *code, const GpuFacts *gpu, Error *error) {
  char list[512] = "";
  size_t length = 0;
  for (int i = 0; i < code->image_count && length < sizeof list; i++)
    length +=
        (size_t)snprintf(list + length, sizeof list - length, "%s%s_%d", i ? ", " : "",
                         code->images[i].is_ptx ? "compute" : "sm", code->images[i].architecture);
  error_set(error,
            "%s is sm_%d, but the program holds code for %s" REMEDY "compile it with --gpu sm_%d%s",
            gpu->name, gpu->architecture, list, gpu->architecture,
            gpu->architecture < 75 ? " and NVRTC 12" : "");
}

bool gpu_has_code(const TfccProgram *program, Error *error) {
  return program->gpu || FAIL(error, "the program holds no GPU code" REMEDY
                                     "compile it where tfcc finds NVRTC, without --gpu none");
}

const TfccImage *gpu_choose_image(const TfccProgram *program, const GpuFacts *gpu, int driver,
                                  Error *error) {
  const TfccGpu *code = program->gpu;
  if (!gpu_has_code(program, error)) return NULL;
  int made = code->cuda_version;
  if (driver / 1000 < made / 1000) {
    error_set(error,
              "the NVIDIA driver is for CUDA %d.%d, too old for code from CUDA %d.%d" REMEDY
              "update the driver, or compile with NVRTC %d",
              driver / 1000, driver % 1000 / 10, made / 1000, made % 1000 / 10, driver / 1000);
    return NULL;
  }
  const TfccImage *image = gpu_debugs("ptx") ? NULL : best_image(code, gpu->architecture, false);
  if (image) return image;
  image = best_image(code, gpu->architecture, true);
  if (!image) {
    explain_absence(code, gpu, error);
  } else if (driver < made) {
    error_set(error,
              "%s needs the program's PTX, which is from CUDA %d.%d and too new for the driver's "
              "%d.%d" REMEDY "compile with --gpu sm_%d",
              gpu->name, made / 1000, made % 1000 / 10, driver / 1000, driver % 1000 / 10,
              gpu->architecture);
    return NULL;
  }
  return image;
}

// Where the GPU's tests run: on the stand-in, or, as scripts/gpu-check.sh builds them, on a real
// GPU.
#pragma once

#include "tests/backend/harness.h"
#include "tests/support/sandbox.h"

#define STAND_IN_FOLDER BUILD_FOLDER "/stand-in"
#define ON_GPU .init = gpu_sandbox_enter, .fini = sandbox_leave, .timeout = 900

// A sandbox in which this process and its commands see the stand-in, and its quick NVRTC.
void gpu_sandbox_enter(void);
// The stand-in is slow, so it takes only a few of a case's rows, unless TFCC_SEEDS asks for more.
int64_t gpu_rows(int64_t most);
// `name` is unique among the tests.
const TfccProgram *gpu_program(Sample *sample, const char *name, TargetOptions options);
// The same for a model file.
const TfccProgram *gpu_program_of(const char *source, const char *name, PrecisionId precision);

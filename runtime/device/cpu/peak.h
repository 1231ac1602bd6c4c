// The most arithmetic that the processor can do, to set a kernel's speed against.
#pragma once

#include "runtime/program.h"

// Measures, in some 30 ms, the f32 GFLOP/s of so many threads that do nothing but multiply and add.
double processor_peak(const TfccTarget *target, int threads);

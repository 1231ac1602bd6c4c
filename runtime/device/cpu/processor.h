// All that depends on the instruction set of the processor that runs the program.
#pragma once

#include "runtime/program.h"
#include "runtime/support/error.h"

// The most demanding target that this processor can run, or the one that $TFCC_CPU names.
const TfccTarget *processor_choose_target(const TfccProgram *program, Error *error);

enum { PROCESSOR_NAME_SIZE = 49 };
void processor_name(char name[PROCESSOR_NAME_SIZE]);

// The calling thread's floating-point mode. Kernels round to nearest, trap nothing and flush
// denormals, which Adam's moments would otherwise become and then run many times slower.
typedef uint64_t FloatMode;
FloatMode processor_enter_kernel_mode(void); // returns the mode before
void processor_restore_mode(FloatMode mode);

// One iteration of a spin loop.
static inline void processor_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

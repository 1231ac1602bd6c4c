#include "runtime/device/cpu/processor.h"

#include "runtime/support/features.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>
#include <xmmintrin.h>

void processor_name(char name[PROCESSOR_NAME_SIZE]) {
  unsigned brand[4][4] = {0}; // three leaves of text, then its end
  for (unsigned i = 0; i < 3; i++)
    __get_cpuid(0x80000002 + i, &brand[i][0], &brand[i][1], &brand[i][2], &brand[i][3]);
  const char *text = (const char *)brand;
  text += strspn(text, " ");
  int length = (int)strlen(text);
  while (length && text[length - 1] == ' ') length--;
  snprintf(name, PROCESSOR_NAME_SIZE, "%.*s", length ? length : 6, length ? text : "x86-64");
}

FloatMode processor_enter_kernel_mode(void) {
  enum { MASK_ALL_TRAPS = 0x1f80, DENORMALS_ARE_ZERO = 0x40, FLUSH_TO_ZERO = 0x8000 };
  FloatMode before = _mm_getcsr();
  _mm_setcsr(MASK_ALL_TRAPS | DENORMALS_ARE_ZERO | FLUSH_TO_ZERO);
  return before;
}

void processor_restore_mode(FloatMode mode) {
  _mm_setcsr((unsigned)mode);
}

#elif defined(__aarch64__)

void processor_name(char name[PROCESSOR_NAME_SIZE]) {
  snprintf(name, PROCESSOR_NAME_SIZE, "AArch64");
}

// Both registers use only their low halves: the flags ride above the controls.
FloatMode processor_enter_kernel_mode(void) {
  const uint64_t flush_to_zero = 1 << 24;
  uint64_t controls = 0, flags = 0;
  __asm__ volatile("mrs %0, fpcr\nmrs %1, fpsr" : "=r"(controls), "=r"(flags));
  __asm__ volatile("msr fpcr, %0" : : "r"(flush_to_zero) : "memory");
  return flags << 32 | controls;
}

void processor_restore_mode(FloatMode mode) {
  __asm__ volatile("msr fpcr, %0\nmsr fpsr, %1"
                   :
                   : "r"(mode & UINT32_MAX), "r"(mode >> 32)
                   : "memory");
}

#else
#error "tfcc's programs run on x86-64 and AArch64"
#endif

static bool can_run(const TfccTarget *target, Error *error) {
  for (const TfccFeature *feature = target->features; feature && feature->name; feature++)
    if (!feature_is_present(feature))
      return FAIL(error,
                  "this processor lacks %s, which code for %s needs; compile the model again "
                  "without --cpu, to cover older processors too",
                  feature->name, target->name);
  return true;
}

const TfccTarget *processor_choose_target(const TfccProgram *program, Error *error) {
  const char *wanted = getenv("TFCC_CPU");
  if (wanted && !*wanted) wanted = NULL;
  error_set(error, "TFCC_CPU is \"%s\", but this program holds no such code", wanted ? wanted : "");
  for (int i = 0; i < program->cpu_count; i++) {
    const TfccTarget *target = &program->cpus[i];
    if (wanted && strcmp(wanted, target->name) != 0) continue;
    if (can_run(target, error)) return target;
  }
  return NULL;
}

// What this processor and its system can do. The compiler and the runtime ask in the same way.
#pragma once

#include "runtime/program.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

// Old systems' headers lack these numbers, and their kernels refuse the request.
static inline uint64_t granted_state(void) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return (uint64_t)(syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0) << TILE_DATA;
}

static inline uint64_t feature_word(TfccFeatureWord word) {
  // A leaf that the processor lacks leaves these zero.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (word == X86_PERMISSIONS) return granted_state();
  if (word == X86_VENDOR) return __get_cpuid(0, &eax, &ebx, &ecx, &edx) && ebx == signature_AMD_ebx;
  unsigned leaf = word == CPUID_EXTENDED_ECX                ? 0x80000001
                  : word == CPUID_1_ECX || word == X86_XCR0 ? 1
                                                            : 7;
  __get_cpuid_count(leaf, word == CPUID_7_1_EAX, &eax, &ebx, &ecx, &edx);
  switch (word) {
  case CPUID_7_1_EAX: return eax;
  case CPUID_7_EBX: return ebx;
  case CPUID_1_ECX:
  case CPUID_7_ECX:
  case CPUID_EXTENDED_ECX: return ecx;
  case CPUID_7_EDX: return edx;
  case X86_XCR0:
    if (!(ecx & bit_OSXSAVE)) return 0;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    return eax;
  default: return 0;
  }
}
#else
#include <sys/auxv.h>

static inline uint64_t feature_word(TfccFeatureWord word) {
  return word == ARM_HWCAP ? getauxval(AT_HWCAP) : word == ARM_HWCAP2 ? getauxval(AT_HWCAP2) : 0;
}
#endif

static inline bool feature_is_present(const TfccFeature *feature) {
  return feature_word(feature->word) >> feature->bit & 1;
}

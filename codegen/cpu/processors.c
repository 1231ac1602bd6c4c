#include "codegen/cpu/processors.h"

#include "ir/support/text.h"

#include <string.h>

#define X86 "x86_64-pc-linux-gnu"
#define ARM "aarch64-unknown-linux-gnu"
#define V2_NEEDS "sse2,sse3,ssse3,sse4.1,sse4.2,popcnt,cx16,sahf"
#define V3_NEEDS V2_NEEDS ",avx,avx2,fma,f16c,bmi,bmi2,lzcnt,movbe,xsave"
#define V4_NEEDS V3_NEEDS ",avx512f,avx512dq,avx512cd,avx512bw,avx512vl"

// Within an architecture, the most demanding first.
static const Processor processors[] = {
    {"x86-64-v4", X86, "x86-64-v4", V4_NEEDS, 16, 32, 32, true, true},
    // The schedule of x86-64-v4 in pairs of narrower instructions, to test it on any machine.
    {"x86-64-v4-on-v3", X86, "x86-64-v3", V3_NEEDS, 16, 32, 32, true, false},
    {"x86-64-v3", X86, "x86-64-v3", V3_NEEDS, 8, 16, 16, true, true},
    {"x86-64-v2", X86, "x86-64-v2", V2_NEEDS, 4, 16, 8, false, true},
    {"aarch64", ARM, "generic", "neon", 4, 32, 16, true, true},
};

#ifdef __aarch64__
static const char *native_name(void) {
  return "aarch64";
}
#else
static const char *native_name(void) {
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd"))
    return "x86-64-v4";
  bool is_v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi2");
  return is_v3 ? "x86-64-v3" : "x86-64-v2";
}
#endif

static const Processor *find_processor(const char *name) {
  if (strcmp(name, "native") == 0) name = native_name();
  for (int i = 0; i < COUNT_OF(processors); i++)
    if (strcmp(processors[i].name, name) == 0) return &processors[i];
  return NULL;
}

static const char *refuse_name(Arena *arena, const char *name) {
  Text text = {.arena = arena};
  text_add(&text, "--cpu has no '%s'; choose from native", name);
  for (int i = 0; i < COUNT_OF(processors); i++)
    if (processors[i].is_default) text_add(&text, ", %s", processors[i].name);
  return text_string(&text);
}

const char *choose_processors(Arena *arena, const char *names, ProcessorList *chosen) {
  bool wanted[COUNT_OF(processors)] = {0};
  for (int i = 0; !names && i < COUNT_OF(processors); i++)
    wanted[i] = processors[i].is_default &&
                strcmp(processors[i].triple, find_processor("native")->triple) == 0;
  for (char *rest = names ? arena_format(arena, "%s", names) : NULL; rest;) {
    const char *name = strsep(&rest, ",");
    const Processor *processor = find_processor(name);
    if (!processor) return refuse_name(arena, name);
    wanted[processor - processors] = true;
  }
  *chosen = (ProcessorList){0};
  for (int i = 0; i < COUNT_OF(processors); i++) {
    if (!wanted[i]) continue;
    if (chosen->count && strcmp(chosen->items[0]->triple, processors[i].triple) != 0)
      return arena_format(arena, "one program cannot hold code for both %s and %s",
                          chosen->items[0]->name, processors[i].name);
    PUSH(arena, *chosen, &processors[i]);
  }
  return NULL;
}

Tuning processor_tuning(const Processor *processor) {
  return (Tuning){.lanes = processor->lanes,
                  .panel = processor->panel,
                  .spread_strides = true,
                  .winograd = true,
                  .skip_zeros = true,
                  .fuse_totals = true,
                  .register_tiles = true,
                  .sums_in_passes = true,
                  .row_bands = true,
                  .prefetch = true,
                  .microbatch_bytes = 128 << 10,
                  .most_partials = 64,
                  .replicate_short_steps = true};
}

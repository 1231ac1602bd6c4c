// One row for each kind of processor.
#include "codegen/target/targets.h"
#include "runtime/support/features.h"

// clang-format off
#define V2_FEATURES \
  {"sse3", CPUID_1_ECX, 0}, {"ssse3", CPUID_1_ECX, 9}, {"cx16", CPUID_1_ECX, 13}, \
  {"sse4.1", CPUID_1_ECX, 19}, {"sse4.2", CPUID_1_ECX, 20}, {"popcnt", CPUID_1_ECX, 23}, \
  {"sahf", CPUID_EXTENDED_ECX, 0}
#define V3_FEATURES V2_FEATURES, \
  {"avx", CPUID_1_ECX, 28}, {"avx2", CPUID_7_EBX, 5}, {"fma", CPUID_1_ECX, 12}, \
  {"f16c", CPUID_1_ECX, 29}, {"bmi", CPUID_7_EBX, 3}, {"bmi2", CPUID_7_EBX, 8}, \
  {"lzcnt", CPUID_EXTENDED_ECX, 5}, {"movbe", CPUID_1_ECX, 22}, {"AVX state", X86_XCR0, 2}
#define V4_FEATURES V3_FEATURES, \
  {"avx512f", CPUID_7_EBX, 16}, {"avx512dq", CPUID_7_EBX, 17}, {"avx512cd", CPUID_7_EBX, 28}, \
  {"avx512bw", CPUID_7_EBX, 30}, {"avx512vl", CPUID_7_EBX, 31}, {"AVX-512 state", X86_XCR0, 7}

#define NEEDS(...) .features = (const TfccFeature[]){__VA_ARGS__, {0}}
#define X86(cpu) .triple = "x86_64-pc-linux-gnu", .llvm_cpu = (cpu)
#define ARM(cpu) .triple = "aarch64-unknown-linux-gnu", .llvm_cpu = (cpu)
#define VECTORS(bytes, count, panel) .vector_bytes = (bytes), .registers = (count), .panel_vectors = (panel)
// A program runs on every machine of its level, so these are figures that most server cores reach.
#define SERVER .cores = 128, .vector_units = 2, .latency = 4, .barrier_flops = 5e4, .caches = {64, 32 << 10, 512 << 10, 8 << 20}

static const DotInstruction VDPBF16PS = {"+avx512bf16", "llvm.x86.avx512bf16.dpbf16ps.512", "llvm.x86.avx512bf16.cvtneps2bf16.512", false};
static const DotInstruction AMX = {"+avx512bf16,+amx-tile,+amx-bf16", "llvm.x86.avx512bf16.dpbf16ps.512", "llvm.x86.avx512bf16.cvtneps2bf16.512", true};
static const DotInstruction IMITATED_DOT = {0}, IMITATED_AMX = {.has_matrix_unit = true};

// Within an architecture, the most demanding first.
static const Target PROCESSORS[] = {
    {"x86-64-v4-amx", X86("x86-64-v4"), NEEDS(V4_FEATURES, {"avx512_bf16", CPUID_7_1_EAX, 5}, {"amx_bf16", CPUID_7_EDX, 22}, {"AMX state", X86_PERMISSIONS, 18}),
     VECTORS(64, 32, 2), SERVER, .dot = &AMX, .has_fma = true, .is_default = true},
    // Intel's processors have vdpbf16ps too, but without AMX it is slower there than multiply-adds.
    {"x86-64-v4-bf16", X86("x86-64-v4"), NEEDS(V4_FEATURES, {"avx512_bf16", CPUID_7_1_EAX, 5}, {"AMD's dot products", X86_VENDOR, 0}),
     VECTORS(64, 32, 2), SERVER, .dot = &VDPBF16PS, .has_fma = true, .is_default = true},
    {"x86-64-v4", X86("x86-64-v4"), NEEDS(V4_FEATURES), VECTORS(64, 32, 2), SERVER, .has_fma = true, .is_default = true},
    // The schedules of the two above in narrower instructions, to test them on any machine.
    {"x86-64-v4-on-v3", X86("x86-64-v3"), NEEDS(V3_FEATURES), VECTORS(64, 32, 2), SERVER, .dot = &IMITATED_DOT, .has_fma = true},
    // The same for AMX. Its code calls tests/codegen/cpu/matrix_unit.c.
    {"x86-64-v4-amx-on-v3", X86("x86-64-v3"), NEEDS(V3_FEATURES), VECTORS(64, 32, 2), SERVER, .dot = &IMITATED_AMX, .has_fma = true},
    {"x86-64-v3", X86("x86-64-v3"), NEEDS(V3_FEATURES), VECTORS(32, 16, 2), SERVER, .has_fma = true, .is_default = true},
    {"x86-64-v2", X86("x86-64-v2"), NEEDS(V2_FEATURES), VECTORS(16, 16, 2), SERVER, .is_default = true},
    // Toy caches and free barriers, so that small tests meet what is done for large tensors.
    {"x86-64-v2-toy", X86("x86-64-v2"), NEEDS(V2_FEATURES), VECTORS(16, 16, 2), .cores = 8, .vector_units = 2, .latency = 4, .barrier_flops = 1, .caches = {16, 256, 512, 8 << 10}},
    {"aarch64", ARM("generic"), NEEDS({"neon", ARM_HWCAP, 1}), VECTORS(16, 32, 4), SERVER, .has_fma = true, .is_default = true},
};
// clang-format on

// A row that adds only a dot-product instruction is of use to no other precision.
static bool is_default_for(const Target *row, PrecisionId precision) {
  return row->is_default && (!row->dot || precision == PRECISION_BF16);
}

static bool is_native(const Target *row, PrecisionId precision) {
  const TfccFeature *feature = row->features;
  while (feature->name && feature_is_present(feature)) feature++;
  return is_default_for(row, precision) && !feature->name;
}

static const Target *find_processor(const char *name, PrecisionId precision) {
  for (const Target *row = PROCESSORS; row < PROCESSORS + COUNT_OF(PROCESSORS); row++)
    if (strcmp(name, "native") == 0 ? is_native(row, precision) : strcmp(row->name, name) == 0)
      return row;
  return NULL;
}

const char *processor_names(Arena *arena) {
  const char *names = "native";
  for (int i = 0; i < COUNT_OF(PROCESSORS); i++)
    if (PROCESSORS[i].is_default) names = arena_format(arena, "%s, %s", names, PROCESSORS[i].name);
  return names;
}

bool choose_cpus(Arena *arena, const TargetOptions *options, TargetList *cpus, Error *error) {
  bool wanted[COUNT_OF(PROCESSORS)] = {0};
  for (char *rest = arena_format(arena, "%s", options->cpus ? options->cpus : "native"); rest;) {
    const char *name = strsep(&rest, ",");
    const Target *row = find_processor(name, options->precision);
    if (!row)
      return FAIL(error, "--cpu has no '%s'" REMEDY "choose from %s", name, processor_names(arena));
    wanted[row - PROCESSORS] = true;
    for (int i = 0; !options->cpus && i < COUNT_OF(PROCESSORS); i++)
      wanted[i] = is_default_for(&PROCESSORS[i], options->precision) &&
                  strcmp(PROCESSORS[i].triple, row->triple) == 0;
  }
  *cpus = (TargetList){0};
  for (int i = 0; i < COUNT_OF(PROCESSORS); i++) {
    if (!wanted[i]) continue;
    Target cpu = PROCESSORS[i];
    if (cpus->count && strcmp(cpus->items[0].triple, cpu.triple) != 0)
      return FAIL(error, "one program cannot hold code for both %s and %s", cpus->items[0].name,
                  cpu.name);
    cpu.precision = *precision_of(precision_of(options->precision)->fallback);
    memset(cpu.uses, true, sizeof cpu.uses);
    if (!apply_options(arena, options, &cpu, error)) return false;
    PUSH(arena, *cpus, cpu);
  }
  return true;
}

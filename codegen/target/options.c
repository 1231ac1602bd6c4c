// What the user's flags change in a target.
#include "codegen/target/targets.h"

const char *optimization_name(int index) {
  static const char *const names[OPTIMIZATION_COUNT + 1] = {
#define X(NAME, name) name,
      OPTIMIZATIONS(X)
#undef X
  };
  return names[index];
}

bool apply_options(Arena *arena, const TargetOptions *options, Target *target, Error *error) {
  bool *uses = target->uses;
  target->across_ranks |= options->across_ranks;
  target->uses_blas = options->blas;
  if (options->blas) // a library takes plain matrices, and fuses nothing
    uses[USE_PANELS] = uses[USE_PADDED_STRIDES] = uses[USE_ZERO_SKIPPING] = uses[USE_FUSED_TOTALS] =
        false;
  for (char *rest = options->disabled ? arena_format(arena, "%s", options->disabled) : NULL;
       rest;) {
    const char *name = strsep(&rest, ",");
    int i = 0;
    while (i < OPTIMIZATION_COUNT && strcmp(optimization_name(i), name) != 0) i++;
    if (i == OPTIMIZATION_COUNT) {
#define X(NAME, name) ", " name
      return FAIL(error, "--disable has no '%s'" REMEDY "choose from%s", name,
                  &OPTIMIZATIONS(X)[1]);
#undef X
    }
    uses[i] = false;
  }
  return true;
}

bool choose_targets(Arena *arena, const TargetOptions *options, Targets *targets, Error *error) {
  targets->options = *options;
  return choose_cpus(arena, options, &targets->cpus, error) &&
         read_architectures(arena, options, &targets->architectures, error);
}

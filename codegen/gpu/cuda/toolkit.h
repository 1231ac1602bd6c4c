// Finds NVRTC where clusters keep it.
#pragma once

#include "ir/support/arena.h"

#include <stdbool.h>

typedef LIST(const char *) PathList;

// The libraries to try, best first: release 12 serves more GPUs and drivers than 13. If
// $TFCC_NVRTC is set, only the library or the folder that it names counts.
PathList toolkit_find_nvrtc(Arena *arena);
// Whether $TFCC_NVRTC is "none", by which a site says that it has no GPUs.
bool toolkit_is_declined(void);
// The libraries of built-in functions that lie beside one of those.
PathList toolkit_find_builtins(Arena *arena, const char *nvrtc);

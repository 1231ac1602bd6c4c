// What slow compilers made before, found by all that went into it. The folder is $TFCC_CACHE, else
// tfcc/ in the user's cache; the least recently used files go when it grows large. A cache that is
// missing, damaged or read-only only costs time. Any thread may call these with its own arena.
#pragma once

#include "ir/support/arena.h"

typedef struct {
  const char *bytes;
  size_t size;
} Blob;

// `recipe` names the tool, its version and its options. The bytes are NULL if nothing is kept, and
// are otherwise followed by a zero.
Blob cache_find(Arena *arena, const char *recipe, Blob input);
void cache_keep(Arena *arena, const char *recipe, Blob input, Blob output);

// The order of the rows in an epoch.
#pragma once

#include <stdint.h>

// A permutation that depends on nothing else. It must never change, because a checkpoint holds
// only a position in it.
void shuffle_rows(int64_t *order, int64_t count, int64_t seed, int64_t epoch);
// Shuffles items in place. `salt` tells the parts of one epoch apart.
void shuffle_part(int64_t *items, int64_t count, int64_t seed, int64_t epoch, int64_t salt);

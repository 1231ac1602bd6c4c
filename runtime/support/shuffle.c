#include "runtime/support/shuffle.h"

__extension__ typedef unsigned __int128 Wide;

// SplitMix64, by Steele, Lea and Flood.
static uint64_t next_random(uint64_t *state) {
  uint64_t x = *state += 0x9E3779B97F4A7C15U;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return x ^ x >> 31;
}

// Fisher and Yates's shuffle, filling the list as it goes.
void shuffle_rows(int64_t *order, int64_t count, int64_t seed, int64_t epoch) {
  uint64_t key = (uint64_t)seed << 32 ^ (uint64_t)epoch;
  uint64_t state = next_random(&key);
  for (int64_t row = 0; row < count; row++) {
    int64_t place = (int64_t)((Wide)next_random(&state) * (uint64_t)(row + 1) >> 64);
    if (place < row) order[row] = order[place];
    order[place] = row;
  }
}

void shuffle_part(int64_t *items, int64_t count, int64_t seed, int64_t epoch, int64_t salt) {
  uint64_t key = (uint64_t)seed << 32 ^ (uint64_t)epoch;
  key = next_random(&key) + (uint64_t)salt;
  uint64_t state = next_random(&key);
  for (int64_t i = 1; i < count; i++) {
    int64_t place = (int64_t)((Wide)next_random(&state) * (uint64_t)(i + 1) >> 64), item = items[i];
    items[i] = items[place];
    items[place] = item;
  }
}

// Counter-based random numbers. A value depends on the seed, the step, the place in the model,
// the row and the element, and on nothing else, so every back end and every rank draws the same.
#pragma once

#include <stdint.h>

#define RANDOM_MULTIPLIER_1 0x7FEB352DU
#define RANDOM_MULTIPLIER_2 0x846CA68BU
#define RANDOM_SECOND_KEY 0x9E3779B9U

// A bijection with low bias; the multipliers are from Chris Wellons's hash prospector.
static inline uint32_t random_mix(uint32_t x) {
  x = (x ^ x >> 16) * RANDOM_MULTIPLIER_1;
  x = (x ^ x >> 15) * RANDOM_MULTIPLIER_2;
  return x ^ x >> 16;
}

static inline uint32_t random_key(uint32_t start, uint32_t seed, uint32_t site, uint32_t step,
                                  uint32_t row) {
  return random_mix(random_mix(random_mix(random_mix(start + seed) + site) + step) + row);
}

// `row` is the example's place in the whole batch, and 0 for a shared value. Two keys give 2^64
// streams. The result is an odd multiple of 2^-24, so never 0 or 1.
static inline float random_uniform(uint32_t seed, uint32_t site, uint32_t step, uint32_t row,
                                   uint32_t counter) {
  uint32_t first = random_key(1, seed, site, step, row);
  uint32_t second = random_key(RANDOM_SECOND_KEY, seed, site, step, row);
  uint32_t bits = random_mix(random_mix(counter ^ first) + second);
  return (float)(bits >> 8 | 1U) * 0x1p-24F;
}

// Counts conflicts among the banks of shared memory. The n-th access of each of a warp's threads
// between two barriers is taken to be one instruction, if all of them make equally many.
#include "tests/stand_in/stand_in.h"

#include <string.h>

enum { BANKS = 32, MOST_ACCESSES = 1024 };

static struct {
  uint32_t offset, size;
} accesses[TFCC_BLOCK_THREADS][MOST_ACCESSES];
static int counts[TFCC_BLOCK_THREADS];

void note_bank_access(size_t offset, size_t size) {
  unsigned thread = hooks.thread.x;
  if (counts[thread] == MOST_ACCESSES) return;
  accesses[thread][counts[thread]].offset = (uint32_t)offset;
  accesses[thread][counts[thread]++].size = (uint32_t)size;
}

// The turns beyond the first that these threads need: a bank serves one word at a time.
static int extra_turns(int first, int threads, int n) {
  uint32_t words[BANKS][WARP];
  int held[BANKS] = {0}, most = 1;
  for (int thread = first; thread < first + threads; thread++) {
    uint32_t start = accesses[thread][n].offset;
    for (uint32_t word = start / 4; 4 * word < start + accesses[thread][n].size; word++) {
      int bank = (int)(word % BANKS), i = 0;
      while (i < held[bank] && words[bank][i] != word) i++;
      if (i == held[bank]) words[bank][held[bank]++] = word;
      if (held[bank] > most) most = held[bank];
    }
  }
  return most - 1;
}

// Wide accesses are served half a warp or a quarter at a time.
long long count_bank_conflicts(void) {
  long long conflicts = 0;
  for (int warp = 0; warp < TFCC_BLOCK_THREADS; warp += WARP) {
    int count = counts[warp];
    for (int lane = 1; lane < WARP; lane++)
      if (counts[warp + lane] != count) count = 0;
    for (int n = 0; n < count; n++) {
      int size = (int)accesses[warp][n].size, threads = size > 4 ? 4 * BANKS / size : WARP;
      for (int first = warp; first < warp + WARP; first += threads)
        conflicts += extra_turns(first, threads, n);
    }
  }
  memset(counts, 0, sizeof counts);
  return conflicts;
}

// A large source is shuffled as CorgiPile does it: the blocks, and then the examples of a few
// blocks at a time. Each rank gets a lane of its own blocks, so that it need not read the others'.
#include "runtime/training/order.h"

#include "runtime/ranks/ranks.h"
#include "runtime/support/heap.h"
#include "runtime/support/shuffle.h"

// Where each rank's examples end, if the ranks' lanes stand one after the other.
static int64_t *lane_ends(int64_t count, int64_t batch_size, int ranks) {
  int64_t *ends = heap_zeroed((size_t)ranks, sizeof *ends), end = 0;
  for (int rank = 0; rank < ranks; rank++)
    ends[rank] = end += count / batch_size * share_of_rank(rank, ranks, batch_size).count +
                        share_of_rank(rank, ranks, count % batch_size).count;
  return ends;
}

static void fill_lanes(int64_t *lanes, const int64_t *ends, const Rows *rows, int64_t seed,
                       int64_t epoch) {
  AUTO_FREE int64_t *firsts =
      heap_zeroed((size_t)rows->block_count + 1, sizeof *firsts); // examples, by block
  AUTO_FREE int64_t *blocks = heap_zeroed((size_t)rows->block_count, sizeof *blocks);
  for (int64_t block = 0, example = 0; block < rows->block_count; firsts[++block] = example)
    while (example < rows->count && rows_place(rows, example) < rows->block_starts[block + 1])
      example++;
  shuffle_rows(blocks, rows->block_count, seed, epoch);
  int64_t filled = 0, mixed_from = 0, mixed = 0;
  for (const int64_t *block = blocks; block < blocks + rows->block_count; block++)
    for (int64_t example = firsts[*block], end = firsts[*block + 1]; example < end; example++) {
      while (*ends <= filled) ends++;
      lanes[filled++] = rows_place(rows, example);
      mixed += example + 1 == end;
      if (mixed < rows->blocks_mixed && filled < *ends) continue;
      shuffle_part(lanes + mixed_from, filled - mixed_from, seed, epoch, mixed_from);
      mixed_from = filled;
      mixed = 0;
    }
}

void order_examples(int64_t *order, const Rows *rows, int64_t seed, int64_t epoch,
                    int64_t batch_size, int ranks) {
  if (!rows->block_starts) {
    shuffle_rows(order, rows->count, seed, epoch);
    for (int64_t i = 0; rows->places && i < rows->count; i++) order[i] = rows->places[order[i]];
    return;
  }
  AUTO_FREE int64_t *ends = lane_ends(rows->count, batch_size, ranks);
  AUTO_FREE int64_t *lanes = heap_zeroed((size_t)rows->count, sizeof *lanes);
  fill_lanes(lanes, ends, rows, seed, epoch);
  for (int rank = 0; rank < ranks; rank++) {
    const int64_t *next = lanes + (rank ? ends[rank - 1] : 0);
    for (int64_t first = 0; first < rows->count; first += batch_size) {
      RankShare share = share_of_rank(
          rank, ranks, rows->count - first < batch_size ? rows->count - first : batch_size);
      for (int64_t i = 0; i < share.count; i++) order[first + share.first + i] = *next++;
    }
  }
}

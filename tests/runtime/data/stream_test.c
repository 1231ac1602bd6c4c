#include "runtime/ranks/ranks.h"
#include "runtime/training/order.h"
#include "tests/runtime/data/loading.h"
#include "tests/support/samples.h"

TestSuite(stream, IN_SANDBOX);

enum { FILES = 5, ROWS = 900, WIDTH = 16384, BATCH = 50, EXAMPLES = FILES * ROWS - 2 };

// Each row begins with its own number, in two bytes.
static void write_parts(void) {
  unsigned char *values = scratch_memory((size_t)ROWS * WIDTH);
  for (int file = 0; file < FILES; file++) {
    for (size_t row = 0; row < ROWS; row++) {
      values[row * WIDTH] = (unsigned char)(((size_t)file * ROWS + row) % 256);
      values[row * WIDTH + 1] = (unsigned char)(((size_t)file * ROWS + row) / 256);
    }
    write_npy_file(formatted("parts/%d.npy", file), "|u1", formatted("(%d, %d)", ROWS, WIDTH),
                   values, (int64_t)ROWS * WIDTH);
  }
}

static void check_walk(const Rows *rows, RowWalk walk) {
  Error error;
  Feed *feed = rows->feed;
  cr_assert(feed->begin(feed, walk, &error), "%s", error.message);
  for (int64_t first = walk.first; first < walk.end; first += BATCH) {
    int64_t end = first + BATCH < walk.end ? first + BATCH : walk.end;
    RankShare share = share_of_rank(walk.rank, walk.rank_count, end - first);
    cr_assert(feed->advance(feed, first, &end, &error), "%s", error.message);
    for (int64_t at = first + share.first; at < first + share.first + share.count; at++) {
      const float *window = (const float *)rows_value(&feed->ready, 0, feed->order[at], 0),
                  *last = window + (size_t)2 * WIDTH;
      if (window[0] + 256 * window[1] != (float)walk.order[at] ||
          last[0] + 256 * last[1] != (float)walk.order[at] + 2)
        cr_assert_fail("position %d has other rows than %d", (int)at, (int)walk.order[at]);
    }
  }
}

Test(stream, every_rank_gets_its_windows_from_any_position) {
  write_parts();
  const TfccColumn column = {{"x", NUMBER_F32, 2, {3, WIDTH}},
                             .field = {.is_declared = true, .window = WINDOW_PAST}};
  Error error;
  Rows rows;
  Dataset *dataset = dataset_open("x=parts/*.npy",
                                  &(DatasetOptions){&column, 1, .memory_sharers = 1 << 20}, &error);
  cr_assert(dataset && dataset_load(dataset, SPLIT_TRAIN, &rows, &error), "%s", error.message);
  cr_assert(rows.feed && rows.count == EXAMPLES);
  int64_t *order = scratch_memory(EXAMPLES * sizeof *order), neighbours = 0;
  bool *seen = scratch_memory(EXAMPLES);
  order_examples(order, &rows, 1, 0, BATCH, 3);
  for (int i = 0; i < EXAMPLES; i++) {
    cr_assert(order[i] >= 0 && order[i] < EXAMPLES && !seen[order[i]]);
    seen[order[i]] = true;
    neighbours += i && order[i] == order[i - 1] + 1;
  }
  cr_expect_lt(neighbours, EXAMPLES / 50);
  for (int rank = 0; rank < 3; rank++)
    check_walk(&rows, (RowWalk){order, (int64_t)rank * 30 * BATCH, EXAMPLES, BATCH, rank, 3});
  Rows held;
  cr_assert(rows_at_hand(&rows, BATCH, &held, &error) && held.count >= BATCH &&
            held.count < EXAMPLES);
  for (int i = 0; i < held.count; i++)
    if (held.places[i] >= held.place_count ||
        *(const float *)rows_value(&held, 0, held.places[i], 0) != (float)(i % 256))
      cr_assert_fail("example %d is not at hand", i);
  dataset_close(dataset);
}

// Examples as devices take them: checked, and in the types that the program declares.
#pragma once

#include "runtime/support/arithmetic.h"
#include "runtime/support/error.h"

#include <stdint.h>

typedef struct Feed Feed;

// An example is known by its place. Its value in a column starts at columns[i] + place * stride. A
// window is longer than its stride, so neighbours overlap, and a fixed column has a stride of 0.
typedef struct {
  int64_t count;
  const void *const *columns; // by column of the model; NULL for a target that is absent
  const int64_t *strides;     // by column, in bytes; NULL if examples simply follow each other
  const int64_t *places; // by example, rising unless a feed's; NULL if they are 0, 1, 2 and so on
  int64_t place_count;   // that the columns hold, or 0 if that is `count`

  // A large source is shuffled by blocks of places, whether or not it is in memory.
  const int64_t *block_starts; // and then the end of the last; NULL for a small source
  int64_t block_count, blocks_mixed;
  bool is_fleeting; // other rows may come to lie where the columns are, as in a feed
  Feed *feed;       // if not NULL, the columns are not in memory, and it brings them piece by piece
} Rows;

// `bytes` is the size of the column's value.
static inline int64_t rows_stride(const Rows *rows, int column, int64_t bytes) {
  return rows->strides ? rows->strides[column] : bytes;
}

static inline const char *rows_value(const Rows *rows, int column, int64_t place, int64_t bytes) {
  return (const char *)rows->columns[column] + place * rows_stride(rows, column, bytes);
}

// The bytes that all of a column's values span.
static inline int64_t rows_span(const Rows *rows, int column, int64_t bytes) {
  return ((rows->place_count ? rows->place_count : rows->count) - 1) *
             rows_stride(rows, column, bytes) +
         bytes;
}

static inline int64_t rows_place(const Rows *rows, int64_t example) {
  return rows->places ? rows->places[example] : example;
}

static inline int64_t rows_block(const Rows *rows, int64_t place) {
  return range_holding(rows->block_starts, rows->block_count, place);
}

// Batches of the places order[first], ..., order[end - 1], of which this rank takes its share.
typedef struct {
  const int64_t *order; // NULL for the places as they stand
  int64_t first, end, batch_size;
  int rank, rank_count;
} RowWalk;

struct Feed {
  // Starts to read ahead for a walk, and forgets the one before.
  bool (*begin)(Feed *feed, RowWalk walk, Error *error);
  // Lets go of all before `first`, and waits for at least one batch from there. It lowers `end` to
  // the end of those that are ready. They stay so until the next call.
  bool (*advance)(Feed *feed, int64_t first, int64_t *end, Error *error);
  Rows ready;           // to be taken in this order:
  const int64_t *order; // which goes by the walk's own positions
};

// All rows if they are in memory. Else the first few blocks, with at least `least` examples if
// there are so many; they last until the feed is used again.
bool rows_at_hand(const Rows *rows, int64_t least, Rows *held, Error *error);

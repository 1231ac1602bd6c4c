#include "runtime/ranks/all_reduce.h"

#include "runtime/ranks/overlap.h"
#include "runtime/support/heap.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL = 1 << 16, FULL_BUCKET = 1 << 19, LONGEST_TRANSFER = 1 << 28, ALIGNMENT = 8 }; // bytes

// Open MPI reduces in place only along a tree, whose root handles the whole buffer at every level.
// Given two buffers and this many ranks, it gives each rank a part of the work.
enum { FEWEST_FOR_TWO_BUFFERS = 4 };

typedef struct {
  void *values, *copy;
  size_t bytes;
} Piece;

struct AllReducer {
  const Ranks *ranks;
  bool *waits;
  Transfer *transfers;
  Piece *pieces; // the small buffers, with their copies in the buckets
  int64_t begun, done, piece_count, calls;
  char *buckets, *copies; // transfers send from the second, or work in place if it is NULL
  size_t filled, sent, copied;
  NumberType bucket_type;
};

static size_t aligned(size_t bytes) {
  return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

AllReducer *all_reducer_create(const Ranks *ranks, const TfccPlan *plan) {
  size_t transfers = 1, small_bytes = 1, all_bytes = 1;
  for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->kind != STEP_ALL_REDUCE) continue;
    size_t bytes = aligned(all_reduce_bytes(step));
    transfers += bytes / LONGEST_TRANSFER + 1;
    all_bytes += bytes;
    if (bytes <= SMALL) small_bytes += bytes;
  }
  AllReducer *reducer = heap_zeroed(1, sizeof *reducer);
  *reducer = (AllReducer){.ranks = ranks,
                          .waits = heap_zeroed((size_t)plan->step_count + 1, sizeof(bool)),
                          .transfers = heap_zeroed(transfers, sizeof(Transfer)),
                          .pieces = heap_zeroed(transfers, sizeof(Piece)),
                          .buckets = heap_zeroed(small_bytes, 1)};
  if (ranks && ranks->count >= FEWEST_FOR_TWO_BUFFERS) reducer->copies = heap_zeroed(all_bytes, 1);
  overlap_find_waits(plan, reducer->waits);
  return reducer;
}

void all_reducer_destroy(AllReducer *reducer) {
  if (!reducer) return;
  free(reducer->waits);
  free(reducer->transfers);
  free(reducer->pieces);
  free(reducer->buckets);
  free(reducer->copies);
  free(reducer);
}

const bool *all_reduce_waits(const AllReducer *reducer) {
  return reducer->waits;
}

int64_t all_reduce_calls(const AllReducer *reducer) {
  return reducer->calls;
}

static void transfer(AllReducer *reducer, NumberType type, char *values, size_t bytes) {
  reducer->calls += (int64_t)((bytes + LONGEST_TRANSFER - 1) / LONGEST_TRANSFER);
  if (!reducer->ranks) return;
  char *from = reducer->copies ? memcpy(reducer->copies + reducer->copied, values, bytes) : values;
  reducer->copied += aligned(bytes);
  for (size_t at = 0; at < bytes; at += LONGEST_TRANSFER) {
    int length = (int)(bytes - at < LONGEST_TRANSFER ? bytes - at : LONGEST_TRANSFER);
    reducer->ranks->transport->begin_all_reduce(type, from + at, values + at,
                                                length / number_size(type),
                                                &reducer->transfers[reducer->begun++]);
  }
}

static void send_bucket(AllReducer *reducer) {
  transfer(reducer, reducer->bucket_type, reducer->buckets + reducer->sent,
           reducer->filled - reducer->sent);
  reducer->sent = reducer->filled = aligned(reducer->filled);
}

void all_reduce_begin(AllReducer *reducer, const TfccStep *step, void *values) {
  size_t bytes = all_reduce_bytes(step);
  if (bytes > SMALL) {
    transfer(reducer, step->address.type, values, bytes);
    return;
  }
  if (step->address.type != reducer->bucket_type) send_bucket(reducer);
  reducer->bucket_type = step->address.type;
  if (reducer->ranks)
    reducer->pieces[reducer->piece_count++] =
        (Piece){values, memcpy(reducer->buckets + reducer->filled, values, bytes), bytes};
  reducer->filled += bytes;
  if (reducer->filled - reducer->sent >= FULL_BUCKET) send_bucket(reducer);
}

void all_reduce_advance(AllReducer *reducer) {
  while (reducer->done < reducer->begun &&
         reducer->ranks->transport->is_done(&reducer->transfers[reducer->done]))
    reducer->done++;
}

void all_reduce_finish(AllReducer *reducer) {
  send_bucket(reducer);
  while (reducer->done < reducer->begun)
    ranks_await(reducer->ranks, &reducer->transfers[reducer->done++]);
  for (Piece *piece = reducer->pieces; piece < reducer->pieces + reducer->piece_count; piece++)
    memcpy(piece->values, piece->copy, piece->bytes);
  reducer->begun = reducer->done = reducer->piece_count = 0;
  reducer->filled = reducer->sent = reducer->copied = 0;
}

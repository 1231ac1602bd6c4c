#include "runtime/ranks/sums.h"

#include "runtime/ranks/overlap.h"
#include "runtime/support/heap.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL = 1 << 14, FULL_BUCKET = 1 << 17, LONGEST_TRANSFER = 1 << 26 }; // floats

// Open MPI sums in place only along a tree, whose root handles the whole buffer at every level.
// Given two buffers and this many ranks, it gives each rank a part of the work.
enum { FEWEST_FOR_TWO_BUFFERS = 4 };

typedef struct {
  float *values;
  int64_t count;
} Piece;

struct Sums {
  const Ranks *ranks;
  bool *waits;
  Transfer *transfers;
  int64_t begun, done;
  Piece *pieces; // the small buffers, in the order of their copies
  int64_t piece_count;
  float *buckets;
  int64_t filled, sent;
  float *copies; // that transfers send from, or NULL if they work in place
  int64_t copied;
};

Sums *sums_create(const Ranks *ranks, const TfccPlan *plan) {
  size_t transfers = 1, small_floats = 1, floats = 1;
  for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->kind != STEP_ALL_REDUCE) continue;
    transfers += (size_t)step->floats / LONGEST_TRANSFER + 1;
    floats += (size_t)step->floats;
    if (step->floats <= SMALL) small_floats += (size_t)step->floats;
  }
  Sums *sums = heap_zeroed(1, sizeof *sums);
  *sums = (Sums){.ranks = ranks,
                 .waits = heap_zeroed((size_t)plan->step_count + 1, sizeof(bool)),
                 .transfers = heap_zeroed(transfers, sizeof(Transfer)),
                 .pieces = heap_zeroed(transfers, sizeof(Piece)),
                 .buckets = heap_zeroed(small_floats, sizeof(float))};
  if (ranks->count >= FEWEST_FOR_TWO_BUFFERS) sums->copies = heap_zeroed(floats, sizeof(float));
  overlap_find_waits(plan, sums->waits);
  return sums;
}

void sums_destroy(Sums *sums) {
  if (!sums) return;
  free(sums->waits);
  free(sums->transfers);
  free(sums->pieces);
  free(sums->buckets);
  free(sums->copies);
  free(sums);
}

const bool *sums_waits(const Sums *sums) {
  return sums->waits;
}

static void transfer(Sums *sums, float *values, int64_t count) {
  const float *from = values;
  if (sums->copies) {
    from = memcpy(sums->copies + sums->copied, values, (size_t)count * sizeof *values);
    sums->copied += count;
  }
  for (int64_t at = 0; at < count; at += LONGEST_TRANSFER) {
    int length = (int)(count - at < LONGEST_TRANSFER ? count - at : LONGEST_TRANSFER);
    sums->ranks->transport->begin_sum(from + at, values + at, length,
                                      &sums->transfers[sums->begun++]);
  }
}

static void send_bucket(Sums *sums) {
  transfer(sums, sums->buckets + sums->sent, sums->filled - sums->sent);
  sums->sent = sums->filled;
}

void sums_begin(Sums *sums, float *values, int64_t count) {
  if (count > SMALL) {
    transfer(sums, values, count);
    return;
  }
  sums->pieces[sums->piece_count++] = (Piece){values, count};
  memcpy(sums->buckets + sums->filled, values, (size_t)count * sizeof *values);
  sums->filled += count;
  if (sums->filled - sums->sent >= FULL_BUCKET) send_bucket(sums);
}

void sums_advance(Sums *sums) {
  while (sums->done < sums->begun && sums->ranks->transport->is_done(&sums->transfers[sums->done]))
    sums->done++;
}

void sums_finish(Sums *sums) {
  send_bucket(sums);
  while (sums->done < sums->begun) ranks_await(sums->ranks, &sums->transfers[sums->done++]);
  const float *copy = sums->buckets;
  for (const Piece *piece = sums->pieces; piece < sums->pieces + sums->piece_count; piece++) {
    memcpy(piece->values, copy, (size_t)piece->count * sizeof *copy);
    copy += piece->count;
  }
  sums->begun = sums->done = sums->piece_count = sums->filled = sums->sent = sums->copied = 0;
}

// The processes that train one model together. All make the same calls on their devices, which
// share out each batch, so that variables and outputs are whole and equal on every rank. Prediction
// alone is not shared: it runs whole on whichever rank asks for it.
#pragma once

#include "runtime/program.h"
#include "runtime/ranks/transport.h"
#include "runtime/support/error.h"

typedef struct {
  int rank, count;                // rank 0 alone logs and saves
  int local_rank, local_count;    // among those on this host
  int cores;                      // this rank's part of those granted, or 0 if it is alone
  const TfccTransport *transport; // NULL unless this process has joined MPI
  double patience;                // the seconds that the others may keep us waiting
} Ranks;

// Fails if a launcher started several tasks that cannot train as one.
bool ranks_join(Ranks *ranks, const TfccProgram *program, Error *error);

typedef struct {
  int64_t first, count; // there may be none
} RankShare;

// The ranks that share a pass over so many rows, or NULL if this process runs it whole.
static inline const Ranks *ranks_sharing(const Ranks *ranks, const TfccEntry *entry, int64_t rows) {
  return ranks && ranks->count > 1 && entry->flags & ENTRY_IS_COLLECTIVE && rows ? ranks : NULL;
}

// Which rows of a batch a rank takes. `ranks` may be NULL, for all of them.
RankShare share_of_rank(int rank, int count, int64_t rows);
RankShare ranks_share(const Ranks *ranks, int64_t rows);

// These wait for all ranks, and end the job with a message if one never comes.
double ranks_maximum(const Ranks *ranks, double value);
void ranks_broadcast(const Ranks *ranks, void *bytes, int size); // a few, from rank 0
// Of several ranks: `size` bytes from each, in order, for the caller to free.
void *ranks_gather(const Ranks *ranks, const void *mine, int size);
// If one has not, all get its error.
bool ranks_all_succeed(const Ranks *ranks, bool succeeded, Error *error);
void ranks_await(const Ranks *ranks, Transfer *transfer);
void ranks_meet(const Ranks *ranks);

// Meet first: MPI's own farewell can wait for ever.
void ranks_leave(const Ranks *ranks);

// Prints why this rank cannot go on, and ends the others, which may be waiting for it.
void ranks_abandon(const Ranks *ranks, const char *message, int status);

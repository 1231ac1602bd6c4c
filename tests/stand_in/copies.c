// cp.async. A copy lands only when its thread waits for it, and until then nothing may touch its
// place. Other threads see it after a barrier, like any store.
#include "tests/stand_in/stand_in.h"

#include <string.h>

enum { MOST_PENDING = 256, WIDEST = 16 };

typedef struct {
  void *to;
  char bytes[WIDEST];
  size_t size;
  long long group;
} AsyncCopy;

typedef struct {
  AsyncCopy copies[MOST_PENDING];
  int count;
  long long committed;
} Pending;

static Pending pending[TFCC_BLOCK_THREADS];

void start_copy(void *to, const void *from, size_t size, bool is_inside) {
  Pending *own = &pending[hooks.thread.x];
  REQUIRE(current_context()->architecture >= 80, "cp.async needs sm_80");
  REQUIRE(size == 4 || size == 8 || size == WIDEST, "cp.async cannot copy %zu bytes", size);
  REQUIRE(is_shared(to) && (!is_inside || (!is_shared(from) && !is_on_a_stack(from))),
          "cp.async copies only from global to shared memory");
  REQUIRE(own->count < MOST_PENDING, "a thread has too many copies under way");
  AsyncCopy *copy = &own->copies[own->count++];
  *copy = (AsyncCopy){to, .size = size, own->committed};
  if (is_inside) watch_access(from, size, false);
  if (is_inside) memcpy(copy->bytes, from, size);
  watch_copy(to, size, false);
}

void commit_copies(void) {
  pending[hooks.thread.x].committed++;
}

void wait_for_copies(int groups_left) {
  Pending *own = &pending[hooks.thread.x];
  int landed = 0;
  for (; landed < own->count && own->copies[landed].group < own->committed - groups_left;
       landed++) {
    const AsyncCopy *copy = &own->copies[landed];
    watch_copy(copy->to, copy->size, true);
    memcpy(copy->to, copy->bytes, copy->size);
  }
  own->count -= landed;
  memmove(own->copies, own->copies + landed, (size_t)own->count * sizeof *own->copies);
}

bool has_pending_copies(void) {
  return pending[hooks.thread.x].count != 0;
}

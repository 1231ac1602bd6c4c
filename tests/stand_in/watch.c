// Checks each access: its bounds, its alignment, that what it reads was set, and that no other
// thread touches the same element without a barrier between them.
//
// A phase is one block's run from barrier to barrier, and a stamp is 256 * phase + thread.
#include "tests/stand_in/stand_in.h"

#include <string.h>

enum { SEVERAL = 255 };               // in place of a thread
#define IN_FLIGHT ((uint64_t)1 << 63) // added to a writer's stamp while its copy is under way

_Alignas(256) char shared_memory[MOST_SHARED_BYTES];
// One for each word, or for each byte once the launch has touched part of a word.
static Trace shared_traces[MOST_SHARED_BYTES];
static size_t shared_unit;

static const char *kernel;
static const Extent *extents;
static int extent_count;
static Allocation *recent;
static size_t shared_size;
static uint64_t phase = 256, block_start;
static bool counts_conflicts;
static long long conflicts;
static bool starts_early, has_turn[TFCC_BLOCK_THREADS], has_waited; // the last, any thread

void watch_launch(const char *name, const Extent *allowed, int count, size_t shared_bytes,
                  bool is_early) {
  kernel = name;
  extents = allowed;
  extent_count = count;
  recent = NULL;
  shared_size = shared_bytes;
  shared_unit = 4;
  counts_conflicts = setting("STAND_IN_BANKS", 0);
  conflicts = 0;
  starts_early = is_early;
  has_waited = false;
  order_launch(phase += 256);
}

void watch_launch_end(void) {
  REQUIRE(has_waited || !starts_early, "%s may end before the launch ahead of it", kernel);
  watch_barrier();
  if (counts_conflicts) log_line("conflicts %lld in %s", conflicts, kernel);
}

uint64_t watch_time(void) {
  return phase;
}

void watch_barrier(void) {
  phase += 256;
  if (counts_conflicts) conflicts += count_bank_conflicts();
}

void watch_block(void) {
  watch_barrier();
  order_block(block_start = phase);
  memset(has_turn, !starts_early, sizeof has_turn);
}

void watch_turn(void) {
  has_turn[hooks.thread.x] = has_waited = true;
}

void watch_fence(void) {
  order_fence(phase);
}

bool is_shared(const void *address) {
  return (uintptr_t)address - (uintptr_t)shared_memory < sizeof shared_memory;
}

static _Noreturn void refuse(const char *problem, bool is_write, bool in_shared) {
  fault("%s, block %u, thread %u: a %s of %s memory %s", kernel, hooks.block.x, hooks.thread.x,
        is_write ? "store" : "load", in_shared ? "shared" : "global", problem);
}

// Other blocks have other shared memory.
static inline bool is_concurrent(uint64_t stamp, uint64_t own, bool in_shared) {
  return stamp >= phase ? stamp != own : !in_shared && stamp && may_be_running(stamp, phase);
}

static inline void trace(Trace *traces, size_t count, bool is_write, bool in_shared) {
  uint64_t own = phase + hooks.thread.x;
  for (Trace *one = traces; one < traces + count; one++) {
    if (one->writer & IN_FLIGHT) refuse("comes before the wait for its copy", is_write, true);
    bool was_read = is_concurrent(one->reader, own, in_shared);
    if (is_concurrent(one->writer, own, in_shared) || (is_write && was_read))
      refuse("races with another thread", is_write, in_shared);
    if (in_shared && !is_write && one->writer < block_start)
      refuse("that nothing has set", false, true);
    if (is_write)
      one->writer = own;
    else if (!was_read || one->reader >= phase)
      one->reader = was_read ? phase + SEVERAL : own;
  }
}

static Allocation *entitling_allocation(const char *at, size_t size, bool is_write) {
  if (!extent_count) {
    if (!recent || at < recent->start || at + size > recent->start + recent->size)
      recent = allocation_of(at, size, kernel);
    return recent;
  }
  for (const Extent *extent = extents; extent < extents + extent_count; extent++)
    if (at >= extent->start && at + size <= extent->end && !(is_write && extent->is_const))
      return extent->allocation;
  refuse("is out of bounds", is_write, false);
}

static Trace *traces_in_shared(const void *address, size_t size, bool is_write) {
  size_t offset = (size_t)((const char *)address - shared_memory);
  if (offset & (size <= 16 ? size - 1 : 7)) refuse("is misaligned", is_write, true);
  if (offset + size > shared_size) refuse("is out of bounds", is_write, true);
  if (size < shared_unit) {
    for (size_t i = shared_size; i-- > 0;) shared_traces[i] = shared_traces[i / 4];
    shared_unit = 1;
  }
  return &shared_traces[shared_unit == 1 ? offset : offset / 4];
}

static void watch_shared(const void *address, size_t size, bool is_write) {
  Trace *traces = traces_in_shared(address, size, is_write);
  trace(traces, shared_unit == 1 ? size : size / 4, is_write, true);
  if (counts_conflicts) note_bank_access((size_t)((const char *)address - shared_memory), size);
}

void watch_copy(void *to, size_t size, bool has_landed) {
  if (!has_landed) watch_shared(to, size, true);
  Trace *traces = traces_in_shared(to, size, true);
  for (size_t i = 0; i < size / shared_unit; i++)
    traces[i].writer = phase + hooks.thread.x + (has_landed ? 0 : IN_FLIGHT);
}

// Atomics race only with plain stores, as loads do.
void watch_atomic(const void *address) {
  if (!is_shared(address)) entitling_allocation(address, sizeof(int), true);
  watch_access(address, sizeof(int), false);
  if (!is_shared(address)) order_counter(address);
}

void watch_access(const void *address, size_t size, bool is_write) {
  if (is_shared(address)) {
    watch_shared(address, size, is_write);
    return;
  }
  if (is_on_a_stack(address)) return;
  if ((uintptr_t)address & (size <= 16 ? size - 1 : 7)) refuse("is misaligned", is_write, false);
  // The kernels that move rows may read them early.
  if (!has_turn[hooks.thread.x] && (is_write || extent_count))
    refuse("comes before the wait for the launch ahead", is_write, false);
  const Allocation *allocation = entitling_allocation(address, size, is_write);
  size_t offset = (size_t)((const char *)address - allocation->start);
  for (size_t done = 0, step = size < 4 ? 1 : 4; done < size; done += step) {
    unsigned char *set = allocation->is_set + offset + done;
    if (step == 1 ? *set : memcmp(set, "\1\1\1\1", 4) == 0) continue;
    if (!is_write) refuse("that nothing has set", false, false);
    memset(set, 1, step);
  }
  if (size < 4)
    trace(&allocation->bytes[offset], size, is_write, false);
  else
    trace(&allocation->words[offset / 4], size / 4, is_write, false);
}

// A block's threads as fibers, each of which runs until it must wait for the others.
#include "runtime/device/cpu/processor.h"
#include "tests/stand_in/stand_in.h"

#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

// GCC must not carry what it knows of registers across a change of stacks.
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

enum { THREADS = TFCC_BLOCK_THREADS, STACK_BYTES = (256 << 10) + 320 };
enum { READY = 0, FINISHED = -1, IN_WARP = -2 }; // or the line of a barrier

typedef struct {
  void *resume[5]; // for __builtin_longjmp, which unlike swapcontext makes no system call
  int state;
} Fiber;

static Fiber fibers[THREADS], scheduler;
static _Alignas(64) char stacks[THREADS][STACK_BYTES];
static WarpCall calls[THREADS];
static bool votes, voted; // at the next barrier, and at the last
static CUfunction running;
static void **running_parameters;

bool is_on_a_stack(const void *address) {
  return (uintptr_t)address - (uintptr_t)stacks < sizeof stacks;
}

OPAQUE static _Noreturn void jump_to(Fiber *fiber) {
  __builtin_longjmp(fiber->resume, 1);
}

OPAQUE static void switch_to(Fiber *from, Fiber *to) {
  if (!__builtin_setjmp(from->resume)) jump_to(to);
}

static void wait_in(int state) {
  fibers[hooks.thread.x].state = state;
  switch_to(&fibers[hooks.thread.x], &scheduler);
}

static bool barrier(int line, bool vote) {
  votes |= vote;
  wait_in(line);
  return voted;
}

// The line that a thread names is read for the whole warp.
static void in_warp(WarpOp op, void *result, const void *a, const void *b) {
  if (op == LDMATRIX || op == LDMATRIX_TRANSPOSED) {
    REQUIRE(is_shared(a), "%s: ldmatrix reads only shared memory", running->name);
    watch_access(a, 16, false);
  }
  calls[hooks.thread.x] = (WarpCall){op, result, a, b};
  wait_in(IN_WARP);
}

Hooks hooks = {.access = watch_access,
               barrier,
               in_warp,
               start_copy,
               commit_copies,
               wait_for_copies,
               watch_fence,
               watch_atomic,
               watch_turn};

static void fiber_main(void) {
  for (;;) {
    wait_in(FINISHED);
    running->entry(&hooks, running_parameters);
    REQUIRE(!has_pending_copies(), "%s: a thread ends without a wait for its copies",
            running->name);
  }
}

OPAQUE static void start_fiber(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
  context.uc_link = NULL;
  makecontext(&context, fiber_main, 0);
  hooks.thread.x = thread;
  if (!__builtin_setjmp(scheduler.resume)) setcontext(&context);
}

static void meet_in_warp(int first) {
  for (int thread = first; thread < first + WARP; thread++) {
    REQUIRE(fibers[thread].state == IN_WARP && calls[thread].op == calls[first].op,
            "%s: only part of a warp reaches an instruction for all of it", running->name);
    fibers[thread].state = READY;
  }
  run_in_warp(&calls[first]);
}

typedef enum { FORWARD, BACKWARD, SHUFFLED } Order;

// A multiple of a large prime visits every place once.
static uint64_t place_in(Order order, uint64_t turn, uint64_t count) {
  if (order == SHUFFLED) return (turn * 2654435761U + count / 3) % count;
  return order == FORWARD ? turn : count - 1 - turn;
}

// Returns true if the threads have met at a barrier, and false if all have finished.
static bool run_phase(Order order) {
  for (int i = 0; i < THREADS; i++) fibers[i].state = READY;
  for (bool has_met = true; has_met;) {
    for (unsigned turn = 0; turn < THREADS; turn++) {
      hooks.thread.x = (unsigned)place_in(order, turn, THREADS);
      if (fibers[hooks.thread.x].state == READY) switch_to(&scheduler, &fibers[hooks.thread.x]);
    }
    has_met = false;
    for (int i = 0; i < THREADS; i++) {
      if (fibers[i].state != IN_WARP) continue;
      meet_in_warp(i - i % WARP);
      has_met = true;
    }
  }
  for (int i = 1; i < THREADS; i++)
    REQUIRE(fibers[i].state == fibers[0].state,
            "%s, block %u: a divergent barrier; threads 0 and %d stop at lines %d and %d",
            running->name, hooks.block.x, i, fibers[0].state, fibers[i].state);
  voted = votes;
  votes = false;
  return fibers[0].state != FINISHED;
}

void run_grid(CUfunction function, void **parameters) {
  for (unsigned i = 0; !running && i < THREADS; i++) start_fiber(i);
  running = function;
  running_parameters = parameters;
  const char *name = getenv("STAND_IN_ORDER");
  Order order = !name                           ? SHUFFLED
                : strcmp(name, "forward") == 0  ? FORWARD
                : strcmp(name, "backward") == 0 ? BACKWARD
                                                : SHUFFLED;
  Dimensions grid = hooks.grid;
  uint64_t count = (uint64_t)grid.x * grid.y * grid.z;
  FloatMode mode = processor_enter_kernel_mode();
  for (uint64_t turn = 0; turn < count; turn++) {
    uint64_t block = place_in(order, turn, count);
    hooks.block = (Dimensions){(unsigned)(block % grid.x), (unsigned)(block / grid.x % grid.y),
                               (unsigned)(block / grid.x / grid.y)};
    watch_block();
    while (run_phase(order)) watch_barrier();
  }
  processor_restore_mode(mode);
}

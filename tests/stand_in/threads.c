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

enum { THREADS = TFCC_BLOCK_THREADS, WARP = 32, STACK_BYTES = (256 << 10) + 320 };
enum { READY = 0, FINISHED = -1, IN_PRODUCT = -2 }; // or the line of a barrier

typedef struct {
  void *resume[5]; // for __builtin_longjmp, which unlike swapcontext makes no system call
  int state;
  int depth; // of its mma
  float *sum;
  const float *a, *b;
} Fiber;

static Fiber fibers[THREADS], scheduler;
static _Alignas(64) char stacks[THREADS][STACK_BYTES];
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

static void join_product(int depth, float *sum, const float *a,
                         const float *b) { // NOLINT(*-non-const-parameter)
  Fiber *fiber = &fibers[hooks.thread.x];
  fiber->depth = depth;
  fiber->sum = sum;
  fiber->a = a;
  fiber->b = b;
  wait_in(IN_PRODUCT);
}

Hooks hooks = {.access = watch_access, .barrier = wait_in, .warp_product = join_product};

static void fiber_main(void) {
  for (;;) {
    wait_in(FINISHED);
    running->entry(&hooks, running_parameters);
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

// cvt.rna.tf32.f32 keeps ten bits after the point, and rounds a tie away from zero.
static float to_tf32(float x) {
  uint32_t bits = 0;
  memcpy(&bits, &x, sizeof bits);
  if ((bits & 0x7F800000U) != 0x7F800000U) bits = (bits + 0x1000U) & ~0x1FFFU;
  memcpy(&x, &bits, sizeof bits);
  return x;
}

// The compiler gives a bf16 mma only factors that it has narrowed before.
static float as_bf16(float x) {
  uint32_t bits = 0;
  memcpy(&bits, &x, sizeof bits);
  REQUIRE((bits & 0xFFFFU) == 0, "%s: an mma rounds %.9g to bf16", running->name, x);
  return x;
}

// The fragments of mma.m16n8k8 and mma.m16n8k16, as the PTX manual lays them out.
static void place_tf32(const Fiber *thread, int group, int member, float a[][16], float b[][8]) {
  for (int i = 0; i < 4; i++)
    a[i == 0 || i == 2 ? group : group + 8][i < 2 ? member : member + 4] = to_tf32(thread->a[i]);
  for (int i = 0; i < 2; i++) b[i == 0 ? member : member + 4][group] = to_tf32(thread->b[i]);
}

static void place_bf16(const Fiber *thread, int group, int member, float a[][16], float b[][8]) {
  for (int i = 0; i < 8; i++)
    a[i % 4 < 2 ? group : group + 8][member * 2 + (i & 1) + (i < 4 ? 0 : 8)] =
        as_bf16(thread->a[i]);
  for (int i = 0; i < 4; i++)
    b[member * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = as_bf16(thread->b[i]);
}

static void multiply_in(Fiber *warp) {
  float a[16][16], b[16][8];
  int depth = warp->depth;
  for (int lane = 0; lane < WARP; lane++) {
    REQUIRE(warp[lane].state == IN_PRODUCT, "%s: only part of a warp reaches an mma",
            running->name);
    (depth == 16 ? place_bf16 : place_tf32)(&warp[lane], lane >> 2, lane % 4, a, b);
  }
  for (int lane = 0; lane < WARP; lane++) {
    for (int i = 0; i < 4; i++) {
      int row = i < 2 ? lane >> 2 : (lane >> 2) + 8, column = lane % 4 * 2 + (i & 1);
      for (int k = 0; k < depth; k++) warp[lane].sum[i] += a[row][k] * b[k][column];
    }
    warp[lane].state = READY;
  }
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
  for (bool multiplied = true; multiplied;) {
    for (unsigned turn = 0; turn < THREADS; turn++) {
      hooks.thread.x = (unsigned)place_in(order, turn, THREADS);
      if (fibers[hooks.thread.x].state == READY) switch_to(&scheduler, &fibers[hooks.thread.x]);
    }
    multiplied = false;
    for (int i = 0; i < THREADS; i++) {
      if (fibers[i].state != IN_PRODUCT) continue;
      multiply_in(&fibers[i - i % WARP]);
      multiplied = true;
    }
  }
  for (int i = 1; i < THREADS; i++)
    REQUIRE(fibers[i].state == fibers[0].state,
            "%s, block %u: a divergent barrier; threads 0 and %d stop at lines %d and %d",
            running->name, hooks.block.x, i, fibers[0].state, fibers[i].state);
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

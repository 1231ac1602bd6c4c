// A strict imitation of libcuda, cuBLAS and NCCL, which programs load in place of the real ones. It
// runs the CUDA source that tfcc generated, on the host, and ends the process with status 70 at the
// first broken rule. Work in a stream is put off for as long as CUDA's rules allow.
//
//   STAND_IN_GPUS      the architecture of each device: "90", the default, or "70,70", or ""
//   STAND_IN_DRIVER    the driver's CUDA version: 13000
//   STAND_IN_INIT      what cuInit returns: 0
//   STAND_IN_MEMORY    the bytes of each device
//   STAND_IN_ORDER     of blocks and of threads: forward, backward or shuffled, the default
//   STAND_IN_FAILURE   how many launches the last device survives
//   STAND_IN_HANG      where NCCL waits for ever: "join", "call" or "sum"
//   STAND_IN_UPLOAD    the microseconds that an upload from pageable memory takes for each MB
//   STAND_IN_FASTEST   a kernel, or "cublas": to events, all others seem to take a second longer
//   STAND_IN_BANKS     with 1, the log gets each launch's bank conflicts
//   STAND_IN_LOG       a file that gets a line for each launch, graph, product and sum
#pragma once

#include "runtime/device/gpu/cuda_api.h"
#include "runtime/program.h"
#include "tests/stand_in/hooks.h"

#include <stdbool.h>
#include <stdint.h>

#define X(result, member, symbol, parameters)                                                      \
  __attribute__((visibility("default"))) result symbol parameters;
DRIVER_FUNCTIONS(X)
CUBLAS_FUNCTIONS(X)
NCCL_FUNCTIONS(X)
#undef X

enum { FAULT_STATUS = 70, MOST_DEVICES = 8, WARP = 32, MOST_SHARED_BYTES = 227 << 10 };

_Noreturn void fault(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fault(__VA_ARGS__))
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
long long setting(const char *name, long long usual);
void *zeroed(size_t bytes);

// ---- driver.c. One lock covers every call. ----

int lock_all(void);
void unlock_all(const int *unused);
#define LOCKED __attribute__((cleanup(unlock_all))) const int locked = lock_all()
void let_others_run(void);

struct CUctx_st {
  int ordinal, architecture;
  int retained;
  size_t bytes, used;
  long long launches;
};
CUcontext current_context(void);
int most_shared_bytes(int architecture); // for one block

// The start of every object behind a handle. None is freed, so a stale one is always noticed.
typedef struct Handle {
  const char *kind; // NULL once destroyed
  CUcontext context;
  struct Handle *next;
} Handle;
void *handle_create(const char *kind, size_t bytes);
// It must be alive, of this kind, and of the current context.
void *handle_check(void *handle, const char *kind);
void handle_destroy(void *handle, const char *kind);
Handle *all_handles(void);

// ---- memory.c ----

// Who last wrote and read an element: see watch.c.
typedef struct {
  uint64_t writer, reader;
} Trace;

typedef struct {
  Handle handle;
  char *start;
  size_t size;
  unsigned char *is_set; // by byte
  Trace *words, *bytes;
} Allocation;

// The bytes must lie in one allocation of the current context.
Allocation *allocation_of(const void *start, size_t bytes, const char *user);
void require_set(const void *start, size_t bytes, const char *user);
void mark_set(const void *start, size_t bytes, const char *user);

// ---- streams.c ----

// Returns false if it must wait, and is then called again.
typedef bool Action(void *data);
void enqueue(CUstream stream, Action *action, const void *data, size_t bytes);
bool is_captured(CUstream stream);
void require_no_capture(const char *call);
void finish_all_streams(void);
void pass_time(const char *name); // see STAND_IN_FASTEST

// ---- nccl.c ----

// The sums that this context has captured are in graphs that are ready to run.
void note_graph_is_ready(void);

// ---- modules.c ----

typedef struct {
  size_t size;   // of the parameter
  int64_t bytes; // that it points at, or 0 if the source does not say
  bool for_each_row, is_const, is_restricted;
} Parameter;

struct CUfunc_st {
  Handle handle;
  CUmodule module;
  char name[128];
  Parameter *parameters;
  int parameter_count;
  int architecture;
  bool has_mma;
  unsigned most_shared_bytes;
  Entry *entry;
};

// ---- watch.c: every load and store of a kernel ----

typedef struct {
  const char *start, *end;
  bool is_const;
  Allocation *allocation;
} Extent;

__attribute__((visibility("default"))) extern char shared_memory[MOST_SHARED_BYTES];
bool is_shared(const void *address);
void watch_launch(const char *name, const Extent *allowed, int count, size_t shared_bytes,
                  bool is_early);
void watch_launch_end(void);
uint64_t watch_time(void);
void watch_fence(void);
void watch_turn(void); // a thread waits for the launch ahead of its own
void watch_atomic(const void *address);
void watch_copy(void *to, size_t size, bool has_landed);
void watch_block(void);
void watch_barrier(void);
void watch_access(const void *address, size_t size, bool is_write);

// ---- ordering.c ----

typedef struct {
  uint64_t first, end; // stamps
} Span;

void order_beside(const Span *spans, int count); // for the launches that follow
void order_launch(uint64_t phase);
void order_block(uint64_t phase);
void order_fence(uint64_t phase);
void order_counter(const void *address);
bool may_be_running(uint64_t stamp, uint64_t phase);

// ---- banks.c ----

void note_bank_access(size_t offset, size_t size);
long long count_bank_conflicts(void); // since the last call

// ---- copies.c, for the thread at hand ----

void start_copy(void *to, const void *from, size_t size, bool is_inside);
void commit_copies(void);
void wait_for_copies(int groups_left);
bool has_pending_copies(void);

// ---- warps.c ----

typedef struct {
  WarpOp op;
  void *result;
  const void *a, *b;
} WarpCall;

void run_in_warp(const WarpCall *calls); // by lane
__attribute__((visibility("default"))) int stand_in_fragment(WarpOp op, char matrix, int lane,
                                                             int i);
__attribute__((visibility("default"))) int stand_in_matrix_load(WarpOp op, int lane, int i);

// ---- threads.c ----

extern Hooks hooks;
bool is_on_a_stack(const void *address);
void run_grid(CUfunction function, void **parameters);

// Device memory, which starts as NaNs and remembers what has been set, and copies.
#include "runtime/device/gpu/state.h"
#include "tests/stand_in/stand_in.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD_BYTES = 1 << 16 };
static const char DEVICE[] = "device allocation", PINNED[] = "pinned allocation";

static void *map(size_t bytes) {
  void *memory = mmap(NULL, bytes + GUARD_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED, "the host is out of memory");
  return memory;
}

static Allocation *find(const char *kind, const void *start, size_t bytes) {
  for (Handle *handle = all_handles(); handle; handle = handle->next) {
    Allocation *allocation = (Allocation *)handle;
    if (handle->kind == kind && (const char *)start >= allocation->start &&
        (const char *)start + bytes <= allocation->start + allocation->size)
      return handle_check(handle, kind);
  }
  return NULL;
}

Allocation *allocation_of(const void *start, size_t bytes, const char *user) {
  Allocation *allocation = find(DEVICE, start, bytes);
  REQUIRE(allocation, "%s: %zu bytes at %p are out of bounds of every allocation", user, bytes,
          start);
  return allocation;
}

void require_set(const void *start, size_t bytes, const char *user) {
  const Allocation *allocation = allocation_of(start, bytes, user);
  REQUIRE(!memchr(allocation->is_set + ((const char *)start - allocation->start), 0, bytes),
          "%s reads memory that nothing has set", user);
}

void mark_set(const void *start, size_t bytes, const char *user) {
  const Allocation *allocation = allocation_of(start, bytes, user);
  memset(allocation->is_set + ((const char *)start - allocation->start), 1, bytes);
}

static Allocation *allocate(const char *kind, size_t bytes) {
  require_no_capture("an allocation");
  REQUIRE(bytes, "an allocation of no bytes");
  Allocation *allocation = handle_create(kind, sizeof *allocation);
  allocation->start = memset(map(bytes), 0xFF, bytes);
  allocation->size = bytes;
  return allocation;
}

// As in CUDA, freeing waits for the whole device.
static Allocation *release(const char *kind, const void *start) {
  require_no_capture("freeing");
  Allocation *allocation = find(kind, start, 1);
  REQUIRE(allocation && allocation->start == start, "freeing what is no %s", kind);
  finish_all_streams();
  munmap(allocation->start, allocation->size + GUARD_BYTES);
  handle_destroy(allocation, kind);
  return allocation;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  LOCKED;
  *total = current_context()->bytes;
  *available = *total - current_context()->used;
  return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  LOCKED;
  CUcontext context = current_context();
  if (bytes > context->bytes - context->used) return CUDA_ERROR_OUT_OF_MEMORY;
  context->used += bytes;
  log_line("allocate %zu", bytes);
  Allocation *allocation = allocate(DEVICE, bytes);
  allocation->is_set = map(bytes);
  allocation->words = map(bytes / 4 * sizeof(Trace));
  allocation->bytes = map(bytes * sizeof(Trace));
  *address = (uintptr_t)allocation->start;
  return 0;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  LOCKED;
  const Allocation *allocation = release(DEVICE, gpu_pointer(address));
  current_context()->used -= allocation->size;
  munmap(allocation->is_set, allocation->size + GUARD_BYTES);
  munmap(allocation->words, allocation->size / 4 * sizeof(Trace) + GUARD_BYTES);
  munmap(allocation->bytes, allocation->size * sizeof(Trace) + GUARD_BYTES);
  return 0;
}

CUresult cuMemAllocHost_v2(void **address, size_t bytes) {
  LOCKED;
  *address = allocate(PINNED, bytes)->start;
  return 0;
}

CUresult cuMemFreeHost(void *address) {
  LOCKED;
  release(PINNED, address);
  return 0;
}

// ---- Copies ----

typedef struct {
  void *to;
  const void *from;
  size_t bytes;
  void *staged; // a copy of pageable memory, which its owner may change at once
  unsigned char value;
} Copy;

static bool upload(void *data) {
  const Copy *copy = data;
  mark_set(copy->to, copy->bytes, "an upload");
  memcpy(copy->to, copy->staged ? copy->staged : copy->from, copy->bytes);
  free(copy->staged);
  return true;
}

static bool download(void *data) {
  const Copy *copy = data;
  allocation_of(copy->from, copy->bytes, "a download");
  memcpy(copy->to, copy->from, copy->bytes);
  return true;
}

static bool copy_within(void *data) {
  const Copy *copy = data;
  const Allocation *from = allocation_of(copy->from, copy->bytes, "a copy");
  const Allocation *to = allocation_of(copy->to, copy->bytes, "a copy");
  memcpy(to->is_set + ((char *)copy->to - to->start),
         from->is_set + ((const char *)copy->from - from->start), copy->bytes);
  memcpy(copy->to, copy->from, copy->bytes);
  return true;
}

static bool fill(void *data) {
  const Copy *copy = data;
  mark_set(copy->to, copy->bytes, "a memset");
  memset(copy->to, copy->value, copy->bytes);
  return true;
}

static bool is_pinned(const void *host, size_t bytes, CUstream stream) {
  bool pinned = find(PINNED, host, bytes) != NULL;
  REQUIRE(pinned || !find(PINNED, host, 1), "a copy runs past the end of pinned memory");
  REQUIRE(pinned || !is_captured(stream), "a graph cannot copy pageable memory");
  return pinned;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  LOCKED;
  Copy copy = {.to = gpu_pointer(to), .from = from, .bytes = bytes};
  if (!is_pinned(from, bytes, stream)) copy.staged = memcpy(zeroed(bytes), from, bytes);
  log_line("upload %zu %s", bytes, copy.staged ? "pageable" : "pinned");
  if (copy.staged) usleep((useconds_t)(setting("STAND_IN_UPLOAD", 0) * (long long)(bytes >> 20)));
  enqueue(stream, upload, &copy, sizeof copy);
  return 0;
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  LOCKED;
  is_pinned(to, bytes, stream);
  enqueue(stream, download, &(Copy){.to = to, .from = gpu_pointer(from), .bytes = bytes},
          sizeof(Copy));
  return 0;
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  LOCKED;
  enqueue(stream, copy_within,
          &(Copy){.to = gpu_pointer(to), .from = gpu_pointer(from), .bytes = bytes}, sizeof(Copy));
  return 0;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  LOCKED;
  enqueue(stream, fill, &(Copy){.to = gpu_pointer(to), .bytes = bytes, .value = value},
          sizeof(Copy));
  return 0;
}

#include "runtime/formats/buffer.h"

#include "runtime/support/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

bool buffer_allocate(HostBuffer *buffer, size_t size, const char *purpose, Error *error) {
  *buffer = (HostBuffer){0};
  bool large = size >= (size_t)2 * HUGE_PAGE;
  void *data = NULL;
  if (posix_memalign(&data, large ? HUGE_PAGE : CACHE_LINE, size ? size : 1) != 0)
    return FAIL(error, "%s: out of memory: %.0f MB are needed", purpose, (double)size / 1e6);
  // Page faults would otherwise take as long as decompression, and shuffled rows miss the TLB.
  if (large) (void)madvise(data, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  *buffer = (HostBuffer){.data = data, .size = size};
  return true;
}

// Returns the cause of a failure, or 0.
static int map_temporary(HostBuffer *buffer, size_t size, const char *folder) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/tfcc-XXXXXX", folder);
  int descriptor = mkostemp(path, O_CLOEXEC);
  if (descriptor < 0) return errno;
  unlink(path);
  int cause = posix_fallocate(descriptor, 0, (off_t)size); // a full disk fails here, not as SIGBUS
  if (!cause) {
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
      cause = errno;
    else
      *buffer = (HostBuffer){.data = data, .size = size, .mapped = true};
  }
  close(descriptor);
  return cause;
}

bool buffer_allocate_or_spill(HostBuffer *buffer, size_t size, const char *purpose, Error *error) {
  if (size < HUGE_PAGE || size <= memory_allowed() / 3)
    return buffer_allocate(buffer, size, purpose, error);
  *buffer = (HostBuffer){0};
  const char *folder = getenv("TMPDIR");
  if (!folder || !*folder) folder = "/var/tmp"; // /tmp is often memory itself
  int cause = map_temporary(buffer, size, folder);
  return !cause ||
         FAIL(error,
              "%s: %.0f MB are too much for the job's memory, and a temporary file in %s failed: "
              "%s" REMEDY
              "set TMPDIR, or save an npy file of the declared type, which is used in place",
              purpose, (double)size / 1e6, folder, strerror(cause));
}

void buffer_free(HostBuffer *buffer) {
  if (buffer->mapped)
    munmap(buffer->data, buffer->size);
  else
    free(buffer->data);
  *buffer = (HostBuffer){0};
}

#include "runtime/formats/inputs.h"

#include "runtime/formats/digest.h"
#include "runtime/support/clock.h"
#include "runtime/support/guest.h"
#include "runtime/support/heap.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const double POLL_SECONDS = 1;

typedef struct Input {
  const struct Input *earlier;
  char *path;
  int descriptor; // -1 unless it is data
  struct stat status;
  uint64_t sample;
  HostBuffer mapping; // may have been freed since
} Input;

static bool is_watching;
static _Atomic(const Input *) latest, unreadable;

// Addresses are used again, so the latest mapping that holds one is the one that is there now.
static void on_bus_error(int number, siginfo_t *signal_info, void *context) {
  (void)context;
  for (const Input *input = latest; input && signal_info->si_code > 0; input = input->earlier) {
    const HostBuffer *mapping = &input->mapping;
    if ((uintptr_t)signal_info->si_addr - (uintptr_t)mapping->data >= mapping->size) continue;
    unreadable = input;
    if (mmap(mapping->data, mapping->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) != MAP_FAILED)
      return;
    break;
  }
  signal(number, SIG_DFL);
  raise(number);
}

void inputs_watch(void) {
  is_watching = true;
  if (process_is_guest()) return;
  sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
            NULL);
}

void inputs_forget(void) {
  is_watching = false;
  unreadable = NULL;
  for (const Input *next = atomic_exchange(&latest, NULL), *input; (input = next);) {
    next = input->earlier;
    if (input->descriptor >= 0) close(input->descriptor);
    free(input->path);
    free((void *)input);
  }
}

// Writes through a mapping may leave a file's time as it was, and tools can set it back. So some of
// its bytes are compared too, spread from its start to its end.
static bool take_sample(int descriptor, off_t size, uint64_t *sample) {
  enum { PIECES = 32, PIECE = 4096 };
  char bytes[PIECE];
  *sample = 0;
  for (off_t i = 0; i < PIECES && i * PIECE < size; i++) {
    off_t start = size <= (off_t)PIECES * PIECE ? i * PIECE : (size - PIECE) * i / (PIECES - 1);
    ssize_t count = pread(descriptor, bytes, PIECE, start);
    if (count < 0) return false;
    *sample = digest(*sample, bytes, (size_t)count);
  }
  return true;
}

bool inputs_add(const char *path, int descriptor, const struct stat *status, const HostBuffer *file,
                bool is_data, Error *error) {
  if (!is_watching || !S_ISREG(status->st_mode) || !(is_data || file->mapped)) return true;
  int kept = is_data ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
  uint64_t sample = 0;
  if (is_data && (kept < 0 || !take_sample(kept, status->st_size, &sample)))
    return FAIL(error, "cannot read %s: %m", path);
  Input *input = heap_zeroed(1, sizeof *input);
  *input = (Input){latest, heap_format("%s", path), kept, *status, sample, *file};
  while (!atomic_compare_exchange_weak(&latest, &input->earlier, input)) continue;
  return true;
}

const char *inputs_find(const char *path) {
  struct stat status;
  if (!latest || stat(path, &status) != 0) return NULL;
  for (const Input *input = latest; input; input = input->earlier)
    if (input->descriptor >= 0 && input->status.st_dev == status.st_dev &&
        input->status.st_ino == status.st_ino)
      return input->path;
  return NULL;
}

// NFS forgets a file that another host has removed. That matters only once it has to be read.
static bool has_changed(const Input *input) {
  const struct stat *then = &input->status;
  struct stat now;
  uint64_t sample = 0;
  if (input->descriptor < 0 || fstat(input->descriptor, &now) != 0) return false;
  return now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != then->st_mtim.tv_nsec ||
         (take_sample(input->descriptor, now.st_size, &sample) && sample != input->sample);
}

static bool check_input(const Input *input, Error *error) {
  if (has_changed(input))
    return FAIL(error,
                "%s changed while it was in use" REMEDY
                "put it back, or let its writer finish, and run the command again",
                input->path);
  return input != unreadable ||
         FAIL(error,
              "%s became unreadable while it was in use: it was truncated, or its disk failed",
              input->path);
}

bool inputs_check(Error *error) {
  for (const Input *input = latest; input; input = input->earlier)
    if (!check_input(input, error)) {
      error->is_input_change = true;
      return false;
    }
  return true;
}

bool inputs_poll(Error *error) {
  static _Atomic double next;
  double now = seconds_now();
  if (now < next && !unreadable) return true;
  next = now + POLL_SECONDS;
  return inputs_check(error);
}

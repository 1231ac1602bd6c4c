// What tfcc uses and glibc 2.17 lacks. A release includes this before every C file.
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline void *reallocarray(void *memory, size_t count, size_t size) {
  size_t total = 0;
  if (!__builtin_mul_overflow(count, size, &total)) return realloc(memory, total);
  errno = ENOMEM;
  return NULL;
}

enum { MFD_CLOEXEC = 1 };

static inline int memfd_create(const char *name, unsigned flags) {
  return (int)syscall(__NR_memfd_create, name, flags);
}

// What Debian's archives of LLVM use and glibc 2.17 lacks.
#include <stdint.h>
#include <stdlib.h>

char __libc_single_threaded; // 0 is always safe: counts of references are then atomic

// For the names of lld's temporary files, in a folder that is ours alone.
uint32_t arc4random(void) {
  return (uint32_t)random();
}

// For LLVM's reports of its own memory, which tfcc never asks for.
struct mallinfo2 {
  size_t counts[10];
} mallinfo2(void) {
  return (struct mallinfo2){0};
}

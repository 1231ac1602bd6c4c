#include "ir/support/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 1 << 18, ALIGNMENT = 16 };

// AddressSanitizer sees only the ends of whole blocks, so under it each allocation is one.
#ifdef __SANITIZE_ADDRESS__
#define ADDRESSES_ARE_CHECKED 1
#elif defined(__has_feature)
#define ADDRESSES_ARE_CHECKED __has_feature(address_sanitizer)
#else
#define ADDRESSES_ARE_CHECKED 0
#endif

typedef struct ArenaBlock {
  struct ArenaBlock *previous;
  _Alignas(ALIGNMENT) char bytes[];
} ArenaBlock;

struct Arena {
  ArenaBlock *blocks;
  char *next;
  size_t left, held;
};

static _Noreturn void out_of_memory(void) {
  fputs("tfcc: error: out of memory\n", stderr);
  exit(1);
}

Arena *arena_create(void) {
  Arena *arena = calloc(1, sizeof *arena);
  if (!arena) out_of_memory();
  return arena;
}

void arena_destroy(Arena *arena) {
  while (arena->blocks) {
    ArenaBlock *block = arena->blocks;
    arena->blocks = block->previous;
    free(block);
  }
  free(arena);
}

size_t arena_bytes(const Arena *arena) {
  return arena->held;
}

static char *add_block(Arena *arena, size_t bytes) {
  ArenaBlock *block = calloc(1, sizeof *block + bytes);
  if (!block) out_of_memory();
  block->previous = arena->blocks;
  arena->blocks = block;
  arena->held += bytes;
  return block->bytes;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
  if (size && count > SIZE_MAX / 2 / size) out_of_memory();
  if (ADDRESSES_ARE_CHECKED) return add_block(arena, count * size);
  size_t bytes = (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (bytes > BLOCK_BYTES / 4) return add_block(arena, bytes);
  if (bytes >= arena->left) {
    arena->next = add_block(arena, BLOCK_BYTES);
    arena->left = BLOCK_BYTES;
  }
  char *memory = arena->next;
  arena->next += bytes;
  arena->left -= bytes;
  return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
  void *copy = arena_allocate(arena, 1, size);
  if (size) memcpy(copy, data, size);
  return copy;
}

char *arena_vformat(Arena *arena, const char *format, va_list arguments) {
  va_list measured;
  va_copy(measured, arguments);
  size_t size = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
  va_end(measured);
  char *text = arena_allocate(arena, size, 1);
  vsnprintf(text, size, format, arguments);
  return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = arena_vformat(arena, format, arguments);
  va_end(arguments);
  return text;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
  if (count < *capacity) return items;
  *capacity = count ? 2 * count : 4;
  void *larger = arena_allocate(arena, (size_t)*capacity, size);
  if (count) memcpy(larger, items, (size_t)count * size);
  return larger;
}

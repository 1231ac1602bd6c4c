// Small allocations of the commands. A process that cannot get these has no way to go on, so they
// call process_give_up. What grows without limit with the model or the data gets an Error instead.
#pragma once

#include <stddef.h>
#include <stdio.h>

// When the variable's block ends, `release` is called with its address. Jansson's json_auto_t is
// the same for JSON. Such a variable is declared alone, and with a first value.
#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE AUTO(heap_free_variable)
void heap_free_variable(void *variable);

void *heap_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *heap_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *heap_copy(const void *data, size_t size) __attribute__((returns_nonnull));
char *heap_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

// Appends to an array of `count` items, which needs no field for its capacity.
#define HEAP_PUSH(items, count, item)                                                              \
  ((items) = heap_grow(items, (size_t)(count), sizeof *(items)), (items)[(count)++] = (item))
void *heap_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

// Text written through a stream. It must stay in place between the two calls.
typedef struct {
  FILE *stream;
  char *bytes;
  size_t size;
} HeapText;

FILE *heap_text_begin(HeapText *text);
char *heap_text_end(HeapText *text); // for the caller to free

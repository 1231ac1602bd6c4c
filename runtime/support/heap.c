#include "runtime/support/heap.h"

#include "runtime/support/guest.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static void *obtained(void *memory) {
  if (memory) return memory;
  process_give_up("out of memory");
}

void heap_free_variable(void *variable) {
  free(*(void **)variable);
}

void *heap_zeroed(size_t count, size_t size) {
  return obtained(calloc(count ? count : 1, size));
}

void *heap_resize(void *memory, size_t count, size_t size) {
  return obtained(reallocarray(memory, count ? count : 1, size));
}

// The capacity doubles whenever the count reaches a power of two.
void *heap_grow(void *items, size_t count, size_t size) {
  return count & (count - 1) ? items : heap_resize(items, 2 * count, size);
}

void *heap_copy(const void *data, size_t size) {
  return memcpy(heap_zeroed(1, size), data, size);
}

char *heap_format(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  return obtained(length < 0 ? NULL : text);
}

FILE *heap_text_begin(HeapText *text) {
  *text = (HeapText){0};
  text->stream = obtained(open_memstream(&text->bytes, &text->size));
  return text->stream;
}

char *heap_text_end(HeapText *text) {
  return obtained(fclose(text->stream) ? NULL : text->bytes);
}

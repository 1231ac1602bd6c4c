// Text that grows in an arena.
#pragma once

#include "ir/support/arena.h"

// Zeroed but for its arena, a text is empty.
typedef struct {
  Arena *arena;
  char *bytes;
  size_t length, capacity;
} Text;

void text_add(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *text_string(const Text *text);

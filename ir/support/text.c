#include "ir/support/text.h"

#include <stdio.h>
#include <string.h>

void text_add(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t added = (size_t)vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (text->length + added >= text->capacity) {
    text->capacity = 2 * (text->length + added) + 64;
    char *larger = arena_allocate(text->arena, text->capacity, 1);
    if (text->length) memcpy(larger, text->bytes, text->length);
    text->bytes = larger;
  }
  va_start(arguments, format);
  vsnprintf(text->bytes + text->length, added + 1, format, arguments);
  va_end(arguments);
  text->length += added;
}

const char *text_string(const Text *text) {
  return text->bytes ? text->bytes : "";
}

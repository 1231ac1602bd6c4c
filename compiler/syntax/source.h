// The text of a model file, and places in it.
#pragma once

#include <ctype.h>
#include <stdbool.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

typedef struct {
  const char *path;
  const char *text; // ends in a NUL
  int length;
  bool is_library;
} Source;

// Bytes [start, end). The line and the column, in bytes and from 1, are those of the start.
typedef struct {
  const Source *source;
  int start, end;
  int line, column;
} Span;

static inline Span span_through(Span first, Span last) {
  first.end = last.end;
  return first;
}

static inline bool is_utf8_continuation(char byte) {
  return ((unsigned char)byte & 0xC0U) == 0x80U;
}

static inline bool is_word_character(char c) {
  return isalnum((unsigned char)c) || c == '_';
}

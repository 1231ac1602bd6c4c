// A list of strings in one block of memory, as a column of text is kept.
#pragma once

#include "runtime/formats/buffer.h"

// Zeroed, it is empty.
typedef struct {
  char *pool;
  size_t size, capacity;
  size_t *starts;
  int64_t count;
} Texts;

// The text becomes printable UTF-8. Bytes that are not UTF-8 are read as Windows-1252, as in
// Excel's plain CSV. With `is_quoted`, two double quotes stand for one.
void texts_add(Texts *texts, Bytes text, bool is_quoted);
void texts_add_raw(Texts *texts, const char *text); // as it is, as a path must be
void texts_free(Texts *texts);

static inline const char *texts_at(const Texts *texts, int64_t index) {
  return texts->pool + texts->starts[index];
}

// One such text, for the caller to free.
char *text_as_utf8(Bytes text, bool is_quoted);
// Returns the bytes written, at most 4.
size_t utf8_put(unsigned char *out, uint32_t code);
// Reads the character that the text starts with. Returns its length, or 0 if it is not valid.
size_t utf8_take(Bytes text, uint32_t *code);

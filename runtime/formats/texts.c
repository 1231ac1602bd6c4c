#include "runtime/formats/texts.h"

#include <stdlib.h>

// iconv is no help here: it loads modules, which a static program cannot.

size_t utf8_put(unsigned char *out, uint32_t code) {
  if (code < 0x80) {
    *out = (unsigned char)code;
    return 1;
  }
  size_t size = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = size - 1; i > 0; i--, code >>= 6) out[i] = (unsigned char)(0x80 | (code & 0x3f));
  out[0] = (unsigned char)(0xf00U >> size | code);
  return size;
}

size_t utf8_take(Bytes text, uint32_t *code) {
  unsigned lead = *code = text.data[0];
  size_t size = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (size > text.size || lead > 0xf4) return 0;
  if (size < 2) return size;
  *code = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; i++) {
    if ((text.data[i] & 0xc0) != 0x80) return 0;
    *code = *code << 6 | (text.data[i] & 0x3fU);
  }
  unsigned char again[4];
  return utf8_put(again, *code) == size && *code <= 0x10ffff && *code >> 11 != 0x1b ? size : 0;
}

static uint32_t from_windows_1252(unsigned char byte) {
  static const uint16_t UNLIKE_LATIN1[] = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  return byte >= 0x80 && byte < 0xa0 ? UNLIKE_LATIN1[byte - 0x80] : byte;
}

// `string` has room for three bytes for each of the text's, and one more. Returns the bytes used.
static size_t write_string(Bytes text, bool is_quoted, char *string) {
  unsigned char *out = (unsigned char *)string;
  for (uint32_t code = 0; text.size;) {
    size_t size = utf8_take(text, &code);
    if (size == 0) code = from_windows_1252(text.data[0]);
    out += utf8_put(out, code < ' ' || code == 0x7f ? ' ' : code);
    bool doubled = is_quoted && bytes_start_with(text, "\"\"", 2);
    text = bytes_from(text, size && !doubled ? size : 1U + doubled);
  }
  *out++ = '\0';
  return (size_t)((char *)out - string);
}

char *text_as_utf8(Bytes text, bool is_quoted) {
  char *string = heap_resize(NULL, 3 * text.size + 1, 1);
  write_string(text, is_quoted, string);
  return string;
}

static char *make_room(Texts *texts, size_t size) {
  size_t needed = texts->size + size;
  if (needed > texts->capacity) {
    texts->capacity = needed + needed / 2;
    texts->pool = heap_resize(texts->pool, texts->capacity, 1);
  }
  HEAP_PUSH(texts->starts, texts->count, texts->size);
  return texts->pool + texts->size;
}

void texts_add(Texts *texts, Bytes text, bool is_quoted) {
  char *room = make_room(texts, 3 * text.size + 1);
  texts->size += write_string(text, is_quoted, room);
}

void texts_add_raw(Texts *texts, const char *text) {
  size_t size = strlen(text) + 1;
  memcpy(make_room(texts, size), text, size);
  texts->size += size;
}

void texts_free(Texts *texts) {
  free(texts->pool);
  free(texts->starts);
  *texts = (Texts){0};
}

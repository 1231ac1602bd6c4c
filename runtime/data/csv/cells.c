#include "runtime/data/csv/cells.h"

#include "runtime/data/csv/number.h"
#include "runtime/formats/content.h"
#include "runtime/formats/texts.h"

#include <math.h>
#include <stdlib.h>

// ---- Encodings ----

static bool from_utf16(Content *content, bool big, Error *error) {
  Bytes text = content->bytes;
  HostBuffer utf8;
  if (!buffer_allocate(&utf8, text.size / 2 * 3, content->name, error)) return false;
  utf8.size = 0;
  for (size_t i = 0; i + 1 < text.size; i += 2) {
    uint32_t code = (uint32_t)text.data[i + !big] << 8 | text.data[i + big];
    if (code >> 10 == 0x36 && i + 3 < text.size) { // a surrogate pair
      i += 2;
      code =
          0x10000 + ((code & 0x3ff) << 10 | (text.data[i + !big] & 3U) << 8 | text.data[i + big]);
    }
    utf8.size += utf8_put(utf8.data + utf8.size, code);
  }
  buffer_free(&content->owned);
  content->owned = utf8;
  content->bytes = buffer_bytes(&utf8);
  return true;
}

bool text_decode(Content *content, Error *error) {
  Bytes *text = &content->bytes;
  const unsigned char *start = text->data;
  if (text->size >= 4) { // with a mark, or else with the zeros that ASCII has in UTF-16
    bool big = bytes_start_with(*text, "\xfe\xff", 2) || (!start[0] && start[1] && !start[2]);
    bool little = bytes_start_with(*text, "\xff\xfe", 2) || (start[0] && !start[1] && !start[3]);
    if ((big || little) && !from_utf16(content, big, error)) return false;
  }
  while (bytes_start_with(*text, "\xef\xbb\xbf", 3)) *text = bytes_from(*text, 3);
  if (text->size && text->data[text->size - 1] == 0x1a) text->size--; // DOS's end of file
  const char *hint = content_hint(*text);
  if (!*hint && !memchr(text->data, 0, text->size < 4096 ? text->size : 4096)) return true;
  return FAIL(error, "%s is not CSV, npy, npz, IDX, HDF5, NetCDF or a tar archive%s", content->name,
              hint);
}

char *cell_string(Cell cell) {
  return text_as_utf8(cell.text, cell.quoted);
}

// ---- Lines ----

int64_t line_number(Bytes text, const unsigned char *end) {
  int64_t count = 1;
  for (const unsigned char *at = text.data; (at = memchr(at, '\n', (size_t)(end - at))); at++)
    count++;
  for (const unsigned char *at = text.data; (at = memchr(at, '\r', (size_t)(end - at))); at++)
    count += at + 1 == end || at[1] != '\n';
  return count;
}

Cursor skip_line(Cursor *cursor) {
  const unsigned char *start = cursor->at;
  while (cursor->at < cursor->end && !is_line_end(*cursor->at)) cursor->at++;
  return (Cursor){start, cursor->at, cursor->delimiter};
}

bool next_row(Cursor *cursor) {
  for (const unsigned char *at = cursor->at; at < cursor->end; at++) {
    if (is_line_end(*at))
      cursor->at = at + 1;
    else if (*at != ' ' && *at != '\t' && *at != ',' && *at != ';' && *at != cursor->delimiter)
      return true;
  }
  cursor->at = cursor->end;
  return false;
}

// ---- Cells ----

static const unsigned char *past_blanks(const Cursor *cursor, const unsigned char *at) {
  while (at < cursor->end && (*at == ' ' || (*at == '\t' && cursor->delimiter != '\t'))) at++;
  return at;
}

static bool ends_cell(const Cursor *cursor, const unsigned char *at) {
  return at == cursor->end || *at == cursor->delimiter || is_line_end(*at) ||
         (*at == '\t' && cursor->delimiter == ' ');
}

// NULL unless the quote that opens the cell is matched by one that ends it.
static const unsigned char *closing_quote(const Cursor *cursor, const unsigned char *opening) {
  for (const unsigned char *at = opening + 1; at < cursor->end; at++) {
    if (*at != '"') continue;
    if (at + 1 == cursor->end || at[1] != '"')
      return ends_cell(cursor, at + 1) || ends_cell(cursor, past_blanks(cursor, at + 1)) ? at
                                                                                         : NULL;
    at++;
  }
  return NULL;
}

static size_t blank_at(const unsigned char *at, size_t size) {
  if (size == 1) return *at == ' ' || *at == '\t';
  return at[0] == 0xc2 && at[1] == 0xa0 ? 2 : 0; // a no-break space
}

static Bytes trimmed(const unsigned char *start, const unsigned char *end) {
  while (start < end && (*start <= ' ' || *start == 0xc2)) {
    size_t size = blank_at(start, *start == 0xc2 && end - start > 1 ? 2 : 1);
    if (!size) break;
    start += size;
  }
  while (start < end && (end[-1] <= ' ' || end[-1] == 0xa0)) {
    size_t size = end[-1] == 0xa0 && end - start > 1 ? 2 : 1;
    if (!blank_at(end - size, size)) break;
    end -= size;
  }
  return (Bytes){start, (size_t)(end - start)};
}

Cell next_cell(Cursor *cursor) {
  const unsigned char *start = past_blanks(cursor, cursor->at), *at = start;
  const unsigned char *quote = at < cursor->end && *at == '"' ? closing_quote(cursor, at) : NULL;
  Cell cell = {.quoted = quote != NULL};
  if (quote) {
    cell.text = trimmed(start + 1, quote);
    at = quote + 1;
  } else {
    while (!ends_cell(cursor, at)) at++;
    cell.text = trimmed(start, at);
  }
  at = past_blanks(cursor, at);
  cell.last = at == cursor->end || is_line_end(*at);
  cursor->at = cell.last || cursor->delimiter == ' ' ? at : at + 1;
  return cell;
}

bool cell_is_missing(Cell cell) {
  static const char *const SPELLINGS[] = {"",    "NA",  "N/A",  "n/a",  "#N/A", "<NA>",
                                          "NaN", "nan", "-nan", "NULL", "null", "?"};
  for (size_t i = 0; cell.text.size <= 4 && i < sizeof SPELLINGS / sizeof *SPELLINGS; i++)
    if (bytes_are(cell.text, SPELLINGS[i])) return true;
  return false;
}

double cell_value(Cell cell) {
  double value;
  return number_read(cell.text, '.', &value) || number_read(cell.text, ',', &value) ? value : NAN;
}

CellKind cell_kind(Cell cell) {
  if (!isnan(cell_value(cell))) return CELL_NUMBER;
  Bytes size = bytes_from(cell.text, bytes_start_with(cell.text, "-", 1));
  bool infinite = bytes_are(size, "inf") || bytes_are(size, "Inf");
  return infinite || cell_is_missing(cell) ? CELL_MISSING : CELL_TEXT;
}

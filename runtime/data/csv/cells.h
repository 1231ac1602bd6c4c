// Cutting a table's text into cells.
#pragma once

#include "runtime/formats/archive.h"

typedef struct {
  const unsigned char *at, *end;
  unsigned char delimiter; // a space stands for any run of spaces and tabs
} Cursor;

typedef struct {
  Bytes text; // without its quotes and the blanks around it
  bool quoted;
  bool last; // of its row
} Cell;

// Drops a byte-order mark and turns UTF-16 into UTF-8. Fails if the content is not text.
bool text_decode(Content *content, Error *error);
// Of the line that holds `end`, counted from 1.
int64_t line_number(Bytes text, const unsigned char *end);

static inline bool is_line_end(unsigned char byte) {
  return byte == '\n' || byte == '\r';
}

// At the start of a row. "#N/A" and "#12" are cells.
static inline bool is_comment(const Cursor *cursor) {
  const unsigned char *at = cursor->at;
  return *at == '#' &&
         (at + 1 == cursor->end || at[1] == '#' || at[1] == ' ' || is_line_end(at[1]));
}

// Moves past lines that hold only blanks and delimiters of any kind. False at the end of the text.
bool next_row(Cursor *cursor);
// Moves to the end of the line, and returns what it passed.
Cursor skip_line(Cursor *cursor);
Cell next_cell(Cursor *cursor);

// Whether it is empty or says NA, NaN, NULL or the like.
bool cell_is_missing(Cell cell);
// NaN unless it is a number, with either decimal mark.
double cell_value(Cell cell);
typedef enum { CELL_MISSING, CELL_NUMBER, CELL_TEXT } CellKind;
CellKind cell_kind(Cell cell);
// As printable UTF-8, which the caller frees.
char *cell_string(Cell cell);

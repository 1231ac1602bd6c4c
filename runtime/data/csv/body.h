// Reading a table's rows, in one pass, straight into the arrays that the program takes.
#pragma once

#include "runtime/data/csv/form.h"
#include "runtime/data/csv/labels.h"
#include "runtime/data/sources/stored.h"

typedef enum { SLOT_UNUSED, SLOT_NUMBER, SLOT_LABEL } SlotKind;

// Where one cell of every row goes. A label's number is an i32.
typedef struct {
  SlotKind kind;
  NumberType type;
  unsigned char *first;
  int64_t stride;  // in bytes
  bool *gaps;      // by row, for a type that cannot hold NaN
  Cell *cells;     // by row, or NULL: also keeps the cell as it stands
  bool takes_text; // as infinity
} Slot;

enum { MOST_FAMILIAR = 8 };

typedef struct {
  Bytes text; // a label's cell, with the byte that ends it
  int32_t number;
} Familiar;

typedef struct {
  const Form *form;
  const Slot *slots; // by cell, the margin included
  ClassLabels *labels;
  unsigned char mark; // decimal; 0 to tell it from the cells that are used
  Familiar familiar[MOST_FAMILIAR];
  int familiar_count;
  json_t *spellings; // see labels_intern
} Body;

// At the start of a line that is not blank.
bool is_remark(const Form *form, Cursor line);
bool body_find_mark(Body *body, Error *error);
// Reads the rows that begin before `stop`, counts `row` on, and leaves the last one's start in
// `last`. Threads may read different rows at once, each with a copy of the body.
bool body_read_rows(Body *body, Cursor *cursor, const unsigned char *stop, int64_t *row,
                    Cursor *last, Error *error);
bool body_check_totals(const Body *body, Cursor last, int64_t rows, Error *error);

// "file: line 7 (row 5), column 3 (width)". Slow: it reads the rows above again.
Place body_place(const Form *form, int64_t row, int column);

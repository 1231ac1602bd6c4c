// A table's body, cut at line ends into pieces that threads read side by side.
#pragma once

#include "runtime/data/csv/body.h"

typedef struct {
  const unsigned char *start;
  int64_t first_row; // if no cell holds a line end
} TablePiece;

typedef struct {
  const Form *form;
  TablePiece *pieces; // one more marks the end
  int64_t count;
  int64_t most_rows; // no fewer than pieces_read() will write, even when it fails
} TablePieces;

TablePieces pieces_cut(const Form *form);
void pieces_free(TablePieces *pieces);

// Fills the body's slots. A table with a fault, or with line ends inside cells, is read once more
// by one thread, so the error is always that of the first bad row.
bool pieces_read(const TablePieces *pieces, Body body, int64_t *rows, Error *error);

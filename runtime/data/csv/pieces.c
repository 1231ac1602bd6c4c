#include "runtime/data/csv/pieces.h"

#include "runtime/support/parallel.h"

#include <stdlib.h>

enum { PIECE_BYTES = 1 << 20 };

static const unsigned char *find_or_end(const unsigned char *at, const unsigned char *end,
                                        int byte) {
  const unsigned char *found = memchr(at, byte, (size_t)(end - at));
  return found ? found : end;
}

// Leaves the count as the next piece's first row, for pieces_cut to add up.
static bool count_rows(void *context, int64_t index, Error *error) {
  (void)error;
  const TablePieces *all = context;
  TablePiece *piece = &all->pieces[index];
  Cursor cursor = {piece->start, piece[1].start, all->form->body.delimiter};
  const unsigned char *feed = cursor.at; // the next line feed, which old Macs never write
  int64_t rows = 0;
  while (next_row(&cursor)) {
    rows += !is_remark(all->form, (Cursor){cursor.at, all->form->body.end, cursor.delimiter});
    if (feed <= cursor.at) feed = find_or_end(cursor.at, cursor.end, '\n');
    cursor.at = find_or_end(cursor.at, feed, '\r');
  }
  piece[1].first_row = rows;
  return true;
}

TablePieces pieces_cut(const Form *form) {
  const unsigned char *at = form->body.at, *end = form->body.end;
  TablePieces all = {
      form, .pieces = heap_zeroed((size_t)(end - at) / PIECE_BYTES + 2, sizeof(TablePiece))};
  do {
    all.pieces[all.count++].start = at;
    at = end - at > PIECE_BYTES ? find_or_end(at + PIECE_BYTES, end, '\n') : end;
    at += at < end;
  } while (at < end);
  all.pieces[all.count].start = end;
  parallel_for(all.count, count_rows, &all, IGNORED_ERROR);
  for (int64_t i = 0; i < all.count; i++) all.pieces[i + 1].first_row += all.pieces[i].first_row;
  int64_t lines = all.pieces[all.count].first_row;
  int64_t fitting = (end - form->body.at) / form->width + 2;
  all.most_rows = lines < fitting ? lines : fitting;
  return all;
}

void pieces_free(TablePieces *pieces) {
  free(pieces->pieces);
}

typedef struct {
  const TablePieces *all;
  Body body;
  Cursor *lasts; // by piece
} PieceReading;

static bool read_piece(void *context, int64_t index, Error *error) {
  const PieceReading *reading = context;
  const TablePiece *piece = &reading->all->pieces[index];
  Body body = reading->body;
  Cursor text = {piece->start, body.form->body.end, body.form->body.delimiter};
  int64_t row = piece->first_row;
  return body_read_rows(&body, &text, piece[1].start, &row, &reading->lasts[index], error) &&
         row == piece[1].first_row && text.at <= piece[1].start;
}

static bool read_side_by_side(const TablePieces *all, const Body *body, Cursor *last) {
  // In a lone column, a blank line between two pieces would go unseen.
  if (all->count == 1 || all->form->margin + all->form->width == 1 ||
      all->most_rows < all->pieces[all->count].first_row)
    return false;
  AUTO_FREE Cursor *lasts = heap_zeroed((size_t)all->count, sizeof *lasts);
  if (!parallel_for(all->count, read_piece, &(PieceReading){all, *body, lasts}, IGNORED_ERROR))
    return false;
  for (int64_t i = 0; i < all->count; i++)
    if (lasts[i].at) *last = lasts[i];
  return true;
}

bool pieces_read(const TablePieces *pieces, Body body, int64_t *rows, Error *error) {
  const Form *form = pieces->form;
  if (!body.mark && !body_find_mark(&body, error)) return false;
  Cursor text = form->body, last = text;
  *rows = pieces->most_rows;
  if (!read_side_by_side(pieces, &body, &last)) {
    if (body.labels) labels_forget(body.labels);
    for (int i = 0; pieces->count > 1 && i < form->margin + form->width; i++)
      if (body.slots[i].gaps) memset(body.slots[i].gaps, 0, (size_t)pieces->most_rows);
    *rows = 0;
    if (!body_read_rows(&body, &text, text.end, rows, &last, error)) return false;
  }
  if (*rows == 0) return FAIL(error, "%s has no rows below its header", form->name);
  return body_check_totals(&body, last, *rows, error);
}

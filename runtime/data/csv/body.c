#include "runtime/data/csv/body.h"

#include "runtime/data/csv/number.h"
#include "runtime/support/elements.h"
#include "runtime/support/parallel.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// "#restart here" is a comment too, unless it is split as a row is and could be one, as a name or
// a spreadsheet's #N/A is.
bool is_remark(const Form *form, Cursor line) {
  if (*line.at != '#') return false;
  if (is_comment(&line)) return true;
  if (!isalpha(line.at[1])) return false;
  Cell cell = next_cell(&line);
  int count = 1, cells = form->margin + form->width;
  if (strchr("!?", cell.text.data[cell.text.size - 1]) || cell_is_missing(cell)) return false;
  for (; !cell.last && count < cells; count++) {
    cell = next_cell(&line);
    if (count >= form->margin && !form->is_text[count - form->margin] &&
        cell_kind(cell) == CELL_TEXT)
      return true;
  }
  return count < cells;
}

static bool next_values(const Form *form, Cursor *cursor) {
  while (next_row(cursor)) {
    if (!is_remark(form, *cursor)) return true;
    skip_line(cursor);
  }
  return false;
}

// `column` is negative for the row as a whole.
static Place place_at(const Form *form, const unsigned char *at, int64_t row, int column) {
  Place place;
  snprintf(place.text, sizeof place.text, "%s: row %" PRId64 " (line %" PRId64 ")%s%s", form->name,
           row + 1, line_number(form->text, at), column < 0 ? "" : ", column ",
           column < 0 ? "" : column_text(form, column).text);
  return place;
}

Place body_place(const Form *form, int64_t row, int column) {
  Cursor cursor = form->body;
  for (int64_t i = 0; next_values(form, &cursor) && i < row; i++)
    while (!next_cell(&cursor).last) continue;
  return place_at(form, cursor.at, row, column);
}

static bool takes_number(const Slot *slot) {
  return slot->kind == SLOT_NUMBER;
}

// ---- The decimal mark ----

typedef struct {
  const unsigned char *text;
  int byte;
} ByteSearch;

static int64_t find_byte(void *context, int64_t first, int64_t end) {
  const ByteSearch *search = context;
  return memchr(search->text + first, search->byte, (size_t)(end - first)) ? first : end;
}

static bool body_holds(const Form *form, int byte) {
  int64_t size = form->body.end - form->body.at;
  return parallel_search(size, 4 << 20, find_byte, &(ByteSearch){form->body.at, byte}) < size;
}

// The mark that the delimiter suggests needs no proof: semicolons go with decimal commas.
static unsigned char usual_mark(const Form *form) {
  return form->body.delimiter == ';' ? ',' : '.';
}

static unsigned char other_mark(unsigned char mark) {
  return mark == '.' ? ',' : '.';
}

static bool refuse_doubt(const Form *form, Cell cell, int64_t row, int column, Error *error) {
  return FAIL(
      error,
      "%s: in %.*s the %s could mark decimals or thousands, and no other number tells" REMEDY
      "pass --decimal point or --decimal comma",
      place_at(form, cell.text.data, row, column).text, (int)cell.text.size,
      (const char *)cell.text.data, usual_mark(form) == '.' ? "comma" : "point");
}

// The first number that reads only one way decides: "0,5" or "1.234,5" does, but "1,234" does not.
bool body_find_mark(Body *body, Error *error) {
  const Form *form = body->form;
  unsigned char other = other_mark(body->mark = usual_mark(form));
  if (!body_holds(form, form->body.delimiter == other ? '"' : other)) return true;
  bool sure = true;
  Cursor cursor = form->body;
  for (int64_t row = 0; next_values(form, &cursor); row++) {
    Cell cell = {0};
    for (int i = 0; !cell.last; i++) {
      cell = next_cell(&cursor);
      if (i >= form->margin + form->width || !takes_number(&body->slots[i])) continue;
      double value;
      bool as_usual = number_read(cell.text, body->mark, &value);
      if (as_usual != number_read(cell.text, other, &value)) {
        if (!as_usual) body->mark = other;
        return true;
      }
      if (sure && as_usual && memchr(cell.text.data, other, cell.text.size))
        sure = refuse_doubt(form, cell, row, i - form->margin, error);
    }
  }
  return sure;
}

// ---- Cells ----

static inline bool store_number(const Slot *slot, int64_t row, double value) {
  return isfinite(element_store(slot->type, slot->first + row * slot->stride, 0, value));
}

// For the quick ways, which pass the cell by.
static inline bool store(const Slot *slot, int64_t row, double value) {
  return takes_number(slot) && !slot->cells && store_number(slot, row, value);
}

static const char *cause_of(const Body *body, Cell cell, int column) {
  const Form *form = body->form;
  double value;
  if (number_read(cell.text, other_mark(body->mark), &value))
    return body->mark == '.'
               ? "has a decimal comma, but --decimal or the numbers before it have points"
               : "has a decimal point, but --decimal or the numbers before it have commas";
  if (cell_kind(cell) == CELL_MISSING) return "is not finite; remove the row or fill it in";
  if (form->names && bytes_are(cell.text, form->names[column]))
    return "repeats the header; remove the line";
  if (number_scan(cell.text.data, cell.text.data + cell.text.size, body->mark, &value) ||
      !form->is_text[column])
    return "is not a plain number";
  return "is text; declare the column as a category or a date, as `tfcc init` does, or leave it "
         "out";
}

static bool refuse_misfit(NumberType type, Cell cell, Error *error) {
  int size = cell.text.size < 60 ? (int)cell.text.size : 60;
  const char *text = (const char *)cell.text.data, *name = number_name(type);
  if (is_real(type))
    return FAIL(error, "\"%.*s\" is too large for %s" REMEDY "scale the column down", size, text,
                name);
  return FAIL(error, "\"%.*s\" does not fit the model, which takes a whole number %s(%s) here",
              size, text, type == NUMBER_U8 ? "from 0 to 255 " : "", name);
}

// The message of a failure lacks the cell's place.
static bool store_cell(const Body *body, Cell cell, int64_t row, int column, Error *error) {
  const Slot *slot = &body->slots[body->form->margin + column];
  double value;
  if (slot->kind != SLOT_LABEL && number_read(cell.text, body->mark, &value))
    return store_number(slot, row, value) || slot->takes_text ||
           refuse_misfit(slot->type, cell, error);
  if (cell_is_missing(cell)) {
    store_number(slot, row, slot->gaps ? 0 : NAN);
    if (slot->gaps) slot->gaps[row] = true;
    return true;
  }
  if (slot->kind == SLOT_LABEL)
    return labels_intern(body->labels, body->spellings, cell, (int32_t *)slot->first + row, error);
  if (slot->takes_text) return !store_number(slot, row, INFINITY);
  AUTO_FREE char *text = cell_string(cell);
  return FAIL(error, "\"%.60s\" %s", text, cause_of(body, cell, column));
}

// Takes a run of short numbers, where a call for each would cost more than its digits do. Returns
// how many it took, which leaves at least the row's last cell.
static int store_short(const Body *body, int column, Cursor *cursor, int64_t row) {
  const Slot *slots = body->slots + body->form->margin + column;
  const unsigned char *at = cursor->at, *end = cursor->end, delimiter = cursor->delimiter;
  unsigned char mark = body->mark;
  int taken = 0, most = mark == delimiter ? 0 : body->form->width - column - 1;
  for (double value = 0; taken < most && end - at >= SHORT_BYTES; taken++) {
    const unsigned char *stop = number_scan_short(at, mark, &value);
    if (!stop || *stop != delimiter || !store(&slots[taken], row, value)) break;
    at = stop + 1;
  }
  cursor->at = at;
  return taken;
}

// Takes the cell if it is a plain number that fits, as nearly all are.
static bool store_plain(const Body *body, const Slot *slot, Cursor *cursor, int64_t row,
                        bool *last) {
  const unsigned char *at = cursor->at, *end = cursor->end;
  while (at < end && *at == ' ') at++;
  bool quoted = at < end && *at == '"';
  double value;
  if (!quoted && body->mark == cursor->delimiter) return false;
  at = number_scan(at + quoted, end, body->mark, &value);
  if (!at || end - at <= quoted || (quoted && *at != '"')) return false;
  at += quoted;
  bool ends_row = is_line_end(*at);
  if (!(ends_row || *at == cursor->delimiter) || !store(slot, row, value)) return false;
  cursor->at = at + !ends_row;
  *last = ends_row;
  return true;
}

// Classes are few, so nearly every label is spelt as an earlier one was, up to its delimiter.
static bool store_familiar(const Body *body, const Slot *slot, Cursor *cursor, int64_t row,
                           bool *last) {
  Bytes rest = {cursor->at, (size_t)(cursor->end - cursor->at)};
  for (int i = 0; i < body->familiar_count; i++) {
    Bytes text = body->familiar[i].text;
    if (!bytes_start_with(rest, (const char *)text.data, text.size)) continue;
    ((int32_t *)slot->first)[row] = body->familiar[i].number;
    *last = is_line_end(text.data[text.size - 1]);
    cursor->at += text.size - *last;
    return true;
  }
  return false;
}

static bool store_quickly(const Body *body, const Slot *slot, Cursor *cursor, int64_t row,
                          bool *last) {
  if (slot->kind == SLOT_LABEL) return store_familiar(body, slot, cursor, row, last);
  return slot->kind != SLOT_UNUSED && store_plain(body, slot, cursor, row, last);
}

static void remember_label(Body *body, const unsigned char *start, Cell cell, const Cursor *after,
                           int32_t number) {
  Bytes text = {start, (size_t)(after->at - start) + cell.last};
  if (body->familiar_count < MOST_FAMILIAR && after->at < after->end &&
      (cell.last || after->delimiter != ' ') && (cell.quoted || !memchr(start, '"', text.size)))
    body->familiar[body->familiar_count++] = (Familiar){text, number};
}

// ---- Rows ----

static bool refuse_row(const Form *form, const unsigned char *start, int64_t row, int column,
                       Error *error) {
  Cursor cursor = {start, form->body.end, form->body.delimiter};
  int count = 0, filled = 0, cells = form->margin + form->width;
  for (Cell cell = {0}; !cell.last && count < INT32_MAX; count++) {
    cell = next_cell(&cursor);
    if (cell.text.size) filled = count + 1;
  }
  if (count < cells || filled > cells) {
    error_set(error, "it has %d cells, but the table has %d%s", count, cells,
              count > cells ? "; is a delimiter inside a cell without quotes?"
              : next_values(form, &cursor)
                  ? ""
                  : "; is the file cut short, or is this a footer to remove?");
    column = -1;
  }
  return FAIL(error, "%s: %s%s", place_at(form, start, row, column).text, error->message,
              row == 0 && !form->names ? " (if this line names the columns, pass --header true)"
                                       : "");
}

static bool read_row(Body *body, Cursor *cursor, int64_t row, Error *error) {
  const Form *form = body->form;
  const unsigned char *start = cursor->at;
  bool last = false;
  for (int column = -form->margin; column < form->width; column++) {
    if (last) return refuse_row(form, start, row, -1, error);
    if (column == 0 || column == 1) // past the row's name, and past a label that comes first
      column += store_short(body, column, cursor, row);
    const Slot *slot = &body->slots[form->margin + column];
    const unsigned char *at = cursor->at;
    if (store_quickly(body, slot, cursor, row, &last)) continue;
    Cell cell = next_cell(cursor);
    last = cell.last;
    if (slot->cells) slot->cells[row] = cell;
    if (slot->kind != SLOT_UNUSED && !store_cell(body, cell, row, column, error))
      return refuse_row(form, start, row, column, error);
    if (slot->kind == SLOT_LABEL && !slot->gaps[row])
      remember_label(body, at, cell, cursor, ((const int32_t *)slot->first)[row]);
  }
  while (!last) { // spreadsheets leave empty cells to the right
    Cell cell = next_cell(cursor);
    if (cell.text.size) return refuse_row(form, start, row, -1, error);
    last = cell.last;
  }
  return true;
}

// ---- Lines that may be something else ----

// "# 2" may be a row's name, and Excel writes ### for a number that does not fit its column.
static bool reads_as_row(const Body *body, Cursor line) {
  Cell cell = next_cell(&line);
  if (takes_number(body->slots) && !bytes_start_with(cell.text, "###", 3)) return false;
  int count = 1, numbers = 0, cells = body->form->margin + body->form->width;
  for (; !cell.last; count++) {
    cell = next_cell(&line);
    if (count >= cells && cell.text.size) return false;
    if (count >= cells || !takes_number(&body->slots[count])) continue;
    if (cell_kind(cell) == CELL_TEXT) return false;
    numbers += cell.text.size > 0;
  }
  return count >= cells && numbers;
}

static bool skip_comment(const Body *body, Cursor *cursor, Error *error) {
  Cursor line = skip_line(cursor);
  return !is_comment(&line) || !reads_as_row(body, line) ||
         FAIL(error,
              "%s: line %" PRId64 " could be a comment or a row" REMEDY
              "put its first cell in quotes to keep it, or else remove it",
              body->form->name, line_number(body->form->text, line.at));
}

// A spreadsheet saves an empty cell of a lone column as a blank line.
static bool check_gap(const Form *form, const unsigned char *above, const unsigned char *below,
                      Error *error) {
  const unsigned char *first = memchr(above, '\n', (size_t)(below - above));
  return !first || !memchr(first + 1, '\n', (size_t)(below - first - 1)) ||
         FAIL(error,
              "%s: line %" PRId64
              " is blank, which in a table of one column could be a missing value" REMEDY
              "remove it or fill it in",
              form->name, line_number(form->text, first + 1));
}

static double stored_value(const Slot *slot, int64_t row) {
  return element_load(slot->type, slot->first + row * slot->stride, 0);
}

// A spreadsheet's last row often has a word in its first cell, and the sums of the other columns.
bool body_check_totals(const Body *body, Cursor last, int64_t rows, Error *error) {
  const Form *form = body->form;
  if (rows < 3 || cell_kind(next_cell(&last)) == CELL_NUMBER) return true;
  int64_t terms = 0;
  for (const Slot *slot = body->slots; slot < body->slots + form->margin + form->width; slot++) {
    if (!takes_number(slot)) continue;
    double sum = 0;
    for (int64_t row = 0; row < rows - 1; row++) {
      double value = stored_value(slot, row);
      sum += isfinite(value) ? value : 0;
      terms += isfinite(value) && value != 0;
    }
    if (slot->takes_text && isinf(stored_value(slot, rows - 1))) continue;
    if (!(fabs(sum - stored_value(slot, rows - 1)) <= 1e-4 * fabs(sum))) return true;
  }
  return terms < 8 || // so few add up by chance
         FAIL(error, "%s: it holds the totals of the rows above it" REMEDY "remove it",
              place_at(form, last.at, rows - 1, -1).text);
}

bool body_read_rows(Body *body, Cursor *cursor, const unsigned char *stop, int64_t *row,
                    Cursor *last, Error *error) {
  const Form *form = body->form;
  json_auto_t *spellings = body->spellings = json_object();
  for (const unsigned char *above = NULL;;) {
    Cursor next = *cursor;
    if (!next_row(&next) || next.at >= stop) return true;
    *cursor = next;
    if (is_remark(form, next)) {
      if (!skip_comment(body, cursor, error)) return false;
      above = NULL;
      continue;
    }
    if (above && form->margin + form->width == 1 && !check_gap(form, above, cursor->at, error))
      return false;
    *last = next;
    if (!read_row(body, cursor, (*row)++, error)) return false;
    above = cursor->at;
  }
}

#include "runtime/study/table.h"

#include "runtime/formats/csv_text.h"
#include "runtime/formats/file.h"
#include "runtime/report/charts.h"
#include "runtime/support/arithmetic.h"

#include <ctype.h>
#include <stdlib.h>

json_t *setting_to_json(const char *text) {
  json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
  if (json_is_number(value) || json_is_boolean(value)) return value;
  json_decref(value);
  char *end = NULL;
  double number = strtod(text, &end);
  return *text == '.' && !*end ? json_real(number) : json_text(text);
}

void row_add(json_t *row, const char *prefix, const char *name, json_t *owned_value) {
  AUTO_FREE char *key = heap_format("%s%s", json_object_get(row, name) ? prefix : "", name);
  json_object_set_new_nocheck(row, key, owned_value);
}

// For the caller to free. People get six digits.
static char *cell_text(const json_t *value, bool is_exact) {
  if (json_is_string(value)) return heap_format("%s", json_string_value(value));
  if (json_is_null(value)) return heap_format("%s", "");
  if (!json_is_real(value)) return json_print(value, JSON_ENCODE_ANY);
  double number = json_real_value(value);
  return is_exact ? heap_format("%s", shortest_decimal(NUMBER_F64, number).text)
                  : heap_format("%.6g", number);
}

// Line -1 is the header.
typedef void CellWriter(FILE *out, int64_t line, int column, const char *text, void *context);

static void write_cells(const Leaderboard *board, int64_t most, bool is_exact, FILE *out,
                        CellWriter *write, void *context) {
  for (int64_t line = board->count ? -1 : 0; line < smaller(board->count, most); line++) {
    json_auto_t *row = board->row(board->context, larger(line, 0));
    int column = 0;
    FOR_EACH_MEMBER (cell, row) {
      AUTO_FREE char *text = cell_text(cell.value, is_exact);
      write(out, line, column++, line < 0 ? cell.key : text, context);
    }
    if (out) fputc('\n', out);
  }
}

static void write_csv_cell(FILE *out, int64_t line, int column, const char *text, void *context) {
  (void)line, (void)context;
  if (column) fputc(',', out);
  csv_write_text(out, text);
}

bool leaderboard_write_csv(const Leaderboard *board, const char *path, Error *error) {
  Replacement file;
  if (!replacement_begin(&file, path, error)) return false;
  write_cells(board, board->count, true, file.stream, write_csv_cell, NULL);
  return replacement_commit(&file, error);
}

typedef struct {
  int *widths;
  int count;
} Columns;

// Without a stream it only measures.
static void print_cell(FILE *out, int64_t line, int column, const char *text, void *context) {
  Columns *columns = context;
  if (!out && line < 0) HEAP_PUSH(columns->widths, columns->count, 0);
  int length = (int)strlen(text);
  columns->widths[column] = (int)larger(columns->widths[column], length);
  for (const char *c = text; out && *c; c++) fputc(iscntrl((unsigned char)*c) ? '?' : *c, out);
  if (out && column + 1 < columns->count)
    fprintf(out, "%*s", columns->widths[column] - length + 2, "");
}

void leaderboard_print(const Leaderboard *board, int64_t most, FILE *out) {
  Columns columns = {0};
  write_cells(board, most, false, NULL, print_cell, &columns);
  write_cells(board, most, false, out, print_cell, &columns);
  free(columns.widths);
}

static void write_html_cell(FILE *out, int64_t line, int column, const char *text, void *context) {
  (void)context;
  fprintf(out, "%s%s", column ? "" : "<tr>", line < 0 ? "<th>" : "<td>");
  html_write_text(out, text);
}

void leaderboard_write_html(const Leaderboard *board, int64_t most, FILE *out) {
  fputs("<table class=list>", out);
  write_cells(board, most, false, out, write_html_cell, NULL);
  fputs("</table>\n", out);
}

#include "runtime/data/csv/sample.h"

#include <stdlib.h>

enum { MOST_RECORDS = 250, FEWEST_RECORDS = 12, MOST_CELLS = 50000 };

void sample_free(Sample *sample) {
  for (int i = 0; i < sample->count; i++) free(sample->records[i].cells);
  free(sample->records);
  *sample = (Sample){0};
}

static bool read_record(const char *name, Cursor *cursor, Record *record, Error *error) {
  *record = (Record){.start = cursor->at, .is_comment = is_comment(cursor)};
  Cursor comment; // in which a quote opens nothing
  if (record->is_comment) {
    comment = skip_line(cursor);
    cursor = &comment;
    while (comment.at < comment.end && *comment.at == '#') comment.at++;
  }
  for (Cell cell = {0}; !cell.last;) {
    if (record->count == TABLE_MAX_COLUMNS)
      return FAIL(error, "%s has more than the limit of %d columns", name, TABLE_MAX_COLUMNS);
    cell = HEAP_PUSH(record->cells, record->count, next_cell(cursor));
    if (cell.text.size) record->filled = record->count;
    record->numbers += !record->is_comment && cell_kind(cell) == CELL_NUMBER;
  }
  record->end = cursor->at;
  return true;
}

// Of several comments only the last can be the header, as NumPy writes it; a rule or a row of
// units may follow it.
static bool is_early_comment(Cursor cursor) {
  for (int i = 0; i < 4; i++, skip_line(&cursor))
    if (!next_row(&cursor) || !is_comment(&cursor)) return false;
  return true;
}

static bool read_records(const char *name, Cursor cursor, Sample *sample, Error *error) {
  *sample = (Sample){.start = cursor};
  for (int cells = 0; sample->count < (cells < MOST_CELLS ? MOST_RECORDS : FEWEST_RECORDS);) {
    while (is_early_comment(cursor) && next_row(&cursor)) skip_line(&cursor);
    if (!next_row(&cursor)) break;
    HEAP_PUSH(sample->records, sample->count, (Record){0});
    Record *record = &sample->records[sample->count - 1];
    if (!read_record(name, &cursor, record, error)) return false;
    cells += record->count;
  }
  return true;
}

// A delimiter is as good as the numbers that it yields in records of one length. In a table of
// nothing but text, it is as good as the cuts that it makes in those.
typedef struct {
  int64_t numbers, others, cuts;
} Score;

static bool is_better(Score a, Score b) {
  if (!a.numbers && !b.numbers) return a.cuts > b.cuts;
  return a.numbers != b.numbers ? a.numbers > b.numbers : a.others < b.others;
}

static Score judge(Sample *sample) {
  Score best = {0};
  for (int i = sample->count - 1; i >= 0; i--) {
    int count = sample->records[i].count;
    Score score = {0};
    for (int j = 0; j < sample->count; j++) {
      const Record *record = &sample->records[j];
      if (record->count != count || record->is_comment) continue;
      score.numbers += record->numbers;
      score.others += count - record->numbers;
      score.cuts += count - 1;
    }
    if (!sample->usual_count || is_better(score, best)) {
      best = score;
      sample->usual_count = count;
    }
  }
  return best;
}

bool sample_take(const char *name, Bytes text, char decimal, Sample *sample, Error *error) {
  *sample = (Sample){0};
  bool is_named = bytes_start_with(text, "sep=", 4) && text.size > 5 && is_line_end(text.data[5]);
  Bytes delimiters = is_named ? (Bytes){text.data + 4, 1} : bytes_of("\t;,| "); // as Excel may do
  Cursor cursor = {text.data + (is_named ? 5 : 0), text.data + text.size, 0};
  Score best = {0};
  for (size_t i = 0; i < delimiters.size; i++) {
    cursor.delimiter = delimiters.data[i];
    // Spaces and decimal commas also stand inside cells, so they are the last resort.
    bool splits_numbers = decimal == ',' && sample->start.delimiter == ',';
    if (best.numbers && cursor.delimiter == ',' && decimal == ',') continue;
    bool splits_all =
        best.cuts >= (int64_t)(sample->count - 1) * (sample->usual_count - 1) && sample->count > 2;
    if ((best.numbers || splits_all) && cursor.delimiter == ' ' && sample->usual_count > 1 &&
        !splits_numbers)
      break;
    Sample trial;
    bool done = read_records(name, cursor, &trial, error);
    Score score = judge(&trial);
    bool wins =
        i == 0 || is_better(score, best) || (splits_numbers && score.numbers == best.numbers);
    sample_free(wins ? sample : &trial);
    if (wins) *sample = trial;
    if (wins) best = score;
    if (!done) return false;
  }
  return true;
}

bool fits_columns(const ColumnSurvey *survey, const Record *record) {
  if (!is_usual(&survey->sample, record)) return false;
  for (int cell = 0; cell < record->filled; cell++)
    if (!survey->is_text[cell] && cell_kind(record->cells[cell]) == CELL_TEXT) return false;
  return true;
}

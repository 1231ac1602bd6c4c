#include "runtime/data/csv/form.h"

#include "runtime/data/csv/doubts.h"

#include <stdlib.h>

static Cell cell_at(const Record *record, int index) {
  return index < record->count ? record->cells[index] : (Cell){0};
}

static void find_text_columns(ColumnSurvey *survey) {
  for (int cell = 0; cell < survey->cells; cell++) {
    int lead = 0;
    for (int i = 0; i < survey->sample.count; i++) {
      const Record *record = &survey->sample.records[i];
      if (!is_usual(&survey->sample, record) || !record->numbers) continue;
      CellKind kind = cell_kind(record->cells[cell]);
      lead += (kind == CELL_TEXT) - (kind == CELL_NUMBER);
    }
    survey->is_text[cell] = lead > 0;
  }
}

static bool is_values(const ColumnSurvey *survey, const Record *record) {
  return fits_columns(survey, record) && record->numbers && 2 * record->filled > survey->cells;
}

// ---- The header ----

// R's write.table gives the column of row names no cell in the header. But "1,5" may be a number.
static bool lacks_corner(const ColumnSurvey *survey, const Record *header) {
  const Record *last = &survey->sample.records[survey->sample.count - 1];
  if (header->count != survey->cells - 1 || header->filled != header->count) return false;
  return survey->is_text[0] || last->cells[0].quoted ||
         (cell_value(last->cells[0]) == (double)(last - header) &&
          (survey->cells > 2 || survey->sample.start.delimiter != ','));
}

static bool is_bracketed(Bytes text) {
  return text.size > 1 && strchr("([", text.data[0]) && strchr(")]", text.data[text.size - 1]);
}

// Excel can write -1.5 as (1.5). The unit of a pure number is (1).
static bool holds_number(Cell cell) {
  if (!is_bracketed(cell.text)) return cell_kind(cell) == CELL_NUMBER;
  Cell inside = {.text = {cell.text.data + 1, cell.text.size - 2}};
  return cell_kind(inside) == CELL_NUMBER && cell_value(inside) != 1;
}

// How many columns the record would name, or 0 if it cannot be the header.
static int named_columns(const ColumnSurvey *survey, const Record *record) {
  if (record->filled != survey->cells && !lacks_corner(survey, record)) return 0;
  int named = 0, texts = 0;
  for (int i = 0; i < record->filled; i++) {
    Cell cell = record->cells[i];
    if (holds_number(cell)) return 0;
    named += cell.text.size > 0;
    texts += cell_kind(cell) == CELL_TEXT && !survey->is_text[i + survey->cells - record->filled];
  }
  return texts && 2 * named >= survey->cells ? named : 0;
}

// Or a rule, in a comment. A row of nothing but dashes may be one of missing values.
static bool is_units(const Record *record) {
  bool is_sure = record->is_comment;
  for (int i = 0; i < record->filled; i++) {
    Bytes text = record->cells[i].text;
    if ((text.size && !strchr("([-=", text.data[0])) || holds_number(record->cells[i]))
      return false;
    is_sure |= is_bracketed(text);
  }
  return is_sure;
}

// Titles stand above the header, and name fewer columns or are set off from it.
static bool find_named_header(const ColumnSurvey *survey, Form *form, const Record **header,
                              Error *error) {
  int most = 0; // of lines that are not comments
  for (int i = 0; i < survey->first_values; i++) {
    const Record *record = &survey->sample.records[i];
    int named = named_columns(survey, record);
    int64_t line = line_number(form->text, record->start);
    bool adjacent = *header && line == line_number(form->text, form->body.at) + 1;
    if (adjacent && is_units(record)) {
      form->body.at = record->end;
    } else if (record->is_comment ? most : !named || named < most) {
      continue;
    } else if (adjacent && most && named == most) {
      return refuse_two_headers(form, record - 1, record, error);
    } else {
      *header = named ? record : NULL;
      form->body.at = named ? record->end : survey->sample.start.at;
      most = record->is_comment ? 0 : named;
    }
  }
  return true;
}

static bool is_title(const ColumnSurvey *survey, const Record *record) {
  for (int cell = 0; cell < record->filled; cell++)
    if (record->cells[cell].text.size && cell_kind(record->cells[cell]) != CELL_TEXT) return false;
  return !named_columns(survey, record) && !fits_columns(survey, record);
}

static bool find_header(const ColumnSurvey *survey, HeaderChoice choice, Form *form,
                        const Record **header, Error *error) {
  if (choice != HEADER_ABSENT && !find_named_header(survey, form, header, error)) return false;
  if (*header) return choice == HEADER_PRESENT || check_names(survey, form, *header, error);
  const Record *first = survey->sample.records;
  for (; first->is_comment || is_title(survey, first); first++) { // up to a number, at the latest
    if (!check_title(survey, form, choice, first, error)) return false;
    if (!first->is_comment) form->body.at = first->end;
  }
  if (choice == HEADER_ABSENT) return true;
  if (choice == HEADER_AUTO && !is_pandas_header(survey, first))
    return check_first_row(survey, form, first, error);
  *header = first;
  form->body.at = first->end;
  return is_usual(&survey->sample, first) || first->filled == survey->cells ||
         lacks_corner(survey, first) || refuse_misfit(survey, form, first, error);
}

// ---- The columns ----

static bool is_margin(const ColumnSurvey *survey, const Record *header, int cell) {
  if (header) {
    Bytes name = cell_at(header, cell).text;
    return name.size == 0 || bytes_start_with(name, "Unnamed: 0", 10);
  }
  for (int i = survey->first_values; i < survey->sample.count; i++)
    if (cell_at(&survey->sample.records[i], cell).text.size) return false;
  return survey->first_values < survey->sample.count;
}

static void name_columns(const ColumnSurvey *survey, const Record *header, Form *form) {
  int corner = header && lacks_corner(survey, header);
  form->margin = corner;
  while (!corner && form->margin < survey->cells - 1 && is_margin(survey, header, form->margin))
    form->margin++;
  form->width = survey->cells - form->margin;
  memmove(form->is_text, form->is_text + form->margin, (size_t)form->width * sizeof(bool));
  if (!header) return;
  form->names = heap_zeroed((size_t)form->width, sizeof *form->names);
  for (int i = 0; i < form->width; i++)
    form->names[i] = cell_string(cell_at(header, form->margin - corner + i));
}

// Without numbers to tell them apart, the first row is one of values if its cells come again.
static bool find_header_of_text(const ColumnSurvey *survey, HeaderChoice choice, Form *form,
                                const Record **header, Error *error) {
  const Sample *sample = &survey->sample;
  const Record *first = sample->records, *end = first + sample->count;
  while (!is_usual(sample, first)) first++;
  int repeated = 0;
  for (int cell = 0; cell < first->filled; cell++) {
    Bytes text = first->cells[cell].text;
    const Record *other = first + 1;
    while (other < end && !(is_usual(sample, other) && other->cells[cell].text.size == text.size &&
                            memcmp(other->cells[cell].text.data, text.data, text.size) == 0))
      other++;
    repeated += other < end && text.size;
    survey->is_text[cell] = true;
  }
  if (choice == HEADER_AUTO && repeated && 2 * repeated < first->filled)
    return FAIL(error,
                "%s: line %lld could name the columns or be a row" REMEDY
                "pass --header true or --header false",
                form->name, (long long)line_number(form->text, first->start));
  if (choice == HEADER_PRESENT || (choice == HEADER_AUTO && !repeated)) *header = first;
  form->body.at = *header ? first->end : first->start;
  return true;
}

static bool survey_table(ColumnSurvey *survey, HeaderChoice choice, Form *form, Error *error) {
  const Sample *sample = &survey->sample;
  form->body = sample->start;
  bool has_numbers = false;
  for (int i = 0; i < sample->count; i++) {
    const Record *record = &sample->records[i];
    if (!is_usual(sample, record)) continue;
    has_numbers |= record->numbers > 0;
    if (record->filled > survey->cells) survey->cells = record->filled;
  }
  if (!survey->cells) return FAIL(error, "%s has no rows", form->name);
  survey->is_text = form->is_text = heap_zeroed((size_t)survey->cells, sizeof(bool));
  find_text_columns(survey);
  while (survey->first_values < sample->count &&
         !is_values(survey, &sample->records[survey->first_values]))
    survey->first_values++;
  const Record *header = NULL;
  if (!(has_numbers ? find_header : find_header_of_text)(survey, choice, form, &header, error))
    return false;
  name_columns(survey, header, form);
  Cursor body = form->body;
  return next_row(&body) || FAIL(error, "%s has no rows below its header", form->name);
}

bool form_find(const Content *content, const DatasetOptions *options, Form *form, Error *error) {
  Bytes text = content->bytes;
  *form = (Form){.name = content->name, .text = text};
  ColumnSurvey survey = {0};
  bool done = sample_take(form->name, text, options->decimal, &survey.sample, error) &&
              survey_table(&survey, options->header, form, error);
  sample_free(&survey.sample);
  return done;
}

void form_free(Form *form) {
  for (int i = 0; form->names && i < form->width; i++) free(form->names[i]);
  free((void *)form->names);
  free(form->is_text);
}

ColumnText column_text(const Form *form, int column) {
  ColumnText result;
  if (form->names)
    snprintf(result.text, sizeof result.text, "%d (%.100s)", column + 1, form->names[column]);
  else
    snprintf(result.text, sizeof result.text, "%d", column + 1);
  return result;
}

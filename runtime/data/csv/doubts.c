#include "runtime/data/csv/doubts.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

bool refuse_two_headers(const Form *form, const Record *upper, const Record *lower, Error *error) {
  return FAIL(error,
              "%s: lines %" PRId64 " and %" PRId64 " could both name the columns" REMEDY
              "remove the one that does not",
              form->name, line_number(form->text, upper->start),
              line_number(form->text, lower->start));
}

bool refuse_misfit(const ColumnSurvey *survey, const Form *form, const Record *header,
                   Error *error) {
  return FAIL(error,
              "%s: line %" PRId64
              " could be the header, but it has %d cell%s where the rows have %d" REMEDY
              "split it as they are split, or pass --header false if it is a title%s",
              form->name, line_number(form->text, header->start), header->filled,
              header->filled == 1 ? "" : "s", survey->cells,
              form->body.delimiter == ',' && survey->cells == 2
                  ? ", or --decimal comma if each row is one number"
                  : "");
}

// A title has far too few words to name the columns, or is one cell above a blank line.
bool check_title(const ColumnSurvey *survey, const Form *form, HeaderChoice choice,
                 const Record *title, Error *error) {
  const Record *next = title + 1;
  if (title->is_comment && choice == HEADER_PRESENT)
    return next->is_comment || title->filled != survey->cells ||
           refuse_two_headers(form, title, next, error);
  int words = 0, numbers = 0;
  for (const unsigned char *at = title->start, *word = at; at <= title->end; at++) {
    if (at < title->end && !strchr(" \t,;|", *at)) continue;
    words += at > word;
    numbers += cell_kind((Cell){.text = {word, (size_t)(at - word)}}) == CELL_NUMBER;
    word = at + 1;
  }
  if (title->is_comment) // NumPy's savetxt writes a header with spaces above rows with commas
    return choice == HEADER_ABSENT || next->is_comment || survey->cells < 3 ||
           title->filled == survey->cells || words - 1 != survey->cells ||
           refuse_misfit(survey, form, title, error);
  if (numbers > 1 && numbers == words)
    return FAIL(error,
                "%s: line %" PRId64 " holds numbers, but is not split as the rows are" REMEDY
                "mend or remove it",
                form->name, line_number(form->text, title->start));
  bool is_set_off = line_number(form->text, next->start) > line_number(form->text, title->end) + 1;
  return choice == HEADER_ABSENT || 2 * words < survey->cells ||
         (title->filled == 1 && is_set_off && choice == HEADER_AUTO) ||
         refuse_misfit(survey, form, title, error);
}

static bool refuse_line(const Form *form, const Record *line, const char *doubt, Error *error) {
  return FAIL(
      error,
      "%s: line %" PRId64 " %s" REMEDY
      "pass --header true if it names the columns, or --header false if it is a row of values",
      form->name, line_number(form->text, line->start), doubt);
}

// Such as "-", "<0.1", "#DIV/0!" and "None".
static bool stands_for_number(Cell cell) {
  static const char *const WORDS[] = {"none", "nan", "inf", "infinity", "n.d.", "missing"};
  Bytes text = cell.text;
  if (cell_kind(cell) != CELL_TEXT || text.data[text.size - 1] == '!') return true;
  for (size_t i = 0; i < sizeof WORDS / sizeof *WORDS; i++)
    if (text.size == strlen(WORDS[i]) &&
        strncasecmp((const char *)text.data, WORDS[i], text.size) == 0)
      return true;
  return strchr("<>$-.*", text.data[0]) && strchr("0123456789-.*", text.data[text.size - 1]);
}

bool check_names(const ColumnSurvey *survey, const Form *form, const Record *header, Error *error) {
  for (int cell = 0; cell < header->filled; cell++)
    if (!survey->is_text[cell] && !stands_for_number(header->cells[cell])) return true;
  return header->is_comment || header->filled != survey->cells ||
         refuse_line(form, header, "has only what may stand for numbers", error);
}

// ---- Names that are numbers ----

// How a cell of the first row compares with those below it.
typedef struct {
  bool is_repeated_text;
  bool is_only_whole; // all the others are written with decimals
  bool is_far_out;    // of their range
} Standing;

static bool has_decimals(Bytes text) {
  return memchr(text.data, '.', text.size) || memchr(text.data, ',', text.size) ||
         memchr(text.data, 'e', text.size);
}

static Standing standing_of(const Sample *sample, const Record *first, int cell) {
  Bytes text = first->cells[cell].text;
  double own = cell_value(first->cells[cell]), least = INFINITY, most = -INFINITY;
  int numbers = 0, decimals = 0, repeats = 0;
  for (const Record *record = first + 1; record < sample->records + sample->count; record++) {
    if (!is_usual(sample, record)) continue;
    Bytes other = record->cells[cell].text;
    repeats += other.size == text.size && memcmp(other.data, text.data, text.size) == 0;
    double value = cell_value(record->cells[cell]);
    if (isnan(value)) continue;
    numbers++;
    decimals += has_decimals(other);
    least = fmin(least, value);
    most = fmax(most, value);
  }
  if (isnan(own)) return (Standing){.is_repeated_text = repeats && text.size};
  return (Standing){.is_only_whole = numbers && decimals == numbers && !has_decimals(text),
                    .is_far_out = numbers > 1 &&
                                  fmax(least - own, own - most) * numbers > 8 * (most - least)};
}

// Whether its numbers only rise or only fall, as wavelengths and years do.
static bool is_axis(const Record *record) {
  int rises = 0, falls = 0;
  double before = NAN;
  for (int cell = 0; cell < record->filled; cell++) {
    double value = cell_value(record->cells[cell]);
    rises += value > before;
    falls += value < before;
    if (!isnan(value)) before = value;
  }
  return record->numbers > 1 && (rises + 1 == record->numbers || falls + 1 == record->numbers);
}

// pandas calls the columns of an array 0, 1, 2 and so on, and named ones may follow.
static int counted_columns(const ColumnSurvey *survey, const Record *first) {
  if (!is_usual(&survey->sample, first) || first->filled != survey->cells) return 0;
  int corner = first->cells[0].text.size == 0, count = 0;
  for (char number[16]; corner + count < first->filled; count++) {
    snprintf(number, sizeof number, "%d", count);
    if (!bytes_are(first->cells[corner + count].text, number)) break;
  }
  return count == first->numbers ? count : 0;
}

bool is_pandas_header(const ColumnSurvey *survey, const Record *first) {
  int counted = counted_columns(survey, first);
  if (counted && first->cells[0].text.size == 0) return true;
  bool heads_decimals = false;
  for (int cell = 0; counted > 2 && cell < first->filled; cell++) {
    Standing standing = standing_of(&survey->sample, first, cell);
    if (standing.is_repeated_text) return false;
    heads_decimals |= standing.is_only_whole;
  }
  return heads_decimals || (counted > 1 && !fits_columns(survey, first));
}

// Why the first row may be a header, or NULL.
static const char *doubt_of(const ColumnSurvey *survey, const Record *first, Error *room) {
  const Sample *sample = &survey->sample;
  if (!is_usual(sample, first) || !first->numbers) return NULL; // it fails as a row
  for (int cell = 0; cell < first->filled; cell++) {
    Bytes text = first->cells[cell].text;
    if (survey->is_text[cell] || cell_kind(first->cells[cell]) != CELL_TEXT) continue;
    error_set(room, "has the text \"%.*s\" above a column of numbers",
              text.size < 60 ? (int)text.size : 60, (const char *)text.data);
    return room->message;
  }
  int apart = 0, rows = 0, axes = 0;
  for (int cell = 0; cell < first->filled; cell++) {
    Standing standing = standing_of(sample, first, cell);
    if (standing.is_repeated_text) return NULL;
    apart += standing.is_only_whole || standing.is_far_out;
  }
  for (const Record *record = first; record < sample->records + sample->count; record++) {
    rows += is_usual(sample, record);
    axes += is_axis(record);
  }
  if (rows > 1 && counted_columns(survey, first) >= (survey->cells > 1 ? 2 : 1))
    return "counts from 0, as the header that pandas gives an array does";
  // Six numbers are in order by chance in one row of 360.
  bool is_lone_axis = first->numbers >= 6 && rows > 2 && axes == 1;
  return is_axis(first) && (apart == first->numbers || is_lone_axis)
             ? "has numbers in order, unlike those below it, as wavelengths or years would be"
             : NULL;
}

bool check_first_row(const ColumnSurvey *survey, const Form *form, const Record *first,
                     Error *error) {
  const char *doubt = doubt_of(survey, first, error);
  return !doubt || refuse_line(form, first, doubt, error);
}

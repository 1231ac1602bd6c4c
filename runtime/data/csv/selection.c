#include "runtime/data/csv/selection.h"

#include "runtime/support/nearest.h"

#include <stdlib.h>

enum { NO_COLUMN = -1, AMBIGUOUS = -2, MOST_LISTED = 12 };

void selection_add(Selection *selection, int column) {
  HEAP_PUSH(selection->columns, selection->count, column);
}

static SelectionText list_text(const Form *form, const int *columns, int count) {
  SelectionText result = {"none"};
  size_t length = 0;
  for (int i = 0; i < count; i++) {
    char *out = result.text + length, number[24];
    if (count > MOST_LISTED && i == MOST_LISTED / 2) {
      length += (size_t)snprintf(out, sizeof result.text - length, ", (%d more)", count - i - 2);
      i = count - 3;
      continue;
    }
    int column = columns ? columns[i] : i;
    snprintf(number, sizeof number, "%s%d",
             i           ? ""
             : count > 1 ? "columns "
                         : "column ",
             column + 1);
    length += (size_t)snprintf(out, sizeof result.text - length, "%s%.48s", i ? ", " : "",
                               form->names ? form->names[column] : number);
  }
  return result;
}

SelectionText selection_text(const Form *form, const Selection *selection) {
  return list_text(form, selection->columns, selection->count);
}

void suggest_column(const Form *form, const char *name, Error *error) {
  Nearest nearest = {.word = name};
  for (int i = 0; form->names && i < form->width; i++) nearest_offer(&nearest, form->names[i]);
  if (nearest.name)
    error_add(error, REMEDY "did you mean \"%s\"?", nearest.name);
  else if (form->names)
    error_add(error, "; its %d columns are %s", form->width,
              list_text(form, NULL, form->width).text);
  else
    error_add(error, "; it has no header, and columns 1 to %d", form->width);
}

static int by_name(const Form *form, Bytes name) {
  int found = NO_COLUMN;
  for (int i = 0; form->names && i < form->width; i++)
    if (bytes_are(name, form->names[i])) found = found == NO_COLUMN ? i : AMBIGUOUS;
  return found;
}

static int by_number(const Form *form, Bytes digits) {
  int number = 0;
  for (size_t i = 0; i < digits.size; i++) {
    if (digits.data[i] < '0' || digits.data[i] > '9' || number > form->width) return NO_COLUMN;
    number = number * 10 + (digits.data[i] - '0');
  }
  return number >= 1 && number <= form->width ? number - 1 : NO_COLUMN;
}

static int find_column(const Form *form, Bytes text) {
  while (text.size && text.data[0] == ' ') text = bytes_from(text, 1);
  while (text.size && text.data[text.size - 1] == ' ') text.size--;
  if (text.size == 0) return NO_COLUMN;
  int named = by_name(form, text), numbered = by_number(form, text);
  if (named != NO_COLUMN) return numbered == NO_COLUMN || numbered == named ? named : AMBIGUOUS;
  if (text.data[0] == '#') return by_number(form, bytes_from(text, 1));
  return text.data[0] == '=' ? by_name(form, bytes_from(text, 1)) : numbered;
}

// Names may hold dashes, so every place is tried for the one between the two ends.
static void find_range(const Form *form, Bytes text, int *first, int *last) {
  *first = *last = find_column(form, text);
  for (size_t i = 1; i < text.size && (*first == NO_COLUMN || *last == NO_COLUMN); i++) {
    Bytes rest = bytes_from(text, i);
    size_t size = bytes_start_with(rest, "..", 2) ? 2 : rest.data[0] == '-' || rest.data[0] == ':';
    if (!size) continue;
    *first = find_column(form, (Bytes){text.data, i});
    *last = rest.size == size ? form->width - 1 : find_column(form, bytes_from(rest, size));
  }
}

static bool add_item(const Form *form, const char *flag, const char *item, Selection *selection,
                     Error *error) {
  int first = NO_COLUMN, last = NO_COLUMN;
  find_range(form, bytes_of(item), &first, &last);
  if (first == NO_COLUMN || last == NO_COLUMN) {
    error_set(error, "%s: %s has no column \"%s\"", flag, form->name, item);
    suggest_column(form, item, error);
    return false;
  }
  if (first == AMBIGUOUS || last == AMBIGUOUS)
    return FAIL(error,
                "%s: \"%s\" fits two columns of %s" REMEDY
                "write '#2' for the second column, and '=2' for the one named 2",
                flag, item, form->name);
  if (first > last) return FAIL(error, "%s: the range %s runs backwards", flag, item);
  for (int column = first; column <= last; column++) selection_add(selection, column);
  return true;
}

bool selection_parse(const Form *form, const char *flag, const char *text, Selection *selection,
                     Error *error) {
  if (find_column(form, bytes_of(text)) != NO_COLUMN) // one name, even with commas in it
    return add_item(form, flag, text, selection, error);
  AUTO_FREE char *items = heap_format("%s", text);
  for (char *rest = items; rest;)
    if (!add_item(form, flag, strsep(&rest, ","), selection, error)) return false;
  return true;
}

#include "runtime/data/csv/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum { ABSENT = -1, REPEATED = -2, MOST_SOUGHT = 100 };

// A JSON object serves as the index from names to places.
static void index_add(json_t *index, const char *name, int place) {
  json_object_set_new(index, name, json_integer(json_object_get(index, name) ? REPEATED : place));
}

static int index_find(const json_t *index, const char *name) {
  const json_t *place = json_object_get(index, name);
  return place ? (int)json_integer_value(place) : ABSENT;
}

typedef struct {
  char text[256];
} Folded;

static Folded folded(const char *name) {
  Folded result = {0};
  for (size_t i = 0; name[i] && i + 1 < sizeof result.text; i++)
    result.text[i] = (char)tolower((unsigned char)name[i]);
  return result;
}

static const char *name_at(const json_t *names, size_t index) {
  return json_string_value(json_array_get(names, index));
}

// ---- Columns ----

bool names_select(const Form *form, const json_t *names, const Selection *among,
                  Selection *selection, Error *error) {
  json_auto_t *index = json_object();
  for (int i = 0; i < (among ? among->count : form->width); i++) {
    int column = among ? among->columns[i] : i;
    index_add(index, form->names[column], column);
  }
  bool done = true;
  for (size_t i = 0; done && i < json_array_size(names); i++) {
    const char *name = name_at(names, i);
    int column = index_find(index, name);
    if (!name) name = "";
    if (column >= 0) selection_add(selection, column);
    done =
        column >= 0 || FAIL(error, "%s has %s \"%s\", which the model was trained with", form->name,
                            column == REPEATED ? "two columns named" : "no column", name);
    json_object_del(index, name); // no column serves twice
    if (column == ABSENT) suggest_column(form, name, error);
  }
  if (!done) selection->count = 0;
  return done;
}

static bool check_places(const Form *form, const json_t *names, const char *owner, const char *flag,
                         const Selection *selection, Error *error) {
  json_auto_t *index = json_object();
  for (size_t i = 0; i < json_array_size(names); i++)
    if (name_at(names, i)) index_add(index, folded(name_at(names, i)).text, (int)i);
  bool done = true;
  for (int i = 0; done && i < selection->count; i++) {
    int place = index_find(index, folded(form->names[selection->columns[i]]).text);
    done = place < 0 || place == i ||
           FAIL(error,
                "%s: column %s would take place %d, but %s that name in place %d" REMEDY
                "list the columns in their order with %s",
                form->name, column_text(form, selection->columns[i]).text, i + 1, owner, place + 1,
                flag);
  }
  return done;
}

bool names_arrange(const Form *form, const json_t *names, const char *owner, const char *flag,
                   Selection *selection, Error *error) {
  if (json_array_size(names) != (size_t)selection->count) return true;
  Selection named = {0};
  bool found = names_select(form, names, selection, &named, error);
  for (int i = 0; i < named.count; i++) selection->columns[i] = named.columns[i];
  free(named.columns);
  return found || !flag || check_places(form, names, owner, flag, selection, error);
}

// ---- A header that was not taken for one ----

static bool is_word_byte(unsigned char byte) {
  return isalnum(byte) || byte == '_' || byte == '.';
}

static bool mentions(Bytes text, const char *name) {
  size_t size = strlen(name);
  for (size_t at = 0; at + size <= text.size; at++)
    if (strncasecmp((const char *)text.data + at, name, size) == 0 &&
        (at == 0 || !is_word_byte(text.data[at - 1])) &&
        (at + size == text.size || !is_word_byte(text.data[at + size])))
      return true;
  return false;
}

bool names_check_unread(const Form *form, const json_t *names, Error *error) {
  if (form->names || form->width == 1 || json_array_size(names) == 0) return true;
  Cursor cursor = form->body;
  while (next_row(&cursor) && is_comment(&cursor)) skip_line(&cursor);
  skip_line(&cursor);
  Bytes top = {form->text.data, (size_t)(cursor.at - form->text.data)};
  for (size_t i = 0; i < json_array_size(names) && i < MOST_SOUGHT; i++)
    if (!name_at(names, i) || !mentions(top, name_at(names, i))) return true;
  return FAIL(
      error,
      "%s: its top lines name the model's columns, such as \"%s\", but not as a header does" REMEDY
      "split the names as the rows are split, pass --header true if they are, or pass --header "
      "false to take the columns in turn",
      form->name, name_at(names, 0));
}

// Categories: text or numbers, numbered in sorted order. The schema keeps each field's levels.
#include "runtime/data/fields/field.h"

#include "runtime/data/csv/number.h"
#include "runtime/support/json.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

// A longer number may be an identifier that no double holds.
static bool is_number(const char *text, double *value) {
  const unsigned char *start = (const unsigned char *)text, *end = start + strlen(text);
  return end - start <= 15 && number_scan(start, end, '.', value) == end && isfinite(*value);
}

// Without the ".0" that pandas gives whole numbers in a column with gaps. Any other spelling may be
// a code of its own, as 01 and 1.10 are.
static int plain_length(const char *text) {
  size_t sign = *text == '-', end = sign + strspn(text + sign, "0123456789");
  return (int)(end > sign && !strcmp(text + end, ".0") ? end : strlen(text));
}

static char *plain_spelling(const char *text) {
  return heap_format("%.*s", plain_length(text), text);
}

typedef struct {
  const char *text;
  int length;   // of its plain spelling
  double value; // 0 unless all are numbers
  int32_t met;  // how many others came before it in the rows
} Level;

static int by_value(const void *left, const void *right) {
  const Level *a = left, *b = right;
  if (a->value != b->value) return a->value < b->value ? -1 : 1;
  int order = memcmp(a->text, b->text, (size_t)(a->length < b->length ? a->length : b->length));
  return order ? order : a->length - b->length;
}

// Numbers the texts as they come. Returns how many there are, or -1 for more than `most`.
static int64_t intern_all(const Texts *texts, int64_t most, int32_t *codes, Level **levels) {
  json_auto_t *seen = json_object();
  int32_t count = 0;
  for (int64_t row = 0; row < texts->count; row++) {
    const char *text = texts_at(texts, row);
    const json_t *found = json_object_get(seen, text);
    codes[row] = !*text ? -1 : found ? (int32_t)json_integer_value(found) : count;
    if (codes[row] < count) continue;
    if (count == most || count == INT32_MAX) return -1;
    json_object_set_new_nocheck(seen, text, json_integer(count));
    Level level = {text, plain_length(text), .met = count};
    HEAP_PUSH(*levels, count, level);
  }
  return count;
}

json_t *levels_find(const Texts *texts, int64_t most, int32_t *codes) {
  AUTO_FREE Level *levels = NULL;
  int64_t count = intern_all(texts, most, codes, &levels);
  if (count <= 0 || !levels) return count ? NULL : json_array();
  bool are_numbers = true;
  for (int64_t i = 0; i < count; i++) are_numbers &= is_number(levels[i].text, &levels[i].value);
  for (int64_t i = 0; !are_numbers && i < count; i++) levels[i].value = 0;
  qsort(levels, (size_t)count, sizeof *levels, by_value);
  AUTO_FREE int32_t *ranks = heap_zeroed((size_t)count, sizeof *ranks);
  json_t *names = json_array();
  for (int64_t i = 0; i < count; i++) {
    AUTO_FREE char *name = plain_spelling(levels[i].text);
    if (i == 0 || by_value(&levels[i], &levels[i - 1]) != 0)
      json_array_append_new(names, json_text(name));
    ranks[levels[i].met] = (int32_t)json_array_size(names) - 1;
  }
  for (int64_t row = 0; row < texts->count; row++)
    if (codes[row] >= 0) codes[row] = ranks[codes[row]];
  return names;
}

// ---- A field's ----

typedef struct {
  const Fields *fields;
  Field *field;
  const SourceArray *array;
  Texts texts;
  int64_t limit;
  bool is_class; // an empty one is missing, and an unseen one an error
} Category;

static int64_t limit_of(const TfccColumn *row) {
  if (row->field.level_limit) return row->field.level_limit;
  if (tensor_size(&row->tensor) > 1) return tensor_size(&row->tensor); // one-hot
  return row->index_limit ? row->index_limit : 2;
}

static const char *level_at(const json_t *levels, int64_t index) {
  const char *name = json_string_value(json_array_get(levels, (size_t)index));
  return name ? name : "";
}

static void add_levels(Error *error, const json_t *levels) {
  enum { MOST_LISTED = 12 };
  for (int64_t i = 0; i < (int64_t)json_array_size(levels) && i <= MOST_LISTED; i++)
    error_add(error, i < MOST_LISTED ? "%s \"%.60s\"" : "%s ...%.0s", i ? "," : "",
              level_at(levels, i));
}

// One value as pandas, R and an array of numbers give it: True, TRUE and 1, or 1e+05 and 100000.
static char *common_spelling(const char *text) {
  double value = 0;
  if (!strcasecmp(text, "true") || !strcasecmp(text, "false"))
    return heap_format("%d", !strcasecmp(text, "true"));
  bool is_whole = strstr(text, "e+") && is_number(text, &value) && value == floor(value);
  return is_whole ? heap_format("%.0f", value) : plain_spelling(text);
}

// A level's own spelling wins over another's common one.
static json_t *index_of(const json_t *levels) {
  json_t *index = json_object();
  for (int64_t i = 0; i < (int64_t)json_array_size(levels); i++) {
    AUTO_FREE char *common = common_spelling(level_at(levels, i));
    if (!json_object_get(index, common)) json_object_set_new(index, common, json_integer(i));
    json_object_set_new(index, level_at(levels, i), json_integer(i));
  }
  return index;
}

static const json_t *look_up(const json_t *index, const char *text) {
  const json_t *found = json_object_get(index, text);
  AUTO_FREE char *common = common_spelling(text);
  return found ? found : json_object_get(index, common);
}

// Fine-tuning keeps the levels of an input. It numbers classes afresh for a new last layer, and if
// the weights know none of them.
static json_t *known_levels(const Category *category, const json_t *own) {
  const Fields *fields = category->fields;
  const TfccColumn *row = &category->field->row;
  json_t *levels = row->field.levels ? json_array() : NULL;
  for (const char *const *level = row->field.levels; level && *level; level++)
    json_array_append_new(levels, json_text(*level));
  if (levels) return levels;
  levels = json_object_get(
      json_object_get(json_object_get(fields->known, "fields"), row->tensor.name), "levels");
  if (!levels && category->is_class) levels = json_object_get(fields->known, "classes");
  if (!levels || !category->is_class || !fields->is_training) return json_incref(levels);
  json_auto_t *index = index_of(levels);
  bool shares_any = false;
  for (int64_t i = 0; i < (int64_t)json_array_size(own); i++)
    shares_any |= look_up(index, level_at(own, i)) != NULL;
  return shares_any && !fields->options->has_new_outputs ? json_incref(levels) : NULL;
}

static bool check_own_levels(const Category *category, const json_t *own, Error *error) {
  const Fields *fields = category->fields;
  const char *path = category->array->files->path, *name = category->field->row.tensor.name;
  int64_t count = (int64_t)json_array_size(own);
  if (count > category->limit) {
    error_set(error, "%s: %s has %" PRId64 " levels, but `%s` takes %" PRId64 ":", path,
              category->array->name, count, name, category->limit);
    add_levels(error, own);
    error_add(error, REMEDY "%s",
              category->field->row.field.level_limit ? "raise the number in category(...)"
                                                     : "give the model an output for each");
    return false;
  }
  return fields->is_training || fields->options->weights == WEIGHTS_NONE ||
         count == category->limit ||
         FAIL(error,
              "%s: %s has only %" PRId64 " of %" PRId64
              " levels, and the weights do not say which numbers they have" REMEDY
              "list all of them in the model file, as in category([\"a\", \"b\"])",
              path, category->array->name, count, category->limit);
}

static bool refuse_level(const Category *category, const json_t *levels, int64_t row,
                         Error *error) {
  const char *text = texts_at(&category->texts, row), *name = category->field->row.tensor.name;
  error_set(error, "%s: \"%.60s\" is not a %s of `%s`, which has",
            array_place(category->array, row).text, text, category->is_class ? "class" : "level",
            name);
  add_levels(error, levels);
  if (category->is_class && category->fields->is_training && category->fields->known)
    error_add(error,
              REMEDY "to train on other classes, leave out the last layer with --skip-weights");
  else if (category->is_class || category->field->row.field.levels)
    error_add(error, REMEDY "correct it, or remove the row");
  else
    error_add(error,
              REMEDY "correct it, or train with category(%" PRId64
                     "), which has room for levels that are unseen",
              category->limit + 1);
  return false;
}

static void note_unseen(const Fields *fields, const Field *field, int64_t rows,
                        const char *example) {
  if (rows && fields->options->notes)
    fprintf(fields->options->notes,
            "%s: %" PRId64 " of the rows have a level of %s that training never saw, such as "
            "\"%.60s\"; it reads as an empty cell\n",
            fields->source->name, rows, field->arrays.items[0]->name, example);
}

// `codes` go by the file's own levels.
static bool store_codes(const Category *category, const json_t *levels, const json_t *own,
                        const int32_t *codes, Stored *stored, Error *error) {
  int64_t other = (int64_t)json_array_size(levels),
          size = tensor_size(&category->field->row.tensor), unseen = 0, example = 0;
  bool has_room = !category->is_class && other < category->limit;
  json_auto_t *index = index_of(levels);
  AUTO_FREE int64_t *numbers =
      heap_zeroed(json_array_size(own), sizeof *numbers); // plus 2, or 0 until it is met
  memset(stored->content.owned.data, 0, stored->content.owned.size);
  for (int64_t row = 0; row < category->texts.count; row++) {
    int32_t code = codes[row];
    if (code >= 0 && !numbers[code]) {
      const json_t *found = look_up(index, texts_at(&category->texts, row));
      numbers[code] =
          found && json_integer_value(found) < category->limit ? json_integer_value(found) + 2 : 1;
    }
    int64_t number = code < 0 ? -1 : numbers[code] - 2;
    if (number < 0 && code >= 0 && !has_room) return refuse_level(category, levels, row, error);
    if (number < 0 && code >= 0 && unseen++ == 0) example = row;
    if (number < 0 && has_room) number = other;
    stored->gaps[row] = number < 0;
    if (number >= 0)
      element_store(stored->array.type, stored->content.owned.data,
                    size > 1 ? row * size + number : row, size > 1 ? 1 : (double)number);
  }
  note_unseen(category->fields, category->field, unseen, texts_at(&category->texts, example));
  return true;
}

static void record_levels(const Category *category, json_t *levels) {
  const Fields *fields = category->fields;
  json_object_set(
      json_object_get(json_object_get(fields->schema, "fields"), category->field->row.tensor.name),
      "levels", levels);
  if (!category->is_class || json_object_get(fields->schema, "classes")) return;
  json_object_set(fields->schema, "classes", levels);
  Error list = {0};
  add_levels(&list, levels);
  if (fields->options->notes)
    fprintf(fields->options->notes, "%s: classes%s\n", fields->source->name, list.message);
}

static bool number_levels(Category *category, Stored *stored, Error *error) {
  if (!array_read_texts(category->array, &category->fields->options->rows.missing_values,
                        &category->texts, error))
    return false;
  AUTO_FREE int32_t *codes = heap_zeroed((size_t)category->texts.count, sizeof *codes);
  json_auto_t *own = levels_find(&category->texts, INT32_MAX, codes);
  json_auto_t *levels = known_levels(category, own);
  if (!levels && !check_own_levels(category, own, error)) return false;
  category->field->has_own_levels = !levels;
  if (!levels) levels = json_incref(own);
  if (!store_codes(category, levels, own, codes, stored, error)) return false;
  if (category->fields->is_training) record_levels(category, levels);
  return true;
}

bool levels_read(const Fields *fields, Field *field, Stored *stored, Error *error) {
  Category category = {
      fields, field, field->arrays.items[0], .limit = limit_of(&field->row),
      .is_class = field->row.is_target &&
                  (!field->row.field.is_indirect || !strcmp(field->row.tensor.name, "target"))};
  bool done = number_levels(&category, stored, error);
  texts_free(&category.texts);
  return done;
}

// ---- After the split ----

void levels_keep_trained(const Fields *fields, const Field *field, const bool *is_trained,
                         const Stored *stored) {
  json_t *record =
             json_object_get(json_object_get(fields->schema, "fields"), field->row.tensor.name),
         *levels = json_object_get(record, "levels"), *kept = json_array();
  int64_t count = (int64_t)json_array_size(levels), unseen = 0, example = 0;
  AUTO_FREE int64_t *numbers = heap_zeroed((size_t)count + 1, sizeof *numbers); // plus 1, or 0
  NumberType type = stored->array.type;
  void *codes = stored->content.owned.data;
  for (int64_t row = 0; row < fields->rows; row++)
    if (is_trained[row]) numbers[(int64_t)element_load(type, codes, row)] = 1;
  for (int64_t i = 0; i < count; i++) {
    if (numbers[i]) json_array_append(kept, json_array_get(levels, (size_t)i));
    numbers[i] *= (int64_t)json_array_size(kept);
  }
  numbers[count] = (int64_t)json_array_size(kept) + 1;
  for (int64_t row = 0; row < fields->rows; row++) {
    int64_t code = (int64_t)element_load(type, codes, row);
    if (!numbers[code] && !(stored->gaps && stored->gaps[row]) && unseen++ == 0) example = code;
    element_store(type, codes, row, (double)(numbers[numbers[code] ? code : count] - 1));
  }
  note_unseen(fields, field, unseen, level_at(levels, example));
  json_object_set_new(record, "levels", kept);
}

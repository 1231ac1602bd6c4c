// Which arrays fill which column. The schema remembers it, under "fields":
//   {"mass": {"from": "3", "names": ["Body Mass (g)"], "columns": [3], "levels": [...]}, ...}
// with the "meanings" of a field's arrays, and for a table its "field_widths": [with the targets at
// its end, without them].
#include "runtime/data/fields/field.h"

#include "runtime/data/arrays/agreement.h"
#include "runtime/data/csv/choice.h"
#include "runtime/support/json.h"
#include "runtime/support/memory.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_TARGET_NAMES = 10000 };

bool columns_are_fields(const TfccColumn *columns, int count) {
  for (int i = 0; i < count; i++)
    if (columns[i].field.is_declared) return true;
  return false;
}

static bool is_lone(const Fields *fields, const TfccColumn *column) {
  if (column->is_target && strcmp(column->tensor.name, "target") == 0) return true;
  int alike = 0;
  for (int i = 0; i < fields->declared_columns; i++)
    alike += fields->options->columns[i].is_target == column->is_target;
  return alike == 1 && column->field.kind != FIELD_DATE;
}

// What the flags or the model file say that the column reads, or NULL.
static const char *spelling_of(const Fields *fields, const TfccColumn *column) {
  const char *flag = column->is_target ? fields->options->target : fields->options->features;
  return flag && is_lone(fields, column) ? flag : column->field.from;
}

// ---- As in training ----

static bool bind_by_places(const Fields *fields, Field *field, const json_t *known, Error *error) {
  const DataSource *source = fields->source;
  const json_t *widths = json_object_get(fields->known, "field_widths"),
               *columns = json_object_get(known, "columns");
  json_int_t whole = json_integer_value(json_array_get(widths, 0));
  if (source->count != whole && source->count != json_integer_value(json_array_get(widths, 1)))
    return FAIL(error,
                "%s has %d columns and the training table had %lld, and without a header in both "
                "their order is unknown" REMEDY
                "give it the same columns, which may be empty where they are not needed",
                source->name, source->count, whole);
  for (size_t i = 0; i < json_array_size(columns); i++) {
    json_int_t column = json_integer_value(json_array_get(columns, i));
    if (column < 1 || column > source->count)
      return FAIL(error, "%s has no column %lld for `%s`", source->name, column,
                  field->row.tensor.name);
    field_add_array(field, &source->arrays[column - 1]);
  }
  return true;
}

// Leaves the field without arrays where the schema does not decide.
static bool bind_as_known(const Fields *fields, Field *field, Error *error) {
  const DataSource *source = fields->source;
  const json_t *known =
      json_object_get(json_object_get(fields->known, "fields"), field->row.tensor.name);
  const json_t *names = json_object_get(known, "names");
  const char *spelling = spelling_of(fields, &field->row);
  if (!known || (spelling && strcmp(spelling, json_text_at(known, "from")) != 0)) return true;
  bool may_differ = fields->options->is_fine_tuning && fields->is_training;
  if (source->form && (!source->form->names || !names))
    return may_differ || !json_object_get(known, "columns") ||
           bind_by_places(fields, field, known, error);
  for (size_t i = 0; i < json_array_size(names); i++) {
    const char *name = json_string_value(json_array_get(names, i));
    SourceArray *array = name ? source_find(source, name) : NULL;
    if (array) {
      field_add_array(field, array);
      continue;
    }
    field->arrays.count = 0;
    if (may_differ || !source->form || !name) return true;
    error_set(error, "%s has no column \"%s\", which the model was trained with", source->name,
              name);
    suggest_column(source->form, name, error);
    return false;
  }
  return true;
}

// ---- By name ----

static bool bind_by_name(const Fields *fields, Field *field, Error *error) {
  const DataSource *source = fields->source;
  const char *name = field->row.tensor.name, *spelling = spelling_of(fields, &field->row);
  if (!source->form && source->count == 1 && spelling) {
    field_add_array(field, source->arrays); // a lone npy file has no name of its own
    return source->arrays->files->reader == &NPY_READER ||
           !strcmp(spelling, source->arrays->name) ||
           FAIL(error, "`%s`: %s has no array \"%s\"; it holds %s", name, source->name, spelling,
                source->arrays->name);
  }
  AUTO_FREE char *asker = heap_format("`%s`", name);
  if (spelling) return source_select(source, asker, spelling, &field->arrays, error);
  if (!source_find(source, name)) return true;
  if (!source->form) field_add_array(field, source_find(source, name));
  return !source->form || source_select(source, asker, name, &field->arrays, error);
}

static bool *find_taken(const Fields *fields) {
  const DataSource *source = fields->source;
  bool *taken = heap_zeroed((size_t)source->count, sizeof *taken);
  for (const Field *field = fields->items; field < fields->items + fields->options->column_count;
       field++)
    for (int k = 0; k < field->arrays.count; k++)
      taken[field->arrays.items[k] - source->arrays] = true;
  const char *aside[] = {fields->options->rows.time, fields->options->rows.groups};
  for (int i = 0; i < 2; i++)
    if (aside[i] && source_find(source, aside[i]))
      taken[source_find(source, aside[i]) - source->arrays] = true;
  return taken;
}

// A list's files come in the order of the columns, and a lone input or target has its usual names.
static void bind_by_custom(const Fields *fields, Field *field) {
  static const char *const NAMES[2][5] = {{"x", "X", "image", "images", "features"},
                                          {"y", "Y", "label", "labels", "target"}};
  const DataSource *source = fields->source;
  AUTO_FREE bool *taken = find_taken(fields);
  for (int i = 0;
       (source->is_list || source->count == 1) && i < source->count && !field->arrays.count; i++)
    if (!taken[i] && !source->arrays[i].is_aside) field_add_array(field, &source->arrays[i]);
  for (int i = 0; is_lone(fields, &field->row) && i < 5 && !field->arrays.count; i++) {
    SourceArray *array = source_find(source, NAMES[field->row.is_target][i]);
    if (array && !taken[array - source->arrays]) field_add_array(field, array);
  }
}

static int64_t columns_needed(const TfccColumn *column) {
  TfccColumn row = column_of_row(column);
  return column->field.kind == FIELD_NUMBERS ? tensor_size(&row.tensor) : 1;
}

// Fields that name no column take those that are left, in turn, if they fit exactly. With a header
// that goes for one input at most, since a misspelt name must not pass.
static void bind_leftovers(const Fields *fields) {
  const DataSource *source = fields->source;
  AUTO_FREE bool *taken = find_taken(fields);
  int64_t spare = 0, needed[2] = {0}, inputs = 0;
  for (int i = 0; i < source->count; i++) spare += !taken[i];
  for (int i = 0; i < fields->declared_columns; i++) {
    const TfccColumn *column = &fields->options->columns[i];
    bool is_read = i < fields->options->column_count;
    if (is_read ? fields->items[i].arrays.count : column->field.from != NULL) continue;
    needed[column->is_target] += columns_needed(column);
    inputs += column->is_target ? 0 : columns_needed(column) > 1 ? 1 : 2;
  }
  bool fits =
      spare == needed[0] + needed[1] || (fields->options->without_targets && spare == needed[0]);
  if (!fits || (source->form->names && inputs > 1)) return;
  int next = 0;
  for (Field *field = fields->items; field < fields->items + fields->options->column_count; field++)
    for (int64_t left = field->arrays.count ? 0 : columns_needed(&field->row); left > 0; next++)
      if (!taken[next]) {
        field_add_array(field, &source->arrays[next]);
        left--;
      }
}

static bool refuse_unbound(const Fields *fields, const Field *field, Error *error) {
  const DataSource *source = fields->source;
  const char *name = field->row.tensor.name;
  AUTO_FREE char *asker = heap_format("`%s`", name);
  ArrayList list = {0};
  source_select(source, asker, name, &list, error);
  free((void *)list.items);
  error_add(error, "\nSay what it reads with `from \"NAME\"` in the model file%s",
            !is_lone(fields, &field->row) ? ""
            : field->row.is_target        ? ", or with --target"
                                          : ", or with --features");
  return false;
}

static bool check_flags(const Fields *fields, Error *error) {
  bool has_lone[2] = {false, fields->options->without_targets};
  for (int i = 0; i < fields->options->column_count; i++)
    has_lone[fields->items[i].row.is_target] |= is_lone(fields, &fields->items[i].row);
  return ((!fields->options->features || has_lone[0]) &&
          (!fields->options->target || has_lone[1])) ||
         FAIL(error,
              "--features and --target each fill one column of the model, which has not just "
              "one" REMEDY "say what each reads with `from \"NAME\"` in the model file");
}

static bool bind_named(const Fields *fields, Error *error) {
  Field *end = fields->items + fields->options->column_count;
  if (!check_flags(fields, error)) return false;
  for (Field *field = fields->items; field < end; field++)
    if ((!field->arrays.count && !bind_as_known(fields, field, error)) ||
        (!field->arrays.count && !bind_by_name(fields, field, error)))
      return false;
  if (fields->source->form) bind_leftovers(fields);
  for (Field *field = fields->items; field < end; field++) {
    if (!field->arrays.count && !fields->source->form) bind_by_custom(fields, field);
    if (!field->arrays.count) return refuse_unbound(fields, field, error);
  }
  return true;
}

// Of the arrays that were given as the targets, or NULL.
static json_t *given_target_names(const Fields *fields, int first) {
  json_auto_t *names = json_array();
  for (int i = first; i < fields->options->column_count; i++)
    for (int k = 0; k < fields->items[i].arrays.count; k++) {
      const FileArray *part = first_part(fields->items[i].arrays.items[k]);
      if (part->is_unnamed) return NULL;
      json_array_append_new(names, json_text(part->name));
    }
  return json_incref(names);
}

// Plain inputs take the columns of several tables as they take those of one.
static bool bind_by_choice(const Fields *fields, Error *error) {
  const DataSource *source = fields->source;
  DatasetOptions own = *fields->options, *options = &own;
  while (own.column_count && fields->items[own.column_count - 1].arrays.count) own.column_count--;
  bool has_targets_apart = own.column_count < fields->options->column_count;
  own.without_targets |= has_targets_apart;
  int declared = has_targets_apart ? own.column_count : fields->declared_columns;
  AUTO(choice_free) Choice choice = {0};
  if (!choice_make(source->form, options, declared, fields->known, &choice, error)) return false;
  if (options->notes) choice_print(source->form, &choice, options->notes);
  const int *next[] = {choice.features.columns, choice.target.columns};
  for (Field *field = fields->items; field < fields->items + options->column_count; field++) {
    bool is_labels = field->row.is_target && choice.has_labels;
    if (is_labels) field->kind = FIELD_CATEGORY;
    for (int64_t left = is_labels ? 1 : tensor_size(&field->row.tensor); left > 0; left--)
      field_add_array(field, &source->arrays[*next[field->row.is_target]++]);
  }
  if (fields->is_training)
    json_object_update_new(fields->schema,
                           choice_schema(source->form, &choice, options, fields->known));
  if (fields->is_training && has_targets_apart)
    json_object_set_new(fields->schema, "target",
                        json_pack("{so*}", "names", given_target_names(fields, own.column_count)));
  return true;
}

// ---- Against the model ----

static void adopt_kind(const Fields *fields, Field *field) {
  const FileArray *part = first_part(field->arrays.items[0]);
  if (field->kind != FIELD_NUMBERS || field->arrays.count > 1) return;
  const json_t *known =
      json_object_get(json_object_get(fields->known, "fields"), field->row.tensor.name);
  bool takes_classes =
      field->row.is_target && !field->row.field.is_indirect &&
      (!field->row.field.is_declared || field->row.index_limit || field->row.is_probability);
  if (part->holding == HOLDS_PICTURES) field->kind = FIELD_PICTURE;
  if (takes_classes && (part->holding == HOLDS_TEXT ||
                        (json_object_get(known, "levels") && !fields->options->is_fine_tuning)))
    field->kind = FIELD_CATEGORY;
}

static void want_arrays(const Fields *fields, Field *field) {
  adopt_kind(fields, field);
  for (int k = 0; k < field->arrays.count; k++) {
    SourceArray *array = field->arrays.items[k];
    array->is_fixed = is_fixed(&field->row) && (!array->wanted || array->is_fixed);
    array->wanted |= field->kind == FIELD_NUMBERS ? WANT_NUMBERS : WANT_TEXT;
  }
}

static bool check_numbers(const Field *field, Error *error) {
  const SourceArray *first = field->arrays.items[0];
  Array form = array_form(first);
  for (int k = 0; k < field->arrays.count; k++) {
    const SourceArray *array = field->arrays.items[k];
    Array other = array_form(array);
    if (!array->files->form && first_part(array)->holding != HOLDS_NUMBERS)
      return FAIL(error,
                  "%s: %s holds text, but `%s` takes numbers" REMEDY
                  "declare it as a category or a date",
                  array->files->path, array->name, field->row.tensor.name);
    if (other.rank != form.rank ||
        memcmp(other.shape, form.shape, (size_t)form.rank * sizeof *form.shape) != 0)
      return FAIL(error,
                  "%s: %s and %s have different shapes" REMEDY "give each a field of its own",
                  array->files->path, first->name, array->name);
  }
  if (form.rank > ARRAY_MAX_RANK - 2)
    return FAIL(error, "%s: %s has too many axes", first->files->path, first->name);
  Stored stored = field_stored(field, 0, 1);
  AUTO_FREE void *context = stored.context;
  if (is_fixed(&field->row)) {
    memmove(form.shape + 1, form.shape, (size_t)form.rank++ * sizeof *form.shape);
    form.shape[0] = 1;
  }
  if (field->arrays.count > 1) form.shape[form.rank++] = field->arrays.count;
  stored.array = form;
  return stored_check_shape(&stored, &field->row, error);
}

static bool check_field(Fields *fields, const Field *field, Error *error) {
  const SourceArray *array = field->arrays.items[0];
  const char *name = field->row.tensor.name;
  if (field->kind == FIELD_NUMBERS && !check_numbers(field, error)) return false;
  if (field->arrays.count > 1 && (field->kind == FIELD_CATEGORY || field->kind == FIELD_PICTURE))
    return FAIL(error, "`%s` takes one column or array, but is given %d", name,
                field->arrays.count);
  if (field->kind == FIELD_PICTURE && !array->files->form &&
      first_part(array)->holding == HOLDS_NUMBERS)
    return FAIL(error,
                "%s: %s holds numbers, not the files of pictures" REMEDY "declare `%s` as u8[...]",
                array->files->path, array->name, name);
  if (field->kind == FIELD_PICTURE && field->row.tensor.rank != 2 && field->row.tensor.rank != 3)
    return FAIL(error,
                "%s holds pictures, but `%s` has no height and width" REMEDY
                "declare it as picture(height, width, channels)",
                fields->source->name, name);
  for (int k = 0; k < field->arrays.count && !is_fixed(&field->row); k++) {
    int64_t rows = array_rows(field->arrays.items[k]);
    if (rows == 0) return FAIL(error, "%s: %s has no rows", array->files->path, array->name);
    if (fields->rows && rows != fields->rows)
      return FAIL(error, "%s: %s has %" PRId64 " rows, but the arrays before it have %" PRId64,
                  fields->source->name, array->name, rows, fields->rows);
    fields->rows = rows;
  }
  return true;
}

// Fine-tuning may change what the values mean.
static bool check_meanings(const Fields *fields, const Field *field, bool has_windows,
                           Error *error) {
  const json_t *meanings = json_object_get(
      json_object_get(json_object_get(fields->known, "fields"), field->row.tensor.name),
      "meanings");
  for (int k = 0; k < field->arrays.count; k++)
    if (!array_check_rows(field->arrays.items[k], has_windows, fields->options->rows.time, error) ||
        (!fields->is_training &&
         !array_check_meaning(field->arrays.items[k], json_array_get(meanings, (size_t)k), error)))
      return false;
  return true;
}

static bool check_fields(Fields *fields, Error *error) {
  const DatasetOptions *options = fields->options;
  TimeColumn time = {.name = options->rows.time};
  bool has_windows = false, done = true;
  for (const TfccColumn *column = options->columns;
       column < options->columns + fields->declared_columns; column++) {
    has_windows |= column->field.window == WINDOW_PAST || column->field.window == WINDOW_FUTURE;
    if (column->field.kind == FIELD_DATE && (!time.name || !strcmp(time.name, column->tensor.name)))
      time = (TimeColumn){column->field.from ? column->field.from : column->tensor.name,
                          column->field.format};
  }
  ArrayList all = {0};
  for (const Field *field = fields->items; done && field < fields->items + options->column_count;
       field++) {
    done = check_meanings(fields, field, has_windows, error) && check_field(fields, field, error);
    for (int k = 0; k < field->arrays.count; k++)
      HEAP_PUSH(all.items, all.count, field->arrays.items[k]);
  }
  done = done && arrays_check_alignment(fields->source, all, time, error);
  free((void *)all.items);
  return done;
}

static bool are_twins(const Field *a, const Field *b) {
  return a->kind == b->kind && a->kind != FIELD_CATEGORY && a->kind != FIELD_DATE &&
         a->row.tensor.type == b->row.tensor.type && a->row.tensor.rank == b->row.tensor.rank &&
         is_fixed(&a->row) == is_fixed(&b->row) && a->row.field.resizing == b->row.field.resizing &&
         !memcmp(a->row.tensor.shape, b->row.tensor.shape,
                 (size_t)a->row.tensor.rank * sizeof(int64_t)) &&
         a->arrays.count == b->arrays.count &&
         !memcmp((const void *)a->arrays.items, (const void *)b->arrays.items,
                 (size_t)a->arrays.count * sizeof *a->arrays.items);
}

static void weigh(Fields *fields) {
  Field *end = fields->items + fields->options->column_count;
  for (Field *field = fields->items; field < end; field++) {
    for (const Field *earlier = fields->items; !field->twin && earlier < field; earlier++)
      if (are_twins(earlier, field)) field->twin = earlier;
    if (!field->twin && !is_fixed(&field->row))
      fields->bytes += (double)fields->rows * (double)tensor_bytes(&field->row.tensor);
  }
  int sharers = fields->options->memory_sharers ? fields->options->memory_sharers : 1;
  fields->is_large = fields->source->is_joined && fields->bytes > LARGE_SOURCE_BYTES;
  bool must_stream = fields->is_large && fields->bytes * sharers > (double)memory_allowed() / 3;
  for (Field *field = fields->items; field < end; field++) {
    field->is_streamed = must_stream && may_be_streamed(field);
    fields->is_streamed |= field->is_streamed;
  }
}

// ---- The schema ----

// One for each value of the column, unless its rows are fields.
static bool add_target_names(const Field *field, const TfccColumn *column, json_t *names) {
  int64_t size = tensor_size(&column->tensor), count = field->arrays.count;
  if (field->kind == FIELD_CATEGORY) size = 1;
  if (size > MOST_TARGET_NAMES ||
      (field->kind != FIELD_CATEGORY && tensor_size(&field->row.tensor) != count))
    return false;
  for (int64_t i = 0; i < size; i++) {
    const char *name = field->arrays.items[i % count]->name;
    AUTO_FREE char *numbered = heap_format("%s_%" PRId64, name, i / count + 1);
    json_array_append_new(names, json_text(size > count ? numbered : name));
  }
  return true;
}

// NULL if none of the arrays has one.
static json_t *meanings_of(const Field *field) {
  json_auto_t *meanings = json_array();
  bool has_any = false;
  for (int k = 0; k < field->arrays.count; k++) {
    json_t *meaning = array_meaning(field->arrays.items[k]);
    has_any |= meaning != NULL;
    json_array_append_new(meanings, meaning ? meaning : json_null());
  }
  return has_any ? json_incref(meanings) : NULL;
}

static void record_binding(const Fields *fields) {
  const DataSource *source = fields->source;
  bool has_names = !source->form || source->form->names, are_named = has_names && !source->is_list;
  json_t *all = json_object();
  json_auto_t *target = json_pack("{s[]}", "names");
  int last_input = 0, last_target = 0;
  for (int i = 0; i < fields->options->column_count; i++) {
    const Field *field = &fields->items[i];
    bool is_unnamed = first_part(field->arrays.items[0])->is_unnamed;
    json_t *names = has_names && !is_unnamed ? json_array() : NULL,
           *columns = source->form && !is_unnamed ? json_array() : NULL;
    for (int k = 0; k < field->arrays.count; k++) {
      int column = (int)(field->arrays.items[k] - source->arrays) + 1,
          *last = field->row.is_target ? &last_target : &last_input;
      json_array_append_new(names, json_text(field->arrays.items[k]->name));
      json_array_append_new(columns, json_integer(column));
      if (column > *last) *last = column;
    }
    json_object_set_new(all, field->row.tensor.name,
                        json_pack("{ss* so* so* so*}", "from", spelling_of(fields, &field->row),
                                  "names", names, "columns", columns, "meanings",
                                  meanings_of(field)));
    if (!field->row.is_target || field->row.field.is_indirect) continue;
    are_named =
        are_named && !is_unnamed &&
        add_target_names(field, &fields->options->columns[i], json_object_get(target, "names"));
    if (field->arrays.count == 1 && !json_object_get(target, "units"))
      json_object_set(target, "units",
                      json_object_get(first_part(field->arrays.items[0])->attributes, "units"));
  }
  json_object_set_new(fields->schema, "fields", all);
  if (!are_named) json_object_del(target, "names");
  json_object_set(fields->schema, "target", target);
  bool ends_in_target = last_target == source->count && last_input < last_target;
  if (source->form)
    json_object_set_new(
        fields->schema, "field_widths",
        json_pack("[ii]", source->count, ends_in_target ? last_input : source->count));
}

bool fields_bind(Fields *fields, Error *error) {
  const DatasetOptions *options = fields->options;
  Field *end = (fields->items = heap_zeroed((size_t)options->column_count, sizeof(Field))) +
               options->column_count;
  for (int i = 0; i < options->column_count; i++)
    fields->items[i] =
        (Field){column_of_row(&options->columns[i]), .kind = options->columns[i].field.kind};
  bool is_by_choice =
      fields->source->form && !columns_are_fields(options->columns, fields->declared_columns);
  if (!fields_bind_given(fields, error) ||
      !(is_by_choice ? bind_by_choice : bind_named)(fields, error))
    return false;
  // Text shows only once an array is described, and is then wanted as what it is.
  for (int pass = 0; pass < 2; pass++) {
    for (Field *field = fields->items; field < end; field++) want_arrays(fields, field);
    if (!source_prepare(fields->source, error)) return false;
  }
  if (!check_fields(fields, error)) return false;
  if (!fields->rows)
    return FAIL(error, "all fields are fixed, so nothing counts the rows of %s",
                fields->source->name);
  weigh(fields);
  if (fields->is_training && !is_by_choice) record_binding(fields);
  return true;
}

void fields_close(Fields *fields) {
  for (int i = 0; fields->items && i < fields->options->column_count; i++) {
    free((void *)fields->items[i].arrays.items);
    pictures_close(fields->items[i].pictures);
  }
  free(fields->items);
  fields->items = NULL;
}

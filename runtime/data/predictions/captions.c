#include "runtime/data/predictions/captions.h"

#include "runtime/support/json.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>

static void caption_free(Caption *caption) {
  free(caption->name);
  texts_free(&caption->texts);
  buffer_free(&caption->storage);
}

void captions_free(Captions *captions) {
  for (int i = 0; i < captions->kept_count; i++) caption_free(&captions->kept[i]);
  free(captions->kept);
  caption_free(&captions->own_time);
  caption_free(&captions->forecast_times);
  texts_free(&captions->stems);
  json_decref(captions->axes);
}

static int64_t own_row(const Examples *examples, const Rows *rows, int64_t example) {
  return source_row(examples, rows_place(rows, example) + examples->before);
}

// `form` has the shape of all rows. Returns where the values go, or NULL.
static double *make_room(Caption *caption, Array form, const Rows *rows, Error *error) {
  form.shape[0] = rows->count;
  if (!buffer_allocate_or_spill(&caption->storage, (size_t)array_size(&form) * sizeof(double),
                                caption->name, error))
    return NULL;
  caption->numbers = array_dense(caption->storage.data, NUMBER_F64, form.rank, form.shape);
  return (double *)caption->storage.data;
}

static void judge_numbers(Caption *caption) {
  const double *values = (const double *)caption->numbers.data;
  for (int64_t i = 0; i < array_size(&caption->numbers); i++) {
    caption->is_whole &= values[i] == floor(values[i]) && fabs(values[i]) < 0x1p53;
    caption->shows_clock |= caption->are_dates && fabs(fmod(values[i], DAY_SECONDS)) > 0;
  }
}

static bool take_numbers(Caption *caption, const Array *all, const Examples *examples,
                         const Rows *rows, Error *error) {
  double *values = make_room(caption, *all, rows, error);
  int64_t width = caption_width(caption);
  for (int64_t i = 0; values && i < rows->count; i++)
    array_read(all, own_row(examples, rows, i) * width, width, values + i * width);
  if (values) judge_numbers(caption);
  return values != NULL;
}

// ---- --keep ----

// Only as text are 007 and a long identifier what they were.
static bool is_only_text(const Caption *caption) {
  const double *values = (const double *)caption->numbers.data;
  for (int64_t i = 0; i < caption->texts.count; i++) {
    const char *text = texts_at(&caption->texts, i);
    if (fabs(values[i]) >= 0x1p53 || (text[0] == '0' && text[1] >= '0' && text[1] <= '9'))
      return true;
  }
  return false;
}

static bool keep_array(Caption *caption, const SourceArray *array, const Examples *examples,
                       const Rows *rows, Error *error) {
  const FileArray *part = first_part(array);
  Array all = array_form(array);
  bool is_table = array->files->form != NULL, is_text = is_table || part->holding != HOLDS_NUMBERS;
  if (all.rank == 0 || all.shape[0] != examples->row_count)
    return FAIL(error, "--keep: %s has the shape %s, and so no value for each row", array->name,
                tuple_text(all.rank, all.shape).text);
  for (int64_t i = 0; is_text && i < rows->count; i++)
    texts_add(&caption->texts, bytes_of(array_text_at(array, own_row(examples, rows, i))), false);
  if (is_text && !is_table) return true;
  AUTO(buffer_free) HostBuffer values = {0};
  if (!array_read_all(array, true, NULL, &values, error)) return false;
  caption->are_dates = part->time.unit > 0;
  caption->calendar = part->time.calendar;
  caption->is_whole = is_table || !is_real(all.type);
  bool is_single = all.type == NUMBER_F32;
  all = array_dense(values.data, NUMBER_F64, all.rank, all.shape);
  if (!take_numbers(caption, &all, examples, rows, error)) return false;
  caption->digits = decimal_digits(is_single ? NUMBER_F32 : NUMBER_F64);
  if (is_only_text(caption)) caption->numbers.data = NULL;
  for (int64_t i = 0;
       !is_real(part->form.type) && !caption->are_dates && i < array_size(&caption->numbers); i++)
    if (fabs(((const double *)caption->storage.data)[i]) >= 0x1p53)
      return FAIL(error,
                  "--keep: %s has numbers that are too large to keep all their digits" REMEDY
                  "save it as text",
                  array->name);
  return true;
}

static Caption *add_kept(Captions *captions, const char *name) {
  HEAP_PUSH(captions->kept, captions->kept_count, (Caption){.name = heap_format("%s", name)});
  return &captions->kept[captions->kept_count - 1];
}

static bool keep_arrays(Captions *captions, const Examples *examples, DataSource *source,
                        const Rows *rows, Error *error) {
  ArrayList list = {0};
  bool done = source_select(source, "--keep", examples->options->keep, &list, error);
  for (int i = 0; done && i < list.count; i++)
    list.items[i]->wanted |= WANT_TEXT | WANT_ANY_NUMBERS;
  done = done && source_prepare(source, error);
  for (int i = 0; done && i < list.count; i++)
    done =
        keep_array(add_kept(captions, list.items[i]->name), list.items[i], examples, rows, error);
  free((void *)list.items);
  return done;
}

// Examples that were made up have only their columns.
static bool keep_columns(Captions *captions, const Examples *examples, const Rows *rows,
                         Error *error) {
  const DatasetOptions *options = examples->options;
  AUTO_FREE char *names = heap_format("%s", options->keep);
  for (char *rest = names; rest;) {
    const char *name = strsep(&rest, ",");
    int i = 0;
    while (i < examples->declared_columns && strcmp(options->columns[i].tensor.name, name) != 0)
      i++;
    if (i == examples->declared_columns)
      return FAIL(error, "--keep: the model has no input or target `%s`", name);
    Caption *caption = add_kept(captions, name);
    caption->is_whole = !is_real(examples->stored[i].array.type);
    caption->digits = decimal_digits(examples->stored[i].array.type);
    if (!take_numbers(caption, &examples->stored[i].array, examples, rows, error)) return false;
  }
  return true;
}

double *captions_add_counter(Captions *captions, const char *name, const Rows *rows, Error *error) {
  Caption *caption = add_kept(captions, name);
  caption->is_whole = true;
  return make_room(caption, (Array){.rank = 1}, rows, error);
}

bool captions_number_rows(Captions *captions, const Examples *examples, const Rows *rows,
                          Error *error) {
  double *numbers = captions_add_counter(captions, "row", rows, error);
  for (int64_t i = 0; numbers && i < rows->count; i++)
    numbers[i] = (double)own_row(examples, rows, i) + 1;
  return numbers != NULL;
}

// ---- Times, names and the grid ----

// Of `steps` rows, from `first` after the example's own.
static bool take_times(Caption *caption, const Examples *examples, const Rows *rows, int64_t first,
                       int64_t steps, Error *error) {
  const SourceArray *array = examples->time_array;
  bool has_name = !array->files->form || array->files->form->names;
  *caption = (Caption){heap_format("%s", has_name ? array->name : "time"),
                       .is_whole = true,
                       .are_dates = examples->times.are_dates,
                       .calendar = examples->times.calendar,
                       .shows_zone = examples->times.zone != ZONE_NONE,
                       .digits = 15};
  double *values =
      make_room(caption, (Array){.rank = steps > 1 ? 2 : 1, .shape = {0, steps}}, rows, error);
  for (int64_t i = 0; values && i < rows->count * steps; i++)
    values[i] = examples_time_after(examples, rows_place(rows, i / steps) + examples->before,
                                    first + i % steps);
  if (values) judge_numbers(caption);
  return values != NULL;
}

static void take_stems(Captions *captions, const Examples *examples, const Field *field,
                       const Rows *rows) {
  const SourceArray *array = field->arrays.items[0];
  const Texts *names =
      first_part(array)->holding == HOLDS_PICTURES ? &array->files->arrays[1].texts : NULL;
  for (int64_t i = 0; i < rows->count; i++) {
    int64_t row = own_row(examples, rows, i);
    const char *name = names ? texts_at(names, row) : basename(array_text_at(array, row));
    texts_add(&captions->stems,
              (Bytes){(const unsigned char *)name, (size_t)picture_stem_length(name)}, false);
  }
}

static bool take_axis(json_t *axes, DataSource *source, const char *name, int64_t length,
                      Error *error) {
  json_t *axis = json_pack("{ss sI}", "name", name, "length", (json_int_t)length);
  json_array_append_new(axes, axis);
  SourceArray *scale = source_find(source, name);
  if (!scale) return true;
  scale->is_fixed = !scale->wanted || scale->is_fixed;
  scale->wanted |= WANT_NUMBERS;
  AUTO(buffer_free) HostBuffer values = {0};
  if (!source_prepare(source, error)) return false;
  const FileArray *part = first_part(scale);
  if (part->holding != HOLDS_NUMBERS || array_size(&part->form) != length) return true;
  if (!array_read_all(scale, false, NULL, &values, error)) return false;
  json_t *list = json_array();
  for (int64_t i = 0; i < length; i++)
    json_array_append_new(list, json_real_in(NUMBER_F64, ((const double *)values.data)[i]));
  json_object_set_new(axis, "values", list);
  json_object_set_new(axis, "type",
                      json_integer(part->conventions && part->conventions->is_packed
                                       ? NUMBER_F64
                                       : part->form.type));
  json_object_set(axis, "attributes", part->attributes);
  return true;
}

// That of the target, if the source has it, or else that of the widest input.
static bool take_grid(Captions *captions, const Examples *examples, DataSource *source,
                      const Fields *fields, Error *error) {
  const SourceArray *array = fields_widest_array(fields);
  for (int i = examples->declared_columns - 1; i >= examples->options->column_count; i--) {
    const TfccColumn *column = &examples->options->columns[i];
    SourceArray *own =
        source_find(source, column->field.from ? column->field.from : column->tensor.name);
    if (!own || source->form || column->field.kind != FIELD_NUMBERS || is_fixed(column)) continue;
    own->is_fixed = !own->wanted || own->is_fixed;
    own->wanted |= WANT_NUMBERS;
    array = own;
  }
  if (!source_prepare(source, error)) return false;
  captions->axes = json_array();
  const Array *form = &first_part(array)->form;
  for (int axis = 1; axis < form->rank; axis++)
    if (*array_axis(array, axis) &&
        !take_axis(captions->axes, source, array_axis(array, axis), form->shape[axis], error))
      return false;
  return true;
}

bool captions_gather(Captions *captions, const Examples *examples, DataSource *source,
                     const Fields *fields, const Rows *rows, Error *error) {
  const DatasetOptions *options = examples->options;
  if (options->keep && !(source ? keep_arrays(captions, examples, source, rows, error)
                                : keep_columns(captions, examples, rows, error)))
    return false;
  if (examples->time_array && !take_times(&captions->own_time, examples, rows, 0, 1, error))
    return false;
  if (examples->time_array && examples->horizon &&
      !take_times(&captions->forecast_times, examples, rows, 1, examples->horizon, error))
    return false;
  for (int i = 0; fields->items && i < options->column_count && !captions->stems.count; i++)
    if (fields->items[i].kind == FIELD_PICTURE)
      take_stems(captions, examples, &fields->items[i], rows);
  return !fields->items || !options->wants_times ||
         take_grid(captions, examples, source, fields, error);
}

DateText caption_date(const Caption *caption, double time) {
  DateText date = date_text(caption->calendar, time, caption->shows_clock || caption->shows_zone);
  size_t length = strlen(date.text);
  if (caption->shows_zone && length)
    snprintf(date.text + length, sizeof date.text - length, "+00:00");
  return date;
}

static json_t *caption_to_json(const Caption *caption, int64_t example) {
  if (caption->texts.count) return json_text(texts_at(&caption->texts, example));
  int64_t width = caption_width(caption);
  json_auto_t *list = json_array();
  for (int64_t k = 0; k < width; k++) {
    double value = ((const double *)caption->numbers.data)[example * width + k];
    json_array_append_new(list, caption->are_dates  ? json_string(caption_date(caption, value).text)
                                : caption->is_whole ? json_integer((json_int_t)value)
                                                    : json_real_in(NUMBER_F64, value));
  }
  return json_incref(width == 1 ? json_array_get(list, 0) : list);
}

void captions_add_to_json(const Captions *captions, int64_t example, json_t *event) {
  json_t *kept = captions->kept_count ? json_object() : NULL;
  for (int i = 0; i < captions->kept_count; i++)
    json_object_set_new(kept, captions->kept[i].name, caption_to_json(&captions->kept[i], example));
  if (kept) json_object_set_new(event, "keep", kept);
  if (captions->forecast_times.name)
    json_object_set_new(event, "times", caption_to_json(&captions->forecast_times, example));
}

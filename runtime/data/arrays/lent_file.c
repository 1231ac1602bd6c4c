// A host language's arrays, as if they were one file.
#include "runtime/data/arrays/file.h"

#include <stdlib.h>

// An array without a name takes that of the column that it fills, which other fields may read too.
static const char *name_of(const SourceFile *file, const LentArray *lent, int place) {
  if (lent->name) return lent->name;
  const DatasetOptions *options = file->options;
  for (const TfccColumn *column = options->columns;
       column < options->columns + options->column_count; column++)
    if (column->is_target == (lent->given == GIVEN_AS_TARGET) && place-- == 0)
      return column->field.from ? column->field.from : column->tensor.name;
  return lent->given == GIVEN_AS_TARGET ? "y" : "x";
}

// Only the source has the form, so the columns keep their types, as a file's text could not.
static void make_form(SourceFile *file) {
  Form *form = file->state = heap_zeroed(1, sizeof *form);
  *form = (Form){file->path, .names = heap_zeroed((size_t)file->count, sizeof *form->names),
                 .is_text = heap_zeroed((size_t)file->count, sizeof(bool))};
  for (const FileArray *array = file->arrays;
       form->width < file->count && array->given == GIVEN_BY_NAME; array++) {
    form->is_text[form->width] = array->holding == HOLDS_TEXT;
    form->names[form->width++] = text_as_utf8(bytes_of(array->name), false);
  }
}

static bool open_lent(SourceFile *file, Error *error) {
  (void)error;
  const LentSource *source = lent_find(file->options->lent, file->path);
  if (file->count) return true;
  int places[GIVEN_AS_TARGET + 1] = {0};
  for (const LentArray *lent = source->arrays; lent < source->arrays + source->count; lent++) {
    FileArray *array = source_file_add(file, name_of(file, lent, places[lent->given]++));
    array->given = lent->given;
    array->is_unnamed = !lent->name;
    array->holding = lent->texts ? HOLDS_TEXT : HOLDS_NUMBERS;
  }
  if (source->is_table) make_form(file);
  return true;
}

static void take_texts(FileArray *array, const LentArray *lent) {
  for (int64_t row = 0; row < lent->values.shape[0]; row++) {
    double code = (double)(row + lent->first_code);
    if (lent->values.data) array_read(&lent->values, row, 1, &code);
    code -= (double)lent->first_code;
    const char *text =
        code >= 0 && code < (double)lent->text_count ? lent->texts[(int64_t)code] : "";
    texts_add(&array->texts, bytes_of(text ? text : ""), false);
  }
  array->form = array_dense(NULL, NUMBER_U8, 1, &array->texts.count);
}

static bool describe_lent(SourceFile *file, Error *error) {
  (void)error;
  const LentSource *source = lent_find(file->options->lent, file->path);
  for (int i = 0; i < file->count; i++) {
    FileArray *array = &file->arrays[i];
    const LentArray *lent = &source->arrays[i];
    if (!array->wanted || array->described) continue;
    array->form = lent->values;
    if (lent->texts) take_texts(array, lent);
    if (lent->time_unit) file_array_count_time(array, lent->time_unit);
    if (lent->has_lowest) file_array_mask_lowest(array);
  }
  return true;
}

static void rest(SourceFile *file) {
  (void)file;
}

static void close_lent(SourceFile *file) {
  if (file->state) form_free(file->state);
  free(file->state);
}

const FileReader LENT_READER = {open_lent, describe_lent, rest, NULL, close_lent};

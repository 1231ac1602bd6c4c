#include "compiler/init/survey.h"

#include "runtime/data/arrays/agreement.h"
#include "runtime/data/sources/layout.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/file.h"

#include <math.h>
#include <stdlib.h>

// ---- The arrays ----

// Which of a table's columns hold text shows only when all rows have been read.
static bool prepare_table(DataSource *source, Error *error) {
  for (int i = 0; i < source->count; i++) source->arrays[i].wanted = WANT_ANY_NUMBERS;
  if (!source_prepare(source, error)) return false;
  for (SourceArray *array = source->arrays; array < source->arrays + source->count; array++)
    for (int k = 0; k < array->file_count; k++) {
      const Array *form = &array->parts[k]->form;
      for (int64_t row = 0; row < form->shape[0]; row++)
        if (isinf(((const double *)form->data)[row])) array->wanted |= WANT_TEXT;
    }
  return source_prepare(source, error);
}

// Only the first file is opened, where it shows which arrays can be read at all.
static bool describe_arrays(DataSource *source, Error *error) {
  for (SourceArray *array = source->arrays; array < source->arrays + source->count; array++) {
    if (array->is_aside) continue;
    array->wanted = WANT_NUMBERS;
    array->is_fixed = true;
    if (!source_prepare(source, IGNORED_ERROR) || first_part(array)->form.rank == 0)
      array->wanted = 0;
  }
  return source_prepare(source, error);
}

static bool is_coordinate(const SourceArray *array) {
  return strcmp(array->name, array_axis(array, 0)) == 0 || ends_with(array->name, "_bnds") ||
         ends_with(array->name, "_bounds");
}

// A spreadsheet may leave a last column whose name is nothing but separators.
static bool is_empty_column(const SourceArray *array) {
  if (*array->name && !array->name[strspn(array->name, ",;")]) return true;
  const Array *form = &first_part(array)->form;
  for (int64_t row = 0; row < form->shape[0]; row++)
    if (!isnan(((const double *)form->data)[row])) return false;
  return true;
}

// A table's last column, a list's last file, an array with a usual name, or the only one to
// forecast.
static SourceArray *usual_target(const Survey *survey) {
  static const char *const NAMES[] = {"target", "y", "Y", "label", "labels", "mask"};
  const DataSource *source = survey->source;
  for (int i = source->count - 1; source->form && i >= 0; i--)
    if (!is_empty_column(&source->arrays[i])) return &source->arrays[i];
  if (source->item_count > 1) return &source->arrays[source->item_count - 1];
  for (int i = 0; i < COUNT_OF(NAMES); i++) {
    SourceArray *array = source_find(source, NAMES[i]);
    if (array && !is_coordinate(array)) return array;
  }
  SourceArray *only = NULL;
  for (SourceArray *array = source->arrays; survey->past && array < source->arrays + source->count;
       array++) {
    if (!array->wanted || is_coordinate(array)) continue;
    if (only) return NULL;
    only = array;
  }
  return only;
}

static bool find_target(Survey *survey, Error *error) {
  const DataSource *source = survey->source;
  ArrayList list = {0};
  const char *name = survey->options.target;
  bool found = !name || source_select(source, "--target", name, &list, error);
  survey->target.array = list.count == 1 ? list.items[0] : name ? NULL : usual_target(survey);
  free((void *)list.items);
  if (!found || survey->target.array) return found;
  error_set(error, "say which one array of %s is to be predicted, with --target; it holds",
            source->name);
  for (int i = 0; source->arrays && i < source->count && i < 20; i++)
    error_add(error, "%s %.60s", i ? "," : "", source->arrays[i].name);
  return false;
}

// An input has the target's rows, or without those its grid.
static void add_input(Survey *survey, SourceArray *array) {
  const SourceArray *target = survey->target.array;
  const Array *own = &first_part(array)->form, *wanted = &first_part(target)->form;
  bool is_name = first_part(survey->source->arrays)->holding == HOLDS_PICTURES &&
                 strcmp(array->name, "file") == 0;
  if (first_part(array)->problem && !array->is_aside)
    PUSH(survey->arena, survey->inputs,
         ((Look){array, .reason = first_part(array)->problem, .is_fixed = true}));
  if (!array->wanted || is_name || is_coordinate(array) || (array == target && !survey->past))
    return;
  bool has_grid = own->rank == 2 && wanted->rank > 2 &&
                  !memcmp(own->shape, wanted->shape + wanted->rank - 2, 2 * sizeof *own->shape);
  bool is_map =
      has_grid && *array_axis(array, 0) && strcmp(array_axis(array, 0), array_axis(target, 0)) != 0;
  bool has_rows = array->files != target->files
                      ? !is_map
                      : own->shape[0] == wanted->shape[0] &&
                            !strcmp(array_axis(array, 0), array_axis(target, 0));
  array->is_fixed = !has_rows;
  PUSH(survey->arena, survey->inputs,
       ((Look){array, .reason = has_rows || has_grid ? NULL : "has other rows than the target",
               .is_fixed = !has_rows}));
}

// ---- Looking ----

static bool look_at_all(Survey *survey, Error *error) {
  if (!look_at(survey, &survey->target, true, error)) return false;
  const Look *date = NULL;
  for (Look *look = survey->inputs.items; look < survey->inputs.items + survey->inputs.count;
       look++) {
    if ((look->is_fixed && look->reason) || (date && look->array == date->clock)) continue;
    if (!look_at(survey, look, false, error)) return false;
    if (look->use != USE_DATE) continue;
    if (!date && (survey->past || !look->has_gaps))
      date = look;
    else
      *look = (Look){look->array, .reason = date ? "is a second date" : "is a date with gaps"};
  }
  return true;
}

// A code applies to all arrays, so it must be no ordinary value in any of them.
static void weigh_stray(Survey *survey, double value) {
  if (isnan(value)) return;
  bool is_code = fabs(value) >= 99;
  for (int i = -1; i < survey->inputs.count; i++) {
    const Look *look = i < 0 ? &survey->target : &survey->inputs.items[i];
    is_code &= look->use != USE_NUMBERS || value <= look->lowest || value >= look->highest;
  }
  MissingCodes *codes = is_code ? &survey->options.rows.missing_values : &survey->doubts;
  for (int i = 0; i < codes->count; i++)
    if (codes->values[i] == value) return;
  if (codes->count < MOST_MISSING_CODES) codes->values[codes->count++] = value;
}

// What the program would refuse.
static bool check_alignment(const Survey *survey, Error *error) {
  LIST(SourceArray *) arrays = {0};
  PUSH(survey->arena, arrays, survey->target.array);
  for (const Look *look = survey->inputs.items; look < survey->inputs.items + survey->inputs.count;
       look++)
    if (look->use != USE_NOT) PUSH(survey->arena, arrays, look->array);
  for (int i = 0; i < arrays.count; i++) {
    const SourceArray *array = arrays.items[i];
    if (!array_check_rows(array, survey->past > 0, NULL, error)) return false;
    if (!array->is_fixed && array_rows(array) != survey->rows)
      return FAIL(
          error, "%s: %s has %lld rows, but the target has %lld" REMEDY "cut them to the same rows",
          survey->source->name, array->name, (long long)array_rows(array), (long long)survey->rows);
  }
  return arrays_check_alignment(survey->source, (ArrayList){arrays.items, arrays.count},
                                (TimeColumn){0}, error);
}

static bool survey_arrays(Survey *survey, Error *error) {
  DataSource *source = survey->source;
  if (!(source->form ? prepare_table : describe_arrays)(source, error) ||
      !find_target(survey, error))
    return false;
  SourceArray *target = survey->target.array;
  for (int i = 0; i < source->count; i++) add_input(survey, &source->arrays[i]);
  target->is_fixed = false;
  if (!target->wanted) target->wanted = WANT_NUMBERS;
  if (!source_prepare(source, error)) return false;
  survey->rows = first_part(target)->form.rank ? array_rows(target) : 0;
  if (survey->rows < 2) return FAIL(error, "%s has too few rows to learn from", source->name);
  if (!look_at_all(survey, error)) return false;
  weigh_stray(survey, survey->target.stray);
  for (int i = 0; i < survey->inputs.count; i++)
    if (survey->inputs.items[i].use == USE_NUMBERS)
      weigh_stray(survey, survey->inputs.items[i].stray);
  if (survey->options.rows.missing_values.count && !look_at_all(survey, error)) return false;
  return survey->target.use != USE_NOT ||
         FAIL(error, "%s: the target %s %s" REMEDY "name another with --target", source->name,
              target->name, survey->target.reason ? survey->target.reason : "holds times");
}

// ---- MNIST and CIFAR, as they are published ----

static bool survey_layout(Survey *survey, const char *place, bool *is_layout, Error *error) {
  static const TfccColumn COLUMNS[] = {{.tensor.name = "image"},
                                       {.tensor.name = "label", .is_target = true}};
  DatasetOptions options = {COLUMNS, .column_count = 2};
  AUTO(archive_close) Archive archive = {0};
  Content content = {0};
  bool is_archive =
      archive_open_folder(&archive, place, IGNORED_ERROR) ||
      (strstr(basename(place), ".t") && content_load(place, &content, IGNORED_ERROR) &&
       is_tar(content.bytes) && archive_open(&archive, place, &content.owned, IGNORED_ERROR));
  buffer_free(&content.owned);
  const DataLayout *layout = is_archive ? layout_find(&archive, &options, IGNORED_ERROR) : NULL;
  *is_layout = layout && layout->is_labelled_images;
  if (!*is_layout) return true;
  Stored stored[2] = {0};
  bool done = layout->read(&archive, SPLIT_TRAIN, &options, stored, error);
  if (done) {
    Look image = {.use = USE_NUMBERS,
                  .rank = stored->array.rank - 1,
                  .is_bytes = stored->array.type == NUMBER_U8};
    memcpy(image.shape, stored->array.shape + 1, (size_t)image.rank * sizeof *image.shape);
    PUSH(survey->arena, survey->inputs, image);
    survey->rows = stored[1].array.shape[0];
    survey->target.use = USE_CATEGORY;
  }
  for (int64_t row = 0; row < survey->rows; row++) {
    double label = 0;
    array_read(&stored[1].array, row, 1, &label);
    survey->target.levels =
        (int64_t)fmax((double)survey->target.levels, fmin(label + 1, INT32_MAX));
  }
  for (int i = 0; i < 2; i++) stored_free(&stored[i]);
  return done;
}

bool survey_take(Survey *survey, Error *error) {
  AUTO_FREE char *place = find_data_source(survey->place, error);
  bool is_layout = false;
  if (!place || !survey_layout(survey, place, &is_layout, error)) return false;
  if (is_layout) return !survey->past || FAIL(error, "%s is no series, so it has no past", place);
  survey->source = source_open(place, SPLIT_TRAIN, &survey->options, error);
  survey->validation = source_validation(place);
  return survey->source && survey_arrays(survey, error) && check_alignment(survey, error) &&
         (!survey->past || survey_series(survey, error));
}

void survey_close(Survey *survey) {
  free(survey->validation);
  source_close(survey->source);
}

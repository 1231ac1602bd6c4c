#include "runtime/data/csv/choice.h"

#include "runtime/data/csv/names.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
  const Form *form;
  const DatasetOptions *options;
  const json_t *schema;
  int64_t feature_values, target_values; // that the model takes for a row
  int target_tensors;
  json_t *
      inputs; // by value, the name of an input that is one number, or else null; NULL for one input
  bool *taken; // by column
  Error *error;
} Chooser;

// ---- As in training ----

static bool is_in_place(const Form *form, const json_t *schema, const json_t *part) {
  if (json_integer_value(json_object_get(schema, "width")) != form->width) return false;
  const json_t *columns = json_object_get(part, "columns"), *names = json_object_get(part, "names");
  for (size_t i = 0; i < json_array_size(columns); i++) {
    json_int_t column = json_integer_value(json_array_get(columns, i)) - 1;
    const char *name = json_string_value(json_array_get(names, i));
    if (column < 0 || column >= form->width) return false;
    if (name && form->names && strcmp(name, form->names[column]) != 0) return false;
  }
  return true;
}

static const json_t *trained(const Chooser *chooser, const char *part, const char *key) {
  return json_object_get(json_object_get(chooser->schema, part), key);
}

// Leaves the selection empty where neither the schema nor the flag decides. A flag that training
// was given too means the same columns, wherever they stand in this file.
static bool select_part(const Chooser *chooser, const char *flag, const char *text, int64_t values,
                        Selection *selection) {
  const Form *form = chooser->form;
  const json_t *part = json_object_get(chooser->schema, flag + 2);
  const json_t *columns = json_object_get(part, "columns"), *names = json_object_get(part, "names");
  const char *trained_with = json_string_value(json_object_get(part, "flag"));
  bool may_differ = chooser->options->is_fine_tuning;
  if (may_differ && (int64_t)json_array_size(columns) != values) part = NULL;
  if (part && (!text || (trained_with && strcmp(text, trained_with) == 0))) {
    if (is_in_place(form, chooser->schema, part)) {
      for (size_t i = 0; i < json_array_size(columns); i++)
        selection_add(selection, (int)json_integer_value(json_array_get(columns, i)) - 1);
      return true;
    }
    if (names && form->names) {
      bool found = names_select(form, names, NULL, selection, chooser->error);
      if (found || !may_differ) return found;
    }
  }
  return !text || selection_parse(form, flag, text, selection, chooser->error);
}

// Without names on both sides, a table of another width must be the training table less the columns
// that were not used, so that its order is theirs.
static bool check_default_order(const Chooser *chooser, const Choice *choice) {
  const Form *form = chooser->form;
  const json_t *features = trained(chooser, "features", "columns");
  if ((int64_t)json_array_size(features) != chooser->feature_values ||
      (form->names && trained(chooser, "features", "names")))
    return true;
  json_int_t before = 0,
             target = json_integer_value(json_array_get(trained(chooser, "target", "columns"), 0));
  bool is_known = true;
  for (size_t i = 0; i < json_array_size(features); i++) {
    is_known &= json_integer_value(json_array_get(features, i)) > before;
    before = json_integer_value(json_array_get(features, i));
  }
  if (is_known && (form->width == chooser->feature_values || choice->target.count ||
                   (!chooser->options->without_targets && target > before)))
    return true;
  return FAIL(chooser->error,
              "%s has %d columns and the training table had %lld, and without a header in both the "
              "order of the features is unknown" REMEDY "give it with --features",
              form->name, form->width,
              json_integer_value(json_object_get(chooser->schema, "width")));
}

// ---- By name ----

static bool is_list(const char *flag) {
  return flag && strchr(flag, ',');
}

// However they were chosen, columns go to the weights or the inputs that bear their names.
static bool arrange(const Chooser *chooser, Choice *choice) {
  const Form *form = chooser->form;
  const DatasetOptions *options = chooser->options;
  if (!form->names) return true;
  const json_t *features = trained(chooser, "features", "names");
  if (!options->has_new_outputs && !options->without_targets &&
      !names_arrange(form, trained(chooser, "target", "names"), "the weights have",
                     is_list(options->target) ? NULL : "--target", &choice->target, chooser->error))
    return false;
  const char *remedy = is_list(options->features) ? NULL : "--features";
  if (features)
    return names_arrange(form, features, "the weights have", remedy, &choice->features,
                         chooser->error);
  return !remedy || names_arrange(form, chooser->inputs, "the model's inputs have", remedy,
                                  &choice->features, chooser->error);
}

// ---- By default ----

static bool take(const Chooser *chooser, const Selection *selection) {
  for (int i = 0; i < selection->count; i++) {
    int column = selection->columns[i];
    if (chooser->taken[column])
      return FAIL(chooser->error, "%s: column %s is chosen twice by --features and --target",
                  chooser->form->name, column_text(chooser->form, column).text);
    chooser->taken[column] = true;
  }
  return true;
}

static bool holds_labels(const Chooser *chooser, int column) {
  if (chooser->target_tensors != 1) return false;
  if (!chooser->schema || chooser->options->is_fine_tuning) return chooser->form->is_text[column];
  return json_object_get(chooser->schema, "classes") &&
         !json_object_get(chooser->schema, "numbers");
}

// The last columns that are free.
static bool default_target(const Chooser *chooser, Selection *target) {
  int first = chooser->form->width;
  for (int64_t found = 0; found < chooser->target_values && first > 0;) {
    if (chooser->taken[--first]) continue;
    if (++found == 1 && holds_labels(chooser, first)) break;
  }
  for (int column = first; column < chooser->form->width; column++)
    if (!chooser->taken[column]) selection_add(target, column);
  return take(chooser, target);
}

// Rows such as "21,5", whose second cell would be left unread. If the training table had no header
// either, the data has this form.
static bool could_be_one_column(const Form *form, const json_t *schema, const json_t *names) {
  return form->width == 2 && !form->names && !form->is_text[1] && form->body.delimiter == ',' &&
         (names || !schema) &&
         !memchr(form->body.at, '.', (size_t)(form->body.end - form->body.at));
}

// The columns of --time, --groups and --keep are no features, if the others are enough. Returns
// how many are left.
static int set_aside(const Chooser *chooser, const Choice *choice) {
  const DatasetOptions *options = chooser->options;
  const char *flags[] = {options->rows.time, options->rows.groups, options->keep};
  Selection aside = {0};
  for (int i = 0; i < 3 && !choice->features.count; i++)
    if (flags[i]) selection_parse(chooser->form, "", flags[i], &aside, IGNORED_ERROR);
  int left = chooser->form->width;
  for (int i = 0; i < aside.count && left > chooser->feature_values + !options->without_targets;
       i++) {
    left -= !chooser->taken[aside.columns[i]];
    chooser->taken[aside.columns[i]] = true;
  }
  free(aside.columns);
  return left;
}

static bool choose(const Chooser *chooser, Choice *choice) {
  const DatasetOptions *options = chooser->options;
  const Form *form = chooser->form;
  Error *error = chooser->error;
  const json_t *known = trained(chooser, "features", "names");
  if (options->header == HEADER_AUTO &&
      !names_check_unread(form, known ? known : chooser->inputs, error))
    return false;
  if (!form->names && !options->features && json_object_get(chooser->schema, "moved"))
    return FAIL(error,
                "%s has no header, and the weights were trained on tables with their columns in "
                "different orders" REMEDY "give the order with --features",
                form->name);
  if (!select_part(chooser, "--features", options->features, chooser->feature_values,
                   &choice->features))
    return false;
  if (!choice->features.count && form->names && !known) // else they are taken in turn
    (void)names_select(form, chooser->inputs, NULL, &choice->features, error);
  int width = set_aside(chooser, choice);
  // Rows to predict need no target, but one that is there must not pass for a feature.
  bool targets_matter =
      !options->without_targets || (!choice->features.count && width != chooser->feature_values);
  int64_t target_columns = json_object_get(chooser->schema, "classes") ? 1 : chooser->target_values;
  if (targets_matter &&
      !select_part(chooser, "--target", options->target, target_columns, &choice->target))
    return false;
  if (options->without_targets && chooser->feature_values == 1 && !options->decimal &&
      !options->features && could_be_one_column(form, chooser->schema, known))
    return FAIL(error, "%s may have one column or two" REMEDY "pass --decimal comma or point",
                form->name);
  if (!choice->features.count && !check_default_order(chooser, choice)) return false;
  if (!take(chooser, &choice->features) || !take(chooser, &choice->target)) return false;
  if (targets_matter && !choice->target.count && !default_target(chooser, &choice->target))
    return false;
  bool take_rest = choice->features.count == 0;
  for (int column = 0; take_rest && column < form->width; column++)
    if (!chooser->taken[column]) selection_add(&choice->features, column);
  return arrange(chooser, choice);
}

static json_t *input_names(const Form *form, const DatasetOptions *options) {
  if (options->column_count < 2 || options->columns[1].is_target) return NULL;
  json_t *names = json_array();
  for (int i = 0; i < options->column_count && !options->columns[i].is_target; i++) {
    const TfccTensor *tensor = &options->columns[i].tensor;
    for (int64_t k = 0; k < tensor_size(tensor) && k <= form->width; k++)
      json_array_append_new(names,
                            tensor_size(tensor) == 1 ? json_string(tensor->name) : json_null());
  }
  return names;
}

// ---- Against the model ----

static bool check_counts(const Chooser *chooser, const Choice *choice) {
  const Form *form = chooser->form;
  const Selection *features = &choice->features, *target = &choice->target;
  bool target_fits = chooser->options->without_targets || chooser->target_values == 0 ||
                     choice->has_labels || target->count == chooser->target_values;
  if (features->count == chooser->feature_values && target_fits) return true;
  const char *hint = "Choose them with --features and --target";
  if (features->count > chooser->feature_values && !chooser->options->features)
    hint = "A column is left over: name those to use with --features";
  else if (chooser->target_values > 1 && form->width == chooser->feature_values + 1)
    hint = "For one column of class numbers, put sparse_ before the loss's name";
  else if (form->width == chooser->feature_values)
    hint = "The file seems to lack the target";
  return FAIL(chooser->error,
              "%s: the model takes %" PRId64 " features and %" PRId64 " target values a row, but "
              "the columns give %d and %d\n  features: %s\n  target: %s\n%s",
              form->name, chooser->feature_values, chooser->target_values, features->count,
              target->count, selection_text(form, features).text, selection_text(form, target).text,
              hint);
}

bool choice_make(const Form *form, const DatasetOptions *options, int declared,
                 const json_t *schema, Choice *choice, Error *error) {
  *choice = (Choice){0};
  Chooser chooser = {.form = form,
                     .options = options,
                     .schema = schema,
                     .inputs = input_names(form, options),
                     .error = error};
  for (int i = 0; i < declared; i++) {
    const TfccColumn *column = &options->columns[i];
    *(column->is_target ? &chooser.target_values : &chooser.feature_values) +=
        tensor_size(&column->tensor);
    chooser.target_tensors += column->is_target;
  }
  chooser.taken = heap_zeroed((size_t)form->width, sizeof(bool));
  bool done = choose(&chooser, choice);
  free(chooser.taken);
  json_decref(chooser.inputs);
  choice->has_labels =
      choice->target.count == 1 && holds_labels(&chooser, choice->target.columns[0]);
  if (!done || !check_counts(&chooser, choice)) return false;
  if (options->without_targets || chooser.target_values == 0) {
    choice->target.count = 0;
    choice->has_labels = false;
  }
  return true;
}

void choice_free(Choice *choice) {
  free(choice->features.columns);
  free(choice->target.columns);
}

void choice_print(const Form *form, const Choice *choice, FILE *stream) {
  fprintf(stream, "%s: features %s", form->name, selection_text(form, &choice->features).text);
  if (choice->target.count)
    fprintf(stream, "; target %s", selection_text(form, &choice->target).text);
  fputs(form->margin && form->names ? "; row names left out\n" : "\n", stream);
}

// A table without a header keeps the names that the first weights have for its columns.
static json_t *describe(const Form *form, const Selection *selection, const char *flag,
                        const json_t *first) {
  json_t *columns = json_array(), *kept = json_object_get(first, "names");
  if (json_array_size(kept) != (size_t)selection->count) kept = NULL;
  json_t *names = form->names ? json_array() : json_incref(kept);
  for (int i = 0; i < selection->count; i++) {
    json_array_append_new(columns, json_integer(selection->columns[i] + 1));
    if (form->names) json_array_append_new(names, json_string(form->names[selection->columns[i]]));
  }
  return json_pack("{s:o, s:o*, s:o*}", "columns", columns, "names", names, "flag",
                   flag ? json_string(flag) : NULL);
}

json_t *choice_schema(const Form *form, const Choice *choice, const DatasetOptions *options,
                      const json_t *first) {
  json_t *schema = json_pack(
      "{s:i, s:i, s:o, s:o}", "version", 1, "width", form->width, "features",
      describe(form, &choice->features, options->features, json_object_get(first, "features")),
      "target", describe(form, &choice->target, options->target, json_object_get(first, "target")));
  const json_t *before = json_object_get(first, "features"),
               *now = json_object_get(schema, "features");
  if (json_equal(json_object_get(before, "names"), json_object_get(now, "names")) &&
      (json_object_get(first, "moved") ||
       !json_equal(json_object_get(before, "columns"), json_object_get(now, "columns"))))
    json_object_set_new(schema, "moved", json_true());
  return schema;
}

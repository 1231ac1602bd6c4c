// Arrays that a host language gives as the inputs or as the targets, and not by their names.
#include "runtime/data/fields/field.h"

#include "runtime/support/console.h"

#include <stdlib.h>

typedef struct {
  ArrayList arrays;
  Field **fields; // the inputs, or the targets
  int count;
} Side;

static void side_free(Side *side) {
  free((void *)side->arrays.items);
  free((void *)side->fields);
}

static Side side_of(const Fields *fields, Given given) {
  Side side = {0};
  for (int i = 0; i < fields->source->count; i++)
    if (first_part(&fields->source->arrays[i])->given == given)
      HEAP_PUSH(side.arrays.items, side.arrays.count, &fields->source->arrays[i]);
  for (int i = 0; i < fields->options->column_count; i++)
    if (fields->items[i].row.is_target == (given == GIVEN_AS_TARGET))
      HEAP_PUSH(side.fields, side.count, &fields->items[i]);
  return side;
}

static SourceArray *array_named(const Side *side, const char *name) {
  for (int i = 0; name && i < side->arrays.count; i++)
    if (!first_part(side->arrays.items[i])->is_unnamed &&
        !strcmp(side->arrays.items[i]->name, name))
      return side->arrays.items[i];
  return NULL;
}

static bool bind_by_own_names(const Side *side) {
  int found = 0;
  for (int i = 0; i < side->count; i++)
    found += array_named(side, side->fields[i]->row.tensor.name) != NULL;
  for (int i = 0; found == side->arrays.count && i < side->count; i++) {
    SourceArray *array = array_named(side, side->fields[i]->row.tensor.name);
    if (array) field_add_array(side->fields[i], array);
  }
  return found == side->arrays.count;
}

// Columns that the weights know by name stand in the order of their training.
static bool bind_side_by_side(const Fields *fields, const Side *side, Field *field, Error *error) {
  const json_t *names = json_object_get(json_object_get(fields->known, "target"), "names");
  int count = side->arrays.count, found = 0;
  const char *lacking = NULL;
  for (int i = 0; count > 1 && (size_t)count == json_array_size(names) && i < count; i++) {
    const char *name = json_string_value(json_array_get(names, (size_t)i));
    found += array_named(side, name) != NULL;
    if (!array_named(side, name)) lacking = name;
  }
  if (lacking && (found || !fields->is_training) && !first_part(*side->arrays.items)->is_unnamed)
    return FAIL(error, "%s has no target \"%s\", which the model was trained with",
                fields->source->name, lacking);
  for (int i = 0; i < count; i++)
    field_add_array(field,
                    found == count
                        ? array_named(side, json_string_value(json_array_get(names, (size_t)i)))
                        : side->arrays.items[i]);
  return true;
}

static bool bind_in_turn(const Fields *fields, const Side *side, const char *kind, Error *error) {
  for (int i = 0; side->arrays.count == side->count && i < side->count; i++)
    field_add_array(side->fields[i], side->arrays.items[i]);
  if (side->arrays.count == side->count) return true;
  error_set(error, "%s has %d array%s for the model's %d %s%s", fields->source->name,
            side->arrays.count, plural(side->arrays.count), side->count, kind, plural(side->count));
  for (int i = 0; i < side->count; i++)
    error_add(error, "%s `%s`", i ? "," : ":", side->fields[i]->row.tensor.name);
  if (side->count) error_add(error, REMEDY "give one for each, in this order or by name");
  return false;
}

static bool bind_targets(const Fields *fields, const Side *side, Error *error) {
  if (fields->options->target) return FAIL(error, "give the targets or --target, not both");
  if (bind_by_own_names(side)) return true;
  for (int i = 0; i < side->count; i++)
    if (side->count == 1 ||
        (side->count != side->arrays.count && !strcmp(side->fields[i]->row.tensor.name, "target")))
      return bind_side_by_side(fields, side, side->fields[i], error);
  return bind_in_turn(fields, side, "target", error);
}

bool fields_bind_given(const Fields *fields, Error *error) {
  AUTO(side_free) Side inputs = side_of(fields, GIVEN_AS_INPUT);
  AUTO(side_free) Side targets = side_of(fields, GIVEN_AS_TARGET);
  return (!inputs.arrays.count || bind_in_turn(fields, &inputs, "input", error)) &&
         (!targets.arrays.count || fields->options->without_targets ||
          bind_targets(fields, &targets, error));
}

#include "runtime/data/arrays/agreement.h"

#include "runtime/support/json.h"

#include <ctype.h>

// `words` has a space before and after each.
static bool is_among(const char *word, const char *words) {
  AUTO_FREE char *spaced = heap_format(" %s ", word);
  return strcasestr(words, spaced) != NULL;
}

bool is_time_axis(const char *name) {
  return is_among(basename(name), " t time times valid_time time_counter ");
}

static bool is_space_axis(const char *name) {
  return is_among(basename(name), " lat lon latitude longitude rlat rlon x y z south_north "
                                  "west_east lev level plev pressure_level depth height ");
}

// ---- Units ----

static Decimal plain_units(const char *units) {
  Decimal plain = {""};
  for (size_t length = 0; *units && length < sizeof plain.text - 1; units++)
    if (!strchr(" _*^.", *units)) plain.text[length++] = (char)tolower((unsigned char)*units);
  return plain;
}

bool units_differ(const char *units, const char *other) {
  static const char *const SYNONYMS[] = {
      " k kelvin degk degreek degreesk ",
      " c °c degc celsius degreec degreesc degreecelsius degreescelsius ",
      " m meter meters metre metres ",
      " m/s ms-1 ",
      " w/m2 wm-2 ",
      " % percent "};
  Decimal a = plain_units(units), b = plain_units(other);
  for (size_t i = 0; i < sizeof SYNONYMS / sizeof *SYNONYMS; i++)
    if (is_among(a.text, SYNONYMS[i]) && is_among(b.text, SYNONYMS[i])) return false;
  return *a.text && *b.text && strcmp(a.text, b.text) != 0;
}

// ---- Axes ----

// The place of the axis among others, or their count. "lat" is also "Latitude".
static size_t find_axis(const json_t *axis, const json_t *others) {
  const char *name = basename(json_text_at(axis, "name"));
  size_t place = 0;
  for (; place < json_array_size(others); place++) {
    const char *other = basename(json_text_at(json_array_get(others, place), "name"));
    if (!strcasecmp(name, other) ||
        (is_space_axis(name) && is_space_axis(other) && !strncasecmp(name, other, 3)))
      break;
  }
  return place;
}

const char *swapped_axis(const json_t *axes, const json_t *others) {
  for (size_t i = 0, last = 0; i < json_array_size(axes); i++) {
    size_t place = find_axis(json_array_get(axes, i), others);
    if (place == json_array_size(others)) continue;
    if (place < last) return json_text_at(json_array_get(axes, i), "name");
    last = place;
  }
  return NULL;
}

// Those of one example's value.
static json_t *grid_axes(const SourceArray *array) {
  json_t *axes = json_copy(first_part(array)->axes);
  if (!array->is_fixed) json_array_remove(axes, 0);
  return axes;
}

static bool refuse_axis(const SourceArray *array, const char *axis, const char *fault,
                        const char *where, const char *remedy, Error *error) {
  return FAIL(error, "%s: the axis %s of %s %s than in %s" REMEDY "%s", array->files->path, axis,
              array->name, fault, where, remedy);
}

// Only axes that have digests are held to the same coordinates, and only at the same length.
static bool check_axes(const SourceArray *array, const json_t *others, const char *where,
                       Error *error) {
  json_auto_t *axes = grid_axes(array);
  const char *swapped = swapped_axis(axes, others);
  if (swapped)
    return refuse_axis(array, swapped, "has another place among the axes", where,
                       "transpose it, as ncpdq -a does", error);
  for (size_t i = 0; i < json_array_size(axes); i++) {
    const json_t *own = json_array_get(axes, i),
                 *other = json_array_get(others, find_axis(own, others));
    const char *name = json_text_at(own, "name"), *digest = json_text_at(other, "digest");
    if (json_integer_at(own, "direction") * json_integer_at(other, "direction") < 0)
      return refuse_axis(array, name, "runs in another direction", where,
                         "reverse it, as ncpdq -a -AXIS does", error);
    if (*digest && json_integer_at(own, "length") == json_integer_at(other, "length") &&
        strcmp(json_text_at(own, "digest"), digest) != 0)
      return refuse_axis(array, name, "has other coordinates", where,
                         "bring both to one grid, or if they are meant to differ, rename the axis",
                         error);
  }
  return true;
}

bool arrays_check_grids(const SourceArray *array, const SourceArray *other, Error *error) {
  const Array *a = &first_part(array)->form, *b = &first_part(other)->form;
  // Within a file only the order can differ, which shows in the model's shapes unless it is square.
  bool is_square = a->rank > 1 && b->rank > 1 && a->shape[a->rank - 1] == a->shape[a->rank - 2];
  if (array->files == other->files && !is_square) return true;
  json_auto_t *others = grid_axes(other);
  AUTO_FREE char *where = heap_format("%s of %s", other->name, other->files->path);
  return check_axes(array, others, where, error);
}

bool array_check_rows(const SourceArray *array, bool has_windows, const char *time, Error *error) {
  const char *rows = array_axis(array, 0);
  int rank = first_part(array)->form.rank;
  if (array->is_fixed || is_time_axis(rows) || (time && !strcmp(time, rows))) return true;
  bool is_wrong = has_windows && is_space_axis(rows) && (rank > 1 || array->file_count > 1);
  for (int axis = 1; axis < rank; axis++)
    is_wrong |= (is_space_axis(rows) && is_space_axis(array_axis(array, axis))) ||
                (has_windows && is_time_axis(array_axis(array, axis)));
  return !is_wrong ||
         FAIL(error,
              "%s: the rows of %s would run along %s, its first axis, which is no time" REMEDY
              "put time first with ncpdq -a, or join files of one step each with ncecat -u time. "
              "If it is meant, run the program with --time %s",
              array->files->path, array->name, rows, rows);
}

// ---- Against the training data ----

json_t *array_meaning(const SourceArray *array) {
  json_auto_t *own = grid_axes(array);
  json_t *units = json_object_get(first_part(array)->attributes, "units"),
         *axes = json_array_size(own) ? json_deep_copy(own) : NULL;
  if (first_part(array)->time.unit > 0) units = NULL; // each file may have its own origin
  for (size_t i = 0; i < json_array_size(axes); i++)  // another region is a fair use
    json_object_del(json_array_get(axes, i), "digest");
  return units || axes ? json_pack("{sO* so*}", "units", units, "axes", axes) : NULL;
}

bool array_check_meaning(const SourceArray *array, const json_t *trained, Error *error) {
  const char *units = json_text_at(first_part(array)->attributes, "units"),
             *known = json_text_at(trained, "units");
  if (units_differ(units, known))
    return FAIL(error,
                "%s: %s is in %s, but the model was trained on %s" REMEDY
                "convert it, or if these are the same, set its attribute `units` to \"%s\"",
                array->files->path, array->name, units, known, known);
  return check_axes(array, json_object_get(trained, "axes"), "the training data", error);
}

// The model file for a survey. Inputs on one grid become the channels of `maps`, and all others
// become the vector `x`.
#include "compiler/init/survey.h"

#include "compiler/interop/spelling.h"
#include "runtime/support/arithmetic.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { LEAST_GRID = 8, LINE_WIDTH = 96 };

typedef struct {
  int64_t height, width, channels; // the first is 0 for no grid
  bool has_channels_last;
} ImageShape;

typedef struct {
  LIST(const char *) items;
  int64_t width;
} FeatureTerms;

typedef struct {
  const Survey *survey;
  Arena *arena;
  Names names;
  Text *notes;
  LIST(const char *) fields;
  FeatureTerms flat, maps;
  ImageShape grid;
  const Look *date;
  bool drops_rows, fills_gaps, has_categories;
  Error *error;
} Draft;

#define FORMAT(...) arena_format(draft->arena, __VA_ARGS__)

static int64_t size_of(const Look *look) {
  return product_of_extents(look->shape, look->rank);
}

static ImageShape grid_of(const Look *look) {
  bool is_last = look->rank == 3 && (look->use == USE_PICTURE || look->shape[2] < LEAST_GRID);
  const int64_t *sides = look->shape + (is_last || look->rank < 2 ? 0 : look->rank - 2);
  if (look->rank < 2 ||
      (look->use != USE_PICTURE && (sides[0] < LEAST_GRID || sides[1] < LEAST_GRID)))
    return (ImageShape){0};
  return (ImageShape){sides[0], sides[1], size_of(look) / (sides[0] * sides[1]), is_last};
}

// ---- Fields ----

static bool selects(const Draft *draft, const char *text, ArrayList arrays) {
  ArrayList found = {0};
  bool does = source_select(draft->survey->source, "", text, &found, IGNORED_ERROR) &&
              found.count == arrays.count &&
              !memcmp((void *)found.items, (void *)arrays.items,
                      (size_t)arrays.count * sizeof *arrays.items);
  free((void *)found.items);
  return does;
}

static const char *column_word(const Draft *draft, const SourceArray *array, bool by_name) {
  const char *name = printable(draft->arena, array->name);
  return by_name ? name : FORMAT("%d", (int)(array - draft->survey->source->arrays) + 1);
}

// In the syntax of --features: by names if that leads back to them, and else by numbers.
static const char *spell(const Draft *draft, ArrayList arrays) {
  const Form *form = draft->survey->source->form;
  for (int by_name = !form || form->names; by_name >= 0; by_name--) {
    Text text = {.arena = draft->arena};
    for (int first = 0, last = 0; first < arrays.count; first = ++last) {
      while (form && last + 1 < arrays.count && arrays.items[last + 1] == arrays.items[last] + 1)
        last++;
      if (last < first + 2) last = first;
      text_add(&text, "%s%s", first ? "," : "", column_word(draft, arrays.items[first], by_name));
      if (last > first) text_add(&text, ":%s", column_word(draft, arrays.items[last], by_name));
    }
    if (selects(draft, text_string(&text), arrays)) return text_string(&text);
  }
  error_set(draft->error, "no model file can name %s" REMEDY "rename it",
            printable(draft->arena, arrays.items[0]->name));
  return "";
}

static const char *add_field(Draft *draft, const char *name, const char *type, ArrayList arrays) {
  Text field = {.arena = draft->arena};
  text_add(&field, "%s: %s", name, type);
  const char *from = draft->survey->source ? spell(draft, arrays) : name;
  if (strcmp(from, name) != 0) {
    text_add(&field, " from \"");
    for (const char *c = from; *c; c++)
      text_add(&field, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    text_add(&field, "\"");
  }
  PUSH(draft->arena, draft->fields, text_string(&field));
  return name;
}

static const char *type_of(const Draft *draft, const Look *look, bool is_target) {
  if (look->use == USE_CATEGORY) return FORMAT("category(%" PRId64 ")", look->levels + !is_target);
  if (look->use == USE_PICTURE && look->is_bytes)
    return FORMAT("picture(%" PRId64 ", %" PRId64 ", %" PRId64 "%s)", look->shape[0],
                  look->shape[1], look->shape[2],
                  look->levels ? ", interpolation = \"nearest\"" : "");
  const char *element = look->is_bytes ? "u8" : look->levels && !look->has_gaps ? "i32" : "f32";
  if (!look->rank) return draft->survey->past ? element : FORMAT("%s[1]", element);
  return FORMAT("%s%s", element, list_literal(draft->arena, look->shape, look->rank));
}

static const char *name_for(Draft *draft, const Look *look) {
  const Form *form = look->array ? draft->survey->source->form : NULL;
  return fresh_identifier(&draft->names, !look->array ? "image"
                                         : form && !form->names
                                             ? FORMAT("column_%s", look->array->name)
                                             : look->array->name);
}

// ---- Inputs ----

static void add_term(Draft *draft, FeatureTerms *terms, const char *term, int64_t width) {
  PUSH(draft->arena, terms->items, term);
  terms->width += width;
}

static const char *with_past(const Draft *draft, const char *type) {
  return draft->survey->past ? FORMAT("past(%s, %" PRId64 ")", type, draft->survey->past) : type;
}

static const char *scaled(Draft *draft, const Look *look, const char *value, bool is_whole_array) {
  draft->fills_gaps |= look->has_gaps;
  if (look->is_bytes && !is_whole_array && look->use == USE_PICTURE)
    return FORMAT("%s / 255", value);
  value = FORMAT("normalization(%s%s)", value, is_whole_array ? ", axis = none" : "");
  return look->has_gaps ? FORMAT("nan_to_num(%s)", value) : value;
}

static void add_flat(Draft *draft, const char *term, int rank, int64_t width) {
  int64_t steps = draft->survey->past;
  add_term(draft, &draft->flat, steps || rank != 1 ? FORMAT("flatten(%s)", term) : term,
           width * (steps ? steps : 1));
}

// All arrays with one number a row make one field.
static void add_columns(Draft *draft) {
  const Survey *survey = draft->survey;
  LIST(SourceArray *) arrays = {0};
  Look all = {.use = USE_NUMBERS};
  for (const Look *look = survey->inputs.items; look < survey->inputs.items + survey->inputs.count;
       look++) {
    if (look->use != USE_NUMBERS || look->rank) continue;
    PUSH(draft->arena, arrays, look->array);
    all.has_gaps |= look->has_gaps;
  }
  if (!arrays.count) return;
  add_field(draft, "numbers", with_past(draft, FORMAT("f32[%d]", arrays.count)),
            (ArrayList){arrays.items, arrays.count});
  add_flat(draft, scaled(draft, &all, "numbers", false), 1, arrays.count);
  if (all.has_gaps) add_flat(draft, "float(isnan(numbers))", 1, arrays.count);
}

static void add_date(Draft *draft, const Look *look) {
  SourceArray *arrays[] = {look->array, look->clock};
  const char *type = look->format ? FORMAT("date(%s)", quoted(draft->arena, look->format)) : "date";
  const char *name = add_field(draft, "when", type, (ArrayList){arrays, 1 + (look->clock != NULL)});
  add_term(draft, &draft->flat, FORMAT("cycle(%s[0] / 365.25)", name), 2);
  if (look->has_clock) add_term(draft, &draft->flat, FORMAT("cycle(%s[1] / 86400)", name), 2);
  if (look->other_format)
    text_add(draft->notes, "The dates are read as %s, but %s fits them too.\n", look->format,
             look->other_format);
  draft->date = look;
  draft->drops_rows |= look->has_gaps;
}

static void add_map(Draft *draft, const Look *look, const char *value, ImageShape grid) {
  int64_t steps = draft->survey->past && !look->is_fixed ? draft->survey->past : 0,
          channels = grid.channels * (steps ? steps : 1);
  if (grid.has_channels_last && steps) value = FORMAT("moveaxis(%s, 0, 2)", value);
  bool goes_last = !grid.has_channels_last && channels > 1;
  int64_t shape[] = {channels, grid.height, grid.width, channels};
  if (look->rank + (steps > 0) != 3 || (channels == 1 && !grid.has_channels_last))
    value = FORMAT("reshape(%s, %s)", value, list_literal(draft->arena, shape + !goes_last, 3));
  if (goes_last) value = FORMAT("moveaxis(%s, 0, -1)", value);
  add_term(draft, &draft->maps, scaled(draft, look, value, false), channels);
}

static void add_array(Draft *draft, Look look) {
  ImageShape grid = grid_of(&look);
  if (!draft->grid.height) draft->grid = grid;
  if (look.use == USE_PICTURE && look.is_bytes) {
    grid.height = look.shape[0] = draft->grid.height;
    grid.width = look.shape[1] = draft->grid.width;
  }
  const char *type = type_of(draft, &look, false);
  const char *name = add_field(draft, name_for(draft, &look),
                               look.is_fixed ? FORMAT("fixed(%s)", type) : with_past(draft, type),
                               (ArrayList){&look.array, 1});
  draft->drops_rows |= look.use == USE_PICTURE && look.has_gaps;
  draft->has_categories |= look.use == USE_CATEGORY;
  look.has_gaps &= look.use == USE_NUMBERS;
  if (look.use == USE_CATEGORY)
    add_flat(draft, FORMAT("one_hot(%s, %" PRId64 ")", name, look.levels + 1), 1, look.levels + 1);
  else if (grid.height && grid.height == draft->grid.height && grid.width == draft->grid.width)
    add_map(draft, &look, name, grid);
  else if (look.is_fixed)
    add_term(draft, &draft->flat, FORMAT("flatten(%s)", scaled(draft, &look, name, true)),
             size_of(&look));
  else
    add_flat(draft, scaled(draft, &look, name, look.rank > 1), look.rank, size_of(&look));
}

static void add_inputs(Draft *draft) {
  const Survey *survey = draft->survey;
  add_columns(draft);
  for (const Look *look = survey->inputs.items; look < survey->inputs.items + survey->inputs.count;
       look++) {
    if (look->use == USE_DATE)
      add_date(draft, look);
    else if (look->use != USE_NOT && (look->use != USE_NUMBERS || look->rank))
      add_array(draft, *look);
    else if (look->reason && *look->array->name)
      text_add(draft->notes, "Left out: %s%s, which %s.\n", survey->source->form ? "column " : "",
               printable(draft->arena, look->array->name), look->reason);
  }
}

// ---- The file ----

static void write_terms(const Draft *draft, Text *out, const char *name,
                        const FeatureTerms *terms) {
  if (!terms->items.count) return;
  Text line = {.arena = draft->arena};
  for (int i = 0; i < terms->items.count; i++)
    text_add(&line, "%s%s", i ? ", " : "", terms->items.items[i]);
  if (terms->items.count == 1 || strlen(text_string(&line)) < LINE_WIDTH - 32) {
    text_add(out, terms->items.count == 1 ? "  %s = %s\n" : "  %s = concatenate([%s], axis = -1)\n",
             name, text_string(&line));
    return;
  }
  text_add(out, "  %s = concatenate([\n", name);
  for (int i = 0; i < terms->items.count; i++) text_add(out, "    %s,\n", terms->items.items[i]);
  text_add(out, "  ], axis = -1)\n");
}

static void write_data(const Draft *draft, Text *out, const char *name) {
  bool has_block = draft->survey->source != NULL;
  if (draft->date)
    text_add(out, "# A place in the year or the day, as a point on a circle.\ndef cycle(turns) { "
                  "stack([sin(6.2831853 * turns), cos(6.2831853 * turns)]) }\n\n");
  if (draft->has_categories)
    text_add(out, "# Each input category has room for one more level, which is an empty cell or "
                  "one not seen before.\n");
  text_add(out, has_block ? "data(" : "model %s(", name);
  for (int i = 0; i < draft->fields.count; i++)
    text_add(out, "%s%s", i ? ",\n     " : "", draft->fields.items[i]);
  text_add(out, ") {\n%s",
           draft->fills_gaps ? "  # A gap becomes the mean of the training rows.\n" : "");
  write_terms(draft, out, "maps", &draft->maps);
  write_terms(draft, out, "x", &draft->flat);
  if (!has_block) return;
  int64_t shape[] = {draft->grid.height, draft->grid.width, draft->maps.width};
  text_add(out, "}\n\nmodel %s(", name);
  if (draft->maps.width)
    text_add(out, "maps: f32%s%s", list_literal(draft->arena, shape, 3),
             draft->flat.width ? ", " : "");
  if (draft->flat.width) text_add(out, "x: f32[%" PRId64 "]", draft->flat.width);
  text_add(out, ") {\n");
}

// The output has the target's shape, and for classes one more axis.
static void write_output_shape(const Draft *draft, Text *out, bool is_flat) {
  const Look *target = &draft->survey->target;
  LIST(int64_t) shape = {0};
  if (draft->survey->past) PUSH(draft->arena, shape, 1);
  bool is_mask = target->levels && target->rank == 3 && target->shape[2] == 1;
  for (int i = 0; i < target->rank - is_mask; i++) PUSH(draft->arena, shape, target->shape[i]);
  if (target->levels) PUSH(draft->arena, shape, target->levels);
  if (is_flat ? shape.count > 1
              : shape.count != 3 || draft->survey->past ||
                    !(target->levels || grid_of(target).has_channels_last))
    text_add(out, "    |> reshape(%s)\n", list_literal(draft->arena, shape.items, shape.count));
  if (target->levels) text_add(out, "    |> softmax()\n");
}

static void write_network(const Draft *draft, Text *out) {
  const Look *target = &draft->survey->target;
  ImageShape grid = grid_of(target);
  int64_t scores = target->levels ? target->levels : 1,
          sides[] = {grid.height, grid.width, draft->flat.width};
  if (grid.height && draft->maps.width) {
    Names taken = names_for_identifiers(draft->arena);
    const char *output = fresh_identifier(&taken, target->array->name);
    text_add(out,
             draft->flat.width ? "  %s = concatenate([maps, broadcast_to(x, %s)], axis = -1)\n"
                               : "  %s = maps\n",
             output, list_literal(draft->arena, sides, 3));
    for (int i = 0; i < 3; i++)
      text_add(out, "    |> conv2d(32, 3, padding = \"same\", activation = relu)\n");
    text_add(out, "    |> conv2d(%" PRId64 ", 1)\n", grid.channels * scores);
    if (grid.channels > 1 && !grid.has_channels_last)
      text_add(out, "    |> reshape(%s) |> moveaxis(2, 0)\n",
               list_literal(draft->arena,
                            (int64_t[]){grid.height, grid.width, grid.channels, scores}, 4));
    write_output_shape(draft, out, false);
    text_add(out, "  [%s]\n", output);
    return;
  }
  if (draft->maps.width) text_add(out, draft->flat.width ? "  seen = maps\n" : "  maps\n");
  for (int64_t side = (int64_t)fmin((double)draft->grid.height, (double)draft->grid.width),
               filters = 16;
       draft->maps.width && side >= LEAST_GRID; side /= 2, filters += filters < 64 ? filters : 0)
    text_add(out,
             "    |> conv2d(%" PRId64
             ", 3, padding = \"same\", activation = relu) |> max_pooling2d()\n",
             filters);
  text_add(out, !draft->maps.width  ? "  x\n    |> dense(64, activation = relu)\n"
                : draft->flat.width ? "    |> flatten()\n  concatenate([seen, x])\n"
                                    : "    |> flatten()\n");
  text_add(out, "    |> dense(64, activation = relu)\n%s    |> dense(%" PRId64 ")\n",
           target->levels ? "    |> dropout(0.2)\n" : "", size_of(target) * scores);
  write_output_shape(draft, out, true);
}

static const char *codes_text(const Draft *draft, const MissingCodes *codes) {
  Text text = {.arena = draft->arena};
  for (int i = 0; i < codes->count; i++)
    text_add(&text, "%s%.15g", i ? ", " : "", codes->values[i]);
  return text_string(&text);
}

static void write_series(const Draft *draft, Text *out) {
  const Survey *survey = draft->survey;
  SourceArray *time = survey->time, *groups = survey->groups;
  if (survey->ignores_gaps)
    text_add(out, "  time = \"none\"\n");
  else if (time)
    text_add(out, "  time = %s\n", quoted(draft->arena, spell(draft, (ArrayList){&time, 1})));
  if (groups)
    text_add(out, "  groups = %s\n", quoted(draft->arena, spell(draft, (ArrayList){&groups, 1})));
}

static void write_reading(const Draft *draft, Text *out) {
  const Survey *survey = draft->survey;
  const DatasetOptions *options = &survey->options;
  if (strcmp(printable(draft->arena, survey->place), survey->place) == 0)
    text_add(out, "  data = %s\n", quoted(draft->arena, survey->place));
  if (options->header)
    text_add(out, "  header = %s\n", options->header == HEADER_PRESENT ? "true" : "false");
  if (options->decimal)
    text_add(out, "  decimal = \"%s\"\n", options->decimal == ',' ? "comma" : "point");
  if (options->rows.missing_values.count)
    text_add(out, "  missing_values = [%s]\n", codes_text(draft, &options->rows.missing_values));
  if (draft->drops_rows || (survey->target.has_gaps && !survey->target.rank))
    text_add(
        out,
        "  missing = \"drop\"            # for the examples without a target, date or picture\n");
  write_series(draft, out);
  if (survey->validation) return;
  bool is_series = survey->past || (draft->date && draft->date->is_sorted) ||
                   (survey->source && strstr(array_axis(survey->target.array, 0), "time"));
  bool has_classes = survey->target.use == USE_CATEGORY && !survey->past;
  text_add(out, "  validation_split = %g\n  validation_by = %s\n", VALIDATION_SHARE,
           has_classes ? "\"stratified\""
           : is_series ? "\"last\"      # since neighbours in time are alike"
                       : "\"random\"");
}

static void write_training(const Draft *draft, Text *out) {
  const Survey *survey = draft->survey;
  const Look *target = &survey->target;
  const char *loss = target->levels ? "sparse_categorical_crossentropy" : "mse";
  text_add(out, "train {\n");
  write_reading(draft, out);
  text_add(out,
           target->has_gaps && target->rank && target->use == USE_NUMBERS ? "  loss = masked(%s)\n"
                                                                          : "  loss = %s\n",
           loss);
  text_add(out,
           target->levels ? "  metrics = [accuracy]\n"
                          : "  standardize_target = true\n  metrics = [mae%s]\n",
           target->rank > 1 ? "" : ", r2_score");
  int64_t batch_size = draft->maps.width       ? (grid_of(target).height ? 8 : 32)
                       : survey->rows > 100000 ? 256
                                               : 32;
  double steps = draft->maps.width ? 3000 : 20000,
         epochs = steps * (double)batch_size / (double)survey->rows;
  epochs = fmin(fmax(5 * round(epochs / 5), 5), draft->maps.width ? 30 : 200);
  text_add(out,
           "  optimizer = adam(learning_rate = lr)\n  batch_size = %" PRId64
           "\n  epochs = %.0f\n  early_stopping = early_stopping(patience = %.0f)\n}\n",
           batch_size, epochs, fmax(3, fmin(epochs / 4, 20)));
}

static void note_strays(const Draft *draft) {
  const Survey *survey = draft->survey;
  if (survey->options.rows.missing_values.count)
    text_add(draft->notes,
             "A far-off value that repeats is likely a code for gaps, so `missing_values` has %s. "
             "Remove it if it is real.\n",
             codes_text(draft, &survey->options.rows.missing_values));
  if (survey->doubts.count)
    text_add(draft->notes,
             "A far-off value that repeats may be a code for gaps: %s. If it is, list it as "
             "`missing_values`.\n",
             codes_text(draft, &survey->doubts));
}

static void note_choices(const Draft *draft) {
  const Survey *survey = draft->survey;
  if (survey->target.use == USE_PICTURE && !survey->target.levels)
    text_add(draft->notes, "Its pixels are predicted as quantities. A mask of classes has a few "
                           "values from 0 to 255.\n");
  if (survey->groups)
    text_add(draft->notes, "The rows hold one series for each %s.\n",
             printable(draft->arena, survey->groups->name));
  if (survey->ignores_gaps)
    text_add(draft->notes, "Most windows would span a gap in time, such as a weekend, so `time` is "
                           "\"none\" and each row is one step.\n");
  if (survey->validation)
    text_add(draft->notes, "The validation data is %s.\n",
             printable(draft->arena, survey->validation));
}

const char *model_text(const Survey *survey, const char *name, Text *notes, Error *error) {
  static const char *const OURS[] = {"x",     "maps", "numbers", "when", "target",
                                     "cycle", "seen", "lr",      "data"};
  Draft *draft = &(Draft){survey,
                          survey->arena,
                          names_for_identifiers(survey->arena),
                          notes,
                          .grid = grid_of(&survey->target),
                          .error = error};
  for (int i = 0; i < COUNT_OF(OURS); i++) names_reserve(&draft->names, OURS[i]);
  Names own = names_for_identifiers(draft->arena);
  name = fresh_identifier(&own, name);
  Look target = survey->target;
  error->message[0] = '\0';
  text_add(notes, "The target is %s%s%s.\n",
           survey->source && survey->source->form ? "column " : "",
           target.array ? printable(draft->arena, target.array->name) : "the label",
           target.levels ? FORMAT(", with %" PRId64 " classes", target.levels) : "");
  note_choices(draft);
  add_inputs(draft);
  note_strays(draft);
  const char *type = type_of(draft, &target, true);
  if (survey->source)
    add_field(draft, "target", survey->past ? FORMAT("future(%s, 1)", type) : type,
              (ArrayList){&target.array, 1});
  draft->drops_rows |= target.use == USE_PICTURE && target.has_gaps;
  if (!draft->flat.width && !draft->maps.width)
    error_set(error,
              "%s has nothing to predict the target from" REMEDY
              "for a forecast from its own past, give --past N",
              survey->place);
  if (error->message[0]) return NULL;
  Text out = {.arena = draft->arena};
  text_add(&out, "# A first model for %s, which has %" PRId64 " rows.\n",
           printable(draft->arena, survey->place), survey->rows);
  for (const char *line = text_string(notes); *line; line = strchr(line, '\n') + 1)
    text_add(&out, "# %.*s\n", (int)strcspn(line, "\n"), line);
  text_add(&out, "\noption lr = 0.001\n\n");
  write_data(draft, &out, name);
  write_network(draft, &out);
  text_add(&out, "}\n\n");
  write_training(draft, &out);
  return text_string(&out);
}

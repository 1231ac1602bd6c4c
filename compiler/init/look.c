// What one array holds, and whether a model can learn from it.
#include "compiler/init/survey.h"

#include "compiler/interop/spelling.h"
#include "runtime/formats/pictures/picture.h"
#include "runtime/support/arithmetic.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum {
  FEW_VALUES = 12,
  MOST_MASK_LEVELS = 24,
  MOST_LEVELS = 200,
  MOST_CLASSES = 10000,
  SAMPLED_VALUES = 4 << 20,
  SAMPLED_PICTURES = 100
};

static bool leave_out(Look *look, const char *reason) {
  look->use = USE_NOT;
  look->reason = reason;
  return true;
}

// ---- Numbers ----

typedef struct {
  int64_t present, distinct;
  bool are_whole, count_up;
} ValueCounts;

// The lowest or the highest of sorted values, if it repeats and lies far from all the others.
static double find_stray(const double *values, int64_t count) {
  int64_t first = 1, last = count - 2;
  while (values[first] == values[0]) first++;
  while (values[last] == values[count - 1]) last--;
  double spread = values[last] - values[first];
  if (first >= 3 && values[first] - values[0] > spread / 2 &&
      (values[0] < 0 || values[first] - values[0] > spread))
    return values[0];
  return count - 1 - last >= 3 && values[count - 1] - values[last] > 2 * spread ? values[count - 1]
                                                                                : NAN;
}

// Sorts the values.
static ValueCounts tally_numbers(Look *look, double *values, int64_t count) {
  ValueCounts tally = {.are_whole = true, .count_up = count > FEW_VALUES};
  for (int64_t i = 0; i < count; i++) {
    tally.count_up &= i == 0 || values[i] == values[0] + (double)i;
    if (isnan(values[i])) continue;
    tally.are_whole &= values[i] == floor(values[i]);
    values[tally.present++] = values[i];
  }
  look->has_gaps = tally.present < count;
  if (!tally.present) return tally;
  qsort(values, (size_t)tally.present, sizeof *values, compare_doubles);
  for (int64_t i = 0; i < tally.present; i++)
    tally.distinct += i == 0 || values[i] != values[i - 1];
  look->lowest = values[0];
  look->highest = values[tally.present - 1];
  if (tally.distinct > FEW_VALUES) look->stray = find_stray(values, tally.present);
  return tally;
}

bool has_last_word(const char *name, const char *wanted) {
  const char *end = name + strlen(name) - ends_with(name, "."), *word = NULL;
  for (word = end; word > name && isalpha((unsigned char)word[-1]); word--)
    if (word < end && isupper((unsigned char)*word) && islower((unsigned char)word[-1])) break;
  return strlen(wanted) == (size_t)(end - word) && strncasecmp(word, wanted, strlen(wanted)) == 0;
}

static bool is_identifier(const Survey *survey, const Look *look, ValueCounts tally) {
  const Form *form = survey->source->form;
  if (look->rank || !tally.are_whole || tally.distinct <= FEW_VALUES) return false;
  if (tally.count_up) return true;
  if (form && !form->names)
    return look->lowest >= 1e4 && (double)tally.distinct > 0.85 * (double)tally.present;
  static const char *const COUNTERS[] = {"index", "number", "no", "nr", "key"};
  for (int i = 0; tally.distinct > tally.present / 4 && i < COUNT_OF(COUNTERS); i++)
    if (has_last_word(look->array->name, COUNTERS[i])) return true;
  return has_last_word(look->array->name, "id");
}

static bool judge_numbers(const Survey *survey, Look *look, bool is_target, double *values,
                          int64_t count) {
  ValueCounts tally = tally_numbers(look, values, count);
  bool are_indices = !survey->source->form && !look->rank &&
                     !is_real(first_part(look->array)->form.type) && look->lowest == 0 &&
                     look->highest + 1 == (double)tally.distinct &&
                     tally.distinct < tally.present / 2;
  if (is_target && tally.are_whole && (tally.distinct <= FEW_VALUES || are_indices))
    look->levels = tally.distinct;
  look->use = look->levels && !look->rank ? USE_CATEGORY : USE_NUMBERS;
  if (look->rank && look->levels && look->lowest >= 0 && look->highest < MOST_MASK_LEVELS)
    look->levels = (int64_t)look->highest + 1;
  if (look->rank == 1) look->levels = 0;
  if (tally.distinct < 2 && (!look->rank || !tally.present))
    return leave_out(look, tally.present ? "never changes" : "is empty");
  return is_target || !is_identifier(survey, look, tally) ||
         leave_out(look, "looks like an identifier");
}

// ---- Pictures ----

// A small network has no use for more pixels.
static void choose_size(Look *look, const Picture *picture, int64_t longest) {
  double scale =
      look->is_bytes
          ? fmin(1, (double)longest / fmax((double)picture->height, (double)picture->width))
          : 1;
  look->rank = 3;
  look->shape[0] = (int64_t)fmax(1, round((double)picture->height * scale));
  look->shape[1] = (int64_t)fmax(1, round((double)picture->width * scale));
}

// What a target's pictures hold, as long as they may be masks.
typedef struct {
  bool seen[256]; // as the values of picture(..., 1, interpolation = "nearest")
  uint32_t colours[MOST_MASK_LEVELS];
  int colour_count;
  bool is_no_mask;
} MaskValues;

static void add_colours(MaskValues *mask, const Picture *picture) {
  for (int64_t k = 0; !mask->is_no_mask && k < picture->height * picture->width; k++) {
    uint32_t colour = (uint32_t)little_endian(picture->pixels.data + k * picture->channels, 3);
    int i = 0;
    while (i < mask->colour_count && mask->colours[i] != colour) i++;
    mask->is_no_mask = i == MOST_MASK_LEVELS;
    if (i == mask->colour_count && !mask->is_no_mask) mask->colours[mask->colour_count++] = colour;
  }
}

// It spends the picture.
static void add_mask_values(MaskValues *mask, Picture *picture) {
  if (picture->type == NUMBER_U8 && picture->channels > 2) add_colours(mask, picture);
  if (mask->is_no_mask) return;
  int64_t size = picture->height * picture->width;
  AUTO_FREE unsigned char *values = heap_zeroed((size_t)size, 1);
  PictureForm form = {picture->height, picture->width, 1, NUMBER_U8, RESIZE_NEAREST};
  mask->is_no_mask = !picture_fit("", picture, &form, values, IGNORED_ERROR);
  for (int64_t k = 0; k < size; k++) mask->seen[values[k]] = true;
}

// 0 for no mask, as where two colours have the same grey.
static int64_t count_mask_levels(const MaskValues *mask) {
  int64_t distinct = 0, highest = 0;
  for (int value = 0; value < 256; value++)
    if (mask->seen[value]) distinct++, highest = value;
  if (mask->is_no_mask || distinct < mask->colour_count || distinct > MOST_MASK_LEVELS) return 0;
  return highest < MOST_MASK_LEVELS ? highest + 1 : distinct;
}

static bool look_at_pictures(const Survey *survey, Look *look, bool is_target, Error *error) {
  AUTO(texts_free) Texts paths = {0};
  if (!picture_paths(look->array, &paths, error)) return false;
  MaskValues mask = {0};
  Picture first = {0}; // only its size
  int64_t count = paths.count < SAMPLED_PICTURES ? paths.count : SAMPLED_PICTURES;
  look->use = USE_PICTURE;
  for (int64_t i = 0; i < count; i++) {
    const char *path = texts_at(&paths, i * paths.count / count);
    AUTO(picture_free) Picture picture = {0};
    look->has_gaps |= !*path;
    if (!*path) continue;
    if (!picture_load(path, &picture, error)) return false;
    look->is_bytes = picture.type == NUMBER_U8;
    if (!first.height) first = (Picture){picture.height, .width = picture.width};
    int64_t channels = !look->is_bytes ? picture.channels
                       : picture.channels > 2 || (picture.has_palette && !is_target) ? 3
                                                                                     : 1;
    if (channels > look->shape[2]) look->shape[2] = channels;
    if (is_target) add_mask_values(&mask, &picture);
  }
  look->levels = is_target ? count_mask_levels(&mask) : 0;
  look->is_bytes |= look->levels > 0;
  if (look->levels) look->shape[2] = 1;
  if (first.height) choose_size(look, &first, is_target || survey->target.rank ? 128 : 64);
  return true;
}

// ---- Text ----

static bool reads_as_dates(const Texts *texts, const char *format, Look *look) {
  double last = -INFINITY;
  look->is_sorted = true;
  look->has_clock = look->has_gaps = false;
  for (int64_t row = 0; row < texts->count; row++) {
    double time = last;
    look->has_gaps |= !*texts_at(texts, row);
    if (*texts_at(texts, row) &&
        !date_read(texts_at(texts, row), format, CALENDAR_GREGORIAN, &time))
      return false;
    look->is_sorted &= time >= last;
    look->has_clock |= fabs(fmod(time, DAY_SECONDS)) > 0;
    last = time;
  }
  look->format = format;
  return true;
}

// Of two formats that fit, one that puts the rows in order wins.
static bool find_format(const Texts *texts, Look *look) {
  const char *formats[2] = {0};
  if (reads_as_dates(texts, NULL, look)) return true;
  int count = formats_that_fit(texts, formats);
  int best = count == 2 && reads_as_dates(texts, formats[1], look) && look->is_sorted &&
             reads_as_dates(texts, formats[0], look) && !look->is_sorted;
  look->other_format = formats[!best];
  return count && reads_as_dates(texts, formats[best], look);
}

// A table may have the time of day in the next column.
static bool find_clock(const Survey *survey, Look *look, Error *error) {
  SourceArray *pair[] = {look->array, look->array + 1};
  const DataSource *source = survey->source;
  if (look->has_clock || !source->form || pair[1] == source->arrays + source->count ||
      !(pair[1]->wanted & WANT_TEXT))
    return true;
  AUTO(texts_free) Texts joined = {0};
  if (!texts_join((ArrayList){pair, 2}, NULL, &joined, error)) return false;
  Look both = *look;
  both.clock = pair[1];
  if (find_format(&joined, &both)) *look = both;
  return true;
}

static bool judge_text(const Survey *survey, Look *look, bool is_target, const Texts *texts) {
  int64_t present = 0, numbers = 0;
  const char *word = "";
  bool says_anything = false, has_fractions = false;
  for (int64_t row = 0; row < texts->count; row++) {
    const char *text = texts_at(texts, row);
    bool is_word = cell_kind((Cell){.text = bytes_of(text)}) == CELL_TEXT;
    present += *text != '\0';
    says_anything |= text[strspn(text, ",;")] != '\0';
    numbers += *text && !is_word;
    has_fractions |= !is_word && strpbrk(text, ".,");
    if (is_word) word = text;
  }
  AUTO_FREE int32_t *codes = heap_zeroed((size_t)texts->count, sizeof *codes);
  json_auto_t *levels = levels_find(texts, is_target ? MOST_CLASSES : MOST_LEVELS, codes);
  look->use = USE_CATEGORY;
  look->levels = (int64_t)json_array_size(levels);
  look->has_gaps = present < texts->count;
  if (!says_anything) return leave_out(look, "is empty");
  if (levels && look->levels < 2) return leave_out(look, "never changes");
  if (numbers > present / 2 && (!levels || look->levels > FEW_VALUES || has_fractions))
    return leave_out(look, arena_format(survey->arena, "has text among its numbers, such as %s",
                                        quoted(survey->arena, word)));
  bool are_rare = look->levels > present / 8 &&
                  (look->levels > FEW_VALUES || texts->size > 20 * (size_t)present);
  return (levels && (is_target || !are_rare)) || leave_out(look, "is free text or an identifier");
}

// A forecast would lose its times to one cell such as "Total", which the reader of times names.
static bool check_mostly_dates(const Survey *survey, Look *look, const Texts *texts, Error *error) {
  int64_t dates = 0;
  for (int64_t row = 0; survey->past && row < texts->count; row++)
    dates += date_read(texts_at(texts, row), NULL, CALENDAR_GREGORIAN, &(double){0});
  Times times = {0};
  bool done = 10 * dates <= 9 * texts->count ||
              times_read((ArrayList){&look->array, 1}, NULL, false, NULL, &times, error);
  buffer_free(&times.values);
  return done;
}

static bool look_at_text(const Survey *survey, Look *look, bool is_target, Error *error) {
  AUTO(texts_free) Texts texts = {0};
  if (!array_read_texts(look->array, &survey->options.rows.missing_values, &texts, error))
    return false;
  int64_t row = 0;
  while (row < texts.count - 1 && !*texts_at(&texts, row)) row++;
  if (has_picture_ending(texts_at(&texts, row)))
    return look_at_pictures(survey, look, is_target, error);
  if (!*texts_at(&texts, row) || !find_format(&texts, look))
    return check_mostly_dates(survey, look, &texts, error) &&
           judge_text(survey, look, is_target, &texts);
  if (is_target) return leave_out(look, "holds dates");
  look->use = USE_DATE;
  return find_clock(survey, look, error);
}

// ---- Any array ----

// Of the first rows, and for a column of all.
static bool look_at_numbers(const Survey *survey, Look *look, bool is_target, Error *error) {
  Array form = array_form(look->array);
  look->rank = form.rank - !look->is_fixed;
  memcpy(look->shape, form.shape + !look->is_fixed, (size_t)look->rank * sizeof *form.shape);
  if (array_size(&form) == 0) return leave_out(look, "is empty");
  int64_t width = array_size(&form) / form.shape[0],
          rows = form.rank == 1 ? form.shape[0] : SAMPLED_VALUES / width + 1;
  if (rows > form.shape[0]) rows = form.shape[0];
  AUTO(buffer_free) HostBuffer values = {0};
  if (!buffer_allocate(&values, (size_t)(rows * width) * sizeof(double), look->array->name, error))
    return false;
  DataSink sink = {NUMBER_F64, values.data, width, 1,
                   .codes = &survey->options.rows.missing_values};
  if (!array_read_rows(look->array, 0, rows, false, &sink, error)) return false;
  judge_numbers(survey, look, is_target, (double *)values.data, rows * width);
  look->is_bytes = form.type == NUMBER_U8 && look->rank > 1 && !look->has_gaps &&
                   !first_part(look->array)->conventions;
  return true;
}

bool look_at(Survey *survey, Look *look, bool is_target, Error *error) {
  const FileArray *part = first_part(look->array);
  *look = (Look){look->array, .is_fixed = look->is_fixed, .stray = NAN};
  if (part->holding == HOLDS_PICTURES) return look_at_pictures(survey, look, is_target, error);
  if (part->time.unit > 0 && part->form.rank == 1) return leave_out(look, NULL);
  bool is_text =
      survey->source->form ? look->array->wanted & WANT_TEXT : part->holding == HOLDS_TEXT;
  return (is_text ? look_at_text : look_at_numbers)(survey, look, is_target, error);
}

// An array of a source as one whole, across its files.
#include "runtime/data/arrays/source.h"

#include "runtime/data/arrays/agreement.h"
#include "runtime/data/csv/body.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/elements.h"
#include "runtime/support/json.h"
#include "runtime/support/parallel.h"

#include <inttypes.h>
#include <stdlib.h>

static int part_count(const SourceArray *array) {
  return array->is_fixed ? 1 : array->file_count;
}

// ---- Preparing ----

typedef struct {
  const DataSource *source;
  SourceFile *files;
} Preparation;

static FileArray *part_in(const SourceArray *array, const SourceFile *file) {
  const char *name = first_part(array)->name;
  if (array->index < file->count && strcmp(file->arrays[array->index].name, name) == 0)
    return &file->arrays[array->index];
  return source_file_find(file, name);
}

static bool pass_on_wishes(const DataSource *source, const SourceFile *files, int64_t index,
                           bool *is_needed, Error *error) {
  for (const SourceArray *array = source->arrays; array < source->arrays + source->count; array++) {
    if (!array->wanted || array->files != files || index >= part_count(array)) continue;
    FileArray *part = part_in(array, &files[index]);
    if (!part)
      return FAIL(error,
                  "%s has no \"%s\", which %s has" REMEDY
                  "narrow the pattern to files of one kind, or give each array its own, as in "
                  "a='a*.nc',b='b*.nc'",
                  files[index].path, first_part(array)->name, files->path);
    part->wanted |= array->wanted;
    *is_needed |= is_undescribed(part);
  }
  return true;
}

typedef struct {
  const Conventions *conventions;
  MaskCounts counts;
} Masking;

static void count_masked(void *context, int64_t at, NumberType type, const void *values,
                         int64_t count) {
  (void)at;
  Masking *masking = context;
  for (int64_t i = 0; i < count; i++)
    conventions_mask(masking->conventions, &(double){element_load(type, values, i)}, 1,
                     &masking->counts);
}

static bool settle_limits(const SourceFile *file, const FileArray *array, Error *error) {
  enum { SAMPLED_VALUES = 1 << 20 };
  if (!array->conventions || !array->conventions->limits_may_be_unpacked ||
      !array_size(&array->form))
    return true;
  int64_t all = array->form.rank ? array->form.shape[0] : 1,
          rows = SAMPLED_VALUES / (array_size(&array->form) / all) + 1;
  Masking masking = {.conventions = array->conventions};
  if (!source_file_read(file, array, 0, rows < all ? rows : all, count_masked, &masking, error))
    return false;
  conventions_settle_limits(array->conventions, masking.counts);
  array->conventions->limits_may_be_unpacked = false;
  return true;
}

static bool prepare_file(void *context, int64_t index, Error *error) {
  const Preparation *all = context;
  SourceFile *file = &all->files[index];
  bool was_listed = file->count > 0, is_needed = false;
  bool done = (was_listed || source_file_open(file, error)) &&
              pass_on_wishes(all->source, all->files, index, &is_needed, error) &&
              (!is_needed || ((!was_listed || source_file_open(file, error)) &&
                              file->reader->describe(file, error)));
  if (file->reader) file->reader->rest(file);
  for (FileArray *array = file->arrays; done && array < file->arrays + file->count; array++) {
    array->described = array->wanted;
    done = settle_limits(file, array, error);
  }
  return done;
}

static bool check_alike(const SourceArray *array, int index, Error *error) {
  const FileArray *first = array->parts[0], *part = array->parts[index];
  const char *path = array->files[index].path;
  const Array *a = &first->form, *b = &part->form;
  if (part->problem) return FAIL(error, "%s: the array %s %s", path, part->name, part->problem);
  if (index &&
      (a->rank != b->rank || (a->rank && memcmp(a->shape + 1, b->shape + 1,
                                                (size_t)(a->rank - 1) * sizeof *a->shape) != 0)))
    return FAIL(
        error,
        "%s: %s has the shape %s, but in %s it has %s" REMEDY
        "files are joined along the first axis, so bring them to one grid, or narrow the pattern",
        path, part->name, tuple_text(b->rank, b->shape).text, array->files->path,
        tuple_text(a->rank, a->shape).text);
  if (part->grid != first->grid || swapped_axis(part->axes, first->axes))
    return FAIL(error,
                "%s: %s lies on a grid with other coordinates than in %s" REMEDY
                "bring the files to one grid, or narrow the pattern",
                path, part->name, array->files->path);
  bool is_table = array->files[index].form && array->files->form;
  bool are_times = first->time.unit > 0;
  if ((is_table ||
       (part->holding == first->holding && !array->files[index].form && !array->files->form)) &&
      (part->time.unit > 0) == are_times && part->time.calendar == first->time.calendar &&
      (are_times || !units_differ(json_text_at(part->attributes, "units"),
                                  json_text_at(first->attributes, "units"))))
    return true;
  return FAIL(error,
              "%s: %s has other units, another calendar or another format than in %s" REMEDY
              "make them alike, or narrow the pattern",
              path, part->name, array->files->path);
}

static bool join_parts(SourceArray *array, Error *error) {
  array->parts = heap_resize((void *)array->parts, (size_t)array->file_count, sizeof *array->parts);
  array->starts = heap_resize(array->starts, (size_t)array->file_count + 1, sizeof *array->starts);
  array->starts[0] = 0;
  for (int i = 0; i < part_count(array); i++) {
    const FileArray *part = array->parts[i] = part_in(array, &array->files[i]);
    if (!check_alike(array, i, error)) return false;
    array->starts[i + 1] = array->starts[i] + (part->form.rank ? part->form.shape[0] : 1);
  }
  return true;
}

bool source_prepare(DataSource *source, Error *error) {
  for (int i = -1; i < source->item_count; i++) {
    const DataSource *owner = i < 0 ? source : source->items[i];
    int count = 0;
    for (const SourceArray *array = source->arrays; array < source->arrays + source->count; array++)
      if (array->wanted && array->files == owner->files && part_count(array) > count)
        count = part_count(array);
    if (!parallel_for(count, prepare_file, &(Preparation){source, owner->files}, error))
      return false;
  }
  for (SourceArray *array = source->arrays; array < source->arrays + source->count; array++)
    if (array->wanted && !join_parts(array, error)) return false;
  return true;
}

// ---- Facts ----

Array array_form(const SourceArray *array) {
  Array form = first_part(array)->form;
  form.data = NULL;
  if (form.rank) form.shape[0] = array_rows(array);
  return form;
}

const char *array_axis(const SourceArray *array, int axis) {
  return json_text_at(json_array_get(first_part(array)->axes, (size_t)axis), "name");
}

static int part_of_row(const SourceArray *array, int64_t row) {
  return (int)range_holding(array->starts, part_count(array), row);
}

Place array_place(const SourceArray *array, int64_t row) {
  int index = part_of_row(array, row);
  const SourceFile *file = &array->files[index];
  const FileArray *part = array->parts[index];
  row -= array->starts[index];
  if (file->form) return body_place(file->form, row, (int)(part - file->arrays));
  Place place;
  if (file->arrays->holding == HOLDS_PICTURES)
    snprintf(place.text, sizeof place.text, "%s", texts_at(&file->arrays->texts, row));
  else
    snprintf(place.text, sizeof place.text, "%s: %.200s, row %" PRId64, file->path, part->name,
             row + 1);
  return place;
}

const char *array_text_at(const SourceArray *array, int64_t row) {
  int index = part_of_row(array, row);
  return texts_at(&array->parts[index]->texts, row - array->starts[index]);
}

int64_t *array_cut(const SourceArray *array, int64_t rows, int64_t most, int64_t *count) {
  int64_t *starts = NULL, pushed = 0, last = 0;
  HEAP_PUSH(starts, pushed, 0);
  for (int i = 0; i < part_count(array); i++) {
    int64_t chunk = array->parts[i]->chunk_rows > 1 ? array->parts[i]->chunk_rows : 1,
            end = array->starts[i + 1];
    int64_t step = chunk > most ? most : round_up(rows, chunk);
    if (step < rows) step = rows;
    for (int64_t at = array->starts[i] + step; at < end; at += step)
      HEAP_PUSH(starts, pushed, last = at);
    // Small files share a block.
    if (end > last && (2 * (end - last) >= rows || end == array_rows(array)))
      HEAP_PUSH(starts, pushed, last = end);
  }
  *count = pushed - 1;
  return starts;
}

// ---- Reading ----

bool array_read_rows(const SourceArray *array, int64_t first, int64_t rows, bool as_times,
                     DataSink *sink, Error *error) {
  for (int i = part_of_row(array, first); i < part_count(array) && array->starts[i] < first + rows;
       i++) {
    const FileArray *part = array->parts[i];
    int64_t low = first > array->starts[i] ? first : array->starts[i], skipped = low - first;
    int64_t end = first + rows < array->starts[i + 1] ? first + rows : array->starts[i + 1];
    DataSink own = *sink;
    own.values += skipped * own.width * own.step * number_size(own.type);
    if (own.gaps) own.gaps += skipped;
    own.conventions = part->conventions;
    if (as_times) own.time = part->time;
    if (!source_file_read(&array->files[i], part, low - array->starts[i], end - low, sink_take,
                          &own, error))
      return false;
    if (!own.has_misfit) continue;
    sink->has_misfit = true;
    sink->misfit = skipped * own.width + own.misfit;
    sink->misfit_value = own.misfit_value;
    break;
  }
  return true;
}

static bool holds_text(const SourceArray *array) {
  return !array->files->form && first_part(array)->holding != HOLDS_NUMBERS;
}

bool array_read_all(const SourceArray *array, bool as_times, const MissingCodes *codes,
                    HostBuffer *values, Error *error) {
  Array form = array_form(array);
  int64_t rows = array_rows(array);
  if (holds_text(array))
    return FAIL(error, "%s: %s holds no numbers", array->files->path, array->name);
  if (!buffer_allocate_or_spill(values, (size_t)array_size(&form) * sizeof(double),
                                array->files->path, error))
    return false;
  DataSink sink = {NUMBER_F64, values->data, rows ? array_size(&form) / rows : 1, 1,
                   .codes = codes};
  return array_read_rows(array, 0, rows, as_times, &sink, error);
}

static bool print_numbers(const SourceArray *array, const MissingCodes *codes, Texts *texts,
                          Error *error) {
  const FileArray *part = first_part(array);
  AUTO(buffer_free) HostBuffer buffer = {0};
  if (!array_read_all(array, true, codes, &buffer, error)) return false;
  for (int64_t row = 0; row < array_rows(array); row++) {
    double value = ((const double *)buffer.data)[row];
    DateText text = {""};
    if (part->time.unit > 0)
      text = date_text(part->time.calendar, value, fmod(value, DAY_SECONDS) != 0);
    else if (!is_real(part->form.type) && fabs(value) >= 0x1p53)
      return FAIL(error,
                  "%s: the number is too large to keep all its digits" REMEDY
                  "save the array as text",
                  array_place(array, row).text);
    else if (value == floor(value) && fabs(value) < 0x1p53)
      snprintf(text.text, sizeof text.text, "%" PRId64, (int64_t)value);
    else if (!isnan(value))
      snprintf(
          text.text, sizeof text.text, "%s",
          shortest_decimal(part->form.type == NUMBER_F32 ? NUMBER_F32 : NUMBER_F64, value).text);
    texts_add_raw(texts, text.text);
  }
  return true;
}

static bool is_missing_cell(const char *text, const MissingCodes *codes) {
  Cell cell = {.text = bytes_of(text)};
  double value = codes && codes->count ? cell_value(cell) : NAN;
  for (int i = 0; codes && i < codes->count; i++)
    if (value == codes->values[i]) return true;
  return cell_is_missing(cell);
}

bool array_read_texts(const SourceArray *array, const MissingCodes *codes, Texts *texts,
                      Error *error) {
  Array form = array_form(array);
  if (form.rank == 0 || array_size(&form) != form.shape[0])
    return FAIL(error, "%s: %s has the shape %s, but one value for each row is needed",
                array->files->path, array->name, tuple_text(form.rank, form.shape).text);
  if (!array->files->form && !holds_text(array)) return print_numbers(array, codes, texts, error);
  for (int i = 0; i < part_count(array); i++)
    for (int64_t row = 0; row < array->parts[i]->texts.count; row++) {
      const char *text = texts_at(&array->parts[i]->texts, row);
      texts_add_raw(texts, array->files->form && is_missing_cell(text, codes) ? "" : text);
    }
  return true;
}

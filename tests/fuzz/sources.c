// The parsers of our own behind fields and sources. HDF5, NetCDF and pictures are their libraries'.
#include "runtime/data/dataset.h"
#include "tests/fuzz/targets.h"

#include <stdlib.h>

static Error error;

// A date, then its format or else CF's units and calendar, on lines of their own.
bool fuzz_dates(Bytes file) {
  AUTO_FREE char *text = heap_format("%.*s", (int)file.size, file.data);
  char *rest = text;
  const char *date = strsep(&rest, "\n"), *second = rest ? strsep(&rest, "\n") : "",
             *calendar = rest ? strsep(&rest, "\n") : "";
  TimeUnits units = time_units_read(second, calendar);
  double time = 0;
  if (!date_read(date, strchr(second, '%') ? second : NULL, units.calendar, &time)) return false;
  double again = 0;
  if (!is_date(time)) abort();
  if (date_read(date_text(units.calendar, time, true).text, NULL, units.calendar, &again) &&
      fabs(again - time) > 1)
    abort();
  date_text(CALENDAR_GREGORIAN,
            time_in_gregorian(units.calendar, time_after(units.calendar, time, units.unit, 3)),
            false);
  return true;
}

#define FIELD(...) .field = {.is_declared = true, __VA_ARGS__}

static const TfccColumn COLUMNS[] = {
    {{"x", NUMBER_F32, 1, {2}}, FIELD(.allows_nan = true, .window = WINDOW_PAST, .from = "v")},
    {{"kind", NUMBER_I32, 0, {0}},
     .index_limit = 3,
     FIELD(.kind = FIELD_CATEGORY, .level_limit = 3)},
    {{"day", NUMBER_I32, 1, {2}}, FIELD(.kind = FIELD_DATE)},
    {{"target", NUMBER_F32, 1, {1}}, true, FIELD(.window = WINDOW_FUTURE, .from = "v")}};

// A table or an npz file, to train on and then to predict from.
static bool load_fields(const char *path, DatasetOptions options) {
  Dataset *dataset = dataset_open(path, &options, &error);
  Rows rows, validation;
  AUTO(captions_free) Captions captions = {0};
  uint64_t fingerprint = 0;
  bool taken = dataset && dataset_load(dataset, SPLIT_TRAIN, &rows, &error) &&
               dataset_caption(dataset, SPLIT_TRAIN, &rows, &captions, &error) &&
               dataset_fingerprint(dataset, SPLIT_TRAIN, &fingerprint, &error);
  if (taken && !options.without_targets) {
    dataset_hold_out(dataset, 0.3, 0, &rows, &validation, &error);
    options.schema = dataset_schema(dataset);
    options.without_targets = true;
    load_fields(path, options);
  }
  dataset_close(dataset);
  return taken;
}

bool fuzz_fields(Bytes file) {
  const char *path = fuzz_file(file);
  if (source_is_joined(path)) return false;
  load_fields(path,
              (DatasetOptions){COLUMNS, 4, .splits_rows = true,
                               .rows = {.groups = "kind", .test_from = "2024-01-04", .stride = 2}});
  return load_fields(path,
                     (DatasetOptions){COLUMNS, 4, .keep = "kind,v", .rows.drops_missing = true});
}

// The text of --data, kept to the current folder, which holds one table.
bool fuzz_place(Bytes file) {
  AUTO_FREE char *place = heap_format("%.*s", (int)file.size, file.data);
  if (strpbrk(place, "/~.") || strlen(place) > 64) return false;
  fuzz_file(bytes_of("v,w\n1,2\n"));
  DatasetOptions options = {0};
  DataSource *source = source_open(place, SPLIT_TRAIN, &options, &error);
  source_close(source);
  return source != NULL;
}

// What `tfcc init` finds in a source: which array is the target, and how a model can use the
// others.
#pragma once

#include "ir/support/text.h"
#include "runtime/data/fields/field.h"

#define VALIDATION_SHARE 0.2

typedef enum { USE_NOT, USE_NUMBERS, USE_CATEGORY, USE_DATE, USE_PICTURE } ArrayUse;

typedef struct {
  SourceArray *array; // NULL in a published layout, whose arrays have no names
  ArrayUse use;
  const char *reason; // why it is left out, or NULL if that goes without saying
  int rank;           // of a row
  int64_t shape[ARRAY_MAX_RANK];
  bool is_fixed, is_bytes, has_gaps;
  int64_t levels; // of text, or of a few whole numbers; else 0

  double lowest, highest, stray; // the last is a far-off value that repeats, or NaN

  const char *format, *other_format; // of a date; NULL for ISO's, and where no other fits
  SourceArray *clock;                // a column with the times of its days, or NULL
  bool has_clock, is_sorted;
} Look;

typedef struct {
  Arena *arena;
  const char *place; // as the user gave it
  int64_t past;      // --past, or 0
  DatasetOptions options;

  DataSource *source; // NULL for a published layout
  char *validation;   // the split that it brings along, or NULL
  int64_t rows;
  LIST(Look) inputs; // with those that are left out, and in a forecast with the target
  Look target;
  MissingCodes doubts; // far-off values that may be real; the options have those that are not
  SourceArray *time, *groups; // for the keys of these names, or NULL
  bool ignores_gaps;          // in time, which would leave too few windows
} Survey;

// The first four members are set. Close it either way.
bool survey_take(Survey *survey, Error *error);
void survey_close(Survey *survey);

// look.c: all of a column is looked at, and a sample of a large array.
bool look_at(Survey *survey, Look *look, bool is_target, Error *error);

// Whether the name ends in that word, as "plot_id", "Sample No." and "PassengerId" do.
bool has_last_word(const char *name, const char *wanted);

// series.c: for a forecast, chooses `time` and `groups` so that there are windows to train on.
bool survey_series(Survey *survey, Error *error);

// model_text.c: NULL on failure. `notes` gets what the user should see at once.
const char *model_text(const Survey *survey, const char *name, Text *notes, Error *error);

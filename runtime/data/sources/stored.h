// One column of a program as a reader found it. Every format ends here, and is then converted and
// checked in the same way.
#pragma once

#include "runtime/data/sources/options.h"
#include "runtime/formats/archive.h"
#include "runtime/formats/array.h"

typedef struct {
  char text[1280];
} Place;

typedef struct Stored Stored;
struct Stored {
  Content content;
  Array array; // its first axis counts rows; no data for a column that was not read
  // Names a value's place in the user's terms. NULL where the content is the array's own file.
  Place (*locate)(const Stored *stored, int64_t row, int64_t column);
  void *context; // for `locate`; freed with the content
  bool *gaps;    // by row: it has a missing value that the column cannot take. NULL if none has.
};

// Parses the content, which is an npy or an IDX file.
bool stored_parse(Stored *stored, Error *error);

// Reads and parses one member for each of `stored`, side by side.
bool stored_unpack(const Archive *archive, const Member *const *members, int count, Stored *stored,
                   Error *error);

void stored_free(Stored *stored);
// Gives the array other values of the same shape.
void stored_replace(Stored *stored, HostBuffer values, NumberType type);
Place stored_place(const Stored *stored, int64_t element);

// A column of one row, without the axis of its window.
TfccColumn column_of_row(const TfccColumn *column);

// Each of these takes such a column, and says what is wrong. They come in this order.
bool stored_check_shape(const Stored *stored, const TfccColumn *column, Error *error);
// Leaves the array dense, aligned and of the column's type, with NaN for the codes.
bool stored_convert(Stored *stored, const TfccColumn *column, const MissingCodes *codes,
                    Error *error);
// Refuses infinities.
bool stored_find_gaps(Stored *stored, const TfccColumn *column, Error *error);
// Of indices and probabilities.
bool stored_check_ranges(const Stored *stored, const TfccColumn *column, Error *error);

// For a value that the column's type cannot hold. Returns false.
bool refuse_number(Place place, const TfccColumn *column, double value, Error *error);
// For a row with a gap. `tally` says how many there are, or is "". Returns false.
bool refuse_gap(const Stored *stored, const TfccColumn *column, int64_t row, const char *tally,
                Error *error);

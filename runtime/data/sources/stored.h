// One column of a program as a reader found it. Every format ends here, and is then converted and
// checked in the same way.
#pragma once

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
};

// Parses the content, which is an npy or an IDX file.
bool stored_parse(Stored *stored, Error *error);

// Reads and parses one member for each of `stored`, side by side.
bool stored_unpack(const Archive *archive, const Member *const *members, int count, Stored *stored,
                   Error *error);

// Leaves the array dense, aligned and of the column's type, or says what is wrong with it.
bool stored_fit(Stored *stored, const TfccColumn *column, Error *error);

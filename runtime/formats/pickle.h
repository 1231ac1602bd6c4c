// Python's pickles, protocols 2 to 5, parsed as data. A pickle is a program for a stack machine;
// its calls are recorded here and never made.
#pragma once

#include "runtime/formats/array.h"

enum { PICKLE_MAX_OBJECTS = 1 << 22 };

typedef enum {
  PICKLE_OTHER,   // None, or a float
  PICKLE_INTEGER, // or a boolean
  PICKLE_STRING,  // of text or of bytes
  PICKLE_LIST,    // or a tuple
  PICKLE_DICT,    // keys and values in turn
  PICKLE_NAME,    // of a class or function
  PICKLE_CALL,    // what was called, its arguments, and the state given to the result if any
} PickleKind;

typedef struct PickleValue PickleValue;
struct PickleValue {
  PickleKind kind;
  int count;
  PickleValue **items;
  int64_t integer;
  Bytes text;
  PickleValue *older; // chains all values, to free them
};

// Zeroed, or after a failure to parse, it may still be freed.
typedef struct {
  const PickleValue *root;
  PickleValue *newest;
} Pickle;

bool is_pickle(Bytes file);
// The values point into `file`. Messages call it `name`.
bool pickle_parse(const char *name, Bytes file, Pickle *pickle, Error *error);
void pickle_free(Pickle *pickle);

// A dict's entry, or NULL.
const PickleValue *pickle_entry(const PickleValue *dict, const char *key);
// Reads a NumPy array or a list of integers. The array points into the file, or into `storage`,
// which the caller frees.
bool pickle_array(const char *name, const PickleValue *value, Array *array, HostBuffer *storage,
                  Error *error);

// What model.save() writes: a .keras archive, the same as a folder, or a legacy .h5 file.
// The JSON of to_json() goes with weights that are laid out as in either.
#pragma once

#include "compiler/interop/import.h"
#include "compiler/interop/spelling.h"
#include "runtime/formats/archive.h"
#include "runtime/formats/hdf5/file.h"
#include "runtime/support/json.h"

typedef struct {
  const char *path; // "layers/dense/vars/0" in any version, or in a legacy file "dense/kernel:0"
  const Hdf5Array *array;
  bool is_claimed;
} StoredWeight;

typedef LIST(StoredWeight *) StoredWeights;

// Zeroed, or after a failure to open, it may still be closed.
typedef struct {
  json_t *model;                 // tuples are plain arrays in both
  json_t *training;              // what compile() was given, or NULL
  const char *version, *backend; // "" if the file does not say
  bool is_legacy;
  Hdf5 weights;
  StoredWeights all_stored; // the layers' weights in a .keras file
  Table stored;
  Table lists;                       // StoredWeights, for each outermost layer of a legacy file
  LIST(const char *) order;          // of those layers that have any
  LIST(const Hdf5Array *) optimizer; // its variables, in their order
  Archive archive;
  Content weights_file;
} Saved;

bool saved_open(Saved *saved, const Import *import, Error *error);
void saved_close(Saved *saved);
// A path that ends in a slash finds any weight below it. NULL if there is none.
StoredWeight *saved_weight(const Saved *saved, const char *path);
// Those of a legacy file's outermost layer, in their order.
StoredWeights saved_list(const Saved *saved, const char *layer);
// The integers of a text file beside a layer's weights, as a new array. NULL if there is none.
json_t *saved_asset(Arena *arena, const Saved *saved, const char *group, const char *name);

// ---- Looking into a configuration. All take NULL, and anything of the wrong kind. ----

// Absent, null, false, zero or empty.
bool is_nothing(const json_t *value);
// Of an object that Keras serialized, without the package that it may be registered under.
const char *class_of(const json_t *object);
// The class that names its group of weights, also after `synonyms_resolve` has given it another.
const char *saved_class_of(const json_t *object);
const json_t *config_of(const json_t *object);
// Whether it was defined outside Keras. Legacy files do not tell.
bool is_custom(const json_t *object);
// As Keras does it: "Conv2DTranspose" gives "conv2d_transpose".
const char *snake_case(Arena *arena, const char *name);

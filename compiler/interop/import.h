// What every importer fills in: the text of a model file, its weights, and all that stood in the
// way. Importers write the language; there is no second front end.
#pragma once

#include "compiler/syntax/program.h"
#include "ir/graph/graph.h"
#include "ir/support/text.h"
#include "runtime/formats/array.h"

#define GAP_MESSAGE "this gap is still to be filled"

// `--shape [INPUT=]3,224,224`: the lengths of one example, for axes that the file leaves open.
typedef struct {
  const char *input; // NULL stands for every input
  int rank;
  int64_t lengths[TFCC_MAX_RANK];
  bool is_used;
} GivenShape;

typedef struct {
  Arena *arena;
  const char *path; // as the user gave it
  Bytes file;       // lasts until the weights are written, so they may point into it
  const char *name; // for the model: the output's, which may need fresh_identifier
  LIST(GivenShape) shapes;
  LIST(Define) defines;     // `-D sequence=128`, for axes that the file names
  const char *batch_axis;   // `--batch-axis`, or NULL
  const char *weights_path; // where `file` holds only a model's configuration
  bool allows_gaps;         // `--gaps`

  Text source;
  Text training; // a train block, which is left out with a note if the front end refuses it
  bool training_is_partial; // it lacks something that matters, and becomes a comment
  bool needs_f64;           // see import_require_f64
  int gaps;                 // defs that fail with GAP_MESSAGE until the user has written them
  bool could_leave_gaps;    // in place of some of the refusals
  LIST(NamedArray) weights;
  LIST(const char *) refusals, notes;
} Import;

// False means a damaged file. Whatever is only unsupported goes to import_refuse, and the importer
// carries on, so that the user learns of all of it at once.
typedef bool Importer(Import *import, Error *error);

// "layer conv_1 (Conv2D)", "data_format = channels_first". Both may hold text from the file.
void import_refuse(Import *import, const char *place, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// What the file leaves ambiguous, or what is left out and changes no result. The import succeeds,
// and the note stands both on the screen and in the model file.
void import_note(Import *import, const char *format, ...) __attribute__((format(printf, 2, 3)));
// For a file that f32 would get wrong: a note, and a check that fails under any other precision.
void import_require_f64(Import *import, const char *cause);
// The model file: the notes as comments, and then the source.
const char *import_text(const Import *import);

// The name is the whole path, "dense/kernel". The array is dense, and stays until the end.
void import_weight(Import *import, const char *name, Array array);

// NULL if the user gave no shape for this input.
const GivenShape *import_given_shape(Import *import, const char *input);

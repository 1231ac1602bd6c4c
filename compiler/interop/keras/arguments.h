// A configuration as the arguments of a call. The library has Keras's names, so its own signatures
// say what can be passed on and what is the default; whatever else is set, is refused.
#pragma once

#include "compiler/interop/keras/network.h"
#include "compiler/syntax/tree.h"

// One call that is being written.
typedef struct {
  Keras *keras;
  const Network *network; // whose tensors the values may be, or NULL
  const char *place;
  const Declaration *def;
  int axis_shift; // -1 where Keras counts the batch
  int positional; // so many parameters go without their names, and so do all that are required
  bool waits;     // the first argument comes later, so all others need their names
} Phrase;

void signatures_read(Keras *keras);
// Whatever its case and underscores: "LeakyReLU" finds leaky_relu. NULL if there is none.
const Declaration *signature_of(const Keras *keras, const char *name);
bool has_parameter(const Declaration *def, const char *name);

// Python takes 0, 1 and None for flags, and flags for numbers. This gives each argument in the
// saved configurations the kind that the library's def has.
void normalize_flags(const Keras *keras, json_t *saved);

// A copy of the object, which may be changed. Anything else gives an empty one.
json_t *editable(const Keras *keras, const json_t *object);
// Replaces an entry by text that is already in the language.
void set_spelt(json_t *values, const char *key, const char *text);
void rename_key(json_t *values, const char *from, const char *to);

const char *tensor_text_of(const Keras *keras, KerasTensor tensor);
const char *spell_value(const Phrase *phrase, const char *key, const json_t *value);
// "32, 3, activation = relu": all but the first argument, without those that equal their defaults.
const char *spell_arguments(const Phrase *phrase, json_t *values);
// A loss, metric, optimizer or the like, by its name or serialized, as a def of `library_file`
// that waits for its first argument. It refuses what it cannot spell.
const char *spell_function(const Phrase *around, const char *library_file, const json_t *value);

// The count of steps, which goes on from the saved one.
const char *spell_step(const Keras *keras);
// A function that waits for its first argument, with one more of the others.
const char *with_named(Arena *arena, const char *function, const char *key, const char *value);

// Adds a def that the library lacks to the model file, once, and returns its name.
const char *helper_def(Keras *keras, Helper helper);

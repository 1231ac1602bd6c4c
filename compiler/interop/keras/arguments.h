// A configuration as the arguments of a call. The library has Keras's names, so its own signatures
// say what can be passed on and what is the default; whatever else is set, is refused.
#pragma once

#include "compiler/interop/keras/defs.h"

// One call that is being written.
typedef struct {
  Keras *keras;
  const Network *network; // whose tensors the values may be, or NULL
  const char *place;
  const Declaration *def;
  int axis_shift; // -1 where Keras counts the batch
  int positional; // so many parameters go without their names, and so do all that are required
  bool waits;     // the first argument comes later, so all others need their names
  int kept_rank;  // a constant loses its leading axes of one element down to this rank
  ChannelLayout layout; // in which the def takes its tensors
} Phrase;

// Python takes 0, 1 and None for flags, and flags for numbers. This gives each argument in the
// saved configurations the kind that the library's def has.
void normalize_flags(const Keras *keras, json_t *saved);

// A copy of the object, which may be changed. Anything else gives an empty one.
json_t *editable(const Keras *keras, const json_t *object);
// Replaces an entry by text that is already in the language.
void set_spelt(json_t *values, const char *key, const char *text);
void rename_key(json_t *values, const char *from, const char *to);
void remove_keys(Arena *arena, json_t *values, const char *keys); // with spaces between

// Spells a tensor as Keras lays it out.
const char *tensor_text_of(const Keras *keras, KerasTensor tensor);
const char *spell_value(const Phrase *phrase, const char *key, const json_t *value);
// Whether the def takes all that is set.
bool takes_all(const Declaration *def, const json_t *values);
// "32, 3, activation = relu": all but the first argument, without those that equal their defaults.
const char *spell_arguments(const Phrase *phrase, json_t *values);
// A loss, metric, optimizer or the like, by its name or serialized, as a def from a file of
// one of these names, that waits for its first argument. It refuses what it cannot spell.
const char *spell_function(const Phrase *around, const char *files, const json_t *value);

// The count of steps, which goes on from the saved one.
const char *spell_step(const Keras *keras);
// A function that waits for its first argument, with one more of the others.
const char *with_named(Arena *arena, const char *function, const char *key, const char *value);

// "a, b" from "a" and "b", either of which may be empty.
const char *with_argument(Arena *arena, const char *arguments, const char *more);

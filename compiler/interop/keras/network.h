// A Keras model as a graph of calls, the same for Sequential and Functional, Keras 2 and 3.
#pragma once

#include "compiler/interop/defs.h"
#include "compiler/interop/keras/saved.h"
#include "compiler/interop/spelling.h"

typedef struct Network Network;

typedef struct {
  const char *name;
  const Hdf5Array *array;
} GapWeight;

// One object, however often and in whichever of the nested models it is called.
typedef struct {
  const json_t *serialized, *config;
  const char *class, *name;
  const char *place;     // for messages: "layer base/conv1 (Conv2D)"
  const char *group;     // of its weights in a .keras file
  const char *outermost; // the name of the model's own layer that it is, or lies in
  bool is_operation;     // what keras.ops, tf.* or an operator made
  Network *network;      // if it is a model itself

  // Filled in as it is written.
  bool is_frozen;
  const char *scope; // its name in the language
  const char *path;  // of its weights there, up to the last slash
  const char *gap;   // the def that stands in for it, or NULL
  bool has_no_slots; // its weights are a gap's, or have become arguments
  LIST(GapWeight) gap_weights;
} KerasLayer;

// Of a tensor that has its channels first in Keras, and last here. Zeroed, it is laid out alike.
typedef struct {
  int rank;      // the axes of space after the channels, or ANY_RANK
  bool has_time; // an axis before them
} ChannelLayout;

enum { ANY_RANK = -1 };

typedef struct KerasCall KerasCall;

// See stripped_masks.h.
typedef struct {
  int index;              // among the results of the call that loses its mask
  const KerasCall *given; // that call, or one that passes its result on
  const KerasCall *by;
  bool restores; // a nested model puts a mask that its call spells out back on the tensor
} MaskStripping;

struct KerasCall {
  const Network *network;
  KerasLayer *layer;
  const json_t *positional, *named; // the arguments; both NULL for an input
  LIST(KerasCall *) reads;
  int uses;            // as an argument or an output
  bool has_later_uses; // of a result other than its first
  enum { CALL_UNSEEN, CALL_ENTERED, CALL_ORDERED } progress;
  bool is_for_terms;  // it leads only to add_loss or add_metric
  int depth, arrival; // which decide when Keras runs it
  LIST(MaskStripping) strippings;

  // Filled in as it is written.
  const char *variable;
  bool gives_list;
  ChannelLayout layout;
  enum {
    GIVES_VALUES,
    GIVES_SHAPE,
    GIVES_BATCH_SIZE,
    GIVES_LENGTHS
  } gives;                // tf.shape(x) and its items
  bool is_scalar;         // one number for the whole batch
  const char *mask;       // an expression that marks the real steps of a padded sequence, or NULL
  const char *first_mask; // of a nested model's input: what the model's first call gave it
};

typedef struct {
  KerasCall *call; // NULL for a value that is no tensor
  int index;       // among the call's results
} KerasTensor;

typedef LIST(KerasTensor) KerasTensors;

struct Network {
  LIST(KerasLayer *) layers;    // in the file's order
  LIST(KerasCall *) calls;      // each after those that it reads, and without the inputs
  int output_calls, loss_calls; // the first so many lead to outputs, and to those or add_loss
  KerasTensors inputs, outputs;
  Table entries;        // by the name that tensors refer to
  bool gives_its_input; // in prediction, as a Dropout does

  // Filled in as it is written.
  const char *def;
  bool uses_masks;
  const KerasCall *reader; // the call at hand, or NULL once it is the outputs
};

// One import from Keras.
typedef struct {
  Import *import;
  Arena *arena;
  Saved saved;
  json_t *kept; // owns the JSON that is made along the way
  Network *model;
  LIST(KerasLayer *) layers; // of all networks, each once
  bool shares_across;        // some layer belongs to two networks
  NumberType real;           // f64 if any layer computes in it
  bool is_version2;
  const json_t *optimizer; // NULL unless the model was compiled
  bool resumes;            // the file has the optimizer's state
  int32_t saved_steps;
  Names identifiers;
  Table signatures; // of the library's defs and those in defs/, by name
  DefCopier defs;
  Table activation_gaps; // the names of their defs, by those of the functions
} Keras;

// Reads the model's graph. False if the configuration makes no sense.
bool network_read(Keras *keras, Error *error);

KerasTensor tensor_of(const Network *network, const json_t *value);
// The tensors in a value, with lists flattened and dicts in the order of their keys.
KerasTensors tensors_in(Arena *arena, const Network *network, const json_t *value);

// Takes over a new value, which then lasts until the import ends.
json_t *keep(const Keras *keras, json_t *value);

// For what changes no prediction but cannot be trained as in Keras.
void refuse_training(const Keras *keras, const char *place, const char *cause);
// Takes back the refusals since the `first`, and says whether there were any. Each becomes a note
// with a consequence: this one, that only training is refused, or that something is left out.
bool soften_refusals(const Keras *keras, int first, const char *consequence);
bool refuse_only_training(const Keras *keras, int first);
bool leave_out_refused(const Keras *keras, int first);

// Tells the user if the type has 16 bits.
void note_rounding(const Keras *keras, const char *type);

// Whether a mask changes the layer's result.
bool reads_masks(const KerasLayer *layer);
// Keras 3 hands masks to many layers that only pass them on, as the writer does by itself.
bool is_idle_mask(const KerasCall *call, const char *key);
// The mask that the call of a nested model names for one of its inputs, or else none.
KerasTensor spelt_mask(const KerasCall *call, int index);

static inline bool is_class(const KerasLayer *layer, const char *class) {
  return strcmp(layer->class, class) == 0;
}

static inline bool is_nested_model(const KerasLayer *layer) {
  return layer->network && !is_class(layer, "TimeDistributed");
}

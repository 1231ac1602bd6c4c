// One call of a layer or an operation, in the language.
#pragma once

#include "compiler/interop/keras/arguments.h"

// `function(subject, arguments)`, which may also be written `subject |> function(arguments)`.
typedef struct {
  const char *subject;
  const char *function; // NULL if the subject is all there is
  const char *arguments;
  bool needs_variable;               // a mask refers to the subject again
  const char *then, *then_arguments; // one more function that the result is piped into, or NULL
} KerasStep;

// A layer's call while it is translated. Wrappers are looked through, so it may be the inner layer.
typedef struct {
  Phrase phrase;
  KerasCall *call;
  const char *class;
  int traits;
  json_t *values;
  KerasTensors inputs; // in the first argument
  bool unrolls;        // a TimeDistributed whose layer updates a state
} LayerTranslation;

static inline void refuse(const LayerTranslation *translation, const char *cause) {
  import_refuse(translation->phrase.keras->import, translation->phrase.place, "%s", cause);
}

// It also says in the call whether it gives a list, and what its mask and layout are. A layer that
// is a model has been written as a def.
KerasStep layer_step(Keras *keras, Network *network, KerasCall *call);

// `name`, `trainable` and `training`, which every call takes.
const char *common_arguments_of(const Keras *keras, const KerasCall *call, bool has_weights);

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

// Stands for a mask that cannot be followed, and is refused only if a layer needs it.
extern const char LOST_MASK[];

// It also says in the call whether it gives a list, and what its mask and layout are. A layer that
// is a model has been written as a def.
KerasStep layer_step(Keras *keras, Network *network, KerasCall *call);

// `name`, `trainable` and `training`, which every call takes.
const char *common_arguments_of(const Keras *keras, const KerasCall *call, bool has_weights);

// An expression, LOST_MASK or NULL.
const char *mask_of(const Keras *keras, KerasTensor tensor);
// The tensors that a call of a nested model takes.
KerasTensors network_arguments(const Keras *keras, const Network *outer, const KerasCall *call);

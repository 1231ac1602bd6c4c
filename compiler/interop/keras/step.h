// One call of a layer or an operation, in the language.
#pragma once

#include "compiler/interop/keras/arguments.h"

// `function(subject, arguments)`, which may also be written `subject |> function(arguments)`.
typedef struct {
  const char *subject;
  const char *function; // NULL if the subject is all there is
  const char *arguments;
  bool needs_variable; // a mask refers to the subject again
} KerasStep;

// Stands for a mask that cannot be followed, and is refused only if a layer needs it.
extern const char LOST_MASK[];

// Both also say in the call whether it gives a list, and what its mask is. A layer that is a model
// has been written as a def.
KerasStep layer_step(Keras *keras, Network *network, KerasCall *call);
KerasStep operation_step(Keras *keras, const Network *network, KerasCall *call);

// An expression, LOST_MASK or NULL.
const char *mask_of(const Keras *keras, KerasTensor tensor);
// The tensors that a call of a nested model takes.
KerasTensors network_arguments(const Keras *keras, const Network *outer, const KerasCall *call);

// What keras.ops, tf.* or an operator made, as opposed to a layer.
bool is_operation(const KerasLayer *layer);

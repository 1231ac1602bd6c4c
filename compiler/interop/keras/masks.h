// In Keras a mask travels with its tensor. Here it is an expression, which is followed from call to
// call and becomes an argument of each layer that reads it.
#pragma once

#include "compiler/interop/keras/step.h"

// Stands for a mask that cannot be followed, and is refused only if a layer needs it.
extern const char LOST_MASK[], LOST_MASK_CAUSE[];

// An expression, LOST_MASK or NULL.
const char *mask_of(const Keras *keras, KerasTensor tensor);

// Adds the masks to the layer's arguments, and returns the one that it would pass on.
const char *pass_masks(LayerTranslation *translation);
// What is left of that in the Keras that saved the file.
const char *mask_after(const Keras *keras, const KerasLayer *layer, const char *mask);
const char *mask_after_steps(Keras *keras, const char *mask, bool is_kept);
// For Masking and `mask_zero`.
void start_mask(const LayerTranslation *translation, KerasStep *step);

bool masks_only_in_training(const KerasLayer *layer);
void refuse_unmasked_statistics(const Keras *keras, const KerasLayer *layer);

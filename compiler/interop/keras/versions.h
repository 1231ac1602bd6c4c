// What other versions and backends of Keras computed from the same configuration.
#pragma once

#include "compiler/interop/keras/network.h"

// Whether the file is from a Keras before that version. "2.2.4-tf" comes after "2.2.4".
bool saved_before(const Keras *keras, const char *version);
// Keras 2 as a package of its own, as opposed to tf.keras.
bool is_multi_backend(const Keras *keras);
bool is_from_theano(const Keras *keras);
// Whether the penalty on a layer's output was the batch's sum, and not its mean.
bool sums_activity_penalties(const Keras *keras);
// Whether batch normalization with this configuration left padded steps out.
bool normalization_reads_mask(const Keras *keras, const json_t *config);
// Whether a layer that now follows masks neither read its input's nor passed it on.
bool dropped_masks(const Keras *keras, const char *class);

// Adds the arguments with which the library's def does what this layer did.
void adapt_to_version(const Keras *keras, const char *place, const char *class, json_t *values);
// The same for what matters only once the masks are among the values.
void adapt_masked_rows(const Keras *keras, const Declaration *def, json_t *values);

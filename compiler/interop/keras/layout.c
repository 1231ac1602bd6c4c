#include "compiler/interop/keras/layout.h"

#include "compiler/interop/keras/classes.h"

static const json_t *unwrapped(const KerasLayer *layer) {
  bool wraps = is_among(layer->class, "TimeDistributed SpectralNormalization");
  return wraps ? json_object_get(layer->config, "layer") : layer->serialized;
}

// Those without a number in their names take images.
static int axes_of_space(const char *class) {
  if (strcmp(class, "Flatten") == 0) return ANY_RANK;
  return strstr(class, "1D") ? 1 : strstr(class, "3D") ? 3 : 2;
}

// That of all its inputs, if they have one and the layer's `axis` is that of the channels.
static ChannelLayout shared_layout(const KerasCall *call) {
  const json_t *config = call->layer->config, *axis = json_object_get(config, "axis");
  size_t listed = json_array_size(json_array_get(call->positional, 0));
  bool has_constants = has_trait(call->layer->class, MERGES) && listed != (size_t)call->reads.count;
  if (!call->reads.count || has_constants || !is_nothing(json_object_get(config, "noise_shape")))
    return (ChannelLayout){0};
  ChannelLayout layout = call->reads.items[0]->layout;
  for (int i = 0; i < call->reads.count; i++) {
    const KerasCall *source = call->reads.items[i];
    if (source->gives_list || source->layout.rank != layout.rank ||
        source->layout.has_time != layout.has_time)
      return (ChannelLayout){0};
  }
  if (json_array_size(axis) == 1) axis = json_array_get(axis, 0);
  return !axis || json_integer_value(axis) == 1 + layout.has_time ? layout : (ChannelLayout){0};
}

ChannelLayout layout_taken(const KerasCall *call) {
  const json_t *layer = unwrapped(call->layer);
  const char *class = class_of(layer);
  if (strcmp(json_text_at(config_of(layer), "data_format"), "channels_first") != 0)
    return has_trait(call->layer->class, ANY_LAYOUT) ? shared_layout(call) : (ChannelLayout){0};
  // These would also order their weights or their results otherwise.
  if (is_among(class, "LocallyConnected1D LocallyConnected2D STFTSpectrogram"))
    return (ChannelLayout){0};
  return (ChannelLayout){axes_of_space(class),
                         is_class(call->layer, "TimeDistributed") || has_trait(class, RECURRENT)};
}

ChannelLayout layout_given(const KerasCall *call, ChannelLayout taken) {
  const json_t *layer = unwrapped(call->layer), *config = config_of(layer);
  bool ends_space = strncmp(class_of(layer), "Global", strlen("Global")) == 0 &&
                    is_nothing(json_object_get(config, "keepdims"));
  if (!taken.rank || taken.rank == ANY_RANK || ends_space) return (ChannelLayout){0};
  if (has_trait(call->layer->class, RECURRENT))
    taken.has_time = !is_nothing(json_object_get(config, "return_sequences"));
  return taken;
}

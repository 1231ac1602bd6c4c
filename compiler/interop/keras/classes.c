#include "compiler/interop/keras/classes.h"

#include "compiler/interop/keras/saved.h"

// clang-format off
#define ALWAYS(name) {name, "", NULL, WEIGHT_TRAINED}
#define IF(option, name) {name, "", option, WEIGHT_TRAINED}
#define STATE(name) {name, "", NULL, WEIGHT_STATE}
#define IN(folder, name, option) {name, folder "/", option, WEIGHT_TRAINED}
#define PROJECTION(folder, name) IN(folder, name "/kernel", NULL), IN(folder, name "/bias", "use_bias")

static const LayerKind kinds[] = {
    {"Dense", KEEPS_MASK | CARRIES_AXES, {ALWAYS("kernel"), IF("use_bias", "bias")}},
    {"Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose DepthwiseConv1D "
     "DepthwiseConv2D",
     CARRIES_AXES, {ALWAYS("kernel"), IF("use_bias", "bias")}},
    {"SeparableConv1D SeparableConv2D", CARRIES_AXES,
     {ALWAYS("depthwise_kernel"), ALWAYS("pointwise_kernel"), IF("use_bias", "bias")}},
    {"Embedding", CARRIES_AXES, {ALWAYS("embeddings")}},
    {"PReLU", KEEPS_MASK, {ALWAYS("alpha")}},

    {"BatchNormalization", KEEPS_MASK | CARRIES_AXES,
     {IF("scale", "gamma"), IF("center", "beta"), STATE("moving_mean"), STATE("moving_variance")}},
    {"LayerNormalization GroupNormalization", KEEPS_MASK,
     {IF("scale", "gamma"), IF("center", "beta")}},
    {"RMSNormalization", 0, {ALWAYS("scale")}},
    {"Normalization", KEEPS_MASK,
     {STATE("mean"), STATE("variance"), {"count", "", NULL, WEIGHT_UNUSED}}},

    {"SimpleRNN LSTM GRU", RECURRENT,
     {IN("cell", "kernel", NULL), IN("cell", "recurrent_kernel", NULL),
      IN("cell", "bias", "use_bias")}},
    {"MultiHeadAttention GroupedQueryAttention", KEEPS_MASK,
     {PROJECTION("query_dense", "query"), PROJECTION("key_dense", "key"),
      PROJECTION("value_dense", "value"), PROJECTION("output_dense", "attention_output")}},
    {"Attention", KEEPS_MASK, {IF("use_scale", "scale"), ALWAYS("concat_score_weight")}},
    {"AdditiveAttention", KEEPS_MASK, {IF("use_scale", "scale")}},

    {"Add Subtract Multiply Average Maximum Minimum Concatenate", MERGES, {{0}}},
    {"Activation ReLU LeakyReLU ELU ThresholdedReLU Softmax Identity Dropout AlphaDropout "
     "GaussianDropout GaussianNoise",
     KEEPS_MASK | CARRIES_AXES, {{0}}},
    {"SpatialDropout1D SpatialDropout2D SpatialDropout3D ActivityRegularization UnitNormalization "
     "Rescaling Masking",
     KEEPS_MASK, {{0}}},
    {"MaxPooling1D MaxPooling2D MaxPooling3D AveragePooling1D AveragePooling2D AveragePooling3D "
     "GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D GlobalAveragePooling1D "
     "GlobalAveragePooling2D GlobalAveragePooling3D",
     CARRIES_AXES, {{0}}},
    {"AdaptiveMaxPooling1D AdaptiveMaxPooling2D AdaptiveMaxPooling3D AdaptiveAveragePooling1D "
     "AdaptiveAveragePooling2D AdaptiveAveragePooling3D Flatten Reshape Permute RepeatVector Dot "
     "ZeroPadding1D ZeroPadding2D ZeroPadding3D Cropping1D Cropping2D Cropping3D UpSampling1D "
     "UpSampling2D UpSampling3D Resizing CenterCrop RandomCrop RandomFlip RandomRotation "
     "RandomTranslation RandomZoom RandomBrightness RandomContrast",
     0, {{0}}},
};
// clang-format on

const LayerKind *layer_kind(const char *class) {
  for (int i = 0; i < COUNT_OF(kinds); i++)
    if (is_among(class, kinds[i].classes)) return &kinds[i];
  return NULL;
}

const char *def_name(const char *class) {
  static const char *const renamed[][2] = {{"GroupedQueryAttention", "group_query_attention"},
                                           {"ThresholdedReLU", "relu"},
                                           {"Identity", "linear"},
                                           {"Masking", "linear"}};
  for (int i = 0; i < COUNT_OF(renamed); i++)
    if (strcmp(class, renamed[i][0]) == 0) return renamed[i][1];
  return class;
}

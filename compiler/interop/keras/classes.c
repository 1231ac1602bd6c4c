#include "compiler/interop/keras/classes.h"

#include "compiler/interop/keras/saved.h"

// clang-format off
#define ALWAYS(name) {name, "", "", WEIGHT_TRAINED}
#define IF(conditions, name) {name, "", conditions, WEIGHT_TRAINED}
#define STATE(conditions, name) {name, "", conditions, WEIGHT_STATE}
#define UNUSED(conditions, name) {name, "", conditions, WEIGHT_UNUSED}
#define IN(folder, name, conditions) {name, folder "/", conditions, WEIGHT_TRAINED}
#define BIAS IF("use_bias!=false", "bias")
#define GAMMA_AND_BETA IF("scale!=false", "gamma"), IF("center!=false", "beta")
#define PROJECTION(folder, name, conditions) \
  IN(folder, name "/kernel", conditions), IN(folder, name "/bias", "use_bias!=false " conditions)

static const LayerKind kinds[] = {
    {"Dense TernaryDense", KEEPS_MASK | CARRIES_AXES, {ALWAYS("kernel"), BIAS}},
    {"EinsumDense", 0, {ALWAYS("kernel"), IF("bias_axes!=null", "bias")}},
    {"Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose DepthwiseConv1D "
     "DepthwiseConv2D",
     CARRIES_AXES, {ALWAYS("kernel"), BIAS}},
    {"SeparableConv1D SeparableConv2D", CARRIES_AXES,
     {ALWAYS("depthwise_kernel"), ALWAYS("pointwise_kernel"), BIAS}},
    {"LocallyConnected1D LocallyConnected2D", 0, {ALWAYS("kernel"), BIAS}},
    {"Embedding ReversibleEmbedding", CARRIES_AXES,
     {ALWAYS("embeddings"), IF("tie_weights=false", "reverse_embeddings")}},
    {"PReLU", KEEPS_MASK, {ALWAYS("alpha")}},
    {"RandomFourierFeatures", 0,
     {ALWAYS("kernel_scale"), STATE("", "unscaled_kernel"), STATE("", "bias")}},
    {"STFTSpectrogram", 0, {IF("mode!=imag", "real_kernel"), IF("mode!=real", "imag_kernel")}},

    {"BatchNormalization", KEEPS_MASK | CARRIES_AXES | ANY_LAYOUT,
     {GAMMA_AND_BETA, STATE("", "moving_mean"), STATE("", "moving_variance"),
      UNUSED("renorm=true", "moving_stddev"), UNUSED("renorm=true", "renorm_mean"),
      UNUSED("renorm=true", "renorm_stddev")}},
    {"LayerNormalization GroupNormalization", KEEPS_MASK, {GAMMA_AND_BETA}},
    {"RMSNormalization", 0, {ALWAYS("scale")}},
    {"Normalization", KEEPS_MASK, // given statistics are arguments
     {STATE("mean=null", "mean"), STATE("mean=null", "variance"), UNUSED("mean=null", "count")}},
    {"SpectralNormalization", 0, {UNUSED("", "vector_u")}},

    {"SimpleRNN LSTM GRU ConvLSTM1D ConvLSTM2D ConvLSTM3D CuDNNLSTM CuDNNGRU", RECURRENT,
     {IN("cell", "kernel", ""), IN("cell", "recurrent_kernel", ""),
      IN("cell", "bias", "use_bias!=false")}},
    {"StackedRNNCells", RECURRENT, {{0}}},
    {"MultiHeadAttention GroupedQueryAttention", KEEPS_MASK,
     {PROJECTION("query_dense", "query", ""), PROJECTION("key_dense", "key", ""),
      PROJECTION("gate_dense", "gate", "use_gate=true"), PROJECTION("value_dense", "value", ""),
      PROJECTION("output_dense", "attention_output", "")}},
    {"Attention", KEEPS_MASK,
     {IF("use_scale!=false", "scale"), IF("score_mode=concat", "concat_score_weight")}},
    {"AdditiveAttention", KEEPS_MASK, {IF("use_scale!=false", "scale")}},

    {"Add Subtract Multiply Average Maximum Minimum Concatenate", MERGES | ANY_LAYOUT, {{0}}},
    {"Activation ReLU LeakyReLU ELU ThresholdedReLU Softmax Identity Dropout AlphaDropout "
     "GaussianDropout GaussianNoise",
     KEEPS_MASK | CARRIES_AXES | ANY_LAYOUT, {{0}}},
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
     "RandomTranslation RandomZoom RandomBrightness RandomContrast AutoContrast Solarization "
     "RandomColorDegeneration RandomColorJitter RandomErasing RandomGaussianBlur RandomGrayscale "
     "RandomHue RandomInvert RandomPosterization RandomSaturation RandomSharpness RandomShear "
     "CategoryEncoding Discretization IntegerLookup Hashing HashedCrossing MelSpectrogram "
     "ContrastLimitedAdaptiveHistogramEqualization",
     0, {{0}}},
    {"AugMix CutMix Equalization MixUp Mosaic RandAugment RandomElasticTransform RandomHeight "
     "RandomPerspective RandomWidth",
     LEFT_OUT, {{0}}},
};
// clang-format on

const LayerKind *layer_kind(const char *class) {
  for (int i = 0; i < COUNT_OF(kinds); i++)
    if (is_among(class, kinds[i].classes)) return &kinds[i];
  return NULL;
}

bool has_trait(const char *class, Trait trait) {
  const LayerKind *kind = layer_kind(class);
  return kind && kind->traits & (int)trait;
}

const char *def_name(const char *class) {
  static const char *const renamed[][2] = {{"GroupedQueryAttention", "group_query_attention"},
                                           {"ThresholdedReLU", "relu"},
                                           {"Identity", "linear"},
                                           {"RandomCrop", "keras_random_crop"},
                                           {"LocallyConnected1D", "locally_connected"},
                                           {"LocallyConnected2D", "locally_connected"}};
  for (int i = 0; i < COUNT_OF(renamed); i++)
    if (strcmp(class, renamed[i][0]) == 0) return renamed[i][1];
  return class;
}

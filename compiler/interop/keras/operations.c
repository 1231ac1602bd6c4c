// Their axes and shapes count the batch. An operation is the library's def of its name if it is
// listed here, or else the def of defs/operations.model that has tf_ or keras_ before that name.
#include "compiler/interop/keras/operations.h"

#include "compiler/interop/keras/graph_nodes.h"
#include "compiler/interop/keras/patterns.h"

#include <math.h>

static const char UNARY[] =
    "negative abs absolute sign floor ceil round trunc square sqrt rsqrt reciprocal exp exp2 expm1 "
    "log log1p log2 log10 sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh "
    "erf erfinv relu relu6 leaky_relu elu selu celu gelu silu swish hard_silu hard_sigmoid sigmoid "
    "log_sigmoid sparse_sigmoid softplus softsign sparse_plus squareplus hard_tanh hard_shrink "
    "soft_shrink tanh_shrink softmax log_softmax sparsemax glu linear";
static const char OTHERS[] =
    "add subtract multiply divide divide_no_nan floor_divide mod power matmul maximum minimum clip "
    "where equal not_equal less less_equal greater greater_equal logical_and logical_or "
    "logical_xor logical_not arctan2 hypot logaddexp isnan isinf isfinite nan_to_num threshold "
    "normalize stop_gradient cast zeros_like ones_like full_like swapaxes moveaxis sum mean max "
    "min prod var std any all argmax argmin logsumexp count_nonzero average cumsum cumprod diff "
    "sort argsort top_k flip roll repeat expand_dims squeeze concatenate stack split unstack "
    "reshape transpose tile pad broadcast_to tril triu take take_along_axis einsum max_pool "
    "average_pool conv depthwise_conv conv_transpose zeros ones random_normal random_uniform";

// Of these only one operand may differ between examples, and the constants keep their shapes.
static const char WITH_CONSTANTS[] = "take dot inner tensordot isin digitize searchsorted conv "
                                     "depthwise_conv separable_conv conv_transpose conv2d";
static const char GIVING_LISTS[] = "split array_split hsplit dsplit unstack top_k moments fft fft2 "
                                   "ifft2 rfft stft slogdet";

// An operation's call while it is translated.
typedef struct {
  Phrase phrase;
  KerasCall *call;
  const char *name; // without the prefix of its def
  const json_t *positional, *named;
  json_t *values;
} Operation;

// ---- Names ----

static const char *usual_name(Arena *arena, const char *name) {
  // clang-format off
  static const char *const synonyms[][2] = {
      {"divide", "true_divide truediv real_div realdiv div"}, {"power", "pow float_power"},
      {"add", "add_v2 add_n bias_add"}, {"subtract", "sub"}, {"multiply", "mul scalar_mul"},
      {"negative", "neg"}, {"floor_divide", "floordiv floor_div"}, {"mod", "floormod floor_mod"},
      {"max", "amax"}, {"min", "amin"}, {"var", "variance"}, {"abs", "fabs"}, {"round", "rint"},
      {"concatenate", "concat concat_v2"}, {"stack", "pack"}, {"unstack", "unpack"},
      {"clip", "clip_by_value"}, {"flip", "reverse reverse_v2"}, {"zeros_like", "empty_like imag"},
      {"linear", "convert_to_tensor identity copy real conj conjugate array ensure_shape"},
      {"arcsin", "asin"}, {"arccos", "acos"}, {"arctan", "atan"}, {"arctan2", "atan2"},
      {"arcsinh", "asinh"}, {"arccosh", "acosh"}, {"arctanh", "atanh"},
      {"pad", "pad_v2 mirror_pad"},
      {"softmax", "softmax_v2"}, {"log_softmax", "log_softmax_v2"}, {"where", "select_v2"},
      {"matmul", "mat_mul batch_mat_mul batch_mat_mul_v2"}, {"gather", "gather_v2"},
      {"max_pool", "max_pool1d max_pool2d max_pool3d"}, {"split", "split_v"},
      {"average_pool", "avg_pool avg_pool1d avg_pool2d avg_pool3d"},
      {"logical_and", "and"}, {"logical_or", "or"}, {"equal", "eq"}, {"not_equal", "ne"},
      {"bitwise_not", "bitwise_invert invert"}, {"left_shift", "bitwise_left_shift"},
      {"right_shift", "bitwise_right_shift"}, {"i0", "bessel_i0"},
      {"lrn", "local_response_normalization"},
      {"isin", "is_in"}, {"searchsorted", "search_sorted"}};
  // clang-format on
  if (strncmp(name, "tf.", 3) == 0) name += 3;
  if (strstr(name, "random.")) return arena_format(arena, "random_%s", strrchr(name, '.') + 1);
  if (strrchr(name, '.')) name = strrchr(name, '.') + 1;
  name = snake_case(arena, name);
  if (strncmp(name, "reduce_", 7) == 0) name += 7;
  for (int i = 0; i < COUNT_OF(synonyms); i++)
    if (is_among(name, synonyms[i][1])) return synonyms[i][0];
  return name;
}

static const Declaration *library_def(const Keras *keras, const char *name) {
  const Declaration *def = signature_of(keras, name);
  return def && (is_among(def->name, UNARY) || is_among(def->name, OTHERS)) ? def : NULL;
}

static const Declaration *own_def(const Keras *keras, const char *name) {
  const Declaration *def =
      keras->is_version2 ? signature_of(keras, arena_format(keras->arena, "tf_%s", name)) : NULL;
  if (!def) def = signature_of(keras, arena_format(keras->arena, "keras_%s", name));
  return def && strcmp(def->span.source->path, "operations.model") == 0 ? def : NULL;
}

const char *elementwise_function(Keras *keras, const char *name) {
  const Declaration *def = library_def(keras, usual_name(keras->arena, name));
  return def && is_among(def->name, UNARY) ? def->name : NULL;
}

static KerasStep refused(const Operation *operation, const char *cause) {
  import_refuse(operation->phrase.keras->import, operation->phrase.place, "%s", cause);
  return (KerasStep){.subject = "none"};
}

// ---- Indexing ----

// NULL for what is not a plain index, slice, `...` or None.
static const char *spell_subscript(const Phrase *phrase, const json_t *item) {
  Arena *arena = phrase->keras->arena;
  const KerasCall *length = tensor_of(phrase->network, item).call;
  if (length && length->gives == GIVES_LENGTHS)
    return arena_format(arena, "known(%s)", length->variable);
  if (json_is_integer(item)) return arena_format(arena, "%lld", json_integer_value(item));
  if (json_is_null(item)) return "none";
  if (is_among(class_of(item), "__ellipsis__")) return "...";
  const json_t *slice = *class_of(item) ? config_of(item) : item;
  if (!json_object_get(slice, "stop")) return NULL;
  const char *parts[] = {"start", "stop", "step"};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    const json_t *bound = json_object_get(slice, parts[i]);
    if (!(parts[i] = json_is_null(bound) ? "" : spell_subscript(phrase, bound))) return NULL;
  }
  return arena_format(arena, "%s:%s%s%s", parts[0], parts[1], *parts[2] ? ":" : "", parts[2]);
}

// tf.shape(x) is a list that has `none` for the batch.
static KerasStep shape_item(const Operation *operation, const char *shape, const char *subscript) {
  if (!subscript) return refused(operation, "its index is computed");
  operation->call->gives = strcmp(subscript, "0") == 0 ? GIVES_BATCH_SIZE : GIVES_LENGTHS;
  return (KerasStep){.subject =
                         arena_format(operation->phrase.keras->arena, "%s[%s]", shape, subscript)};
}

static KerasStep index_step(const Operation *operation) {
  const Phrase *phrase = &operation->phrase;
  Arena *arena = phrase->keras->arena;
  const json_t *key = json_array_get(operation->positional, 1),
               *indexed = json_array_get(operation->positional, 0);
  if (!key) key = json_object_get(operation->named, "slice_spec");
  if (!json_is_array(key)) key = keep(phrase->keras, json_pack("[O?]", key));
  const char *base = spell_value(phrase, "x", indexed), *subscripts = "";
  const KerasCall *source = tensor_of(phrase->network, indexed).call;
  if (source && source->gives == GIVES_SHAPE)
    return shape_item(operation, base, spell_subscript(phrase, json_array_get(key, 0)));
  for (size_t i = 0; i < json_array_size(key); i++) {
    const char *subscript = spell_subscript(phrase, json_array_get(key, i));
    if (!subscript) return refused(operation, "its index is computed");
    if (i == 0 && !is_among(subscript, ": ... 0: ::1"))
      return refused(operation, "it picks from the batch");
    if (i || *subscript == '.') subscripts = with_argument(arena, subscripts, subscript);
  }
  return (KerasStep){.subject =
                         *subscripts ? arena_format(arena, "%s[%s]", base, subscripts) : base};
}

// ---- The batch ----

static bool is_tensor(const Operation *operation, const json_t *value) {
  return tensor_of(operation->phrase.network, value).call != NULL;
}

static bool is_batch_size(const Operation *operation, const json_t *value) {
  const Network *network = operation->phrase.network;
  const KerasCall *call = tensor_of(network, value).call;
  const json_t *input = network->inputs.items[0].call->layer->config;
  const json_t *shape = json_object_get(
      input, json_object_get(input, "batch_shape") ? "batch_shape" : "batch_input_shape");
  return call ? call->gives == GIVES_BATCH_SIZE
              : json_is_null(value) || json_equal(value, json_array_get(shape, 0));
}

// Takes the batch's item off a list, if that leaves the batch alone: if it is spelt as `harmless`,
// or else is the batch's size.
static bool drop_batch(const Operation *operation, const char *key, const char *harmless,
                       bool may_be_size) {
  json_t *list = json_object_get(operation->values, key), *first = json_array_get(list, 0);
  Phrase literal = operation->phrase;
  const KerasCall *whole = tensor_of(literal.network, list).call;
  if (whole && whole->gives == GIVES_SHAPE && may_be_size) {
    set_spelt(operation->values, key,
              arena_format(literal.keras->arena, "%s[1:]", whole->variable));
    return true;
  }
  if (!first || whole ||
      !((may_be_size && is_batch_size(operation, first)) ||
        strcmp(spell_value(&literal, "", first), harmless) == 0))
    return false;
  json_object_set_new(operation->values, key, list = json_copy(list));
  return json_array_remove(list, 0) == 0;
}

// 0 unless all are known.
static double product_of_lengths(const json_t *list, size_t first) {
  double product = json_is_array(list);
  for (size_t i = first; i < json_array_size(list); i++)
    product *= fmax(json_number_value(json_array_get(list, i)), 0);
  return product;
}

// As reshape(x, (-1, features)) does to a sequence. The new shape has lost its first item.
static bool merges_into_batch(const Operation *operation) {
  const json_t *x = config_of(json_object_get(operation->values, "x"));
  double before = product_of_lengths(json_object_get(x, "shape"), 1);
  double after = product_of_lengths(json_object_get(operation->values, "newshape"), 0);
  return before > 0 && after > 0 && before != after;
}

static bool leaves_batch_alone(Operation *operation) {
  static const struct {
    const char *names, *key, *harmless;
    bool may_be_size;
  } listed[] = {{"reshape", "newshape", "-1", true},
                {"broadcast_to zeros ones fill random_normal random_uniform", "shape", "", true},
                {"slice", "shape", "-1", true},
                {"slice", "start_indices", "0", false},
                {"transpose", "axes", "0", false},
                {"tile", "repeats", "1", false},
                {"pad", "pad_width", "[0, 0]", false}};
  const Declaration *def = operation->phrase.def;
  const KerasCall *call = operation->call;
  const json_t *axis = json_object_get(operation->values, "axis");
  bool is_constant =
      !is_tensor(operation, json_object_get(operation->values, def->bindings.items[0].name));
  if (is_constant && strcmp(operation->name, "tile") == 0)
    return drop_batch(operation, "repeats", "", true);
  if (is_constant && is_among(operation->name, "take gather")) { // from a table
    operation->phrase.axis_shift = 0;
    return is_nothing(axis);
  }
  bool is_listed = false;
  for (int i = 0; i < COUNT_OF(listed); i++) {
    if (!is_among(operation->name, listed[i].names)) continue;
    if (!drop_batch(operation, listed[i].key, listed[i].harmless, listed[i].may_be_size))
      return false;
    is_listed = true;
  }
  if (merges_into_batch(operation)) return false;
  for (int i = 0; i < call->reads.count && !is_listed; i++)
    if (call->reads.items[i]->gives == GIVES_SHAPE ||
        call->reads.items[i]->gives == GIVES_BATCH_SIZE)
      return false;
  if (strcmp(operation->name, "gather") == 0)
    return json_integer_at(operation->values, "batch_dims") == call->reads.count - 1 &&
           (axis || call->reads.count > 1);
  if (is_among(operation->name, WITH_CONSTANTS) &&
      (call->reads.count > 1 || is_constant != (strcmp(operation->name, "searchsorted") == 0)))
    return false;
  if (!has_parameter(def, "axis") || is_among(operation->name, "squeeze cross")) return true;
  return axis ? !json_is_null(axis)
              : *default_of(operation->phrase.keras->arena, def, "axis") == '-';
}

// A term of the loss may reduce the whole batch, which an output may not.
static bool reduces_batch(const KerasCall *call, const char *name, const json_t *values) {
  const json_t *axis = json_object_get(values, "axis");
  return call->is_for_terms && is_among(name, "mean sum") && (!axis || json_is_null(axis)) &&
         is_nothing(json_object_get(values, "keepdims"));
}

static KerasStep batch_reduction(Arena *arena, KerasCall *call, const char *name,
                                 const char *subject) {
  if (call->is_scalar) return (KerasStep){.subject = subject};
  call->is_scalar = true;
  return (KerasStep){.subject = arena_format(arena, "batch_mean(%s(%s))%s", name, subject,
                                             strcmp(name, "sum") == 0 ? " * batch_rows" : "")};
}

// ---- Arguments ----

static void rename_arguments(const Operation *operation) {
  // clang-format off
  static const char *const names[][2] = {
      {"y", "x2"}, {"b", "x2"}, {"bias", "x2"}, {"rhs", "x2"}, {"x", "x1"}, {"x", "x2"},
      {"filter", "filters"}, {"num_or_size_splits", "sizes"}, {"clip_value_min", "x_min"},
      {"clip_value_max", "x_max"}, {"perm", "axes"}, {"shape", "newshape"},
      {"multiples", "repeats"}, {"paddings", "pad_width"}, {"alpha", "negative_slope"}, {"keep_dims", "keepdims"},
      {"num_or_size_splits", "indices_or_sections"}, {"ksize", "pool_size"}, {"axes", "axis"},
      {"begin", "start_indices"}, {"size", "shape"}, {"dims", "shape"}, {"axes", "batched_axes"}};
  // clang-format on
  const Declaration *def = operation->phrase.def;
  json_t *values = operation->values;
  for (int i = 0; i < COUNT_OF(names); i++)
    if (!has_parameter(def, names[i][0]) && has_parameter(def, names[i][1]) &&
        !json_object_get(values, names[i][1]))
      rename_key(values, names[i][0], names[i][1]);
  rename_key(values, "target_shape", "newshape");
  if (operation->phrase.keras->is_version2 &&
      json_is_array(json_object_get(values, "indices_or_sections")))
    rename_key(values, "indices_or_sections", "sizes"); // where Keras 3 takes places
}

// Without those for the batch and the channels, if they are 1.
static json_t *spatial_items(json_t *list) {
  size_t last = json_array_size(list) - 1;
  json_t *items = json_copy(list);
  if (json_integer_value(json_array_get(list, last)) == 1) json_array_remove(items, last);
  if (json_integer_value(json_array_get(list, 0)) == 1) json_array_remove(items, 0);
  return items;
}

// TensorFlow writes its choices in capitals, and its constants as plain lists.
static void adapt_values(const Operation *operation) {
  const Keras *keras = operation->phrase.keras;
  json_t *values = operation->values;
  const json_t *given = editable(keras, values);
  FOR_EACH_MEMBER (member, given) {
    const char *text = json_is_string(member.value) ? json_string_value(member.value) : "";
    bool is_choice = *text && is_among(member.key, "mode padding direction");
    bool is_list = json_is_array(member.value) &&
                   !tensors_in(keras->arena, operation->phrase.network, member.value).count;
    if ((json_is_null(member.value) && (keras->is_version2 || strcmp(member.key, "axis") != 0)) ||
        is_among(text, "NWC NHWC NDHWC"))
      json_object_del(values, member.key);
    else if (is_choice)
      json_object_set_new(values, member.key, json_string(snake_case(keras->arena, text)));
    else if (json_array_size(member.value) >= 4 &&
             is_among(member.key, "pool_size strides sizes rates dilations"))
      json_object_set_new(values, member.key, spatial_items(member.value));
    else if (is_list && is_among(member.key, "x x1 x2 condition"))
      json_object_set_new(values, member.key,
                          json_pack("{s:s,s:O}", "type", "ndarray", "value", member.value));
  }
}

// Keras's takes the operands first, and TensorFlow's its equation.
static void gather_einsum(const Operation *operation) {
  json_t *values = operation->values;
  rename_key(values, "equation", "subscripts");
  unsigned batched = 0, count = 0;
  for (size_t i = 0; i < json_array_size(operation->positional) && count < 8; i++) {
    json_t *operand = json_array_get(operation->positional, i);
    if (json_is_string(operand)) {
      json_object_set(values, "subscripts", operand);
      continue;
    }
    batched |= (unsigned)is_tensor(operation, operand) << count;
    json_object_set(values, arena_format(operation->phrase.keras->arena, "x%u", ++count), operand);
  }
  const char *text =
      subscripts_for_example(&operation->phrase, json_text_at(values, "subscripts"), batched);
  json_object_set_new(values, "subscripts", json_string(text));
}

// False if the def lacks a parameter for one of them.
static bool gather_arguments(Operation *operation, const Declaration *def) {
  Phrase *phrase = &operation->phrase;
  if (!def) return false;
  phrase->def = def;
  operation->name = def->span.source->is_library ? def->name : strchr(def->name, '_') + 1;
  const KerasLayer *layer = operation->call->layer;
  json_t *values = operation->values =
      editable(phrase->keras, json_object_get(layer->config, "trainable") ? NULL : layer->config);
  json_object_update(values, (json_t *)operation->named);
  bool is_einsum = strcmp(def->name, "einsum") == 0;
  if (is_einsum) gather_einsum(operation);
  for (size_t i = 0; i < json_array_size(operation->positional) && !is_einsum; i++) {
    const char *key =
        (int)i < def->bindings.count ? def->bindings.items[i].name : "a further argument";
    json_object_set(values, key, json_array_get(operation->positional, i));
  }
  rename_arguments(operation);
  if (strcmp(operation->name, "rearrange") == 0) rearrangement_read(phrase, values);
  adapt_values(operation);
  phrase->positional = is_einsum ? def->bindings.count : json_object_get(values, "x2") ? 2 : 0;
  phrase->kept_rank =
      is_einsum || is_among(operation->name, WITH_CONSTANTS) || is_among(operation->name, "gather")
          ? TFCC_MAX_RANK
      : is_among(operation->name, "matmul solve") ? 2
                                                  : 0;
  json_t *others = editable(phrase->keras, values);
  json_object_del(others, "data_format");
  return takes_all(def, others);
}

// ---- Steps ----

// keras.ops.image saves None for Keras's global setting, which only the layers beside it record.
static const char *data_format_of(const Operation *operation) {
  const Keras *keras = operation->phrase.keras;
  const KerasLayer *own = operation->call->layer;
  if (!json_is_null(json_object_get(own->config, "data_format")))
    return json_text_at(operation->values, "data_format");
  bool has_first = false, has_last = false;
  for (int i = 0; i < keras->layers.count; i++) {
    const char *format = json_text_at(keras->layers.items[i]->config, "data_format");
    has_first |= strcmp(format, "channels_first") == 0;
    has_last |= strcmp(format, "channels_last") == 0;
  }
  const char *format = has_first && !has_last ? "channels_first" : "channels_last";
  if (has_first || !has_last)
    import_note(keras->import, "%s: the file does not tell its data_format, and %s is assumed",
                own->place, format);
  return format;
}

// Those whose results would lie in another order move them by themselves.
static void move_channels(const Operation *operation, KerasStep *step) {
  const char *format = data_format_of(operation);
  if (strcmp(format, "channels_first") != 0 || is_among(operation->name, "ssim sobel_edges"))
    return;
  json_object_del(operation->values, "data_format");
  if (is_among(operation->name, "depth_to_space space_to_depth")) {
    json_object_set_new(operation->values, "channels_first", json_true());
    return;
  }
  step->subject =
      arena_format(operation->phrase.keras->arena, "moveaxis(%s, 0, -1)", step->subject);
  step->then = "moveaxis";
  step->then_arguments = "-1, 0";
}

static KerasStep function_step(Operation *operation) {
  Keras *keras = operation->phrase.keras;
  KerasCall *call = operation->call;
  const char *name = operation->name;
  if (!gather_arguments(operation, library_def(keras, name)))
    gather_arguments(operation, own_def(keras, name));
  const Phrase *phrase = &operation->phrase;
  if (!phrase->def)
    return refused(operation,
                   arena_format(keras->arena, "the operation %s cannot be imported", name));
  call->gives_list = is_among(operation->name, GIVING_LISTS);
  call->is_scalar = true;
  call->gives = is_among(operation->name, "add subtract multiply floor_divide") ? GIVES_LENGTHS
                                                                                : GIVES_VALUES;
  for (int i = 0; i < call->reads.count; i++) {
    call->is_scalar &= call->reads.items[i]->is_scalar;
    if (call->reads.items[i]->gives != GIVES_LENGTHS) call->gives = GIVES_VALUES;
  }
  bool is_reduced = reduces_batch(call, operation->name, operation->values);
  if (!is_reduced && !leaves_batch_alone(operation))
    return refused(operation, "it works across the batch");
  const char *first = phrase->def->bindings.items[0].name;
  KerasStep step = {.subject =
                        spell_value(phrase, first, json_object_get(operation->values, first))};
  if (is_reduced) return batch_reduction(keras->arena, call, operation->name, step.subject);
  if (strcmp(operation->name, "shape") == 0) call->gives = GIVES_SHAPE;
  move_channels(operation, &step);
  step.arguments = spell_arguments(phrase, operation->values);
  step.function = use_def(keras, phrase->def);
  return step;
}

KerasStep operation_step(Keras *keras, const Network *network, KerasCall *call) {
  const KerasLayer *layer = call->layer;
  const char *function = json_text_at(layer->config, "function");
  NodeCall node = {*function ? function : layer->class, call->positional, call->named};
  if (is_class(layer, "TensorFlowOpLayer")) node = graph_node_call(keras, network, call);
  Operation operation = {{keras, network, layer->place, .axis_shift = -1},
                         call,
                         usual_name(keras->arena, node.name),
                         node.positional,
                         node.named,
                         NULL};
  return is_among(operation.name, "get_item getitem") ? index_step(&operation)
                                                      : function_step(&operation);
}

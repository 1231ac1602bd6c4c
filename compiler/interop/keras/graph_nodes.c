#include "compiler/interop/keras/graph_nodes.h"

#include <stdlib.h>

// The tensors fill the places that the constants leave.
static json_t *operands_of(const Keras *keras, const Network *network, const KerasCall *call) {
  json_t *tensors = json_array_get(call->positional, 0), *operands = keep(keras, json_array());
  if (tensor_of(network, tensors).call) tensors = keep(keras, json_pack("[O]", tensors));
  const json_t *constants = json_object_get(call->layer->config, "constants");
  for (size_t next = 0;;) {
    json_t *operand =
        json_object_get(constants, arena_format(keras->arena, "%zu", json_array_size(operands)));
    if (!operand && !(operand = json_array_get(tensors, next++))) return operands;
    json_array_append(operands, operand);
  }
}

// An attribute is an object with one member, in which an integer is text.
static json_t *attribute_value(const json_t *attribute) {
  JsonMember member = json_member_after(attribute, NULL);
  const char *text = json_is_string(member.value) ? json_string_value(member.value) : "";
  if (json_object_get(attribute, "i")) return json_integer(strtoll(text, NULL, 10));
  if (json_object_get(attribute, "type")) // "DT_FLOAT"
    return json_string(strstr(text, "INT32") || strstr(text, "INT64") ? "int32"
                       : strstr(text, "BOOL")                         ? "bool"
                       : is_among(text, "DT_FLOAT DT_DOUBLE")         ? "float32"
                                                                      : text);
  if (!json_object_get(attribute, "list"))
    return member.value ? json_incref(member.value) : json_null();
  const json_t *items = json_object_get(member.value, "i");
  json_t *list = json_array_size(items) ? json_array() : json_null();
  for (size_t i = 0; i < json_array_size(items); i++) {
    const char *item = json_string_value(json_array_get(items, i));
    json_array_append_new(list, json_integer(strtoll(item ? item : "", NULL, 10)));
  }
  return list;
}

static json_t *attributes_of(const Keras *keras, const json_t *node) {
  json_t *named = keep(keras, json_object());
  FOR_EACH_MEMBER (member, json_object_get(node, "attr")) {
    const char *key = member.key;
    if (is_among(key, "squeeze_dims")) key = "axis";
    if (is_among(key, "DstT")) key = "dtype";
    bool is_type = *key == 'T' || is_among(key, "SrcT N Index out_type");
    if (!is_type && *key != '_' && !is_among(key, "data_format"))
      json_object_set_new(named, key, attribute_value(member.value));
    if (is_among(key, "data_format") &&
        !is_among(json_text_at(member.value, "s"), "TkhXQw==")) // NHWC
      json_object_set_new(named, key, json_string("not NHWC"));
  }
  return named;
}

// Each bit of its masks says what one item of the bounds stands for.
static json_t *slice_key(const json_t *operands, const json_t *masks) {
  json_t *key = json_array();
  for (size_t i = 0; i < json_array_size(json_array_get(operands, 1)) && i < TFCC_MAX_RANK; i++) {
    json_t *start = json_array_get(json_array_get(operands, 1), i);
    json_t *stop = json_array_get(json_array_get(operands, 2), i);
    json_t *step = json_array_get(json_array_get(operands, 3), i);
    int64_t bit = INT64_C(1) << i;
    json_array_append_new(
        key, json_integer_at(masks, "ellipsis_mask") & bit
                 ? json_pack("{s:s}", "class_name", "__ellipsis__")
             : json_integer_at(masks, "new_axis_mask") & bit ? json_null()
             : json_integer_at(masks, "shrink_axis_mask") & bit
                 ? json_incref(start)
                 : json_pack("{s:O?,s:O?,s:O?}", "start",
                             json_integer_at(masks, "begin_mask") & bit ? NULL : start, "stop",
                             json_integer_at(masks, "end_mask") & bit ? NULL : stop, "step",
                             json_integer_value(step) == 1 ? NULL : step));
  }
  return key;
}

static void name_operand(json_t *operands, size_t index, json_t *named, const char *key) {
  json_object_set(named, key, json_array_get(operands, index));
  json_array_remove(operands, index);
}

NodeCall graph_node_call(const Keras *keras, const Network *network, const KerasCall *call) {
  const json_t *node = json_object_get(call->layer->config, "node_def");
  const char *name = json_text_at(node, "op");
  json_t *operands = operands_of(keras, network, call), *named = attributes_of(keras, node);
  if (is_among(name, "StridedSlice") && call->reads.count == 1)
    return (NodeCall){
        "getitem",
        keep(keras, json_pack("[O?o]", json_array_get(operands, 0), slice_key(operands, named))),
        NULL};
  if (is_among(name, "ConcatV2"))
    name_operand(operands, json_array_size(operands) - 1, named, "axis");
  if (is_among(name, "ConcatV2 Pack AddN")) operands = keep(keras, json_pack("[O]", operands));
  if (is_among(name, "Split")) {
    name_operand(operands, 0, named, "axis");
    json_object_set(named, "num_or_size_splits", json_object_get(named, "num_split"));
  }
  if (is_among(name, "PadV2")) name_operand(operands, 2, named, "constant_values");
  json_object_del(named, "num_split");
  return (NodeCall){name, operands, named};
}

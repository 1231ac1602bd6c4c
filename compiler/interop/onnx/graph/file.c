// The importer's one file that sees protobuf-c and the code that it generates from onnx.proto.
#include "compiler/interop/onnx/graph/file.h"

#ifdef TFCC_HAS_PROTOBUF

#include "compiler/interop/onnx/graph/external.h"
#include "compiler/interop/spelling.h"
#include "ir/support/text.h"

#include <onnx.pb-c.h>
#include <stdlib.h>

typedef struct {
  Arena *arena;
  const char *path;
  uintptr_t stack_start;
  Error *error;
} Reader;

enum { VALUE_METADATA = 4, NODE_METADATA = 9, GRAPH_METADATA = 16 }; // fields of onnx.proto

static bool read_graph(Reader *reader, const Onnx__GraphProto *proto, OnnxGraph *graph);

static const char *or_empty(const char *text) {
  return text ? text : "";
}

// ---- Decoding ----

// protobuf-c recurses as deeply as messages nest, but allocates at each level, so it stops here.
static void *allocate_unless_deep(void *context, size_t size) {
  enum { MOST_STACK_BYTES = 256 << 10 };
  const Reader *reader = context;
  if (reader->stack_start - (uintptr_t)__builtin_frame_address(0) > MOST_STACK_BYTES) return NULL;
  return arena_allocate(reader->arena, size, 1);
}

static void leave_to_arena(void *context, void *pointer) {
  (void)context, (void)pointer;
}

static void *decode(Reader *reader, const ProtobufCMessageDescriptor *message, Bytes bytes) {
  reader->stack_start = (uintptr_t)__builtin_frame_address(0);
  ProtobufCAllocator allocator = {allocate_unless_deep, leave_to_arena, reader};
  return protobuf_c_message_unpack(message, &allocator, bytes.size, bytes.data);
}

// The value of a key in a message's metadata_props, which an older onnx.proto does not know.
static const char *metadata(Reader *reader, const ProtobufCMessage *message, unsigned number,
                            const char *key) {
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field(message->descriptor, number);
  size_t count = message->n_unknown_fields;
  Onnx__StringStringEntryProto **known = NULL;
  if (field) {
    memcpy(&count, (const char *)message + field->quantifier_offset, sizeof count);
    memcpy((void *)&known, (const char *)message + field->offset, sizeof known);
  }
  for (size_t i = 0; i < count; i++) {
    const Onnx__StringStringEntryProto *entry = known ? known[i] : NULL;
    if (!known && message->unknown_fields[i].tag == number) {
      Bytes bytes = {message->unknown_fields[i].data, message->unknown_fields[i].len};
      for (bool more = true; more && bytes.size; bytes = bytes_from(bytes, 1))
        more = *bytes.data & 0x80; // the length comes first
      Reader own = *reader;
      entry = decode(&own, &onnx__string_string_entry_proto__descriptor, bytes);
    }
    if (entry && strcmp(or_empty(entry->key), key) == 0) return or_empty(entry->value);
  }
  return "";
}

// ---- Tensors ----

static const char *read_type(Reader *reader, int code, size_t rank, NumberType *type) {
  if (code == ONNX__TENSOR_PROTO__DATA_TYPE__STRING) return "holds strings";
  if (!onnx_number_type(code, type))
    return arena_format(reader->arena, "holds numbers of the type %d", code);
  return rank > ONNX_MAX_RANK ? "has more than 16 axes" : NULL;
}

static bool read_external(Reader *reader, const Onnx__TensorProto *proto, Array *array) {
  const char *location = "";
  int64_t offset = 0;
  for (size_t i = 0; i < proto->n_external_data; i++) {
    const char *key = or_empty(proto->external_data[i]->key);
    const char *value = or_empty(proto->external_data[i]->value);
    if (strcmp(key, "location") == 0) location = value;
    if (strcmp(key, "offset") == 0) offset = strtoll(value, NULL, 10);
    if (strcmp(key, "length") == 0 && strtoull(value, NULL, 10) != array_bytes(array))
      return FAIL(reader->error, "%s is damaged: the length of tensor %s does not fit its shape",
                  reader->path, printable(reader->arena, or_empty(proto->name)));
  }
  return onnx_read_external(reader->arena, reader->path, location, offset, array_bytes(array),
                            &array->data, reader->error);
}

// Without raw bytes, values stand in the list for their type; narrow ones take up 32 bits there.
static bool find_listed_values(const Onnx__TensorProto *proto, Array *array) {
  const struct {
    const void *data;
    size_t count, width;
  } lists[] = {{proto->float_data, proto->n_float_data, 4},
               {proto->double_data, proto->n_double_data, 8},
               {proto->int64_data, proto->n_int64_data, 8},
               {proto->uint64_data, proto->n_uint64_data, 8},
               {proto->int32_data, proto->n_int32_data, 4}};
  NumberType type = array->type;
  int which = type == NUMBER_F32                         ? 0
              : type == NUMBER_F64                       ? 1
              : type == NUMBER_I64                       ? 2
              : type == NUMBER_U32 || type == NUMBER_U64 ? 3
                                                         : 4;
  array->data = lists[which].data;
  for (int axis = 0; axis < array->rank; axis++)
    array->strides[axis] *= (int64_t)lists[which].width / number_size(type);
  return lists[which].count == (size_t)array_size(array);
}

static const char *joined_strings(Reader *reader, const ProtobufCBinaryData *items, size_t count) {
  Text text = {.arena = reader->arena};
  for (size_t i = 0; i < count; i++)
    text_add(&text, "%s%.*s", i ? "," : "", (int)items[i].len, or_empty((char *)items[i].data));
  return text_string(&text);
}

static bool read_constant(Reader *reader, const Onnx__TensorProto *proto, OnnxConstant *constant) {
  Array *array = &constant->array;
  constant->name = or_empty(proto->name);
  constant->obstacle = read_type(reader, proto->data_type, proto->n_dims, &array->type);
  if (constant->obstacle && proto->n_dims == 1 && proto->n_string_data) {
    constant->strings = joined_strings(reader, proto->string_data, proto->n_string_data);
    *array = (Array){.rank = 1, .shape = {(int64_t)proto->n_string_data}};
  }
  if (constant->obstacle) return true;
  array->rank = (int)proto->n_dims;
  for (int axis = 0; axis < array->rank; axis++) array->shape[axis] = proto->dims[axis];
  bool fits = array_lay_out(array, false);
  if (fits && proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    return read_external(reader, proto, array);
  array->data = proto->raw_data.data;
  if (fits && (proto->raw_data.len ? proto->raw_data.len == array_bytes(array)
                                   : find_listed_values(proto, array)))
    return true;
  return FAIL(reader->error, "%s is damaged: the values of tensor %s do not fill its shape, %s",
              reader->path, printable(reader->arena, constant->name),
              tuple_text(array->rank, array->shape).text);
}

static OnnxDeclaration read_declaration(Reader *reader, const Onnx__ValueInfoProto *proto) {
  OnnxDeclaration declaration = {.name = or_empty(proto->name), .obstacle = "is not a tensor"};
  declaration.folded_from =
      metadata(reader, &proto->base, VALUE_METADATA, "pkg.onnxscript.optimizer.folded_from");
  if (!proto->type || proto->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
    return declaration;
  const Onnx__TypeProto__Tensor *tensor = proto->type->tensor_type;
  size_t rank = tensor->shape ? tensor->shape->n_dim : 0;
  declaration.obstacle = read_type(reader, tensor->elem_type, rank, &declaration.type);
  declaration.has_shape = tensor->shape && !declaration.obstacle;
  for (size_t axis = 0; declaration.has_shape && axis < rank; axis++) {
    const Onnx__TensorShapeProto__Dimension *dim = tensor->shape->dim[axis];
    bool is_fixed = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    bool is_named = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    shape_append(&declaration.shape,
                 is_fixed && dim->dim_value >= 0 ? dim->dim_value : OPEN_LENGTH);
    declaration.axis_names[axis] = is_named ? or_empty(dim->dim_param) : "";
  }
  return declaration;
}

// ---- Nodes ----

static const OnnxConstant *listed_numbers(Reader *reader, const void *data, NumberType type,
                                          int rank, size_t count) {
  OnnxConstant constant = {"", .array = array_dense(data, type, rank, (int64_t[]){(int64_t)count})};
  return arena_copy(reader->arena, &constant, sizeof constant);
}

static bool read_attribute(Reader *reader, const Onnx__AttributeProto *proto,
                           OnnxAttribute *attribute) {
  attribute->name = or_empty(proto->name);
  if (*or_empty(proto->ref_attr_name)) {
    attribute->reference = proto->ref_attr_name;
    return true;
  }
  switch (proto->type) {
  case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT:
    attribute->numbers = listed_numbers(reader, &proto->f, NUMBER_F32, 0, 1);
    break;
  case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT:
    attribute->numbers = listed_numbers(reader, &proto->i, NUMBER_I64, 0, 1);
    break;
  case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS:
    attribute->numbers = listed_numbers(reader, proto->floats, NUMBER_F32, 1, proto->n_floats);
    break;
  case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS:
    attribute->numbers = listed_numbers(reader, proto->ints, NUMBER_I64, 1, proto->n_ints);
    break;
  case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING:
    attribute->text = joined_strings(reader, &proto->s, 1);
    break;
  case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS:
    attribute->text = joined_strings(reader, proto->strings, proto->n_strings);
    break;
  default:
    if (proto->t) {
      OnnxConstant *constant = NEW(reader->arena, OnnxConstant);
      attribute->numbers = constant;
      return read_constant(reader, proto->t, constant);
    }
    if (proto->g) {
      OnnxGraph *graph = NEW(reader->arena, OnnxGraph);
      attribute->graph = graph;
      return read_graph(reader, proto->g, graph);
    }
  }
  return true;
}

static bool is_standard(const char *domain) {
  return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static const char *kind_of(Reader *reader, const char *domain, const char *name) {
  return is_standard(domain) ? or_empty(name)
                             : arena_format(reader->arena, "%s.%s", domain, or_empty(name));
}

static bool read_node(Reader *reader, const Onnx__NodeProto *proto, OnnxNode *node) {
  Arena *arena = reader->arena;
  node->name = or_empty(proto->name);
  node->kind = kind_of(reader, proto->domain, proto->op_type);
  node->call = metadata(reader, &proto->base, NODE_METADATA, "pkg.torch.onnx.fx_node");
  for (size_t i = 0; i < proto->n_input; i++) PUSH(arena, node->inputs, or_empty(proto->input[i]));
  for (size_t i = 0; i < proto->n_output; i++)
    PUSH(arena, node->outputs, or_empty(proto->output[i]));
  for (size_t i = 0; i < proto->n_attribute; i++) {
    OnnxAttribute attribute = {0};
    if (!read_attribute(reader, proto->attribute[i], &attribute)) return false;
    PUSH(arena, node->attributes, attribute);
  }
  return true;
}

static bool read_graph(Reader *reader, const Onnx__GraphProto *proto, OnnxGraph *graph) {
  Arena *arena = reader->arena;
  for (size_t i = 0; i < proto->n_node; i++) {
    OnnxNode node = {.position = (int)i + 1};
    if (!read_node(reader, proto->node[i], &node)) return false;
    PUSH(arena, graph->nodes, node);
  }
  for (size_t i = 0; i < proto->n_initializer; i++) {
    OnnxConstant constant = {0};
    if (!read_constant(reader, proto->initializer[i], &constant)) return false;
    PUSH(arena, graph->initializers, constant);
  }
  for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
    const Onnx__TensorProto *values = proto->sparse_initializer[i]->values;
    PUSH(arena, graph->initializers,
         (OnnxConstant){or_empty(values ? values->name : NULL), .obstacle = "is sparse"});
  }
  for (size_t i = 0; i < proto->n_input; i++)
    PUSH(arena, graph->inputs, read_declaration(reader, proto->input[i]));
  for (size_t i = 0; i < proto->n_output; i++)
    PUSH(arena, graph->outputs, read_declaration(reader, proto->output[i]));
  for (size_t i = 0; i < proto->n_value_info; i++)
    PUSH(arena, graph->others, read_declaration(reader, proto->value_info[i]));
  return true;
}

// They are in a field that an older onnx.proto does not know.
static bool has_defaults(const Onnx__FunctionProto *proto) {
  enum { ATTRIBUTE_PROTO = 11 };
  const ProtobufCMessage *base = &proto->base;
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field(base->descriptor, ATTRIBUTE_PROTO);
  size_t count = 0;
  if (field) memcpy(&count, (const char *)proto + field->quantifier_offset, sizeof count);
  for (unsigned i = 0; i < base->n_unknown_fields; i++)
    count += base->unknown_fields[i].tag == ATTRIBUTE_PROTO;
  return count;
}

static bool read_function(Reader *reader, const Onnx__FunctionProto *proto, OnnxFile *file) {
  OnnxFunction function = {kind_of(reader, proto->domain, proto->name),
                           .has_defaults = has_defaults(proto)};
  for (size_t i = 0; i < proto->n_input; i++)
    PUSH(reader->arena, function.body.inputs, (OnnxDeclaration){.name = or_empty(proto->input[i])});
  for (size_t i = 0; i < proto->n_output; i++)
    PUSH(reader->arena, function.body.outputs,
         (OnnxDeclaration){.name = or_empty(proto->output[i])});
  Onnx__GraphProto nodes = {.n_node = proto->n_node, .node = proto->node};
  if (!read_graph(reader, &nodes, &function.body)) return false;
  PUSH(reader->arena, file->functions, function);
  return true;
}

bool onnx_read(Arena *arena, const char *path, Bytes bytes, OnnxFile *file, Error *error) {
  Reader reader = {arena, path, 0, error};
  const Onnx__ModelProto *model = decode(&reader, &onnx__model_proto__descriptor, bytes);
  if (!model || !model->graph || !model->n_opset_import)
    return FAIL(error,
                "%s is truncated, damaged or no ONNX model" REMEDY "copy or download it again",
                path);
  *file = (OnnxFile){.producer = or_empty(model->producer_name)};
  if (*file->producer && *or_empty(model->producer_version))
    file->producer = arena_format(arena, "%s %s", file->producer, model->producer_version);
  for (size_t i = 0; i < model->n_opset_import; i++)
    if (is_standard(model->opset_import[i]->domain)) file->opset = model->opset_import[i]->version;
  for (size_t i = 0; i < model->n_functions; i++)
    if (!read_function(&reader, model->functions[i], file)) return false;
  file->graph.signature = metadata(&reader, &model->graph->base, GRAPH_METADATA,
                                   "pkg.torch.export.ExportedProgram.graph_signature");
  return read_graph(&reader, model->graph, &file->graph);
}

bool onnx_read_tensor(Arena *arena, Bytes bytes, OnnxConstant *constant, Error *error) {
  Reader reader = {arena, "the tensor", 0, error};
  const Onnx__TensorProto *proto = decode(&reader, &onnx__tensor_proto__descriptor, bytes);
  if (!proto) return FAIL(error, "the tensor is damaged");
  *constant = (OnnxConstant){0};
  return read_constant(&reader, proto, constant);
}

#else

bool onnx_read(Arena *arena, const char *path, Bytes bytes, OnnxFile *file, Error *error) {
  (void)arena, (void)bytes, (void)file;
  return FAIL(error,
              "%s is an ONNX file, but this tfcc was built without protobuf-c or onnx.proto" REMEDY
              "run `scripts/setup.sh build` in its source folder and build it again",
              path);
}

bool onnx_read_tensor(Arena *arena, Bytes bytes, OnnxConstant *constant, Error *error) {
  (void)constant;
  return onnx_read(arena, "the tensor", bytes, NULL, error);
}

#endif

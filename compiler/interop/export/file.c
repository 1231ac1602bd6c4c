#include "compiler/interop/export/file.h"

#ifdef TFCC_HAS_PROTOBUF

#include "compiler/support/configuration.h"

#include <inttypes.h>
#include <onnx.pb-c.h>

// ONNX Runtime has run these since 2022.
enum { OPSET = 17, IR_VERSION = 8 };
// Shapes and axes must stay in the file itself. Tensors outside it start on pages, to be mapped.
enum { MOST_INNER_BYTES = 1024, PAGE_BYTES = 4096 };

typedef struct {
  Arena *arena;
  FILE *data;
  const char *data_name;
  size_t data_bytes;
} Writer;

// A message with its defaults.
#define MESSAGE(writer, Type, name)                                                                \
  ((Onnx__##Type *)new_message(writer, &onnx__##name##__descriptor))
#define APPEND(writer, message, field, item)                                                       \
  ((message)->field = with_room(writer, (message)->field, (message)->n_##field),                   \
   (message)->field[(message)->n_##field++] = (item))

// A repeated field of pointers doubles when its count reaches a power of two.
static void *with_room(Writer *writer, void *items, size_t count) {
  int capacity = (int)(count & (count - 1) ? count + 1 : count);
  return arena_grow(writer->arena, items, (int)count, &capacity, sizeof(void *));
}

static void *new_message(Writer *writer, const ProtobufCMessageDescriptor *descriptor) {
  void *message = arena_allocate(writer->arena, 1, descriptor->sizeof_message);
  protobuf_c_message_init(descriptor, message);
  return message;
}

static Onnx__StringStringEntryProto *entry_of(Writer *writer, const char *key, const char *value) {
  Onnx__StringStringEntryProto *entry =
      MESSAGE(writer, StringStringEntryProto, string_string_entry_proto);
  entry->key = (char *)key;
  entry->value = (char *)value;
  return entry;
}

static Onnx__TensorProto *tensor_of(Writer *writer, const Operand *x) {
  Onnx__TensorProto *tensor = MESSAGE(writer, TensorProto, tensor_proto);
  size_t bytes = operand_bytes(x);
  tensor->name = (char *)x->name;
  tensor->n_dims = (size_t)x->shape.rank;
  tensor->dims = (int64_t *)x->shape.extents;
  tensor->has_data_type = true;
  tensor->data_type = onnx_type_code(x->type);
  tensor->has_raw_data = !writer->data || bytes <= MOST_INNER_BYTES;
  tensor->raw_data = (ProtobufCBinaryData){bytes, (uint8_t *)x->bytes};
  if (tensor->has_raw_data) return tensor;

  for (; writer->data_bytes % PAGE_BYTES; writer->data_bytes++) fputc(0, writer->data);
  tensor->has_data_location = true;
  tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
  APPEND(writer, tensor, external_data, entry_of(writer, "location", writer->data_name));
  APPEND(writer, tensor, external_data,
         entry_of(writer, "offset", arena_format(writer->arena, "%zu", writer->data_bytes)));
  APPEND(writer, tensor, external_data,
         entry_of(writer, "length", arena_format(writer->arena, "%zu", bytes)));
  fwrite(x->bytes, 1, bytes, writer->data);
  writer->data_bytes += bytes;
  return tensor;
}

static Onnx__ValueInfoProto *declaration_of(Writer *writer, const Operand *x) {
  Onnx__TypeProto__Tensor *tensor = MESSAGE(writer, TypeProto__Tensor, type_proto__tensor);
  tensor->has_elem_type = true;
  tensor->elem_type = onnx_type_code(x->type);
  tensor->shape = MESSAGE(writer, TensorShapeProto, tensor_shape_proto);
  for (int axis = 0; axis < x->shape.rank; axis++) {
    int64_t extent = x->shape.extents[axis];
    Onnx__TensorShapeProto__Dimension *length =
        MESSAGE(writer, TensorShapeProto__Dimension, tensor_shape_proto__dimension);
    length->value_case = extent > 0 ? ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE
                                    : ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    length->dim_value = extent;
    if (extent < 0)
      length->dim_param = extent == OPEN_EXTENT
                              ? "batch"
                              : arena_format(writer->arena, "%" PRId64 "*batch", -extent);
    APPEND(writer, tensor->shape, dim, length);
  }
  Onnx__ValueInfoProto *declaration = MESSAGE(writer, ValueInfoProto, value_info_proto);
  declaration->name = (char *)x->name;
  declaration->type = MESSAGE(writer, TypeProto, type_proto);
  declaration->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
  declaration->type->tensor_type = tensor;
  return declaration;
}

static Onnx__AttributeProto *new_attribute(Writer *writer, const char *name,
                                           Onnx__AttributeProto__AttributeType type) {
  Onnx__AttributeProto *attribute = MESSAGE(writer, AttributeProto, attribute_proto);
  attribute->name = (char *)name;
  attribute->has_type = true;
  attribute->type = type;
  return attribute;
}

static Onnx__AttributeProto *attribute_of(Writer *writer, const OperatorAttribute *given) {
  static const Onnx__AttributeProto__AttributeType TYPES[] = {
      [ATTRIBUTE_INTEGER] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT,
      [ATTRIBUTE_INTEGERS] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS,
      [ATTRIBUTE_REAL] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT,
      [ATTRIBUTE_TEXT] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING};
  Onnx__AttributeProto *attribute = new_attribute(writer, given->name, TYPES[given->kind]);
  if ((attribute->has_i = given->kind == ATTRIBUTE_INTEGER)) attribute->i = (int64_t)given->number;
  if ((attribute->has_f = given->kind == ATTRIBUTE_REAL)) attribute->f = (float)given->number;
  if ((attribute->has_s = given->kind == ATTRIBUTE_TEXT))
    attribute->s = (ProtobufCBinaryData){strlen(given->text), (uint8_t *)given->text};
  attribute->n_ints = (size_t)given->integers.rank;
  attribute->ints = (int64_t *)given->integers.extents;
  return attribute;
}

static Onnx__GraphProto *graph_of(Writer *writer, const GraphBody *body, const char *name);

static Onnx__NodeProto *node_of(Writer *writer, const ExportedOperator *given) {
  Onnx__NodeProto *node = MESSAGE(writer, NodeProto, node_proto);
  node->op_type = (char *)given->kind;
  node->name = (char *)given->name;
  for (int i = 0; i < given->inputs.count; i++)
    APPEND(writer, node, input, (char *)given->inputs.items[i]->name);
  for (int i = 0; i < given->outputs.count; i++)
    APPEND(writer, node, output, (char *)given->outputs.items[i]->name);
  for (int i = 0; i < given->attributes.count; i++)
    APPEND(writer, node, attribute, attribute_of(writer, &given->attributes.items[i]));
  if (!given->body) return node;
  Onnx__AttributeProto *body =
      new_attribute(writer, "body", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH);
  body->g = graph_of(writer, given->body, given->name);
  APPEND(writer, node, attribute, body);
  return node;
}

// Every value has its shape, for viewers to show and for ONNX's checker to confirm.
static Onnx__GraphProto *graph_of(Writer *writer, const GraphBody *body, const char *name) {
  Onnx__GraphProto *graph = MESSAGE(writer, GraphProto, graph_proto);
  graph->name = (char *)name;
  Table is_output = {.arena = writer->arena};
  for (int i = 0; i < body->inputs.count; i++)
    APPEND(writer, graph, input, declaration_of(writer, body->inputs.items[i]));
  for (int i = 0; i < body->outputs.count; i++) {
    Operand *y = body->outputs.items[i];
    APPEND(writer, graph, output, declaration_of(writer, y));
    *table_place(&is_output, y->name, strlen(y->name)) = y;
  }
  for (int i = 0; i < body->operators.count; i++) {
    const ExportedOperator *each = body->operators.items[i];
    APPEND(writer, graph, node, node_of(writer, each));
    for (int k = 0; k < each->outputs.count; k++) {
      const Operand *y = each->outputs.items[k];
      if (!table_find(&is_output, y->name, strlen(y->name)))
        APPEND(writer, graph, value_info, declaration_of(writer, y));
    }
  }
  return graph;
}

static const Onnx__ModelProto *model_of(Writer *writer, const OnnxModel *given) {
  Onnx__ModelProto *model = MESSAGE(writer, ModelProto, model_proto);
  model->has_ir_version = true;
  model->ir_version = IR_VERSION;
  model->producer_name = "tfcc";
  model->producer_version = TFCC_VERSION;
  model->doc_string = (char *)given->description;
  Onnx__OperatorSetIdProto *opset = MESSAGE(writer, OperatorSetIdProto, operator_set_id_proto);
  opset->domain = "";
  opset->has_version = true;
  opset->version = OPSET;
  APPEND(writer, model, opset_import, opset);
  for (int i = 0; i < given->metadata.count; i++)
    APPEND(writer, model, metadata_props,
           entry_of(writer, given->metadata.items[i].key, given->metadata.items[i].value));
  model->graph = graph_of(writer, &given->graph.main, given->name);
  for (int i = 0; i < given->graph.initializers.count; i++)
    APPEND(writer, model->graph, initializer,
           tensor_of(writer, given->graph.initializers.items[i]));
  return model;
}

static bool fits(const Onnx__ModelProto *model) {
  enum { SPARE_BYTES = 16 << 20 }; // ONNX's checker adds to the message
  return onnx__model_proto__get_packed_size(model) <= INT32_MAX - SPARE_BYTES;
}

bool onnx_fits_one_file(const OnnxModel *model) {
  return fits(model_of(&(Writer){.arena = model->graph.arena}, model));
}

typedef struct {
  ProtobufCBuffer base;
  FILE *file;
} FileBuffer;

static void append_to_file(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  fwrite(bytes, 1, size, ((FileBuffer *)buffer)->file);
}

bool onnx_write(const OnnxModel *model, FILE *file, FILE *data, const char *data_name,
                Error *error) {
  const Onnx__ModelProto *message =
      model_of(&(Writer){model->graph.arena, data, data_name, 0}, model);
  if (!fits(message))
    return FAIL(error, "the graph of %s is past ONNX's limit of 2 GiB, even without its weights",
                model->name);
  onnx__model_proto__pack_to_buffer(message, &(&(FileBuffer){{append_to_file}, file})->base);
  return true;
}

#else

bool onnx_fits_one_file(const OnnxModel *model) {
  (void)model;
  return true;
}

bool onnx_write(const OnnxModel *model, FILE *file, FILE *data, const char *data_name,
                Error *error) {
  (void)model, (void)file, (void)data, (void)data_name;
  return FAIL(error, "this tfcc was built without protobuf-c and onnx.proto, so it cannot write "
                     "ONNX files" REMEDY "run scripts/setup.sh build, and build it again");
}

#endif

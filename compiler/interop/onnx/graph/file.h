// An ONNX file as plain structures. No string is NULL; one that the file lacks is empty.
#pragma once

#include "ir/graph/shape.h"
#include "runtime/formats/array.h"

enum { ONNX_MAX_RANK = 16 }; // the language's limit

typedef struct OnnxGraph OnnxGraph;

typedef enum { STORED_AS_EITHER, STORED_AS_PARAMETER, STORED_AS_CONSTANT } StoredAs;

typedef struct {
  const char *name;
  Array array;
  const char *obstacle; // if not NULL, why there is no array: "holds strings"
  const char *strings;  // of a list of those, joined by commas; the array then has its shape
  StoredAs role;        // these two come from the signature, if there is one
  const char *member;   // the parameter or buffer that it was made from, or NULL
} OnnxConstant;

// At most one of the values is there.
typedef struct {
  const char *name;
  const OnnxConstant *numbers; // one, a list or a tensor
  const char *text;            // a list of strings is joined by commas
  OnnxGraph *graph;
  const char *reference; // in a function, to an attribute of its call
} OnnxAttribute;

typedef struct {
  const char *name;
  const char *kind; // the operator, with its domain, if that is not the standard one
  int position;     // in its graph, from 1
  LIST(const char *) inputs, outputs;
  LIST(OnnxAttribute) attributes;
  const char *call; // in PyTorch, see signature.h
} OnnxNode;

enum { OPEN_LENGTH = -1 };

// What the file declares of an input, an output or a value between them.
typedef struct {
  const char *name;
  NumberType type;
  bool has_shape;
  Shape shape;
  const char *axis_names[ONNX_MAX_RANK];
  const char *obstacle;
  const char *folded_from; // see signature.h
} OnnxDeclaration;

struct OnnxGraph {
  LIST(OnnxNode) nodes;
  LIST(OnnxConstant) initializers;
  LIST(OnnxDeclaration) inputs, outputs, others;
  const char *signature;
};

typedef struct {
  const char *kind; // as in a node that calls it
  OnnxGraph body;
  bool has_defaults; // for attributes; these are not read
} OnnxFunction;

typedef struct {
  const char *producer; // "pytorch 2.5.1"
  int64_t opset;        // 0 if it uses no standard operator
  OnnxGraph graph;
  LIST(OnnxFunction) functions;
} OnnxFile;

// External data is read from beside `path`. Everything lives in the arena.
bool onnx_read(Arena *arena, const char *path, Bytes bytes, OnnxFile *file, Error *error);
// The bytes of one TensorProto, as ONNX's own tests keep their inputs.
bool onnx_read_tensor(Arena *arena, Bytes bytes, OnnxConstant *constant, Error *error);

// From TensorProto.DataType. False for strings, complex numbers and the 8- and 4-bit floats.
static inline bool onnx_number_type(int64_t code, NumberType *type) {
  static const int types[] = {-1,         NUMBER_F32, NUMBER_U8,  NUMBER_I8,  NUMBER_U16,
                              NUMBER_I16, NUMBER_I32, NUMBER_I64, -1,         NUMBER_BOOL,
                              NUMBER_F16, NUMBER_F64, NUMBER_U32, NUMBER_U64, -1,
                              -1,         NUMBER_BF16};
  if (code < 0 || code >= COUNT_OF(types) || types[code] < 0) return false;
  *type = (NumberType)types[code];
  return true;
}

// Writes a finished graph as a message of onnx.proto.
#pragma once

#include "compiler/interop/export/operators.h"
#include "runtime/formats/safetensors.h"

typedef struct {
  OnnxBuilder graph;
  const char *name, *description;
  LIST(Metadata) metadata;
} OnnxModel;

// Whether it fits in one file, which protobuf limits to 2 GiB.
bool onnx_fits_one_file(const OnnxModel *model);
// With `data`, all but the small tensors go there, and the file refers to it as `data_name`.
bool onnx_write(const OnnxModel *model, FILE *file, FILE *data, const char *data_name,
                Error *error);

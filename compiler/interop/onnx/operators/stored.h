// The tensors that a file stores, and what its exporter may have done to the source's parameters.
#pragma once

#include "compiler/interop/onnx/tensor/translator.h"

Exporter exporter_of(const OnnxFile *file);
bool is_parameter_name(const char *name);
bool is_exporter_name(const char *name); // made up, for a constant or a folded parameter

void translate_initializers(Translator *t, const OnnxGraph *graph);
// What the present Constant or Identity node makes of x.
const Tensor *stored_constant(Translator *t, const Tensor *x);
const Tensor *stored_identity(Translator *t, const Tensor *x);

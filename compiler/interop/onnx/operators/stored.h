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
// Weights that the present node has as an attribute.
const Tensor *stored_parameter(Translator *t, const Tensor *x, const char *name);
// Numbers in place of the names of classes, with a note.
const Tensor *numbered_classes(Translator *t, const char *names, int64_t count);

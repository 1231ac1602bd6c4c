// The ONNX importer. A file is read into plain structures (file.h), and its nodes are translated
// in order (translate.h) by a table of operators (operators/). Those are written in a few steps on
// tensors (tensor/), which either fold constants or add terms to the text being made (script.h).
#pragma once

#include "compiler/interop/import.h"

bool is_onnx(Bytes file);
Importer import_onnx;

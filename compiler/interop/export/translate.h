// From the tensor graph to ONNX's operators, node by node.
#pragma once

#include "compiler/interop/export/arranged.h"

// `all` goes by node id, and holds the inputs, the variables and the settings that the nodes read.
// This adds the other nodes, which must be in order.
void export_nodes(OnnxBuilder *b, Graph *graph, NodeList nodes, Arranged *all);

NumberType stored_type(const OnnxBuilder *b, Type type);

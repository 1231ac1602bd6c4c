// Writes small ONNX files from a line for each of their parts:
//
//   opset 17
//   producer pytorch
//   input x f32 batch,3          a length that is no number is an open one of that name
//   weight w 3,2                 floats that differ from element to element
//   external v 2 v.bin 8         the same, said to be at byte 8 of that file
//   integers axes 1,-1           a list; `integer` is one without an axis
//   node Gemm x,w y transB=0     attributes are integers, lists of them, or else strings
//   output y
//   function twice a b           the nodes up to `end` are its body; alpha=@k takes the caller's k
//   end
//   body                         the lines up to `end` are a graph, which a later node takes as an
//   end                          attribute without a value
//
// Words are split at spaces only, and %0A in one stands for a newline.
#pragma once

void write_sketch(const char *path, const char *lines);
// Element i of every weight.
float sketch_weight(int i);

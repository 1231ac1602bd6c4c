// One function for each reader of users' files. It may take or refuse the bytes, but must not
// crash, leak or hang. Each may write a file in the current folder.
#pragma once

#include "runtime/formats/buffer.h"

// Inputs for target NAME are kept in inputs/NAME.
// clang-format off
#define FUZZ_TARGETS(X) \
  X(idx) X(npy) X(zip) X(tar) X(pickle) X(csv) X(safetensors) X(checkpoint) \
  X(dates) X(fields) X(place) X(syntax) X(language) X(onnx) X(keras)
// clang-format on

// True if the file was taken.
typedef bool FuzzTarget(Bytes file);

#define X(name) FuzzTarget fuzz_##name;
FUZZ_TARGETS(X)
#undef X

// For readers that take a path, which this returns.
const char *fuzz_file(Bytes bytes);

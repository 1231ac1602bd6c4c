// Imports an ONNX file in this process and runs the result in the interpreter, which is far cheaper
// than compiling it.
#pragma once

#include "compiler/interop/import.h"
#include "ir/graph/module.h"

// Skips the test in a build without protobuf-c.
void need_onnx(void);

// Refusals are in the result. A damaged file, or a flag that does not fit, fails the test.
Import *import_in_process(Arena *arena, const char *path, const Define *defines, int define_count);

// The imported weights, by variable of the model that the import gave.
const double *const *variable_values(const Import *import, const Module *module);

// A folder as in ONNX's own tests: model.onnx, and test_data_set_N/ with inputs and outputs.
// Returns NULL if the import gives every output of every set, and else what differs.
const char *check_against_folder(const Import *import, const char *folder);

// `kind` is "input" or "output".
Array recorded_tensor(Arena *arena, const char *folder, int set, const char *kind, int index);
// The numbers of one of the first set's inputs, as -D takes them.
const char *recorded_input_text(Arena *arena, const char *folder, const char *name);

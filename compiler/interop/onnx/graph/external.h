// The values of tensors that an ONNX file keeps in other files.
#pragma once

#include "ir/support/arena.h"
#include "runtime/formats/buffer.h"

// Reads `size` bytes of the file at `location`, which must lie in or under the model's folder.
bool onnx_read_external(Arena *arena, const char *model_path, const char *location, int64_t offset,
                        size_t size, const unsigned char **data, Error *error);

// What training needs beside running the model. `tfcc check` and the program both count it here.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Beside a new copy of the variables, the saver may hold one that it writes and one that waits.
// A large model waits for the saver instead.
static inline bool has_room_for_copies(int64_t variable_bytes) {
  return variable_bytes < 64 << 20;
}

// `best_bytes` are the weights that early stopping keeps, or 0.
static inline int64_t checkpoint_copy_bytes(int64_t variable_bytes, int64_t best_bytes) {
  return (variable_bytes + best_bytes) * (has_room_for_copies(variable_bytes) ? 3 : 1);
}

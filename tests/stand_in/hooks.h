// What the stand-in gives to the kernels that it compiles.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  unsigned x, y, z;
} Dimensions;

// What a warp's threads do together.
typedef enum { MMA_TF32, MMA_BF16, LDMATRIX, LDMATRIX_TRANSPOSED, BALLOT, SHUFFLE } WarpOp;

typedef struct {
  Dimensions thread, block, grid;
  void (*access)(const void *address, size_t size, bool is_write);
  bool (*barrier)(int line, bool vote); // whether any thread voted
  void (*in_warp)(WarpOp op, void *result, const void *a, const void *b);
  void (*start_copy)(void *to, const void *from, size_t size, bool is_inside);
  void (*commit_copies)(void);
  void (*wait_for_copies)(int pending);
  void (*fence)(void);
  void (*atomic)(const void *address);
  void (*wait_for_turn)(void);
} Hooks;

typedef void Entry(const Hooks *hooks, void **parameters);

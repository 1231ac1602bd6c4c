// What the stand-in gives to the kernels that it compiles.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  unsigned x, y, z;
} Dimensions;

typedef struct {
  Dimensions thread, block, grid;
  void (*access)(const void *address, size_t size, bool is_write);
  void (*barrier)(int line);
  void (*warp_product)(int depth, float *sum, const float *a, const float *b);
} Hooks;

typedef void Entry(const Hooks *hooks, void **parameters);

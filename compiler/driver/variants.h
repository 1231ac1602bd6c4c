// --variants: a whole program for each combination of some consts' values, in one executable.
#pragma once

#include "compiler/driver/request.h"

// Both fail for wrong usage. The second needs the whole command line.
bool variants_read(Arena *arena, const char *text, Request *request, Error *error);
bool variants_check(const Request *request, Error *error);

typedef struct {
  const Model *model;
  TfccProgram program; // described, and linked to the next
  const char *flags;   // that choose it, with a space in front
} Variant;

typedef LIST(Variant) VariantList;

// The default first: each const has the model file's value if that is listed, and else its first.
// Without --variants there is just one, and after a fault none.
VariantList variants_load(Arena *arena, const Request *request, Error *error);

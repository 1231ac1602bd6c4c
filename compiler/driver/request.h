// What the command line asks tfcc to do with a model.
#pragma once

#include "codegen/codegen.h"
#include "compiler/lower/load.h"
#include "runtime/support/error.h"

typedef struct {
  const char *model_path; // NULL if --help or --version has been answered
  const char *output, *weights;
  LIST(Define) defines;
  CodegenOptions codegen;
  bool names_output; // or else it is the default
  bool is_static, is_library;
  bool emits;
  Stage stage;
} Request;

// Every failure is wrong usage.
bool request_read(Arena *arena, char *const *words, Request *request, Error *error);
// Whether --cpu names another architecture than the one that tfcc runs on.
bool request_is_foreign(const Request *request);

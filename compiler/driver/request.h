// What the command line asks tfcc to do with a model.
#pragma once

#include "compiler/pipeline.h"
#include "compiler/stages.h"

// A const, and the values that --variants builds in.
typedef struct {
  const char *name;
  const char **values;
  int count;
} VariedConst;

typedef struct {
  const char *model_path; // NULL if --help or --version has been answered
  const char *output, *weights;
  LIST(Define) defines;
  LIST(VariedConst) variants;
  Targets targets;
  bool names_output; // or else it is the default
  bool is_static, is_library, is_for_host;
  bool emits;
  Stage stage;
} Request;

// Every failure is wrong usage.
bool request_read(Arena *arena, char *const *words, Request *request, Error *error);
// Whether --cpu names another architecture than the one that tfcc runs on.
bool request_is_foreign(const Request *request);

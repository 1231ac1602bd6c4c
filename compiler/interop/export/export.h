// A model's prediction as an ONNX file. docs/export.md says what the file holds.
#pragma once

#include "compiler/evaluate/model.h"
#include "compiler/interop/export/file.h"

#define IN_AN_EXPORT ", exported by tfcc " // text that each such file holds

// What a program would have loaded or been given.
typedef struct {
  const Model *model;
  int number;                 // of the model in its file
  const void *const *weights; // by variable, in the model's number types
  const double *settings;     // by TfccSettingIndex
  const char *schema;         // see dataset_schema; may be NULL
} Exported;

// NULL if the prediction is refused. Notes go to standard error.
const OnnxModel *export_onnx(Arena *arena, const Exported *exported, Error *error);

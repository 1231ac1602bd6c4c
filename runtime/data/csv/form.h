// How a table is laid out: its delimiter, where its rows begin, and what its columns are called.
#pragma once

#include "runtime/data/csv/cells.h"
#include "runtime/data/sources/options.h"

typedef struct {
  const char *name; // of the file
  Bytes text;
  Cursor body;  // at the first row of values
  int margin;   // cells before the first column, which hold row names or nothing
  int width;    // columns
  char **names; // by column, or NULL without a header
  bool *is_text;
} Form;

// The form must be freed after a failure too.
bool form_find(const Content *content, const DatasetOptions *options, Form *form, Error *error);
void form_free(Form *form);

typedef struct {
  char text[128];
} ColumnText;

// "3 (width)", or "3" without a header.
ColumnText column_text(const Form *form, int column);

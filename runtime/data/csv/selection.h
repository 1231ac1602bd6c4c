// Lists of a table's columns, as --features and --target give them.
#pragma once

#include "runtime/data/csv/form.h"

typedef struct {
  int *columns; // from 0
  int count;
} Selection;

void selection_add(Selection *selection, int column);

// Reads "a,b", "2-5", "first:last" or "3-". "#2" is always a number and "=2" always a name.
bool selection_parse(const Form *form, const char *flag, const char *text, Selection *selection,
                     Error *error);

// Ends a message that a name is unknown with the nearest name, or with the first few.
void suggest_column(const Form *form, const char *name, Error *error);

typedef struct {
  char text[640];
} SelectionText;

// "a, b, c", shortened in the middle if it is long.
SelectionText selection_text(const Form *form, const Selection *selection);

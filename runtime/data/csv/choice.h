// Which of a table's columns are features and which the target.
//
// The schema records the choice made for the training data, as JSON:
//   {"version": 1, "width": 5,
//    "features": {"columns": [1, 2], "names": ["a", "b"], "flag": "a-b"}, "target": {the same},
//    "classes": ["cat", "dog"], "moved": true}
// where "names", "flag" and "classes" may be absent. "moved" is there only if the features stood
// elsewhere in a table that the weights were trained on before.
#pragma once

#include "runtime/data/csv/selection.h"

#include <jansson.h>

typedef struct {
  Selection features, target;
  bool has_labels; // the target is one column of text
} Choice;

// `declared` counts the program's columns with its targets, which `options` may leave out. `schema`
// is NULL for training data. The choice must be freed after a failure too.
bool choice_make(const Form *form, const DatasetOptions *options, int declared,
                 const json_t *schema, Choice *choice, Error *error);
void choice_free(Choice *choice);

void choice_print(const Form *form, const Choice *choice, FILE *stream);
// `first` is the schema of the first weights, or NULL.
json_t *choice_schema(const Form *form, const Choice *choice, const DatasetOptions *options,
                      const json_t *first);

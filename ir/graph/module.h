// A whole model as the back ends see it: tensors that persist, and entries that change them.
#pragma once

#include "ir/graph/graph.h"

// One column of the data: a model's input, or a target.
typedef struct {
  const char *name;
  const Node *node; // its INPUT leaf
  bool is_target;
  int64_t index_limit; // if not 0, values are used as indices and must lie in [0, index_limit)
  bool is_probability; // values must lie in [0, 1]
  LIST(TfccIndexRange) ranges; // what index_limit cannot say
} Column;

typedef struct {
  const char *name; // "dense_1/kernel"
  const Node *node; // its VARIABLE leaf
  TfccRole role;
} Variable;

typedef struct {
  int variable;
  const Node *value; // shared
} Assignment;

typedef struct {
  const char *name;
  const Node *value; // f32 or i32
  TfccScores scores;
} Output;

// Computes from one batch and the variables as they were, then makes all assignments at once.
typedef struct {
  LIST(Assignment) assignments;
  LIST(Output) outputs;
} Entry;

typedef enum {
  ENTRY_INITIALIZE, // no rows: gives every variable but the totals its first value
  ENTRY_CHECK,      // no rows: an i32 scalar for each check on options, 0 if it fails, named by
                    // its message
  ENTRY_PREDICT,    // the model's outputs; they are shared in a model without inputs
  ENTRY_TRAIN,      // one step, which also adds to the totals
  ENTRY_EVALUATE,   // adds a batch to the totals
  ENTRY_REPORT,     // no rows: f32 scalars from the totals, "loss" first, then the metrics
  ENTRY_FIRST_PREPARATION, // each from here on runs over all training rows before the first step
} EntryKind;

typedef struct {
  Graph *graph;
  LIST(Column) columns; // inputs first
  LIST(Variable) variables;
  LIST(Entry) entries; // by EntryKind; one that the model lacks is empty
  int option_count;
  int64_t usual_rows; // the batch size to tune for; any other works too
} Module;

// The values of the entry's assignments, then of its outputs.
NodeList entry_roots(Arena *arena, const Entry *entry);
// A copy of the entry with those values replaced.
Entry entry_with_roots(Arena *arena, const Entry *entry, const Node *const *roots);
const char *entry_name(int kind);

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
  TfccField field;
} Column;

typedef struct {
  const char *name; // "dense_1/kernel"
  const Node *node; // its VARIABLE leaf
  TfccRole role;
  int stage, average_of; // as in TfccVariable
} Variable;

typedef struct {
  int variable;
  const Node *value; // shared
} Assignment;

typedef struct {
  const char *name;
  const Node *value; // f32 or i32
  TfccScores scores;
  bool is_gauge;
  TfccBetter better;
} Output;

// Computes from one batch and the variables as they were, then makes all assignments at once.
typedef struct Entry {
  const char *name;
  unsigned flags; // of TfccEntryFlag
  LIST(Assignment) assignments;
  LIST(Output) outputs;
  // The same values with the model's `grad` calls in forward mode, if that is less work. Or NULL.
  const struct Entry *in_forward_mode;
} Entry;

typedef struct {
  Graph *graph;
  LIST(Column) columns; // each model has its inputs first
  LIST(Variable) variables;
  LIST(Entry) entries;
  int option_count;
  int64_t usual_rows; // the batch size to tune for; any other works too
} Module;

// The values of the entry's assignments, then of its outputs.
NodeList entry_roots(Arena *arena, const Entry *entry);
// A copy of the entry with those values replaced.
Entry entry_with_roots(Arena *arena, const Entry *entry, const Node *const *roots);
// Adds the entry under that name, unless it is empty.
void module_add_entry(Module *module, const char *name, unsigned flags, Entry entry);
// One that the module lacks is empty.
const Entry *module_entry(const Module *module, const char *name);

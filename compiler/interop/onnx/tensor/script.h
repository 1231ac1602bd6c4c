// The model file in the making: a graph of terms of the language. Only what the outputs need is
// printed, so a translation may make terms that a later, better one leaves unused.
#pragma once

#include "compiler/interop/import.h"
#include "compiler/interop/onnx/graph/file.h"
#include "ir/support/table.h"

typedef struct Tensor Tensor;

// Where the elements of a known tensor come from: a tensor that the file stores, or a copy that was
// made of some. A copy has the name and the flags of its first stored part.
typedef struct Provenance {
  const char *name;
  const Array *elements; // of which the tensor is a view
  int64_t width;         // from one of those to the next, in bytes
  bool is_learned;       // a guess, unless the role is known
  StoredAs role;
  bool is_uniform;
  bool may_be_merged; // by the exporter, out of several equal parameters

  const Tensor *const *parts; // of a copy, each of whose rows has a piece of every part
  int64_t rows;

  unsigned char *held; // a bit for each element; this and the rest belong to ties.c
  bool is_held_whole, is_tied, is_parted;
} Provenance;

typedef struct {
  const char *name; // within its layer: "kernel"
  Array array;      // of any layout and type
  NumberType type;
  Provenance *provenance;
  bool is_trained;
  bool is_shared;        // between nodes
  bool is_folded;        // with a batch normalization
  bool has_fixed_fellow; // its layer would also train a constant
} ScriptWeight;

// What one `name = "..."`, param or state holds. Terms that share weights share this.
typedef struct {
  const char *name;
  LIST(ScriptWeight) weights;
  const void *first_user;
} WeightSet;

// An argument is what the body of a loop is handed in one iteration.
typedef enum { TERM_EXPRESSION, TERM_INPUT, TERM_PARAM, TERM_STATE, TERM_ARGUMENT } TermKind;

enum { MOST_ELEMENT_OPERANDS = 5 };
typedef double ElementFunction(const double *operands);

typedef struct Script Script;

// Equal expressions are one term. A term's id is larger than its operands'.
typedef struct Term {
  int id;
  TermKind kind;
  // With $0, $1, ... for the operands, and spaces around infix operators. It never holds text from
  // the file. For an input it is the type, and for a param or state the first value.
  const char *pattern;
  const struct Term *const *operands;
  int operand_count;
  const WeightSet *weights; // an expression that has them is a call, and gets their name
  const char *name;         // of an input; it also keeps the equal terms of random calls apart
  int depth;                // of the innermost loop in whose iterations it changes
  // Of a function: a script whose last term is the result. Its inputs are the carry and the item of
  // a scan, and then this term's operands.
  const Script *body;

  // What it takes to count a loop's iterations at import.
  bool is_number, is_f32;
  double number;
  ElementFunction *fold;
} Term;

struct Script {
  Arena *arena;
  LIST(const Term *) terms;
  Table expressions;
};

Script script_start(Arena *arena);
const Term *script_add(Script *script, Term term);
// Short and the same everywhere, so that it is written wherever it is used.
bool term_is_literal(const Term *term);

// Adds the model and the defs that it needs to `source`, and its weights, by their whole paths, to
// `weights`.
void script_print(Script *script, const char *model_name, const Term *const *outputs,
                  int output_count, Text *source, WeightSet *weights);

// The state of one pass over an ONNX graph, and what an operator asks of it.
#pragma once

#include "compiler/interop/onnx/graph/file.h"
#include "compiler/interop/onnx/tensor/script.h"
#include "compiler/interop/spelling.h"

#include <setjmp.h>

typedef struct Operator Operator;
typedef struct OnnxLoop OnnxLoop;

// A node with the tensors that it was given. One that the file leaves out is NULL.
typedef struct {
  const OnnxNode *node;
  const Operator *entry;
  const Tensor **inputs, **outputs;
} OnnxStep;

typedef struct {
  const char *place, *cause;
} Remark;

// The values of a graph by name. One inside a node also sees those of the graphs around it.
typedef struct GraphValues {
  Table own;
  struct GraphValues *outer;
} GraphValues;

typedef enum { EXPORTER_OTHER, EXPORTER_TORCHSCRIPT, EXPORTER_DYNAMO } Exporter;

// How a tensor is trained, where the file leaves that open.
typedef enum {
  DOUBT_TRAINED,
  DOUBT_FIXED,
  DOUBT_SHARED,
  DOUBT_APART,
  DOUBT_TRANSPOSED,
  DOUBT_FOLDED,
  DOUBT_COUNT
} Doubt;

typedef struct {
  Arena *arena;
  int64_t opset;
  int64_t batch; // the number of examples that the file's shapes are taken to hold
  Script script;
  GraphValues *values;
  Table initializers; // their tensors, by OnnxConstant
  Table readers;      // by name, see readers_of
  Table declarations; // by name
  Table weight_sets;
  Table alike; // initializers that may be equal
  Table *tied; // the names of stored tensors, see ties.h
  Exporter exporter;
  bool has_signature;
  bool averages_batch;   // a mean over it is the language's batch_mean
  bool has_initializers; // if not, the weights are in Constant nodes
  int64_t elements_left; // that folding may still compute
  int64_t played_terms;  // see tensor/scan.c
  int replayed_nodes;    // see operators/iterations.c
  int inner_nodes_left;  // that may still be translated inside other nodes

  OnnxStep step;
  const char *place; // of the step, for messages
  OnnxLoop *loop;    // the innermost that is becoming a scan
  jmp_buf *escape;
  LIST(Remark) refusals;
  LIST(const char *) notes, doubts[DOUBT_COUNT];
  bool mixes_examples;
  bool has_f64;
  const char *f64_need; // why f32 would not do, or NULL
} Translator;

#define FORMAT(t, ...) arena_format((t)->arena, __VA_ARGS__)

// Both record why the present step cannot be imported, and leave it.
_Noreturn void step_refuse(Translator *t, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
_Noreturn void step_refuse_mixing(Translator *t);
void translator_note(Translator *t, const char *note);     // once
void translator_meet_type(Translator *t, NumberType type); // of an input or a cast
void translator_doubt(Translator *t, Doubt doubt, const char *name);

// ---- Values ----

typedef struct {
  int count;
  const OnnxNode *last; // NULL for an output of the graph
} Readers;

Readers readers_of(const Translator *t, const char *value);
bool step_output_is_read(const Translator *t, int index);
// True if the input comes at run time, and the file declares a fixed shape for the output. Where
// the input decides nothing but that shape, the declaration can stand in for it.
bool step_is_settled(Translator *t, int input, int output, Shape *shape);
// An input that is the length of an axis of the first output.
int64_t step_length(Translator *t, int input, int axis, const char *what);

// ---- Inputs and attributes ----

typedef struct {
  int count;
  const int64_t *items; // NULL if the node has no such thing
} Integers;

const Tensor *step_input(const Translator *t, int index); // may be NULL
// Refuses an input that is only known at run time. `what` is its role: "the shape".
const Tensor *step_known_input(Translator *t, int index, const char *what);
Integers step_input_integers(Translator *t, int index, const char *what);
int64_t step_input_integer(Translator *t, int index, const char *what, int64_t otherwise);

const OnnxAttribute *step_attribute(const Translator *t, const char *name); // may be NULL
const Tensor *step_attribute_tensor(Translator *t, const char *name);       // may be NULL
Integers step_integers(Translator *t, const char *name);
int64_t step_integer(Translator *t, const char *name, int64_t otherwise);
double step_number(Translator *t, const char *name, double otherwise);
NumberType step_type(Translator *t, const char *name, NumberType otherwise);
const char *step_text(Translator *t, const char *name, const char *otherwise);
bool step_text_is(Translator *t, const char *name, const char *text);
// What older opsets give as an attribute, and newer ones as an input.
Integers step_integers_or_input(Translator *t, const char *name, int index);

Shape shape_from(Translator *t, Integers lengths);
// Counts a negative axis from the end, and refuses one that is out of range.
int step_axis(Translator *t, int64_t axis, int rank);
AxisSet step_axis_set(Translator *t, Integers axes, int rank);

// ---- Terms ----

const Term *term_of(Translator *t, const char *pattern, const Term *const *operands, int count);
#define TERM(t, pattern, ...)                                                                      \
  term_of(t, pattern, (const Term *[]){__VA_ARGS__}, COUNT_OF(((const Term *[]){__VA_ARGS__})))

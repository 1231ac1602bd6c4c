// Runs a model's source at compile time. Numbers, lists, loops and calls are done on the spot, and
// each operation on a tensor adds nodes to the graph.
#pragma once

#include "compiler/evaluate/model.h"
#include "compiler/evaluate/value.h"

enum {
  MAX_CALL_DEPTH = 1000,
  MAX_ITERATIONS = 1000000,
  MAX_STEPS = 100000000,
  MAX_NODES = 4000000,
  MAX_MEGABYTES = 680,   // room for that many nodes, yet a refusal comes within a gigabyte
  FIRST_PROBE = 1 << 30, // variables from here on serve `grad`, and are gone from a finished module
};

// What is being evaluated decides what a few words mean.
typedef enum { FOR_CONST, FOR_MODEL, FOR_TRAINING, FOR_METRIC, FOR_OPTIMIZER } Purpose;

// One call's share of the parameter names. It gets its name when it first needs one.
typedef struct Scope {
  struct Scope *parent;
  const char *name;
  bool is_automatic; // it is numbered like its def's earlier calls
  const char *path;  // "block_1/conv2d/", "" at the root, or NULL until it is opened
  int opening;       // calls that share a name share a path, and differ in this
  bool is_repeat;    // an earlier call had the same path
  Table children;
  Span call;
} Scope;

// A call that tensors pass through. It names their kernels, and may be a row of the summary.
typedef struct {
  const char *label; // like a scope's path, but also for calls without parameters
  int depth;
  TfccPart part;
} Site;

// The draws of a library call that was given a `seed`.
typedef struct {
  uint32_t next_site;
  const char *initializing; // as it was at that call: a layer's seed does not reach its weights
} SeededDraws;

typedef struct Frame {
  struct Frame *caller;
  const Declaration *declaration;
  Span call;     // the user's code that led here
  Value *locals; // UNSET until bound
  Scope *scope;
  Site *site;
  SeededDraws *draws; // or NULL
  int depth;          // in calls of the user's defs
  bool training, trainable;
} Frame;

// What the evaluator knows of a variable beyond the module's list, where it has the same index.
typedef struct {
  int index;
  const Node *initial;
  const Node *current;        // after the updates so far
  const Node *averaged;       // the argument of the data_mean that it holds, or NULL
  bool is_anonymous;          // such a mean that no `state` has named
  int opening;                // of the scope that last declared it
  const Node *averaged_share; // see PresentPart; NULL if that argument has no gaps
  bool is_only_in_data;       // a param that the data block has read, and the model not yet
  bool seen_in_training;
  bool is_trained;     // unless a stage freezes it
  bool is_taken;       // by an optimizer of any stage
  bool is_held;        // a state that this stage leaves as it is
  bool is_running_sum; // a total that is complete only after the last batch
  Value constraint;
  Span span;
} Weight;

// What a stage does to the layer whose weights lie directly in a scope.
typedef struct {
  bool is_frozen;        // as by `trainable = false`
  bool holds_statistics; // as by `training = false`
} Freezing;

// Facts that evaluation finds too late to act on. It notes them and starts again.
typedef enum {
  LESSON_TARGET_IS_INDEX, // of an output
  LESSON_WATCH,           // a binding that `grad` differentiates by
  LESSON_FLOAT_CARRY,     // of a scan, and a carry in it
  LESSON_BATCHED_CARRY,
  LESSON_FIELD_ROLE,   // whether a model needs a field is not as its name and rows suggest
  LESSON_HAS_GAPS,     // of a column's name, and a model
  LESSON_MODELS_SCOPE, // a scope of the data block holds params, and so is the model's of that name
} Lesson;

typedef struct {
  bool is_index, is_shifted;
  int64_t low, end; // it must lie in [low, end)
} ElementUse;

typedef struct {
  bool is_open;         // nothing has said what type this target has
  int output;           // that it belongs to
  ElementUse *elements; // NULL until only some are indices, or shifted ones
} ColumnUse;

// How many of an example's indices at one place of the source lie outside their axis.
typedef struct {
  const char *message;
  const Node *misses;
  enum { IN_MODEL, IN_TRAINING, IN_FIRST_VALUE } place;
} IndexCheck;

// A def or a const of the library that is written in C. It gets a value for each parameter.
typedef Value Native(Evaluator *evaluator, const Value *arguments);

typedef struct {
  Value value;
  bool is_pending;
  Native *native;
} Global;

struct Evaluator {
  Arena *arena;
  Diagnostics *diagnostics;
  const Program *program;
  Native *(*find_native)(const char *name);
  Model *model;
  Graph *graph;

  Frame *frame;
  Span at; // the innermost of the user's code that is being evaluated
  Purpose purpose;
  bool in_second_pass; // the model is evaluated for prediction, and then for training
  bool in_data_block;
  const char *initializing; // the variable whose first value is being found, or NULL
  const Loop *loop;
  int model_number;         // 0 for the first, which alone makes weights
  const Declaration *stage; // the train block at hand
  int stage_number;
  Table freezings;      // of that stage, by the path of a scope
  const Node *own_step; // what `step` means to the optimizer at hand, or NULL

  int64_t steps, iterations;
  size_t memory_ceiling; // for the arena
  uintptr_t stack_floor;
  LIST(Argument) arguments; // two stacks, since calls are many and an arena frees nothing
  LIST(Value) locals;
  Global *globals;      // by declaration
  const bool *is_aside; // likewise: only further models read it

  Table *lessons;
  bool has_learnt;
  jmp_buf *again;
  int bindings, scans, openings;

  LIST(Weight *) weights;
  Table weight_names;
  LIST(ColumnUse) column_uses;
  Table logits, masks;
  Table are_logits; // a set of nodes
  LIST(Site) sites; // the rows of the summary
  Table makers;     // by node: the name of the last of those rows that gave it
  bool has_probes;
  bool has_small_grads; // some `grad` is by so few elements that forward mode may be faster
  bool in_forward_mode; // for those
  LIST(Output) checks;  // for start-up

  // Of the current pass:
  Table counters;  // of labels, of random numbers and of totals
  Table intervals; // by node: what is known of its values
  LIST(IndexCheck) index_checks;
  LIST(Output) terms; // of add_loss
  LIST(Output) added_metrics, shown;
  const Node *compared[2]; // the target and the output that a loss or a metric was given
  const char *metric;      // the name of the one that is being evaluated
  bool metric_tests_gaps;  // it leaves out missing targets by itself
};

// Reports at the user's code. Lines after the first are help.
_Noreturn void fail(Evaluator *evaluator, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
// Later errors and nodes belong to the span, unless it is in the library.
void point_at(Evaluator *evaluator, Span span);

void spend(Evaluator *evaluator, int64_t steps);
void *spend_memory(Evaluator *evaluator, int64_t count, size_t size);

bool has_learnt(const Evaluator *evaluator, Lesson lesson, int subject, int detail);
void learn(Evaluator *evaluator, Lesson lesson, int subject, int detail);
_Noreturn void start_again(Evaluator *evaluator);
int lesson_subject(const char *name);

Native *native_of(Evaluator *evaluator, const Declaration *declaration);

// How often the key has been counted before in this table.
int count_up(Table *table, const char *key);

static inline bool in_library(const Frame *frame) {
  return frame->declaration->span.source->is_library;
}

// From a program to the entries of a module. For each stage the first model is evaluated twice, for
// prediction and then for training, and after each time the train block is evaluated around its
// outputs. Further models follow.
#pragma once

#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/weights.h"
#include "runtime/formats/weights.h"

// What one loss compares with one target: an output of the model, or the list of them all.
typedef struct {
  const char *name; // NULL if it is the only one
  Value output;     // as the loss sees it
  Value prediction; // in the data's units
  Value target;     // UNSET until something needs it
  int column;       // of the target, or 0 if it has none
  const Node *loss; // with its weight, or NULL if it has none
} Head;

typedef struct {
  const Function *function; // without the common arguments
  Value common[COMMON_COUNT];
  Value learning_rate; // none if it has no such argument
  Span span;
  int64_t times, accumulation;
  bool searches;       // it takes all its params as one vector, and the loss too
  const Node *batches; // how many gradients it has been given before
  const Node *step;    // how many updates it has made
  const bool *takes;   // by weight
  int weight_count;
  const Node *objective;
} Optimizer;

typedef struct {
  bool is_in_training, is_minimized; // in any stage
} TermUse;

typedef struct {
  Evaluator *evaluator;
  Module *module;
  Entry predict, show;
  Table metrics;                 // their functions, by the names that they are logged under
  LIST(const char *) term_names; // of all passes, with "loss" for the train block's
  Table term_uses;

  // Of the current model:
  const Declaration *model, *data; // the second is NULL if no input comes from the block
  int first_column;
  TensorType *input_types;
  int *input_columns; // by input; -1 where the block's fields give it
  int *field_columns; // by field of the data block
  Entry generate;
  Value given_target; // the columns that take the place of a target that is made up, or none

  // Of the current stage:
  bool redraws; // a training step makes up its own examples
  Entry report;
  LIST(Optimizer) optimizers;

  // Of the current pass:
  LIST(Value) inputs;
  Value data_target;   // what the data block calls `target`, or none
  NodeList data_nodes; // all that the block computes, by rising id
  LIST(Output) outputs;
  LIST(Head) heads;
  Site site; // of the frame at the root
} Lowering;

void lower_program(Evaluator *evaluator);

// columns.c
void declare_inputs(Lowering *lowering, const Declaration *model);
int add_column(Lowering *lowering, const char *name, const TensorType *type, bool is_target);
// The value of a column as the language sees it.
Value column_value(const Lowering *lowering, int column);
void fit_horizon(Lowering *lowering);
// The column that the data block hands on as this target, or 0.
int column_behind_target(Lowering *lowering, const Node *target);
static inline bool has_fields(const Declaration *data) {
  return data && data->bindings.count;
}

// data.c
// Before the model: its inputs, and the data block's target.
void find_inputs(Lowering *lowering, bool training);
// After the model's first pass.
void finish_data(Lowering *lowering);
// Whether the block can give other examples for the same rows.
bool data_varies(const Lowering *lowering);

// forward.c
void evaluate_model(Lowering *lowering, bool training);

// keys.c. All but the first two need the train block's frame.
void check_train_keys(Evaluator *evaluator);
void read_redraw(Lowering *lowering);
// As the stage or one before it gives it, or NULL.
const Expression *key_expression(const Evaluator *evaluator, const char *key);
// The key's value, or none if it is not given. Later errors point at it.
Value train_key(Evaluator *evaluator, const char *key);
// The same, where the model's inputs have these values.
Value train_key_with(Evaluator *evaluator, const char *key, const Value *inputs);
void point_at_key(Evaluator *evaluator, const char *key);
void read_training(Lowering *lowering, TfccTraining *training);

// objective.c: the targets, the loss and its terms.
void lower_objective(Lowering *lowering, bool training);
// The mean over the batch of the terms that `minimize` names, or of all if it is none.
const Node *objective_of(Lowering *lowering, Value minimize);
void check_terms_are_minimized(Lowering *lowering);
// The head's part of a key's value, which may be a list with an item for each.
Value share_of_head(const Lowering *lowering, const char *key, Value value, int head);
Value target_of(Lowering *lowering, int index);

// report.c
void lower_metrics(Lowering *lowering);
// "add_metric" or "show", if one of them logs that name, or else NULL.
const char *logger_of(const Evaluator *evaluator, const char *name);
TfccBetter better_of(const Lowering *lowering, const char *name);
void lower_shown(Lowering *lowering);
// Reports a mean over the rows of a pass, given its sum over a batch.
void report_mean(Lowering *lowering, const char *name, const Node *batch_sum);
void report_learning_rate(Lowering *lowering);

// optimizers.c
void choose_optimizers(Lowering *lowering);
// A string or a list of them.
SkipList to_names(Evaluator *evaluator, Value value, const char *what);
// The same, of which each must match a weight.
SkipList to_patterns(Evaluator *evaluator, Value value, const char *what);
static inline bool optimizer_takes(const Optimizer *optimizer, int weight) {
  return weight < optimizer->weight_count && optimizer->takes[weight];
}

// freezing.c
// Tells later passes what the stage leaves as it is.
void freeze_for_stage(Lowering *lowering);
// Marks the params that the stage trains, and counts their elements.
int64_t count_taken(const Lowering *lowering);
void thaw(Evaluator *evaluator);

// turns.c
void lower_turns(Lowering *lowering, TfccTraining *training);
// Stands for the number of steps that the optimizer has already taken on this batch.
const Node *repetition(Evaluator *evaluator);

// step.c
// One update by optimizers that share a gradient, from the variables as they were.
void apply_optimizers(Lowering *lowering, const Optimizer *const *optimizers, int count,
                      TfccTraining *training);

// replay.c
typedef struct {
  const Node *const *values; // by weight
  const Loop *loop;          // that the copy lies in, or NULL
  uint32_t salt;             // for the model's draws
} Replay;
// Replaces the roots by what they would be if the variables had other values.
void replay(Lowering *lowering, Replay how, NodeList roots);
const Node **current_values(Evaluator *evaluator); // by weight

// starting.c
// Gives first values to the stage's optimizers, or with a negative stage to all else.
Entry first_values(Lowering *lowering, int stage);
void lower_preparations(Lowering *lowering);

// parts.c
void describe_parts(Lowering *lowering);

// lowering.c
// Names the kernels of what is evaluated next at the root.
void label_nodes(Lowering *lowering, const char *label);
// The updates of totals so far, and of all other variables too if asked. It then forgets all.
Entry take_updates(Lowering *lowering, bool only_totals);

// From a program to the entries of a module. The model is evaluated twice, for prediction and then
// for training, and after each time the train block is evaluated around its outputs.
#pragma once

#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/weights.h"

// What one loss compares with one target: an output of the model, or the list of them all.
typedef struct {
  const char *name; // NULL if it is the only one
  Value output;     // as the loss sees it
  Value prediction; // in the data's units
  Value target;     // UNSET until something needs it
  int column;       // of the target, or 0 if it has none
} Head;

typedef struct {
  Evaluator *evaluator;
  Module *module;
  const TensorType *input_types;
  int *field_columns; // by field of the data block
  bool redraws;       // a training step makes up its own examples
  Entry generate, report;
  Table metrics; // their functions, by the names that they are logged under

  // Of the current pass:
  LIST(Value) inputs;
  Value data_target; // what the data block calls `target`, or none
  LIST(Output) outputs;
  LIST(Head) heads;
  Site site; // of the frame at the root
  const Node *objective;
  Value optimizer, learning_rate; // the second is none if the first has no such argument
} Lowering;

void lower_program(Evaluator *evaluator);

// data.c
void declare_inputs(Lowering *lowering);
int add_column(Lowering *lowering, const char *name, const TensorType *type, bool is_target);
// The value of a column as the language sees it.
Value column_value(const Lowering *lowering, int column);
// Before the model: its inputs, and the data block's target.
void find_inputs(Lowering *lowering, bool training);
// After the model's first pass.
void finish_data(Lowering *lowering);
// The column that the data block hands on as this target, or 0.
int column_behind_target(Lowering *lowering, const Node *target);

// forward.c
void evaluate_model(Lowering *lowering, bool training);

// keys.c. All but the first two need the train block's frame.
void check_train_keys(Evaluator *evaluator);
void read_redraw(Lowering *lowering);
// The key's value, or none if it is not given. Later errors point at it.
Value train_key(Evaluator *evaluator, const char *key);
void point_at_key(Evaluator *evaluator, const char *key);
const TfccTraining *read_training(Lowering *lowering);

// objective.c: the targets, the loss and its terms.
void lower_objective(Lowering *lowering, bool training);
// The head's part of a key's value, which may be a list with an item for each.
Value share_of_head(const Lowering *lowering, const char *key, Value value, int head);
Value target_of(Lowering *lowering, int index);

// report.c
void lower_metrics(Lowering *lowering);
// Reports a mean over the rows of a pass, given its sum over a batch.
void report_mean(Lowering *lowering, const char *name, const Node *batch_sum);
void report_learning_rate(Lowering *lowering);

// step.c
void choose_optimizer(Lowering *lowering);
void apply_optimizer(Lowering *lowering);

// starting.c
void lower_initialization(Lowering *lowering);
void lower_preparations(Lowering *lowering);

// parts.c
void describe_parts(Lowering *lowering);

// lowering.c
// Names the kernels of what is evaluated next at the root.
void label_nodes(Lowering *lowering, const char *label);
// The updates of totals so far, and of all other variables too if asked. It then forgets all.
Entry take_updates(Lowering *lowering, bool only_totals);

// Natives that reach beyond one example: to the batch, the data set, the loss and the step.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/gradient.h"
#include "compiler/evaluate/index_checks.h"
#include "compiler/evaluate/natives/natives.h"
#include "compiler/evaluate/operators.h"
#include "compiler/evaluate/totals.h"
#include "compiler/evaluate/weights.h"

#include <string.h>

enum { MAX_LINEAR_VISITS = 200 };

static const Frame *frame_outside_const(Evaluator *evaluator, const char *name) {
  if (evaluator->purpose == FOR_CONST) fail(evaluator, "a const cannot depend on `%s`", name);
  return evaluator->frame;
}

static Value native_training(Evaluator *evaluator, const Value *arguments) {
  (void)arguments;
  return bool_value(frame_outside_const(evaluator, "training")->training);
}

static Value native_trainable(Evaluator *evaluator, const Value *arguments) {
  (void)arguments;
  return bool_value(frame_outside_const(evaluator, "trainable")->trainable);
}

static Value read_clock(Evaluator *evaluator, TfccSettingIndex setting, const char *name) {
  if (evaluator->purpose == FOR_CONST || evaluator->purpose == FOR_MODEL)
    fail(evaluator,
         "`%s` is known only in the train block, and in what that calls\n"
         "help: a model can count its steps in a `state`",
         name);
  if (setting == SETTING_STEP && evaluator->own_step) return tensor_value(evaluator->own_step);
  return tensor_value(graph_setting(evaluator->graph, (int)setting));
}

#define CLOCK_NATIVE(name, setting)                                                                \
  static Value native_##name(Evaluator *evaluator, const Value *arguments) {                       \
    (void)arguments;                                                                               \
    return read_clock(evaluator, setting, #name);                                                  \
  }
CLOCK_NATIVE(step, SETTING_STEP)
CLOCK_NATIVE(epoch, SETTING_EPOCH)
CLOCK_NATIVE(steps_per_epoch, SETTING_STEPS_PER_EPOCH)

static Value native_saved_steps(Evaluator *evaluator, const Value *arguments) {
  (void)arguments;
  static const char path[] = "optimizer/saved_steps";
  const Node *step = read_clock(evaluator, SETTING_STEP, "saved_steps").node;
  if (evaluator->stage_number) return integer_value(0);
  Weight *count = find_weight(evaluator, path);
  if (!count)
    count =
        add_weight(evaluator, path, ROLE_OPTIMIZER, graph_scalar(evaluator->graph, step->type, 0));
  count->seen_in_training = true;
  return tensor_value(count->current);
}

// ---- Means ----

static Value native_batch_rows(Evaluator *evaluator, const Value *arguments) {
  (void)arguments;
  frame_outside_const(evaluator, "batch_rows");
  return tensor_value(graph_setting(evaluator->graph, SETTING_BATCH_ROWS));
}

static Value native_batch_mean(Evaluator *evaluator, const Value *arguments) {
  Graph *graph = evaluator->graph;
  const Node *x = to_type(evaluator, arguments[0], TYPE_F32);
  if (!x->batched) return tensor_value(x);
  const Node *rows = graph_cast(graph, graph_setting(graph, SETTING_BATCH_ROWS), TYPE_F32);
  return tensor_value(graph_binary(graph, OP_DIVIDE, graph_batch_sum(graph, x), rows));
}

// A further model is not trained, so it takes no means and logs nothing.
static const Node *outside_scan(Evaluator *evaluator, Value value) {
  const Node *x = to_type(evaluator, value, TYPE_F32);
  if (x->inside && !evaluator->model_number)
    fail(evaluator, "this value exists only inside a scan\nhelp: return it from the scan first");
  return x;
}

static Value native_data_mean(Evaluator *evaluator, const Value *arguments) {
  const Node *x = outside_scan(evaluator, arguments[0]);
  if (!x->batched) return tensor_value(x);
  if (evaluator->purpose == FOR_METRIC) return tensor_value(metric_mean(evaluator, x));
  double initial = to_number(evaluator, arguments[1], "`initial`");
  return tensor_value(declare_data_mean(
      evaluator, x, graph_constant(evaluator->graph, TYPE_F32, x->shape, initial)));
}

static Value native_data_sum(Evaluator *evaluator, const Value *arguments) {
  if (evaluator->purpose != FOR_METRIC) fail(evaluator, "only a metric can call this");
  return tensor_value(metric_sum(evaluator, outside_scan(evaluator, arguments[0])));
}

static Value native_first_batch_mean(Evaluator *evaluator, const Value *arguments) {
  if (evaluator->purpose != FOR_METRIC) fail(evaluator, "only a metric can call this");
  Graph *graph = evaluator->graph;
  PresentPart x = present_part(evaluator, outside_scan(evaluator, arguments[0]));
  const Node *mean = native_batch_mean(evaluator, (Value[]){tensor_value(x.values)}).node;
  if (x.share)
    mean = mean_of_present(graph, mean,
                           native_batch_mean(evaluator, (Value[]){tensor_value(x.share)}).node,
                           graph_scalar(graph, TYPE_F32, 0));
  return tensor_value(kept_from_first_batch(evaluator, mean));
}

static Value native_may_be_nan(Evaluator *evaluator, const Value *arguments) {
  if (holds_tensor(evaluator, arguments[0]))
    note_gap_test(evaluator, to_tensor(evaluator, arguments[0]));
  return arguments[0];
}

// ---- The loss ----

static Value native_add_loss(Evaluator *evaluator, const Value *arguments) {
  if (evaluator->purpose != FOR_MODEL && evaluator->purpose != FOR_TRAINING)
    fail(evaluator, "a term can be added only in the model or in the loss");
  const Node *term = sum_of_elements(evaluator->graph, outside_scan(evaluator, arguments[0]));
  const char *name = to_string(evaluator, arguments[1], "`name`");
  if (!*name) fail(evaluator, "a term's name cannot be empty");
  // Calls that share their weights add a penalty on those only once.
  const Scope *scope = evaluator->frame->scope;
  while (!scope->path) scope = scope->parent;
  if (scope->is_repeat) spend(evaluator, evaluator->terms.count / 8);
  for (int i = 0; scope->is_repeat && !term->batched && i < evaluator->terms.count; i++)
    if (evaluator->terms.items[i].value == term) return NONE;
  PUSH(evaluator->arena, evaluator->terms, (Output){.name = name, .value = term});
  return NONE;
}

static Value native_add_metric(Evaluator *evaluator, const Value *arguments) {
  if (evaluator->purpose != FOR_MODEL) fail(evaluator, "only the model can call this");
  const Node *value = mean_of_elements(evaluator->graph, outside_scan(evaluator, arguments[0]));
  const char *name = to_string(evaluator, arguments[1], "`name`");
  if (!*name) fail(evaluator, "a metric's name cannot be empty");
  PUSH(evaluator->arena, evaluator->added_metrics, (Output){.name = name, .value = value});
  return NONE;
}

// As [height, width, channels].
static const Node *as_picture(Evaluator *evaluator, const Node *x) {
  const int64_t *extents = x->shape->extents;
  int rank = x->shape->rank;
  if (rank > 3)
    fail(evaluator,
         "a picture has at most three axes, but this is %s\nhelp: pick a part, as `x[0]`",
         tensor_text(evaluator->arena, x));
  Shape shape = {3, {rank == 1 ? 1 : extents[0], extents[rank > 1], rank == 3 ? extents[2] : 1}};
  return graph_reshape(evaluator->graph, x, &shape);
}

static Value native_show(Evaluator *evaluator, const Value *arguments) {
  if (evaluator->purpose != FOR_MODEL && evaluator->purpose != FOR_TRAINING)
    fail(evaluator, "a value can be shown only in the model, the data block or the loss");
  const Node *x = graph_squeeze(evaluator->graph, outside_scan(evaluator, arguments[0]));
  Output shown = {to_string(evaluator, arguments[1], "`name`"),
                  .value = x->shape->rank ? as_picture(evaluator, x) : x};
  if (!*shown.name) fail(evaluator, "the name cannot be empty");
  spend(evaluator, evaluator->shown.count);
  int place = 0;
  while (place < evaluator->shown.count &&
         strcmp(evaluator->shown.items[place].name, shown.name) != 0)
    place++;
  if (place == evaluator->shown.count) PUSH(evaluator->arena, evaluator->shown, shown);
  evaluator->shown.items[place] = shown;
  return NONE;
}

static Value native_with_mask(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  *table_place(&evaluator->masks, &x->id, sizeof x->id) =
      is_none(arguments[1]) ? NULL : (void *)to_type(evaluator, arguments[1], TYPE_BOOL);
  return tensor_value(x);
}

static Value native_mask_of(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  const Node *mask = table_find(&evaluator->masks, &x->id, sizeof x->id);
  return mask ? tensor_value(mask) : NONE;
}

static Value native_grad(Evaluator *evaluator, const Value *arguments) {
  return gradient_by(evaluator, arguments[0], arguments[1]);
}

static Value native_constrain(Evaluator *evaluator, const Value *arguments) {
  const Node *node = to_tensor(evaluator, arguments[0]);
  if (node->op == OP_STOP_GRADIENT) node = node->operands[0];
  Weight *weight = weight_behind(evaluator, node);
  if (!weight || variable_of(evaluator, weight)->role != ROLE_PARAMETER)
    fail(evaluator, "only a param can be constrained");
  weight->constraint =
      (Value){.kind = VALUE_FUNCTION, .function = to_function(evaluator, arguments[1])};
  return NONE;
}

static Value native_as_index(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  int64_t limit = is_none(arguments[1]) ? 0 : to_shape(evaluator, arguments[1]).extents[0];
  int64_t lowest = to_integer(evaluator, arguments[2], "`lowest`");
  return tensor_value(require_in_range(evaluator, x, lowest, limit));
}

// ---- Probabilities and their logits ----

static Value native_as_probability(Evaluator *evaluator, const Value *arguments) {
  mark_as_probability(evaluator, to_tensor(evaluator, arguments[0]));
  return arguments[0];
}

typedef struct {
  const Node *logits;
  int axis; // of a softmax, or NO_AXIS
} Logits;

static const Logits *find_logits(const Evaluator *evaluator, const Node *x) {
  return table_find(&evaluator->logits, &x->id, sizeof x->id);
}

static void attach_logits(Evaluator *evaluator, const Node *x, Logits logits) {
  *table_place(&evaluator->logits, &x->id, sizeof x->id) =
      arena_copy(evaluator->arena, &logits, sizeof logits);
}

bool has_logits(const Evaluator *evaluator, const Node *x) {
  return find_logits(evaluator, x) != NULL;
}

void carry_logits(Evaluator *evaluator, const Node *x, const Node *reshaped) {
  const Logits *found = find_logits(evaluator, x);
  if (!found || x == reshaped) return;
  int last = reshaped->shape->rank - 1;
  bool keeps_axis = found->axis == x->shape->rank - 1 && last >= 0 && found->axis >= 0 &&
                    reshaped->shape->extents[last] == x->shape->extents[found->axis];
  if (found->axis != NO_AXIS && !keeps_axis) return;
  const Node *logits = graph_reshape(evaluator->graph, found->logits, reshaped->shape);
  attach_logits(evaluator, reshaped, (Logits){logits, keeps_axis ? last : NO_AXIS});
}

// A reshape of logits is logits too.
static void **logits_mark(Evaluator *evaluator, const Node *x) {
  while (x->op == OP_RESHAPE ||
         (x->op == OP_VIEW && shape_size(x->shape) == shape_size(x->operands[0]->shape)))
    x = x->operands[0];
  return table_place(&evaluator->are_logits, &x->id, sizeof x->id);
}

bool are_logits(Evaluator *evaluator, const Node *x) {
  return *logits_mark(evaluator, x) != NULL;
}

static Value native_as_logits(Evaluator *evaluator, const Value *arguments) {
  const Node *x = to_tensor(evaluator, arguments[0]);
  if (evaluator->purpose != FOR_METRIC && !has_logits(evaluator, x))
    *logits_mark(evaluator, x) = evaluator;
  return arguments[0];
}

static Value native_are_logits(Evaluator *evaluator, const Value *arguments) {
  return bool_value(are_logits(evaluator, to_tensor(evaluator, arguments[0])));
}

static Value native_with_logits(Evaluator *evaluator, const Value *arguments) {
  if (is_number(arguments[0])) return arguments[0];
  const Node *x = to_type(evaluator, arguments[0], TYPE_F32);
  const Node *logits = to_type(evaluator, arguments[1], TYPE_F32);
  if (logits->shape != x->shape)
    fail(evaluator, "the shapes %s and %s must be equal", shape_text(evaluator->arena, x->shape),
         shape_text(evaluator->arena, logits->shape));
  int axis = is_none(arguments[2]) ? NO_AXIS : to_axis(evaluator, arguments[2], x, 0);
  attach_logits(evaluator, x, (Logits){logits, axis});
  if (evaluator->purpose == FOR_TRAINING) native_as_logits(evaluator, &arguments[1]);
  return tensor_value(x);
}

static Value native_logits_of(Evaluator *evaluator, const Value *arguments) {
  const Logits *found = find_logits(evaluator, to_tensor(evaluator, arguments[0]));
  Value pair[] = {NONE, NONE};
  if (found) pair[0] = tensor_value(found->logits);
  if (found && found->axis != NO_AXIS) pair[1] = integer_value(found->axis);
  return list_of(evaluator, pair, 2);
}

// Whether training can move the value anywhere: a parameter reaches it through nothing but sums,
// products and moves of elements.
static bool is_unbounded(const Evaluator *evaluator, const Node *node, int *visits) {
  if (++*visits > MAX_LINEAR_VISITS) return false;
  switch (node->op) {
  case OP_VARIABLE: {
    const Weight *weight = weight_behind(evaluator, node);
    return weight && variable_of(evaluator, weight)->role == ROLE_PARAMETER;
  }
  case OP_MULTIPLY:
    if (node->operands[0] == node->operands[1]) return false;
    break;
  case OP_DIVIDE:
    return !node->operands[1]->batched && is_unbounded(evaluator, node->operands[0], visits);
  case OP_ADD:
  case OP_SUBTRACT:
  case OP_NEGATE:
  case OP_CONTRACT:
  case OP_RESHAPE:
  case OP_VIEW:
  case OP_FOLD:
  case OP_CONCAT:
  case OP_REDUCE:
  case OP_GATHER: break;
  default: return false;
  }
  if (has_logits(evaluator, node)) return false;
  for (int i = node->operand_count - 1; i >= 0; i--)
    if (is_unbounded(evaluator, node->operands[i], visits)) return true;
  return false;
}

static Value native_is_unbounded(Evaluator *evaluator, const Value *arguments) {
  int visits = 0;
  return bool_value(is_unbounded(evaluator, to_tensor(evaluator, arguments[0]), &visits));
}

const NativeEntry training_natives[] = {
    {"training", native_training},
    {"trainable", native_trainable},
    {"step", native_step},
    {"epoch", native_epoch},
    {"steps_per_epoch", native_steps_per_epoch},
    {"saved_steps", native_saved_steps},
    {"batch_rows", native_batch_rows},
    {"batch_mean", native_batch_mean},
    {"data_mean", native_data_mean},
    {"data_sum", native_data_sum},
    {"first_batch_mean", native_first_batch_mean},
    {"may_be_nan", native_may_be_nan},
    {"add_loss", native_add_loss},
    {"add_metric", native_add_metric},
    {"show", native_show},
    {"with_mask", native_with_mask},
    {"mask_of", native_mask_of},
    {"grad", native_grad},
    {"constrain", native_constrain},
    {"as_index", native_as_index},
    {"as_probability", native_as_probability},
    {"with_logits", native_with_logits},
    {"as_logits", native_as_logits},
    {"are_logits", native_are_logits},
    {"logits_of", native_logits_of},
    {"is_unbounded", native_is_unbounded},
    {NULL, NULL},
};

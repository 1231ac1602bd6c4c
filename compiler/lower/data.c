// The data block, which computes the model's inputs and the target from its fields. A block without
// fields makes them up: the model's inputs are then the columns, an entry of its own fills them,
// and a training step may draw new values in their place.
#include "compiler/evaluate/operators.h"
#include "compiler/evaluate/scope.h"
#include "compiler/lower/lowering.h"

#include <string.h>

// ---- The block ----

static Value value_named(const Frame *frame, const char *name) {
  for (int i = 0; i < frame->declaration->locals.count; i++)
    if (strcmp(frame->declaration->locals.items[i].name, name) == 0 &&
        frame->locals[i].kind != VALUE_UNSET)
      return frame->locals[i];
  return NONE;
}

static const Node *computed_input(const Lowering *lowering, int index) {
  Evaluator *evaluator = lowering->evaluator;
  const Binding *input = &lowering->model->bindings.items[index];
  const TensorType *type = &lowering->input_types[index];
  if (has_fields(lowering->data) && lowering->input_columns[index] >= 0)
    return column_value(lowering, lowering->input_columns[index]).node;
  Value value = value_named(evaluator->frame, input->name);
  point_at(evaluator, input->span);
  if (is_none(value))
    fail(
        evaluator,
        "the data block gives no `%s`\nhelp: declare a field of that name, or bind it in the block",
        input->name);
  const Node *node = to_tensor(evaluator, value);
  if (!shape_equal(node->shape, &type->shape) || (node->type == TYPE_F32 && type->type != TYPE_F32))
    fail(evaluator,
         "the data block gives `%s` as %s\nhelp: declare it so here, or change the block",
         input->name, tensor_text(evaluator->arena, node));
  Graph *graph = evaluator->graph;
  return graph_batched(graph,
                       graph_cast(graph, node, type->type == TYPE_F32 ? TYPE_F32 : TYPE_I32));
}

// A prediction cannot check the indices of fields that it does not read.
static void keep_checks_from_prediction(const Lowering *lowering, int first) {
  Evaluator *evaluator = lowering->evaluator;
  for (int i = first; i < evaluator->index_checks.count; i++) {
    IndexCheck *check = &evaluator->index_checks.items[i];
    const bool *is_read = columns_behind(evaluator, &check->misses, 1);
    for (int k = 0; k < lowering->module->columns.count; k++)
      if (is_read[k] && lowering->module->columns.items[k].is_target) check->place = IN_TRAINING;
  }
}

static void list_tensors(Arena *arena, Value value, NodeList *tensors) {
  if (value.kind == VALUE_TENSOR) PUSH(arena, *tensors, value.node);
  for (int i = 0; value.kind == VALUE_LIST && i < value.count; i++)
    list_tensors(arena, value.items[i], tensors);
}

// Returns the model's inputs, and leaves the target in the lowering.
static const Node **evaluate_data(Lowering *lowering, bool training) {
  Evaluator *evaluator = lowering->evaluator;
  const Unit *main = evaluator->program->main;
  Scope scope = scope_root(evaluator, DATA_SCOPE);
  Frame frame = {
      .declaration = main->data, .scope = &scope, .site = &lowering->site, .training = training};
  int terms = evaluator->terms.count, metrics = evaluator->added_metrics.count;
  int checks = evaluator->index_checks.count;
  evaluator->purpose = FOR_MODEL;
  evaluator->in_data_block = true;
  lowering->site.label = "data";
  enter_frame(evaluator, &frame);
  point_at(evaluator, main->data->span);
  for (int i = 0; i < main->data->bindings.count; i++)
    bind_local(evaluator, main->data->bindings.items[i].local,
               column_value(lowering, lowering->field_columns[i]));
  SyntaxBlock body = main->data->body;
  if (!is_none(evaluate_block(evaluator, body))) {
    point_at(evaluator, body.items[body.count - 1].span);
    fail(evaluator,
         "this value is never used\nhelp: bind it to the name of an input, or to `target`");
  }
  NodeList results = {0};
  for (int i = 0; i < lowering->model->bindings.count; i++)
    PUSH(evaluator->arena, results, computed_input(lowering, i));
  if (!evaluator->model_number) lowering->data_target = value_named(&frame, "target");
  list_tensors(evaluator->arena, lowering->data_target, &results);
  lowering->data_nodes = graph_order(evaluator->graph, results.items, results.count);
  leave_frame(evaluator);
  evaluator->in_data_block = false;
  evaluator->terms.count = terms; // the model adds its own penalties
  evaluator->added_metrics.count = metrics;
  keep_checks_from_prediction(lowering, checks);
  return results.items;
}

static void check_roles(const Lowering *lowering, const Node *const *inputs) {
  Evaluator *evaluator = lowering->evaluator;
  const Unit *main = evaluator->program->main;
  const bool *is_read = columns_behind(evaluator, inputs, lowering->model->bindings.count);
  bool are_right = true;
  for (int i = 0; i < main->data->bindings.count; i++) {
    int column = lowering->field_columns[i];
    if (is_read[column] != lowering->module->columns.items[column].is_target) continue;
    learn(evaluator, LESSON_FIELD_ROLE, i, evaluator->model_number);
    are_right = false;
  }
  if (!are_right) start_again(evaluator);
}

// ---- Examples that are made up ----

typedef Value TargetRule(Lowering *lowering, int index, const Node *drawn);

// A list is one target for each output, unless the model has only one.
static Value map_targets(Lowering *lowering, TargetRule *rule) {
  Evaluator *evaluator = lowering->evaluator;
  Value target = lowering->data_target;
  int column = evaluator->program->main->model->bindings.count;
  bool is_list = target.kind == VALUE_LIST && lowering->outputs.count > 1;
  Value result = list_create(evaluator, is_list ? target.count : 1);
  for (int i = 0; i < result.count; i++) {
    Value item = is_list ? target.items[i] : target;
    if (!is_none(item)) {
      const Node *drawn = to_tensor(evaluator, item);
      drawn = graph_cast(evaluator->graph, drawn, drawn->type == TYPE_F32 ? TYPE_F32 : TYPE_I32);
      item = rule(lowering, column++, graph_batched(evaluator->graph, drawn));
    }
    result.items[i] = item;
  }
  return is_list ? result : result.items[0];
}

static Value generate_column(Lowering *lowering, int index, const Node *drawn) {
  if (index == lowering->module->columns.count)
    add_column(lowering, "target", &(TensorType){drawn->type, .shape = *drawn->shape}, true);
  PUSH(lowering->evaluator->arena, lowering->generate.outputs,
       (Output){.name = lowering->module->columns.items[index].name, .value = drawn});
  return column_value(lowering, index);
}

static Value drawn_or_given(Lowering *lowering, int index, const Node *drawn) {
  Graph *graph = lowering->module->graph;
  Value given = index < lowering->module->columns.count ? column_value(lowering, index) : NONE;
  if (is_none(given) || given.node->shape != drawn->shape || given.node->type != drawn->type)
    fail(lowering->evaluator, "the target must have one type whether `training` is true or false");
  if (!lowering->redraws) return given;
  const Node *draws = graph_binary(graph, OP_LESS, graph_scalar(graph, TYPE_I32, 0),
                                   graph_setting(graph, SETTING_DRAWS_ROWS));
  return tensor_value(graph_select(graph, draws, drawn, given.node));
}

static void lower_generation(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  int sites = evaluator->sites.count, checks = evaluator->index_checks.count;
  int weights = evaluator->weights.count, shown = evaluator->shown.count;
  const Node **inputs = evaluate_data(lowering, false);
  evaluator->shown.count = shown;
  evaluator->sites.count = sites; // a prediction takes given inputs, and skips the block
  evaluator->index_checks.count = checks;
  for (int i = weights; i < evaluator->weights.count; i++) {
    if (!evaluator->weights.items[i]->averaged) continue;
    point_at(evaluator, evaluator->weights.items[i]->span);
    fail(evaluator,
         "examples that are being made up have no mean yet\nhelp: scale them in the model");
  }
  for (int i = 0; i < lowering->model->bindings.count; i++)
    generate_column(lowering, lowering->input_columns[i], inputs[i]);
  lowering->given_target = lowering->data_target = map_targets(lowering, generate_column);
}

// ---- Around the model ----

void find_inputs(Lowering *lowering, bool training) {
  bool reads_fields = has_fields(lowering->data);
  lowering->data_target = lowering->given_target;
  const Node **computed =
      reads_fields || (lowering->data && training) ? evaluate_data(lowering, training) : NULL;
  if (computed && !training) check_roles(lowering, computed);
  lowering->inputs.count = 0;
  for (int i = 0; i < lowering->model->bindings.count; i++)
    PUSH(lowering->evaluator->arena, lowering->inputs,
         !computed      ? column_value(lowering, lowering->input_columns[i])
         : reads_fields ? tensor_value(computed[i])
                        : drawn_or_given(lowering, i, computed[i]));
  if (computed && !reads_fields) lowering->data_target = map_targets(lowering, drawn_or_given);
}

void finish_data(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  if (lowering->data && !has_fields(lowering->data)) lower_generation(lowering);
  for (int i = 0; i < evaluator->weights.count; i++) {
    const Weight *weight = evaluator->weights.items[i];
    if (!weight->is_only_in_data) continue;
    point_at(evaluator, weight->span);
    fail(evaluator,
         "a data block makes no param, and the model has no `%s`\n"
         "help: to read the model's, call the same layers under the same names",
         variable_of(evaluator, weight)->name);
  }
}

bool data_varies(const Lowering *lowering) {
  if (!has_fields(lowering->data) && !lowering->redraws) return false;
  for (int i = 0; i < lowering->data_nodes.count; i++) {
    const Node *node = lowering->data_nodes.items[i];
    const Weight *weight = weight_behind(lowering->evaluator, node);
    if (node->op == OP_RANDOM || (weight && weight->is_trained)) return true;
  }
  return false;
}

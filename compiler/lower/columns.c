// The columns of a model: the fields of the data block, its own inputs, and the targets.
#include "compiler/evaluate/gaps.h"
#include "compiler/evaluate/natives/natives.h"
#include "compiler/lower/lowering.h"

#include <string.h>

int add_column(Lowering *lowering, const char *name, const TensorType *type, bool is_target) {
  Evaluator *evaluator = lowering->evaluator;
  Module *module = lowering->module;
  int index = module->columns.count;
  for (int i = lowering->first_column; i < index; i++)
    if (strcmp(module->columns.items[i].name, name) == 0)
      return add_column(lowering, arena_format(evaluator->arena, "%s_true", name), type, is_target);
  if (type->type == TYPE_BOOL) fail(evaluator, "data cannot be of the type bool\nhelp: use u8");
  const Node *node = graph_input(evaluator->graph, index, type->type, &type->shape);
  Column column = {name, node, is_target, type->field.level_limit, .field = type->field};
  column.field.allows_nan = column_allows_nan(evaluator, name);
  PUSH(evaluator->arena, module->columns, column);
  PUSH(evaluator->arena, evaluator->column_uses, {0});
  return index;
}

Value column_value(const Lowering *lowering, int column) {
  const Node *node = lowering->module->columns.items[column].node;
  return tensor_value(node->type == TYPE_U8 ? graph_cast(lowering->module->graph, node, TYPE_I32)
                                            : node);
}

int column_behind_target(Lowering *lowering, const Node *target) {
  while (
      target->op == OP_CAST ||
      (node_is_move(target) && shape_size(target->shape) == shape_size(target->operands[0]->shape)))
    target = target->operands[0];
  Column *column = target->op == OP_INPUT ? &lowering->module->columns.items[target->index] : NULL;
  if (!column || !column->is_target) return 0;
  column->field.is_indirect = false;
  return target->index;
}

// ---- Declared ones ----

static bool block_binds(const Declaration *data, const char *name) {
  for (int i = 0; data && i < data->locals.count; i++)
    if (data->locals.items[i].is_bound && strcmp(data->locals.items[i].name, name) == 0)
      return true;
  return false;
}

// The block must give all inputs of the first model.
static bool comes_from_block(const Lowering *lowering, const char *input) {
  const Declaration *data = lowering->model->unit->data;
  return data && (!lowering->evaluator->model_number || block_binds(data, input));
}

static TensorType *declared_types(Lowering *lowering, const Declaration *owner) {
  Evaluator *evaluator = lowering->evaluator;
  TensorType *types = spend_memory(evaluator, owner->bindings.count + 1, sizeof *types);
  Frame frame = {.declaration = owner, .site = &lowering->site};
  evaluator->purpose = FOR_CONST;
  enter_frame(evaluator, &frame);
  for (int i = 0; i < owner->bindings.count; i++) {
    const Binding *binding = &owner->bindings.items[i];
    Value type = evaluate_field(evaluator, binding->value);
    point_at(evaluator, binding->value->span);
    if (type.kind != VALUE_TYPE)
      fail(evaluator, "expected a type such as `f32[8]`, but got %s", describe(evaluator, type));
    types[i] = *type.type;
    if (binding->from)
      types[i].field.from = to_string(evaluator, evaluate(evaluator, binding->from), "`from`");
    types[i].field.is_declared |= binding->from || owner->kind == DECLARATION_DATA;
    if (types[i].field.is_declared && owner->kind == DECLARATION_MODEL &&
        comes_from_block(lowering, binding->name))
      fail(evaluator, "with a data block, the model's inputs have plain types\nhelp: move this "
                      "field into `data(...)`");
  }
  leave_frame(evaluator);
  return types;
}

// One without fields makes up all inputs or none.
static const Declaration *block_of_model(const Lowering *lowering) {
  const Declaration *data = lowering->model->unit->data;
  BindingList inputs = lowering->model->bindings;
  int computed = 0;
  for (int i = 0; i < inputs.count; i++)
    computed += comes_from_block(lowering, inputs.items[i].name);
  return computed && (has_fields(data) || computed == inputs.count) ? data : NULL;
}

// Columns that prediction needs come first. Which those are is guessed, and then learnt.
static void declare_fields(Lowering *lowering, TensorType *types, bool of_targets) {
  Evaluator *evaluator = lowering->evaluator;
  for (int i = 0; i < lowering->data->bindings.count; i++) {
    const char *name = lowering->data->bindings.items[i].name;
    bool looks_so = strcmp(name, "target") == 0 || types[i].field.window == WINDOW_FUTURE;
    if ((looks_so != has_learnt(evaluator, LESSON_FIELD_ROLE, i, evaluator->model_number)) !=
        of_targets)
      continue;
    types[i].field.is_indirect = of_targets;
    lowering->field_columns[i] = add_column(lowering, name, &types[i], of_targets);
  }
}

// An input of a further model is read as the first model's column of its name and type is. Returns
// that column, or -1.
static int adopt_field(Lowering *lowering, int input) {
  TensorType *type = &lowering->input_types[input];
  int count = model_signature(lowering->evaluator->model, 0).column_count;
  for (int i = 0; !type->field.is_declared && i < count; i++) {
    const Column *column = &lowering->module->columns.items[i];
    if (strcmp(column->name, lowering->model->bindings.items[input].name) != 0 ||
        column->node->type != type->type || !shape_equal(column->node->shape, &type->shape))
      continue;
    type->field = column->field;
    type->field.is_indirect = false;
    return i;
  }
  return -1;
}

// With just the first model's inputs, a further one reads a source as that does, and so it must
// know of the targets there. Any other finds its inputs by name. Returns how many targets it gets.
static int follow_first_model(Lowering *lowering) {
  int count = lowering->model->bindings.count;
  bool is_alike = !has_fields(lowering->model->unit->data) &&
                  count == lowering->model->unit->model->bindings.count;
  for (int i = 0; i < count; i++) is_alike &= adopt_field(lowering, i) == i;
  for (int i = 0; i < count; i++) lowering->input_types[i].field.is_declared |= !is_alike;
  return is_alike ? model_signature(lowering->evaluator->model, 0).column_count - count : 0;
}

static void copy_column(Lowering *lowering, int index) {
  Module *module = lowering->module;
  Column copy = module->columns.items[index];
  TensorType type = {copy.node->type, .shape = *copy.node->shape};
  index = add_column(lowering, copy.name, &type, copy.is_target);
  copy.node = module->columns.items[index].node;
  module->columns.items[index] = copy;
}

void declare_inputs(Lowering *lowering, const Declaration *model) {
  Evaluator *evaluator = lowering->evaluator;
  int count = model->bindings.count;
  lowering->model = model;
  lowering->data = block_of_model(lowering);
  lowering->first_column = lowering->module->columns.count;
  lowering->generate = (Entry){0};
  lowering->given_target = NONE;
  lowering->input_types = declared_types(lowering, model);
  lowering->input_columns = spend_memory(evaluator, count + 1, sizeof(int));
  if (model->unit->data && !evaluator->model_number && !count) {
    point_at(evaluator, model->unit->data->span);
    fail(evaluator, "the model has no inputs for the data block to compute");
  }
  int targets = evaluator->model_number ? follow_first_model(lowering) : 0;
  TensorType *fields = has_fields(lowering->data) ? declared_types(lowering, lowering->data) : NULL;
  if (fields) {
    lowering->field_columns = spend_memory(evaluator, lowering->data->bindings.count, sizeof(int));
    declare_fields(lowering, fields, false);
  }
  for (int i = 0; i < count; i++) {
    const Binding *input = &model->bindings.items[i];
    point_at(evaluator, input->span);
    lowering->input_columns[i] =
        fields && comes_from_block(lowering, input->name)
            ? -1
            : add_column(lowering, input->name, &lowering->input_types[i], false);
  }
  if (fields) declare_fields(lowering, fields, true);
  for (int i = 0; i < targets; i++) copy_column(lowering, count + i);
}

// Predictions carry the times of the future that they are for. A further model never reads that, so
// its first output says how far it looks ahead, if it forecasts at all.
void fit_horizon(Lowering *lowering) {
  Module *module = lowering->module;
  const Shape *output = lowering->outputs.items[0].value->shape;
  for (int i = lowering->first_column; i < module->columns.count; i++) {
    Column *column = &module->columns.items[i];
    Shape shape = *column->node->shape;
    if (!column->is_target || column->field.window != WINDOW_FUTURE ||
        shape_size(output) == shape_size(&shape))
      continue;
    shape.extents[0] = output->rank ? output->extents[0] : 1;
    if (!shape_equal(&shape, output)) column->field.window = WINDOW_OWN;
    column->node = graph_input(module->graph, i, column->node->type, &shape);
  }
}

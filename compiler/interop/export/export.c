// The edges of the graph: its inputs, weights and outputs, and the names that go with them.
#include "compiler/interop/export/export.h"

#include "compiler/interop/export/translate.h"
#include "compiler/support/configuration.h"
#include "runtime/support/heap.h"
#include "runtime/support/json.h"

// The pads of a tensor must fit in a Shape, with the batch and an axis to spare.
enum { MOST_AXES = MAX_RANK / 2 - 2 };

typedef LIST(const Column *) ColumnList;

// ---- What is refused ----

static bool check_node(const Node *node, Table *draws, Error *error) {
  if (node->shape->rank > MOST_AXES)
    return FAIL(error, "a tensor has %d axes, and the limit for export is %d", node->shape->rank,
                MOST_AXES);
  if (node->op != OP_RANDOM) return true;
  void **place = table_place(draws, &node->site, sizeof node->site);
  if (*place)
    return FAIL(error, "it repeats random numbers, by one `seed` for two shapes or by `grad` of a "
                       "scan, and ONNX can only draw new ones");
  *place = draws;
  return true;
}

static bool check_nodes(Arena *arena, const Model *model, NodeList nodes, Error *error) {
  Table draws = {.arena = arena};
  bool rounds = false;
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.items[i];
    const Origin *origin = &node->origin;
    rounds |= node->op == OP_ERF && model->real == NUMBER_F64;
    if (!check_node(node, &draws, error))
      return FAIL(error, "cannot export %s at line %d: %s",
                  origin->scope ? origin->scope : "the model", origin->line, error->message);
  }
  if (rounds)
    fputs("tfcc: note: erf, and so gelu, is computed in f32, since ONNX Runtime has no other\n",
          stderr);
  return true;
}

// ---- Leaves ----

static ColumnList input_columns(Arena *arena, const Exported *exported) {
  TfccSignature signature = model_signature(exported->model, exported->number);
  const Column *first = exported->model->module.columns.items + signature.first_column;
  ColumnList inputs = {0};
  for (int i = 0; i < signature.column_count; i++)
    if (!first[i].is_target) PUSH(arena, inputs, &first[i]);
  return inputs;
}

static void add_inputs(OnnxBuilder *b, ColumnList columns, Arranged *all) {
  for (int i = 0; i < columns.count; i++) {
    const Column *column = columns.items[i];
    bool has_rows = column->field.window != WINDOW_FIXED;
    Dims dims = plain_dims(column->node->shape, has_rows);
    Operand *x =
        new_operand(b, column->name, stored_type(b, column->node->type), &dims.shape, NULL);
    PUSH(b->arena, b->main.inputs, x);
    all[column->node->id] = arranged_as(b, x, &dims);
    if (has_rows && !b->rows)
      b->rows = emit(b, "Shape", NUMBER_I64, &(Shape){1, {1}}, OPERANDS(x),
                     ATTRIBUTES(INTEGER("end", 1)));
  }
}

// Where no input has rows, one more says how many examples to draw. It may be left out.
static void add_count_of_examples(OnnxBuilder *b) {
  static const int64_t ONE = 1;
  b->rows = new_operand(b, "examples", NUMBER_I64, &(Shape){1, {1}}, &ONE);
  PUSH(b->arena, b->main.inputs, b->rows);
}

static Arranged leaf(OnnxBuilder *b, const Exported *exported, const Node *node) {
  NumberType type = stored_type(b, node->type);
  if (node->op == OP_SETTING && node->index == SETTING_BATCH_ROWS)
    return (Arranged){.operand = emit_row_count(b, type)};
  if (node->op == OP_SETTING)
    return (Arranged){.operand = emit_scalar(b, type, exported->settings[node->index])};
  Dims dims = plain_dims(node->shape, false);
  Operand *weight = new_operand(b, exported->model->module.variables.items[node->index].name, type,
                                node->shape, exported->weights[node->index]);
  weight->is_weight = true;
  return arranged_as(b, weight, &dims);
}

// ---- Names ----

static void add_metadata(OnnxModel *file, const char *key, const json_t *value) {
  if (!json_array_size(value) && !json_object_size(value)) return;
  AUTO_FREE char *text = json_print(value, 0);
  PUSH(file->graph.arena, file->metadata,
       (Metadata){key, arena_format(file->graph.arena, "%s", text)});
}

// Those that the model file lists, or else those of the training data.
static json_t *levels_of(const Column *column, const json_t *fields) {
  if (!column->field.levels)
    return json_incref(json_object_get(json_object_get(fields, column->name), "levels"));
  json_t *levels = json_array();
  for (const char *const *level = column->field.levels; *level; level++)
    json_array_append_new(levels, json_text(*level));
  return levels;
}

// Only the first model's outputs are known to be the targets.
static void describe_outputs(OnnxModel *file, const Exported *exported, const json_t *schema) {
  const Model *model = exported->model;
  json_auto_t *classes = json_incref(json_object_get(schema, "classes"));
  for (int i = 0; !classes && i < model_signature(model, 0).column_count; i++) {
    const Column *column = &model->module.columns.items[i];
    if (column->is_target && !column->field.is_indirect) classes = levels_of(column, NULL);
  }
  add_metadata(file, "classes", classes);
  add_metadata(file, "target", json_object_get(json_object_get(schema, "target"), "names"));
}

static void describe(OnnxModel *file, const Exported *exported, ColumnList inputs, NodeList nodes) {
  json_auto_t *schema = exported->schema ? json_loads(exported->schema, 0, NULL) : NULL;
  json_auto_t *levels = json_object(), *columns = json_object(), *options = json_object();
  const json_t *fields = json_object_get(schema, "fields");
  for (int i = 0; i < inputs.count; i++) {
    const char *name = inputs.items[i]->name;
    json_object_set(columns, name, json_object_get(json_object_get(fields, name), "names"));
  }
  TfccSignature signature = model_signature(exported->model, exported->number);
  for (int i = 0; i < signature.column_count; i++) {
    const Column *column = &exported->model->module.columns.items[signature.first_column + i];
    json_object_set_new(levels, column->name, levels_of(column, fields));
  }
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.items[i];
    if (node->op == OP_SETTING && node->index >= SETTING_FIRST_OPTION)
      json_object_set_new(options,
                          exported->model->options.items[node->index - SETTING_FIRST_OPTION].name,
                          json_real_in(exported->model->real, exported->settings[node->index]));
  }
  add_metadata(file, "columns", columns);
  add_metadata(file, "levels", levels);
  add_metadata(file, "options", options);
  if (exported->number) return;
  add_metadata(file, "features", json_object_get(json_object_get(schema, "features"), "names"));
  describe_outputs(file, exported, schema);
}

// ---- The whole ----

const OnnxModel *export_onnx(Arena *arena, const Exported *exported, Error *error) {
  const Model *model = exported->model;
  const Entry *entry = model_entry(arena, model, exported->number, ENTRY_PREDICT);
  NodeList outputs = entry_roots(arena, &(Entry){.outputs = entry->outputs});
  NodeList nodes = graph_order(model->module.graph, outputs.items, outputs.count);
  if (!check_nodes(arena, model, nodes, error)) return NULL;

  OnnxModel *file = NEW(arena, OnnxModel);
  OnnxBuilder *b = &file->graph;
  *b = (OnnxBuilder){arena, model->real, .interned.arena = arena};
  Arranged *all = NEW_ARRAY(arena, Arranged, model->module.graph->node_count);
  ColumnList inputs = input_columns(arena, exported);
  add_inputs(b, inputs, all);
  for (int i = 0; !b->rows && i < nodes.count; i++)
    if (nodes.items[i]->batched) add_count_of_examples(b);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.items[i]->op == OP_VARIABLE || nodes.items[i]->op == OP_SETTING)
      all[nodes.items[i]->id] = leaf(b, exported, nodes.items[i]);
  export_nodes(b, model->module.graph, nodes, all);

  const char **names = NEW_ARRAY(arena, const char *, outputs.count);
  for (int i = 0; i < outputs.count; i++) {
    Dims dims = plain_dims(outputs.items[i]->shape, b->rows != NULL);
    b->scope = outputs.items[i]->origin.scope;
    PUSH(arena, b->main.outputs, laid_out(b, &all[outputs.items[i]->id], &dims));
    names[i] = entry->outputs.items[i].name;
  }
  finish_onnx_graph(b, names);
  file->name = model_signature(model, exported->number).name;
  file->description = arena_format(arena, "%s" IN_AN_EXPORT TFCC_VERSION, file->name);
  describe(file, exported, inputs, nodes);
  return file;
}

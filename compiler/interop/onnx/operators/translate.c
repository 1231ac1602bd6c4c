#include "compiler/interop/onnx/operators/translate.h"

#include "compiler/interop/onnx/operators/operators.h"
#include "compiler/interop/onnx/operators/shifts.h"
#include "compiler/interop/onnx/operators/stored.h"

#include <inttypes.h>

static const int64_t spare_elements = INT64_C(1) << 27;

enum { MOST_INNER_NODES = 1 << 16 };

static const Tensor failed;

const Operator *const onnx_operator_tables[] = {
    onnx_element_operators,   onnx_reducing_operators,    onnx_shape_operators,
    onnx_indexing_operators,  onnx_product_operators,     onnx_window_operators,
    onnx_resizing_operators,  onnx_normalizing_operators, onnx_recurrent_operators,
    onnx_attention_operators, onnx_control_operators,     onnx_loop_operators,
    onnx_scatter_operators,   onnx_random_operators,      onnx_signal_operators,
    onnx_tabular_operators,   onnx_finding_operators,     NULL};

const Operator *onnx_find_operator(const char *name) {
  for (const Operator *const *table = onnx_operator_tables; *table; table++)
    for (const Operator *entry = *table; entry->name; entry++)
      if (strcmp(entry->name, name) == 0) return entry;
  return NULL;
}

// ---- Values ----

static void count_reader(Translator *t, const char *name, const OnnxNode *node) {
  void **place = table_place(&t->readers, name, strlen(name));
  if (!*place) *place = NEW(t->arena, Readers);
  Readers *readers = *place;
  *readers = (Readers){readers->count + 1, node};
}

static void survey(Translator *t, const OnnxGraph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const OnnxNode *node = &graph->nodes.items[i];
    for (int k = 0; k < node->inputs.count; k++) count_reader(t, node->inputs.items[k], node);
    for (int k = 0; k < node->attributes.count; k++)
      if (node->attributes.items[k].graph) survey(t, node->attributes.items[k].graph);
  }
  for (int i = 0; i < graph->outputs.count; i++)
    count_reader(t, graph->outputs.items[i].name, NULL);
  for (int i = 0; i < graph->outputs.count + graph->others.count; i++) {
    OnnxDeclaration *declaration = i < graph->others.count
                                       ? &graph->others.items[i]
                                       : &graph->outputs.items[i - graph->others.count];
    *table_place(&t->declarations, declaration->name, strlen(declaration->name)) = declaration;
  }
}

Translator *translator_start(Arena *arena, const OnnxFile *file, int64_t batch, Table *tied) {
  Translator *t = NEW(arena, Translator);
  *t =
      (Translator){arena, file->opset, batch, script_start(arena), .elements_left = spare_elements};
  t->values = arena_copy(arena, &(GraphValues){.own.arena = arena}, sizeof(GraphValues));
  t->inner_nodes_left = MOST_INNER_NODES;
  t->initializers = t->readers = t->declarations = t->weight_sets = t->alike =
      (Table){.arena = arena};
  t->tied = tied;
  t->exporter = exporter_of(file);
  t->has_signature = *file->graph.signature;
  t->has_initializers = t->exporter != EXPORTER_OTHER;
  for (int i = 0; i < file->graph.initializers.count; i++)
    t->has_initializers |= type_is_float(file->graph.initializers.items[i].array.type);
  survey(t, &file->graph);
  return t;
}

void translator_define(Translator *t, const char *name, const Tensor *value) {
  *table_place(&t->values->own, name, strlen(name)) = (void *)(value ? value : &failed);
}

static const Tensor *named_value(Translator *t, const char *name) {
  const Tensor *value = NULL;
  for (const GraphValues *values = t->values; values && !value; values = values->outer)
    value = table_find(&values->own, name, strlen(name));
  if (!value) step_refuse(t, "it reads %s, which nothing before it makes", name);
  if (value == &failed) longjmp(*t->escape, 1);
  return value;
}

const Tensor *translated_value(Translator *t, const char *name) {
  const Tensor *value = named_value(t, name);
  if (value->shift) step_refuse_mixing(t);
  return value;
}

bool translator_attempt(Translator *t, const char *place, void (*action)(Translator *, void *),
                        void *context) {
  const OnnxStep step = t->step;
  const char *const outer_place = t->place;
  jmp_buf *const outer_escape = t->escape;
  GraphValues *const values = t->values;
  OnnxLoop *const loop = t->loop;
  jmp_buf escape;
  volatile bool is_done = false;
  t->place = place;
  t->escape = &escape;
  if (setjmp(escape) == 0) {
    action(t, context);
    is_done = true;
  }
  t->step = step;
  t->place = outer_place;
  t->escape = outer_escape;
  t->values = values;
  t->loop = loop;
  return is_done;
}

const char *translator_try(Translator *t, void (*action)(Translator *, void *), void *context) {
  int count = t->refusals.count;
  bool mixes_examples = t->mixes_examples;
  if (translator_attempt(t, t->place, action, context)) return NULL;
  const char *cause =
      t->refusals.count > count ? t->refusals.items[count].cause : "it reads what is refused";
  t->refusals.count = count;
  t->mixes_examples = mixes_examples;
  return cause;
}

// ---- What can be told of a node without its inputs ----

static const char *attribute_text(Translator *t, const OnnxAttribute *attribute) {
  if (attribute->text) return attribute->text;
  const OnnxConstant *numbers = attribute->numbers;
  double value = 0;
  if (!numbers || numbers->obstacle || array_size(&numbers->array) != 1) return "...";
  array_read(&numbers->array, 0, 1, &value);
  return FORMAT(t, "%g", value);
}

static bool is_understood(Translator *t, const Operator *entry, const OnnxAttribute *attribute) {
  const char *value = attribute_text(t, attribute);
  const char *known = FORMAT(t, " %s ", entry->attributes);
  if (attribute->reference || !*attribute->name || strpbrk(attribute->name, " =|")) return false;
  if (is_among(attribute->name, entry->attributes)) return true;
  const char *choices = strstr(known, FORMAT(t, " %s=", attribute->name));
  if (!choices || strchr(value, '|')) return false;
  choices = strchr(choices, '=') + 1;
  return strstr(FORMAT(t, "|%.*s|", (int)strcspn(choices, " "), choices), FORMAT(t, "|%s|", value));
}

static const char *place_of(Translator *t, const OnnxNode *node) {
  return FORMAT(t, "node %d%s%s (%s)%s", node->position, *node->name ? " " : "", node->name,
                node->kind,
                t->values->outer ? FORMAT(t, " in node %d", t->step.node->position) : "");
}

static const Operator *checked_entry(Translator *t, const OnnxNode *node) {
  const Operator *entry = onnx_find_operator(node->kind);
  if (!entry) step_refuse(t, "this operator is not supported");
  if (t->opset < entry->since)
    step_refuse(t, "opset %" PRId64 " is too old for it; export the model with opset %d or later",
                t->opset, entry->since > 11 ? entry->since : 11);
  Text unknown = {.arena = t->arena};
  for (int i = 0; i < node->attributes.count; i++) {
    const OnnxAttribute *attribute = &node->attributes.items[i];
    if (!is_understood(t, entry, attribute))
      text_add(&unknown, "%s%s = %s", unknown.length ? ", " : "", attribute->name,
               attribute_text(t, attribute));
  }
  if (unknown.length) step_refuse(t, "it is not supported with %s", unknown.bytes);
  if (node->inputs.count < entry->least_inputs || node->inputs.count > entry->most_inputs ||
      !node->outputs.count)
    step_refuse(t, "it is not supported with %d inputs and %d outputs", node->inputs.count,
                node->outputs.count);
  return entry;
}

// ---- Nodes ----

static const Tensor *checked_input(Translator *t, const Operator *entry, const char *name,
                                   int index) {
  if (!*name &&
      (index < entry->least_inputs || (entry->least_inputs && entry->most_inputs == ANY_NUMBER)))
    step_refuse(t, "input %d is missing", index + 1);
  if (!*name) return NULL;
  const Tensor *x = named_value(t, name);
  bool wants_sequence = index == 0 && entry->traits & TAKES_SEQUENCE;
  if (x->is_sequence != wants_sequence && !(entry->traits & MAY_TAKE_SEQUENCES))
    step_refuse(t, "input %d is %s sequence", index + 1, wants_sequence ? "no" : "a");
  bool is_unfit = (entry->traits & TAKES_FLOATS && !type_is_float(x->type)) ||
                  (entry->traits & MAY_WRAP && (type_is_narrow(x->type) || x->type == NUMBER_BOOL));
  if (index == 0 && is_unfit) step_refuse(t, "it is not supported for %s", number_name(x->type));
  return x;
}

void step_give(Translator *t, int index, const Tensor *output) {
  if (index < t->step.node->outputs.count) t->step.outputs[index] = output;
}

static void translate_node(Translator *t, void *context) {
  const OnnxNode *node = context;
  OnnxStep *step = NEW(t->arena, OnnxStep);
  *step = (OnnxStep){node, checked_entry(t, node),
                     NEW_ARRAY(t->arena, const Tensor *, node->inputs.count),
                     NEW_ARRAY(t->arena, const Tensor *, node->outputs.count)};
  for (int i = 0; i < node->inputs.count; i++)
    step->inputs[i] = checked_input(t, step->entry, node->inputs.items[i], i);
  t->step = *step;
  step_give(t, 0, translate_with_shifts(t));
  for (int i = 0; i < node->outputs.count; i++) {
    if (!step_output_is_read(t, i)) continue;
    if (!step->outputs[i])
      step_refuse(t, "output %d, %s, is not supported", i + 1, node->outputs.items[i]);
    Tensor *output = tensor_copy(t, step->outputs[i]);
    output->maker = step;
    translator_define(t, node->outputs.items[i], output);
  }
}

void translate_nodes(Translator *t, const OnnxGraph *graph) {
  translate_initializers(t, graph);
  for (int i = 0; i < graph->nodes.count; i++) {
    OnnxNode *node = &graph->nodes.items[i];
    if (translator_attempt(t, place_of(t, node), translate_node, node)) continue;
    for (int k = 0; k < node->outputs.count; k++)
      translator_define(t, node->outputs.items[k], NULL);
  }
}

const Tensor **translate_subgraph(Translator *t, const OnnxGraph *graph,
                                  const Tensor *const *inputs) {
  t->inner_nodes_left -= graph->nodes.count + graph->outputs.count;
  if (t->inner_nodes_left < 0) {
    t->inner_nodes_left = 0;
    step_refuse(t, "the file's loops and branches come to more than %d nodes", MOST_INNER_NODES);
  }
  t->values =
      arena_copy(t->arena, &(GraphValues){{.arena = t->arena}, t->values}, sizeof(GraphValues));
  for (int i = 0; i < graph->inputs.count; i++)
    translator_define(t, graph->inputs.items[i].name, inputs[i]);
  int refusals = t->refusals.count;
  translate_nodes(t, graph);
  if (t->refusals.count > refusals) longjmp(*t->escape, 1);
  const Tensor **outputs = NEW_ARRAY(t->arena, const Tensor *, graph->outputs.count + 1);
  for (int i = 0; i < graph->outputs.count; i++)
    outputs[i] = translated_value(t, graph->outputs.items[i].name);
  t->values = t->values->outer;
  return outputs;
}

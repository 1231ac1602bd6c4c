#include "compiler/interop/onnx/graph/functions.h"

#include "ir/support/table.h"

enum { MOST_DEPTH = 64, MOST_ADDED_NODES = 1 << 18 };

typedef struct {
  Arena *arena;
  Table functions;
  int calls, nodes_left;
} Inliner;

// A function being written out, or with no function the graph itself.
typedef struct {
  const OnnxFunction *function;
  const OnnxNode *caller; // with its own values already renamed
  int number, depth;
} FunctionCall;

static bool copy_graph(Inliner *inliner, const FunctionCall *call, const OnnxGraph *from,
                       OnnxGraph *to);

static const char *renamed(const Inliner *inliner, const FunctionCall *call, const char *name) {
  if (!call->function || !*name) return name;
  const OnnxGraph *body = &call->function->body;
  for (int i = 0; i < body->inputs.count; i++)
    if (strcmp(body->inputs.items[i].name, name) == 0)
      return i < call->caller->inputs.count ? call->caller->inputs.items[i] : "";
  for (int i = 0; i < body->outputs.count && i < call->caller->outputs.count; i++)
    if (strcmp(body->outputs.items[i].name, name) == 0 && *call->caller->outputs.items[i])
      return call->caller->outputs.items[i];
  return arena_format(inliner->arena, "%s (call %d)", name, call->number);
}

// False if it refers to one that the caller leaves out. That stays in, to be refused, if the
// function may have a default for it.
static bool resolve(const FunctionCall *call, OnnxAttribute *attribute) {
  if (!attribute->reference || !call->function) return true;
  for (int i = 0; i < call->caller->attributes.count; i++) {
    OnnxAttribute given = call->caller->attributes.items[i];
    if (strcmp(given.name, attribute->reference) != 0) continue;
    given.name = attribute->name;
    *attribute = given;
    return true;
  }
  return call->function->has_defaults;
}

static bool copy_attributes(Inliner *inliner, const FunctionCall *call, const OnnxNode *from,
                            OnnxNode *to) {
  for (int i = 0; i < from->attributes.count; i++) {
    OnnxAttribute attribute = from->attributes.items[i];
    if (attribute.graph) {
      OnnxGraph *copy = NEW(inliner->arena, OnnxGraph);
      FunctionCall inner = *call;
      inner.depth++;
      if (!copy_graph(inliner, &inner, attribute.graph, copy)) return false;
      attribute.graph = copy;
    }
    if (resolve(call, &attribute)) PUSH(inliner->arena, to->attributes, attribute);
  }
  return true;
}

static bool copy_nodes(Inliner *inliner, const FunctionCall *call, const OnnxGraph *from,
                       OnnxGraph *to) {
  Arena *arena = inliner->arena;
  if (call->depth > MOST_DEPTH) return false;
  for (int i = 0; i < from->nodes.count; i++) {
    const OnnxNode *node = &from->nodes.items[i];
    OnnxNode copy = {node->name, node->kind, .position = node->position,
                     .call = call->function ? "" : node->call};
    if (call->function) copy.position = call->caller->position;
    if (call->function && *call->caller->name) copy.name = call->caller->name;
    for (int k = 0; k < node->inputs.count; k++)
      PUSH(arena, copy.inputs, renamed(inliner, call, node->inputs.items[k]));
    for (int k = 0; k < node->outputs.count; k++)
      PUSH(arena, copy.outputs, renamed(inliner, call, node->outputs.items[k]));
    if ((call->function && inliner->nodes_left-- == 0) ||
        !copy_attributes(inliner, call, node, &copy))
      return false;
    FunctionCall inner = {table_find(&inliner->functions, node->kind, strlen(node->kind)), &copy,
                          ++inliner->calls, call->depth + 1};
    if (!inner.function)
      PUSH(arena, to->nodes, copy);
    else if (!copy_nodes(inliner, &inner, &inner.function->body, to))
      return false;
  }
  return true;
}

static bool copy_graph(Inliner *inliner, const FunctionCall *call, const OnnxGraph *from,
                       OnnxGraph *to) {
  *to = (OnnxGraph){.others = from->others, .signature = from->signature};
  for (int i = 0; i < from->inputs.count; i++) {
    OnnxDeclaration input = from->inputs.items[i];
    input.name = renamed(inliner, call, input.name);
    PUSH(inliner->arena, to->inputs, input);
  }
  for (int i = 0; i < from->initializers.count; i++) {
    OnnxConstant constant = from->initializers.items[i];
    constant.name = renamed(inliner, call, constant.name);
    PUSH(inliner->arena, to->initializers, constant);
  }
  for (int i = 0; i < from->outputs.count; i++) {
    OnnxDeclaration output = from->outputs.items[i];
    output.name = renamed(inliner, call, output.name);
    PUSH(inliner->arena, to->outputs, output);
  }
  return copy_nodes(inliner, call, from, to);
}

bool onnx_inline_functions(Arena *arena, const char *path, OnnxFile *file, Error *error) {
  if (!file->functions.count) return true;
  Inliner inliner = {arena, {.arena = arena}, .nodes_left = MOST_ADDED_NODES};
  for (int i = 0; i < file->functions.count; i++) {
    OnnxFunction *function = &file->functions.items[i];
    *table_place(&inliner.functions, function->kind, strlen(function->kind)) = function;
  }
  OnnxGraph graph = file->graph;
  return copy_graph(&inliner, &(FunctionCall){0}, &graph, &file->graph) ||
         FAIL(error, "%s has functions that call themselves, or that come to more than %d nodes",
              path, MOST_ADDED_NODES);
}

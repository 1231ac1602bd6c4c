#include "compiler/interop/onnx/graph/order.h"

#include "ir/support/table.h"

typedef LIST(const char *) ValueNames;

typedef struct Visit {
  OnnxNode node;
  ValueNames needs;
  bool is_seen;
  struct Visit *reader; // that waits for this one
} Visit;

static void name_maker(Table *makers, const char *name, Visit *maker) {
  if (*name) *table_place(makers, name, strlen(name)) = maker;
}

// Places the node after all that it needs. Chains are long, so this does not recurse.
static void place_node(const Table *makers, Visit *visit, OnnxNode **next,
                       ValueNames *outer_needs) {
  while (visit) {
    visit->is_seen = true;
    if (!visit->needs.count) {
      *(*next)++ = visit->node;
      visit = visit->reader;
      continue;
    }
    const char *name = visit->needs.items[--visit->needs.count];
    Visit *maker = table_find(makers, name, strlen(name));
    if (!maker) PUSH(makers->arena, *outer_needs, name);
    if (!maker || maker->is_seen) continue;
    maker->reader = visit;
    visit = maker;
  }
}

// Adds what the graph reads from the graphs around it to `outer_needs`.
static void sort_graph(Arena *arena, OnnxGraph *graph, ValueNames *outer_needs) {
  Table makers = {.arena = arena};
  Visit given = {.is_seen = true}, *visits = NEW_ARRAY(arena, Visit, graph->nodes.count + 1);
  for (int i = 0; i < graph->inputs.count; i++)
    name_maker(&makers, graph->inputs.items[i].name, &given);
  for (int i = 0; i < graph->initializers.count; i++)
    name_maker(&makers, graph->initializers.items[i].name, &given);
  for (int i = 0; i < graph->nodes.count; i++) {
    const OnnxNode *node = &graph->nodes.items[i];
    visits[i].node = *node;
    for (int k = 0; k < node->outputs.count; k++)
      name_maker(&makers, node->outputs.items[k], &visits[i]);
    for (int k = 0; k < node->inputs.count; k++)
      PUSH(arena, visits[i].needs, node->inputs.items[k]);
    for (int k = 0; k < node->attributes.count; k++)
      if (node->attributes.items[k].graph)
        sort_graph(arena, node->attributes.items[k].graph, &visits[i].needs);
  }
  OnnxNode *next = graph->nodes.items;
  for (int i = 0; i < graph->nodes.count; i++)
    if (!visits[i].is_seen) place_node(&makers, &visits[i], &next, outer_needs);
  for (int i = 0; i < graph->outputs.count; i++) {
    const char *name = graph->outputs.items[i].name;
    if (!table_find(&makers, name, strlen(name))) PUSH(arena, *outer_needs, name);
  }
}

void onnx_sort_nodes(Arena *arena, OnnxGraph *graph) {
  sort_graph(arena, graph, &(ValueNames){0});
}

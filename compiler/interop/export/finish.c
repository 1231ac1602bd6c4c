// From all that was emitted to the graph as it is written.
#include "compiler/interop/export/operators.h"

#include <string.h>

typedef LIST(ExportedOperator *) OperatorList;

typedef struct {
  OnnxBuilder *b;
  Table names;
  int visit;
} Finisher;

// What it takes, and then what its body gives. NULL past the last.
static Operand *needed_by(const ExportedOperator *reader, int index) {
  if (index < reader->inputs.count) return reader->inputs.items[index];
  index -= reader->inputs.count;
  return reader->body && index < reader->body->outputs.count ? reader->body->outputs.items[index]
                                                             : NULL;
}

static int depth_of(const Loop *loop) {
  return loop ? loop->depth : -1;
}

// The operators behind the body's outputs, each after those that it needs. Those of the loops
// inside it are among them. A graph may be too deep for recursion.
static OperatorList operators_behind(Finisher *finisher, GraphBody *body) {
  typedef struct {
    ExportedOperator *reader;
    int next;
  } Visit;
  Arena *arena = finisher->b->arena;
  OperatorList order = {0};
  LIST(Visit) path = {0};
  ExportedOperator whole = {.body = body};
  PUSH(arena, path, (Visit){.reader = &whole});
  finisher->visit++;
  for (;;) {
    Visit *last = &path.items[path.count - 1];
    const Operand *x = needed_by(last->reader, last->next++);
    if (!x && --path.count == 0) return order;
    if (!x) PUSH(arena, order, last->reader);
    if (!x || !x->maker || x->maker->visit == finisher->visit ||
        depth_of(x->loop) < depth_of(body->loop))
      continue;
    x->maker->visit = finisher->visit;
    PUSH(arena, path, (Visit){.reader = x->maker});
  }
}

// ---- Weights in the layout of their reader ----

static const void *transposed(Arena *arena, const Operand *x, const Shape *order) {
  size_t size = (size_t)number_size(x->type);
  char *bytes = arena_allocate(arena, operand_bytes(x), 1);
  int64_t strides[MAX_RANK] = {0};
  for (int axis = 0; axis < order->rank; axis++)
    strides[axis] = shape_span(&x->shape, (int)order->extents[axis] + 1, order->rank);
  for (int64_t element = 0, count = shape_size(&x->shape); element < count; element++) {
    int64_t from = 0, rest = element;
    for (int axis = order->rank - 1; axis >= 0; axis--) {
      int64_t extent = x->shape.extents[order->extents[axis]];
      from += rest % extent * strides[axis];
      rest /= extent;
    }
    memcpy(bytes + (size_t)element * size, (const char *)x->bytes + (size_t)from * size, size);
  }
  return bytes;
}

// One that has several readers stays as it is, so that no weight is stored twice.
static void rearrange_constants(Finisher *finisher) {
  OperatorList all = operators_behind(finisher, &finisher->b->main);
  for (int i = 0; i < all.count; i++)
    for (int k = 0; needed_by(all.items[i], k); k++) needed_by(all.items[i], k)->readers++;
  for (int i = 0; i < all.count; i++) {
    Operand *x = all.items[i]->inputs.items[0], *y = all.items[i]->outputs.items[0];
    bool transposes = is_made_by(y, "Transpose");
    bool is_free = x->bytes && x->readers == 1 && !x->is_named && !y->is_named;
    if (!is_free || !(transposes || is_made_by(y, "Reshape"))) continue;
    y->bytes = transposes
                   ? transposed(finisher->b->arena, x, &attribute_named(y->maker, "perm")->integers)
                   : x->bytes;
    y->name = x->name;
    y->maker = NULL;
  }
}

// ---- The inputs of a Scan ----

// Whether it takes this iteration's part of a value from outside the loop.
static bool takes_part(const ExportedOperator *each, const GraphBody *body) {
  if (strcmp(each->kind, "Gather") != 0 || each->inputs.items[1] != body->position) return false;
  const Operand *x = each->inputs.items[0];
  return depth_of(x->loop) < depth_of(body->loop) &&
         x->shape.extents[(int)attribute_named(each, "axis")->number] == body->loop->trip_count;
}

// The Scan itself hands those parts to its body, and the positions too if anything else reads them.
static void choose_scan_inputs(Finisher *finisher, ExportedOperator *scan, OperandList *parts) {
  OnnxBuilder *b = finisher->b;
  GraphBody *body = scan->body;
  OperatorList order = operators_behind(finisher, body);
  Shape axes = {0}, directions = {0};
  bool needs_position = false;
  for (int i = 0; i < order.count; i++) {
    const ExportedOperator *each = order.items[i];
    if (takes_part(each, body) && axes.rank < MAX_RANK - 1) {
      PUSH(b->arena, scan->inputs, each->inputs.items[0]);
      PUSH(b->arena, body->inputs, each->outputs.items[0]);
      PUSH(b->arena, *parts, each->outputs.items[0]);
      each->outputs.items[0]->name = scoped_name(b, "input");
      shape_append(&axes, (int64_t)attribute_named(each, "axis")->number);
      continue;
    }
    for (int k = 0; needed_by(each, k); k++) needs_position |= needed_by(each, k) == body->position;
  }
  if (needs_position || !axes.rank) {
    PUSH(b->arena, scan->inputs, emit_range(b, 0, body->loop->trip_count, 1));
    PUSH(b->arena, body->inputs, body->position);
    shape_append(&axes, 0);
  }
  while (directions.rank < axes.rank) shape_append(&directions, body->loop->reversed);
  PUSH(b->arena, scan->attributes, (OperatorAttribute)INTEGER("num_scan_inputs", axes.rank));
  PUSH(b->arena, scan->attributes, (OperatorAttribute)INTEGERS("scan_input_axes", axes));
  PUSH(b->arena, scan->attributes,
       (OperatorAttribute)INTEGERS("scan_input_directions", directions));
}

// ---- Order and names ----

static const char *fresh_name(Finisher *finisher, const char *wanted) {
  Arena *arena = finisher->b->arena;
  int *repeats = table_find(&finisher->names, wanted, strlen(wanted));
  const char *name = wanted;
  while (repeats && table_find(&finisher->names, name, strlen(name)))
    name = arena_format(arena, "%s_%d", wanted, ++*repeats);
  *table_place(&finisher->names, name, strlen(name)) = NEW(arena, int);
  return name;
}

static void give_name(Finisher *finisher, Operand *x, const char *wanted) {
  if (!x->is_named) x->name = fresh_name(finisher, wanted);
  x->is_named = true;
}

static void finish_body(Finisher *finisher, GraphBody *body) {
  OnnxBuilder *b = finisher->b;
  if (body->operators.count) return; // two Scans of one loop may hold the same inner one
  for (int i = 0; i < body->inputs.count; i++)
    give_name(finisher, body->inputs.items[i], body->inputs.items[i]->name);
  OperatorList order = operators_behind(finisher, body);
  for (int i = 0; i < order.count; i++) {
    ExportedOperator *each = order.items[i];
    if (each->outputs.items[0]->loop != body->loop) continue;
    for (int k = 0; k < each->inputs.count; k++) {
      Operand *x = each->inputs.items[k];
      if (!x->bytes || x->is_named) continue;
      give_name(finisher, x, x->name);
      PUSH(b->arena, b->initializers, x);
    }
    Operand *y = each->outputs.items[0];
    each->name = fresh_name(finisher, each->name);
    if (!y->is_named) y->name = each->name;
    y->is_named = true;
    for (int k = 1; k < each->outputs.count; k++)
      give_name(finisher, each->outputs.items[k], each->name);
    if (each->body) finish_body(finisher, each->body);
    PUSH(b->arena, body->operators, each);
  }
}

// Each output needs an operator of its own in that body.
static void separate_outputs(OnnxBuilder *b, GraphBody *body) {
  Table seen = {.arena = b->arena};
  for (int i = 0; i < body->outputs.count; i++) {
    Operand *x = body->outputs.items[i];
    void **place = table_place(&seen, (const void *)&x, sizeof x);
    if (*place || !x->maker || x->loop != body->loop || takes_part(x->maker, body))
      x = new_output(b, new_operator(b, "Identity", OPERANDS(x), NULL), x->type, &x->shape);
    x->loop = body->loop;
    *place = body->outputs.items[i] = x;
  }
}

// Inner ones come first. Two Scans of one loop share the operators of their bodies.
static void finish_scans(Finisher *finisher) {
  OperatorList all = operators_behind(finisher, &finisher->b->main);
  OperandList parts = {0};
  for (int i = 0; i < all.count; i++) {
    if (!all.items[i]->body) continue;
    finisher->b->scope = all.items[i]->name;
    separate_outputs(finisher->b, all.items[i]->body);
    choose_scan_inputs(finisher, all.items[i], &parts);
  }
  for (int i = 0; i < parts.count; i++) parts.items[i]->maker = NULL;
}

void finish_onnx_graph(OnnxBuilder *b, const char *const *output_names) {
  Finisher finisher = {b, .names.arena = b->arena};
  GraphBody *main = &b->main;
  b->scope = NULL;
  separate_outputs(b, main);
  finish_scans(&finisher);
  for (int i = 0; i < main->inputs.count; i++) {
    give_name(&finisher, main->inputs.items[i], main->inputs.items[i]->name);
    if (main->inputs.items[i]->bytes) PUSH(b->arena, b->initializers, main->inputs.items[i]);
  }
  for (int i = 0; i < main->outputs.count; i++) {
    const char *name = output_names[i];
    bool is_taken = table_find(&finisher.names, name, strlen(name));
    give_name(&finisher, main->outputs.items[i],
              is_taken ? arena_format(b->arena, "predicted_%s", name) : name);
  }
  rearrange_constants(&finisher);
  finish_body(&finisher, main);
}

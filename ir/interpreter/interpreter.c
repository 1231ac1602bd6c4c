// Computes whole tensors, node after node. A scan records its carries at every iteration; each
// stack then replays the iterations to compute its own value.
#include "ir/interpreter/interpreter.h"

#include "ir/graph/random.h"
#include "ir/interpreter/primitives.h"
#include "ir/support/invariant.h"

#include <string.h>

typedef struct {
  double *elements;       // the node's latest value
  const double **sources; // room for a pointer to each operand
  NodeList body;          // of a SCAN or SCAN_STACK: what changes from iteration to iteration
  double **history;       // of a SCAN, by carry: its value before each iteration and after the last
} NodeValue;

typedef struct {
  Arena *arena;
  const LeafValues *bindings;
  NodeList order;
  NodeValue *slots; // by place in the order
  int64_t positions[MAX_SCAN_DEPTH];
} Machine;

static NodeValue *slot_of(const Machine *machine, const Node *node) {
  return &machine->slots[order_find(&machine->order, node)];
}

static int64_t rows_of(const Machine *machine, const Node *node) {
  return node->batched ? machine->bindings->rows : 1;
}

static int64_t elements_of(const Machine *machine, const Node *node) {
  return rows_of(machine, node) * shape_size(node->shape);
}

static double *row_of(const Machine *machine, const Node *node, int64_t row) {
  return slot_of(machine, node)->elements + (node->batched ? row * shape_size(node->shape) : 0);
}

static void copy_elements(double *to, const double *from, int64_t count) {
  if (count) memcpy(to, from, (size_t)count * sizeof *to);
}

static double *carry_before(const Machine *machine, const Node *scan, int index,
                            int64_t iteration) {
  return slot_of(machine, scan)->history[index] +
         iteration * elements_of(machine, scan->operands[index]);
}

static void record_carry(Machine *machine, const Node *scan, int index, int64_t iteration,
                         const Node *value) {
  int64_t size = shape_size(value->shape);
  for (int64_t row = 0; row < rows_of(machine, scan->operands[index]); row++) {
    copy_elements(carry_before(machine, scan, index, iteration) + row * size,
                  row_of(machine, value, row), size);
  }
}

static void compute(Machine *machine, const Node *node);

// Computes a body in one iteration of a scan, and returns the position.
static int64_t play_iteration(Machine *machine, const Node *scan, const NodeList *body,
                              int64_t iteration) {
  const Loop *loop = scan->scan.loop;
  int64_t position = loop->reversed ? loop->trip_count - 1 - iteration : iteration;
  machine->positions[loop->depth] = position;
  for (int i = 0; i < scan_carry_count(scan); i++) {
    slot_of(machine, scan->operands[i])->elements = carry_before(machine, scan, i, iteration);
  }
  for (int i = 0; i < body->count; i++) compute(machine, body->items[i]);
  return position;
}

static void run_scan(Machine *machine, const Node *scan) {
  int count = scan_carry_count(scan);
  for (int i = 0; i < count; i++) record_carry(machine, scan, i, 0, scan_first(scan, i));
  for (int64_t iteration = 0; iteration < scan->scan.loop->trip_count; iteration++) {
    play_iteration(machine, scan, &slot_of(machine, scan)->body, iteration);
    for (int i = 0; i < count; i++)
      record_carry(machine, scan, i, iteration + 1, scan_next(scan, i));
  }
}

static void run_stack(Machine *machine, const Node *node) {
  const Node *value = node->operands[1];
  int64_t size = shape_size(value->shape);
  for (int64_t iteration = 0; iteration < node->scan.loop->trip_count; iteration++) {
    int64_t position =
        play_iteration(machine, node->operands[0], &slot_of(machine, node)->body, iteration);
    for (int64_t row = 0; row < rows_of(machine, node); row++) {
      copy_elements(row_of(machine, node, row) + position * size, row_of(machine, value, row),
                    size);
    }
  }
}

static void sum_batch(Machine *machine, const Node *node, double *y) {
  int64_t size = shape_size(node->shape);
  memset(y, 0, (size_t)size * sizeof *y);
  for (int64_t row = 0; row < machine->bindings->rows; row++) {
    const double *x = row_of(machine, node->operands[0], row);
    for (int64_t i = 0; i < size; i++)
      y[i] = op_evaluate(OP_ADD, node->type, (double[]){y[i], x[i]});
  }
}

static uint32_t bits(double whole) {
  return (uint32_t)(int64_t)whole;
}

static void draw(Machine *machine, const Node *node) {
  const LeafValues *bindings = machine->bindings;
  uint32_t seed = bits(bindings->settings[SETTING_SEED]);
  uint32_t step = bits(bindings->settings[SETTING_STEP]);
  for (int64_t row = 0; row < rows_of(machine, node); row++) {
    uint32_t place = node->batched ? (uint32_t)(bindings->first_row + row) : 0;
    const double *counters = row_of(machine, node->operands[0], row);
    double *y = row_of(machine, node, row);
    for (int64_t i = 0; i < shape_size(node->shape); i++) {
      y[i] = random_uniform(seed, node->site, step, place, bits(counters[i]));
    }
  }
}

static void compute_rows(Machine *machine, const Node *node) {
  const double **sources = slot_of(machine, node)->sources;
  for (int64_t row = 0; row < rows_of(machine, node); row++) {
    for (int i = 0; i < node->operand_count; i++)
      sources[i] = row_of(machine, node->operands[i], row);
    compute_primitive(node, sources, row_of(machine, node, row));
  }
}

// The operations that get jitter. Those that only choose among their operands must stay exact,
// since later nodes may test their results for equality.
static bool rounds(const Node *node) {
  bool sums = node->op == OP_CONTRACT || node->op == OP_BATCH_SUM ||
              (node->op == OP_REDUCE && node->reduce.kind == REDUCE_SUM);
  return node->type == TYPE_F32 && (sums || (node->op >= OP_SQRT && node->op <= OP_POWER));
}

static double jittered(double x, double share) {
  if ((float)x == x) return x;
  return x * (1 + share * ((double)(hash_bytes(0, &x, sizeof x) >> 11) * 0x1p-52 - 1));
}

static void compute(Machine *machine, const Node *node) {
  const LeafValues *bindings = machine->bindings;
  double *y = slot_of(machine, node)->elements;
  int64_t count = elements_of(machine, node);
  switch (node->op) {
  case OP_CONSTANT:
    for (int64_t i = 0; i < count; i++) y[i] = node->number;
    break;
  case OP_IOTA:
    for (int64_t i = 0; i < count; i++) y[i] = (double)i;
    break;
  case OP_LITERAL: copy_elements(y, node->numbers, count); break;
  case OP_INPUT: copy_elements(y, bindings->inputs[node->index], count); break;
  case OP_VARIABLE: copy_elements(y, bindings->variables[node->index], count); break;
  case OP_SETTING: *y = bindings->settings[node->index]; break;
  case OP_SCAN_INDEX: *y = (double)machine->positions[node->scan.loop->depth]; break;
  case OP_SCAN_CARRY: break;
  case OP_SCAN: run_scan(machine, node); break;
  case OP_SCAN_STACK: run_stack(machine, node); break;
  case OP_SCAN_FINAL:
    copy_elements(
        y, carry_before(machine, node->operands[0], node->scan.index, node->scan.loop->trip_count),
        count);
    break;
  case OP_RANDOM: draw(machine, node); break;
  case OP_BATCH_SUM: sum_batch(machine, node, y); break;
  default: compute_rows(machine, node); break;
  }
  if (bindings->jitter > 0 && rounds(node))
    for (int64_t i = 0; i < count; i++) y[i] = jittered(y[i], bindings->jitter);
}

static NodeList nodes_inside(Arena *arena, const NodeList *order, const Loop *loop) {
  NodeList inside = {0};
  for (int i = 0; i < order->count; i++) {
    if (order->items[i]->inside == loop) PUSH(arena, inside, order->items[i]);
  }
  return inside;
}

static void prepare(Machine *machine, Graph *graph, const Node *node) {
  Arena *arena = machine->arena;
  NodeValue *slot = slot_of(machine, node);
  slot->elements = NEW_ARRAY(arena, double, elements_of(machine, node));
  slot->sources = NEW_ARRAY(arena, const double *, node->operand_count);
  if (node->op != OP_SCAN && node->op != OP_SCAN_STACK) return;
  NodeList under = node->op == OP_SCAN ? graph_order(graph, node->operands, node->operand_count)
                                       : graph_order(graph, &node->operands[1], 1);
  slot->body = nodes_inside(arena, &under, node->scan.loop);
  if (node->op != OP_SCAN) return;
  slot->history = NEW_ARRAY(arena, double *, scan_carry_count(node));
  for (int i = 0; i < scan_carry_count(node); i++) {
    int64_t elements = (node->scan.loop->trip_count + 1) * elements_of(machine, node->operands[i]);
    slot->history[i] = NEW_ARRAY(arena, double, elements);
  }
}

void interpret(Arena *arena, Graph *graph, const LeafValues *bindings, const Node *const *roots,
               int count, double **values) {
  Machine machine = {
      .arena = arena, .bindings = bindings, .order = graph_order(graph, roots, count)};
  machine.slots = NEW_ARRAY(arena, NodeValue, machine.order.count);
  for (int i = 0; i < machine.order.count; i++) prepare(&machine, graph, machine.order.items[i]);
  NodeList outside = nodes_inside(arena, &machine.order, NULL);
  for (int i = 0; i < outside.count; i++) compute(&machine, outside.items[i]);
  for (int i = 0; i < count; i++) {
    INVARIANT(!roots[i]->inside);
    values[i] = slot_of(&machine, roots[i])->elements;
  }
}

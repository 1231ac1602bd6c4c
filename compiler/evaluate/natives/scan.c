// `scan`. Its function is evaluated once, on leaves that stand for any iteration of the loop.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/natives/natives.h"

#include "compiler/evaluate/index_checks.h"
#include <inttypes.h>

// The carry, xs and the outputs may each be a tensor, none, or a list of such things.
typedef struct {
  Evaluator *evaluator;
  Graph *graph;
  int number; // among all scans
  const Loop *loop;
  int64_t trip_count;
  bool expects_batch; // a guess that the carries will differ by example
  NodeList carries, first, next;
  const Node *node;
  int finals;
} Scan;

typedef const Node *LeafVisit(Scan *scan, const Node *leaf);

// A list of numbers is one tensor.
static bool is_group(Evaluator *evaluator, Value value) {
  if (value.kind != VALUE_LIST) return false;
  for (int i = 0; i < value.count; i++)
    if (is_none(value.items[i])) return true;
  return value.count == 0 || holds_tensor(evaluator, value);
}

static Value map_leaves(Scan *scan, Value tree, LeafVisit *visit) {
  Evaluator *evaluator = scan->evaluator;
  if (is_none(tree)) return tree;
  if (!is_group(evaluator, tree)) return tensor_value(visit(scan, to_tensor(evaluator, tree)));
  Value mapped = list_create(evaluator, tree.count);
  for (int i = 0; i < tree.count; i++)
    list_put(evaluator, &mapped, i, map_leaves(scan, tree.items[i], visit));
  return mapped;
}

static const Node *measure_sequence(Scan *scan, const Node *xs) {
  if (xs->shape->rank == 0) fail(scan->evaluator, "xs needs an axis to loop over");
  if (scan->trip_count && scan->trip_count != xs->shape->extents[0])
    fail(scan->evaluator, "the sequences have the lengths %" PRId64 " and %" PRId64,
         scan->trip_count, xs->shape->extents[0]);
  scan->trip_count = xs->shape->extents[0];
  scan->expects_batch |= xs->batched;
  return xs;
}

static const Node *current_item(Scan *scan, const Node *xs) {
  return graph_gather(scan->graph, xs, graph_scan_index(scan->graph, scan->loop), 0);
}

static const Node *open_carry(Scan *scan, const Node *first) {
  Evaluator *evaluator = scan->evaluator;
  int index = scan->carries.count;
  if (has_learnt(evaluator, LESSON_FLOAT_CARRY, scan->number, index))
    first = graph_cast(scan->graph, first, TYPE_F32);
  bool batched = first->batched || (scan->expects_batch && first->type == TYPE_F32) ||
                 has_learnt(evaluator, LESSON_BATCHED_CARRY, scan->number, index);
  PUSH(evaluator->arena, scan->first, first);
  PUSH(evaluator->arena, scan->carries,
       graph_scan_carry(scan->graph, scan->loop, index, first->type, first->shape, batched));
  return scan->carries.items[index];
}

// Pairs the next values with the carries. False if one of those has to change its type.
static bool collect_next(Scan *scan, Value carry, Value next) {
  Evaluator *evaluator = scan->evaluator;
  bool fits = true;
  if (carry.kind != VALUE_TENSOR) {
    if (next.kind != carry.kind || next.count != carry.count)
      fail(evaluator, "the carry is %s, but its next value is %s", value_text(evaluator, carry),
           value_text(evaluator, next));
    for (int i = 0; i < carry.count; i++) fits &= collect_next(scan, carry.items[i], next.items[i]);
    return fits;
  }
  const Node *leaf = carry.node;
  const Node *node = to_type(evaluator, next, common_type(leaf->type, value_type(evaluator, next)));
  if (node->shape != leaf->shape || (node->type != leaf->type && node->type != TYPE_F32))
    fail(evaluator, "the carry is %s, but its next value is %s\nhelp: start with `zeros(%s)`",
         tensor_text(evaluator->arena, leaf), tensor_text(evaluator->arena, node),
         shape_text(evaluator->arena, node->shape));
  if (node->type != leaf->type)
    learn(evaluator, LESSON_FLOAT_CARRY, scan->number, scan->next.count);
  if (node->batched && !leaf->batched)
    learn(evaluator, LESSON_BATCHED_CARRY, scan->number, scan->next.count);
  PUSH(evaluator->arena, scan->next, node);
  return node->type == leaf->type && (leaf->batched || !node->batched);
}

static const Node *final_carry(Scan *scan, const Node *carry) {
  (void)carry;
  return graph_scan_final(scan->graph, scan->node, scan->finals++);
}

static const Node *stack_output(Scan *scan, const Node *y) {
  Shape shape = *y->shape;
  grow_shape(scan->evaluator, &shape, scan->trip_count);
  check_shape(scan->evaluator, &shape);
  return graph_scan_stack(scan->graph, scan->node, y);
}

// (f, carry, xs, length, reverse, recompute)
Value native_scan(Evaluator *evaluator, const Value *arguments) {
  Scan scan = {evaluator, evaluator->graph, .number = ++evaluator->scans};
  if (!is_none(arguments[3]))
    scan.trip_count = shape_size((Shape[]){to_shape(evaluator, arguments[3])});
  Value xs = map_leaves(&scan, arguments[2], measure_sequence);
  if (!scan.trip_count) fail(evaluator, "give `xs` to loop over, or a `length`");
  const Loop *outer = evaluator->loop;
  if (outer && outer->depth + 1 == MAX_SCAN_DEPTH)
    fail(evaluator, "the nesting of scans is past the limit of %d", MAX_SCAN_DEPTH);
  Loop loop = {outer, .trip_count = scan.trip_count,
               .reversed = to_bool(evaluator, arguments[4], "`reverse`")};
  if (!is_none(arguments[5]))
    loop.recomputation =
        to_bool(evaluator, arguments[5], "`recompute`") ? RECOMPUTE_ALWAYS : RECOMPUTE_NEVER;
  scan.loop = graph_loop_like(scan.graph, loop);

  Value carry = map_leaves(&scan, arguments[1], open_carry);
  evaluator->loop = scan.loop;
  Value result = call_with_two(evaluator, arguments[0], carry, map_leaves(&scan, xs, current_item));
  evaluator->loop = outer;
  if (result.kind != VALUE_LIST || result.count != 2)
    fail(evaluator,
         "f(carry, x) must give the list [next carry, output], but gave %s\n"
         "help: the output may be none",
         describe(evaluator, result));
  if (!collect_next(&scan, carry, result.items[0])) start_again(evaluator);

  scan.node = graph_scan(scan.graph, scan.loop, scan.carries.count, scan.carries.items,
                         scan.first.items, scan.next.items);
  close_index_checks(evaluator, scan.node);
  Value last = map_leaves(&scan, carry, final_carry);
  return list_of(evaluator, (Value[]){last, map_leaves(&scan, result.items[1], stack_output)}, 2);
}

// Follows an index back to the column of the data that it came from. The runtime then checks the
// column's range, and a target that is used as an index is known to be one.
#include "compiler/evaluate/operators.h"
#include "ir/interpreter/interpreter.h"

#include <math.h>

enum { MAX_TRACED_ELEMENTS = 1 << 20, MAX_TRACED_NODES = 64 };

static bool only_moves_elements(const Node *node) {
  return node->op == OP_RESHAPE || node->op == OP_STOP_GRADIENT ||
         (node->op == OP_CAST && node->type != TYPE_BOOL) ||
         (node->op == OP_VIEW && view_is_inside(node->view, node->shape, node->operands[0]->shape));
}

// `label - 1` is still an index, though with other limits than the label's.
static bool shifts_elements(const Node *node) {
  return (node->op == OP_ADD || node->op == OP_SUBTRACT) && node->operands[1]->op == OP_CONSTANT;
}

// The same moves, made on each element's position instead of its value.
static const Node *moved_positions(Graph *graph, const Node *node) {
  if (node->op == OP_INPUT) return graph_iota(graph, node->shape);
  const Node *positions = moved_positions(graph, node->operands[0]);
  return op_is_elementwise(node->op) ? positions : graph_rebuild(graph, node, &positions);
}

static bool bound_elements(Evaluator *evaluator, const Node *indices, const Node *input,
                           ElementUse bounds) {
  int64_t size = shape_size(input->shape);
  int64_t count = shape_size(indices->shape);
  if (size > MAX_TRACED_ELEMENTS || count > MAX_TRACED_ELEMENTS) return false;
  ColumnUse *use = &evaluator->column_uses.items[input->index];
  if (!use->elements) use->elements = spend_memory(evaluator, size, sizeof(ElementUse));
  spend(evaluator, size + 4 * count);

  const Node *positions = moved_positions(evaluator->graph, indices);
  double *elements = NULL;
  interpret(evaluator->arena, evaluator->graph, &(LeafValues){.rows = 1}, &positions, 1, &elements);
  for (int64_t i = 0; i < count; i++) {
    ElementUse *own = &use->elements[(int64_t)elements[i]];
    if (!own->is_index) *own = bounds;
    own->is_shifted |= bounds.is_shifted;
    if (bounds.low > own->low) own->low = bounds.low;
    if (bounds.end < own->end) own->end = bounds.end;
  }
  return true;
}

// A column has one limit, so it gets one once every element has its own, as when a model reads
// tokens[:-1] and predicts tokens[1:]. 0 until then.
static int64_t widest_limit(const ElementUse *elements, int64_t count) {
  int64_t widest = 0;
  for (int64_t i = 0; i < count; i++) {
    if (!elements[i].is_index || elements[i].is_shifted) return 0;
    if (elements[i].end > widest) widest = elements[i].end;
  }
  return widest;
}

// Runs of elements with the same bounds, unless the column's limit says as much.
static void list_ranges(Arena *arena, Column *column, const ElementUse *elements) {
  column->ranges.count = 0;
  for (int64_t i = 0; i < shape_size(column->node->shape); i++) {
    ElementUse element = elements[i];
    if (!element.is_index ||
        (column->index_limit && element.low <= 0 && element.end >= column->index_limit))
      continue;
    TfccIndexRange *last =
        column->ranges.count ? &column->ranges.items[column->ranges.count - 1] : NULL;
    if (last && last->first + last->count == i && last->low == element.low &&
        last->end == element.end)
      last->count++;
    else
      PUSH(arena, column->ranges, (TfccIndexRange){i, 1, element.low, element.end});
  }
}

bool mark_as_index(Evaluator *evaluator, const Node *indices, int64_t *low, int64_t limit) {
  const Node *source = indices;
  double shift = 0;
  bool is_viewed = false;
  for (int i = 0; i < MAX_TRACED_NODES && (only_moves_elements(source) || shifts_elements(source));
       i++) {
    if (shifts_elements(source))
      shift += (source->op == OP_ADD ? 1 : -1) * source->operands[1]->number;
    is_viewed |= source->op == OP_VIEW;
    source = source->operands[0];
  }
  if (source->op != OP_INPUT) return false;

  const ColumnUse *use = &evaluator->column_uses.items[source->index];
  if (use->is_open) {
    learn(evaluator, LESSON_TARGET_IS_INDEX, use->output, 0);
    start_again(evaluator);
  }
  if (limit == 0 || shift != floor(shift) || fabs(shift) > INT32_MAX) return false;
  Column *column = &evaluator->model->module.columns.items[source->index];
  bool is_plain = !is_viewed && shift == 0;
  // A row passes through all places of a window, so these cannot have bounds of their own.
  if (!is_plain && column->field.window != WINDOW_OWN) return false;
  if (!is_plain) {
    ElementUse bounds = {true, shift != 0, *low - (int64_t)shift, limit - (int64_t)shift};
    if (!bound_elements(evaluator, indices, source, bounds)) return false;
    limit = widest_limit(use->elements, shape_size(source->shape));
  }
  if (limit && (!column->index_limit || limit < column->index_limit)) column->index_limit = limit;
  if (!is_plain) list_ranges(evaluator->arena, column, use->elements);
  if (limit && *low < 0) *low = 0;
  return true;
}

void mark_as_probability(Evaluator *evaluator, const Node *x) {
  while (only_moves_elements(x) && x->op != OP_VIEW) x = x->operands[0];
  if (x->op != OP_INPUT) return;
  Column *column = &evaluator->model->module.columns.items[x->index];
  column->is_probability |= column->is_target;
}

const bool *columns_behind(Evaluator *evaluator, const Node *const *values, int count) {
  bool *is_read = spend_memory(evaluator, evaluator->model->module.columns.count + 1, sizeof(bool));
  NodeList order = graph_order(evaluator->graph, values, count);
  spend(evaluator, order.count);
  for (int i = 0; i < order.count; i++)
    if (order.items[i]->op == OP_INPUT) is_read[order.items[i]->index] = true;
  return is_read;
}

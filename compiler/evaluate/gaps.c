#include "compiler/evaluate/gaps.h"

#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/operators.h"

enum { MAX_LINEAR_NODES = 64 };

bool column_allows_nan(const Evaluator *evaluator, const char *name) {
  return has_learnt(evaluator, LESSON_HAS_GAPS, lesson_subject(name), evaluator->model_number);
}

// A loss that tests its output says nothing of the inputs.
void note_gap_test(Evaluator *evaluator, const Node *x) {
  const bool *is_read = columns_behind(evaluator, &x, 1);
  for (int i = 0; i < evaluator->model->module.columns.count; i++) {
    const Column *column = &evaluator->model->module.columns.items[i];
    if (!is_read[i] || column->node->type != TYPE_F32) continue;
    if (evaluator->purpose == FOR_METRIC)
      evaluator->metric_tests_gaps |= column->is_target;
    else if (!column->field.allows_nan && (column->is_target || evaluator->purpose == FOR_MODEL))
      learn(evaluator, LESSON_HAS_GAPS, lesson_subject(column->name), evaluator->model_number);
  }
}

static bool may_have_gaps(Evaluator *evaluator, const Node *x) {
  const Module *module = &evaluator->model->module;
  const bool *is_read = NULL;
  for (int i = 0; i < module->columns.count; i++) {
    if (!module->columns.items[i].field.allows_nan) continue;
    if (!is_read) is_read = columns_behind(evaluator, &x, 1);
    if (is_read[i]) return true;
  }
  return false;
}

// The operand of which the node is only sums, moves or a multiple, or -1.
static int linear_operand(const Node *node) {
  if (node->op == OP_MULTIPLY && node->operands[0]->op == OP_CONSTANT) return 1;
  bool is_linear =
      node->op == OP_RESHAPE || (node->op == OP_REDUCE && node->reduce.kind == REDUCE_SUM) ||
      ((node->op == OP_MULTIPLY || node->op == OP_DIVIDE) && node->operands[1]->op == OP_CONSTANT);
  return is_linear ? 0 : -1;
}

static const Node *with_terms(Graph *graph, const Node *x, const Node *terms, const Node *others) {
  if (x == terms) return others;
  const Node *operands[] = {x->operands[0], x->operands[x->operand_count - 1]};
  int index = linear_operand(x) == 1;
  operands[index] = with_terms(graph, operands[index], terms, others);
  return graph_rebuild(graph, x, operands);
}

// Terms follow the target element by element, or have one for each of its last axis's lines, or a
// line for each of several thresholds. Any others need the whole target.
static const Node *has_target(Graph *graph, const Node *target, const Shape *terms) {
  const Node *known = graph_binary(graph, OP_EQUAL, target, target);
  int64_t size = shape_size(target->shape);
  if (shape_size(terms) == size) return graph_reshape(graph, known, terms);
  if (terms->rank && terms->extents[terms->rank - 1] == size)
    return graph_reshape(graph, known, &(Shape){.rank = 1, .extents = {size}});
  const Node *gaps = graph_cast(graph, graph_unary(graph, OP_NOT, known), TYPE_F32);
  int last = target->shape->rank - 1;
  bool is_by_line = last >= 0 && shape_size(terms) * target->shape->extents[last] == size;
  gaps = is_by_line ? graph_reshape(graph, graph_reduce(graph, gaps, REDUCE_SUM, 1U << last), terms)
                    : sum_of_elements(graph, gaps);
  return graph_binary(graph, OP_EQUAL, gaps, graph_scalar(graph, TYPE_F32, 0));
}

PresentPart present_part(Evaluator *evaluator, const Node *x) {
  Graph *graph = evaluator->graph;
  const Node *target = evaluator->purpose == FOR_METRIC ? evaluator->compared[0] : NULL;
  bool is_open = target ? !evaluator->metric_tests_gaps && may_have_gaps(evaluator, target)
                        : may_have_gaps(evaluator, x);
  if (!is_open || !x->batched) return (PresentPart){x, NULL};
  const Node *terms = x;
  for (int i = 0; i < MAX_LINEAR_NODES && linear_operand(terms) >= 0; i++)
    terms = terms->operands[linear_operand(terms)];
  const Node *is_present = target ? has_target(graph, target, terms->shape)
                                  : graph_binary(graph, OP_EQUAL, terms, terms);
  const Node *ones = graph_constant(graph, TYPE_F32, terms->shape, 1);
  const Node *zero = graph_scalar(graph, TYPE_F32, 0);
  return (PresentPart){
      with_terms(graph, x, terms, graph_select(graph, is_present, terms, zero)),
      graph_binary(graph, OP_DIVIDE,
                   with_terms(graph, x, terms, graph_select(graph, is_present, ones, zero)),
                   with_terms(graph, x, terms, ones))};
}

const Node *mean_of_present(Graph *graph, const Node *sum, const Node *share,
                            const Node *otherwise) {
  const Node *has_any = graph_binary(graph, OP_LESS, graph_scalar(graph, TYPE_F32, 0), share);
  return graph_select(graph, has_any, graph_binary(graph, OP_DIVIDE, sum, share), otherwise);
}

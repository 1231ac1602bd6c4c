// Einstein summation and `@`, as in NumPy.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/operators.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

// A subscript is a letter, or for the axes under `...` their distance from the last of them.
enum { SUBSCRIPTS = 128 };

typedef struct {
  int rank;
  int subscripts[MAX_RANK];
  const Node *node;
} EinsumTerm;

typedef struct {
  Evaluator *evaluator;
  const char *equation, *next;
  int64_t extents[SUBSCRIPTS];
  int uses[SUBSCRIPTS];
  const Node *first_user[SUBSCRIPTS];
  int8_t labels[SUBSCRIPTS];
  int label_count, dots; // the most axes under any `...`
} Subscripts;

static _Noreturn void malformed(const Subscripts *einsum, const char *reason) {
  fail(einsum->evaluator, "the subscripts \"%s\" %s", einsum->equation, reason);
}

static int find(const EinsumTerm *term, int subscript) {
  for (int axis = 0; axis < term->rank; axis++)
    if (term->subscripts[axis] == subscript) return axis;
  return NO_AXIS;
}

static void add_subscript(const Subscripts *einsum, EinsumTerm *term, int subscript) {
  if (term->rank == MAX_RANK) malformed(einsum, "have too many axes");
  term->subscripts[term->rank++] = subscript;
}

// Reads up to the next `,` or `->`. The result has no node.
static EinsumTerm read_term(Subscripts *einsum, const Node *node) {
  const char *end = einsum->next + strcspn(einsum->next, ",-");
  int letters = 0;
  for (const char *c = einsum->next; c < end; c++) letters += isalpha((unsigned char)*c) != 0;
  int dots = node ? node->shape->rank - letters : einsum->dots;
  EinsumTerm term = {.node = node};
  for (bool has_dots = false; einsum->next < end; einsum->next++) {
    if (isalpha((unsigned char)*einsum->next)) {
      add_subscript(einsum, &term, *einsum->next);
    } else if (!has_dots && strncmp(einsum->next, "...", 3) == 0) {
      for (int distance = dots - 1; distance >= 0; distance--)
        add_subscript(einsum, &term, distance);
      if (dots > einsum->dots) einsum->dots = dots;
      has_dots = true;
      einsum->next += 2;
    } else if (*einsum->next != ' ') {
      malformed(einsum, "may hold only letters, `...`, `,` and `->`");
    }
  }
  if (node && term.rank != node->shape->rank)
    fail(einsum->evaluator,
         "the subscripts \"%s\" give %d axes to a tensor of the shape %s\n"
         "help: Keras counts the batch as axis 0 and this language does not",
         einsum->equation, term.rank, shape_text(einsum->evaluator->arena, node->shape));
  return term;
}

static void note_extents(Subscripts *einsum, const EinsumTerm *term) {
  for (int axis = 0; axis < term->rank; axis++) {
    int subscript = term->subscripts[axis];
    int64_t extent = term->node->shape->extents[axis];
    int64_t known = einsum->extents[subscript];
    if (einsum->uses[subscript]++ == 0) {
      if (einsum->label_count == MAX_RANK) malformed(einsum, "have too many axes");
      einsum->labels[subscript] = (int8_t)einsum->label_count++;
    }
    if (known > 1 && extent > 1 && known != extent)
      fail(einsum->evaluator,
           "the shapes %s and %s do not fit in \"%s\": one axis is %" PRId64 " and %" PRId64,
           shape_text(einsum->evaluator->arena, einsum->first_user[subscript]->shape),
           shape_text(einsum->evaluator->arena, term->node->shape), einsum->equation, known,
           extent);
    if (extent <= known) continue;
    einsum->extents[subscript] = extent;
    einsum->first_user[subscript] = term->node;
  }
}

static EinsumTerm read_result(Subscripts *einsum) {
  EinsumTerm result = {0};
  if (*einsum->next == '\0') {
    for (int distance = einsum->dots - 1; distance >= 0; distance--)
      add_subscript(einsum, &result, distance);
    for (int letter = 'A'; letter <= 'z'; letter++)
      if (einsum->uses[letter] == 1) add_subscript(einsum, &result, letter);
    return result;
  }
  if (strncmp(einsum->next, "->", 2) != 0) malformed(einsum, "are for more operands than given");
  einsum->next += 2;
  result = read_term(einsum, NULL);
  if (*einsum->next) malformed(einsum, "have more than one result");
  for (int axis = 0; axis < result.rank; axis++)
    if (!einsum->uses[result.subscripts[axis]] || find(&result, result.subscripts[axis]) != axis)
      malformed(einsum, "give the result a letter twice, or one that no operand has");
  return result;
}

static Shape term_shape(const Subscripts *einsum, const EinsumTerm *term) {
  Shape shape = {0};
  for (int axis = 0; axis < term->rank; axis++)
    shape_append(&shape, einsum->extents[term->subscripts[axis]]);
  return shape;
}

// A repeated subscript walks along a diagonal: every (n + 1)th element of the two axes merged.
static EinsumTerm take_diagonal(Graph *graph, const EinsumTerm *term, int first, int second) {
  int order[MAX_RANK] = {first, second};
  EinsumTerm diagonal = {1, {term->subscripts[first]}, NULL};
  int64_t extent = term->node->shape->extents[first];
  Shape merged = {1, {extent * extent}};
  for (int axis = 0; axis < term->rank; axis++) {
    if (axis == first || axis == second) continue;
    order[diagonal.rank + 1] = axis;
    diagonal.subscripts[diagonal.rank++] = term->subscripts[axis];
    shape_append(&merged, term->node->shape->extents[axis]);
  }
  const Node *elements = graph_reshape(graph, graph_transpose(graph, term->node, order), &merged);
  diagonal.node = graph_slice(graph, elements, 0, 0, extent, extent + 1, 0);
  return diagonal;
}

// Drops the axes that broadcast, and leaves each subscript once.
static EinsumTerm simplify_term(const Subscripts *einsum, const EinsumTerm *term) {
  EinsumTerm simple = {.node = graph_squeeze(einsum->evaluator->graph, term->node)};
  for (int axis = 0; axis < term->rank; axis++)
    if (term->node->shape->extents[axis] > 1)
      simple.subscripts[simple.rank++] = term->subscripts[axis];
  for (int axis = 0; axis < simple.rank; axis++) {
    int first = find(&simple, simple.subscripts[axis]);
    if (first == axis) continue;
    simple = take_diagonal(einsum->evaluator->graph, &simple, first, axis);
    axis = 0;
  }
  return simple;
}

static const Node *spread(const Subscripts *einsum, const EinsumTerm *term,
                          const EinsumTerm *over) {
  View view = view_identity(over->rank);
  for (int axis = 0; axis < over->rank; axis++)
    view.source_axis[axis] = find(term, over->subscripts[axis]);
  Shape shape = term_shape(einsum, over);
  check_shape(einsum->evaluator, &shape);
  return graph_view(einsum->evaluator->graph, term->node, &shape, &view);
}

// Contractions are of floats, so integers are multiplied out and summed.
static const Node *multiply_integers(const Subscripts *einsum, const EinsumTerm pair[2],
                                     const EinsumTerm *result) {
  EinsumTerm all = *result;
  AxisSet summed = 0;
  for (int side = 0; side < 2; side++) {
    for (int axis = 0; axis < pair[side].rank; axis++) {
      if (find(&all, pair[side].subscripts[axis]) != NO_AXIS) continue;
      summed |= 1U << all.rank;
      add_subscript(einsum, &all, pair[side].subscripts[axis]);
    }
  }
  Graph *graph = einsum->evaluator->graph;
  const Node *left = spread(einsum, &pair[0], &all);
  const Node *products = graph_binary(graph, OP_MULTIPLY, left, spread(einsum, &pair[1], &all));
  return graph_reduce(graph, products, REDUCE_SUM, summed);
}

static const Node *multiply(const Subscripts *einsum, const EinsumTerm pair[2],
                            const EinsumTerm *result) {
  Shape shape = term_shape(einsum, result);
  check_shape(einsum->evaluator, &shape);
  if (pair[0].node->type != TYPE_F32) return multiply_integers(einsum, pair, result);
  Labels labels = {0};
  for (int side = 0; side < 2; side++)
    for (int axis = 0; axis < pair[side].rank; axis++)
      labels.operand[side][axis] = einsum->labels[pair[side].subscripts[axis]];
  for (int axis = 0; axis < result->rank; axis++)
    labels.result[axis] = einsum->labels[result->subscripts[axis]];
  return graph_contract(einsum->evaluator->graph, pair[0].node, pair[1].node, result->rank,
                        &labels);
}

// The pair's subscripts that later terms need, with those of the result, the last term, in order.
static EinsumTerm still_needed(const Subscripts *einsum, const EinsumTerm pair[2],
                               const EinsumTerm *later, int count) {
  EinsumTerm needed = {0};
  for (int i = count - 1; i >= 0; i--) {
    for (int axis = 0; axis < later[i].rank; axis++) {
      int subscript = later[i].subscripts[axis];
      if (find(&needed, subscript) == NO_AXIS &&
          (find(&pair[0], subscript) != NO_AXIS || find(&pair[1], subscript) != NO_AXIS))
        add_subscript(einsum, &needed, subscript);
    }
  }
  return needed;
}

const Node *apply_einsum(Evaluator *evaluator, const char *subscripts, const Node *const *operands,
                         int count) {
  Subscripts einsum = {evaluator, subscripts, subscripts, .dots = 0};
  EinsumTerm *terms = spend_memory(evaluator, count + 1, sizeof(EinsumTerm));
  for (int i = 0; i < count; i++) {
    if (i && *einsum.next++ != ',') malformed(&einsum, "are for fewer operands than given");
    terms[i] = read_term(&einsum, operands[i]);
    note_extents(&einsum, &terms[i]);
  }
  terms[count] = read_result(&einsum);
  Shape shape = {0};
  for (int axis = 0; axis < terms[count].rank; axis++)
    grow_shape(evaluator, &shape, einsum.extents[terms[count].subscripts[axis]]);

  EinsumTerm product = simplify_term(&einsum, &terms[0]);
  for (int i = count > 1; i < count; i++) {
    EinsumTerm one = {.node = graph_scalar(evaluator->graph, product.node->type, 1)};
    EinsumTerm pair[] = {product, i ? simplify_term(&einsum, &terms[i]) : one};
    product = still_needed(&einsum, pair, terms + i + 1, count - i);
    product.node = multiply(&einsum, pair, &product);
  }
  return graph_reshape(evaluator->graph, product.node, &shape);
}

const Node *apply_matmul(Evaluator *evaluator, const Node *a, const Node *b) {
  int left = a->shape->rank;
  int right = b->shape->rank;
  if (!left || !right ||
      a->shape->extents[left - 1] != b->shape->extents[right == 1 ? 0 : right - 2])
    fail(evaluator,
         "the shapes %s and %s do not fit in `@`\n"
         "help: the last axis of the first must be as long as the rows of the second are many",
         shape_text(evaluator->arena, a->shape), shape_text(evaluator->arena, b->shape));
  static const char *const equations[2][2] = {{"j,j->", "j,...jk->...k"},
                                              {"...ij,j->...i", "...ij,...jk->...ik"}};
  return apply_einsum(evaluator, equations[left > 1][right > 1], (const Node *[]){a, b}, 2);
}

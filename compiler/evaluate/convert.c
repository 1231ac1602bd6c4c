#include "compiler/evaluate/convert.h"

#include "ir/interpreter/interpreter.h"

#include <inttypes.h>
#include <math.h>

static const int64_t max_elements = (int64_t)1 << 40;

// ---- Values known at compile time ----

// How many elements it takes to compute the node, or infinity if it has to wait for run time.
static double work_to_know(Evaluator *evaluator, const Node *node) {
  if (node->batched || node->inside) return INFINITY;
  NodeList order = graph_order(evaluator->graph, &node, 1);
  spend(evaluator, 8 * (int64_t)order.count);
  double work = 0;
  for (int i = 0; i < order.count; i++) {
    const Node *part = order.items[i];
    if (part->op == OP_VARIABLE || part->op == OP_SETTING || part->op == OP_RANDOM ||
        part->op == OP_INPUT)
      return INFINITY;
    double elements = (double)shape_size(part->shape);
    if (part->op == OP_CONTRACT) elements *= (double)shape_size(part->operands[0]->shape);
    for (const Loop *loop = part->inside; loop; loop = loop->parent)
      elements *= (double)loop->trip_count;
    work += elements;
  }
  return work;
}

static Value element_value(Type type, double element) {
  if (type == TYPE_F32) return float_value(element);
  return type == TYPE_BOOL ? bool_value(element != 0) : integer_value((int64_t)element);
}

Value known_value(Evaluator *evaluator, Value value) {
  if (value.kind != VALUE_TENSOR || value.node->shape->rank > 1) return value;
  const Node *node = value.node;
  if (node->op == OP_CONSTANT && node->shape->rank == 0)
    return element_value(node->type, node->number);
  double work = work_to_know(evaluator, node);
  if (work > MAX_LIST_LENGTH) return value;
  spend(evaluator, 2 * (int64_t)work);
  double *elements = NULL;
  interpret(evaluator->arena, evaluator->graph, &(LeafValues){.rows = 1}, &node, 1, &elements);
  if (node->shape->rank == 0) return element_value(node->type, elements[0]);
  Value list = list_create(evaluator, node->shape->extents[0]);
  for (int i = 0; i < list.count; i++) list.items[i] = element_value(node->type, elements[i]);
  return list;
}

static const char *run_time_help(const Node *node) {
  if (node->type == TYPE_BOOL) return "\nhelp: choose between tensors with `where(cond, a, b)`";
  if (!node->batched && node->shape->rank == 0)
    return "\nhelp: an option is known only at run time; make it a `const`, and set it with -D";
  return "";
}

static Value to_kind(Evaluator *evaluator, Value value, ValueKind kind, const char *what,
                     const char *wanted) {
  value = known_value(evaluator, value);
  if (value.kind == kind) return value;
  if (value.kind == VALUE_TENSOR)
    fail(evaluator, "%s must be %s known at compile time, but is %s%s", what, wanted,
         describe(evaluator, value), run_time_help(value.node));
  fail(evaluator, "%s must be %s, but is %s%s", what, wanted, describe(evaluator, value),
       kind == VALUE_INTEGER && value.kind == VALUE_FLOAT
           ? "\nhelp: `/` gives a float; `//` and `int(x)` give integers"
           : "");
}

bool to_bool(Evaluator *evaluator, Value value, const char *what) {
  return to_kind(evaluator, value, VALUE_BOOL, what, "true or false").integer;
}

int64_t to_integer(Evaluator *evaluator, Value value, const char *what) {
  return to_kind(evaluator, value, VALUE_INTEGER, what, "an integer").integer;
}

double to_number(Evaluator *evaluator, Value value, const char *what) {
  value = known_value(evaluator, value);
  if (value.kind == VALUE_INTEGER) return (double)value.integer;
  return to_kind(evaluator, value, VALUE_FLOAT, what, "a number").number;
}

const char *to_string(Evaluator *evaluator, Value value, const char *what) {
  return to_kind(evaluator, value, VALUE_STRING, what, "a string").string;
}

Value to_list(Evaluator *evaluator, Value value, const char *what) {
  return to_kind(evaluator, value, VALUE_LIST, what, "a list");
}

Value to_integers(Evaluator *evaluator, Value value, const char *what) {
  value = known_value(evaluator, value);
  if (value.kind != VALUE_LIST) value = list_of(evaluator, &value, 1);
  Value list = list_create(evaluator, value.count);
  for (int i = 0; i < list.count; i++)
    list.items[i] = integer_value(to_integer(evaluator, value.items[i], what));
  return list;
}

int to_axis(Evaluator *evaluator, Value value, const Node *x, int added) {
  int64_t axis = to_integer(evaluator, value, "an axis");
  int rank = x->shape->rank + added;
  if (axis < -rank || axis >= rank)
    fail(evaluator,
         "axis %" PRId64 " is out of range for %s\n"
         "help: Keras counts the batch as axis 0 and this language does not, so subtract 1",
         axis, describe(evaluator, tensor_value(x)));
  return (int)(axis < 0 ? axis + rank : axis);
}

// ---- Shapes ----

void check_shape(Evaluator *evaluator, const Shape *shape) {
  double elements = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t extent = shape->extents[axis];
    if (extent < 1)
      fail(evaluator, "the shape %s has no elements\nhelp: every axis length must be at least 1",
           shape_text(evaluator->arena, shape));
    if (extent > INT32_MAX)
      fail(evaluator, "an axis length of %" PRId64 " is past the limit of 2^31 - 1", extent);
    elements *= (double)extent;
  }
  if (elements > (double)max_elements)
    fail(evaluator, "the elements of a tensor %s are past the limit of 2^40",
         shape_text(evaluator->arena, shape));
}

void grow_shape(Evaluator *evaluator, Shape *shape, int64_t extent) {
  if (shape->rank >= MAX_USER_RANK)
    fail(evaluator, "a tensor's rank is past the limit of %d", MAX_USER_RANK);
  shape_append(shape, 1);
  shape->extents[shape->rank - 1] = extent;
}

Shape to_shape(Evaluator *evaluator, Value value) {
  Value extents = to_integers(evaluator, value, "an axis length");
  Shape shape = {0};
  for (int i = 0; i < extents.count; i++) grow_shape(evaluator, &shape, extents.items[i].integer);
  check_shape(evaluator, &shape);
  return shape;
}

Shape broadcast_shapes(Evaluator *evaluator, const Shape *a, const Shape *b, const char *what) {
  Shape shape;
  if (!shape_broadcast(a, b, &shape))
    fail(evaluator,
         "the shapes %s and %s do not fit in `%s`\n"
         "help: counted from the last, axes must have equal lengths, or length 1",
         shape_text(evaluator->arena, a), shape_text(evaluator->arena, b), what);
  check_shape(evaluator, &shape);
  return shape;
}

// ---- Tensors ----

Type common_type(Type a, Type b) {
  if (a == TYPE_F32 || b == TYPE_F32) return TYPE_F32;
  return a == TYPE_BOOL && b == TYPE_BOOL ? TYPE_BOOL : TYPE_I32;
}

Type value_type(Evaluator *evaluator, Value value) {
  spend(evaluator, 1);
  switch (value.kind) {
  case VALUE_BOOL: return TYPE_BOOL;
  case VALUE_INTEGER: return TYPE_I32;
  case VALUE_FLOAT: return TYPE_F32;
  case VALUE_TENSOR: return value.node->type;
  case VALUE_LIST: {
    Type type = TYPE_BOOL;
    for (int i = 0; i < value.count; i++)
      type = common_type(type, value_type(evaluator, value.items[i]));
    return type;
  }
  case VALUE_FUNCTION:
    fail(evaluator,
         "expected a tensor, but got the function `%s`\n"
         "help: a call without its first argument only gives a function: write `%s(x, ...)`",
         value.function->declaration->name, value.function->declaration->name);
  case VALUE_NONE:
    fail(evaluator, "expected a tensor, but got none\n"
                    "help: a block gives none unless it ends with an expression");
  default: fail(evaluator, "expected a tensor, but got %s", describe(evaluator, value));
  }
}

static double element_of(Evaluator *evaluator, Value value, Type type) {
  double number = number_of(value);
  if (type == TYPE_I32 && value.kind == VALUE_INTEGER && (number < INT32_MIN || number > INT32_MAX))
    fail(evaluator, "%" PRId64 " does not fit in an i32\nhelp: write it as a float", value.integer);
  return op_evaluate(OP_CAST, type, &number);
}

static const Node *stack_list(Evaluator *evaluator, Value list, Type type) {
  if (list.count == 0) fail(evaluator, "an empty list cannot become a tensor");
  Shape shape = {1, {list.count}};
  bool all_numbers = true;
  for (int i = 0; i < list.count; i++) all_numbers &= is_number(list.items[i]);
  if (all_numbers) {
    double *elements = spend_memory(evaluator, list.count, sizeof(double));
    for (int i = 0; i < list.count; i++) elements[i] = element_of(evaluator, list.items[i], type);
    return graph_literal(evaluator->graph, type, &shape, elements);
  }

  const Node **parts = spend_memory(evaluator, list.count, sizeof *parts);
  bool all_known = true;
  for (int i = 0; i < list.count; i++) {
    parts[i] = to_type(evaluator, list.items[i], type);
    all_known &= parts[i]->op == OP_LITERAL || parts[i]->op == OP_CONSTANT;
    if (parts[i]->shape != parts[0]->shape)
      fail(evaluator, "a list of the shapes %s and %s cannot become one tensor",
           shape_text(evaluator->arena, parts[0]->shape),
           shape_text(evaluator->arena, parts[i]->shape));
  }
  for (int axis = 0; axis < parts[0]->shape->rank; axis++)
    grow_shape(evaluator, &shape, parts[0]->shape->extents[axis]);
  check_shape(evaluator, &shape);

  int64_t each = shape_size(parts[0]->shape);
  if (all_known && shape_size(&shape) <= MAX_LIST_LENGTH) {
    double *elements = spend_memory(evaluator, shape_size(&shape), sizeof(double));
    for (int64_t element = 0; element < shape_size(&shape); element++) {
      const Node *part = parts[element / each];
      elements[element] = part->op == OP_CONSTANT ? part->number : part->numbers[element % each];
    }
    return graph_literal(evaluator->graph, type, &shape, elements);
  }
  shape.extents[0] = 1;
  for (int i = 0; i < list.count; i++) parts[i] = graph_reshape(evaluator->graph, parts[i], &shape);
  return graph_concat(evaluator->graph, parts, list.count, 0);
}

const Node *to_type(Evaluator *evaluator, Value value, Type type) {
  if (value.kind == VALUE_LIST) return stack_list(evaluator, value, type);
  value_type(evaluator, value); // refuses what is no tensor
  if (value.kind == VALUE_TENSOR) return graph_cast(evaluator->graph, value.node, type);
  return graph_scalar(evaluator->graph, type, element_of(evaluator, value, type));
}

const Node *to_tensor(Evaluator *evaluator, Value value) {
  return to_type(evaluator, value, value_type(evaluator, value));
}

const Node *sum_of_elements(Graph *graph, const Node *x) {
  return graph_reduce(graph, x, REDUCE_SUM, (AxisSet)(((uint64_t)1 << x->shape->rank) - 1));
}

const Node *mean_of_elements(Graph *graph, const Node *x) {
  const Node *count = graph_scalar(graph, TYPE_F32, (double)shape_size(x->shape));
  return graph_binary(graph, OP_DIVIDE, sum_of_elements(graph, x), count);
}

// Steps that compute: element by element, along axes, and products.
#include "compiler/interop/onnx/tensor/tensor.h"

#include "ir/support/invariant.h"

// ---- Element by element ----

static Shape common_shape(Translator *t, const Tensor *const *operands, int count) {
  Shape shape = {0};
  for (int i = 0; i < count; i++) {
    Shape own = tensor_file_shape(t, operands[i]);
    if (!shape_broadcast(&shape, &own, &shape))
      step_refuse(t, "the shapes %s and %s do not broadcast", shape_text(t->arena, &shape),
                  shape_text(t->arena, &own));
  }
  shape_check(t, &shape);
  return shape;
}

// Axes along which all operands are broadcast stay so, and are computed once.
const Tensor *constant_map(Translator *t, ElementFunction *function, NumberType type,
                           const Tensor *const *operands, int count) {
  Shape shape = common_shape(t, operands, count), distinct = shape;
  const Tensor *spread[MOST_ELEMENT_OPERANDS];
  for (int i = 0; i < count; i++) spread[i] = tensor_expand(t, operands[i], shape);
  AxisRange ranges[MAX_RANK] = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    bool varies = shape.extents[axis] == 0;
    for (int i = 0; i < count; i++) varies |= spread[i]->known->strides[axis] != 0;
    if (!varies) ranges[axis] = (AxisRange){0, distinct.extents[axis] = 1, 1};
  }
  const double *values[MOST_ELEMENT_OPERANDS];
  for (int i = 0; i < count; i++)
    values[i] = constant_values(t, tensor_slice(t, spread[i], ranges));
  double *elements = constant_elements(t, &distinct);
  for (int64_t element = 0, size = shape_size(&distinct); element < size; element++) {
    double arguments[MOST_ELEMENT_OPERANDS];
    for (int i = 0; i < count; i++) arguments[i] = values[i][element];
    elements[element] = function(arguments);
  }
  return tensor_expand(t, constant_of(t, type, &distinct, elements), shape);
}

// The order of the largest run-time operand. Among equals one that has been rearranged wins, since
// a convolution did that, and the next will want it again.
static Axes leading_order(const Tensor *const *operands, int count) {
  Axes order = {0};
  int64_t best = 0;
  for (int i = 0; i < count; i++) {
    const Axes *own = &operands[i]->order;
    int64_t score = 2;
    bool is_rearranged = false;
    for (int k = 0; k < own->count; k++) {
      score *= operands[i]->shape.extents[own->items[k]];
      is_rearranged |= k > 0 && own->items[k] < own->items[k - 1];
    }
    if (score + is_rearranged <= best) continue;
    best = score + is_rearranged;
    order = *own;
  }
  return order;
}

static const Recipe *recipe_of(Translator *t, const char *pattern, const Tensor *const *operands,
                               int count) {
  enum { MOST_DEPTH = 4 };
  Recipe recipe = {pattern, .count = count};
  for (int i = 0; i < count; i++) {
    const Recipe *inner = (recipe.operands[i] = operands[i])->recipe;
    if (inner && inner->depth >= recipe.depth) recipe.depth = inner->depth + 1;
  }
  return recipe.depth < MOST_DEPTH ? arena_copy(t->arena, &recipe, sizeof recipe) : NULL;
}

const Tensor *tensor_map(Translator *t, const char *pattern, ElementFunction *function,
                         NumberType type, const Tensor *const *operands, int count) {
  INVARIANT(count > 0 && count <= MOST_ELEMENT_OPERANDS);
  bool folds = function;
  for (int i = 0; i < count; i++) folds &= operands[i]->known && !tensor_is_learned(operands[i]);
  if (folds) return constant_map(t, function, type, operands, count);

  Shape shape = common_shape(t, operands, count);
  const Tensor *ranked[MOST_ELEMENT_OPERANDS];
  for (int i = 0; i < count; i++) ranked[i] = tensor_with_rank(t, operands[i], shape.rank);
  BatchPlace batch = tensors_share_batch(t, ranked, count);
  if (batch.stride) shape.extents[batch.axis] /= t->batch;
  AxisSet varying = 0;
  for (int i = 0; i < count; i++) {
    Axes own = tensor_order(ranked[i]);
    varying |= axes_as_set(&own) & ~shape_unit_axes(&ranked[i]->shape);
  }
  Axes order = leading_order(ranked, count);
  order = axes_with(axes_without(order, ~varying & ~shape_unit_axes(&shape)), varying);
  const Term *terms[MOST_ELEMENT_OPERANDS];
  for (int i = 0; i < count; i++) terms[i] = tensor_aligned(t, ranked[i], &order);
  const Term *term = script_add(&t->script, (Term){.pattern = pattern,
                                                   .operands = terms,
                                                   .operand_count = count,
                                                   .is_f32 = type == NUMBER_F32,
                                                   .fold = function});
  Tensor *y = tensor_like(t, &(Tensor){.type = type, .batch = batch}, &shape, term, order);
  if (!batch.stride) y->recipe = recipe_of(t, pattern, ranked, count);
  return y;
}

// ---- Along axes ----

const Tensor *tensor_apply_along(Translator *t, const char *function, const char *more,
                                 const Tensor *x, AxisSet axes) {
  Axes order = tensor_order_along(t, x, axes);
  const char *call = FORMAT(t, "%s($0, %s%s%s)", function,
                            *more ? "" : "axis = ", axes_places(t, &order, axes), more);
  return tensor_like(t, x, &x->shape, TERM(t, call, tensor_arranged(t, x, &order)), order);
}

Tensor *tensor_reduce(Translator *t, const char *function, const Tensor *x, AxisSet axes) {
  Tensor *y = tensor_copy(t, tensor_apply_along(t, function, "", x, axes));
  y->order = axes_without(y->order, axes);
  for (int axis = 0; axis < y->shape.rank; axis++)
    if (axis_in(axes, axis)) y->shape.extents[axis] = 1;
  return y;
}

Tensor *tensor_on_last_axes(Translator *t, const char *call, const Tensor *x, int count,
                            const Shape *result) {
  int first = x->shape.rank - count;
  if (first < 0) step_refuse(t, "%s has fewer than %d axes", tensor_describe(t, x), count);
  shape_check(t, &(Shape){.rank = first + result->rank});
  AxisSet last = axes_between(first, x->shape.rank);
  Axes order = axes_ending_with(tensor_order_along(t, x, last), last);
  const Term *term = TERM(t, call, tensor_arranged(t, x, &order));
  Shape shape = shape_without(&x->shape, last);
  for (int axis = 0; axis < result->rank; axis++) shape_append(&shape, result->extents[axis]);
  return tensor_like(t, x, &shape, term,
                     axes_ending_with(axes_without(order, last), axes_between(first, shape.rank)));
}

// ---- Products ----

enum { LETTERS = 128 };

// Gives each operand one example's share, and returns the place of the batch in the result.
static BatchPlace share_batch_by_letter(Translator *t, const Tensor **operands,
                                        const char *const *letters, int count) {
  char letter = 0;
  int64_t stride = 0;
  for (int i = 0; i < count; i++) {
    BatchPlace own = operands[i]->batch;
    if (!own.stride) continue;
    if (letter && letter != letters[i][own.axis]) step_refuse_mixing(t);
    letter = letters[i][own.axis];
    stride = own.stride;
  }
  if (!letter) return (BatchPlace){0};
  for (int i = 0; i < count; i++)
    for (const char *at = letters[i]; (at = strchr(at, letter)); at++)
      operands[i] =
          tensor_beside_batch(t, operands[i], (BatchPlace){(int)(at - letters[i]), stride});
  const char *place = strchr(letters[count], letter);
  if (!place) step_refuse_mixing(t);
  return (BatchPlace){(int)(place - letters[count]), stride};
}

static void measure_letters(Translator *t, const Tensor *x, const char *letters, int64_t *lengths) {
  for (int axis = 0; axis < x->shape.rank; axis++) {
    int64_t own = x->shape.extents[axis], *length = &lengths[(int)letters[axis]];
    if (!own || (*length > 1 && own > 1 && own != *length))
      step_refuse(t, "axis %d of %s does not fit the other factor", axis, tensor_describe(t, x));
    if (own > *length) *length = own;
  }
}

// The letters of the result along which no operand changes. Such an axis stays broadcast, since it
// may yet meet the batch, as that of a first state does.
static const char *even_letters(Translator *t, const Tensor **operands, const char *const *letters,
                                int count) {
  bool varies[LETTERS] = {0};
  for (int i = 0; i < count; i++) {
    Axes order = tensor_order(operands[i]);
    for (int k = 0; k < order.count; k++) varies[(int)letters[i][order.items[k]]] = true;
  }
  Text even = {.arena = t->arena};
  for (const char *letter = letters[count]; *letter; letter++)
    if (!varies[(int)*letter]) text_add(&even, "%c", *letter);
  return text_string(&even);
}

static AxisSet axes_lettered(const char *letters, const char *wanted) {
  AxisSet axes = 0;
  for (int axis = 0; letters[axis]; axis++)
    if (strchr(wanted, letters[axis])) axes |= 1U << axis;
  return axes;
}

// A product can be laid out in any order for free, so it takes that of a Transpose that follows.
static Axes wanted_order(Translator *t, int rank) {
  const OnnxNode *reader = readers_of(t, t->step.node->outputs.items[0]).last;
  Axes plain = axes_of_set(axes_between(0, rank)), order = {0};
  if (!reader || strcmp(reader->kind, "Transpose") != 0 || reader->attributes.count != 1)
    return plain;
  const OnnxConstant *given = reader->attributes.items[0].numbers;
  if (!given || given->obstacle) return plain;
  Integers axes = constant_integers(t, constant_of_array(t, &given->array));
  for (int i = 0; i < axes.count && axes.count == rank; i++)
    order.items[order.count++] =
        axes.items[i] >= 0 && axes.items[i] < rank ? (int)axes.items[i] : 0;
  return axes_as_set(&order) == axes_between(0, rank) ? order : plain;
}

static void add_letters(Text *equation, const char *start, const char *letters, const Axes *order) {
  text_add(equation, "%s", start);
  for (int i = 0; i < order->count; i++) text_add(equation, "%c", letters[order->items[i]]);
}

const Tensor *tensor_contract(Translator *t, const Tensor **operands, const char *const *letters,
                              int count) {
  INVARIANT(count > 0 && count <= MOST_ELEMENT_OPERANDS);
  BatchPlace batch = share_batch_by_letter(t, operands, letters, count);
  int64_t lengths[LETTERS] = {0};
  const Term *terms[MOST_ELEMENT_OPERANDS];
  Text equation = {.arena = t->arena}, arguments = {.arena = t->arena};
  const char *even = even_letters(t, operands, letters, count);
  for (int i = 0; i < count; i++) {
    const Tensor *x = operands[i];
    measure_letters(t, x, letters[i], lengths);
    Axes order = axes_without(axes_with(tensor_order(x), axes_between(0, x->shape.rank)),
                              shape_unit_axes(&x->shape) | axes_lettered(letters[i], even));
    terms[i] = tensor_arranged(t, x, &order);
    add_letters(&equation, i ? "," : "", letters[i], &order);
    text_add(&arguments, ", $%d", i);
  }
  Shape shape = {0};
  for (const char *letter = letters[count]; *letter; letter++)
    shape_append(&shape, lengths[(int)*letter]);
  shape_check(t, &shape);
  Axes order = axes_without(wanted_order(t, shape.rank),
                            shape_unit_axes(&shape) | axes_lettered(letters[count], even));
  add_letters(&equation, "->", letters[count], &order);
  const char *pattern = strcmp(equation.bytes, "ij,jk->ik") == 0
                            ? "$0 @ $1"
                            : FORMAT(t, "einsum(\"%s\"%s)", equation.bytes, arguments.bytes);
  return tensor_like(t, &(Tensor){.type = operands[0]->type, .batch = batch}, &shape,
                     term_of(t, pattern, terms, count), order);
}

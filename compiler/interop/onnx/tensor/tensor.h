// A value of the ONNX graph: either known at import, or a term of the language for one example.
//
// Axes are always numbered as in the file, but the term may hold them in any order. A Transpose
// thus costs nothing, a convolution leaves its channels last, and elements are moved only where an
// operator needs another order. An axis that the term lacks is one along which nothing changes:
// one of length 1, a broadcast one, or the batch.
//
// The steps here check their arguments, and refuse the node if they do not fit.
#pragma once

#include "compiler/interop/onnx/tensor/translator.h"
#include "ir/support/invariant.h"

typedef struct {
  int count;
  int items[MAX_RANK];
} Axes;

// The batch may be merged with other axes, as in [batch * heads, ...]: an axis then runs through
// the examples every `stride` elements.
typedef struct {
  int axis;
  int64_t stride; // 0 for a tensor without the batch
} BatchPlace;

// How a tensor without the batch was made element by element. If it meets the batch, it is made
// again from one example's share of each operand.
typedef struct {
  const char *pattern;
  const Tensor *operands[MOST_ELEMENT_OPERANDS];
  int count, depth;
} Recipe;

struct Tensor {
  NumberType type; // the file's; a term is an f32, an i32 or a bool
  Shape shape;     // for one example, so the batch's own axis has the length 1
  BatchPlace batch;

  const Array *known;
  Provenance *provenance;
  const Tensor *stored; // of a tied tensor, which is not known, what it starts as

  const Term *term;
  Axes order;
  const Recipe *recipe;
  const Tensor *shift;       // see operators/shifts.h
  const Tensor *unflattened; // what this is with its axes merged, if that took a transpose

  bool is_sequence; // and then it has parts instead of all the above
  LIST(const Tensor *) parts;
  const Tensor *stacked; // the parts along a first axis, if a loop made them so

  const OnnxStep *maker; // NULL for an input or an initializer
};

static inline bool type_is_float(NumberType type) {
  return type >= NUMBER_F16;
}

// Integers that wrap sooner than the language's.
static inline bool type_is_narrow(NumberType type) {
  return type > NUMBER_BOOL && type < NUMBER_I32;
}

static inline bool tensor_has_batch_on(const Tensor *x, int axis) {
  return x->batch.stride && x->batch.axis == axis;
}

static inline bool tensor_is_learned(const Tensor *x) {
  return x->known && x->provenance && x->provenance->is_learned;
}

static inline AxisSet axes_between(int first, int end) {
  INVARIANT(first >= 0 && end >= 0);
  return ((1U << end) - 1) & ~((1U << first) - 1);
}

// ---- constant.c ----

Tensor *constant_of_array(Translator *t, const Array *array);
// Floats are rounded to the type.
Tensor *constant_of(Translator *t, NumberType type, const Shape *shape, const double *values);
const Tensor *constant_scalar(Translator *t, NumberType type, double value);
// The same constant, as far as its name goes, with other elements.
const Tensor *constant_view(Translator *t, const Tensor *x, const Array *array);
const Tensor *constant_densely(Translator *t, const Tensor *x);
// Records that each of the copy's rows was filled with a piece of every part.
void constant_trace(Translator *t, Tensor *copy, const Tensor *const *parts, int count,
                    int64_t rows);

double *constant_elements(Translator *t, const Shape *shape); // room for values
const double *constant_values(Translator *t, const Tensor *x);
Integers constant_integers(Translator *t, const Tensor *x); // within +-2^61
double constant_number(Translator *t, const Tensor *x);
bool constant_is_all(const Tensor *x, double value); // false at run time
bool constant_is_uniform(const Tensor *x, int axis);
bool constant_is_mask(const Tensor *x);
bool arrays_are_equal(const Array *a, const Array *b);

// ---- weights.c ----

const char *number_literal(Translator *t, NumberType type, double value);
// A literal, a param or a state with all of the constant's axes.
const Term *constant_term(Translator *t, const Tensor *x);
// The constant as one param, of which all that read it make what they need at run time.
const Tensor *constant_as_param(Translator *t, const Tensor *x);

typedef struct {
  const char *name;
  const Tensor *value; // known, in Keras's shape; NULL leaves it out
} LayerWeight;

// A call of a library layer. The list of weights ends with a zeroed one.
const Term *layer_term(Translator *t, const Term *call, const LayerWeight *weights);
// The same, with an ending for the name, where one node makes several layers.
const Term *layer_term_ending(Translator *t, const Term *call, const LayerWeight *weights,
                              const char *ending);

// ---- layout.c ----

Axes axes_of_set(AxisSet set);
int axes_find(const Axes *axes, int axis); // or NO_AXIS
AxisSet axes_as_set(const Axes *axes);
Axes axes_without(Axes axes, AxisSet set);
Axes axes_with(Axes axes, AxisSet set); // new ones go in by their numbers
Axes axes_ending_with(Axes axes, AxisSet set);
const char *axes_places(Translator *t, const Axes *order, AxisSet set); // "-1" or "[0, 1]"
const char *axes_lengths(Translator *t, const Axes *order, const Shape *shape);

void shape_check(Translator *t, const Shape *shape);
Tensor *tensor_copy(Translator *t, const Tensor *x);
// A run-time tensor with the type and the batch of x.
Tensor *tensor_like(Translator *t, const Tensor *x, const Shape *shape, const Term *term,
                    Axes order);
Shape tensor_file_shape(const Translator *t, const Tensor *x); // with the whole batch
const char *tensor_describe(Translator *t, const Tensor *x);

// The axes along which x may change, in the order that costs nothing.
Axes tensor_order(const Tensor *x);
// The same with the given axes too, which are about to be worked along.
Axes tensor_order_along(Translator *t, const Tensor *x, AxisSet axes);
const Term *term_reshaped(Translator *t, const Term *term, const Axes *order, const Shape *shape);
// A term with exactly these axes, among which must be all of tensor_order but those of length 1.
const Term *tensor_arranged(Translator *t, const Tensor *x, const Axes *order);
const Term *tensor_in_file_order(Translator *t, const Tensor *x);
// A term that broadcasts to that.
const Term *tensor_aligned(Translator *t, const Tensor *x, const Axes *order);
// One example's share of a constant, or NULL if the examples' differ.
const Tensor *constant_share(Translator *t, const Tensor *x, BatchPlace batch);
// One example's share of a tensor that is about to meet one with the batch at that place.
const Tensor *tensor_beside_batch(Translator *t, const Tensor *x, BatchPlace batch);
// Does that for all, and returns the place of their batch.
BatchPlace tensors_share_batch(Translator *t, const Tensor **tensors, int count);

// ---- reshape.c ----

const Tensor *tensor_with_rank(Translator *t, const Tensor *x, int rank);
const Tensor *tensor_with_new_axis(Translator *t, const Tensor *x, int axis);
const Tensor *tensor_permute(Translator *t, const Tensor *x, Axes source_axes);
const Tensor *tensor_move_axis(Translator *t, const Tensor *x, int from, int to);
// These two take shapes with the whole batch.
const Tensor *tensor_reshape(Translator *t, const Tensor *x, Shape shape);
const Tensor *tensor_expand(Translator *t, const Tensor *x, Shape shape);
// A vector as a tensor of that rank that varies along one axis.
const Tensor *tensor_along(Translator *t, const Tensor *x, int axis, int rank);

// ---- select.c ----

typedef struct {
  int64_t start, count, step; // a step of 0 stands for the whole axis
} AxisRange;

const Tensor *tensor_slice(Translator *t, const Tensor *x, const AxisRange ranges[MAX_RANK]);
const Tensor *tensor_part(Translator *t, const Tensor *x, int axis, int64_t start, int64_t count);
const Tensor *tensor_flip(Translator *t, const Tensor *x, int axis);
const Tensor *tensor_item(Translator *t, const Tensor *x, int axis,
                          int64_t index); // drops the axis
const Tensor *tensor_join(Translator *t, const Tensor *const *parts, int count, int axis);
const Tensor *tensor_take(Translator *t, const Tensor *x, const Tensor *indices, int axis);

// ---- compute.c ----

// Element by element, with broadcasting. With a function, constants that are not learned are
// folded.
const Tensor *tensor_map(Translator *t, const char *pattern, ElementFunction *function,
                         NumberType type, const Tensor *const *operands, int count);
#define MAP(t, pattern, ...)                                                                       \
  tensor_map(t, pattern, NULL, NUMBER_F32, (const Tensor *[]){__VA_ARGS__},                        \
             COUNT_OF(((const Tensor *[]){__VA_ARGS__})))
const Tensor *constant_map(Translator *t, ElementFunction *function, NumberType type,
                           const Tensor *const *operands, int count);

// `function(x, axis = ...)`, which keeps the shape. `more` is "" or further arguments, after ", ".
const Tensor *tensor_apply_along(Translator *t, const char *function, const char *more,
                                 const Tensor *x, AxisSet axes);
// The same for a function that drops the axes; here they stay, with the length 1.
Tensor *tensor_reduce(Translator *t, const char *function, const Tensor *x, AxisSet axes);
// A call that takes the last `count` axes of x to those of `result`, and carries the others along.
Tensor *tensor_on_last_axes(Translator *t, const char *call, const Tensor *x, int count,
                            const Shape *result);
// An einsum. `letters` has a letter for each axis of each operand, and last for the result.
const Tensor *tensor_contract(Translator *t, const Tensor **operands, const char *const *letters,
                              int count);

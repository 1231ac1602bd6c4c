// The operators that can be imported. Each file here has a table of its own.
#pragma once

#include "compiler/interop/onnx/tensor/tensor.h"

// Gives the first output, and any others by step_give.
typedef const Tensor *Translation(Translator *t);

enum { ANY_NUMBER = 1 << 30 };

typedef enum {
  TAKES_ANYTHING = 0,
  TAKES_FLOATS = 1,
  MAY_WRAP = 2, // so narrow integers would give other results here
  GIVES_BOOL = 4,
  TAKES_SEQUENCE = 8, // as its first input
  MAY_TAKE_SEQUENCES = 16,
} OperatorTrait;

struct Operator {
  const char *name;
  int since; // the oldest opset in which it means what it does here
  int least_inputs, most_inputs;
  // All that are understood, between spaces. One with a few choices lists those: "mode=edge|wrap".
  const char *attributes;
  Translation *translate;
  unsigned traits;
  const char *pattern; // for translations that serve several operators
  ElementFunction *fold;
};

#define OPERATOR(name, since, least, most, attributes, translate)                                  \
  {name, since, least, most, attributes, translate, TAKES_ANYTHING, NULL, NULL}
#define FLOAT_OPERATOR(name, since, least, most, attributes, translate)                            \
  {name, since, least, most, attributes, translate, TAKES_FLOATS, NULL, NULL}

// Each ends with a zeroed entry.
extern const Operator onnx_element_operators[], onnx_reducing_operators[], onnx_shape_operators[],
    onnx_indexing_operators[], onnx_product_operators[], onnx_window_operators[],
    onnx_resizing_operators[], onnx_normalizing_operators[], onnx_recurrent_operators[],
    onnx_attention_operators[], onnx_control_operators[], onnx_loop_operators[],
    onnx_scatter_operators[], onnx_random_operators[], onnx_signal_operators[],
    onnx_tabular_operators[], onnx_finding_operators[];

extern const Operator *const onnx_operator_tables[]; // ends with NULL

const Operator *onnx_find_operator(const char *name); // may be NULL

void step_give(Translator *t, int index, const Tensor *output);

// ---- Shared between the files ----

// idioms.c: the library call for which the present node is the last of several, or NULL.
const Tensor *translate_idiom(Translator *t);
// `kernel` is known and [inputs, units]; `bias` is known with an element for each unit, or NULL.
const Tensor *dense_layer(Translator *t, const Tensor *x, const Tensor *kernel, const Tensor *bias);
// These take scales and offsets that broadcast to x; the offset may be NULL.
const Tensor *layer_normalization_of(Translator *t, const Tensor *x, AxisSet axes, double epsilon,
                                     const Tensor *scale, const Tensor *offset);
const Tensor *group_normalization_of(Translator *t, const Tensor *x, int64_t groups, double epsilon,
                                     const Tensor *scale, const Tensor *offset);
// The order that layers want of [batch, channels, lengths...]: the lengths, then the channels.
Axes channels_last(Translator *t, const Tensor *x);
const Tensor *integer_list(Translator *t, const int64_t *items, int count);
// 0, 1, ... along one axis of a tensor of that rank.
const Tensor *positions_along(Translator *t, int64_t count, int axis, int rank);
// Indices that may also count from the end of an axis of that length.
const Tensor *counted_from_start(Translator *t, const Tensor *indices, int64_t length);
// The row-major position among the first `count` axes, from an index for each.
const Tensor *flat_position(Translator *t, const Shape *shape, const Tensor *const *indices,
                            int count);
// The position that each row of indices names, after `leading` axes that index themselves. `count`
// becomes the number of axes that it is among.
const Tensor *position_of_rows(Translator *t, const Shape *shape, const Tensor *rows,
                               int64_t leading, int *count);
const Tensor *with_axes_merged(Translator *t, const Tensor *x, int count); // the first ones
// The parts of a sequence along a new axis, and a sequence with more parts from the first axis.
const Tensor *sequence_stacked(Translator *t, const Tensor *sequence, int64_t axis);
const Tensor *sequence_extended(Translator *t, const Tensor *sequence, const Tensor *stacked);
// The places of a known list's elements from the least on, or from the largest. It is stable.
const Tensor *sorting_order(Translator *t, const Tensor *list, bool descends);
// A call that draws anew, however many equal ones there are. The operand may be NULL.
const Term *drawn_term(Translator *t, const char *call, const Term *operand);
// What the present Slice takes. The ranges start out zeroed.
void read_slice(Translator *t, AxisRange ranges[MAX_RANK]);
ElementFunction elements_add, elements_multiply, elements_maximum, elements_minimum,
    elements_choose;

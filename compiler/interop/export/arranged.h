// A node's value as an ONNX operand holds it. The axes go by labels and may stand in any order, and
// nothing changes along a label that it lacks. So a transpose or a broadcast costs no operator, a
// Conv leaves its channels first for the next one, and the batch is an axis like any other.
#pragma once

#include "compiler/interop/export/operators.h"

// A node's axes are labelled by their numbers. An axis of extent 1 has no label, whatever it says.
enum { BATCH_LABEL = -2, SPARE_LABELS = MAX_LABELS };

typedef struct {
  Operand *operand;
  int8_t labels[MAX_RANK];
} Arranged;

// Labelled axes, in some order.
typedef struct {
  Shape shape;
  int8_t labels[MAX_RANK];
} Dims;

void dims_add(Dims *dims, int label, int64_t extent);
// Adds the axes of `more` that it lacks.
void dims_include(Dims *dims, const Dims *more);
int dims_find(const Dims *dims, int label); // or NO_AXIS
// Both also drop the axes of extent 1.
Dims dims_without(const Dims *dims, const Dims *others);
Dims dims_squeezed(const Dims *dims);
// The axes of a node of that shape, after the batch if it has one.
Dims plain_dims(const Shape *shape, bool batched);
// The axes `wanted`, in the order of `held` if that has them all.
Dims dims_like(const Dims *held, const Dims *wanted);

Dims dims_of(const Arranged *x);
bool has_batch(const Arranged *x);
// Each label but the batch's becomes labels[label].
Arranged relabelled(const Arranged *x, const int8_t *labels);
// Reshapes y to those axes.
Arranged arranged_as(OnnxBuilder *b, Operand *y, const Dims *dims);

// x with those axes, which include all of its own. The first leaves the others at the extent 1.
Operand *broadcastable_to(OnnxBuilder *b, const Arranged *x, const Dims *dims);
Operand *laid_out(OnnxBuilder *b, const Arranged *x, const Dims *dims);
// The same for `rest` after an axis for each group, into which that group's axes are merged.
Operand *merged(OnnxBuilder *b, const Arranged *x, const Dims *groups, int count, const Dims *rest);

// ---- moves.c ----

Arranged export_reshape(OnnxBuilder *b, const Arranged *x, const Shape *source, const Shape *shape);
Arranged export_view(OnnxBuilder *b, const Arranged *x, const Shape *source, const Shape *shape,
                     const View *view);
Arranged export_fold(OnnxBuilder *b, const Arranged *x, const Shape *source, const Shape *shape,
                     const View *view);
Arranged export_concat(OnnxBuilder *b, const Node *node, const Arranged *all);
Arranged export_gather(OnnxBuilder *b, const Node *node, const Arranged *all);
Arranged export_scatter(OnnxBuilder *b, const Node *node, const Arranged *all);

// ---- products.c. Like the last three, these find their operands in `all`, by node id. ----

Arranged export_contraction(OnnxBuilder *b, const Node *node, const Arranged *all);
// These two give no operand where the node has another form.
Arranged export_transposed_convolution(OnnxBuilder *b, const Node *fold, const Arranged *all);
// It takes the axes that it has reduced out of `left`.
Arranged export_pooling(OnnxBuilder *b, const Node *reduce, const Arranged *all, AxisSet *left);

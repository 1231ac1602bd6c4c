// Interval analysis of one tile, to find those that a mask of positions hides altogether.
//
// It assumes two things, as every blockwise attention does: a contraction's result stays far above
// the -1e30 or -inf of a mask, and a masked weight of 0 cancels whatever it is multiplied by.
#include "ir/graph/interval.h"
#include "ir/tiling/tiling.h"

#include <math.h>

enum { MOST_VISITS = 1 << 14 };

static const Interval OF_CONTRACTION = {-1e20, 1e20};

// The elements of a value whose bounds are wanted: a range along each cut axis, and all of the
// rest.
typedef struct {
  CutAxes axes;
  TfccRange ranges[CUT_COUNT];
} Box;

typedef struct {
  const Table *maxima;
  int visits;
} Analysis;

static Interval bounds_of(const Node *node, Box box, Analysis *analysis);

static bool is_zero(Interval x) {
  return x.low == 0 && x.high == 0;
}

static Interval of_operand(const Node *node, int side, Box box, Analysis *analysis) {
  if (!follow_cuts(node, side, box.axes, &box.axes))
    box.axes = (CutAxes){{NO_AXIS, NO_AXIS, NO_AXIS}};
  return bounds_of(node->operands[side], box, analysis);
}

static Interval of_iota(const Shape *shape, Box box) {
  Interval positions = {0, 0};
  for (int axis = 0; axis < shape->rank; axis++) {
    TfccRange range = {0, shape->extents[axis]};
    for (int cut = 0; cut < CUT_COUNT; cut++)
      if (box.axes.of[cut] == axis) range = box.ranges[cut];
    positions.low = positions.low * (double)shape->extents[axis] + (double)range.first;
    positions.high = positions.high * (double)shape->extents[axis] + (double)range.end - 1;
  }
  return positions;
}

// A maximum is at least any one of its terms. Those on the diagonal are the likeliest not to be
// masked, and where no one term serves all rows, each half of them gets its own.
static double least_maximum(const Node *node, Box box, Analysis *analysis) {
  CutLevel kept = box.axes.of[CUT_OUTER] != NO_AXIS ? CUT_OUTER : CUT_INNER;
  CutLevel probed = kept == CUT_OUTER ? CUT_INNER : CUT_OUTER;
  Box terms = box;
  if (box.axes.of[probed] != NO_AXIS || !follow_cuts(node, 0, box.axes, &terms.axes))
    return -INFINITY;
  terms.axes.of[probed] = __builtin_ctz(node->reduce.axes);
  TfccRange rows = box.ranges[kept];
  const int64_t columns[] = {0, rows.first, rows.end - 1};
  for (int i = 0; i < COUNT_OF(columns); i++) {
    if (columns[i] >= node->operands[0]->shape->extents[terms.axes.of[probed]]) continue;
    terms.ranges[probed] = (TfccRange){columns[i], columns[i] + 1};
    double low = bounds_of(node->operands[0], terms, analysis).low;
    if (low > 1e6 * OF_CONTRACTION.low) return low;
  }
  if (rows.end - rows.first == 1) return -INFINITY;
  Box first = box, second = box;
  first.ranges[kept].end = second.ranges[kept].first = (rows.first + rows.end) / 2;
  double low = least_maximum(node, first, analysis);
  return isinf(low) ? low : fmin(low, least_maximum(node, second, analysis));
}

static Interval of_elementwise(const Node *node, Box box, Analysis *analysis) {
  Interval a = of_operand(node, 0, box, analysis);
  if (node->op == OP_SELECT && a.low == a.high)
    return of_operand(node, is_zero(a) ? 2 : 1, box, analysis);
  Interval b = node->operand_count > 1 ? of_operand(node, 1, box, analysis) : a;
  bool is_exact = node->operands[0]->type != TYPE_F32;
  switch (node->op) {
  case OP_SELECT: return interval_hull(b, of_operand(node, 2, box, analysis));
  case OP_COPY: return a;
  case OP_CAST: {
    bool is_bit = a.low == a.high && (a.low == 0 || a.low == 1);
    return is_bit || (is_exact && node->type != TYPE_BOOL) ? a : UNBOUNDED;
  }
  case OP_MULTIPLY: return is_zero(a) ? a : is_zero(b) ? b : interval_of_corners(node->op, a, b);
  case OP_DIVIDE:
    return is_zero(a)               ? a
           : b.low > 0 && !is_exact ? interval_of_corners(node->op, a, b)
                                    : UNBOUNDED;
  case OP_EXP: return a.high < 1e6 * OF_CONTRACTION.low ? (Interval){0, 0} : UNBOUNDED;
  case OP_ABS: return (Interval){fmax(0, fmax(a.low, -a.high)), fmax(-a.low, a.high)};
  case OP_LESS:
  case OP_LESS_EQUAL: return is_exact ? interval_of_corners(node->op, a, b) : UNBOUNDED;
  case OP_ADD:
  case OP_SUBTRACT:
  case OP_NARROW:
  case OP_NEGATE:
  case OP_NOT:
  case OP_AND:
  case OP_OR: return interval_of_corners(node->op, a, b);
  case OP_TANH: return (Interval){-1, 1};
  default: return UNBOUNDED;
  }
}

static Interval of_node(const Node *node, Box box, Analysis *analysis) {
  Interval all = EMPTY_INTERVAL;
  if (op_is_elementwise(node->op)) return of_elementwise(node, box, analysis);
  switch (node->op) {
  case OP_CONSTANT: return (Interval){node->number, node->number};
  case OP_LITERAL:
    analysis->visits += (int)fmin(MOST_VISITS, (double)shape_size(node->shape));
    for (int64_t i = 0; analysis->visits < MOST_VISITS && i < shape_size(node->shape); i++)
      all = interval_hull(all, (Interval){node->numbers[i], node->numbers[i]});
    return all.low <= all.high ? all : UNBOUNDED;
  case OP_IOTA: return of_iota(node->shape, box);
  case OP_CONTRACT: return OF_CONTRACTION;
  case OP_RESHAPE: return of_operand(node, 0, box, analysis);
  case OP_VIEW:
    return view_is_inside(node->view, node->shape, node->operands[0]->shape)
               ? of_operand(node, 0, box, analysis)
               : UNBOUNDED;
  case OP_REDUCE:
    return node->reduce.kind == REDUCE_MAX
               ? (Interval){least_maximum(node, box, analysis), INFINITY}
               : UNBOUNDED;
  default: return UNBOUNDED;
  }
}

static Interval bounds_of(const Node *node, Box box, Analysis *analysis) {
  const Node *maximum = table_find(analysis->maxima, &node->id, sizeof node->id);
  if (maximum) node = maximum;
  Interval x = ++analysis->visits < MOST_VISITS ? of_node(node, box, analysis) : UNBOUNDED;
  if (node->type == TYPE_BOOL && (x.low < 0 || x.high > 1)) return (Interval){0, 1};
  bool wraps = node->type == TYPE_I32 && (x.low < INT32_MIN || x.high > INT32_MAX);
  return wraps ? (Interval){INT32_MIN, INT32_MAX} : x;
}

static bool leaves_exit_alone(const TileNest *nest, const Node *exit, Box box) {
  const TiledNode *tiled = &nest->nodes[exit->id];
  Analysis analysis = {.maxima = nest->maxima};
  for (int side = 0; side < exit->operand_count; side++) {
    box.axes = tiled->operand_axes[side];
    Interval terms = bounds_of(exit->operands[side], box, &analysis);
    box.axes = tiled->axes;
    if (is_maximum(exit)
            ? terms.high == -INFINITY || terms.high < least_maximum(exit, box, &analysis)
            : is_zero(terms))
      return true;
  }
  return false;
}

bool tile_is_masked(const TileNest *nest, int64_t outer, int64_t inner) {
  Box box = {.ranges = {{0, nest->cuts[CUT_PARALLEL].extent}}};
  for (int level = CUT_OUTER; level < CUT_COUNT; level++) {
    const Blocking *cut = &nest->cuts[level];
    int64_t first = (level == CUT_OUTER ? outer : inner) * cut->length;
    if (first >= cut->extent) return true;
    box.ranges[level] =
        (TfccRange){first, first + cut->length < cut->extent ? first + cut->length : cut->extent};
  }
  for (int i = 0; i < nest->exits.count; i++)
    if (!leaves_exit_alone(nest, nest->exits.items[i], box)) return false;
  return true;
}

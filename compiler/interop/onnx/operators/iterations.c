// What the body of a scan reads by the number of its iteration.
#include "compiler/interop/onnx/operators/loops.h"

#include "compiler/interop/onnx/operators/translate.h"

int loop_depth(const Translator *t) {
  return t->loop ? t->loop->scan.depth : 0;
}

Tensor *argument_like(Translator *t, const Tensor *form, const Term *term) {
  Tensor *x = tensor_like(t, form, &form->shape, term, form->order);
  x->maker = arena_copy(t->arena, &t->step, sizeof t->step);
  return x;
}

const Tensor *present_item(Translator *t, OnnxLoop *loop, const Tensor *x) {
  Axes order = axes_ending_with(tensor_order_along(t, x, 1U), 1U), source = {1, {0}};
  Tensor form = {.type = x->type, .shape = shape_without(&x->shape, 1U), .batch = x->batch};
  form.batch.axis -= form.batch.stride != 0;
  for (int i = 0; i + 1 < order.count; i++)
    form.order.items[form.order.count++] = (source.items[source.count++] = order.items[i]) - 1;
  ScanPart item = {scan_argument(t, &loop->scan), .source = tensor_arranged(t, x, &source)};
  PUSH(t->arena, loop->scan.items, item);
  return argument_like(t, &form, item.argument);
}

const Tensor *loop_item(Translator *t, const Tensor *x, const Tensor *index, int axis) {
  OnnxLoop *loop = t->loop;
  if (!loop || index->term != loop->scan.index || shape_size(&index->shape) != 1 ||
      !loop->scan.iterations || (x->term && x->term->depth == loop->scan.depth))
    return NULL;
  x = tensor_part(t, tensor_move_axis(t, x, axis, 0), 0, 0, loop->scan.iterations);
  x = present_item(t, loop, x);
  for (int i = 0; i < index->shape.rank; i++) x = tensor_with_new_axis(t, x, axis);
  return x;
}

// ---- Slices that move ----

enum { MOST_REPLAYED_NODES = 256, MOST_REPLAYS = 1 << 18 };

typedef struct {
  int64_t iteration;
  int nodes_left;
  AxisRange ranges[MAX_RANK];
} SliceReplay;

static const Tensor *value_in_iteration(Translator *t, SliceReplay *replay, const Tensor *x);

// Makes the step the present one, with its inputs from `first` on as they are in that iteration.
static void enter_iteration(Translator *t, SliceReplay *replay, OnnxStep step, int first) {
  step.inputs =
      arena_copy(t->arena, step.inputs, (size_t)step.node->inputs.count * sizeof *step.inputs);
  step.outputs = NEW_ARRAY(t->arena, const Tensor *, step.node->outputs.count);
  for (int i = first; i < step.node->inputs.count; i++)
    if (step.inputs[i]) step.inputs[i] = value_in_iteration(t, replay, step.inputs[i]);
  t->step = step;
}

// Until the iterations are counted only the first is asked for, and any carry may be a counter.
static const Tensor *value_in_iteration(Translator *t, SliceReplay *replay, const Tensor *x) {
  const OnnxLoop *loop = t->loop;
  if (x->known) return x;
  const Carry *counter = x->term == loop->scan.index ? &(Carry){.step = 1} : NULL;
  for (int i = 0; i < loop->carries.count; i++) {
    const Carry *carry = &loop->carries.items[i];
    if (x->term && x->term == carry->now && (carry->kind == CARRY_COUNTS || !loop->scan.iterations))
      counter = carry;
  }
  if (counter)
    return tensor_expand(
        t, constant_scalar(t, x->type, counter->start + counter->step * (double)replay->iteration),
        x->shape);
  bool is_arithmetic =
      x->maker &&
      is_among(x->maker->node->kind,
               "Add And Cast Concat Div Equal Greater GreaterOrEqual Identity Less "
               "LessOrEqual Max Min Mod Mul Neg Not Or Reshape Squeeze Sub Unsqueeze Where");
  if (is_arithmetic && replay->nodes_left-- > 0) {
    enter_iteration(t, replay, *x->maker, 0);
    x = t->step.entry->translate(t);
  }
  if (!x->known) step_refuse(t, "it is not computed from the iteration");
  return x;
}

static void replay_slice(Translator *t, void *context) {
  SliceReplay *replay = context;
  enter_iteration(t, replay, t->step, 1);
  read_slice(t, replay->ranges);
}

// In a translator of its own, whose memory is given back.
static SliceReplay slice_in_iteration(Translator *t, int64_t iteration) {
  Arena *arena = arena_create();
  Translator scratch = {arena,
                        t->opset,
                        t->batch,
                        script_start(arena),
                        .readers = t->readers,
                        .weight_sets.arena = arena,
                        .elements_left = MOST_REPLAYS,
                        .step = t->step,
                        .loop = t->loop};
  SliceReplay replay = {iteration, .nodes_left = MOST_REPLAYED_NODES};
  bool is_known = translator_attempt(&scratch, "", replay_slice, &replay);
  arena_destroy(arena);
  t->replayed_nodes += 1 + MOST_REPLAYED_NODES - replay.nodes_left;
  if (!is_known) step_refuse(t, "the bounds of a slice do not follow simply from the iteration");
  if (t->replayed_nodes > MOST_REPLAYS) step_refuse(t, "a slice moves too many times");
  return replay;
}

// The bounds of all iterations are worked out, and the scan goes through a table of the positions.
const Tensor *moving_slice(Translator *t) {
  OnnxLoop *loop = t->loop;
  const Tensor *x = step_input(t, 0);
  SliceReplay first = slice_in_iteration(t, 0);
  int axis = NO_AXIS;
  Shape table = {2, {loop->scan.iterations}};
  double *moves = constant_elements(t, &(Shape){1, {loop->scan.iterations}});
  for (int64_t iteration = 1; iteration < loop->scan.iterations; iteration++) {
    SliceReplay now = slice_in_iteration(t, iteration);
    for (int i = 0; i < x->shape.rank; i++) {
      AxisRange was = first.ranges[i], is = now.ranges[i];
      if (is.start != was.start && axis == NO_AXIS) axis = i;
      if (is.count != was.count || is.step != was.step || (is.start != was.start && i != axis))
        step_refuse(t, "a slice changes its shape, or moves along two axes");
      if (i == axis) moves[iteration] = (double)(is.start - was.start);
    }
  }
  if (axis == NO_AXIS) {
    Tensor *y = tensor_copy(t, tensor_slice(t, x, first.ranges));
    y->order = tensor_order(y);
    // Before the iterations are counted it has the right shape, but its values must not count them.
    return loop->scan.iterations ? y : argument_like(t, y, scan_argument(t, &loop->scan));
  }
  AxisRange range = first.ranges[axis];
  first.ranges[axis] = (AxisRange){0};
  x = tensor_slice(t, x, first.ranges);
  table.extents[1] = range.count;
  double *positions = constant_elements(t, &table);
  bool follows_iteration = range.count == 1;
  for (int64_t i = 0; i < shape_size(&table); i++) {
    int64_t position = range.start + (int64_t)moves[i / range.count] + i % range.count * range.step;
    positions[i] = (double)position;
    follows_iteration &= position == i;
  }
  const Tensor *iteration =
      argument_like(t, &(Tensor){.type = NUMBER_I64, .shape = {1, {1}}}, loop->scan.index);
  const Tensor *item = follows_iteration ? loop_item(t, x, iteration, axis) : NULL;
  return item ? item
              : tensor_take(t, x,
                            present_item(t, loop, constant_of(t, NUMBER_I64, &table, positions)),
                            axis);
}

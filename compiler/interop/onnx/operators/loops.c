// Loop and Scan become the language's `scan`. A body that needs the number of its turn at import,
// for a shape or a slice, is written out for each turn instead.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/translate.h"
#include "compiler/interop/onnx/tensor/scan.h"

#include <inttypes.h>

enum { MOST_NESTED_SCANS = 4 }; // the language's limit

typedef enum {
  CARRY_CHANGES,
  CARRY_STAYS,  // as the weights that tf2onnx hands from turn to turn
  CARRY_COUNTS, // 0, 1, 2 and so on
  CARRY_GROWS,  // a sequence to which each turn only appends
} CarryKind;

typedef struct {
  CarryKind kind;
  const Tensor *first;
  Tensor *form; // the batch and the axes of one that changes, in all turns
  int part;     // among the scan's carries
} Carry;

struct OnnxLoop {
  const OnnxGraph *body;
  // A Loop's body also takes the turn's number and a condition, and gives the next condition.
  bool is_scan, heeds_condition;
  int64_t most_turns;
  LIST(Carry) carries;
  LIST(const Tensor *) sequences; // that a Scan goes through, along their first axes
  int output_count;               // the last carries, and then the stacked outputs

  ScanDraft scan;
  const Tensor *condition, **results; // of the last turn that was translated
};

// `inputs` has the carries and then the items.
static void translate_turn(Translator *t, OnnxLoop *loop, const Tensor *number,
                           const Tensor *const *inputs) {
  LIST(const Tensor *) all = {0};
  if (!loop->is_scan) {
    PUSH(t->arena, all, number);
    PUSH(t->arena, all, constant_scalar(t, NUMBER_BOOL, 1));
  }
  for (int i = 0; i < loop->carries.count + loop->sequences.count; i++)
    PUSH(t->arena, all, inputs[i]);
  const Tensor **outputs = translate_subgraph(t, loop->body, all.items);
  loop->results = outputs + !loop->is_scan;
  loop->condition = loop->heeds_condition ? outputs[0] : constant_scalar(t, NUMBER_BOOL, 1);
  for (int i = 0; i < loop->body->outputs.count; i++) {
    int carry = i - !loop->is_scan;
    if (outputs[i]->is_sequence && (carry < 0 || carry >= loop->carries.count))
      step_refuse(t, "output %d of its body is a sequence", i + 1);
  }
}

static const Tensor **room_for_inputs(Translator *t, const OnnxLoop *loop) {
  return NEW_ARRAY(t->arena, const Tensor *, loop->carries.count + loop->sequences.count + 1);
}

// ---- As a scan ----

static Tensor *argument_like(Translator *t, const Tensor *form, const Term *term) {
  Tensor *x = tensor_like(t, form, &form->shape, term, form->order);
  x->maker = arena_copy(t->arena, &t->step, sizeof t->step);
  return x;
}

static const Tensor *present_item(Translator *t, OnnxLoop *loop, const Tensor *x) {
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
      !loop->scan.turns || (x->term && x->term->depth == loop->scan.depth))
    return NULL;
  x = tensor_part(t, tensor_move_axis(t, x, axis, 0), 0, 0, loop->scan.turns);
  x = present_item(t, loop, x);
  for (int i = 0; i < index->shape.rank; i++) x = tensor_with_new_axis(t, x, axis);
  return x;
}

static const Tensor *carry_in_turn(Translator *t, OnnxLoop *loop, Carry *carry) {
  if (carry->kind == CARRY_STAYS) return carry->first;
  if (carry->kind == CARRY_GROWS) return tensor_copy(t, &(Tensor){.is_sequence = true});
  if (carry->kind == CARRY_COUNTS) return argument_like(t, carry->form, loop->scan.index);
  const Tensor *first = tensor_beside_batch(t, carry->first, carry->form->batch);
  ScanPart part = {scan_argument(t, &loop->scan),
                   .source = tensor_arranged(t, first, &carry->form->order)};
  carry->part = loop->scan.carries.count;
  PUSH(t->arena, loop->scan.carries, part);
  return argument_like(t, carry->form, part.argument);
}

// A carry often starts as zeros, which have neither the batch nor axes. False if the form had to
// grow to hold the next value.
static bool fit_carry(Translator *t, OnnxLoop *loop, Carry *carry, const Tensor *next) {
  Tensor *form = carry->form;
  Shape before = tensor_file_shape(t, form), after = tensor_file_shape(t, next);
  if (next->is_sequence || !shape_equal(&before, &after) || next->type != form->type)
    step_refuse(t, "a value goes from %s to %s in one turn", tensor_describe(t, form),
                tensor_describe(t, next));
  next = tensor_beside_batch(t, next, form->batch);
  Axes order = axes_without(axes_with(tensor_order(next), axes_as_set(&form->order)),
                            shape_unit_axes(&next->shape));
  if (axes_as_set(&order) == axes_as_set(&form->order) &&
      next->batch.stride <= form->batch.stride) {
    loop->scan.carries.items[carry->part].next = tensor_arranged(t, next, &form->order);
    return true;
  }
  if (next->batch.stride) form->batch = next->batch, form->shape = next->shape;
  form->order = order;
  return false;
}

// False if it has to be made again with what this has shown.
static bool draft_scan(Translator *t, OnnxLoop *loop, int depth, int64_t turns) {
  loop->scan = scan_start(t, depth);
  loop->scan.turns = turns;
  const Tensor **inputs = room_for_inputs(t, loop);
  for (int i = 0; i < loop->carries.count; i++)
    inputs[i] = carry_in_turn(t, loop, &loop->carries.items[i]);
  for (int i = 0; i < loop->sequences.count; i++)
    inputs[loop->carries.count + i] = present_item(t, loop, loop->sequences.items[i]);
  translate_turn(t, loop, argument_like(t, &(Tensor){.type = NUMBER_I64}, loop->scan.index),
                 inputs);
  bool fits = true;
  for (int i = 0; i < loop->carries.count; i++)
    if (loop->carries.items[i].kind == CARRY_CHANGES)
      fits &= fit_carry(t, loop, &loop->carries.items[i], loop->results[i]);
  return fits;
}

static int64_t count_turns(Translator *t, OnnxLoop *loop) {
  Shape shape = tensor_file_shape(t, loop->condition);
  int64_t turns =
      shape_size(&shape) != 1
          ? 0
          : scan_count_turns(t, &loop->scan, tensor_arranged(t, loop->condition, &(Axes){0}),
                             loop->most_turns);
  if (turns < 2 || turns > INT32_MAX) step_refuse(t, "its number of turns is not fixed");
  for (int i = 0; i < loop->carries.count; i++) {
    Carry *carry = &loop->carries.items[i];
    if (carry->kind == CARRY_CHANGES && loop->scan.carries.items[carry->part].counts_turns &&
        !type_is_float(carry->form->type))
      carry->kind = CARRY_COUNTS;
  }
  return turns;
}

// What the turn gives for an output that is stacked, or NULL.
static const Tensor *stacked_part(const OnnxLoop *loop, int output) {
  if (output >= loop->carries.count) return loop->results[output];
  bool grows = loop->carries.items[output].kind == CARRY_GROWS;
  return grows ? loop->results[output]->parts.items[0] : NULL;
}

static const Tensor *stacked_like(Translator *t, const Tensor *part, int64_t turns,
                                  const Term *term) {
  Shape shape = {1, {turns}};
  Axes own = tensor_order(part), order = {1, {0}};
  for (int axis = 0; axis < part->shape.rank; axis++)
    shape_append(&shape, part->shape.extents[axis]);
  for (int i = 0; i < own.count; i++) order.items[order.count++] = own.items[i] + 1;
  Tensor *y = tensor_like(t, part, &shape, term, order);
  y->batch.axis += y->batch.stride != 0;
  return y;
}

static const Tensor *last_value(Translator *t, const OnnxLoop *loop, const Carry *carry,
                                const Term *call) {
  if (carry->kind == CARRY_STAYS) return carry->first;
  if (carry->kind == CARRY_CHANGES)
    return argument_like(t, carry->form, scan_result(t, &loop->scan, call, carry->part));
  return tensor_expand(t, constant_scalar(t, carry->form->type, (double)loop->scan.turns),
                       carry->form->shape);
}

static void give_from_scan(Translator *t, OnnxLoop *loop) {
  for (int i = 0; i < loop->output_count; i++) {
    const Tensor *part = stacked_part(loop, i);
    if (!part || !step_output_is_read(t, i)) continue;
    Axes order = tensor_order(part);
    PUSH(t->arena, loop->scan.outputs, tensor_arranged(t, part, &order));
  }
  const Term *call = scan_finish(t, &loop->scan);
  for (int i = 0, next = loop->scan.carries.count; i < loop->output_count; i++) {
    const Tensor *part = stacked_part(loop, i);
    if (!step_output_is_read(t, i)) continue;
    const Tensor *y =
        part ? stacked_like(t, part, loop->scan.turns, scan_result(t, &loop->scan, call, next++))
             : last_value(t, loop, &loop->carries.items[i], call);
    if (part && i < loop->carries.count) y = sequence_extended(t, loop->carries.items[i].first, y);
    step_give(t, i, y);
  }
}

static void translate_as_scan(Translator *t, void *context) {
  OnnxLoop *loop = context;
  int depth = loop_depth(t) + 1;
  if (depth > MOST_NESTED_SCANS) step_refuse(t, "it lies inside %d other loops", depth - 1);
  for (int i = 0; i < loop->carries.count; i++) {
    Carry *carry = &loop->carries.items[i];
    const Tensor *first = carry->first;
    if (carry->kind != CARRY_CHANGES) continue;
    if (first->is_sequence) step_refuse(t, "it does more to a sequence than append to it");
    carry->form = tensor_like(t, first, &first->shape, NULL,
                              axes_without(tensor_order(first), shape_unit_axes(&first->shape)));
  }
  t->loop = loop;
  while (!draft_scan(t, loop, depth, 0)) continue;
  for (int64_t turns = count_turns(t, loop); !draft_scan(t, loop, depth, turns);) continue;
  give_from_scan(t, loop);
}

int loop_depth(const Translator *t) {
  return t->loop ? t->loop->scan.depth : 0;
}

// ---- Turn by turn ----

// Returns the number of turns. `obstacle` is why there is no scan.
static int64_t write_out(Translator *t, OnnxLoop *loop, const char *obstacle) {
  const Tensor **inputs = room_for_inputs(t, loop);
  Tensor *stacks = NEW_ARRAY(t->arena, Tensor, loop->output_count);
  for (int i = 0; i < loop->carries.count; i++) inputs[i] = loop->carries.items[i].first;
  int64_t turn = 0;
  for (bool goes_on = true; goes_on && turn < loop->most_turns; turn++) {
    if (t->inner_nodes_left <= loop->body->nodes.count + loop->output_count)
      step_refuse(t, "it has too many turns to write out, and cannot stay a loop: %s", obstacle);
    for (int i = 0; i < loop->sequences.count; i++)
      inputs[loop->carries.count + i] = tensor_item(t, loop->sequences.items[i], 0, turn);
    translate_turn(t, loop, constant_scalar(t, NUMBER_I64, (double)turn), inputs);
    for (int i = 0; i < loop->carries.count; i++) inputs[i] = loop->results[i];
    for (int i = loop->carries.count; i < loop->output_count; i++)
      PUSH(t->arena, stacks[i].parts, loop->results[i]);
    if (!loop->condition->known)
      step_refuse(t, "when it ends depends on the data, but its number of turns must be fixed");
    goes_on = constant_number(t, loop->condition) != 0;
  }
  for (int i = 0; i < loop->output_count; i++)
    if (step_output_is_read(t, i))
      step_give(t, i, i < loop->carries.count ? inputs[i] : sequence_stacked(t, &stacks[i], 0));
  return turn;
}

// ---- The nodes ----

// Looks back through Identity nodes.
static const char *origin_in(const OnnxGraph *body, const char *name) {
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    const OnnxNode *node = &body->nodes.items[i];
    if (strcmp(node->kind, "Identity") == 0 && node->inputs.count && node->outputs.count &&
        strcmp(node->outputs.items[0], name) == 0)
      name = node->inputs.items[0];
  }
  return name;
}

static CarryKind kind_of_carry(Translator *t, const OnnxLoop *loop, const Tensor *first,
                               int index) {
  const char *input = loop->body->inputs.items[index + 2 * !loop->is_scan].name;
  const char *output =
      origin_in(loop->body, loop->body->outputs.items[index + !loop->is_scan].name);
  if (strcmp(input, output) == 0) return CARRY_STAYS;
  Readers readers = readers_of(t, input);
  const OnnxNode *node = readers.last;
  bool grows = first->is_sequence && readers.count == 1 && node && node->inputs.count == 2 &&
               strcmp(node->kind, "SequenceInsert") == 0 && node->outputs.count &&
               strcmp(node->outputs.items[0], output) == 0 && readers_of(t, output).count == 1;
  return grows ? CARRY_GROWS : CARRY_CHANGES;
}

static void translate_loop(Translator *t, OnnxLoop *loop, int carry_count) {
  const OnnxAttribute *body = step_attribute(t, "body");
  int skipped = 2 * !loop->is_scan;
  loop->body = body ? body->graph : NULL;
  loop->output_count = loop->body ? loop->body->outputs.count - !loop->is_scan : 0;
  if (!loop->body || carry_count < 0 || loop->body->inputs.count != t->step.node->inputs.count ||
      loop->output_count < carry_count || loop->output_count < t->step.node->outputs.count)
    step_refuse(t, "its body does not fit its inputs and outputs");
  for (int i = 0; i < carry_count; i++) {
    const Tensor *first = step_input(t, skipped + i);
    if (!first) step_refuse(t, "input %d is missing", skipped + i + 1);
    PUSH(t->arena, loop->carries, (Carry){kind_of_carry(t, loop, first, i), .first = first});
  }
  int refusals = t->refusals.count;
  bool mixed = t->mixes_examples;
  if (loop->most_turns > 1 && translator_attempt(t, t->place, translate_as_scan, loop)) return;
  const Remark *fault = t->refusals.count > refusals ? &t->refusals.items[refusals] : NULL;
  const char *obstacle = fault ? fault->cause : "it has one turn";
  t->refusals.count = refusals;
  t->mixes_examples = mixed;
  if (write_out(t, loop, obstacle) > 1)
    translator_note(t, FORMAT(t, "%s is written out for each turn, since %s", t->place, obstacle));
}

static const Tensor *loop(Translator *t) {
  for (int i = 0; i < 2; i++)
    if (step_input(t, i) && step_input(t, i)->is_sequence)
      step_refuse(t, "input %d is a sequence", i + 1);
  const Tensor *condition = step_known_input(t, 1, "its condition");
  Integers most = step_input_integers(t, 0, "its number of turns");
  OnnxLoop loop = {.heeds_condition = condition,
                   .most_turns = most.count ? *most.items : INT64_MAX};
  if (condition && constant_number(t, condition) == 0) loop.most_turns = 0;
  translate_loop(t, &loop, t->step.node->inputs.count - 2);
  return t->step.outputs[0];
}

static int64_t listed(Translator *t, const char *name, int index) {
  Integers given = step_integers(t, name);
  return index < given.count ? given.items[index] : 0;
}

static const Tensor *scan(Translator *t) {
  int64_t count = step_integer(t, "num_scan_inputs", 0);
  if (count < 1 || count > t->step.node->inputs.count)
    step_refuse(t, "num_scan_inputs does not fit");
  int carries = t->step.node->inputs.count - (int)count;
  OnnxLoop loop = {.is_scan = true};
  for (int i = 0; i < count; i++) {
    const Tensor *x = step_input(t, carries + i);
    x = tensor_move_axis(t, x, step_axis(t, listed(t, "scan_input_axes", i), x->shape.rank), 0);
    if (tensor_has_batch_on(x, 0)) step_refuse_mixing(t);
    if (i && x->shape.extents[0] != loop.most_turns)
      step_refuse(t, "its sequences differ in length");
    loop.most_turns = x->shape.extents[0];
    PUSH(t->arena, loop.sequences,
         listed(t, "scan_input_directions", i) ? tensor_flip(t, x, 0) : x);
  }
  translate_loop(t, &loop, carries);
  for (int i = 0; carries + i < t->step.node->outputs.count; i++) {
    const Tensor *y = t->step.outputs[carries + i];
    if (!y) continue;
    if (listed(t, "scan_output_directions", i)) y = tensor_flip(t, y, 0);
    int axis = step_axis(t, listed(t, "scan_output_axes", i), y->shape.rank);
    step_give(t, carries + i, tensor_move_axis(t, y, 0, axis));
  }
  return t->step.outputs[0];
}

const Operator onnx_loop_operators[] = {
    {"Loop", 1, 0, ANY_NUMBER, "body", loop, MAY_TAKE_SEQUENCES, NULL, NULL},
    OPERATOR("Scan", 9, 1, ANY_NUMBER,
             "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
             "scan_output_directions",
             scan),
    {0},
};

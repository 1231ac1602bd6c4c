// Loop and Scan become the language's `scan`. A body that needs the number of its iteration at
// import, for a shape, is written out for each iteration instead.
#include "compiler/interop/onnx/operators/loops.h"

#include "compiler/interop/onnx/operators/translate.h"

enum { MOST_NESTED_SCANS = 4 }; // the language's limit

// `inputs` has the carries and then the items.
static void translate_iteration(Translator *t, OnnxLoop *loop, const Tensor *number,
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
  loop->condition = loop->is_scan ? constant_scalar(t, NUMBER_BOOL, 1) : outputs[0];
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

static const Tensor *carry_in_iteration(Translator *t, OnnxLoop *loop, Carry *carry) {
  if (carry->kind == CARRY_STAYS) return carry->first;
  if (carry->kind == CARRY_GROWS) return tensor_copy(t, &(Tensor){.is_sequence = true});
  if (carry->kind == CARRY_COUNTS) {
    carry->now = loop->scan.index;
    if (carry->step != 1) carry->now = TERM(t, FORMAT(t, "%.0f * $0", carry->step), carry->now);
    if (carry->start != 0) carry->now = TERM(t, FORMAT(t, "%.0f + $0", carry->start), carry->now);
    return argument_like(t, carry->form, carry->now);
  }
  const Tensor *first = tensor_beside_batch(t, carry->first, carry->form->batch);
  ScanPart part = {scan_argument(t, &loop->scan),
                   .source = tensor_arranged(t, first, &carry->form->order)};
  carry->part = loop->scan.carries.count;
  PUSH(t->arena, loop->scan.carries, part);
  carry->start = part.source->number;
  return argument_like(t, carry->form, carry->now = part.argument);
}

// A carry often starts as zeros, which have neither the batch nor axes. False if the form had to
// grow to hold the next value.
static bool fit_carry(Translator *t, OnnxLoop *loop, Carry *carry, const Tensor *next) {
  Tensor *form = carry->form;
  Shape before = tensor_file_shape(t, form), after = tensor_file_shape(t, next);
  if (next->is_sequence || !shape_equal(&before, &after) || next->type != form->type)
    step_refuse(t, "a value goes from %s to %s in one iteration", tensor_describe(t, form),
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
static bool draft_scan(Translator *t, OnnxLoop *loop, int depth, int64_t iterations) {
  loop->scan = scan_start(t, depth);
  loop->scan.iterations = iterations;
  const Tensor **inputs = room_for_inputs(t, loop);
  for (int i = 0; i < loop->carries.count; i++)
    inputs[i] = carry_in_iteration(t, loop, &loop->carries.items[i]);
  for (int i = 0; i < loop->sequences.count; i++)
    inputs[loop->carries.count + i] = present_item(t, loop, loop->sequences.items[i]);
  translate_iteration(t, loop, argument_like(t, &(Tensor){.type = NUMBER_I64}, loop->scan.index),
                      inputs);
  bool fits = true;
  for (int i = 0; i < loop->carries.count; i++)
    if (loop->carries.items[i].kind == CARRY_CHANGES)
      fits &= fit_carry(t, loop, &loop->carries.items[i], loop->results[i]);
  return fits;
}

static int64_t count_iterations(Translator *t, OnnxLoop *loop) {
  Shape shape = tensor_file_shape(t, loop->condition);
  int64_t iterations =
      shape_size(&shape) != 1
          ? 0
          : scan_count_iterations(t, &loop->scan, tensor_arranged(t, loop->condition, &(Axes){0}),
                                  loop->most_iterations);
  if (iterations < 2 || iterations > INT32_MAX)
    step_refuse(t, "its number of iterations is not fixed");
  return iterations;
}

// A counter is computed from the number of the iteration, so that what it indexes can be an item.
static void find_counter(const OnnxLoop *loop, Carry *carry) {
  if (carry->kind != CARRY_CHANGES || type_is_float(carry->form->type)) return;
  const ScanPart *part = &loop->scan.carries.items[carry->part];
  const Term *next = part->next;
  bool rises = strcmp(next->pattern, "$0 + $1") == 0, falls = strcmp(next->pattern, "$0 - $1") == 0;
  if (!part->source->is_number || !(rises || falls)) return;
  int side = rises && next->operands[1] == part->argument;
  if (next->operands[side] != part->argument || !next->operands[!side]->is_number) return;
  carry->kind = CARRY_COUNTS;
  carry->step = next->operands[!side]->number * (rises ? 1 : -1);
}

// What the iteration gives for an output that is stacked, or NULL.
static const Tensor *stacked_part(const OnnxLoop *loop, int output) {
  if (output >= loop->carries.count) return loop->results[output];
  bool grows = loop->carries.items[output].kind == CARRY_GROWS;
  return grows ? loop->results[output]->parts.items[0] : NULL;
}

static const Tensor *stacked_like(Translator *t, const Tensor *part, int64_t iterations,
                                  const Term *term) {
  Shape shape = {1, {iterations}};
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
  return tensor_expand(t,
                       constant_scalar(t, carry->form->type,
                                       carry->start + carry->step * (double)loop->scan.iterations),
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
    const Tensor *y = part ? stacked_like(t, part, loop->scan.iterations,
                                          scan_result(t, &loop->scan, call, next++))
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
  int64_t iterations = count_iterations(t, loop);
  for (int i = 0; i < loop->carries.count; i++) find_counter(loop, &loop->carries.items[i]);
  while (!draft_scan(t, loop, depth, iterations)) continue;
  give_from_scan(t, loop);
}

// ---- Iteration by iteration ----

// Returns the number of iterations. `obstacle` is why there is no scan.
static int64_t write_out(Translator *t, OnnxLoop *loop, const char *obstacle) {
  const Tensor **inputs = room_for_inputs(t, loop);
  Tensor *stacks = NEW_ARRAY(t->arena, Tensor, loop->output_count);
  for (int i = 0; i < loop->carries.count; i++) inputs[i] = loop->carries.items[i].first;
  int64_t iteration = 0;
  for (bool goes_on = true; goes_on && iteration < loop->most_iterations; iteration++) {
    int64_t iterations_left = loop->scan.iterations > iteration ? loop->scan.iterations - iteration
                                                                : 1; // if they were counted
    if (t->inner_nodes_left <= iterations_left * (loop->body->nodes.count + loop->output_count + 1))
      step_refuse(t, "it has too many iterations to write out, and cannot stay a loop: %s",
                  obstacle);
    for (int i = 0; i < loop->sequences.count; i++)
      inputs[loop->carries.count + i] = tensor_item(t, loop->sequences.items[i], 0, iteration);
    translate_iteration(t, loop, constant_scalar(t, NUMBER_I64, (double)iteration), inputs);
    for (int i = 0; i < loop->carries.count; i++) inputs[i] = loop->results[i];
    for (int i = loop->carries.count; i < loop->output_count; i++)
      PUSH(t->arena, stacks[i].parts, loop->results[i]);
    if (!loop->condition->known)
      step_refuse(t,
                  "when it ends depends on the data, but its number of iterations must be fixed");
    goes_on = constant_number(t, loop->condition) != 0;
  }
  for (int i = 0; i < loop->output_count; i++)
    if (step_output_is_read(t, i))
      step_give(t, i, i < loop->carries.count ? inputs[i] : sequence_stacked(t, &stacks[i], 0));
  return iteration;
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
  const char *obstacle =
      loop->most_iterations > 1 ? translator_try(t, translate_as_scan, loop) : "";
  if (obstacle && write_out(t, loop, obstacle) > 1)
    translator_note(
        t, FORMAT(t, "%s is written out for each iteration, since %s", t->place, obstacle));
}

static const Tensor *loop(Translator *t) {
  for (int i = 0; i < 2; i++)
    if (step_input(t, i) && step_input(t, i)->is_sequence)
      step_refuse(t, "input %d is a sequence", i + 1);
  const Tensor *condition = step_known_input(t, 1, "its condition");
  Integers most = step_input_integers(t, 0, "its number of iterations");
  OnnxLoop loop = {.most_iterations = most.count ? *most.items : INT64_MAX};
  if (condition && constant_number(t, condition) == 0) loop.most_iterations = 0;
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
    if (i && x->shape.extents[0] != loop.most_iterations)
      step_refuse(t, "its sequences differ in length");
    loop.most_iterations = x->shape.extents[0];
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

// RNN, GRU and LSTM: the library's layers where the weights are fixed and plain, else a scan.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/stored.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

typedef enum { CELL_SIMPLE, CELL_GRU, CELL_LSTM } RecurrentKind;

static const struct {
  const char *layer, *step, *activations;
  int gates;
  int file_gate[4];     // for each of Keras's
  const char *roles[3]; // the arguments that take the activations
} cells[] = {
    [CELL_SIMPLE] = {"simple_rnn", "simple_rnn_step", "Tanh", 1, {0}, {"activation"}},
    [CELL_GRU] =
        {"gru", "gru_step", "Sigmoid,Tanh", 3, {0, 1, 2}, {"recurrent_activation", "activation"}},
    [CELL_LSTM] = {"lstm",
                   "lstm_step",
                   "Sigmoid,Tanh,Tanh",
                   4,
                   {0, 2, 3, 1},
                   {"recurrent_activation", "activation", "cell_activation"}}};

// The next of activation_alpha and of activation_beta go to each function that takes them.
static const struct {
  const char *name, *function, *parameters[2];
  double defaults[2];
} gate_functions[] = {{"Sigmoid", .function = "sigmoid"},
                      {"Tanh", .function = "tanh"},
                      {"Relu", .function = "relu"},
                      {"Softsign", .function = "softsign"},
                      {"Softplus", .function = "softplus"},
                      {"Elu", "elu", {"alpha"}, {1}},
                      {"LeakyRelu", "leaky_relu", {"negative_slope"}, {0.01}},
                      {"ThresholdedRelu", "relu", {"threshold"}, {1}},
                      {"HardSigmoid", "ramp", {"slope", "offset"}, {0.2, 0.5}},
                      {"Affine", "rescaling", {"scale", "offset"}, {NAN, NAN}},
                      {"ScaledTanh", "scaled_tanh", {"height", "slope"}, {NAN, NAN}}};

enum {
  IN_KERNEL = 1,
  IN_RECURRENT,
  IN_BIAS,
  IN_LENGTHS,
  IN_FIRST_STATE,
  IN_FIRST_CELL,
  IN_PEEPHOLES
};

// One direction, with everything in Keras's shapes.
typedef struct {
  RecurrentKind kind;
  int64_t units;
  bool is_reversed, resets_after;
  const char *activations[3]; // in the order of the roles
  const Tensor *is_live;      // [time, batch], or NULL if all sequences are whole
  const Tensor *x;            // [time, batch, features]
  const Tensor *kernel, *recurrent_kernel, *bias, *recurrent_bias, *peepholes;
  const Tensor *states[2]; // [batch, units], or NULL for zeros
  const char *ending;
} Direction;

// [time, batch, units], and an LSTM's last cell as [batch, units].
typedef struct {
  const Tensor *sequence, *cell;
} Outcome;

static const Tensor *swap_first_axes(Translator *t, const Tensor *x) {
  return tensor_permute(t, x, (Axes){3, {1, 0, 2}});
}

// ---- Reading the node ----

static const Tensor *fitting_input(Translator *t, int index, Shape shape) {
  const Tensor *x = step_input(t, index);
  if (!x) return NULL;
  bool swaps = (index == IN_FIRST_STATE || index == IN_FIRST_STATE + 1) && x->shape.rank == 3 &&
               step_integer(t, "layout", 0);
  if (swaps) x = swap_first_axes(t, x);
  Shape own = tensor_file_shape(t, x);
  if (!shape_equal(&own, &shape))
    step_refuse(t, "input %d is %s, but should have the shape %s", index + 1, tensor_describe(t, x),
                shape_text(t->arena, &shape));
  return x;
}

// Along axis 0, from `start` on.
static const Tensor *gates_in_order(Translator *t, const Direction *pass, const Tensor *x,
                                    int64_t start) {
  if (x->batch.stride) step_refuse_mixing(t);
  int count = cells[pass->kind].gates;
  if (pass->kind != CELL_LSTM) return tensor_part(t, x, 0, start, count * pass->units);
  const Tensor *parts[4];
  for (int i = 0; i < count; i++)
    parts[i] =
        tensor_part(t, x, 0, start + cells[pass->kind].file_gate[i] * pass->units, pass->units);
  return tensor_join(t, parts, count, 0);
}

static const Tensor *read_kernel(Translator *t, const Direction *pass, int index, Shape shape,
                                 int direction) {
  const Tensor *rows = tensor_item(t, fitting_input(t, index, shape), 0, direction);
  return tensor_permute(t, gates_in_order(t, pass, rows, 0), (Axes){2, {1, 0}});
}

static void read_weights(Translator *t, Direction *pass, int direction, int directions) {
  Shape x = tensor_file_shape(t, pass->x);
  int64_t units = pass->units, width = cells[pass->kind].gates * units;
  pass->kernel =
      read_kernel(t, pass, IN_KERNEL, (Shape){3, {directions, width, x.extents[2]}}, direction);
  pass->recurrent_kernel =
      read_kernel(t, pass, IN_RECURRENT, (Shape){3, {directions, width, units}}, direction);
  const Tensor *biases = fitting_input(t, IN_BIAS, (Shape){2, {directions, 2 * width}});
  if (biases) {
    biases = tensor_item(t, biases, 0, direction);
    pass->bias = gates_in_order(t, pass, biases, 0);
    pass->recurrent_bias = gates_in_order(t, pass, biases, width);
  }
  for (int i = 0; i < 2; i++) {
    const Tensor *state =
        fitting_input(t, IN_FIRST_STATE + i, (Shape){3, {directions, x.extents[1], units}});
    if (state && (!constant_is_all(state, 0) ||
                  (tensor_is_learned(state) &&
                   (state->provenance->role || !is_exporter_name(state->provenance->name)))))
      pass->states[i] = tensor_item(t, state, 0, direction);
  }
  const Tensor *peepholes = fitting_input(t, IN_PEEPHOLES, (Shape){2, {directions, 3 * units}});
  if (peepholes)
    pass->peepholes =
        tensor_reshape(t, tensor_item(t, peepholes, 0, direction), (Shape){2, {3, units}});
}

// What is left of the node's lists, which go through its directions in turn.
typedef struct {
  const char *names;
  int64_t numbers_taken[2];
} ActivationLists;

static const char *next_activation(Translator *t, ActivationLists *lists) {
  static const char *const attributes[] = {"activation_alpha", "activation_beta"};
  const char *name = FORMAT(t, "%.*s", (int)strcspn(lists->names, ","), lists->names);
  lists->names += strlen(name) + (lists->names[strlen(name)] == ',');
  int row = 0;
  while (row < COUNT_OF(gate_functions) && strcasecmp(gate_functions[row].name, name) != 0) row++;
  if (row == COUNT_OF(gate_functions))
    step_refuse(t, "activations = %s", step_text(t, "activations", ""));
  Text call = {.arena = t->arena};
  text_add(&call, "%s", gate_functions[row].function);
  for (int i = 0; i < 2 && gate_functions[row].parameters[i]; i++) {
    const Tensor *given = step_attribute_tensor(t, attributes[i]);
    int64_t next = lists->numbers_taken[i]++;
    double value = given && next < shape_size(&given->shape) ? constant_values(t, given)[next]
                                                             : gate_functions[row].defaults[i];
    if (isnan(value)) step_refuse(t, "%s has no number for %s", attributes[i], name);
    text_add(&call, "%s%s = %s", i ? ", " : "(", gate_functions[row].parameters[i],
             number_literal(t, NUMBER_F32, value));
  }
  text_add(&call, gate_functions[row].parameters[0] ? ")" : "");
  return call.bytes;
}

// As in ONNX Runtime, `clip` bounds the gates but not an LSTM's cell.
static void read_activations(Translator *t, Direction *pass, ActivationLists *lists) {
  if (!step_attribute(t, "activations")) lists->names = cells[pass->kind].activations;
  for (int i = 0; i < 3 && cells[pass->kind].roles[i]; i++) {
    pass->activations[i] = next_activation(t, lists);
    if (i < 2 && step_attribute(t, "clip"))
      pass->activations[i] =
          FORMAT(t, "after_clipping(activation = %s, limit = %s)", pass->activations[i],
                 number_literal(t, NUMBER_F32, step_number(t, "clip", 0)));
  }
}

// Those of the first `count` that are not the default, each after ", ".
static const char *activation_arguments(Translator *t, const Direction *pass, int count) {
  Text text = {.arena = t->arena};
  for (int i = 0; i < count && pass->activations[i]; i++) {
    const char *role = cells[pass->kind].roles[i];
    if (strcmp(pass->activations[i], *role == 'r' ? "sigmoid" : "tanh") != 0)
      text_add(&text, ", %s = %s", role, pass->activations[i]);
  }
  return text_string(&text);
}

// Only the library's layers take a mask.
static const Tensor *live_steps(Translator *t, const Tensor *x, bool is_layer) {
  const Tensor *lengths = is_layer ? step_input(t, IN_LENGTHS)
                                   : step_known_input(t, IN_LENGTHS, "the sequences' lengths");
  if (!lengths || constant_is_all(lengths, (double)x->shape.extents[0])) return NULL;
  if (!is_layer) step_refuse(t, "its sequences have different lengths");
  lengths = fitting_input(t, IN_LENGTHS, (Shape){1, {tensor_file_shape(t, x).extents[1]}});
  const Tensor *pair[] = {positions_along(t, x->shape.extents[0], 0, 2),
                          tensor_beside_batch(t, lengths, (BatchPlace){0, x->batch.stride})};
  if (lengths->batch.stride && !x->batch.stride) step_refuse_mixing(t);
  return tensor_map(t, "$0 < $1", NULL, NUMBER_BOOL, pair, 2);
}

// ---- One direction ----

// A state as a term, with an axis for the file's batch if one example holds several rows of it.
static const Term *state_term(Translator *t, const Direction *pass, int index, const Axes *order) {
  const Tensor *state = pass->states[index];
  Shape shape = {2, {pass->x->shape.extents[1], pass->units}};
  if (!state) return term_of(t, FORMAT(t, "zeros(%s)", axes_lengths(t, order, &shape)), NULL, 0);
  if (state->batch.stride && !pass->x->batch.stride) step_refuse_mixing(t);
  return tensor_arranged(t, tensor_beside_batch(t, state, (BatchPlace){0, pass->x->batch.stride}),
                         order);
}

static Outcome outcome_of(Translator *t, const Direction *pass, const Term *sequence,
                          const Term *cell) {
  Shape shape = pass->x->shape;
  shape.extents[2] = pass->units;
  AxisSet rows = shape.extents[1] > 1;
  Outcome outcome = {tensor_like(t, pass->x, &shape, sequence, axes_of_set(1U | rows << 1 | 4U)),
                     NULL};
  if (cell)
    outcome.cell =
        tensor_like(t, &(Tensor){.type = pass->x->type, .batch = {0, pass->x->batch.stride}},
                    &(Shape){2, {shape.extents[1], pass->units}}, cell, axes_of_set(rows | 2U));
  return outcome;
}

// ONNX has a bias for the input and one for the state. The library's layers have two only in a GRU
// that resets after; elsewhere both become rows of the kernel, since their sum would learn at half
// the pace. Exporters other than PyTorch fill the second with zeros.
static const Term *place_biases(Translator *t, Direction *pass, const Term *x) {
  if (!pass->bias) return x;
  const Tensor *rows[] = {pass->kernel, tensor_with_rank(t, pass->bias, 2),
                          tensor_with_rank(t, pass->recurrent_bias, 2)};
  if (pass->resets_after) {
    pass->bias = tensor_join(t, rows + 1, 2, 0);
  } else if (t->exporter != EXPORTER_OTHER || !constant_is_all(pass->recurrent_bias, 0)) {
    pass->kernel = tensor_join(t, rows, 3, 0);
    pass->bias = NULL;
    return TERM(t, "with_bias_inputs($0)", x);
  }
  return x;
}

static Outcome run_layer(Translator *t, Direction *pass) {
  const Term *operands[4] = {
      place_biases(t, pass, tensor_arranged(t, pass->x, &(Axes){2, {0, 2}}))};
  bool gives_cell = pass->kind == CELL_LSTM && step_output_is_read(t, 2);
  Text call = {.arena = t->arena};
  text_add(&call, "%s($0, %" PRId64 "%s%s%s, return_sequences = true%s%s", cells[pass->kind].layer,
           pass->units, activation_arguments(t, pass, 2), pass->bias ? "" : ", use_bias = false",
           pass->kind == CELL_GRU && !pass->resets_after ? ", reset_after = false" : "",
           gives_cell ? ", return_state = true" : "",
           pass->is_reversed ? ", go_backwards = true" : "");
  int count = 1;
  if (pass->states[0] || pass->states[1]) {
    for (; count < (pass->kind == CELL_LSTM ? 3 : 2); count++)
      operands[count] = state_term(t, pass, count - 1, &(Axes){1, {1}});
    text_add(&call, ", initial_state = %s", count == 3 ? "[$1, $2]" : "$1");
  }
  if (pass->is_live) {
    text_add(&call, ", mask = $%d", count);
    operands[count++] = tensor_arranged(t, pass->is_live, &(Axes){1, {0}});
  }
  text_add(&call, ")");
  LayerWeight weights[] = {{"kernel", pass->kernel},
                           {"recurrent_kernel", pass->recurrent_kernel},
                           {"bias", pass->bias},
                           {0}};
  const Term *all =
      layer_term_ending(t, term_of(t, call.bytes, operands, count), weights, pass->ending);
  const Term *sequence = gives_cell ? TERM(t, "$0[0]", all) : all;
  if (pass->is_reversed) sequence = TERM(t, "$0[::-1]", sequence);
  return outcome_of(t, pass, sequence, gives_cell ? TERM(t, "$0[2]", all) : NULL);
}

static const Term *step_function(Translator *t, const Direction *pass) {
  const Term *operands[2] = {tensor_in_file_order(t, pass->recurrent_kernel)};
  const char *more = "";
  if (pass->peepholes) {
    operands[1] = tensor_in_file_order(t, pass->peepholes);
    more = ", peepholes = $1";
  } else if (pass->kind == CELL_GRU) {
    operands[1] = pass->bias
                      ? tensor_in_file_order(t, pass->recurrent_bias)
                      : term_of(t, FORMAT(t, "zeros([%" PRId64 "])", 3 * pass->units), NULL, 0);
    more =
        FORMAT(t, ", recurrent_bias = $1, reset_after = %s", pass->resets_after ? "true" : "false");
  }
  return term_of(t,
                 FORMAT(t, "%s(recurrent_kernel = $0%s%s)", cells[pass->kind].step, more,
                        activation_arguments(t, pass, 3)),
                 operands, operands[1] ? 2 : 1);
}

static Outcome run_scan(Translator *t, const Direction *pass) {
  AxisSet rows = pass->x->shape.extents[1] > 1;
  Axes order = axes_of_set(1U | rows << 1 | 4U), state_order = axes_of_set(rows | 2U);
  const Term *gates = TERM(t, "$0 @ $1", tensor_arranged(t, pass->x, &order),
                           tensor_in_file_order(t, pass->kernel));
  if (pass->bias) gates = TERM(t, "$0 + $1", gates, tensor_in_file_order(t, pass->bias));
  if (pass->bias && pass->kind != CELL_GRU)
    gates = TERM(t, "$0 + $1", gates, tensor_in_file_order(t, pass->recurrent_bias));
  const Term *first = state_term(t, pass, 0, &state_order);
  if (pass->kind == CELL_LSTM)
    first = TERM(t, "[$0, $1]", first, state_term(t, pass, 1, &state_order));
  const Term *all =
      TERM(t, pass->is_reversed ? "scan($0, $1, $2, reverse = true)" : "scan($0, $1, $2)",
           step_function(t, pass), first, gates);
  return outcome_of(t, pass, TERM(t, "$0[1]", all),
                    pass->kind == CELL_LSTM ? TERM(t, "$0[0][1]", all) : NULL);
}

// ---- The node ----

// The directions side by side along a new axis.
static const Tensor *stacked(Translator *t, const Tensor **parts, int count, int axis) {
  for (int i = 0; i < count; i++) parts[i] = tensor_with_new_axis(t, parts[i], axis);
  return tensor_join(t, parts, count, axis);
}

static const Tensor *recur(Translator *t, RecurrentKind kind) {
  const Tensor *x = step_input(t, 0), *recurrent = step_input(t, IN_RECURRENT);
  if (x->shape.rank != 3 || recurrent->shape.rank != 3)
    step_refuse(t, "its input and weights need three axes");
  bool is_batch_first = step_integer(t, "layout", 0);
  if (is_batch_first) x = swap_first_axes(t, x);
  if (x->batch.stride && x->batch.axis != 1) step_refuse_mixing(t);
  ActivationLists lists = {.names = step_text(t, "activations", "")};
  int directions = step_text_is(t, "direction", "bidirectional") ? 2 : 1;
  const Tensor *sequences[2], *last[2], *last_cells[2];
  for (int i = 0; i < directions; i++) {
    Direction pass = {kind,
                      recurrent->shape.extents[2],
                      .is_reversed = i == 1 || step_text_is(t, "direction", "reverse"),
                      .resets_after = step_integer(t, "linear_before_reset", 0),
                      .x = x,
                      .ending = i ? ".reverse" : ""};
    read_weights(t, &pass, i, directions);
    read_activations(t, &pass, &lists);
    bool is_plain = pass.kernel->known && pass.recurrent_kernel->known &&
                    (!pass.bias || pass.bias->known) && !pass.peepholes &&
                    x->shape.extents[1] == 1 &&
                    (!pass.activations[2] || strcmp(pass.activations[1], pass.activations[2]) == 0);
    pass.is_live = live_steps(t, x, is_plain);
    Outcome outcome = is_plain ? run_layer(t, &pass) : run_scan(t, &pass);
    last[i] = tensor_item(t, outcome.sequence, 0, pass.is_reversed ? 0 : -1);
    if (pass.is_live)
      outcome.sequence =
          MAP(t, "where($1, $0, 0.0)", outcome.sequence, tensor_with_new_axis(t, pass.is_live, 2));
    sequences[i] = is_batch_first ? swap_first_axes(t, outcome.sequence) : outcome.sequence;
    last_cells[i] = outcome.cell;
  }
  step_give(t, 1, stacked(t, last, directions, is_batch_first));
  if (last_cells[0]) step_give(t, 2, stacked(t, last_cells, directions, is_batch_first));
  return stacked(t, sequences, directions, 1 + is_batch_first);
}

static const Tensor *simple_rnn(Translator *t) {
  return recur(t, CELL_SIMPLE);
}

static const Tensor *gru(Translator *t) {
  return recur(t, CELL_GRU);
}

static const Tensor *lstm(Translator *t) {
  return recur(t, CELL_LSTM);
}

#define RECURRENT                                                                                  \
  "activations activation_alpha activation_beta clip direction=forward|reverse|bidirectional "     \
  "hidden_size layout=0|1 "

const Operator onnx_recurrent_operators[] = {
    FLOAT_OPERATOR("RNN", 7, 3, 6, RECURRENT, simple_rnn),
    FLOAT_OPERATOR("GRU", 7, 3, 6, RECURRENT "linear_before_reset", gru),
    FLOAT_OPERATOR("LSTM", 7, 3, 8, RECURRENT "input_forget=0", lstm),
    {0},
};

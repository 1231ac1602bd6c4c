// RNN, GRU and LSTM: the library's layers where the weights are fixed and plain, else a scan.
#include "compiler/interop/onnx/operators/operators.h"

#include "compiler/interop/onnx/operators/stored.h"

#include <inttypes.h>
#include <strings.h>

typedef enum { CELL_SIMPLE, CELL_GRU, CELL_LSTM } RecurrentKind;

static const struct {
  const char *layer, *activations;
  int gates;
  int file_gate[4]; // for each of Keras's
} cells[] = {[CELL_SIMPLE] = {"simple_rnn", "Tanh", 1, {0}},
             [CELL_GRU] = {"gru", "Sigmoid,Tanh", 3, {0, 1, 2}},
             [CELL_LSTM] = {"lstm", "Sigmoid,Tanh,Tanh", 4, {0, 2, 3, 1}}};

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
  bool is_reversed, uses_relu, resets_after;
  const Tensor *x; // [time, batch, features]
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

// Whether they are relu.
static bool read_activations(Translator *t, RecurrentKind kind, int directions) {
  const char *given = step_text(t, "activations", NULL);
  const char *choices[] = {cells[kind].activations, "Relu"};
  for (int i = 0; given && i <= (kind == CELL_SIMPLE); i++)
    if (strcasecmp(given,
                   directions == 1 ? choices[i] : FORMAT(t, "%s,%s", choices[i], choices[i])) == 0)
      return i;
  if (given) step_refuse(t, "activations = %s", given);
  return false;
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
  const Term *operands[3] = {
      place_biases(t, pass, tensor_arranged(t, pass->x, &(Axes){2, {0, 2}}))};
  bool gives_cell = pass->kind == CELL_LSTM && step_output_is_read(t, 2);
  Text call = {.arena = t->arena};
  text_add(&call, "%s($0, %" PRId64 "%s%s%s, return_sequences = true%s%s", cells[pass->kind].layer,
           pass->units, pass->uses_relu ? ", activation = relu" : "",
           pass->bias ? "" : ", use_bias = false",
           pass->kind == CELL_GRU && !pass->resets_after ? ", reset_after = false" : "",
           gives_cell ? ", return_state = true" : "",
           pass->is_reversed ? ", go_backwards = true" : "");
  int count = 1;
  if (pass->states[0] || pass->states[1]) {
    for (; count < (pass->kind == CELL_LSTM ? 3 : 2); count++)
      operands[count] = state_term(t, pass, count - 1, &(Axes){1, {1}});
    text_add(&call, ", initial_state = %s", count == 3 ? "[$1, $2]" : "$1");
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

static const Term *turn_function(Translator *t, const Direction *pass) {
  const Term *kernel = tensor_in_file_order(t, pass->recurrent_kernel);
  if (pass->kind == CELL_SIMPLE)
    return TERM(t,
                FORMAT(t, "simple_rnn_turn(recurrent_kernel = $0, activation = %s)",
                       pass->uses_relu ? "relu" : "tanh"),
                kernel);
  if (pass->kind == CELL_LSTM && !pass->peepholes)
    return TERM(t, "lstm_turn(recurrent_kernel = $0)", kernel);
  if (pass->kind == CELL_LSTM)
    return TERM(t, "lstm_turn(recurrent_kernel = $0, peepholes = $1)", kernel,
                tensor_in_file_order(t, pass->peepholes));
  const Term *bias = pass->bias
                         ? tensor_in_file_order(t, pass->recurrent_bias)
                         : term_of(t, FORMAT(t, "zeros([%" PRId64 "])", 3 * pass->units), NULL, 0);
  return TERM(t,
              FORMAT(t, "gru_turn(recurrent_kernel = $0, recurrent_bias = $1, reset_after = %s)",
                     pass->resets_after ? "true" : "false"),
              kernel, bias);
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
           turn_function(t, pass), first, gates);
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
  const Tensor *lengths = step_known_input(t, IN_LENGTHS, "the sequences' lengths");
  if (lengths && !constant_is_all(lengths, (double)x->shape.extents[0]))
    step_refuse(t, "its sequences have different lengths");
  int directions = step_text_is(t, "direction", "bidirectional") ? 2 : 1;
  const Tensor *sequences[2], *last[2], *last_cells[2];
  for (int i = 0; i < directions; i++) {
    Direction pass = {kind,
                      recurrent->shape.extents[2],
                      .is_reversed = i == 1 || step_text_is(t, "direction", "reverse"),
                      .uses_relu = read_activations(t, kind, directions),
                      .resets_after = step_integer(t, "linear_before_reset", 0),
                      .x = x,
                      .ending = i ? ".reverse" : ""};
    read_weights(t, &pass, i, directions);
    bool is_plain = pass.kernel->known && pass.recurrent_kernel->known &&
                    (!pass.bias || pass.bias->known) && !pass.peepholes && x->shape.extents[1] == 1;
    Outcome outcome = is_plain ? run_layer(t, &pass) : run_scan(t, &pass);
    sequences[i] = is_batch_first ? swap_first_axes(t, outcome.sequence) : outcome.sequence;
    last[i] = tensor_item(t, outcome.sequence, 0, pass.is_reversed ? 0 : -1);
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

#define RECURRENT "activations direction=forward|reverse|bidirectional hidden_size layout=0|1 "

const Operator onnx_recurrent_operators[] = {
    FLOAT_OPERATOR("RNN", 7, 3, 6, RECURRENT, simple_rnn),
    FLOAT_OPERATOR("GRU", 7, 3, 6, RECURRENT "linear_before_reset", gru),
    FLOAT_OPERATOR("LSTM", 7, 3, 8, RECURRENT "input_forget=0", lstm),
    {0},
};

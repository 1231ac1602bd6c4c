// A training step as a series of turns. In each, the optimizers of one objective update their
// params, `times` times over. The model is evaluated only once, at the weights with which the step
// begins, and that gives the logs. A turn that meets other weights is a replay of it.
#include "compiler/evaluate/index_checks.h"
#include "compiler/lower/lowering.h"
#include "ir/graph/random.h"

typedef LIST(const Optimizer *) Turn;
typedef LIST(Turn) TurnList;

const Node *repetition(Evaluator *evaluator) {
  evaluator->has_probes = true; // so that it ends up as 0 outside a loop
  return graph_variable(evaluator->graph, FIRST_PROBE, TYPE_I32, &(Shape){0});
}

static void check_claims(const Lowering *lowering, const Optimizer *a, const Optimizer *b) {
  for (int i = 0; a->objective == b->objective && i < a->weight_count; i++)
    if (optimizer_takes(a, i) && optimizer_takes(b, i))
      fail(lowering->evaluator,
           "`%s` and `%s` minimize the same, and both would train `%s`\n"
           "help: part the params between them with `only` and `except`",
           a->function->declaration->name, b->function->declaration->name,
           lowering->module->variables.items[i].name);
}

static bool can_share_gradient(const Optimizer *a, const Optimizer *b) {
  return a->objective == b->objective && a->times == b->times && !a->searches && !b->searches;
}

static TurnList find_turns(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  Optimizer *all = lowering->optimizers.items;
  TurnList turns = {0};
  for (Optimizer *optimizer = all; optimizer < all + lowering->optimizers.count; optimizer++) {
    point_at(evaluator, optimizer->span);
    label_nodes(lowering, "loss");
    optimizer->objective = objective_of(lowering, optimizer->common[COMMON_MINIMIZE]);
    for (const Optimizer *earlier = all; earlier < optimizer; earlier++)
      check_claims(lowering, earlier, optimizer);
    int turn = 0;
    while (turn < turns.count && !can_share_gradient(turns.items[turn].items[0], optimizer)) turn++;
    if (turn == turns.count) PUSH(evaluator->arena, turns, {0});
    PUSH(evaluator->arena, turns.items[turn], optimizer);
  }
  return turns;
}

static void assign(Evaluator *evaluator, const Entry *updates, NodeList values) {
  for (int i = 0; i < updates->assignments.count; i++)
    evaluator->weights.items[updates->assignments.items[i].variable]->current = values.items[i];
}

// The updates that the model makes to its states, which each turn makes anew. It takes them back.
static Entry withdraw_states(Evaluator *evaluator) {
  Entry states = {0};
  for (int i = 0; i < evaluator->weights.count; i++) {
    Weight *weight = evaluator->weights.items[i];
    const Variable *variable = variable_of(evaluator, weight);
    if (variable->role != ROLE_STATE || weight->current == variable->node) continue;
    PUSH(evaluator->arena, states.assignments, (Assignment){i, weight->current});
    weight->current = variable->node;
  }
  return states;
}

static void check_indices_so_far(Evaluator *evaluator) {
  add_index_checks(evaluator, false);
  evaluator->index_checks.count = 0;
}

// What one update does to the variables, as if it were the step's only one.
static Entry update_alone(Lowering *lowering, Turn turn, const Entry *states,
                          TfccTraining *training) {
  Evaluator *evaluator = lowering->evaluator;
  Entry so_far = take_updates(lowering, false);
  assign(evaluator, states, entry_roots(evaluator->arena, states));
  apply_optimizers(lowering, turn.items, turn.count, training);
  check_indices_so_far(evaluator);
  Entry updates = take_updates(lowering, false);
  assign(evaluator, &so_far, entry_roots(evaluator->arena, &so_far));
  return updates;
}

// Several times are a scan, whose carries are the variables that change.
static void repeat(Lowering *lowering, const Entry *updates, int64_t times, uint32_t salt) {
  Evaluator *evaluator = lowering->evaluator;
  Graph *graph = evaluator->graph;
  const Loop *loop = times > 1 ? graph_loop(graph, NULL, times, false) : NULL;
  const Node **values = current_values(evaluator);
  NodeList carries = {0}, first = {0}, next = entry_roots(evaluator->arena, updates);
  for (int i = 0; loop && i < next.count; i++) {
    const Node **value = &values[updates->assignments.items[i].variable];
    PUSH(evaluator->arena, first, *value);
    *value = graph_scan_carry(graph, loop, i, (*value)->type, (*value)->shape, false);
    PUSH(evaluator->arena, carries, *value);
  }
  replay(lowering, (Replay){values, loop, salt}, next);
  if (carries.count) {
    const Node *scan = graph_scan(graph, loop, next.count, carries.items, first.items, next.items);
    for (int i = 0; i < next.count; i++) next.items[i] = graph_scan_final(graph, scan, i);
  }
  assign(evaluator, updates, next);
}

void lower_turns(Lowering *lowering, TfccTraining *training) {
  Evaluator *evaluator = lowering->evaluator;
  TurnList turns = find_turns(lowering);
  check_indices_so_far(evaluator);
  Entry states = withdraw_states(evaluator);
  for (int i = 0; i < turns.count; i++) {
    Turn turn = turns.items[i];
    if (i == 0 && turn.items[0]->times == 1) { // it meets the weights as they are
      assign(evaluator, &states, entry_roots(evaluator->arena, &states));
      apply_optimizers(lowering, turn.items, turn.count, training);
      check_indices_so_far(evaluator);
    } else {
      Entry updates = update_alone(lowering, turn, &states, training);
      repeat(lowering, &updates, turn.items[0]->times, random_mix(~(uint32_t)i));
    }
  }
}

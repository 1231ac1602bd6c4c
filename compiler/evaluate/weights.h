// `param`, `state` and `update`.
#pragma once

#include "compiler/evaluate/evaluator.h"

// Each returns what the name means from that line on.
const Node *declare_weight(Evaluator *evaluator, const char *name,
                           const SyntaxStatement *statement);
const Node *update_weight(Evaluator *evaluator, const char *name, const SyntaxStatement *statement);

// The state that will hold the mean of x over the training rows.
const Node *declare_data_mean(Evaluator *evaluator, const Node *x, const Node *initial);

Weight *find_weight(const Evaluator *evaluator, const char *path); // or NULL
// A variable with a name that no other has.
Weight *add_weight(Evaluator *evaluator, const char *path, TfccRole role, const Node *initial);

static inline Variable *variable_of(const Evaluator *evaluator, const Weight *weight) {
  return &evaluator->model->module.variables.items[weight->index];
}

// The weight that a node is the leaf of, or NULL.
static inline Weight *weight_behind(const Evaluator *evaluator, const Node *node) {
  bool is_weight = node->op == OP_VARIABLE && node->index < evaluator->weights.count;
  return is_weight ? evaluator->weights.items[node->index] : NULL;
}

_Noreturn void fail_for_one_pass(Evaluator *evaluator, const char *path, bool in_training);

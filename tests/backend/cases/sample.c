#include "tests/backend/cases/sample.h"

#include "ir/autodiff/gradient.h"
#include "tests/backend/cases/notation.h"

#include <math.h>

Sample *sample_create(uint64_t seed) {
  Arena *arena = arena_create();
  Sample *sample = NEW(arena, Sample);
  *sample = (Sample){.arena = arena, .graph = graph_create(arena), .random = seed, .name = "case"};
  sample->module = (Module){.graph = sample->graph, .option_count = 1, .usual_rows = 32};
  PUSH(arena, sample->module.entries, (Entry){.name = ENTRY_PREDICT, .flags = ENTRY_TAKES_ROWS});
  PUSH(arena, sample->module.entries,
       (Entry){.name = ENTRY_TRAIN,
               .flags = ENTRY_TAKES_ROWS | ENTRY_IS_COLLECTIVE | ENTRY_ADVANCES_STEP});
  return sample;
}

void sample_destroy(Sample *sample) {
  arena_destroy(sample->arena);
}

void sample_begin(Sample *sample, const char *name) {
  sample->name = name;
  sample->leaves = (NodeList){0};
  sample->graph->origin = (Origin){.scope = name};
}

double sample_uniform(Sample *sample) {
  sample->random++;
  return (double)(hash_bytes(1, &sample->random, sizeof sample->random) >> 11) * 0x1p-53;
}

int sample_below(Sample *sample, int64_t limit) {
  return (int)(sample_uniform(sample) * (double)limit);
}

static double draw_one(Sample *sample, const Values *values) {
  if (values->listed) return values->listed[sample_below(sample, values->listed_count)];
  if (values->zeros > 0 && sample_uniform(sample) < values->zeros) return 0;
  double share = sample_uniform(sample);
  double width = values->high - values->low;
  if (values->step > 0)
    return values->low + values->step * floor(share * (width / values->step + 1));
  return number_rounded(sample_real(sample),
                        values->logarithmic ? pow(values->low, 1 - share) * pow(values->high, share)
                                            : values->low + share * width);
}

double *sample_draw(Sample *sample, Values values, int64_t count) {
  double *elements = NEW_ARRAY(sample->arena, double, count);
  for (int64_t i = 0; i < count; i++)
    elements[i] = values.given ? number_rounded(sample_real(sample), values.given[i])
                               : draw_one(sample, &values);
  return elements;
}

static const char *name_for(Sample *sample, const char *what, int number) {
  return arena_format(sample->arena, "%s/%s_%d", sample->name, what, number);
}

static const Node *add_column(Sample *sample, Type type, const Shape *shape, Values values) {
  int index = sample->columns.count;
  const Node *node = graph_input(sample->graph, index, type, shape);
  PUSH(sample->arena, sample->module.columns,
       (Column){.name = name_for(sample, "x", index), .node = node});
  PUSH(sample->arena, sample->columns, values);
  return node;
}

const Node *sample_column(Sample *sample, Type type, const Shape *shape, Values values) {
  const Node *node = add_column(sample, type, shape, values);
  if (type == TYPE_F32) PUSH(sample->arena, sample->leaves, node);
  return node;
}

static const Node *add_variable(Sample *sample, const char *what, TfccRole role, const Shape *shape,
                                Values values) {
  int index = sample->variables.count;
  const Node *node = graph_variable(sample->graph, index, TYPE_F32, shape);
  PUSH(sample->arena, sample->module.variables,
       (Variable){name_for(sample, what, index), node, .role = role});
  PUSH(sample->arena, sample->variables, values);
  return node;
}

const Node *sample_weight(Sample *sample, const Shape *shape, Values values) {
  const Node *node = add_variable(sample, "weight", ROLE_PARAMETER, shape, values);
  PUSH(sample->arena, sample->leaves, node);
  return node;
}

const Node *sample_state(Sample *sample, const Shape *shape, Values values) {
  return add_variable(sample, "state", ROLE_STATE, shape, values);
}

void sample_assign(Sample *sample, const Node *variable, const Node *value) {
  PUSH(sample->arena, sample->module.entries.items[SAMPLE_TRAIN].assignments,
       (Assignment){variable->index, value});
}

static void add_output(Sample *sample, int entry, const char *what, const Node *value) {
  const char *name = name_for(sample, what, value->id);
  PUSH(sample->arena, sample->module.entries.items[entry].outputs,
       (Output){.name = name, .value = value});
}

void sample_output(Sample *sample, const Node *value, Tolerance tolerance) {
  if (value->type == TYPE_U8 || value->type == TYPE_BOOL)
    value = graph_cast(sample->graph, value, TYPE_I32);
  add_output(sample, SAMPLE_PREDICT, "node", value);
  PUSH(sample->arena, sample->tolerances, tolerance);
}

const Node *sample_weigh(Sample *sample, const Node *y) {
  const Node *weights = y->batched ? add_column(sample, TYPE_F32, y->shape, AROUND_ZERO)
                                   : sample_state(sample, y->shape, AROUND_ZERO);
  const Node *sum = sum_all(sample, multiply(sample, y, weights));
  return y->batched ? graph_batch_sum(sample->graph, sum) : sum;
}

static void descend(Sample *sample, const Node *weight, const Node *gradient) {
  const Node *kept = add_variable(sample, "gradient", ROLE_OPTIMIZER, weight->shape, AROUND_ZERO);
  const Node *velocity = add(sample, scale(sample, kept, 0.5), gradient);
  sample_assign(sample, kept, velocity);
  if (sample->variables.items[weight->index].step > 0) return;
  sample_assign(sample, weight, add(sample, weight, scale(sample, velocity, -0x1p-14)));
}

void sample_train(Sample *sample, const Node *y, Smoothness smoothness) {
  sample_output(sample, y, ROUNDED);
  NodeList leaves = sample->leaves;
  const Node **gradients = NEW_ARRAY(sample->arena, const Node *, leaves.count);
  Objective objective = {.name = sample->name, .loss = sample_weigh(sample, y)};
  differentiate(sample->graph, objective.loss, leaves.items, leaves.count, gradients);
  sample->graph->origin.phase = PHASE_UPDATE;
  for (int i = 0; i < leaves.count; i++) {
    const Node *leaf = leaves.items[i];
    PUSH(sample->arena, objective.leaves, leaf);
    PUSH(sample->arena, objective.gradients, gradients[i]);
    if (gradients[i] && leaf->batched) add_output(sample, SAMPLE_TRAIN, "gradient", gradients[i]);
    if (gradients[i] && !leaf->batched) descend(sample, leaf, gradients[i]);
  }
  if (smoothness == SMOOTH) PUSH(sample->arena, sample->smooth, objective);
  sample_begin(sample, sample->name);
}

SampleData sample_data(Sample *sample, int64_t rows) {
  const Module *module = &sample->module;
  const double settings[] = {[SETTING_SEED] = 1234,
                             [SETTING_STEP] = 7,
                             [SETTING_EPOCH] = 2,
                             [SETTING_STEPS_PER_EPOCH] = 3,
                             [SETTING_BATCH_ROWS] = (double)rows,
                             [SETTING_RATE_SCALE] = 0.25,
                             [SETTING_FIRST_OPTION] = 0.75};
  SampleData data = {.columns = NEW_ARRAY(sample->arena, double *, module->columns.count),
                     .variables = NEW_ARRAY(sample->arena, double *, module->variables.count),
                     .settings = arena_copy(sample->arena, settings, sizeof settings)};
  for (int i = 0; i < module->columns.count; i++) {
    int64_t count = rows * shape_size(module->columns.items[i].node->shape);
    data.columns[i] = sample_draw(sample, sample->columns.items[i], count);
  }
  for (int i = 0; i < module->variables.count; i++) {
    int64_t count = shape_size(module->variables.items[i].node->shape);
    data.variables[i] = sample_draw(sample, sample->variables.items[i], count);
  }
  return data;
}

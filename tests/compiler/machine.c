#include "tests/compiler/machine.h"

#include "ir/interpreter/interpreter.h"

#include <math.h>
#include <string.h>

static double **run_on_rows(Machine *machine, const Entry *entry, int64_t first, int64_t rows) {
  const Module *module = &machine->model->module;
  const double **inputs = NEW_ARRAY(machine->arena, const double *, module->columns.count);
  for (int i = 0; i < module->columns.count; i++)
    inputs[i] = machine->columns[i] + first * shape_size(module->columns.items[i].node->shape);
  machine->settings[SETTING_BATCH_ROWS] = (double)rows;
  LeafValues bindings = {.rows = rows,
                         .inputs = inputs,
                         .variables = (const double *const *)machine->variables,
                         .settings = machine->settings};

  NodeList roots = entry_roots(machine->arena, entry);
  double **values = NEW_ARRAY(machine->arena, double *, roots.count);
  interpret(machine->arena, module->graph, &bindings, roots.items, roots.count, values);
  for (int i = 0; i < entry->assignments.count; i++) {
    size_t bytes = (size_t)shape_size(roots.items[i]->shape) * sizeof(double);
    values[i] = arena_copy(machine->arena, values[i], bytes);
  }
  for (int i = 0; i < entry->assignments.count; i++)
    machine->variables[entry->assignments.items[i].variable] = values[i];
  return values + entry->assignments.count;
}

double **machine_run(Machine *machine, const char *name) {
  return run_on_rows(machine, module_entry(&machine->model->module, name), 0, machine->rows);
}

static void zero_totals(Machine *machine) {
  const Module *module = &machine->model->module;
  for (int i = 0; i < module->variables.count; i++) {
    const Variable *variable = &module->variables.items[i];
    if (variable->role >= ROLE_TOTAL)
      machine->variables[i] = NEW_ARRAY(machine->arena, double, shape_size(variable->node->shape));
  }
}

static double batches_of(const Machine *machine) {
  return ceil((double)machine->rows / (double)machine->batch_size);
}

Machine machine_start(Arena *arena, const Model *model, int64_t rows) {
  const Module *module = &model->module;
  Machine machine = {
      .arena = arena,
      .model = model,
      .rows = rows,
      .columns = NEW_ARRAY(arena, double *, module->columns.count),
      .variables = NEW_ARRAY(arena, double *, module->variables.count),
      .settings = NEW_ARRAY(arena, double, SETTING_FIRST_OPTION + module->option_count),
  };
  for (int i = 0; i < module->columns.count; i++)
    machine.columns[i] =
        NEW_ARRAY(arena, double, shape_size(module->columns.items[i].node->shape) * rows);
  for (int i = 0; i < model->options.count; i++)
    machine.settings[SETTING_FIRST_OPTION + i] = model->options.items[i].value;
  machine.settings[SETTING_RATE_SCALE] = 1;
  machine.batch_size = module->usual_rows;
  machine.settings[SETTING_STEPS_PER_EPOCH] = batches_of(&machine);
  zero_totals(&machine);
  machine_run(&machine, ENTRY_INITIALIZE);
  return machine;
}

static void run_batches(Machine *machine, const Entry *entry) {
  int64_t batch = machine->batch_size;
  zero_totals(machine);
  for (int64_t first = 0; first < machine->rows; first += batch) {
    run_on_rows(machine, entry, first,
                machine->rows - first < batch ? machine->rows - first : batch);
    machine->settings[SETTING_STEP] += (entry->flags & ENTRY_ADVANCES_STEP) != 0;
  }
}

void machine_pass(Machine *machine, const char *name) {
  run_batches(machine, module_entry(&machine->model->module, name));
}

void machine_prepare(Machine *machine) {
  const Module *module = &machine->model->module;
  for (int i = 0; i < module->entries.count; i++)
    if (module->entries.items[i].flags & ENTRY_IS_PREPARATION)
      run_batches(machine, &module->entries.items[i]);
}

static void train_stage(Machine *machine, const TfccTraining *stage) {
  machine->batch_size = stage->batch_size;
  machine->settings[SETTING_STEP] = 0;
  machine->settings[SETTING_STEPS_PER_EPOCH] = batches_of(machine);
  machine_run(machine, arena_format(machine->arena, "%s" ENTRY_BEGIN, stage->prefix));
  for (int64_t epoch = 0; epoch < stage->epochs; epoch++) {
    machine->settings[SETTING_EPOCH] = (double)epoch;
    machine->settings[SETTING_SAME_ROWS] = epoch > 0 && batches_of(machine) == 1;
    machine_pass(machine, arena_format(machine->arena, "%s" ENTRY_TRAIN, stage->prefix));
  }
}

void machine_train(Machine *machine) {
  const Model *model = machine->model;
  for (int stage = 0; stage < model->stages.count; stage++) {
    train_stage(machine, &model->stages.items[stage]);
    for (int i = 0; i < model->module.variables.count; i++) {
      const Variable *variable = &model->module.variables.items[i];
      if (variable->average_of && variable->stage == stage)
        machine->variables[variable->average_of - 1] = machine->variables[i];
    }
  }
}

int machine_variable(const Machine *machine, const char *name) {
  const Module *module = &machine->model->module;
  for (int i = 0; i < module->variables.count; i++)
    if (strcmp(module->variables.items[i].name, name) == 0) return i;
  return -1;
}

// The library against results that the scripts in keras/ took from Keras and PyTorch. To keep those
// small, data and first weights come from a formula, and a tensor is recorded as its norm and two
// projections.
#include "ir/graph/random.h"
#include "tests/compiler/cases.h"
#include "tests/compiler/machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 7 };
static const double tolerance = 2e-4; // of the norm
static const double rounding = 2e-6;  // what Keras's floats may have lost in each element

// From 0 to 1, and exact in a float.
static double noise(const char *name, int64_t element) {
  uint32_t key = 0;
  for (; *name; name++) key = random_mix(key + (unsigned char)*name);
  return (random_mix(key + (uint32_t)element) >> 16) / 65536.0;
}

static void read_numbers(const Case *loaded, const char *text, double *numbers, int count) {
  for (int i = 0; i < count; i++) {
    char *end = NULL;
    numbers[i] = strtod(text, &end);
    cr_assert_neq(end, text, "%s: expected a number at \"%s\"", loaded->name, text);
    text = end;
  }
}

static const char *recorded(const Case *loaded, const char *what, const char *name) {
  const char *cursor = loaded->source;
  return next_expectation(loaded, &cursor, arena_format(loaded->arena, "# %s %s: ", what, name));
}

static void divide_by_sums(double *elements, int64_t count, int64_t width) {
  for (double *row = elements; row < elements + count; row += width) {
    double sum = 0;
    for (int64_t i = 0; i < width; i++) sum += row[i];
    for (int64_t i = 0; i < width; i++) row[i] /= sum;
  }
}

enum { REAL, WHOLE, SHARES };

// "# range NAME: LOW HIGH KIND" changes a column from real numbers in [-1, 1).
static void fill_columns(const Case *loaded, Machine *machine) {
  const Module *module = &loaded->model->module;
  for (int i = 0; i < module->columns.count; i++) {
    const Column *column = &module->columns.items[i];
    double range[] = {-1, 1, REAL};
    const char *given = recorded(loaded, "range", column->name);
    if (given) read_numbers(loaded, given, range, 3);
    const Shape *shape = column->node->shape;
    int64_t count = ROWS * shape_size(shape);
    for (int64_t element = 0; element < count; element++) {
      double value = range[0] + (range[1] - range[0]) * noise(column->name, element);
      machine->columns[i][element] = range[2] == WHOLE ? floor(value) : value;
    }
    if (range[2] == SHARES)
      divide_by_sums(machine->columns[i], count, shape->extents[shape->rank - 1]);
  }
}

static bool is_weight(const Variable *variable) {
  return is_weight_role(variable->role);
}

static double first_weight(const char *name, int64_t element) {
  return noise(name, element) - 0.5 + (strstr(name, "variance") || strstr(name, "gain"));
}

static void expect_tensor(const Case *loaded, const char *what, const char *name,
                          const Shape *shape, const double *elements, int64_t count) {
  const char *line = recorded(loaded, what, name);
  const char *lengths = shape_text(loaded->arena, shape);
  bool fits = line && strncmp(line, lengths, strlen(lengths)) == 0;
  cr_expect(fits, "%s: %s %s is %s, but in Keras %s", loaded->name, what, name, lengths,
            line ? line : "missing");
  if (!fits) return;
  double wanted[3];
  read_numbers(loaded, line + strlen(lengths), wanted, 3);
  double found[3] = {0};
  for (int64_t element = 0; element < count; element++) {
    found[0] += elements[element] * elements[element];
    found[1] += elements[element] * (2 * noise("first", element) - 1);
    found[2] += elements[element] * (2 * noise("second", element) - 1);
  }
  found[0] = sqrt(found[0]);
  double allowed = tolerance * wanted[0] + rounding * sqrt((double)count);
  bool agrees = true;
  for (int i = 0; i < 3; i++) agrees &= fabs(found[i] - wanted[i]) <= allowed;
  cr_expect(agrees, "%s: %s %s is %g %g %g, but in Keras %s", loaded->name, what, name, found[0],
            found[1], found[2], line);
}

static int count_lines(const Case *loaded, const char *marker) {
  int count = 0;
  for (const char *cursor = loaded->source; next_expectation(loaded, &cursor, marker);) count++;
  return count;
}

static void expect_report(const Case *loaded, Machine *machine, const char *what) {
  const Entry *report = module_entry(&loaded->model->module, ENTRY_REPORT);
  double **values = machine_run(machine, ENTRY_REPORT);
  int compared = 0;
  for (int i = 0; i < report->outputs.count; i++) {
    const char *name = report->outputs.items[i].name;
    const char *line = recorded(loaded, what, name);
    if (!line) continue; // Keras logs neither the rate nor the terms
    double wanted = 0;
    read_numbers(loaded, line, &wanted, 1);
    cr_expect(fabs(values[i][0] - wanted) <= tolerance * fabs(wanted) + rounding,
              "%s: %s %s is %g, but in Keras %g", loaded->name, what, name, values[i][0], wanted);
    compared++;
  }
  cr_expect(compared && compared == count_lines(loaded, formatted("# %s ", what)),
            "%s: some of what Keras logs is missing", loaded->name);
}

static void expect_changes(const Case *loaded, const Machine *machine) {
  const Module *module = &loaded->model->module;
  int weights = 0;
  for (int i = 0; i < module->variables.count; i++) {
    const Variable *variable = &module->variables.items[i];
    if (!is_weight(variable)) continue;
    int64_t size = shape_size(variable->node->shape);
    double *changes = NEW_ARRAY(loaded->arena, double, size);
    for (int64_t element = 0; element < size; element++)
      changes[element] = machine->variables[i][element] - first_weight(variable->name, element);
    expect_tensor(loaded, "change", variable->name, variable->node->shape, changes, size);
    weights++;
  }
  cr_expect_eq(weights, count_lines(loaded, "# change "), "%s: Keras has other weights",
               loaded->name);
}

static void check_against_keras(const Case *loaded) {
  cr_expect_not_null(loaded->model, "%s: %s", loaded->name, loaded->diagnostic);
  if (!loaded->model) return;
  const Module *module = &loaded->model->module;
  Machine machine = machine_start(loaded->arena, loaded->model, ROWS);
  fill_columns(loaded, &machine);
  for (int i = 0; i < module->variables.count; i++) {
    const Variable *variable = &module->variables.items[i];
    for (int64_t element = 0; is_weight(variable) && element < shape_size(variable->node->shape);
         element++)
      machine.variables[i][element] = first_weight(variable->name, element);
  }
  machine_prepare(&machine);

  double **outputs = machine_run(&machine, ENTRY_PREDICT);
  const Entry *predict = module_entry(module, ENTRY_PREDICT);
  for (int i = 0; i < predict->outputs.count; i++) {
    const Shape *shape = predict->outputs.items[i].value->shape;
    expect_tensor(loaded, "predicted", predict->outputs.items[i].name, shape, outputs[i],
                  ROWS * shape_size(shape));
  }
  if (!loaded->model->training) return;
  machine_train(&machine);
  expect_report(loaded, &machine, "trained");
  expect_changes(loaded, &machine);
  machine_pass(&machine, ENTRY_EVALUATE);
  expect_report(loaded, &machine, "evaluated");
}

TestSuite(keras, IN_SANDBOX);

#define RECORDED(group)                                                                            \
  Test(keras, group) {                                                                             \
    for_each_case("keras/" #group ".cases", check_against_keras);                                  \
  }
RECORDED(activations)
RECORDED(attention)
RECORDED(convolutions)
RECORDED(functions)
RECORDED(images)
RECORDED(layers)
RECORDED(losses)
RECORDED(metrics)
RECORDED(optimizers)
RECORDED(recurrent)
RECORDED(training)
RECORDED(conv_lstms)
RECORDED(optimizer_arguments)
RECORDED(stages)
RECORDED(turns)
RECORDED(science)

// The programs in language/. Their comments say what is expected of them:
//   # error: TEXT      the diagnostic points at this line, and its first line holds the text
//   # marks: TEXT      it marks exactly this
//   # help: TEXT       it holds this further down
//   # weights: NAMES   those of the weights file, in order
//   # summary: TEXT    `tfcc check` prints this
//   # refuses: TEXT    this check fails at start-up
//   # row: NUMBERS     a row of data, column after column; the model is then trained on the rows
//   # prints: TEXT     the outputs after that, row after row
//   # logs: TEXT       the last epoch's report
//   # holds: NAME TEXT a variable's last value
#include "ir/support/text.h"
#include "tests/compiler/cases.h"
#include "tests/compiler/machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void expect_text(const Case *loaded, const char *marker, const char *found) {
  const char *cursor = loaded->source;
  const char *wanted = next_expectation(loaded, &cursor, marker);
  cr_expect(!wanted || strcmp(found, wanted) == 0, "%s\nwanted %s%s\n found %s%s", loaded->name,
            marker, wanted, marker, found);
}

static void expect_parts(const Case *loaded, const char *marker, const char *text) {
  const char *cursor = loaded->source;
  for (const char *part; (part = next_expectation(loaded, &cursor, marker));)
    cr_expect(strstr(text, part), "%s: no \"%s\" in\n%s", loaded->name, part, text);
}

// ---- Diagnostics ----

// The bytes of the quoted line that stand over the carets.
static const char *marked_text(const Case *loaded) {
  const char *line = strchr(loaded->diagnostic, '\n') + 1;
  const char *carets = line + strcspn(line, "\n") + 1;
  size_t column = strcspn(carets, "^");
  return formatted("%.*s", (int)strspn(carets + column, "^"), line + column);
}

static void check_refusal(const Case *loaded, const char *message, const char *place) {
  int line = 1;
  for (const char *c = loaded->source; c < place; c++) line += *c == '\n';
  const char *start = formatted("case.model:%d:", line);
  const char *first = formatted("%.*s", (int)strcspn(loaded->diagnostic, "\n"), loaded->diagnostic);
  bool is_right = strncmp(first, start, strlen(start)) == 0 && strstr(first, ": error: ") &&
                  strstr(first, message);
  cr_expect(is_right, "%s: wanted \"%s\" at line %d, but got\n%s", loaded->name, message, line,
            loaded->model ? "no error" : loaded->diagnostic);
  if (!is_right) return;
  expect_text(loaded, "# marks: ", marked_text(loaded));
  expect_parts(loaded, "# help: ", strstr(loaded->diagnostic, "^\n"));
}

// ---- Results ----

static void add_elements(Text *text, const Shape *shape, int axis, const double **elements) {
  if (axis == shape->rank) {
    double element = *(*elements)++;
    text_add(text, "%.5g", isnan(element) ? fabs(element) : fabs(element) < 1e-12 ? 0 : element);
    return;
  }
  for (int64_t i = 0; i < shape->extents[axis]; i++) {
    text_add(text, "%s", i ? ", " : "[");
    add_elements(text, shape, axis + 1, elements);
  }
  text_add(text, "]");
}

static const char *outputs_text(Machine *machine, const char *name, bool with_names) {
  const Entry *entry = module_entry(&machine->model->module, name);
  double **values = machine_run(machine, name);
  Text text = {.arena = machine->arena};
  for (int i = 0; i < entry->outputs.count; i++) {
    const Output *output = &entry->outputs.items[i];
    const double *elements = values[i];
    text_add(&text, "%s%s%s", i ? "; " : "", with_names ? output->name : "", with_names ? " " : "");
    for (int64_t row = 0; row < (output->value->batched ? machine->rows : 1); row++) {
      text_add(&text, "%s", row ? " " : "");
      add_elements(&text, output->value->shape, 0, &elements);
    }
  }
  return text_string(&text);
}

static Machine machine_with_rows(const Case *loaded, int64_t *given) {
  const Module *module = &loaded->model->module;
  const char *cursor = loaded->source;
  while (next_expectation(loaded, &cursor, "# row: ")) ++*given;
  Machine machine = machine_start(loaded->arena, loaded->model, *given ? *given : 1);
  cursor = loaded->source;
  for (int64_t row = 0; row < *given; row++) {
    char *numbers = formatted("%s", next_expectation(loaded, &cursor, "# row: "));
    for (int i = 0; i < module->columns.count; i++) {
      int64_t size = shape_size(module->columns.items[i].node->shape);
      for (int64_t element = 0; element < size; element++) {
        cr_assert(*numbers, "%s: a row is too short", loaded->name);
        machine.columns[i][row * size + element] = strtod(numbers, &numbers);
      }
    }
    cr_assert(!*numbers, "%s: a row is too long", loaded->name);
  }
  return machine;
}

static void check_variables(const Case *loaded, const Machine *machine) {
  const Module *module = &loaded->model->module;
  Text names = {.arena = loaded->arena};
  for (int i = 0; i < module->variables.count; i++)
    if (is_weight_role(module->variables.items[i].role))
      text_add(&names, "%s%s", names.length ? " " : "", module->variables.items[i].name);
  expect_text(loaded, "# weights: ", text_string(&names));

  const char *cursor = loaded->source;
  for (const char *wanted; (wanted = next_expectation(loaded, &cursor, "# holds: "));) {
    Text found = {.arena = loaded->arena};
    text_add(&found, "%.*s", (int)strcspn(wanted, " "), wanted);
    int index = machine_variable(machine, text_string(&found));
    cr_assert_geq(index, 0, "%s: there is no %s", loaded->name, text_string(&found));
    const double *elements = machine->variables[index];
    text_add(&found, " ");
    add_elements(&found, module->variables.items[index].node->shape, 0, &elements);
    cr_expect_str_eq(text_string(&found), wanted, "%s: %s", loaded->name, text_string(&found));
  }
}

static void check_start_up(const Case *loaded, Machine *machine) {
  const Entry *checks = module_entry(&loaded->model->module, ENTRY_CHECK);
  double **holds = machine_run(machine, ENTRY_CHECK);
  const char *refusal = "";
  for (int i = 0; i < checks->outputs.count; i++)
    if (holds[i][0] == 0) refusal = checks->outputs.items[i].name;
  expect_text(loaded, "# refuses: ", refusal);
  cr_expect(!*refusal || strstr(loaded->source, "# refuses: "), "%s: %s", loaded->name, refusal);
}

static void check_program(const Case *loaded) {
  const char *cursor = loaded->source;
  const char *message = next_expectation(loaded, &cursor, "# error: ");
  if (message) {
    check_refusal(loaded, message, cursor);
    return;
  }
  cr_expect_not_null(loaded->model, "%s: %s", loaded->name, loaded->diagnostic);
  if (!loaded->model) return;
  Plan empty = {.entries =
                    NEW_ARRAY(loaded->arena, EntryPlan, loaded->model->module.entries.count)};
  expect_parts(loaded, "# summary: ", model_summary(loaded->arena, loaded->model, &empty));
  int64_t rows = 0;
  Machine machine = machine_with_rows(loaded, &rows);
  check_start_up(loaded, &machine);
  if (rows && loaded->model->training) {
    machine_prepare(&machine);
    machine_train(&machine);
    expect_text(loaded, "# logs: ", outputs_text(&machine, ENTRY_REPORT, true));
  }
  expect_text(loaded, "# prints: ", outputs_text(&machine, ENTRY_PREDICT, false));
  check_variables(loaded, &machine);
}

TestSuite(language, IN_SANDBOX);

#define PROGRAMS(topic)                                                                            \
  Test(language, topic) {                                                                          \
    for_each_case("language/" #topic ".cases", check_program);                                     \
  }
PROGRAMS(syntax)
PROGRAMS(values)
PROGRAMS(tensors)
PROGRAMS(calls)
PROGRAMS(weights)
PROGRAMS(loops)
PROGRAMS(training)
PROGRAMS(procedures)
PROGRAMS(library)

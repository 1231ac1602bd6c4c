// The keys of the train block, and those of them that are only settings for the runtime.
#include "compiler/lower/lowering.h"

#include "compiler/syntax/habits.h"
#include "ir/support/text.h"

#include <inttypes.h>
#include <string.h>

static const char *const keys[] = {"loss",           "optimizer",
                                   "metrics",        "data",
                                   "epochs",         "batch_size",
                                   "shuffle",        "validation_split",
                                   "seed",           "target",
                                   "loss_weights",   "standardize_target",
                                   "class_weight",   "global_clipnorm",
                                   "early_stopping", "reduce_lr_on_plateau",
                                   "redraw",         "frozen_statistics",
                                   DATA_FLAG_KEYS};

static void check_key(Evaluator *evaluator, const Declaration *stage, const Binding *key) {
  point_at(evaluator, key->span);
  if (written_key(stage, key->name) != key->value)
    fail(evaluator, "the key `%s` is given twice\nhelp: remove one of them", key->name);
  if (stage->before && (!strcmp(key->name, "target") || !strcmp(key->name, "standardize_target")))
    fail(evaluator, "`%s` holds for all stages\nhelp: give it in the first", key->name);
  Suggestion suggestion = {.wanted = key->name};
  Text all = {.arena = evaluator->arena};
  for (int i = 0; i < COUNT_OF(keys); i++) {
    if (strcmp(keys[i], key->name) == 0) return;
    suggestion_offer(&suggestion, keys[i]);
    text_add(&all, "%s%s", i ? ", " : "\nhelp: its keys are ", keys[i]);
  }
  const char *help =
      suggestion.best ? suggestion_text(evaluator->arena, &suggestion) : text_string(&all);
  if (strcmp(key->name, "learning_rate") == 0)
    help = "\nhelp: give it to the optimizer: `adam(learning_rate = 0.001)`";
  if (help_for_habit(key->name)) help = help_for_habit(key->name);
  fail(evaluator, "the train block has no key `%s`%s", key->name, help);
}

void check_train_keys(Evaluator *evaluator) {
  const Unit *main = evaluator->program->main;
  if (!main->stages.count) return;
  for (int stage = 0; stage < main->stages.count; stage++)
    for (int i = 0; i < main->stages.items[stage]->bindings.count; i++)
      check_key(evaluator, main->stages.items[stage],
                &main->stages.items[stage]->bindings.items[i]);
  const Declaration *first = main->stages.items[0];
  point_at(evaluator, first->span);
  if (!main->model->bindings.count)
    fail(evaluator, "a model without inputs has no data to train on\n"
                    "help: give it an input, or remove the train block");
  if (!written_key(first, "loss"))
    fail(evaluator, "the train block needs a `loss`\nhelp: add one, as in `loss = mse`");
  if (!written_key(first, "optimizer"))
    fail(evaluator,
         "the train block needs an `optimizer`\nhelp: add one, as in `optimizer = adam()`");
}

const Expression *key_expression(const Evaluator *evaluator, const char *key) {
  return written_key(stage_with_key(evaluator->stage, key), key);
}

void point_at_key(Evaluator *evaluator, const char *key) {
  const Expression *expr = key_expression(evaluator, key);
  point_at(evaluator, expr ? expr->span : evaluator->stage->span);
}

// The names in a key are those of the block in which it stands.
Value train_key_with(Evaluator *evaluator, const char *key, const Value *inputs) {
  Frame frame = *evaluator->frame;
  frame.declaration = stage_with_key(evaluator->stage, key);
  frame.locals = NULL;
  if (!frame.declaration) return NONE;
  enter_frame(evaluator, &frame);
  BindingList names = evaluator->program->main->model->bindings;
  for (int local = 0; inputs && local < frame.declaration->locals.count; local++)
    for (int i = 0; i < names.count; i++)
      if (strcmp(frame.declaration->locals.items[local].name, names.items[i].name) == 0)
        frame.locals[local] = inputs[i];
  Value value = evaluate(evaluator, written_key(frame.declaration, key));
  leave_frame(evaluator);
  point_at_key(evaluator, key);
  return value;
}

Value train_key(Evaluator *evaluator, const char *key) {
  return train_key_with(evaluator, key, NULL);
}

static int64_t integer_key(Evaluator *evaluator, const char *key, int64_t least, int64_t most,
                           int64_t otherwise) {
  Value value = train_key(evaluator, key);
  if (is_none(value)) return otherwise;
  int64_t integer = to_integer(evaluator, value, arena_format(evaluator->arena, "`%s`", key));
  if (integer < least || integer > most)
    fail(evaluator, "`%s` must be from %" PRId64 " to %" PRId64 ", but is %" PRId64, key, least,
         most, integer);
  return integer;
}

// ---- Data ----

void read_redraw(Lowering *lowering) {
  Evaluator *evaluator = lowering->evaluator;
  const Unit *main = evaluator->program->main;
  lowering->redraws = main->data && !main->data->bindings.count;
  Frame frame = {.declaration = evaluator->stage, .site = &lowering->site};
  evaluator->purpose = FOR_CONST;
  enter_frame(evaluator, &frame);
  Value examples = train_key(evaluator, "examples"), redraw = train_key(evaluator, "redraw");
  if (!lowering->redraws && !(is_none(examples) && is_none(redraw)))
    fail(evaluator, "this key is for examples that are made up\nhelp: add a `data() { ... }` "
                    "block, or remove it");
  if (!is_none(redraw)) lowering->redraws = to_bool(evaluator, redraw, "`redraw`");
  leave_frame(evaluator);
}

static const char *choice_key(Evaluator *evaluator, const char *key, Value value,
                              const char *choices) {
  const char *word =
      value.kind == VALUE_BOOL ? value_text(evaluator, value) : to_string(evaluator, value, key);
  if (strchr(word, '|') || !strstr(arena_format(evaluator->arena, "|%s|", choices),
                                   arena_format(evaluator->arena, "|%s|", word)))
    fail(evaluator, "`%s` must be one of %s", key, choices);
  return word;
}

// The key's value as its flag would give it.
static const char *flag_text(Evaluator *evaluator, const char *key, Value value) {
  static const char *const choices[][2] = {{"header", HEADER_CHOICES},
                                           {"decimal", DECIMAL_CHOICES},
                                           {"missing", MISSING_CHOICES},
                                           {"validation_by", VALIDATION_CHOICES}};
  for (int i = 0; i < COUNT_OF(choices); i++)
    if (strcmp(key, choices[i][0]) == 0) return choice_key(evaluator, key, value, choices[i][1]);
  if (strcmp(key, "stride") == 0 || strcmp(key, "examples") == 0)
    return arena_format(evaluator->arena, "%" PRId64, integer_key(evaluator, key, 1, INT32_MAX, 0));
  if (value.kind == VALUE_STRING) return value.string;
  if (value.kind != VALUE_LIST || strcmp(key, "missing_values") != 0)
    value = list_of(evaluator, &value, 1);
  Text text = {.arena = evaluator->arena};
  for (int i = 0; i < value.count; i++)
    text_add(&text, "%s%.15g", i ? "," : "",
             to_number(evaluator, value.items[i], arena_format(evaluator->arena, "`%s`", key)));
  return text_string(&text);
}

static const char *const *read_data_flags(Evaluator *evaluator) {
  static const char *const names[] = {DATA_FLAG_KEYS};
  LIST(const char *) flags = {0};
  for (int i = 0; i < COUNT_OF(names); i++) {
    Value value = train_key(evaluator, names[i]);
    if (is_none(value)) continue;
    char *flag = arena_format(evaluator->arena, "%s", names[i]), *bar = strchr(flag, '_');
    if (bar) *bar = '-';
    PUSH(evaluator->arena, flags, flag);
    PUSH(evaluator->arena, flags, flag_text(evaluator, names[i], value));
  }
  PUSH(evaluator->arena, flags, NULL);
  return flags.items;
}

// ---- Watches ----

static const char *mode_of(const Lowering *lowering, const char *monitor) {
  Evaluator *evaluator = lowering->evaluator;
  const char *name = strncmp(monitor, "val_", 4) == 0 ? monitor + 4 : monitor;
  TfccBetter better = better_of(lowering, name);
  if (better != BETTER_UNKNOWN) return better == BETTER_HIGHER ? "max" : "min";
  if (logger_of(evaluator, name))
    fail(evaluator,
         "`%s` does not say whether a higher or a lower `%s` is better\n"
         "help: add `mode = \"max\"` or `mode = \"min\"` here",
         logger_of(evaluator, name), name);
  const Function *metric = table_find(&lowering->metrics, name, strlen(name));
  fail(evaluator,
       "`%s` does not say whether a higher or a lower value is better\n"
       "help: add `mode = \"max\"` or `mode = \"min\"` here, or give its def the argument "
       "`better = \"higher\"` or `better = \"lower\"`",
       metric->declaration->name);
}

static void check_monitor(const Lowering *lowering, const char *monitor) {
  Evaluator *evaluator = lowering->evaluator;
  Text all = {.arena = evaluator->arena};
  for (int i = 0; i < lowering->report.outputs.count; i++) {
    const char *name = lowering->report.outputs.items[i].name;
    if (strcmp(name, "learning_rate") == 0) continue;
    if (strcmp(monitor, name) == 0 || (!strncmp(monitor, "val_", 4) && !strcmp(monitor + 4, name)))
      return;
    text_add(&all, "%s\"%s\"", i ? ", " : "", name);
  }
  fail(evaluator, "there is no metric \"%s\" to monitor\nhelp: there are %s, each also with `val_`",
       monitor, text_string(&all));
}

// The library's def of the key's name checks its arguments, and lists them in TfccWatch's order.
static TfccWatch read_watch(const Lowering *lowering, const char *key) {
  Evaluator *evaluator = lowering->evaluator;
  Value watch = train_key(evaluator, key);
  if (is_none(watch)) return (TfccWatch){0};
  if (watch.kind == VALUE_FUNCTION) watch = call_function(evaluator, watch.function, NULL, 0);
  if (watch.count != 9 || !values_equal(evaluator, watch.items[0], string_value(key)))
    fail(evaluator, "expected a call of `%s`\nhelp: write `%s = %s(patience = 10)`", key, key, key);
  const Value *items = watch.items;
  TfccWatch read = {
      .monitor = to_string(evaluator, items[1], "`monitor`"),
      .mode = to_string(evaluator, items[2], "`mode`"),
      .min_delta = to_number(evaluator, items[3], "`min_delta`"),
      .patience = to_integer(evaluator, items[4], "`patience`"),
      .start_from_epoch = to_integer(evaluator, items[5], "`start_from_epoch`"),
      .factor = to_number(evaluator, items[6], "`factor`"),
      .min_lr = to_number(evaluator, items[7], "`min_lr`"),
      .cooldown = to_integer(evaluator, items[8], "`cooldown`"),
  };
  check_monitor(lowering, read.monitor);
  if (strcmp(read.mode, "auto") == 0) read.mode = mode_of(lowering, read.monitor);
  return read;
}

void read_training(Lowering *lowering, TfccTraining *training) {
  Evaluator *evaluator = lowering->evaluator;
  Value data = train_key(evaluator, "data");
  if (!is_none(data)) training->data = to_string(evaluator, data, "`data`");
  training->epochs = integer_key(evaluator, "epochs", 1, INT32_MAX, 1);
  training->batch_size = integer_key(evaluator, "batch_size", 1, INT32_MAX, 32);
  training->seed = integer_key(evaluator, "seed", 0, INT32_MAX, 0);
  Value shuffle = train_key(evaluator, "shuffle");
  training->shuffle = is_none(shuffle) || to_bool(evaluator, shuffle, "`shuffle`");
  Value split = train_key(evaluator, "validation_split");
  if (!is_none(split))
    training->validation_split = to_number(evaluator, split, "`validation_split`");
  if (!(training->validation_split >= 0 && training->validation_split < 1))
    fail(evaluator, "`validation_split` must be at least 0 and below 1");
  training->flags = read_data_flags(evaluator);
  training->redraws = lowering->redraws;
  training->parameters = count_taken(lowering);
  training->early_stopping = read_watch(lowering, "early_stopping");
  training->plateau = read_watch(lowering, "reduce_lr_on_plateau");
}

#include "runtime/commands/invocation.h"

#include "runtime/device/gpu/gpu.h"
#include "runtime/study/space.h"
#include "runtime/support/heap.h"
#include "runtime/support/json.h"
#include "runtime/support/nearest.h"
#include "runtime/support/shell.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 4096, MOST_GPUS = 64, MOST_FOLDS = 10000 };

static bool read_count(const FlagArgument *argument, int most, int *count, Error *error) {
  int64_t value = 0;
  bool ok = flag_integer(argument, 1, most, &value, error);
  *count = (int)value;
  return ok;
}

static bool read_share(const FlagArgument *argument, double *share, Error *error) {
  return (flag_number(argument, share, error) && *share >= 0 && *share < 1) ||
         FAIL(error, "--%s takes a share from 0 to below 1, such as 0.2, not '%s'", argument->name,
              argument->value);
}

static bool read_option(const FlagArgument *argument, NumberType type, double *option,
                        Error *error) {
  double value = 0;
  if (!flag_number(argument, &value, error)) return false;
  if (fabs(value) > number_largest(type))
    return FAIL(error, "--%s %s is too large for an %s", argument->name, argument->value,
                number_name(type));
  *option = value;
  return true;
}

static bool read_codes(const FlagArgument *argument, MissingCodes *codes, Error *error) {
  AUTO_FREE char *list = heap_format("%s", argument->value);
  codes->count = 0;
  for (char *rest = *list ? list : NULL; rest;) {
    if (codes->count == MOST_MISSING_CODES)
      return FAIL(error, "--%s takes at most %d numbers", argument->name, MOST_MISSING_CODES);
    FlagArgument one = {.name = argument->name, .value = strsep(&rest, ",")};
    if (!flag_number(&one, &codes->values[codes->count++], error)) return false;
  }
  return true;
}

static bool read_choice(Invocation *invocation, FlagId id, const FlagArgument *argument,
                        Error *error) {
  int choice = 0;
  if (!flag_choice(argument, program_flags[id].value, &choice, error)) return false;
  if (id == FLAG_HEADER) invocation->header = (HeaderChoice)choice;
  if (id == FLAG_DECIMAL) invocation->decimal = "\0.,"[choice];
  if (id == FLAG_MISSING) invocation->rows.drops_missing = choice;
  if (id == FLAG_VALIDATION_BY) invocation->rows.validation_by = (ValidationChoice)choice;
  if (id == FLAG_VALIDATION_BY) invocation->rows.names_validation_by = true;
  if (id == FLAG_SPLIT) invocation->split = (Split)choice;
  if (id == FLAG_DEVICE) invocation->device = (DeviceChoice)choice;
  if (id == FLAG_PRECISION) invocation->precision = (PrecisionId)choice;
  return true;
}

static bool read_callbacks(TfccTraining *training, const FlagArgument *argument, Error *error) {
  bool keeps = true;
  if (!flag_boolean(argument, &keeps, error)) return false;
  if (!keeps) training->early_stopping.monitor = training->plateau.monitor = NULL;
  return true;
}

static const char *unless_none(const char *value) {
  return strcmp(value, "none") == 0 ? NULL : value;
}

// Flags that are not named here are text, or are read by `job`.
static bool read_value(Invocation *invocation, FlagId id, const FlagArgument *argument,
                       Error *error) {
  TfccTraining *training = &invocation->training;
  RowChoices *rows = &invocation->rows;
  switch (id) {
  case FLAG_GROUPS: rows->groups = argument->value; return true;
  case FLAG_VALIDATION_FROM: rows->validation_from = unless_none(argument->value); return true;
  case FLAG_TEST_FROM: rows->test_from = unless_none(argument->value); return true;
  case FLAG_MISSING_VALUES: return read_codes(argument, &rows->missing_values, error);
  case FLAG_STRIDE: return flag_integer(argument, 1, INT32_MAX, &rows->stride, error);
  case FLAG_EXAMPLES: return flag_integer(argument, 1, INT32_MAX, &invocation->examples, error);
  case FLAG_BATCH_SIZE: return flag_integer(argument, 1, INT32_MAX, &training->batch_size, error);
  case FLAG_SEED: return flag_integer(argument, 0, UINT32_MAX, &training->seed, error);
  case FLAG_CALLBACKS: return read_callbacks(training, argument, error);
  case FLAG_TRIALS: return flag_integer(argument, 1, MOST_TRIALS, &invocation->trials, error);
  case FLAG_FOLDS: return read_count(argument, MOST_FOLDS, &invocation->folds, error);
  case FLAG_FOLD: return read_count(argument, MOST_FOLDS, &invocation->fold, error);
  case FLAG_SHUFFLE: return flag_boolean(argument, &training->shuffle, error);
  case FLAG_VALIDATION_SPLIT: return read_share(argument, &training->validation_split, error);
  case FLAG_CHECKPOINT_EVERY:
    return flag_duration(argument, &invocation->checkpoint_seconds, error);
  case FLAG_TIME_LIMIT: return flag_duration(argument, &invocation->time_limit, error);
  case FLAG_LIMIT: return flag_integer(argument, 1, INT64_MAX, &invocation->limit, error);
  case FLAG_RUNS: return flag_integer(argument, 1, INT32_MAX, &invocation->runs, error);
  case FLAG_THREADS: return read_count(argument, MOST_THREADS, &invocation->threads, error);
  case FLAG_GPUS:
    invocation->gpus = ALL_GPUS;
    return strcmp(argument->value, "all") == 0 ||
           read_count(argument, MOST_GPUS, &invocation->gpus, error);
  case FLAG_HEADER:
  case FLAG_DECIMAL:
  case FLAG_MISSING:
  case FLAG_VALIDATION_BY:
  case FLAG_SPLIT:
  case FLAG_DEVICE:
  case FLAG_PRECISION: return read_choice(invocation, id, argument, error);
  default: return true;
  }
}

// ---- Stages and models ----

static bool refuse_name(const char *flag, const char *kind, const char *name, HeapText *known,
                        Error *error) {
  AUTO_FREE char *list = heap_text_end(known);
  if (!*list) return FAIL(error, "--%s: the train block has no name, so give only a number", flag);
  return FAIL(error, "--%s: there is no %s %s" REMEDY "the %ss are %s", flag, kind, name, kind,
              list);
}

static bool read_epochs_of_stage(Invocation *invocation, const TfccProgram *program, char *item,
                                 Error *error) {
  const char *name = strsep(&item, "=");
  FlagArgument count = {.name = program_flags[FLAG_EPOCHS].name, .value = item ? item : name};
  int last = (int)larger(program->stage_count - 1, 0);
  invocation->has_bare_epochs |= !item;
  if (!item) return flag_integer(&count, 1, INT32_MAX, &invocation->epochs[last], error);
  for (int i = 0; i < program->stage_count && program->stages->name; i++)
    if (strcmp(program->stages[i].name, name) == 0)
      return flag_integer(&count, 0, INT32_MAX, &invocation->epochs[i], error);
  HeapText known;
  FILE *out = heap_text_begin(&known);
  for (int i = 0; i < program->stage_count && program->stages->name; i++)
    fprintf(out, "%s%s", i ? ", " : "", program->stages[i].name);
  return refuse_name(count.name, "stage", name, &known, error);
}

// "5", or "head=3,all=10".
static bool read_epochs(Invocation *invocation, const TfccProgram *program, const char *value,
                        Error *error) {
  AUTO_FREE char *list = heap_format("%s", value);
  for (char *rest = list; rest;)
    if (!read_epochs_of_stage(invocation, program, strsep(&rest, strchr(value, '=') ? "," : ""),
                              error))
      return false;
  return true;
}

static bool read_model(Invocation *invocation, const TfccProgram *program, const char *name,
                       Error *error) {
  for (invocation->model = program->further_model_count; invocation->model >= 0;
       invocation->model--)
    if (strcmp(signature_at(program, invocation->model).name, name) == 0) return true;
  HeapText known;
  FILE *out = heap_text_begin(&known);
  for (int i = 0; i <= program->further_model_count; i++)
    fprintf(out, "%s%s", i ? ", " : "", signature_at(program, i).name);
  return refuse_name(program_flags[FLAG_MODEL].name, "model", name, &known, error);
}

static bool read_names(Invocation *invocation, const TfccProgram *program, Error *error) {
  for (int i = 0; i < program->stage_count; i++) invocation->epochs[i] = program->stages[i].epochs;
  for (int i = 0; i < invocation->given_count; i++) {
    const GivenFlag *flag = &invocation->given[i];
    if ((flag->id == FLAG_EPOCHS && !read_epochs(invocation, program, flag->value, error)) ||
        (flag->id == FLAG_MODEL && !read_model(invocation, program, flag->value, error)))
      return false;
  }
  int64_t all = 0;
  for (int i = 0; i < program->stage_count; i++)
    all += invocation->training.epochs = invocation->epochs[i];
  return all || !program->stages || FAIL(error, "--epochs leaves no stage an epoch");
}

// ---- The command line ----

static bool read_command(Invocation *invocation, const char *word, Error *error) {
  Nearest nearest = {.word = word};
  for (int i = 0; i < COMMAND_COUNT; i++) {
    nearest_offer(&nearest, command_texts[i].name);
    if (strcmp(word, command_texts[i].name) == 0) invocation->command = (Command)i;
  }
  if (invocation->command != COMMAND_COUNT) return true;
  if (nearest.name)
    return FAIL(error, "unknown command %s" REMEDY "did you mean %s?", word, nearest.name);
  return FAIL(error,
              "unknown command %s" REMEDY "--help lists the commands, and data goes after --data",
              word);
}

static bool read_word(Invocation *invocation, const char *word, Error *error) {
  if (invocation->is_study || invocation->command == COMMAND_RUNS) {
    invocation->operands[invocation->operand_count++] = word;
    return true;
  }
  invocation->is_study =
      strcmp(word, command_texts[COMMAND_SWEEP].name) == 0 &&
      (invocation->command == COMMAND_COUNT || invocation->command == COMMAND_JOB);
  if (invocation->is_study && invocation->command == COMMAND_JOB) return true;
  const char *dot = strrchr(word, '.'), *data = invocation_value(invocation, FLAG_DATA);
  if (dot && data && ends_with(data, dot))
    return FAIL(error,
                "--data takes one source, but %s follows it" REMEDY
                "put a pattern in quotes, as in --data '*%s'",
                word, dot);
  if (invocation->command == COMMAND_COUNT) return read_command(invocation, word, error);
  if (invocation->command != COMMAND_JOB || invocation->scheduler)
    return FAIL(error, "unexpected word %s after %s; a value follows its flag, as in --data FILE",
                word, command_texts[invocation->command].name);
  invocation->scheduler = word;
  return true;
}

// The model's options and consts come first in the table, so that one wins over a flag that was
// added later.
static bool read_arguments(Invocation *invocation, FlagReader *reader, const TfccProgram *program,
                           Error *error) {
  int option_count = program->option_count, own_count = option_count + program->const_count;
  FlagArgument argument;
  while (flags_next(reader, &argument, error)) {
    if (argument.flag == ARGUMENT_END) return true;
    if (argument.flag == ARGUMENT_WORD) {
      if (!read_word(invocation, argument.value, error)) return false;
      continue;
    }
    bool is_option = argument.flag < option_count;
    int id = is_option                   ? FLAG_COUNT + argument.flag
             : argument.flag < own_count ? variant_flag(argument.flag - option_count)
                                         : argument.flag - own_count;
    invocation->given[invocation->given_count++] = (GivenFlag){id, argument.name, argument.value};
    if (is_option ? !read_option(&argument, real_type(program), &invocation->options[argument.flag],
                                 error)
                  : !read_value(invocation, (FlagId)id, &argument, error))
      return false;
  }
  return false;
}

static bool check_folds(const Invocation *invocation, Error *error) {
  int folds = invocation->folds, fold = invocation->fold;
  if (folds == 1) return FAIL(error, "--folds takes 2 or more");
  if (fold > folds) return FAIL(error, "--fold %d needs at least --folds %d", fold, fold);
  if (folds && !fold && !invocation->is_study && !invocation_has(invocation, FLAG_SWEEP) &&
      (invocation->command == COMMAND_TRAIN || invocation->command == COMMAND_JOB))
    return FAIL(error,
                "--folds needs a run for each fold" REMEDY
                "`sweep --folds %d` trains all, and --fold N one",
                folds);
  return !folds ||
         !(invocation->training.validation_split > 0 || invocation->rows.validation_from ||
           invocation_has(invocation, FLAG_VALIDATION_DATA)) ||
         FAIL(error,
              "--folds chooses the validation rows, so it goes with none of --validation-split, "
              "--validation-from and --validation-data");
}

static bool check_agreement(const Invocation *invocation, const TfccProgram *program,
                            Error *error) {
  Command command = invocation->command;
  for (int i = 0; i < invocation->given_count; i++) {
    const GivenFlag *flag = &invocation->given[i];
    Command taker = invocation->is_study && !flag_is_of_job(flag->id) ? COMMAND_SWEEP : command;
    if (flag->id < FLAG_COUNT && !command_takes(taker, (FlagId)flag->id))
      return FAIL(error, "--%s is not a flag of %s; --help says where it belongs", flag->name,
                  command_texts[taker].name);
  }
  if (!program->training && (command == COMMAND_TRAIN || command == COMMAND_EVALUATE ||
                             command == COMMAND_JOB || invocation->is_study))
    return FAIL(error, "the model has no train block, so it can only predict");
  const char *precision = precision_of(invocation->precision)->name;
  if (!precisions_come_together(invocation->precision, program->precision))
    return FAIL(error,
                "this program computes in %s, and holds no code for %s" REMEDY
                "compile the model with tfcc --precision %s",
                precision_of(program->precision)->name, precision, precision);
  if (!check_folds(invocation, error)) return false;
  if (invocation_has(invocation, FLAG_ENSEMBLE) && invocation_has(invocation, FLAG_WEIGHTS))
    return FAIL(error, "give --ensemble or --weights, not both");
  if (invocation->gpus && invocation->device == DEVICE_CPU)
    return FAIL(error, "--gpus does not go with --device cpu");
  if (invocation_has(invocation, FLAG_VALIDATION_DATA) && invocation->training.validation_split > 0)
    return FAIL(error, "give --validation-data or --validation-split, not both");
  if (invocation->rows.validation_from && (invocation->training.validation_split > 0 ||
                                           invocation_has(invocation, FLAG_VALIDATION_DATA)))
    return FAIL(error,
                "--validation-from goes with neither --validation-data nor --validation-split");
  if (invocation_has(invocation, FLAG_FROM_CHECKPOINT) &&
      (invocation_has(invocation, FLAG_WEIGHTS) || invocation_has(invocation, FLAG_SKIP_WEIGHTS)))
    return FAIL(error, "--from-checkpoint brings all weights, so it goes with neither --weights "
                       "nor --skip-weights");
  TfccSignature model = signature_at(program, invocation->model);
  bool draws_samples = invocation->model && !model.column_count;
  if (invocation_has(invocation, FLAG_EXAMPLES) && !draws_samples &&
      entry_behind(program, model.prefix, ENTRY_GENERATE) < 0)
    return FAIL(error, "--examples is for a model whose data block makes them up" REMEDY
                       "--limit takes the first rows");
  return true;
}

// --time is a job's length if it looks like one, and else names an array.
static void tell_times_apart(Invocation *invocation) {
  for (GivenFlag *flag = invocation->given; flag < invocation->given + invocation->given_count;
       flag++)
    if (flag->id == FLAG_TIME_ARRAY && isdigit((unsigned char)*flag->value) &&
        (invocation->command == COMMAND_JOB || strchr(flag->value, ':')))
      flag->id = FLAG_TIME;
}

const char *training_default(const TfccTraining *training, FlagId id) {
  for (const char *const *flag = training->flags; flag && *flag && id != FLAG_TIME; flag += 2)
    if (strcmp(*flag, program_flags[id].name) == 0) return flag[1];
  return NULL;
}

// A prediction passes over no rows unasked, and one way to validate replaces another.
static bool takes_default(const Invocation *invocation, int id) {
  if (id == FLAG_STRIDE || id == FLAG_MISSING)
    return invocation->command != COMMAND_PREDICT && !invocation_has(invocation, id);
  if (id == FLAG_VALIDATION_FROM &&
      (invocation->folds || invocation_has(invocation, FLAG_VALIDATION_DATA) ||
       invocation_has(invocation, FLAG_VALIDATION_SPLIT)))
    return false;
  return !invocation_has(invocation, id);
}

static bool apply_defaults(Invocation *invocation, const TfccProgram *program, Error *error) {
  if (invocation->command == COMMAND_COUNT)
    invocation->command = program->training ? COMMAND_TRAIN : COMMAND_PREDICT;
  tell_times_apart(invocation);
  for (FlagId id = 0; id < FLAG_COUNT; id++) {
    FlagArgument key = {.name = program_flags[id].name,
                        .value = training_default(&invocation->training, id)};
    if (key.value && takes_default(invocation, (int)id) && !read_value(invocation, id, &key, error))
      return false;
  }
  invocation->rows.asks_for_split =
      invocation_has(invocation, FLAG_TEST_FROM) || invocation_has(invocation, FLAG_SPLIT);
  const char *time = invocation_value(invocation, FLAG_TIME_ARRAY);
  invocation->rows.time = time ? time : training_default(&invocation->training, FLAG_TIME_ARRAY);
  if (invocation_has(invocation, FLAG_DATA))
    invocation->training.data = invocation_value(invocation, FLAG_DATA);
  // All stages hold out the same rows, whatever their own seeds.
  bool has_own_seed = invocation_has(invocation, FLAG_SEED) || !program->training;
  invocation->rows.folds =
      (Folds){invocation->folds, invocation->fold,
              has_own_seed ? invocation->training.seed : program->stages->seed};
  if ((invocation_has(invocation, FLAG_VALIDATION_DATA) || invocation->rows.validation_from ||
       invocation->folds) &&
      !invocation_has(invocation, FLAG_VALIDATION_SPLIT))
    invocation->training.validation_split = 0;
  return true;
}

bool invocation_read(Invocation *invocation, const TfccProgram *program, char *const *argv,
                     Error *error) {
  size_t words = 0, option_count = (size_t)program->option_count;
  while (argv[words]) words++;
  *invocation = (Invocation){
      .program_path = words ? argv[0] : program->name,
      .command = COMMAND_COUNT,
      .operands = heap_zeroed(words, sizeof(char *)),
      .given = heap_zeroed(words, sizeof(GivenFlag)),
      .training = program->training ? *program->training : (TfccTraining){.batch_size = 32},
      .epochs = heap_zeroed((size_t)program->stage_count + 1, sizeof(int64_t)),
      .options = heap_zeroed(option_count, sizeof(double)),
      .split = SPLIT_TEST,
      .limit = INT64_MAX,
      .runs = 10,
      .checkpoint_seconds = 600,
      .time_limit = INFINITY,
      .precision = program->precision};
  int own_count = program->option_count + program->const_count;
  AUTO_FREE Flag *flags = heap_zeroed((size_t)own_count + FLAG_COUNT, sizeof *flags);
  memcpy(flags + own_count, program_flags, sizeof program_flags);
  for (int i = 0; i < program->const_count; i++)
    if (program->consts[i].has_variants)
      flags[program->option_count + i] = (Flag){.name = program->consts[i].name, .value = "VALUE"};
  for (size_t i = 0; i < option_count; i++) {
    flags[i] = (Flag){.name = program->options[i].name, .value = "NUMBER"};
    invocation->options[i] = program->options[i].value;
  }
  FlagReader reader = {flags, own_count + FLAG_COUNT, argv + (words > 0), false};
  return read_arguments(invocation, &reader, program, error) &&
         read_names(invocation, program, error) && apply_defaults(invocation, program, error) &&
         (invocation_has(invocation, FLAG_HELP) || check_agreement(invocation, program, error));
}

static void adopt_missing_values(Invocation *invocation) {
  const json_t *known =
      json_object_get(json_object_get(invocation->adopted, "rows"), "missing_values");
  MissingCodes *codes = &invocation->rows.missing_values;
  if (!known || !takes_default(invocation, FLAG_MISSING_VALUES)) return;
  codes->count = (int)fmin((double)json_array_size(known), MOST_MISSING_CODES);
  for (int i = 0; i < codes->count; i++)
    codes->values[i] = json_number_value(json_array_get(known, (size_t)i));
}

bool invocation_for_stage(Invocation *invocation, const TfccProgram *program, int stage,
                          Error *error) {
  invocation->training = program->stages[stage];
  invocation->training.epochs = invocation->epochs[stage];
  invocation->rows = (RowChoices){0};
  invocation->header = HEADER_AUTO;
  invocation->decimal = 0;
  invocation->examples = 0;
  for (const GivenFlag *flag = invocation->given;
       flag < invocation->given + invocation->given_count; flag++)
    if (flag->id < FLAG_COUNT &&
        !read_value(invocation, (FlagId)flag->id, &(FlagArgument){.name = flag->name, flag->value},
                    error))
      return false;
  if (!apply_defaults(invocation, program, error)) return false;
  adopt_missing_values(invocation);
  return check_agreement(invocation, program, error);
}

void invocation_free(Invocation *invocation) {
  free(invocation->epochs);
  free(invocation->given);
  free((void *)invocation->operands);
  free(invocation->options);
  json_decref(invocation->adopted);
}

void invocation_adopt_rows(Invocation *invocation, const char *schema, bool trains) {
  json_decref(invocation->adopted);
  invocation->adopted = json_loads(schema, 0, NULL);
  const json_t *known = json_object_get(invocation->adopted, "rows");
  RowChoices *rows = &invocation->rows;
  adopt_missing_values(invocation);
  if (trains) return;
  const struct {
    int id;
    const char *key, **text;
  } texts[] = {{FLAG_TIME_ARRAY, "time", &rows->time},
               {FLAG_GROUPS, "groups", &rows->groups},
               {FLAG_TEST_FROM, "test_from", &rows->test_from}};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
    if (*json_text_at(known, texts[i].key) && takes_default(invocation, texts[i].id))
      *texts[i].text = json_text_at(known, texts[i].key);
  if (json_integer_at(known, "stride") > 0 && takes_default(invocation, FLAG_STRIDE))
    rows->stride = json_integer_at(known, "stride");
  if (takes_default(invocation, FLAG_MISSING))
    rows->drops_missing |= json_is_true(json_object_get(known, "drops_missing"));
}

bool invocation_validates(const Invocation *invocation) {
  return invocation->training.validation_split > 0 || invocation->rows.validation_from ||
         invocation->folds || invocation_has(invocation, FLAG_VALIDATION_DATA);
}

const char *invocation_trained_weights(const Invocation *invocation) {
  const char *study = invocation_value(invocation, FLAG_ENSEMBLE);
  return study ? study : invocation_value(invocation, FLAG_WEIGHTS);
}

static const GivenFlag *find_last(const Invocation *invocation, int id) {
  for (int i = invocation->given_count - 1; i >= 0; i--)
    if (invocation->given[i].id == id) return &invocation->given[i];
  return NULL;
}

const char *invocation_value(const Invocation *invocation, int id) {
  const GivenFlag *flag = find_last(invocation, id);
  return flag ? flag->value : NULL;
}

bool invocation_has(const Invocation *invocation, int id) {
  return find_last(invocation, id) != NULL;
}

void given_flag_write(FILE *out, const GivenFlag *flag) {
  fprintf(out, " --%s", flag->name);
  if (!flag->value) return;
  fputc(strncmp(flag->value, "--", 2) == 0 ? '=' : ' ', out);
  shell_write_word(out, flag->value);
}

void invocation_write_operands(const Invocation *invocation, FILE *out) {
  if (invocation->is_study) fprintf(out, " %s", command_texts[COMMAND_SWEEP].name);
  for (int i = 0; i < invocation->operand_count; i++) {
    fputc(' ', out);
    shell_write_word(out, invocation->operands[i]);
  }
}

char *invocation_command(const Invocation *invocation) {
  HeapText text;
  FILE *out = heap_text_begin(&text);
  shell_write_word(out, invocation->program_path);
  invocation_write_operands(invocation, out);
  for (int i = 0; i < invocation->given_count; i++)
    if (invocation->given[i].id != FLAG_RESTART) given_flag_write(out, &invocation->given[i]);
  return heap_text_end(&text);
}

char *epochs_text(const TfccProgram *program, const int64_t *epochs) {
  HeapText text;
  FILE *out = heap_text_begin(&text);
  for (int i = 0; i < program->stage_count; i++) {
    if (program->stages[i].name) fprintf(out, "%s%s=", i ? "," : "", program->stages[i].name);
    fprintf(out, "%" PRId64, epochs ? epochs[i] : program->stages[i].epochs);
  }
  return heap_text_end(&text);
}

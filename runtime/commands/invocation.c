#include "runtime/commands/invocation.h"

#include "runtime/device/gpu/gpu.h"
#include "runtime/support/heap.h"
#include "runtime/support/nearest.h"
#include "runtime/support/shell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 4096, MOST_GPUS = 64 };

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

static bool read_choice(Invocation *invocation, FlagId id, const FlagArgument *argument,
                        Error *error) {
  int choice = 0;
  if (!flag_choice(argument, program_flags[id].value, &choice, error)) return false;
  if (id == FLAG_HEADER) invocation->header = (HeaderChoice)choice;
  if (id == FLAG_DECIMAL) invocation->decimal = "\0.,"[choice];
  if (id == FLAG_SPLIT) invocation->split = (Split)choice;
  if (id == FLAG_DEVICE) invocation->device = (DeviceChoice)choice;
  if (id == FLAG_PRECISION) invocation->precision = (PrecisionId)choice;
  return true;
}

// Flags that are not named here are text, or are read by `job`.
static bool read_value(Invocation *invocation, FlagId id, const FlagArgument *argument,
                       Error *error) {
  TfccTraining *training = &invocation->training;
  switch (id) {
  case FLAG_EPOCHS: return flag_integer(argument, 1, INT32_MAX, &training->epochs, error);
  case FLAG_BATCH_SIZE: return flag_integer(argument, 1, INT32_MAX, &training->batch_size, error);
  case FLAG_SEED: return flag_integer(argument, 0, UINT32_MAX, &training->seed, error);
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
  case FLAG_SPLIT:
  case FLAG_DEVICE:
  case FLAG_PRECISION: return read_choice(invocation, id, argument, error);
  default: return true;
  }
}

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
  if (invocation->command == COMMAND_COUNT) return read_command(invocation, word, error);
  if (invocation->command != COMMAND_JOB || invocation->scheduler)
    return FAIL(error, "unexpected word %s after %s; a value follows its flag, as in --data FILE",
                word, command_texts[invocation->command].name);
  invocation->scheduler = word;
  return true;
}

// The model's options come first in the table, so that one wins over a flag that was added later.
static bool read_arguments(Invocation *invocation, FlagReader *reader, const TfccProgram *program,
                           Error *error) {
  int option_count = program->option_count;
  FlagArgument argument;
  while (flags_next(reader, &argument, error)) {
    if (argument.flag == ARGUMENT_END) return true;
    if (argument.flag == ARGUMENT_WORD) {
      if (!read_word(invocation, argument.value, error)) return false;
      continue;
    }
    bool is_option = argument.flag < option_count;
    int id = is_option ? FLAG_COUNT + argument.flag : argument.flag - option_count;
    invocation->given[invocation->given_count++] = (GivenFlag){id, argument.name, argument.value};
    if (is_option ? !read_option(&argument, real_type(program), &invocation->options[argument.flag],
                                 error)
                  : !read_value(invocation, (FlagId)id, &argument, error))
      return false;
  }
  return false;
}

static bool check_agreement(const Invocation *invocation, const TfccProgram *program,
                            Error *error) {
  Command command = invocation->command;
  for (int i = 0; i < invocation->given_count; i++) {
    const GivenFlag *flag = &invocation->given[i];
    if (flag->id < FLAG_COUNT && !command_takes(command, (FlagId)flag->id))
      return FAIL(error, "--%s is not a flag of %s; --help says where it belongs", flag->name,
                  command_texts[command].name);
  }
  if (!program->training &&
      (command == COMMAND_TRAIN || command == COMMAND_EVALUATE || command == COMMAND_JOB))
    return FAIL(error, "the model has no train block, so it can only predict");
  const char *precision = precision_of(invocation->precision)->name;
  if (!precisions_come_together(invocation->precision, program->precision))
    return FAIL(error,
                "this program computes in %s, and holds no code for %s" REMEDY
                "compile the model with tfcc --precision %s",
                precision_of(program->precision)->name, precision, precision);
  if (invocation->gpus && invocation->device == DEVICE_CPU)
    return FAIL(error, "--gpus does not go with --device cpu");
  if (invocation_has(invocation, FLAG_VALIDATION_DATA) && invocation->training.validation_split > 0)
    return FAIL(error, "give --validation-data or --validation-split, not both");
  return true;
}

static void apply_defaults(Invocation *invocation, const TfccProgram *program) {
  if (invocation->command == COMMAND_COUNT)
    invocation->command = program->training ? COMMAND_TRAIN : COMMAND_PREDICT;
  if (invocation_has(invocation, FLAG_DATA))
    invocation->training.data = invocation_value(invocation, FLAG_DATA);
  if (invocation_has(invocation, FLAG_VALIDATION_DATA) &&
      !invocation_has(invocation, FLAG_VALIDATION_SPLIT))
    invocation->training.validation_split = 0;
}

bool invocation_read(Invocation *invocation, const TfccProgram *program, char *const *argv,
                     Error *error) {
  size_t words = 0, option_count = (size_t)program->option_count;
  while (argv[words]) words++;
  *invocation = (Invocation){.program_path = words ? argv[0] : program->name,
                             .command = COMMAND_COUNT,
                             .given = heap_zeroed(words, sizeof(GivenFlag)),
                             .training = program->training ? *program->training
                                                           : (TfccTraining){.batch_size = 32},
                             .options = heap_zeroed(option_count, sizeof(double)),
                             .split = SPLIT_TEST,
                             .limit = INT64_MAX,
                             .runs = 10,
                             .checkpoint_seconds = 600,
                             .time_limit = INFINITY,
                             .precision = program->precision};
  AUTO_FREE Flag *flags = heap_zeroed(option_count + FLAG_COUNT, sizeof *flags);
  memcpy(flags + option_count, program_flags, sizeof program_flags);
  for (size_t i = 0; i < option_count; i++) {
    flags[i] = (Flag){.name = program->options[i].name, .value = "NUMBER"};
    invocation->options[i] = program->options[i].value;
  }
  FlagReader reader = {flags, program->option_count + FLAG_COUNT, argv + (words > 0), false};
  bool ok = read_arguments(invocation, &reader, program, error);
  apply_defaults(invocation, program);
  return ok &&
         (invocation_has(invocation, FLAG_HELP) || check_agreement(invocation, program, error));
}

void invocation_free(Invocation *invocation) {
  free(invocation->given);
  free(invocation->options);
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

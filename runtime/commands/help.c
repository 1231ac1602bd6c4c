#include "runtime/commands/commands.h"
#include "runtime/commands/variants.h"
#include "runtime/support/heap.h"

#include <inttypes.h>
#include <stdlib.h>

// A heading, and the flag with which its part begins.
static const struct {
  const char *heading;
  FlagId first;
} PARTS[] = {{"Data", FLAG_DATA},      {"Training", FLAG_EPOCHS}, {"The run", FLAG_OUT},
             {"Studies", FLAG_TRIALS}, {"Hardware", FLAG_DEVICE}, {"Output", FLAG_TO},
             {"Jobs", FLAG_TIME},      {NULL, FLAG_COUNT}};

// What the program has for a flag, or NULL. The caller frees it.
static char *default_of(const TfccProgram *program, FlagId id) {
  const TfccTraining *training = program->training;
  if (id == FLAG_PRECISION) return heap_format("%s", precision_of(program->precision)->name);
  if (!training) return NULL;
  switch (id) {
  case FLAG_DATA: return training->data ? heap_format("%s", training->data) : NULL;
  case FLAG_EPOCHS: return epochs_text(program, NULL);
  case FLAG_BATCH_SIZE: return heap_format("%" PRId64, training->batch_size);
  case FLAG_SEED: return heap_format("%" PRId64, training->seed);
  case FLAG_SHUFFLE: return heap_format("%s", training->shuffle ? "true" : "false");
  case FLAG_VALIDATION_SPLIT: return heap_format("%g", training->validation_split);
  default:
    return training_default(training, id) ? heap_format("%s", training_default(training, id))
                                          : NULL;
  }
}

static void print_flag(Flag flag, char *owned_default) {
  AUTO_FREE char *help = owned_default ? heap_format("%s%sdefault: %s", flag.help,
                                                     *flag.help ? "; " : "", owned_default)
                                       : NULL;
  if (help) flag.help = help;
  flags_print_help(stdout, &flag, 1);
  free(owned_default);
}

ExitStatus command_help(Session *session) {
  const TfccProgram *program = session->program;
  printf("usage: %s [COMMAND] [FLAGS]\n\nCommands (default: %s)\n",
         session->invocation.program_path, program->training ? "train" : "predict");
  for (int i = 0; i < COMMAND_COUNT; i++)
    printf("  %-10s%s\n", command_texts[i].name, command_texts[i].help);
  if (program->option_count)
    printf("\nOptions of %s (trained weights bring their own defaults)\n", program->name);
  for (int i = 0; i < program->option_count; i++)
    print_flag(
        (Flag){.name = program->options[i].name, .value = "NUMBER", .help = ""},
        heap_format("%s", shortest_decimal(real_type(program), program->options[i].value).text));
  if (session->variants->next_variant) puts("\nVariants built in (the first is the default)");
  for (int i = 0; i < program->const_count; i++) {
    if (!program->consts[i].has_variants) continue;
    AUTO_FREE char *values = variant_values(session->variants, i);
    print_flag((Flag){.name = program->consts[i].name, .value = "VALUE", .help = values}, NULL);
  }
  for (int part = 0; PARTS[part].heading; part++) {
    printf("\n%s\n", PARTS[part].heading);
    for (FlagId id = PARTS[part].first; id < PARTS[part + 1].first; id++)
      print_flag(program_flags[id], default_of(program, id));
  }
  puts("\nExit status: 0 done, 1 a fault, 2 wrong usage, 75 stopped early with a checkpoint.");
  return EXIT_DONE;
}

// tfcc init: writes a first model file for a source.
#include "compiler/driver/commands.h"
#include "compiler/driver/deliver.h"
#include "compiler/init/survey.h"
#include "runtime/data/membership.h"
#include "runtime/formats/file.h"
#include "runtime/support/flags.h"

typedef struct {
  Survey survey;
  const char *output;
  bool wants_help;
} InitRequest;

// What the table of flags does not store by itself.
static bool read_argument(Survey *survey, const FlagArgument *argument, Error *error) {
  int choice = 0;
  if (strcmp(argument->name, "past") == 0)
    return flag_integer(argument, 1, 100000, &survey->past, error);
  if (strcmp(argument->name, "header") == 0) {
    if (!flag_choice(argument, HEADER_CHOICES, &choice, error)) return false;
    survey->options.header = (HeaderChoice)choice;
  }
  if (strcmp(argument->name, "decimal") == 0) {
    if (!flag_choice(argument, DECIMAL_CHOICES, &choice, error)) return false;
    survey->options.decimal = "\0.,"[choice];
  }
  if (argument->flag != ARGUMENT_WORD) return true;
  if (survey->place)
    return FAIL(error, "init takes one source" REMEDY "put a pattern in quotes, as in 'era/*.nc'");
  survey->place = argument->value;
  return true;
}

static bool read_request(char *const *words, InitRequest *request, Error *error) {
  const Flag flags[] = {
      {"output", "NAME.model", "default: standard output", 'o', .text = &request->output},
      {"target", "NAME", "the array or column to predict, or a column's number; default: the last",
       .text = &request->survey.options.target},
      {"past", "N", .help = "forecast the next row's target from N rows"},
      {"header", HEADER_CHOICES, .help = "whether a CSV file names its columns"},
      {"decimal", DECIMAL_CHOICES, .help = "a CSV file's decimal mark"},
      {"help", NULL, "print this", 'h', .is_given = &request->wants_help},
  };
  FlagReader reader = {.flags = flags, .flag_count = COUNT_OF(flags), .words = words};
  for (FlagArgument argument; flags_next(&reader, &argument, error);) {
    if (request->wants_help) {
      puts("tfcc init SOURCE -o NAME.model    write a model file that trains on this data\n");
      flags_print_help(stdout, flags, COUNT_OF(flags));
      return true;
    }
    if (argument.flag == ARGUMENT_END)
      return request->survey.place ||
             FAIL(error, "name the data, as in `tfcc init plots.csv -o plots.model`");
    if (!read_argument(&request->survey, &argument, error)) return false;
  }
  return false;
}

// An earlier file may hold the user's own work.
static bool save(const char *path, const char *text, Error *error) {
  AUTO(replacement_abandon) Replacement file = {0};
  if (!replacement_begin(&file, path, error)) return false;
  fputs(text, file.stream);
  return replacement_flush(&file, error) &&
         (!replacement_loses_bytes(&file) || file_refuse_link(path, error)) &&
         keep_earlier(&file, path, error) && replacement_commit(&file, error);
}

static bool write_model(InitRequest *request, Error *error) {
  Survey *survey = &request->survey;
  const char *output = request->output, *file = output ? basename(output) : "first.model";
  if (!ends_with(file, ".model"))
    return FAIL(error, "-o takes a name that ends in .model, not %s", output);
  if (output && source_includes(survey->place, output, &survey->options))
    return FAIL(error, "%s is the data itself" REMEDY "give another name", output);
  Text notes = {.arena = survey->arena};
  const char *name =
      arena_format(survey->arena, "%.*s", (int)(strlen(file) - strlen(".model")), file);
  const char *text = survey_take(survey, error) ? model_text(survey, name, &notes, error) : NULL;
  if (!text || (output && !save(output, text, error))) return false;
  if (output)
    printf("%sWrote %s. Compile it with tfcc, and run the program to train.\n", text_string(&notes),
           output);
  else
    fputs(text, stdout);
  return true;
}

Status command_init(Arena *arena, char *const *words, Error *error) {
  InitRequest request = {.survey = {.arena = arena, .options.notes = stderr}};
  if (!read_request(words, &request, error)) return STATUS_USAGE;
  bool done = request.wants_help || write_model(&request, error);
  survey_close(&request.survey);
  return done ? STATUS_DONE : STATUS_FAULT;
}

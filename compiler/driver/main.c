// The tfcc command. Its first word may name a subcommand; anything else is a model to compile.
#include "compiler/driver/commands.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "runtime/formats/temporary.h"

static const struct {
  const char *name;
  Subcommand *run;
} subcommands[] = {
    {"doctor", command_doctor}, {"check", command_check}, {"import", command_import},
    {"init", command_init},     {"fetch", command_fetch}, {"export", command_export},
};

static Status dispatch(Arena *arena, char *const *words, Error *error) {
  for (int i = 0; words[0] && i < COUNT_OF(subcommands); i++)
    if (strcmp(words[0], subcommands[i].name) == 0)
      return subcommands[i].run(arena, words + 1, error);
  return command_compile(arena, words, error);
}

int main(int argc, char **argv) {
  signal(SIGXFSZ, SIG_IGN); // a file-size limit is then a failed write, which is cleaned up
  temporaries_remove_at_exit();
  Arena *arena = arena_create();
  Error error = {0};
  Status status = dispatch(arena, argv + (argc > 0), &error);
  if (status == STATUS_DONE && (fflush(stdout) != 0 || ferror(stdout))) {
    error_set(&error, "cannot write the output: %m");
    status = STATUS_FAULT;
  }
  if (status != STATUS_DONE && error.message[0])
    fprintf(stderr, "tfcc: error: %s\n", error.message);
  arena_destroy(arena);
  return (int)status;
}

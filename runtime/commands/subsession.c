#include "runtime/commands/subsession.h"

#include "runtime/commands/variants.h"
#include "runtime/support/heap.h"

#include <stdlib.h>

void subsession_begin(Subsession *own, const Session *parent, Command command,
                      bool (*inherits)(int id)) {
  const Invocation *common = &parent->invocation;
  *own = (Subsession){.session = {.program = parent->program,
                                  .variants = parent->variants,
                                  .console.silent = true,
                                  .host = parent->host,
                                  .ranks = {.count = 1, .local_count = parent->ranks.local_count},
                                  .started = parent->started}};
  HEAP_PUSH(own->words, own->word_count, heap_format("%s", common->program_path));
  HEAP_PUSH(own->words, own->word_count, heap_format("%s", command_texts[command].name));
  for (const GivenFlag *flag = common->given; flag < common->given + common->given_count; flag++)
    if (flag->value && inherits(flag->id)) subsession_add(own, flag->name, flag->value);
}

void subsession_add(Subsession *own, const char *flag, const char *value) {
  HEAP_PUSH(own->words, own->word_count, heap_format("--%s=%s", flag, value));
}

bool subsession_read(Subsession *own) {
  HEAP_PUSH(own->words, own->word_count, NULL);
  return session_read(&own->session, own->words);
}

void subsession_close(Subsession *own) {
  engine_close(&own->session.engine);
  invocation_free(&own->session.invocation);
  for (int i = 0; i < own->word_count; i++) free(own->words[i]);
  free((void *)own->words);
}

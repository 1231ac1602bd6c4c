#include "compiler/interop/defs.h"

#include "compiler/syntax/parser.h"

#include <stdlib.h>
#include <string.h>

static const Unit *parse_defs(Arena *arena, const EmbeddedFile *files) {
  Diagnostics diagnostics = {.arena = arena, .out = stderr};
  if (setjmp(diagnostics.failed)) abort(); // they are part of tfcc
  Unit *unit = NEW(arena, Unit);
  for (const EmbeddedFile *file = files; file->name; file++) {
    Source source = {file->name, file->bytes, (int)(file->end - file->bytes), false};
    parse_file(&diagnostics, arena_copy(arena, &source, sizeof source), unit);
  }
  return unit;
}

DefCopier def_copier_start(const EmbeddedFile *files, Names *identifiers, Text *source) {
  return (DefCopier){parse_defs(source->arena, files), identifiers, source,
                     .copies.arena = source->arena};
}

// A word before a parenthesis may be one of the other defs, and becomes the name of its copy.
static const char *callee_name(DefCopier *copier, const char *word) {
  for (int i = 0; i < copier->unit->declarations.count; i++)
    if (strcmp(copier->unit->declarations.items[i]->name, word) == 0)
      return copy_def(copier, copier->unit->declarations.items[i]);
  return word;
}

const char *copy_def(DefCopier *copier, const Declaration *def) {
  Arena *arena = copier->source->arena;
  const char *name = table_find(&copier->copies, def->name, strlen(def->name));
  if (name) return name;
  name = fresh_identifier(copier->identifiers, def->name);
  *table_place(&copier->copies, def->name, strlen(def->name)) = (void *)name;

  const char *at = def->span.source->text + def->span.start, *end = strstr(at, "\n\n");
  if (!end) end = strrchr(at, '\n');
  while (strncmp(at - 2, "\n\n", 2) != 0) at--;
  Text text = {.arena = arena};
  for (int length = 0; at < end; at += length) {
    for (length = 1; is_word_character(*at) && is_word_character(at[length]);) length++;
    const char *word = arena_format(arena, "%.*s", length, at);
    text_add(&text, "%s", at[length] == '(' ? callee_name(copier, word) : word);
  }
  text_add(copier->source, "%s\n\n", text_string(&text));
  return name;
}

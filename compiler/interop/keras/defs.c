#include "compiler/interop/keras/defs.h"

#include "compiler/syntax/parser.h"
#include "compiler/syntax/program.h"
#include "runtime/support/embedded.h"

#include <ctype.h>
#include <stdlib.h>

extern const EmbeddedFile keras_defs[];

static const char *squashed(Arena *arena, const char *name) {
  char *result = arena_allocate(arena, strlen(name) + 1, 1), *end = result;
  for (; *name; name++)
    if (*name != '_') *end++ = (char)tolower((unsigned char)*name);
  return result;
}

static const Unit *own_defs_load(Arena *arena) {
  Diagnostics diagnostics = {.arena = arena, .out = stderr};
  if (setjmp(diagnostics.failed)) abort(); // they are part of tfcc
  Unit *unit = NEW(arena, Unit);
  for (const EmbeddedFile *file = keras_defs; file->name; file++) {
    Source source = {file->name, file->bytes, (int)(file->end - file->bytes), false};
    parse_file(&diagnostics, arena_copy(arena, &source, sizeof source), unit);
  }
  return unit;
}

static void add_signatures(Keras *keras, const Unit *unit) {
  for (int i = 0; i < unit->declarations.count; i++) {
    Declaration *def = unit->declarations.items[i];
    const char *key = squashed(keras->arena, def->name);
    if (def->kind == DECLARATION_DEF && def->bindings.count)
      *table_place(&keras->signatures, key, strlen(key)) = def;
  }
}

void signatures_read(Keras *keras) {
  keras->signatures.arena = keras->written.arena = keras->arena;
  add_signatures(keras, library_load(keras->arena));
  add_signatures(keras, own_defs_load(keras->arena));
}

const Declaration *signature_of(const Keras *keras, const char *name) {
  const char *key = squashed(keras->arena, name);
  return table_find(&keras->signatures, key, strlen(key));
}

static const Binding *parameter_of(const Declaration *def, const char *name) {
  for (int i = 0; i < def->bindings.count; i++)
    if (strcmp(def->bindings.items[i].name, name) == 0) return &def->bindings.items[i];
  return NULL;
}

bool has_parameter(const Declaration *def, const char *name) {
  return parameter_of(def, name) != NULL;
}

const char *default_of(Arena *arena, const Declaration *def, const char *name) {
  const Binding *parameter = parameter_of(def, name);
  if (!parameter || !parameter->value) return "";
  Span span = parameter->value->span;
  return arena_format(arena, "%.*s", span.end - span.start, span.source->text + span.start);
}

// A def is a paragraph of its file. Where it calls another, that one is copied first.
static void copy_def(Keras *keras, const Declaration *def) {
  const char *at = def->span.source->text + def->span.start, *end = strstr(at, "\n\n");
  if (!end) end = strrchr(at, '\n');
  while (strncmp(at - 2, "\n\n", 2) != 0) at--;
  Text text = {.arena = keras->arena};
  for (int length = 0; at < end; at += length) {
    for (length = 1; is_word_character(*at) && is_word_character(at[length]);) length++;
    const char *word = arena_format(keras->arena, "%.*s", length, at);
    const Declaration *called = at[length] == '(' ? signature_of(keras, word) : NULL;
    text_add(&text, "%s",
             called && strcmp(called->name, word) == 0 ? use_def(keras, called) : word);
  }
  text_add(&keras->import->source, "%s\n\n", text_string(&text));
}

const char *use_def(Keras *keras, const Declaration *def) {
  if (def->span.source->is_library) return def->name;
  const char *name = table_find(&keras->written, def->name, strlen(def->name));
  if (name) return name;
  name = fresh_identifier(&keras->identifiers, def->name);
  *table_place(&keras->written, def->name, strlen(def->name)) = (void *)name;
  copy_def(keras, def);
  return name;
}

const char *use_def_named(Keras *keras, const char *name) {
  return use_def(keras, signature_of(keras, name));
}

#include "compiler/interop/keras/defs.h"

#include "compiler/syntax/program.h"

#include <ctype.h>

extern const EmbeddedFile keras_defs[];

static const char *squashed(Arena *arena, const char *name) {
  char *result = arena_allocate(arena, strlen(name) + 1, 1), *end = result;
  for (; *name; name++)
    if (*name != '_') *end++ = (char)tolower((unsigned char)*name);
  return result;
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
  keras->signatures.arena = keras->activation_gaps.arena = keras->arena;
  keras->defs = def_copier_start(keras_defs, &keras->identifiers, &keras->import->source);
  add_signatures(keras, library_load(keras->arena));
  add_signatures(keras, keras->defs.unit);
}

const Declaration *signature_of(const Keras *keras, const char *name) {
  const char *key = squashed(keras->arena, name);
  return table_find(&keras->signatures, key, strlen(key));
}

bool has_parameter(const Declaration *def, const char *name) {
  return parameter_named(def, name) >= 0;
}

const char *default_of(Arena *arena, const Declaration *def, const char *name) {
  int index = parameter_named(def, name);
  const Expression *value = index < 0 ? NULL : def->bindings.items[index].value;
  if (!value) return "";
  Span span = value->span;
  return arena_format(arena, "%.*s", span.end - span.start, span.source->text + span.start);
}

const char *use_def(Keras *keras, const Declaration *def) {
  return def->span.source->is_library ? def->name : copy_def(&keras->defs, def);
}

const char *use_def_named(Keras *keras, const char *name) {
  return use_def(keras, signature_of(keras, name));
}

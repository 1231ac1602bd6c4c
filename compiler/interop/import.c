#include "compiler/interop/import.h"

#include "compiler/interop/spelling.h"

#include <string.h>

void import_refuse(Import *import, const char *place, const char *format, ...) {
  Arena *arena = import->arena;
  va_list arguments;
  va_start(arguments, format);
  const char *cause = arena_vformat(arena, format, arguments);
  va_end(arguments);
  const char *line =
      arena_format(arena, "%s: %s", printable(arena, place), printable(arena, cause));
  PUSH(arena, import->refusals, line);
}

void import_note(Import *import, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *note = printable(import->arena, arena_vformat(import->arena, format, arguments));
  va_end(arguments);
  for (int i = 0; i < import->notes.count; i++) // a shared layer is met once for each call
    if (strcmp(import->notes.items[i], note) == 0) return;
  PUSH(import->arena, import->notes, note);
}

void import_require_f64(Import *import, const char *cause) {
  if (!import->needs_f64) import_note(import, "%s, so it needs --precision f64", cause);
  import->needs_f64 = true;
}

const char *import_text(const Import *import) {
  Text text = {.arena = import->arena};
  for (int i = 0; i < import->notes.count; i++)
    add_comment(&text, arena_format(import->arena, "Note: %s.", import->notes.items[i]));
  const char *source = text_string(&import->source), *heading_end = ") {\n";
  const char *body = import->needs_f64 ? strstr(strstr(source, "\nmodel "), heading_end) : NULL;
  body = body ? body + strlen(heading_end) : source;
  text_add(&text, "%s%.*s%s%s", text.length ? "\n" : "", (int)(body - source), source,
           import->needs_f64 ? "  check machine_epsilon < 1e-10, \"f32 is too coarse here\\nhelp: "
                               "compile with --precision f64\"\n"
                             : "",
           body);
  return text_string(&text);
}

void import_weight(Import *import, const char *name, Array array) {
  PUSH(import->arena, import->weights, (NamedArray){name, array});
}

const GivenShape *import_given_shape(Import *import, const char *input) {
  GivenShape *found = NULL;
  for (int i = 0; i < import->shapes.count; i++) {
    GivenShape *shape = &import->shapes.items[i];
    if (shape->input ? strcmp(shape->input, input) == 0 : !found) found = shape;
  }
  if (found) found->is_used = true;
  return found;
}

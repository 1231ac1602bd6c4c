#include "tests/compiler/cases.h"

#include "ir/graph/verify.h"

#include <stdlib.h>
#include <string.h>

Case case_load(const char *name, const char *source) {
  Case loaded = {.name = name, .source = source, .arena = arena_create()};
  write_text("case.model", source);
  char *text = NULL;
  size_t size = 0;
  FILE *diagnostics = open_memstream(&text, &size);
  loaded.model = model_load(loaded.arena, "case.model", NULL, 0, NUMBER_F32, diagnostics);
  fclose(diagnostics);
  loaded.diagnostic = arena_format(loaded.arena, "%s", text);
  free(text);
  const char *fault = loaded.model ? verify_module(&loaded.model->module) : NULL;
  cr_assert_null(fault, "%s: %s", name, fault);
  return loaded;
}

void case_release(Case *loaded) {
  arena_destroy(loaded->arena);
}

void for_each_case(const char *file, void check(const Case *loaded)) {
  static const char start[] = "\n#### ";
  char *next = strstr(read_whole(formatted(SOURCE_FOLDER "/tests/compiler/%s", file), NULL), start);
  cr_assert_not_null(next, "%s has no case", file);
  while (next) {
    char *name = next + strlen(start);
    next = strstr(name, start);
    if (next) *next = '\0';
    char *source = name + strcspn(name, "\n");
    *source++ = '\0';
    Case loaded = case_load(formatted("%s: %s", file, name), source);
    check(&loaded);
    case_release(&loaded);
  }
}

const char *next_expectation(const Case *loaded, const char **cursor, const char *marker) {
  const char *found = strstr(*cursor, marker);
  if (!found) return NULL;
  *cursor = found + strlen(marker);
  return arena_format(loaded->arena, "%.*s", (int)strcspn(*cursor, "\n"), *cursor);
}

// Spelling a foreign file's names, text and numbers in the language, so that text stays text.
#pragma once

#include "ir/support/table.h"
#include "ir/support/text.h"
#include "runtime/numbers.h"

#include <stdbool.h>

// Whether the name is one of those, which have spaces between them.
bool is_among(const char *name, const char *names);

// The names given out in one scope. Zeroed but for its arena, it is empty.
typedef struct {
  Table taken;
} Names;

// Takes the keywords and all that the library defines, so that no variable hides a function.
Names names_for_identifiers(Arena *arena);
void names_reserve(Names *names, const char *name);
bool names_hold(const Names *names, const char *name);

// Both give a name that this table has not given before, as near to `wanted` as they can.
// For a variable, a param or a def: "layer1.0/conv" gives layer1_0_conv.
const char *fresh_identifier(Names *names, const char *wanted);
// For `name = "..."`, once quoted, and for the paths of weights. Only `/` and what cannot be
// printed change.
const char *fresh_scope_name(Names *names, const char *wanted);

// One line of valid UTF-8 and bounded length, for a comment or a message. What cannot be printed,
// or would reorder the line on a screen, becomes `?`.
const char *printable(Arena *arena, const char *text);
// A string literal of the printable text.
const char *quoted(Arena *arena, const char *text);
// A float expression with the fewest digits that give the same value in the type. Not for NaN.
const char *float_literal(Arena *arena, NumberType type, double value);
// "[28, 28]"
const char *list_literal(Arena *arena, const int64_t *numbers, int count);

// Adds a line of code, broken after commas inside its brackets where it is too long.
void add_code_line(Text *text, const char *line);
// Adds printable text as a comment, broken between words.
void add_comment(Text *text, const char *comment);

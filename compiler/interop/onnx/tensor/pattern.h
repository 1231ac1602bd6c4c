// What the printer needs to know of a term's pattern.
#pragma once

#include <stdbool.h>

typedef enum {
  BINDS_ANYHOW,
  BINDS_OR,
  BINDS_AND,
  BINDS_NOT,
  BINDS_COMPARISON,
  BINDS_SUM,
  BINDS_PRODUCT,
  BINDS_NEGATION,
  BINDS_POWER,
  BINDS_WHOLE,
} Tightness;

// That of its loosest operator outside brackets.
Tightness pattern_tightness(const char *pattern);
// The least that an operand needs to stand without parentheses at `place`, a `$` in the pattern.
Tightness pattern_needs(const char *pattern, const char *place);
// Reads the operand's number at a `$`, and moves past it.
int pattern_operand(const char **place);
// True for `f($0, ...)` with no other $0, which can follow a `|>`.
bool pattern_takes_pipe(const char *pattern);
bool pattern_calls(const char *pattern, const char *function);

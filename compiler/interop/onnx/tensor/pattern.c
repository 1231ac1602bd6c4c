#include "compiler/interop/onnx/tensor/pattern.h"

#include "compiler/syntax/source.h"
#include "ir/support/arena.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  const char *spelling;
  Tightness tightness;
} infixes[] = {
    {" or ", BINDS_OR},         {" and ", BINDS_AND},       {" == ", BINDS_COMPARISON},
    {" != ", BINDS_COMPARISON}, {" < ", BINDS_COMPARISON},  {" <= ", BINDS_COMPARISON},
    {" > ", BINDS_COMPARISON},  {" >= ", BINDS_COMPARISON}, {" + ", BINDS_SUM},
    {" - ", BINDS_SUM},         {" * ", BINDS_PRODUCT},     {" / ", BINDS_PRODUCT},
    {" // ", BINDS_PRODUCT},    {" % ", BINDS_PRODUCT},     {" @ ", BINDS_PRODUCT},
    {" ** ", BINDS_POWER},
};

static bool begins(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static bool precedes(const char *pattern, const char *place, const char *text) {
  return (size_t)(place - pattern) >= strlen(text) && begins(place - strlen(text), text);
}

static Tightness infix_at(const char *text) {
  for (int i = 0; *text == ' ' && i < COUNT_OF(infixes); i++)
    if (begins(text, infixes[i].spelling)) return infixes[i].tightness;
  return BINDS_ANYHOW;
}

Tightness pattern_tightness(const char *pattern) {
  Tightness loosest = begins(pattern, "not ") ? BINDS_NOT
                      : *pattern == '-'       ? BINDS_NEGATION
                                              : BINDS_WHOLE;
  for (int depth = 0; *pattern; pattern++) {
    depth += (*pattern == '(' || *pattern == '[') - (*pattern == ')' || *pattern == ']');
    Tightness here = depth ? BINDS_ANYHOW : infix_at(pattern);
    if (here && here < loosest) loosest = here;
  }
  return loosest;
}

int pattern_operand(const char **place) {
  char *end = NULL;
  int operand = (int)strtol(*place + 1, &end, 10);
  *place = end;
  return operand;
}

Tightness pattern_needs(const char *pattern, const char *place) {
  const char *after = place;
  pattern_operand(&after);
  if (*after == '[' || precedes(pattern, place, "-") || precedes(pattern, place, "not "))
    return BINDS_WHOLE;
  Tightness needed = infix_at(after);
  if (needed == BINDS_COMPARISON || needed == BINDS_POWER) needed++;
  for (int i = 0; i < COUNT_OF(infixes); i++)
    if (precedes(pattern, place, infixes[i].spelling) && infixes[i].tightness >= needed)
      needed = infixes[i].tightness + 1;
  return needed;
}

bool pattern_takes_pipe(const char *pattern) {
  const char *open = pattern;
  while (is_word_character(*open)) open++;
  if (open == pattern || !(begins(open, "($0,") || begins(open, "($0)")) || strstr(open + 3, "$0"))
    return false;
  const char *close = open;
  for (int depth = 1; depth;) {
    close++;
    depth += (*close == '(') - (*close == ')');
  }
  return !close[1];
}

bool pattern_calls(const char *pattern, const char *function) {
  for (const char *at = pattern; (at = strstr(at, function)); at++)
    if (at[strlen(function)] == '(' && (at == pattern || !is_word_character(at[-1]))) return true;
  return false;
}

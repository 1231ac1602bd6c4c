// A user's mistake ends the compilation with one message.
#pragma once

#include "compiler/syntax/source.h"
#include "ir/support/arena.h"

#include <setjmp.h>
#include <stdio.h>

typedef struct {
  Arena *arena;
  FILE *out;
  const char *cause; // the first line of the message, once there is one
  jmp_buf failed;    // everything lives in the arena, so a jump leaks nothing
} Diagnostics;

// The message's first line is the error, and any others follow the marked source. A span without
// a source stands for the command line.
_Noreturn void report(Diagnostics *diagnostics, Span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

const char *span_text(Arena *arena, Span span); // "file:line:column"

// The nearest of the names offered to a misspelt one.
typedef struct {
  const char *wanted, *best;
  int distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *name);
// A line of help to append to a message, or "" if nothing was near.
const char *suggestion_text(Arena *arena, const Suggestion *suggestion);

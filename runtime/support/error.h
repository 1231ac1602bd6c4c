// The runtime never prints a failure where it happens: it returns false with one message.
#pragma once

#include <stdbool.h>

typedef struct {
  char message[2048];   // the cause, and then the remedy
  int remedy_length;    // with what joins it to the cause, or 0
  bool is_input_change; // set by inputs_check
} Error;

// In a format, either ends the cause: `"cannot read %s" REMEDY "copy it again"`.
#define END_OF_CAUSE "\f"
#define REMEDY END_OF_CAUSE "; "

// The arguments may quote the message that is replaced.
void error_set(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Continues the message, and so the remedy if there is one.
void error_add(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
// For a caller whose user the remedy would not help.
void error_drop_remedy(Error *error);

// For a call whose failure needs no message.
#define IGNORED_ERROR (&(Error){0})

// `return FAIL(error, ...)`. A macro, so that analysers see that it is always false.
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)

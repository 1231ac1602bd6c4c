// What a program says. Results go to standard output, as lines or as JSON; the rest goes to
// standard error.
#pragma once

#include "runtime/support/json.h"

#include <stdbool.h>

typedef enum { SAID_NOTE, SAID_RESULT, SAID_PROGRESS } Saying;

// A host language, which gets all that is said in place of the standard streams.
typedef struct Listener {
  void (*hear)(struct Listener *self, Saying kind, const char *line);
  void (*take_event)(struct Listener *self, const json_t *event);
  FILE *notes; // for what the readers of data say
} Listener;

typedef struct {
  Listener *listener; // or NULL
  bool json;
  bool silent; // on every rank but the first
  bool on_terminal, bar_is_shown;
  double bar_is_due;
  double bar_began; // when it was first drawn, and how far the work was then
  int64_t bar_first, bar_total;
} Console;

Console console_open(bool json, bool silent);

// Each of these writes one line. A result is left out under --json, and an event without it.
void console_note(Console *console, const char *format, ...) __attribute__((format(printf, 2, 3)));
void console_result(Console *console, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void console_event(Console *console, json_t *owned_event);

FILE *console_notes(const Console *console); // for those who write their own; NULL if it is silent

// Draws the progress bar, if there is a terminal. `loss` may be NULL.
void console_progress(Console *console, const char *label, int64_t done, int64_t total,
                      const double *loss);
void console_clear(Console *console);

typedef struct {
  char text[32];
} Figure;

Figure figure_of_metric(double value);    // "0.2971", "3.120e-05"
Figure figure_of_seconds(double seconds); // "84.1 us", "2.14 s"
Figure figure_of_bytes(double bytes);     // "1.5 GiB"

static inline const char *plural(int64_t count) {
  return count == 1 ? "" : "s";
}

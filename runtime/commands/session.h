// What every command works with.
#pragma once

#include "runtime/commands/invocation.h"
#include "runtime/data/cache.h"
#include "runtime/engine/engine.h"
#include "runtime/run/history.h"
#include "runtime/support/console.h"

// The exit status. With the two failures, the session's error says why.
typedef enum { EXIT_DONE = 0, EXIT_FAULT = 1, EXIT_USAGE = 2, EXIT_STOPPED = 75 } ExitStatus;

// A host language that runs the command, with what it lends and what it gets back.
typedef struct SessionHost {
  const LentSource *sources;
  // A part of the outputs for so many rows.
  bool (*take_outputs)(struct SessionHost *self, const TfccEntry *entry, int64_t rows,
                       void *const *outputs, TfccRange part, Error *error);
  void (*take_history)(struct SessionHost *self, const History *history);
} SessionHost;

typedef struct {
  const TfccProgram *program;  // the one of the variants that runs
  const TfccProgram *variants; // the first
  Invocation invocation;
  Console console;
  SessionHost *host; // or NULL
  Ranks ranks;
  Engine engine;            // once it has been started
  DatasetCache *datasets;   // of a study, through which its runs read; they need no test rows
  bool only_trains;         // it makes no record, so its rows need no fingerprint
  const TfccEntry *outputs; // what --to gets, if not the model's own
  double started;
  Error error;
  bool misused; // the error is wrong usage
} Session;

// `return MISUSE(session, ...)` is FAIL for wrong usage.
#define MISUSE(session, ...) ((session)->misused = true, FAIL(&(session)->error, __VA_ARGS__))

static inline ExitStatus session_status(const Session *session, bool ok) {
  return ok ? EXIT_DONE : session->misused ? EXIT_USAGE : EXIT_FAULT;
}

// Opens the device that the flags ask for, says which, and runs the model's checks on its options.
// `entry` is the most demanding one that will run.
bool session_start_engine(Session *session, int entry);
// The same for a device that is open already, which the engine takes over.
bool session_open_engine(Session *session, Engine *engine, Device *device);
// That of the model that --model names, or -1.
int session_entry(const Session *session, const char *name);
// The `start` event. `out` may be NULL.
void session_announce(Session *session, const char *out);
void session_announce_on(Session *session, const Device *device, const char *out);
// Says that the work was saved at that point, as in "step 12", and how to go on.
void session_note_stop(Session *session, const char *reason, const char *point,
                       const char *command);
// On seconds_now's clock, or INFINITY: early enough to save so many bytes, even on a slow file
// system, before the time limit is reached.
double session_deadline(const Session *session, double bytes);

// `schema` is that of the training data, or NULL.
DatasetOptions session_data_options(const Session *session, const char *schema);

// Prints the engine's report as the result of an evaluation, and returns its event.
json_t *session_show_evaluation(Session *session, const char *split, int64_t rows, double seconds);

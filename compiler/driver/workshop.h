// A temporary folder in which the system's tools turn generated files into a product.
#pragma once

#include "ir/support/arena.h"
#include "runtime/support/error.h"

#include <signal.h>

typedef struct {
  Arena *arena;
  char *folder;
  sigset_t signals_before;
} Workshop;

typedef LIST(const char *) Words;

// Ctrl-C and the like take effect only when it closes, so they leave nothing behind.
bool workshop_open(Workshop *workshop, Arena *arena, Error *error);
void workshop_close(Workshop *workshop);

bool workshop_write(const Workshop *workshop, const char *name, const void *bytes, size_t size,
                    Error *error);
// Runs a tool inside the folder. What it prints is shown only if it fails.
bool workshop_run(const Workshop *workshop, Words command, Error *error);
// Copies a file out, replacing `destination` atomically.
bool workshop_deliver(const Workshop *workshop, const char *name, const char *destination,
                      Error *error);

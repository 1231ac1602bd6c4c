// A temporary folder in which tools turn generated files into a product.
#pragma once

#include "ir/support/arena.h"
#include "runtime/support/error.h"

#include <signal.h>

typedef struct {
  Arena *arena;
  char *path;
  sigset_t signals_before;
} TemporaryFolder;

typedef LIST(const char *) Words;

// Takes a command line that ends in NULL, and returns an exit status.
typedef int Tool(const char *const *command);
Tool run_program; // the one at the path that is the first word

// Ctrl-C and the like take effect only when it closes, so they leave nothing behind.
bool temporary_folder_open(TemporaryFolder *folder, Arena *arena, Error *error);
void temporary_folder_close(TemporaryFolder *folder);

bool temporary_folder_write(const TemporaryFolder *folder, const char *name, const void *bytes,
                            size_t size, Error *error);
// Runs a tool inside the folder, in a process of its own. What it prints is shown only if it fails.
bool temporary_folder_run(const TemporaryFolder *folder, Tool *tool, Words command, Error *error);
// Copies a file out, replacing `destination` atomically.
bool temporary_folder_deliver(const TemporaryFolder *folder, const char *name,
                              const char *destination, Error *error);

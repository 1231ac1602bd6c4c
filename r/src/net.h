// What R's external pointer to a compiled model holds.
#pragma once

#include "arrays.h"

typedef struct {
  const TfccHost *host;
  TfccNet *net;
} Net;

Net net_of(SEXP pointer);

// job.c: `flags` is a named list of strings and of lists of arrays. `show(kind, text)` gets the
// news. Returns how the command ended, the message, and the results.
SEXP net_run(SEXP pointer, SEXP command, SEXP flags, SEXP show);

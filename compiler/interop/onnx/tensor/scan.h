// The language's `scan`, from a loop's body as terms of some arguments.
#pragma once

#include "compiler/interop/onnx/tensor/translator.h"

typedef struct {
  const Term *argument; // what the body sees in one iteration
  const Term *source;   // the first value of a carry, or what an item is one of
  const Term *next;     // of a carry
} ScanPart;

typedef struct {
  int first_id, depth; // of the body's terms
  int64_t iterations;
  const Term *index; // the argument that is the iteration's number
  LIST(ScanPart) carries, items;
  LIST(const Term *) outputs;
} ScanDraft;

// A body that starts now, inside as many loops as `depth` says, its own included.
ScanDraft scan_start(Translator *t, int depth);
const Term *scan_argument(Translator *t, const ScanDraft *scan);

// Plays the loop through until the body gives a `condition` that is false, but for at most `most`
// iterations. Returns their number, or 0 if the condition comes from more than fixed single
// numbers.
int64_t scan_count_iterations(Translator *t, const ScanDraft *scan, const Term *condition,
                              int64_t most);

// The call. Its parts are the last carries, and then the stacked outputs.
const Term *scan_finish(Translator *t, const ScanDraft *scan);
const Term *scan_result(Translator *t, const ScanDraft *scan, const Term *call, int part);

// report.html: one page about a run, which needs no script, no network and no other file.
#pragma once

#include "runtime/report/findings.h"
#include "runtime/run/history.h"

// The start of such a page, with the style that they share, up to the end of its heading.
void page_begin(FILE *out, const char *title);
void page_write_tile(FILE *out, const char *prefix, const char *name, double value);
// `record` is what run.json holds.
bool page_write(const char *path, const TfccProgram *program, const json_t *record,
                const History *history, const Findings *findings, Error *error);

// The report's pictures, as inline SVG and tables that the page's style sheet colours.
#pragma once

#include "runtime/report/findings.h"
#include "runtime/run/history.h"

// Writes text so that it stays text, in an element or in an attribute.
void html_write_text(FILE *out, const char *text);

// A series by epoch, with its twin on the validation rows, which may be NULL.
void chart_curves(FILE *out, const History *history, const Series *training,
                  const Series *validation);
void chart_scatter(FILE *out, const Findings *findings);
void chart_confusion(FILE *out, const Findings *findings);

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

typedef struct {
  double x, y;
  const char *class; // of the style sheet
} Dot;

typedef struct {
  const Dot *dots;
  int count;
  const char *label;
  char *const *levels; // what x = 0, 1 and so on stand for, or NULL if it is a number
  int level_count;
  bool is_logarithmic;
} DotChart;

void chart_dots(FILE *out, const DotChart *chart);

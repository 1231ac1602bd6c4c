#include "runtime/study/report.h"

#include "runtime/formats/file.h"
#include "runtime/report/charts.h"
#include "runtime/report/page.h"
#include "runtime/support/console.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LISTED_TRIALS = 20, MOST_DOTS = 1500 };

static void write_summary(FILE *out, const StudyReport *report) {
  const Standings *standings = report->standings;
  int64_t counts[TRIAL_REFUSED + 1] = {0};
  for (int64_t trial = 0; trial < standings->rules.trials; trial++)
    if (standings_row(standings, trial)) counts[standings_row(standings, trial)->outcome]++;
  fprintf(out, "<p class=aside>A study of %" PRId64 " trial%s, ranked by the %s ",
          standings->rules.trials, plural(standings->rules.trials),
          standings->rules.maximizes ? "highest" : "lowest");
  html_write_text(out, report->monitor);
  if (standings->rules.folds > 1) fprintf(out, " on average over %d folds", standings->rules.folds);
  fputs(".\n<div class=tiles>", out);
  if (standings->leader_count)
    page_write_tile(out, "best ", report->monitor,
                    *standings_row(standings, *standings->leaders)->figures);
  for (int outcome = 0; outcome <= TRIAL_REFUSED; outcome++)
    if (counts[outcome])
      fprintf(out, "<div><b>%" PRId64 "</b>%s</div>", counts[outcome], OUTCOME_NAMES[outcome]);
  fputs("</div>\n", out);
}

static Dot dot_of(const StudyReport *report, int64_t trial, int index) {
  const Dimension *dimension = &report->space->dimensions[index];
  const TrialRow *row = standings_row(report->standings, trial);
  AUTO_FREE char *value = space_value(report->space, trial, index);
  int place = 0;
  while (!dimension->is_range && strcmp(dimension->values[place], value) != 0) place++;
  return (Dot){dimension->is_range ? strtod(value, NULL) : place, *row->figures,
               row->outcome == TRIAL_FINISHED ? "training" : "halved"};
}

// Trials are drawn at random, so every n-th is a fair sample. The winner lies on top.
static void write_setting(FILE *out, const StudyReport *report, int index) {
  const Standings *standings = report->standings;
  const Dimension *dimension = &report->space->dimensions[index];
  AUTO_FREE Dot *dots = NULL;
  int count = 0;
  for (int64_t i = 0; i < smaller(standings->rules.trials, MOST_DOTS); i++) {
    int64_t trial = i * larger(standings->rules.trials, MOST_DOTS) / MOST_DOTS;
    if (standings_row(standings, trial)) HEAP_PUSH(dots, count, dot_of(report, trial, index));
  }
  if (standings->leader_count) {
    HEAP_PUSH(dots, count, dot_of(report, *standings->leaders, index));
    dots[count - 1].class = "validation";
  }
  fputs("<section><h2>", out);
  html_write_text(out, report->monitor);
  fputs(" by ", out);
  html_write_text(out, dimension->name);
  fprintf(out, "<span class=validation>best</span><span class=training>finished</span>%s</h2>",
          standings->rules.halves ? "<span class=halved>halved</span>" : "");
  chart_dots(out, &(DotChart){dots, count, dimension->name,
                              dimension->is_range ? NULL : dimension->values, dimension->count,
                              dimension->is_logarithmic});
  fputs("</section>\n", out);
}

static void write_curves(FILE *out, const StudyReport *report, int leader) {
  const History *history = &report->histories[leader];
  const Series *monitored = history_find(history, report->monitor);
  const Series *training = history_find(history, series_output(monitored));
  AUTO_FREE char *twin = heap_format(VALIDATION_PREFIX "%s", training->name);
  const Series *validation = history_find(history, twin);
  fprintf(out, "<section><h2>%d. Trial %d: ", leader + 1, report->standings->leaders[leader] + 1);
  html_write_text(out, training->name);
  fprintf(out, "<span class=training>training</span>%s</h2>",
          validation ? "<span class=validation>validation</span>" : "");
  chart_curves(out, history, training, validation);
  fputs("</section>\n", out);
}

static void write_text(FILE *out, const char *heading, const char *text) {
  if (!text) return;
  fprintf(out, "<h2>%s</h2><pre>", heading);
  html_write_text(out, text);
  fputs("</pre>\n", out);
}

bool study_report_write(const StudyReport *report, const char *path, Error *error) {
  Replacement file;
  if (!replacement_begin(&file, path, error)) return false;
  FILE *out = file.stream;
  page_begin(out, report->program->name);
  write_summary(out, report);
  fputs("<main>\n", out);
  for (int i = 0; i < report->space->count; i++) write_setting(out, report, i);
  fputs("</main>\n<section><h2>The best trials</h2>", out);
  leaderboard_write_html(report->board, LISTED_TRIALS, out);
  fputs("</section>\n<main>\n", out);
  for (int i = 0; report->histories && i < report->standings->leader_count; i++)
    write_curves(out, report, i);
  fputs("</main>\n", out);
  write_text(out, "To train the winner on all rows", report->winner_command);
  write_text(out, "Command", report->command);
  write_text(out, "Model", report->program->source);
  fputs("</html>\n", out);
  return replacement_commit(&file, error);
}

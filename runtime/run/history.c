#include "runtime/run/history.h"

#include "runtime/engine/engine.h"
#include "runtime/formats/csv_text.h"
#include "runtime/formats/file.h"
#include "runtime/support/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void add_series(History *history, const char *output, bool held_out) {
  char *name = heap_format("%s%s", held_out ? VALIDATION_PREFIX : "", output);
  if (history_find(history, name))
    free(name);
  else
    HEAP_PUSH(history->series, history->count, ((Series){name, held_out, NULL}));
}

// Returns whether the report has a learning rate.
static bool add_report(History *history, const TfccEntry *report, bool held_out) {
  int rate = report_find(report, LEARNING_RATE);
  for (int i = 0; i < report->output_count; i++)
    if (i != rate && !(held_out && report->outputs[i].is_gauge))
      add_series(history, report->outputs[i].tensor.name, held_out);
  return rate >= 0;
}

History history_create(const TfccProgram *program, bool validated) {
  History history = {.type = real_type(program), .stage_count = program->stage_count};
  if (program->stages->name) history.stages = program->stages;
  if (history.stages) add_series(&history, "stage", false);
  bool has_rate = false;
  for (int held_out = 0; held_out <= validated; held_out++)
    for (int i = 0; i < program->stage_count; i++)
      has_rate |= add_report(
          &history,
          entry_at(program, entry_behind(program, program->stages[i].prefix, ENTRY_REPORT)),
          held_out);
  if (has_rate) add_series(&history, LEARNING_RATE, false);
  return history;
}

History history_like(const History *history) {
  History copy = {
      .type = history->type, .stages = history->stages, .stage_count = history->stage_count};
  for (int i = 0; i < history->count; i++)
    add_series(&copy, series_output(&history->series[i]), history->series[i].held_out);
  return copy;
}

void history_free(History *history) {
  for (int i = 0; i < history->count; i++) {
    free(history->series[i].name);
    free(history->series[i].values);
  }
  free(history->series);
  *history = (History){0};
}

void history_resize(History *history, int64_t epochs) {
  bool grows = epochs > history->capacity;
  if (grows) history->capacity = 2 * epochs;
  for (Series *series = history->series; series < history->series + history->count; series++) {
    if (grows)
      series->values = heap_resize(series->values, (size_t)history->capacity, sizeof(double));
    for (int64_t epoch = history->epochs; epoch < epochs; epoch++) series->values[epoch] = NAN;
  }
  history->epochs = epochs;
}

void history_catch_up(History *behind, const History *ahead) {
  int64_t first = behind->epochs;
  history_resize(behind, ahead->epochs);
  for (int i = 0; i < ahead->count; i++)
    for (int64_t epoch = first; epoch < ahead->epochs; epoch++)
      behind->series[i].values[epoch] = ahead->series[i].values[epoch];
}

const Series *history_find(const History *history, const char *name) {
  for (int i = 0; i < history->count; i++)
    if (strcmp(history->series[i].name, name) == 0) return &history->series[i];
  return NULL;
}

bool history_has(const History *history, const Series *series, int64_t epoch) {
  return !history->stages || (series != history->series && !isnan(series->values[epoch]));
}

const char *history_stage(const History *history, int64_t epoch) {
  if (!history->stages) return NULL;
  double stage = history->series->values[epoch];
  return stage >= 0 && stage < history->stage_count ? history->stages[(int)stage].name : "";
}

static void write_header(FILE *out, const History *history) {
  fputs("epoch", out);
  for (int i = 0; i < history->count; i++) {
    fputc(',', out);
    csv_write_text(out, history->series[i].name);
  }
  fputc('\n', out);
}

bool history_table_write(HistoryTable *table, const History *history, const char *path,
                         Error *error) {
  if (!table->text.stream) write_header(heap_text_begin(&table->text), history);
  FILE *out = table->text.stream;
  for (; table->epochs < history->epochs; table->epochs++) {
    fprintf(out, "%" PRId64, table->epochs + 1);
    for (int i = 0; i < history->count; i++) {
      const Series *series = &history->series[i];
      fputc(',', out);
      if (history_has(history, series, table->epochs))
        fputs(shortest_decimal(history->type, series->values[table->epochs]).text, out);
      else if (i == 0)
        csv_write_text(out, history_stage(history, table->epochs));
    }
    fputc('\n', out);
  }
  if (fflush(out) != 0 || ferror(out)) return FAIL(error, "%s: out of memory", path);
  return file_replace(path, table->text.bytes, table->text.size, error);
}

void history_table_free(HistoryTable *table) {
  if (table->text.stream) free(heap_text_end(&table->text));
}

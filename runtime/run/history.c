#include "runtime/run/history.h"

#include "runtime/engine/engine.h"
#include "runtime/formats/csv_text.h"
#include "runtime/formats/file.h"
#include "runtime/support/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void add_series(History *history, const TfccEntry *report, int output, bool held_out) {
  char *name =
      heap_format("%s%s", held_out ? VALIDATION_PREFIX : "", report->outputs[output].tensor.name);
  history->series[history->count++] = (Series){name, output, held_out, NULL};
}

History history_create(const TfccProgram *program, bool validated) {
  const TfccEntry *report = entry_named(program, ENTRY_REPORT);
  History history = {.series = heap_zeroed(2 * (size_t)report->output_count, sizeof(Series)),
                     .type = real_type(program)};
  int rate = report_find(program, LEARNING_RATE);
  for (int held_out = 0; held_out <= validated; held_out++)
    for (int i = 0; i < report->output_count; i++)
      if (i != rate) add_series(&history, report, i, held_out);
  if (rate >= 0 && report->output_count) add_series(&history, report, rate, false);
  return history;
}

History history_like(const History *history) {
  History copy = {heap_zeroed((size_t)history->count, sizeof(Series)), history->count,
                  .type = history->type};
  for (int i = 0; i < history->count; i++) {
    const Series *series = &history->series[i];
    copy.series[i] =
        (Series){heap_format("%s", series->name), series->output, series->held_out, NULL};
  }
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
    for (int i = 0; i < history->count; i++)
      fprintf(out, ",%s",
              shortest_decimal(history->type, history->series[i].values[table->epochs]).text);
    fputc('\n', out);
  }
  if (fflush(out) != 0 || ferror(out)) return FAIL(error, "%s: out of memory", path);
  return file_replace(path, table->text.bytes, table->text.size, error);
}

void history_table_free(HistoryTable *table) {
  if (table->text.stream) free(heap_text_end(&table->text));
}

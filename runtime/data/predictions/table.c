// Predictions as CSV or TSV: the kept arrays, the times of a forecast, the class, and the outputs.
#include "runtime/data/predictions/writer.h"

#include "runtime/formats/csv_text.h"
#include "runtime/support/json.h"
#include "runtime/support/parallel.h"

#include <inttypes.h>
#include <stdio_ext.h>
#include <stdlib.h>

typedef struct {
  FILE *out;
  char delimiter;
  bool has_begun;
} Line;

static Line line_of(const Predictions *predictions, FILE *out) {
  const char *path = predictions->request.path;
  return (Line){out, path && ends_with(path, ".tsv") ? '\t' : ',', false};
}

static FILE *next_place(Line *line) {
  if (line->has_begun) fputc(line->delimiter, line->out);
  line->has_begun = true;
  return line->out;
}

static FILE *stream_of(const Predictions *predictions) {
  return predictions->request.path ? predictions->files->stream : stdout;
}

// ---- The header ----

// The name that the training data gave to value `index` of all `count`, or NULL.
static const char *trained_name(const json_t *names, int64_t index, int64_t count) {
  if ((int64_t)json_array_size(names) != count) return NULL;
  return json_string_value(json_array_get(names, (size_t)index));
}

// A kept array keeps its name, so a predicted one of that name says what it is.
static void write_name(const Predictions *predictions, Line *line, const char *prefix,
                       const char *name) {
  const Captions *captions = predictions->request.captions;
  bool is_kept = false;
  for (int i = 0; i < captions->kept_count; i++)
    is_kept |= strcmp(captions->kept[i].name, name) == 0;
  AUTO_FREE char *text = heap_format("%s%s", is_kept ? prefix : "", name);
  csv_write_text(next_place(line), text);
}

static void write_caption_names(const Predictions *predictions, Line *line, const char *prefix,
                                const Caption *caption, int first) {
  for (int64_t k = 0, width = caption->name ? caption_width(caption) : 0; k < width; k++) {
    AUTO_FREE char *numbered = heap_format("%s_%" PRId64, caption->name, k + first);
    write_name(predictions, line, prefix, width > 1 ? numbered : caption->name);
  }
}

static void write_output_names(const Predictions *predictions, Line *line, const json_t *targets,
                               const char *suffix) {
  const TfccEntry *entry = predictions->entry;
  int output_count = entry->output_count / (1 + predictions->request.has_deviations);
  int64_t count = 0, index = 0;
  for (int i = 0; i < output_count; i++) count += tensor_size(&entry->outputs[i].tensor);
  for (int i = 0; i < output_count; i++) {
    const TfccTensor *tensor = &entry->outputs[i].tensor;
    for (int64_t k = 0; k < tensor_size(tensor); k++, index++) {
      const char *name =
          trained_name(predictions->classes ? predictions->classes : targets, index, count);
      char plain[64] = "output";
      if (output_count > 1) snprintf(plain, sizeof plain, "output%d", i + 1);
      if (tensor_size(tensor) > 1) snprintf(plain + strlen(plain), 32, "_%" PRId64, k);
      AUTO_FREE char *whole = heap_format("%s%s", name ? name : plain, suffix);
      write_name(predictions, line, "predicted_", whole);
    }
  }
}

static void write_header(const Predictions *predictions) {
  const Captions *captions = predictions->request.captions;
  const json_t *targets = json_object_get(json_object_get(predictions->schema, "target"), "names");
  Line line = line_of(predictions, stream_of(predictions));
  for (int i = 0; i < captions->kept_count; i++)
    write_caption_names(predictions, &line, "", &captions->kept[i], 0);
  write_caption_names(predictions, &line, "forecast_", &captions->forecast_times, 1);
  const char *class = trained_name(targets, 0, 1);
  if (predictions->classes) write_name(predictions, &line, "predicted_", class ? class : "class");
  write_output_names(predictions, &line, targets, "");
  if (predictions->request.has_deviations)
    write_output_names(predictions, &line, targets, DEVIATION_SUFFIX);
  fputc('\n', line.out);
}

static bool begin(Predictions *predictions, Error *error) {
  const char *path = predictions->request.path;
  if (path && !predictions_begin_file(predictions, path, error)) return false;
  write_header(predictions);
  return true;
}

// ---- Rows ----

static void write_caption(Line *line, const Caption *caption, int64_t example) {
  if (caption->texts.count) csv_write_text(next_place(line), texts_at(&caption->texts, example));
  for (int64_t k = 0, width = caption->name && !caption->texts.count ? caption_width(caption) : 0;
       k < width; k++) {
    double value = ((const double *)caption->numbers.data)[example * width + k];
    FILE *out = next_place(line);
    if (caption->are_dates)
      fputs(caption_date(caption, value).text, out);
    else if (!isnan(value))
      fprintf(out, "%.*g", caption->is_whole ? 17 : caption->digits, value);
  }
}

static void write_row(const Predictions *predictions, void *const *outputs, int64_t row,
                      FILE *out) {
  const TfccEntry *entry = predictions->entry;
  const Captions *captions = predictions->request.captions;
  Line line = line_of(predictions, out);
  for (int i = 0; i < captions->kept_count; i++)
    write_caption(&line, &captions->kept[i], predictions->done + row);
  write_caption(&line, &captions->forecast_times, predictions->done + row);
  if (predictions->classes)
    csv_write_text(next_place(&line),
                   predicted_class(predictions, output_row(entry->outputs, outputs[0], row)));
  for (int i = 0; i < entry->output_count; i++) {
    const TfccTensor *tensor = &entry->outputs[i].tensor;
    const void *values = output_row(&entry->outputs[i], outputs[i], row);
    for (int64_t k = 0; k < tensor_size(tensor); k++)
      fprintf(next_place(&line), "%.*g", decimal_digits(tensor->type),
              element_load(tensor->type, values, k));
  }
  fputc('\n', out);
}

typedef struct {
  const Predictions *predictions;
  void *const *outputs;
  int64_t grain;
  char **texts; // by range of rows
} Printing;

static int64_t print_rows(void *context, int64_t first, int64_t end) {
  const Printing *printing = context;
  HeapText text;
  FILE *out = heap_text_begin(&text);
  __fsetlocking(out, FSETLOCKING_BYCALLER);
  for (int64_t row = first; row < end; row++)
    write_row(printing->predictions, printing->outputs, row, out);
  printing->texts[first / printing->grain] = heap_text_end(&text);
  return end;
}

// Printing a number takes longer than many a model's prediction.
static bool add(Predictions *predictions, void *const *outputs, int64_t rows, Error *error) {
  (void)error;
  enum { VALUES_IN_A_TASK = 4096 };
  int64_t grain = VALUES_IN_A_TASK / (tensor_size(&predictions->entry->outputs->tensor) + 1) + 1;
  AUTO_FREE char **texts = heap_zeroed((size_t)(rows / grain) + 2, sizeof *texts);
  parallel_search(rows, grain, print_rows, &(Printing){predictions, outputs, grain, texts});
  for (char **text = texts; *text; text++) {
    fputs(*text, stream_of(predictions));
    free(*text);
  }
  return true;
}

static bool end(Predictions *predictions, Error *error) {
  return predictions->request.path || (fflush(stdout) == 0 && !ferror(stdout)) ||
         FAIL(error, "cannot write the predictions: %m");
}

const PredictionWriter TABLE_WRITER = {begin, add, end, NULL};

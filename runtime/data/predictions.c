#include "runtime/data/predictions.h"

#include "runtime/formats/csv_text.h"
#include "runtime/formats/file.h"
#include "runtime/formats/npy.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio_ext.h>
#include <stdlib.h>

struct Predictions {
  const TfccEntry *entry;
  Replacement *files; // one for a table, one an output for npy, none for standard output
  int file_count;
  FILE *table;
  char delimiter;
  json_t *schema;
  const json_t *classes; // NULL unless the first output scores them
};

Path predictions_path(const char *path, const TfccEntry *entry, int output) {
  Path result;
  if (entry->output_count > 1 && ends_with(path, ".npy"))
    snprintf(result.text, sizeof result.text, "%.*s_%d.npy", (int)strlen(path) - 4, path,
             output + 1);
  else
    snprintf(result.text, sizeof result.text, "%s", path);
  return result;
}

// ---- npy ----

static bool begin_arrays(Predictions *predictions, const char *path, int64_t rows, Error *error) {
  const TfccEntry *entry = predictions->entry;
  for (int i = 0; i < entry->output_count; i++) {
    Replacement *file = &predictions->files[predictions->file_count++];
    if (!replacement_begin(file, predictions_path(path, entry, i).text, error)) return false;
    const TfccOutput *output = &entry->outputs[i];
    int64_t shape[TFCC_MAX_RANK + 1] = {rows};
    memcpy(shape + 1, output->tensor.shape, sizeof output->tensor.shape);
    Array array = array_dense(NULL, output->tensor.type, output->tensor.rank + 1, shape);
    npy_write_header(file->stream, &array);
  }
  return true;
}

// An output that ignores the inputs has one value, which stands for every row.
static const void *row_of(const TfccOutput *output, const void *values, int64_t row) {
  return (const char *)values + (output->batched ? row * tensor_bytes(&output->tensor) : 0);
}

static void add_to_arrays(const Predictions *predictions, void *const *outputs, int64_t rows) {
  for (int i = 0; i < predictions->entry->output_count; i++) {
    const TfccOutput *output = &predictions->entry->outputs[i];
    for (int64_t row = 0; row < rows; row++)
      fwrite(row_of(output, outputs[i], row), 1, (size_t)tensor_bytes(&output->tensor),
             predictions->files[i].stream);
  }
}

// ---- Tables ----

// The name that the training data gave to value `index` of all `count`, or NULL.
static const char *trained_name(const json_t *names, int64_t index, int64_t count) {
  if ((int64_t)json_array_size(names) != count) return NULL;
  return json_string_value(json_array_get(names, (size_t)index));
}

static void write_header(const Predictions *predictions) {
  const TfccEntry *entry = predictions->entry;
  const json_t *targets = json_object_get(json_object_get(predictions->schema, "target"), "names");
  int64_t count = 0, index = 0;
  for (int i = 0; i < entry->output_count; i++) count += tensor_size(&entry->outputs[i].tensor);
  if (predictions->classes) {
    const char *name = trained_name(targets, 0, 1);
    csv_write_text(predictions->table, name ? name : "class");
  }
  for (int i = 0; i < entry->output_count; i++) {
    const TfccTensor *tensor = &entry->outputs[i].tensor;
    for (int64_t k = 0; k < tensor_size(tensor); k++, index++) {
      if (index || predictions->classes) fputc(predictions->delimiter, predictions->table);
      const char *name =
          trained_name(predictions->classes ? predictions->classes : targets, index, count);
      if (name) {
        csv_write_text(predictions->table, name);
        continue;
      }
      fputs("output", predictions->table);
      if (entry->output_count > 1) fprintf(predictions->table, "%d", i + 1);
      if (tensor_size(tensor) > 1) fprintf(predictions->table, "_%" PRId64, k);
    }
  }
  fputc('\n', predictions->table);
}

static void write_class(const Predictions *predictions, const void *scores, FILE *table) {
  const TfccOutput *output = predictions->entry->outputs;
  NumberType type = output->tensor.type;
  int64_t count = tensor_size(&output->tensor), best = 0;
  if (count == 1) best = element_load(type, scores, 0) > class_threshold(output);
  for (int64_t i = 1; i < count && (size_t)i < json_array_size(predictions->classes); i++)
    if (element_load(type, scores, i) > element_load(type, scores, best)) best = i;
  const char *name = json_string_value(json_array_get(predictions->classes, (size_t)best));
  csv_write_text(table, name ? name : "");
}

static void write_row(const Predictions *predictions, void *const *outputs, int64_t row,
                      FILE *table) {
  const TfccEntry *entry = predictions->entry;
  if (predictions->classes)
    write_class(predictions, row_of(entry->outputs, outputs[0], row), table);
  for (int i = 0; i < entry->output_count; i++) {
    const TfccTensor *tensor = &entry->outputs[i].tensor;
    const void *values = row_of(&entry->outputs[i], outputs[i], row);
    for (int64_t k = 0; k < tensor_size(tensor); k++) {
      if (i || k || predictions->classes) fputc(predictions->delimiter, table);
      fprintf(table, "%.*g", decimal_digits(tensor->type), element_load(tensor->type, values, k));
    }
  }
  fputc('\n', table);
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
static void add_to_table(const Predictions *predictions, void *const *outputs, int64_t rows) {
  enum { VALUES_IN_A_TASK = 4096 };
  int64_t grain = VALUES_IN_A_TASK / (tensor_size(&predictions->entry->outputs->tensor) + 1) + 1;
  AUTO_FREE char **texts = heap_zeroed((size_t)(rows / grain) + 2, sizeof *texts);
  parallel_search(rows, grain, print_rows, &(Printing){predictions, outputs, grain, texts});
  for (char **text = texts; *text; text++) {
    fputs(*text, predictions->table);
    free(*text);
  }
}

static bool scores_classes(const TfccOutput *output, int64_t classes) {
  int64_t count = tensor_size(&output->tensor);
  return output->scores != SCORES_NONE && is_real(output->tensor.type) &&
         classes <= (count == 1 ? 2 : count);
}

static bool begin_table(Predictions *predictions, const char *path, const char *schema,
                        Error *error) {
  if (path && !replacement_begin(&predictions->files[predictions->file_count++], path, error))
    return false;
  predictions->table = path ? predictions->files->stream : stdout;
  predictions->delimiter = path && ends_with(path, ".tsv") ? '\t' : ',';
  predictions->schema = schema ? json_loads(schema, 0, NULL) : NULL;
  const json_t *classes = json_object_get(predictions->schema, "classes");
  if (scores_classes(predictions->entry->outputs, (int64_t)json_array_size(classes)))
    predictions->classes = classes;
  write_header(predictions);
  return true;
}

// ---- Either ----

static bool begin(Predictions *predictions, const char *path, int64_t rows, const char *schema,
                  Error *error) {
  predictions->files =
      heap_zeroed((size_t)predictions->entry->output_count + 1, sizeof(Replacement));
  if (!path || ends_with(path, ".csv") || ends_with(path, ".tsv"))
    return begin_table(predictions, path, schema, error);
  if (ends_with(path, ".npy")) return begin_arrays(predictions, path, rows, error);
  return FAIL(error, "cannot tell what to write to %s: end its name in .npy, .csv or .tsv", path);
}

Predictions *predictions_open(const char *path, const TfccEntry *entry, int64_t rows,
                              const char *schema, Error *error) {
  Predictions *predictions = heap_zeroed(1, sizeof *predictions);
  predictions->entry = entry;
  if (begin(predictions, path, rows, schema, error)) return predictions;
  predictions_abandon(predictions);
  return NULL;
}

void predictions_add(Predictions *predictions, void *const *outputs, int64_t rows) {
  (predictions->table ? add_to_table : add_to_arrays)(predictions, outputs, rows);
}

bool predictions_commit(Predictions *predictions, Error *error) {
  bool done = predictions->file_count > 0 || (fflush(stdout) == 0 && !ferror(stdout)) ||
              FAIL(error, "cannot write the predictions: %m");
  // A full disk must not leave new outputs beside old ones.
  for (int i = 0; done && i < predictions->file_count; i++)
    done = replacement_flush(&predictions->files[i], error);
  for (int i = 0; done && i < predictions->file_count; i++)
    done = replacement_commit(&predictions->files[i], error);
  predictions_abandon(predictions);
  return done;
}

void predictions_abandon(Predictions *predictions) {
  if (!predictions) return;
  for (int i = 0; i < predictions->file_count; i++) replacement_abandon(&predictions->files[i]);
  free(predictions->files);
  json_decref(predictions->schema);
  free(predictions);
}

#include "runtime/data/predictions/writer.h"

#include <ctype.h>
#include <stdlib.h>

Path predictions_path(const char *path, const TfccEntry *entry, int output) {
  Path result;
  if (entry->output_count > 1 && ends_with(path, ".npy"))
    snprintf(result.text, sizeof result.text, "%.*s_%d.npy", (int)strlen(path) - 4, path,
             output + 1);
  else
    snprintf(result.text, sizeof result.text, "%s", path);
  return result;
}

bool predictions_are_pictures(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 ? S_ISDIR(status.st_mode) : !strchr(basename(path), '.');
}

bool predictions_take_grids(const char *path) {
  return path && ends_with(path, ".nc");
}

// ---- For the writers ----

FILE *predictions_begin_file(Predictions *predictions, const char *path, Error *error) {
  Replacement *file = &predictions->files[predictions->file_count++];
  return replacement_begin(file, path, error) ? file->stream : NULL;
}

Array output_form(const TfccOutput *output, int64_t rows) {
  int64_t shape[TFCC_MAX_RANK + 1] = {rows};
  memcpy(shape + 1, output->tensor.shape, sizeof output->tensor.shape);
  return array_dense(NULL, output->tensor.type, output->tensor.rank + 1, shape);
}

int64_t best_score(NumberType type, const void *scores, int64_t count) {
  int64_t best = 0;
  for (int64_t i = 1; i < count; i++)
    if (element_load(type, scores, i) > element_load(type, scores, best)) best = i;
  return best;
}

const char *predicted_class(const Predictions *predictions, const void *scores) {
  const TfccOutput *output = predictions->entry->outputs;
  NumberType type = output->tensor.type;
  int64_t best = tensor_size(&output->tensor) == 1
                     ? element_load(type, scores, 0) > class_threshold(output)
                     : best_score(type, scores, (int64_t)json_array_size(predictions->classes));
  const char *name = json_string_value(json_array_get(predictions->classes, (size_t)best));
  return name ? name : "";
}

const char *fresh_array_name(json_t *taken, const char *name) {
  char fresh[256];
  int length =
      snprintf(fresh, sizeof fresh, "%s%.200s", isalnum((unsigned char)*name) ? "" : "_", name);
  for (char *c = fresh; *c; c++)
    if (*c == '/' || *c == '\\' || iscntrl((unsigned char)*c) || (*c == ' ' && !c[1])) *c = '_';
  for (int number = 2; json_object_get(taken, fresh); number++)
    snprintf(fresh + length, sizeof fresh - (size_t)length, "_%d", number);
  json_object_set_new_nocheck(taken, fresh, json_string_nocheck(fresh));
  return json_string_value(json_object_get(taken, fresh));
}

// ---- Any format ----

// Scores for each pixel are no one class.
static bool scores_classes(const TfccOutput *output, int64_t classes) {
  const TfccTensor *tensor = &output->tensor;
  int64_t count = tensor_size(tensor);
  return output->scores != SCORES_NONE && is_real(tensor->type) && classes &&
         classes <= (count == 1 ? 2 : count) &&
         (count == 1 || tensor->shape[tensor->rank - 1] == count);
}

static const PredictionWriter *writer_for(const char *path) {
  if (!path || ends_with(path, ".csv") || ends_with(path, ".tsv")) return &TABLE_WRITER;
  if (ends_with(path, ".npy")) return &NPY_WRITER;
  if (ends_with(path, ".npz")) return &NPZ_WRITER;
  if (predictions_take_grids(path)) return &NETCDF_WRITER;
  return predictions_are_pictures(path) ? &PNG_WRITER : NULL;
}

Predictions *predictions_open(PredictionRequest request, Error *error) {
  static const Captions NO_CAPTIONS = {0};
  if (!request.captions) request.captions = &NO_CAPTIONS;
  const PredictionWriter *writer = writer_for(request.path);
  if (!writer) {
    error_set(error,
              "cannot tell what to write to %s" REMEDY
              "end its name in .npy, .csv or .tsv, in .npz or .nc, or in / for PNG files",
              request.path);
    return NULL;
  }
  if (request.captions->kept_count && (writer == &NPY_WRITER || writer == &PNG_WRITER)) {
    error_set(error,
              "%s has no place for the arrays of --keep" REMEDY "write a .csv, .npz or .nc file",
              request.path);
    return NULL;
  }
  Predictions *predictions = heap_zeroed(1, sizeof *predictions);
  *predictions = (Predictions){
      request, request.entry, writer,
      .files = heap_zeroed((size_t)request.entry->output_count + 1, sizeof(Replacement)),
      .schema = request.schema ? json_loads(request.schema, 0, NULL) : NULL};
  const json_t *classes = json_object_get(predictions->schema, "classes");
  if (scores_classes(request.entry->outputs, (int64_t)json_array_size(classes)))
    predictions->classes = classes;
  if (writer->begin(predictions, error)) return predictions;
  predictions_abandon(predictions);
  return NULL;
}

bool predictions_add(Predictions *predictions, void *const *outputs, int64_t rows, Error *error) {
  bool done = predictions->writer->add(predictions, outputs, rows, error);
  predictions->done += rows;
  return done;
}

bool predictions_commit(Predictions *predictions, Error *error) {
  bool done = !predictions->writer->end || predictions->writer->end(predictions, error);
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
  if (predictions->writer->release) predictions->writer->release(predictions);
  for (int i = 0; i < predictions->file_count; i++) replacement_abandon(&predictions->files[i]);
  free(predictions->files);
  free(predictions->state);
  json_decref(predictions->schema);
  free(predictions);
}

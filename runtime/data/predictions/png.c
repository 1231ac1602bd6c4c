// Predictions as a folder of PNG files, named after the source's pictures or else the rows. They
// are written into a temporary folder, and moved into place when all are there.
#include "runtime/data/predictions/writer.h"

#include "runtime/formats/pictures/picture.h"
#include "runtime/formats/temporary.h"
#include "runtime/support/json.h"
#include "runtime/support/parallel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define LIST_FILE ".tfcc-pictures" // the names that tfcc wrote there, as JSON

typedef struct {
  char *folder, *temporary;
  json_t *names; // of our files
  json_t *old;   // of those that an earlier prediction left
} PngFolder;

// ---- Pixels ----

static bool scores_pixels(const Predictions *predictions, const TfccOutput *output) {
  const TfccColumn *target = predictions->request.target;
  int64_t classes = output->tensor.rank == 3 ? output->tensor.shape[2] : 1;
  return classes > 1 && (output->scores == SCORES_LOGITS ||
                         (output->scores && target && target->index_limit == classes));
}

// A class has the value that it had in the training masks.
static double label_of(const Predictions *predictions, int64_t class) {
  const json_t *labels =
      json_object_iter_value(json_object_iter(json_object_get(predictions->schema, "numbers")));
  return labels ? json_number_value(json_array_get(labels, (size_t)class)) : (double)class;
}

// Reals run from 0 to 1, unless the target is a picture's bytes as they are.
static void paint(const Predictions *predictions, const TfccOutput *output, const void *values,
                  Picture *picture) {
  const TfccColumn *target = predictions->request.target;
  NumberType type = output->tensor.type;
  bool has_classes = scores_pixels(predictions, output);
  bool is_in_bytes =
      !is_real(type) || (target && target->tensor.type == NUMBER_U8 && !target->is_probability);
  int64_t classes = has_classes ? output->tensor.shape[2] : 1;
  for (int64_t i = 0; i < (int64_t)picture->pixels.size; i++) {
    double value =
        has_classes
            ? label_of(
                  predictions,
                  best_score(type, (const char *)values + i * classes * number_size(type), classes))
            : element_load(type, values, i);
    if (!has_classes && output->scores == SCORES_LOGITS) value = 1 / (1 + exp(-value));
    if (!has_classes && !is_in_bytes) value *= UINT8_MAX;
    picture->pixels.data[i] = (unsigned char)fmin(fmax(round(value), 0), UINT8_MAX);
  }
}

static Picture picture_of(const Predictions *predictions, const TfccOutput *output) {
  const int64_t *shape = output->tensor.shape;
  return (Picture){shape[0], shape[1],
                   output->tensor.rank == 2 || scores_pixels(predictions, output) ? 1 : shape[2],
                   .type = NUMBER_U8};
}

// ---- Files ----

static char *name_of(const Predictions *predictions, int64_t example, int output) {
  const Texts *stems = &predictions->request.captions->stems;
  AUTO_FREE char *number = heap_format(
      "%0*" PRId64, snprintf(NULL, 0, "%" PRId64, predictions->request.rows), example + 1);
  const char *stem = stems->count ? texts_at(stems, example) : number;
  bool is_one = predictions->entry->output_count == 1;
  return heap_format("%s%s%s.png", stem, is_one ? "" : "_",
                     is_one ? "" : predictions->entry->outputs[output].tensor.name);
}

typedef struct {
  const Predictions *predictions;
  void *const *outputs;
} Painting;

static bool write_picture(void *context, int64_t index, Error *error) {
  const Painting *painting = context;
  const Predictions *predictions = painting->predictions;
  int64_t row = index / predictions->entry->output_count;
  int number = (int)(index % predictions->entry->output_count);
  const TfccOutput *output = &predictions->entry->outputs[number];
  AUTO_FREE char *name = name_of(predictions, predictions->done + row, number);
  Path path = path_in(((const PngFolder *)predictions->state)->temporary, name);
  AUTO(picture_free) Picture picture = picture_of(predictions, output);
  if (!picture_allocate(name, &picture, error) ||
      (strchr(name, '/') && !folder_create(path_parent(path.text).text, error)))
    return false;
  paint(predictions, output, output_row(output, painting->outputs[number], row), &picture);
  return png_save(path.text, &picture, error);
}

static bool check_outputs(const Predictions *predictions, Error *error) {
  for (int i = 0; i < predictions->entry->output_count; i++) {
    const TfccOutput *output = &predictions->entry->outputs[i];
    const TfccTensor *tensor = &output->tensor;
    if ((tensor->rank != 2 && tensor->rank != 3) || picture_of(predictions, output).channels > 4 ||
        (scores_pixels(predictions, output) && tensor->shape[2] > UINT8_MAX + 1))
      return FAIL(error,
                  "%s would be a folder of PNG files, but `%s` has the shape %s, which is no "
                  "picture's" REMEDY "end the name in .npy, .csv or .tsv, or in .npz or .nc",
                  predictions->request.path, tensor->name,
                  tuple_text(tensor->rank, tensor->shape).text);
  }
  return true;
}

static bool check_names(const Predictions *predictions, const PngFolder *folder, Error *error) {
  for (int64_t i = 0; i < predictions->request.rows * predictions->entry->output_count; i++) {
    AUTO_FREE char *name = name_of(predictions, i / predictions->entry->output_count,
                                   (int)(i % predictions->entry->output_count));
    struct stat status;
    Path path = path_in(folder->folder, name);
    if (json_object_get(folder->names, name))
      return FAIL(error,
                  "two examples would both be written to %s" REMEDY
                  "give their pictures different names",
                  path.text);
    if (lstat(path.text, &status) == 0 && !json_object_get(folder->old, name))
      return FAIL(error,
                  "--to would overwrite %s, which is no earlier prediction" REMEDY
                  "give another folder",
                  path.text);
    json_object_set_new_nocheck(folder->names, name, json_true());
  }
  return true;
}

static bool begin(Predictions *predictions, Error *error) {
  PngFolder *folder = predictions->state = heap_zeroed(1, sizeof *folder);
  folder->folder = heap_format("%s", predictions->request.path);
  folder->names = json_object();
  folder->old = json_load_file(path_in(folder->folder, LIST_FILE).text, 0, NULL);
  if (!check_outputs(predictions, error) || !check_names(predictions, folder, error) ||
      !folder_create(folder->folder, error))
    return false;
  folder->temporary = temporary_name(path_in(folder->folder, ".pictures").text);
  return folder->temporary ? folder_create(folder->temporary, error) : FAIL(error, "out of memory");
}

static bool add(Predictions *predictions, void *const *outputs, int64_t rows, Error *error) {
  return parallel_for(rows * predictions->entry->output_count, write_picture,
                      &(Painting){predictions, outputs}, error);
}

static bool end(Predictions *predictions, Error *error) {
  const PngFolder *folder = predictions->state;
  json_auto_t *all = json_copy(folder->names);
  json_object_update(all, folder->old);
  AUTO_FREE char *list = json_dumps(all, JSON_INDENT(1));
  if (!list || !file_replace(path_in(folder->folder, LIST_FILE).text, list, strlen(list), error))
    return false;
  FOR_EACH_MEMBER (file, folder->names) {
    Path to = path_in(folder->folder, file.key);
    if (strchr(file.key, '/') && !folder_create(path_parent(to.text).text, error)) return false;
    if (rename(path_in(folder->temporary, file.key).text, to.text) != 0)
      return FAIL(error, "cannot write %s: %m", to.text);
  }
  return true;
}

static void release(Predictions *predictions) {
  PngFolder *folder = predictions->state;
  if (folder->temporary) temporary_remove(folder->temporary);
  temporary_forget(folder->temporary);
  json_decref(folder->names);
  json_decref(folder->old);
  free(folder->folder);
}

const PredictionWriter PNG_WRITER = {begin, add, end, release};

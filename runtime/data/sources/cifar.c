// CIFAR-10. Both forms store an image as its red, green and blue planes. The binary one puts the
// label before each image; the Python one pickles a dict of "data" and "labels".
#include "runtime/data/sources/layout.h"

#include "runtime/formats/content.h"
#include "runtime/formats/pickle.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SIDE = 32, PLANE = SIDE * SIDE, IMAGE = 3 * PLANE, RECORD = 1 + IMAGE };
enum { TRAINING_BATCHES = 5 };

typedef struct {
  Content content;
  Array images, labels; // u8[rows, IMAGE], with any stride between rows
  HostBuffer image_storage, label_storage;
} CifarBatch;

// Kept with the labels, so that a bad one can be traced to its batch.
typedef struct {
  const Archive *archive;
  const Member *members[TRAINING_BATCHES];
  int64_t rows[TRAINING_BATCHES];
  int count;
} Origins;

static const Member *find_batch(const Archive *archive, Split split, int index) {
  static const char *const ENDINGS[] = {".bin", "", ".bin.gz", ".gz"};
  if (split == SPLIT_TEST && index > 0) return NULL;
  for (size_t i = 0; i < sizeof ENDINGS / sizeof *ENDINGS; i++) {
    char name[48];
    if (split == SPLIT_TRAIN)
      snprintf(name, sizeof name, "data_batch_%d%s", index + 1, ENDINGS[i]);
    else
      snprintf(name, sizeof name, "test_batch%s", ENDINGS[i]);
    const Member *member = archive_find(archive, name);
    if (member) return member;
  }
  return NULL;
}

static int batch_count(const Archive *archive, Split split) {
  int count = TRAINING_BATCHES;
  while (count && !find_batch(archive, split, count - 1)) count--;
  return count;
}

static bool has(const Archive *archive, Split split, const DatasetOptions *options) {
  (void)options;
  return batch_count(archive, split) > 0;
}

static bool parse_binary(CifarBatch *batch, Error *error) {
  Bytes bytes = batch->content.bytes;
  int64_t rows = (int64_t)(bytes.size / RECORD);
  if (rows == 0 || bytes.size % RECORD) {
    const char *hint = content_hint(bytes);
    if (*hint) return FAIL(error, "%s is not a CIFAR batch%s", batch->content.name, hint);
    return FAIL(error,
                "%s is truncated in row %" PRId64 ", which has %zu of its %d bytes" REMEDY
                "copy or download the file again",
                batch->content.name, rows + 1, bytes.size % RECORD, RECORD);
  }
  batch->labels = array_dense(bytes.data, NUMBER_U8, 1, &rows);
  batch->images = array_dense(bytes.data + 1, NUMBER_U8, 2, (int64_t[]){rows, IMAGE});
  batch->labels.strides[0] = batch->images.strides[0] = RECORD;
  return true;
}

static bool read_entry(const CifarBatch *batch, const Pickle *pickle, const char *key, Array *array,
                       HostBuffer *storage, Error *error) {
  Place name;
  snprintf(name.text, sizeof name.text, "%s: the entry \"%s\"", batch->content.name, key);
  const PickleValue *value = pickle_entry(pickle->root, key);
  if (!value) return FAIL(error, "%s is missing, so this is not a CIFAR-10 batch", name.text);
  return pickle_array(name.text, value, array, storage, error);
}

static bool parse_pickled(CifarBatch *batch, Error *error) {
  const char *name = batch->content.name;
  Array *images = &batch->images, *labels = &batch->labels;
  AUTO(pickle_free) Pickle pickle = {0};
  bool done = pickle_parse(name, batch->content.bytes, &pickle, error) &&
              read_entry(batch, &pickle, "data", images, &batch->image_storage, error) &&
              read_entry(batch, &pickle, "labels", labels, &batch->label_storage, error);
  if (!done) return false;
  if (images->type != NUMBER_U8 || images->rank != 2 || images->shape[1] != IMAGE)
    return FAIL(error, "%s: the images are %s%s, not rows of %d bytes", name,
                number_name(images->type), tuple_text(images->rank, images->shape).text, IMAGE);
  return array_size(labels) == images->shape[0] ||
         FAIL(error, "%s has %" PRId64 " images but %" PRId64 " labels", name, images->shape[0],
              array_size(labels));
}

static void interleave(const Array *images, unsigned char *restrict pixels) {
  int64_t step = images->strides[1];
  for (int64_t row = 0; row < images->shape[0]; row++) {
    const unsigned char *red = images->data + row * images->strides[0];
    const unsigned char *green = red + PLANE * step, *blue = green + PLANE * step;
    for (int64_t i = 0; i < PLANE; i++, pixels += 3) {
      pixels[0] = red[i * step];
      pixels[1] = green[i * step];
      pixels[2] = blue[i * step];
    }
  }
}

static Place locate_label(const Stored *stored, int64_t row, int64_t column) {
  (void)column;
  const Origins *origins = stored->context;
  int batch = 0;
  while (row >= origins->rows[batch]) row -= origins->rows[batch++];
  Place place;
  snprintf(place.text, sizeof place.text, "%s%c%s: row %" PRId64, origins->archive->path,
           origins->archive->kind == ARCHIVE_FOLDER ? '/' : ':', origins->members[batch]->name,
           row + 1);
  return place;
}

static bool allocate(Stored *stored, const Origins *origins, const char *part, Array array,
                     Error *error) {
  Content *content = &stored->content;
  snprintf(content->name, sizeof content->name, "%s (%s)", origins->archive->path, part);
  if (!buffer_allocate(&content->owned, array_bytes(&array), content->name, error)) return false;
  stored->array = array;
  stored->array.data = content->owned.data;
  return true;
}

static bool join(const CifarBatch *batches, const Origins *origins, Stored *images, Stored *labels,
                 Error *error) {
  int64_t shape[] = {0, SIDE, SIDE, 3};
  for (int i = 0; i < origins->count; i++) shape[0] += origins->rows[i];
  if (!allocate(images, origins, "images", array_dense(NULL, NUMBER_U8, 4, shape), error))
    return false;
  if (labels) {
    if (!allocate(labels, origins, "labels", array_dense(NULL, NUMBER_F64, 1, shape), error))
      return false;
    labels->context = heap_copy(origins, sizeof *origins);
    labels->locate = locate_label;
  }
  int64_t row = 0;
  for (int i = 0; i < origins->count; row += origins->rows[i++]) {
    interleave(&batches[i].images, images->content.owned.data + row * IMAGE);
    if (labels)
      array_read(&batches[i].labels, 0, origins->rows[i],
                 (double *)labels->content.owned.data + row);
  }
  return true;
}

static bool read_batches(Split split, Origins *origins, CifarBatch *batches, Error *error) {
  for (int i = 0; i < origins->count; i++) {
    CifarBatch *batch = &batches[i];
    origins->members[i] = find_batch(origins->archive, split, i);
    if (!origins->members[i])
      return FAIL(error, "%s lacks data_batch_%d", origins->archive->path, i + 1);
    if (!archive_read(origins->archive, origins->members[i], &batch->content, error)) return false;
    if (!(is_pickle(batch->content.bytes) ? parse_pickled : parse_binary)(batch, error))
      return false;
    origins->rows[i] = batch->images.shape[0];
  }
  return true;
}

static bool read_split(const Archive *archive, Split split, const DatasetOptions *options,
                       Stored *stored, Error *error) {
  Origins origins = {.archive = archive, .count = batch_count(archive, split)};
  if (options->notes && split == SPLIT_TRAIN && origins.count < TRAINING_BATCHES)
    fprintf(options->notes, "%s has only %d of CIFAR-10's %d training batches\n", archive->path,
            origins.count, TRAINING_BATCHES);
  CifarBatch batches[TRAINING_BATCHES] = {0};
  bool done = read_batches(split, &origins, batches, error) &&
              join(batches, &origins, stored, options->column_count > 1 ? stored + 1 : NULL, error);
  for (int i = 0; i < origins.count; i++) {
    buffer_free(&batches[i].content.owned);
    buffer_free(&batches[i].image_storage);
    buffer_free(&batches[i].label_storage);
  }
  return done;
}

const DataLayout CIFAR_LAYOUT = {has, read_split, .is_labelled_images = true};

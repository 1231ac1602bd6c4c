// An npy or IDX file, or a folder or archive of them, such as an npz file. A folder or archive with
// the IDX files or the CIFAR batches of a data set has the arrays `image` and `label`.
#include "runtime/data/arrays/file.h"

#include "runtime/data/sources/layout.h"
#include "runtime/formats/idx.h"
#include "runtime/formats/npy.h"

#include <stdlib.h>

// Between `open` and `rest`; for the only file of a source, until it is closed.
typedef struct {
  Content whole;
  Archive archive; // has no path if the file is one array
  Stored pair[2];  // images and labels
} Container;

static const TfccColumn PAIR[] = {{.tensor.name = "x"}, {.tensor.name = "y", .is_target = true}};

static void container_close(Container *container) {
  for (int i = 0; i < 2; i++) stored_free(&container->pair[i]);
  archive_close(&container->archive);
  buffer_free(&container->whole.owned);
}

// Takes over the content, if it has been loaded.
static bool container_open(Container *container, const SourceFile *file, Content *loaded,
                           Error *error) {
  if (S_ISDIR(file->status.st_mode))
    return archive_open_folder(&container->archive, file->path, error);
  if (loaded && loaded->bytes.data) {
    container->whole = *loaded;
    *loaded = (Content){0};
  } else if (!source_file_load(file, &container->whole, error)) {
    return false;
  }
  Bytes bytes = container->whole.bytes;
  return !(is_zip(bytes) || is_tar(bytes)) ||
         archive_view(&container->archive, file->path, bytes, error);
}

// "x" for "data/x.npy.gz". The caller frees it.
static char *stem_of(const char *path) {
  char *stem = heap_format("%s", basename(path));
  if (ends_with(stem, ".gz")) stem[strlen(stem) - 3] = '\0';
  if (ends_with(stem, ".npy")) stem[strlen(stem) - 4] = '\0';
  return stem;
}

static bool is_array(const Member *member) {
  return !member->is_folder &&
         (ends_with(member->name, ".npy") || ends_with(member->name, ".npy.gz"));
}

// ---- Listing ----

static void list_members(SourceFile *file, const Archive *archive) {
  json_auto_t *seen = json_object();
  for (int i = 0; i < archive->count; i++) {
    if (!is_array(&archive->members[i])) continue;
    AUTO_FREE char *stem = stem_of(archive->members[i].name);
    const json_t *twin = json_object_get(seen, stem);
    if (twin) {
      file->arrays[json_integer_value(twin)].problem = "is there twice, in different folders";
      continue;
    }
    json_object_set_new_nocheck(seen, stem, json_integer(file->count));
    source_file_add(file, stem);
  }
}

static bool list_layout(SourceFile *file, Container *container, Error *error) {
  DatasetOptions options = {PAIR, 2, .notes = file->options->notes};
  const DataLayout *layout = layout_find(&container->archive, &options, error);
  if (!layout) return false;
  if (!layout->is_labelled_images) {
    list_members(file, &container->archive);
    return true;
  }
  file->has_test = layout->has(&container->archive, SPLIT_TEST, &options);
  if (!layout->has(&container->archive, file->split, &options)) return true;
  file->is_one_of_many = false; // so that the arrays stay
  if (!layout->read(&container->archive, file->split, &options, container->pair, error))
    return false;
  for (int i = 0; i < 2; i++)
    source_file_add(file, i ? "label" : "image")->form = container->pair[i].array;
  return true;
}

static bool open_arrays(SourceFile *file, Error *error) {
  if (file->state) return true;
  Container *container = file->state = heap_zeroed(1, sizeof *container);
  if (!container_open(container, file, &file->content, error)) return false;
  if (file->count) return true;
  if (!container->archive.path) {
    AUTO_FREE char *stem = stem_of(file->path);
    source_file_add(file, file->is_one_of_many ? "x" : stem);
    return true;
  }
  list_members(file, &container->archive);
  return file->count || list_layout(file, container, error);
}

// ---- Reading ----

static bool parse_array(const Container *container, const char *name, Content *content,
                        Array *array, NpyMeaning *meaning, Error *error) {
  const Archive *archive = &container->archive;
  *content = (Content){.bytes = container->whole.bytes};
  memcpy(content->name, container->whole.name, sizeof content->name);
  for (int i = 0; i < archive->count; i++) {
    AUTO_FREE char *stem = stem_of(archive->members[i].name);
    if (!is_array(&archive->members[i]) || strcmp(stem, name) != 0) continue;
    if (!archive_read(archive, &archive->members[i], content, error)) return false;
    break;
  }
  return is_idx(content->bytes)
             ? idx_parse(content->name, content->bytes, array, error)
             : npy_parse_any(content->name, content->bytes, array, meaning, error);
}

static void take_texts(FileArray *array) {
  Array *form = &array->form;
  int64_t letters = form->shape[1];
  AUTO_FREE unsigned char *text = heap_zeroed((size_t)letters, 4);
  for (int64_t row = 0; row < form->shape[0]; row++) {
    size_t size = 0;
    for (int64_t i = 0; i < letters; i++) {
      uint32_t code = (uint32_t)little_endian(
          form->data + row * form->strides[0] + i * form->strides[1], number_size(form->type));
      if (!code) break;
      if (form->type == NUMBER_U8)
        text[size++] = (unsigned char)code;
      else
        size += utf8_put(text + size, code <= 0x10ffff ? code : '?');
    }
    texts_add(&array->texts, (Bytes){text, size}, false);
  }
  array->holding = HOLDS_TEXT;
  *form = array_dense(NULL, NUMBER_U8, 1, &array->texts.count);
}

static bool describe_array(const SourceFile *file, FileArray *array, Error *error) {
  Content content;
  NpyMeaning meaning = {0};
  bool done = parse_array(file->state, array->name, &content, &array->form, &meaning, error);
  array->storage = content.owned;
  if (!done && content.bytes.data &&
      memmem(content.bytes.data, content.bytes.size < 64 ? content.bytes.size : 64, "'|O'", 4)) {
    array->problem =
        "holds Python objects; save text with astype(str), and numbers with astype(float)";
    return true;
  }
  if (done && meaning.is_text) take_texts(array);
  if (done && *meaning.time_unit) {
    file_array_count_time(array, meaning.time_unit);
    file_array_mask_lowest(array);
  }
  if (!file->is_one_of_many) return done;
  bool is_packed = !((const Container *)file->state)->archive.path ? ends_with(file->path, ".gz")
                                                                   : array->storage.data != NULL;
  if (is_packed) array->chunk_rows = array->form.shape[0];
  buffer_free(&array->storage);
  array->form.data = NULL;
  return done;
}

static bool describe_arrays(SourceFile *file, Error *error) {
  for (FileArray *array = file->arrays; array < file->arrays + file->count; array++)
    if (array->wanted && !array->described && !array->form.data && !array->problem &&
        !describe_array(file, array, error))
      return false;
  return true;
}

static bool read_rows(const SourceFile *file, const FileArray *array, int64_t first, int64_t rows,
                      RunTaker *take, void *context, Error *error) {
  AUTO(container_close) Container container = {0};
  Content content = {0};
  Array now;
  bool done =
      container_open(&container, file, NULL, error) &&
      parse_array(&container, array->name, &content, &now, &(NpyMeaning){0}, error) &&
      ((now.rank == array->form.rank && !memcmp(now.shape, array->form.shape, sizeof now.shape)) ||
       FAIL(error, "%s changed while it was in use", file->path));
  if (done) array_give_rows(&now, first, rows, take, context);
  buffer_free(&content.owned);
  return done;
}

static void close_arrays(SourceFile *file) {
  if (file->state) container_close(file->state);
  free(file->state);
  file->state = NULL;
}

static void rest(SourceFile *file) {
  if (file->is_one_of_many) close_arrays(file);
}

const FileReader NPY_READER = {open_arrays, describe_arrays, rest, read_rows, close_arrays};

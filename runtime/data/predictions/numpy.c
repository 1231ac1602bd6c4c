// Predictions as npy files, or as one npz file. That is a zip archive of stored members, whose
// sizes are known beforehand, so each output's rows go straight to their place in it.
#include "runtime/data/predictions/writer.h"

#include "runtime/formats/npy.h"
#include "runtime/formats/zip_writer.h"

#include <stdlib.h>

// ---- npy ----

static bool begin_files(Predictions *predictions, Error *error) {
  const TfccEntry *entry = predictions->entry;
  for (int i = 0; i < entry->output_count; i++) {
    FILE *out = predictions_begin_file(
        predictions, predictions_path(predictions->request.path, entry, i).text, error);
    Array form = output_form(&entry->outputs[i], predictions->request.rows);
    if (!out) return false;
    npy_write_header(out, &form);
  }
  return true;
}

static bool add_to_files(Predictions *predictions, void *const *outputs, int64_t rows,
                         Error *error) {
  (void)error;
  for (int i = 0; i < predictions->entry->output_count; i++) {
    const TfccOutput *output = &predictions->entry->outputs[i];
    for (int64_t row = 0; row < rows; row++)
      fwrite(output_row(output, outputs[i], row), 1, (size_t)tensor_bytes(&output->tensor),
             predictions->files[i].stream);
  }
  return true;
}

const PredictionWriter NPY_WRITER = {begin_files, add_to_files, NULL, NULL};

// ---- npz ----

typedef struct {
  ZipWriter zip; // its first members are the outputs
  json_t *names;
  Texts classes;
} Npz;

// `code` is NumPy's, or NULL for the form's own type. Returns the member's number.
static int begin_array(Npz *npz, const char *name, const char *code, const Array *form,
                       size_t bytes) {
  HeapText header;
  FILE *out = heap_text_begin(&header);
  if (code)
    npy_write_header_of(out, code, form);
  else
    npy_write_header(out, form);
  AUTO_FREE char *text = heap_text_end(&header);
  AUTO_FREE char *file = heap_format("%s.npy", fresh_array_name(npz->names, name));
  int member = zip_add_member(&npz->zip, file, header.size + bytes);
  zip_append(&npz->zip, member, text, header.size);
  return member;
}

// NumPy keeps text as UTF-32, padded to one length.
static void write_texts(Npz *npz, const char *name, const Texts *texts, const Array *form) {
  size_t longest = 1;
  for (int64_t i = 0; i < texts->count; i++)
    if (strlen(texts_at(texts, i)) > longest) longest = strlen(texts_at(texts, i));
  AUTO_FREE char *code = heap_format("<U%zu", longest);
  AUTO_FREE uint32_t *letters = heap_zeroed(longest, sizeof *letters);
  int member = begin_array(npz, name, code, form, (size_t)texts->count * longest * sizeof *letters);
  for (int64_t i = 0; i < texts->count; i++) {
    memset(letters, 0, longest * sizeof *letters);
    uint32_t *next = letters;
    for (Bytes rest = bytes_of(texts_at(texts, i)); rest.size;) {
      size_t size = utf8_take(rest, next++);
      rest = bytes_from(rest, size ? size : 1);
    }
    zip_append(&npz->zip, member, letters, longest * sizeof *letters);
  }
}

// Dates of a calendar that NumPy lacks are text.
static void write_caption(Npz *npz, const Caption *caption) {
  const Array *form = &caption->numbers;
  const double *values = (const double *)form->data;
  if (!caption->name) return;
  if (!values) {
    write_texts(npz, caption->name, &caption->texts,
                &(Array){.rank = 1, .shape = {caption->texts.count}});
    return;
  }
  if (caption->calendar != CALENDAR_GREGORIAN) {
    AUTO(texts_free) Texts dates = {0};
    for (int64_t i = 0; i < array_size(form); i++)
      texts_add_raw(&dates, caption_date(caption, values[i]).text);
    write_texts(npz, caption->name, &dates, form);
    return;
  }
  const char *code = caption->are_dates  ? caption->is_whole ? "<M8[s]" : "<M8[ms]"
                     : caption->is_whole ? "<i8"
                                         : NULL;
  int member = begin_array(npz, caption->name, code, form, array_bytes(form));
  if (!code) zip_append(&npz->zip, member, values, array_bytes(form));
  for (int64_t i = 0; code && i < array_size(form); i++) {
    double value = caption->is_whole ? values[i] : round(values[i] * 1e3);
    zip_append(&npz->zip, member, &(int64_t){fabs(value) < 0x1p62 ? (int64_t)value : INT64_MIN},
               sizeof(int64_t));
  }
}

static bool begin_archive(Predictions *predictions, Error *error) {
  Npz *npz = predictions->state = heap_zeroed(1, sizeof *npz);
  npz->names = json_object();
  if (!(npz->zip.stream = predictions_begin_file(predictions, predictions->request.path, error)))
    return false;
  if (!predictions->files->temporary)
    return FAIL(error, "%s must be a plain file", predictions->request.path);
  for (int i = 0; i < predictions->entry->output_count; i++) {
    const TfccOutput *output = &predictions->entry->outputs[i];
    Array form = output_form(output, predictions->request.rows);
    begin_array(npz, output->tensor.name, NULL, &form, array_bytes(&form));
  }
  return true;
}

static bool add_to_archive(Predictions *predictions, void *const *outputs, int64_t rows,
                           Error *error) {
  (void)error;
  Npz *npz = predictions->state;
  const TfccOutput *all = predictions->entry->outputs;
  for (int i = 0; i < predictions->entry->output_count; i++)
    for (int64_t row = 0; row < rows; row++)
      zip_append(&npz->zip, i, output_row(&all[i], outputs[i], row),
                 (size_t)tensor_bytes(&all[i].tensor));
  for (int64_t row = 0; predictions->classes && row < rows; row++)
    texts_add_raw(&npz->classes, predicted_class(predictions, output_row(all, outputs[0], row)));
  return true;
}

static bool end_archive(Predictions *predictions, Error *error) {
  (void)error;
  Npz *npz = predictions->state;
  const Captions *captions = predictions->request.captions;
  for (int i = 0; i < captions->kept_count; i++) write_caption(npz, &captions->kept[i]);
  write_caption(npz, &captions->forecast_times);
  if (predictions->classes)
    write_texts(npz, "class", &npz->classes, &(Array){.rank = 1, .shape = {npz->classes.count}});
  zip_finish(&npz->zip);
  return true;
}

static void release_archive(Predictions *predictions) {
  Npz *npz = predictions->state;
  zip_writer_free(&npz->zip);
  json_decref(npz->names);
  texts_free(&npz->classes);
}

const PredictionWriter NPZ_WRITER = {begin_archive, add_to_archive, end_archive, release_archive};

#include "compiler/driver/deliver.h"

#include "compiler/driver/built_in_weights.h"
#include "runtime/formats/file.h"
#include "runtime/formats/inputs.h"
#include "runtime/formats/safetensors.h"
#include "runtime/support/heap.h"

#include <stdlib.h>

static bool flush(const Replacement *file, Error *error) {
  if (!file->temporary) return FAIL(error, "cannot write %s: it is not a plain file", file->path);
  return replacement_flush(file, error);
}

// NULL on failure, and then `front_end` has the cause.
static const Model *try_source(const Import *import, const char *source, const char *path,
                               Diagnostics *front_end, Error *error) {
  HeapText text;
  *front_end = (Diagnostics){.arena = import->arena, .out = heap_text_begin(&text)};
  const Model *model = model_load_text(front_end, path, source, NULL, 0, NUMBER_F64);
  AUTO_FREE char *diagnostic = heap_text_end(&text);
  if (!model)
    error_set(error, "%s cannot be imported, since its translation does not compile:\n%.*s",
              import->path, (int)text.size - 1, diagnostic);
  return model;
}

// Keras lets mistakes pass that are errors here, and a model that only predicts is still of use.
static const Model *settle_source(Import *import, const char *path, Error *error) {
  Diagnostics front_end;
  Text *source = &import->source;
  const char *block = text_string(&import->training);
  if (*block && !import->training_is_partial) {
    const char *whole = arena_format(import->arena, "%s\n%s", import_text(import), block);
    const Model *model = try_source(import, whole, path, &front_end, error);
    if (model) {
      text_add(source, "\n%s", block);
      return model;
    }
    import_note(import, "the train block is only a comment, since here it is an error: %s",
                front_end.cause);
  }
  if (*block) text_add(source, "\n");
  for (int length = 0; (length = (int)strcspn(block, "\n")); block += length + 1)
    text_add(source, "# %.*s\n", length, block);
  return try_source(import, import_text(import), path, &front_end, error);
}

// People edit or train what was written, and then recall the command from their shell's history.
bool keep_earlier(const Replacement *file, const char *path, Error *error) {
  if (!replacement_loses_bytes(file)) return true;
  Path backup;
  if (!file_back_up(path, &backup, error)) return false;
  fprintf(stderr, "tfcc: note: the earlier %s is kept as %s\n", path, backup.text);
  return true;
}

bool import_deliver(Import *import, const char *model_path, const char *weights_path,
                    Error *error) {
  SafetensorsContents contents = {.tensors = import->weights.items, .count = import->weights.count};
  AUTO(replacement_abandon) Replacement source = {0};
  AUTO(replacement_abandon) Replacement weights = {0};
  if (!replacement_begin(&source, model_path, error)) return false;
  const Model *model = settle_source(import, model_path, error);
  if (!model) return false;
  fputs(model->source, source.stream);
  return flush(&source, error) && replacement_begin(&weights, weights_path, error) &&
         safetensors_print(weights.stream, weights_path, &contents, error) &&
         flush(&weights, error) &&
         weights_fit_model(import->arena, weights.temporary, import->path, model, error) &&
         (!replacement_loses_bytes(&weights) || file_refuse_link(weights_path, error)) &&
         inputs_check(error) && keep_earlier(&source, model_path, error) &&
         keep_earlier(&weights, weights_path, error) && replacement_commit(&weights, error) &&
         replacement_commit(&source, error);
}

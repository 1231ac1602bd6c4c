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

typedef struct {
  const char *text;
  const Model *model; // NULL where a gap ends the evaluation
  const char *cause;  // of a failure
} TrialLoad;

static bool try_source(const Import *import, const char *path, TrialLoad *trial, Error *error) {
  HeapText text;
  Diagnostics front_end = {.arena = import->arena, .out = heap_text_begin(&text)};
  trial->model = model_load_text(&front_end, path, trial->text, NULL, 0, NUMBER_F64);
  trial->cause = front_end.cause;
  AUTO_FREE char *diagnostic = heap_text_end(&text);
  return trial->model || (import->gaps && strcmp(trial->cause, GAP_MESSAGE) == 0) ||
         FAIL(error, "%s cannot be imported, since its translation does not compile:\n%.*s",
              import->path, (int)text.size - 1, diagnostic);
}

// Keras lets mistakes pass that are errors here, and a model that only predicts is still of use.
static bool settle_source(Import *import, const char *path, TrialLoad *trial, Error *error) {
  Text *source = &import->source;
  const char *block = text_string(&import->training);
  if (*block && !import->training_is_partial) {
    trial->text = arena_format(import->arena, "%s\n%s", import_text(import), block);
    if (try_source(import, path, trial, error)) return true;
    import_note(import, "the train block is only a comment, since here it is an error: %s",
                trial->cause);
  }
  if (*block) text_add(source, "\n");
  for (int length = 0; (length = (int)strcspn(block, "\n")); block += length + 1)
    text_add(source, "# %.*s\n", length, block);
  trial->text = import_text(import);
  return try_source(import, path, trial, error);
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
  TrialLoad trial = {0};
  if (!replacement_begin(&source, model_path, error) ||
      !settle_source(import, model_path, &trial, error))
    return false;
  fputs(trial.text, source.stream);
  return flush(&source, error) && replacement_begin(&weights, weights_path, error) &&
         safetensors_print(weights.stream, weights_path, &contents, error) &&
         flush(&weights, error) &&
         (!trial.model ||
          weights_fit_model(import->arena, weights.temporary, import->path, trial.model, error)) &&
         (!replacement_loses_bytes(&weights) || file_refuse_link(weights_path, error)) &&
         inputs_check(error) && keep_earlier(&source, model_path, error) &&
         keep_earlier(&weights, weights_path, error) && replacement_commit(&weights, error) &&
         replacement_commit(&source, error);
}

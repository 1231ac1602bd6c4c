#include "compiler/driver/deliver.h"

#include "compiler/driver/built_in_weights.h"
#include "runtime/formats/file.h"
#include "runtime/formats/inputs.h"
#include "runtime/formats/safetensors.h"
#include "runtime/support/heap.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static bool flush(const Replacement *file, Error *error) {
  if (!file->temporary) return FAIL(error, "cannot write %s: it is not a plain file", file->path);
  return replacement_flush(file, error);
}

static bool rewrite(const Replacement *file, const char *text, Error *error) {
  if (!flush(file, error)) return false;
  if (fseek(file->stream, 0, SEEK_SET) != 0 || ftruncate(fileno(file->stream), 0) != 0)
    return FAIL(error, "cannot write %s: %s", file->path, strerror(errno));
  fputs(text, file->stream);
  return flush(file, error);
}

// The diagnostic names the temporary file, which will be gone.
static const char *renamed(Arena *arena, const char *message, const char *from, const char *to) {
  Text text = {.arena = arena};
  for (const char *found = NULL; (found = strstr(message, from)); message = found + strlen(from))
    text_add(&text, "%.*s%s", (int)(found - message), message, to);
  text_add(&text, "%s", message);
  while (text.length && text.bytes[text.length - 1] == '\n') text.bytes[--text.length] = '\0';
  return text_string(&text);
}

// Replaces the file's text, and compiles it. NULL on failure.
static const Model *try_source(const Import *import, const char *source, const Replacement *file,
                               const char *path, Error *error) {
  if (!rewrite(file, source, error)) return NULL;
  HeapText diagnostics;
  const Model *model =
      model_load(import->arena, file->temporary, NULL, 0, heap_text_begin(&diagnostics));
  AUTO_FREE char *diagnostic = heap_text_end(&diagnostics);
  if (!model)
    error_set(error, "%s cannot be imported, since its translation does not compile:\n%s",
              import->path, renamed(import->arena, diagnostic, file->temporary, path));
  return model;
}

// Keras lets mistakes pass that are errors here, and a model that only predicts is still of use.
static const Model *settle_source(Import *import, const Replacement *file, const char *path,
                                  Error *error) {
  Text *source = &import->source;
  const char *block = text_string(&import->training);
  if (*block && !import->training_is_partial) {
    const char *whole = arena_format(import->arena, "%s\n%s", import_text(import), block);
    const Model *model = try_source(import, whole, file, path, error);
    if (model) {
      text_add(source, "\n%s", block);
      return model;
    }
    const char *cause = strstr(error->message, "error: ");
    cause = cause ? cause + strlen("error: ") : error->message;
    import_note(import, "the train block is only a comment, since here it is an error: %.*s",
                (int)strcspn(cause, "\n"), cause);
  }
  if (*block) text_add(source, "\n");
  for (int length = 0; (length = (int)strcspn(block, "\n")); block += length + 1)
    text_add(source, "# %.*s\n", length, block);
  return try_source(import, import_text(import), file, path, error);
}

static bool check_weights(const Import *import, const Model *model, const Replacement *file,
                          Error *error) {
  if (weights_fit_module(import->arena, file->temporary, &model->module, error)) return true;
  char *advice = strstr(error->message, "\n--skip-weights");
  if (advice) *advice = '\0';
  return FAIL(error, "%s", renamed(import->arena, error->message, file->temporary, import->path));
}

// People edit or train what was imported, and then recall the command from their shell's history.
static bool keep_earlier(const Replacement *file, const char *path, Error *error) {
  if (!replacement_loses_bytes(file)) return true;
  Path backup;
  if (!file_back_up(path, &backup, error)) return false;
  fprintf(stderr, "tfcc: note: the earlier %s is kept as %s\n", path, backup.text);
  return true;
}

bool import_deliver(Import *import, const char *model_path, const char *weights_path,
                    Error *error) {
  SafetensorsContents contents = {.tensors = import->weights.items, .count = import->weights.count};
  Replacement source = {0}, weights = {0};
  const Model *model = replacement_begin(&source, model_path, error)
                           ? settle_source(import, &source, model_path, error)
                           : NULL;
  bool done = model && replacement_begin(&weights, weights_path, error) &&
              safetensors_print(weights.stream, weights_path, &contents, error) &&
              flush(&weights, error) && check_weights(import, model, &weights, error) &&
              (!replacement_loses_bytes(&weights) || file_refuse_link(weights_path, error)) &&
              inputs_check(error) && keep_earlier(&source, model_path, error) &&
              keep_earlier(&weights, weights_path, error) && replacement_commit(&weights, error) &&
              replacement_commit(&source, error);
  replacement_abandon(&source);
  replacement_abandon(&weights);
  return done;
}

#include "compiler/interop/keras/keras.h"
#include "compiler/interop/onnx/onnx.h"
#include "compiler/pipeline.h"
#include "compiler/syntax/parser.h"
#include "ir/support/invariant.h"
#include "tests/fuzz/targets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool parses(Diagnostics *diagnostics, const Source *source) {
  if (setjmp(diagnostics->failed)) return false;
  parse_file(diagnostics, source, NEW(diagnostics->arena, Unit));
  return true;
}

// The parser alone, which is a thousand times as quick as the whole front end.
bool fuzz_syntax(Bytes file) {
  Diagnostics diagnostics = {.arena = arena_create(), .out = fopen("/dev/null", "we")};
  INVARIANT(diagnostics.out);
  const char *text = arena_format(diagnostics.arena, "%.*s", (int)file.size, file.data);
  bool taken = parses(&diagnostics, &(Source){"input", text, (int)strlen(text), false});
  fclose(diagnostics.out);
  arena_destroy(diagnostics.arena);
  return taken;
}

// Whatever the front end takes must be a sound graph, which can be planned.
bool fuzz_language(Bytes file) {
  if (!fuzz_syntax(file)) return false; // most inputs end here, before the library is read
  Arena *arena = arena_create();
  char *message = NULL;
  size_t size = 0;
  FILE *diagnostics = open_memstream(&message, &size);
  INVARIANT(diagnostics);
  const Model *model = model_load(arena, fuzz_file(file), NULL, 0, NUMBER_F32, diagnostics);
  fclose(diagnostics);
  INVARIANT(model || size > 0);
  if (model) {
    TargetList cpus;
    INVARIANT(choose_cpus(arena, &(TargetOptions){.cpus = "native"}, &cpus, IGNORED_ERROR));
    model_summary(arena, model, plan_for(&model->module, cpus.items));
  }
  free(message);
  arena_destroy(arena);
  return model != NULL;
}

bool fuzz_onnx(Bytes file) {
  Arena *arena = arena_create();
  Import import = {arena, "input", file, "imported", .source.arena = arena};
  Error error = {0};
  bool is_read = is_onnx(file) && import_onnx(&import, &error);
  bool taken = is_read && !import.refusals.count;
  INVARIANT(!taken || import.source.length);
  arena_destroy(arena);
  return taken;
}

#define KERAS_WEIGHTS SOURCE_FOLDER "/tests/fuzz/fixtures/images.weights.h5"

static bool imports_keras(Import import) {
  import.arena = import.source.arena = import.training.arena = arena_create();
  Error error = {0};
  bool taken = import_keras(&import, &error) && !import.refusals.count;
  INVARIANT(!taken || import.source.length);
  arena_destroy(import.arena);
  return taken;
}

// The input is the config.json of a saved folder. With gaps allowed, it is then the JSON of the
// two-file form, which may name any version. The weights stay whole, since libhdf5 reads those.
bool fuzz_keras(Bytes file) {
  if (mkdir("saved", 0700) == 0) {
    INVARIANT(rename(fuzz_file(bytes_of("{\"keras_version\": \"3.0\"}")), "saved/metadata.json") ==
              0);
    INVARIANT(symlink(KERAS_WEIGHTS, "saved/model.weights.h5") == 0);
  }
  INVARIANT(rename(fuzz_file(file), "saved/config.json") == 0);
  if (is_keras_json(file))
    imports_keras((Import){.path = "input",
                           .file = file,
                           .name = "imported",
                           .weights_path = KERAS_WEIGHTS,
                           .allows_gaps = true});
  return imports_keras((Import){.path = "saved", .name = "imported"});
}

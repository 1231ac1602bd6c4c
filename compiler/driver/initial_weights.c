// The interpreter would take minutes and many gigabytes at real sizes. So the one entry is compiled
// as a library, which saves its weights.
#include "compiler/driver/initial_weights.h"

#include "compiler/driver/description.h"
#include "compiler/driver/link.h"
#include "compiler/driver/outputs.h"
#include "compiler/driver/temporary_folder.h"
#include "runtime/formats/provenance.h"

#include <dlfcn.h>

#define NAME "initial"

static Model only_initializing(Arena *arena, const Model *whole, const double *options) {
  Model model = {NAME, whole->source, whole->meaning, whole->real, .module = whole->module};
  for (int i = 0; i < whole->options.count; i++)
    PUSH(arena, model.options, (TfccOption){whole->options.items[i].name, .value = options[i]});
  Module *module = &model.module;
  memset(&module->entries, 0, sizeof module->entries);
  module->columns.count = 0;
  Entry nothing = {0}; // but every library predicts
  PUSH(arena, nothing.outputs,
       (Output){"output", .value = graph_scalar(module->graph, TYPE_F32, 0)});
  module_add_entry(module, ENTRY_PREDICT, ENTRY_TAKES_ROWS, nothing);
  PUSH(arena, module->entries, *module_entry(&whole->module, ENTRY_INITIALIZE));
  return model;
}

static bool save_from_library(const char *path, const char *weights, Error *error) {
  void *library = dlopen(path, RTLD_NOW), *handle = NULL;
  if (!library)
    return FAIL(error, "%s" REMEDY "set TMPDIR to a folder where programs may run", dlerror());
  int (*create)(void **, const char *, int) = dlsym(library, NAME "_create");
  int (*save)(void *, const char *) = dlsym(library, NAME "_save_weights");
  const char *(*cause)(void *) = dlsym(library, NAME "_error");
  void (*destroy)(void *) = dlsym(library, NAME "_destroy");
  bool saved = create(&handle, NULL, 1) == 0 && save(handle, weights) == 0;
  if (!saved) error_set(error, "cannot draw the initial weights: %s", cause(handle));
  destroy(handle);
  dlclose(library);
  return saved;
}

bool initial_weights_open(Arena *arena, const Request *request, const Model *model,
                          const double *options, Safetensors *weights, Error *error) {
  Model own = only_initializing(arena, model, options);
  Request library = {.is_library = true};
  TargetOptions native = {
      .cpus = "native", .gpus = "none", .precision = request->targets.options.precision};
  library.targets.options = native;
  if (!choose_targets(arena, &library.targets.options, &library.targets, error)) return false;
  BlobList objects = compile_module(&own.module, &library.targets,
                                    describe_program(arena, &library, &own, (Blob){0}), error);
  TemporaryFolder folder;
  if (!temporary_folder_open(&folder, arena, error)) return false;
  library.output = folder.path;
  const char *path = arena_format(arena, "%s/" WEIGHTS_FILE, folder.path);
  bool opened =
      link_product(arena, &library, &own, objects, error) &&
      save_from_library(path_in(folder.path, library_file_name(arena, &own, LIBRARY_SHARED)).text,
                        path, error) &&
      safetensors_open(weights, path, error);
  temporary_folder_close(&folder);
  return opened;
}

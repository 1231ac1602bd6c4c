#include "compiler/driver/link.h"

#include "compiler/driver/bindings.h"
#include "compiler/driver/outputs.h"
#include "compiler/driver/temporary_folder.h"
#include "compiler/driver/tools.h"
#include "compiler/support/configuration.h"
#include "runtime/formats/file.h"
#include "runtime/support/embedded.h"

#include <dlfcn.h>
#include <string.h>

// Sources under their paths, and archives in the order in which they link.
extern const EmbeddedFile runtime_sources[], runtime_archives[], cross_archives[];

#define COMPILE_FLAGS "-std=gnu11 -w -pipe -fPIC -I."

typedef struct {
  TemporaryFolder folder;
  const Request *request;
  const Model *model;
  BlobList objects;
  const EmbeddedFile *archives;
  Error *error;
} Linker;

// A tool and then words that hold no spaces. A tool that was not found stays NULL.
static Words command_of(Arena *arena, const char *tool, const char *words) {
  Words command = {0};
  PUSH(arena, command, tool);
  for (char *rest = arena_format(arena, "%s", words); rest;)
    PUSH(arena, command, strsep(&rest, " "));
  return command;
}

static bool run(Linker *linker, Words command) {
  return command.items[0] && temporary_folder_run(&linker->folder, command, linker->error);
}

static bool write_source(Linker *linker, const char *name, const char *text) {
  return temporary_folder_write(&linker->folder, name, text, strlen(text), linker->error);
}

static bool write_embedded(Linker *linker, const EmbeddedFile *files) {
  for (const EmbeddedFile *file = files; file->name; file++)
    if (!temporary_folder_write(&linker->folder, file->name, file->bytes,
                                (size_t)(file->end - file->bytes), linker->error))
      return false;
  return true;
}

static const char *object_name(const Linker *linker, int index) {
  return arena_format(linker->folder.arena, "model%d.o", index);
}

// program.c calls the runtime with the program's tables.
static bool write_inputs(Linker *linker, const char *glue) {
  for (int i = 0; i < linker->objects.count; i++)
    if (!temporary_folder_write(&linker->folder, object_name(linker, i),
                                linker->objects.items[i].bytes, linker->objects.items[i].size,
                                linker->error))
      return false;
  return write_embedded(linker, runtime_sources) && write_embedded(linker, linker->archives) &&
         write_source(
             linker, "program.c",
             arena_format(linker->folder.arena,
                          "#include \"runtime/program.h\"\nextern const TfccProgram " PROGRAM_SYMBOL
                          ";\n%s",
                          glue));
}

static void add_objects(const Linker *linker, Words *command) {
  Arena *arena = linker->folder.arena;
  for (int i = 0; i < linker->objects.count; i++) PUSH(arena, *command, object_name(linker, i));
  for (const EmbeddedFile *file = linker->archives; file->name; file++)
    PUSH(arena, *command, file->name);
}

static void add_system_libraries(const Linker *linker, Words *command) {
  Arena *arena = linker->folder.arena;
  bool is_native = linker->archives == runtime_archives;
  static const char *const uncarried[] = TFCC_LINK_WORDS;
  static const char *const usual[] = {"-Wl,--gc-sections,--as-needed,-z,noexecstack", "-pthread",
                                      "-ldl", "-lm"};
  for (const char *const *word = uncarried; is_native && *word; word++)
    PUSH(arena, *command, *word);
  for (int i = 0; i < COUNT_OF(usual); i++) PUSH(arena, *command, usual[i]);
  if (is_native && TFCC_SANITIZE[0]) PUSH(arena, *command, "-fsanitize=" TFCC_SANITIZE);
}

// The runtime refers only weakly to a reader that few models can use, so the linker leaves it out
// unless it is named. Tables, arrays and archives of arrays fit any model with inputs.
static void add_optional_readers(const Linker *linker, Words *command) {
  const Module *module = &linker->model->module;
  if (module->columns.count && shape_size(module->columns.items[0].node->shape) == 32L * 32 * 3)
    PUSH(linker->folder.arena, *command, "-Wl,-u,CIFAR_LAYOUT");
}

static bool build_program(Linker *linker) {
  Arena *arena = linker->folder.arena;
  const Request *request = linker->request;
  bool mpi = request->targets.options.across_ranks;
  const char *compiler = request_is_foreign(request) ? find_cross_compiler(arena, linker->error)
                         : mpi                       ? find_mpi_compiler(arena, linker->error)
                                                     : find_c_compiler(arena, linker->error);
  Words command = command_of(arena, compiler, COMPILE_FLAGS " -o program program.c");
  if (mpi) PUSH(arena, command, "runtime/ranks/mpi.c");
  if (request->is_static) PUSH(arena, command, "-static");
  add_optional_readers(linker, &command);
  add_objects(linker, &command);
  add_system_libraries(linker, &command);
  const char *ending =
      "int main(int argc, char **argv) { return tfcc_main(&" PROGRAM_SYMBOL ", argc, argv); }\n";
  return write_inputs(linker, ending) && run(linker, command) &&
         temporary_folder_deliver(&linker->folder, "program", request->output, linker->error);
}

// runtime/host/exports.c has the one symbol that is exported, and refers to the program's own.
static bool build_for_host(Linker *linker) {
  Arena *arena = linker->folder.arena;
  Words command = command_of(arena, find_c_compiler(arena, linker->error),
                             "-shared -Wl,-u,tfcc_host,--version-script=exports -o host.so");
  add_optional_readers(linker, &command);
  add_objects(linker, &command);
  add_system_libraries(linker, &command);
  return write_inputs(linker, "") &&
         write_source(linker, "exports", "{ global: tfcc_host; local: *; };\n") &&
         run(linker, command) &&
         temporary_folder_deliver(&linker->folder, "host.so", linker->request->output,
                                  linker->error);
}

// A library's functions, without the model's name in front.
static Words exports_of(Arena *arena, const Model *model) {
  Words exports = command_of(arena, "create",
                             "destroy error load_weights save_weights set_option train_step adapt");
  for (int i = 0; i <= model->further_models.count; i++)
    PUSH(arena, exports, prediction_call(arena, model, i));
  return exports;
}

// One object in which only the model's own functions are global, so that two models, and a host's
// own copy of any library that we use, link into one program.
static bool build_sealed_object(Linker *linker) {
  Arena *arena = linker->folder.arena;
  const char *objcopy = find_binary_tool(arena, "objcopy", linker->error);
  Words join = command_of(arena, find_c_compiler(arena, linker->error),
                          COMPILE_FLAGS " -r -nostdlib -Wl,--gc-sections -o model.o program.c");
  Words seal = command_of(arena, objcopy, "model.o");
  Words rename = command_of(arena, objcopy, "model.o");
  Words exports = exports_of(arena, linker->model);
  for (int i = 0; i < exports.count; i++) {
    const char *symbol = arena_format(arena, "exported_%s", exports.items[i]);
    PUSH(arena, join, arena_format(arena, "-Wl,-u,%s", symbol));
    PUSH(arena, seal, arena_format(arena, "--keep-global-symbol=%s", symbol));
    PUSH(arena, rename,
         arena_format(arena, "--redefine-sym=%s=%s_%s", symbol, linker->model->name,
                      exports.items[i]));
  }
  add_objects(linker, &join);
  return run(linker, join) && run(linker, seal) && run(linker, rename);
}

bool library_name_check(Arena *arena, const Model *model, Error *error) {
  // The header includes these, and would find itself in their place.
  if (strcmp(model->name, "stdint") == 0 || strcmp(model->name, "features") == 0)
    return FAIL(error, "the library's %s.h would hide the C library's; rename the model",
                model->name);
  void *system = dlopen("librt.so.1", RTLD_LAZY); // which brings libc and libpthread along
  const char *taken = NULL;
  Words exports = exports_of(arena, model);
  for (int i = 0; system && !taken && i < exports.count; i++) {
    const char *symbol = arena_format(arena, "%s_%s", model->name, exports.items[i]);
    if (dlsym(system, symbol)) taken = symbol;
  }
  if (system) dlclose(system);
  return !taken ||
         FAIL(error, "the C library has a function %s of its own; rename the model", taken);
}

static bool build_library(Linker *linker) {
  Arena *arena = linker->folder.arena;
  const char *folder = linker->request->output, *files[LIBRARY_FILE_COUNT];
  for (int i = 0; i < LIBRARY_FILE_COUNT; i++)
    files[i] = library_file_name(arena, linker->model, i);
  Bindings bindings = write_bindings(arena, linker->model);
  Words archive = command_of(arena, find_binary_tool(arena, "ar", linker->error),
                             arena_format(arena, "rcsD %s model.o", files[LIBRARY_ARCHIVE]));
  Words share = command_of(arena, find_c_compiler(arena, linker->error),
                           arena_format(arena, "-shared -Wl,-soname,%s -o %s model.o",
                                        files[LIBRARY_SHARED], files[LIBRARY_SHARED]));
  add_system_libraries(linker, &share);
  if (!write_inputs(linker, bindings.glue) || !build_sealed_object(linker) ||
      !run(linker, archive) || !run(linker, share) ||
      !write_source(linker, files[LIBRARY_HEADER], bindings.header) ||
      !write_source(linker, files[LIBRARY_FORTRAN], bindings.fortran) ||
      !folder_create(folder, linker->error))
    return false;
  for (int i = 0; i < COUNT_OF(files); i++)
    if (!temporary_folder_deliver(&linker->folder, files[i],
                                  arena_format(arena, "%s/%s", folder, files[i]), linker->error))
      return false;
  return true;
}

bool link_product(Arena *arena, const Request *request, const Model *model, BlobList objects,
                  Error *error) {
  Linker linker = {.request = request,
                   .model = model,
                   .objects = objects,
                   .archives = request_is_foreign(request) ? cross_archives : runtime_archives,
                   .error = error};
  if (!temporary_folder_open(&linker.folder, arena, error)) return false;
  bool done = request->is_library    ? build_library(&linker)
              : request->is_for_host ? build_for_host(&linker)
                                     : build_program(&linker);
  temporary_folder_close(&linker.folder);
  return done;
}

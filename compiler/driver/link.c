#include "compiler/driver/link.h"

#include "compiler/driver/binary_tools.h"
#include "compiler/driver/bindings.h"
#include "compiler/driver/outputs.h"
#include "compiler/driver/temporary_folder.h"
#include "compiler/driver/tools.h"
#include "compiler/support/configuration.h"
#include "runtime/formats/file.h"
#include "runtime/support/embedded.h"
#include "runtime/support/library_search.h"

#include <dlfcn.h>
#include <string.h>

// Sources stand under their paths. The others are in the order in which they link.
extern const EmbeddedFile mpi_sources[], runtime_archives[], cross_archives[];
extern const EmbeddedFile start_files[], end_files[]; // the C library

// Login nodes limit a user's threads, and a full disk must be an error and not a SIGBUS.
#define LLD "ld.lld,--threads=1,--no-mmap-output-file"

typedef struct {
  TemporaryFolder folder;
  const Request *request;
  const Model *model;
  BlobList objects;
  Words inputs; // the files that have been written for the linker
  Error *error;
} Linker;

static Words split_words(Arena *arena, const char *with_commas) {
  Words words = {0};
  for (char *rest = arena_format(arena, "%s", with_commas); rest;)
    PUSH(arena, words, strsep(&rest, ","));
  return words;
}

static void add_words(Arena *arena, Words *command, Words more) {
  for (int i = 0; i < more.count; i++) PUSH(arena, *command, more.items[i]);
}

static bool write_source(Linker *linker, const char *name, const char *text) {
  return temporary_folder_write(&linker->folder, name, text, strlen(text), linker->error);
}

static bool write_embedded(Linker *linker, const EmbeddedFile *files, Words *names) {
  for (const EmbeddedFile *file = files; file->name; file++) {
    PUSH(linker->folder.arena, *names, file->name);
    if (!temporary_folder_write(&linker->folder, file->name, file->bytes,
                                (size_t)(file->end - file->bytes), linker->error))
      return false;
  }
  return true;
}

// The model's objects, where tfcc is installed, and the runtime.
static bool write_inputs(Linker *linker) {
  Arena *arena = linker->folder.arena;
  char *prefix = arena_format(arena, "%s", installation_prefix());
  ProgramImage image = {PREFIX_SYMBOL, prefix, .size = strlen(prefix) + 1};
  PUSH(arena, linker->objects,
       llvm_image_object(arena, linker->request->targets.cpus.items, &image));
  for (int i = 0; i < linker->objects.count; i++) {
    Blob object = linker->objects.items[i];
    const char *name = arena_format(arena, "model%d.o", i);
    PUSH(arena, linker->inputs, name);
    if (!temporary_folder_write(&linker->folder, name, object.bytes, object.size, linker->error))
      return false;
  }
  bool is_foreign = request_is_foreign(linker->request);
  return write_embedded(linker, is_foreign ? cross_archives : runtime_archives, &linker->inputs);
}

// ---- The last step: a program or a shared object ----

typedef struct {
  const char *name;
  bool is_shared;
  const char *options; // the linker's, between commas
} LinkOutput;

static bool link_with_lld(Linker *linker, LinkOutput product) {
  Arena *arena = linker->folder.arena;
  Words command = split_words(
      arena, arena_format(arena, LLD ",--eh-frame-hdr,--build-id,-z,defs,%s,-o,%s,%s",
                          product.is_shared ? "-shared" : "-pie,--dynamic-linker=" TFCC_LOADER,
                          product.name, product.options));
  const EmbeddedFile *start = start_files + product.is_shared; // the first one calls main
  if (!write_embedded(linker, start, &command)) return false;
  add_words(arena, &command, linker->inputs);
  return write_embedded(linker, end_files, &command) &&
         temporary_folder_run(&linker->folder, run_lld, command, linker->error);
}

static bool link_with_compiler(Linker *linker, LinkOutput product) {
  Arena *arena = linker->folder.arena;
  const Request *request = linker->request;
  bool mpi = request->targets.options.across_ranks, is_foreign = request_is_foreign(request);
  const char *compiler = is_foreign ? find_cross_compiler(arena, linker->error)
                         : mpi      ? find_mpi_compiler(arena, linker->error)
                                    : find_c_compiler(arena, linker->error);
  if (!compiler || (mpi && !write_embedded(linker, mpi_sources, &(Words){0}))) return false;
  Words command = {0};
  PUSH(arena, command, compiler);
  PUSH(arena, command, arena_format(arena, "-Wl,%s", product.options));
  PUSH(arena, command, "-o");
  PUSH(arena, command, product.name);
  if (product.is_shared) PUSH(arena, command, "-shared");
  if (request->is_static) PUSH(arena, command, "-static");
  if (TFCC_SANITIZE[0] && !is_foreign) PUSH(arena, command, "-fsanitize=" TFCC_SANITIZE);
  if (mpi)
    add_words(arena, &command, split_words(arena, "-std=gnu11,-w,-fPIC,-I.,runtime/ranks/mpi.c"));
  add_words(arena, &command, linker->inputs);
  add_words(arena, &command, split_words(arena, "-pthread,-ldl,-lm"));
  return temporary_folder_run(&linker->folder, run_program, command, linker->error);
}

static bool finish(Linker *linker, LinkOutput product) {
  Arena *arena = linker->folder.arena;
  const Request *request = linker->request;
  bool is_foreign = request_is_foreign(request);
  product.options =
      arena_format(arena, "%s,--gc-sections,--as-needed,-z,noexecstack", product.options);
  static const char *const uncarried[] = TFCC_UNCARRIED_LIBRARIES;
  for (const char *const *path = uncarried; !is_foreign && *path; path++) {
    PUSH(arena, linker->inputs, *path);
    product.options = arena_format(arena, "%s,-rpath,%s", product.options, path_parent(*path).text);
  }
  // tfcc carries neither MPI, nor a static C library, nor that of another architecture.
  bool needs_compiler = links_with_c_compiler() || request->targets.options.across_ranks ||
                        request->is_static || is_foreign;
  return needs_compiler ? link_with_compiler(linker, product) : link_with_lld(linker, product);
}

// ---- Programs ----

// The runtime refers only weakly to a reader that few models can use, so the linker leaves it out
// unless it is named. Tables, arrays and archives of arrays fit any model with inputs.
static const char *with_optional_readers(const Linker *linker, const char *options) {
  const Module *module = &linker->model->module;
  bool takes_cifar =
      module->columns.count && shape_size(module->columns.items[0].node->shape) == 32L * 32 * 3;
  return takes_cifar ? arena_format(linker->folder.arena, "%s,-u,CIFAR_LAYOUT", options) : options;
}

static bool build_whole_runtime(Linker *linker, bool is_shared, const char *options) {
  return write_inputs(linker) &&
         finish(linker,
                (LinkOutput){"program", is_shared, with_optional_readers(linker, options)}) &&
         temporary_folder_deliver(&linker->folder, "program", linker->request->output,
                                  linker->error);
}

// runtime/commands/start.c calls the runtime with the program's tables.
static bool build_program(Linker *linker) {
  return build_whole_runtime(linker, false, "-u,tfcc_start,--defsym=main=tfcc_start");
}

// runtime/host/exports.c has the one symbol that is exported, and refers to the program's own.
static bool build_for_host(Linker *linker) {
  return write_source(linker, "exports", "{ global: tfcc_host; local: *; };\n") &&
         build_whole_runtime(linker, true,
                             "-u,tfcc_host,--defsym=stdin=unused_stdin,--version-script=exports");
}

// ---- Libraries ----

// A library's functions, without the model's name in front.
static Words exports_of(Arena *arena, const Model *model) {
  Words exports = split_words(
      arena, "create,destroy,error,load_weights,save_weights,set_option,train_step,adapt");
  for (int i = 0; i <= model->further_models.count; i++)
    PUSH(arena, exports, prediction_call(arena, model, i));
  return exports;
}

// One object in which only the model's own functions are global, so that two models, and a host's
// own copy of any library that we use, link into one program.
static bool build_archive(Linker *linker, const char *name) {
  Arena *arena = linker->folder.arena;
  Words join = split_words(arena, LLD ",-r,--gc-sections,-o,model.o");
  Words seal = split_words(arena, arena_format(arena, "seal,model.o,%s", name));
  Words exports = exports_of(arena, linker->model);
  for (int i = 0; i < exports.count; i++) {
    const char *call = exports.items[i];
    PUSH(arena, join, arena_format(arena, "--undefined=exported_%s", call));
    PUSH(arena, seal, arena_format(arena, "exported_%s=%s_%s", call, linker->model->name, call));
  }
  add_words(arena, &join, linker->inputs);
  return temporary_folder_run(&linker->folder, run_lld, join, linker->error) &&
         temporary_folder_run(&linker->folder, run_seal, seal, linker->error);
}

static bool build_shared_library(Linker *linker, const char *name, const char *archive) {
  Arena *arena = linker->folder.arena;
  linker->inputs = (Words){0};
  PUSH(arena, linker->inputs, archive);
  // Its one member comes with any of its symbols.
  return finish(linker, (LinkOutput){name, true,
                                     arena_format(arena, "-soname,%s,-u,%s_create", name,
                                                  linker->model->name)});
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
  PUSH(arena, linker->objects,
       llvm_text_object(arena, linker->request->targets.cpus.items, bindings.glue));
  if (!write_inputs(linker) || !build_archive(linker, files[LIBRARY_ARCHIVE]) ||
      !build_shared_library(linker, files[LIBRARY_SHARED], files[LIBRARY_ARCHIVE]) ||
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
  Linker linker = {.request = request, .model = model, .objects = objects, .error = error};
  if (!temporary_folder_open(&linker.folder, arena, error)) return false;
  bool done = request->is_library    ? build_library(&linker)
              : request->is_for_host ? build_for_host(&linker)
                                     : build_program(&linker);
  temporary_folder_close(&linker.folder);
  return done;
}

// tfcc import: tells a file's format by its content, and hands it to that format's importer.
#include "compiler/driver/commands.h"
#include "compiler/driver/deliver.h"
#include "compiler/interop/hdf5/arrays.h"
#include "compiler/interop/keras/keras.h"
#include "compiler/interop/onnx/onnx.h"
#include "compiler/interop/spelling.h"
#include "runtime/formats/archive.h"
#include "runtime/formats/content.h"
#include "runtime/formats/file.h"
#include "runtime/formats/inputs.h"
#include "runtime/support/flags.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
  Import import;
  const char *output;
  LIST(const char *) arrays;
  bool wants_help;
} ImportRequest;

// ---- The command line ----

static bool read_shape(Import *import, const char *text, Error *error) {
  const char *equals = strrchr(text, '='), *at = equals ? equals + 1 : text;
  GivenShape shape = {
      .input = equals ? arena_format(import->arena, "%.*s", (int)(equals - text), text) : NULL};
  for (char *end = NULL; !end || *end; at = end + 1) {
    long long length = strtoll(at, &end, 10);
    if (length < 1 || length > INT32_MAX || !strchr(",x", *end) || shape.rank == TFCC_MAX_RANK)
      return FAIL(error, "--shape takes lengths such as 224,224,3 or tokens=128, not '%s'", text);
    shape.lengths[shape.rank++] = length;
  }
  PUSH(import->arena, import->shapes, shape);
  return true;
}

static bool read_define(Import *import, const char *text, Error *error) {
  const char *equals = strrchr(text, '=');
  if (!equals || equals == text || !equals[1])
    return FAIL(error, "-D takes NAME=LENGTH, not '%s'", text);
  Define define = {arena_format(import->arena, "%.*s", (int)(equals - text), text), equals + 1};
  PUSH(import->arena, import->defines, define);
  return true;
}

// What the table of flags does not store by itself.
static bool read_argument(ImportRequest *request, const FlagArgument *argument, Error *error) {
  Import *import = &request->import;
  if (strcmp(argument->name, "shape") == 0) return read_shape(import, argument->value, error);
  if (strcmp(argument->name, "define") == 0) return read_define(import, argument->value, error);
  if (argument->flag != ARGUMENT_WORD) return true;
  if (import->path)
    PUSH(import->arena, request->arrays, argument->value);
  else
    import->path = argument->value;
  return true;
}

static bool print_help(const Flag *flags, int count) {
  fputs("tfcc import FILE -o X.model           a Keras or ONNX model as X.model and X.safetensors\n"
        "tfcc import JSON WEIGHTS -o X.model   the same from Keras's to_json() and save_weights()\n"
        "tfcc import FILE [ARRAY...] -o DIR    arrays of an HDF5 or NetCDF-4 file as npy files\n\n",
        stdout);
  flags_print_help(stdout, flags, count);
  return true;
}

static bool read_request(char *const *words, ImportRequest *request, Error *error) {
  const Flag flags[] = {
      {"output", "PATH", "X.model; for arrays a folder, or X.npy for one", 'o',
       .text = &request->output},
      {"shape", "[INPUT=]A,B,...",
       .help = "the shape of one example, where the file leaves lengths open"},
      {"define", "NAME=VALUE", "ONNX: the length of a named axis, or an input's numbers",
       .letter = 'D'},
      {"batch-axis", "N|none", "ONNX: the inputs' axis that counts examples",
       .text = &request->import.batch_axis},
      {"gaps", NULL, "Keras: write a def to fill in for each layer that cannot be translated",
       .is_given = &request->import.allows_gaps},
      {"help", NULL, "print this", 'h', .is_given = &request->wants_help},
  };
  FlagReader reader = {.flags = flags, .flag_count = COUNT_OF(flags), .words = words};
  for (FlagArgument argument; flags_next(&reader, &argument, error);) {
    if (argument.flag == ARGUMENT_END && request->wants_help)
      return print_help(flags, COUNT_OF(flags));
    if (argument.flag == ARGUMENT_END)
      return request->import.path ||
             FAIL(error, "name a file, as in `tfcc import net.keras -o net.model`");
    if (!read_argument(request, &argument, error)) return false;
  }
  return false;
}

// ---- Models ----

// The output's path without ".model".
static const char *output_stem(const ImportRequest *request) {
  const char *path = request->output ? request->output : basename(request->import.path);
  const char *dot = strrchr(basename(path), '.');
  bool cuts = dot && dot != path && (!request->output || strcmp(dot, ".model") == 0);
  return cuts ? arena_format(request->import.arena, "%.*s", (int)(dot - path), path) : path;
}

static bool check_destination(const ImportRequest *request, const char *path, Error *error) {
  return request->output || access(path, F_OK) != 0 ||
         FAIL(error, "%s exists" REMEDY "name it with -o to replace it", path);
}

// The list may be longer than an Error holds.
static bool report_refusals(const Import *import, Error *error) {
  if (!import->refusals.count) return true;
  fprintf(stderr, "tfcc: error: %s holds what cannot be imported, so nothing was written:\n",
          import->path);
  Names printed = {.taken.arena = import->arena}; // a shared layer is met once for each call
  for (int i = 0; i < import->refusals.count; i++) {
    const char *line = import->refusals.items[i];
    if (!names_hold(&printed, line)) fprintf(stderr, "  %s\n", line);
    names_reserve(&printed, line);
  }
  if (import->could_leave_gaps)
    fputs("With --gaps, each such layer becomes a def for you to fill in.\n", stderr);
  error->message[0] = '\0';
  return false;
}

static bool check_shapes_used(const Import *import, Error *error) {
  for (int i = 0; i < import->shapes.count; i++)
    if (!import->shapes.items[i].is_used && import->shapes.items[i].input)
      return FAIL(error, "--shape names %s, which is no input of %s", import->shapes.items[i].input,
                  import->path);
  return true;
}

static bool import_model(ImportRequest *request, Importer *importer, Error *error) {
  Import *import = &request->import;
  const char *stem = output_stem(request);
  const char *model = arena_format(import->arena, "%s.model", stem);
  const char *weights = arena_format(import->arena, "%s.safetensors", stem);
  import->name = basename(stem);
  if (request->arrays.count)
    return FAIL(error, "%s is a model, so '%s' names no array; the output follows -o", import->path,
                request->arrays.items[0]);
  if (!*import->name) return FAIL(error, "name the output, as in -o net.model");
  if (!check_destination(request, model, error) || !check_destination(request, weights, error) ||
      !importer(import, error) || !report_refusals(import, error) ||
      !check_shapes_used(import, error) || !import_deliver(import, model, weights, error))
    return false;
  for (int i = 0; i < import->notes.count; i++)
    fprintf(stderr, "tfcc: note: %s\n", import->notes.items[i]);
  printf("Wrote %s and %s. %s them:\n  tfcc %s --weights %s\n", model, weights,
         import->gaps ? "Fill in the gaps, and then compile" : "To compile", model, weights);
  return true;
}

// ---- Arrays ----

static bool import_arrays(Arena *arena, const ImportRequest *request, Hdf5 *file, Error *error) {
  const char *output = request->output;
  if (output && ends_with(output, ".model"))
    return FAIL(error,
                "%s holds arrays but no model; of Keras's files, those of model.save() have one, "
                "and those of save_weights() do not" REMEDY
                "put the file of to_json() before it: tfcc import net.json %s",
                file->name, file->name);
  if (output || request->arrays.count)
    return arrays_convert(arena, file, request->arrays.items, request->arrays.count,
                          output ? output : ".", error);
  arrays_list(file);
  fputs("To write them as npy files, add -o FOLDER, and their names unless you want all.\n",
        stderr);
  return true;
}

// ---- Telling the format ----

// Keras's two files: that of to_json(), and then that of save_weights().
static bool import_pair(ImportRequest *request, Error *error) {
  if (request->arrays.count != 1)
    return FAIL(error,
                "%s is JSON, and so holds no weights" REMEDY
                "name the file of save_weights() too: tfcc import %s weights.h5",
                request->import.path, request->import.path);
  request->import.weights_path = request->arrays.items[--request->arrays.count];
  return import_model(request, import_keras, error);
}

static bool import_file(ImportRequest *request, Error *error) {
  const Import *import = &request->import;
  if (is_zip(import->file)) return import_model(request, import_keras, error);
  if (is_hdf5(import->file)) {
    Hdf5 file;
    if (!hdf5_open(&file, import->path, import->file, error)) return false;
    bool is_model = hdf5_text(&file, ".", "model_config");
    bool done = is_model || import_arrays(import->arena, request, &file, error);
    hdf5_close(&file);
    return is_model ? import_model(request, import_keras, error) : done;
  }
  if (is_keras_json(import->file)) return import_pair(request, error);
  if (is_onnx(import->file)) return import_model(request, import_onnx, error); // no signature
  return FAIL(error, "%s is not a Keras, ONNX, HDF5 or NetCDF-4 file%s", import->path,
              content_hint(import->file));
}

Status command_import(Arena *arena, char *const *words, Error *error) {
  ImportRequest request = {
      .import = {.arena = arena, .source.arena = arena, .training.arena = arena}};
  if (!read_request(words, &request, error)) return STATUS_USAGE;
  if (request.wants_help) return STATUS_DONE;
  inputs_watch();
  struct stat status;
  if (stat(request.import.path, &status) == 0 && S_ISDIR(status.st_mode))
    return import_model(&request, import_keras, error) ? STATUS_DONE : STATUS_FAULT;
  AUTO(buffer_free) HostBuffer file = {0};
  if (!file_load(request.import.path, &file, error)) return STATUS_FAULT;
  request.import.file = buffer_bytes(&file);
  return import_file(&request, error) ? STATUS_DONE : STATUS_FAULT;
}

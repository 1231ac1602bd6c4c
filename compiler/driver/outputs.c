#include "compiler/driver/outputs.h"

#include "compiler/interop/export/export.h"
#include "runtime/formats/file.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Text that each of tfcc's products holds, whichever version made it and even if it is stripped.
#define IN_A_PROGRAM ", compiled by tfcc "
#define IN_A_LIBRARY "TFCC_CPU"
#define IN_BINDINGS " as a library, written by tfcc "

// The names of models, weights and data, which no program or stage has.
static const char *const SOURCE_PATTERNS[] = {
    "*.model", "*.safetensors", "*.keras",   "*.onnx",       "*.h5",
    "*.nc",    "*.np[yz]",      "*.[ct]sv",  "*.gz",         "*.tgz",
    "*.tar",   "*.zip",         "*idx*byte", "data_batch_*", "test_batch*"};

const char *default_output(Arena *arena, const char *model_path) {
  char *name = arena_format(arena, "%s", basename(model_path));
  char *dot = strrchr(name, '.');
  if (dot && dot != name) *dot = '\0';
  return name;
}

// Whether writing to `path` would lose something other than a product that holds `mark`.
static bool holds_other_work(const char *path, const char *mark) {
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return false;
  AUTO(buffer_free) HostBuffer file = {0};
  return !file_map(path, &file, IGNORED_ERROR) || !memmem(file.data, file.size, mark, strlen(mark));
}

static bool has_name_of_source(const char *path) {
  char real[PATH_MAX];
  if (!realpath(path, real)) return false;
  for (int i = 0; i < COUNT_OF(SOURCE_PATTERNS); i++)
    if (fnmatch(SOURCE_PATTERNS[i], basename(real), FNM_CASEFOLD) == 0) return true;
  return false;
}

static bool is_source(const Request *request, const Model *model, const char *path) {
  // A program may be named like its data set, as ./mnist is.
  bool may_be_input = has_name_of_source(path);
  for (int i = 0; i < model->stages.count; i++)
    may_be_input |=
        model->stages.items[i].data && is_listed_file(path, model->stages.items[i].data);
  return is_same_file(path, request->model_path) || is_same_file(path, request->weights) ||
         (may_be_input && holds_other_work(path, IN_A_PROGRAM));
}

bool output_check(const Request *request, const Model *model, Error *error) {
  const char *path = request->output;
  struct stat status;
  if (stat(path, &status) != 0) {
    if (errno == ENOENT && access(path_parent(path).text, W_OK) == 0) return true;
    return FAIL(error, "cannot write %s: %m", path);
  }
  if (S_ISDIR(status.st_mode))
    return FAIL(error, "%s is a folder" REMEDY "give the output another name with -o", path);
  if (is_source(request, model, path))
    return FAIL(error, "the output would overwrite %s" REMEDY "give it another name with -o", path);
  return request->names_output || !holds_other_work(path, IN_A_PROGRAM) ||
         FAIL(error,
              "the output would overwrite %s, which tfcc did not make" REMEDY
              "name the output with -o",
              path);
}

bool export_check(const Request *request, const Model *model, Error *error) {
  struct stat status;
  char real[PATH_MAX];
  bool is_onnx = realpath(request->output, real) && fnmatch("*.onnx", real, FNM_CASEFOLD) == 0 &&
                 stat(real, &status) == 0 && S_ISREG(status.st_mode) &&
                 !is_same_file(real, request->model_path) && !is_same_file(real, request->weights);
  return is_onnx || output_check(request, model, error);
}

bool is_export(const char *path) {
  return access(path, F_OK) == 0 && !holds_other_work(path, IN_AN_EXPORT);
}

const char *library_file_name(Arena *arena, const Model *model, int file) {
  static const char *const ENDINGS[LIBRARY_FILE_COUNT] = {".a", ".so", ".h", ".f90"};
  return arena_format(arena, "%s%s%s", file < LIBRARY_HEADER ? "lib" : "", model->name,
                      ENDINGS[file]);
}

bool library_files_check(Arena *arena, const Request *request, const Model *model, Error *error) {
  for (int file = 0; file < LIBRARY_FILE_COUNT; file++) {
    Path path = path_in(request->output, library_file_name(arena, model, file));
    if (holds_other_work(path.text, file < LIBRARY_HEADER ? IN_A_LIBRARY : IN_BINDINGS))
      return FAIL(error,
                  "the library would overwrite %s, which tfcc did not make" REMEDY
                  "give another folder with -o",
                  path.text);
  }
  return true;
}

// From a model file to a program: the whole compiler, as one list of calls.
#include "compiler/driver/built_in_weights.h"
#include "compiler/driver/commands.h"
#include "compiler/driver/description.h"
#include "compiler/driver/link.h"
#include "compiler/driver/outputs.h"
#include "runtime/formats/file.h"

#include <libgen.h>
#include <string.h>

static const char *default_output(Arena *arena, const char *model_path) {
  char *name = basename(arena_format(arena, "%s", model_path));
  char *dot = strrchr(name, '.');
  if (dot && dot != name) *dot = '\0';
  return name;
}

// Before the work, so that a slip costs no time.
static bool check_product(Arena *arena, const Request *request, const Model *model, Error *error) {
  return request->is_library ? library_name_check(arena, model, error) &&
                                   library_files_check(arena, request, model, error)
                             : output_check(request, model, error);
}

static const char *summarize(Arena *arena, const Model *model) {
  return model_summary(arena, model, codegen_memory_need(&model->module));
}

static Status refuse_options(const char *problem, Error *error) {
  error_set(error, "%s", problem);
  return STATUS_USAGE;
}

static Status emit(Arena *arena, const Request *request, Error *error) {
  GeneratedFile weights;
  const Model *model = model_load_with_weights(arena, request, &weights, error);
  if (!model || (request->output && !output_check(request, model, error))) return STATUS_FAULT;
  Replacement file = {.stream = stdout};
  if (request->output && !replacement_begin(&file, request->output, error)) return STATUS_FAULT;
  const char *problem =
      codegen_print(&model->module, &request->codegen, request->stage, file.stream);
  if (request->output && problem) replacement_abandon(&file);
  if (problem) return refuse_options(problem, error);
  return !request->output || replacement_commit(&file, error) ? STATUS_DONE : STATUS_FAULT;
}

static Status compile(Arena *arena, const Request *request, Error *error) {
  GeneratedFile weights;
  const Model *model = model_load_with_weights(arena, request, &weights, error);
  if (!model || !check_product(arena, request, model, error)) return STATUS_FAULT;

  Compiled compiled = {.model = model};
  const char *problem = codegen_generate(&model->module, &request->codegen, &compiled.generated);
  if (problem) {
    Status status = refuse_options(problem, error);
    return compiled.generated.without_gpus ? STATUS_FAULT : status;
  }
  if (compiled.generated.without_gpus)
    fprintf(stderr, "note: compiling for the CPU only: %s\n", compiled.generated.without_gpus);
  if (weights.name) PUSH(arena, compiled.generated.files, weights);
  compiled.description = describe_program(arena, request, model, summarize(arena, model),
                                          &compiled.generated, weights.size);
  return link_product(arena, request, &compiled, error) ? STATUS_DONE : STATUS_FAULT;
}

Status command_compile(Arena *arena, char *const *words, Error *error) {
  Request request;
  if (!request_read(arena, words, &request, error)) return STATUS_USAGE;
  if (!request.model_path) return STATUS_DONE;
  if (request.emits) return emit(arena, &request, error);
  if (!request.output)
    request.output = request.is_library ? "." : default_output(arena, request.model_path);
  return compile(arena, &request, error);
}

Status command_check(Arena *arena, char *const *words, Error *error) {
  Request request;
  if (!request_read(arena, words, &request, error)) return STATUS_USAGE;
  if (!request.model_path) return STATUS_DONE;
  GeneratedFile weights;
  const Model *model = model_load_with_weights(arena, &request, &weights, error);
  if (!model) return STATUS_FAULT;
  fputs(summarize(arena, model), stdout);
  return STATUS_DONE;
}

// The commands that take a model file: compile, --emit and check.
#include "compiler/driver/built_in_weights.h"
#include "compiler/driver/commands.h"
#include "compiler/driver/link.h"
#include "compiler/driver/outputs.h"
#include "compiler/driver/variants.h"
#include "runtime/formats/file.h"

// Before the work, so that a slip costs no time.
static bool check_product(Arena *arena, const Request *request, const Model *model, Error *error) {
  return request->is_library ? library_name_check(arena, model, error) &&
                                   library_files_check(arena, request, model, error)
                             : output_check(request, model, error);
}

static Status emit(Arena *arena, const Request *request, Error *error) {
  Blob weights;
  const Model *model = model_load_with_weights(arena, request, &weights, error);
  if (!model || (request->output && !output_check(request, model, error))) return STATUS_FAULT;
  Replacement file = {.stream = stdout};
  if (request->output && !replacement_begin(&file, request->output, error)) return STATUS_FAULT;
  if (!print_stage(file.stream, &model->module, request->targets.options, request->stage, error)) {
    if (request->output) replacement_abandon(&file);
    return STATUS_FAULT;
  }
  return !request->output || replacement_commit(&file, error) ? STATUS_DONE : STATUS_FAULT;
}

static Status compile(Arena *arena, const Request *request, Error *error) {
  VariantList variants = variants_load(arena, request, error);
  if (!variants.count || !check_product(arena, request, variants.items->model, error))
    return STATUS_FAULT;
  BlobList objects = {0};
  for (const Variant *variant = variants.items; variant < variants.items + variants.count;
       variant++) {
    BlobList own =
        compile_module(&variant->model->module, &request->targets, variant->program, error);
    if (!own.count) return STATUS_FAULT;
    for (int i = 0; i < own.count; i++) PUSH(arena, objects, own.items[i]);
  }
  if (error->message[0]) fprintf(stderr, "note: compiling for the CPU only: %s\n", error->message);
  return link_product(arena, request, variants.items->model, objects, error) ? STATUS_DONE
                                                                             : STATUS_FAULT;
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
  VariantList variants = variants_load(arena, &request, error);
  for (int i = 0; i < variants.count; i++) {
    if (request.variants.count) printf("%sWith%s:\n", i ? "\n" : "", variants.items[i].flags);
    fputs(variants.items[i].program.summary, stdout);
  }
  return variants.count ? STATUS_DONE : STATUS_FAULT;
}

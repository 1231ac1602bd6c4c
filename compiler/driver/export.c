// tfcc export: a model's prediction with its weights, as an ONNX file.
#include "compiler/interop/export/export.h"

#include "codegen/image/tables.h"
#include "compiler/driver/built_in_weights.h"
#include "compiler/driver/commands.h"
#include "compiler/driver/deliver.h"
#include "compiler/driver/initial_weights.h"
#include "compiler/driver/outputs.h"
#include "ir/interpreter/interpreter.h"
#include "runtime/support/flags.h"
#include "runtime/support/tensor.h"

typedef struct {
  Request request;
  const char *model_name;
  LIST(TfccOption) options;
  bool wants_help;
} ExportRequest;

// ---- The command line ----

static bool read_argument(Arena *arena, const FlagArgument *argument, ExportRequest *export,
                          Error *error) {
  Request *request = &export->request;
  const char *text = argument->value, *equals = text ? strchr(text, '=') : NULL;
  if (argument->flag == ARGUMENT_WORD) {
    if (request->model_path)
      return FAIL(error, "only one model is exported at a time" REMEDY "the output follows -o");
    request->model_path = text;
  } else if (strcmp(argument->name, "precision") == 0) {
    int is_f64 = 0;
    if (!flag_choice(argument, "f32|f64", &is_f64, error)) return false;
    request->targets.options.precision = is_f64 ? PRECISION_F64 : PRECISION_F32;
  } else if (strcmp(argument->name, "define") == 0 || strcmp(argument->name, "option") == 0) {
    if (!equals || equals == text || !equals[1])
      return FAIL(error, "--%s takes NAME=VALUE, not '%s'", argument->name, text);
    TfccOption option = {.name = arena_format(arena, "%.*s", (int)(equals - text), text)};
    if (strcmp(argument->name, "define") == 0)
      PUSH(arena, request->defines, (Define){option.name, equals + 1});
    else if (flag_number(&(FlagArgument){0, argument->name, equals + 1}, &option.value, error))
      PUSH(arena, export->options, option);
    else
      return false;
  }
  return true;
}

static bool read_request(Arena *arena, char *const *words, ExportRequest *export, Error *error) {
  Request *request = &export->request;
  const Flag flags[] = {
      {"output", "FILE", "default: the model file's name, with .onnx", 'o',
       .text = &request->output},
      {"weights", "RUN|FILE|" INITIAL_WEIGHTS, "a run's folder, a weights file, or untrained ones",
       .text = &request->weights},
      {"model", "NAME", "a further model of the file", .text = &export->model_name},
      {"define", "NAME=VALUE", "override a const", .letter = 'D'},
      {"option", "NAME=VALUE", .help = "override an option; default: as it was trained"},
      {"precision", "f32|f64", .help = "the type of all floats; default: f32"},
      {"help", NULL, "print this", 'h', .is_given = &export->wants_help},
  };
  FlagReader reader = {.flags = flags, .flag_count = COUNT_OF(flags), .words = words};
  for (FlagArgument argument; flags_next(&reader, &argument, error);) {
    if (export->wants_help) {
      puts("tfcc export MODEL --weights RUN -o X.onnx    the prediction, for ONNX Runtime\n");
      flags_print_help(stdout, flags, COUNT_OF(flags));
      return true;
    }
    if (argument.flag == ARGUMENT_END)
      return request->model_path ||
             FAIL(error, "name a model file, as in `tfcc export net.model --weights RUN`");
    if (!read_argument(arena, &argument, export, error)) return false;
  }
  return false;
}

static bool choose_model(const ExportRequest *export, Exported *exported, Error *error) {
  const Model *model = exported->model;
  if (!export->model_name) return true;
  error_set(error, "--model: %s has no model '%s', only", export->request.model_path,
            export->model_name);
  for (int i = 0; i <= model->further_models.count; i++) {
    const char *name = model_signature(model, exported->number = i).name;
    if (strcmp(name, export->model_name) == 0) return true;
    error_add(error, "%s %s", i ? "," : "", name);
  }
  return false;
}

// ---- Settings ----

static bool check_options(Arena *arena, const Module *module, const double *settings,
                          Error *error) {
  const Entry *checks = module_entry(module, ENTRY_CHECK);
  for (int i = 0; i < checks->outputs.count; i++) {
    const Output *check = &checks->outputs.items[i];
    double *holds = NULL;
    interpret(arena, module->graph, &(LeafValues){.settings = settings}, &check->value, 1, &holds);
    if (*holds == 0) return FAIL(error, "%s", check->name);
  }
  return true;
}

// The options that a program would predict with, after settings that no model can read. NULL on
// failure.
static const double *choose_settings(Arena *arena, const ExportRequest *export, const Model *model,
                                     const json_t *provenance, Error *error) {
  double *settings = NEW_ARRAY(arena, double, SETTING_FIRST_OPTION + model->options.count);
  double *values = settings + SETTING_FIRST_OPTION;
  for (int i = 0; i < model->options.count; i++)
    if (!provenance_option(provenance, model->options.items[i].name, model->real, &values[i]))
      values[i] = number_rounded(model->real, model->options.items[i].value);
  for (int k = 0; k < export->options.count; k++) {
    TfccOption given = export->options.items[k];
    int i = model->options.count - 1;
    while (i >= 0 && !flag_is_named(given.name, model->options.items[i].name)) i--;
    if (i < 0) {
      error_set(error, "--option: the model has no option '%s'", given.name);
      return NULL;
    }
    values[i] = number_rounded(model->real, given.value);
  }
  return check_options(arena, &model->module, settings, error) ? settings : NULL;
}

// ---- Weights ----

static bool read_weights(Arena *arena, const Safetensors *file, Exported *exported, Error *error) {
  TfccProgram program = {0};
  tabulate_module(&program, &exported->model->module, exported->model->real);
  const void **weights = NEW_ARRAY(arena, const void *, program.variable_count);
  exported->weights = weights;
  for (int i = 0; i < program.variable_count; i++) {
    const TfccTensor *tensor = &program.variables[i].tensor;
    if (!is_weight(&program.variables[i])) continue;
    const Array *array = safetensors_find(file, tensor->name);
    weights[i] = array->data;
    if (array->type == tensor->type) continue;
    void *values = arena_allocate(arena, (size_t)tensor_bytes(tensor), 1);
    if (!weights_read(file, tensor, values, error)) return false;
    weights[i] = values;
  }
  exported->schema = safetensors_metadata(file, SCHEMA_METADATA_KEY);
  return true;
}

static bool has_weights(const Module *module) {
  for (int i = 0; i < module->variables.count; i++)
    if (is_weight_role(module->variables.items[i].role)) return true;
  return false;
}

// ---- Files ----

// Both files or neither. What tfcc did not export, such as the file that the model was imported
// from, is kept.
static bool deliver(Arena *arena, const char *path, const OnnxModel *model, Error *error) {
  const char *data_path = arena_format(arena, "%s.data", path);
  bool is_own = is_export(path);
  AUTO(replacement_abandon) Replacement file = {0};
  AUTO(replacement_abandon) Replacement data = {0};
  if (!replacement_begin(&file, path, error) ||
      (!onnx_fits_one_file(model) &&
       !(file_refuse_link(data_path, error) && replacement_begin(&data, data_path, error))))
    return false;
  bool has_data = data.stream != NULL;
  if (!onnx_write(model, file.stream, data.stream, basename(data_path), error) ||
      !replacement_flush(&file, error) || (has_data && !replacement_flush(&data, error)))
    return false;
  if (!is_own &&
      !(keep_earlier(&file, path, error) && (!has_data || keep_earlier(&data, data_path, error))))
    return false;
  if ((has_data && !replacement_commit(&data, error)) || !replacement_commit(&file, error))
    return false;
  fprintf(stderr, "Wrote %s%s%s\n", path, has_data ? " and " : "", has_data ? data_path : "");
  return true;
}

static Status export_file(Arena *arena, const ExportRequest *export, Error *error) {
  Request request = export->request;
  bool is_initial = request.weights && strcmp(request.weights, INITIAL_WEIGHTS) == 0;
  if (is_initial) request.weights = NULL;
  AUTO(weights_file_close) WeightsFile weights = {0};
  const Model *model = model_load_for_weights(arena, &request, &weights, error);
  if (!model || !export_check(&request, model, error)) return STATUS_FAULT;
  Exported exported = {model, .settings =
                                  choose_settings(arena, export, model, weights.provenance, error)};
  if (!exported.settings || !choose_model(export, &exported, error)) return STATUS_USAGE;
  if (has_weights(&model->module)) {
    if (!export->request.weights) {
      error_set(error,
                "%s has weights" REMEDY
                "give --weights with a run's folder, a file, or " INITIAL_WEIGHTS,
                request.model_path);
      return STATUS_USAGE;
    }
    if ((is_initial &&
         !initial_weights_open(arena, &request, model, exported.settings + SETTING_FIRST_OPTION,
                               &weights.tensors, error)) ||
        !read_weights(arena, &weights.tensors, &exported, error))
      return STATUS_FAULT;
  }
  const OnnxModel *onnx = export_onnx(arena, &exported, error);
  return onnx && deliver(arena, request.output, onnx, error) ? STATUS_DONE : STATUS_FAULT;
}

Status command_export(Arena *arena, char *const *words, Error *error) {
  ExportRequest export = {0};
  Request *request = &export.request;
  if (!read_request(arena, words, &export, error)) return STATUS_USAGE;
  if (export.wants_help) return STATUS_DONE;
  request->names_output = request->output != NULL;
  if (!request->output)
    request->output = arena_format(arena, "%s.onnx", default_output(arena, request->model_path));
  return export_file(arena, &export, error);
}

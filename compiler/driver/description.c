#include "compiler/driver/description.h"

#include "compiler/driver/prediction.h"
#include "compiler/support/configuration.h"
#include "ir/support/text.h"
#include "runtime/formats/provenance.h"

#include <inttypes.h>
#include <math.h>

static void add_string(Text *text, const char *member, const char *value) {
  text_add(text, " .%s = ", member);
  text_add_c_string(text, value);
  text_add(text, ",");
}

static void add_integer(Text *text, const char *member, int64_t value) {
  text_add(text, " .%s = %" PRId64 ",", member, value);
}

static void add_number(Text *text, const char *member, double value) {
  if (isfinite(value))
    text_add(text, " .%s = %a,", member, value);
  else
    text_add(text, " .%s = %d / 0.0,", member, (value > 0) - (value < 0));
}

static void add_watch(Text *text, const char *member, const TfccWatch *watch) {
  text_add(text, "\n  .%s = {", member);
  add_string(text, "monitor", watch->monitor);
  add_string(text, "mode", watch->mode);
  add_number(text, "min_delta", watch->min_delta);
  add_integer(text, "patience", watch->patience);
  add_integer(text, "start_from_epoch", watch->start_from_epoch);
  add_number(text, "factor", watch->factor);
  add_number(text, "min_lr", watch->min_lr);
  add_integer(text, "cooldown", watch->cooldown);
  text_add(text, "},");
}

static void add_training(Text *text, const TfccTraining *training) {
  text_add(text, "\n .training = &(const TfccTraining){");
  add_string(text, "data", training->data);
  add_integer(text, "epochs", training->epochs);
  add_integer(text, "batch_size", training->batch_size);
  add_integer(text, "seed", training->seed);
  add_integer(text, "shuffle", training->shuffle);
  add_number(text, "validation_split", training->validation_split);
  add_watch(text, "early_stopping", &training->early_stopping);
  add_watch(text, "plateau", &training->plateau);
  text_add(text, "},");
}

static void add_options(Text *text, const Model *model) {
  add_integer(text, "option_count", model->options.count);
  text_add(text, "\n .options = (const TfccOption[]){");
  for (int i = 0; i < model->options.count; i++) {
    text_add(text, "\n  {");
    add_string(text, "name", model->options.items[i].name);
    add_number(text, "value", model->options.items[i].value);
    text_add(text, "},");
  }
  text_add(text, "},");
}

static void add_consts(Text *text, const Model *model) {
  add_integer(text, "const_count", model->consts.count);
  text_add(text, "\n .consts = (const TfccConst[]){");
  for (int i = 0; i < model->consts.count; i++) {
    const TfccConst *constant = &model->consts.items[i];
    text_add(text, "\n  {");
    add_string(text, "name", constant->name);
    add_string(text, "value", constant->value);
    add_string(text, "define", constant->define);
    add_integer(text, "in_model", constant->in_model);
    add_integer(text, "in_inputs", constant->in_inputs);
    text_add(text, "},");
  }
  text_add(text, "},");
}

static void add_names(Text *text, const char *member, const char *const *names) {
  text_add(text, " .%s = (const char *const[]){", member);
  for (; *names; names++) {
    text_add_c_string(text, *names);
    text_add(text, ", ");
  }
  text_add(text, "NULL},");
}

static void add_prediction(Text *text, TfccPrediction prediction) {
  text_add(text, "\n .prediction = {");
  add_string(text, "digest", prediction.digest);
  add_string(text, "inputs_digest", prediction.inputs_digest);
  add_names(text, "options", prediction.options);
  add_names(text, "statistics", prediction.statistics);
  add_integer(text, "is_random", prediction.is_random);
  text_add(text, "},");
}

static bool counts_epochs(Arena *arena, const Module *module) {
  NodeList roots = entry_roots(arena, module_entry(module, ENTRY_TRAIN));
  NodeList order = graph_order(module->graph, roots.items, roots.count);
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    if (node->op == OP_SETTING &&
        (node->index == SETTING_EPOCH || node->index == SETTING_STEPS_PER_EPOCH))
      return true;
  }
  return false;
}

static void add_parts(Text *text, const Model *model) {
  add_integer(text, "part_count", model->parts.count);
  text_add(text, "\n .parts = (const TfccPart[]){");
  for (int i = 0; i < model->parts.count; i++) {
    const TfccPart *part = &model->parts.items[i];
    text_add(text, "\n  {");
    add_string(text, "name", part->name);
    add_string(text, "output", part->output);
    add_integer(text, "parameters", part->parameters);
    add_number(text, "flops", part->flops);
    add_names(text, "reads", part->reads);
    text_add(text, "},");
  }
  text_add(text, "},");
}

const char *describe_program(Arena *arena, const Request *request, const Model *model,
                             const char *summary, const Generated *generated, size_t weight_bytes) {
  Text text = {.arena = arena};
  text_add(&text,
           "#include \"runtime/program.h\"\n#include \"runtime/ranks/transport.h\"\n"
           "#include \"runtime/support/embedded.h\"\n\n%s\n",
           generated->tables);
  if (weight_bytes) text_add(&text, "EMBED(tfcc_weights, \"" WEIGHTS_FILE "\");\n");
  text_add(&text, "static const TfccProgram program = {");
  add_string(&text, "name", model->name);
  add_string(&text, "version", TFCC_VERSION);
  add_string(&text, "source", model->source);
  add_string(&text, "meaning", model->meaning);
  add_string(&text, "summary", summary);
  if (model->parts.count) add_parts(&text, model);
  if (model->options.count) add_options(&text, model);
  if (model->consts.count) add_consts(&text, model);
  add_prediction(&text, prediction_of(arena, model));
  add_integer(&text, "counts_epochs", counts_epochs(arena, &model->module));
  if (model->training) add_training(&text, model->training);
  if (request->codegen.across_ranks) text_add(&text, "\n .transport = &tfcc_mpi,");
  if (weight_bytes)
    text_add(&text, "\n .weights = (const unsigned char *)tfcc_weights, .weight_bytes = %zu,",
             weight_bytes);
  text_add(&text, "\n GENERATED_MEMBERS\n};\n");
  return text_string(&text);
}

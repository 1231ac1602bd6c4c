// What `tfcc check` prints.
#include "compiler/evaluate/value.h"
#include "compiler/lower/load.h"
#include "ir/support/text.h"
#include "runtime/support/training_memory.h"

#include <string.h>

enum { MAX_COLUMN_WIDTH = 48, NOTABLE_BYTES = 100000 };

// "1,234,567"
static const char *grouped(Arena *arena, double number) {
  const char *digits = arena_format(arena, "%.0f", number);
  Text text = {.arena = arena};
  for (size_t left = strlen(digits); left; left--)
    text_add(&text, "%c%s", *digits++, left % 3 == 1 && left > 1 ? "," : "");
  return text_string(&text);
}

static const char *bytes_text(Arena *arena, double bytes) {
  static const char *const units[] = {"kB", "MB", "GB", "TB"};
  int unit = 0;
  for (bytes /= 1000; bytes >= 1000 && unit < COUNT_OF(units) - 1; unit++) bytes /= 1000;
  return arena_format(arena, "%.1f %s", bytes, units[unit]);
}

static int widened(int width, const char *text) {
  size_t length = strlen(text);
  return length > (size_t)width && length <= MAX_COLUMN_WIDTH ? (int)length : width;
}

static void add_layers(Text *text, const Model *model) {
  int names = (int)strlen("Layer");
  int outputs = (int)strlen("Output");
  for (int i = 0; i < model->parts.count; i++) {
    names = widened(names, model->parts.items[i].name);
    outputs = widened(outputs, model->parts.items[i].output);
  }
  text_add(text, "\n%-*s  %-*s  %13s  %15s\n", names, "Layer", outputs, "Output", "Parameters",
           "FLOPs");
  for (int i = 0; i < model->parts.count; i++) {
    const TfccPart *part = &model->parts.items[i];
    text_add(text, "%-*s  %-*s  %13s  %15s\n", names, part->name, outputs, part->output,
             grouped(text->arena, (double)part->parameters), grouped(text->arena, part->flops));
  }
}

static void add_signature(Text *text, const Model *model, int number) {
  const Module *module = &model->module;
  TfccSignature signature = model_signature(model, number);
  text_add(text, "Model   %s\n", signature.name);
  for (int i = 0; i < signature.column_count; i++) {
    const Column *column = &module->columns.items[signature.first_column + i];
    if (number && column->is_target) continue;
    text_add(text, "%s  %s: %s", column->is_target ? "Target" : "Input ", column->name,
             tensor_text(text->arena, column->node));
    if (column->index_limit) text_add(text, ", from 0 to %lld", (long long)column->index_limit - 1);
    text_add(text, "\n");
  }
  const Entry *predict = model_entry(text->arena, model, number, ENTRY_PREDICT);
  for (int i = 0; i < predict->outputs.count; i++)
    text_add(text, "Output  %s: %s\n", predict->outputs.items[i].name,
             tensor_text(text->arena, predict->outputs.items[i].value));
}

// Training copies the variables for checkpoints, and prediction loads the weights through a copy.
static int64_t copy_bytes(const Model *model) {
  int64_t all = 0, weights = 0;
  for (int i = 0; i < model->module.variables.count; i++) {
    const Variable *variable = &model->module.variables.items[i];
    int64_t bytes = shape_size(variable->node->shape) *
                    number_size(number_type_for(variable->node->type, model->real));
    all += bytes;
    if (is_weight_role(variable->role)) weights += bytes;
  }
  if (!model->training) return weights;
  return checkpoint_copy_bytes(all, model->training->early_stopping.monitor ? weights : 0);
}

static void add_memory(Text *text, const Model *model, const Plan *plan) {
  EntryPlan most = {0};
  for (const EntryPlan *entry = plan->entries; entry < plan->entries + model->module.entries.count;
       entry++) {
    if (entry->work_bytes > most.work_bytes) most.work_bytes = entry->work_bytes;
    if (entry->row_bytes > most.row_bytes) most.row_bytes = entry->row_bytes;
    if (entry->scratch_bytes > most.scratch_bytes) most.scratch_bytes = entry->scratch_bytes;
  }
  bool has_rows = model_signature(model, 0).column_count > 0;
  int64_t rows = has_rows ? model->module.usual_rows : 0;
  int64_t capacity = round_up(rows, TFCC_CAPACITY_MULTIPLE);
  double bytes = (double)(plan->variable_bytes + plan->constant_bytes + most.work_bytes +
                          most.scratch_bytes + copy_bytes(model)) +
                 (double)capacity * (double)most.row_bytes;
  text_add(text, "Memory      %s", bytes_text(text->arena, bytes));
  if (has_rows)
    text_add(text, " to %s in batches of %lld, beside the data",
             model->training ? "train" : "predict", (long long)rows);
  if (most.scratch_bytes >= NOTABLE_BYTES)
    text_add(text, ", and %s for each further thread",
             bytes_text(text->arena, (double)most.scratch_bytes));
  text_add(text, "\n");
}

static void add_stages(Text *text, const Model *model) {
  for (int i = 0; i < model->stages.count && model->stages.items[i].name; i++) {
    const TfccTraining *stage = &model->stages.items[i];
    text_add(text, "Stage       %s trains %s parameters for %lld epoch%s\n", stage->name,
             grouped(text->arena, (double)stage->parameters), (long long)stage->epochs,
             stage->epochs == 1 ? "" : "s");
  }
}

const char *model_summary(Arena *arena, const Model *model, const Plan *plan) {
  Text text = {.arena = arena};
  add_signature(&text, model, 0);
  for (int i = 0; i < model->options.count; i++)
    text_add(&text, "Option  --%s %g\n", model->options.items[i].name,
             model->options.items[i].value);
  if (model->parts.count) add_layers(&text, model);

  text_add(&text, "\nParameters  %s", grouped(arena, (double)model->parameters));
  if (model->trained_parameters != model->parameters)
    text_add(&text, ", of which %s are trainable",
             grouped(arena, (double)model->trained_parameters));
  bool has_rows = model_signature(model, 0).column_count > 0;
  text_add(&text, "\nFLOPs       %s%s\n", grouped(arena, model->flops),
           has_rows ? " to predict one example" : "");
  add_memory(&text, model, plan);
  add_stages(&text, model);
  for (int i = 1; i <= model->further_models.count; i++) {
    text_add(&text, "\n");
    add_signature(&text, model, i);
  }
  return text_string(&text);
}

#include "compiler/driver/description.h"

#include "compiler/driver/prediction.h"
#include "compiler/support/configuration.h"

static bool reads_epochs(Arena *arena, const Module *module, const Entry *entry) {
  NodeList roots = entry_roots(arena, entry);
  NodeList order = graph_order(module->graph, roots.items, roots.count);
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    if (node->op == OP_SETTING &&
        (node->index == SETTING_EPOCH || node->index == SETTING_STEPS_PER_EPOCH))
      return true;
  }
  return false;
}

static bool counts_epochs(Arena *arena, const Module *module) {
  for (const Entry *entry = module->entries.items;
       entry < module->entries.items + module->entries.count; entry++)
    if (entry->flags & ENTRY_ADVANCES_STEP && reads_epochs(arena, module, entry)) return true;
  return false;
}

TfccProgram describe_program(Arena *arena, const Request *request, const Model *model,
                             Blob weights) {
  TargetList native;
  TargetOptions options = {.cpus = "native", .precision = request->targets.options.precision};
  choose_cpus(arena, &options, &native, IGNORED_ERROR);
  return (TfccProgram){
      .name = model->name,
      .version = TFCC_VERSION,
      .source = model->source,
      .meaning = model->meaning,
      .summary = model_summary(arena, model, plan_for(&model->module, native.items)),
      .parts = model->parts.items,
      .part_count = model->parts.count,
      .options = model->options.items,
      .option_count = model->options.count,
      .consts = model->consts.items,
      .const_count = model->consts.count,
      .prediction = prediction_of(arena, model),
      .counts_epochs = counts_epochs(arena, &model->module),
      .further_models = model->further_models.items,
      .further_model_count = model->further_models.count,
      .stages = model->stages.items,
      .stage_count = model->stages.count,
      .training = model->training,
      .weights = (const unsigned char *)weights.bytes,
      .weight_bytes = weights.size,
      .transport_symbol = request->targets.options.across_ranks ? "tfcc_mpi" : NULL,
  };
}

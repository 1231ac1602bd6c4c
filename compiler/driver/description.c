#include "compiler/driver/description.h"

#include "compiler/driver/prediction.h"
#include "compiler/support/configuration.h"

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
      .training = model->training,
      .weights = (const unsigned char *)weights.bytes,
      .weight_bytes = weights.size,
      .transport_symbol = request->targets.options.across_ranks ? "tfcc_mpi" : NULL,
  };
}

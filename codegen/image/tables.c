#include "codegen/image/tables.h"

#include "ir/support/invariant.h"
#include "runtime/formats/array.h"

// ---- The model ----

static TfccTensor tensor_table(const char *name, const Node *node, NumberType real) {
  TfccTensor tensor = {name, number_type_for(node->type, real), .rank = node->shape->rank};
  memcpy(tensor.shape, node->shape->extents, (size_t)tensor.rank * sizeof *tensor.shape);
  return tensor;
}

static TfccEntry entry_table(Arena *arena, const Entry *entry, NumberType real) {
  TfccOutput *outputs = NEW_ARRAY(arena, TfccOutput, entry->outputs.count);
  for (int i = 0; i < entry->outputs.count; i++) {
    const Output *output = &entry->outputs.items[i];
    outputs[i] =
        (TfccOutput){tensor_table(output->name, output->value, real), output->value->batched,
                     output->scores, output->is_gauge, output->better};
  }
  return (TfccEntry){entry->name, entry->flags, outputs, entry->outputs.count};
}

void tabulate_module(TfccProgram *program, const Module *module, NumberType real) {
  Arena *arena = module->graph->arena;
  TfccColumn *columns = NEW_ARRAY(arena, TfccColumn, module->columns.count);
  TfccVariable *variables = NEW_ARRAY(arena, TfccVariable, module->variables.count);
  TfccEntry *entries = NEW_ARRAY(arena, TfccEntry, module->entries.count);
  for (const Column *column = module->columns.items; program->column_count < module->columns.count;
       column++)
    columns[program->column_count++] = (TfccColumn){tensor_table(column->name, column->node, real),
                                                    column->is_target,
                                                    column->index_limit,
                                                    column->is_probability,
                                                    column->ranges.count,
                                                    column->ranges.items,
                                                    column->field};
  for (const Variable *variable = module->variables.items;
       program->variable_count < module->variables.count; variable++)
    variables[program->variable_count++] =
        (TfccVariable){tensor_table(variable->name, variable->node, real), variable->role,
                       variable->stage, variable->average_of};
  for (const Entry *entry = module->entries.items; program->entry_count < module->entries.count;
       entry++)
    entries[program->entry_count++] = entry_table(arena, entry, real);
  program->columns = columns;
  program->variables = variables;
  program->entries = entries;
}

// ---- Plans ----

// A merge steps through the partial accumulators itself.
static TfccAddress address_of(const Buffer *buffer, bool in_microbatch) {
  int64_t stride = buffer->stride * number_size(buffer->type);
  return (TfccAddress){buffer->space,
                       buffer->offset,
                       buffer->space == SPACE_ROWS ? stride : 0,
                       buffer->partials && in_microbatch ? stride : 0,
                       buffer->is_private,
                       buffer->type,
                       buffer->in_crew ? buffer->in_crew->offset : 0};
}

static const TfccAddress *addresses_of(Arena *arena, Buffer *const *buffers, int count) {
  TfccAddress *addresses = NEW_ARRAY(arena, TfccAddress, count);
  for (int i = 0; i < count; i++)
    if (buffers[i]) addresses[i] = address_of(buffers[i], false);
  return addresses;
}

TfccKernel kernel_table(Arena *arena, const Step *step, const KernelArgument *arguments,
                        int count) {
  const Group *group = step->group;
  TfccAddress *addresses = NEW_ARRAY(arena, TfccAddress, count);
  TfccExtent *extents = NEW_ARRAY(arena, TfccExtent, count);
  for (int i = 0; i < count; i++) {
    const Buffer *buffer = arguments[i].buffer;
    addresses[i] = address_of(buffer, group->kind == GROUP_PARTIAL);
    extents[i] = (TfccExtent){buffer->type, .written = arguments[i].array->written};
    *(buffer->batched ? &extents[i].bytes.per_row : &extents[i].bytes.fixed) =
        buffer_row_bytes(buffer);
  }
  return (TfccKernel){group->name, .arguments = addresses, extents,
                      count,       .flops = group->flops,  group->flops_per_row};
}

// Each range gets the nearest whole number of tasks.
void tabulate_fetches(Arena *arena, TfccKernel *table, const Step *step, int64_t task_bytes) {
  TfccFetch *fetches = NEW_ARRAY(arena, TfccFetch, step->fetches.count);
  int64_t bytes = 0, tasks = 0;
  for (int i = 0; i < step->fetches.count; i++) {
    const Fetch *fetch = &step->fetches.items[i];
    bytes += fetch->end - fetch->first;
    int64_t end_task = (bytes + task_bytes / 2) / task_bytes;
    if (end_task == tasks) continue;
    fetches[table->fetch_count++] =
        (TfccFetch){address_of(fetch->buffer, true), fetch->first - tasks * task_bytes, end_task,
                    fetch->is_next};
    tasks = end_task;
  }
  table->fetches = fetches;
}

TfccStep step_table(const Step *step) {
  TfccStep table = {step->kind,
                    .replicated = step->replicated,
                    .inside = step->inside + step->joined,
                    .is_serial = step->is_serial,
                    .is_deferred = step->is_deferred,
                    .crew = step->crew,
                    .microbatch_rows = step->microbatch_rows,
                    .partials = step->partials};
  if (step->loop) table.trip_count = step->loop->trip_count;
  if (step->loop && step->loop->live) {
    table.live = step->loop->live;
    table.live_count = loop_runs(step->loop);
  }
  if (step->kind == STEP_ALL_REDUCE) {
    table.address = address_of(step->buffer, false);
    table.count = step->buffer->layout.size;
  }
  return table;
}

static const unsigned char *constant_bytes(Arena *arena, const Plan *plan) {
  unsigned char *bytes = NEW_ARRAY(arena, unsigned char, plan->constant_bytes + TFCC_SLACK_BYTES);
  for (int i = 0; i < plan->constants.count; i++) {
    const Buffer *buffer = plan->constants.items[i];
    double *rounded = NEW_ARRAY(arena, double, buffer->layout.size);
    for (int64_t k = 0; k < buffer->layout.size; k++)
      rounded[k] = number_rounded(buffer->type, buffer->node->numbers[k]);
    Array numbers = array_dense(rounded, NUMBER_F64, 1, &buffer->layout.size);
    INVARIANT(array_convert(&numbers, buffer->type, bytes + buffer->offset) == buffer->layout.size);
  }
  return bytes;
}

TfccTarget target_table(const Plan *plan, TfccPlan **plans) {
  const Module *module = plan->module;
  Arena *arena = module->graph->arena;
  TfccPlace *places = NEW_ARRAY(arena, TfccPlace, module->variables.count);
  for (int i = 0; i < module->variables.count; i++) {
    const Buffer *buffer = plan->variables[i];
    int64_t panel = buffer->layout.panel;
    int64_t columns = buffer->shape->rank ? buffer->shape->extents[buffer->shape->rank - 1] : 1;
    places[i] = (TfccPlace){buffer->offset, {panel ? panel : columns, panel}};
  }
  *plans = NEW_ARRAY(arena, TfccPlan, module->entries.count);
  for (int i = 0; i < module->entries.count; i++) {
    const EntryPlan *entry = &plan->entries[i];
    int outputs = module->entries.items[i].outputs.count;
    (*plans)[i] = (TfccPlan){.columns = addresses_of(arena, entry->columns, module->columns.count),
                             addresses_of(arena, entry->outputs, outputs),
                             module->columns.count,
                             outputs,
                             entry->work_bytes,
                             entry->row_bytes,
                             entry->scratch_bytes};
  }
  return (TfccTarget){plan->target->name,
                      plan->target->precision.id,
                      places,
                      *plans,
                      module->variables.count,
                      module->entries.count,
                      plan->variable_bytes,
                      constant_bytes(arena, plan),
                      plan->constant_bytes + TFCC_SLACK_BYTES,
                      .features = plan->target->features};
}

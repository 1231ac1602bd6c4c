#include "codegen/tables.h"

#include "runtime/program.h"

#include <inttypes.h>

// C has no empty arrays, so an empty one gets a zeroed item.
static void open_array(Text *text, const char *member, const char *type, int count) {
  text_add(text, " .%s = (const %s[]){%s", member, type, count ? "" : "{0}");
}

// ---- The model ----

static void add_tensor(Text *text, const char *name, const Node *node) {
  text_add(text, "\n  {{");
  text_add_c_string(text, name);
  text_add(text, ", %d, %d, {", type_storage(node->type), node->shape->rank);
  for (int axis = 0; axis < node->shape->rank; axis++)
    text_add(text, "%" PRId64 ", ", node->shape->extents[axis]);
  text_add(text, "%s}}, ", node->shape->rank ? "" : "0");
}

static void add_column(Text *text, const Column *column) {
  add_tensor(text, column->name, column->node);
  text_add(text, "%d, %" PRId64 ", %d, %d,", column->is_target, column->index_limit,
           column->is_probability, column->ranges.count);
  open_array(text, "ranges", "TfccIndexRange", column->ranges.count);
  for (int i = 0; i < column->ranges.count; i++) {
    const TfccIndexRange *range = &column->ranges.items[i];
    text_add(text, "{%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "},", range->first,
             range->count, range->low, range->end);
  }
  text_add(text, "}},");
}

static void add_entry(Text *text, const Entry *entry) {
  text_add(text, "\n {.name = \"%s\", .flags = %u, .output_count = %d,", entry->name, entry->flags,
           entry->outputs.count);
  open_array(text, "outputs", "TfccOutput", entry->outputs.count);
  for (int i = 0; i < entry->outputs.count; i++) {
    const Output *output = &entry->outputs.items[i];
    add_tensor(text, output->name, output->value);
    text_add(text, "%d, %d},", output->value->batched, output->scores);
  }
  text_add(text, "}},");
}

void tables_add_model(Tables *tables, const Module *module) {
  Text *text = &tables->members;
  text_add(text, " .column_count = %d,", module->columns.count);
  open_array(text, "columns", "TfccColumn", module->columns.count);
  for (int i = 0; i < module->columns.count; i++) add_column(text, &module->columns.items[i]);
  text_add(text, "},\n .variable_count = %d,", module->variables.count);
  open_array(text, "variables", "TfccVariable", module->variables.count);
  for (int i = 0; i < module->variables.count; i++) {
    add_tensor(text, module->variables.items[i].name, module->variables.items[i].node);
    text_add(text, "%d},", module->variables.items[i].role);
  }
  text_add(text, "},\n .entry_count = %d,", module->entries.count);
  open_array(text, "entries", "TfccEntry", module->entries.count);
  for (int i = 0; i < module->entries.count; i++) add_entry(text, &module->entries.items[i]);
  text_add(text, "},\n");
}

const char *tables_embed(Tables *tables, const void *bytes, size_t size) {
  const char *name = arena_format(tables->arena, "tfcc_bytes_%d", tables->generated->files.count);
  GeneratedFile file = {arena_format(tables->arena, "%s.bin", name), bytes, size};
  PUSH(tables->arena, tables->generated->files, file);
  text_add(
      &tables->definitions,
      "__asm__(\".pushsection .rodata\\n.balign 256\\n%s:\\n.incbin \\\"%s\\\"\\n.popsection\");\n"
      "extern const unsigned char %s[] __attribute__((visibility(\"hidden\")));\n",
      name, file.name, name);
  return name;
}

// ---- Plans ----

// A merge steps through the partial accumulators itself.
static void add_address(Text *text, const Buffer *buffer, bool in_microbatch) {
  if (!buffer) {
    text_add(text, "{0},");
    return;
  }
  int64_t stride = buffer->stride * type_bytes(buffer->node->type);
  text_add(text, "{%d, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d, %d},", buffer->space,
           buffer->offset, buffer->space == SPACE_ROWS ? stride : 0,
           buffer->partials && in_microbatch ? stride : 0, buffer->is_private,
           type_storage(buffer->node->type));
}

static void add_addresses(Text *text, const char *member, const Buffer *const *buffers, int count,
                          bool in_microbatch) {
  open_array(text, member, "TfccAddress", count);
  for (int i = 0; i < count; i++) add_address(text, buffers[i], in_microbatch);
  text_add(text, "},");
}

void tables_add_kernel(Text *text, const Step *step, const Buffer *const *arguments, int count) {
  const Group *group = step->group;
  text_add(text, ".name = ");
  text_add_c_string(text, group->name);
  text_add(text, ", .flops = %g, .flops_per_row = %g, .argument_count = %d,", group->flops,
           group->flops_per_row, count);
  add_addresses(text, "arguments", arguments, count, group->kind == GROUP_PARTIAL);
}

static void add_step(Text *text, const Step *step) {
  text_add(text, "\n  {.kind = %d, .inside = %d, ", step->kind, step->inside);
  if (step->replicated) text_add(text, ".replicated = true, ");
  switch (step->kind) {
  case STEP_KERNEL: break;
  case STEP_MICROBATCHES:
    text_add(text, ".microbatch_rows = %" PRId64 ", .partials = %" PRId64 ", ",
             step->microbatch_rows, step->partials);
    break;
  case STEP_LOOP: text_add(text, ".trip_count = %" PRId64 ", ", step->loop->trip_count); break;
  case STEP_ALL_REDUCE:
    text_add(text, ".count = %" PRId64 ", .address = ", step->buffer->layout.size);
    add_address(text, step->buffer, false);
    break;
  }
}

static void add_places(Text *text, const Plan *plan) {
  open_array(text, "places", "TfccPlace", plan->module->variables.count);
  for (int i = 0; i < plan->module->variables.count; i++) {
    const Buffer *buffer = plan->variables[i];
    const Shape *shape = buffer->node->shape;
    int64_t panel = buffer->layout.panel;
    int64_t columns = shape->rank ? shape->extents[shape->rank - 1] : 1;
    text_add(text, "{%" PRId64 ", {%" PRId64 ", %" PRId64 "}},", buffer->offset,
             panel ? panel : columns, panel);
  }
  text_add(text, "},\n .variable_bytes = %" PRId64 ",", plan->variable_bytes);
}

void tables_add_plan(Tables *tables, Text *text, const Plan *plan, StepWriter *write_step,
                     void *context) {
  const Module *module = plan->module;
  add_places(text, plan);
  text_add(text, " .constant_bytes = %" PRId64 ", .constants = %s,\n", plan->constant_bytes,
           tables_embed(tables, plan_constants(plan, TFCC_SLACK_BYTES),
                        (size_t)plan->constant_bytes + TFCC_SLACK_BYTES));
  open_array(text, "plans", "TfccPlan", module->entries.count);
  for (int e = 0; e < module->entries.count; e++) {
    const EntryPlan *entry = &plan->entries[e];
    text_add(text,
             "\n {.work_bytes = %" PRId64 ", .row_bytes = %" PRId64 ", .scratch_bytes = %" PRId64
             ", .step_count = %d, .invariant_steps = %d, .replicate_rows = %" PRId64 ",",
             entry->work_bytes, entry->row_bytes, entry->scratch_bytes, entry->steps.count,
             entry->invariant_steps, entry->replicate_rows);
    add_addresses(text, "columns", (const Buffer *const *)entry->columns, module->columns.count,
                  false);
    add_addresses(text, "outputs", (const Buffer *const *)entry->outputs,
                  module->entries.items[e].outputs.count, false);
    open_array(text, "steps", "TfccStep", entry->steps.count);
    for (int i = 0; i < entry->steps.count; i++) {
      add_step(text, &entry->steps.items[i]);
      write_step(text, e, i, context);
      text_add(text, "},");
    }
    text_add(text, "}},");
  }
  text_add(text, "},");
}

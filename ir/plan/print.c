// `--emit fused`: each entry's steps, and what each kernel reads, computes and writes.
#include "ir/plan/plan.h"

#include <inttypes.h>

static void print_accesses(FILE *out, Arena *arena, int indent, const char *verb,
                           const AccessList *accesses) {
  static const char *const spaces[] = {"variables", "constants", "work", "rows", "scratch"};
  for (int i = 0; i < accesses->count; i++) {
    const Access *access = &accesses->items[i];
    const Buffer *buffer = access->buffer;
    fprintf(out, "%*s%s %%%d %s: %s%s at %s+%" PRId64, indent, "", verb, access->value->id,
            op_name(access->value->op), number_name(buffer->type), shape_text(arena, buffer->shape),
            spaces[buffer->space], buffer->offset);
    if (buffer->layout.panel) fprintf(out, ", in panels of %" PRId64, buffer->layout.panel);
    if (buffer->layout.packing.kind)
      fputs(buffer_pairs_rows(buffer) ? ", in pairs of rows" : ", in pairs", out);
    if (buffer->partials) fprintf(out, ", in %" PRId64 " partial accumulators", buffer->partials);
    fprintf(out, "%s%s\n", access->stacked ? ", stacked" : "", access->totalled ? ", summed" : "");
  }
}

static void print_kernel(FILE *out, Arena *arena, int indent, const Step *step) {
  const Group *group = step->group;
  if (step->joined) fprintf(out, "in %" PRId64 " tiles of rows, ", step->row_tiles);
  static const char *const kinds[] = {"", "partial ", "merge of ", "sorting "};
  fprintf(out, "%s %s: %s%s over %s%s, %.3g flops%s\n",
          step->row_tiles && !step->joined ? "  then" : "kernel", group->name, kinds[group->kind],
          group->root ? op_name(group->root->op) : "map", group->batched ? "rows x " : "",
          shape_text(arena, group->shape),
          group->flops_per_row > 0 ? group->flops_per_row : group->flops,
          group->flops_per_row > 0 ? " a row" : "");
  print_accesses(out, arena, indent + 4, "read ", &group->reads);
  print_accesses(out, arena, indent + 4, "write", &group->writes);
}

static void print_fetches(FILE *out, int indent, const FetchList *fetches) {
  for (int i = 0; i < fetches->count; i++) {
    const Fetch *fetch = &fetches->items[i];
    fprintf(out, "%*sfetch %%%d: bytes %" PRId64 " to %" PRId64 "%s\n", indent, "",
            fetch->buffer->node->id, fetch->first, fetch->end,
            fetch->is_next ? " of the next micro-batch" : "");
  }
}

static void print_steps(FILE *out, Arena *arena, int indent, const Step *steps, int count) {
  for (const Step *step = steps; step < steps + count; step += 1 + step->inside) {
    fprintf(out, "%*s%s", indent, "", step->replicated ? "on every thread, " : "");
    switch (step->kind) {
    case STEP_KERNEL:
      print_kernel(out, arena, indent, step);
      print_fetches(out, indent + 4, &step->fetches);
      break;
    case STEP_MICROBATCHES:
      if (step->loop) fprintf(out, "%" PRId64 " tiles of ", step->loop->trip_count);
      fprintf(out, "micro-batches of %" PRId64 " rows, %" PRId64 " partial accumulators\n",
              step->microbatch_rows, step->partials);
      break;
    case STEP_LOOP:
      fprintf(out, "loop of %" PRId64 " iterations", step->loop->trip_count);
      if (loop_live_share(step->loop) < 1)
        fprintf(out, ", %.0f%% of them masked", 100 - 100 * loop_live_share(step->loop));
      fputc('\n', out);
      break;
    case STEP_ALL_REDUCE: fprintf(out, "all-reduce %%%d\n", step->buffer->node->id); break;
    }
    print_steps(out, arena, indent + 2, step + 1, step->inside);
  }
}

void print_plan(FILE *out, const Plan *plan) {
  fprintf(out, "variables: %" PRId64 " bytes\n", plan->variable_bytes);
  for (int i = 0; i < plan->module->entries.count; i++) {
    const EntryPlan *entry = &plan->entries[i];
    if (!entry->steps.count) continue;
    fprintf(out,
            "\nentry %s: %" PRId64 " bytes of work, %" PRId64 " a row, %" PRId64
            " a thread; %d loop-invariant steps\n",
            plan->module->entries.items[i].name, entry->work_bytes, entry->row_bytes,
            entry->scratch_bytes, entry->invariant_steps);
    print_steps(out, plan->module->graph->arena, 2, entry->steps.items, entry->steps.count);
  }
}

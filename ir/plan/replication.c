// Replication. Moving a cache line from the core that wrote it to another is slow, above all
// between dies. So a short step whose results all threads need is run by each of them in full, into
// memory of its own. That changes no bit, and the runtime turns it off for large batches.
#include "ir/plan/planner.h"

enum {
  LONGEST_STEP_CYCLES = 20000,
  SHARED_STEP_CYCLES = 4000, // a longer kernel has several tasks
};
static const double MOST_REPLICATED_SHARE = 0.08; // of the whole entry's work

static double step_cycles(const Step *step, double rows) {
  double cycles = 0;
  for (const Step *inner = step + 1; inner <= step + step->inside; inner += 1 + inner->inside)
    cycles += step_cycles(inner, rows);
  if (step->loop) return cycles * (double)step->loop->trip_count;
  if (step->kind != STEP_KERNEL) return cycles;
  const Node *core = step->group->core;
  return (step->group->flops + step->group->flops_per_row * rows) /
         (core && core->op == OP_CONTRACT ? 24 : 8);
}

// What the steps that follow do with a buffer.
typedef struct {
  int writers;
  bool read_by_all;
} Use;

static Use *use_of(Table *uses, const Buffer *buffer) {
  void **use = table_place(uses, &buffer->id, sizeof buffer->id);
  if (!*use) *use = NEW(uses->arena, Use);
  return *use;
}

static bool is_worth_replicating(const Step *step, Table *uses) {
  if (step->loop || (step->kind == STEP_MICROBATCHES && step->partials)) return false;
  bool read_by_all = false;
  for (const Step *inner = step; inner <= step + step->inside; inner++) {
    for (int i = 0; inner->group && i < inner->group->writes.count; i++) {
      const Buffer *buffer = inner->group->writes.items[i].buffer;
      if (buffer->is_replaced || buffer->is_public || use_of(uses, buffer)->writers > 1)
        return false;
      read_by_all |= use_of(uses, buffer)->read_by_all;
    }
  }
  return read_by_all;
}

static void note_step(const Step *step, Table *uses, bool by_all) {
  for (const Step *inner = step; inner <= step + step->inside; inner++) {
    for (int i = 0; inner->group && i < inner->group->reads.count; i++)
      use_of(uses, inner->group->reads.items[i].buffer)->read_by_all |= by_all;
    for (int i = 0; inner->group && i < inner->group->writes.count; i++)
      inner->group->writes.items[i].buffer->is_private =
          step->replicated && inner->group->writes.items[i].buffer->space != SPACE_SCRATCH;
  }
}

// Each thread then gathers the batch for itself, from data that nobody writes.
static void replicate_columns(const Planner *planner) {
  const Module *module = planner->plan->module;
  Buffer **columns = planner->result->columns;
  int64_t bytes = 0;
  for (int i = 0; i < module->columns.count; i++)
    if (columns[i]) bytes += buffer_row_bytes(columns[i]) * module->usual_rows;
  for (int i = 0; i < module->columns.count; i++)
    if (columns[i]) columns[i]->is_private = bytes <= planner->target->caches.l2 / 8;
}

void choose_replicated(Planner *planner) {
  EntryPlan *plan = planner->result;
  int64_t rows = planner->plan->module->usual_rows;
  if (!planner->target->uses[USE_REPLICATION] || planner->target->across_ranks ||
      (double)plan->work_bytes + (double)plan->row_bytes * (double)rows >
          (double)planner->target->caches.l3 / 4)
    return;
  Table uses = {.arena = planner->arena};
  LIST(Step *) outermost = {0};
  double budget = 0;
  for (int i = plan->invariant_steps; i < plan->steps.count; i += 1 + plan->steps.items[i].inside) {
    PUSH(planner->arena, outermost, &plan->steps.items[i]);
    budget += MOST_REPLICATED_SHARE * step_cycles(&plan->steps.items[i], (double)rows);
  }
  for (int i = 0; i < plan->steps.count; i++) {
    const Group *group = plan->steps.items[i].group;
    for (int k = 0; group && k < group->writes.count; k++)
      use_of(&uses, group->writes.items[k].buffer)->writers++;
  }

  for (int i = outermost.count - 1; i >= 0; i--) {
    Step *step = outermost.items[i];
    double cycles = step_cycles(step, (double)rows);
    step->replicated =
        cycles <= LONGEST_STEP_CYCLES && cycles <= budget && is_worth_replicating(step, &uses);
    if (step->replicated) budget -= cycles;
    if (step->replicated) plan->replicate_rows = 2 * rows;
    note_step(step, &uses,
              step->replicated || step->kind == STEP_MICROBATCHES || cycles > SHARED_STEP_CYCLES);
  }
  if (plan->replicate_rows) replicate_columns(planner);
}

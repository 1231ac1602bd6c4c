// `--emit schedule`
#include "codegen/schedule/choosing.h"
#include "ir/support/text.h"

#include <inttypes.h>

static void add_fact(Text *text, const char *name, int64_t value, int64_t usual) {
  if (value != usual) text_add(text, ", %s %" PRId64, name, value);
}

static void add_cpu(Text *text, const Schedule *schedule) {
  text_add(text, "loops");
  for (int level = 0; level < schedule->kernel->axes.count; level++) {
    bool is_output = level < schedule->outputs;
    int axis = is_output ? schedule->nest[level] : level;
    text_add(text, " %s[%" PRId64,
             is_output ? (const char *[]){"M", "N", "K", ""}[schedule->roles[axis]] : "K",
             axis_at(schedule, axis)->usual);
    if (is_output) add_fact(text, "tile", schedule->cuts[axis].runs[0].elements, 1);
    text_add(text, axis == schedule->vector_axis ? ", vectors]" : "]");
  }
  add_fact(text, "K-block", schedule->k_block, 0);
  add_fact(text, "M-block", schedule->m_block, 0);
  add_fact(text, "packed block", schedule->packs, 0);
  add_fact(text, "tasks", schedule->tasks, 0);
  add_fact(text, "rows for each task", schedule->rows_per_task, 0);
  add_fact(text, "matrix unit of depth", schedule->matrix.depth, 0);
  if (kernel_takes_pairs(schedule->kernel)) text_add(text, ", dot products of pairs");
  if (schedule->transposes) text_add(text, ", transposes in registers");
  if (schedule->sparse) text_add(text, ", skips zeros");
}

const char *schedule_text(const Schedule *schedule) {
  if (schedule->kind == SCHEDULE_LIBRARY) return "a call of BLAS";
  if (schedule->target->is_gpu) return gpu_schedule_text(schedule);
  Text text = {.arena = schedule->kernel->pool->arena};
  if (schedule->kind == SCHEDULE_SORTING)
    return arena_format(text.arena, "a counting sort, tasks %" PRId64, schedule->tasks);
  add_cpu(&text, schedule);
  return text_string(&text);
}

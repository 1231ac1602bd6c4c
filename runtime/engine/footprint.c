#include "runtime/engine/footprint.h"

#include "runtime/device/cpu/division.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/support/console.h"
#include "runtime/support/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

// A suggested batch leaves room for stacks, mapped files and the rounding of large allocations.
static const double SUGGESTED_SHARE = 0.8, SPARE_BYTES = 32 << 20;

Footprint footprint_on_cpu(const TfccProgram *program, const TfccTarget *target, int entry,
                           int64_t rows, int threads) {
  Footprint most = {0};
  for (int i = 0; i < program->entry_count; i++) {
    // Training also evaluates and predicts, but other stages and models have their own batches.
    bool comes_along = entry_has(program, entry, ENTRY_ADVANCES_STEP) &&
                       !entry_has(program, i, ENTRY_ADVANCES_STEP) &&
                       !strchr(program->entries[i].name, ':');
    if (i != entry && entry_has(program, i, ENTRY_TAKES_ROWS) && !comes_along) continue;
    const TfccPlan *plan = &target->plans[i];
    ScratchNeed scratch = division_scratch(plan, rows, threads);
    most.fixed = fmax(most.fixed, (double)plan->work_bytes + (double)scratch.bytes * scratch.count);
    most.per_row = fmax(most.per_row, (double)plan->row_bytes);
  }
  most.fixed += (double)target->variable_bytes;
  return most;
}

void blame_largest_state(const TfccProgram *program, Error *error) {
  for (int i = 0; i < program->variable_count; i++) {
    const TfccTensor *tensor = &program->variables[i].tensor;
    if (program->variables[i].role == ROLE_OPTIMIZER &&
        tensor_bytes(tensor) > variables_bytes(program, ALL_VARIABLES) / 2)
      error_add(error, "\nThe state %s alone takes %s, so another optimizer would need less.",
                tensor->name, figure_of_bytes((double)tensor_bytes(tensor)).text);
  }
}

// In bytes: what the process may have, and how much of that it has now, beside `counted`.
typedef struct {
  double allowed, used;
} Budget;

static Budget find_budget(const Ranks *ranks, double counted) {
  char line[128] = "", *field = line;
  FILE *file = fopen("/proc/self/statm", "re");
  if (file && !fgets(line, sizeof line, file)) *line = '\0';
  if (file) fclose(file);
  double page = (double)sysconf(_SC_PAGESIZE);
  double mapped = strtod(field, &field) * page, resident = strtod(field, &field) * page;
  // The system can take back the pages of files, but a limit on the address space counts them.
  Budget budget = {(double)memory_allowed(), resident - strtod(field, NULL) * page};
  struct rlimit addresses, data;
  getrlimit(RLIMIT_AS, &addresses);
  getrlimit(RLIMIT_DATA, &data);
  if (budget.allowed == (double)addresses.rlim_cur)
    budget.used = mapped - counted;
  else if (budget.allowed != (double)data.rlim_cur)
    budget.allowed /= ranks->local_count; // a node's memory, or a job's, is for all its ranks
  return budget;
}

double footprint_room(const Ranks *ranks) {
  Budget budget = find_budget(ranks, 0);
  return (budget.allowed - budget.used - SPARE_BYTES) * SUGGESTED_SHARE;
}

static double whole_capacities(double rows, double (*round_to)(double)) {
  return round_to(rows / TFCC_CAPACITY_MULTIPLE) * TFCC_CAPACITY_MULTIPLE;
}

bool footprint_check(const Engine *engine, int entry, int64_t batch_size, int64_t rows,
                     double extra, Error *error) {
  const TfccProgram *program = engine->program;
  Footprint footprint = {0}; // a GPU took its own memory when it was opened
  const TfccTarget *cpu =
      strcmp(engine->device->kind, "cpu") == 0 ? processor_choose_target(program, error) : NULL;
  if (rows < batch_size) batch_size = rows;
  if (cpu) footprint = footprint_on_cpu(program, cpu, entry, batch_size, engine->device->threads);
  footprint.fixed += extra;
  int sharers = entry_has(program, entry, ENTRY_IS_COLLECTIVE) ? engine->ranks->count : 1;
  double for_rows = footprint.per_row * whole_capacities((double)batch_size / sharers, ceil);
  if (footprint.fixed + for_rows < 1 << 20) return true; // not worth asking the system

  Budget budget = find_budget(engine->ranks, cpu ? (double)cpu->variable_bytes : 0);
  double fixed = footprint.fixed + budget.used, allowed = budget.allowed;
  if (fixed + for_rows <= allowed) return true;
  double least = fixed + footprint.per_row * TFCC_CAPACITY_MULTIPLE;
  error_set(error, "out of memory: the model needs %s, but the job has %s",
            figure_of_bytes(fixed + for_rows).text, figure_of_bytes(allowed).text);
  if (least > allowed) {
    error_add(error, "; no batch size fits, since the smallest needs %s: ask for more memory",
              figure_of_bytes(least).text);
    blame_largest_state(program, error);
    return false;
  }
  double room = (allowed - fixed - SPARE_BYTES) * SUGGESTED_SHARE;
  double fitting = fmax(whole_capacities(room / footprint.per_row, floor), TFCC_CAPACITY_MULTIPLE);
  return FAIL(error, "%s; ask for more, or lower --batch-size %" PRId64 " to --batch-size %.0f",
              error->message, batch_size, fitting * sharers);
}

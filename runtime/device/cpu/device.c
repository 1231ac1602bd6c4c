// The CPU as a device: it owns the memory and the threads, and cuts passes into batches.
#include "runtime/device/device.h"

#include "runtime/device/cpu/batch.h"
#include "runtime/device/cpu/blas.h"
#include "runtime/device/cpu/gather.h"
#include "runtime/device/cpu/pace.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/device/cpu/region.h"
#include "runtime/device/layout.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/clock.h"
#include "runtime/support/cores.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NO_ENTRY = -1, LARGE_VARIABLE = 1 << 20 };

// What is known of one entry's speed, at one batch size.
typedef struct {
  int64_t rows;
  Pace pace;
} Speed;

typedef struct {
  Device device;
  char description[PROCESSOR_NAME_SIZE + 64];
  const TfccTarget *target;
  int most_threads;
  int step_threads; // of the last batch
  bool exact;       // always use them all
  Region variables;
  Region working;      // the work space, then the rows, then the scratches
  int invariant_entry; // whose loop-invariant steps still hold
  TfccSetting *settings;
  Speed *speeds;         // by entry
  AllReducer **reducers; // by entry, once it has been shared among ranks
  KernelTime *times;
  Batch batch;
} Cpu;

static size_t padded(int64_t bytes) {
  return ((size_t)bytes + 255) / 256 * 256 + TFCC_SLACK_BYTES;
}

// To a variable or from it.
typedef struct {
  Cpu *cpu;
  int index, parts;
  const void *from;
  void *to;
} VariableCopy;

static void copy_part(void *context, int member) {
  const VariableCopy *copy = context;
  const TfccTensor *tensor = &copy->cpu->batch.program->variables[copy->index].tensor;
  TfccPlace place = copy->cpu->target->places[copy->index];
  char *stored = copy->cpu->variables.start + place.offset;
  LayoutPart part = {member, copy->parts};
  if (copy->from)
    layout_store(tensor, place.layout, copy->from, stored, part);
  else
    layout_load(tensor, place.layout, stored, copy->to, part);
}

// A checkpoint's copy holds up all threads of the last step, so they share a large one.
static void copy_variable(VariableCopy copy) {
  Batch *batch = &copy.cpu->batch;
  if (copy.cpu->step_threads > 1 &&
      tensor_bytes(&batch->program->variables[copy.index].tensor) >= LARGE_VARIABLE) {
    team_recover_from_fork(batch->team);
    copy.parts = team_resize(batch->team, copy.cpu->step_threads);
    team_run(batch->team, copy_part, &copy);
  } else {
    copy_part(&copy, 0);
  }
}

static bool write_variable(Device *device, int index, const void *values, Error *error) {
  (void)error;
  Cpu *cpu = (Cpu *)device;
  copy_variable((VariableCopy){cpu, index, 1, .from = values});
  cpu->invariant_entry = NO_ENTRY;
  return true;
}

static bool read_variable(Device *device, int index, void *values, Error *error) {
  (void)error;
  copy_variable((VariableCopy){(Cpu *)device, index, 1, .to = values});
  return true;
}

static bool lay_out_spaces(Cpu *cpu, int64_t rows, Error *error) {
  Batch *batch = &cpu->batch;
  const TfccPlan *plan = batch->plan;
  batch->capacity = round_up(rows, TFCC_CAPACITY_MULTIPLE);
  ScratchNeed scratches = division_scratch(plan, rows, cpu->most_threads);
  double need = (double)plan->work_bytes + (double)plan->row_bytes * (double)batch->capacity +
                (double)scratches.bytes * scratches.count;
  if (need < 0x1p60) {
    size_t work = padded(plan->work_bytes), row_bytes = padded(plan->row_bytes * batch->capacity);
    size_t scratch = padded(scratches.bytes);
    batch->partial_totals = (int64_t)scratch;
    scratch += (size_t)batch_partial_total_bytes(plan, rows);
    bool replicates = scratches.replicates;
    batch->private_work = replicates ? (int64_t)scratch : 0;
    batch->private_rows = replicates ? (int64_t)(scratch + work) : 0;
    if (replicates) scratch += work + row_bytes;
    size_t size = work + row_bytes + scratch * (size_t)scratches.count;
    if (size > cpu->working.size) cpu->invariant_entry = NO_ENTRY;
    if (region_reserve(&cpu->working, size)) {
      batch->spaces[SPACE_WORK] = cpu->working.start;
      batch->spaces[SPACE_ROWS] = cpu->working.start + work;
      batch->spaces[SPACE_SCRATCH] = cpu->working.start + work + row_bytes;
      batch->scratch_stride = (int64_t)scratch;
      return true;
    }
  }
  if (rows <= TFCC_CAPACITY_MULTIPLE)
    return FAIL(error, "out of memory: running the model needs %.0f MB", need / 1e6);
  return FAIL(error,
              "out of memory: a batch of %" PRId64 " rows needs %.0f MB" REMEDY
              "try a smaller --batch-size",
              rows, need / 1e6);
}

// Measurements hold for batches of about the same size.
static Pace *pace_for(Cpu *cpu, int entry, int64_t rows) {
  Speed *speed = &cpu->speeds[entry];
  if (!speed->pace.threads || rows > 2 * speed->rows || 2 * rows < speed->rows) {
    int most = cpu->most_threads;
    int threads = cpu->exact ? most : division_guess_threads(cpu->batch.plan, rows, most);
    if (!cpu->exact && threads > 1) // siblings only if they prove to help
      threads = (int)smaller(threads, team_physical_cores(cpu->batch.team));
    *speed = (Speed){rows, pace_start(threads, most)};
  }
  return &speed->pace;
}

static void run_paced(Cpu *cpu, Pace *pace, bool measure) {
  Batch *batch = &cpu->batch;
  batch->threads = team_resize(batch->team, pace->threads);
  if (batch->rows) cpu->step_threads = batch->threads;
  if (batch->threads < pace->threads) *pace = pace_start(batch->threads, batch->threads);
  if (!measure || cpu->exact || pace->most == 1 || batch->times) {
    batch_run(batch);
    return;
  }
  team_take_waiting(batch->team);
  double start = seconds_now();
  batch_run(batch);
  pace_record(pace, (Timing){.seconds = seconds_now() - start,
                             .waiting = team_take_waiting(batch->team),
                             .rows = fmax(1, (double)batch->rows)});
}

static void copy_outputs(const Batch *batch, const Pass *pass) {
  const TfccEntry *entry = &batch->program->entries[pass->entry];
  for (int i = 0; pass->outputs && i < entry->output_count; i++) {
    char *to = pass->outputs[i];
    if (!to) continue;
    const char *from = batch_address(batch, batch->plan->outputs[i]);
    int64_t bytes = tensor_bytes(&entry->outputs[i].tensor);
    if (entry->outputs[i].batched)
      memcpy(to + (batch->first - pass->first) * bytes, from, (size_t)(batch->rows * bytes));
    else
      memcpy(to, from, (size_t)bytes);
  }
}

static int64_t rows_from(const Pass *pass, int64_t first) {
  if (!pass->rows || first >= pass->end) return 0;
  return pass->end - first < pass->batch_size ? pass->end - first : pass->batch_size;
}

static void run_batches(Cpu *cpu, const Pass *pass, const Ranks *ranks) {
  Batch *batch = &cpu->batch;
  int64_t usual_rows = rows_from(pass, pass->first);
  Pace *pace = pace_for(cpu, pass->entry, ranks_share(ranks, usual_rows).count);
  int64_t first = pass->first;
  do {
    int64_t rows = rows_from(pass, first);
    RankShare mine = ranks_share(ranks, rows);
    RankShare next = ranks_share(ranks, pass->order ? rows_from(pass, first + rows) : 0);
    batch->first = first + mine.first;
    batch->rows = mine.count;
    batch->first_row =
        entry_has(batch->program, pass->entry, ENTRY_ADVANCES_STEP) ? mine.first : batch->first;
    batch->next_first = first + rows + next.first;
    batch->next_rows = next.count;
    batch->first_step = cpu->invariant_entry == pass->entry ? batch->plan->invariant_steps : 0;
    cpu->settings[SETTING_BATCH_ROWS].i32 = (int32_t)rows;
    run_paced(cpu, pace, rows == usual_rows);
    cpu->invariant_entry = pass->entry;
    copy_outputs(batch, pass);
    if (entry_has(batch->program, pass->entry, ENTRY_ADVANCES_STEP))
      cpu->settings[SETTING_STEP].i32++;
    first += rows;
  } while (rows_from(pass, first));
}

static size_t settings_size(const TfccProgram *program) {
  return (size_t)(SETTING_FIRST_OPTION + program->option_count) * sizeof(TfccSetting);
}

static bool run(Device *device, const Pass *pass, Error *error) {
  Cpu *cpu = (Cpu *)device;
  Batch *batch = &cpu->batch;
  int64_t rows = rows_from(pass, pass->first);
  if (pass->rows && !rows) return true;
  team_recover_from_fork(batch->team);
  batch->plan = &cpu->target->plans[pass->entry];
  batch->data = pass->rows;
  batch->order = pass->order;
  batch->has_few_zeros = gather_finds_few_zeros(batch, pass->first, rows);
  const Ranks *ranks = ranks_sharing(device->ranks, &batch->program->entries[pass->entry], rows);
  if (ranks && !cpu->reducers[pass->entry])
    cpu->reducers[pass->entry] = all_reducer_create(ranks, batch->plan);
  batch->reducer = ranks ? cpu->reducers[pass->entry] : NULL;
  if (!lay_out_spaces(cpu, ranks ? (rows + ranks->count - 1) / ranks->count : rows, error))
    return false;
  memcpy(cpu->settings, pass->settings, settings_size(batch->program));

  FloatMode mode = processor_enter_kernel_mode();
  run_batches(cpu, pass, ranks);
  processor_restore_mode(mode);
  return true;
}

// A kernel takes as long as its busiest thread. Those that never ran are left out.
static int merge_times(KernelTime *times, int steps, int members) {
  int count = 0;
  for (int step = 0; step < steps; step++) {
    KernelTime merged = {0};
    for (int member = 0; member < members; member++) {
      KernelTime time = times[(int64_t)member * steps + step];
      if (time.name) merged.name = time.name;
      merged.seconds = fmax(merged.seconds, time.seconds);
      merged.flops += time.flops;
      merged.rows += time.rows;
      if (time.sizes) merged.sizes = time.sizes;
    }
    if (merged.name) times[count++] = merged;
  }
  return count;
}

static bool profile(Device *device, const Pass *pass, const KernelTime **times, int *count,
                    Error *error) {
  Cpu *cpu = (Cpu *)device;
  int steps = cpu->target->plans[pass->entry].step_count;
  free(cpu->times);
  cpu->times = calloc((size_t)steps * (size_t)cpu->most_threads + 1, sizeof *cpu->times);
  if (!cpu->times) return FAIL(error, "out of memory");
  cpu->batch.times = cpu->times;
  team_take_barriers(cpu->batch.team);
  bool done = run(device, pass, error);
  device->barriers = team_take_barriers(cpu->batch.team);
  cpu->batch.times = NULL;
  *times = cpu->times;
  *count = merge_times(cpu->times, steps, cpu->most_threads);
  return done;
}

static void close_cpu(Device *device) {
  Cpu *cpu = (Cpu *)device;
  team_destroy(cpu->batch.team);
  region_release(&cpu->variables);
  region_release(&cpu->working);
  free(cpu->batch.arguments);
  free(cpu->batch.tickets);
  free(cpu->batch.division.steps);
  free(cpu->settings);
  free(cpu->speeds);
  for (int entry = 0; cpu->reducers && entry < cpu->batch.program->entry_count; entry++)
    all_reducer_destroy(cpu->reducers[entry]);
  free(cpu->reducers);
  free(cpu->times);
  free(cpu);
}

// Everything that a step needs but the working spaces, which depend on the batch size.
static bool allocate(Cpu *cpu, int cores) {
  Batch *batch = &cpu->batch;
  const TfccProgram *program = batch->program;
  int most_steps = 0, most_arguments = 0;
  for (int entry = 0; entry < program->entry_count; entry++) {
    const TfccPlan *plan = &cpu->target->plans[entry];
    if (plan->step_count > most_steps) most_steps = plan->step_count;
    for (int i = 0; i < plan->step_count; i++)
      if (plan->steps[i].kernel.argument_count > most_arguments)
        most_arguments = plan->steps[i].kernel.argument_count;
  }
  batch->argument_stride = most_arguments + 16; // one for a fetch, and no cache line in common
  batch->arguments = calloc((size_t)(batch->argument_stride * cpu->most_threads), sizeof(void *));
  batch->tickets = calloc((size_t)most_steps + 1, sizeof *batch->tickets);
  batch->division.steps = calloc((size_t)most_steps + 1, sizeof *batch->division.steps);
  batch->team = team_create(cpu->most_threads, cores);
  batch->settings = cpu->settings = malloc(settings_size(program));
  cpu->speeds = calloc((size_t)program->entry_count + 1, sizeof *cpu->speeds);
  cpu->reducers = calloc((size_t)program->entry_count + 1, sizeof *cpu->reducers);
  return batch->arguments && cpu->reducers && batch->tickets && batch->division.steps &&
         batch->team && cpu->settings && cpu->speeds &&
         region_reserve(&cpu->variables, padded(cpu->target->variable_bytes));
}

static void describe(Cpu *cpu) {
  char name[PROCESSOR_NAME_SIZE];
  processor_name(name);
  int threads = cpu->device.threads;
  snprintf(cpu->description, sizeof cpu->description, "%s, %s, %d thread%s", name,
           cpu->target->name, threads, threads == 1 ? "" : "s");
  cpu->device.description = cpu->description;
}

Device *cpu_device_open(const TfccProgram *program, int threads, Error *error) {
  const TfccTarget *target = processor_choose_target(program, error);
  if (!target || !blas_open_for(target, program->entry_count, error)) return NULL;
  Cpu *cpu = malloc(sizeof *cpu);
  if (!cpu) {
    error_set(error, "out of memory");
    return NULL;
  }
  const char *exact = getenv("TFCC_EXACT_THREADS");
  // A library's one thread need not ask the system anything.
  int cores = threads == 1 ? 1 : cores_available();
  if (!threads) threads = cores_granted();
  *cpu = (Cpu){.device = {.kind = "cpu",
                          .threads = threads,
                          .write_variable = write_variable,
                          .read_variable = read_variable,
                          .run = run,
                          .profile = profile,
                          .close = close_cpu},
               .target = target,
               .exact = exact && strcmp(exact, "1") == 0,
               .invariant_entry = NO_ENTRY,
               .batch = {.program = program}};
  cpu->most_threads = cpu->exact || threads < cores ? threads : cores;
  if (!allocate(cpu, cores)) {
    error_set(error, "out of memory: the model's weights and state need %.0f MB",
              (double)target->variable_bytes / 1e6);
    close_cpu(&cpu->device);
    return NULL;
  }
  cpu->batch.spaces[SPACE_VARIABLES] = cpu->variables.start;
  cpu->batch.spaces[SPACE_CONSTANTS] = (char *)target->constants;
  describe(cpu);
  return &cpu->device;
}

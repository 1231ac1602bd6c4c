#include "tests/backend/simulator/simulator.h"

#include "ir/support/invariant.h"
#include "tests/backend/simulator/evaluate.h"

#include <string.h>

typedef struct {
  Device device;
  Arena *arena;
  const Plan *plan;
  const Kernel ***kernels; // by entry and step
  Memory *spaces[SPACE_SCRATCH + 1];
  int64_t capacity;
  Clock clock;
} Simulator;

// The rows that steps work on.
typedef struct {
  int entry;
  TfccCall call;
  int64_t first, partial; // of a micro-batch
  int depth;
  int64_t ordinal; // of the iteration, among those of all enclosing loops
} Place;

static Span span_of(const Simulator *simulator, const Buffer *buffer, int64_t first,
                    int64_t copies) {
  int64_t offset = buffer->offset * (buffer->space == SPACE_ROWS ? simulator->capacity : 1);
  Span span = {buffer, simulator->spaces[buffer->space] + offset, buffer->stride ? copies : 1};
  if (buffer->space != SPACE_SCRATCH) span.memory = span_element(&span, first * buffer->stride);
  return span;
}

// ---- Tensors in logical order ----

static Memory *logical_element(const Span *span, int64_t element) {
  const Layout *layout = &span->buffer->layout;
  const Shape *shape = span->buffer->shape;
  int64_t position = 0;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    int64_t index = element % shape->extents[axis];
    element /= shape->extents[axis];
    if (layout->panel && axis == shape->rank - 1)
      position += index / layout->panel * layout->panel_stride + index % layout->panel;
    else
      position += index * layout->stride[axis];
  }
  return span_element(span, position + element * span->buffer->stride);
}

static int64_t row_elements(const Buffer *buffer) {
  return shape_size(buffer->shape);
}

static void copy_in(Span span, const void *values, int64_t first_row) {
  NumberType type = span.buffer->type;
  int64_t elements = row_elements(span.buffer);
  for (int64_t i = 0, from = first_row * elements; i < span.copies * elements; i++, from++) {
    double value = type == NUMBER_F32   ? (double)((const float *)values)[from]
                   : type == NUMBER_I32 ? (double)((const int32_t *)values)[from]
                                        : (double)((const uint8_t *)values)[from];
    *logical_element(&span, i) = (Memory){.value = value, .owner = span.buffer};
  }
}

static void copy_out(Span span, void *values, int64_t first_row) {
  int64_t elements = row_elements(span.buffer);
  for (int64_t i = 0, to = first_row * elements; i < span.copies * elements; i++, to++) {
    const Memory *memory = logical_element(&span, i);
    INVARIANT(memory->owner == span.buffer);
    if (span.buffer->type == NUMBER_F32)
      ((float *)values)[to] = (float)memory->value;
    else
      ((int32_t *)values)[to] = (int32_t)memory->value;
  }
}

static bool write_variable(Device *device, int index, const void *values, Error *error) {
  (void)error;
  const Simulator *simulator = (Simulator *)device;
  copy_in(span_of(simulator, simulator->plan->variables[index], 0, 1), values, 0);
  return true;
}

static bool read_variable(Device *device, int index, void *values, Error *error) {
  (void)error;
  const Simulator *simulator = (Simulator *)device;
  copy_out(span_of(simulator, simulator->plan->variables[index], 0, 1), values, 0);
  return true;
}

// ---- Steps ----

static void run_kernel(Simulator *simulator, const Place *place, int index) {
  const Kernel *kernel = simulator->kernels[place->entry][index];
  const Step *step = &simulator->plan->entries[place->entry].steps.items[index];
  Span *spans = NEW_ARRAY(simulator->arena, Span, kernel->arguments.count);
  for (int i = 0; i < kernel->arguments.count; i++) {
    const Buffer *buffer = kernel->arguments.items[i].buffer;
    spans[i] = !buffer->partials ? span_of(simulator, buffer, place->first, place->call.rows)
               : step->group->kind == GROUP_PARTIAL
                   ? span_of(simulator, buffer, place->partial, 1)
                   : span_of(simulator, buffer, 0, buffer->partials);
  }
  evaluate_kernel(kernel, &place->call, spans, &simulator->clock);
}

static void run_steps(Simulator *simulator, const Place *place, int first, int end);

static void run_iteration(Simulator *simulator, Place place, int index, int64_t iteration) {
  const Step *step = &simulator->plan->entries[place.entry].steps.items[index];
  if (step->loop) {
    place.ordinal = place.ordinal * step->loop->trip_count + iteration;
    place.call.iteration[place.depth++] = iteration;
  }
  run_steps(simulator, &place, index + 1, index + 1 + step->inside);
}

// Partial accumulators may run in any order, so here the last goes first.
static void run_microbatches(Simulator *simulator, const Place *batch, int index) {
  const EntryPlan *plan = &simulator->plan->entries[batch->entry];
  const Step *step = &plan->steps.items[index];
  int64_t tiles = step->loop ? step->loop->trip_count : 1, rows = step->microbatch_rows;
  int64_t microbatches = (batch->call.rows + rows - 1) / rows * tiles;
  int64_t partials =
      step->partials && step->partials < microbatches ? step->partials : microbatches;
  for (int64_t partial = partials - 1; partial >= 0; partial--) {
    for (int64_t microbatch = partial * microbatches / partials;
         microbatch < (partial + 1) * microbatches / partials; microbatch++) {
      Place place = *batch;
      place.partial = partial;
      place.first = microbatch / tiles * rows;
      place.call.first_row += place.first;
      place.call.rows -= place.first;
      if (place.call.rows > rows) place.call.rows = rows;
      place.call.accumulate = microbatch != partial * microbatches / partials;
      memset(simulator->spaces[SPACE_SCRATCH], 0, (size_t)plan->scratch_bytes * sizeof(Memory));
      run_iteration(simulator, place, index, microbatch % tiles);
    }
  }
}

static void run_steps(Simulator *simulator, const Place *place, int first, int end) {
  const Step *steps = simulator->plan->entries[place->entry].steps.items;
  for (int i = first; i < end; i += 1 + steps[i].inside) {
    if (steps[i].kind == STEP_KERNEL) run_kernel(simulator, place, i);
    if (steps[i].kind == STEP_MICROBATCHES) run_microbatches(simulator, place, i);
    if (steps[i].kind != STEP_LOOP) continue;
    const Loop *loop = steps[i].loop;
    TfccRange live = loop->live ? loop->live[place->ordinal] : (TfccRange){0, loop->trip_count};
    for (int64_t iteration = live.first; iteration < live.end; iteration++)
      run_iteration(simulator, *place, i, iteration);
  }
}

static void run_batch(Simulator *simulator, const Pass *pass, const Place *place, int64_t first) {
  const Module *module = simulator->plan->module;
  const EntryPlan *plan = &simulator->plan->entries[pass->entry];
  int64_t rows = place->call.rows;
  for (int i = 0; i < module->columns.count; i++)
    if (plan->columns[i])
      copy_in(span_of(simulator, plan->columns[i], 0, rows), pass->rows->columns[i], first);
  run_steps(simulator, place, first ? plan->invariant_steps : 0, plan->steps.count);
  for (int i = 0; i < module->entries.items[pass->entry].outputs.count; i++)
    copy_out(span_of(simulator, plan->outputs[i], 0, rows), pass->outputs[i],
             plan->outputs[i]->node->batched ? first : 0);
}

static bool run(Device *device, const Pass *pass, Error *error) {
  (void)error;
  INVARIANT(!pass->order && pass->first == 0);
  Simulator *simulator = (Simulator *)device;
  const EntryPlan *plan = &simulator->plan->entries[pass->entry];
  Arena *arena = arena_create();
  simulator->capacity = pass->batch_size;
  simulator->spaces[SPACE_WORK] = NEW_ARRAY(arena, Memory, plan->work_bytes);
  simulator->spaces[SPACE_ROWS] = NEW_ARRAY(arena, Memory, plan->row_bytes * simulator->capacity);
  simulator->spaces[SPACE_SCRATCH] = NEW_ARRAY(arena, Memory, plan->scratch_bytes);
  size_t setting_count = SETTING_FIRST_OPTION + (size_t)simulator->plan->module->option_count;
  TfccSetting *settings = arena_copy(arena, pass->settings, setting_count * sizeof *settings);
  bool trains = simulator->plan->module->entries.items[pass->entry].flags & ENTRY_ADVANCES_STEP;
  for (int64_t first = 0; first < pass->end; first += pass->batch_size) {
    int64_t rows = pass->end - first < pass->batch_size ? pass->end - first : pass->batch_size;
    settings[SETTING_BATCH_ROWS].i32 = (int32_t)rows;
    Place place = {.entry = pass->entry,
                   .call = {.settings = settings, .rows = rows, .first_row = trains ? 0 : first}};
    run_batch(simulator, pass, &place, first);
    settings[SETTING_STEP].i32 += trains;
  }
  arena_destroy(arena);
  return true;
}

static void close_simulator(Device *device) {
  arena_destroy(((Simulator *)device)->arena);
}

static const Kernel **lower_entry(Arena *arena, const Plan *plan, const EntryPlan *entry) {
  const Kernel **kernels = NEW_ARRAY(arena, const Kernel *, entry->steps.count);
  for (int i = 0; i < entry->steps.count; i++)
    if (entry->steps.items[i].kind == STEP_KERNEL)
      kernels[i] = lower_kernel(arena, plan, &entry->steps.items[i]);
  return kernels;
}

Device *simulator_open(const Plan *plan) {
  Arena *arena = arena_create();
  Simulator *simulator = NEW(arena, Simulator);
  *simulator =
      (Simulator){.device = {.kind = "simulator",
                             .write_variable = write_variable,
                             .read_variable = read_variable,
                             .run = run,
                             .close = close_simulator},
                  .arena = arena,
                  .plan = plan,
                  .kernels = NEW_ARRAY(arena, const Kernel **, plan->module->entries.count),
                  .spaces = {[SPACE_VARIABLES] = NEW_ARRAY(arena, Memory, plan->variable_bytes),
                             [SPACE_CONSTANTS] = NEW_ARRAY(arena, Memory, plan->constant_bytes)}};
  for (int i = 0; i < plan->module->entries.count; i++)
    simulator->kernels[i] = lower_entry(arena, plan, &plan->entries[i]);
  for (int i = 0; i < plan->constants.count; i++) {
    const Buffer *buffer = plan->constants.items[i];
    Span span = span_of(simulator, buffer, 0, 1);
    for (int64_t k = 0; k < row_elements(buffer); k++) {
      double value = buffer->node->numbers[k];
      *logical_element(&span, k) =
          (Memory){.value = buffer->type == NUMBER_F32 ? (float)value : value, .owner = buffer};
    }
  }
  return &simulator->device;
}

#include "runtime/commands/plan_gpu.h"

#include "runtime/device/gpu/counts.h"
#include "runtime/engine/profile.h"
#include "runtime/report/comparison.h"
#include "runtime/support/heap.h"

#include <inttypes.h>
#include <stdlib.h>

// A kernel, or all of a layer's. Those have the tile of the heaviest, and the most of any launch.
typedef struct {
  const char *name, *schedule;
  int kernels, registers, shared_bytes;
  double flops, bytes, heaviest;
  TfccTile tile;
} Counted;

typedef struct {
  const TfccTarget *target;
  int64_t rows;
  Counted *kernels;
  int count;
} Counts;

static void add_stage(const TfccLaunch *launch, const TfccStage *stage, double times,
                      void *context) {
  Counts *counts = context;
  Counted kernel = {stage->name,
                    stage->schedule,
                    1,
                    .flops = times * stage_flops(stage, counts->rows),
                    times * (double)size_for(stage->bytes, counts->rows),
                    .tile = stage->tile};
  if (launch->variant_count) {
    kernel.registers = counts->target->registers[launch->variants->function];
    kernel.shared_bytes = launch->variants->shared_bytes;
  }
  HEAP_PUSH(counts->kernels, counts->count, kernel);
}

static void add_up(Counted *sum, const Counted *kernel) {
  sum->kernels++;
  sum->flops += kernel->flops;
  sum->bytes += kernel->bytes;
  sum->registers = (int)fmax(sum->registers, kernel->registers);
  sum->shared_bytes = (int)fmax(sum->shared_bytes, kernel->shared_bytes);
  if (!kernel->tile.m || kernel->flops <= sum->heaviest) return;
  sum->heaviest = kernel->flops;
  sum->tile = kernel->tile;
}

static void show_kernels(Console *console, const Counts *counts) {
  int width = (int)strlen("kernel");
  for (int i = 0; i < counts->count; i++)
    width = (int)fmax(width, (double)strlen(counts->kernels[i].name));
  console_result(console, "%-*s %10s %10s %9s %7s  %s", width, "kernel", "FLOPs", "bytes",
                 "registers", "shared", "schedule");
  for (const Counted *kernel = counts->kernels; kernel < counts->kernels + counts->count; kernel++)
    console_result(console, "%-*s %10.3g %10.3g %9d %7d  %s", width, kernel->name, kernel->flops,
                   kernel->bytes, kernel->registers, kernel->shared_bytes, kernel->schedule);
}

// ---- Side by side ----

typedef struct {
  const char *name;
  int length;
  Counted on[2];
} Layer;

typedef struct {
  Layer *items;
  int count;
} Layers;

static void add_to_layer(Layers *layers, int device, const Counted *kernel) {
  size_t length = layer_length(kernel->name);
  int i = 0;
  while (i < layers->count && (layers->items[i].length != (int)length ||
                               strncmp(layers->items[i].name, kernel->name, length) != 0))
    i++;
  if (i == layers->count)
    HEAP_PUSH(layers->items, layers->count, ((Layer){kernel->name, .length = (int)length}));
  add_up(&layers->items[i].on[device], kernel);
}

static Figure figure_of_tile(TfccTile tile) {
  Figure figure = {"-"};
  if (tile.m) snprintf(figure.text, sizeof figure.text, "%d x %d", tile.m, tile.n);
  return figure;
}

static json_t *counted_to_json(const Counted *counted) {
  return json_pack("{si ss so so}", "kernels", counted->kernels, "tile",
                   figure_of_tile(counted->tile).text, "flops", json_real(counted->flops), "bytes",
                   json_real(counted->bytes));
}

static void show_layer(Console *console, const Layer *layer, int width) {
  const Counted *cpu = &layer->on[ON_CPU], *gpu = &layer->on[ON_GPU];
  AUTO_FREE char *name = heap_format("%.*s", layer->length, layer->name);
  json_t *on_gpu = counted_to_json(gpu);
  json_object_set_new(on_gpu, "registers", json_integer(gpu->registers));
  json_object_set_new(on_gpu, "shared_bytes", json_integer(gpu->shared_bytes));
  console_event(console, json_pack("{ss so so so}", "event", "layer", "name", json_text(name),
                                   "cpu", counted_to_json(cpu), "gpu", on_gpu));
  console_result(console, "%-*s %7d %8s %9.3g %9.3g | %7d %9s %9.3g %9.3g %9d %7d", width, name,
                 cpu->kernels, figure_of_tile(cpu->tile).text, cpu->flops, cpu->bytes, gpu->kernels,
                 figure_of_tile(gpu->tile).text, gpu->flops, gpu->bytes, gpu->registers,
                 gpu->shared_bytes);
}

static void show_layers(Console *console, const TfccPlan *cpu, const PlanCount *count,
                        const Counts *gpu) {
  Layers layers = {0};
  for (int i = 0; i < cpu->step_count; i++) {
    const TfccKernel *kernel = &cpu->steps[i].kernel;
    if (count->steps[i].work > 0)
      add_to_layer(&layers, ON_CPU,
                   &(Counted){kernel->name, .flops = count->steps[i].flops, count->steps[i].bytes,
                              .tile = kernel->tile});
  }
  for (int i = 0; i < gpu->count; i++) add_to_layer(&layers, ON_GPU, &gpu->kernels[i]);
  int width = (int)strlen("layer");
  for (int i = 0; i < layers.count; i++) width = (int)fmax(width, layers.items[i].length);
  console_result(console, "%*s %-36s | %s", width, "", "CPU", "GPU");
  console_result(console, "%-*s %7s %8s %9s %9s | %7s %9s %9s %9s %9s %7s", width, "layer",
                 "kernels", "tile", "FLOPs", "bytes", "kernels", "tile", "FLOPs", "bytes",
                 "registers", "shared");
  for (int i = 0; i < layers.count; i++) show_layer(console, &layers.items[i], width);
  free(layers.items);
}

// ---- The whole ----

static const TfccTarget *newest_target(const TfccProgram *program, PrecisionId precision) {
  const TfccTarget *best = program->gpus;
  for (const TfccTarget *target = best; target < program->gpus + program->gpu_count; target++)
    if (!target->image->is_ptx &&
        (target->architecture > best->architecture || target->precision == precision))
      best = target;
  return best;
}

// One more launch gathers the rows, which it reads and writes.
bool plan_gpu(Session *session, int entry, int64_t rows, const TfccPlan *cpu,
              const PlanCount *count) {
  Console *console = &session->console;
  if (!gpu_has_code(session->program, &session->error)) return false;
  const TfccTarget *target = newest_target(session->program, session->invocation.precision);
  const TfccPlan *plan = &target->plans[entry];
  Counts counts = {target, .rows = rows};
  gpu_visit_stages(plan->steps, plan->step_count, add_stage, &counts);
  Counted total = {0};
  for (int i = 0; i < counts.count; i++) add_up(&total, &counts.kernels[i]);
  for (int i = 0; i < plan->column_count; i++)
    total.bytes += (double)(2 * rows * plan->columns[i].row_stride);
  int64_t launches = gpu_count_launches(plan->steps, plan->step_count) + (rows > 0);
  const char *precision = precision_of(target->precision)->name;
  if (cpu)
    show_layers(console, cpu, count, &counts);
  else
    show_kernels(console, &counts);
  console_event(console,
                json_pack("{ss ss ss ss sI sI sI sI}", "event", "plan", "device", "gpu", "target",
                          target->name, "precision", precision, "batch_size", (json_int_t)rows,
                          "launches", (json_int_t)launches, "bytes", (json_int_t)total.bytes,
                          "all_reduces",
                          (json_int_t)gpu_count_all_reduces(plan->steps, plan->step_count)));
  console_result(console,
                 "A step on %" PRId64 " row%s and one GPU (%s, %s) has %d kernel%s in %" PRId64
                 " launch%s, and moves %s.",
                 rows, plural(rows), target->name, precision, total.kernels, plural(total.kernels),
                 launches, launches == 1 ? "" : "es", figure_of_bytes(total.bytes).text);
  free(counts.kernels);
  return true;
}

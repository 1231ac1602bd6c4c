// The CPU against the GPU. Each device is timed as it really runs. The errors come from running
// each of the GPU's kernels on the CPU too, from the same inputs.
#include "runtime/commands/commands.h"
#include "runtime/commands/destination.h"
#include "runtime/commands/workload.h"
#include "runtime/device/cpu/peak.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/formats/file.h"
#include "runtime/report/comparison.h"
#include "runtime/support/heap.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
  Engine engines[2];
  Timings timings[2];
  KernelError *errors;
  int error_count;
  ComparedPart *kernels; // one for each name that either device has
  int kernel_count;
  int *parts; // of those: their places in the comparison's
  Comparison comparison;
} Measurements;

static bool start_engines(Session *session, const Workload *workload, Measurements *all) {
  const Invocation *invocation = &session->invocation;
  if (invocation->gpus > 1 || invocation->gpus == ALL_GPUS)
    return MISUSE(session, "compare takes one GPU" REMEDY "leave out --gpus");
  GpuOptions options = {.batch_size = workload->batch_size,
                        .entry = workload->entry,
                        .precision = invocation->precision};
  const char **descriptions = all->comparison.descriptions;
  for (int side = ON_GPU; side >= ON_CPU; side--) {
    Device *device = side == ON_GPU
                         ? gpu_device_open(session->program, &options, &session->error)
                         : cpu_device_open(session->program, invocation->threads, &session->error);
    if (!device || !session_open_engine(session, &all->engines[side], device) ||
        !workload_prepare(workload, &all->engines[side], &session->error))
      return false;
    descriptions[side] = device->description;
  }
  console_note(&session->console, "the CPU (%s) against the GPU (%s)", descriptions[ON_CPU],
               descriptions[ON_GPU]);
  return true;
}

static bool measure(Session *session, const Workload *workload, Measurements *all) {
  Comparison *comparison = &all->comparison;
  Engine *gpu = &all->engines[ON_GPU];
  Pass step = workload_step(workload, gpu, 0);
  if (!gpu_check_kernels(gpu->device, &step, &all->errors, &all->error_count, &session->error))
    return false;
  for (int side = ON_CPU; side <= ON_GPU; side++) {
    int64_t runs = session->invocation.runs;
    if (!workload_time(workload, &all->engines[side], runs, &all->timings[side], &session->error))
      return false;
    comparison->profiles[side] = &all->timings[side].profile;
    comparison->step_seconds[side] = all->timings[side].seconds / (double)runs;
  }
  comparison->cpu_peak =
      1e9 * processor_peak(processor_choose_target(session->program, &session->error),
                           all->engines[ON_CPU].device->threads);
  return gpu_measure_peaks(gpu->device, &comparison->gpu_peaks, &session->error);
}

// ---- Rows ----

static int row_named(ComparedPart *rows, int *count, const char *name, size_t length) {
  for (int i = 0; i < *count; i++)
    if (strncmp(rows[i].name, name, length) == 0 && !rows[i].name[length]) return i;
  rows[*count].name = heap_format("%.*s", (int)length, name);
  return (*count)++;
}

static ComparedPart *kernel_named(Measurements *all, const char *name) {
  return &all->kernels[row_named(all->kernels, &all->kernel_count, name, strlen(name))];
}

static void add_row(ComparedPart *sum, const ComparedPart *row) {
  sum->error = fmax(sum->error, row->error);
  for (int side = ON_CPU; side <= ON_GPU; side++) sum->seconds[side] += row->seconds[side];
}

static bool has_both(const ComparedPart *row) {
  return row->seconds[ON_CPU] > 0 && row->seconds[ON_GPU] > 0;
}

// What only one device runs apart, such as an update, the other has fused into the same layer.
static void join_own_layer(Measurements *all, int lone) {
  ComparedPart *parts = all->comparison.parts;
  size_t layer = layer_length(parts[lone].name);
  int host = all->comparison.part_count - 1;
  while (host >= 0 && !(has_both(&parts[host]) && layer_length(parts[host].name) == layer &&
                        strncmp(parts[host].name, parts[lone].name, layer) == 0 &&
                        !strchr(parts[host].name + layer, '+')))
    host--;
  if (host < 0) return;
  char *name = heap_format("%s+%s", parts[host].name, parts[lone].name + layer + 1);
  free(parts[host].name);
  free(parts[lone].name);
  parts[host].name = name;
  add_row(&parts[host], &parts[lone]);
  memmove(&parts[lone], &parts[lone + 1],
          (size_t)(--all->comparison.part_count - lone) * sizeof *parts);
  for (int *part = all->parts; part < all->parts + all->kernel_count; part++) {
    if (*part == lone) *part = host;
    *part -= *part > lone;
  }
}

static void make_rows(Measurements *all) {
  Comparison *comparison = &all->comparison;
  int most =
      all->timings[ON_CPU].profile.count + all->timings[ON_GPU].profile.count + all->error_count;
  all->kernels = heap_zeroed((size_t)most, sizeof(ComparedPart));
  all->parts = heap_zeroed((size_t)most, sizeof(int));
  comparison->parts = heap_zeroed((size_t)most, sizeof(ComparedPart));
  for (int side = ON_GPU; side >= ON_CPU; side--) {
    const Profile *profile = comparison->profiles[side];
    for (int i = 0; i < profile->count; i++)
      kernel_named(all, profile->kernels[i].name)->seconds[side] += profile->kernels[i].seconds;
  }
  for (int i = 0; i < all->error_count; i++)
    kernel_named(all, all->errors[i].name)->error = all->errors[i].error;
  for (int i = 0; i < all->kernel_count; i++) {
    const char *name = all->kernels[i].name;
    size_t length = layer_length(name) + strcspn(name + layer_length(name), "#");
    all->parts[i] = row_named(comparison->parts, &comparison->part_count, name, length);
    add_row(&comparison->parts[all->parts[i]], &all->kernels[i]);
  }
  for (int i = comparison->part_count - 1; i >= 0; i--)
    if (!has_both(&comparison->parts[i])) join_own_layer(all, i);
}

// A kernel has no speed-up: its namesake on the other device may do other work.
static void show_row(Session *session, const ComparedPart *row, int width, bool is_kernel) {
  json_t *event = json_pack("{ss so}", "event", "comparison", "name", json_text(row->name));
  Figure times[2] = {{"-"}, {"-"}}, speedup = {"-"}, error = {"-"};
  for (int side = ON_CPU; side <= ON_GPU; side++) {
    if (row->seconds[side] <= 0) continue;
    times[side] = figure_of_seconds(row->seconds[side]);
    json_object_set_new(event, side == ON_CPU ? "cpu_seconds" : "gpu_seconds",
                        json_float((float)row->seconds[side]));
  }
  if (has_both(row) && !is_kernel) {
    double ratio = row->seconds[ON_CPU] / row->seconds[ON_GPU];
    snprintf(speedup.text, sizeof speedup.text, "%.3gx", ratio);
    json_object_set_new(event, "speedup", json_float((float)ratio));
  }
  if (row->seconds[ON_GPU] > 0 || row->error > 0) {
    snprintf(error.text, sizeof error.text, "%.1e", row->error);
    json_object_set_new(event, "error", json_float((float)row->error));
  }
  if (is_kernel)
    json_decref(event);
  else
    console_event(&session->console, event);
  console_result(&session->console, "%*s%-*s %10s %10s %9s %14s", 2 * is_kernel, "",
                 width - 2 * is_kernel, row->name, times[ON_CPU].text, times[ON_GPU].text,
                 speedup.text, error.text);
}

static void announce_kernels(Console *console, const Comparison *comparison) {
  for (int side = ON_CPU; side <= ON_GPU; side++) {
    for (int i = 0; i < comparison->profiles[side]->count; i++) {
      const KernelTime *kernel = &comparison->profiles[side]->kernels[i];
      console_event(console,
                    json_pack("{ss so ss so so}", "event", "kernel", "name",
                              json_text(kernel->name), "device", side == ON_CPU ? "cpu" : "gpu",
                              "seconds", json_float((float)kernel->seconds), "peak_share",
                              json_float((float)share_of_peak(comparison, side, kernel))));
    }
  }
}

// Returns the kernel with the largest error.
static const ComparedPart *show_table(Session *session, const Measurements *all) {
  const Comparison *comparison = &all->comparison;
  ComparedPart total = {.name = (char[]){"all kernels"}};
  const ComparedPart *worst = all->kernels;
  int width = (int)strlen(total.name);
  for (int i = 0; i < all->kernel_count; i++) {
    const ComparedPart *kernel = &all->kernels[i];
    width = (int)fmax(width, fmax((double)strlen(kernel->name) + 2,
                                  (double)strlen(comparison->parts[all->parts[i]].name)));
    if (kernel->error > worst->error) worst = kernel;
    add_row(&total, kernel);
  }
  console_result(&session->console, "%-*s %10s %10s %9s %14s", width, "kernel", "CPU", "GPU",
                 "speed-up", "largest error");
  for (int part = 0; part < comparison->part_count; part++) {
    show_row(session, &comparison->parts[part], width, false);
    for (int i = 0; i < all->kernel_count; i++)
      if (all->parts[i] == part && strcmp(all->kernels[i].name, comparison->parts[part].name) != 0)
        show_row(session, &all->kernels[i], width, true);
  }
  show_row(session, &total, width, false);
  return worst;
}

// Only a page that was asked for by name is worth a failure.
static bool write_page(Session *session, const Comparison *comparison) {
  const char *name = session->program->name,
             *given = invocation_value(&session->invocation, FLAG_TO);
  AUTO_FREE char *path = given ? heap_format("%s", given) : heap_format("%s-compare.html", name);
  Error ignored;
  Error *error = given ? &session->error : &ignored;
  bool written = (given || comparison_may_replace(path, error)) &&
                 comparison_write(path, name, comparison, error);
  if (written) console_note(&session->console, "wrote %s", path);
  if (!written && !given)
    console_note(&session->console, "no page was written: %s", error->message);
  return written || !given;
}

static bool show(Session *session, const Measurements *all) {
  Console *console = &session->console;
  announce_kernels(console, &all->comparison);
  const ComparedPart *worst = show_table(session, all);
  int64_t runs = session->invocation.runs;
  double cpu = all->timings[ON_CPU].seconds, gpu = all->timings[ON_GPU].seconds;
  console_event(console,
                json_pack("{ss sI so so so so so}", "event", "compare", "runs", (json_int_t)runs,
                          "cpu_seconds", json_float((float)cpu), "gpu_seconds",
                          json_float((float)gpu), "speedup", json_float((float)(cpu / gpu)),
                          "error", json_float((float)worst->error), "hardware",
                          json_text(all->comparison.descriptions[ON_GPU])));
  console_result(console, "CPU, sum of %" PRId64 " run%s: %s", runs, plural(runs),
                 figure_of_seconds(cpu).text);
  console_result(console, "GPU, sum of %" PRId64 " run%s: %s", runs, plural(runs),
                 figure_of_seconds(gpu).text);
  console_result(console,
                 cpu < 100 * gpu ? "GPU speedup over CPU: %.3gx" : "GPU speedup over CPU: %.0fx",
                 cpu / gpu);
  bool has_page = write_page(session, &all->comparison);
  double tolerance = precision_of(session->invocation.precision)->tolerance;
  return worst->error <= tolerance
             ? has_page
             : FAIL(&session->error,
                    "the GPU's %s is off by %.1e, and rounding explains at most %.0e" REMEDY
                    "use --device cpu, and report this",
                    worst->name, worst->error, tolerance);
}

static void free_rows(ComparedPart *rows, int count) {
  for (int i = 0; i < count; i++) free(rows[i].name);
  free(rows);
}

ExitStatus command_compare(Session *session) {
  AUTO(workload_close) Workload workload = {0};
  Measurements all = {0};
  bool ok = destination_check_one(session) && workload_open(&workload, session) &&
            start_engines(session, &workload, &all) && measure(session, &workload, &all);
  if (ok) make_rows(&all);
  ok = ok && show(session, &all);
  for (int side = ON_CPU; side <= ON_GPU; side++) {
    profile_free(&all.timings[side].profile);
    engine_close(&all.engines[side]);
  }
  free(all.errors);
  free(all.parts);
  free_rows(all.kernels, all.kernel_count);
  free_rows(all.comparison.parts, all.comparison.part_count);
  return session_status(session, ok);
}

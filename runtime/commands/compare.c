// The CPU against the GPU. Each device is timed as it really runs. Since they fuse differently, a
// row holds all kernels of one name. The errors come from running each of the GPU's kernels on the
// CPU too, from the same inputs.
#include "runtime/commands/commands.h"
#include "runtime/commands/workload.h"
#include "runtime/device/gpu/gpu.h"
#include "runtime/support/heap.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { CPU, GPU };

typedef struct {
  const char *name;
  const char *also; // the phase of another row that this one has taken in, or NULL
  double seconds[2], error;
} Line;

typedef struct {
  Engine engines[2];
  Timings timings[2];
  KernelError *errors;
  int error_count;
  Line *lines;
  int count;
} Comparison;

static bool start_engines(Session *session, const Workload *workload, Comparison *comparison) {
  const Invocation *invocation = &session->invocation;
  if (invocation->gpus > 1 || invocation->gpus == ALL_GPUS)
    return MISUSE(session, "compare takes one GPU" REMEDY "leave out --gpus");
  GpuOptions options = {.batch_size = workload->batch_size,
                        .entry = workload->entry,
                        .precision = invocation->precision};
  for (int side = GPU; side >= CPU; side--) {
    Device *device = side == GPU
                         ? gpu_device_open(session->program, &options, &session->error)
                         : cpu_device_open(session->program, invocation->threads, &session->error);
    if (!device || !session_open_engine(session, &comparison->engines[side], device) ||
        !workload_prepare(workload, &comparison->engines[side], &session->error))
      return false;
  }
  console_note(&session->console, "the CPU (%s) against the GPU (%s)",
               comparison->engines[CPU].device->description,
               comparison->engines[GPU].device->description);
  return true;
}

static bool measure(Session *session, const Workload *workload, Comparison *comparison) {
  Engine *gpu = &comparison->engines[GPU];
  Pass step = workload_step(workload, gpu, 0);
  bool ok = gpu_check_kernels(gpu->device, &step, &comparison->errors, &comparison->error_count,
                              &session->error);
  for (int side = CPU; ok && side <= GPU; side++)
    ok = workload_time(workload, &comparison->engines[side], session->invocation.runs,
                       &comparison->timings[side], &session->error);
  return ok;
}

// ---- Rows ----

static Line *line_named(Comparison *comparison, const char *name) {
  for (int i = 0; i < comparison->count; i++)
    if (strcmp(comparison->lines[i].name, name) == 0) return &comparison->lines[i];
  comparison->lines[comparison->count].name = name;
  return &comparison->lines[comparison->count++];
}

static bool has_both(const Line *line) {
  return line->seconds[CPU] > 0 && line->seconds[GPU] > 0;
}

// What only one device runs apart, such as an update, the other has fused into the same layer.
static bool join_own_layer(Comparison *comparison, const Line *line) {
  const char *phase = strrchr(line->name, '.');
  for (int i = comparison->count - 1; phase && i >= 0; i--) {
    Line *host = &comparison->lines[i];
    if (!has_both(host) || host->also ||
        strrchr(host->name, '.') - host->name != phase - line->name ||
        strncmp(host->name, line->name, (size_t)(phase - line->name)) != 0)
      continue;
    host->also = phase + 1;
    host->error = fmax(host->error, line->error);
    for (int side = CPU; side <= GPU; side++) host->seconds[side] += line->seconds[side];
    return true;
  }
  return false;
}

static void make_lines(Comparison *comparison) {
  int most = comparison->timings[CPU].profile.count + comparison->timings[GPU].profile.count +
             comparison->error_count;
  comparison->lines = heap_zeroed((size_t)most, sizeof(Line));
  for (int side = GPU; side >= CPU; side--) {
    const Profile *profile = &comparison->timings[side].profile;
    for (int i = 0; i < profile->count; i++)
      line_named(comparison, profile->kernels[i].name)->seconds[side] +=
          profile->kernels[i].seconds;
  }
  for (int i = 0; i < comparison->error_count; i++) {
    Line *line = line_named(comparison, comparison->errors[i].name);
    line->error = fmax(line->error, comparison->errors[i].error);
  }
  for (int i = comparison->count - 1; i >= 0; i--) {
    Line *line = &comparison->lines[i];
    if (!has_both(line) && join_own_layer(comparison, line))
      memmove(line, line + 1, (size_t)(--comparison->count - i) * sizeof *line);
  }
}

static size_t label_length(const Line *line) {
  return strlen(line->name) + (line->also ? 1 + strlen(line->also) : 0);
}

static void show_line(Session *session, const Line *line, int width) {
  AUTO_FREE char *label =
      heap_format("%s%s%s", line->name, line->also ? "+" : "", line->also ? line->also : "");
  json_t *event = json_pack("{ss so}", "event", "comparison", "name", json_text(label));
  Figure times[2] = {{"-"}, {"-"}}, speedup = {"-"}, error = {"-"};
  for (int side = CPU; side <= GPU; side++) {
    if (line->seconds[side] <= 0) continue;
    times[side] = figure_of_seconds(line->seconds[side]);
    json_object_set_new(event, side == CPU ? "cpu_seconds" : "gpu_seconds",
                        json_float((float)line->seconds[side]));
  }
  if (has_both(line)) {
    snprintf(speedup.text, sizeof speedup.text, "%.3gx", line->seconds[CPU] / line->seconds[GPU]);
    json_object_set_new(event, "speedup",
                        json_float((float)(line->seconds[CPU] / line->seconds[GPU])));
  }
  if (line->seconds[GPU] > 0) {
    snprintf(error.text, sizeof error.text, "%.1e", line->error);
    json_object_set_new(event, "error", json_float((float)line->error));
  }
  console_event(&session->console, event);
  console_result(&session->console, "%-*s %10s %10s %9s %14s", width, label, times[CPU].text,
                 times[GPU].text, speedup.text, error.text);
}

static bool show(Session *session, const Comparison *comparison) {
  Console *console = &session->console;
  Line total = {.name = "all kernels"};
  const Line *worst = &total;
  size_t width = label_length(&total);
  for (const Line *line = comparison->lines; line < comparison->lines + comparison->count; line++) {
    if (label_length(line) > width) width = label_length(line);
    if (line->error > worst->error) worst = line;
    for (int side = CPU; side <= GPU; side++) total.seconds[side] += line->seconds[side];
  }
  total.error = worst->error;
  console_result(console, "%-*s %10s %10s %9s %14s", (int)width, "kernel", "CPU", "GPU", "speed-up",
                 "largest error");
  for (int i = 0; i < comparison->count; i++) show_line(session, &comparison->lines[i], (int)width);
  show_line(session, &total, (int)width);

  int64_t runs = session->invocation.runs;
  double cpu = comparison->timings[CPU].seconds, gpu = comparison->timings[GPU].seconds;
  console_event(console,
                json_pack("{ss sI so so so so so}", "event", "compare", "runs", (json_int_t)runs,
                          "cpu_seconds", json_float((float)cpu), "gpu_seconds",
                          json_float((float)gpu), "speedup", json_float((float)(cpu / gpu)),
                          "error", json_float((float)total.error), "hardware",
                          json_text(comparison->engines[GPU].device->description)));
  console_result(console, "CPU, sum of %" PRId64 " run%s: %s", runs, plural(runs),
                 figure_of_seconds(cpu).text);
  console_result(console, "GPU, sum of %" PRId64 " run%s: %s", runs, plural(runs),
                 figure_of_seconds(gpu).text);
  console_result(console,
                 cpu < 100 * gpu ? "GPU speedup over CPU: %.3gx" : "GPU speedup over CPU: %.0fx",
                 cpu / gpu);
  double tolerance = precision_of(session->invocation.precision)->tolerance;
  return total.error <= tolerance ||
         FAIL(&session->error,
              "the GPU's %s is off by %.1e, and rounding explains at most %.0e" REMEDY
              "use --device cpu, and report this",
              worst->name, total.error, tolerance);
}

ExitStatus command_compare(Session *session) {
  AUTO(workload_close) Workload workload = {0};
  Comparison comparison = {0};
  bool ok = workload_open(&workload, session) && start_engines(session, &workload, &comparison) &&
            measure(session, &workload, &comparison);
  if (ok) make_lines(&comparison);
  ok = ok && show(session, &comparison);
  for (int side = CPU; side <= GPU; side++) {
    profile_free(&comparison.timings[side].profile);
    engine_close(&comparison.engines[side]);
  }
  free(comparison.errors);
  free(comparison.lines);
  return session_status(session, ok);
}

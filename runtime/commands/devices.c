#include "runtime/commands/commands.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/device/gpu/gpu.h"
#include "runtime/support/cores.h"
#include "runtime/support/memory.h"

#include <stdlib.h>

// Ends a device's line and its event. `unusable` is NULL, or why the program cannot run there.
static void show_device(Session *session, const char *line, json_t *event, const char *unusable) {
  console_result(&session->console, "%s%s%s", line, unusable ? "; not usable: " : "",
                 unusable ? unusable : "");
  json_object_set_new(event, "usable", json_boolean(!unusable));
  if (unusable) json_object_set_new(event, "reason", json_text(unusable));
  console_event(&session->console, event);
}

static void show_cpu(Session *session) {
  char name[PROCESSOR_NAME_SIZE], line[256];
  processor_name(name);
  Error why;
  const TfccTarget *target = processor_choose_target(session->program, &why);
  const char *level = target ? target->name : "no code";
  int cores = cores_granted();
  double memory = (double)memory_allowed();
  snprintf(line, sizeof line, "cpu    %s, %s, %d core%s, %s", name, level, cores, plural(cores),
           figure_of_bytes(memory).text);
  show_device(session, line,
              json_pack("{ss ss so ss si sI}", "event", "device", "device", "cpu", "name",
                        json_text(name), "capability", level, "cores", cores, "memory_bytes",
                        (json_int_t)memory),
              target ? NULL : why.message);
}

static void show_gpu(Session *session, const GpuFacts *gpu, int index, int driver) {
  char level[16], line[512];
  snprintf(level, sizeof level, "sm_%d", gpu->architecture);
  snprintf(line, sizeof line, "gpu %-2d %s, %s, %d cores in %d multiprocessors, %s, %.0f GB/s",
           index, gpu->name, level, gpu->cores, gpu->multiprocessors,
           figure_of_bytes(gpu->memory_bytes).text, gpu->bytes_per_second * 1e-9);
  Error why;
  bool usable =
      gpu_choose_target(session->program, gpu, driver, session->invocation.precision, &why) != NULL;
  show_device(session, line,
              json_pack("{ss ss si so ss si sI sf}", "event", "device", "device", "gpu", "index",
                        index, "name", json_text(gpu->name), "capability", level, "cores",
                        gpu->cores, "memory_bytes", (json_int_t)gpu->memory_bytes,
                        "bytes_per_second", gpu->bytes_per_second),
              usable ? NULL : why.message);
}

ExitStatus command_devices(Session *session) {
  show_cpu(session);
  AUTO_FREE GpuFacts *gpus = NULL;
  int count = 0, driver = 0;
  Error why;
  if (!gpu_survey(&gpus, &count, &driver, &why)) {
    console_result(&session->console, "gpu    none: %s", why.message);
    return EXIT_DONE;
  }
  for (int i = 0; i < count; i++) show_gpu(session, &gpus[i], i, driver);
  return EXIT_DONE;
}

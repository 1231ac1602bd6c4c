#include "runtime/study/monitor.h"

#include "runtime/engine/engine.h"
#include "runtime/run/history.h"

static const char *skip_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

Monitor monitor_read(const TfccProgram *program, const char *text) {
  Monitor monitor = {skip_prefix(text, "max:"), .better = BETTER_HIGHER};
  if (monitor.name == text) monitor = (Monitor){skip_prefix(text, "min:"), .better = BETTER_LOWER};
  monitor.output = skip_prefix(monitor.name, VALIDATION_PREFIX);
  if (monitor.name != text || strcmp(monitor.output, "loss") == 0) return monitor;
  const TfccEntry *report = entry_named(program, ENTRY_REPORT);
  int output = report_find(report, monitor.output);
  monitor.better = output < 0 || !report->outputs ? BETTER_UNKNOWN : report->outputs[output].better;
  return monitor;
}

bool monitor_check(Monitor monitor, Error *error) {
  return monitor.better != BETTER_UNKNOWN ||
         FAIL(error,
              "the model does not say whether a higher or a lower %s is better" REMEDY
              "give --monitor max:%s or --monitor min:%s",
              monitor.name, monitor.name, monitor.name);
}

#include "runtime/commands/commands.h"

static json_t *names_of(const TfccTarget *targets, int count) {
  json_t *names = json_array();
  for (int i = 0; i < count; i++)
    if (!i || strcmp(targets[i].name, targets[i - 1].name) != 0)
      json_array_append_new(names, json_string(targets[i].name));
  return names;
}

static json_t *describe(const TfccProgram *program) {
  json_t *layers = json_array();
  for (int i = 0; i < program->part_count; i++) {
    const TfccPart *part = &program->parts[i];
    json_array_append_new(layers, json_pack("{so so sI sf}", "name", json_text(part->name),
                                            "output", json_text(part->output), "parameters",
                                            (json_int_t)part->parameters, "flops", part->flops));
  }
  json_int_t parameters = 0;
  for (int i = 0; i < program->variable_count; i++)
    if (is_weight(&program->variables[i])) parameters += tensor_size(&program->variables[i].tensor);
  return json_pack("{ss so ss sI so so so sb sb}", "event", "summary", "name",
                   json_text(program->name), "version", program->version, "parameters", parameters,
                   "layers", layers, "cpus", names_of(program->cpus, program->cpu_count), "gpus",
                   names_of(program->gpus, program->gpu_count), "mpi", program->transport != NULL,
                   "weights", program->weights != NULL);
}

static void print_names(const char *label, const json_t *names) {
  printf("  %-9s%s", label, json_array_size(names) ? "" : "none");
  for (size_t i = 0; i < json_array_size(names); i++)
    printf("%s%s", i ? ", " : "", json_string_value(json_array_get(names, i)));
  putchar('\n');
}

ExitStatus command_summary(Session *session) {
  const TfccProgram *program = session->program;
  json_t *event = describe(program);
  if (!session->console.json) {
    printf("%s\nCompiled by tfcc %s\n", program->summary, program->version);
    print_names("CPUs", json_object_get(event, "cpus"));
    print_names("GPUs", json_object_get(event, "gpus"));
    printf("  MPI      %s\n  weights  %s\n", program->transport ? "yes" : "no",
           program->weights ? "built in" : "none built in");
  }
  console_event(&session->console, event);
  return EXIT_DONE;
}

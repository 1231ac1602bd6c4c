#include "runtime/commands/commands.h"
#include "runtime/commands/weights_choice.h"
#include "runtime/report/values.h"
#include "runtime/support/heap.h"

#include <stdlib.h>

enum { MOST_PRINTED = 20, WIDEST_NAME = 60 };

static void describe_weight(Session *session, const TfccVariable *variable, void *values,
                            int width) {
  const TfccTensor *tensor = &variable->tensor;
  json_t *shape = json_array();
  for (int axis = 0; axis < tensor->rank; axis++)
    json_array_append_new(shape, json_integer(tensor->shape[axis]));
  TfccEntry holder = {.outputs = &(TfccOutput){.tensor = *tensor}, .output_count = 1};
  json_t *value = tensor_size(tensor) <= MOST_PRINTED ? values_to_json(&holder, &values, 0) : NULL;
  AUTO_FREE char *text = value ? json_print(value, JSON_ENCODE_ANY) : NULL;
  const char *kind = variable->role == ROLE_PARAMETER ? "param" : "state";
  console_result(&session->console, "%-*s  %s  %s%s%s%s", width, tensor->name, kind,
                 number_name(tensor->type),
                 tensor->rank ? tuple_text(tensor->rank, tensor->shape).text : "",
                 text ? " = " : "", text ? text : "");
  console_event(&session->console,
                json_pack("{ss so ss ss so so*}", "event", "weight", "name",
                          json_text(tensor->name), "kind", kind, "type", number_name(tensor->type),
                          "shape", shape, "value", value));
}

// Initial weights exist only once a device has drawn them.
static bool draw_initial(Session *session, ChosenWeights *weights) {
  if (!session_start_engine(session, session_entry(session, ENTRY_PREDICT)) ||
      !weights_install(session, weights))
    return false;
  weights->values =
      variables_fetch(session->program, ONLY_WEIGHTS, session->engine.device, &session->error);
  return weights->values != NULL;
}

ExitStatus command_weights(Session *session) {
  const TfccProgram *program = session->program;
  AUTO(chosen_weights_free) ChosenWeights weights = {0};
  if (!weights_choose_trained(session, USE_TO_EVALUATE, &weights) ||
      (!weights.values && !draw_initial(session, &weights)))
    return session_status(session, false);
  int64_t width = 0;
  for (int i = 0; i < program->variable_count; i++)
    if (is_weight(&program->variables[i]))
      width = larger(width, (int64_t)strlen(program->variables[i].tensor.name));
  if (!width) console_note(&session->console, "the model has no weights");
  for (int i = 0; i < program->variable_count; i++)
    if (is_weight(&program->variables[i]))
      describe_weight(session, &program->variables[i], weights.values->values[i],
                      (int)smaller(width, WIDEST_NAME));
  return EXIT_DONE;
}

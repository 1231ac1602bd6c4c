#include "runtime/commands/variants.h"

#include "runtime/support/heap.h"

#include <stdlib.h>

static bool is_same_value(const char *a, const char *b) {
  char *a_end = NULL, *b_end = NULL;
  return strcmp(a, b) == 0 || (strtod(a, &a_end) == strtod(b, &b_end) && !*a_end && !*b_end);
}

static const TfccProgram *first_with(const TfccProgram *variant, int constant, const char *value) {
  while (variant && !is_same_value(variant->consts[constant].define, value))
    variant = variant->next_variant;
  return variant;
}

char *variant_values(const TfccProgram *variants, int constant) {
  HeapText text;
  FILE *out = heap_text_begin(&text);
  for (const TfccProgram *variant = variants; variant; variant = variant->next_variant) {
    const char *value = variant->consts[constant].define;
    if (first_with(variants, constant, value) == variant)
      fprintf(out, "%s%s", variant == variants ? "" : ", ", value);
  }
  return heap_text_end(&text);
}

// What -D or a variant gave when the weights that the flags name were trained, or NULL.
static json_t *trained_values(const Invocation *invocation) {
  const char *path = invocation_trained_weights(invocation);
  if (!path) path = invocation_value(invocation, FLAG_FROM_CHECKPOINT);
  if (!path && invocation->command != COMMAND_TRAIN && !invocation->is_study &&
      invocation->command != COMMAND_JOB)
    path = invocation_value(invocation, FLAG_OUT);
  AUTO(weights_file_close) WeightsFile file = {0};
  if (!path || !weights_file_open(&file, path, IGNORED_ERROR)) return NULL;
  return json_incref(json_object_get(file.provenance, "defines"));
}

// The variants are every combination, so the consts can be settled one by one.
static const TfccProgram *choose_variant(Session *session) {
  const TfccProgram *first = session->variants, *chosen = first;
  json_auto_t *trained = first->next_variant ? trained_values(&session->invocation) : NULL;
  for (int i = 0; i < first->const_count; i++) {
    const TfccConst *constant = &first->consts[i];
    const char *value = invocation_value(&session->invocation, variant_flag(i));
    if (value && !first_with(first, i, value)) {
      AUTO_FREE char *values = variant_values(first, i);
      error_set(&session->error,
                "%s = %s was not built in, only %s" REMEDY "add it to `tfcc --variants %s=...`",
                constant->name, value, values, constant->name);
      return NULL;
    }
    if (!value) value = json_string_value(json_object_get(trained, constant->name));
    if (!constant->has_variants || !value || !first_with(first, i, value)) continue;
    for (const TfccProgram *settled = chosen, *variant = first; variant;
         variant = variant->next_variant) {
      bool fits = true;
      for (int k = 0; k < first->const_count; k++)
        fits &=
            !first->consts[k].has_variants ||
            is_same_value(variant->consts[k].define, k == i ? value : settled->consts[k].define);
      if (fits) chosen = variant;
    }
  }
  return chosen;
}

bool session_read(Session *session, char *const *argv) {
  Invocation *invocation = &session->invocation;
  session->program = session->variants;
  session->misused = true;
  if (!invocation_read(invocation, session->program, argv, &session->error)) return false;
  const TfccProgram *chosen = choose_variant(session);
  if (!chosen) return false;
  if (chosen != session->program) {
    invocation_free(invocation);
    session->program = chosen;
    if (!invocation_read(invocation, chosen, argv, &session->error)) return false;
  }
  session->misused = false;
  return true;
}

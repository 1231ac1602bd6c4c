#include "runtime/run/definition.h"

#include "runtime/formats/digest.h"
#include "runtime/support/heap.h"

#include <inttypes.h>
#include <stdlib.h>

#define STAGES_KEY "stages"

// The members that are digests, which mean nothing to a reader.
static const struct {
  const char *key, *difference;
} DIGESTS[] = {
    {"model", "the model is another"},
    {"data", "the training data differs"},
    {"validation_data", "the validation data differs"},
    {"weights", "the first weights differ"},
    {"sweep", "the settings swept differ, or what they name does"},
};

static json_t *stage_definition(const RunStage *stage) {
  const TfccTraining *training = &stage->training;
  const uint64_t *validation = stage->validation_fingerprint;
  char split[32]; // 15 digits of it name a run
  snprintf(split, sizeof split, "%.15g", training->validation_split);
  return json_pack("{so so* sI sb sf sI}", "data", json_digest(*stage->fingerprint), //
                   "validation_data", validation ? json_digest(*validation) : NULL,  //
                   "batch_size", (json_int_t)training->batch_size,                   //
                   "shuffle", training->shuffle,                                     //
                   "validation_split", strtod(split, NULL),                          //
                   "seed", (json_int_t)training->seed);
}

// Only the last stage can be extended, so the length of each other is part of the run.
static json_t *earlier_stages(RunStages stages) {
  json_t *all = stages.count > 1 ? json_object() : NULL;
  for (const RunStage *stage = stages.items; stage < stages.items + stages.count - 1; stage++) {
    json_t *one = stage_definition(stage);
    json_object_set_new(one, "epochs", json_integer(stage->training.epochs));
    json_object_set_new(all, stage->training.name, one);
  }
  return all;
}

static json_t *options_of(const RunFacts *facts) {
  const TfccProgram *program = facts->program;
  json_t *options = json_object();
  for (int i = 0; i < program->option_count; i++)
    if (!program->options[i].is_aside)
      json_object_set_new(options, program->options[i].name,
                          json_real_in(real_type(program), facts->options[i]));
  return options;
}

static json_t *origin_of(const Progress *origin) {
  return origin->step ? json_sprintf("step %" PRId64 " of epoch %" PRId64 ", at a rate of %.9g",
                                     origin->step, origin->inherited_epochs, origin->rate_scale)
                      : NULL;
}

static bool drops_callbacks(const RunFacts *facts) {
  for (int i = 0; i < facts->stages.count; i++)
    if (has_callbacks(&facts->program->stages[i]) &&
        !has_callbacks(&facts->stages.items[i].training))
      return true;
  return false;
}

json_t *definition_create(const RunFacts *facts) {
  json_t *definition = json_pack("{ss}", "model", facts->program->meaning);
  json_object_update_new(definition,
                         stage_definition(&facts->stages.items[facts->stages.count - 1]));
  json_t *weights = facts->weights ? json_digest(variables_digest(facts->weights)) : NULL;
  const char *precision = // f32 goes without saying
      facts->precision == PRECISION_F32 ? NULL : precision_of(facts->precision)->name;
  json_object_update_new(definition,
                         json_pack("{so* so* ss* so so*}", "weights", weights,           //
                                   "from_checkpoint", origin_of(facts->origin),          //
                                   "precision", precision, "options", options_of(facts), //
                                   STAGES_KEY, earlier_stages(facts->stages)));
  if (drops_callbacks(facts)) json_object_set_new(definition, "callbacks", json_false());
  return definition;
}

typedef struct {
  char text[64];
} ValueText;

// Values are compared and hashed as this text, which a trip through a file leaves unchanged.
static ValueText value_text(const json_t *value) {
  ValueText result = {"not given"};
  if (json_is_number(value))
    snprintf(result.text, sizeof result.text, "%s",
             shortest_decimal(NUMBER_F64, json_number_value(value)).text);
  else if (json_is_string(value))
    snprintf(result.text, sizeof result.text, "%s", json_string_value(value));
  else if (json_is_boolean(value))
    snprintf(result.text, sizeof result.text, "%s", json_is_true(value) ? "true" : "false");
  return result;
}

static uint64_t hash_text(uint64_t seed, const char *text) {
  return digest(seed, text, strlen(text));
}

// A sum over members, so that their order plays no part.
static uint64_t hash_value(uint64_t seed, const json_t *value) {
  if (!json_is_object(value)) return hash_text(seed, value_text(value).text);
  uint64_t sum = 0;
  FOR_EACH_MEMBER (member, value) sum += hash_value(hash_text(seed, member.key), member.value);
  return sum;
}

char *definition_folder(const json_t *definition, const char *name, const char *device, int ranks) {
  uint64_t hash = hash_text(hash_value((uint64_t)ranks, definition), device);
  // With 40 bits, two jobs of a sweep of a thousand meet once in two million sweeps.
  return heap_format(RUNS_FOLDER "/%s-%010" PRIx64, name, hash >> 24);
}

static void compare_member(FILE *out, const char *key, const json_t *saved, const json_t *wanted,
                           bool is_option) {
  ValueText before = value_text(saved);
  ValueText now = value_text(wanted);
  if (strcmp(before.text, now.text) == 0) return;
  if (ftell(out) > 0) fputs("; ", out);
  for (size_t i = 0; !is_option && i < sizeof DIGESTS / sizeof *DIGESTS; i++) {
    if (strcmp(key, DIGESTS[i].key) != 0) continue;
    fputs(DIGESTS[i].difference, out);
    return;
  }
  fputs("--", out);
  for (const char *c = key; *c; c++) fputc(*c == '_' && !is_option ? '-' : *c, out);
  fprintf(out, " was %s and is now %s", before.text, now.text);
}

static void compare_objects(FILE *out, const json_t *saved, const json_t *wanted, bool of_options);

// A stage that only one of them has makes another model.
static void compare_stages(FILE *out, const json_t *saved, const json_t *wanted) {
  FOR_EACH_MEMBER (stage, wanted) {
    long before = ftell(out);
    if (json_object_get(saved, stage.key))
      compare_objects(out, json_object_get(saved, stage.key), stage.value, false);
    if (ftell(out) > before) fprintf(out, " in the stage %s", stage.key);
  }
}

static void compare_objects(FILE *out, const json_t *saved, const json_t *wanted, bool of_options) {
  FOR_EACH_MEMBER (member, wanted) {
    if (!of_options && strcmp(member.key, STAGES_KEY) == 0)
      compare_stages(out, json_object_get(saved, member.key), member.value);
    else if (json_is_object(member.value))
      compare_objects(out, json_object_get(saved, member.key), member.value, true);
    else
      compare_member(out, member.key, json_object_get(saved, member.key), member.value, of_options);
  }
  FOR_EACH_MEMBER (member, saved)
    if (!json_object_get(wanted, member.key) && !json_is_object(member.value))
      compare_member(out, member.key, member.value, NULL, of_options);
}

PrecisionId definition_precision(const json_t *definition) {
  PrecisionId id = PRECISION_COUNT - 1;
  while (id != PRECISION_F32 &&
         strcmp(precision_of(id)->name, json_text_at(definition, "precision")) != 0)
    id--;
  return id;
}

char *definition_difference(const json_t *saved, const json_t *wanted) {
  // It is named alone, since it changes the digests of the same data and weights too.
  PrecisionId before = definition_precision(saved), now = definition_precision(wanted);
  if (before != now)
    return heap_format("--precision was %s and is now %s", precision_of(before)->name,
                       precision_of(now)->name);
  HeapText text;
  compare_objects(heap_text_begin(&text), saved, wanted, false);
  char *difference = heap_text_end(&text);
  if (*difference) return difference;
  free(difference);
  return NULL;
}

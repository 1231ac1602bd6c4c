#include "compiler/driver/variants.h"

#include "codegen/image/image.h"
#include "compiler/driver/built_in_weights.h"
#include "compiler/driver/description.h"
#include "runtime/support/flags.h"

#include <string.h>

enum { MOST_COMBINATIONS = 256 };

bool variants_read(Arena *arena, const char *text, Request *request, Error *error) {
  const char *equals = strchr(text, '=');
  if (!equals || equals == text)
    return FAIL(error, "--variants takes a const and its values, as in hidden=32,64, not '%s'",
                text);
  VariedConst varied = {.name = arena_format(arena, "%.*s", (int)(equals - text), text)};
  char **values = flag_list(varied.name, equals + 1, &varied.count, error);
  if (!values) return FAIL(error, "--variants %s", error->message);
  varied.values = NEW_ARRAY(arena, const char *, varied.count);
  for (int i = 0; i < varied.count; i++) varied.values[i] = arena_format(arena, "%s", values[i]);
  flag_list_free(values, varied.count);
  PUSH(arena, request->variants, varied);
  return true;
}

static int count_variants(const Request *request) {
  int64_t count = 1;
  for (int i = 0; i < request->variants.count && count <= MOST_COMBINATIONS; i++)
    count *= request->variants.items[i].count;
  return count <= MOST_COMBINATIONS ? (int)count : 0;
}

bool variants_check(const Request *request, Error *error) {
  if (request->variants.count && (request->is_library || request->emits))
    return FAIL(error, "--variants is for a program" REMEDY "choose one value with -D");
  for (int i = 0; i < request->variants.count; i++) {
    const char *name = request->variants.items[i].name;
    bool is_repeated = false;
    for (int k = 0; k < i; k++) is_repeated |= !strcmp(request->variants.items[k].name, name);
    for (int k = 0; k < request->defines.count; k++)
      is_repeated |= !strcmp(request->defines.items[k].name, name);
    if (is_repeated) return FAIL(error, "-D and --variants give %s more than once", name);
  }
  return count_variants(request) ||
         FAIL(error, "--variants has more than %d combinations, and each is compiled whole",
              MOST_COMBINATIONS);
}

// Moves the model file's own value of each const to the front.
static bool put_defaults_first(Arena *arena, const Request *request, Error *error) {
  const Model *plain =
      model_load(arena, request->model_path, request->defines.items, request->defines.count,
                 precision_of(request->targets.options.precision)->accumulate, stderr);
  for (int i = 0; plain && i < request->variants.count; i++) {
    const VariedConst *varied = &request->variants.items[i];
    const char *own = NULL;
    for (int k = 0; k < plain->consts.count; k++)
      if (!strcmp(plain->consts.items[k].name, varied->name)) own = plain->consts.items[k].value;
    if (!own)
      return FAIL(error,
                  "--variants %s: %s has no const of that name" REMEDY
                  "an option can be swept without --variants",
                  varied->name, request->model_path);
    for (int k = 1; k < varied->count; k++) {
      const char *value = varied->values[k];
      if (strcmp(value, own) != 0) continue;
      memmove((void *)(varied->values + 1), (const void *)varied->values, (size_t)k * sizeof value);
      *varied->values = value;
    }
  }
  return plain != NULL;
}

static bool load_variant(Arena *arena, const Request *request, int number, Variant *variant,
                         Error *error) {
  Request own = *request;
  memset(&own.defines, 0, sizeof own.defines);
  for (int i = 0; i < request->defines.count; i++)
    PUSH(arena, own.defines, request->defines.items[i]);
  variant->flags = "";
  for (int i = 0, rest = number; i < request->variants.count; i++) {
    const VariedConst *varied = &request->variants.items[i];
    Define define = {varied->name, varied->values[rest % varied->count]};
    PUSH(arena, own.defines, define);
    variant->flags = arena_format(arena, "%s --%s %s", variant->flags, define.name, define.value);
    rest /= varied->count;
  }
  Blob weights;
  Model *model = model_load_with_weights(arena, &own, &weights, error);
  if (!model && *variant->flags) fprintf(stderr, "note: in the variant%s\n", variant->flags);
  if (!model) return false;
  for (int i = 0; i < model->consts.count; i++)
    for (int k = 0; k < request->variants.count; k++)
      model->consts.items[i].has_variants |=
          !strcmp(model->consts.items[i].name, request->variants.items[k].name);
  variant->model = model;
  variant->program = describe_program(arena, &own, model, weights);
  variant->program.variant = number;
  if (number + 1 < count_variants(request))
    variant->program.next_variant_symbol = program_symbol(arena, number + 1);
  return true;
}

VariantList variants_load(Arena *arena, const Request *request, Error *error) {
  VariantList variants = {0};
  error->message[0] = '\0'; // a fault in the model is printed as a diagnostic
  if (request->variants.count && !put_defaults_first(arena, request, error)) return variants;
  for (int number = 0; number < count_variants(request); number++) {
    Variant variant = {0};
    if (!load_variant(arena, request, number, &variant, error)) return (VariantList){0};
    PUSH(arena, variants, variant);
  }
  return variants;
}

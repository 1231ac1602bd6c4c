#include "compiler/interop/keras/optimizer.h"

#include "compiler/interop/keras/classes.h"
#include "compiler/interop/keras/versions.h"

#include <math.h>

// The states lie in a scope of this name, so an optimizer that the user writes starts afresh.
static const char SCOPE[] = "saved";

static bool is_optimizer(const Keras *keras, const char *classes) {
  return is_among(class_of(keras->optimizer), classes);
}

static const json_t *setting(const Keras *keras, const char *key) {
  return json_object_get(config_of(keras->optimizer), key);
}

// Keras 2.11 brought new optimizers, with other formulas and another order of states.
static bool is_legacy(const Keras *keras) {
  return keras->is_version2 && json_is_object(keras->optimizer) && !setting(keras, "use_ema");
}

// How fast Nadam's momentum warms up.
static double schedule_decay(const Keras *keras) {
  const json_t *given = setting(keras, "schedule_decay");
  return is_legacy(keras) ? json_number_value(given ? given : setting(keras, "decay")) : 1;
}

static int32_t accumulation_steps(const Keras *keras) {
  int64_t steps = json_integer_value(setting(keras, "gradient_accumulation_steps"));
  return steps > 1 && steps <= INT32_MAX ? (int32_t)steps : 1;
}

bool optimizer_read(Keras *keras, Error *error) {
  const json_t *training = keras->saved.training;
  const json_t *optimizer = json_object_get(training, "optimizer");
  if (!optimizer) optimizer = json_object_get(training, "optimizer_config");
  const json_t *inner = json_object_get(config_of(optimizer), "inner_optimizer");
  if (inner) optimizer = inner; // of a LossScaleOptimizer, which f32 does not need
  keras->optimizer = is_nothing(optimizer) ? NULL : optimizer;
  if (!keras->optimizer || !keras->saved.optimizer.count) return true;
  const Hdf5Array *first = keras->saved.optimizer.items[0];
  keras->resumes = true;
  if (first->form.rank) return true; // some old optimizers saved no count
  if (!hdf5_admit(&keras->saved.weights, first, error) ||
      !hdf5_read(&keras->saved.weights, first, 0, 1, NUMBER_I32, &keras->saved_steps, error))
    return false;
  int32_t waiting = keras->saved_steps % accumulation_steps(keras); // Keras counts batches
  if (waiting)
    import_note(keras->import,
                "the gradients that %d batches had gathered for the next update are left out",
                waiting);
  keras->saved_steps /= accumulation_steps(keras);
  keras->resumes = keras->saved_steps > 0;
  return true;
}

// ---- The call ----

static void adapt_legacy(Keras *keras, const Phrase *phrase, json_t *config) {
  rename_key(config, "lr", "learning_rate");
  if (is_multi_backend(keras)) rename_key(config, "clipnorm", "global_clipnorm");
  if (is_optimizer(keras, "Adagrad") && !setting(keras, "initial_accumulator_value"))
    json_object_set_new(config, "initial_accumulator_value", json_real(0));
  if (is_optimizer(keras, "Adagrad RMSprop") && is_nothing(setting(keras, "momentum")))
    json_object_set_new(config, "epsilon_in_root", json_false());
  if (is_optimizer(keras, "Nadam"))
    json_object_set_new(config, "schedule_decay", json_real(schedule_decay(keras)));
  else if (!is_nothing(setting(keras, "decay")))
    set_spelt(
        config, "learning_rate",
        arena_format(keras->arena, "inverse_time_decay(%s, %s, 1, %s)", spell_step(keras),
                     spell_value(phrase, "learning_rate", json_object_get(config, "learning_rate")),
                     spell_value(phrase, "decay", setting(keras, "decay"))));
  json_object_del(config, "decay");
}

// Adds the arguments that the compiler reads for all optimizers.
static const char *with_common(const Phrase *phrase, const char *text) {
  static const char *const keys[] = {"gradient_accumulation_steps", "use_ema", "ema_momentum",
                                     "ema_overwrite_frequency"};
  Keras *keras = phrase->keras;
  bool averages = !is_nothing(setting(keras, "use_ema"));
  for (int i = 0; i < (averages ? COUNT_OF(keys) : 1); i++) {
    const json_t *value = setting(keras, keys[i]);
    if (value && !json_is_null(value))
      text = with_named(keras->arena, text, keys[i],
                        i == 1 ? "true" : spell_value(phrase, keys[i], value));
  }
  if (averages && keras->is_version2 && !keras->resumes)
    import_note(keras->import,
                "the moving average starts after the first step, where Keras 2 started it before");
  if (keras->resumes) text = with_named(keras->arena, text, "name", quoted(keras->arena, SCOPE));
  return strchr(text, '(') ? text : arena_format(keras->arena, "%s()", text);
}

// Muon leaves the weights whose paths hold this word to AdamW.
static bool is_embedding(const Keras *keras, const char *path) {
  return path && strstr(path, "embedding") && !json_is_false(setting(keras, "exclude_embeddings"));
}

static bool has_embeddings(const Keras *keras) {
  for (int i = 0; i < keras->layers.count; i++) {
    const KerasLayer *layer = keras->layers.items[i];
    const LayerKind *kind = layer_kind(layer->class);
    if (kind && kind->weights[0].name && layer->path && !layer->is_frozen &&
        (is_embedding(keras, layer->path) || is_embedding(keras, kind->weights[0].name)))
      return true;
  }
  return false;
}

static const char *spell_muon(const Phrase *phrase, const char *text) {
  const Keras *keras = phrase->keras;
  if (!has_embeddings(keras)) return text;
  if (!is_nothing(setting(keras, "global_clipnorm")))
    import_refuse(keras->import, phrase->place, "global_clipnorm, together with embeddings");
  const char *pattern = "\"*embedding*\"";
  return arena_format(keras->arena, "[%s, %s]", with_named(keras->arena, text, "except", pattern),
                      with_named(keras->arena, with_named(keras->arena, text, "only", pattern),
                                 "is_adamw", "true"));
}

const char *spell_optimizer(Keras *keras) {
  Phrase phrase = {.keras = keras, .place = "the optimizer"};
  const json_t *optimizer = keras->optimizer;
  if (json_is_object(optimizer)) {
    json_t *copy = editable(keras, optimizer), *config = editable(keras, config_of(optimizer));
    if (is_legacy(keras)) adapt_legacy(keras, &phrase, config);
    const Declaration *def = signature_of(keras, class_of(optimizer));
    if (keras->resumes && def && has_parameter(def, "iterations"))
      set_spelt(config, "iterations", spell_step(keras));
    remove_keys(keras->arena, config, "use_ema gradient_accumulation_steps exclude_embeddings");
    json_object_set(copy, "config", config);
    optimizer = copy;
  }
  const char *text = with_common(&phrase, spell_function(&phrase, "optimizers.model", optimizer));
  return is_optimizer(keras, "Muon") ? spell_muon(&phrase, text) : text;
}

// ---- The state ----

// Stored states in their order, by their names in the library. The first `interleaved` alternate
// for each weight, and each of the others goes through all weights by itself.
typedef struct {
  const char *names[3];
  int interleaved;
} StateOrder;

static const char *if_set(const Keras *keras, const char *key, const char *name) {
  return is_nothing(setting(keras, key)) ? NULL : name;
}

static StateOrder state_order(const Keras *keras) {
  int pair = is_legacy(keras) ? 1 : 2;
  if (is_optimizer(keras, "Adam AdamW Nadam Lamb Muon ScheduleFreeAdamW"))
    return (StateOrder){{"momentum", "velocity", if_set(keras, "amsgrad", "highest_velocity")},
                        pair};
  if (is_optimizer(keras, "RMSprop"))
    return (StateOrder){{"velocity", if_set(keras, "momentum", "last_change"),
                         if_set(keras, "centered", "average_gradient")},
                        1};
  if (is_optimizer(keras, "SGD")) return (StateOrder){{if_set(keras, "momentum", "velocity")}, 1};
  if (is_optimizer(keras, "Adagrad")) return (StateOrder){{"accumulator"}, 1};
  if (is_optimizer(keras, "Adadelta"))
    return (StateOrder){{"squared_gradient", "squared_change"}, pair};
  if (is_optimizer(keras, "Adamax")) return (StateOrder){{"momentum", "largest"}, pair};
  if (is_optimizer(keras, "Lion")) return (StateOrder){{"momentum"}, 1};
  if (is_optimizer(keras, "Ftrl")) return (StateOrder){{"accumulator", "linear"}, 2};
  if (is_optimizer(keras, "Adafactor")) return (StateOrder){{"rows", "columns", "velocity"}, 3};
  return (StateOrder){0};
}

// Goes through the stored arrays, which have no names to rely on.
typedef struct {
  const Keras *keras;
  int next;
  bool fits;
  SavedTensors found;
} Matcher;

static const char *state_path(const Keras *keras, SavedTensor weight, const char *state) {
  if (!weight.name || !*state) return NULL;
  bool is_second = is_optimizer(keras, "Muon") && is_embedding(keras, weight.name);
  return arena_format(keras->arena, "optimizer/%s%s/%s/%s", is_second ? "#2/" : "", weight.name,
                      strcmp(state, "average") == 0 ? "with_ema" : SCOPE, state);
}

// Single numbers between the states are counters and placeholders. NULL if another shape is next.
static const Hdf5Array *next_of_shape(Matcher *matcher, int rank, const int64_t *shape) {
  const Saved *saved = &matcher->keras->saved;
  for (; matcher->next < saved->optimizer.count; matcher->next++) {
    const Array *form = &saved->optimizer.items[matcher->next]->form;
    if (form->rank == rank && memcmp(form->shape, shape, (size_t)rank * sizeof *shape) == 0)
      return saved->optimizer.items[matcher->next++];
    if (array_size(form) != 1) break;
  }
  return NULL;
}

static void match_state(Matcher *matcher, SavedTensor weight, const char *state) {
  Array form = weight.array->form;
  bool is_factor = is_among(state, "rows columns"); // Adafactor's, of a matrix
  if (is_factor && form.rank < 2) return;
  if (is_optimizer(matcher->keras, "Muon") && strcmp(state, "velocity") == 0 && form.rank == 2 &&
      !is_embedding(matcher->keras, weight.name))
    return;
  if (strcmp(state, "columns") == 0) form.shape[form.rank - 2] = form.shape[form.rank - 1];
  const Hdf5Array *array = next_of_shape(matcher, form.rank - is_factor, form.shape);
  // Some versions also keep the product of the factors, which the next step makes anew.
  if (!is_factor && form.rank >= 2 && is_optimizer(matcher->keras, "Adafactor")) return;
  matcher->fits &= array != NULL;
  PUSH(matcher->keras->arena, matcher->found,
       (SavedTensor){state_path(matcher->keras, weight, state), array, weight.is_flipped});
}

// Not every version saves this product of Nadam's momenta.
static void add_nadam_products(const Keras *keras, SavedTensors trained) {
  enum { MOST_FACTORS = 100000 };
  double beta = json_number_value(setting(keras, "beta_1")), decay = schedule_decay(keras);
  double *product = NEW(keras->arena, double);
  *product = 1;
  for (int step = 1; step <= keras->saved_steps && step < MOST_FACTORS; step++)
    *product *= beta * (1 - 0.5 * pow(0.96, decay * step));
  for (int i = 0; i < trained.count; i++)
    if (trained.items[i].name)
      import_weight(keras->import, state_path(keras, trained.items[i], "so_far"),
                    array_dense(product, NUMBER_F64, 0, (int64_t[]){1}));
}

SavedTensors optimizer_states(const Keras *keras, SavedTensors trained) {
  if (!keras->resumes) return (SavedTensors){0};
  bool saves_rate = !keras->is_version2 && json_is_number(setting(keras, "learning_rate"));
  Matcher matcher = {keras, .next = (keras->saved_steps > 0) + saves_rate, .fits = true};
  StateOrder order = state_order(keras);
  for (int i = 0; i < trained.count && if_set(keras, "use_ema", ""); i++)
    match_state(&matcher, trained.items[i], "average");
  for (int i = 0; i < trained.count && accumulation_steps(keras) > 1; i++)
    match_state(&matcher, trained.items[i], ""); // gradients that wait for an update
  for (int i = 0; i < trained.count && order.names[0]; i++)
    for (int k = 0; k < order.interleaved; k++)
      match_state(&matcher, trained.items[i], order.names[k]);
  for (int k = order.interleaved; k < COUNT_OF(order.names); k++)
    for (int i = 0; i < trained.count && order.names[k]; i++)
      match_state(&matcher, trained.items[i], order.names[k]);
  for (int i = matcher.next; i < keras->saved.optimizer.count && order.names[0]; i++)
    matcher.fits &= array_size(&keras->saved.optimizer.items[i]->form) == 1;
  if (!matcher.fits) {
    import_note(keras->import,
                "the optimizer's saved state does not fit the weights that are "
                "trained, so it starts afresh, as it does when Keras loads this file");
    return (SavedTensors){0};
  }
  int32_t *steps = arena_copy(keras->arena, &keras->saved_steps, sizeof *steps);
  import_weight(keras->import, "optimizer/saved_steps",
                array_dense(steps, NUMBER_I32, 0, (int64_t[]){1}));
  if (is_optimizer(keras, "Nadam")) add_nadam_products(keras, trained);
  return matcher.found;
}

#include "compiler/interop/keras/training.h"

#include "compiler/interop/keras/masks.h"
#include "compiler/interop/keras/optimizer.h"
#include "compiler/interop/keras/versions.h"

// Keras takes one setting for all outputs, a list of them, or a dict by the outputs' names.
static const json_t *share_of(const Keras *keras, const json_t *setting, int output) {
  const KerasTensors *outputs = &keras->model->outputs;
  if (json_is_object(setting) && !*class_of(setting)) {
    const KerasCall *call = outputs->items[output].call;
    json_t *named = json_object_get(config_of(keras->saved.model), "output_layers");
    FOR_EACH_MEMBER (member, named) {
      const char *layer = json_string_value(json_array_get(member.value, 0));
      if (layer && strcmp(layer, call->layer->name) == 0 && json_object_get(setting, member.key))
        return json_object_get(setting, member.key);
    }
    return json_object_get(setting, call->layer->name);
  }
  return json_array_size(setting) == (size_t)outputs->count
             ? json_array_get(setting, (size_t)output)
             : setting;
}

static const json_t *with_usual_name(const Keras *keras, const json_t *value) {
  static const char *const short_names[][2] = {{"acc", "accuracy"},
                                               {"bce", "binary_crossentropy"},
                                               {"kld", "kl_divergence"},
                                               {"KLD", "kl_divergence"},
                                               {"BCE", "binary_crossentropy"},
                                               {"kullback_leibler_divergence", "kl_divergence"},
                                               {"huber_loss", "huber"}};
  // Keras 2 saves the form of accuracy that it chose, which before fit() is a guess.
  if (strcmp(class_of(value), "MeanMetricWrapper") == 0 &&
      is_among(json_text_at(config_of(value), "name"), "acc accuracy"))
    return keep(keras, json_string("accuracy"));
  for (int i = 0; i < COUNT_OF(short_names); i++)
    if (json_is_string(value) && strcmp(json_string_value(value), short_names[i][0]) == 0)
      return keep(keras, json_string(short_names[i][1]));
  return value;
}

static const char *output_mask(const Keras *keras, int output) {
  return mask_of(keras, keras->model->outputs.items[output]);
}

static const json_t *loss_of(const Keras *keras, int output) {
  return with_usual_name(keras,
                         share_of(keras, json_object_get(keras->saved.training, "loss"), output));
}

static const json_t *without_reduction(const Keras *keras, const json_t *loss) {
  json_t *copy = editable(keras, loss), *config = editable(keras, config_of(loss));
  json_object_del(config, "reduction");
  json_object_set(copy, "config", config);
  return copy;
}

static const char *spell_loss(const Phrase *phrase, int output) {
  Keras *keras = phrase->keras;
  Arena *arena = keras->arena;
  const json_t *loss = loss_of(keras, output);
  if (is_nothing(loss)) return "none";
  bool is_summed = strcmp(json_text_at(config_of(loss), "reduction"), "sum") == 0;
  const char *text =
      spell_function(phrase, "losses.model", is_summed ? without_reduction(keras, loss) : loss);
  if (is_summed && (output_mask(keras, output) || strstr(text, "ignore_class")))
    import_refuse(keras->import, phrase->place, "a sum as its reduction, together with a mask");
  if (is_summed)
    text = arena_format(arena, "%s(loss = %s)", use_def_named(keras, "summed_loss"), text);
  bool clips = is_multi_backend(keras) && saved_before(keras, "2.3");
  if ((clips || is_from_theano(keras)) && strstr(text, "crossentropy"))
    text = arena_format(arena, "%s(loss = %s)", use_def_named(keras, "without_logits"), text);
  if (!output_mask(keras, output)) return text;
  if (output_mask(keras, output) == LOST_MASK)
    import_refuse(keras->import, phrase->place, "its mask cannot be followed through the layers");
  const json_t *ignored = json_object_get(config_of(loss), "ignore_class");
  bool rescales = clips || saved_before(keras, "2.2.4") || !saved_before(keras, "2.10");
  return arena_format(arena, "masked_loss(loss = %s%s%s%s)", text,
                      json_is_integer(ignored) ? ", ignore_class = " : "",
                      json_is_integer(ignored) ? spell_value(phrase, "", ignored) : "",
                      rescales ? "" : ", rescales = false");
}

static const char *spell_loss_weight(const Phrase *phrase, int output) {
  const json_t *weights = json_object_get(phrase->keras->saved.training, "loss_weights");
  const json_t *weight = is_nothing(weights) ? NULL : share_of(phrase->keras, weights, output);
  return weight ? spell_value(phrase, "loss_weights", weight) : "1";
}

// A copy of the metric in the terms of the library.
static const json_t *adapted_metric(const Keras *keras, const json_t *metric) {
  if (json_is_string(metric))
    return strcmp(json_string_value(metric), "cosine_similarity") == 0
               ? keep(keras, json_string("cosine"))
               : metric;
  const char *class = class_of(metric);
  if (!json_is_object(config_of(metric))) return metric;
  json_t *copy = editable(keras, metric), *config = editable(keras, config_of(metric));
  json_object_set(copy, "config", config);
  if (strcmp(class, "CosineSimilarity") == 0 && !strstr(json_text_at(metric, "module"), "losses") &&
      !json_object_get(config, "reduction"))
    json_object_set_new(copy, "class_name", json_string("cosine"));
  static const char *const renamed[][2] = {{"Accuracy", "exact_accuracy"},
                                           {"LogCoshError", "log_cosh"},
                                           {"OneHotIoU", "iou"},
                                           {"OneHotMeanIoU", "iou"}};
  for (int i = 0; i < COUNT_OF(renamed); i++)
    if (strcmp(class, renamed[i][0]) == 0)
      json_object_set_new(copy, "class_name", json_string(renamed[i][1]));
  if (strncmp(class, "OneHot", 6) == 0) json_object_set_new(config, "sparse_y_true", json_false());
  if (strcmp(class, "MeanIoU") == 0) {
    if (json_is_false(json_object_get(config, "sparse_y_pred")) &&
        json_integer_at(config, "axis") == -1)
      remove_keys(keras->arena, config, "num_classes axis");
    else
      json_object_set_new(copy, "class_name", json_string("iou"));
  }
  json_t *thresholds = json_object_get(config, "thresholds");
  if (json_is_null(thresholds))
    json_object_del(config, "thresholds");
  else if (json_array_size(thresholds) == 1 && strcmp(class, "AUC") != 0)
    json_object_set(config, "thresholds", json_array_get(thresholds, 0));
  if (is_among(class, "F1Score FBetaScore") &&
      !json_is_number(json_object_get(config, "threshold")))
    json_object_set_new(config, "threshold", json_string("highest"));
  return copy;
}

// A name that the user chose stays, if it is a plain word. Otherwise NULL.
static const char *own_name(const Keras *keras, const json_t *metric, const char *spelt) {
  const char *name = json_text_at(config_of(metric), "name"),
             *usual = snake_case(keras->arena, class_of(metric));
  bool is_reserved = is_among(name, "loss event epoch rows seconds learning_rate regularization") ||
                     strncmp(name, "val_", 4) == 0;
  if (!*name || is_reserved || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] ||
      strstr(class_of(metric), "Wrapper") || strncmp(name, usual, strlen(usual)) == 0 ||
      strncmp(name, spelt, strcspn(spelt, "(")) == 0)
    return NULL;
  return name;
}

// Until TensorFlow 2.2, "accuracy" looked at the loss before it looked at the shapes.
static bool means_binary_accuracy(const Keras *keras, int output) {
  const json_t *loss = loss_of(keras, output);
  return (is_multi_backend(keras) || saved_before(keras, "2.3")) &&
         is_among(json_is_string(loss) ? json_string_value(loss) : class_of(loss),
                  "binary_crossentropy BinaryCrossentropy");
}

// Keras parts two classes at 0.5 even where the loss takes the output as logits.
static const char *with_threshold(const Keras *keras, const char *metric, const char *stem,
                                  int output) {
  const json_t *loss = loss_of(keras, output);
  const char *name =
      snake_case(keras->arena, json_is_string(loss) ? json_string_value(loss) : class_of(loss));
  bool takes_logits = is_among(name, "hinge squared_hinge") ||
                      json_is_true(json_object_get(config_of(loss), "from_logits"));
  if (!takes_logits || strstr(metric, "threshold") || strstr(metric, "top_k")) return metric;
  if (is_among(stem, "precision recall"))
    return with_named(keras->arena, metric, "thresholds", "0.5");
  const char *binary = strstr(name, "categorical") ? "binary_accuracy" : "accuracy binary_accuracy";
  return is_among(stem, binary) ? with_named(keras->arena, metric, "threshold", "0.5") : metric;
}

static const char *spell_metric(const Phrase *around, const json_t *metric, int output) {
  Keras *keras = around->keras;
  Arena *arena = keras->arena;
  Phrase phrase = *around;
  if (*class_of(metric)) phrase.place = arena_format(arena, "the metric %s", class_of(metric));
  const char *text =
      spell_function(&phrase, "metrics.model losses.model", adapted_metric(keras, metric));
  const char *name = own_name(keras, metric, text);
  const char *stem = arena_format(arena, "%.*s", (int)strcspn(text, "("), text);
  if (is_among(stem, "f1_score fbeta_score") && !*json_text_at(config_of(metric), "average"))
    import_refuse(keras->import, phrase.place, "without `average`, it has a value for each class");
  if (strstr(text, "thresholds = [") && strcmp(stem, "auc") != 0)
    import_refuse(keras->import, phrase.place, "it has a value for each of several thresholds");
  if (strstr(text, "num_regressors") && saved_before(keras, "3.16"))
    import_refuse(keras->import, phrase.place, "older versions count its samples otherwise");
  if (strstr(text, "class_aggregation = none"))
    import_refuse(keras->import, phrase.place, "it has a value for each output");
  bool is_changed = strcmp(text, "accuracy") == 0 && means_binary_accuracy(keras, output);
  if (is_changed) text = "binary_accuracy";
  text = with_threshold(keras, text, stem, output);
  // Keras 3 masks only the metrics that are means.
  bool is_mean = !is_among(stem, "root_mean_squared_error r2_score precision recall f1_score "
                                 "fbeta_score auc mean_iou iou binary_iou true_positives "
                                 "true_negatives false_positives false_negatives") &&
                 !strstr(stem, "_at_");
  if (output_mask(keras, output) && (is_mean || keras->is_version2)) {
    if (!is_mean) import_refuse(keras->import, phrase.place, "it cannot leave out padded steps");
    const Declaration *def = signature_of(keras, stem);
    text = arena_format(arena, "masked_metric(metric = %s, better = \"%s\")", text,
                        def && has_parameter(def, "better") ? "higher" : "lower");
    is_changed = true;
  }
  return name || is_changed ? with_named(arena, text, "name", quoted(arena, name ? name : stem))
                            : text;
}

static const char *spell_metrics(const Phrase *phrase, int output) {
  Keras *keras = phrase->keras;
  Text text = {.arena = keras->arena};
  const char *const keys[] = {"metrics", "weighted_metrics"}; // alike without sample weights
  for (int k = 0; k < COUNT_OF(keys); k++) {
    const json_t *metrics = json_object_get(keras->saved.training, keys[k]);
    bool is_flat = json_is_array(metrics) && !json_is_array(json_array_get(metrics, 0));
    if (!is_flat || (!keras->is_version2 && keras->model->outputs.count > 1))
      metrics = share_of(keras, metrics, output);
    if (!json_is_array(metrics)) metrics = keep(keras, json_pack("[O*]", metrics));
    for (size_t i = 0; i < json_array_size(metrics); i++) {
      const json_t *metric = with_usual_name(keras, json_array_get(metrics, i));
      if (json_is_null(metric)) continue;
      int refusals = keras->import->refusals.count;
      const char *spelt = spell_metric(phrase, metric, output);
      if (!leave_out_refused(keras, refusals))
        text_add(&text, "%s%s", text.length ? ", " : "", spelt);
    }
  }
  return arena_format(keras->arena, "[%s]", text_string(&text));
}

typedef const char *Speller(const Phrase *phrase, int output);

// One value if all outputs agree, and else a list.
static const char *by_output(Keras *keras, const char *place, Speller *spell) {
  Phrase phrase = {.keras = keras, .place = place};
  Text list = {.arena = keras->arena};
  const char *first = NULL;
  bool all_agree = true;
  for (int i = 0; i < keras->model->outputs.count; i++) {
    const char *spelt = spell(&phrase, i);
    if (!first) first = spelt;
    all_agree = all_agree && strcmp(spelt, first) == 0;
    text_add(&list, "%s%s", i ? ", " : "", spelt);
  }
  return all_agree ? first : arena_format(list.arena, "[%s]", text_string(&list));
}

static bool adds_losses(const Keras *keras) {
  for (int i = 0; i < keras->layers.count; i++)
    if (is_class(keras->layers.items[i], "AddLoss")) return true;
  return false;
}

// The package of that name never saved what model.add_loss() was given.
static void note_unsaved_terms(const Keras *keras) {
  for (int i = 0; i < keras->model->outputs.count && is_multi_backend(keras); i++)
    if (is_nothing(loss_of(keras, i)))
      import_note(keras->import,
                  "an output has no loss, and Keras %s did not save the terms of "
                  "add_loss(); if the model had any, write them with add_loss",
                  keras->saved.version);
}

void training_write(Keras *keras) {
  if (!keras->optimizer) return;
  note_unsaved_terms(keras);
  if (is_nothing(json_object_get(keras->saved.training, "loss")) && !adds_losses(keras)) {
    keras->resumes = false;
    return;
  }
  int refusals = keras->import->refusals.count;
  const char *loss = by_output(keras, "the loss", spell_loss);
  const char *weighting = by_output(keras, "the loss", spell_loss_weight);
  const char *rule = spell_optimizer(keras);
  refuse_only_training(keras, refusals);
  const char *measures = by_output(keras, "a metric", spell_metrics);

  Text *block = &keras->import->training;
  text_add(block, "train {\n");
  add_code_line(block, arena_format(keras->arena, "  loss = %s", loss));
  if (strcmp(weighting, "1") != 0) text_add(block, "  loss_weights = %s\n", weighting);
  if (keras->resumes)
    text_add(block,
             "  # Under this name, the imported weights hold the state that it had reached.\n");
  add_code_line(block, arena_format(keras->arena, "  optimizer = %s", rule));
  if (strcmp(measures, "[]") != 0)
    add_code_line(block, arena_format(keras->arena, "  metrics = %s", measures));
  text_add(block, "}\n");
}

#include "compiler/interop/keras/saved.h"

#include "compiler/interop/keras/keras.h"
#include "runtime/formats/json.h"

#include <ctype.h>
#include <limits.h>

enum { MOST_BYTES = 100 << 20 }; // of text

// ---- Looking into a configuration ----

bool is_nothing(const json_t *value) {
  if (json_is_number(value)) return json_number_value(value) == 0;
  return !json_is_true(value) &&
         !(json_array_size(value) + json_object_size(value) + json_string_length(value));
}

const char *class_of(const json_t *object) {
  const char *name = json_text_at(object, "class_name");
  return strncmp(name, "Custom>", 7) == 0 ? name + 7 : name; // Keras 2 has its optimizers there
}

const char *saved_class_of(const json_t *object) {
  const char *name = json_text_at(object, "saved_class");
  return *name ? name : class_of(object);
}

const json_t *config_of(const json_t *object) {
  return json_object_get(object, "config");
}

bool is_custom(const json_t *object) {
  if (!json_object_get(object, "module")) return false;
  const char *module = json_text_at(object, "module");
  if (strncmp(module, "tf_", 3) == 0) module += 3;
  return strcmp(module, "keras") != 0 && strncmp(module, "keras.", 6) != 0;
}

const char *snake_case(Arena *arena, const char *name) {
  char *result = arena_allocate(arena, strlen(name) + 1, 2), *end = result;
  for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
    if (end > result && isupper(*at) && (islower(at[-1]) || islower(at[1]))) *end++ = '_';
    *end++ = (char)tolower(*at);
  }
  return result;
}

// ---- Python's JSON ----

// Python writes NaN and Infinity, which JSON lacks. They become null, and a number beyond f32.
static Bytes standard_json(Arena *arena, Bytes text) {
  static const char huge[] = "1.0e+300"; // as long as "Infinity"
  unsigned char *copy = arena_copy(arena, text.data, text.size);
  Text result = {.arena = arena};
  size_t start = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size; i++) {
    if (copy[i] == '\\') {
      i++;
      continue;
    }
    in_string ^= copy[i] == '"';
    if (in_string) continue;
    if (bytes_start_with(bytes_from(text, i), "Infinity", 8))
      memcpy(copy + i, huge, sizeof huge - 1);
    if (!bytes_start_with(bytes_from(text, i), "NaN", 3)) continue;
    text_add(&result, "%.*snull", (int)(i - start), copy + start);
    start = i + 3;
  }
  if (!start) return (Bytes){copy, text.size};
  text_add(&result, "%.*s", (int)(text.size - start), copy + start);
  return bytes_of(text_string(&result));
}

// Returns what stands in the value's place, which may lie inside it.
static json_t *without_tuples(json_t *value) {
  if (strcmp(class_of(value), "__tuple__") == 0) {
    json_t *items = json_object_get(value, "items");
    if (!items) items = json_object_get(config_of(value), "value");
    if (json_is_array(items)) value = items;
  }
  size_t index = 0;
  json_t *item = NULL;
  json_array_foreach(value, index, item) json_array_set(value, index, without_tuples(item));
  for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
    json_object_iter_set(value, at, without_tuples(json_object_iter_value(at)));
  return value;
}

static json_t *parse(const Import *import, Bytes text, Error *error) {
  json_t *root = NULL;
  if (text.size > MOST_BYTES)
    error_set(error, "%s: its JSON is past the limit of %d MiB", import->path, MOST_BYTES >> 20);
  else
    root = json_parse(import->path, standard_json(import->arena, text), JSON_ALLOW_NUL, error);
  without_tuples(root);
  return root;
}

// ---- Containers ----

// A long list is split into weight_names0, weight_names1 and so on.
static Hdf5Texts listed_names(Arena *arena, const Hdf5 *file, const char *group, const char *list) {
  LIST(const char *) names = {0};
  for (int part = -1;; part++) {
    Hdf5Texts more =
        hdf5_texts(file, group, part < 0 ? list : arena_format(arena, "%s%d", list, part));
    if (!more.count && part >= 0) break;
    for (int i = 0; i < more.count; i++) // the states of random layers are no weights
      if (*list != 'w' ||
          (!strstr(more.items[i], "seed_generator") && !strstr(more.items[i], "StateVar")))
        PUSH(arena, names, more.items[i]);
  }
  return (Hdf5Texts){names.items, names.count};
}

static StoredWeights legacy_weights(Arena *arena, const Hdf5 *file, const char *group) {
  StoredWeights weights = {0};
  Hdf5Texts names = listed_names(arena, file, group, "weight_names");
  for (int i = 0; i < names.count; i++) {
    StoredWeight weight = {names.items[i],
                           hdf5_find(file, arena_format(arena, "%s/%s", group, names.items[i])),
                           false};
    PUSH(arena, weights, arena_copy(arena, &weight, sizeof weight));
  }
  return weights;
}

// False if the file is laid out otherwise.
static bool index_legacy(Saved *saved, Arena *arena) {
  const Hdf5 *file = &saved->weights;
  Hdf5Texts layers = listed_names(arena, file, ".", "layer_names");
  const char *folder = layers.count ? "" : "model_weights/";
  if (!layers.count) layers = listed_names(arena, file, "model_weights", "layer_names");
  saved->lists.arena = arena;
  for (int i = 0; i < layers.count; i++) {
    const char *name = layers.items[i];
    StoredWeights list = legacy_weights(arena, file, arena_format(arena, "%s%s", folder, name));
    *table_place(&saved->lists, name, strlen(name)) = arena_copy(arena, &list, sizeof list);
    if (list.count) PUSH(arena, saved->order, name);
  }
  StoredWeights states = legacy_weights(arena, file, "optimizer_weights");
  for (int i = 0; i < states.count; i++)
    if (states.items[i]->array) PUSH(arena, saved->optimizer, states.items[i]->array);
  return layers.count > 0;
}

static bool open_legacy(Saved *saved, const Import *import, Error *error) {
  Hdf5 *file = &saved->weights;
  saved->is_legacy = true;
  if (!hdf5_open(file, import->path, import->file, error)) return false;
  const char *model = hdf5_text(file, ".", "model_config");
  const char *training = hdf5_text(file, ".", "training_config");
  saved->version = hdf5_text(file, ".", "keras_version");
  saved->backend = hdf5_text(file, ".", "backend");
  index_legacy(saved, import->arena);
  return (saved->model = parse(import, bytes_of(model ? model : ""), error)) &&
         (!training || (saved->training = parse(import, bytes_of(training), error)));
}

static bool read_member(const Saved *saved, const char *name, Content *content, Error *error) {
  const Archive *archive = &saved->archive;
  const Member *member = archive_find(archive, name);
  if (member) return archive_read(archive, member, content, error);
  const char *hint = "";
  if (archive_find(archive, "saved_model.pb"))
    hint = ": it is a SavedModel; load it in Keras 2, and save it with a name that ends in .keras";
  else if (archive_find(archive, "data.pkl"))
    hint = ": it is PyTorch's; export the model with torch.onnx.export";
  else if (archive_find(archive, "model.weights.json"))
    hint = ": its weights are in shards; save it without max_shard_size";
  return FAIL(error, "%s is not a Keras model with a %s%s", archive->path, name, hint);
}

static json_t *parse_member(const Saved *saved, const Import *import, const char *name,
                            Error *error) {
  Content content = {0};
  json_t *root =
      read_member(saved, name, &content, error) ? parse(import, content.bytes, error) : NULL;
  buffer_free(&content.owned);
  return root;
}

// Versions differ in their attributes' underscores, and some wrote the backslashes of Windows.
static const char *usual_path(Arena *arena, const char *path) {
  Text text = {.arena = arena};
  for (char *rest = arena_format(arena, "%s", path), *part = NULL; (part = strsep(&rest, "/\\"));) {
    part += *part == '_';
    text_add(&text, "%s%s", text.length ? "/" : "",
             strcmp(part, "layer_checkpoint_dependencies") == 0 ? "layers" : part);
  }
  return text_string(&text);
}

static void list_optimizer(Saved *saved, Arena *arena, const char *group) {
  for (const Hdf5Array *array = NULL;
       (array = hdf5_find(&saved->weights,
                          arena_format(arena, "%s/vars/%d", group, saved->optimizer.count)));)
    PUSH(arena, saved->optimizer, array);
}

static void index_weights(Saved *saved, Arena *arena) {
  const Hdf5 *file = &saved->weights;
  saved->stored.arena = arena;
  for (int i = 0; i < file->arrays.count; i++) {
    StoredWeight *weight = NEW(arena, StoredWeight);
    const char *path = usual_path(arena, file->arrays.items[i]->path);
    *weight = (StoredWeight){.path = path, .array = file->arrays.items[i]};
    if (strncmp(path, "layers/", 7) != 0 || strstr(path, "generator/")) continue;
    PUSH(arena, saved->all_stored, weight);
    *table_place(&saved->stored, path, strlen(path)) = weight;
    for (size_t end = 0; path[end] && end < PATH_MAX; end++)
      if (path[end] == '/') *table_place(&saved->stored, path, end + 1) = weight;
  }
  list_optimizer(saved, arena, "optimizer/inner_optimizer");
  if (!saved->optimizer.count) list_optimizer(saved, arena, "optimizer");
}

static bool open_archive(Saved *saved, const Import *import, Error *error) {
  bool is_folder = !import->file.data;
  if (!(is_folder ? archive_open_folder(&saved->archive, import->path, error)
                  : archive_view(&saved->archive, import->path, import->file, error)) ||
      !(saved->model = parse_member(saved, import, "config.json", error)))
    return false;
  json_auto_t *metadata = parse_member(saved, import, "metadata.json", error);
  saved->version = arena_format(import->arena, "%.20s", json_text_at(metadata, "keras_version"));
  saved->training = json_incref(json_object_get(saved->model, "compile_config"));
  Content *weights = &saved->weights_file;
  if (!read_member(saved, "model.weights.h5", weights, error) ||
      !hdf5_open(&saved->weights, weights->name, weights->bytes, error))
    return false;
  index_weights(saved, import->arena);
  return true;
}

// Editors may put a byte-order mark first.
static Bytes json_proper(Bytes file) {
  if (bytes_start_with(file, "\xEF\xBB\xBF", 3)) file = bytes_from(file, 3);
  while (file.size && isspace(*file.data)) file = bytes_from(file, 1);
  return file;
}

bool is_keras_json(Bytes file) {
  return bytes_start_with(json_proper(file), "{", 1) &&
         memmem(file.data, file.size, "\"class_name\"", strlen("\"class_name\""));
}

// Keras 3 writes no version into the JSON, and Keras 1 at first wrote none either.
static bool open_pair(Saved *saved, const Import *import, Error *error) {
  Content *weights = &saved->weights_file;
  if (!(saved->model = parse(import, json_proper(import->file), error)) ||
      !content_load(import->weights_path, weights, error))
    return false;
  if (!is_hdf5(weights->bytes))
    return FAIL(error, "%s is not HDF5, as the files of save_weights() are that end in .h5",
                weights->name);
  if (!hdf5_open(&saved->weights, weights->name, weights->bytes, error)) return false;
  saved->training = json_incref(json_object_get(saved->model, "compile_config"));
  saved->backend = json_text_at(saved->model, "backend");
  saved->version = json_text_at(saved->model, "keras_version");
  if (!*saved->version)
    saved->version = json_object_get(saved->model, "module")
                         ? hdf5_text(&saved->weights, ".", "keras_version")
                         : "1.0";
  saved->is_legacy = index_legacy(saved, import->arena);
  if (!saved->is_legacy) index_weights(saved, import->arena);
  return true;
}

bool saved_open(Saved *saved, const Import *import, Error *error) {
  *saved = (Saved){0};
  bool is_legacy = !is_zip(import->file) && is_hdf5(import->file);
  if (!(import->weights_path ? open_pair(saved, import, error)
        : is_legacy          ? open_legacy(saved, import, error)
                             : open_archive(saved, import, error)))
    return false;
  if (!saved->version) saved->version = "";
  if (!saved->backend) saved->backend = "";
  return strncmp(saved->version, "1.", 2) != 0 ||
         FAIL(error, "%s is from Keras 1" REMEDY "load it in Keras 2 and save it again",
              import->path);
}

void saved_close(Saved *saved) {
  json_decref(saved->model);
  json_decref(saved->training);
  hdf5_close(&saved->weights);
  buffer_free(&saved->weights_file.owned);
  archive_close(&saved->archive);
}

StoredWeight *saved_weight(const Saved *saved, const char *path) {
  return table_find(&saved->stored, path, strlen(path));
}

StoredWeights saved_list(const Saved *saved, const char *layer) {
  const StoredWeights *list = table_find(&saved->lists, layer, strlen(layer));
  return list ? *list : (StoredWeights){0};
}

json_t *saved_asset(Arena *arena, const Saved *saved, const char *group, const char *name) {
  const Archive *archive = &saved->archive;
  Member in_folder = {.name = arena_format(arena, "assets/%s%s", group, name)};
  const Member *member = archive->path && archive->kind == ARCHIVE_FOLDER ? &in_folder : NULL;
  for (int i = 0; !member && i < archive->count; i++)
    if (strcmp(usual_path(arena, archive->members[i].name), in_folder.name) == 0)
      member = &archive->members[i];
  Content content = {0};
  json_t *numbers = NULL;
  if (member && archive_read(archive, member, &content, IGNORED_ERROR) &&
      content.bytes.size < MOST_BYTES) {
    char *text = arena_format(arena, "[%.*s]", (int)content.bytes.size, content.bytes.data);
    for (char *end = text; (end = strchr(end, '\n')) && end[1] != ']';) *end = ',';
    numbers = json_parse(name, bytes_of(text), 0, IGNORED_ERROR);
  }
  buffer_free(&content.owned);
  return numbers;
}

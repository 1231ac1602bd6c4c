#include "runtime/data/dataset.h"
#include "runtime/formats/archive.h"
#include "runtime/formats/idx.h"
#include "runtime/formats/npy.h"
#include "runtime/formats/pickle.h"
#include "runtime/run/checkpoint.h"
#include "runtime/support/heap.h"
#include "tests/fuzz/targets.h"

#include <stdlib.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static Error error;

const char *fuzz_file(Bytes bytes) {
  FILE *file = fopen("input", "wb");
  if (!file || fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file) != 0) abort();
  return "input";
}

static HostBuffer copy_of(Bytes bytes) {
  HostBuffer copy = {0};
  if (!buffer_allocate(&copy, bytes.size, "the input", &error)) abort();
  memcpy(copy.data, bytes.data, bytes.size);
  return copy;
}

static bool read_values(const Array *array) {
  void *values = heap_zeroed((size_t)array_size(array) + 1, sizeof(float));
  static const NumberType TYPES[] = {NUMBER_F32, NUMBER_I32, NUMBER_U8};
  for (int i = 0; i < 3; i++) array_convert(array, TYPES[i], values);
  free(values);
  return true;
}

bool fuzz_idx(Bytes file) {
  Array array;
  return is_idx(file) && idx_parse("input", file, &array, &error) && read_values(&array);
}

bool fuzz_npy(Bytes file) {
  Array array;
  return is_npy(file) && npy_parse("input", file, &array, &error) && read_values(&array);
}

bool fuzz_pickle(Bytes file) {
  Pickle pickle = {0};
  bool taken = is_pickle(file) && pickle_parse("input", file, &pickle, &error);
  const char *const keys[] = {"data", "labels"};
  for (int i = 0; taken && i < COUNT(keys); i++) {
    const PickleValue *value = pickle_entry(pickle.root, keys[i]);
    Array array;
    HostBuffer storage = {0};
    taken = value && pickle_array("input", value, &array, &storage, &error) && read_values(&array);
    buffer_free(&storage);
  }
  pickle_free(&pickle);
  return taken;
}

bool fuzz_safetensors(Bytes file) {
  Safetensors parsed = {0};
  bool taken = safetensors_parse(&parsed, "input", file, &error);
  for (int i = 0; taken && i < parsed.count; i++) read_values(&parsed.tensors[i].array);
  safetensors_close(&parsed);
  return taken;
}

// ---- Data sets ----

static const TfccColumn CLASSES[] = {
    {.tensor = {"x", NUMBER_F32, 1, {2}}},
    {{"y", NUMBER_I32, 0, {0}}, .is_target = true, .index_limit = 3}};
static const TfccColumn NUMBERS[] = {{.tensor = {"x", NUMBER_U8, 0, {0}}},
                                     {{"y", NUMBER_F32, 1, {2}}, .is_target = true}};

// Loads it to train on, and then as a later file that must agree with that one.
static bool load_dataset(const char *path, DatasetOptions options) {
  Dataset *dataset = dataset_open(path, &options, &error);
  Rows rows;
  bool taken = dataset && dataset_load(dataset, SPLIT_TRAIN, &rows, &error) &&
               dataset_load(dataset, SPLIT_TEST, &rows, &error);
  if (taken && !options.without_targets) {
    dataset_fingerprint(dataset, SPLIT_TRAIN, &(uint64_t){0}, &error);
    options.schema = dataset_schema(dataset);
    options.without_targets = true;
    load_dataset(path, options);
  }
  dataset_close(dataset);
  return taken;
}

bool fuzz_csv(Bytes file) {
  const DatasetOptions choices[] = {
      {CLASSES, 2, .header = HEADER_AUTO},
      {NUMBERS, 2, .decimal = ','},
      {CLASSES, 2, .target = "kind", .features = "a,b", .header = HEADER_PRESENT}};
  const char *path = fuzz_file(file);
  bool taken = false;
  for (int i = 0; i < COUNT(choices); i++) taken |= load_dataset(path, choices[i]);
  return taken;
}

static bool read_archive(HostBuffer file) {
  load_dataset(fuzz_file(buffer_bytes(&file)), (DatasetOptions){CLASSES, .column_count = 2});
  Archive archive;
  bool taken = archive_open(&archive, "input", &file, &error);
  for (int i = 0; i < archive.count; i++) {
    Content content;
    taken &= archive_read(&archive, &archive.members[i], &content, &error);
    buffer_free(&content.owned);
  }
  archive_close(&archive);
  return taken;
}

bool fuzz_zip(Bytes file) {
  return is_zip(file) && read_archive(copy_of(file));
}

// Checksums are put right first, or no change would get past them.
bool fuzz_tar(Bytes file) {
  enum { BLOCK = 512, CHECKSUM = 148, MAGIC = 257 };
  HostBuffer copy = copy_of(file);
  for (size_t at = 0; at + BLOCK <= copy.size; at += BLOCK) {
    unsigned char *header = copy.data + at;
    if (header[MAGIC] != 'u') continue;
    unsigned sum = 0;
    memset(header + CHECKSUM, ' ', 8);
    for (int i = 0; i < BLOCK; i++) sum += header[i];
    snprintf((char *)header + CHECKSUM, 8, "%06o", sum & 0777777);
  }
  return read_archive(copy);
}

// ---- Checkpoints ----

static void mend_checksum(const HostBuffer *file) {
  Safetensors parsed = {0};
  if (safetensors_parse(&parsed, "input", buffer_bytes(file), &error)) {
    const char *state = safetensors_metadata(&parsed, "tfcc.state");
    const char *old = safetensors_metadata(&parsed, "tfcc.checksum");
    Checksum right = checkpoint_checksum(state ? state : "", parsed.tensors, parsed.count);
    size_t size = strlen(right.text);
    void *place = old && strlen(old) == size ? memmem(file->data, file->size, old, size) : NULL;
    if (place) memcpy(place, right.text, size);
  }
  safetensors_close(&parsed);
}

bool fuzz_checkpoint(Bytes file) {
  static const TfccVariable VARIABLES[] = {{{"w", NUMBER_F32, 1, {2}}, .role = ROLE_PARAMETER},
                                           {{"m", NUMBER_F32, 1, {2}}, .role = ROLE_OPTIMIZER}};
  static const TfccTraining STAGE = {.prefix = ""};
  static const TfccOutput LOSS = {.tensor.name = "loss"};
  static const TfccEntry ENTRIES[] = {{ENTRY_REPORT, 0, &LOSS, 1}};
  static const TfccProgram PROGRAM = {.variables = VARIABLES,
                                      .variable_count = COUNT(VARIABLES),
                                      .stages = &STAGE,
                                      .stage_count = 1,
                                      .entries = ENTRIES,
                                      .entry_count = COUNT(ENTRIES)};
  HostBuffer copy = copy_of(file);
  mend_checksum(&copy);
  Checkpoint checkpoint;
  Snapshot snapshot = {0};
  History history = history_create(&PROGRAM, true);
  bool taken = checkpoint_open(&checkpoint, fuzz_file(buffer_bytes(&copy)), &error) &&
               checkpoint_read(&checkpoint, &PROGRAM, &snapshot, &history, &error);
  history_free(&history);
  snapshot_release(&snapshot);
  checkpoint_close(&checkpoint);
  buffer_free(&copy);
  return taken;
}

// An event file is a series of records, each one protocol buffer message of type Event.
#include "runtime/run/tensorboard.h"

#include "runtime/formats/file.h"
#include "runtime/run/drawing.h"
#include "runtime/run/folder.h"
#include "runtime/support/clock.h"
#include "runtime/support/heap.h"
#include "runtime/support/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Field numbers, from TensorBoard's event.proto, summary.proto, graph.proto and those they import.
enum { EVENT_WALL_TIME = 1, EVENT_STEP, EVENT_FILE_VERSION, EVENT_GRAPH, EVENT_SUMMARY };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SCALAR = 2, VALUE_IMAGE = 4, VALUE_HISTOGRAM = 5 };
enum { IMAGE_HEIGHT = 1, IMAGE_WIDTH, IMAGE_CHANNELS, IMAGE_BYTES };
enum { BINS_MIN = 1, BINS_MAX, BINS_TOTAL, BINS_SUM, BINS_SQUARES, BINS_LIMITS, BINS_COUNTS };
enum { GRAPH_NODE = 1, NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_ATTRIBUTE = 5 };
enum { MAP_KEY = 1, MAP_VALUE = 2, ATTRIBUTE_TEXT = 2 };

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };
enum { BIN_COUNT = 30 };

// ---- Protocol buffers ----

static void put_varint(FILE *out, uint64_t value) {
  for (; value >= 128; value >>= 7) fputc((int)(value & 127) | 128, out);
  fputc((int)value, out);
}

static void put_field(FILE *out, int field, int wire_type, const void *bytes, size_t size) {
  fputc(field << 3 | wire_type, out);
  if (wire_type == WIRE_BYTES) put_varint(out, size);
  fwrite(bytes, 1, size, out);
}

static void put_integer(FILE *out, int field, int64_t value) {
  fputc(field << 3 | WIRE_VARINT, out);
  put_varint(out, (uint64_t)value);
}

static void put_double(FILE *out, int field, double value) {
  put_field(out, field, WIRE_64_BITS, &value, sizeof value);
}

static void put_text(FILE *out, int field, const char *text) {
  put_field(out, field, WIRE_BYTES, text, strlen(text));
}

// Ends `message` and frees it.
static void put_message(FILE *out, int field, HeapText *message) {
  AUTO_FREE char *bytes = heap_text_end(message);
  put_field(out, field, WIRE_BYTES, bytes, message->size);
}

// ---- Records ----

static uint32_t masked_crc32c(const void *data, size_t size) {
  uint32_t crc = UINT32_MAX;
  for (size_t i = 0; i < size; i++) {
    crc ^= ((const unsigned char *)data)[i];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0x82F63B78U & (0 - (crc & 1)));
  }
  crc = ~crc;
  return (crc >> 15 | crc << 17) + 0xA282EAD8U;
}

static void put_checked(FILE *out, const void *bytes, size_t size) {
  uint32_t crc = masked_crc32c(bytes, size);
  fwrite(bytes, 1, size, out);
  fwrite(&crc, sizeof crc, 1, out);
}

static FILE *event_begin(HeapText *event) {
  put_double(heap_text_begin(event), EVENT_WALL_TIME, seconds_on(CLOCK_REALTIME));
  return event->stream;
}

static void event_end(HeapText *event, FILE *out) {
  AUTO_FREE char *bytes = heap_text_end(event);
  uint64_t size = event->size;
  put_checked(out, &size, sizeof size);
  put_checked(out, bytes, event->size);
}

static bool is_checked(Bytes file, size_t offset, uint64_t size) {
  return bytes_hold(file, offset, size) && bytes_hold(file, offset + size, 4) &&
         little_endian(file.data + offset + size, 4) == masked_crc32c(file.data + offset, size);
}

// Returns the size of the whole records up to `most` epochs, and counts those. An epoch is one
// event, and the only kind that has a step, which follows the 9 bytes of its time.
static size_t scan_records(Bytes file, int64_t most, int64_t *epochs) {
  size_t offset = 0;
  while (offset < file.size && is_checked(file, offset, 8)) {
    uint64_t size = little_endian(file.data + offset, 8);
    if (!is_checked(file, offset + 12, size)) break;
    bool is_epoch = size > 9 && file.data[offset + 12 + 9] == EVENT_STEP << 3;
    if (is_epoch && *epochs == most) break;
    *epochs += is_epoch;
    offset += 12 + size + 4;
  }
  return offset;
}

// ---- Events ----

static void put_attribute(FILE *node, const char *key, char *owned_text) {
  HeapText entry, value;
  put_text(heap_text_begin(&entry), MAP_KEY, key);
  put_text(heap_text_begin(&value), ATTRIBUTE_TEXT, owned_text);
  put_message(entry.stream, MAP_VALUE, &value);
  put_message(node, NODE_ATTRIBUTE, &entry);
  free(owned_text);
}

// "block_1/conv2d_3" is a "conv2d".
static void put_kind(FILE *node, const char *name) {
  const char *kind = basename(name);
  const char *number = strrchr(kind, '_');
  bool is_numbered = number && number[1] && !number[1 + strspn(number + 1, "0123456789")];
  put_field(node, NODE_OP, WIRE_BYTES, kind, is_numbered ? (size_t)(number - kind) : strlen(kind));
}

static void write_graph(FILE *out, const TfccProgram *program) {
  HeapText event, graph, node;
  heap_text_begin(&graph);
  for (int i = 0; i < signature_at(program, 0).column_count && !program->columns[i].is_target;
       i++) {
    const TfccTensor *input = &program->columns[i].tensor;
    put_text(heap_text_begin(&node), NODE_NAME, input->name);
    put_text(node.stream, NODE_OP, "Placeholder");
    put_attribute(
        node.stream, "output",
        heap_format("%s%s", number_name(input->type), tuple_text(input->rank, input->shape).text));
    put_message(graph.stream, GRAPH_NODE, &node);
  }
  for (int i = 0; i < program->part_count; i++) {
    const TfccPart *part = &program->parts[i];
    put_text(heap_text_begin(&node), NODE_NAME, part->name);
    put_kind(node.stream, part->name);
    for (const char *const *name = part->reads; name && *name; name++)
      put_text(node.stream, NODE_INPUT, *name);
    put_attribute(node.stream, "output", heap_format("%s", part->output));
    put_attribute(node.stream, "parameters", heap_format("%" PRId64, part->parameters));
    put_message(graph.stream, GRAPH_NODE, &node);
  }
  put_message(event_begin(&event), EVENT_GRAPH, &graph);
  event_end(&event, out);
}

static void put_histogram(FILE *value, NumberType type, const void *values, int64_t size) {
  double low = INFINITY, high = -INFINITY, total = 0, sum = 0, squares = 0;
  for (int64_t i = 0; i < size; i++) {
    double x = element_load(type, values, i);
    if (!isfinite(x)) continue;
    low = x < low ? x : low;
    high = x > high ? x : high;
    total += 1, sum += x, squares += x * x;
  }
  if (total == 0) low = high = 0;
  int bins = high > low ? BIN_COUNT : 1;
  double scale = high > low ? bins / (high - low) : 0;
  double limits[BIN_COUNT], counts[BIN_COUNT] = {0};
  for (int bin = 0; bin < bins; bin++) limits[bin] = low + (high - low) * (bin + 1) / bins;
  for (int64_t i = 0; i < size; i++) {
    double x = element_load(type, values, i);
    if (!isfinite(x)) continue;
    int bin = (int)((x - low) * scale);
    counts[bin < bins ? bin : bins - 1] += 1;
  }
  HeapText histogram;
  FILE *out = heap_text_begin(&histogram);
  put_double(out, BINS_MIN, low);
  put_double(out, BINS_MAX, high);
  put_double(out, BINS_TOTAL, total);
  put_double(out, BINS_SUM, sum);
  put_double(out, BINS_SQUARES, squares);
  put_field(out, BINS_LIMITS, WIRE_BYTES, limits, (size_t)bins * sizeof *limits);
  put_field(out, BINS_COUNTS, WIRE_BYTES, counts, (size_t)bins * sizeof *counts);
  put_message(value, VALUE_HISTOGRAM, &histogram);
}

static FILE *value_begin(HeapText *value, char *owned_tag) {
  put_text(heap_text_begin(value), VALUE_TAG, owned_tag);
  free(owned_tag);
  return value->stream;
}

static void put_picture(FILE *summary, const TfccTensor *tensor, const void *values) {
  HeapText value, image;
  Drawing drawing = drawing_make(tensor, values);
  put_integer(heap_text_begin(&image), IMAGE_HEIGHT, drawing.height);
  put_integer(image.stream, IMAGE_WIDTH, drawing.width);
  put_integer(image.stream, IMAGE_CHANNELS, 3);
  put_field(image.stream, IMAGE_BYTES, WIRE_BYTES, drawing.png, drawing.size);
  put_message(value_begin(&value, heap_format("%s", drawing.name)), VALUE_IMAGE, &image);
  put_message(summary, SUMMARY_VALUE, &value);
  free(drawing.png);
}

// `weights` may be NULL.
static void write_epoch(FILE *out, const History *history, int64_t epoch, bool held_out,
                        const Variables *weights) {
  HeapText event, summary, value;
  heap_text_begin(&summary);
  for (const Series *series = history->series; series < history->series + history->count;
       series++) {
    if (series->held_out != held_out || !history_has(history, series, epoch)) continue;
    const char *name = series_output(series);
    put_field(value_begin(&value, heap_format("epoch_%s", name)), VALUE_SCALAR, WIRE_32_BITS,
              &(float){(float)series->values[epoch]}, sizeof(float));
    put_message(summary.stream, SUMMARY_VALUE, &value);
  }
  for (int i = 0; weights && i < weights->program->variable_count; i++) {
    const TfccVariable *variable = &weights->program->variables[i];
    if (variable->role == ROLE_PICTURE)
      put_picture(summary.stream, &variable->tensor, weights->values[i]);
    if (!is_weight(variable) || !is_real(variable->tensor.type)) continue;
    put_histogram(value_begin(&value, heap_format("%s/histogram", variable->tensor.name)),
                  variable->tensor.type, weights->values[i], tensor_size(&variable->tensor));
    put_message(summary.stream, SUMMARY_VALUE, &value);
  }
  put_integer(event_begin(&event), EVENT_STEP, epoch);
  put_message(event.stream, EVENT_SUMMARY, &summary);
  event_end(&event, out);
}

// ---- Files ----

static char *find_event_file(const char *folder) {
  Path found;
  return folder_find_events(folder, &found)
             ? heap_format("%s", found.text)
             : heap_format("%s/" EVENTS_PREFIX "%.0f" EVENTS_SUFFIX, folder,
                           floor(seconds_on(CLOCK_REALTIME)));
}

// Drops what a killed job left half-written, and any epoch past the checkpoint's.
static bool open_events(EventFile *file, const char *folder, int64_t epochs,
                        const TfccProgram *graph, Error *error) {
  if (!folder_create(folder, error)) return false;
  file->path = find_event_file(folder);
  AUTO(buffer_free) HostBuffer old = {0};
  if (access(file->path, F_OK) == 0 && !file_map(file->path, &old, error)) return false;
  size_t kept = scan_records(buffer_bytes(&old), epochs, &file->epochs);
  if (file->epochs == 0) kept = 0;
  // A copy of the run made of links must not write to the original.
  struct stat status;
  bool is_shared =
      lstat(file->path, &status) == 0 && (status.st_nlink > 1 || S_ISLNK(status.st_mode));
  if (is_shared &&
      !(file_refuse_link(file->path, error) && file_replace(file->path, old.data, kept, error)))
    return false;
  file->stream = fopen(file->path, "ae");
  if (!file->stream || ftruncate(fileno(file->stream), (off_t)kept) != 0)
    return FAIL(error, "cannot write %s: %m", file->path);
  if (kept > 0) return true;
  HeapText event;
  put_text(event_begin(&event), EVENT_FILE_VERSION, "brain.Event:2");
  event_end(&event, file->stream);
  if (graph) write_graph(file->stream, graph);
  return true;
}

static bool update_events(EventFile *file, const char *folder, const History *history,
                          const Variables *weights, Error *error) {
  bool held_out = !weights;
  if (!file->stream &&
      !open_events(file, folder, history->epochs, weights ? weights->program : NULL, error))
    return false;
  for (; file->epochs < history->epochs; file->epochs++)
    write_epoch(file->stream, history, file->epochs, held_out,
                file->epochs == history->epochs - 1 ? weights : NULL);
  if (fflush(file->stream) == 0 && !ferror(file->stream)) return true;
  return FAIL(error, "cannot write %s: %m", file->path);
}

bool board_update(Board *board, const char *folder, const History *history,
                  const Variables *weights, Error *error) {
  if (!update_events(&board->train, path_in(folder, "train").text, history, weights, error))
    return false;
  return !history_find(history, VALIDATION_PREFIX "loss") ||
         update_events(&board->validation, path_in(folder, "validation").text, history, NULL,
                       error);
}

static void close_events(EventFile *file) {
  if (file->stream) fclose(file->stream);
  free(file->path);
}

void board_close(Board *board) {
  close_events(&board->train);
  close_events(&board->validation);
}

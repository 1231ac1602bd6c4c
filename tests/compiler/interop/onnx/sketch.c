// The numbers are those of the fields in onnx.proto.
#include "tests/compiler/interop/onnx/sketch.h"

#include "tests/support/sandbox.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>

enum { MOST_BYTES = 1 << 14, FLOAT = 1, INT64 = 7 };

typedef struct {
  unsigned char bytes[MOST_BYTES];
  size_t size;
} Message;

static Message *new_message(void) {
  return scratch_memory(sizeof(Message));
}

static void add_varint(Message *message, uint64_t value) {
  cr_assert_lt(message->size + 10, MOST_BYTES);
  for (; value > 0x7F; value >>= 7) message->bytes[message->size++] = (unsigned char)(value | 0x80);
  message->bytes[message->size++] = (unsigned char)value;
}

static void add_number(Message *message, unsigned field, int64_t value) {
  add_varint(message, field << 3);
  add_varint(message, (uint64_t)value);
}

static void add_bytes(Message *message, unsigned field, const void *bytes, size_t size) {
  add_varint(message, field << 3 | 2);
  add_varint(message, size);
  cr_assert_lt(message->size + size, MOST_BYTES);
  memcpy(message->bytes + message->size, bytes, size);
  message->size += size;
}

static void add_text(Message *message, unsigned field, const char *text) {
  for (const char *code = NULL; (code = strstr(text, "%0A"));)
    text = formatted("%.*s\n%s", (int)(code - text), text, code + 3);
  add_bytes(message, field, text, strlen(text));
}

static void add_message(Message *message, unsigned field, const Message *part) {
  add_bytes(message, field, part->bytes, part->size);
}

static bool is_number(const char *word) {
  return isdigit((unsigned char)word[*word == '-']);
}

static void add_numbers(Message *message, unsigned field, char *list) {
  while (list) add_number(message, field, strtoll(strsep(&list, ","), NULL, 10));
}

static void add_texts(Message *message, unsigned field, char *list) {
  while (list) add_text(message, field, strsep(&list, ","));
}

float sketch_weight(int i) {
  return sinf((float)i + 1);
}

static Message *declaration(char *words) {
  Message *info = new_message(), *type = new_message(), *tensor = new_message(),
          *shape = new_message();
  add_text(info, 1, strsep(&words, " "));
  add_number(tensor, 1, words && strcmp(strsep(&words, " "), "i64") == 0 ? INT64 : FLOAT);
  while (words) {
    Message *axis = new_message();
    const char *length = strsep(&words, ",");
    if (is_number(length))
      add_number(axis, 1, strtoll(length, NULL, 10));
    else
      add_text(axis, 2, length);
    add_message(shape, 1, axis);
  }
  if (shape->size) add_message(tensor, 2, shape);
  add_message(type, 1, tensor);
  add_message(info, 2, type);
  return info;
}

static Message *float_tensor(char *words) {
  Message *tensor = new_message();
  add_text(tensor, 8, strsep(&words, " "));
  add_number(tensor, 2, FLOAT);
  int size = 1;
  for (char *lengths = strsep(&words, " "); lengths;) {
    int length = (int)strtol(strsep(&lengths, ","), NULL, 10);
    add_number(tensor, 1, length);
    size *= length;
  }
  float *values = scratch_memory((size_t)size * sizeof *values);
  for (int i = 0; i < size; i++) values[i] = sketch_weight(i);
  if (words)
    add_number(tensor, 14, 1);
  else
    add_bytes(tensor, 9, values, (size_t)size * sizeof *values);
  for (const char *key = "location"; words; key = "offset") {
    Message *entry = new_message();
    add_text(entry, 1, key);
    add_text(entry, 2, strsep(&words, " "));
    add_message(tensor, 13, entry);
  }
  return tensor;
}

static Message *integer_tensor(char *words, bool is_list) {
  Message *tensor = new_message();
  add_text(tensor, 8, strsep(&words, " "));
  add_number(tensor, 2, INT64);
  int count = 1;
  for (const char *c = words; *c; c++) count += *c == ',';
  if (is_list) add_number(tensor, 1, count);
  add_numbers(tensor, 7, words);
  return tensor;
}

static Message *attribute(char *word, const Message *body) {
  enum { INT = 2, STRING = 3, GRAPH = 5, INTS = 7 };
  Message *message = new_message();
  add_text(message, 1, strsep(&word, "="));
  if (!word) {
    add_number(message, 20, GRAPH);
    add_message(message, 6, body);
    return message;
  }
  bool is_list = strchr(word, ',');
  add_number(message, 20, !is_number(word) && *word != '@' ? STRING : is_list ? INTS : INT);
  if (is_number(word))
    add_numbers(message, is_list ? 8 : 3, word);
  else
    add_text(message, *word == '@' ? 21 : 4, word + (*word == '@'));
  return message;
}

// An operator in lower case is one of the file's functions.
static Message *node(char *words, const Message *body) {
  Message *message = new_message();
  if (islower((unsigned char)*words)) add_text(message, 7, "local");
  add_text(message, 4, strsep(&words, " "));
  add_texts(message, 1, strsep(&words, " "));
  add_texts(message, 2, strsep(&words, " "));
  while (words) add_message(message, 5, attribute(strsep(&words, " "), body));
  return message;
}

static Message *function_heading(char *words) {
  Message *message = new_message();
  add_text(message, 1, strsep(&words, " "));
  add_texts(message, 4, strsep(&words, " "));
  add_texts(message, 5, words);
  add_text(message, 10, "local");
  return message;
}

static void add_value(Message *graph, const char *kind, char *words) {
  if (strcmp(kind, "input") == 0) add_message(graph, 11, declaration(words));
  if (strcmp(kind, "output") == 0) add_message(graph, 12, declaration(words));
  if (strcmp(kind, "weight") == 0 || strcmp(kind, "external") == 0)
    add_message(graph, 5, float_tensor(words));
  if (strncmp(kind, "integer", 7) == 0) add_message(graph, 5, integer_tensor(words, kind[7]));
}

void write_sketch(const char *path, const char *lines) {
  Message *model = new_message(), *graph = new_message(), *functions = new_message(),
          *opset = new_message();
  Message *function = NULL, *whole = graph, *body = new_message();
  add_number(opset, 2, 17);
  add_number(model, 1, 8);
  for (char *rest = formatted("%s", lines); rest;) {
    char *words = strsep(&rest, "\n");
    const char *kind = strsep(&words, " ");
    if (strcmp(kind, "opset") == 0) add_numbers(opset, 2, words);
    if (strcmp(kind, "producer") == 0) add_text(model, 2, words);
    add_value(graph, kind, words);
    if (strcmp(kind, "node") == 0)
      add_message(function ? function : graph, function ? 7 : 1, node(words, body));
    if (strcmp(kind, "function") == 0) function = function_heading(words);
    if (strcmp(kind, "body") == 0) graph = body = new_message();
    if (strcmp(kind, "end") == 0) graph = whole;
    if (strcmp(kind, "end") != 0 || !function) continue;
    add_message(functions, 25, function);
    function = NULL;
  }
  add_message(model, 7, graph);
  add_message(model, 8, opset);
  cr_assert_lt(model->size + functions->size, MOST_BYTES);
  memcpy(model->bytes + model->size, functions->bytes, functions->size);
  write_bytes(path, model->bytes, model->size + functions->size);
}

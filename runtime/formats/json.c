#include "runtime/formats/json.h"

// Every value but the outermost follows a comma or an opening bracket.
static size_t count_values(Bytes text) {
  size_t count = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size; i++) {
    unsigned char byte = text.data[i];
    if (byte == '\\') i++;
    in_string ^= byte == '"';
    count += !in_string && (byte == ',' || byte == '[' || byte == '{');
  }
  return count;
}

json_t *json_parse(const char *name, Bytes text, size_t flags, Error *error) {
  if (count_values(text) > JSON_MAX_VALUES) {
    error_set(error, "%s: its JSON holds more than the limit of %d values", name, JSON_MAX_VALUES);
    return NULL;
  }
  json_error_t fault;
  json_t *root = json_loadb(text.size ? (const char *)text.data : "", text.size, flags, &fault);
  if (root) return root;
  for (char *at = fault.text; *at; at++) // it quotes the file
    if (*at < ' ' || *at > '~') *at = '?';
  enum json_error_code code = json_error_code(&fault);
  if (code == json_error_stack_overflow)
    error_set(error, "%s: its JSON is nested deeper than the limit of %d levels", name,
              JSON_PARSER_MAX_DEPTH);
  else
    error_set(error, "%s: its JSON %s: %s", name,
              code == json_error_numeric_overflow ? "holds a number past the limit of 64 bits"
              : code == json_error_out_of_memory  ? "does not fit in memory"
                                                  : "is damaged",
              fault.text);
  return NULL;
}

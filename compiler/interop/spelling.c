#include "compiler/interop/spelling.h"

#include "compiler/syntax/source.h"
#include "runtime/support/embedded.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const EmbeddedFile library_files[];

enum { LONGEST_NAME = 200, LONGEST_TEXT = 900, LINE_WIDTH = 100 };

// ---- Text ----

// The length of the character at `text`, or 0 if it is malformed or must not be shown.
static int printable_length(const unsigned char *text) {
  if (*text < 0x80) return *text >= ' ' && *text != 0x7F;
  if (*text < 0xC2 || *text > 0xF4) return 0;
  int length = 2 + (*text >= 0xE0) + (*text >= 0xF0);
  uint32_t code = *text & (0x7FU >> length);
  for (int i = 1; i < length; i++) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3FU);
  }
  static const uint32_t least[] = {[2] = 0xA0, [3] = 0x800, [4] = 0x10000};
  bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < least[length] || code > 0x10FFFF || is_surrogate || moves_text ? 0 : length;
}

static char *printable_start(Arena *arena, const char *text, size_t most) {
  size_t size = strnlen(text, most), at = 0;
  char *result = arena_allocate(arena, size + sizeof "xxx...", 1);
  while (at < size) {
    size_t length = (size_t)printable_length((const unsigned char *)text + at);
    memcpy(result + at, length ? text + at : "?", length ? length : 1);
    at += length ? length : 1;
  }
  if (text[at]) memcpy(result + at, "...", sizeof "...");
  return result;
}

const char *printable(Arena *arena, const char *text) {
  return printable_start(arena, text, LONGEST_TEXT);
}

const char *quoted(Arena *arena, const char *text) {
  text = printable(arena, text);
  char *result = arena_allocate(arena, 2 * strlen(text) + 3, 1), *end = result;
  *end++ = '"';
  for (; *text; *end++ = *text++)
    if (*text == '"' || *text == '\\') *end++ = '\\';
  *end = '"';
  return result;
}

// The last of the outermost commas that fit in the room, or else the first beyond it, or NULL.
// Commas stand only inside brackets, where a line may end.
static const char *best_break(const char *line, int room) {
  const char *comma = NULL;
  bool in_string = false;
  for (int i = 0, depth = 0, least = 0; line[i] && (!comma || i < room); i++) {
    if (line[i] == '\\' && line[i + 1])
      i++;
    else if (line[i] == '"')
      in_string = !in_string;
    if (in_string) continue;
    depth += (line[i] == '(' || line[i] == '[') - (line[i] == ')' || line[i] == ']');
    if (line[i] != ',' || line[i + 1] != ' ' || (comma && depth > least)) continue;
    comma = line + i;
    least = depth;
  }
  return comma;
}

// Further lines start under the first bracket, if that leaves room.
void add_code_line(Text *text, const char *line) {
  int hanging = (int)strcspn(line, "([") + 1, indent = 0;
  if (hanging > LINE_WIDTH / 2) hanging = (int)strspn(line, " ") + 4;
  for (const char *comma = NULL; indent + (int)strnlen(line, LINE_WIDTH + 1) > LINE_WIDTH &&
                                 (comma = best_break(line, LINE_WIDTH - indent));
       indent = hanging) {
    text_add(text, "%*s%.*s\n", indent, "", (int)(comma + 1 - line), line);
    line = comma + 2;
  }
  text_add(text, "%*s%s\n", indent, "", line);
}

void add_comment(Text *text, const char *comment) {
  int column = 0;
  for (int length = 0; *comment; comment += length + (comment[length] == ' ')) {
    length = (int)strcspn(comment, " ");
    bool breaks = column > 0 && column + 1 + length > LINE_WIDTH;
    text_add(text, "%s %.*s", breaks ? "\n#" : column ? "" : "#", length, comment);
    column = (breaks || !column ? 1 : column) + 1 + length;
  }
  text_add(text, "\n");
}

// ---- Names ----

bool is_among(const char *name, const char *names) {
  for (size_t length = 0; *names; names += length + (names[length] == ' ')) {
    length = strcspn(names, " ");
    if (strncmp(name, names, length) == 0 && !name[length]) return true;
  }
  return false;
}

// The table holds, for each name, the last number that was tried after it.
static bool claim(Names *names, const char *name) {
  void **place = table_place(&names->taken, name, strlen(name));
  if (*place) return false;
  *place = NEW(names->taken.arena, int);
  return true;
}

void names_reserve(Names *names, const char *name) {
  claim(names, name);
}

bool names_hold(const Names *names, const char *name) {
  return table_find(&names->taken, name, strlen(name)) != NULL;
}

static void reserve_word(Names *names, const char *start) {
  int length = 0;
  while (is_word_character(start[length])) length++;
  claim(names, arena_format(names->taken.arena, "%.*s", length, start));
}

Names names_for_identifiers(Arena *arena) {
  static const char *const words[] = {
      "and",    "or",    "not",   "if",       "else",  "for",   "in",     "true", "false",
      "none",   "param", "state", "update",   "check", "model", "train",  "def",  "const",
      "import", "f32",   "i32",   "training", "u8",    "name",  "option", "step", "trainable"};
  Names names = {.taken.arena = arena};
  for (int i = 0; i < COUNT_OF(words); i++) claim(&names, words[i]);
  for (const EmbeddedFile *file = library_files; file->name; file++)
    for (const char *line = file->bytes; line; line = strchr(line, '\n')) {
      line += *line == '\n';
      if (strncmp(line, "def ", 4) == 0 || strncmp(line, "const ", 6) == 0)
        reserve_word(&names, strchr(line, ' ') + 1);
    }
  return names;
}

static const char *numbered_until_fresh(Names *names, const char *base) {
  const char *name = base;
  while (!claim(names, name)) {
    int *tried = table_find(&names->taken, base, strlen(base));
    name = arena_format(names->taken.arena, "%s_%d", base, ++*tried);
  }
  return name;
}

const char *fresh_identifier(Names *names, const char *wanted) {
  char *name = arena_allocate(names->taken.arena, strnlen(wanted, LONGEST_NAME) + 2, 1);
  size_t length = 0;
  for (bool after_gap = false; *wanted && length < LONGEST_NAME - 1; wanted++) {
    if (is_word_character(*wanted)) {
      if (length == 0 && isdigit((unsigned char)*wanted))
        name[length++] = 'x';
      else if (length && after_gap)
        name[length++] = '_';
      name[length++] = *wanted;
    }
    after_gap = !is_word_character(*wanted);
  }
  return numbered_until_fresh(names, length ? name : "x");
}

const char *fresh_scope_name(Names *names, const char *wanted) {
  char *name = printable_start(names->taken.arena, wanted, LONGEST_NAME);
  for (char *slash = name; (slash = strchr(slash, '/'));) *slash = '_';
  return numbered_until_fresh(names, *name ? name : "unnamed");
}

// ---- Numbers ----

const char *float_literal(Arena *arena, NumberType type, double value) {
  double wanted = number_rounded(type, value);
  if (isinf(wanted)) return wanted > 0 ? "inf" : "-inf";
  char text[32];
  for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, wanted);
    if (number_rounded(type, strtod(text, NULL)) == wanted) break;
  }
  double shortest = strtod(text, NULL);
  if (shortest == floor(shortest) && fabs(shortest) < 1e7)
    return arena_format(arena, "%.1f", shortest);
  char *exponent = strchr(text, 'e');
  if (!exponent) return arena_format(arena, strchr(text, '.') ? "%s" : "%s.0", text);
  return arena_format(arena, "%.*se%ld", (int)(exponent - text), text,
                      strtol(exponent + 1, NULL, 10));
}

const char *list_literal(Arena *arena, const int64_t *numbers, int count) {
  Text text = {.arena = arena};
  for (int i = 0; i < count; i++) text_add(&text, "%s%" PRId64, i ? ", " : "", numbers[i]);
  return arena_format(arena, "[%s]", text_string(&text));
}

#include "runtime/support/flags.h"

#include "runtime/support/heap.h"
#include "runtime/support/nearest.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { HELP_COLUMN = 32, HELP_WIDTH = 100 };

static bool is_joiner(char c) {
  return c == '-' || c == '_';
}

static bool has_name(const Flag *flag, const char *name, size_t length) {
  if (!flag->name || strlen(flag->name) != length) return false;
  for (size_t i = 0; i < length; i++)
    if (flag->name[i] != name[i] && !(is_joiner(flag->name[i]) && is_joiner(name[i]))) return false;
  return true;
}

bool flag_is_named(const char *flag, const char *name) {
  return has_name(&(Flag){.name = flag}, name, strlen(name));
}

static int find_by_name(const FlagReader *reader, const char *name) {
  for (int i = 0; i < reader->flag_count; i++)
    if (has_name(&reader->flags[i], name, strcspn(name, "="))) return i;
  return -1;
}

static int find_by_letter(const FlagReader *reader, const char *letters) {
  // `-out` is a slip for `--out`, not `-o ut`.
  if (letters[1] && find_by_name(reader, letters) >= 0) return -1;
  for (int i = 0; i < reader->flag_count; i++)
    if (reader->flags[i].letter == letters[0] && (reader->flags[i].value || !letters[1])) return i;
  return -1;
}

static bool refuse_unknown(const FlagReader *reader, const char *word, Error *error) {
  char given[128];
  snprintf(given, sizeof given, "%.*s", (int)strcspn(word, "="), word);
  Nearest nearest = {.word = given + strspn(given, "-")};
  for (int i = 0; i < reader->flag_count; i++)
    if (reader->flags[i].name) nearest_offer(&nearest, reader->flags[i].name);
  if (nearest.name)
    return FAIL(error, "unknown flag %s" REMEDY "did you mean --%s?", given, nearest.name);
  return FAIL(error, "unknown flag %s" REMEDY "--help lists the flags", given);
}

static bool read_flag(FlagReader *reader, const char *word, FlagArgument *argument, Error *error) {
  bool by_name = word[1] == '-';
  int index = by_name ? find_by_name(reader, word + 2) : find_by_letter(reader, word + 1);
  if (index < 0) return refuse_unknown(reader, word, error);
  const Flag *flag = &reader->flags[index];
  int length = by_name ? (int)strcspn(word, "=") : 2;
  *argument = (FlagArgument){.flag = index, .name = flag->name ? flag->name : ""};
  if (word[length]) argument->value = word + length + (word[length] == '=');
  if (flag->is_given) *flag->is_given = true;
  if (!flag->value) return !argument->value || FAIL(error, "%.*s takes no value", length, word);
  // A following flag means that the value was forgotten, as when a shell variable is empty.
  if (!argument->value && *reader->words && strncmp(*reader->words, "--", 2) != 0)
    argument->value = *reader->words++;
  if (flag->text) *flag->text = argument->value;
  if (argument->value && *argument->value) return true;
  return FAIL(error, "%.*s needs a value: %.*s %s", length, word, length, word, flag->value);
}

bool flags_next(FlagReader *reader, FlagArgument *argument, Error *error) {
  if (!reader->only_words && *reader->words && strcmp(*reader->words, "--") == 0) {
    reader->only_words = true;
    reader->words++;
  }
  const char *word = *reader->words;
  *argument =
      (FlagArgument){.flag = word ? ARGUMENT_WORD : ARGUMENT_END, .name = "", .value = word};
  if (!word) return true;
  reader->words++;
  if (reader->only_words || word[0] != '-' || !word[1]) return true;
  return read_flag(reader, word, argument, error);
}

static void print_wrapped(FILE *out, const char *text) {
  int column = HELP_COLUMN;
  while (*text) {
    int length = (int)strcspn(text, " ");
    if (column > HELP_COLUMN && column + 1 + length > HELP_WIDTH)
      column = fprintf(out, "\n%*s", HELP_COLUMN, "") - 1;
    column += fprintf(out, "%s%.*s", column > HELP_COLUMN ? " " : "", length, text);
    text += length + (text[length] == ' ');
  }
  fputc('\n', out);
}

void flags_print_help(FILE *out, const Flag *flags, int count) {
  for (const Flag *flag = flags; flag < flags + count; flag++) {
    if (!flag->help) continue;
    int column = fprintf(out, "  ");
    if (flag->letter) column += fprintf(out, "-%c%s", flag->letter, flag->name ? ", " : "");
    if (flag->name) column += fprintf(out, "--%s", flag->name);
    if (flag->value) column += fprintf(out, " %s", flag->value);
    if (column + 2 > HELP_COLUMN) column = fprintf(out, "\n") - 1;
    fprintf(out, "%*s", HELP_COLUMN - column, "");
    print_wrapped(out, flag->help);
  }
}

bool flag_integer(const FlagArgument *argument, int64_t least, int64_t most, int64_t *value,
                  Error *error) {
  char *end = NULL;
  errno = 0;
  long long number = strtoll(argument->value, &end, 10);
  if (end == argument->value || *end || errno || number < least || number > most)
    return FAIL(error, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                argument->name, least, most, argument->value);
  *value = number;
  return true;
}

bool flag_number(const FlagArgument *argument, double *value, Error *error) {
  char *end = NULL;
  *value = strtod(argument->value, &end);
  if (end != argument->value && !*end && isfinite(*value)) return true;
  return FAIL(error, "--%s takes a number, not '%s'", argument->name, argument->value);
}

bool flag_choice(const FlagArgument *argument, const char *choices, int *value, Error *error) {
  *value = 0;
  for (const char *choice = choices; *choice; ++*value) {
    size_t length = strcspn(choice, "|");
    if (strlen(argument->value) == length && strncasecmp(argument->value, choice, length) == 0)
      return true;
    choice += length + (choice[length] == '|');
  }
  return FAIL(error, "--%s takes %s, not '%s'", argument->name, choices, argument->value);
}

bool flag_boolean(const FlagArgument *argument, bool *value, Error *error) {
  int choice = 0;
  if (!flag_choice(argument, "true|false", &choice, error)) return false;
  *value = choice == 0;
  return true;
}

// Reads digits and then the character `after`. Gives -1 and stays put if they are not there.
static double read_field(const char **text, char after) {
  char *end = NULL;
  if (!isdigit((unsigned char)**text)) return -1;
  double field = (double)strtoull(*text, &end, 10);
  if (*end != after) return -1;
  *text = end + (after != '\0');
  return field;
}

// MM:SS and HH:MM are both refused, because schedulers disagree on which of them 1:30 is.
static double read_clock(const char *text) {
  double days = fmax(read_field(&text, '-'), 0);
  double hours = read_field(&text, ':');
  double minutes = read_field(&text, ':');
  double seconds = read_field(&text, '\0');
  if (hours < 0 || minutes < 0 || minutes >= 60 || seconds < 0 || seconds >= 60) return -1;
  return ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
}

bool flag_duration(const FlagArgument *argument, double *seconds, Error *error) {
  if (!flag_number(argument, seconds, error)) *seconds = read_clock(argument->value);
  if (*seconds >= 0) return true;
  return FAIL(error, "--%s takes seconds or [D-]HH:MM:SS, not '%s'", argument->name,
              argument->value);
}

static int item_length(const char *text) {
  int length = 0;
  for (int depth = 0, is_quoted = 0; text[length] && (text[length] != ',' || depth || is_quoted);
       length++) {
    is_quoted ^= text[length] == '"';
    if (!is_quoted) depth += !!strchr("([", text[length]) - !!strchr(")]", text[length]);
  }
  return length;
}

char **flag_list(const char *name, const char *text, int *count, Error *error) {
  char **items = NULL;
  bool ok = true;
  *count = 0;
  for (const char *rest = text; ok; rest++) {
    char *item = heap_format("%.*s", item_length(rest), rest);
    ok = *item || FAIL(error, "%s=%s has an empty value", name, text);
    for (int i = 0; ok && i < *count; i++)
      ok = strcmp(items[i], item) != 0 || FAIL(error, "%s has the value '%s' twice", name, item);
    HEAP_PUSH(items, *count, item);
    rest += strlen(item);
    if (ok && !*rest) return items;
  }
  flag_list_free(items, *count);
  *count = 0;
  return NULL;
}

void flag_list_free(char **items, int count) {
  for (int i = 0; i < count; i++) free(items[i]);
  free((void *)items);
}

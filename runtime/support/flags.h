// Reads a command line against a table of flags. Every failure here is wrong usage.
#pragma once

#include "runtime/support/error.h"

#include <stdint.h>
#include <stdio.h>

// Given as `--name value` or `--name=value`, with - or _ inside the name; or by its letter, as
// `-o value` or `-ovalue`.
typedef struct {
  const char *name;  // NULL if it has only a letter
  const char *value; // what help calls the value, or NULL if it takes none
  const char *help;  // NULL leaves it out of the help
  char letter;       // or 0
  const char **text; // where flags_next stores the value, or NULL
  bool *is_given;    // what flags_next sets, or NULL
} Flag;

// Of two flags with one name, the earlier wins.
typedef struct {
  const Flag *flags;
  int flag_count;
  char *const *words; // those left, ending in NULL: start with argv + 1
  bool only_words;    // `--` has been seen
} FlagReader;

enum { ARGUMENT_WORD = -1, ARGUMENT_END = -2 };

typedef struct {
  int flag;          // its index in the table, ARGUMENT_WORD or ARGUMENT_END
  const char *name;  // the flag's, for messages
  const char *value; // the flag's value or the word; NULL for a flag that takes none
} FlagArgument;

// Whether they are the same but for - and _.
bool flag_is_named(const char *flag, const char *name);
// An unknown flag is an error that suggests the nearest.
bool flags_next(FlagReader *reader, FlagArgument *argument, Error *error);
void flags_print_help(FILE *out, const Flag *flags, int count);

bool flag_integer(const FlagArgument *argument, int64_t least, int64_t most, int64_t *value,
                  Error *error);
bool flag_number(const FlagArgument *argument, double *value, Error *error); // always finite
bool flag_boolean(const FlagArgument *argument, bool *value, Error *error);
// `choices` is written "auto|cpu|gpu", and counts from 0.
bool flag_choice(const FlagArgument *argument, const char *choices, int *value, Error *error);
// The items between commas, where those in brackets or quotes do not count. NULL if one is empty
// or comes twice.
char **flag_list(const char *name, const char *text, int *count, Error *error);
void flag_list_free(char **items, int count);
// Seconds, or [D-]HH:MM:SS.
bool flag_duration(const FlagArgument *argument, double *seconds, Error *error);

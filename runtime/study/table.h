// Trials or runs side by side. Rows are made one at a time, since a study may have millions.
#pragma once

#include "runtime/support/error.h"
#include "runtime/support/json.h"

typedef struct {
  int64_t count;
  const void *context;
  // A new object. All have the same members in the same order, and null stands for an empty cell.
  json_t *(*row)(const void *context, int64_t index);
} Leaderboard;

bool leaderboard_write_csv(const Leaderboard *board, const char *path, Error *error);
// Both write only the first rows.
void leaderboard_print(const Leaderboard *board, int64_t most, FILE *out);
void leaderboard_write_html(const Leaderboard *board, int64_t most, FILE *out);

// A setting as a number or a truth value, if its text spells one.
json_t *setting_to_json(const char *text);
// Adds the cell under that name, or if another has it, with the prefix in front.
void row_add(json_t *row, const char *prefix, const char *name, json_t *owned_value);

// Finds the name that a misspelt word most likely meant.
#pragma once

// Start with {.word = ...}, offer every candidate, then read `name`.
typedef struct {
  const char *word;
  const char *name; // NULL while no candidate is near enough to suggest
  int distance;
} Nearest;

void nearest_offer(Nearest *nearest, const char *candidate);

// Damerau-Levenshtein distance: insertions, deletions, replacements and swaps of neighbours. Case
// plays no part, and - equals _.
int edit_distance(const char *a, const char *b);

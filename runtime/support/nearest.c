#include "runtime/support/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { COMPARED = 96 }; // later characters play no part in a suggestion

static bool alike(char a, char b) {
  if (a == '_') a = '-';
  if (b == '_') b = '-';
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static int smaller(int a, int b) {
  return a < b ? a : b;
}

int edit_distance(const char *a, const char *b) {
  int a_length = (int)strnlen(a, COMPARED), b_length = (int)strnlen(b, COMPARED);
  int rows[3][COMPARED + 1] = {0};
  for (int j = 0; j <= b_length; j++) rows[0][j] = j;
  for (int i = 1; i <= a_length; i++) {
    int *row = rows[i % 3];
    const int *above = rows[(i + 2) % 3];
    const int *two_above = rows[(i + 1) % 3];
    row[0] = i;
    for (int j = 1; j <= b_length; j++) {
      row[j] =
          smaller(above[j - 1] + !alike(a[i - 1], b[j - 1]), smaller(above[j], row[j - 1]) + 1);
      if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
        row[j] = smaller(row[j], two_above[j - 2] + 1);
    }
  }
  return rows[a_length % 3][b_length];
}

void nearest_offer(Nearest *nearest, const char *candidate) {
  int word_length = (int)strnlen(nearest->word, COMPARED);
  int length = (int)strnlen(candidate, COMPARED);
  int distance = edit_distance(nearest->word, candidate);
  int longer = word_length > length ? word_length : length;
  int shorter = smaller(word_length, length);
  // "batch" for "batch-size" is far in edits, but nothing was mistyped.
  bool abbreviates = shorter >= 3 && distance == longer - shorter &&
                     (strcasestr(candidate, nearest->word) || strcasestr(nearest->word, candidate));
  if (abbreviates) distance = smaller(distance, 3);
  if (!abbreviates && (distance > (longer + 2) / 3 || distance >= longer)) return;
  if (nearest->name && distance >= nearest->distance) return;
  nearest->name = candidate;
  nearest->distance = distance;
}

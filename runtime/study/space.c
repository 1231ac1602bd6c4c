#include "runtime/study/space.h"

#include "runtime/formats/digest.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/flags.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LOGARITHMIC "log:"

static bool read_list(Dimension *dimension, Error *error) {
  dimension->values = flag_list(dimension->name, dimension->text, &dimension->count, error);
  return dimension->values != NULL;
}

static bool read_end(const Dimension *dimension, int end, double *value, Error *error) {
  return flag_number(&(FlagArgument){.name = "", .value = dimension->values[end]}, value, error) ||
         FAIL(error, "%s=%s: a range lies between two numbers, as in 0..0.5 or log:1e-4..1e-1",
              dimension->name, dimension->text);
}

static bool read_range(Dimension *dimension, const char *ends, Error *error) {
  const char *dots = strstr(ends, "..");
  AUTO_FREE char *low = heap_format("%.*s", dots ? (int)(dots - ends) : 0, ends);
  HEAP_PUSH(dimension->values, dimension->count, heap_format("%s", low));
  HEAP_PUSH(dimension->values, dimension->count, heap_format("%s", dots ? dots + 2 : ""));
  if (!read_end(dimension, 0, &dimension->low, error) ||
      !read_end(dimension, 1, &dimension->high, error))
    return false;
  if (dimension->low >= dimension->high)
    return FAIL(error, "the range %s=%s is empty" REMEDY "its first end must be below its second",
                dimension->name, dimension->text);
  return !dimension->is_logarithmic || dimension->low > 0 ||
         FAIL(error, "the range %s=%s is logarithmic, so it must lie above 0", dimension->name,
              dimension->text);
}

bool space_add(Space *space, const char *word, Error *error) {
  const char *equals = strchr(word, '=');
  if (!equals || equals == word)
    return FAIL(error,
                "'%s' is no setting to sweep" REMEDY
                "write NAME=A,B,C or NAME=LOW..HIGH or NAME=log:LOW..HIGH",
                word);
  const char *text = equals + 1;
  bool is_logarithmic = strncmp(text, LOGARITHMIC, strlen(LOGARITHMIC)) == 0;
  Dimension added = {heap_format("%.*s", (int)(equals - word), word), text,
                     .is_range = is_logarithmic || (strstr(text, "..") && !strpbrk(text, ",/")),
                     .is_logarithmic = is_logarithmic};
  HEAP_PUSH(space->dimensions, space->count, added);
  Dimension *dimension = &space->dimensions[space->count - 1];
  return dimension->is_range
             ? read_range(dimension, text + (is_logarithmic ? strlen(LOGARITHMIC) : 0), error)
             : read_list(dimension, error);
}

void space_free(Space *space) {
  for (int i = 0; i < space->count; i++) {
    flag_list_free(space->dimensions[i].values, space->dimensions[i].count);
    free(space->dimensions[i].name);
  }
  free(space->dimensions);
}

int64_t space_grid_size(const Space *space) {
  int64_t size = 1;
  for (int i = 0; i < space->count; i++)
    size = space->dimensions[i].is_range
               ? 0
               : smaller(size * space->dimensions[i].count, MOST_TRIALS + 1);
  return size;
}

// In [0, 1). It goes by the name, so the order of the words plays no part.
static double draw_share(const Space *space, int64_t trial, const char *name) {
  uint64_t key = digest((uint64_t)space->seed, name, strlen(name));
  return (double)(digest(key, &trial, sizeof trial) >> 11) * 0x1p-53;
}

// A real value keeps only the digits that cut its range into thousands of steps, so that the
// command of a trial is both short and exact.
static char *value_in_range(const Dimension *range, double share) {
  double low = range->low, high = range->high + range->is_whole;
  double value = range->is_logarithmic ? exp(log(low) + share * (log(high) - log(low)))
                                       : low * (1 - share) + high * share;
  if (range->is_whole) return heap_format("%.0f", fmin(fmax(floor(value), low), range->high));
  double narrowness = fmax(fabs(low), fabs(high)) / (high - low);
  for (int digits = 4 + (int)fmax(0, round(log10(narrowness))); digits < 17; digits++) {
    char *text = heap_format("%.*g", digits, value);
    if (strtod(text, NULL) >= low && strtod(text, NULL) <= high) return text;
    free(text);
  }
  return heap_format("%.17g", fmin(fmax(value, low), high));
}

char *space_value(const Space *space, int64_t trial, int dimension) {
  const Dimension *own = &space->dimensions[dimension];
  double share = draw_share(space, trial, own->name);
  if (own->is_range) return value_in_range(own, share);
  if (!space_grid_size(space)) return heap_format("%s", own->values[(int)(share * own->count)]);
  for (int later = space->count - 1; later > dimension; later--) // the last changes fastest
    trial /= space->dimensions[later].count;
  return heap_format("%s", own->values[trial % own->count]);
}

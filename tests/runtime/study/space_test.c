#include "runtime/study/space.h"
#include "runtime/support/heap.h"
#include "tests/support/sandbox.h"

#include <stdlib.h>

static Space space_of(const char *first, const char *second) {
  Space space = {0};
  Error error;
  cr_assert(space_add(&space, first, &error) && space_add(&space, second, &error), "%s",
            error.message);
  return space;
}

static double number_in(const Space *space, int64_t trial, int dimension) {
  AUTO_FREE char *text = space_value(space, trial, dimension);
  return strtod(text, NULL);
}

Test(space, lists_give_their_grid_with_the_last_changing_fastest) {
  AUTO(space_free) Space space = space_of("widths=[8,8],[16]", "data=../a.csv,b.csv,c.csv");
  cr_assert_eq(space_grid_size(&space), 6);
  AUTO_FREE char *widths = space_value(&space, 2, 0);
  AUTO_FREE char *data = space_value(&space, 3, 1);
  cr_assert_str_eq(widths, "[8,8]");
  cr_assert_str_eq(data, "../a.csv");
}

Test(space, draws_fill_their_ranges_evenly) {
  enum { DRAWS = 6000 };
  AUTO(space_free) Space space = space_of("lr=log:1e-4..1e-1", "epochs=1..3");
  space.dimensions[1].is_whole = true;
  int decades[3] = {0}, epochs[4] = {0};
  for (int trial = 0; trial < DRAWS; trial++) {
    double rate = number_in(&space, trial, 0), count = number_in(&space, trial, 1);
    cr_assert(rate >= 1e-4 && rate <= 1e-1 && (count == 1 || count == 2 || count == 3));
    decades[(rate >= 1e-3) + (rate >= 1e-2)]++;
    epochs[(int)count]++;
  }
  for (int i = 0; i < 3; i++) // four standard deviations
    cr_assert(abs(decades[i] - DRAWS / 3) < 150 && abs(epochs[i + 1] - DRAWS / 3) < 150);
}

Test(space, a_narrow_range_keeps_its_digits) {
  AUTO(space_free) Space space = space_of("beta=0.99991..0.99999", "shift=-2..-1");
  int repeats = 0;
  for (int trial = 0; trial < 100; trial++) {
    cr_assert(number_in(&space, trial, 0) >= 0.99991 && number_in(&space, trial, 0) <= 0.99999);
    cr_assert(number_in(&space, trial, 1) >= -2 && number_in(&space, trial, 1) <= -1);
    repeats += number_in(&space, trial, 0) == number_in(&space, trial + 1, 0);
  }
  cr_assert_lt(repeats, 2);
}

Test(space, a_draw_depends_on_its_name_and_the_seed) {
  AUTO(space_free) Space one = space_of("a=0..1", "b=0..1");
  AUTO(space_free) Space other = space_of("b=0..1", "c=0..1");
  cr_assert_eq(number_in(&one, 7, 1), number_in(&other, 7, 0));
  cr_assert_neq(number_in(&one, 7, 0), number_in(&one, 7, 1));
  other.seed = 1;
  cr_assert_neq(number_in(&one, 7, 1), number_in(&other, 7, 0));
}

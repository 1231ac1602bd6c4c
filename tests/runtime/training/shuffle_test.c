#include "runtime/support/shuffle.h"

#include <criterion/criterion.h>
#include <stdlib.h>

Test(shuffle, every_order_of_three_rows_is_as_likely) {
  enum { TRIES = 6000 };
  int counts[3][3] = {0};
  for (int i = 0; i < TRIES; i++) {
    int64_t order[3];
    shuffle_rows(order, 3, i % 60, i / 60);
    cr_assert(order[0] != order[1] && order[0] + order[1] + order[2] == 3);
    counts[order[0]][order[1]]++;
  }
  for (int first = 0; first < 3; first++)
    for (int second = 0; second < 3; second++)
      if (first != second) cr_assert_lt(abs(counts[first][second] - TRIES / 6), 120); // four sigmas
}

#include "runtime/support/error.h"

#include <criterion/criterion.h>

Test(error, may_quote_the_message_that_it_replaces) {
  Error error;
  error_set(&error, "no such file");
  cr_assert_not(FAIL(&error, "x.npy: %s", error.message));
  cr_assert_str_eq(error.message, "x.npy: no such file");
}

Test(error, holds_its_remedy_apart_from_its_cause) {
  Error error;
  error_set(&error, "%s is empty" REMEDY "give %d rows", "a; b\f.csv", 2);
  error_add(&error, ", or more");
  cr_assert_str_eq(error.message, "a; b\f.csv is empty; give 2 rows, or more");
  error_drop_remedy(&error);
  cr_assert_str_eq(error.message, "a; b\f.csv is empty");
}

Test(error, may_gain_its_remedy_later) {
  Error error;
  error_set(&error, "a; b");
  error_drop_remedy(&error);
  error_add(&error, " is damaged" REMEDY "copy it again");
  error_drop_remedy(&error);
  cr_assert_str_eq(error.message, "a; b is damaged");
}

Test(error, keeps_a_cause_that_leaves_no_room_for_the_remedy) {
  Error error;
  error_set(&error, "%3000s" REMEDY "shorten it", "");
  error_drop_remedy(&error);
  cr_assert_eq(strlen(error.message), sizeof error.message - 1);
}

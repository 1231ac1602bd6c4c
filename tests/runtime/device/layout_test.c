#include "runtime/device/layout.h"

#include <criterion/criterion.h>

static const TfccTensor matrix = {"m", NUMBER_F32, 3, {2, 1, 5}};
static const float logical[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};

static void assert_stored_as(TfccLayout layout, const float *expected, size_t bytes) {
  float stored[16] = {0}, back[10] = {0};
  for (int part = 0; part < 3; part++)
    layout_store(&matrix, layout, logical, stored, (LayoutPart){part, 3});
  cr_assert_arr_eq(stored, expected, bytes);
  for (size_t i = bytes / sizeof *stored; i < 16; i++) cr_assert_eq(stored[i], 0);
  layout_load(&matrix, layout, stored, back, (LayoutPart){0, 1});
  cr_assert_arr_eq(back, logical, sizeof back);
}

Test(layout, pads_lines_to_the_pitch) {
  const float expected[] = {1, 2, 3, 4, 5, 0, 6, 7, 8, 9, 10, 0};
  assert_stored_as((TfccLayout){.pitch = 6}, expected, sizeof expected);
}

Test(layout, cuts_columns_into_panels) {
  const float expected[] = {1, 2, 3, 4, 6, 7, 8, 9, 5, 0, 0, 0, 10, 0, 0, 0};
  assert_stored_as((TfccLayout){.pitch = 4, .panel = 4}, expected, sizeof expected);
}

Test(layout, holds_a_scalar) {
  const TfccTensor scalar = {"s", NUMBER_I32, 0, {0}};
  int32_t value = 7, stored = 0;
  layout_store(&scalar, (TfccLayout){0}, &value, &stored, (LayoutPart){0, 1});
  cr_assert_eq(stored, 7);
}

// A GPU gathers overlapping windows from the rows that it holds.
#include "tests/gpu/setting.h"
#include "tests/support/results.h"

#include <stdio.h>

TestSuite(gpu_windows, ON_GPU);

Test(gpu_windows, give_the_weights_of_the_cpu) {
  write_text(
      "m.model",
      "data(x: past(f32[3], 4) from \"a:c\", k: category(2), target: future(f32, 2) from \"a\") {\n"
      "  all = concatenate([flatten(nan_to_num(normalization(x))), one_hot(k, 2)])\n}\n"
      "model m(all: f32[14]) { dense(all, 2) }\n"
      "train { loss = masked(mse)\n"
      "optimizer = sgd()\n"
      "batch_size = 5\n epochs = 2\n stride = 2\n validation_split = 0.2 }");
  FILE *table = fopen("a.csv", "w");
  cr_assert_not_null(table);
  fputs("a,b,c,k\n", table);
  for (int row = 0; row < 60; row++)
    fprintf(table, "%s,%d,%d,k%d\n", row % 11 ? formatted("%d", row % 7) : "NA", row % 5, row % 3,
            row % 2);
  fclose(table);
  must_run("tfcc m.model --cpu native --gpu sm_80 && ./m --data a.csv --device cpu --out cpu");
  must_run("./m --data a.csv --device gpu --out gpu");
  cr_expect_lt(weights_distance("cpu/weights.safetensors", "gpu/weights.safetensors"), 1e-5);
}

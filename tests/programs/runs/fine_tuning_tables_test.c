#include "tests/support/classifier.h"
#include "tests/support/results.h"

TestSuite(fine_tuning_tables, IN_SANDBOX);

Test(fine_tuning_tables, classes_keep_their_outputs_unless_the_last_layer_is_new) {
  write_text("first.csv", "a,b,kind\n1,0,bee\n0,1,fly\n1,1,wasp\n");
  write_text("second.csv", "b,a,type\n2,0,bee\n1,3,wasp\n1,1,ant\n");
  compile_model("table",
                "model table(x: f32[2]) { x |> dense(4) |> dense(3, activation = softmax) }\n"
                "train {\n loss = sparse_categorical_crossentropy\n optimizer = sgd()\n}\n");
  must_run("./table --data first.csv --out first");
  const char *tune = "./table --data second.csv --target type --weights first";
  must_run("%s --skip-weights dense --out kept && %s --skip-weights dense_1 --out new", tune, tune);
  assert_contains(must_run("./table predict --out kept"), "type,bee,ant,wasp\n");
  assert_contains(must_run("./table predict --out new"), "type,ant,bee,wasp\n");
}

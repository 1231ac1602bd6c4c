// What PyTorch's two exporters write, against ONNX Runtime: see fixtures/record.py.
#include "tests/compiler/interop/onnx/interpreted.h"
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <glob.h>
#include <math.h>

#define FIXTURES SOURCE_FOLDER "/tests/compiler/interop/onnx/fixtures"

TestSuite(onnx_exported, IN_SANDBOX);

Test(onnx_exported, every_network_gives_what_was_recorded) {
  need_onnx();
  const char *other = getenv("TFCC_ONNX_FOLDERS");
  glob_t found;
  cr_assert_eq(glob(other ? other : FIXTURES "/*/", 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *folder = found.gl_pathv[i];
    Arena *arena = arena_create();
    const Import *import = import_in_process(arena, formatted("%s/model.onnx", folder), NULL, 0);
    const char *fault = import->refusals.count
                            ? formatted("%s: %s", folder, import->refusals.items[0])
                            : check_against_folder(import, folder);
    cr_expect_null(fault, "%s", fault);
    arena_destroy(arena);
  }
  globfree(&found);
}

static double evaluated_loss(const char *flags) {
  const char *out = must_run("./net evaluate --data x.npy,y.npy --json %s", flags);
  return event_number(out, "evaluate", 0, "loss");
}

Test(onnx_exported, a_compiled_import_predicts_the_same_and_trains_further) {
  need_onnx();
  Arena *arena = arena_create();
  Array x = recorded_tensor(arena, FIXTURES "/residual", 0, "input", 0);
  Array expected = recorded_tensor(arena, FIXTURES "/residual", 0, "output", 0);
  write_npy_file("x.npy", "<f4", "(5, 3, 12, 12)", x.data, (int64_t)array_bytes(&x));
  write_npy_file("y.npy", "<i4", "(5,)", (int32_t[]){0, 1, 2, 1, 0}, 5 * sizeof(int32_t));
  must_run("tfcc import '" FIXTURES "/residual/model.onnx' -o imported.model");
  compile_model("net",
                formatted("%s\ntrain {\n  optimizer = adam(learning_rate = 0.01)\n"
                          "  loss = sparse_categorical_crossentropy(from_logits = true)\n}\n",
                          read_whole("imported.model", NULL)));

  must_run("./net predict --weights imported.safetensors --data x.npy --to predicted.npy");
  Array predicted = read_array("predicted.npy");
  cr_assert_str_eq(tuple_text(predicted.rank, predicted.shape).text, "[5, 3]");
  for (int i = 0; i < 15; i++) {
    double got = 0, wanted = 0;
    array_read(&predicted, i, 1, &got);
    array_read(&expected, i, 1, &wanted);
    cr_assert_leq(fabs(got - wanted), 1e-4, "element %d is %g, not %g", i, got, wanted);
  }

  must_run("./net train --weights imported.safetensors --data x.npy,y.npy --epochs 80 --out run");
  cr_assert_lt(evaluated_loss("--out run"), evaluated_loss("--weights imported.safetensors") / 10);
  arena_destroy(arena);
}

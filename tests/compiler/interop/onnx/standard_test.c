// ONNX's own tests, from Debian's libonnx-testdata: each passes or is refused, and none is wrong.
// With $TFCC_ONNX_VERDICTS set, every verdict is printed.
#include "compiler/interop/onnx/operators/operators.h"
#include "tests/compiler/interop/onnx/interpreted.h"
#include "tests/support/sandbox.h"

#include <glob.h>

#define MANUAL SOURCE_FOLDER "/docs/onnx.md"
enum { TESTS_IN_MANUAL = 1072 }; // those of ONNX 1.12

TestSuite(onnx_standard, IN_SANDBOX);

typedef enum { PASSES, PASSES_WITH_FIXED_INPUTS, IS_REFUSED, IS_WRONG, VERDICTS } Verdict;

// The name in the advice "fix it with -D NAME=A,B,...", or NULL.
static const char *input_to_fix(const Import *import) {
  for (int i = 0; i < import->refusals.count; i++) {
    const char *advice = strstr(import->refusals.items[i], "-D ");
    if (advice && strstr(advice, "=A,B"))
      return formatted("%.*s", (int)strcspn(advice + 3, "="), advice + 3);
  }
  return NULL;
}

static Verdict judge(Arena *arena, const char *folder, const char **detail) {
  enum { MOST_FIXED = 8 };
  const char *path = formatted("%s/model.onnx", folder);
  Define fixed[MOST_FIXED];
  int count = 0;
  const Import *import = import_in_process(arena, path, NULL, 0);
  for (const char *name = NULL; count < MOST_FIXED && (name = input_to_fix(import));) {
    fixed[count++] = (Define){name, recorded_input_text(arena, folder, name)};
    import = import_in_process(arena, path, fixed, count);
  }
  if (import->refusals.count) {
    *detail = import->refusals.items[0];
    return IS_REFUSED;
  }
  *detail = check_against_folder(import, folder);
  return *detail ? IS_WRONG : count ? PASSES_WITH_FIXED_INPUTS : PASSES;
}

// All its operators are supported, and it takes or gives float32, but no other floats or strings.
static bool is_float_test_of_listed_operators(Arena *arena, const char *folder) {
  Bytes bytes = {0};
  bytes.data = (const unsigned char *)read_whole(formatted("%s/model.onnx", folder), &bytes.size);
  OnnxFile file;
  Error error;
  cr_assert(onnx_read(arena, folder, bytes, &file, &error), "%s", error.message);
  const OnnxGraph *graph = &file.graph;
  for (int i = 0; i < graph->nodes.count; i++)
    if (!onnx_find_operator(graph->nodes.items[i].kind)) return false;
  bool has_floats = false, has_others = false;
  for (int i = 0; i < graph->inputs.count + graph->outputs.count; i++) {
    const OnnxDeclaration *edge = i < graph->inputs.count
                                      ? &graph->inputs.items[i]
                                      : &graph->outputs.items[i - graph->inputs.count];
    has_floats |= edge->type == NUMBER_F32;
    has_others |= edge->obstacle || (type_is_float(edge->type) && edge->type != NUMBER_F32);
  }
  return has_floats && !has_others;
}

static int total(const int *counts) {
  return counts[PASSES] + counts[PASSES_WITH_FIXED_INPUTS] + counts[IS_REFUSED] + counts[IS_WRONG];
}

static void find_tests(glob_t *found) {
  const char *roots[] = {"/usr", SOURCE_FOLDER "/.deps/debian/usr"};
  for (int i = 0; i < COUNT_OF(roots); i++)
    if (glob(formatted("%s/share/libonnx-testdata/data/*/*/model.onnx", roots[i]), 0, NULL,
             found) == 0)
      return;
  cr_assert(!getenv("TFCC_ALL_TOOLS"), "there is no libonnx-testdata: run scripts/setup.sh test");
  cr_skip_test("there is no libonnx-testdata");
}

Test(onnx_standard, none_is_wrong_and_nine_in_ten_pass) {
  static const char *const words[] = {"Passes", "Passes with `-D`", "Is refused by name",
                                      "Is wrong"};
  need_onnx();
  glob_t found;
  find_tests(&found);
  int all[VERDICTS] = {0}, floats[VERDICTS] = {0};
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *path = found.gl_pathv[i], *detail = NULL;
    const char *folder = formatted("%.*s", (int)(strrchr(path, '/') - path), path);
    Arena *arena = arena_create();
    Verdict verdict = judge(arena, folder, &detail);
    bool is_float = is_float_test_of_listed_operators(arena, folder);
    cr_expect_neq(verdict, IS_WRONG, "%s", detail);
    all[verdict]++;
    floats[verdict] += is_float;
    if (getenv("TFCC_ONNX_VERDICTS"))
      fprintf(stderr, "%s%s %s %s\n", strrchr(folder, '/') + 1, is_float ? " (float32)" : "",
              words[verdict], verdict == IS_REFUSED ? detail : "");
    arena_destroy(arena);
  }
  globfree(&found);
  for (int i = 0; total(all) == TESTS_IN_MANUAL && i < VERDICTS; i++)
    assert_contains(read_whole(MANUAL, NULL),
                    formatted("| %s | %d | %d |", words[i], all[i], floats[i]));
  cr_assert_geq(floats[PASSES], 0.9 * total(floats));
}

Test(onnx_standard, the_manual_lists_just_the_operators_that_there_are) {
  char *list = strstr(read_whole(MANUAL, NULL), "\n## Operators");
  *strstr(list + 1, "\n## ") = '\0';
  int count = 0, listed = 0;
  for (const Operator *const *table = onnx_operator_tables; *table; table++)
    for (const Operator *entry = *table; entry->name; entry++, count++)
      assert_contains(list,
                      formatted("`%s`", strchr(entry->name, '.') ? strrchr(entry->name, '.') + 1
                                                                 : entry->name));
  for (const char *row = list; (row = strstr(row + 1, "\n| "));)
    for (const char *c = row + 1; *c && *c != '\n'; c++) listed += *c == '`';
  cr_assert_eq(listed, 2 * count);
}

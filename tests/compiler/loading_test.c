// Files and the command line: encodings, imports, -D, and what a model is taken to mean.
#include "tests/compiler/cases.h"
#include "tests/compiler/machine.h"

#include <stdlib.h>
#include <string.h>

TestSuite(loading, IN_SANDBOX);

// The number that the file prints, or its diagnostic.
static const char *outcome(const char *path, const char *name, const char *value) {
  Arena *arena = arena_create();
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  const Model *model =
      model_load(arena, path, &(Define){name, value}, name != NULL, NUMBER_F32, out);
  if (model) {
    Machine machine = machine_start(arena, model, 1);
    fprintf(out, "%g", machine_run(&machine, ENTRY_PREDICT)[0][0]);
  }
  fclose(out);
  const char *copy = formatted("%s", text);
  free(text);
  arena_destroy(arena);
  return copy;
}

static const char *outcome_of(const char *source) {
  write_text("a.model", source);
  return outcome("a.model", NULL, NULL);
}

Test(loading, takes_files_as_editors_save_them) {
  cr_expect_str_eq(outcome_of("\xEF\xBB\xBFmodel m() {\r\n\tx = 1 +\r\n\t\t2 # é\r\n\tx\r\n}"),
                   "3");
  cr_expect_str_eq(outcome_of("model m() {\rx = 4 # old\rx\r}\r"), "4");
  cr_expect_str_eq(outcome_of("model\xC2\xA0m() { 5 }"), "5");
  assert_contains(outcome_of("# caf\xE9\nmodel m() { 1 }"),
                  "a.model:1:6: error: the file is not UTF-8");
  write_bytes("a.model", "\xFF\xFEm\0o\0", 6);
  assert_contains(outcome("a.model", NULL, NULL), "not UTF-8");
  assert_contains(outcome_of(""), "the file has no model");
  assert_contains(outcome("absent.model", NULL, NULL), "cannot read absent.model: No such file");
  assert_contains(outcome(".", NULL, NULL), "Is a directory");
}

Test(loading, a_diagnostic_counts_characters_and_keeps_tabs) {
  cr_expect_str_eq(outcome_of("model m() {\r\n\t[\"é\x1B\", rleu]\r\n}"),
                   "a.model:2:9: error: unknown name `rleu`\n"
                   "    2 | \t[\"é?\", rleu]\n"
                   "      | \t       ^^^^\n"
                   "help: did you mean `relu`?\n");
}

Test(loading, imports_are_relative_and_read_once) {
  write_text("parts/base.model", "const size = 20\nmodel own() { 0 }");
  write_text("parts/more.model", "import \"base.model\"\ndef grown() { size + 1 }");
  write_text("main/m.model", "import \"../parts/more.model\"\nimport \"../parts/base.model\"\n"
                             "model m() { grown() + size }");
  cr_expect_str_eq(outcome("main/m.model", NULL, NULL), "41");
  cr_expect_str_eq(outcome("main/m.model", "size", "1"), "3");
}

Test(loading, faults_of_imports) {
  write_text("b.model", "import \"a.model\"");
  assert_contains(outcome_of("import \"b.model\"\nmodel m() { 1 }"),
                  "b.model:1:8: error: the imports form a cycle");
  assert_contains(outcome_of("import \"c.model\""), "a.model:1:8: error: cannot read c.model");
  write_text("b.model", "def f(x) { x + [1, 2] }");
  assert_contains(outcome_of("def f(x) { x }\nimport \"b.model\""), "`f` is declared twice");
  const char *fault = outcome_of("import \"b.model\"\nmodel m() { f(ones([3])) }");
  assert_contains(fault, "b.model:1:12: error: the shapes [3] and [2]");
  assert_contains(fault, "called at a.model:2:13");
}

Test(loading, defines_override_consts) {
  write_text("a.model", "const widths = [1]\nconst squash = \"relu\"\noption lr = 1\n"
                        "model m() { squash(sum(widths)) }");
  cr_expect_str_eq(outcome("a.model", "widths", "[2, 3 * 4]"), "14");
  cr_expect_str_eq(outcome("a.model", "squash", "negative"), "-1");
  assert_contains(outcome("a.model", "width", "2"), "did you mean `widths`?");
  assert_contains(outcome("a.model", "lr", "2"), "give `--lr 2` to the generated program");
  assert_contains(outcome("a.model", "widths", "[2,"), "-D widths:1:1: error: this `[` is never");
}

static const char *meaning_of(const char *declarations, const char *keys) {
  Case loaded = case_load("meaning", formatted("%s\nmodel m(x: f32[2]) { dense(x, units) * gain }\n"
                                               "train { loss = mse, %s }",
                                               declarations, keys));
  cr_assert_not_null(loaded.model, "%s", loaded.diagnostic);
  const char *meaning = formatted("%s", loaded.model->meaning);
  case_release(&loaded);
  return meaning;
}

Test(loading, meaning_leaves_out_what_does_not_define_a_run) {
  const char *plain = meaning_of("const units = 3\noption gain = 1", "optimizer = adam()");
  // Runs are found by this value, so no release may change it.
  cr_expect_str_eq(plain, "7032e9dc2d3f56b4");
  cr_expect_str_eq(plain, meaning_of("option gain=2 # note\n\ndef spare() { 1 }\nconst units=3",
                                     "epochs = 9, seed = 1\noptimizer = adam( )"));
  cr_expect_str_neq(plain, meaning_of("const units = 4\noption gain = 1", "optimizer = adam()"));
  cr_expect_str_neq(plain, meaning_of("const units = 3\noption gain = 1", "optimizer = sgd()"));
}

Test(loading, settings_reach_the_runtime) {
  Case loaded = case_load("settings", "model m(x: f32[2]) { dense(x, 1) }\ntrain {\n"
                                      "loss = binary_crossentropy(from_logits = true)\n"
                                      "optimizer = sgd(), metrics = [accuracy], data = \"d.csv\"\n"
                                      "shuffle = false, validation_split = 0.25, seed = 7\n"
                                      "early_stopping = early_stopping(\"val_accuracy\", 0.5, 3)\n"
                                      "reduce_lr_on_plateau = reduce_lr_on_plateau }");
  cr_assert_not_null(loaded.model, "%s", loaded.diagnostic);
  const TfccTraining *training = loaded.model->training;
  cr_expect(training->epochs == 1 && training->batch_size == 32 && training->seed == 7);
  cr_expect(!training->shuffle && training->validation_split == 0.25);
  cr_expect_str_eq(training->data, "d.csv");
  cr_expect_str_eq(training->early_stopping.mode, "max");
  cr_expect(training->early_stopping.min_delta == 0.5 && training->early_stopping.patience == 3);
  cr_expect_str_eq(training->plateau.mode, "min");
  cr_expect(training->plateau.factor == 0.1 && training->plateau.patience == 10);
  cr_expect(module_entry(&loaded.model->module, ENTRY_PREDICT)->outputs.items[0].scores ==
            SCORES_LOGITS);

  Machine machine = machine_start(loaded.arena, loaded.model, 1);
  machine.settings[SETTING_RATE_SCALE] = 0.5;
  cr_expect_float_eq(machine_run(&machine, ENTRY_REPORT)[2][0], 0.005, 1e-12);
  case_release(&loaded);
}

Test(loading, parts_know_their_size_and_what_feeds_them) {
  Case loaded = case_load("parts", "def twice(x) { x |> dense(3) |> dropout(0.5) }\n"
                                   "model m(a: f32[4], b: f32[3]) { relu(twice(a) + sqrt(b)) }");
  cr_assert_eq(loaded.model->parts.count, 3);
  const TfccPart *parts = loaded.model->parts.items;
  cr_expect_str_eq(parts[0].name, "twice/dense");
  cr_expect(parts[0].parameters == 15 && parts[0].flops == 2 * 4 * 3 + 3);
  cr_expect_str_eq(parts[0].reads[0], "a");
  cr_expect_str_eq(parts[1].reads[0], "twice/dense");
  cr_expect_str_eq(parts[2].reads[0], "b");
  cr_expect_str_eq(parts[2].reads[1], "twice/dropout");
  cr_expect_null(parts[2].reads[2]);
  case_release(&loaded);
}

Test(loading, the_library_page_is_current) {
  must_run("'" SOURCE_FOLDER "/scripts/library_page.sh' > library.md");
  cr_expect(same_bytes("library.md", SOURCE_FOLDER "/docs/library.md"),
            "run scripts/library_page.sh > docs/library.md");
}

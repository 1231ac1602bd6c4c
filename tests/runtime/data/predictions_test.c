#include "runtime/data/predictions/predictions.h"
#include "tests/runtime/formats/makers.h"

TestSuite(predictions, IN_SANDBOX);

static const char *written(const char *path, TfccOutput output, const float *values,
                           const char *schema) {
  Error error;
  TfccEntry entry = {.outputs = &output, .output_count = 1};
  Predictions *predictions =
      predictions_open((PredictionRequest){path, &entry, 2, .schema = schema}, &error);
  if (!predictions) return formatted("%s", error.message);
  cr_assert(predictions_add(predictions, (void *[]){(void *)values}, 2, &error));
  cr_assert(predictions_commit(predictions, &error));
  return read_whole(path, NULL);
}

static const TfccOutput PAIR = {{"y", NUMBER_F32, 1, {2}}, true, .scores = SCORES_LOGITS};
static const float SCORES[] = {0.25F, -1, 3, 1e10F};

Test(predictions, tables_take_the_names_of_the_targets) {
  cr_assert_str_eq(written("p.csv", PAIR, SCORES, NULL), "output_0,output_1\n0.25,-1\n3,1e+10\n");
  cr_assert_str_eq(written("p.tsv", PAIR, SCORES, "{\"target\":{\"names\":[\"u\",\"v\"]}}"),
                   "u\tv\n0.25\t-1\n3\t1e+10\n");
  assert_contains(written("p.txt", PAIR, SCORES, NULL), "end its name in .npy, .csv or .tsv");
}

Test(predictions, classes_are_text_that_no_spreadsheet_runs) {
  cr_assert_str_eq(written("p.csv", PAIR, SCORES, "{\"classes\":[\"=1+1\",\"a,\\\"b\"]}"),
                   "class,\"'=1+1\",\"a,\"\"b\"\n\"'=1+1\",0.25,-1\n\"a,\"\"b\",3,1e+10\n");
}

Test(predictions, one_score_parts_two_classes) {
  TfccOutput score = {{"y", NUMBER_F32, 1, {1}}, true, .scores = SCORES_PROBABILITIES};
  const char *schema = "{\"classes\":[\"no\",\"yes\"]}";
  const float values[] = {0.25F, 0.75F};
  cr_assert_str_eq(written("p.csv", score, values, schema), "class,output\nno,0.25\nyes,0.75\n");
  score.scores = SCORES_LOGITS;
  cr_assert_str_eq(written("p.csv", score, values, schema), "class,output\nyes,0.25\nyes,0.75\n");
  cr_assert_str_eq(written("p.csv", score, values, "{\"classes\":[\"a\",\"b\",\"c\"]}"),
                   "output\n0.25\n0.75\n");
  score.scores = SCORES_NONE;
  cr_assert_str_eq(written("p.csv", score, values, schema), "output\n0.25\n0.75\n");
}

Test(predictions, several_outputs_in_pieces) {
  const TfccOutput outputs[] = {PAIR, {{"n", NUMBER_I32, 0, {0}}, .batched = false}};
  TfccEntry entry = {.outputs = outputs, .output_count = 2};
  Error error;
  Predictions *predictions =
      predictions_open((PredictionRequest){"p.npy", &entry, 2, .schema = NULL}, &error);
  for (size_t row = 0; row < 2; row++)
    cr_assert(predictions_add(predictions, (void *[]){(void *)&SCORES[2 * row], &(int32_t){7}}, 1,
                              &error));
  cr_assert(!path_exists("p_1.npy") && predictions_commit(predictions, &error));
  save("first", npy_file("<f4", "2, 2", (Bytes){(const void *)SCORES, sizeof SCORES}));
  save("second", npy_file("<i4", "2,", VALUES(int32_t, 7, 7)));
  cr_assert(same_bytes("p_1.npy", "first") && same_bytes("p_2.npy", "second"));
}

Test(predictions, abandoned_they_leave_nothing) {
  Error error;
  predictions_abandon(predictions_open(
      (PredictionRequest){"p.csv", &(TfccEntry){.outputs = &PAIR, .output_count = 1}, .rows = 2},
      &error));
  cr_assert_str_eq(must_run("ls"), "");
}

#include "runtime/commands/out_of_fold.h"

#include "runtime/commands/inference.h"
#include "runtime/data/predictions/writer.h"
#include "runtime/run/folder.h"

#include <stdlib.h>

enum { WIDEST_TABLE_BYTES = 4096 }; // of a row's outputs; fields and pictures stay arrays

static const TrainingData *data_of(const Trial *run) {
  return run->data.of_stage[run->trainer.progress.stage];
}

static int64_t place_count(const Trial *run) {
  const Rows *all = &data_of(run)->all;
  return all->place_count ? all->place_count : all->count;
}

static void move_row(const OutOfFold *all, void *const *from, int64_t row, int64_t to) {
  for (int i = 0; i < all->entry->output_count; i++) {
    const TfccOutput *output = &all->entry->outputs[i];
    memmove((char *)output_row(output, all->outputs.values[i], to),
            output_row(output, from[i], row), (size_t)tensor_bytes(&output->tensor));
  }
}

typedef struct {
  OutOfFold *all;
  const Trial *run;
} FoldInHand;

static bool take_outputs(void *context, void *const *outputs, int64_t first, int64_t count) {
  const FoldInHand *fold = context;
  for (int64_t row = 0; row < count; row++) {
    int64_t place = rows_place(&data_of(fold->run)->validation, first + row);
    fold->all->folds[place] = fold->run->own.session.invocation.fold;
    move_row(fold->all, outputs, row, place);
  }
  return true;
}

bool out_of_fold_add(OutOfFold *all, Trial *run) {
  Session *session = &run->own.session;
  if (!all->folds) {
    all->entry = entry_named(session->program, ENTRY_PREDICT);
    all->folds = heap_zeroed((size_t)place_count(run), sizeof *all->folds);
    if (!outputs_allocate(&all->outputs, all->entry, place_count(run), &session->error))
      return false;
  }
  return predict_in_passes(session, &data_of(run)->validation, take_outputs,
                           &(FoldInHand){all, run});
}

bool out_of_fold_write(OutOfFold *all, Trial *run, const char *folder) {
  Session *session = &run->own.session;
  Error *error = &session->error;
  AUTO_FREE int64_t *places = heap_zeroed((size_t)place_count(run), sizeof *places);
  Rows rows = {.places = places};
  for (int64_t place = 0; place < place_count(run); place++) {
    if (!all->folds[place]) continue;
    move_row(all, all->outputs.values, place, rows.count);
    places[rows.count++] = place;
  }
  AUTO(captions_free) Captions captions = {0};
  if (!dataset_caption(data_of(run)->main, SPLIT_TRAIN, &rows, &captions, error)) return false;
  double *folds = captions_add_counter(&captions, "fold", &rows, error);
  if (!folds) return false;
  for (int64_t i = 0; i < rows.count; i++) folds[i] = all->folds[places[i]];

  bool is_wide = outputs_row_bytes(all->entry) > WIDEST_TABLE_BYTES;
  Path path = path_in(folder, is_wide ? OUT_OF_FOLD_ARRAYS : OUT_OF_FOLD_TABLE);
  Predictions *file = predictions_open((PredictionRequest){path.text, all->entry, rows.count,
                                                           dataset_schema(data_of(run)->main),
                                                           .captions = &captions},
                                       error);
  if (file && predictions_add(file, all->outputs.values, rows.count, error))
    return predictions_commit(file, error);
  predictions_abandon(file);
  return false;
}

void out_of_fold_free(OutOfFold *all) {
  outputs_free(&all->outputs);
  free(all->folds);
}

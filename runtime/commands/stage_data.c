#include "runtime/commands/stage_data.h"

#include "runtime/commands/made_up.h"
#include "runtime/engine/footprint.h"
#include "runtime/support/heap.h"

#include <stdlib.h>

static bool check_watch(Session *session, const char *name, const TfccWatch *watch,
                        bool validates) {
  return validates || !watches_validation(watch) ||
         FAIL(&session->error,
              "%s watches %s, but there are no validation rows" REMEDY
              "give --validation-split or --validation-data",
              name, watch->monitor);
}

bool stage_data_open(StageData *data, Session *session) {
  size_t count = (size_t)session->program->stage_count;
  *data = (StageData){{heap_zeroed(count, sizeof(RunStage)), (int)count},
                      heap_zeroed(count, sizeof *data->sets),
                      heap_zeroed(count, sizeof *data->of_stage),
                      heap_zeroed(count, sizeof *data->validates)};
  for (int i = 0; i < data->stages.count; i++) {
    Invocation own = session->invocation;
    session->misused = !invocation_for_stage(&own, session->program, i, &session->error);
    if (session->misused) return false;
    bool makes_up_rows = session_makes_up_rows(session, own.training.data);
    if (!own.training.data && !makes_up_rows)
      return MISUSE(session, "the train block names no data" REMEDY "give --data SOURCE");
    data->stages.items[i] = (RunStage){own.training, .makes_up_rows = makes_up_rows};
    AUTO_FREE char *own_validation = source_validation(own.training.data);
    data->validates[i] = own_validation || invocation_validates(&own);
    if (!check_watch(session, "early_stopping", &own.training.early_stopping, data->validates[i]) ||
        !check_watch(session, "reduce_lr_on_plateau", &own.training.plateau, data->validates[i]))
      return false;
  }
  return true;
}

static bool read_alike(const TfccTraining *a, const TfccTraining *b) {
  for (FlagId id = 0; id < FLAG_COUNT; id++)
    if (!is_same_text(training_default(a, id), training_default(b, id))) return false;
  return is_same_text(a->data, b->data) && a->validation_split == b->validation_split &&
         a->seed == b->seed;
}

// A later stage reads its columns and classes as further training on the same weights would.
static bool load_set(StageData *data, int stage, Session *session, ChosenWeights first) {
  if (stage) first.schema = (char *)dataset_schema(data->of_stage[stage - 1]->main);
  Invocation whole = session->invocation;
  bool ok = invocation_for_stage(&session->invocation, session->program, stage, &session->error) &&
            training_data_load(&data->sets[stage], session, &first);
  session->invocation = whole;
  return ok;
}

// A stage that is given its own training source to validate on has asked for what it gets.
static bool trains_on_source(const TrainingData *earlier, const TrainingData *later,
                             const Dataset *source) {
  return source && !dataset_is_same_source(later->main, source) &&
         dataset_trains_on_held_out(earlier->main, source, true);
}

static bool check_held_out(const StageData *data, int earlier, int later, Error *error) {
  const RunStage *a = &data->stages.items[earlier], *b = &data->stages.items[later];
  const TrainingData *ours = data->of_stage[earlier], *theirs = data->of_stage[later];
  bool draws_others =
      a->makes_up_rows && (a->training.redraws || a->training.seed != b->training.seed);
  if (!a->training.epochs || !b->training.epochs || ours == theirs || draws_others) return true;
  bool is_by_split = dataset_trains_on_held_out(ours->main, theirs->main, false);
  if (!is_by_split && !trains_on_source(ours, theirs, theirs->for_validation) &&
      !trains_on_source(ours, theirs, theirs->for_test))
    return true;
  return FAIL(error,
              "the stage %s trains on rows of %s that the stage %s validates or tests on" REMEDY
              "%s",
              a->training.name, dataset_place(ours->main), b->training.name,
              is_by_split ? "give the split in the first stage that reads them, and keep it in the "
                            "later ones"
                          : "validate and test on a source that no stage trains on");
}

int stage_data_last_to_run(const StageData *data) {
  int last = data->stages.count - 1;
  while (last > 0 && !data->stages.items[last].training.epochs) last--;
  return last;
}

bool stage_data_load(StageData *data, Session *session, const ChosenWeights *first) {
  for (int i = 0; i < data->stages.count; i++) {
    RunStage *stage = &data->stages.items[i];
    bool shares = i > 0 && read_alike(&stage[-1].training, &stage->training);
    if (!shares && !load_set(data, i, session, *first)) return false;
    const TrainingData *set = data->of_stage[i] = shares ? data->of_stage[i - 1] : &data->sets[i];
    stage->rows = set->train;
    stage->validation = set->validation;
    stage->fingerprint = &set->fingerprint;
    stage->validation_fingerprint = set->for_validation ? &set->validation_fingerprint : NULL;
    for (int earlier = first->origin.stage; earlier < i; earlier++)
      if (!check_held_out(data, earlier, i, &session->error)) return false;
  }
  return true;
}

bool stage_data_check_memory(const StageData *data, Session *session, const Variables *first) {
  for (int i = 0; i < data->stages.count; i++) {
    const TfccTraining *keys = &data->stages.items[i].training;
    double own = trainer_own_bytes(session->program, keys, data->of_stage[i]->train.count);
    // The first weights are freed before the first checkpoint is copied.
    if (first) own -= (double)first->storage.size;
    if (!footprint_check(&session->engine,
                         entry_behind(session->program, keys->prefix, ENTRY_TRAIN),
                         keys->batch_size, data->of_stage[i]->all.count, own, &session->error))
      return false;
  }
  return true;
}

Trainer stage_data_trainer(const StageData *data, Session *session, Stopper *stopper) {
  bool validates = false;
  for (int i = 0; i < data->stages.count; i++) validates |= data->validates[i];
  return (Trainer){.engine = &session->engine,
                   .console = &session->console,
                   .stopper = stopper,
                   .stages = data->stages,
                   .checkpoint_seconds = session->invocation.checkpoint_seconds,
                   .history = history_create(session->program, validates)};
}

void stage_data_close(StageData *data) {
  for (int i = data->stages.count - 1; i >= 0; i--) training_data_close(&data->sets[i]);
  free(data->stages.items);
  free(data->sets);
  free((void *)data->of_stage);
  free(data->validates);
}

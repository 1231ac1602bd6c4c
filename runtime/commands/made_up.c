#include "runtime/commands/made_up.h"

#include "runtime/data/predictions/writer.h"

#define NAME "the data block"

bool session_makes_up_rows(const Session *session, const char *source) {
  return !source && session_entry(session, ENTRY_GENERATE) >= 0;
}

static bool allocate(const TfccEntry *entry, int64_t count, Stored *stored, Error *error) {
  for (int i = 0; i < entry->output_count; i++) {
    Content *content = &stored[i].content;
    snprintf(content->name, sizeof content->name, "`%s` of " NAME, entry->outputs[i].tensor.name);
    stored[i].array = output_form(&entry->outputs[i], count);
    if (!buffer_allocate_or_spill(&content->owned, array_bytes(&stored[i].array), content->name,
                                  error))
      return false;
    stored[i].array.data = content->owned.data;
  }
  return true;
}

static bool generate(Session *session, const TfccEntry *entry, int64_t count,
                     const Stored *stored) {
  Engine *engine = &session->engine;
  AUTO_FREE const void **no_columns =
      heap_zeroed((size_t)session->program->column_count, sizeof *no_columns);
  AUTO_FREE void **places = heap_zeroed((size_t)entry->output_count, sizeof *places);
  Rows rows = {count, .columns = no_columns};
  Sweep sweep = sweep_from(engine, session_entry(session, ENTRY_GENERATE), &rows,
                           session->invocation.training.batch_size, 0);
  sweep.pass.outputs = places;
  while (sweep.pass.end < count) {
    for (int i = 0; i < entry->output_count; i++)
      places[i] = stored[i].content.owned.data + sweep.pass.end * stored[i].array.strides[0];
    if (!engine_advance(engine, &sweep, count, &session->error)) return false;
  }
  return true;
}

Dataset *made_up_open(Session *session, const DatasetOptions *options) {
  const TfccEntry *entry = entry_at(session->program, session_entry(session, ENTRY_GENERATE));
  int64_t count = session->invocation.examples;
  if (!count) {
    (void)MISUSE(session, "the model makes its examples up, but nothing says how many" REMEDY
                          "give --examples N, or `examples = N` in the train block");
    return NULL;
  }
  TfccSetting *step = &session->engine.settings[SETTING_STEP], present = *step;
  if (session->program->training && !session->invocation.training.redraws)
    step->i32 = 0; // as when they were first made
  // A further model makes up no targets, though it has their columns.
  AUTO_FREE Stored *stored = heap_zeroed((size_t)options->column_count, sizeof *stored);
  bool done =
      allocate(entry, count, stored, &session->error) && generate(session, entry, count, stored);
  *step = present;
  if (done) return dataset_adopt(NAME, options, stored);
  for (int i = 0; i < entry->output_count; i++) stored_free(&stored[i]);
  return NULL;
}

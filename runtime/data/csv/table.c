#include "runtime/data/csv/table.h"

#include "runtime/data/csv/choice.h"
#include "runtime/data/csv/pieces.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>
#include <sys/mman.h>

struct CsvTable {
  const DatasetOptions *options;
  Content content;
  Form form;
  TablePieces pieces;
  Choice choice;
  json_t *schema;
};

static bool renames(const json_t *first, const json_t *schema, const char *part) {
  const json_t *names = json_object_get(json_object_get(first, part), "names");
  return names && !json_equal(names, json_object_get(json_object_get(schema, part), "names"));
}

static bool prepare(CsvTable *table, int declared, Error *error) {
  const DatasetOptions *options = table->options;
  if (options->schema) table->schema = json_loads(options->schema, 0, NULL);
  if (!text_decode(&table->content, error) ||
      !form_find(&table->content, options, &table->form, error) ||
      !choice_make(&table->form, options, declared, table->schema, &table->choice, error))
    return false;
  if (options->notes) choice_print(&table->form, &table->choice, options->notes);
  if (table->schema && !options->is_fine_tuning) return true;
  json_auto_t *first = table->schema;
  table->schema = choice_schema(&table->form, &table->choice, options, first);
  // A new last layer for columns that are chosen anew is another task, with classes of its own.
  bool is_chosen_anew = options->target || options->features ||
                        renames(first, table->schema, "features") ||
                        renames(first, table->schema, "target");
  if (table->choice.has_labels && !(options->has_new_outputs && is_chosen_anew))
    json_object_set(table->schema, "classes", json_object_get(first, "classes"));
  if (options->notes && renames(first, table->schema, "features"))
    fputs("note: the weights were trained on columns of other names, which these replace in turn\n",
          options->notes);
  return true;
}

CsvTable *table_open(Content *content, const DatasetOptions *options, int declared, Error *error) {
  CsvTable *table = heap_zeroed(1, sizeof *table);
  table->options = options;
  table->content = *content;
  *content = (Content){0};
  if (prepare(table, declared, error)) return table;
  table_close(table);
  return NULL;
}

void table_close(CsvTable *table) {
  if (!table) return;
  json_decref(table->schema);
  choice_free(&table->choice);
  pieces_free(&table->pieces);
  form_free(&table->form);
  buffer_free(&table->content.owned);
  free(table);
}

json_t *table_schema(const CsvTable *table) {
  return table->schema;
}

// ---- Reading ----

// Which of the table's columns fill one of the program's.
typedef struct {
  const Form *form;
  const int *columns;
  int64_t count;
} ColumnOrigin;

static Place locate(const Stored *stored, int64_t row, int64_t column) {
  const ColumnOrigin *origin = stored->context;
  return body_place(origin->form, row, origin->columns[column % origin->count]);
}

static bool allocate(const CsvTable *table, const TfccTensor *tensor, ColumnOrigin origin,
                     int64_t rows, Stored *stored, Error *error) {
  Content *content = &stored->content;
  memcpy(content->name, table->content.name, sizeof content->name);
  if (!buffer_allocate_or_spill(&content->owned, (size_t)(rows * tensor_bytes(tensor)),
                                content->name, error))
    return false;
  stored->array =
      array_dense(content->owned.data, tensor->type, 2, (int64_t[]){rows, tensor_size(tensor)});
  stored->locate = locate;
  stored->gaps = heap_zeroed((size_t)rows, sizeof(bool));
  stored->context = heap_copy(&origin, sizeof origin);
  return true;
}

// The chosen columns fill the inputs in turn, and likewise the targets.
static bool plan_slots(const CsvTable *table, int64_t rows, Stored *stored, Slot *slots,
                       Error *error) {
  const int *next[] = {table->choice.features.columns, table->choice.target.columns};
  for (int i = 0; i < table->options->column_count; i++) {
    const TfccColumn *column = &table->options->columns[i];
    const TfccTensor *tensor = &column->tensor;
    bool is_labels = column->is_target && table->choice.has_labels;
    ColumnOrigin origin = {&table->form, next[column->is_target],
                           is_labels ? 1 : tensor_size(tensor)};
    if (!allocate(table, tensor, origin, rows, &stored[i], error)) return false;
    next[column->is_target] += origin.count;
    for (int64_t k = 0; k < origin.count; k++)
      slots[table->form.margin + origin.columns[k]] = (Slot){
          SLOT_NUMBER, tensor->type, stored[i].content.owned.data + k * stored[i].array.strides[1],
          stored[i].array.strides[0], .gaps = is_real(tensor->type) ? NULL : stored[i].gaps};
  }
  return true;
}

// A header such as "400,410,species" looks like a row, except that its class never returns.
static bool check_first_label(const CsvTable *table, const int32_t *numbers, int64_t rows,
                              const ClassLabels *labels, Error *error) {
  if (table->form.names || table->options->header != HEADER_AUTO || labels->is_fixed ||
      rows < 10 * (int64_t)json_array_size(labels->names))
    return true;
  for (int64_t row = 1; row < rows; row++)
    if (numbers[row] == numbers[0]) return true;
  return FAIL(error,
              "%s: no other row has this class" REMEDY
              "pass --header true if this line names the columns, or else --header false",
              body_place(&table->form, 0, table->choice.target.columns[0]).text);
}

// Numbering only some of the classes would shift those that follow a missing one.
static bool check_all_classes(const CsvTable *table, const ClassLabels *labels, Error *error) {
  return labels->is_fixed || (int64_t)json_array_size(labels->names) == labels->limit ||
         FAIL(error,
              "%s has only the classes%s of the model's %lld, and training left no names that "
              "would tell their numbers" REMEDY "write the numbers of the classes instead",
              table->form.name, labels_text(labels).message, (long long)labels->limit);
}

static bool read_with_labels(CsvTable *table, bool for_training, Body body, Slot *slot,
                             Stored *target, int64_t *rows, Error *error) {
  const TfccColumn *column = &table->options->columns[table->options->column_count - 1];
  AUTO(buffer_free) HostBuffer buffer = {0};
  if (!buffer_allocate(&buffer, (size_t)*rows * sizeof(int32_t), table->form.name, error))
    return false;
  const int32_t *numbers = (const int32_t *)buffer.data;
  AUTO(labels_free)
  ClassLabels labels =
      labels_create(column, json_object_get(table->schema, "classes"), table->options);
  *slot = (Slot){SLOT_LABEL, NUMBER_I32, buffer.data, sizeof *numbers, .gaps = target->gaps};
  body.labels = &labels;
  if (!pieces_read(&table->pieces, body, rows, error) ||
      !check_first_label(table, numbers, *rows, &labels, error) ||
      (!for_training && !check_all_classes(table, &labels, error)))
    return false;
  labels_finish(&labels, numbers, *rows, column, target->content.owned.data);
  json_object_set(table->schema, "classes", labels.names);
  if (!labels.is_fixed && table->options->notes)
    fprintf(table->options->notes, "%s: classes%s\n", table->form.name,
            labels_text(&labels).message);
  return true;
}

static bool check_target_varies(const CsvTable *table, const Stored *stored, Error *error) {
  const DatasetOptions *options = table->options;
  if (table->choice.target.count == 0 || stored->array.shape[0] == 1) return true;
  for (int i = 0; i < options->column_count; i++) {
    const Array *array = &stored[i].array;
    size_t row = (size_t)array->strides[0];
    if (options->columns[i].is_target &&
        memcmp(array->data, array->data + row, array_bytes(array) - row) != 0)
      return true;
  }
  return FAIL(error,
              "%s: the target (%s) is constant, so there is nothing to learn" REMEDY
              "choose another with --target",
              table->form.name, selection_text(&table->form, &table->choice.target).text);
}

bool table_read(CsvTable *table, bool for_training, Stored *stored, Error *error) {
  const DatasetOptions *options = table->options;
  const Form *form = &table->form;
  AUTO_FREE Slot *slots = heap_zeroed((size_t)form->margin + (size_t)form->width, sizeof *slots);
  pieces_free(&table->pieces);
  table->pieces = pieces_cut(form);
  int64_t rows = table->pieces.most_rows;
  Body body = {.form = form, .slots = slots, .mark = (unsigned char)options->decimal};
  bool done = plan_slots(table, rows, stored, slots, error);
  if (done && table->choice.has_labels)
    done = read_with_labels(table, for_training, body,
                            &slots[form->margin + table->choice.target.columns[0]],
                            &stored[options->column_count - 1], &rows, error);
  else
    done = done && pieces_read(&table->pieces, body, &rows, error);
  if (!done) return false;
  for (int i = 0; i < options->column_count; i++) stored[i].array.shape[0] = rows;
  // The text is needed again only to place an error, and a file's pages can be read back.
  if (table->content.owned.mapped)
    (void)madvise(table->content.owned.data, table->content.owned.size, MADV_DONTNEED);
  return !for_training || check_target_varies(table, stored, error);
}

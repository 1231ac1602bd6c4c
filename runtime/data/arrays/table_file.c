// A table's columns as arrays. Those that are wanted together are read in one pass.
#include "runtime/data/arrays/file.h"

#include "runtime/data/csv/pieces.h"
#include "runtime/support/parallel.h"

#include <stdlib.h>

static bool open_table(SourceFile *file, Error *error) {
  if (file->state) return true;
  Form *form = file->state = heap_zeroed(1, sizeof *form);
  if (!text_decode(&file->content, error) || !form_find(&file->content, file->options, form, error))
    return false;
  file->form = form;
  for (int i = 0; i < form->width; i++) {
    FileArray *array =
        source_file_add(file, form->names ? form->names[i] : column_text(form, i).text);
    array->holding = form->is_text[i] ? HOLDS_TEXT : HOLDS_NUMBERS;
  }
  return true;
}

typedef struct {
  SourceFile *file;
  Slot *slots;
  HostBuffer *cells; // by column
  int64_t rows;
} ColumnReading;

static bool plan_slot(const ColumnReading *reading, int column, Error *error) {
  const SourceFile *file = reading->file;
  FileArray *array = &file->arrays[column];
  Slot *slot = &reading->slots[file->form->margin + column];
  unsigned wanted = array->wanted & ~array->described;
  size_t rows = (size_t)reading->rows;
  if (wanted & WANT_TEXT) {
    if (!buffer_allocate_or_spill(&reading->cells[column], rows * sizeof(Cell), file->path, error))
      return false;
    slot->cells = (Cell *)reading->cells[column].data;
  }
  if (!(wanted & (WANT_NUMBERS | WANT_ANY_NUMBERS))) return true;
  buffer_free(&array->storage);
  if (!buffer_allocate_or_spill(&array->storage, rows * sizeof(double), file->path, error))
    return false;
  *slot = (Slot){SLOT_NUMBER,    NUMBER_F64,           array->storage.data,
                 sizeof(double), .cells = slot->cells, .takes_text = !(wanted & WANT_NUMBERS)};
  return true;
}

static bool finish_column(void *context, int64_t column, Error *error) {
  (void)error;
  const ColumnReading *reading = context;
  FileArray *array = &reading->file->arrays[column];
  const Cell *cells = (const Cell *)reading->cells[column].data;
  for (int64_t row = 0; cells && row < reading->rows; row++)
    texts_add(&array->texts, cells[row].text, cells[row].quoted);
  array->form = array_dense(array->storage.data, NUMBER_F64, 1, &reading->rows);
  return true;
}

static bool describe_table(SourceFile *file, Error *error) {
  const Form *form = file->form;
  AUTO(pieces_free) TablePieces pieces = pieces_cut(form);
  AUTO_FREE Slot *slots = heap_zeroed((size_t)form->margin + (size_t)form->width, sizeof *slots);
  AUTO_FREE HostBuffer *cells = heap_zeroed((size_t)form->width, sizeof *cells);
  ColumnReading reading = {file, slots, cells, pieces.most_rows};
  bool done = true;
  for (int i = 0; done && i < form->width; i++) done = plan_slot(&reading, i, error);
  Body body = {.form = form, .slots = slots, .mark = (unsigned char)file->options->decimal};
  done = done && pieces_read(&pieces, body, &reading.rows, error) &&
         parallel_for(form->width, finish_column, &reading, error);
  for (int i = 0; i < form->width; i++) buffer_free(&cells[i]);
  return done;
}

static void rest(SourceFile *file) {
  (void)file;
}

static void close_table(SourceFile *file) {
  if (file->state) form_free(file->state);
  free(file->state);
}

const FileReader TABLE_READER = {open_table, describe_table, rest, NULL, close_table};

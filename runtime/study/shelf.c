#include "runtime/study/shelf.h"

#include "runtime/formats/temporary.h"
#include "runtime/run/folder.h"
#include "runtime/study/records.h"

#include <stdlib.h>
#include <unistd.h>

enum { TOLERATED_WASTE = 32 << 20 };

typedef struct {
  Leg run;
  int64_t step;
} Label;

struct Shelved {
  Label label;
  HostBuffer unsaved; // or else it lies in a file:
  FILE *file;
  off_t offset;
  size_t size;
};

static Shelved *find(const Shelf *shelf, Leg run) {
  for (int i = 0; i < shelf->count; i++)
    if (shelf->items[i].label.run.trial == run.trial && shelf->items[i].label.run.fold == run.fold)
      return &shelf->items[i];
  return NULL;
}

static void place(Shelf *shelf, Shelved item) {
  Shelved *earlier = find(shelf, item.label.run);
  if (earlier) buffer_free(&earlier->unsaved);
  if (earlier)
    *earlier = item;
  else
    HEAP_PUSH(shelf->items, shelf->count, item);
}

void shelf_put(Shelf *shelf, Leg run, int64_t step, HostBuffer checkpoint) {
  place(shelf, (Shelved){{run, step}, checkpoint, .size = checkpoint.size});
}

static HostBuffer copy_of(const Shelved *item) {
  HostBuffer copy = {0};
  if (!item->file && buffer_allocate(&copy, item->size, "a checkpoint", IGNORED_ERROR))
    memcpy(copy.data, item->unsaved.data, item->size);
  if (item->file && (fseeko(item->file, item->offset, SEEK_SET) != 0 ||
                     !record_next(item->file, &(Label){0}, sizeof(Label), &copy)))
    buffer_free(&copy);
  return copy;
}

HostBuffer shelf_get(const Shelf *shelf, Leg run) {
  const Shelved *item = find(shelf, run);
  return item ? copy_of(item) : (HostBuffer){0};
}

void shelf_prune(Shelf *shelf) {
  for (int i = shelf->count - 1; i >= 0; i--) {
    if (standings_need(shelf->standings, shelf->items[i].label.run.trial)) continue;
    buffer_free(&shelf->items[i].unsaved);
    shelf->items[i] = shelf->items[--shelf->count];
  }
}

// ---- Files ----

static void append(Shelved *item, FILE *file) {
  HostBuffer checkpoint = item->file ? copy_of(item) : item->unsaved;
  *item = (Shelved){item->label, .file = file, .offset = ftello(file), .size = checkpoint.size};
  if (checkpoint.size)
    record_append(file, (Bytes){(const unsigned char *)&item->label, sizeof(Label)},
                  buffer_bytes(&checkpoint));
  buffer_free(&checkpoint);
}

// No rank replaces its file before all have read what they need of it.
static bool rewrite(Shelf *shelf, const Ranks *ranks, Error *error) {
  AUTO(replacement_abandon) Replacement fresh = {0};
  if (!replacement_begin(&fresh, shelf->path.text, error)) return false;
  for (int i = 0; i < shelf->count; i++) append(&shelf->items[i], fresh.stream);
  if (ranks) ranks_maximum(ranks, 0);
  if (shelf->file) fclose(shelf->file);
  bool is_replaced = replacement_commit(&fresh, error);
  shelf->file = is_replaced ? fopen(shelf->path.text, "r+e") : NULL;
  if (is_replaced && !shelf->file) error_set(error, "cannot write %s: %m", shelf->path.text);
  for (int i = shelf->count - 1; i >= 0; i--) {
    shelf->items[i].file = shelf->file;
    if (!shelf->file || !shelf->items[i].size) shelf->items[i] = shelf->items[--shelf->count];
  }
  return shelf->file != NULL;
}

bool shelf_save(Shelf *shelf, bool durable, Error *error) {
  if (!shelf->file || fseeko(shelf->file, 0, SEEK_END) != 0)
    return FAIL(error, "cannot write %s: %m", shelf->path.text);
  off_t useful = 0;
  for (Shelved *item = shelf->items; item < shelf->items + shelf->count; item++) {
    if (!item->file) append(item, shelf->file);
    useful += (off_t)item->size;
  }
  if (!records_flush(shelf->file, shelf->path.text, durable, error)) return false;
  return ftello(shelf->file) < 3 * useful + TOLERATED_WASTE || rewrite(shelf, NULL, error);
}

static Path path_of_rank(const Shelf *shelf, int rank) {
  char name[32];
  snprintf(name, sizeof name, "rank-%d.bin", rank);
  return path_in(shelf->folder.text, name);
}

static void take_stock(Shelf *shelf, FILE *file, const Ranks *ranks) {
  AUTO(buffer_free) HostBuffer checkpoint = {0};
  Label label;
  for (off_t offset = 0; record_next(file, &label, sizeof label, &checkpoint);
       offset = ftello(file)) {
    const Shelved *earlier = find(shelf, label.run);
    if (standings_need(shelf->standings, label.run.trial) &&
        (ranks->count == 1 || run_owner(&shelf->standings->rules, label.run) == ranks->rank) &&
        (!earlier || earlier->label.step <= label.step))
      place(shelf, (Shelved){label, .file = file, .offset = offset, .size = checkpoint.size});
  }
}

// What was taken from one file is read while it is still open.
static bool gather(Shelf *shelf, const Ranks *ranks, Error *error) {
  AUTO_FREE FILE **files = NULL;
  int count = 0;
  for (FILE *file; (file = fopen(path_of_rank(shelf, count).text, "re"));) {
    int before = shelf->count;
    take_stock(shelf, file, ranks);
    bool is_used = shelf->count > before;
    for (int i = 0; i < before; i++) is_used |= shelf->items[i].file == file;
    if (!is_used) fclose(file);
    HEAP_PUSH(files, count, is_used ? file : NULL);
  }
  bool ok = rewrite(shelf, ranks, error);
  while (count-- > 0) {
    if (files[count]) fclose(files[count]);
    if (ok && ranks->rank == 0 && count >= ranks->count) unlink(path_of_rank(shelf, count).text);
  }
  return ok;
}

bool shelf_open(Shelf *shelf, const char *folder, const Standings *standings, const Ranks *ranks,
                Error *error) {
  *shelf = (Shelf){standings, .folder = path_in(folder, CHECKPOINTS_FOLDER)};
  shelf->path = path_of_rank(shelf, ranks->rank);
  temporaries_remove_of(shelf->path.text);
  return folder_create(shelf->folder.text, error) && gather(shelf, ranks, error);
}

void shelf_close(Shelf *shelf) {
  for (int i = 0; i < shelf->count; i++) buffer_free(&shelf->items[i].unsaved);
  free(shelf->items);
  if (shelf->file) fclose(shelf->file);
  *shelf = (Shelf){0};
}

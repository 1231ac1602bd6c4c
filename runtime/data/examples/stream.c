// Reading ahead. A walk needs the blocks of a source in a known order, so threads of our own read
// them into the slots of a ring, and a device gathers its batches straight from there. A slot also
// holds the rows after its block that the block's windows reach.
#include "runtime/data/examples/examples.h"

#include "runtime/ranks/ranks.h"
#include "runtime/support/guest.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

#include <stdlib.h>

// These decide the order of a large source's examples, so a run depends on them.
enum {
  BLOCK_BYTES = 2 << 20,
  MOST_BLOCK_BYTES = 32 << 20,
  LEAST_MIXED_BYTES = 32 << 20,
  MOST_MIXED_BYTES = 128 << 20,
  MIXED_SHARE = 32
};
enum { MOST_READERS = 32 };

void blocks_cut(const Examples *examples, const Fields *fields, Rows *rows) {
  double row_bytes = fields->bytes / (double)fields->rows;
  double least =
      fmax(ceil(BLOCK_BYTES / row_bytes), 2 * (double)(examples->before + examples->after));
  int64_t *starts = array_cut(fields_widest_array(fields), (int64_t)least,
                              (int64_t)ceil(MOST_BLOCK_BYTES / row_bytes), &rows->block_count);
  double mixed = fmin(fmax(fields->bytes / MIXED_SHARE, LEAST_MIXED_BYTES), MOST_MIXED_BYTES);
  rows->block_starts = starts;
  rows->blocks_mixed = (int64_t)fmax(2, round(mixed / fields->bytes * (double)rows->block_count));
}

// Reads and checks rows of a streamed column, and marks those with a gap.
static bool read_checked(const Fields *fields, int column, TfccRange rows, void *values,
                         bool is_read, bool *gaps, Error *error) {
  const Field *field = &fields->items[column];
  int64_t count = rows.end - rows.first;
  AUTO(stored_free) Stored stored = field_stored(field, rows.first, count);
  stored.array.data = values;
  stored.gaps = heap_zeroed((size_t)count, sizeof(bool));
  if ((!is_read && !field_read(fields, field->twin ? field->twin : field, rows.first, count, values,
                               stored.gaps, error)) ||
      !stored_find_gaps(&stored, &field->row, error) ||
      !stored_check_ranges(&stored, &field->row, error))
    return false;
  for (int64_t row = 0; row < count; row++) gaps[row] = stored.gaps && stored.gaps[row];
  return true;
}

typedef struct {
  const Examples *examples;
  const Fields *fields;
  const Rows *rows;
} Blocks;

static bool find_gaps_in_block(void *context, int64_t block, Error *error) {
  const Blocks *all = context;
  TfccRange rows = {all->rows->block_starts[block], all->rows->block_starts[block + 1]};
  for (int i = 0; i < all->fields->options->column_count; i++) {
    const Stored *stored = &all->examples->stored[i];
    AUTO(buffer_free) HostBuffer values = {0};
    if (stored->array.data || !stored->gaps) continue;
    if (!buffer_allocate(&values, (size_t)((rows.end - rows.first) * stored->array.strides[0]),
                         all->examples->name, error) ||
        !read_checked(all->fields, i, rows, values.data, false, stored->gaps + rows.first, error))
      return false;
  }
  return true;
}

bool blocks_find_gaps(const Examples *examples, const Fields *fields, const Rows *rows,
                      Error *error) {
  for (int i = 0; i < fields->options->column_count; i++)
    if (fields->items[i].is_streamed && !fields->items[i].row.field.allows_nan)
      examples->stored[i].gaps = heap_zeroed((size_t)fields->rows, sizeof(bool));
  return parallel_for(rows->block_count, find_gaps_in_block, &(Blocks){examples, fields, rows},
                      error);
}

// ---- The ring ----

typedef struct {
  int64_t block;
  int64_t first_use, last_use; // the positions at which those batches begin
  int64_t slot;
  bool is_ready, has_gaps;
} BlockLoad;

typedef struct {
  Feed feed;
  Blocks of;
  int column_count;
  int64_t slot_rows, slot_count;
  HostBuffer *values; // by column; a twin has none
  bool **gaps;        // by column and row of the ring
  const void **columns;

  RowWalk walk;
  int64_t *order;
  int64_t *load_of; // by block, or -1
  BlockLoad *loads; // in the order of their first use
  int64_t load_count;

  pthread_t readers[MOST_READERS];
  int reader_count;
  pthread_mutex_t mutex; // for all below, and for the loads' slots and states
  pthread_cond_t has_work, has_loaded;
  int64_t next_load,
      oldest_load; // the first that no reader has taken, and the first that has a slot
  int64_t *free_slots, free_count;
  int64_t failed_load; // the first, or load_count
  Error failure;
  bool must_stop;
} Stream;

static unsigned char *ring_of(const Stream *stream, int column) {
  const Field *field = &stream->of.fields->items[column];
  return stream
      ->values[field->twin && field->is_streamed ? field->twin - stream->of.fields->items : column]
      .data;
}

static TfccRange rows_of_block(const Stream *stream, int64_t block) {
  const Examples *examples = stream->of.examples;
  int64_t end = stream->of.rows->block_starts[block + 1] + examples->before + examples->after;
  return (TfccRange){stream->of.rows->block_starts[block],
                     end < examples->row_count ? end : examples->row_count};
}

static bool fill_slot(const Stream *stream, int64_t block, int64_t slot, bool *has_gaps,
                      Error *error) {
  TfccRange rows = rows_of_block(stream, block);
  for (int i = 0; i < stream->column_count; i++) {
    const Field *field = &stream->of.fields->items[i];
    if (is_fixed(&field->row)) continue;
    int64_t bytes = tensor_bytes(&field->row.tensor);
    unsigned char *values = ring_of(stream, i) + slot * stream->slot_rows * bytes;
    bool *gaps = stream->gaps[i] + slot * stream->slot_rows;
    if (!field->is_streamed)
      memcpy(values, stream->of.examples->stored[i].array.data + rows.first * bytes,
             (size_t)((rows.end - rows.first) * bytes));
    else if (read_checked(stream->of.fields, i, rows, values, field->twin != NULL, gaps, error))
      *has_gaps |= memchr(gaps, true, (size_t)(rows.end - rows.first)) != NULL;
    else
      return false;
  }
  return true;
}

static void *read_ahead(void *context) {
  thread_use_plain_numbers();
  Stream *stream = context;
  Error error = {0};
  pthread_mutex_lock(&stream->mutex);
  while (!stream->must_stop && stream->next_load < stream->failed_load) {
    if (!stream->free_count) {
      pthread_cond_wait(&stream->has_work, &stream->mutex);
      continue;
    }
    BlockLoad *load = &stream->loads[stream->next_load++];
    int64_t slot = load->slot = stream->free_slots[--stream->free_count];
    pthread_mutex_unlock(&stream->mutex);
    bool has_gaps = false, done = fill_slot(stream, load->block, slot, &has_gaps, &error);
    pthread_mutex_lock(&stream->mutex);
    load->is_ready = done;
    load->has_gaps = has_gaps;
    if (!done && load - stream->loads < stream->failed_load) {
      stream->failed_load = load - stream->loads;
      stream->failure = error;
    }
    pthread_cond_signal(&stream->has_loaded);
  }
  pthread_mutex_unlock(&stream->mutex);
  return NULL;
}

static void stop_readers(Stream *stream) {
  pthread_mutex_lock(&stream->mutex);
  stream->must_stop = true;
  pthread_cond_broadcast(&stream->has_work);
  pthread_mutex_unlock(&stream->mutex);
  while (stream->reader_count) pthread_join(stream->readers[--stream->reader_count], NULL);
  stream->must_stop = false;
}

// ---- Walks ----

static int64_t place_in_walk(const RowWalk *walk, int64_t position) {
  return walk->order ? walk->order[position] : position;
}

// This rank's positions in the batch that begins there.
static TfccRange share_at(const RowWalk *walk, int64_t first) {
  RankShare share =
      share_of_rank(walk->rank, walk->rank_count,
                    walk->end - first < walk->batch_size ? walk->end - first : walk->batch_size);
  return (TfccRange){first + share.first, first + share.first + share.count};
}

// Returns how many blocks are in use at once, at most.
static int64_t plan_loads(Stream *stream) {
  const RowWalk *walk = &stream->walk;
  memset(stream->load_of, 0xff, (size_t)stream->of.rows->block_count * sizeof *stream->load_of);
  stream->load_count = 0;
  for (int64_t first = walk->first; first < walk->end; first += walk->batch_size)
    for (TfccRange own = share_at(walk, first); own.first < own.end; own.first++) {
      int64_t block = rows_block(stream->of.rows, place_in_walk(walk, own.first)),
              *load = &stream->load_of[block];
      if (*load < 0)
        stream->loads[ *load = stream->load_count++] = (BlockLoad){block, .first_use = first};
      stream->loads[*load].last_use = first;
    }
  int64_t most = 0;
  for (int64_t load = 0, oldest = 0; load < stream->load_count; load++) {
    while (stream->loads[oldest].last_use < stream->loads[load].first_use) oldest++;
    if (load - oldest >= most) most = load - oldest + 1;
  }
  return most;
}

static bool make_room(Stream *stream, int64_t slots, Error *error) {
  if (slots <= stream->slot_count) return true;
  stream->slot_count = 0;
  int64_t rows = slots * stream->slot_rows;
  for (int i = 0; i < stream->column_count; i++) {
    const Field *field = &stream->of.fields->items[i];
    int64_t bytes = tensor_bytes(&field->row.tensor);
    if (is_fixed(&field->row)) continue;
    buffer_free(&stream->values[i]);
    if (!(field->twin && field->is_streamed) &&
        !buffer_allocate(&stream->values[i], (size_t)(rows * bytes), "the rows that are read ahead",
                         error))
      return false;
    stream->gaps[i] = heap_resize(stream->gaps[i], (size_t)rows, sizeof(bool));
    stream->columns[i] =
        ring_of(stream, i) +
        examples_offset(stream->of.examples, &stream->of.fields->options->columns[i]) * bytes;
  }
  stream->free_slots = heap_resize(stream->free_slots, (size_t)slots, sizeof *stream->free_slots);
  stream->slot_count = slots;
  return true;
}

static bool begin(Feed *feed, RowWalk walk, Error *error) {
  Stream *stream = (Stream *)feed;
  stop_readers(stream);
  stream->walk = walk;
  feed->order = stream->order = heap_resize(stream->order, (size_t)walk.end, sizeof *stream->order);
  int64_t in_use = plan_loads(stream), mixed = stream->of.rows->blocks_mixed;
  if (!make_room(stream, in_use > 2 * mixed ? in_use + 1 : 2 * mixed, error)) return false;
  for (stream->free_count = 0; stream->free_count < stream->slot_count; stream->free_count++)
    stream->free_slots[stream->free_count] = stream->free_count;
  stream->next_load = stream->oldest_load = 0;
  stream->failed_load = stream->load_count;
  int wanted = parallel_threads() < 2              ? 2
               : parallel_threads() < MOST_READERS ? parallel_threads()
                                                   : MOST_READERS;
  while (stream->reader_count < wanted &&
         parallel_start_thread(&stream->readers[stream->reader_count], read_ahead, stream))
    stream->reader_count++;
  return stream->reader_count ||
         FAIL(error, "cannot start a thread to read %s", stream->of.examples->name);
}

// Slots are freed in the order of the loads. Returns the position of the first batch that is not
// ready, or -1 if it never will be.
static int64_t wait_for_batch(Stream *stream, int64_t first) {
  const BlockLoad *loads = stream->loads;
  for (; stream->oldest_load < stream->next_load && loads[stream->oldest_load].last_use < first;
       stream->oldest_load++) {
    stream->free_slots[stream->free_count++] = loads[stream->oldest_load].slot;
    pthread_cond_signal(&stream->has_work);
  }
  for (int64_t load = stream->oldest_load;;) {
    while (load < stream->load_count && loads[load].is_ready) load++;
    if (load == stream->load_count) return stream->walk.end;
    if (loads[load].first_use > first) return loads[load].first_use;
    if (load == stream->failed_load) return -1;
    pthread_cond_wait(&stream->has_loaded, &stream->mutex);
  }
}

static bool check_gaps(const Stream *stream, const BlockLoad *load, int64_t place, int64_t in_ring,
                       Error *error) {
  const Fields *fields = stream->of.fields;
  for (int i = 0; load->has_gaps && i < stream->column_count; i++) {
    const TfccColumn *column = &fields->options->columns[i];
    int64_t offset = examples_offset(stream->of.examples, column);
    for (int64_t row = offset; fields->items[i].is_streamed && row < offset + column_rows(column);
         row++)
      if (stream->gaps[i][in_ring + row])
        return refuse_gap(&stream->of.examples->stored[i], &fields->items[i].row, place + row, "",
                          error);
  }
  return true;
}

static bool advance(Feed *feed, int64_t first, int64_t *end, Error *error) {
  Stream *stream = (Stream *)feed;
  const RowWalk *walk = &stream->walk;
  pthread_mutex_lock(&stream->mutex);
  int64_t ready = wait_for_batch(stream, first);
  if (ready < 0) *error = stream->failure;
  pthread_mutex_unlock(&stream->mutex);
  if (ready < 0) return false;
  if (ready < *end) *end = ready;
  for (; first < *end; first += walk->batch_size) {
    TfccRange own = share_at(walk, first);
    for (int64_t at = own.first; at < own.end; at++) {
      int64_t place = place_in_walk(walk, at), block = rows_block(stream->of.rows, place);
      const BlockLoad *load = &stream->loads[stream->load_of[block]];
      stream->order[at] =
          load->slot * stream->slot_rows + place - stream->of.rows->block_starts[block];
      if (!check_gaps(stream, load, place, stream->order[at], error)) return false;
    }
    // A device may glance at the rows of other ranks.
    for (int64_t at = first;
         walk->rank_count > 1 && at < first + walk->batch_size && at < walk->end; at++)
      if (at < own.first || at >= own.end)
        stream->order[at] = own.first < own.end ? stream->order[own.first] : 0;
  }
  return true;
}

Feed *stream_open(const Examples *examples, const Fields *fields, const Rows *rows) {
  size_t columns = (size_t)fields->declared_columns, blocks = (size_t)rows->block_count;
  Stream *stream = heap_zeroed(1, sizeof *stream);
  *stream =
      (Stream){.feed = {begin, advance, .ready = {.strides = rows->strides, .is_fleeting = true}},
               .of = {examples, fields, rows},
               .column_count = fields->options->column_count,
               .values = heap_zeroed(columns, sizeof(HostBuffer)),
               .gaps = heap_zeroed(columns, sizeof(bool *)),
               .columns = heap_copy((const void *)rows->columns, columns * sizeof(void *)),
               .load_of = heap_zeroed(blocks, sizeof(int64_t)),
               .loads = heap_zeroed(blocks, sizeof(BlockLoad)),
               .mutex = PTHREAD_MUTEX_INITIALIZER,
               .has_work = PTHREAD_COND_INITIALIZER,
               .has_loaded = PTHREAD_COND_INITIALIZER};
  stream->feed.ready.columns = stream->columns;
  for (int64_t block = 0; block < rows->block_count; block++) {
    TfccRange own = rows_of_block(stream, block);
    if (own.end - own.first > stream->slot_rows) stream->slot_rows = own.end - own.first;
  }
  return &stream->feed;
}

void stream_close(Feed *feed) {
  Stream *stream = (Stream *)feed;
  if (!stream) return;
  stop_readers(stream);
  for (int i = 0; i < stream->column_count; i++) {
    buffer_free(&stream->values[i]);
    free(stream->gaps[i]);
  }
  void *owned[] = {stream->values,  (void *)stream->gaps, (void *)stream->columns, stream->order,
                   stream->load_of, stream->loads,        stream->free_slots,      stream};
  for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}

bool rows_at_hand(const Rows *rows, int64_t least, Rows *held, Error *error) {
  Feed *feed = rows->feed;
  *held = *rows;
  if (!feed) return true;
  int64_t count = 0;
  for (int64_t blocks = 0, last = -1; count < rows->count; count++) {
    int64_t block = rows_block(rows, rows_place(rows, count));
    blocks += block != last;
    last = block;
    if (blocks > rows->blocks_mixed && count >= least) break;
  }
  if (!feed->begin(feed, (RowWalk){rows->places, 0, count, count, 0, 1}, error) ||
      !feed->advance(feed, 0, &count, error))
    return false;
  *held = feed->ready;
  held->count = count;
  held->places = feed->order;
  for (int64_t i = 0; i < count; i++)
    if (feed->order[i] >= held->place_count) held->place_count = feed->order[i] + 1;
  return true;
}

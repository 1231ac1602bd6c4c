// Runs keep these digests, so they never change.
#include "runtime/data/opened.h"

#include "runtime/formats/digest.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 20, SAMPLED_ROWS = 16 };

static uint64_t digest_values(uint64_t seed, const Array *array) {
  uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
  for (size_t done = 0, size = array_bytes(array); done < size; done += PIECE_BYTES) {
    size_t piece = size - done < PIECE_BYTES ? size - done : PIECE_BYTES;
    const unsigned char *start = array->data + done;
    // A file beyond memory is not read ahead by itself.
    (void)madvise((void *)(start - (uintptr_t)start % page), piece, MADV_WILLNEED);
    seed = digest(seed, start, piece);
  }
  return seed;
}

typedef struct {
  const Fields *fields;
  const Field *field;
  uint64_t digests[SAMPLED_ROWS];
} Sampling;

static bool digest_row(void *context, int64_t index, Error *error) {
  Sampling *sampling = context;
  AUTO(buffer_free) HostBuffer values = {0};
  bool has_gap = false;
  if (!buffer_allocate(&values, (size_t)tensor_bytes(&sampling->field->row.tensor), "a row",
                       error) ||
      !field_read(sampling->fields, sampling->field,
                  (sampling->fields->rows - 1) * index / (SAMPLED_ROWS - 1), 1, values.data,
                  &has_gap, error))
    return false;
  sampling->digests[index] = digest(has_gap, values.data, values.size);
  return true;
}

// The files' sizes show most changes to rows that are not sampled, if they are compressed.
static bool digest_sample(const Fields *fields, const Field *field, uint64_t *fingerprint,
                          Error *error) {
  Sampling sampling = {fields, .field = field};
  if (field->twin) return true;
  if (!parallel_for(SAMPLED_ROWS, digest_row, &sampling, error)) return false;
  *fingerprint = digest(*fingerprint, sampling.digests, sizeof sampling.digests);
  const SourceArray *array = field->arrays.items[0];
  for (int i = 0; field->kind != FIELD_PICTURE && i < array->file_count; i++)
    *fingerprint =
        digest(*fingerprint, &(int64_t){array->files[i].status.st_size}, sizeof(int64_t));
  return true;
}

bool dataset_fingerprint(const Dataset *dataset, Split split, uint64_t *fingerprint, Error *error) {
  const Loaded *loaded = &dataset->splits[dataset_own_split(dataset, split)];
  const Fields *fields = &loaded->fields;
  uint64_t sum = digest(0, &loaded->examples.row_count, sizeof(int64_t));
  // Examples that were made up follow from the model and the seed, up to a device's rounding.
  for (int i = 0; !dataset->is_adopted && i < dataset->options.column_count; i++) {
    if (!fields->is_large || !may_be_streamed(&fields->items[i]))
      sum = digest_values(sum, &loaded->stored[i].array);
    else if (!digest_sample(fields, &fields->items[i], &sum, error))
      return false;
  }
  if (fields->is_large)
    sum = digest(sum, loaded->all.block_starts, (size_t)loaded->all.block_count * sizeof(int64_t));
  *fingerprint = loaded->choice ? digest(sum, &loaded->choice, sizeof loaded->choice) : sum;
  return true;
}

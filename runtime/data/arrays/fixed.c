// A fixed array is read from the first file, so the others may lack it but must not contradict it.
#include "runtime/data/arrays/source.h"

#include <math.h>
#include <stdlib.h>

// Files may each pack the same values in their own way.
static double packing_step(const FileArray *part) {
  return part->conventions && part->conventions->is_packed ? fabs(part->conventions->scale) : 0;
}

static bool are_close(const HostBuffer *left, const HostBuffer *right, double step) {
  const double *a = (const double *)left->data, *b = (const double *)right->data;
  for (size_t i = 0; left->size == right->size && i < left->size / sizeof *a; i++)
    if (!isnan(a[i]) != !isnan(b[i]) || fabs(a[i] - b[i]) > step + 1e-6 * fabs(a[i])) return false;
  return left->size == right->size;
}

static bool check_file(const SourceArray *array, const HostBuffer *first, SourceFile *file,
                       Error *error) {
  bool done = file->count || source_file_open(file, error);
  if (file->reader) file->reader->rest(file);
  const FileArray *part = done ? source_file_find(file, first_part(array)->name) : NULL;
  if (!part) return done;
  SourceArray own = {array->name, file, 1, (int)(part - file->arrays), .wanted = WANT_NUMBERS};
  AUTO(buffer_free) HostBuffer values = {0};
  done = source_prepare(&(DataSource){.arrays = &own, .count = 1, .files = file}, error) &&
         array_read_all(&own, false, NULL, &values, error);
  free((void *)own.parts);
  free(own.starts);
  return done &&
         (are_close(first, &values, packing_step(first_part(array)) + packing_step(part)) ||
          FAIL(error,
               "%s: %s has other values than in %s, so it is not fixed" REMEDY
               "give it a time axis and read it without fixed(...), or take one file's in a list, "
               "as in %s=%s",
               file->path, array->name, array->files->path, array->name, array->files->path));
}

bool array_check_fixed(const SourceArray *array, Error *error) {
  AUTO(buffer_free) HostBuffer first = {0};
  if (array->file_count == 1 || !(array->wanted & WANT_NUMBERS)) return true;
  bool done = array_read_all(array, false, NULL, &first, error);
  for (int i = 1; done && i < array->file_count; i++)
    done = check_file(array, &first, &array->files[i], error);
  return done;
}

#include "compiler/interop/hdf5/arrays.h"

#include "compiler/interop/spelling.h"
#include "runtime/formats/file.h"
#include "runtime/formats/inputs.h"
#include "runtime/formats/npy.h"
#include "runtime/support/nearest.h"

#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

enum { SLAB_VALUES = 1 << 20, MOST_SLAB_VALUES = 1 << 25 };

void arrays_list(const Hdf5 *file) {
  for (int i = 0; i < file->arrays.count; i++) {
    const Hdf5Array *array = file->arrays.items[i];
    if (hdf5_is_bare_dimension(file, array)) continue;
    printf("%-30s %s%s\n", array->label,
           array->problem ? array->problem : number_name(array->form.type),
           array->problem ? "" : tuple_text(array->form.rank, array->form.shape).text);
  }
}

// ---- One array ----

typedef struct {
  const Hdf5Array *array;
  const char *path;
  NumberType type; // that is written
  bool is_taken;   // by a file that the user did not name, which must hold the same
  Conventions conventions;
  MaskCounts counts;
  bool holds_255;
} Conversion;

// Rewrites doubles in place as the conversion's type.
static void decode_slab(Conversion *conversion, unsigned char *slab, int64_t count) {
  const Conventions *conventions = &conversion->conventions;
  double *values = (double *)slab;
  conventions_mask(conventions, values, count, &conversion->counts);
  for (int64_t i = 0; i < count; i++) conversion->holds_255 |= values[i] == UINT8_MAX;
  conventions_unpack(conventions, values, count);
  for (size_t i = 0; conversion->type == NUMBER_F32 && i < (size_t)count; i++)
    memcpy(slab + i * sizeof(float), &(float){(float)values[i]}, sizeof(float));
}

// Goes through the array in slabs, so it may exceed memory. Without a stream it only counts.
static bool copy_values(const Hdf5 *file, Conversion *conversion, FILE *stream, Error *error) {
  const Hdf5Array *array = conversion->array;
  int64_t size = array_size(&array->form), rows = array->form.rank ? array->form.shape[0] : 1;
  conversion->counts = (MaskCounts){0};
  if (size == 0) return true;
  int64_t width = size / rows; // a chunk is best decompressed once
  int64_t unit = array->chunk_rows <= MOST_SLAB_VALUES / width ? array->chunk_rows : 1;
  int64_t step = (SLAB_VALUES / width / unit + 1) * unit;
  bool decodes = !stream || conversion->type >= NUMBER_F32;
  AUTO(buffer_free) HostBuffer slab = {0};
  bool done = buffer_allocate(&slab, (size_t)(step * width) * sizeof(double), file->name, error);
  for (int64_t first = 0; done && first < rows; first += step) {
    int64_t part = rows - first < step ? rows - first : step;
    done = hdf5_read(file, array, first, part, decodes ? NUMBER_F64 : array->form.type, slab.data,
                     error);
    if (done && decodes) decode_slab(conversion, slab.data, part * width);
    if (!done || !stream) continue;
    fwrite(slab.data, (size_t)number_size(conversion->type), (size_t)(part * width), stream);
    if (ferror(stream)) break; // which the commit reports
  }
  return done;
}

// Integers stay, unless they are packed or some are missing.
static bool choose_type(const Hdf5 *file, Conversion *conversion, Error *error) {
  Conventions *conventions = &conversion->conventions;
  conversion->type = conventions->type;
  if (conventions->type >= NUMBER_F32) return true;
  bool counts = conventions->is_packed ? conventions->limits_may_be_unpacked
                                       : conventions_can_mask(conventions);
  if (counts && !copy_values(file, conversion, NULL, error)) return false;
  conventions_settle_limits(conventions, conversion->counts);
  if (conventions->is_packed || conversion->counts.marked || conversion->counts.invalid)
    conversion->type = number_size(conventions->type) <= 2 ? NUMBER_F32 : NUMBER_F64;
  return true;
}

static bool convert(const Hdf5 *file, Conversion *conversion, Error *error) {
  if (!choose_type(file, conversion, error)) return false;
  if (conversion->conventions.keeps_default_fill && conversion->holds_255)
    fprintf(stderr,
            "tfcc: note: the 255s of %s stay numbers; if they are cells that were never written, "
            "give it that _FillValue\n",
            conversion->array->label);
  Array form = conversion->array->form;
  form.type = conversion->type;
  AUTO(replacement_abandon) Replacement output = {0};
  if (!replacement_begin(&output, conversion->path, error)) return false;
  hdf5_remove_on_crash(output.temporary);
  npy_write_header(output.stream, &form);
  bool done = copy_values(file, conversion, output.stream, error);
  hdf5_remove_on_crash(NULL);
  done = done && inputs_check(error) && replacement_flush(&output, error);
  if (done && conversion->is_taken && replacement_loses_bytes(&output))
    done = FAIL(error,
                "%s exists and holds other values" REMEDY
                "give -o another folder, or this file to replace it",
                conversion->path);
  if (!done || (!conversion->is_taken && !replacement_commit(&output, error))) return false;
  printf("%s: %s%s%s", conversion->path, number_name(form.type),
         tuple_text(form.rank, form.shape).text,
         conversion->conventions.is_packed ? ", unpacked" : "");
  int64_t missing = conversion->counts.marked + conversion->counts.invalid;
  if (missing) printf(", with %" PRId64 " missing as NaN", missing);
  putchar('\n');
  return true;
}

// ---- Choosing ----

typedef struct {
  Arena *arena;
  Hdf5 *file;
  const char *output;
  Names stems;
  LIST(Conversion) conversions;
} Choices;

static bool choose(Choices *choices, const Hdf5Array *array, const char *stem, Error *error) {
  Arena *arena = choices->arena;
  if (!hdf5_admit(choices->file, array, error)) return false;
  stem = fresh_scope_name(&choices->stems, *stem == '.' ? arena_format(arena, "_%s", stem) : stem);
  const char *path = ends_with(choices->output, ".npy")
                         ? choices->output
                         : arena_format(arena, "%s/%s.npy", choices->output, stem);
  struct stat status;
  bool is_taken = path != choices->output && stat(path, &status) == 0 && status.st_size > 0;
  Conversion conversion = {.array = array, .path = path, .is_taken = is_taken};
  if (!hdf5_conventions(choices->file, array, &conversion.conventions, error)) return false;
  PUSH(arena, choices->conversions, conversion);
  return true;
}

static bool choose_named(Choices *choices, const char *word, Error *error) {
  const Hdf5 *file = choices->file;
  const char *name = word + (*word == '/'), *stem = name, *equals = strchr(word, '=');
  if (!hdf5_find(file, name) && equals) {
    stem = arena_format(choices->arena, "%.*s", (int)(equals - word), word);
    name = equals + 1 + (equals[1] == '/');
  }
  const Hdf5Array *array = hdf5_find(file, name);
  if (array && !hdf5_is_bare_dimension(file, array)) return choose(choices, array, stem, error);
  Nearest nearest = {.word = name};
  for (int i = 0; !array && i < file->arrays.count; i++)
    nearest_offer(&nearest, file->arrays.items[i]->path);
  if (nearest.name)
    return FAIL(error, "%s has no array %s" REMEDY "did you mean %s?", file->name, name,
                printable(choices->arena, nearest.name));
  return FAIL(error, "%s has no array %s; without names and -o, its arrays are listed", file->name,
              name);
}

static bool choose_all(Choices *choices, Error *error) {
  const Hdf5 *file = choices->file;
  for (int i = 0; i < file->arrays.count; i++) {
    const Hdf5Array *array = file->arrays.items[i];
    if (array->problem)
      fprintf(stderr, "tfcc: note: %s is left out, since it %s\n", array->label, array->problem);
    else if (!hdf5_is_bare_dimension(file, array) && !choose(choices, array, array->path, error))
      return false;
  }
  return choices->conversions.count || FAIL(error, "%s holds no array of numbers", file->name);
}

bool arrays_convert(Arena *arena, Hdf5 *file, const char *const *names, int count,
                    const char *output, Error *error) {
  Choices choices = {arena, file, output, .stems.taken.arena = arena};
  bool done = count || choose_all(&choices, error);
  for (int i = 0; done && i < count; i++) done = choose_named(&choices, names[i], error);
  if (done && !ends_with(output, ".npy"))
    done = folder_create(output, error);
  else if (done && choices.conversions.count > 1)
    return FAIL(error, "%s holds only one array: name it, or give -o a folder", output);
  // Files that exist are compared first, so that a refusal writes nothing.
  for (int taken = 1; taken >= 0; taken--)
    for (int i = 0; done && i < choices.conversions.count; i++)
      if (choices.conversions.items[i].is_taken == taken)
        done = convert(file, &choices.conversions.items[i], error);
  return done;
}

#include "compiler/interop/hdf5/conventions.h"

#include "compiler/interop/spelling.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

// What NetCDF leaves in the cells that were never written.
static const double default_fills[] = {
    [NUMBER_U8] = 255,       [NUMBER_I8] = -127,        [NUMBER_U16] = 65535,
    [NUMBER_I16] = -32767,   [NUMBER_U32] = 4294967295, [NUMBER_I32] = -2147483647,
    [NUMBER_U64] = 0x1p64,   [NUMBER_I64] = -0x1p63,    [NUMBER_F32] = 0x1.ep122,
    [NUMBER_F64] = 0x1.ep122};

typedef struct {
  const Hdf5 *file;
  const char *path;
  const char *unfit; // an attribute that is there, but cannot be read
} Attributes;

// Returns how many numbers it has. One may also be written as text.
static int read_numbers(Attributes *attributes, const char *name, double *values, int most) {
  int count = hdf5_numbers(attributes->file, attributes->path, name, values, most);
  if (count || !hdf5_has_attribute(attributes->file, attributes->path, name)) return count;
  const char *text = hdf5_text(attributes->file, attributes->path, name);
  char *end = NULL;
  if (text) *values = strtod(text, &end);
  if (text && end != text && !*end) return 1;
  attributes->unfit = name;
  return 0;
}

static bool is_signed(NumberType type) {
  return (type - NUMBER_U8) % 2;
}

static NumberType stored_type(const Hdf5 *file, const Hdf5Array *array) {
  NumberType type = array->form.type;
  const char *text = hdf5_text(file, array->path, "_Unsigned");
  if (!text || type >= NUMBER_F32) return type;
  if (strcasecmp(text, "true") == 0) return type - is_signed(type);
  return strcasecmp(text, "false") == 0 ? type + !is_signed(type) : type;
}

double conventions_stored(const Conventions *conventions, double value) {
  if (conventions->type >= NUMBER_F32)
    return conventions->type == NUMBER_F32 ? (float)value : value;
  if (conventions->span == 0) return value;
  if (is_signed(conventions->type))
    return value >= conventions->span / 2 ? value - conventions->span : value;
  return value < 0 ? value + conventions->span : value;
}

// In a plain HDF5 file the integers' defaults are numbers like any other. So is 255 in plain bytes,
// which NetCDF's guide exempts for the sake of images.
static void read_markers(Attributes *attributes, const Hdf5Array *array, Conventions *conventions) {
  NumberType type = array->form.type;
  double *markers = conventions->markers;
  int count = read_numbers(attributes, "missing_value", markers, MOST_MARKERS);
  int fills = read_numbers(attributes, "_FillValue", markers + count, 1);
  count += fills;
  bool is_filled =
      array->fill == default_fills[type] ||
      (number_size(type) > 1 && hdf5_has_attribute(attributes->file, ".", "_NCProperties"));
  bool has_default = is_filled && !fills && type == conventions->type;
  conventions->keeps_default_fill = has_default && type == NUMBER_U8 && !conventions->is_packed;
  if (type >= NUMBER_F32 || (has_default && !conventions->keeps_default_fill))
    markers[count++] = default_fills[type];
  for (int i = 0; i < count; i++) markers[i] = conventions_stored(conventions, markers[i]);
  conventions->marker_count = count;
}

static void read_limits(Attributes *attributes, Conventions *conventions) {
  static const char *const names[] = {"valid_min", "valid_max", "valid_range"};
  double *limits = conventions->limits;
  bool are_floats = false;
  for (int i = 0; i < COUNT_OF(names); i++) {
    int wanted = 1 + i / 2, count = read_numbers(attributes, names[i], limits + i % 2, wanted);
    if (count && count != wanted) attributes->unfit = names[i];
    are_floats |= hdf5_attribute_is_float(attributes->file, attributes->path, names[i]);
  }
  conventions->limits_may_be_unpacked =
      are_floats && conventions->is_packed && conventions->type < NUMBER_F32;
  for (int i = 0; i < 2 && !conventions->limits_may_be_unpacked; i++)
    limits[i] = conventions_stored(conventions, limits[i]);
}

bool conventions_read(const Hdf5 *file, const Hdf5Array *array, Conventions *conventions,
                      Error *error) {
  Attributes attributes = {file, array->path, NULL};
  *conventions =
      (Conventions){stored_type(file, array), .scale = 1, .limits = {-INFINITY, INFINITY}};
  if (conventions->type != array->form.type)
    conventions->span = ldexp(1, 8 * number_size(conventions->type));
  conventions->is_packed = read_numbers(&attributes, "scale_factor", &conventions->scale, 1) +
                           read_numbers(&attributes, "add_offset", &conventions->offset, 1);
  read_markers(&attributes, array, conventions);
  read_limits(&attributes, conventions);
  return !attributes.unfit ||
         FAIL(error,
              "%s: the %s of %s is not as NetCDF has it" REMEDY
              "correct or delete it, as with ncatted",
              file->name, attributes.unfit, printable(file->arena, array->path));
}

void conventions_pack_limits(Conventions *conventions) {
  double low = (conventions->limits[0] - conventions->offset) / conventions->scale;
  double high = (conventions->limits[1] - conventions->offset) / conventions->scale;
  conventions->limits[0] = round(fmin(low, high));
  conventions->limits[1] = round(fmax(low, high));
}

bool conventions_can_mask(const Conventions *conventions) {
  return conventions->marker_count || conventions->keeps_default_fill ||
         isfinite(conventions->limits[0]) || isfinite(conventions->limits[1]);
}

bool conventions_marks(const Conventions *conventions, double stored) {
  for (int i = 0; i < conventions->marker_count; i++)
    if (stored == conventions->markers[i]) return true;
  return isnan(stored);
}

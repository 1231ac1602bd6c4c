#include "runtime/formats/conventions.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

// What NetCDF leaves in the cells that were never written.
static const double default_fills[] = {
    [NUMBER_U8] = 255,       [NUMBER_I8] = -127,        [NUMBER_U16] = 65535,
    [NUMBER_I16] = -32767,   [NUMBER_U32] = 4294967295, [NUMBER_I32] = -2147483647,
    [NUMBER_U64] = 0x1p64,   [NUMBER_I64] = -0x1p63,    [NUMBER_F32] = 0x1.ep122,
    [NUMBER_F64] = 0x1.ep122};

double default_fill(NumberType type) {
  return default_fills[type];
}

typedef struct {
  const AttributeOwner *owner;
  const char *unfit; // an attribute that is there, but cannot be read
} Attributes;

static Attribute attribute_of(const AttributeOwner *owner, const char *name) {
  return owner->attribute(owner->context, name);
}

// Returns how many numbers it has. One may also be written as text.
static int read_numbers(Attributes *attributes, const char *name, double *values, int most) {
  Attribute found = attribute_of(attributes->owner, name);
  char *end = NULL;
  if (!found.count) found.numbers[0] = strtod(found.text, &end);
  if (end && end != found.text && !*end) found.count = 1;
  if (found.count > most) found.count = 0;
  if (found.is_present && !found.count) attributes->unfit = name;
  for (int i = 0; i < found.count; i++) values[i] = found.numbers[i];
  return found.count;
}

static bool is_signed(NumberType type) {
  return (type - NUMBER_U8) % 2;
}

static NumberType stored_type(const AttributeOwner *owner) {
  NumberType type = owner->type;
  Attribute found = attribute_of(owner, "_Unsigned");
  const char *text = found.text;
  if (type >= NUMBER_F32) return type;
  if (strcasecmp(text, "true") == 0) return type - is_signed(type);
  return strcasecmp(text, "false") == 0 ? type + !is_signed(type) : type;
}

// A number that was read in the array's own type, in the conventions' type.
static double as_stored(const Conventions *conventions, double value) {
  if (conventions->type >= NUMBER_F32)
    return conventions->type == NUMBER_F32 ? (float)value : value;
  if (conventions->span == 0) return value;
  if (is_signed(conventions->type))
    return value >= conventions->span / 2 ? value - conventions->span : value;
  return value < 0 ? value + conventions->span : value;
}

// In a plain HDF5 file the integers' defaults are numbers like any other. So is 255 in plain bytes,
// which NetCDF's guide exempts for the sake of images.
static void read_markers(Attributes *attributes, Conventions *conventions) {
  NumberType type = attributes->owner->type;
  double *markers = conventions->markers;
  int count = read_numbers(attributes, "missing_value", markers, MOST_MARKERS);
  int fills = read_numbers(attributes, "_FillValue", markers + count, 1);
  count += fills;
  bool has_default = attributes->owner->is_filled && !fills && type == conventions->type;
  conventions->keeps_default_fill = has_default && type == NUMBER_U8 && !conventions->is_packed;
  if (type >= NUMBER_F32 || (has_default && !conventions->keeps_default_fill))
    markers[count++] = default_fills[type];
  for (int i = 0; i < count; i++) markers[i] = as_stored(conventions, markers[i]);
  conventions->marker_count = count;
}

static void read_limits(Attributes *attributes, Conventions *conventions) {
  static const char *const names[] = {"valid_min", "valid_max", "valid_range"};
  double *limits = conventions->limits;
  bool are_floats = false;
  for (int i = 0; i < 3; i++) {
    int wanted = 1 + i / 2, count = read_numbers(attributes, names[i], limits + i % 2, wanted);
    if (count && count != wanted) attributes->unfit = names[i];
    are_floats |= attribute_of(attributes->owner, names[i]).type >= NUMBER_F32;
  }
  conventions->limits_may_be_unpacked =
      are_floats && conventions->is_packed && conventions->type < NUMBER_F32;
  for (int i = 0; i < 2 && !conventions->limits_may_be_unpacked; i++)
    limits[i] = as_stored(conventions, limits[i]);
}

bool conventions_read(const AttributeOwner *owner, Conventions *conventions, Error *error) {
  Attributes attributes = {owner, NULL};
  *conventions = (Conventions){stored_type(owner), .scale = 1, .limits = {-INFINITY, INFINITY}};
  if (conventions->type != owner->type)
    conventions->span = ldexp(1, 8 * number_size(conventions->type));
  conventions->is_packed = read_numbers(&attributes, "scale_factor", &conventions->scale, 1) +
                           read_numbers(&attributes, "add_offset", &conventions->offset, 1);
  conventions->is_packed_in_f32 = number_size(owner->type) <= 2 &&
                                  attribute_of(owner, "scale_factor").type == NUMBER_F32 &&
                                  attribute_of(owner, "add_offset").type != NUMBER_F64;
  read_markers(&attributes, conventions);
  read_limits(&attributes, conventions);
  return !attributes.unfit || FAIL(error,
                                   "%s: the %s of %s is not as NetCDF has it" REMEDY
                                   "correct or delete it, as with ncatted",
                                   owner->file, attributes.unfit, owner->name);
}

bool conventions_can_mask(const Conventions *conventions) {
  return conventions->marker_count || conventions->keeps_default_fill ||
         isfinite(conventions->limits[0]) || isfinite(conventions->limits[1]);
}

void conventions_mask(const Conventions *conventions, double *values, int64_t count,
                      MaskCounts *counts) {
  double low = conventions->limits[0], high = conventions->limits[1];
  int64_t marked = 0, invalid = 0;
  for (int64_t i = 0; i < count; i++) {
    double value = conventions->span > 0 ? as_stored(conventions, values[i]) : values[i];
    bool is_marked = isnan(value);
    for (int k = 0; k < conventions->marker_count; k++)
      is_marked |= value == conventions->markers[k];
    bool is_invalid = !is_marked && (value < low || value > high);
    marked += is_marked;
    invalid += is_invalid;
    values[i] = is_marked || is_invalid ? NAN : value;
  }
  *counts = (MaskCounts){counts->all + count, counts->marked + marked, counts->invalid + invalid};
}

void conventions_unpack(const Conventions *conventions, double *values, int64_t count) {
  double scale = conventions->scale, offset = conventions->offset;
  for (int64_t i = 0; conventions->is_packed && i < count; i++)
    values[i] = conventions->is_packed_in_f32 ? (float)values[i] * (float)scale + (float)offset
                                              : values[i] * scale + offset;
}

void conventions_settle_limits(Conventions *conventions, MaskCounts counts) {
  if (!conventions->limits_may_be_unpacked || 2 * counts.invalid <= counts.all - counts.marked)
    return;
  double low = (conventions->limits[0] - conventions->offset) / conventions->scale;
  double high = (conventions->limits[1] - conventions->offset) / conventions->scale;
  conventions->limits[0] = round(fmin(low, high));
  conventions->limits[1] = round(fmax(low, high));
}

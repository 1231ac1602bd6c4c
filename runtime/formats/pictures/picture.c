#include "runtime/formats/pictures/picture.h"

#include "runtime/formats/content.h"
#include "runtime/formats/file.h"

#include <inttypes.h>

bool has_picture_ending(const char *name) {
  static const char *const ENDINGS[] = {".jpg", ".jpeg", ".png", ".tif", ".tiff"};
  for (size_t i = 0; i < sizeof ENDINGS / sizeof *ENDINGS; i++)
    if (ends_with(name, ENDINGS[i])) return true;
  return false;
}

bool picture_refuse(const char *path, const char *cause, Error *error) {
  return FAIL(error, "%s is cut short or damaged (%s)" REMEDY "copy it again, or remove it", path,
              cause);
}

bool picture_allocate(const char *path, Picture *picture, Error *error) {
  double bytes = (double)picture->height * (double)picture->width * (double)picture->channels *
                 number_size(picture->type);
  if (bytes == 0) return picture_refuse(path, "it has no pixels", error);
  if (bytes > PICTURE_MAX_BYTES)
    return FAIL(error,
                "%s has %" PRId64 " x %" PRId64
                " pixels, past the limit of %d MiB for one picture" REMEDY "cut it into tiles",
                path, picture->height, picture->width, PICTURE_MAX_BYTES >> 20);
  return buffer_allocate(&picture->pixels, (size_t)bytes, path, error);
}

bool picture_load(const char *path, Picture *picture, Error *error) {
  *picture = (Picture){.type = NUMBER_U8};
  AUTO(buffer_free) HostBuffer buffer = {0};
  if (!file_map(path, &buffer, error)) return false;
  Bytes file = buffer_bytes(&buffer);
  if (bytes_start_with(file, "\xff\xd8\xff", 3)) return jpeg_decode(path, file, picture, error);
  if (bytes_start_with(file, "\x89PNG", 4)) return png_decode(path, file, picture, error);
  if (bytes_start_with(file, "II", 2) || bytes_start_with(file, "MM\0", 3))
    return tiff_decode(path, picture, error);
  return FAIL(error, "%s is not a JPEG, PNG or TIFF picture%s" REMEDY "convert it, or remove it",
              path, content_hint(file));
}

void picture_free(Picture *picture) {
  buffer_free(&picture->pixels);
}

// ---- Fitting ----

static Array values_of(const Picture *picture) {
  int64_t shape[] = {picture->height, picture->width, picture->channels};
  return array_dense(picture->pixels.data, picture->type, 3, shape);
}

static void replace(Picture *picture, const Picture *with) {
  picture_free(picture);
  *picture = *with;
}

// Grey is ITU-R 601's luma, in 16 bits of fraction. Alpha is dropped, or added as opaque.
static void recolour(const unsigned char *from, int64_t had, unsigned char *to, int64_t wanted) {
  if (wanted <= 2 && had >= 3)
    to[0] = (unsigned char)((from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16);
  else
    for (int64_t i = 0; i < (wanted <= 2 ? 1 : 3); i++) to[i] = from[had >= 3 ? i : 0];
  if (wanted % 2 == 0) to[wanted - 1] = had % 2 ? UINT8_MAX : from[had - 1];
}

static bool fit_channels(const char *path, Picture *picture, const PictureForm *form,
                         Error *error) {
  bool looks_up = picture->has_palette && (form->channels > 1 || form->resizing == RESIZE_BILINEAR);
  if (!looks_up && picture->channels == form->channels) return true;
  if (picture->type != NUMBER_U8 || picture->channels > 4 || form->channels > 4)
    return FAIL(error,
                "%s has %" PRId64 " channels of %s, but the model takes %" PRId64 REMEDY
                "declare as many as it has",
                path, picture->channels, number_name(picture->type), form->channels);
  Picture result = {picture->height, picture->width, form->channels, .type = NUMBER_U8};
  if (!picture_allocate(path, &result, error)) return false;
  const unsigned char *from = picture->pixels.data;
  for (int64_t i = 0; i < picture->height * picture->width; i++)
    recolour(looks_up ? picture->palette[from[i]] : from + i * picture->channels,
             looks_up ? 3 : picture->channels, result.pixels.data + i * form->channels,
             form->channels);
  replace(picture, &result);
  return true;
}

static bool refuse_depth(const char *path, const Picture *picture, Error *error) {
  return FAIL(error,
              "%s has %d bits in each value, which would be cut" REMEDY
              "to keep them all, declare f32[%" PRId64 ", %" PRId64 ", %" PRId64 "]",
              path, 8 * number_size(picture->type), picture->height, picture->width,
              picture->channels);
}

// A mask of small numbers loses nothing as bytes.
static bool fit_depth(const char *path, Picture *picture, const PictureForm *form, Error *error) {
  if (picture->type == NUMBER_U8 || form->resizing == RESIZE_NEVER) return true;
  if (form->resizing == RESIZE_BILINEAR) return refuse_depth(path, picture, error);
  Picture result = {picture->height, picture->width, picture->channels, .type = NUMBER_U8};
  Array values = values_of(picture);
  if (!picture_allocate(path, &result, error)) return false;
  bool fits = array_convert(&values, NUMBER_U8, result.pixels.data) == array_size(&values) ||
              refuse_depth(path, picture, error);
  replace(picture, &result);
  return fits;
}

bool picture_fit(const char *path, Picture *picture, const PictureForm *form, void *values,
                 Error *error) {
  bool has_size = picture->height == form->height && picture->width == form->width;
  if (!has_size && form->resizing == RESIZE_NEVER)
    return FAIL(error,
                "%s has %" PRId64 " x %" PRId64 " pixels, but the model takes %" PRId64
                " x %" PRId64 REMEDY "to have it resized, declare picture(%" PRId64 ", %" PRId64
                ", %" PRId64 ")",
                path, picture->height, picture->width, form->height, form->width, form->height,
                form->width, form->channels);
  if (!fit_depth(path, picture, form, error) || !fit_channels(path, picture, form, error) ||
      (!has_size && !picture_resize(path, picture, form, error)))
    return false;
  Array fitted = values_of(picture);
  return array_convert(&fitted, form->type, values) == array_size(&fitted) ||
         refuse_depth(path, picture, error);
}

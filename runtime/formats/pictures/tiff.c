#include "runtime/formats/pictures/picture.h"

#include "runtime/formats/libraries.h"

#include <tiffio.h>

// clang-format off
#define TIFF_SYMBOLS(X)                                                                            \
  X(TIFFOpen) X(TIFFClose) X(TIFFSetErrorHandler) X(TIFFSetWarningHandler) X(TIFFIsTiled)          \
  X(TIFFGetFieldDefaulted) X(TIFFReadEncodedStrip) X(TIFFReadEncodedTile) X(TIFFReadDirectory)     \
  X(TIFFReadRGBAImageOriented)
// clang-format on

static struct {
  TIFF_SYMBOLS(SYMBOL_POINTER)
} tiff;

static uint16_t short_tag(TIFF *file, uint32_t tag) {
  uint16_t value = 0;
  tiff.TIFFGetFieldDefaulted(file, tag, &value);
  return value;
}

static int64_t long_tag(TIFF *file, uint32_t tag) {
  uint32_t value = 0;
  tiff.TIFFGetFieldDefaulted(file, tag, &value);
  return value;
}

// NUMBER_BOOL unless the samples can be taken as they are stored.
static NumberType sample_type(TIFF *file) {
  int meaning = short_tag(file, TIFFTAG_PHOTOMETRIC),
      format = short_tag(file, TIFFTAG_SAMPLEFORMAT);
  int bits = short_tag(file, TIFFTAG_BITSPERSAMPLE);
  if (meaning != PHOTOMETRIC_MINISBLACK && meaning != PHOTOMETRIC_RGB &&
      !(meaning == PHOTOMETRIC_PALETTE && bits == 8) &&
      !(meaning == PHOTOMETRIC_MINISWHITE && bits > 8))
    return NUMBER_BOOL;
  NumberKind kind = format == SAMPLEFORMAT_IEEEFP ? KIND_FLOAT
                    : format == SAMPLEFORMAT_INT  ? KIND_SIGNED
                                                  : KIND_UNSIGNED;
  for (NumberType type = NUMBER_U8; type <= NUMBER_F64; type++)
    if (number_traits(type)->kind == kind && 8 * number_size(type) == bits) return type;
  return NUMBER_BOOL;
}

static void read_palette(TIFF *file, Picture *picture) {
  uint16_t *colours[3] = {0};
  picture->has_palette =
      short_tag(file, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_PALETTE && picture->channels == 1 &&
      tiff.TIFFGetFieldDefaulted(file, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2]);
  for (int i = 0; picture->has_palette && i < 256; i++)
    for (int k = 0; k < 3; k++) picture->palette[i][k] = (unsigned char)(colours[k][i] >> 8);
}

// A strip or a tile, of all channels or of one, whose corner is at (top, left).
static void place_tile(const Picture *tile, int64_t top, int64_t left, int64_t channel,
                       Picture *picture) {
  int64_t size = number_size(picture->type), pixel = tile->channels * size;
  int64_t width = left + tile->width < picture->width ? tile->width : picture->width - left;
  int64_t run = tile->channels == picture->channels ? width : 1;
  for (int64_t y = 0; y < tile->height && top + y < picture->height; y++)
    for (int64_t x = 0; x < width; x += run)
      memcpy(picture->pixels.data +
                 (((top + y) * picture->width + left + x) * picture->channels + channel) * size,
             tile->pixels.data + (y * tile->width + x) * pixel, (size_t)(run * pixel));
}

static bool read_samples(TIFF *file, const char *path, Picture *picture, Error *error) {
  bool is_tiled = tiff.TIFFIsTiled(file);
  bool has_planes = short_tag(file, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  AUTO(picture_free)
  Picture tile = {long_tag(file, is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
                  is_tiled ? long_tag(file, TIFFTAG_TILEWIDTH) : picture->width,
                  has_planes ? 1 : picture->channels, .type = picture->type};
  if (!is_tiled && tile.height > picture->height) tile.height = picture->height;
  if (!picture_allocate(path, picture, error) || !picture_allocate(path, &tile, error))
    return false;
  uint32_t index = 0;
  for (int64_t channel = 0; channel < picture->channels; channel += tile.channels)
    for (int64_t top = 0; top < picture->height; top += tile.height)
      for (int64_t left = 0; left < picture->width; left += tile.width) {
        if ((is_tiled ? tiff.TIFFReadEncodedTile : tiff.TIFFReadEncodedStrip)(
                file, index++, tile.pixels.data, (tmsize_t)tile.pixels.size) < 0)
          return picture_refuse(path, "its pixels cannot be read", error);
        place_tile(&tile, top, left, channel, picture);
      }
  read_palette(file, picture);
  return true;
}

// The library turns single bits, inks and YCbCr into RGBA, whose alpha then says nothing.
static bool read_colours(TIFF *file, const char *path, Picture *picture, Error *error) {
  int64_t kept =
      picture->channels == 1 && short_tag(file, TIFFTAG_PHOTOMETRIC) != PHOTOMETRIC_PALETTE ? 1 : 3;
  if (short_tag(file, TIFFTAG_BITSPERSAMPLE) > 8)
    return FAIL(error,
                "%s has samples of a rare kind" REMEDY
                "save it with 8, 16 or 32 bits, as grey or RGB",
                path);
  picture->channels = 4;
  picture->type = NUMBER_U8;
  if (!picture_allocate(path, picture, error)) return false;
  unsigned char *pixels = picture->pixels.data;
  if (!tiff.TIFFReadRGBAImageOriented(file, (uint32_t)picture->width, (uint32_t)picture->height,
                                      (uint32_t *)pixels, ORIENTATION_TOPLEFT, 1))
    return picture_refuse(path, "its pixels cannot be read", error);
  for (int64_t i = 0; i < picture->height * picture->width; i++)
    memmove(pixels + i * kept, pixels + i * 4, (size_t)kept);
  picture->channels = kept;
  return true;
}

// Smaller pages are previews.
static bool check_one_page(TIFF *file, const char *path, const Picture *picture, Error *error) {
  return !tiff.TIFFReadDirectory(file) || long_tag(file, TIFFTAG_IMAGEWIDTH) < picture->width ||
         long_tag(file, TIFFTAG_SUBFILETYPE) & FILETYPE_MASK ||
         FAIL(error,
              "%s holds several pages" REMEDY "split it with tiffsplit, or save the stack as npy",
              path);
}

bool tiff_decode(const char *path, Picture *picture, Error *error) {
  static bool is_silenced;
  if (!file_library_open(LIB_TIFF, (const char *[]){TIFF_SYMBOLS(SYMBOL_NAME) NULL}, &tiff, error))
    return false;
  file_libraries_lock();
  if (!is_silenced) {
    tiff.TIFFSetErrorHandler(NULL);
    tiff.TIFFSetWarningHandler(NULL);
  }
  is_silenced = true;
  file_libraries_unlock();
  TIFF *file = tiff.TIFFOpen(path, "rm");
  if (!file) return picture_refuse(path, "its header cannot be read", error);
  *picture = (Picture){long_tag(file, TIFFTAG_IMAGELENGTH), long_tag(file, TIFFTAG_IMAGEWIDTH),
                       short_tag(file, TIFFTAG_SAMPLESPERPIXEL), .type = sample_type(file)};
  bool done =
      (picture->type == NUMBER_BOOL ? read_colours : read_samples)(file, path, picture, error) &&
      check_one_page(file, path, picture, error);
  tiff.TIFFClose(file);
  return done;
}

#include "runtime/formats/pictures/picture.h"

#include "runtime/formats/libraries.h"

#include <png.h>

// clang-format off
#define PNG_SYMBOLS(X)                                                                             \
  X(png_create_read_struct) X(png_create_info_struct) X(png_destroy_read_struct)                   \
  X(png_set_read_fn) X(png_get_io_ptr) X(png_get_error_ptr) X(png_read_info) X(png_get_IHDR)       \
  X(png_get_PLTE) X(png_get_channels) X(png_set_packing) X(png_set_swap) X(png_read_row)           \
  X(png_set_expand_gray_1_2_4_to_8) X(png_set_interlace_handling) X(png_image_write_to_file)
// clang-format on

static struct {
  PNG_SYMBOLS(SYMBOL_POINTER)
} png;

static bool start_library(Error *error) {
  return file_library_open(LIB_PNG, (const char *[]){PNG_SYMBOLS(SYMBOL_NAME) NULL}, &png, error);
}

typedef struct {
  png_structp state;
  png_infop header;
  Bytes rest;
  jmp_buf failed;
  char cause[128];
} PngDecoder;

static void on_error(png_structp state, const char *cause) {
  PngDecoder *decoder = png.png_get_error_ptr(state);
  snprintf(decoder->cause, sizeof decoder->cause, "%s", cause);
  longjmp(decoder->failed, 1);
}

static void on_warning(png_structp state, const char *cause) {
  (void)state, (void)cause;
}

static void read_bytes(png_structp state, png_bytep to, size_t size) {
  PngDecoder *decoder = png.png_get_io_ptr(state);
  if (size > decoder->rest.size) on_error(state, "the file ends early");
  memcpy(to, decoder->rest.data, size);
  decoder->rest = bytes_from(decoder->rest, size);
}

static void read_header(const PngDecoder *decoder, Picture *picture) {
  png_uint_32 width = 0, height = 0;
  int depth = 0, kind = 0, colours = 0;
  png_colorp palette = NULL;
  png.png_read_info(decoder->state, decoder->header);
  png.png_get_IHDR(decoder->state, decoder->header, &width, &height, &depth, &kind, NULL, NULL,
                   NULL);
  *picture = (Picture){height, width, png.png_get_channels(decoder->state, decoder->header),
                       depth == 16 ? NUMBER_U16 : NUMBER_U8,
                       .has_palette = kind == PNG_COLOR_TYPE_PALETTE};
  if (picture->has_palette && png.png_get_PLTE(decoder->state, decoder->header, &palette, &colours))
    memcpy(picture->palette, palette, (size_t)colours * sizeof *picture->palette);
  if (depth < 8)
    (picture->has_palette ? png.png_set_packing
                          : png.png_set_expand_gray_1_2_4_to_8)(decoder->state);
  png.png_set_swap(decoder->state);
}

static bool decode(PngDecoder *decoder, const char *path, Picture *picture, Error *error) {
  if (setjmp(decoder->failed)) return picture_refuse(path, decoder->cause, error);
  png.png_set_read_fn(decoder->state, decoder, read_bytes);
  read_header(decoder, picture);
  if (!picture_allocate(path, picture, error)) return false;
  size_t pitch = picture->pixels.size / (size_t)picture->height;
  for (int passes = png.png_set_interlace_handling(decoder->state); passes > 0; passes--)
    for (size_t row = 0; row < (size_t)picture->height; row++)
      png.png_read_row(decoder->state, picture->pixels.data + row * pitch, NULL);
  return true;
}

bool png_decode(const char *path, Bytes file, Picture *picture, Error *error) {
  if (!start_library(error)) return false;
  PngDecoder decoder = {.rest = file};
  decoder.state = png.png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoder, on_error, on_warning);
  decoder.header = png.png_create_info_struct(decoder.state);
  bool done = decoder.header ? decode(&decoder, path, picture, error)
                             : FAIL(error, "%s: out of memory", path);
  png.png_destroy_read_struct(&decoder.state, &decoder.header, NULL);
  return done;
}

bool png_save(const char *path, const Picture *picture, Error *error) {
  static const png_uint_32 FORMATS[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                        PNG_FORMAT_RGBA};
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)picture->width,
                     .height = (png_uint_32)picture->height,
                     .format = FORMATS[picture->channels - 1]};
  return start_library(error) &&
         (png.png_image_write_to_file(&image, path, 0, picture->pixels.data, 0, NULL) ||
          FAIL(error, "cannot write %s: %s", path, image.message));
}

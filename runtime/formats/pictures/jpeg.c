#include "runtime/formats/pictures/picture.h"

#include "runtime/formats/libraries.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h> // after stdio.h, which it needs

#include <jerror.h>

// clang-format off
#define JPEG_SYMBOLS(X)                                                                            \
  X(jpeg_std_error) X(jpeg_CreateDecompress) X(jpeg_mem_src) X(jpeg_read_header)                   \
  X(jpeg_start_decompress) X(jpeg_read_scanlines) X(jpeg_destroy_decompress)
// clang-format on

static struct {
  JPEG_SYMBOLS(SYMBOL_POINTER)
} jpeg;

typedef struct {
  struct jpeg_error_mgr errors; // first, so that a handler finds the rest
  struct jpeg_decompress_struct state;
  jmp_buf failed;
  char cause[JMSG_LENGTH_MAX];
} JpegDecoder;

static void on_error(j_common_ptr state) {
  JpegDecoder *decoder = (JpegDecoder *)state->err;
  state->err->format_message(state, decoder->cause);
  longjmp(decoder->failed, 1);
}

// The library only warns of pixels that are not there, and paints them grey.
static void on_warning(j_common_ptr state, int level) {
  int code = state->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER)) on_error(state);
}

// Four inks are stored inverted, as Adobe's programs do it.
static void inks_to_rgb(Picture *picture) {
  unsigned char *pixels = picture->pixels.data;
  for (int64_t i = 0; i < picture->height * picture->width; i++) {
    int light = pixels[4 * i + 3];
    for (int k = 0; k < 3; k++)
      pixels[3 * i + k] = (unsigned char)(light - ((255 - pixels[4 * i + k]) * light + 127) / 255);
  }
  picture->channels = 3;
}

static bool decode(JpegDecoder *decoder, const char *path, Bytes file, Picture *picture,
                   Error *error) {
  struct jpeg_decompress_struct *state = &decoder->state;
  if (setjmp(decoder->failed)) return picture_refuse(path, decoder->cause, error);
  jpeg.jpeg_CreateDecompress(state, JPEG_LIB_VERSION, sizeof *state);
  jpeg.jpeg_mem_src(state, file.data, file.size);
  jpeg.jpeg_read_header(state, TRUE);
  picture->height = state->image_height;
  picture->width = state->image_width;
  picture->channels = state->num_components;
  if (!picture_allocate(path, picture, error)) return false;
  jpeg.jpeg_start_decompress(state);
  while (state->output_scanline < state->output_height) {
    JSAMPROW row =
        picture->pixels.data + state->output_scanline * picture->width * picture->channels;
    jpeg.jpeg_read_scanlines(state, &row, 1);
  }
  if (picture->channels == 4) inks_to_rgb(picture);
  return true;
}

bool jpeg_decode(const char *path, Bytes file, Picture *picture, Error *error) {
  if (!file_library_open(LIB_JPEG, (const char *[]){JPEG_SYMBOLS(SYMBOL_NAME) NULL}, &jpeg, error))
    return false;
  JpegDecoder decoder = {0};
  decoder.state.err = jpeg.jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = on_error;
  decoder.errors.emit_message = on_warning;
  bool done = decode(&decoder, path, file, picture, error);
  jpeg.jpeg_destroy_decompress(&decoder.state);
  return done;
}

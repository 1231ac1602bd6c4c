// Resizing, one axis at a time. Bilinear is a triangle filter that widens when a picture shrinks,
// so that every pixel counts. Weights have 22 bits of fraction, and each pass rounds to bytes.
#include "runtime/formats/pictures/picture.h"

#include <math.h>
#include <stdlib.h>

enum { FRACTION_BITS = 22, HALF = 1 << (FRACTION_BITS - 1), LANES = 32 };

// Place i of the result is a weighted sum of counts[i] places from firsts[i] on.
typedef struct {
  int64_t length, most;
  int32_t *firsts, *counts, *weights; // the last by place, `most` apart
} Taps;

static void weigh_triangle(const Taps *taps, int64_t place, double scale, int64_t had) {
  double reach = fmax(scale, 1), centre = ((double)place + 0.5) * scale, sum = 0, steep = 1 / reach;
  int32_t first = taps->firsts[place] = (int32_t)fmax(centre - reach + 0.5, 0);
  int32_t count = taps->counts[place] = (int32_t)fmin(centre + reach + 0.5, (double)had) - first;
  for (int pass = 0; pass < 2; pass++)
    for (int32_t i = 0; i < count; i++) {
      double weight = fmax(1 - fabs((i + first - centre + 0.5) * steep), 0);
      if (pass == 0)
        sum += weight;
      else
        taps->weights[place * taps->most + i] =
            (int32_t)(0.5 + weight / sum * (1 << FRACTION_BITS));
    }
}

static Taps taps_create(int64_t had, int64_t length, TfccResizing resizing) {
  double scale = (double)had / (double)length, centre = scale / 2;
  Taps taps = {length,
               .most = resizing == RESIZE_NEAREST ? 1 : 2 * (int64_t)ceil(fmax(scale, 1)) + 1};
  taps.firsts = heap_zeroed((size_t)(length * (2 + taps.most)), sizeof(int32_t));
  taps.counts = taps.firsts + length;
  taps.weights = taps.counts + length;
  for (int64_t place = 0; place < length; place++) {
    if (resizing == RESIZE_NEAREST) {
      taps.firsts[place] = (int32_t)fmin(centre, (double)had - 1);
      taps.counts[place] = 1;
      taps.weights[place] = 1 << FRACTION_BITS;
      centre += scale;
    } else {
      weigh_triangle(&taps, place, scale, had);
    }
  }
  return taps;
}

// `lanes` neighbouring bytes of every place, where places are `pitch` apart.
static inline __attribute__((always_inline)) void
filter(const Taps *taps, const unsigned char *from, int64_t pitch, int lanes, unsigned char *to) {
  for (int64_t place = 0; place < taps->length; place++) {
    const unsigned char *at = from + taps->firsts[place] * pitch;
    const int32_t *weights = taps->weights + place * taps->most;
    int32_t sums[LANES];
    for (int lane = 0; lane < lanes; lane++) sums[lane] = HALF;
    for (int32_t i = 0, count = taps->counts[place]; i < count; i++, at += pitch) {
#pragma GCC unroll 3
      for (int lane = 0; lane < lanes; lane++) sums[lane] += at[lane] * weights[i];
    }
#pragma GCC unroll 3
    for (int lane = 0; lane < lanes; lane++) {
      int32_t value = sums[lane] >> FRACTION_BITS;
      to[place * pitch + lane] = (unsigned char)(value > UINT8_MAX ? UINT8_MAX : value);
    }
  }
}

// With a few fixed numbers of lanes, so that the compiler keeps the sums in registers.
static void filter_all(const Taps *taps, const unsigned char *from, int64_t pitch,
                       unsigned char *to) {
  int64_t done = 0;
  for (; done + LANES <= pitch; done += LANES) filter(taps, from + done, pitch, LANES, to + done);
  for (; done + 3 <= pitch; done += 3) filter(taps, from + done, pitch, 3, to + done);
  for (; done < pitch; done++) filter(taps, from + done, pitch, 1, to + done);
}

static bool resize_axis(const char *path, Picture *picture, const PictureForm *form, bool is_across,
                        Error *error) {
  Picture result = {is_across ? picture->height : form->height, form->width, picture->channels,
                    .type = NUMBER_U8};
  if (result.height == picture->height && result.width == picture->width) return true;
  if (!picture_allocate(path, &result, error)) return false;
  Taps taps = is_across ? taps_create(picture->width, form->width, form->resizing)
                        : taps_create(picture->height, form->height, form->resizing);
  int64_t channels = picture->channels;
  for (int64_t row = 0; row < (is_across ? picture->height : 1); row++)
    filter_all(&taps, picture->pixels.data + row * picture->width * channels,
               is_across ? channels : form->width * channels,
               result.pixels.data + row * form->width * channels);
  free(taps.firsts);
  picture_free(picture);
  *picture = result;
  return true;
}

bool picture_resize(const char *path, Picture *picture, const PictureForm *form, Error *error) {
  return resize_axis(path, picture, form, true, error) &&
         resize_axis(path, picture, form, false, error);
}

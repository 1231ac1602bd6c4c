// JPEG, PNG and TIFF files. Decoding, colours and resizing give the values that Pillow gives.
#pragma once

#include "runtime/formats/array.h"

enum { PICTURE_MAX_BYTES = 256 << 20 };

// Rows from the top, with channels last. Zeroed, or after a failure, it may be freed.
typedef struct {
  int64_t height, width, channels;
  NumberType type;
  HostBuffer pixels;
  bool has_palette; // its one channel holds indices
  unsigned char palette[256][3];
} Picture;

// What a model wants of a picture.
typedef struct {
  int64_t height, width, channels;
  NumberType type;
  TfccResizing resizing;
} PictureForm;

bool has_picture_ending(const char *name);
bool picture_load(const char *path, Picture *picture, Error *error);
void picture_free(Picture *picture);
// Changes the picture on the way.
bool picture_fit(const char *path, Picture *picture, const PictureForm *form, void *values,
                 Error *error);

// Of bytes, with 1 to 4 channels.
bool png_save(const char *path, const Picture *picture, Error *error);

// ---- Within this folder ----

bool picture_allocate(const char *path, Picture *picture, Error *error);
bool picture_refuse(const char *path, const char *cause, Error *error); // as damaged; false
bool jpeg_decode(const char *path, Bytes file, Picture *picture, Error *error);
bool png_decode(const char *path, Bytes file, Picture *picture, Error *error);
bool tiff_decode(const char *path, Picture *picture, Error *error);
// Of bytes, to the form's height and width.
bool picture_resize(const char *path, Picture *picture, const PictureForm *form, Error *error);

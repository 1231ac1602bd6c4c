// gzip and raw deflate, decompressed whole and within a limit that stops decompression bombs.
#pragma once

#include "runtime/formats/buffer.h"

bool is_gzip(Bytes bytes);
bool gzip_decompress(const char *name, Bytes packed, HostBuffer *plain, Error *error);
// `size` is what the container says that the result holds.
bool deflate_decompress(const char *name, Bytes packed, uint64_t size, HostBuffer *plain,
                        Error *error);

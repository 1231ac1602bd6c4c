// One file from the network into memory, so that an interrupted download leaves nothing behind.
#pragma once

#include "runtime/formats/buffer.h"

enum { DOWNLOAD_MAX_BYTES = 256 << 20 };

// `proxy` may be NULL, for that of $https_proxy and its relatives. A terminal shows the progress
// under `label`. The message of a failure lacks the address, which may hold a password.
bool download(const char *url, const char *proxy, const char *label, HostBuffer *file,
              Error *error);
// Whether downloads can be made at all.
bool download_prepare(Error *error);

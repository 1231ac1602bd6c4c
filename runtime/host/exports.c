// Only a shared object for a host links this file.
#include "runtime/host/host.h"

const TfccHost tfcc_host = {.version = TFCC_HOST_VERSION};

// Debian's jansson names stdin in a way that no shared library can. It only compares it.
__attribute__((visibility("hidden"))) void *stdin;

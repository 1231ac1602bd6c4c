// Finds shared libraries where clusters keep them: in modules, conda, wheels and the system.
#pragma once

#include <stdbool.h>

// The folder above tfcc's own. A program knows that of the tfcc that made it, by this symbol.
#define PREFIX_SYMBOL "tfcc_prefix"
const char *installation_prefix(void);

typedef struct {
  const char *name;   // "libnccl.so.2", or a pattern
  const char *chosen; // if not NULL or empty, the only library or folder that counts
  bool (*accept)(const char *path, void *context);
  void *context;
} LibrarySearch;

// Offers each file of that name, best first, until one is accepted. False if none is.
bool library_find(const LibrarySearch *search);
// Offers the files in `folder` that match `pattern`, the later releases first.
bool library_find_in(const char *folder, const char *pattern, const LibrarySearch *search);

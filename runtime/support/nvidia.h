// Finds NVIDIA's libraries where clusters keep them: NVRTC for tfcc, cuBLAS and NCCL for programs.
#pragma once

#include <stdbool.h>

typedef struct {
  const char *name;   // "libnccl.so.2"
  const char *chosen; // if not NULL or empty, the only library or folder that counts
  const char *prefix; // or NULL: where tfcc itself is installed
  bool (*accept)(const char *path, void *context);
  void *context;
} NvidiaSearch;

// Offers each file of that name, best first, until one is accepted. False if none is.
bool nvidia_find(const NvidiaSearch *search);
// Offers the files in `folder` that match `pattern`, the later releases first.
bool nvidia_find_in(const char *folder, const char *pattern, const NvidiaSearch *search);

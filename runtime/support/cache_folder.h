// Where tfcc keeps compiled kernels, and programs their choices of a GPU's variants.
#pragma once

// The files with this ending count toward the cache's limit, which tfcc enforces.
#define CACHE_SUFFIX ".tfcc-cache"

// It ends in a slash, and is to be freed. NULL if the environment names none.
char *cache_folder(void);
// With the folders above it. A failure shows when a file is written there.
void cache_folder_create(void);

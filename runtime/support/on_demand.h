// Libraries that only some commands need. libcurl and libhdf5 each bring some thirty others, so
// they are opened when used: other commands do not wait for them, and work where they are absent.
//
//   #define CURL_SYMBOLS(X) X(curl_easy_init) X(curl_easy_cleanup)
//   static struct { CURL_SYMBOLS(SYMBOL_POINTER) } curl;
//   open_on_demand((OnDemand){TFCC_CURL_LIBRARY}, (const char *[]){CURL_SYMBOLS(SYMBOL_NAME) NULL},
//                  &curl, error)
#pragma once

#include "runtime/support/error.h"

// The library's own header gives each symbol its type. A name that the library lacks is tried with
// a 1 at its end, which is how HDF5 keeps a function's first form when it adds a second.
#define SYMBOL_POINTER(symbol) __typeof__(symbol) *(symbol);
#define SYMBOL_NAME(symbol) #symbol,

typedef struct {
  const char *path;       // where the build found it, or in a release only its soname
  bool takes_any_release; // the symbols are the same under other sonames
  const char *chosen;     // if not NULL or empty, the only file that counts
  const char **opened;    // if not NULL, this gets the file's path
} OnDemand;

// Tries the path, the loader's own places, and then those of library_find. `table` has a pointer
// for each of the names, which end in NULL.
bool open_on_demand(OnDemand library, const char *const *names, void *table, Error *error);

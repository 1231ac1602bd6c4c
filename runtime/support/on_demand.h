// Libraries that only some commands need. libcurl and libhdf5 each bring some thirty others, so
// they are opened when used: other commands do not wait for them, and work where they are absent.
//
//   #define CURL_SYMBOLS(X) X(curl_easy_init) X(curl_easy_cleanup)
//   static struct { CURL_SYMBOLS(SYMBOL_POINTER) } curl;
//   open_on_demand(TFCC_CURL_LIBRARY, (const char *[]){CURL_SYMBOLS(SYMBOL_NAME) NULL}, &curl,
//   error)
#pragma once

#include "runtime/support/error.h"

// The library's own header gives each symbol its type, and may redirect it to a numbered version.
#define SYMBOL_POINTER(symbol) __typeof__(symbol) *(symbol);
#define SYMBOL_NAME(symbol) SYMBOL_TEXT(symbol),
#define SYMBOL_TEXT(symbol) #symbol

// `path` is where the build found the library; the loader's own places are tried next. `table` has
// a pointer for each of the names, which end in NULL.
bool open_on_demand(const char *path, const char *const *names, void *table, Error *error);

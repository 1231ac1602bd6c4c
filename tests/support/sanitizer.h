// What a command needs to use a sanitized build's libraries. Both are empty in any other build.
#pragma once

#include "compiler/support/configuration.h"

// For the linker of a host.
#define SANITIZER_FLAGS (TFCC_SANITIZE[0] ? "-fsanitize=" TFCC_SANITIZE : "")
// Goes before an interpreter, which must load the sanitizer before any model does.
#define SANITIZER_PRELOAD                                                                          \
  (TFCC_SANITIZE[0] ? "ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=\"$(" TFCC_BUILD_CC                  \
                      " -print-file-name=libasan.so) libstdc++.so.6\""                             \
                    : "")

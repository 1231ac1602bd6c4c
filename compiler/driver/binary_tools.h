// The binary tools that tfcc holds, from LLVM's libraries. Each is a Tool: it takes a command line
// that ends in NULL, and returns an exit status.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// ld.lld WORD...
int run_lld(const char *const *command);
// seal OBJECT ARCHIVE SYMBOL=NAME...
// Writes an archive of the object, in which those symbols have those names and all others are
// local.
int run_seal(const char *const *command);

#ifdef __cplusplus
}
#endif

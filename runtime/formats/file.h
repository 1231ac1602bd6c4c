// Reading whole files, and replacing them so that a crash leaves either the old one or the new.
#pragma once

#include "runtime/formats/buffer.h"

#include <limits.h>
#include <stdio.h>

// With room to spare, so that the system refuses a path that is too long and nothing cuts it short.
typedef struct {
  char text[PATH_MAX + NAME_MAX + 2];
} Path;

Path path_in(const char *folder, const char *name);
Path path_parent(const char *path); // as dirname gives it

// The file as it stands. A large one is mapped, so it may exceed memory; a pipe is read to its end.
bool file_map(const char *path, HostBuffer *file, Error *error);
// The same for data, which is decompressed if it is gzip, and watched as inputs.h says.
bool file_load(const char *path, HostBuffer *file, Error *error);

// Creates a folder and those above it, as `mkdir -p` does.
bool folder_create(const char *path, Error *error);

// A file being written beside the one that it will replace.
typedef struct {
  FILE *stream; // writes need no checks: the commit reports the first that failed
  char *path, *temporary;
} Replacement;

// Follows a symbolic link. Fails for data that this process has read.
bool replacement_begin(Replacement *replacement, const char *path, Error *error);
// Reports a full disk early, for a caller that commits several files or none.
bool replacement_flush(const Replacement *replacement, Error *error);
// After a flush: whether the file to be replaced holds anything other than what was written.
bool replacement_loses_bytes(const Replacement *replacement);
// Puts the file in place and on the disk. On failure the old file is untouched.
bool replacement_commit(Replacement *replacement, Error *error);
// Leaves no trace. Does nothing to a replacement that is zeroed or already ended.
void replacement_abandon(Replacement *replacement);

bool file_replace(const char *path, const void *data, size_t size, Error *error);

// Copies a file to PATH~, or to PATH.~2~ and so on if that holds something else.
bool file_back_up(const char *path, Path *backup, Error *error);
// For a file that the user did not name: fails if writing it would go through a symbolic link.
bool file_refuse_link(const char *path, Error *error);

// Whether both exist, and are one file under two names or the same.
bool is_same_file(const char *path, const char *other);
// The same for any path of a list with commas.
bool is_listed_file(const char *path, const char *list);

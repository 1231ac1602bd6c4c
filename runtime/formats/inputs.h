// The files that a command reads. Large ones are used in place, so another process can change or
// truncate them at any moment.
#pragma once

#include "runtime/formats/buffer.h"

#include <sys/stat.h>

// For a command's start; without it nothing is noted. A mapped file that is truncated then reads as
// zeros instead of ending the process, and fails the next check; but a guest cannot arrange that.
void inputs_watch(void);
void inputs_forget(void); // for a process that goes on after the command's threads have ended

// Notes a file that is about to be read through `file`, if that maps it. Data is also checked for
// changes and protected from this process, until the process ends.
bool inputs_add(const char *path, int descriptor, const struct stat *status, const HostBuffer *file,
                bool is_data, Error *error);
// The name under which the file at `path` was read as data, or NULL.
const char *inputs_find(const char *path);

// Fails if data has been written to since it was opened. After a success, all that was read before
// the call is good. A file that is renamed or replaced as a whole stays as it was for this process.
bool inputs_check(Error *error);
// For a loop: the same, but asks the file system only once a second.
bool inputs_poll(Error *error);

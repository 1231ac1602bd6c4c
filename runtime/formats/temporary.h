// Temporary files and folders. Each name says which process owns it, so whatever a killed process
// leaves can be removed by the next one, on any file system and without locks.
#pragma once

#include <stdbool.h>

// A new name beside `path`, for the caller to create. What dead processes left in that folder is
// removed first. NULL if there is no memory.
char *temporary_name(const char *path);
// Frees the name, which may be NULL. The caller has removed or renamed the file.
void temporary_forget(char *name);

// Removes a file, or a folder with all that it holds.
void temporary_remove(const char *name);
// Removes all temporaries of `path`. Only for a caller that knows that no other writer lives.
void temporaries_remove_of(const char *path);

// For a process's main function: an exit or a fatal signal then removes its temporary files.
void temporaries_remove_at_exit(void);

#include "runtime/run/folder.h"

#include "runtime/formats/file.h"
#include "runtime/formats/inputs.h"
#include "runtime/formats/temporary.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// The checkpoint comes last: until it has moved, the folder still holds the run.
static const char *const RUN_FILES[] = {REPORT_FILE, HISTORY_FILE, WEIGHTS_FILE, RECORD_FILE,
                                        CHECKPOINT_FILE};
enum { RUN_FILE_COUNT = sizeof RUN_FILES / sizeof *RUN_FILES };

static const char *const LOG_FOLDERS[] = {LOGS_FOLDER "/train", LOGS_FOLDER "/validation"};
enum { LOG_FOLDER_COUNT = sizeof LOG_FOLDERS / sizeof *LOG_FOLDERS };

bool folder_holds(const char *folder, const char *name) {
  struct stat status;
  return lstat(path_in(folder, name).text, &status) == 0;
}

bool folder_find_events(const char *logs, Path *file) {
  DIR *listing = opendir(logs);
  const struct dirent *entry = NULL;
  while (listing && (entry = readdir(listing)))
    if (fnmatch(EVENTS_PREFIX "*" EVENTS_SUFFIX, entry->d_name, 0) == 0) break;
  bool found = entry != NULL;
  if (found) *file = path_in(logs, entry->d_name);
  if (listing) closedir(listing);
  return found;
}

bool folder_holds_events(const char *folder) {
  Path file;
  return folder_find_events(path_in(folder, LOG_FOLDERS[0]).text, &file);
}

bool folder_refuse_links(const char *folder, Error *error) {
  for (int i = 0; i < RUN_FILE_COUNT; i++)
    if (!file_refuse_link(path_in(folder, RUN_FILES[i]).text, error)) return false;
  return true;
}

static Path nearest_existing(const char *folder) {
  Path path = path_in(folder, "");
  while (access(path.text, F_OK) != 0 && errno == ENOENT) {
    path.text[strlen(path.text) - 1] = '\0';
    char *slash = strrchr(path.text, '/');
    if (!slash) return path_in(".", "");
    slash[1] = '\0';
  }
  return path;
}

bool folder_try_writing(const char *folder, Error *error) {
  Path trial = path_in(nearest_existing(folder).text, ".tfcc-XXXXXX");
  int file = mkstemp(trial.text);
  int failure = file < 0 ? errno : 0;
  if (file >= 0) {
    unlink(trial.text);
    if (write(file, "", 1) != 1) failure = errno;
    if (close(file) != 0 && !failure) failure = errno;
  }
  return !failure || FAIL(error, "cannot write in %s: %s" REMEDY "give another folder with --out",
                          folder, strerror(failure));
}

Path folder_previous(const char *folder, int number) {
  char name[32];
  snprintf(name, sizeof name, "previous-%d", number);
  return path_in(folder, name);
}

// People remove the older ones, so the numbers may have gaps.
int folder_last_set_aside(const char *folder) {
  DIR *entries = opendir(folder);
  long last = 0;
  for (const struct dirent *entry = NULL; entries && (entry = readdir(entries));) {
    const char *dash = strchr(entry->d_name, '-');
    long number = dash ? strtol(dash + 1, NULL, 10) : 0;
    if (number > last && number < INT_MAX &&
        strcmp(basename(folder_previous(folder, (int)number).text), entry->d_name) == 0)
      last = number;
  }
  if (entries) closedir(entries);
  return (int)last;
}

static bool move_into(const char *folder, const char *path, Error *error) {
  return (folder_create(folder, error) &&
          (rename(path, path_in(folder, basename(path)).text) == 0 || errno == ENOENT ||
           FAIL(error, "cannot move %s to %s: %m", path, folder)));
}

// logs/ is a common name, so it may also hold files of the user's own. Those stay.
static bool set_events_aside(const char *folder, const char *previous, Error *error) {
  for (int i = 0; i < LOG_FOLDER_COUNT; i++) {
    Path logs = path_in(folder, LOG_FOLDERS[i]), file;
    if (!folder_find_events(logs.text, &file)) continue;
    if (!move_into(path_in(previous, LOG_FOLDERS[i]).text, file.text, error)) return false;
    rmdir(logs.text);
    rmdir(path_parent(logs.text).text);
  }
  return true;
}

bool folder_set_aside(const char *folder, int *number, Error *error) {
  bool holds_any = folder_holds_events(folder);
  *number = 0;
  for (int i = 0; i < RUN_FILE_COUNT; i++) {
    const char *data = inputs_find(path_in(folder, RUN_FILES[i]).text);
    if (data)
      return FAIL(error,
                  "--restart would move %s, which the model reads" REMEDY "give another --out",
                  data);
    holds_any |= folder_holds(folder, RUN_FILES[i]);
  }
  if (!holds_any) return true;
  *number = folder_last_set_aside(folder) + 1;
  Path previous = folder_previous(folder, *number);
  if (!set_events_aside(folder, previous.text, error)) return false;
  for (int i = 0; i < RUN_FILE_COUNT; i++)
    if (!move_into(previous.text, path_in(folder, RUN_FILES[i]).text, error)) return false;
  return true;
}

void folder_remove_leftovers(const char *folder) {
  for (int i = 0; i < RUN_FILE_COUNT; i++)
    temporaries_remove_of(path_in(folder, RUN_FILES[i]).text);
}

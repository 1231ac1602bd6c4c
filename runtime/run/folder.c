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

// The checkpoint and the journal come last: until they have moved, the folder still holds the work.
static const char *const RUN_FILES[] = {REPORT_FILE, HISTORY_FILE,    WEIGHTS_FILE,
                                        RECORD_FILE, CHECKPOINT_FILE, NULL};
static const char *const STUDY_FILES[] = {
    REPORT_FILE,    TRIALS_FILE,        OUT_OF_FOLD_TABLE, OUT_OF_FOLD_ARRAYS, WEIGHTS_FILE,
    MEMBERS_FOLDER, CHECKPOINTS_FOLDER, RECORD_FILE,       JOURNAL_FILE,       NULL};

static const char *const LOG_FOLDERS[] = {LOGS_FOLDER "/train", LOGS_FOLDER "/validation"};
enum { LOG_FOLDER_COUNT = sizeof LOG_FOLDERS / sizeof *LOG_FOLDERS };

bool folder_holds(const char *folder, const char *name) {
  struct stat status;
  return lstat(path_in(folder, name).text, &status) == 0;
}

static const char *const *files_in(const char *folder) {
  return folder_holds(folder, JOURNAL_FILE) ? STUDY_FILES : RUN_FILES;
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
  for (const char *const *name = files_in(folder); *name; name++)
    if (!file_refuse_link(path_in(folder, *name).text, error)) return false;
  return true;
}

bool folder_is_free_for_study(const char *folder, Error *error) {
  if (folder_holds(folder, JOURNAL_FILE)) return folder_refuse_links(folder, error);
  for (const char *const *name = RUN_FILES; *name; name++)
    if (folder_holds(folder, *name))
      return FAIL(error, "%s holds the %s of a run, and no study" REMEDY START_ANEW, folder, *name);
  for (const char *const *name = STUDY_FILES; *name; name++)
    if (folder_holds(folder, *name))
      return FAIL(error, "%s holds %s, which a study would replace" REMEDY "give another --out",
                  folder, *name);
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
  for (const char *const *name = files_in(folder); *name; name++) {
    const char *data = inputs_find(path_in(folder, *name).text);
    if (data)
      return FAIL(error,
                  "--restart would move %s, which the model reads" REMEDY "give another --out",
                  data);
    holds_any |= folder_holds(folder, *name);
  }
  if (!holds_any) return true;
  *number = folder_last_set_aside(folder) + 1;
  Path previous = folder_previous(folder, *number);
  if (!set_events_aside(folder, previous.text, error)) return false;
  for (const char *const *name = files_in(folder); *name; name++)
    if (!move_into(previous.text, path_in(folder, *name).text, error)) return false;
  return true;
}

void folder_remove_leftovers(const char *folder) {
  for (const char *const *name = files_in(folder); *name; name++)
    temporaries_remove_of(path_in(folder, *name).text);
}

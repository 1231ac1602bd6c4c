// The files of a run's folder.
#pragma once

#include "runtime/formats/provenance.h"
#include "runtime/support/error.h"

#define CHECKPOINT_FILE "checkpoint.safetensors"
#define HISTORY_FILE "history.csv"
#define LOGS_FOLDER "logs"
#define REPORT_FILE "report.html"
#define EVENTS_PREFIX "events.out.tfevents."
#define EVENTS_SUFFIX ".tfcc"

// A study's folder has these, with a report, weights and a record.
#define JOURNAL_FILE "journal.bin"
#define TRIALS_FILE "trials.csv"
#define OUT_OF_FOLD_TABLE "out_of_fold.csv"
#define OUT_OF_FOLD_ARRAYS "out_of_fold.npz"
#define MEMBERS_FOLDER "members"
#define CHECKPOINTS_FOLDER "checkpoints"

#define START_ANEW "give another --out, or add --restart to move its files aside"

bool folder_holds(const char *folder, const char *name);
// The file for TensorBoard that a run has written in one folder below logs/.
bool folder_find_events(const char *logs, Path *file);
bool folder_holds_events(const char *folder);
// Fails if a run's file is a symbolic link, since saving would change another run or a backup.
bool folder_refuse_links(const char *folder, Error *error);

// Fails if the folder has no study, but a file that one would replace.
bool folder_is_free_for_study(const char *folder, Error *error);

// Whether files can be written in the folder, or where it would be made. Leaves nothing behind.
bool folder_try_writing(const char *folder, Error *error);
// Moves a run's files to previous-N/, and sets `number` to N, or to 0 if there were none.
bool folder_set_aside(const char *folder, int *number, Error *error);
Path folder_previous(const char *folder, int number);
int folder_last_set_aside(const char *folder); // the highest N, or 0
// Removes the half-written files of a writer that was killed.
void folder_remove_leftovers(const char *folder);

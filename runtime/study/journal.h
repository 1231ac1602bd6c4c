// A study's journal: its definition, and then the result of every leg. It is all that a study needs
// to go on, since whatever else is lost can be trained again to the same bits.
#pragma once

#include "runtime/formats/file.h"
#include "runtime/study/standings.h"
#include "runtime/support/json.h"

// Zeroed, it may be closed.
typedef struct {
  FILE *file;
  Path path;
  int figure_count;
  int64_t results; // that earlier jobs left
} Journal;

// Begins one. The folder must have none.
bool journal_create(const char *folder, const json_t *definition, Error *error);
// Gives the standings what earlier jobs found. Fails if the folder holds another study, or more
// trials. Only the one that `writes` may append.
bool journal_open(Journal *journal, const char *folder, const json_t *definition, bool writes,
                  Standings *standings, Error *error);
bool journal_append(Journal *journal, const LegResult *results, int count, bool durable,
                    Error *error);
void journal_close(Journal *journal);

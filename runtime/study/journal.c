#include "runtime/study/journal.h"

#include "runtime/run/definition.h"
#include "runtime/run/folder.h"
#include "runtime/study/records.h"

#include <inttypes.h>
#include <unistd.h>

// A result is its leg, outcome and epochs, and then its figures, as they lie in memory.
static const char FORMAT[16] = "tfcc study 1\n";
static const size_t RESULT_HEAD = offsetof(LegResult, figures);

bool journal_create(const char *folder, const json_t *definition, Error *error) {
  Replacement file;
  if (!replacement_begin(&file, path_in(folder, JOURNAL_FILE).text, error)) return false;
  AUTO_FREE char *text = json_print(definition, JSON_COMPACT);
  record_append(file.stream, (Bytes){(const unsigned char *)FORMAT, sizeof FORMAT}, bytes_of(text));
  return replacement_commit(&file, error);
}

static bool check_definition(const Journal *journal, const char *folder, const json_t *definition,
                             Error *error) {
  char format[sizeof FORMAT];
  AUTO(buffer_free) HostBuffer text = {0};
  if (!record_next(journal->file, format, sizeof format, &text) ||
      memcmp(format, FORMAT, sizeof format) != 0)
    return FAIL(error, "%s is damaged, or from a newer tfcc" REMEDY START_ANEW, journal->path.text);
  json_auto_t *saved = json_loadb((const char *)text.data, text.size, 0, NULL);
  AUTO_FREE char *difference = definition_difference(saved, definition);
  return !difference ||
         FAIL(error, "%s holds a different study (%s)" REMEDY START_ANEW, folder, difference);
}

bool journal_open(Journal *journal, const char *folder, const json_t *definition, bool writes,
                  Standings *standings, Error *error) {
  *journal = (Journal){.path = path_in(folder, JOURNAL_FILE),
                       .figure_count = standings->rules.figure_count};
  FILE *file = journal->file = fopen(journal->path.text, writes ? "r+e" : "re");
  if (!file) return FAIL(error, "cannot open %s: %m", journal->path.text);
  if (!check_definition(journal, folder, definition, error)) return false;
  AUTO(buffer_free) HostBuffer figures = {0};
  LegResult result = {0};
  int64_t trials = 0;
  off_t end = ftello(file);
  for (; record_next(file, &result, RESULT_HEAD, &figures); end = ftello(file)) {
    memcpy(result.figures, figures.data,
           (size_t)smaller((int64_t)figures.size, sizeof result.figures));
    standings_record(standings, &result);
    trials = larger(trials, (int64_t)result.leg.trial + 1);
    journal->results++;
  }
  if (ferror(file)) return FAIL(error, "cannot read %s: %m", journal->path.text);
  if (trials > standings->rules.trials)
    return FAIL(error,
                "the study in %s has reached trial %" PRId64
                ", so it cannot end after %" PRId64 REMEDY "give at least --trials %" PRId64
                ", another --out, or --restart",
                folder, trials, standings->rules.trials, trials);
  return !writes || (fseeko(file, end, SEEK_SET) == 0 && ftruncate(fileno(file), end) == 0) ||
         FAIL(error, "cannot write %s: %m", journal->path.text);
}

bool journal_append(Journal *journal, const LegResult *results, int count, bool durable,
                    Error *error) {
  for (const LegResult *result = results; result < results + count; result++)
    record_append(journal->file, (Bytes){(const unsigned char *)result, RESULT_HEAD},
                  (Bytes){(const unsigned char *)result->figures,
                          (size_t)journal->figure_count * sizeof(double)});
  return records_flush(journal->file, journal->path.text, durable, error);
}

void journal_close(Journal *journal) {
  if (journal->file) fclose(journal->file);
}

// One of the program's commands, run for a host: its command line, what it says and its results.
#pragma once

#include "runtime/commands/session.h"
#include "runtime/host/net.h"
#include "runtime/host/news.h"

struct TfccJob {
  TfccNet *net;
  Command command;
  char **words; // of the host's flags
  int word_count;
  LentSource sources[3];
  SessionHost host;
  Listener listener;
  News news;

  bool is_muted;          // until it has started, since an attempt may come to nothing
  bool has_started;       // so the flags, the data and the run's folder were all accepted
  char *folder;           // of the run or the study
  StartingPoint origin;   // of the run
  TfccHostArray *results; // with names and data of their own
  int64_t result_count;

  // For host.c
  pthread_t thread;
  pid_t process;
  bool is_stopping;
};

TfccJob *job_create(TfccNet *net, const char *command, const TfccHostFlag *flags, int64_t count,
                    Error *error); // NULL on failure
// It only reads the net, which must not change meanwhile.
ExitStatus job_run(TfccJob *job, Error *error);
void job_free(TfccJob *job);

// results.c: gives the job its `listener` and its `host`.
bool job_listen(TfccJob *job, Error *error);
void job_stop_listening(TfccJob *job);

// What a job has to tell, on its way from the job's threads to the host's.
#pragma once

#include "runtime/host/host.h"

#include <pthread.h>
#include <stdbool.h>

typedef struct NewsItem NewsItem;

typedef struct {
  pthread_mutex_t mutex;
  pthread_cond_t has_more;
  NewsItem *first, *last, *taken;
  TfccHostNews end; // TFCC_QUIET until there is one
  char message[2048];
} News;

void news_open(News *news);
void news_close(News *news);

void news_post(News *news, TfccHostNews kind, const char *text);
void news_end(News *news, TfccHostNews end,
              const char *message); // allocates nothing; the first counts
// The end comes after all else.
TfccHostNews news_take(News *news, double seconds, const char **text);

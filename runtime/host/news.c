#include "runtime/host/news.h"

#include "runtime/support/clock.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct NewsItem {
  NewsItem *next;
  TfccHostNews kind;
  char text[];
};

void news_open(News *news) {
  *news = (News){.mutex = PTHREAD_MUTEX_INITIALIZER};
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&news->has_more, &attributes);
  pthread_condattr_destroy(&attributes);
}

void news_close(News *news) {
  for (NewsItem *next = news->first, *item; (item = next); free(item)) next = item->next;
  free(news->taken);
  pthread_cond_destroy(&news->has_more);
}

// A bar that nobody has fetched yet stays, so that they do not pile up. It wakes nobody either,
// since the host's thread would take a core from the work.
void news_post(News *news, TfccHostNews kind, const char *text) {
  NewsItem *item = heap_zeroed(1, sizeof *item + strlen(text) + 1);
  item->kind = kind;
  memcpy(item->text, text, strlen(text) + 1);
  pthread_mutex_lock(&news->mutex);
  if (kind == TFCC_PROGRESS && news->first && news->last->kind == TFCC_PROGRESS) {
    free(item);
  } else {
    *(news->first ? &news->last->next : &news->first) = item;
    news->last = item;
  }
  if (kind != TFCC_PROGRESS) pthread_cond_signal(&news->has_more);
  pthread_mutex_unlock(&news->mutex);
}

void news_end(News *news, TfccHostNews end, const char *message) {
  pthread_mutex_lock(&news->mutex);
  if (!news->end) {
    news->end = end;
    snprintf(news->message, sizeof news->message, "%s", message);
  }
  pthread_cond_broadcast(&news->has_more);
  pthread_mutex_unlock(&news->mutex);
}

TfccHostNews news_take(News *news, double seconds, const char **text) {
  double end = seconds_now() + fmin(fmax(seconds, 0), 1e6);
  struct timespec deadline = {(time_t)end, (long)((end - floor(end)) * 1e9)};
  pthread_mutex_lock(&news->mutex);
  while (!news->first && !news->end &&
         !pthread_cond_timedwait(&news->has_more, &news->mutex, &deadline))
    continue;
  free(news->taken);
  const NewsItem *item = news->taken = news->first;
  if (item) news->first = item->next;
  TfccHostNews kind = item ? item->kind : news->end;
  *text = item ? item->text : kind ? news->message : "";
  pthread_mutex_unlock(&news->mutex);
  return kind;
}

#include "runtime/support/parallel.h"

#include "runtime/support/cores.h"
#include "runtime/support/guest.h"

#include <stdatomic.h>

enum { MOST_THREADS = 256 };

static atomic_int chosen_threads;
static size_t stack_bytes = 1 << 20;
static _Thread_local bool is_in_task;

void parallel_set_threads(int threads) {
  chosen_threads = threads;
}

void parallel_set_stack_bytes(size_t bytes) {
  stack_bytes = bytes;
}

int parallel_threads(void) {
  if (!chosen_threads) chosen_threads = cores_granted();
  return chosen_threads < MOST_THREADS ? chosen_threads : MOST_THREADS;
}

bool parallel_start_thread(pthread_t *thread, void *(*run)(void *), void *context) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  bool started = pthread_create(thread, &attributes, run, context) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

typedef struct {
  ParallelTask *task;
  void *context;
  atomic_llong next, end; // a failure lowers the end to its own index
  pthread_mutex_t mutex;
  Error *error;
} TaskQueue;

static void *drain(void *context) {
  TaskQueue *queue = context;
  Error error = {0};
  for (int64_t index = 0; (index = queue->next++) < queue->end;) {
    if (queue->task(queue->context, index, &error)) continue;
    pthread_mutex_lock(&queue->mutex);
    if (index < queue->end) {
      queue->end = index;
      *queue->error = error;
    }
    pthread_mutex_unlock(&queue->mutex);
  }
  return NULL;
}

static void *help(void *queue) {
  thread_use_plain_numbers();
  is_in_task = true;
  return drain(queue);
}

bool parallel_for(int64_t count, ParallelTask *task, void *context, Error *error) {
  TaskQueue queue = {task, context, 0, count, PTHREAD_MUTEX_INITIALIZER, error};
  pthread_t helpers[MOST_THREADS];
  int started = 0;
  bool was_in_task = is_in_task;
  while (!was_in_task && started + 1 < count && started + 1 < parallel_threads() &&
         parallel_start_thread(&helpers[started], help, &queue))
    started++;
  is_in_task |= started > 0;
  drain(&queue);
  is_in_task = was_in_task;
  for (int i = 0; i < started; i++) pthread_join(helpers[i], NULL);
  return queue.end == count;
}

typedef struct {
  ParallelSearch *search;
  void *context;
  int64_t count, grain;
  atomic_llong lowest;
} RangeSearch;

static bool search_range(void *context, int64_t index, Error *error) {
  (void)error;
  RangeSearch *all = context;
  int64_t first = index * all->grain;
  int64_t end = all->count - first < all->grain ? all->count : first + all->grain;
  long long found = all->search(all->context, first, end), lowest = all->lowest;
  if (found == end) return true;
  while (found < lowest && !atomic_compare_exchange_weak(&all->lowest, &lowest, found)) continue;
  return false;
}

int64_t parallel_search(int64_t count, int64_t grain, ParallelSearch *search, void *context) {
  RangeSearch all = {search, context, count, grain > 1 ? grain : 1, count};
  parallel_for((count + all.grain - 1) / all.grain, search_range, &all, IGNORED_ERROR);
  return all.lowest;
}

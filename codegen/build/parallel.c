#include "codegen/build/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MOST_THREADS = 8 }; // a login node is shared

typedef struct {
  void (*work)(void *context, int index);
  void *context;
  int count;
  atomic_int next;
} Queue;

static void *drain(void *context) {
  Queue *queue = context;
  for (int index; (index = atomic_fetch_add(&queue->next, 1)) < queue->count;)
    queue->work(queue->context, index);
  return NULL;
}

void run_in_parallel(int count, void (*work)(void *context, int index), void *context) {
  Queue queue = {work, context, count, 0};
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  pthread_t helpers[MOST_THREADS];
  int started = 0;
  while (started + 1 < count && started + 1 < cores && started + 1 < MOST_THREADS &&
         pthread_create(&helpers[started], NULL, drain, &queue) == 0)
    started++;
  drain(&queue);
  for (int i = 0; i < started; i++) pthread_join(helpers[i], NULL);
}

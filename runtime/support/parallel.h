// Work on data, spread over the job's cores. Neither a result nor an error depends on their number.
#pragma once

#include "runtime/support/error.h"

#include <pthread.h>
#include <stdint.h>

// For a command's start. With 0, and by default, it is as many as the job was granted.
void parallel_set_threads(int threads);
int parallel_threads(void);
void parallel_set_stack_bytes(size_t bytes); // of the threads that it starts

// Runs tasks 0 to count - 1, and fails with the error of the lowest that fails. Tasks after that
// one may be left out. Inside a task, it runs on the task's own thread.
typedef bool ParallelTask(void *context, int64_t index, Error *error);
bool parallel_for(int64_t count, ParallelTask *task, void *context, Error *error);

// Goes through items 0 to count - 1 in ranges of `grain`. A search returns the first item of its
// range at which it stopped, or `end`. The result is the lowest such item, or `count`.
typedef int64_t ParallelSearch(void *context, int64_t first, int64_t end);
int64_t parallel_search(int64_t count, int64_t grain, ParallelSearch *search, void *context);

// A thread with a small stack, since a job may limit its address space.
bool parallel_start_thread(pthread_t *thread, void *(*run)(void *), void *context);

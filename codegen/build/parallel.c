#include "codegen/build/parallel.h"

#include "runtime/support/cores.h"
#include "runtime/support/parallel.h"

#include <math.h>
#include <stdlib.h>

enum { FAIR_SHARE = 8, STACK_BYTES = 8 << 20 };

// A login node is shared, so beyond a fair share only its idle cores are taken.
static void choose_threads(void) {
  double load = 0, cores = cores_granted();
  if (!cores_scheduled()) getloadavg(&load, 1);
  parallel_set_threads((int)fmin(cores, fmax(FAIR_SHARE, cores - load)));
  parallel_set_stack_bytes(STACK_BYTES);
}

typedef struct {
  void (*work)(void *context, int index);
  void *context;
} CompilerWork;

static bool run_one(void *context, int64_t index, Error *error) {
  (void)error;
  const CompilerWork *all = context;
  all->work(all->context, (int)index);
  return true;
}

void run_in_parallel(int count, void (*work)(void *context, int index), void *context) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, choose_threads);
  parallel_for(count, run_one, &(CompilerWork){work, context}, IGNORED_ERROR);
}

#include "runtime/device/gpu/tuning.h"

#include "runtime/device/gpu/blas.h"
#include "runtime/device/gpu/graphs.h"
#include "runtime/device/gpu/memory.h"
#include "runtime/formats/digest.h"
#include "runtime/formats/file.h"
#include "runtime/support/cache_folder.h"
#include "runtime/support/clock.h"
#include "runtime/support/heap.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_ROUNDS = 6, MOST_CANDIDATES = 8, MOST_REPEATS = 8 };
static const double BUDGET_SECONDS = 1.5; // the rest of two is for a last launch, and for memory
static const double ENOUGH_FLOPS = 0x1p34;
static const double WORTHWHILE = 0.98; // of the first candidate's time; closer is noise

static int count_candidates(const TfccStep *step) {
  return !step->launch ? 0
                       : step->launch->variant_count + (step->kernel.matmul ? BLAS_CANDIDATES : 0);
}

static bool are_alike(const TfccStep *a, const TfccStep *b) {
  const TfccMatmul *x = a->kernel.matmul, *y = b->kernel.matmul;
  return count_candidates(a) == count_candidates(b) && !x == !y &&
         (!x || memcmp(x, y, offsetof(TfccMatmul, a)) == 0) &&
         (!x || (x->a.transposed == y->a.transposed && x->b.transposed == y->b.transposed)) &&
         (!a->launch->variant_count ||
          a->launch->variants->function == b->launch->variants->function);
}

static const TunedLaunch *find_tuned(const Gpu *gpu, const TfccStep *step) {
  for (int i = 0; i < gpu->tuned_count; i++)
    if (are_alike(gpu->tuned[i].step, step)) return &gpu->tuned[i];
  return NULL;
}

int gpu_candidate(const Gpu *gpu, const TfccStep *step) {
  int count = count_candidates(step);
  if (count < 2) return 0;
  if (gpu->forced_candidate >= 0) return gpu->forced_candidate % count;
  const TunedLaunch *tuned = find_tuned(gpu, step);
  return tuned ? tuned->candidate : 0;
}

static int by_falling_work(const void *left, const void *right) {
  const TunedLaunch *a = left, *b = right;
  return a->flops != b->flops ? (a->flops < b->flops) - (a->flops > b->flops)
                              : (a->step > b->step) - (a->step < b->step);
}

// A library's candidates differ in their bits. GPUs that share batches must keep equal variables,
// so there they all take its first.
static void list_launches(Gpu *gpu, const TfccPlan *plan, int64_t rows) {
  for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (count_candidates(step) < 2 || (step->kernel.matmul && gpu->share.count > 1) ||
        find_tuned(gpu, step))
      continue;
    double flops = kernel_flops(&step->kernel, rows);
    HEAP_PUSH(gpu->tuned, gpu->tuned_count, ((TunedLaunch){step, .flops = flops}));
  }
  if (gpu->tuned) qsort(gpu->tuned, (size_t)gpu->tuned_count, sizeof *gpu->tuned, by_falling_work);
}

// ---- The cache: a file with a digit for each launch ----

static char *cache_path(const Gpu *gpu, int entry, int64_t rows) {
  const TfccTarget *target = gpu->target;
  const int64_t facts[] = {gpu->facts.multiprocessors,
                           gpu->driver.version,
                           gpu->blas ? (int64_t)gpu->cublas.get_version() : 0,
                           target->precision,
                           entry,
                           rows,
                           gpu->tuned_count};
  uint64_t hash = digest(0, target->image->bytes, (size_t)target->image->size);
  hash = digest(digest(hash, gpu->facts.name, strlen(gpu->facts.name)), facts, sizeof facts);
  for (int i = 0; i < gpu->tuned_count; i++)
    hash = digest(hash, &gpu->tuned[i].flops, sizeof(double));
  AUTO_FREE char *folder = cache_folder();
  return folder ? heap_format("%stuning-%016" PRIx64 CACHE_SUFFIX, folder, hash) : NULL;
}

static bool recall_choices(Gpu *gpu, const char *path) {
  FILE *file = path ? fopen(path, "re") : NULL;
  bool is_whole = file != NULL;
  for (int i = 0; i < gpu->tuned_count; i++) {
    int candidate = is_whole ? fgetc(file) - '0' : 0;
    is_whole &= candidate >= 0 && candidate < count_candidates(gpu->tuned[i].step);
    gpu->tuned[i].candidate = is_whole ? candidate : 0;
  }
  if (file) fclose(file);
  return is_whole;
}

// Without a cache, the next start only takes as long again.
static void keep_choices(const Gpu *gpu, const char *path) {
  AUTO_FREE char *digits = heap_zeroed((size_t)gpu->tuned_count, 1);
  for (int i = 0; i < gpu->tuned_count; i++) digits[i] = (char)('0' + gpu->tuned[i].candidate);
  cache_folder_create();
  if (path) file_replace(path, digits, (size_t)gpu->tuned_count, IGNORED_ERROR);
}

// ---- Timing ----

// A short launch is repeated, so that the start of the graph does not count.
static bool launch_repeatedly(Gpu *gpu, const void *context) {
  const TunedLaunch *tuned = context;
  bool done = true;
  for (int i = 0; done && i < MOST_REPEATS && i * tuned->flops < ENOUGH_FLOPS; i++)
    done = gpu_launch(gpu, tuned->step, TFCC_ALL_STAGES);
  return done;
}

// Candidates are timed in graphs, as training runs them, so the host's work for a library's call
// does not count. A first launch outside loads the code. Sets how many were ready by `deadline`.
static bool record_candidates(Gpu *gpu, TunedLaunch *tuned, double deadline, CUgraphExec *graphs,
                              int *count) {
  for (; *count < count_candidates(tuned->step) && seconds_now() < deadline; ++*count) {
    tuned->candidate = *count;
    if (!gpu_time_launch(gpu, tuned->step, TFCC_ALL_STAGES, &(double){0}) ||
        !gpu_record(gpu, launch_repeatedly, tuned, &graphs[*count]))
      return false;
  }
  return true;
}

// The candidates take turns, so that a change of the clock meets all alike. Rounds stop at `share`,
// and no launch starts that would end past `deadline` if it took as long as the last.
static bool time_launch(Gpu *gpu, TunedLaunch *tuned, double share, double deadline) {
  CUgraphExec graphs[MOST_CANDIDATES] = {0};
  double times[MOST_CANDIDATES] = {0}, last = 0;
  int count = 0, best = 0;
  bool done = record_candidates(gpu, tuned, deadline, graphs, &count);
  for (int i = 0; done && i < count * MOST_ROUNDS; i++) {
    double start = seconds_now(), seconds = 0;
    if (start + last > deadline || (i % count == 0 && i >= 2 * count && start > share)) break;
    done = gpu_time_graph(gpu, graphs[i % count], &seconds);
    if (i < count || seconds < times[i % count]) times[i % count] = seconds;
    last = seconds_now() - start;
  }
  times[0] *= WORTHWHILE;
  for (int i = 0; i < count; i++) {
    if (times[i] > 0 && times[i] < times[best]) best = i;
    gpu->driver.destroy_instance(graphs[i]);
  }
  tuned->candidate = best;
  return done;
}

// On zeros, which are valid as numbers and as indices. The memory is then taken afresh.
static bool time_launches(Gpu *gpu, int entry, int64_t rows) {
  double deadline = seconds_now() + BUDGET_SECONDS;
  gpu->call.rows = (int32_t)rows;
  if (!CUDA(gpu, fill, gpu->header, 0, gpu->header_bytes, gpu->stream) ||
      !CUDA(gpu, fill, gpu->spaces[SPACE_WORK], 0, gpu->batch_bytes, gpu->stream))
    return false;
  for (int i = 0; i < gpu->tuned_count; i++) {
    double now = seconds_now();
    if (!time_launch(gpu, &gpu->tuned[i], now + (deadline - now) / (gpu->tuned_count - i),
                     deadline))
      return false;
  }
  gpu_release(gpu);
  return gpu_reserve(gpu, entry, rows);
}

bool gpu_tune(Gpu *gpu, int entry, int64_t rows) {
  const char *forced = gpu_debugs("variant=") ? strstr(getenv("TFCC_GPU_DEBUG"), "variant=") : NULL;
  gpu->forced_candidate =
      forced ? (int)(strtoul(strchr(forced, '=') + 1, NULL, 10) % INT32_MAX) : -1;
  if (forced || (!rows && gpu->program->column_count)) return true;
  list_launches(gpu, &gpu->target->plans[entry], rows);
  if (!gpu->tuned_count) return true;
  AUTO_FREE char *path = cache_path(gpu, entry, rows);
  if (recall_choices(gpu, path)) return true;
  if (!time_launches(gpu, entry, rows)) return false;
  keep_choices(gpu, path);
  return true;
}

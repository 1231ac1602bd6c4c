#include "runtime/device/gpu/separate.h"

#include "runtime/support/heap.h"

#include <stdlib.h>

typedef struct {
  int argument;
  CUdeviceptr start, end;
  CUdeviceptr copy; // 0 for one that lies in the copy of an earlier span
} Allocation;

static int by_start(const void *a, const void *b) {
  CUdeviceptr first = ((const Allocation *)a)->start, second = ((const Allocation *)b)->start;
  return (first > second) - (first < second);
}

// Arguments that overlap, as in an update in place, must do so in the copy too.
static bool copy_out(Gpu *gpu, Allocation *spans, int count) {
  for (Allocation *first = spans, *next = NULL; first < spans + count; first = next) {
    for (next = first + 1; next < spans + count && next->start < first->end; next++)
      if (next->end > first->end) first->end = next->end;
    size_t bytes = first->end - first->start;
    if (bytes && !(CUDA(gpu, allocate, &first->copy, bytes) &&
                   CUDA(gpu, copy, first->copy, first->start, bytes, gpu->stream)))
      return false;
    for (const Allocation *span = first; span < next; span++)
      gpu->addresses[span->argument] = first->copy + (span->start - first->start);
  }
  return true;
}

bool gpu_launch_separately(Gpu *gpu, const TfccStep *step,
                           bool (*launch)(Gpu *gpu, const TfccStep *step)) {
  int count = step->kernel.argument_count;
  Allocation *spans = heap_zeroed((size_t)count, sizeof *spans);
  for (int i = 0; i < count; i++) {
    int64_t bytes = size_for(step->kernel.extents[i].bytes, gpu->call.rows);
    spans[i] = (Allocation){i, gpu->addresses[i], gpu->addresses[i] + (CUdeviceptr)bytes, 0};
  }
  qsort(spans, (size_t)count, sizeof *spans, by_start);
  bool done = copy_out(gpu, spans, count) && launch(gpu, step);
  for (const Allocation *span = spans; done && span < spans + count; span++)
    done = !span->copy ||
           CUDA(gpu, copy, span->start, span->copy, span->end - span->start, gpu->stream);
  done = done && CUDA(gpu, finish_stream, gpu->stream);
  for (int i = 0; i < count; i++)
    if (spans[i].copy) gpu->driver.deallocate(spans[i].copy);
  free(spans);
  return done;
}

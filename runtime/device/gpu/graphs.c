#include "runtime/device/gpu/graphs.h"

#include <sched.h>

bool gpu_record(Gpu *gpu, GpuWork *work, const void *context, CUgraphExec *instance) {
  if (!CUDA(gpu, begin_capture, gpu->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) return false;
  gpu->is_recording = true;
  bool done = work(gpu, context);
  gpu->is_recording = false;
  CUgraph graph = NULL;
  CUresult ended = gpu->driver.end_capture(gpu->stream, &graph); // also after a failure
  done = done && driver_check(&gpu->driver, ended, "end_capture", gpu->error) &&
         CUDA(gpu, instantiate, instance, graph, 0);
  if (graph) gpu->driver.destroy_graph(graph);
  return done;
}

static bool run_window(Gpu *gpu, const void *shape) {
  return gpu_run_batches(gpu, *(const WindowShape *)shape, NULL);
}

static bool same_shape(WindowShape a, WindowShape b) {
  return a.entry == b.entry && a.batch_rows == b.batch_rows && a.steps == b.steps &&
         a.keeps_outputs == b.keeps_outputs;
}

// Making a graph allocates, and in one process that can wait for another GPU's kernels. If those
// were all-reduces from the same graph, they would be waiting for this GPU in turn.
static bool wait_for_peers(Gpu *gpu) {
  GpuPeers *peers = gpu->share.peers;
  if (!peers) return true;
  for (peers->graphs++; peers->graphs < gpu->graphs * gpu->share.count; sched_yield())
    if (peers->abandoned) return FAIL(gpu->error, "another GPU has failed");
  return true;
}

// When the list is full the oldest goes; the driver keeps it until it has finished running.
static bool find_graph(Gpu *gpu, WindowShape shape, CUgraphExec *instance) {
  for (int i = 0; i < RECORDING_COUNT; i++)
    if ((*instance = gpu->recordings[i].instance) && same_shape(gpu->recordings[i].shape, shape))
      return true;
  if (!gpu_record(gpu, run_window, &shape, instance)) return false;
  Recording *oldest = &gpu->recordings[gpu->graphs++ % RECORDING_COUNT];
  if (oldest->instance) gpu->driver.destroy_instance(oldest->instance);
  *oldest = (Recording){shape, *instance};
  return CUDA(gpu, upload_graph, *instance, gpu->stream) && wait_for_peers(gpu);
}

bool gpu_run_window(Gpu *gpu, WindowShape shape, bool has_rows, const Visitor *visitor) {
  if (!has_rows) return gpu_run_plan(gpu, shape.entry, visitor);
  // NCCL connects during its first sums, and some of its network plug-ins cannot in a capture.
  bool connects = gpu_all_reduces(gpu, shape.entry) && !gpu->waits[shape.entry];
  if (visitor || connects || gpu->separates) return gpu_run_batches(gpu, shape, visitor);
  CUgraphExec instance;
  return find_graph(gpu, shape, &instance) && CUDA(gpu, launch_graph, instance, gpu->stream);
}

void gpu_forget_graphs(Gpu *gpu) {
  for (int i = 0; i < RECORDING_COUNT; i++) {
    if (gpu->recordings[i].instance) gpu->driver.destroy_instance(gpu->recordings[i].instance);
    gpu->recordings[i].instance = NULL;
  }
}

// A launch's limits, and the memory that its parameters entitle it to.
#include "runtime/device/gpu/state.h"
#include "tests/stand_in/stand_in.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PARAMETER_BYTES = 4096, MOST_SETTINGS = 1024, LAUNCH_FAILED = 719 };

typedef struct {
  CUfunction function;
  Dimensions grid;
  size_t shared_bytes;
  bool is_early; // it may start before the launch ahead of it has ended
  uint64_t values[MOST_PARAMETER_BYTES / 8];
} Launch;

static Extent extent_of(const char *name, CUdeviceptr address, int64_t bytes, bool is_const) {
  const char *start = gpu_pointer(address);
  return (Extent){start, start + bytes, is_const, allocation_of(start, (size_t)bytes, name)};
}

// NVRTC reorders accesses through restricted pointers, and reads them through a cache that stores
// do not reach.
static void require_apart(const char *name, const Extent *last, const Extent *first) {
  for (const Extent *other = first; other < last; other++)
    REQUIRE((other->is_const && last->is_const) || other->end <= last->start ||
                last->end <= other->start,
            "%s: restricted parameters overlap", name);
}

// The kernels that move rows follow pointers in memory, so any allocation is theirs.
static int find_extents(CUfunction function, void *const *values, Extent *extents) {
  int count = 0;
  if (function->parameters[0].size != sizeof(GpuCall)) return 0;
  const GpuCall *call = values[0];
  for (int i = 1; i < function->parameter_count; i++) {
    const Parameter *parameter = &function->parameters[i];
    int64_t bytes = parameter->bytes * (parameter->for_each_row ? call->rows : 1);
    if (!bytes || !values[i]) continue;
    extents[count] =
        extent_of(function->name, *(CUdeviceptr *)values[i], bytes, parameter->is_const);
    if (parameter->is_restricted) require_apart(function->name, &extents[count], extents);
    count++;
  }
  extents[count++] = extent_of(function->name, call->first_row, sizeof(int32_t), true);
  extents[count] = extent_of(function->name, call->settings, sizeof(TfccSetting), true);
  const Allocation *home = extents[count].allocation;
  extents[count].end = extents[count].start + MOST_SETTINGS;
  if (extents[count].end > home->start + home->size) extents[count].end = home->start + home->size;
  return count + 1;
}

static bool run_launch(void *data) {
  Launch *launch = data;
  CUfunction function = handle_check(launch->function, "function");
  void *values[MOST_PARAMETER_BYTES / 8] = {0};
  Extent extents[MOST_PARAMETER_BYTES / 8 + 2];
  size_t place = 0;
  for (int i = 0; i < function->parameter_count; place += (function->parameters[i++].size + 7) / 8)
    values[i] = &launch->values[place];
  log_line("launch %s on %d", function->name, current_context()->ordinal);
  watch_launch(function->name, extents, place ? find_extents(function, values, extents) : 0,
               launch->shared_bytes, launch->is_early);
  hooks.grid = launch->grid;
  run_grid(function, values);
  watch_launch_end();
  pass_time(function->name);
  return true;
}

static bool has_failed(void) {
  int devices = 0;
  cuDeviceGetCount(&devices);
  CUcontext context = current_context();
  return context->ordinal == devices - 1 &&
         context->launches++ >= setting("STAND_IN_FAILURE", INT64_MAX);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
  LOCKED;
  const char *name = ((CUfunction)handle_check(function, "function"))->name;
  Dimensions grid = {config->gridDimX, config->gridDimY, config->gridDimZ};
  unsigned shared_bytes = config->sharedMemBytes;
  REQUIRE(grid.x && grid.x <= INT32_MAX && grid.y && grid.y <= 65535 && grid.z && grid.z <= 65535,
          "%s: no GPU has a grid of %u x %u x %u", name, grid.x, grid.y, grid.z);
  REQUIRE(config->blockDimX == TFCC_BLOCK_THREADS && config->blockDimY == 1 &&
              config->blockDimZ == 1 && !extra,
          "%s: the block does not match its launch bounds", name);
  REQUIRE(shared_bytes <= function->most_shared_bytes,
          "%s: %u bytes of shared memory need an opt-in", name, shared_bytes);
  REQUIRE(!config->numAttrs ||
              (config->numAttrs == 1 && function->architecture >= 90 &&
               config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION),
          "%s: only code for sm_90 or later waits for the launch ahead", name);
  if (has_failed()) return LAUNCH_FAILED;
  Launch launch = {.function = function,
                   .grid = grid,
                   .shared_bytes = shared_bytes,
                   .is_early = config->numAttrs};
  size_t used = 0;
  for (int i = 0; i < function->parameter_count; i++) {
    size_t size = function->parameters[i].size;
    REQUIRE(used + size <= MOST_PARAMETER_BYTES, "%s: too many bytes of parameters", name);
    memcpy((char *)launch.values + used, parameters[i], size);
    used += (size + 7) / 8 * 8;
  }
  enqueue(config->hStream, run_launch, &launch, offsetof(Launch, values) + used);
  return 0;
}

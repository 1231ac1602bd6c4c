// One GPU as a device: choosing it, opening it, and the calls that commands make.
#include "runtime/device/gpu/blas.h"
#include "runtime/device/gpu/memory.h"
#include "runtime/device/gpu/pass.h"
#include "runtime/device/gpu/tuning.h"
#include "runtime/support/tensor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool gpu_debugs(const char *mode) {
  const char *modes = getenv("TFCC_GPU_DEBUG");
  return modes && strstr(modes, mode);
}

bool gpu_enter(Gpu *gpu, Error *error) {
  gpu->error = error;
  if (!CUDA(gpu, push_context, gpu->context)) return false;
  watchdog_enter(gpu->share.watchdog);
  return true;
}

void gpu_leave(Gpu *gpu) {
  watchdog_leave(gpu->share.watchdog);
  CUcontext ours;
  gpu->driver.pop_context(&ours);
}

static CUdeviceptr variable_address(const Gpu *gpu, int index) {
  return gpu->spaces[SPACE_VARIABLES] + (CUdeviceptr)gpu->target->places[index].offset;
}

static size_t variable_bytes(const Gpu *gpu, int index) {
  return (size_t)tensor_bytes(&gpu->program->variables[index].tensor);
}

static bool write_variable(Device *device, int index, const void *values, Error *error) {
  Gpu *gpu = (Gpu *)device;
  if (!gpu_enter(gpu, error)) return false;
  bool done = gpu_write(gpu, variable_address(gpu, index), values, variable_bytes(gpu, index));
  gpu_leave(gpu);
  return done;
}

static bool read_variable(Device *device, int index, void *values, Error *error) {
  Gpu *gpu = (Gpu *)device;
  if (!gpu_enter(gpu, error)) return false;
  bool done = gpu_read(gpu, values, variable_address(gpu, index), variable_bytes(gpu, index));
  gpu_leave(gpu);
  return done;
}

bool gpu_run_visited(Gpu *gpu, const Pass *pass, const Visitor *visitor, Error *error) {
  if (!gpu_enter(gpu, error)) return false;
  bool done = gpu_prepare_pass(gpu, pass) && gpu_run_pass(gpu, pass, visitor);
  gpu_leave(gpu);
  return done;
}

static bool run(Device *device, const Pass *pass, Error *error) {
  return gpu_run_visited((Gpu *)device, pass, NULL, error);
}

// ---- Opening and closing ----

static void destroy_event(const Gpu *gpu, CUevent event) {
  if (event) gpu->driver.destroy_event(event);
}

static void destroy_handles(Gpu *gpu) {
  // Graphs hold on to the communicator, and a stream may be stuck in it if a partner has failed.
  gpu_forget_graphs(gpu);
  if (gpu->share.communicator) gpu->share.nccl.abandon(gpu->share.communicator);
  for (int i = 0; i < TFCC_BRANCHES; i++)
    if (gpu->branches[i]) gpu->driver.finish_stream(gpu->branches[i]);
  if (gpu->copy_stream) gpu->driver.finish_stream(gpu->copy_stream);
  if (gpu->reduce_stream) gpu->driver.finish_stream(gpu->reduce_stream);
  if (gpu->blas) gpu->cublas.destroy(gpu->blas);
  gpu_release(gpu);
  for (int i = 0; i < SLOT_COUNT; i++) {
    destroy_event(gpu, gpu->slots[i].filled);
    destroy_event(gpu, gpu->slots[i].done);
  }
  destroy_event(gpu, gpu->started);
  destroy_event(gpu, gpu->ended);
  destroy_event(gpu, gpu->reduce_ready);
  destroy_event(gpu, gpu->reduced);
  for (int i = 0; gpu->step_events && i < gpu->step_event_count; i++)
    destroy_event(gpu, gpu->step_events[i]);
  for (int i = 0; i < TFCC_BRANCHES; i++)
    if (gpu->branches[i]) gpu->driver.destroy_stream(gpu->branches[i]);
  if (gpu->copy_stream) gpu->driver.destroy_stream(gpu->copy_stream);
  if (gpu->reduce_stream) gpu->driver.destroy_stream(gpu->reduce_stream);
  if (gpu->module) gpu->driver.unload_module(gpu->module);
}

static void close_gpu(Device *device) {
  Gpu *gpu = (Gpu *)device;
  Error ignored;
  if (gpu->context && gpu_enter(gpu, &ignored)) {
    destroy_handles(gpu);
    gpu_leave(gpu);
  }
  if (gpu->context) gpu->driver.release_context(gpu->handle);
  if (gpu->share.ranks) watchdog_stop(gpu->share.watchdog); // a group stops its own
  for (int entry = 0; gpu->waits && entry < gpu->program->entry_count; entry++)
    free(gpu->waits[entry]);
  free(gpu->waits);
  free(gpu->functions);
  free(gpu->addresses);
  free(gpu->parameters);
  free(gpu->times);
  free(gpu->step_events);
  free(gpu->tuned);
  free(gpu);
}

static bool retain_context(Gpu *gpu) {
  if (!CUDA(gpu, get_device, &gpu->handle, gpu->ordinal)) return false;
  CUcontext context;
  CUresult result = gpu->driver.retain_context(&context, gpu->handle);
  if (!result) gpu->context = context;
  if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_DEVICE_UNAVAILABLE)
    return FAIL(gpu->error, "%s is %s" REMEDY "ask the scheduler for a GPU of the job's own",
                gpu->facts.name,
                result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "held by another process");
  return driver_check(&gpu->driver, result, "retain_context", gpu->error);
}

// More than 48 KiB must be asked for.
static bool allow_shared_memory(Gpu *gpu, const TfccPlan *plan) {
  for (const TfccStep *step = plan->steps; step < plan->steps + plan->step_count; step++)
    for (int i = 0; step->launch && i < step->launch->variant_count; i++) {
      const TfccVariant *variant = &step->launch->variants[i];
      int bytes = gpu_shared_bytes(gpu, variant);
      if (bytes > 48 << 10 && !CUDA(gpu, set_function, gpu->functions[variant->function],
                                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes))
        return false;
    }
  return true;
}

static bool load_code(Gpu *gpu) {
  const TfccTarget *target = gpu->target;
  int most = 0;
  for (int entry = 0; entry < gpu->program->entry_count; entry++) {
    const TfccPlan *plan = &target->plans[entry];
    if (plan->step_count >= gpu->step_event_count) gpu->step_event_count = plan->step_count + 1;
    for (int i = 0; i < plan->step_count; i++)
      if (plan->steps[i].kernel.argument_count > most) most = plan->steps[i].kernel.argument_count;
  }
  gpu->addresses = calloc((size_t)most + 1, sizeof *gpu->addresses);
  gpu->parameters = calloc((size_t)most + 1, sizeof *gpu->parameters);
  gpu->functions = calloc((size_t)target->function_count + 1, sizeof *gpu->functions);
  gpu->waits = calloc((size_t)gpu->program->entry_count + 1, sizeof *gpu->waits);
  gpu->step_events = calloc((size_t)gpu->step_event_count + 1, sizeof *gpu->step_events);
  if (!gpu->step_events || !gpu->waits || !gpu->addresses || !gpu->parameters || !gpu->functions)
    return FAIL(gpu->error, "out of memory");
  if (!CUDA(gpu, load_module, &gpu->module, target->image->bytes) ||
      !CUDA(gpu, get_function, &gpu->fetch_batch, gpu->module, "fetch_batch") ||
      !CUDA(gpu, get_function, &gpu->keep_outputs, gpu->module, "keep_outputs"))
    return false;
  for (int i = 0; i < target->function_count; i++)
    if (!CUDA(gpu, get_function, &gpu->functions[i], gpu->module, target->functions[i]))
      return false;
  for (int entry = 0; entry < gpu->program->entry_count; entry++)
    if (!allow_shared_memory(gpu, &target->plans[entry])) return false;
  return true;
}

static bool create_streams(Gpu *gpu) {
  for (int i = 0; i < SLOT_COUNT; i++)
    if (!CUDA(gpu, create_event, &gpu->slots[i].filled, CU_EVENT_DISABLE_TIMING) ||
        !CUDA(gpu, create_event, &gpu->slots[i].done, CU_EVENT_DISABLE_TIMING))
      return false;
  for (int i = 0; i < gpu->step_event_count; i++)
    if (!CUDA(gpu, create_event, &gpu->step_events[i], CU_EVENT_DISABLE_TIMING)) return false;
  for (int i = 0; i < TFCC_BRANCHES; i++)
    if (!CUDA(gpu, create_stream, &gpu->branches[i], CU_STREAM_NON_BLOCKING)) return false;
  gpu->stream = gpu->branches[0];
  return CUDA(gpu, create_event, &gpu->started, 0) && CUDA(gpu, create_event, &gpu->ended, 0) &&
         CUDA(gpu, create_event, &gpu->reduce_ready, CU_EVENT_DISABLE_TIMING) &&
         CUDA(gpu, create_event, &gpu->reduced, CU_EVENT_DISABLE_TIMING) &&
         CUDA(gpu, create_stream, &gpu->reduce_stream, CU_STREAM_NON_BLOCKING) &&
         CUDA(gpu, create_stream, &gpu->copy_stream, CU_STREAM_NON_BLOCKING);
}

static bool start(Gpu *gpu, const GpuOptions *options) {
  if (!driver_describe(&gpu->driver, gpu->ordinal, &gpu->facts, gpu->error)) return false;
  const TfccTarget *target = gpu->target = gpu_choose_target(
      gpu->program, &gpu->facts, gpu->driver.version, options->precision, gpu->error);
  if (!target || !retain_context(gpu) || !gpu_enter(gpu, gpu->error)) return false;
  snprintf(gpu->description, sizeof gpu->description, "%s, %s, %s%s", gpu->facts.name, target->name,
           precision_of(target->precision)->name,
           options->precision == PRECISION_TF32 && target->precision != PRECISION_TF32
               ? ", as tf32 needs sm_80"
               : "");
  int64_t rows = (options->batch_size + gpu->share.count - 1) / gpu->share.count;
  bool ready = load_code(gpu) && create_streams(gpu) && gpu_start_blas(gpu) &&
               gpu_reserve(gpu, options->entry, rows) && gpu_tune(gpu, options->entry, rows);
  gpu_leave(gpu);
  return ready;
}

Gpu *gpu_open_one(const TfccProgram *program, const GpuOptions *options, const Driver *driver,
                  int ordinal, int ranks, Error *error) {
  Gpu *gpu = malloc(sizeof *gpu);
  if (!gpu) {
    error_set(error, "out of memory");
    return NULL;
  }
  *gpu = (Gpu){.device = {.kind = "gpu",
                          .description = gpu->description,
                          .threads = 1,
                          .write_variable = write_variable,
                          .read_variable = read_variable,
                          .run = run,
                          .profile = gpu_profile,
                          .close = close_gpu},
               .program = program,
               .ordinal = ordinal,
               .separates = gpu_debugs("separate"),
               .share = {.count = ranks},
               .error = error,
               .driver = *driver};
  if (start(gpu, options)) return gpu;
  close_gpu(&gpu->device);
  return NULL;
}

// Without code there is no reason to start the driver, which can take seconds.
bool gpu_start_driver(const TfccProgram *program, Driver *driver, Error *error) {
  return gpu_has_code(program, error) && driver_open(driver, error);
}

Device *gpu_device_open(const TfccProgram *program, const GpuOptions *options, Error *error) {
  if (options->ranks && options->ranks->count > 1) return gpu_open_rank(program, options, error);
  Driver driver;
  if (!gpu_start_driver(program, &driver, error)) return NULL;
  if (options->count > 1 || (options->count == ALL_GPUS && driver.device_count > 1) ||
      (options->count && gpu_debugs("nccl")))
    return gpu_open_group(program, options, &driver, error);
  for (int ordinal = 0; ordinal < driver.device_count; ordinal++) {
    Error later; // the reason given is the first GPU's
    Gpu *gpu =
        gpu_open_one(program, options, &driver, (options->first + ordinal) % driver.device_count, 1,
                     ordinal ? &later : error);
    if (gpu) return &gpu->device;
  }
  return NULL;
}

#include "runtime/commands/hardware.h"

#include "runtime/device/gpu/gpu.h"
#include "runtime/engine/footprint.h"

static Device *open_cpu(Session *session) {
  int threads = session->invocation.threads ? session->invocation.threads : session->ranks.cores;
  return cpu_device_open(session->program, threads, &session->error);
}

static Device *open_gpu(const Session *session, int entry, Error *error) {
  const Invocation *invocation = &session->invocation;
  GpuOptions options = {.batch_size = invocation->training.batch_size,
                        .entry = entry,
                        .precision = invocation->precision,
                        .count = invocation->gpus,
                        .ranks = &session->ranks};
  return gpu_device_open(session->program, &options, error);
}

Device *hardware_open(Session *session, int entry) {
  DeviceChoice choice = session->invocation.gpus ? DEVICE_GPU : session->invocation.device;
  Error no_gpu = {0};
  Device *device = NULL;
  if (choice != DEVICE_CPU)
    device = open_gpu(session, entry, choice == DEVICE_GPU ? &session->error : &no_gpu);
  if (!device && choice != DEVICE_GPU) device = open_cpu(session);
  if (!device) {
    if (strstr(session->error.message, "memory"))
      blame_largest_state(session->program, &session->error);
    return NULL;
  }
  hardware_announce(session, device, &no_gpu);
  return device;
}

void hardware_announce(Session *session, const Device *device, Error *no_gpu) {
  char ranks[32] = "";
  if (session->ranks.count > 1) snprintf(ranks, sizeof ranks, " x %d ranks", session->ranks.count);
  bool on_gpu = strcmp(device->kind, "gpu") == 0,
       fell_back = session->invocation.device == DEVICE_AUTO && !on_gpu;
  error_drop_remedy(no_gpu); // it is for those who ask for a GPU
  console_note(&session->console, "on the %s (%s)%s%s%s", on_gpu ? "GPU" : "CPU",
               device->description, ranks, fell_back ? ": " : "", fell_back ? no_gpu->message : "");
}

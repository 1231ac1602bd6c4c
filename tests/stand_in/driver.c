// Devices, contexts and handles.
#include "tests/stand_in/stand_in.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST_STACK = 8 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MOST_DEVICES];
static int device_count;
static bool is_started;
static Handle *handles;
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

void fault(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("stand-in: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs("\n", stderr);
  va_end(arguments);
  _exit(FAULT_STATUS);
}

void log_line(const char *format, ...) {
  const char *path = getenv("STAND_IN_LOG");
  FILE *file = path ? fopen(path, "ae") : NULL;
  if (!file) return;
  va_list arguments;
  va_start(arguments, format);
  vfprintf(file, format, arguments);
  fputs("\n", file);
  va_end(arguments);
  fclose(file);
}

long long setting(const char *name, long long usual) {
  const char *text = getenv(name);
  return text ? strtoll(text, NULL, 10) : usual;
}

void *zeroed(size_t bytes) {
  void *memory = calloc(1, bytes + 1);
  REQUIRE(memory, "the host is out of memory");
  return memory;
}

int lock_all(void) {
  return pthread_mutex_lock(&lock);
}

void unlock_all(const int *unused) {
  (void)unused;
  pthread_mutex_unlock(&lock);
}

void let_others_run(void) {
  pthread_mutex_unlock(&lock);
  usleep(100);
  pthread_mutex_lock(&lock);
}

// ---- Devices ----

static void forget_start(void) {
  is_started = false;
}

CUresult cuInit(unsigned flags) {
  LOCKED;
  REQUIRE(!flags, "cuInit takes no flags");
  CUresult result = (CUresult)setting("STAND_IN_INIT", 0);
  if (result) return result;
  const char *list = getenv("STAND_IN_GPUS");
  char *rest = (char *)(list ? list : "90");
  for (device_count = 0; *rest && device_count < MOST_DEVICES; rest += *rest == ',') {
    CUcontext context = &contexts[device_count];
    context->ordinal = device_count++;
    context->architecture = (int)strtol(rest, &rest, 10);
    context->bytes = (size_t)setting("STAND_IN_MEMORY", 4LL << 30);
  }
  if (!is_started) pthread_atfork(NULL, NULL, forget_start);
  is_started = true;
  return device_count ? 0 : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
  *version = (int)setting("STAND_IN_DRIVER", 13000);
  return 0;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
  *text = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "an error of the stand-in";
  return 0;
}

static CUcontext context_of(CUdevice device) {
  REQUIRE(is_started, "a call before cuInit, or after a fork");
  REQUIRE(device >= 0 && device < device_count, "there is no device %d", device);
  return &contexts[device];
}

CUresult cuDeviceGetCount(int *count) {
  context_of(0);
  *count = device_count;
  return 0;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = context_of(ordinal)->ordinal;
  return 0;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, (size_t)size, "STAND-IN (not a GPU) #%d", context_of(device)->ordinal);
  return 0;
}

// The limits are those of CUDA's programming guide.
int most_shared_bytes(int architecture) {
  int kibibytes = architecture == 90 || architecture == 100 ? 227
                  : architecture == 80                      ? 163
                  : architecture > 80                       ? 99
                  : architecture == 75                      ? 64
                  : architecture >= 70                      ? 96
                                                            : 48;
  return kibibytes << 10;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  int architecture = context_of(device)->architecture;
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = architecture / 10; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = architecture % 10; break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 2; break;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    *value = most_shared_bytes(architecture);
    break;
  case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = 1000000; break;
  case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = 64; break;
  default: fault("device attribute %d is unknown", attribute);
  }
  return 0;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  *bytes = context_of(device)->bytes;
  return 0;
}

// ---- Contexts ----

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  LOCKED;
  *context = context_of(device);
  (*context)->retained++;
  return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  LOCKED;
  CUcontext context = context_of(device);
  REQUIRE(context->retained-- > 0, "a context was released once too often");
  for (const Handle *handle = handles; handle && !context->retained; handle = handle->next)
    REQUIRE(handle->context != context || !handle->kind, "a %s was never destroyed", handle->kind);
  return 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  REQUIRE(depth < DEEPEST_STACK, "contexts are pushed and never popped");
  stack[depth++] = context;
  return 0;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  *context = current_context();
  depth--;
  return 0;
}

CUcontext current_context(void) {
  REQUIRE(depth && stack[depth - 1]->retained, "this thread has no current context");
  return context_of(stack[depth - 1]->ordinal);
}

// ---- Handles ----

void *handle_create(const char *kind, size_t bytes) {
  Handle *handle = zeroed(bytes);
  *handle = (Handle){kind, current_context(), handles};
  return handles = handle;
}

void *handle_check(void *handle, const char *kind) {
  const Handle *head = handle;
  REQUIRE(head && head->kind && strcmp(head->kind, kind) == 0, "a %s is null or destroyed", kind);
  REQUIRE(head->context == current_context(), "a %s belongs to another context", kind);
  return handle;
}

void handle_destroy(void *handle, const char *kind) {
  ((Handle *)handle_check(handle, kind))->kind = NULL;
}

Handle *all_handles(void) {
  return handles;
}

#include "runtime/device/gpu/driver.h"

#include "runtime/support/library_search.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

// Sets the members of `*table` from `library`, and `missing` to a symbol that it lacks.
#define BIND(result, member, symbol, parameters)                                                   \
  bind_symbol(library, #symbol, (void **)&table->member, &missing);

static void bind_symbol(void *library, const char *symbol, void **member, const char **missing) {
  if (!(*member = dlsym(library, symbol))) *missing = symbol;
}

bool driver_check(const Driver *driver, CUresult result, const char *call, Error *error) {
  if (!result) return true;
  const char *text = NULL;
  if (driver->error_string(result, &text) || !text) text = "unknown";
  return FAIL(error, "the GPU failed in %s with CUDA error %d (%s)" REMEDY "--device cpu avoids it",
              call, result, text);
}

static bool explain_start(const Driver *driver, CUresult result, Error *error) {
  switch (result) {
  case CUDA_ERROR_NOT_INITIALIZED:
    return FAIL(error, "CUDA did not start, as happens in a process that was forked after its "
                       "parent used a GPU" REMEDY "fork first, or start the process afresh");
  case CUDA_ERROR_STUB_LIBRARY:
    return FAIL(error,
                "libcuda.so.1 is the toolkit's stub, not a driver" REMEDY
                "take its stubs folder out of LD_LIBRARY_PATH, and run on a node with a GPU");
  case CUDA_ERROR_NO_DEVICE:
    return FAIL(error, "the driver shows no GPU" REMEDY
                       "ask the scheduler for one (--gres=gpu:1), and check CUDA_VISIBLE_DEVICES");
  case CUDA_ERROR_SYSTEM_NOT_READY:
    return FAIL(error, "the node's GPUs are not ready" REMEDY
                       "ask its administrator to start the fabric manager");
  case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
  case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
    return FAIL(error,
                "libcuda.so.1 does not match the kernel's driver" REMEDY
                "take any cuda/compat folder out of LD_LIBRARY_PATH, or have the node restarted");
  default: return driver_check(driver, result, "cuInit", error);
  }
}

bool driver_open(Driver *driver, Error *error) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return FAIL(error, "no NVIDIA driver (libcuda.so.1) was found" REMEDY
                       "run on a node with a GPU, and in a container pass --nv or --gpus");
  const char *missing = NULL;
  Driver *table = driver;
  DRIVER_FUNCTIONS(BIND)
  if (missing)
    return FAIL(error,
                "the NVIDIA driver is too old, with no %s" REMEDY
                "it needs updating to release 525 or later",
                missing);
  CUresult result = driver->init(0);
  if (!result) result = driver->get_version(&driver->version);
  if (!result) result = driver->count_devices(&driver->device_count);
  if (!result && !driver->device_count) result = CUDA_ERROR_NO_DEVICE;
  return explain_start(driver, result, error);
}

static int cores_per_multiprocessor(int architecture) {
  if (architecture < 50) return 192;
  return architecture == 60 || architecture / 10 == 7 || architecture == 80 ? 64 : 128;
}

// 0 if the driver does not know it, as for the memory's clock in some virtual GPUs.
static int attribute(const Driver *driver, CUdevice device, CUdevice_attribute which) {
  int value = 0;
  return driver->get_attribute(&value, which, device) ? 0 : value;
}

bool driver_describe(const Driver *driver, int ordinal, GpuFacts *facts, Error *error) {
  CUdevice device;
  size_t bytes = 0;
  *facts = (GpuFacts){0};
  CUresult result = driver->get_device(&device, ordinal);
  if (!result) result = driver->get_name(facts->name, sizeof facts->name - 1, device);
  if (!result) result = driver->total_memory(&bytes, device);
  if (result) return driver_check(driver, result, "cuDeviceGet", error);
  facts->architecture =
      10 * attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
      attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  facts->multiprocessors = attribute(driver, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  facts->cores = facts->multiprocessors * cores_per_multiprocessor(facts->architecture);
  facts->shared_bytes =
      attribute(driver, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  facts->memory_bytes = (double)bytes;
  // Two transfers a cycle; the clock is in kHz and the width in bits.
  facts->bytes_per_second = 2e3 * attribute(driver, device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                            attribute(driver, device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) /
                            8;
  return true;
}

bool gpu_survey(GpuFacts **gpus, int *count, int *driver_version, Error *error) {
  Driver driver;
  if (!driver_open(&driver, error)) return false;
  GpuFacts *facts = calloc((size_t)driver.device_count, sizeof *facts);
  if (!facts) return FAIL(error, "out of memory");
  for (int i = 0; i < driver.device_count; i++)
    if (!driver_describe(&driver, i, &facts[i], error)) {
      free(facts);
      return false;
    }
  *gpus = facts;
  *count = driver.device_count;
  *driver_version = driver.version;
  return true;
}

static bool try_library(const char *path, void *library) {
  return (*(void **)library = dlopen(path, RTLD_NOW | RTLD_LOCAL)) != NULL;
}

// Where the variable says, or else where the loader looks and then where tfcc looks for NVRTC.
static void *open_library(const char *name, const char *variable) {
  void *library = NULL;
  const char *chosen = getenv(variable);
  if ((chosen && *chosen) || !try_library(name, (void *)&library))
    library_find(
        &(LibrarySearch){name, chosen, .accept = try_library, .context = (void *)&library});
  return library;
}

bool cublas_open(Cublas *cublas, int driver_version, int architecture, Error *error) {
  int newest = driver_version / 1000 < 13 ? driver_version / 1000 : 13;
  if (architecture < 75 && newest > 12) newest = 12;
  for (int release = newest; release >= 11; release--) {
    char name[32];
    snprintf(name, sizeof name, "libcublas.so.%d", release);
    void *library = open_library(name, "TFCC_CUBLAS");
    if (!library) continue;
    const char *missing = NULL;
    Cublas *table = cublas;
    CUBLAS_FUNCTIONS(BIND)
    if (!missing) return true;
  }
  return FAIL(error,
              "the program was compiled with --blas, but cuBLAS (libcublas.so.%d or older) was not "
              "found" REMEDY
              "load a CUDA %d module, name it in TFCC_CUBLAS, or compile without --blas",
              newest, newest);
}

bool nccl_open(Nccl *nccl, Error *error) {
  // Sums made inside an NVSwitch (NVLS) have changed their order from call to call.
  setenv("NCCL_NVLS_ENABLE", "0", 0);
  void *library = open_library("libnccl.so.2", "TFCC_NCCL");
  if (!library)
    return FAIL(error, "several GPUs need NCCL (libnccl.so.2), which was not found" REMEDY
                       "load its module, name it in TFCC_NCCL, or use one GPU");
  const char *missing = NULL;
  Nccl *table = nccl;
  NCCL_FUNCTIONS(BIND)
  return !missing ||
         FAIL(error, "NCCL is too old, with no %s" REMEDY "load release 2.9 or later", missing);
}

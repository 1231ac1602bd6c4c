#include "runtime/device/gpu/residents.h"

#include "runtime/device/gpu/memory.h"
#include "runtime/support/clock.h"

#include <sys/mman.h>
#include <unistd.h>

static const double UPLOAD_SECONDS = 0.25; // in one pass
// Linux takes advice for no more than the disk's read-ahead at a time, which is often 128 KB.
enum { PIECE_BYTES = 8 << 20, ADVICE_BYTES = 128 << 10 };

static const Resident *find(const Gpu *gpu, const void *column, size_t bytes) {
  for (int i = 0; i < gpu->resident_count; i++)
    if (gpu->residents[i].host == column && gpu->residents[i].bytes >= bytes)
      return &gpu->residents[i];
  return NULL;
}

CUdeviceptr gpu_find_column(const Gpu *gpu, const void *column, size_t bytes) {
  const Resident *resident = find(gpu, column, bytes);
  return resident && resident->uploaded >= bytes ? resident->copy : 0;
}

// An eighth of the memory is left for graphs, libraries and whoever shares the GPU.
bool gpu_keep_column(Gpu *gpu, const void *column, size_t bytes) {
  if (gpu->resident_count == RESIDENT_COUNT || find(gpu, column, bytes)) return true;
  size_t available, total;
  if (!CUDA(gpu, free_memory, &available, &total)) return false;
  CUdeviceptr copy = 0;
  CUresult result = bytes + total / 8 > available ? 0 : gpu->driver.allocate(&copy, bytes);
  gpu->residents[gpu->resident_count++] = (Resident){column, bytes, .copy = result ? 0 : copy};
  return result == CUDA_ERROR_OUT_OF_MEMORY ||
         driver_check(&gpu->driver, result, "allocate", gpu->error);
}

// A large file is mapped for random access, and would otherwise be read one page at a time.
static void read_ahead(const char *start, size_t bytes) {
  const char *end = start + bytes;
  start -= (uintptr_t)start % (uintptr_t)sysconf(_SC_PAGESIZE);
  for (; start < end; start += ADVICE_BYTES)
    (void)madvise((void *)start, end - start < ADVICE_BYTES ? (size_t)(end - start) : ADVICE_BYTES,
                  MADV_WILLNEED);
}

static bool upload_piece(Gpu *gpu, Resident *resident) {
  const char *from = (const char *)resident->host + resident->uploaded;
  size_t left = resident->bytes - resident->uploaded;
  size_t bytes = left < PIECE_BYTES ? left : PIECE_BYTES;
  read_ahead(from, bytes);
  if (!gpu_write(gpu, resident->copy + resident->uploaded, from, bytes)) return false;
  resident->uploaded += bytes;
  return true;
}

bool gpu_upload_columns(Gpu *gpu) {
  double deadline = seconds_now() + UPLOAD_SECONDS;
  gpu->device.is_uploading = true;
  for (Resident *resident = gpu->residents; resident < gpu->residents + gpu->resident_count;
       resident++)
    while (resident->copy && resident->uploaded < resident->bytes) {
      if (seconds_now() > deadline) return true;
      if (!upload_piece(gpu, resident)) return false;
    }
  gpu->device.is_uploading = false;
  return true;
}

void gpu_forget_columns(Gpu *gpu) {
  for (int i = 0; i < gpu->resident_count; i++)
    if (gpu->residents[i].copy) gpu->driver.deallocate(gpu->residents[i].copy);
  gpu->resident_count = 0;
}

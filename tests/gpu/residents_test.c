// Data that stays on the GPU.
#include "tests/backend/cases/notation.h"
#include "tests/gpu/checking.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(residents, ON_GPU);

enum { ROWS = 2048, ROW_FLOATS = 1024, BYTES = ROWS * ROW_FLOATS * 4 };

// As the data's readers map a large file, with none of it in memory yet.
static const void *map_cold_file(void) {
  write_bytes("rows", scratch_memory(BYTES), BYTES);
  int file = open("rows", O_RDONLY | O_CLOEXEC);
  cr_assert(file >= 0 && !fsync(file) && !posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
  void *rows = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, file, 0);
  cr_assert(rows != MAP_FAILED && !madvise(rows, BYTES, MADV_RANDOM));
  close(file);
  return rows;
}

static long major_faults(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_majflt;
}

Test(residents, a_mapped_file_is_read_ahead) {
  Sample *sample = sample_create(1);
  sample_begin(sample, "sum");
  sample_output(sample, sum_all(sample, input(sample, SHAPE(ROW_FLOATS))), EXACTLY);
  Error error;
  Device *device =
      gpu_device_open(gpu_program(sample, "sum", (TargetOptions){0}), &(GpuOptions){0}, &error);
  cr_assert_not_null(device, "%s", error.message);
  const void *column = map_cold_file();
  TfccSetting settings[SETTING_FIRST_OPTION + 1] = {0};
  Pass pass = {.entry = SAMPLE_PREDICT,
               .rows = &(Rows){ROWS, .columns = &column},
               .rows_last = true,
               .end = 1,
               .batch_size = 1,
               .settings = settings};
  setenv("STAND_IN_LOG", "log", 1);
  long before = major_faults();
  cr_assert(device->run(device, &pass, &error), "%s", error.message);
  cr_assert_lt(major_faults() - before, ROWS / 4, "each page was a read of its own");
  assert_contains(read_whole("log", NULL), formatted("upload %d pageable", BYTES));
  device->close(device);
  sample_destroy(sample);
}

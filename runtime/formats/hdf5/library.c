#include "runtime/formats/hdf5/library.h"

#include "runtime/formats/hdf5/file.h"
#include "runtime/support/guest.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

Hdf5Library h5;

// ---- Crashes ----

static struct sigaction actions_before[NSIG];
static _Thread_local const char *volatile blamed, *volatile leftover;

static void say(const char *text) {
  ssize_t ignored = write(STDERR_FILENO, text, strlen(text));
  (void)ignored;
}

// A crash outside libhdf5 goes to whoever would have had it.
static void report_crash(int number, siginfo_t *facts, void *context) {
  const struct sigaction *before = &actions_before[number];
  if (!blamed && before->sa_flags & SA_SIGINFO) {
    before->sa_sigaction(number, facts, context);
  } else if (!blamed) {
    sigaction(number, before, NULL);
    raise(number);
  } else {
    if (leftover) unlink(leftover);
    const char *const words[] = {program_invocation_short_name, ": error: ", blamed,
                                 " is so damaged that libhdf5 crashed\n"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) say(words[i]);
    _exit(1);
  }
}

static void catch_crashes(void) {
  static const int FATAL[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
  static char spare_stack[1 << 16]; // a cycle in the file overflows the usual one
  stack_t stack;
  if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  struct sigaction action = {.sa_sigaction = report_crash, .sa_flags = SA_ONSTACK | SA_SIGINFO};
  for (size_t i = 0; i < sizeof FATAL / sizeof *FATAL; i++)
    sigaction(FATAL[i], &action, &actions_before[FATAL[i]]);
}

void h5_blame(const char *name) {
  blamed = name;
  if (name) h5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL); // which holds for one thread
}

void hdf5_remove_on_crash(const char *path) {
  leftover = path;
}

// ---- Starting ----

static herr_t refuse_link(const char *from, const char *group, const char *to, const char *object,
                          unsigned *mode, hid_t access, void *context) {
  (void)from, (void)group, (void)to, (void)object, (void)access, (void)context;
  *mode = READ_ONLY;
  return -1;
}

bool h5_start(Error *error) {
  if (h5.links_within) return true;
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0); // parallel file systems often have no locks
  if (!file_library_open(LIB_HDF5, (const char *[]){HDF5_SYMBOLS(SYMBOL_NAME) NULL}, &h5, error))
    return false;
  h5.H5open();
  if (!process_is_guest()) catch_crashes();
  h5.links_within = h5.H5Pcreate(*h5.H5P_CLS_LINK_ACCESS_ID_g);
  return h5.H5Pset_elink_cb(h5.links_within, refuse_link, NULL) >= 0 ||
         FAIL(error, "libhdf5 does not start");
}

// ---- Values ----

hid_t h5_native_type(NumberType type) {
  const hid_t *const types[] = {
      [NUMBER_U8] = h5.H5T_NATIVE_UINT8_g,   [NUMBER_I8] = h5.H5T_NATIVE_INT8_g,
      [NUMBER_U16] = h5.H5T_NATIVE_UINT16_g, [NUMBER_I16] = h5.H5T_NATIVE_INT16_g,
      [NUMBER_U32] = h5.H5T_NATIVE_UINT32_g, [NUMBER_I32] = h5.H5T_NATIVE_INT32_g,
      [NUMBER_U64] = h5.H5T_NATIVE_UINT64_g, [NUMBER_I64] = h5.H5T_NATIVE_INT64_g,
      [NUMBER_F32] = h5.H5T_NATIVE_FLOAT_g,  [NUMBER_F64] = h5.H5T_NATIVE_DOUBLE_g};
  return *types[type];
}

bool h5_read_slab(hid_t dataset, int64_t first, int64_t rows, NumberType type, void *values) {
  hsize_t start[H5S_MAX_RANK] = {(hsize_t)first}, count[H5S_MAX_RANK];
  hid_t space = h5.H5Dget_space(dataset);
  int rank = h5.H5Sget_simple_extent_dims(space, count, NULL);
  count[0] = (hsize_t)rows;
  hid_t memory = h5.H5Screate_simple(rank, count, NULL);
  bool done =
      (!rank || h5.H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL) >= 0) &&
      h5.H5Dread(dataset, h5_native_type(type), memory, space, H5P_DEFAULT, values) >= 0;
  h5_release(memory);
  h5_release(space);
  return done;
}

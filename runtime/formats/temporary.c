#include "runtime/formats/temporary.h"

#include "runtime/formats/digest.h"
#include "runtime/formats/file.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <ftw.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

// A name is STEM.tfcc-HOST-PROCESS-TIME.tmp, with eight hexadecimal digits for each number.
#define MARK ".tfcc-"
#define ENDING_PATTERN                                                                             \
  MARK "????????"                                                                                  \
       "-????????"                                                                                 \
       "-????????.tmp"
enum { ENDING_LENGTH = sizeof ENDING_PATTERN - 1, LONGEST_STEM = NAME_MAX - ENDING_LENGTH };

// Another host's processes cannot be seen, so there a file counts as abandoned when nothing has
// been written to it for this long. The shorter time is for the very file that is being written
// again.
enum { SAME_FILE_SECONDS = 600, OTHER_FILE_SECONDS = 7 * 24 * 3600 };

// For a signal handler. Any further ones are left to the next process.
enum { MOST_PENDING = 64 };
static _Atomic(char *) pending[MOST_PENDING];

// Containers on one host number their processes apart.
static uint32_t this_host(void) {
  struct utsname system = {0};
  struct stat numbering = {0};
  uname(&system);
  (void)stat("/proc/self/ns/pid", &numbering);
  return (uint32_t)digest(numbering.st_ino, system.nodename, strlen(system.nodename));
}

static bool is_abandoned(const char *ending, const struct stat *status, bool is_same_stem) {
  char *rest = NULL;
  unsigned long host = strtoul(ending + strlen(MARK), &rest, 16);
  pid_t process = (pid_t)strtol(rest + 1, NULL, 16);
  if (host == this_host() && kill(process, 0) != 0 && errno == ESRCH) return true;
  return time(NULL) - status->st_mtime > (is_same_stem ? SAME_FILE_SECONDS : OTHER_FILE_SECONDS);
}

static void sweep(const char *path, bool is_only_writer) {
  Path folder = path_parent(path);
  const char *stem = basename(path);
  size_t stem_length = strnlen(stem, LONGEST_STEM);
  DIR *listing = opendir(folder.text);
  for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));) {
    if (fnmatch("*" ENDING_PATTERN, entry->d_name, 0) != 0) continue;
    size_t length = strlen(entry->d_name) - ENDING_LENGTH;
    bool is_same_stem = length == stem_length && memcmp(entry->d_name, stem, length) == 0;
    Path found = path_in(folder.text, entry->d_name);
    struct stat status;
    if (lstat(found.text, &status) != 0) continue;
    if ((is_only_writer && is_same_stem) ||
        (status.st_uid == geteuid() && is_abandoned(entry->d_name + length, &status, is_same_stem)))
      temporary_remove(found.text);
  }
  if (listing) closedir(listing);
}

char *temporary_name(const char *path) {
  static atomic_uint made; // threads may read the same time
  sweep(path, false);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  const char *stem = basename(path);
  char *name = NULL;
  if (asprintf(&name, "%.*s%.*s" MARK "%08x-%08x-%06x%02x.tmp", (int)(stem - path), path,
               LONGEST_STEM, stem, this_host(), (unsigned)getpid(),
               (unsigned)now.tv_nsec & 0xffffff, made++ & 0xff) < 0)
    return NULL;
  for (int i = 0; i < MOST_PENDING; i++)
    if (atomic_compare_exchange_strong(&pending[i], &(char *){NULL}, name)) break;
  return name;
}

void temporary_forget(char *name) {
  for (int i = 0; name && i < MOST_PENDING; i++)
    if (atomic_compare_exchange_strong(&pending[i], &(char *){name}, NULL)) break;
  free(name);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  remove(path);
  return 0;
}

void temporary_remove(const char *name) {
  nftw(name, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void temporaries_remove_of(const char *path) {
  sweep(path, true);
}

static void remove_pending(void) {
  for (int i = 0; i < MOST_PENDING; i++) {
    const char *name = pending[i];
    if (name) unlink(name);
  }
}

static void end_by_signal(int number) {
  remove_pending();
  raise(number);
}

void temporaries_remove_at_exit(void) {
  static const int FATAL[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,
                              SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU};
  struct sigaction action = {.sa_handler = end_by_signal, .sa_flags = (int)SA_RESETHAND}, before;
  for (size_t i = 0; i < sizeof FATAL / sizeof *FATAL; i++)
    if (sigaction(FATAL[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
      sigaction(FATAL[i], &action, NULL);
  atexit(remove_pending);
}

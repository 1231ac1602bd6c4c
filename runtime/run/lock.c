#include "runtime/run/lock.h"

#include "runtime/formats/temporary.h"
#include "runtime/support/clock.h"
#include "runtime/support/heap.h"
#include "runtime/support/json.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const double BEAT_SECONDS = 2;
static const double DEAD_SECONDS = 75; // past the minute for which NFS may cache a file's times
static const double POLL_SECONDS = 0.25;
enum { MOST_BYTES = 4096 }; // of a lock file

struct Lock {
  char *folder, *path;
  char *draft; // this writer's description, which a link turns into the lock in one step
  json_t *self;
  LockPatience *keep_waiting;
  void *context;
  pthread_t heart;
  sem_t released;
};

// A lock file as it was at one moment. `writer` is NULL if it cannot be understood.
typedef struct {
  bool exists;
  json_t *writer;
  double touched;
} Sighting;

static void read_line(const char *path, char *line, int size) {
  FILE *file = fopen(path, "re");
  if (!file || !fgets(line, size, file)) line[0] = '\0';
  line[strcspn(line, "\n")] = '\0';
  if (file) fclose(file);
}

// When the process began, in ticks since boot, which tells it from a later one with its number.
// 0 if that is hidden, and -1 if the process is gone.
static int64_t process_birth(int64_t pid) {
  if (pid <= 0 || pid > INT_MAX || (kill((pid_t)pid, 0) != 0 && errno == ESRCH)) return -1;
  char path[64];
  char line[1024];
  snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
  read_line(path, line, sizeof line);
  const char *field = strrchr(line, ')'); // the end of the second
  if (!field || !field[1]) return 0;
  if (field[2] == 'Z' || field[2] == 'X') return -1;
  for (int number = 2; field && number < 22; number++) field = strchr(field + 1, ' ');
  return field ? strtoll(field, NULL, 10) : 0;
}

static json_int_t inode_of(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 ? (json_int_t)status.st_ino : 0;
}

static json_t *describe_self(const char *folder) {
  char host[HOST_NAME_MAX + 1] = "";
  char boot[64];
  gethostname(host, sizeof host - 1);
  read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
  return json_pack("{so si sI so sI sI}", "host", json_text(host), "pid", getpid(), "birth",
                   (json_int_t)process_birth(getpid()), "boot", json_text(boot), "pid_namespace",
                   inode_of("/proc/self/ns/pid"), "folder", inode_of(folder));
}

static bool shares(const Lock *lock, const json_t *writer, const char *key) {
  return json_equal(json_object_get(lock->self, key), json_object_get(writer, key));
}

// Opening the file, unlike stat, makes NFS ask the server.
static Sighting look_at(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  struct stat status;
  if (file < 0 && lstat(path, &status) != 0) return (Sighting){0};
  if (file < 0) return (Sighting){true, NULL, seconds_of(status.st_mtim)};
  char text[MOST_BYTES];
  ssize_t size = read(file, text, sizeof text);
  Sighting sighting = {true, size > 0 ? json_loadb(text, (size_t)size, 0, NULL) : NULL, 0};
  if (fstat(file, &status) == 0) sighting.touched = seconds_of(status.st_mtim);
  close(file);
  return sighting;
}

static void sighting_free(Sighting *sighting) {
  json_decref(sighting->writer);
}

static bool same_writer(const Sighting *a, const Sighting *b) {
  return a->exists == b->exists && (a->writer == b->writer || json_equal(a->writer, b->writer));
}

typedef enum { WRITER_DEAD, WRITER_ALIVE, WRITER_CHANGED, WRITER_UNKNOWN } Verdict;

// Ages are by the file system's clock or by this host's stopwatch, so hosts' clocks may differ.
static Verdict watch_heartbeat(const Lock *lock, const char *path, const Sighting *first) {
  struct stat now;
  bool timed = utimensat(AT_FDCWD, lock->draft, NULL, 0) == 0 && stat(lock->draft, &now) == 0;
  double silent_since =
      seconds_now() - (timed ? fmax(seconds_of(now.st_mtim) - first->touched, 0) : 0);
  while (seconds_now() - silent_since < DEAD_SECONDS) {
    bool is_late = seconds_now() - silent_since > 2 * BEAT_SECONDS;
    if (is_late && !lock->keep_waiting(lock->context, json_text_at(first->writer, "host")))
      return WRITER_UNKNOWN;
    usleep((useconds_t)(POLL_SECONDS * 1e6));
    AUTO(sighting_free) Sighting latest = look_at(path);
    if (!same_writer(first, &latest)) return WRITER_CHANGED;
    if (latest.touched != first->touched) return WRITER_ALIVE;
  }
  return WRITER_DEAD;
}

static Verdict judge(const Lock *lock, const char *path, const Sighting *sighting) {
  const json_t *writer = sighting->writer;
  if (!sighting->exists) return WRITER_CHANGED;
  bool is_visible = shares(lock, writer, "host") && shares(lock, writer, "boot") &&
                    shares(lock, writer, "pid_namespace");
  if (!is_visible) return watch_heartbeat(lock, path, sighting);
  if (!shares(lock, writer, "folder")) return WRITER_DEAD; // this is a copy of its folder
  int64_t birth = process_birth(json_integer_at(writer, "pid"));
  if (birth == 0) return watch_heartbeat(lock, path, sighting);
  return birth == json_integer_at(writer, "birth") ? WRITER_ALIVE : WRITER_DEAD;
}

// Gives 0 or an errno.
static int write_self(const Lock *lock, const char *path, int flags) {
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
  if (file < 0) return errno;
  char text[MOST_BYTES];
  size_t size = json_dumpb(lock->self, text, sizeof text, JSON_COMPACT);
  errno = ENOSPC; // which a short write means
  int failure = size <= sizeof text && write(file, text, size) == (ssize_t)size ? 0 : errno;
  if (close(file) != 0 && !failure) failure = errno;
  if (failure) unlink(path);
  return failure;
}

static bool is_ours(const Lock *lock, const char *path) {
  AUTO(sighting_free) Sighting sighting = look_at(path);
  return json_equal(sighting.writer, lock->self);
}

// NFS may report a failure for a link that it made, and some file systems have no links.
static int create_exclusively(const Lock *lock, const char *path) {
  int failure = write_self(lock, lock->draft, O_TRUNC);
  if (failure || link(lock->draft, path) == 0) return failure;
  if (errno == EEXIST) return is_ours(lock, path) ? 0 : EEXIST;
  return write_self(lock, path, O_EXCL);
}

static bool claim(const Lock *lock, const char *path, Error *error);

// Several processes may find one writer dead. A second lock guards the removal of its file, so
// that nobody removes the file of the writer that follows.
static bool break_stale_lock(const Lock *lock, const char *path, const Sighting *dead,
                             Error *error) {
  AUTO_FREE char *guard = heap_format("%s.next", path);
  if (!claim(lock, guard, error)) return false;
  AUTO(sighting_free) Sighting latest = look_at(path);
  bool ok = !same_writer(dead, &latest) || unlink(path) == 0 || errno == ENOENT ||
            FAIL(error, "cannot remove %s: %m", path);
  unlink(guard);
  return ok;
}

static bool claim(const Lock *lock, const char *path, Error *error) {
  for (;;) {
    int failure = create_exclusively(lock, path);
    if (!failure) return true;
    if (failure != EEXIST)
      return FAIL(error, "cannot write in %s: %s", lock->folder, strerror(failure));
    AUTO(sighting_free) Sighting other = look_at(path);
    Verdict verdict = judge(lock, path, &other);
    if (verdict == WRITER_ALIVE || verdict == WRITER_UNKNOWN)
      return FAIL(error,
                  "%s is in use by process %d on %s" REMEDY "let that end, or give another --out",
                  lock->folder, (int)json_integer_at(other.writer, "pid"),
                  json_text_at(other.writer, "host"));
    if (verdict == WRITER_DEAD && !break_stale_lock(lock, path, &other, error)) return false;
  }
}

static void *beat(void *argument) {
  Lock *lock = argument;
  for (;;) {
    struct timespec next = timespec_of(seconds_on(CLOCK_REALTIME) + BEAT_SECONDS);
    if (sem_timedwait(&lock->released, &next) == 0) return NULL;
    if (is_ours(lock, lock->path)) utimensat(AT_FDCWD, lock->path, NULL, 0);
  }
}

static void lock_free(Lock *lock) {
  if (is_ours(lock, lock->path)) unlink(lock->path);
  sem_destroy(&lock->released);
  json_decref(lock->self);
  free(lock->path);
  free(lock->folder);
  free(lock);
}

Lock *lock_acquire(const char *folder, LockPatience *keep_waiting, void *context, Error *error) {
  Lock *lock = heap_zeroed(1, sizeof *lock);
  *lock = (Lock){.folder = heap_format("%s", folder),
                 .path = heap_format("%s/" LOCK_FILE, folder),
                 .self = describe_self(folder),
                 .keep_waiting = keep_waiting,
                 .context = context};
  lock->draft = temporary_name(lock->path);
  sem_init(&lock->released, 0, 0);
  bool ok = lock->draft ? claim(lock, lock->path, error) : FAIL(error, "out of memory");
  if (lock->draft) unlink(lock->draft);
  temporary_forget(lock->draft);
  int failure = ok ? pthread_create(&lock->heart, NULL, beat, lock) : 0;
  if (failure) ok = FAIL(error, "cannot start a thread: %s", strerror(failure));
  if (ok) return lock;
  lock_free(lock);
  return NULL;
}

bool lock_check(const Lock *lock, Error *error) {
  AUTO(sighting_free) Sighting sighting = look_at(lock->path);
  return !sighting.writer || json_equal(sighting.writer, lock->self) ||
         FAIL(error, "process %d on %s has taken over %s, so this one saves nothing more",
              (int)json_integer_at(sighting.writer, "pid"), json_text_at(sighting.writer, "host"),
              lock->folder);
}

void lock_release(Lock *lock) {
  if (!lock) return;
  sem_post(&lock->released);
  pthread_join(lock->heart, NULL);
  lock_free(lock);
}

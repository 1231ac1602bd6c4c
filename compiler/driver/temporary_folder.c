#include "compiler/driver/temporary_folder.h"

#include "compiler/driver/tools.h"
#include "runtime/formats/file.h"
#include "runtime/formats/temporary.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_FILE "tool.log"
enum { LOG_SHOWN = 1500 };

static const char *inside(const TemporaryFolder *folder, const char *name) {
  return arena_format(folder->arena, "%s/%s", folder->path, name);
}

static char *make_folder(Arena *arena, const char *parent) {
  char *folder = temporary_name(path_in(absolute_path(arena, parent), "link").text);
  if (folder && mkdir(folder, 0700) == 0) return folder;
  temporary_forget(folder);
  return NULL;
}

bool temporary_folder_open(TemporaryFolder *folder, Arena *arena, Error *error) {
  *folder = (TemporaryFolder){.arena = arena};
  sigset_t stops;
  sigfillset(&stops);
  sigdelset(&stops, SIGTSTP);
  pthread_sigmask(SIG_BLOCK, &stops, &folder->signals_before);

  // $TMPDIR often names the scratch folder of a job that has ended.
  const char *parents[] = {getenv("TMPDIR"), "/tmp", "."};
  for (int i = 0; i < COUNT_OF(parents); i++)
    if (parents[i] && *parents[i] && (folder->path = make_folder(arena, parents[i]))) return true;
  error_set(error, "cannot make a temporary folder: %m" REMEDY "set TMPDIR");
  pthread_sigmask(SIG_SETMASK, &folder->signals_before, NULL);
  return false;
}

void temporary_folder_close(TemporaryFolder *folder) {
  temporary_remove(folder->path);
  temporary_forget(folder->path);
  pthread_sigmask(SIG_SETMASK, &folder->signals_before, NULL);
}

bool temporary_folder_write(const TemporaryFolder *folder, const char *name, const void *bytes,
                            size_t size, Error *error) {
  const char *path = inside(folder, name);
  if (!folder_create(path_parent(path).text, error)) return false;
  FILE *file = fopen(path, "wbe");
  bool written = file && (size == 0 || fwrite(bytes, 1, size, file) == size);
  if (file && fclose(file) != 0) written = false;
  return written || FAIL(error, "cannot write %s: %m", path);
}

int run_program(const char *const *command) {
  execv(command[0], (char *const *)command);
  perror(command[0]);
  return 127;
}

static _Noreturn void become_tool(const TemporaryFolder *folder, Tool *tool, Words command) {
  pthread_sigmask(SIG_SETMASK, &folder->signals_before, NULL);
  int log = chdir(folder->path) == 0 ? creat(LOG_FILE, 0600) : -1;
  if (log >= 0 && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0) {
    setenv("TMPDIR", folder->path, 1);
    _exit(tool(command.items));
  }
  perror(command.items[0]);
  _exit(127);
}

static bool report_failure(const TemporaryFolder *folder, const char *tool, Error *error) {
  AUTO(buffer_free) HostBuffer log = {0};
  if (!file_map(inside(folder, LOG_FILE), &log, error)) return FAIL(error, "%s failed", tool);
  size_t shown = log.size < LOG_SHOWN ? log.size : LOG_SHOWN;
  while (shown && log.data[shown - 1] == '\n') shown--;
  error_set(error, "%s could not build the program%s%.*s", tool, shown ? ":\n" : "", (int)shown,
            shown ? (const char *)log.data : "");
  return false;
}

bool temporary_folder_run(const TemporaryFolder *folder, Tool *tool, Words command, Error *error) {
  PUSH(folder->arena, command, NULL);
  signal(SIGCHLD, SIG_DFL); // if whoever started us ignores it, there would be no status
  pid_t child = fork();
  if (child == 0) become_tool(folder, tool, command);
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child)
    return FAIL(error, "cannot run %s: %m", command.items[0]);
  return status == 0 || report_failure(folder, command.items[0], error);
}

bool temporary_folder_deliver(const TemporaryFolder *folder, const char *name,
                              const char *destination, Error *error) {
  const char *path = inside(folder, name);
  AUTO(buffer_free) HostBuffer product = {0};
  Replacement copy;
  if (!file_map(path, &product, error) || !replacement_begin(&copy, destination, error))
    return false;
  struct stat status;
  if (copy.temporary && stat(path, &status) == 0)
    fchmod(fileno(copy.stream), status.st_mode & 0777);
  fwrite(product.data, 1, product.size, copy.stream);
  return replacement_commit(&copy, error);
}

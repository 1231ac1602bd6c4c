#include "runtime/formats/file.h"

#include "runtime/formats/compression.h"
#include "runtime/formats/inputs.h"
#include "runtime/formats/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// ---- Reading ----

enum { SMALLEST_MAPPED = 1 << 20 };

static bool read_to_end(int descriptor, size_t expected, const char *path, HostBuffer *file,
                        Error *error) {
  if (!buffer_allocate(file, expected + 1, path, error)) return false;
  for (size_t filled = 0;;) {
    if (filled == file->size) {
      HostBuffer larger;
      if (!buffer_allocate(&larger, 2 * filled + 65536, path, error)) return false;
      memcpy(larger.data, file->data, filled);
      buffer_free(file);
      *file = larger;
    }
    ssize_t count = read(descriptor, file->data + filled, file->size - filled);
    if (count < 0 && errno != EINTR) return FAIL(error, "cannot read %s: %m", path);
    if (count > 0) filled += (size_t)count;
    if (count == 0) {
      file->size = filled;
      return true;
    }
  }
}

static bool map_descriptor(int descriptor, const char *path, bool is_data, HostBuffer *file,
                           Error *error) {
  struct stat status;
  if (fstat(descriptor, &status) != 0) return FAIL(error, "cannot read %s: %m", path);
  if (S_ISDIR(status.st_mode)) return FAIL(error, "%s is a folder, not a file", path);
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
    return FAIL(error, "%s is a device, not a file", path);
  size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
  if (size >= SMALLEST_MAPPED) {
    void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED && errno == ENOMEM)
      return FAIL(error,
                  "cannot map the %.0f MB of %s: the job limits its address space" REMEDY
                  "raise `ulimit -v`, or limit real memory instead",
                  (double)size / 1e6, path);
    if (data != MAP_FAILED) // some parallel file systems cannot map
      *file = (HostBuffer){.data = data, .size = size, .mapped = true};
  }
  return inputs_add(path, descriptor, &status, file, is_data, error) &&
         (file->mapped || read_to_end(descriptor, size, path, file, error));
}

static bool map_path(const char *path, bool is_data, HostBuffer *file, Error *error) {
  *file = (HostBuffer){0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return FAIL(error, "cannot read %s: %m", path);
  bool done = map_descriptor(descriptor, path, is_data, file, error);
  close(descriptor);
  if (!done) buffer_free(file);
  return done;
}

bool file_map(const char *path, HostBuffer *file, Error *error) {
  return map_path(path, false, file, error);
}

bool file_load(const char *path, HostBuffer *file, Error *error) {
  if (!map_path(path, true, file, error)) return false;
  if (!is_gzip(buffer_bytes(file))) return true;
  AUTO(buffer_free) HostBuffer packed = *file;
  return gzip_decompress(path, buffer_bytes(&packed), file, error);
}

// ---- Writing ----

bool folder_create(const char *path, Error *error) {
  AUTO_FREE char *prefix = heap_format("%s", path);
  int cause = 0;
  for (char *slash = strchr(prefix, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (*prefix && mkdir(prefix, 0777) != 0 && errno != EEXIST && !cause) cause = errno;
    *slash = '/';
  }
  if (mkdir(path, 0777) == 0) return true;
  if (!cause) cause = errno == EEXIST ? ENOTDIR : errno;
  struct stat status;
  if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) return true;
  return FAIL(error, "cannot create the folder %s: %s", path, strerror(cause));
}

static int open_destination(Replacement *replacement, const char *path) {
  struct stat status;
  bool exists = stat(path, &status) == 0;
  bool special = exists && !S_ISREG(status.st_mode); // a pipe or /dev/null is written, not replaced
  replacement->path = exists && !special ? realpath(path, NULL) : strdup(path); // through links
  if (!replacement->path) return -1;
  if (special) return open(path, O_WRONLY | O_CLOEXEC);
  replacement->temporary = temporary_name(replacement->path);
  if (!replacement->temporary) return -1;
  int descriptor = open(replacement->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor >= 0 && exists) (void)fchmod(descriptor, status.st_mode & 0777);
  return descriptor;
}

bool replacement_begin(Replacement *replacement, const char *path, Error *error) {
  *replacement = (Replacement){0};
  if (inputs_find(path))
    return FAIL(error, "the output would overwrite %s, which this command reads", path);
  int descriptor = open_destination(replacement, path);
  if (descriptor >= 0) replacement->stream = fdopen(descriptor, "wb");
  if (replacement->stream) return true;
  error_set(error, "cannot write %s: %m", path);
  if (descriptor >= 0) close(descriptor);
  replacement_abandon(replacement);
  return false;
}

bool replacement_flush(const Replacement *replacement, Error *error) {
  return (fflush(replacement->stream) == 0 && !ferror(replacement->stream)) ||
         FAIL(error, "cannot write %s: %m", replacement->path);
}

// Returns the cause of the first failure, or 0.
static int close_durably(Replacement *replacement) {
  FILE *stream = replacement->stream;
  replacement->stream = NULL;
  int cause = 0;
  if (fflush(stream) != 0 || ferror(stream))
    cause = errno ? errno : EIO;
  else if (replacement->temporary && fsync(fileno(stream)) != 0 && errno != EINVAL)
    cause = errno;
  if (fclose(stream) != 0 && !cause) cause = errno;
  return cause;
}

static int move_into_place(Replacement *replacement) {
  struct stat ours, found;
  if (stat(replacement->temporary, &ours) != 0) return errno;
  if (rename(replacement->temporary, replacement->path) != 0) {
    int cause = errno; // on NFS a repeated request fails although the first one worked
    if (stat(replacement->path, &found) != 0 || found.st_ino != ours.st_ino) return cause;
  }
  int folder = open(path_parent(replacement->path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder >= 0) {
    (void)fsync(folder); // not every file system can
    close(folder);
  }
  temporary_forget(replacement->temporary);
  replacement->temporary = NULL;
  return 0;
}

bool replacement_commit(Replacement *replacement, Error *error) {
  int cause = close_durably(replacement);
  if (!cause && replacement->temporary) cause = move_into_place(replacement);
  if (cause) error_set(error, "cannot write %s: %s", replacement->path, strerror(cause));
  replacement_abandon(replacement);
  return !cause;
}

void replacement_abandon(Replacement *replacement) {
  if (replacement->stream) fclose(replacement->stream);
  if (replacement->temporary) unlink(replacement->temporary);
  temporary_forget(replacement->temporary);
  free(replacement->path);
  *replacement = (Replacement){0};
}

static bool has_bytes(const char *path, const HostBuffer *bytes) {
  AUTO(buffer_free) HostBuffer file = {0};
  return file_map(path, &file, IGNORED_ERROR) && file.size == bytes->size &&
         memcmp(file.data, bytes->data, file.size) == 0;
}

bool replacement_loses_bytes(const Replacement *replacement) {
  struct stat status;
  if (!replacement->temporary || stat(replacement->path, &status) != 0 || status.st_size == 0)
    return false;
  AUTO(buffer_free) HostBuffer written = {0};
  return !file_map(replacement->temporary, &written, IGNORED_ERROR) ||
         !has_bytes(replacement->path, &written);
}

bool file_replace(const char *path, const void *data, size_t size, Error *error) {
  Replacement replacement;
  if (!replacement_begin(&replacement, path, error)) return false;
  if (size) fwrite(data, 1, size, replacement.stream);
  return replacement_commit(&replacement, error);
}

bool file_back_up(const char *path, Path *backup, Error *error) {
  AUTO(buffer_free) HostBuffer old = {0};
  if (!file_map(path, &old, error)) return false;
  struct stat status;
  snprintf(backup->text, sizeof backup->text, "%s~", path);
  for (int number = 2; lstat(backup->text, &status) == 0 && !has_bytes(backup->text, &old);
       number++)
    snprintf(backup->text, sizeof backup->text, "%s.~%d~", path, number);
  return lstat(backup->text, &status) == 0 || file_replace(backup->text, old.data, old.size, error);
}

bool file_refuse_link(const char *path, Error *error) {
  struct stat link, target;
  if (lstat(path, &link) != 0 || !S_ISLNK(link.st_mode) || stat(path, &target) != 0 ||
      !S_ISREG(target.st_mode))
    return true;
  return FAIL(error,
              "%s is a link to another file, which would be replaced" REMEDY
              "put a copy in its place, or remove the link",
              path);
}

Path path_in(const char *folder, const char *name) {
  Path path;
  size_t length = strlen(folder);
  const char *slash = length > 0 && folder[length - 1] == '/' ? "" : "/";
  snprintf(path.text, sizeof path.text, "%s%s%s", folder, slash, name);
  return path;
}

Path path_parent(const char *path) {
  Path copy, parent;
  snprintf(copy.text, sizeof copy.text, "%s", path);
  snprintf(parent.text, sizeof parent.text, "%s", dirname(copy.text));
  return parent;
}

bool is_listed_file(const char *path, const char *list) {
  char part[PATH_MAX];
  for (const char *rest = list; *rest; rest += *rest == ',') {
    int length = (int)strcspn(rest, ",");
    snprintf(part, sizeof part, "%.*s", length, rest);
    if (is_same_file(path, part)) return true;
    rest += length;
  }
  return is_same_file(path, list);
}

bool is_same_file(const char *path, const char *other) {
  struct stat a, b;
  return path && other && stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

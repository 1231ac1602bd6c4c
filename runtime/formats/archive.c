#include "runtime/formats/archive_kinds.h"

#include "runtime/formats/compression.h"
#include "runtime/formats/file.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

bool archive_add(Archive *archive, Bytes folder, Bytes name, Member member, Error *error) {
  if (archive->count == ARCHIVE_MAX_MEMBERS)
    return FAIL(error, "%s holds more than the limit of %d files", archive->path,
                ARCHIVE_MAX_MEMBERS);
  if (name.size > PATH_MAX)
    return FAIL(error, "%s holds a name longer than the limit of %d bytes", archive->path,
                PATH_MAX);
  if (asprintf(&member.name, "%.*s%s%.*s", (int)folder.size,
               folder.size ? (const char *)folder.data : "", folder.size ? "/" : "", (int)name.size,
               (const char *)name.data) < 0)
    return FAIL(error, "%s: out of memory", archive->path);
  char first = *basename(member.name); // macOS adds a "._" twin of every file
  if (first == '.' || first == '\0')
    free(member.name);
  else
    HEAP_PUSH(archive->members, archive->count, member);
  return true;
}

static bool folder_list(Archive *archive, Error *error) {
  DIR *folder = opendir(archive->path);
  if (!folder) return FAIL(error, "cannot read %s: %m", archive->path);
  bool done = true;
  for (const struct dirent *entry = NULL; done && (entry = readdir(folder));) {
    Member member = {.is_folder = entry->d_type == DT_DIR};
    struct stat status;
    if ((entry->d_type == DT_UNKNOWN || entry->d_type == DT_LNK) &&
        fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
      member.is_folder = S_ISDIR(status.st_mode);
    done = archive_add(archive, (Bytes){0}, bytes_of(entry->d_name), member, error);
  }
  closedir(folder);
  return done;
}

// Of two members with one name, the later one in the archive replaces the earlier.
static int by_name(const void *left, const void *right) {
  const Member *a = left, *b = right;
  int order = strcmp(a->name, b->name);
  return order ? order : (a->stored.data < b->stored.data) - (a->stored.data > b->stored.data);
}

static bool list(Archive *archive, const char *path, Error *error) {
  size_t length = strlen(path);
  while (length > 1 && path[length - 1] == '/') length--;
  archive->path = heap_format("%.*s", (int)length, path);
  bool done = archive->kind == ARCHIVE_FOLDER ? folder_list(archive, error)
              : archive->kind == ARCHIVE_ZIP  ? zip_list(archive, error)
                                              : tar_list(archive, error);
  if (!done) archive_close(archive);
  if (archive->count) qsort(archive->members, (size_t)archive->count, sizeof(Member), by_name);
  return done;
}

bool archive_open_folder(Archive *archive, const char *path, Error *error) {
  *archive = (Archive){.kind = ARCHIVE_FOLDER};
  return list(archive, path, error);
}

bool archive_view(Archive *archive, const char *path, Bytes file, Error *error) {
  *archive = (Archive){.kind = is_zip(file) ? ARCHIVE_ZIP : ARCHIVE_TAR, .bytes = file};
  return list(archive, path, error);
}

bool archive_open(Archive *archive, const char *path, HostBuffer *file, Error *error) {
  bool done = archive_view(archive, path, buffer_bytes(file), error);
  if (done)
    archive->file = *file;
  else
    buffer_free(file);
  *file = (HostBuffer){0};
  return done;
}

void archive_close(Archive *archive) {
  for (int i = 0; i < archive->count; i++) free(archive->members[i].name);
  free(archive->members);
  free(archive->path);
  buffer_free(&archive->file);
  *archive = (Archive){0};
}

const Member *archive_find(const Archive *archive, const char *base_name) {
  for (int i = 0; i < archive->count; i++) {
    const Member *member = &archive->members[i];
    if (!member->is_folder && strcmp(basename(member->name), base_name) == 0) return member;
  }
  return NULL;
}

bool content_load(const char *path, Content *content, Error *error) {
  *content = (Content){0};
  snprintf(content->name, sizeof content->name, "%s", path);
  bool done = file_load(path, &content->owned, error);
  content->bytes = buffer_bytes(&content->owned);
  return done;
}

bool archive_read(const Archive *archive, const Member *member, Content *content, Error *error) {
  *content = (Content){.bytes = member->stored};
  if (archive->kind == ARCHIVE_FOLDER)
    return content_load(path_in(archive->path, member->name).text, content, error);
  snprintf(content->name, sizeof content->name, "%s:%s", archive->path, member->name);
  if (member->is_indirect)
    return FAIL(error,
                "%s is a link or a sparse file" REMEDY "unpack the archive, and give its folder",
                content->name);
  if (archive->kind == ARCHIVE_ZIP && !zip_extract(member, content, error)) return false;
  if (!is_gzip(content->bytes)) return true;
  AUTO(buffer_free) HostBuffer packed = content->owned;
  bool done = gzip_decompress(content->name, content->bytes, &content->owned, error);
  content->bytes = buffer_bytes(&content->owned);
  return done;
}

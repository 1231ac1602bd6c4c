#include "runtime/commands/job_files.h"

#include "runtime/data/sources/layout.h"
#include "runtime/formats/compression.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/file.h"
#include "runtime/support/heap.h"
#include "runtime/support/shell.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { MOST_NESTED_FOLDERS = 3, TAR_BLOCK = 512 };

// A gzip stream records its size only modulo 4 GiB, and libdeflate cannot unpack it in pieces.
static bool add_gzip(FileSizes *sizes, const char *path, size_t offset, size_t size, Error *error) {
  HeapText text;
  FILE *out = heap_text_begin(&text);
  fprintf(out, "tail -c +%zu <", offset + 1);
  shell_write_word(out, path);
  fprintf(out, " | head -c %zu | gzip -dc 2>/dev/null | wc -c", size);
  AUTO_FREE char *command = heap_text_end(&text);
  char count[32] = "";
  FILE *answer = popen(command, "re"); // NOLINT(cert-env33-c): the path is quoted
  double bytes = answer && fgets(count, sizeof count, answer) ? strtod(count, NULL) : 0;
  if (answer) pclose(answer);
  sizes->unpacked += bytes;
  return bytes > 0 || FAIL(error, "gzip could not unpack %s to find its size", path);
}

static bool add_members(FileSizes *sizes, const char *path, Error *error) {
  HostBuffer file;
  AUTO(archive_close) Archive archive = {0};
  bool ok = file_map(path, &file, error) && archive_open(&archive, path, &file, error);
  for (int i = 0; ok && i < archive.count; i++) {
    const Member *member = &archive.members[i];
    Bytes stored = member->stored;
    if (member->zip.method)
      sizes->unpacked += (double)member->zip.size;
    else if (is_gzip(stored))
      ok = add_gzip(sizes, path, (size_t)(stored.data - archive.bytes.data), stored.size, error);
    else
      sizes->mapped += (double)stored.size;
  }
  return ok;
}

// Only archives are mapped, since a login node may limit the address space.
static bool add_file(FileSizes *sizes, const char *path, size_t size, Error *error) {
  unsigned char block[TAR_BLOCK];
  FILE *file = fopen(path, "re");
  if (!file) return FAIL(error, "cannot read %s: %m", path);
  Bytes start = {block, fread(block, 1, sizeof block, file)};
  fclose(file);
  if (is_gzip(start)) return add_gzip(sizes, path, 0, size, error);
  if (is_zip(start) || is_tar(start)) return add_members(sizes, path, error);
  sizes->mapped += (double)size;
  return true;
}

// Named arrays may lie among other files. Any other folder counts whole, with the one it may wrap.
static bool add_path(FileSizes *sizes, const char *path, const DatasetOptions *options, int depth,
                     Error *error) {
  struct stat status;
  if (stat(path, &status) != 0) return true;
  if (S_ISREG(status.st_mode)) return add_file(sizes, path, (size_t)status.st_size, error);
  if (!S_ISDIR(status.st_mode) || depth > MOST_NESTED_FOLDERS) return true;
  AUTO(archive_close) Archive folder = {0};
  bool ok = archive_open_folder(&folder, path, error);
  bool has_arrays = ARRAYS_LAYOUT.has(&folder, SPLIT_TRAIN, options);
  int subfolders = 0;
  for (int i = 0; i < folder.count; i++) subfolders += folder.members[i].is_folder;
  for (int i = 0; ok && i < folder.count; i++) {
    Path inner = path_in(path, folder.members[i].name);
    if (has_arrays ? arrays_include(&folder, options, inner.text)
                   : !folder.members[i].is_folder || subfolders == 1)
      ok = add_path(sizes, inner.text, options, depth + 1, error);
  }
  return ok;
}

bool job_files_add(FileSizes *sizes, const char *source, const DatasetOptions *options,
                   Error *error) {
  AUTO_FREE char *place = find_data_source(source, error);
  if (!place) return false;
  struct stat status;
  const char *separators = stat(place, &status) == 0 ? "" : ",";
  bool ok = true;
  for (char *rest = place; ok && rest;)
    ok = add_path(sizes, strsep(&rest, separators), options, 0, error);
  return ok;
}

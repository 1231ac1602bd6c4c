// Zip archives, read through the central directory at their end: NumPy leaves the sizes in the
// members' own headers unset. Offsets within records are those of PKWARE's APPNOTE, section 4.3.
#include "runtime/formats/archive_kinds.h"

#include "runtime/formats/compression.h"

#include <libdeflate.h>

enum { END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56, ENTRY_SIZE = 46, LOCAL_SIZE = 30 };
enum { STORED = 0, DEFLATED = 8, ZIP64_FIELD = 1 };

bool is_zip(Bytes file) {
  return bytes_start_with(file, "PK\3\4", 4) || bytes_start_with(file, "PK\5\6", 4);
}

static const unsigned char *record_at(Bytes file, uint64_t offset, const char *magic, size_t size) {
  bool found = bytes_hold(file, offset, size) && memcmp(file.data + offset, magic, 4) == 0;
  return found ? file.data + offset : NULL;
}

static bool find_directory(Bytes file, uint64_t *offset, uint64_t *count) {
  // A comment of up to 64 KiB may follow the last record.
  for (size_t back = END_SIZE; back <= file.size && back <= END_SIZE + UINT16_MAX; back++) {
    size_t at = file.size - back;
    const unsigned char *end = record_at(file, at, "PK\5\6", END_SIZE);
    if (!end) continue;
    *count = little_endian(end + 10, 2);
    *offset = little_endian(end + 16, 4);
    const unsigned char *locator = record_at(file, at - LOCATOR_SIZE, "PK\6\7", LOCATOR_SIZE);
    if (!locator) return true;
    end = record_at(file, little_endian(locator + 8, 8), "PK\6\6", END64_SIZE);
    if (!end) return false;
    *count = little_endian(end + 32, 8);
    *offset = little_endian(end + 48, 8);
    return true;
  }
  return false;
}

// Each of the three numbers that is all ones has its true value in the zip64 field, in this order.
static void widen(Bytes extra, uint64_t *numbers[3]) {
  while (extra.size >= 4) {
    size_t size = little_endian(extra.data + 2, 2), at = 4;
    if (!bytes_hold(extra, 4, size)) return;
    for (int i = 0; i < 3 && little_endian(extra.data, 2) == ZIP64_FIELD; i++) {
      if (*numbers[i] != UINT32_MAX || at + 8 > 4 + size) continue;
      *numbers[i] = little_endian(extra.data + at, 8);
      at += 8;
    }
    extra = bytes_from(extra, 4 + size);
  }
}

// Moves `offset` on to the next entry.
static bool read_entry(Bytes file, uint64_t *offset, Bytes *name, Member *member) {
  const unsigned char *entry = record_at(file, *offset, "PK\1\2", ENTRY_SIZE);
  if (!entry) return false;
  *name = (Bytes){entry + ENTRY_SIZE, little_endian(entry + 28, 2)};
  size_t extra_size = little_endian(entry + 30, 2);
  *offset += ENTRY_SIZE + name->size + extra_size + little_endian(entry + 32, 2);
  if (*offset > file.size) return false;

  member->zip.encrypted = entry[8] & 1;
  member->zip.method = (int)little_endian(entry + 10, 2);
  member->zip.crc = (uint32_t)little_endian(entry + 16, 4);
  member->zip.size = little_endian(entry + 24, 4);
  uint64_t stored = little_endian(entry + 20, 4), start = little_endian(entry + 42, 4);
  widen((Bytes){name->data + name->size, extra_size},
        (uint64_t *[]){&member->zip.size, &stored, &start});

  const unsigned char *local = record_at(file, start, "PK\3\4", LOCAL_SIZE);
  if (!local) return false;
  start += LOCAL_SIZE + little_endian(local + 26, 2) + little_endian(local + 28, 2);
  if (!bytes_hold(file, start, stored)) return false;
  member->stored = (Bytes){file.data + start, stored};
  return true;
}

bool zip_list(Archive *archive, Error *error) {
  Bytes file = archive->bytes;
  uint64_t offset = 0, count = 0;
  if (!find_directory(file, &offset, &count))
    return FAIL(error,
                "%s is truncated: the list of files at the end of the zip archive is missing" REMEDY
                "copy or download the file again",
                archive->path);
  for (uint64_t i = 0; i < count; i++) {
    Member member = {0};
    Bytes name;
    if (!read_entry(file, &offset, &name, &member))
      return FAIL(error, "%s is damaged: the zip archive's list of files is wrong", archive->path);
    if (!archive_add(archive, (Bytes){0}, name, member, error)) return false;
  }
  return true;
}

bool zip_extract(const Member *member, Content *content, Error *error) {
  if (member->zip.encrypted)
    return FAIL(error, "%s is encrypted" REMEDY "unzip it first", content->name);
  if (member->zip.method == DEFLATED) {
    if (!deflate_decompress(content->name, member->stored, member->zip.size, &content->owned,
                            error))
      return false;
    content->bytes = buffer_bytes(&content->owned);
  } else if (member->zip.method != STORED) {
    return FAIL(error,
                "%s uses zip method %d, and only deflate can be read" REMEDY "unzip it first",
                content->name, member->zip.method);
  }
  if (libdeflate_crc32(0, content->bytes.data, content->bytes.size) == member->zip.crc) return true;
  buffer_free(&content->owned);
  return FAIL(error,
              "%s is damaged: its checksum is wrong" REMEDY "copy or download the file again",
              content->name);
}

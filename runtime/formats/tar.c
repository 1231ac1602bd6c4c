// Tar archives in the POSIX, GNU and pax forms: 512-byte headers, each before its file's bytes.
#include "runtime/formats/archive_kinds.h"

enum { BLOCK = 512 };
enum { NAME = 0, SIZE = 124, CHECKSUM = 148, TYPE = 156, MAGIC = 257, PREFIX = 345 }; // offsets

// What a special member says about the next one.
typedef struct {
  Bytes name;
  uint64_t size;
  bool is_sparse;
} Override;

static uint64_t digits_value(Bytes text, unsigned base) {
  while (text.size && text.data[0] == ' ') text = bytes_from(text, 1);
  uint64_t value = 0;
  for (size_t i = 0; i < text.size && (unsigned)(text.data[i] - '0') < base; i++)
    value = value * base + (unsigned)(text.data[i] - '0');
  return value;
}

static Bytes text_field(const unsigned char *field, size_t size) {
  return (Bytes){field, strnlen((const char *)field, size)};
}

static bool is_header(const unsigned char *header) {
  uint64_t sum = 0;
  for (int i = 0; i < BLOCK; i++) sum += i >= CHECKSUM && i < TYPE ? ' ' : header[i];
  return sum == digits_value((Bytes){header + CHECKSUM, 8}, 8) && memchr(header, 0, BLOCK);
}

bool is_tar(Bytes file) {
  return file.size >= BLOCK && is_header(file.data);
}

static uint64_t stored_size(const unsigned char *header) {
  bool binary = header[SIZE] & 0x80; // GNU's form for 8 GiB and more
  return binary ? big_endian(header + SIZE + 4, 8) : digits_value((Bytes){header + SIZE, 12}, 8);
}

// Records are "LENGTH key=value\n", where the length counts all of it.
static void read_pax(Bytes records, Override *next) {
  for (uint64_t length = 0; (length = digits_value(records, 10)) && length <= records.size;) {
    const unsigned char *space = memchr(records.data, ' ', length - 1);
    if (!space) return;
    Bytes pair = {space + 1, (size_t)(records.data + length - space - 2)};
    if (bytes_start_with(pair, "path=", 5)) next->name = bytes_from(pair, 5);
    if (bytes_start_with(pair, "size=", 5)) next->size = digits_value(bytes_from(pair, 5), 10);
    if (bytes_start_with(pair, "GNU.sparse.", 11)) next->is_sparse = true;
    records = bytes_from(records, length);
  }
}

static bool add_file(Archive *archive, const unsigned char *header, Override given, Bytes stored,
                     Error *error) {
  bool is_plain = header[TYPE] == '0' || header[TYPE] == '\0' || header[TYPE] == '7';
  if (!is_plain && !strchr("12S", header[TYPE])) return true; // a folder or a device
  Bytes folder = {0}, name = given.name;
  if (!name.size) {
    name = text_field(header + NAME, 100);
    if (memcmp(header + MAGIC, "ustar", 6) == 0) folder = text_field(header + PREFIX, 155);
  }
  return archive_add(archive, folder, name,
                     (Member){.stored = stored, .is_indirect = !is_plain || given.is_sparse},
                     error);
}

bool tar_list(Archive *archive, Error *error) {
  Bytes file = archive->bytes;
  Override next = {0};
  for (uint64_t at = 0; bytes_hold(file, at, BLOCK);) {
    const unsigned char *header = file.data + at;
    if (!header[NAME] && !header[CHECKSUM]) return true; // blocks of zeros end the archive
    if (!is_header(header))
      return FAIL(error, "%s is damaged at byte %llu", archive->path, (unsigned long long)at);
    uint64_t size = next.size ? next.size : stored_size(header);
    if (!bytes_hold(file, at + BLOCK, size)) break;
    Bytes stored = {header + BLOCK, size};
    at += BLOCK + (size + BLOCK - 1) / BLOCK * BLOCK;
    if (header[TYPE] == 'x') {
      read_pax(stored, &next);
    } else if (header[TYPE] == 'L') {
      next.name = text_field(stored.data, stored.size);
    } else if (header[TYPE] != 'K') { // the long name of a link's target
      if (!add_file(archive, header, next, stored, error)) return false;
      next = (Override){0};
    }
  }
  return FAIL(error, "%s is truncated" REMEDY "copy or download the archive again", archive->path);
}

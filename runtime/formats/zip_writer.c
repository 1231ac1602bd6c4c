// The records are those of PKWARE's APPNOTE, section 4.3, always in the zip64 form.
#include "runtime/formats/zip_writer.h"

#include "runtime/support/heap.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

enum {
  LOCAL_SIZE = 30,
  LOCAL_EXTRA = 20,
  CENTRAL_EXTRA = 28,
  VERSION = 45,
  UTF8_NAMES = 1 << 11,
  FIRST_DAY = 1 << 5 | 1
};

static uint64_t data_start(const ZipMember *member) {
  return member->start + LOCAL_SIZE + strlen(member->name) + LOCAL_EXTRA;
}

int zip_add_member(ZipWriter *zip, const char *name, uint64_t size) {
  ZipMember member = {heap_format("%s", name), zip->end, .size = size};
  zip->end = data_start(&member) + size;
  HEAP_PUSH(zip->members, zip->count, member);
  return zip->count - 1;
}

void zip_append(ZipWriter *zip, int member, const void *bytes, size_t size) {
  ZipMember *own = &zip->members[member];
  uint64_t at = data_start(own) + own->written;
  if (at != zip->position) fseeko(zip->stream, (off_t)at, SEEK_SET);
  fwrite(bytes, 1, size, zip->stream);
  own->crc = libdeflate_crc32(own->crc, bytes, size);
  own->written += size;
  zip->position = at + size;
}

// `widths` has a digit for each number: its bytes.
static void put(FILE *stream, const char *widths, const uint64_t *numbers) {
  for (; *widths; widths++, numbers++) fwrite(numbers, 1, (size_t)(*widths - '0'), stream);
}

static void put_facts(FILE *stream, const ZipMember *member, uint64_t extra) {
  put(stream, "2222244422",
      (uint64_t[]){VERSION, UTF8_NAMES, 0, 0, FIRST_DAY, member->crc, UINT32_MAX, UINT32_MAX,
                   strlen(member->name), extra});
}

void zip_finish(ZipWriter *zip) {
  FILE *stream = zip->stream;
  const ZipMember *end = zip->members + zip->count;
  for (const ZipMember *member = zip->members; member < end; member++) {
    fseeko(stream, (off_t)member->start, SEEK_SET);
    fputs("PK\3\4", stream);
    put_facts(stream, member, LOCAL_EXTRA);
    fputs(member->name, stream);
    put(stream, "2288", (uint64_t[]){1, LOCAL_EXTRA - 4, member->size, member->size});
  }
  fseeko(stream, (off_t)zip->end, SEEK_SET);
  for (const ZipMember *member = zip->members; member < end; member++) {
    put(stream, "42", (uint64_t[]){0x02014b50, VERSION});
    put_facts(stream, member, CENTRAL_EXTRA);
    put(stream, "22244", (uint64_t[]){0, 0, 0, 0, UINT32_MAX});
    fputs(member->name, stream);
    put(stream, "22888",
        (uint64_t[]){1, CENTRAL_EXTRA - 4, member->size, member->size, member->start});
  }
  uint64_t after = (uint64_t)ftello(stream), count = (uint64_t)zip->count, size = after - zip->end;
  put(stream, "4822448888",
      (uint64_t[]){0x06064b50, 44, VERSION, VERSION, 0, 0, count, count, size, zip->end});
  put(stream, "4484", (uint64_t[]){0x07064b50, 0, after, 1});
  put(stream, "42222442",
      (uint64_t[]){0x06054b50, 0, 0, UINT16_MAX, UINT16_MAX, UINT32_MAX, UINT32_MAX, 0});
}

void zip_writer_free(ZipWriter *zip) {
  for (int i = 0; i < zip->count; i++) free(zip->members[i].name);
  free(zip->members);
}

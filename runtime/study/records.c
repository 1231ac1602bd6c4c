#include "runtime/study/records.h"

#include "runtime/formats/digest.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
  uint64_t size, checksum;
} RecordHeader;

static uint64_t checksum_of(Bytes head, Bytes body) {
  return digest(digest(0, head.data, head.size), body.data, body.size);
}

void record_append(FILE *file, Bytes head, Bytes body) {
  fwrite(&(RecordHeader){body.size, checksum_of(head, body)}, sizeof(RecordHeader), 1, file);
  fwrite(head.data, 1, head.size, file);
  fwrite(body.data, 1, body.size, file);
}

bool record_next(FILE *file, void *head, size_t head_size, HostBuffer *body) {
  RecordHeader frame;
  struct stat status;
  buffer_free(body);
  return fread(&frame, sizeof frame, 1, file) == 1 && fread(head, head_size, 1, file) == 1 &&
         (frame.size < BUFSIZ ||
          (fstat(fileno(file), &status) == 0 && frame.size < (uint64_t)status.st_size)) &&
         buffer_allocate(body, frame.size, "a record", IGNORED_ERROR) &&
         fread(body->data, 1, body->size, file) == body->size &&
         frame.checksum == checksum_of((Bytes){head, head_size}, buffer_bytes(body));
}

bool records_flush(FILE *file, const char *path, bool durable, Error *error) {
  return (fflush(file) == 0 && !ferror(file) &&
          (!durable || fsync(fileno(file)) == 0 || errno == EINVAL)) ||
         FAIL(error, "cannot write %s: %m", path);
}

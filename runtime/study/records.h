// A file that only grows: records, each behind its size and a checksum. A kill can tear only the
// last one.
#pragma once

#include "runtime/formats/buffer.h"

// The record holds both pieces. A failure shows when the file is flushed.
void record_append(FILE *file, Bytes head, Bytes body);
// Reads the record at the file's position: its first bytes into `head`, and the rest into `body`.
// False at the end, and for a record that is torn or damaged.
bool record_next(FILE *file, void *head, size_t head_size, HostBuffer *body);
// Hands what was appended to the system, and if it is to be `durable`, waits for the disk.
bool records_flush(FILE *file, const char *path, bool durable, Error *error);

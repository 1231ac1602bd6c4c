// Several files under one name: a folder, a zip archive or a tar archive. Nothing is ever unpacked
// onto the disk, so a member's name is only text.
#pragma once

#include "runtime/formats/buffer.h"

enum { ARCHIVE_MAX_MEMBERS = 1000000 };

typedef enum { ARCHIVE_FOLDER, ARCHIVE_ZIP, ARCHIVE_TAR } ArchiveKind;

typedef struct {
  char *name;     // the path inside
  bool is_folder; // listed only in a folder, whose own entries are its members
  bool
      is_indirect; // a link or a sparse file of a tar archive, whose bytes do not stand there whole
  Bytes stored;
  struct {
    int method;
    bool encrypted;
    uint64_t size;
    uint32_t crc;
  } zip;
} Member;

// Zeroed, or after a failure to open, it may still be closed.
typedef struct {
  ArchiveKind kind;
  char *path;
  Bytes bytes;
  HostBuffer file; // holds them, if they were taken over
  Member *members; // sorted by name, without hidden files
  int count;
} Archive;

// One file's bytes, which may point into the archive that holds it.
typedef struct {
  char name[1024]; // for messages: "digits.npz:x_train.npy"
  Bytes bytes;
  HostBuffer owned;
} Content;

bool is_zip(Bytes file);
bool is_tar(Bytes file);

bool archive_open_folder(Archive *archive, const char *path, Error *error);
// Takes over the file, which is a zip or a tar archive.
bool archive_open(Archive *archive, const char *path, HostBuffer *file, Error *error);
// The same for bytes that outlive it.
bool archive_view(Archive *archive, const char *path, Bytes file, Error *error);
void archive_close(Archive *archive);

// By the last part of its path. NULL if there is none.
const Member *archive_find(const Archive *archive, const char *base_name);
// Also undoes gzip.
bool archive_read(const Archive *archive, const Member *member, Content *content, Error *error);
bool content_load(const char *path, Content *content, Error *error);

// One file of a source, whatever its format: named arrays whose first axis counts rows.
#pragma once

#include "runtime/data/csv/form.h"
#include "runtime/data/sources/sink.h"
#include "runtime/data/sources/stored.h"
#include "runtime/formats/file.h"
#include "runtime/formats/texts.h"

#include <jansson.h>
#include <sys/stat.h>

typedef enum { HOLDS_NUMBERS, HOLDS_TEXT, HOLDS_PICTURES } Holding;

// Only a table can give one array in several ways. Under the last, text reads as infinity.
enum { WANT_NUMBERS = 1, WANT_TEXT = 2, WANT_ANY_NUMBERS = 4 };

// All but the name is known only once it has been wanted and described.
typedef struct {
  char *name;
  Given given;
  bool is_unnamed; // so its name is only that of its column
  unsigned wanted, described;
  const char *problem; // why it cannot be read, as in "holds records", or NULL
  Holding holding;
  Array form;               // as stored; it has data if that stays in memory
  HostBuffer storage;       // of that data
  Texts texts;              // by row: the text, or a picture's path
  int64_t chunk_rows;       // how many are best read together, or 0
  Conventions *conventions; // or NULL
  TimeUnits time;
  json_t *attributes; // NetCDF's "units" and the like, or NULL
  // NetCDF's dimensions, or NULL: [{"name", "direction": 1, -1 or 0}, ...], and where there are
  // coordinates their "length" and "digest".
  json_t *axes;
  uint64_t grid; // a digest of the coordinates of all axes but the first
} FileArray;

typedef struct SourceFile SourceFile;

// Any thread may call these. Only `read` runs on one file side by side.
typedef struct {
  // Lists the arrays, unless it has before.
  bool (*open)(SourceFile *file, Error *error);
  // After `open`: completes those that are wanted in a new way.
  bool (*describe)(SourceFile *file, Error *error);
  // After those two, since a source may have more files than a process can keep open.
  void (*rest)(SourceFile *file);
  // For an array without data.
  bool (*read)(const SourceFile *file, const FileArray *array, int64_t first, int64_t rows,
               RunTaker *take, void *context, Error *error);
  void (*close)(SourceFile *file);
} FileReader;

struct SourceFile {
  const FileReader *reader;
  char *path;
  const DatasetOptions *options;
  Split split;
  bool is_one_of_many;
  struct stat status;
  FileArray *arrays;
  int count;
  bool has_test;
  const Form *form; // of a table, or NULL
  Content content;  // if the format was told from it
  void *state;      // the reader's
};

extern const FileReader TABLE_READER, NPY_READER, HDF5_READER, NETCDF_READER;
extern const FileReader LENT_READER; // its state is the Form of a table, or NULL

// Picks the reader, by the content. The path is set, and so is all else that is no result.
bool source_file_open(SourceFile *file, Error *error);
void source_file_close(SourceFile *file);
bool source_file_read(const SourceFile *file, const FileArray *array, int64_t first, int64_t rows,
                      RunTaker *take, void *context, Error *error);

// HDF5 or classic NetCDF, which are never loaded whole. NULL for any other file.
const FileReader *grid_reader_for(const char *path);

// ---- For the readers ----

FileArray *source_file_add(SourceFile *file, const char *name);
FileArray *source_file_find(const SourceFile *file, const char *name); // or NULL
bool source_file_load(const SourceFile *file, Content *content, Error *error);
// Takes the conventions, the times and the attributes of a variable of HDF5 or NetCDF.
void file_array_annotate(FileArray *array, const AttributeOwner *owner,
                         const Conventions *conventions);
// Its numbers count that unit, such as "D" or "ns", since 1970.
void file_array_count_time(FileArray *array, const char *unit);
// The lowest value of its i32 or i64 is a gap, as R's NA and NumPy's NaT are.
void file_array_mask_lowest(FileArray *array);
// Adds an axis to the array's axes and its grid. `coordinates` has f64 values, or is NULL.
void file_array_add_axis(FileArray *array, const char *name, const double *coordinates,
                         int64_t length);

static inline bool is_undescribed(const FileArray *array) {
  return array->wanted & ~array->described;
}

// picture_files.c: `image` and `file`, and `label` if they lie in several folders.
bool folder_has_pictures(const char *path);
bool picture_folder_open(SourceFile *file, Error *error);
// The val/ beside a train/ in this folder, or "".
Path picture_validation_folder(const char *path);
void picture_list_open(SourceFile *file, char *const *paths, size_t count);
// The length of a picture's name without its ending.
int picture_stem_length(const char *name);

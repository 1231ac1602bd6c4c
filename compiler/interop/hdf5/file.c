#include "compiler/interop/hdf5/file.h"

#include "compiler/interop/spelling.h"
#include "compiler/support/configuration.h"
#include "compiler/support/on_demand.h"

#include <hdf5.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// clang-format off
#define HDF5_SYMBOLS(X)                                                                            \
  X(H5open) X(H5Eset_auto2) X(H5Idec_ref) X(H5free_memory) X(H5Fopen) X(H5Lvisit) X(H5Oopen)       \
  X(H5Iget_type) X(H5Pcreate) X(H5Pset_fapl_core) X(H5Pset_file_image) X(H5Pset_elink_cb)          \
  X(H5Pget_layout) X(H5Pget_chunk) X(H5Pget_external_count) X(H5Pall_filters_avail)                \
  X(H5Dget_type) X(H5Dget_space) X(H5Dget_create_plist) X(H5Dread) X(H5Aopen_by_name)              \
  X(H5Aget_type) X(H5Aget_space) X(H5Aread) X(H5Sget_simple_extent_ndims)                          \
  X(H5Sget_simple_extent_dims) X(H5Sget_simple_extent_npoints) X(H5Sselect_hyperslab)              \
  X(H5Screate_simple) X(H5Tget_class) X(H5Tget_size) X(H5Tget_sign) X(H5Tis_variable_str)          \
  X(H5P_CLS_FILE_ACCESS_ID_g) X(H5P_CLS_LINK_ACCESS_ID_g) X(H5T_NATIVE_UINT8_g)                    \
  X(H5T_NATIVE_INT8_g) X(H5T_NATIVE_UINT16_g) X(H5T_NATIVE_INT16_g) X(H5T_NATIVE_UINT32_g)         \
  X(H5T_NATIVE_INT32_g) X(H5T_NATIVE_UINT64_g) X(H5T_NATIVE_INT64_g) X(H5T_NATIVE_FLOAT_g)         \
  X(H5T_NATIVE_DOUBLE_g) X(H5Pget_fill_value)
// clang-format on

static struct {
  HDF5_SYMBOLS(SYMBOL_POINTER)
} h5;

enum { MOST_LINKS = 1000000, MOST_ATTRIBUTE_BYTES = 64 << 20 };
enum { FREE_ALLOWANCE = 512 << 20, MOST_EXPANSION = 1000 };
enum { READ_ONLY = 0 }; // H5F_ACC_RDONLY, which hides calls

bool is_hdf5(Bytes file) {
  // A block of the user's may come first, as in MATLAB's files.
  for (size_t at = 0; at < file.size; at = at ? 2 * at : 512)
    if (bytes_start_with(bytes_from(file, at), "\x89HDF\r\n\x1a\n", 8)) return true;
  return false;
}

// Every kind of handle closes when its count falls to zero.
static void release(hid_t id) {
  if (id > 0) h5.H5Idec_ref(id);
}

// ---- Crashes ----

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
static struct sigaction actions_before[COUNT_OF(fatal_signals)];
static const char *volatile crash_message, *volatile crash_leftover;

static void report_crash(int number) {
  (void)number;
  if (crash_leftover) unlink(crash_leftover);
  ssize_t ignored = write(STDERR_FILENO, crash_message, strlen(crash_message));
  (void)ignored;
  _exit(1);
}

static void catch_crashes(const char *message) {
  static char spare_stack[1 << 16]; // a cycle in the file overflows the usual one
  stack_t stack;
  if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  crash_message = message;
  struct sigaction action = {.sa_handler = report_crash, .sa_flags = SA_ONSTACK};
  for (int i = 0; i < COUNT_OF(fatal_signals); i++)
    sigaction(fatal_signals[i], &action, &actions_before[i]);
}

void hdf5_remove_on_crash(const char *path) {
  crash_leftover = path;
}

// ---- Listing ----

static const char *describe_type(hid_t type, NumberType *number) {
  size_t size = h5.H5Tget_size(type);
  H5T_class_t class = h5.H5Tget_class(type);
  if (class == H5T_STRING) return "holds text";
  if (class == H5T_COMPOUND) return "holds records or complex numbers";
  if (class == H5T_FLOAT) {
    *number = size <= 4 ? NUMBER_F32 : NUMBER_F64;
  } else if ((class == H5T_INTEGER || class == H5T_ENUM) && size <= 8) { // h5py's bool is an enum
    *number = size == 1 ? NUMBER_U8 : size == 2 ? NUMBER_U16 : size <= 4 ? NUMBER_U32 : NUMBER_U64;
    *number += h5.H5Tget_sign(type) == H5T_SGN_2;
  } else {
    return "does not hold plain numbers";
  }
  return NULL;
}

static const char *describe_shape(hid_t space, Array *form) {
  hsize_t lengths[H5S_MAX_RANK];
  int rank = h5.H5Sget_simple_extent_ndims(space);
  if (rank < 0 || rank > ARRAY_MAX_RANK || h5.H5Sget_simple_extent_dims(space, lengths, NULL) < 0)
    return "is damaged";
  form->rank = rank;
  for (int axis = 0; axis < rank; axis++) form->shape[axis] = (int64_t)lengths[axis];
  if (!array_lay_out(form, false)) return "has an impossible shape";
  return h5.H5Sget_simple_extent_npoints(space) == array_size(form) ? NULL : "has no values";
}

static const char *describe_storage(hid_t creation, Hdf5Array *array) {
  H5D_layout_t layout = h5.H5Pget_layout(creation);
  if (layout == H5D_VIRTUAL || h5.H5Pget_external_count(creation) != 0)
    return "keeps its values in other files; `h5repack -l CONTI` gathers them";
  h5.H5Pget_fill_value(creation, *h5.H5T_NATIVE_DOUBLE_g, &array->fill);
  hsize_t chunk[H5S_MAX_RANK];
  if (layout == H5D_CHUNKED && h5.H5Pget_chunk(creation, H5S_MAX_RANK, chunk) > 0 && chunk[0])
    array->chunk_rows = (int64_t)chunk[0];
  return h5.H5Pall_filters_avail(creation) > 0
             ? NULL
             : "is compressed by a filter that is not installed; save it with gzip";
}

static void add_array(Hdf5 *file, const char *path, hid_t dataset) {
  Hdf5Array *array = NEW(file->arena, Hdf5Array);
  *array = (Hdf5Array){.path = arena_format(file->arena, "%s", path), .chunk_rows = 1};
  hid_t type = h5.H5Dget_type(dataset), space = h5.H5Dget_space(dataset);
  hid_t creation = h5.H5Dget_create_plist(dataset);
  array->problem = describe_type(type, &array->form.type);
  if (!array->problem) array->problem = describe_shape(space, &array->form);
  if (!array->problem) array->problem = describe_storage(creation, array);
  release(type);
  release(space);
  release(creation);
  PUSH(file->arena, file->arrays, array);
  *table_place(&file->by_path, path, strlen(path)) = array;
}

static herr_t refuse_link(const char *from, const char *group, const char *to, const char *object,
                          unsigned *mode, hid_t access, void *context) {
  (void)from, (void)group, (void)to, (void)object, (void)access, (void)context;
  *mode = READ_ONLY;
  return -1;
}

static hid_t links_within; // an access list under which no path leaves the file

typedef struct {
  Hdf5 *file;
  int links;
} GroupVisit;

static herr_t visit_link(hid_t root, const char *path, const H5L_info_t *link, void *context) {
  GroupVisit *visit = context;
  hid_t object = h5.H5Oopen(root, path, links_within);
  if (object < 0 && link->type == H5L_TYPE_HARD) return -1;
  if (object > 0 && h5.H5Iget_type(object) == H5I_DATASET) add_array(visit->file, path, object);
  release(object);
  return ++visit->links > MOST_LINKS;
}

// ---- Opening ----

static bool start_library(Error *error) {
  if (links_within) return true;
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0); // parallel file systems often have no locks
  if (!open_on_demand(TFCC_HDF5_LIBRARY, (const char *[]){HDF5_SYMBOLS(SYMBOL_NAME) NULL}, &h5,
                      error))
    return false;
  h5.H5open();
  h5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  links_within = h5.H5Pcreate(*h5.H5P_CLS_LINK_ACCESS_ID_g);
  return h5.H5Pset_elink_cb(links_within, refuse_link, NULL) >= 0 ||
         FAIL(error, "libhdf5 does not start");
}

static hid_t open_file_or_image(const char *name, Bytes bytes) {
  struct stat status;
  if (stat(name, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size == bytes.size)
    return h5.H5Fopen(name, READ_ONLY, H5P_DEFAULT);
  hid_t access = h5.H5Pcreate(*h5.H5P_CLS_FILE_ACCESS_ID_g);
  h5.H5Pset_fapl_core(access, 1 << 16, false);
  h5.H5Pset_file_image(access, (void *)bytes.data, bytes.size);
  hid_t id = h5.H5Fopen("/dev/null/image", READ_ONLY, access); // a name that no file may have
  release(access);
  return id;
}

bool hdf5_open(Hdf5 *file, Arena *arena, const char *name, Bytes bytes, Error *error) {
  *file = (Hdf5){.arena = arena, .name = name, .by_path.arena = arena};
  file->allowance = FREE_ALLOWANCE + (uint64_t)bytes.size * MOST_EXPANSION;
  if (!start_library(error)) return false;
  catch_crashes(arena_format(arena, "tfcc: error: %s is so damaged that libhdf5 crashed\n", name));
  file->id = open_file_or_image(name, bytes);
  GroupVisit visit = {.file = file};
  herr_t result =
      file->id < 0 ? -1 : h5.H5Lvisit(file->id, H5_INDEX_NAME, H5_ITER_INC, visit_link, &visit);
  if (result == 0) return true;
  hdf5_close(file);
  if (result > 0)
    return FAIL(error, "%s holds more than the limit of %d objects", name, MOST_LINKS);
  return FAIL(error, "%s is truncated or damaged, or is still being written", name);
}

void hdf5_close(Hdf5 *file) {
  if (!file->id) return;
  release(file->id);
  file->id = 0;
  for (int i = 0; i < COUNT_OF(fatal_signals); i++)
    sigaction(fatal_signals[i], &actions_before[i], NULL);
}

// ---- Arrays ----

const Hdf5Array *hdf5_find(const Hdf5 *file, const char *path) {
  return table_find(&file->by_path, path, strlen(path));
}

bool hdf5_admit(Hdf5 *file, const Hdf5Array *array, Error *error) {
  const char *path = printable(file->arena, array->path);
  if (array->problem) return FAIL(error, "%s: the array %s %s", file->name, path, array->problem);
  if (array_bytes(&array->form) > file->allowance)
    return FAIL(error,
                "%s: with %s, its arrays expand past the limit of %d times its size and %d MiB",
                file->name, path, MOST_EXPANSION, FREE_ALLOWANCE >> 20);
  file->allowance -= array_bytes(&array->form);
  return true;
}

static hid_t native_type(NumberType type) {
  const hid_t *const types[] = {
      [NUMBER_U8] = h5.H5T_NATIVE_UINT8_g,   [NUMBER_I8] = h5.H5T_NATIVE_INT8_g,
      [NUMBER_U16] = h5.H5T_NATIVE_UINT16_g, [NUMBER_I16] = h5.H5T_NATIVE_INT16_g,
      [NUMBER_U32] = h5.H5T_NATIVE_UINT32_g, [NUMBER_I32] = h5.H5T_NATIVE_INT32_g,
      [NUMBER_U64] = h5.H5T_NATIVE_UINT64_g, [NUMBER_I64] = h5.H5T_NATIVE_INT64_g,
      [NUMBER_F32] = h5.H5T_NATIVE_FLOAT_g,  [NUMBER_F64] = h5.H5T_NATIVE_DOUBLE_g};
  return *types[type];
}

bool hdf5_read(const Hdf5 *file, const Hdf5Array *array, int64_t first, int64_t rows,
               NumberType type, void *values, Error *error) {
  hsize_t start[H5S_MAX_RANK] = {(hsize_t)first}, count[H5S_MAX_RANK] = {(hsize_t)rows};
  int rank = array->form.rank;
  for (int axis = 1; axis < rank; axis++) count[axis] = (hsize_t)array->form.shape[axis];
  hid_t dataset = h5.H5Oopen(file->id, array->path, links_within);
  hid_t space = h5.H5Dget_space(dataset), memory = h5.H5Screate_simple(rank, count, NULL);
  bool done =
      (!rank || h5.H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL) >= 0) &&
      h5.H5Dread(dataset, native_type(type), memory, space, H5P_DEFAULT, values) >= 0;
  release(memory);
  release(space);
  release(dataset);
  return done || FAIL(error, "%s: the array %s is damaged", file->name,
                      printable(file->arena, array->path));
}

// ---- Attributes ----

typedef struct {
  hid_t id, type;
  int64_t count; // 0 if it is absent
} Attribute;

static Attribute open_attribute(const Hdf5 *file, const char *path, const char *name) {
  Attribute attribute = {.id = h5.H5Aopen_by_name(file->id, path, name, H5P_DEFAULT, links_within)};
  if (attribute.id < 0) return attribute;
  attribute.type = h5.H5Aget_type(attribute.id);
  hid_t space = h5.H5Aget_space(attribute.id);
  hssize_t count = h5.H5Sget_simple_extent_npoints(space);
  size_t size = h5.H5Tget_size(attribute.type);
  if (count > 0 && size && (size_t)count <= MOST_ATTRIBUTE_BYTES / size) attribute.count = count;
  release(space);
  return attribute;
}

static void close_attribute(Attribute attribute) {
  release(attribute.type);
  release(attribute.id);
}

static void read_texts(Arena *arena, Attribute attribute, Hdf5Texts *texts) {
  size_t size = h5.H5Tget_size(attribute.type);
  bool are_pointers = h5.H5Tis_variable_str(attribute.type) > 0;
  void *values =
      arena_allocate(arena, (size_t)attribute.count, are_pointers ? sizeof(char *) : size);
  if (h5.H5Aread(attribute.id, attribute.type, values) < 0) return;
  for (size_t i = 0; i < (size_t)attribute.count; i++) {
    char *text = are_pointers ? ((char **)values)[i] : (char *)values + i * size;
    PUSH(arena, *texts,
         arena_format(arena, "%.*s", are_pointers ? MOST_ATTRIBUTE_BYTES : (int)size,
                      text ? text : ""));
    if (are_pointers) h5.H5free_memory(text);
  }
}

Hdf5Texts hdf5_texts(const Hdf5 *file, const char *path, const char *attribute) {
  Hdf5Texts texts = {0};
  Attribute found = open_attribute(file, path, attribute);
  if (found.count && h5.H5Tget_class(found.type) == H5T_STRING)
    read_texts(file->arena, found, &texts);
  close_attribute(found);
  return texts;
}

const char *hdf5_text(const Hdf5 *file, const char *path, const char *attribute) {
  Hdf5Texts texts = hdf5_texts(file, path, attribute);
  return texts.count == 1 ? texts.items[0] : NULL;
}

bool hdf5_has_attribute(const Hdf5 *file, const char *path, const char *attribute) {
  Attribute found = open_attribute(file, path, attribute);
  close_attribute(found);
  return found.count;
}

bool hdf5_attribute_is_float(const Hdf5 *file, const char *path, const char *attribute) {
  Attribute found = open_attribute(file, path, attribute);
  bool is_float = found.count && h5.H5Tget_class(found.type) == H5T_FLOAT;
  close_attribute(found);
  return is_float;
}

int hdf5_numbers(const Hdf5 *file, const char *path, const char *attribute, double *values,
                 int most) {
  Attribute found = open_attribute(file, path, attribute);
  bool done = found.count && found.count <= most &&
              h5.H5Aread(found.id, native_type(NUMBER_F64), values) >= 0;
  close_attribute(found);
  return done ? (int)found.count : 0;
}

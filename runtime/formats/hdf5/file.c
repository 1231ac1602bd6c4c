#include "runtime/formats/hdf5/file.h"

#include "runtime/formats/hdf5/library.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MOST_LINKS = 1000000, MOST_ATTRIBUTE_BYTES = 64 << 20 };
enum { FREE_ALLOWANCE = 512 << 20, MOST_EXPANSION = 1000 };

bool is_hdf5(Bytes file) {
  // A block of the user's may come first, as in MATLAB's files.
  for (size_t at = 0; at < file.size; at = at ? 2 * at : 512)
    if (bytes_start_with(bytes_from(file, at), "\x89HDF\r\n\x1a\n", 8)) return true;
  return false;
}

typedef struct Hdf5Block {
  struct Hdf5Block *older;
  max_align_t bytes[];
} Hdf5Block;

// Zeroed, and freed when the file is closed.
static void *allocate(const Hdf5 *file, size_t size) {
  Hdf5Block *block = heap_zeroed(1, sizeof *block + size);
  block->older = *file->memory;
  *file->memory = block;
  return block->bytes;
}

static char *copy_text(const Hdf5 *file, const char *text, size_t most) {
  size_t size = strnlen(text, most);
  return memcpy(allocate(file, size + 1), text, size);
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
             : "is compressed by a filter that is not installed; name its folder in "
               "HDF5_PLUGIN_PATH, or save it with gzip";
}

static void add_array(Hdf5 *file, const char *path, hid_t dataset) {
  Hdf5Array *array = allocate(file, sizeof *array);
  char *label = copy_text(file, path, SIZE_MAX / 2);
  *array = (Hdf5Array){copy_text(file, path, SIZE_MAX / 2), label, .chunk_rows = 1};
  for (; *label; label++)
    if (iscntrl((unsigned char)*label)) *label = '?';
  hid_t type = h5.H5Dget_type(dataset), space = h5.H5Dget_space(dataset);
  hid_t creation = h5.H5Dget_create_plist(dataset);
  array->problem = describe_type(type, &array->form.type);
  array->is_text = h5.H5Tget_class(type) == H5T_STRING && !describe_shape(space, &array->form) &&
                   !describe_storage(creation, array);
  if (!array->problem) array->problem = describe_shape(space, &array->form);
  if (!array->problem) array->problem = describe_storage(creation, array);
  h5_release(type);
  h5_release(space);
  h5_release(creation);
  json_object_set_new_nocheck(file->by_path, path, json_integer(file->arrays.count));
  HEAP_PUSH(file->arrays.items, file->arrays.count, array);
}

typedef struct {
  Hdf5 *file;
  int links;
} GroupVisit;

static herr_t visit_link(hid_t root, const char *path, const H5L_info_t *link, void *context) {
  GroupVisit *visit = context;
  hid_t object = h5.H5Oopen(root, path, h5.links_within);
  if (object < 0 && link->type == H5L_TYPE_HARD) return -1;
  if (object > 0 && h5.H5Iget_type(object) == H5I_DATASET) add_array(visit->file, path, object);
  h5_release(object);
  return ++visit->links > MOST_LINKS;
}

// ---- Opening ----

static hid_t open_file_or_image(const char *name, Bytes bytes) {
  struct stat status;
  if (!bytes.data ||
      (stat(name, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size == bytes.size))
    return h5.H5Fopen(name, READ_ONLY, H5P_DEFAULT);
  hid_t access = h5.H5Pcreate(*h5.H5P_CLS_FILE_ACCESS_ID_g);
  h5.H5Pset_fapl_core(access, 1 << 16, false);
  h5.H5Pset_file_image(access, (void *)bytes.data, bytes.size);
  hid_t id = h5.H5Fopen("/dev/null/image", READ_ONLY, access); // a name that no file may have
  h5_release(access);
  return id;
}

bool hdf5_open(Hdf5 *file, const char *name, Bytes bytes, Error *error) {
  *file = (Hdf5){.name = name};
  if (!h5_start(error)) return false;
  file->by_path = json_object();
  file->memory = heap_zeroed(1, sizeof *file->memory);
  file->allowance = FREE_ALLOWANCE + (uint64_t)bytes.size * MOST_EXPANSION;
  h5_blame(name);
  file->id = open_file_or_image(name, bytes);
  GroupVisit visit = {.file = file};
  herr_t result =
      file->id < 0 ? -1 : h5.H5Lvisit(file->id, H5_INDEX_NAME, H5_ITER_INC, visit_link, &visit);
  if (result == 0) return true;
  hdf5_close(file);
  if (result > 0)
    return FAIL(error, "%s holds more than the limit of %d objects", name, MOST_LINKS);
  return FAIL(error,
              "%s is truncated or damaged, or is still being written, or needs a newer libhdf5, "
              "which TFCC_LIBHDF5 may name",
              name);
}

void hdf5_close(Hdf5 *file) {
  if (!file->memory) return;
  h5_release(file->id);
  h5_blame(NULL);
  for (Hdf5Block *block = *file->memory, *older = NULL; block; block = older) {
    older = block->older;
    free(block);
  }
  free(file->memory);
  free(file->arrays.items);
  json_decref(file->by_path);
  *file = (Hdf5){.name = file->name};
}

// ---- Arrays ----

const Hdf5Array *hdf5_find(const Hdf5 *file, const char *path) {
  const json_t *index = json_object_get(file->by_path, path);
  return index ? file->arrays.items[json_integer_value(index)] : NULL;
}

bool hdf5_admit(Hdf5 *file, const Hdf5Array *array, Error *error) {
  const char *path = array->label;
  if (array->problem) return FAIL(error, "%s: the array %s %s", file->name, path, array->problem);
  if (array_bytes(&array->form) > file->allowance)
    return FAIL(error,
                "%s: with %s, its arrays expand past the limit of %d times its size and %d MiB",
                file->name, path, MOST_EXPANSION, FREE_ALLOWANCE >> 20);
  file->allowance -= array_bytes(&array->form);
  return true;
}

bool hdf5_read(const Hdf5 *file, const Hdf5Array *array, int64_t first, int64_t rows,
               NumberType type, void *values, Error *error) {
  hid_t dataset = h5.H5Oopen(file->id, array->path, h5.links_within);
  bool done = h5_read_slab(dataset, first, rows, type, values);
  h5_release(dataset);
  return done || FAIL(error, "%s: the array %s is damaged", file->name, array->label);
}

// `values` holds `count` strings of that type. NetCDF writes each as `letters` strings of one byte.
static Hdf5Texts take_texts(const Hdf5 *file, hid_t type, void *values, int64_t count,
                            int64_t letters) {
  size_t size = h5.H5Tget_size(type) * (size_t)letters;
  bool are_pointers = h5.H5Tis_variable_str(type) > 0;
  Hdf5Texts texts = {allocate(file, (size_t)count * sizeof(char *)), (int)count};
  for (size_t i = 0; i < (size_t)count; i++) {
    char *text = are_pointers ? ((char **)values)[i] : (char *)values + i * size;
    texts.items[i] = copy_text(file, text ? text : "", are_pointers ? MOST_ATTRIBUTE_BYTES : size);
    if (are_pointers) h5.H5free_memory(text);
  }
  return texts;
}

Hdf5Texts hdf5_read_texts(const Hdf5 *file, const Hdf5Array *array) {
  hid_t dataset = h5.H5Oopen(file->id, array->path, h5.links_within),
        type = h5.H5Dget_type(dataset);
  const Array *form = &array->form;
  size_t size = h5.H5Tget_size(type);
  bool is_list = form->rank == 1 || (form->rank == 2 && size == 1);
  double bytes = (double)array_size(form) * (double)size;
  AUTO(buffer_free) HostBuffer values = {0};
  Hdf5Texts texts = {0};
  if (is_list && form->shape[0] <= INT32_MAX && bytes <= (double)file->allowance &&
      buffer_allocate(&values, (size_t)bytes, file->name, IGNORED_ERROR) &&
      h5.H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data) >= 0)
    texts =
        take_texts(file, type, values.data, form->shape[0], form->rank == 2 ? form->shape[1] : 1);
  h5_release(type);
  h5_release(dataset);
  return texts;
}

// ---- Attributes ----

typedef struct {
  hid_t id, type;
  int64_t count; // 0 if it is absent
} OpenAttribute;

static OpenAttribute open_attribute(const Hdf5 *file, const char *path, const char *name) {
  OpenAttribute attribute = {
      .id = h5.H5Aopen_by_name(file->id, path, name, H5P_DEFAULT, h5.links_within)};
  if (attribute.id < 0) return attribute;
  attribute.type = h5.H5Aget_type(attribute.id);
  hid_t space = h5.H5Aget_space(attribute.id);
  hssize_t count = h5.H5Sget_simple_extent_npoints(space);
  size_t size = h5.H5Tget_size(attribute.type);
  if (count > 0 && size && (size_t)count <= MOST_ATTRIBUTE_BYTES / size) attribute.count = count;
  h5_release(space);
  return attribute;
}

static void close_attribute(OpenAttribute attribute) {
  h5_release(attribute.type);
  h5_release(attribute.id);
}

Hdf5Texts hdf5_texts(const Hdf5 *file, const char *path, const char *attribute) {
  Hdf5Texts texts = {0};
  OpenAttribute found = open_attribute(file, path, attribute);
  if (found.count && h5.H5Tget_class(found.type) == H5T_STRING) {
    AUTO_FREE void *values = heap_zeroed((size_t)found.count, h5.H5Tget_size(found.type));
    if (h5.H5Aread(found.id, found.type, values) >= 0)
      texts = take_texts(file, found.type, values, found.count, 1);
  }
  close_attribute(found);
  return texts;
}

const char *hdf5_text(const Hdf5 *file, const char *path, const char *attribute) {
  Hdf5Texts texts = hdf5_texts(file, path, attribute);
  return texts.count == 1 ? texts.items[0] : NULL;
}

static Attribute hdf5_attribute(const Hdf5 *file, const char *path, const char *name) {
  OpenAttribute found = open_attribute(file, path, name);
  Attribute attribute = {.is_present = found.count > 0};
  if (found.count && found.count <= MOST_MARKERS && !describe_type(found.type, &attribute.type) &&
      h5.H5Aread(found.id, h5_native_type(NUMBER_F64), attribute.numbers) >= 0)
    attribute.count = (int)found.count;
  close_attribute(found);
  const char *text = found.count && !attribute.count ? hdf5_text(file, path, name) : NULL;
  if (text) snprintf(attribute.text, sizeof attribute.text, "%s", text);
  return attribute;
}

// ---- NetCDF ----

Attribute hdf5_attribute_at(const void *context, const char *name) {
  const Hdf5Place *place = context;
  return hdf5_attribute(place->file, place->path, name);
}

bool hdf5_conventions(const Hdf5 *file, const Hdf5Array *array, Conventions *conventions,
                      Error *error) {
  NumberType type = array->form.type;
  bool is_filled = array->fill == default_fill(type) ||
                   (number_size(type) > 1 && hdf5_attribute(file, ".", "_NCProperties").is_present);
  AttributeOwner owner = {file->name, array->label,      type,
                          is_filled,  hdf5_attribute_at, &(Hdf5Place){file, array->path}};
  return conventions_read(&owner, conventions, error);
}

bool hdf5_is_bare_dimension(const Hdf5 *file, const Hdf5Array *array) {
  const char *name = hdf5_text(file, array->path, "NAME");
  return name && strstr(name, "This is a netCDF dimension but not a netCDF variable") == name;
}

static const char *referred_array(const Hdf5 *file, hobj_ref_t reference) {
  for (int i = 0; i < file->arrays.count; i++) {
    const Hdf5Array *array = file->arrays.items[i];
    hobj_ref_t own = 0;
    if (array->form.rank == 1 && h5.H5Rcreate(&own, file->id, array->path, H5R_OBJECT, -1) >= 0 &&
        own == reference)
      return array->label;
  }
  return "";
}

Hdf5Texts hdf5_dimensions(const Hdf5 *file, const Hdf5Array *array) {
  Hdf5Texts names = {allocate(file, ARRAY_MAX_RANK * sizeof(char *)), 0};
  const char *kind = hdf5_text(file, array->path, "CLASS");
  if (array->form.rank == 1 && kind && strcmp(kind, "DIMENSION_SCALE") == 0)
    names.items[names.count++] = array->label;
  OpenAttribute found = open_attribute(file, array->path, "DIMENSION_LIST");
  hvl_t lists[ARRAY_MAX_RANK];
  if (!names.count && found.count && found.count == array->form.rank &&
      h5.H5Tget_class(found.type) == H5T_VLEN && h5.H5Aread(found.id, found.type, lists) >= 0)
    for (const hvl_t *list = lists; list < lists + found.count; list++) {
      names.items[names.count++] = list->len ? referred_array(file, *(hobj_ref_t *)list->p) : "";
      h5.H5free_memory(list->p);
    }
  close_attribute(found);
  return names;
}

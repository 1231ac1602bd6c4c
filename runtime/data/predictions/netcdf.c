// Predictions as a NetCDF-4 file, on the source's coordinates. The rows are its time axis if their
// times rise. A forecast has a `lead` axis. One of one step has the time that it is for; one of
// several has the time of its own row, and `valid_time`.
#include "runtime/data/predictions/writer.h"

#include "runtime/formats/netcdf.h"
#include "runtime/support/json.h"

#include <stdlib.h>

typedef struct {
  int file;
  bool is_open;
  int status; // the first failure
  json_t *names;
  json_t *dimensions;      // their numbers, by the source's names
  int rows, lead, classes; // two dimensions and a variable, or -1
  const char *valid_time;  // that variable's name, or NULL
  int outputs[];
} NetcdfOutput;

static void note(NetcdfOutput *out, int status) {
  if (!out->status) out->status = status;
}

static void put_text(NetcdfOutput *out, int variable, const char *name, const char *text) {
  if (text && *text) note(out, nc.nc_put_att_text(out->file, variable, name, strlen(text), text));
}

static int add_dimension(NetcdfOutput *out, const char *name, int64_t length) {
  int dimension = 0;
  note(out, nc.nc_def_dim(out->file, name, (size_t)length, &dimension));
  return dimension;
}

static int add_axis_of(NetcdfOutput *out, const char *name, int axis, int64_t length) {
  AUTO_FREE char *own = heap_format("%s_axis_%d", name, axis);
  return add_dimension(out, fresh_array_name(out->names, own), length);
}

static int add_variable(NetcdfOutput *out, const char *name, nc_type type, int rank,
                        const int *dimensions) {
  int variable = 0;
  note(out, nc.nc_def_var(out->file, name, type, rank, dimensions, &variable));
  return variable;
}

static void put_rows(NetcdfOutput *out, int variable, const Array *form, int64_t first,
                     const void *values) {
  size_t start[ARRAY_MAX_RANK] = {(size_t)first}, count[ARRAY_MAX_RANK];
  for (int axis = 0; axis < form->rank; axis++) count[axis] = (size_t)form->shape[axis];
  note(out, nc.nc_put_vara(out->file, variable, start, count, values));
}

// ---- Captions ----

static void write_caption(NetcdfOutput *out, const char *name, const Caption *caption,
                          int second_axis) {
  const Array *form = &caption->numbers;
  int dimensions[ARRAY_MAX_RANK] = {out->rows};
  if (!form->data) {
    AUTO_FREE const char **texts = heap_zeroed((size_t)caption->texts.count, sizeof *texts);
    for (int64_t i = 0; i < caption->texts.count; i++) texts[i] = texts_at(&caption->texts, i);
    put_rows(out, add_variable(out, name, NC_STRING, 1, dimensions),
             &(Array){.rank = 1, .shape = {caption->texts.count}}, 0, (const void *)texts);
    return;
  }
  for (int axis = 1; axis < form->rank; axis++)
    dimensions[axis] =
        second_axis >= 0 ? second_axis : add_axis_of(out, name, axis, form->shape[axis]);
  int variable =
      add_variable(out, name, caption->is_whole ? NC_INT64 : NC_DOUBLE, form->rank, dimensions);
  if (caption->are_dates) {
    put_text(out, variable, "units", "seconds since 1970-01-01 00:00:00");
    put_text(out, variable, "calendar", calendar_name(caption->calendar));
  }
  note(out, nc.nc_put_var_double(out->file, variable, (const double *)form->data));
}

static bool rises(const Caption *times) {
  const double *values = (const double *)times->numbers.data;
  for (int64_t i = 1; i < times->numbers.shape[0]; i++)
    if (!(values[i] > values[i - 1])) return false;
  return true;
}

static void write_captions(NetcdfOutput *out, const Captions *captions, int64_t rows) {
  const Caption *forecast = &captions->forecast_times;
  int64_t steps = forecast->name ? caption_width(forecast) : 0;
  const Caption *times = steps == 1 ? forecast : &captions->own_time;
  const char *name = times->name ? fresh_array_name(out->names, times->name) : NULL;
  out->rows =
      add_dimension(out, name && rises(times) ? name : fresh_array_name(out->names, "row"), rows);
  if (name) write_caption(out, name, times, -1);
  if (steps > 0) {
    const char *lead = fresh_array_name(out->names, "lead");
    out->lead = add_dimension(out, lead, steps);
    AUTO_FREE double *numbers = heap_zeroed((size_t)steps, sizeof *numbers);
    for (int64_t i = 0; i < steps; i++) numbers[i] = (double)i + 1;
    note(out,
         nc.nc_put_var_double(out->file, add_variable(out, lead, NC_INT, 1, &out->lead), numbers));
  }
  if (steps > 1)
    write_caption(out, out->valid_time = fresh_array_name(out->names, "valid_time"), forecast,
                  out->lead);
  for (const Caption *kept = captions->kept; kept && kept < captions->kept + captions->kept_count;
       kept++)
    if (!name || times == forecast || strcmp(kept->name, times->name) != 0)
      write_caption(out, fresh_array_name(out->names, kept->name), kept, -1);
}

// ---- Outputs ----

static int grid_dimension(NetcdfOutput *out, const json_t *axis) {
  const json_t *known = json_object_get(out->dimensions, json_text_at(axis, "name")),
               *values = json_object_get(axis, "values");
  if (known) return (int)json_integer_value(known);
  const char *name = fresh_array_name(out->names, basename(json_text_at(axis, "name")));
  int dimension = add_dimension(out, name, json_integer_at(axis, "length"));
  json_object_set_new(out->dimensions, json_text_at(axis, "name"), json_integer(dimension));
  if (!values) return dimension;
  AUTO_FREE double *numbers = heap_zeroed(json_array_size(values), sizeof *numbers);
  for (size_t i = 0; i < json_array_size(values); i++)
    numbers[i] = json_real_value_in(NUMBER_F64, json_array_get(values, i));
  int variable = add_variable(out, name, netcdf_type_of((NumberType)json_integer_at(axis, "type")),
                              1, &dimension);
  FOR_EACH_MEMBER (attribute, json_object_get(axis, "attributes"))
    put_text(out, variable, attribute.key, json_string_value(attribute.value));
  note(out, nc.nc_put_var_double(out->file, variable, numbers));
  return dimension;
}

// The grid's axes are sought among the output's, in their order and by their lengths.
static int define_output(NetcdfOutput *out, const Captions *captions, const TfccTensor *tensor,
                         const char *name) {
  int dimensions[TFCC_MAX_RANK + 1] = {out->rows};
  bool leads = out->lead >= 0 && tensor->rank > (int)json_array_size(captions->axes) &&
               tensor->shape[0] == caption_width(&captions->forecast_times);
  if (leads) dimensions[1] = out->lead;
  size_t next = 0;
  for (int axis = leads; axis < tensor->rank; axis++) {
    size_t found = next;
    while (found < json_array_size(captions->axes) &&
           json_integer_at(json_array_get(captions->axes, found), "length") != tensor->shape[axis])
      found++;
    const json_t *own = json_array_get(captions->axes, found);
    dimensions[axis + 1] =
        own ? grid_dimension(out, own) : add_axis_of(out, name, axis + 1, tensor->shape[axis]);
    if (own) next = found + 1;
  }
  int variable =
      add_variable(out, name, netcdf_type_of(tensor->type), tensor->rank + 1, dimensions);
  if (leads) put_text(out, variable, "coordinates", out->valid_time);
  return variable;
}

static bool check(const Predictions *predictions, Error *error) {
  const NetcdfOutput *out = predictions->state;
  return !out->status ||
         FAIL(error, "cannot write %s: %s", predictions->request.path, nc.nc_strerror(out->status));
}

static void define_all(const Predictions *predictions, NetcdfOutput *out) {
  const TfccEntry *entry = predictions->entry;
  AUTO_FREE const char **names = heap_zeroed((size_t)entry->output_count, sizeof *names);
  for (int i = 0; i < entry->output_count; i++)
    names[i] = fresh_array_name(out->names, entry->outputs[i].tensor.name);
  write_captions(out, predictions->request.captions, predictions->request.rows);
  for (int i = 0; i < entry->output_count; i++)
    out->outputs[i] =
        define_output(out, predictions->request.captions, &entry->outputs[i].tensor, names[i]);
  if (predictions->classes)
    out->classes =
        add_variable(out, fresh_array_name(out->names, "class"), NC_STRING, 1, &out->rows);
  else
    put_text(out, out->outputs[0], "units",
             json_text_at(json_object_get(predictions->schema, "target"), "units"));
}

static bool begin(Predictions *predictions, Error *error) {
  NetcdfOutput *out = predictions->state =
      heap_zeroed(1, sizeof *out + (size_t)predictions->entry->output_count * sizeof(int));
  out->names = json_object();
  out->dimensions = json_object();
  out->lead = out->classes = -1;
  if (!predictions_begin_file(predictions, predictions->request.path, error)) return false;
  AUTO_FREE char *path =
      predictions->files->temporary ? realpath(predictions->files->temporary, NULL) : NULL;
  if (!path) return FAIL(error, "%s must be a plain file", predictions->request.path);
  HOLD_FILE_LIBRARIES;
  if (!netcdf_start(error)) return false;
  note(out, nc.nc_create(path, NC_NETCDF4 | NC_CLOBBER, &out->file));
  out->is_open = !out->status;
  if (out->is_open) define_all(predictions, out);
  return check(predictions, error);
}

static bool add(Predictions *predictions, void *const *outputs, int64_t rows, Error *error) {
  NetcdfOutput *out = predictions->state;
  const TfccOutput *all = predictions->entry->outputs;
  AUTO_FREE const char **classes = heap_zeroed((size_t)rows, sizeof *classes);
  for (int64_t row = 0; predictions->classes && row < rows; row++)
    classes[row] = predicted_class(predictions, output_row(all, outputs[0], row));
  HOLD_FILE_LIBRARIES;
  for (int i = 0; i < predictions->entry->output_count; i++) {
    Array form = output_form(&all[i], all[i].batched ? rows : 1);
    for (int64_t row = 0; row < rows; row += form.shape[0])
      put_rows(out, out->outputs[i], &form, predictions->done + row, outputs[i]);
  }
  if (predictions->classes)
    put_rows(out, out->classes, &(Array){.rank = 1, .shape = {rows}}, predictions->done,
             (const void *)classes);
  return check(predictions, error);
}

static void close_file(NetcdfOutput *out) {
  HOLD_FILE_LIBRARIES;
  if (out->is_open) note(out, nc.nc_close(out->file));
  out->is_open = false;
}

static bool end(Predictions *predictions, Error *error) {
  close_file(predictions->state);
  return check(predictions, error);
}

static void release(Predictions *predictions) {
  NetcdfOutput *out = predictions->state;
  close_file(out);
  json_decref(out->names);
  json_decref(out->dimensions);
}

const PredictionWriter NETCDF_WRITER = {begin, add, end, release};

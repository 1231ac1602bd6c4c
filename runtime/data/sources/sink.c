#include "runtime/data/sources/sink.h"

#include "runtime/support/elements.h"

enum { BLOCK = 512 };

static void decode(const DataSink *sink, double *values, int64_t count) {
  if (sink->conventions) {
    conventions_mask(sink->conventions, values, count, &(MaskCounts){0});
    conventions_unpack(sink->conventions, values, count);
  }
  for (int k = 0; sink->codes && k < sink->codes->count; k++) {
    double code = sink->codes->values[k], as_f32 = (float)code;
    for (int64_t i = 0; i < count; i++)
      if (values[i] == code || values[i] == as_f32) values[i] = NAN;
  }
  for (int64_t i = 0; sink->time.unit > 0 && i < count; i++)
    values[i] = round((sink->time.origin + values[i] * sink->time.unit) * 1e3) / 1e3;
}

static void take_unfit(DataSink *sink, int64_t at, double value) {
  if (isnan(value) && is_real(sink->type)) return;
  if (isnan(value) && sink->gaps) {
    element_store(sink->type, sink->values, at * sink->step, 0);
    sink->gaps[at / sink->width] = true;
  } else if (!sink->has_misfit || at < sink->misfit) {
    sink->has_misfit = true;
    sink->misfit = at;
    sink->misfit_value = value;
  }
}

// Reals round to a real type, but must not overflow it. No other value may change.
static inline __attribute__((always_inline)) void store(DataSink *sink, NumberType type, int64_t at,
                                                        const double *values, int64_t count,
                                                        bool may_round) {
  unsigned char *to = sink->values;
  for (int64_t i = 0, step = sink->step; i < count; i++) {
    double held = element_store(type, to, (at + i) * step, values[i]);
    if (may_round ? isinf(held) : held != values[i]) take_unfit(sink, at + i, values[i]);
  }
}

void sink_take(void *context, int64_t at, NumberType type, const void *values, int64_t count) {
  DataSink *sink = context;
  if (type == sink->type && sink->step == 1 && !sink->conventions && sink->time.unit == 0 &&
      !(sink->codes && sink->codes->count)) {
    memcpy(sink->values + at * number_size(type), values, (size_t)(count * number_size(type)));
    return;
  }
  bool may_round =
      is_real(sink->type) && (is_real(type) || (sink->conventions && sink->conventions->is_packed));

  Array run = {values, type, .rank = 1, .shape = {count}, .strides = {number_size(type)}};
  double block[BLOCK];
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t part = count - done < BLOCK ? count - done : BLOCK;
    array_read(&run, done, part, block);
    decode(sink, block, part);
    if (sink->type == NUMBER_F32)
      store(sink, NUMBER_F32, at + done, block, part, may_round);
    else
      store(sink, sink->type, at + done, block, part, may_round);
  }
}

void array_give_rows(const Array *array, int64_t first, int64_t rows, RunTaker *take,
                     void *context) {
  int64_t width = array_size(array) / (array->rank ? array->shape[0] : 1), count = rows * width;
  if (array_is_dense(array)) {
    take(context, 0, array->type, array->data + first * width * number_size(array->type), count);
    return;
  }
  long double block[BLOCK]; // room for any type
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t part = count - done < BLOCK ? count - done : BLOCK;
    array_convert_part(array, first * width + done, part, array->type, block);
    take(context, done, array->type, block, part);
  }
}

// Natives that look at values and make new ones at compile time.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/natives/natives.h"

#include <math.h>
#include <string.h>

static Value type_value(Type type) {
  static const TensorType scalars[] = {
      {.type = TYPE_F32}, {.type = TYPE_I32}, {.type = TYPE_U8}, {.type = TYPE_BOOL}};
  return (Value){.kind = VALUE_TYPE, .type = &scalars[type]};
}

#define TYPE_NATIVE(function, type)                                                                \
  static Value function(Evaluator *evaluator, const Value *arguments) {                            \
    (void)evaluator, (void)arguments;                                                              \
    return type_value(type);                                                                       \
  }
TYPE_NATIVE(native_f32, TYPE_F32)
TYPE_NATIVE(native_i32, TYPE_I32)
TYPE_NATIVE(native_u8, TYPE_U8)
TYPE_NATIVE(native_bool, TYPE_BOOL)

static Value native_machine_epsilon(Evaluator *evaluator, const Value *arguments) {
  (void)arguments;
  return float_value(number_epsilon(evaluator->model->real));
}

static Value native_largest_float(Evaluator *evaluator, const Value *arguments) {
  (void)arguments;
  return float_value(number_largest(evaluator->model->real));
}

static Type to_element_type(Evaluator *evaluator, Value value) {
  static const char *const keras_names[] = {"float32", "int32", "uint8", "bool"};
  for (Type type = TYPE_F32; type <= TYPE_BOOL; type++) {
    bool is_named = value.kind == VALUE_STRING && (strcmp(value.string, keras_names[type]) == 0 ||
                                                   strcmp(value.string, type_name(type)) == 0);
    if (type != TYPE_U8 && (is_named || values_equal(evaluator, value, type_value(type))))
      return type;
  }
  fail(evaluator, "the type must be f32, i32 or bool, but is %s", describe(evaluator, value));
}

static Value native_cast(Evaluator *evaluator, const Value *arguments) {
  Value x = arguments[0];
  Type type = to_element_type(evaluator, arguments[1]);
  if (!is_number(x)) return tensor_value(to_type(evaluator, x, type));
  if (type == TYPE_F32) return float_value(number_of(x));
  if (type == TYPE_BOOL) return bool_value(number_of(x) != 0);
  if (x.kind != VALUE_FLOAT) return integer_value(x.integer);
  if (!(fabs(x.number) < 0x1p63)) fail(evaluator, "%g does not fit in an integer", x.number);
  return integer_value((int64_t)x.number);
}

static Value native_array(Evaluator *evaluator, const Value *arguments) {
  if (is_none(arguments[1])) return tensor_value(to_tensor(evaluator, arguments[0]));
  return tensor_value(to_type(evaluator, arguments[0], to_element_type(evaluator, arguments[1])));
}

static Value native_dtype(Evaluator *evaluator, const Value *arguments) {
  return type_value(value_type(evaluator, arguments[0]));
}

static Value native_kind(Evaluator *evaluator, const Value *arguments) {
  (void)evaluator;
  return string_value(kind_name(arguments[0]));
}

static Value native_str(Evaluator *evaluator, const Value *arguments) {
  if (arguments[0].kind == VALUE_STRING) return arguments[0];
  return string_value(value_text(evaluator, known_value(evaluator, arguments[0])));
}

static Value native_shape(Evaluator *evaluator, const Value *arguments) {
  if (is_number(arguments[0])) return list_create(evaluator, 0);
  return shape_value(evaluator, to_tensor(evaluator, arguments[0])->shape);
}

static Value native_len(Evaluator *evaluator, const Value *arguments) {
  Value x = arguments[0];
  if (x.kind == VALUE_LIST) return integer_value(x.count);
  if (x.kind != VALUE_TENSOR || x.node->shape->rank == 0)
    fail(evaluator, "%s has no length", describe(evaluator, x));
  return integer_value(x.node->shape->extents[0]);
}

static Value native_range(Evaluator *evaluator, const Value *arguments) {
  bool from_zero = is_none(arguments[1]);
  int64_t start = from_zero ? 0 : to_integer(evaluator, arguments[0], "`start`");
  int64_t stop = to_integer(evaluator, arguments[!from_zero], "`stop`");
  int64_t step = to_integer(evaluator, arguments[2], "`step`");
  if (step == 0) fail(evaluator, "`step` cannot be 0");
  double count = ceil(((double)stop - (double)start) / (double)step);
  Value list = list_create(evaluator, (int64_t)fmin(fmax(count, 0), 0x1p62));
  for (int i = 0; i < list.count; i++)
    list.items[i] = integer_value((int64_t)((uint64_t)start + (uint64_t)i * (uint64_t)step));
  return list;
}

static Value native_known(Evaluator *evaluator, const Value *arguments) {
  return known_value(evaluator, arguments[0]);
}

static Value native_is_setting(Evaluator *evaluator, const Value *arguments) {
  Value x = arguments[0];
  bool is_scalar = x.kind == VALUE_TENSOR && x.node->shape->rank == 0;
  return bool_value(is_number(x) || (is_scalar && options_behind(evaluator, x.node)));
}

static Value native_integers(Evaluator *evaluator, const Value *arguments) {
  const char *what = to_string(evaluator, arguments[1], "`what`");
  return to_integers(evaluator, arguments[0], arena_format(evaluator->arena, "`%s`", what));
}

static Value native_axis_of(Evaluator *evaluator, const Value *arguments) {
  int added = to_bool(evaluator, arguments[2], "`inserted`");
  return integer_value(to_axis(evaluator, arguments[1], to_tensor(evaluator, arguments[0]), added));
}

static Value native_function(Evaluator *evaluator, const Value *arguments) {
  return (Value){.kind = VALUE_FUNCTION, .function = to_function(evaluator, arguments[0])};
}

const NativeEntry value_natives[] = {
    {"f32", native_f32},
    {"i32", native_i32},
    {"u8", native_u8},
    {"bool", native_bool},
    {"machine_epsilon", native_machine_epsilon},
    {"largest_float", native_largest_float},
    {"cast", native_cast},
    {"array", native_array},
    {"dtype", native_dtype},
    {"kind", native_kind},
    {"str", native_str},
    {"shape", native_shape},
    {"len", native_len},
    {"range", native_range},
    {"known", native_known},
    {"integers", native_integers},
    {"axis_of", native_axis_of},
    {"function", native_function},
    {"is_setting", native_is_setting},
    {NULL, NULL},
};

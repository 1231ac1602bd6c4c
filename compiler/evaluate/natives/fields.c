// Natives that make the types of fields: what a column of the data is, and which rows it takes.
#include "compiler/evaluate/convert.h"
#include "compiler/evaluate/evaluate.h"
#include "compiler/evaluate/natives/natives.h"

#include <string.h>

enum { MOST_LEVELS = 10000000 };

static Value field_value(Evaluator *evaluator, TensorType type) {
  type.field.is_declared = true;
  check_shape(evaluator, &type.shape);
  return (Value){.kind = VALUE_TYPE, .type = arena_copy(evaluator->arena, &type, sizeof type)};
}

static int64_t to_count(Evaluator *evaluator, Value value, const char *what, int64_t most) {
  int64_t count = to_integer(evaluator, value, what);
  if (count < 1 || count > most)
    fail(evaluator, "%s must be from 1 to %lld, but is %lld", what, (long long)most,
         (long long)count);
  return count;
}

static TensorType to_row_type(Evaluator *evaluator, Value value) {
  if (value.kind != VALUE_TYPE || value.type->field.window != WINDOW_OWN)
    fail(evaluator, "expected what one row holds, such as `f32[8]`, but got %s",
         value.kind == VALUE_TYPE ? "a field that has its rows already"
                                  : describe(evaluator, value));
  return *value.type;
}

static Value window(Evaluator *evaluator, const Value *arguments, TfccWindow kind) {
  TensorType row = to_row_type(evaluator, arguments[0]), type = {row.type, .field = row.field};
  type.field.window = kind;
  grow_shape(evaluator, &type.shape,
             to_count(evaluator, arguments[1], "the number of rows", INT32_MAX));
  for (int axis = 0; axis < row.shape.rank; axis++)
    grow_shape(evaluator, &type.shape, row.shape.extents[axis]);
  return field_value(evaluator, type);
}

static Value native_past(Evaluator *evaluator, const Value *arguments) {
  return window(evaluator, arguments, WINDOW_PAST);
}

static Value native_future(Evaluator *evaluator, const Value *arguments) {
  return window(evaluator, arguments, WINDOW_FUTURE);
}

static Value native_fixed(Evaluator *evaluator, const Value *arguments) {
  TensorType type = to_row_type(evaluator, arguments[0]);
  if (type.field.kind != FIELD_NUMBERS)
    fail(evaluator, "only numbers can be fixed\nhelp: write a type such as `fixed(f32[32, 64])`");
  type.field.window = WINDOW_FIXED;
  return field_value(evaluator, type);
}

static const char *const *to_levels(Evaluator *evaluator, Value list) {
  const char **levels = spend_memory(evaluator, list.count + 1, sizeof *levels);
  Table seen = {.arena = evaluator->arena};
  for (int i = 0; i < list.count; i++) {
    Value item = list.items[i];
    levels[i] =
        is_number(item) ? value_text(evaluator, item) : to_string(evaluator, item, "a level");
    if (!*levels[i] || count_up(&seen, levels[i]))
      fail(evaluator, "the level \"%s\" is empty, or is listed twice", levels[i]);
  }
  return levels;
}

static Value native_category(Evaluator *evaluator, const Value *arguments) {
  Value levels = arguments[0];
  TensorType type = {TYPE_I32, .field.kind = FIELD_CATEGORY};
  if (levels.kind == VALUE_LIST) {
    type.field.levels = to_levels(evaluator, levels);
    levels = integer_value(levels.count);
  }
  type.field.level_limit = to_count(evaluator, levels, "the number of levels", MOST_LEVELS);
  return field_value(evaluator, type);
}

static Value native_date(Evaluator *evaluator, const Value *arguments) {
  TensorType type = {TYPE_I32, .field.kind = FIELD_DATE};
  grow_shape(evaluator, &type.shape, 2);
  if (!is_none(arguments[0])) type.field.format = to_string(evaluator, arguments[0], "`format`");
  if (type.field.format && !strchr(type.field.format, '%'))
    fail(evaluator,
         "the format has no `%%`\nhelp: write it as strptime does, as in \"%%d/%%m/%%Y\"");
  return field_value(evaluator, type);
}

static Value native_picture(Evaluator *evaluator, const Value *arguments) {
  TensorType type = {TYPE_U8, .field.kind = FIELD_PICTURE};
  grow_shape(evaluator, &type.shape, to_count(evaluator, arguments[0], "`height`", UINT16_MAX));
  grow_shape(evaluator, &type.shape, to_count(evaluator, arguments[1], "`width`", UINT16_MAX));
  grow_shape(evaluator, &type.shape, to_count(evaluator, arguments[2], "`channels`", 4));
  const char *interpolation = to_string(evaluator, arguments[3], "`interpolation`");
  type.field.resizing = strcmp(interpolation, "nearest") == 0 ? RESIZE_NEAREST : RESIZE_BILINEAR;
  if (type.field.resizing == RESIZE_BILINEAR && strcmp(interpolation, "bilinear") != 0)
    fail(evaluator, "`interpolation` must be \"bilinear\" or \"nearest\"");
  return field_value(evaluator, type);
}

const NativeEntry field_natives[] = {
    {"past", native_past},
    {"future", native_future},
    {"fixed", native_fixed},
    {"category", native_category},
    {"date", native_date},
    {"picture", native_picture},
    {NULL, NULL},
};

// Where a type is expected these words mean the fields, whatever else the file calls by them.
Value evaluate_field(Evaluator *evaluator, const Expression *expr) {
  bool is_call = expr->kind == EXPRESSION_CALL;
  const Expression *head = is_call ? expr->call.callee : expr;
  const char *word = head->kind == EXPRESSION_NAME
                         ? evaluator->frame->declaration->locals.items[head->local].name
                         : "";
  const NativeEntry *entry = field_natives;
  while (entry->name && strcmp(entry->name, word) != 0) entry++;
  if (!entry->name) return evaluate(evaluator, expr);
  int count = is_call ? expr->call.arguments.count : 0;
  bool wraps = entry->native == native_past || entry->native == native_future ||
               entry->native == native_fixed;
  Argument *arguments = spend_memory(evaluator, count + 1, sizeof *arguments);
  for (int i = 0; i < count; i++) {
    const Binding *given = &expr->call.arguments.items[i];
    Value value = (i == 0 && wraps ? evaluate_field : evaluate)(evaluator, given->value);
    arguments[i] = (Argument){given->name, value, &given->span};
  }
  point_at(evaluator, expr->span);
  return call_library(evaluator, word, arguments, count);
}

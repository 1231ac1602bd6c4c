#include "compiler/interop/export/operators.h"

#include "compiler/interop/spelling.h"
#include "runtime/support/elements.h"

int onnx_type_code(NumberType type) {
  static const int CODES[] = {[NUMBER_F32] = 1, [NUMBER_U8] = 2,   [NUMBER_I32] = 6,
                              [NUMBER_I64] = 7, [NUMBER_BOOL] = 9, [NUMBER_F64] = 11};
  return CODES[type];
}

size_t operand_bytes(const Operand *constant) {
  return (size_t)(shape_size(&constant->shape) * number_size(constant->type));
}

bool is_made_by(const Operand *x, const char *kind) {
  return x->maker && strcmp(x->maker->kind, kind) == 0;
}

const OperatorAttribute *attribute_named(const ExportedOperator *maker, const char *name) {
  const OperatorAttribute *attribute = maker->attributes.items;
  while (strcmp(attribute->name, name) != 0) attribute++;
  return attribute;
}

// ---- Operators ----

const char *scoped_name(OnnxBuilder *b, const char *name) {
  return b->scope ? arena_format(b->arena, "%s/%s", b->scope, name) : name;
}

Operand *new_operand(OnnxBuilder *b, const char *name, NumberType type, const Shape *shape,
                     const void *bytes) {
  return arena_copy(b->arena, &(Operand){type, *shape, .bytes = bytes, .name = name},
                    sizeof(Operand));
}

ExportedOperator *new_operator(OnnxBuilder *b, const char *kind, Operand *const *inputs,
                               const OperatorAttribute *attributes) {
  ExportedOperator *made = NEW(b->arena, ExportedOperator);
  *made = (ExportedOperator){kind, .name = scoped_name(b, kind)};
  for (; *inputs; inputs++) PUSH(b->arena, made->inputs, *inputs);
  for (; attributes && attributes->name; attributes++)
    PUSH(b->arena, made->attributes, *attributes);
  return made;
}

Operand *new_output(OnnxBuilder *b, ExportedOperator *maker, NumberType type, const Shape *shape) {
  Operand *y = new_operand(b, NULL, type, shape, NULL);
  y->maker = maker;
  for (int i = 0; i < maker->inputs.count; i++) {
    const Loop *loop = maker->inputs.items[i]->loop;
    if (loop && (!y->loop || loop->depth > y->loop->depth)) y->loop = loop;
  }
  PUSH(b->arena, maker->outputs, y);
  return y;
}

Operand *emit(OnnxBuilder *b, const char *kind, NumberType type, const Shape *shape,
              Operand *const *inputs, const OperatorAttribute *attributes) {
  Text key = {.arena = b->arena};
  text_add(&key, "%s", kind);
  for (Operand *const *input = inputs; *input; input++) text_add(&key, " %p", (void *)*input);
  for (const OperatorAttribute *each = attributes; each && each->name; each++)
    text_add(&key, " %a%s", each->number, shape_text(b->arena, &each->integers));
  void **place = table_place(&b->interned, key.bytes, key.length);
  if (!*place) *place = new_output(b, new_operator(b, kind, inputs, attributes), type, shape);
  return *place;
}

// ---- Constants ----

// Scalars and lists are named by their values, so that a picture of the graph shows those.
static Operand *constant_named(OnnxBuilder *b, const char *name, NumberType type,
                               const Shape *shape, const void *bytes) {
  Operand *x = new_operand(b, name, type, shape, NULL);
  x->bytes = arena_copy(b->arena, bytes, operand_bytes(x));
  const char *key = arena_format(b->arena, "%d %s", type, name);
  void **place = table_place(&b->interned, key, strlen(key));
  if (!*place) *place = x;
  return *place;
}

static void store(NumberType type, void *bytes, int64_t index, double number) {
  element_store(type == NUMBER_BOOL ? NUMBER_U8 : type, bytes, index, number);
}

Operand *emit_numbers(OnnxBuilder *b, NumberType type, const Shape *shape, const double *numbers) {
  void *bytes = arena_allocate(b->arena, (size_t)shape_size(shape), (size_t)number_size(type));
  for (int64_t i = 0; i < shape_size(shape); i++) store(type, bytes, i, numbers[i]);
  return new_operand(b, scoped_name(b, "constant"), type, shape, bytes);
}

Operand *emit_scalar(OnnxBuilder *b, NumberType type, double number) {
  void *bytes = NEW(b->arena, double);
  store(type, bytes, 0, number);
  number = element_load(type, bytes, 0);
  const char *name = isnan(number)   ? "nan"
                     : is_real(type) ? float_literal(b->arena, type, number)
                                     : arena_format(b->arena, "%.0f", number);
  return constant_named(b, name, type, &(Shape){0}, bytes);
}

Operand *emit_list(OnnxBuilder *b, const Shape *list) {
  return constant_named(b, shape_text(b->arena, list), NUMBER_I64, &(Shape){1, {list->rank}},
                        list->extents);
}

Operand *emit_range(OnnxBuilder *b, int64_t start, int64_t count, int64_t step) {
  return emit(b, "Range", NUMBER_I32, &(Shape){1, {count}},
              OPERANDS(emit_scalar(b, NUMBER_I32, (double)start),
                       emit_scalar(b, NUMBER_I32, (double)(start + count * step)),
                       emit_scalar(b, NUMBER_I32, (double)step)),
              NULL);
}

Operand *emit_row_count(OnnxBuilder *b, NumberType type) {
  if (!b->rows) return emit_scalar(b, type, 1);
  return emit_cast(b, emit_cast(b, emit_reshape(b, b->rows, &(Shape){0}), NUMBER_I32), type);
}

// ---- Elementwise ----

static Operand *emit_broadcasting(OnnxBuilder *b, const char *kind, Operand *const *inputs,
                                  bool is_test) {
  Shape shape = {0};
  NumberType type = NUMBER_BOOL;
  for (Operand *const *input = inputs; *input; input++) {
    bool fits = shape_broadcast(&shape, &(*input)->shape, &shape);
    INVARIANT(fits);
    if (!is_test) type = (*input)->type;
  }
  return emit(b, kind, type, &shape, inputs, NULL);
}

Operand *emit_map(OnnxBuilder *b, const char *kind, Operand *const *inputs) {
  return emit_broadcasting(b, kind, inputs, false);
}

Operand *emit_test(OnnxBuilder *b, const char *kind, Operand *const *inputs) {
  return emit_broadcasting(b, kind, inputs, true);
}

Operand *emit_cast(OnnxBuilder *b, Operand *x, NumberType type) {
  if (x->type == type) return x;
  return emit(b, "Cast", type, &x->shape, OPERANDS(x),
              ATTRIBUTES(INTEGER("to", onnx_type_code(type))));
}

// ---- Axes ----

Operand *emit_reshape(OnnxBuilder *b, Operand *x, const Shape *shape) {
  if (shape_equal(&x->shape, shape)) return x;
  if (is_made_by(x, "Reshape")) return emit_reshape(b, x->maker->inputs.items[0], shape);
  INVARIANT(shape_size(shape) == shape_size(&x->shape));
  Shape list = *shape;
  for (int axis = 0; axis < list.rank; axis++)
    if (list.extents[axis] < 0) list.extents[axis] = -1;
  return emit(b, "Reshape", x->type, shape, OPERANDS(x, emit_list(b, &list)), NULL);
}

Operand *emit_transpose(OnnxBuilder *b, Operand *x, const Shape *order) {
  Shape shape = {0};
  bool moves = false;
  for (int64_t axis = 0, last = 0; axis < order->rank; axis++) {
    int64_t from = order->extents[axis];
    shape_append(&shape, x->shape.extents[from]);
    if (x->shape.extents[from] == 1) continue;
    moves |= from < last;
    last = from;
  }
  if (!moves) return emit_reshape(b, x, &shape);
  return emit(b, "Transpose", x->type, &shape, OPERANDS(x), ATTRIBUTES(INTEGERS("perm", *order)));
}

Operand *emit_expand(OnnxBuilder *b, Operand *x, const Shape *shape) {
  if (shape_size(&x->shape) == shape_size(shape)) return emit_reshape(b, x, shape);
  OperandList parts = {0};
  Shape fixed = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->extents[axis] > 0 || shape_size(&x->shape) < 0) {
      shape_append(&fixed, shape->extents[axis] > 0 ? shape->extents[axis] : 1);
      continue;
    }
    if (fixed.rank) PUSH(b->arena, parts, emit_list(b, &fixed));
    PUSH(b->arena, parts, b->rows);
    fixed.rank = 0;
  }
  if (fixed.rank) PUSH(b->arena, parts, emit_list(b, &fixed));
  PUSH(b->arena, parts, NULL);
  Operand *list = !parts.items[1] ? parts.items[0]
                                  : emit(b, "Concat", NUMBER_I64, &(Shape){1, {shape->rank}},
                                         parts.items, ATTRIBUTES(INTEGER("axis", 0)));
  return emit(b, "Expand", x->type, shape, OPERANDS(x, list), NULL);
}

Operand *emit_reduce(OnnxBuilder *b, const char *kind, Operand *x, AxisSet axes) {
  Shape shape = x->shape, list = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    if (!axis_in(axes, axis)) continue;
    shape.extents[axis] = 1;
    shape_append(&list, axis);
  }
  if (!axes) return x;
  if (strcmp(kind, "ReduceSum") == 0) // the only one whose axes are an input before opset 18
    return emit(b, kind, x->type, &shape, OPERANDS(x, emit_list(b, &list)), NULL);
  return emit(b, kind, x->type, &shape, OPERANDS(x), ATTRIBUTES(INTEGERS("axes", list)));
}

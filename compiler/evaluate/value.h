// What an expression evaluates to. Only a tensor is left for run time, as a node of the graph.
#pragma once

#include "compiler/syntax/tree.h"
#include "ir/graph/graph.h"

typedef struct Evaluator Evaluator;
typedef struct Value Value;
typedef struct Function Function;

typedef enum {
  VALUE_UNSET, // a name that is not bound yet, or spare room behind a list
  VALUE_NONE,
  VALUE_BOOL,
  VALUE_INTEGER,
  VALUE_FLOAT,
  VALUE_STRING,
  VALUE_LIST,
  VALUE_TENSOR,
  VALUE_FUNCTION,
  VALUE_TYPE,
  VALUE_SLICE, // this and the next exist only inside an index
  VALUE_ELLIPSIS,
} ValueKind;

typedef struct {
  Type type;
  Shape shape;
  TfccField field;
} TensorType;

struct Value {
  ValueKind kind;
  int count, depth; // of a list, and of the lists within it
  int binding;      // counts when the user first gave it a name, from 1: see gradient.c
  union {
    int64_t integer; // also a bool
    double number;
    const char *string;
    Value *items; // a slice has three
    const Node *node;
    const Function *function;
    const TensorType *type;
  };
};

typedef struct {
  const char *name; // NULL if positional
  Value value;
  const Span *span; // of the name, or NULL
} Argument;

// A def, and the named arguments that it has been given while it waits for the rest.
struct Function {
  const Declaration *declaration;
  LIST(Argument) named;
};

#define NONE ((Value){.kind = VALUE_NONE})

static inline Value bool_value(bool truth) {
  return (Value){.kind = VALUE_BOOL, .integer = truth};
}

static inline Value integer_value(int64_t integer) {
  return (Value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline Value float_value(double number) {
  return (Value){.kind = VALUE_FLOAT, .number = number};
}

static inline Value string_value(const char *string) {
  return (Value){.kind = VALUE_STRING, .string = string};
}

static inline Value tensor_value(const Node *node) {
  return (Value){.kind = VALUE_TENSOR, .node = node};
}

static inline bool is_none(Value value) {
  return value.kind == VALUE_NONE;
}

// A bool counts as 0 or 1.
static inline bool is_number(Value value) {
  return value.kind >= VALUE_BOOL && value.kind <= VALUE_FLOAT;
}

static inline double number_of(Value value) {
  return value.kind == VALUE_FLOAT ? value.number : (double)value.integer;
}

// A list of `count` items for the caller to set with list_put.
Value list_create(Evaluator *evaluator, int64_t count);
void list_put(Evaluator *evaluator, Value *list, int index, Value item);
Value list_of(Evaluator *evaluator, const Value *items, int count);
Value list_join(Evaluator *evaluator, Value a, Value b);
Value shape_value(Evaluator *evaluator, const Shape *shape);
bool holds_tensor(Evaluator *evaluator, Value value);

bool values_equal(Evaluator *evaluator, Value a, Value b);

const char *kind_name(Value value);                         // "integer"
const char *tensor_text(Arena *arena, const Node *node);    // "f32[28, 28]"
const char *value_text(Evaluator *evaluator, Value value);  // as it would be written
const char *joined_text(Evaluator *evaluator, Value parts); // a list's items in a row, unquoted
const char *describe(Evaluator *evaluator, Value value);    // "the integer 3"

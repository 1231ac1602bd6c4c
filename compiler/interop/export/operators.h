// An ONNX graph while it is being built. Equal operators and equal constants are one pointer, and
// whatever no output needs is dropped in the end, so a translation may leave unused work behind.
#pragma once

#include "ir/graph/graph.h"

// The extent of the batch's axis. An axis into which it is merged with n elements has -n, so
// products of extents need no special case.
enum { OPEN_EXTENT = -1 };

typedef struct ExportedOperator ExportedOperator;

typedef struct {
  NumberType type;
  Shape shape;
  ExportedOperator *maker; // NULL for a constant or an input
  const void *bytes;       // of a constant, in row-major order
  const Loop *loop;        // the innermost whose iterations change it, or NULL
  const char *name;        // as near to this as the other names allow
  bool is_named;           // that name is final
  bool is_weight;          // so it stays a tensor, even if it is one number
  int readers;
} Operand;

typedef LIST(Operand *) OperandList;

typedef struct {
  const char *name; // NULL ends a list
  enum { ATTRIBUTE_INTEGER, ATTRIBUTE_INTEGERS, ATTRIBUTE_REAL, ATTRIBUTE_TEXT } kind;
  double number;
  Shape integers;
  const char *text;
} OperatorAttribute;

// The whole graph, or the body of a Scan.
typedef struct {
  const Loop *loop;
  Operand *position; // in that loop
  OperandList inputs, outputs;
  LIST(ExportedOperator *) operators; // in order, once the graph is finished
} GraphBody;

struct ExportedOperator {
  const char *kind, *name;
  OperandList inputs, outputs;
  LIST(OperatorAttribute) attributes;
  GraphBody *body;
  int visit;
};

typedef struct {
  Arena *arena;
  NumberType real;
  const char *scope; // the layer that new operators are named after, or NULL
  bool keeps_nan; // a NaN must come through them, which ONNX does not promise of Relu or a maximum
  Operand *rows;  // i64[1]: the size of the batch
  Table interned;
  GraphBody main;
  OperandList initializers; // once the graph is finished
} OnnxBuilder;

// Lists for `emit`.
#define OPERANDS(...) ((Operand *[]){__VA_ARGS__, NULL})
#define ATTRIBUTES(...) ((OperatorAttribute[]){__VA_ARGS__, {0}})
#define INTEGER(name, value) {name, ATTRIBUTE_INTEGER, .number = (double)(value)}
#define INTEGERS(name, list) {name, ATTRIBUTE_INTEGERS, .integers = (list)}
#define REAL(name, value) {name, ATTRIBUTE_REAL, .number = (value)}

const char *scoped_name(OnnxBuilder *b, const char *name); // "dense/name"
// With `bytes` it is a constant, and else an input.
Operand *new_operand(OnnxBuilder *b, const char *name, NumberType type, const Shape *shape,
                     const void *bytes);
// An operator that stays apart from equal ones. It has no outputs yet.
ExportedOperator *new_operator(OnnxBuilder *b, const char *kind, Operand *const *inputs,
                               const OperatorAttribute *attributes);
Operand *new_output(OnnxBuilder *b, ExportedOperator *maker, NumberType type, const Shape *shape);
Operand *emit(OnnxBuilder *b, const char *kind, NumberType type, const Shape *shape,
              Operand *const *inputs, const OperatorAttribute *attributes);

Operand *emit_numbers(OnnxBuilder *b, NumberType type, const Shape *shape, const double *numbers);
Operand *emit_scalar(OnnxBuilder *b, NumberType type, double number);
// A Shape serves as any short list of integers.
Operand *emit_list(OnnxBuilder *b, const Shape *list);
// `count` numbers of the type i32.
Operand *emit_range(OnnxBuilder *b, int64_t start, int64_t count, int64_t step);

Operand *emit_row_count(OnnxBuilder *b, NumberType type); // a scalar

// An elementwise operator, whose operands broadcast. The result has the type of the last.
Operand *emit_map(OnnxBuilder *b, const char *kind, Operand *const *inputs);
Operand *emit_test(OnnxBuilder *b, const char *kind, Operand *const *inputs); // gives a bool
#define MAP(b, kind, ...) emit_map(b, kind, OPERANDS(__VA_ARGS__))
#define TEST(b, kind, ...) emit_test(b, kind, OPERANDS(__VA_ARGS__))

// These give x itself if there is nothing to do.
Operand *emit_cast(OnnxBuilder *b, Operand *x, NumberType type);
Operand *emit_reshape(OnnxBuilder *b, Operand *x, const Shape *shape);
Operand *emit_transpose(OnnxBuilder *b, Operand *x, const Shape *order);
Operand *emit_expand(OnnxBuilder *b, Operand *x, const Shape *shape);
// The reduced axes stay, with the extent 1.
Operand *emit_reduce(OnnxBuilder *b, const char *kind, Operand *x, AxisSet axes);

bool is_made_by(const Operand *x, const char *kind);
const OperatorAttribute *attribute_named(const ExportedOperator *maker, const char *name);
int onnx_type_code(NumberType type);
size_t operand_bytes(const Operand *constant);

// finish.c: drops what is unused, puts the operators in order and gives out the names.
void finish_onnx_graph(OnnxBuilder *b, const char *const *output_names);
// idioms.c: the one operator that means what x and those before it do, or else x.
Operand *with_idioms(OnnxBuilder *b, Operand *x);

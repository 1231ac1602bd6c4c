// A module that tests build by hand, with data for it and how closely its results must agree.
#pragma once

#include "ir/graph/module.h"
#include "runtime/numbers.h"

#define SHAPE(...)                                                                                 \
  (&(Shape){.rank = COUNT_OF(((int64_t[]){__VA_ARGS__})), .extents = {__VA_ARGS__}})
#define SCALAR (&(Shape){0})

// How the elements of a column or variable are drawn. All are exact in the sample's real type.
typedef struct {
  double low, high;
  double step;          // if not 0, values are low + a multiple of this
  double zeros;         // the share of elements that are 0 instead
  bool logarithmic;     // even in the exponent
  const double *listed; // if not NULL, each element is one of these
  int listed_count;
  const double *given; // if not NULL, the elements themselves
} Values;

#define BETWEEN(from, to) ((Values){.low = (from), .high = (to)})
#define WHOLE(from, to) ((Values){.low = (from), .high = (to), .step = 1})
#define AROUND_ZERO BETWEEN(-1, 1)

// An error may reach relative * |the element| + of_largest * |the tensor's largest element|. These
// are for f32. In f64 they shrink as the unit in the last place does, so 2e-5 becomes 4e-14.
typedef struct {
  double relative, of_largest;
} Tolerance;

#define EXACTLY ((Tolerance){0})
#define ROUNDED ((Tolerance){.of_largest = 2e-5})

// A shared scalar, and its gradients by inputs and weights.
typedef struct {
  const char *name;
  const Node *loss;
  NodeList leaves, gradients;
} Objective;

typedef struct {
  Arena *arena;
  Graph *graph;
  Module module;
  PrecisionId precision; // f32, unless another is set before the data is drawn
  uint64_t random;
  LIST(Values) columns, variables;
  LIST(Tolerance) tolerances; // of the outputs of ENTRY_PREDICT; all else is ROUNDED
  LIST(Objective) smooth;     // those that finite differences can check
  const char *name;           // of the case being built
  NodeList leaves;            // its f32 inputs and weights
} Sample;

// The places of the entries in a new sample.
enum { SAMPLE_PREDICT, SAMPLE_TRAIN };

Sample *sample_create(uint64_t seed);
void sample_destroy(Sample *sample);
void sample_begin(Sample *sample, const char *name);

static inline NumberType sample_real(const Sample *sample) {
  return precision_of(sample->precision)->accumulate;
}

double sample_uniform(Sample *sample);           // in [0, 1)
int sample_below(Sample *sample, int64_t limit); // in [0, limit)
double *sample_draw(Sample *sample, Values values, int64_t count);

const Node *sample_column(Sample *sample, Type type, const Shape *shape, Values values);
// Training changes a weight unless its values have a step: those are meant to stay exact.
const Node *sample_weight(Sample *sample, const Shape *shape, Values values);
const Node *sample_state(Sample *sample, const Shape *shape, Values values);
void sample_assign(Sample *sample, const Node *variable, const Node *value);

// Prediction gives this value.
void sample_output(Sample *sample, const Node *value, Tolerance tolerance);
// Prediction gives y. Training weighs its elements at random, gives that sum's gradient by each
// input, and keeps the one by each weight in a variable.
typedef enum { SMOOTH, KINKED } Smoothness;
void sample_train(Sample *sample, const Node *y, Smoothness smoothness);
// A shared scalar that depends on every element of y in every row, each in its own way.
const Node *sample_weigh(Sample *sample, const Node *y);

// Values for every column, variable and setting, as the interpreter takes them.
typedef struct {
  double **columns, **variables, *settings;
} SampleData;
SampleData sample_data(Sample *sample, int64_t rows);

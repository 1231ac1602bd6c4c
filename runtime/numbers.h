// The number types of files, of buffers and of matrix instructions' operands, and the precisions
// that are made of them.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum { KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT } NumberKind;

// X(NAME, name, kind, bytes, bits of the significand, its type in CUDA or NULL)
#define NUMBER_TYPES(X)                                                                            \
  X(BOOL, "bool", UNSIGNED, 1, 1, "unsigned char")                                                 \
  X(U8, "u8", UNSIGNED, 1, 8, "unsigned char")                                                     \
  X(I8, "i8", SIGNED, 1, 7, NULL)                                                                  \
  X(U16, "u16", UNSIGNED, 2, 16, NULL)                                                             \
  X(I16, "i16", SIGNED, 2, 15, NULL)                                                               \
  X(U32, "u32", UNSIGNED, 4, 32, NULL)                                                             \
  X(I32, "i32", SIGNED, 4, 31, "int")                                                              \
  X(U64, "u64", UNSIGNED, 8, 64, NULL)                                                             \
  X(I64, "i64", SIGNED, 8, 63, NULL)                                                               \
  X(F16, "f16", FLOAT, 2, 11, NULL)                                                                \
  X(BF16, "bf16", FLOAT, 2, 8, "Bf16")                                                             \
  X(F32, "f32", FLOAT, 4, 24, "float")                                                             \
  X(F64, "f64", FLOAT, 8, 53, "double")                                                            \
  X(LONG_DOUBLE, "long double", FLOAT, 16, LDBL_MANT_DIG, NULL) /* this processor's */             \
  X(BF16X2, "bf16x2", FLOAT, 4, 8, NULL) /* only in a kernel: two bf16 as one operand */           \
  X(TF32, "tf32", FLOAT, 4, 11, NULL)    /* only an operand: in memory it is an f32 */

typedef enum {
#define X(NAME, ...) NUMBER_##NAME,
  NUMBER_TYPES(X)
#undef X
} NumberType;

typedef struct {
  const char *name;
  NumberKind kind;
  int bytes, significand_bits;
  const char *cuda_name;
} NumberTraits;

static inline const NumberTraits *number_traits(NumberType type) {
  static const NumberTraits traits[] = {
#define X(NAME, name, kind, ...) {name, KIND_##kind, __VA_ARGS__},
      NUMBER_TYPES(X)
#undef X
  };
  return &traits[type];
}

static inline int number_size(NumberType type) {
  return number_traits(type)->bytes;
}

static inline const char *number_name(NumberType type) {
  return number_traits(type)->name;
}

// A real number as arithmetic in that type holds it.
static inline double number_rounded(NumberType type, double number) {
  return type == NUMBER_F32 ? (float)number : number;
}

// Of a real type: the gap between 1 and the next number, and the largest finite number.
static inline double number_epsilon(NumberType type) {
  return ldexp(1, 1 - number_traits(type)->significand_bits);
}

static inline double number_largest(NumberType type) {
  int exponent_bits = 8 * number_size(type) - number_traits(type)->significand_bits;
  return ldexp(2 - number_epsilon(type), (int)ldexp(1, exponent_bits - 1) - 1);
}

// How many tell all values of the type apart: 9 for f32.
static inline int decimal_digits(NumberType type) {
  return number_traits(type)->significand_bits * 301 / 1000 + 2;
}

// How a program holds the graph's real numbers: one row for each value of --precision.
// X(NAME, name, operand, accumulate, fallback, tolerance)
#define PRECISIONS(X)                                                                              \
  X(F32, "f32", F32, F32, F32, 1e-3)                                                               \
  X(TF32, "tf32", TF32, F32, F32, 1e-2)                                                            \
  X(BF16, "bf16", BF16, F32, BF16, 1e-2)                                                           \
  X(F64, "f64", F64, F64, F64, 1e-11)

typedef enum {
#define X(NAME, ...) PRECISION_##NAME,
  PRECISIONS(X)
#undef X
      PRECISION_COUNT
} PrecisionId;

#define AS_PRECISION_CHOICE(NAME, name, ...) "|" name
#define PRECISION_CHOICES (&PRECISIONS(AS_PRECISION_CHOICE)[1]) // "f32|tf32|..."

typedef struct {
  PrecisionId id;
  const char *name;
  NumberType operand;    // what the factors of a large product are narrowed to
  NumberType accumulate; // of all arithmetic, and of weights, sums, inputs and outputs
  // What a device without a matrix instruction for the operand computes in. Most are their own.
  PrecisionId fallback;
  double tolerance; // of `compare`: how far rounding can part two devices' results of one kernel
} Precision;

static inline const Precision *precision_of(PrecisionId id) {
  static const Precision rows[] = {
#define X(NAME, name, operand, accumulate, fallback, tolerance)                                    \
  {PRECISION_##NAME, name, NUMBER_##operand, NUMBER_##accumulate, PRECISION_##fallback, tolerance},
      PRECISIONS(X)
#undef X
  };
  return &rows[id];
}

// A program holds all precisions that share its default's fallback: tf32 comes with f32.
static inline bool precisions_come_together(PrecisionId a, PrecisionId b) {
  return precision_of(a)->fallback == precision_of(b)->fallback;
}

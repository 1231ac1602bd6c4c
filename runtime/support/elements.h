// The conversions between doubles and the types of runtime/numbers.h. All code that reads or writes
// elements goes through this one pair. With a constant type, each compiles to a plain access.
#pragma once

#include "runtime/numbers.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool is_real(NumberType type) {
  return number_traits(type)->kind == KIND_FLOAT;
}

static inline double from_f16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? (fraction + 1024) * 0x1p-25 * (double)(1U << exponent)
                                    : fraction * 0x1p-24;
  return bits >> 15 ? -magnitude : magnitude;
}

// The values need not be aligned.
static inline __attribute__((always_inline)) double
element_load(NumberType type, const void *values, int64_t index) {
#define LOAD(T) (*(T *)memcpy(&(T){0}, (const char *)values + sizeof(T) * (size_t)index, sizeof(T)))
  switch (type) {
  case NUMBER_BOOL: return LOAD(uint8_t) != 0;
  case NUMBER_U8: return LOAD(uint8_t);
  case NUMBER_I8: return LOAD(int8_t);
  case NUMBER_U16: return LOAD(uint16_t);
  case NUMBER_I16: return LOAD(int16_t);
  case NUMBER_U32: return LOAD(uint32_t);
  case NUMBER_I32: return LOAD(int32_t);
  case NUMBER_U64: return (double)LOAD(uint64_t);
  case NUMBER_I64: return (double)LOAD(int64_t);
  case NUMBER_F16: return from_f16(LOAD(uint16_t));
  case NUMBER_BF16: return *(float *)memcpy(&(float){0}, (uint16_t[]){0, LOAD(uint16_t)}, 4);
  case NUMBER_BF16X2:
  case NUMBER_TF32:
  case NUMBER_F32: return LOAD(float);
  case NUMBER_F64: return LOAD(double);
  case NUMBER_LONG_DOUBLE: break;
  }
  return (double)LOAD(long double);
#undef LOAD
}

// Returns what the element now holds: a real type rounds, and may overflow to infinity. NaN tells
// that an integer type cannot hold the value exactly, or that no tensor has the type.
static inline __attribute__((always_inline)) double element_store(NumberType type, void *values,
                                                                  int64_t index, double value) {
#define STORE(T) (((T *)values)[index] = (T)value)
#define STORE_WHOLE(T, low, high)                                                                  \
  (value >= (low) && value <= (high) && STORE(T) == value ? value : NAN)
  if (type == NUMBER_F32) return STORE(float);
  if (type == NUMBER_U8) return STORE_WHOLE(uint8_t, 0, UINT8_MAX);
  if (type == NUMBER_I32) return STORE_WHOLE(int32_t, INT32_MIN, INT32_MAX);
  return type == NUMBER_F64 ? STORE(double) : NAN;
#undef STORE_WHOLE
#undef STORE
}

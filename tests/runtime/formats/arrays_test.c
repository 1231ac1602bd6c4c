#include "runtime/formats/idx.h"
#include "runtime/formats/npy.h"
#include "runtime/formats/pickle.h"
#include "tests/runtime/formats/makers.h"

#include <math.h>
#include <stdlib.h>

TestSuite(arrays, IN_SANDBOX);

typedef bool Parser(const char *name, Bytes file, Array *array, Error *error);

static const char *parsed(Parser *parse, Bytes file) {
  Array array;
  Error error;
  if (!parse("f", file, &array, &error)) return formatted("%s", error.message);
  return formatted("%s %s", tuple_text(array.rank, array.shape).text, array_text(&array));
}

Test(arrays, npy_of_every_type) {
  const struct {
    const char *type;
    Bytes values;
    const char *expected;
  } cases[] = {
      {"|b1", BYTES("\0\7"), "[2] 0 1"},
      {"|u1", BYTES("\1\xff"), "[2] 1 255"},
      {"|i1", BYTES("\1\xff"), "[2] 1 -1"},
      {"<u2", VALUES(uint16_t, 1, 65535), "[2] 1 65535"},
      {">i2", BYTES("\1\0\xff\xfe"), "[2] 256 -2"},
      {"<u4", VALUES(uint32_t, 1, 4000000000), "[2] 1 4e+09"},
      {"<i4", VALUES(int32_t, -7, 8), "[2] -7 8"},
      {"<u8", VALUES(uint64_t, 3, 10000000000000000000U), "[2] 3 1e+19"},
      {"<i8", VALUES(int64_t, -3, 5), "[2] -3 5"},
      {"<f2", VALUES(uint16_t, 0xc100, 1), "[2] -2.5 5.960464e-08"},
      {">f4", BYTES("\x3f\xc0\0\0\xc0\0\0\0"), "[2] 1.5 -2"},
      {"<f8", VALUES(double, 0.25, 1e300), "[2] 0.25 1e+300"},
      {"<f16", VALUES(long double, 0.25L, -3), "[2] 0.25 -3"},
  };
  for (size_t i = 0; i < LENGTH(cases); i++)
    cr_assert_str_eq(parsed(npy_parse, npy_file(cases[i].type, "2,", cases[i].values)),
                     cases[i].expected);
}

Test(arrays, npy_headers_as_other_writers_spell_them) {
  Bytes six = BYTES("\1\2\3\4\5\6");
  const char *const plain[] = {
      "{'shape': (2, 3), 'fortran_order': False, 'descr': '|u1'}",
      "{\"descr\":\"u1\",\"fortran_order\":False,\"shape\":(2,3,),}",
      "{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 3L), }",
  };
  for (size_t i = 0; i < LENGTH(plain); i++)
    cr_assert_str_eq(parsed(npy_parse, npy_with_header(plain[i], six)), "[2, 3] 1 2 3 4 5 6");
  const char *turned = "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }";
  cr_assert_str_eq(parsed(npy_parse, npy_with_header(turned, six)), "[2, 3] 1 3 5 2 4 6");
  cr_assert_str_eq(parsed(npy_parse, npy_file("|u1", "", BYTES("\7"))), "[] 7");
  cr_assert_str_eq(parsed(npy_parse, npy_file("|u1", "0, 3", BYTES(""))), "[0, 3] ");
  Bytes version2 = BYTES("\x93NUMPY\2\0\x1c\0\0\0{'descr':'u1','shape':(1,)}\n\x09");
  cr_assert_str_eq(parsed(npy_parse, version2), "[1] 9");
}

Test(arrays, bad_files_name_their_cause) {
  const struct {
    Parser *parse;
    Bytes file;
    const char *cause;
  } cases[] = {
      {npy_parse, npy_file("<f4", "3, 2", zero_bytes(20)), "f is truncated in row 3"},
      {npy_parse, npy_file("<f4", "1,", zero_bytes(8)), "4 bytes follow"},
      {npy_parse, npy_file("|O", "1,", zero_bytes(8)), "Python objects"},
      {npy_parse, npy_file("<U3", "1,", zero_bytes(12)), "holds text"},
      {npy_parse, npy_file("<c8", "1,", zero_bytes(8)), "complex"},
      {npy_parse, npy_with_header("{'descr': [('a', '<f4')]}", BYTES("")), "named fields"},
      {npy_parse, npy_file("<f4", "-1,", BYTES("")), "header is damaged"},
      {npy_parse, npy_file("<f4", "4294967296, 4294967296", BYTES("")), "impossible shape"},
      {npy_parse, npy_file("<f4", "99999999999999999999,", BYTES("")), "header is damaged"},
      {npy_parse,
       npy_file("<f4", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1",
                zero_bytes(4)),
       "33 axes, more than the limit of 32"},
      {idx_parse, BYTES("\0\0\x08\x21"), "33 axes, more than the limit of 32"},
      {npy_parse, BYTES("\x93NUMPY\4\0\0\0\0\0"), "version 4"},
      {npy_parse, BYTES("\n<!DOCTYPE html><html>"), "an HTML page"},
      {idx_parse, BYTES(""), "it is empty"},
      {idx_parse, BYTES("\0\0\x08\3\0\0\0\1"), "truncated inside its header"},
      {idx_parse, idx_file((uint32_t[]){3, 2, 0}, zero_bytes(3)), "truncated in row 2"},
      {idx_parse, idx_file((uint32_t[]){~0U, ~0U, ~0U, 0}, BYTES("")), "impossible shape"},
  };
  for (size_t i = 0; i < LENGTH(cases); i++)
    assert_contains(parsed(cases[i].parse, cases[i].file), cases[i].cause);
}

Test(arrays, idx_is_big_endian) {
  cr_assert_str_eq(parsed(idx_parse, idx_file((uint32_t[]){1, 2, 0}, BYTES("\3\xff"))),
                   "[1, 2] 3 255");
  cr_assert_str_eq(parsed(idx_parse, BYTES("\0\0\x0b\1\0\0\0\2\1\0\xff\xff")), "[2] 256 -1");
  cr_assert_str_eq(parsed(idx_parse, BYTES("\0\0\x0d\1\0\0\0\1\x3f\xc0\0\0")), "[1] 1.5");
}

Test(arrays, written_npy_is_what_numpy_writes) {
  Bytes values = VALUES(float, 1, 2, 3);
  Array array = array_dense(values.data, NUMBER_F32, 1, (int64_t[]){3});
  FILE *ours = fopen("ours.npy", "wb");
  if (!ours) abort();
  npy_write_header(ours, &array);
  fwrite(values.data, 1, values.size, ours);
  cr_assert_eq(fclose(ours), 0);
  save("theirs.npy", npy_file("<f4", "3,", values));
  cr_assert(same_bytes("ours.npy", "theirs.npy"));
}

Test(arrays, conversion_stops_at_the_first_value_that_would_change) {
  const struct {
    Bytes values;
    NumberType from;
    NumberType to;
    int64_t good;
  } cases[] = {
      {VALUES(double, 0.1, 1e-60, 1e39), NUMBER_F64, NUMBER_F32, 2},
      {VALUES(int64_t, 1 << 24, (1 << 24) + 1), NUMBER_I64, NUMBER_F32, 1},
      {VALUES(int64_t, (1 << 24) + 1, -1), NUMBER_I64, NUMBER_F64, 2},
      {VALUES(float, 255, 256), NUMBER_F32, NUMBER_U8, 1},
      {VALUES(float, 3, 0, 0.5F), NUMBER_F32, NUMBER_I32, 2},
      {VALUES(double, NAN), NUMBER_F64, NUMBER_I32, 0},
      {VALUES(int8_t, 1, -1), NUMBER_I8, NUMBER_U8, 1},
      {VALUES(uint32_t, INT32_MAX, 1U << 31), NUMBER_U32, NUMBER_I32, 1},
  };
  for (size_t i = 0; i < LENGTH(cases); i++) {
    int64_t count = (int64_t)cases[i].values.size / number_size(cases[i].from);
    Array array = array_dense(cases[i].values.data, cases[i].from, 1, &count);
    cr_assert_eq(array_convert(&array, cases[i].to, scratch_memory(16)), cases[i].good, "%zu", i);
  }
}

Test(arrays, finds_what_is_not_finite_in_every_real_type) {
  enum { COUNT = 5000 };
  const struct {
    NumberType type;
    uint64_t largest; // the next bit pattern is infinity, and the one after it NaN
  } cases[] = {{NUMBER_F16, 0xFBFF},
               {NUMBER_BF16, 0x7F7F},
               {NUMBER_F32, 0xFF7FFFFF},
               {NUMBER_F64, 0x7FEFFFFFFFFFFFFF}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    NumberType type = cases[i].type;
    size_t size = (size_t)number_size(type);
    char *values = scratch_memory(COUNT * size);
    for (size_t k = 0; k < COUNT; k++) {
      uint64_t bits = cases[i].largest + (k == 701) + (k == 3001 ? 2 : 0);
      memcpy(values + k * size, &bits, size);
    }
    cr_assert_eq(first_not_finite(type, values, COUNT, false), 701, "%zu", i);
    cr_assert_eq(first_not_finite(type, values, COUNT, true), 3001, "%zu", i);
    cr_assert_eq(first_not_finite(type, values, 3001, true), 3001, "%zu", i);
  }
}

static const char *unpickled(Bytes file, const char *key) {
  Pickle pickle;
  Error error = {.message = "no such entry"};
  Array array;
  HostBuffer storage = {0};
  const PickleValue *value =
      pickle_parse("f", file, &pickle, &error) ? pickle_entry(pickle.root, key) : NULL;
  bool found = value && pickle_array("f", value, &array, &storage, &error);
  const char *text = found ? array_text(&array) : formatted("%s", error.message);
  buffer_free(&storage);
  pickle_free(&pickle);
  return text;
}

Test(arrays, pickles_of_every_protocol) {
  for (int protocol = 2; protocol <= 5; protocol++) {
    Bytes file = file_bytes(formatted(FORMAT_FIXTURE("protocol%d.pickle"), protocol));
    cr_assert_str_eq(unpickled(file, "data"), "0 50 100 150 200 250");
    cr_assert_str_eq(unpickled(file, "labels"), "2 300 -1");
    for (file.size--; file.size; file.size--) assert_contains(unpickled(file, "data"), "truncated");
  }
}

Test(arrays, a_call_in_a_pickle_is_only_data) {
  Bytes file = BYTES("\x80\2}U\4datacos\nmkdir\nU\4made\x85Rs.");
  assert_contains(unpickled(file, "data"), "neither a NumPy array nor a list");
  cr_assert(!path_exists("made"));
}

Test(arrays, a_pickle_has_a_limit) {
  unsigned char *nones = memset(scratch_memory(PICKLE_MAX_OBJECTS), '(', PICKLE_MAX_OBJECTS);
  assert_contains(unpickled(joined(BYTES("\x80\2N"), (Bytes){nones, PICKLE_MAX_OBJECTS}), "data"),
                  "limit of 4 million objects");
}

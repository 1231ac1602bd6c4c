#include "runtime/formats/weights.h"
#include "tests/runtime/formats/makers.h"

#include <math.h>

TestSuite(safetensors, IN_SANDBOX);

static Bytes with_header(const char *header, Bytes data) {
  return joined(joined(VALUES(uint64_t, strlen(header)), bytes_of(header)), data);
}

Test(safetensors, as_its_authors_write_it) {
  Safetensors file;
  Error error;
  cr_assert(safetensors_open(&file, FORMAT_FIXTURE("two.safetensors"), &error));
  cr_assert_str_eq(array_text(safetensors_find(&file, "a/kernel")), "0 1 2 3 4 5");
  cr_assert_str_eq(array_text(safetensors_find(&file, "b")), "2 0 1");
  cr_assert_str_eq(safetensors_metadata(&file, "format"), "np");
  cr_assert(!safetensors_find(&file, "a") && !safetensors_metadata(&file, "b"));
  safetensors_close(&file);
}

Test(safetensors, written_with_a_padded_header) {
  Bytes values = VALUES(float, 1, 2);
  NamedArray tensors[] = {{"w\"", array_dense(values.data, NUMBER_F32, 1, (int64_t[]){2})},
                          {"w\"", array_dense(values.data, NUMBER_F32, 0, NULL)}};
  Metadata metadata[] = {{"k", "v"}, {"absent", NULL}};
  Error error;
  cr_assert(safetensors_write("ours", &(SafetensorsContents){tensors, 1, metadata, 2}, &error));
  save("theirs", with_header("{\"__metadata__\":{\"k\":\"v\"},\"w\\\"\":{\"dtype\":\"F32\","
                             "\"shape\":[2],\"data_offsets\":[0,8]}}       ",
                             values));
  cr_assert(same_bytes("ours", "theirs"));
  cr_assert(!safetensors_write("ours", &(SafetensorsContents){tensors, 2, NULL, 0}, &error));
  assert_contains(error.message, "is repeated");
  cr_assert(same_bytes("ours", "theirs"));
}

#define ENTRY(name, type, shape, offsets)                                                          \
  "\"" name "\":{\"dtype\":\"" type "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

Test(safetensors, bad_files_name_their_cause) {
  const struct {
    const char *header;
    size_t data;
    const char *cause;
  } cases[] = {
      {"{" ENTRY("a", "F32", "2", "0,8") "}", 7, "truncated: tensor a"},
      {"{" ENTRY("a", "F32", "2", "0,8") "}", 9, "bytes follow"},
      {"{" ENTRY("a", "F32", "3", "0,8") "}", 8, "does not fit its offsets"},
      {"{" ENTRY("a", "F32", "-2", "8,0") "}", 8, "does not fit its offsets"},
      {"{" ENTRY("a", "F32", "4294967296,4294967296", "0,0") "}", 0, "does not fit its offsets"},
      {"{" ENTRY("a", "F8_E4M3", "2", "0,2") "}", 2, "has the type F8_E4M3"},
      {"{" ENTRY("a", "U8", "2", "0,2") "," ENTRY("b", "U8", "2", "1,3") "}", 3, "does not start"},
      {"{" ENTRY("a", "U8", "1", "0,1") "," ENTRY("a", "U8", "1", "1,2") "}", 2, "duplicate"},
      {"{\"a\":3}", 0, "entry of tensor a is damaged"},
      {memset(scratch_memory(3000001), '{', 3000000), 0, "limit of 2000000 values"},
      {"[]", 0, "not a safetensors file"},
  };
  for (size_t i = 0; i < LENGTH(cases); i++) {
    Safetensors file;
    Error error;
    Bytes bytes = with_header(cases[i].header, zero_bytes(cases[i].data));
    cr_assert(!safetensors_parse(&file, "f", bytes, &error), "%zu", i);
    assert_contains(error.message, cases[i].cause);
  }
}

Test(safetensors, every_misfit_is_listed_unless_skipped) {
  Safetensors file;
  Error error;
  cr_assert(safetensors_open(&file, FORMAT_FIXTURE("two.safetensors"), &error));
  const TfccVariable variables[] = {{{"a/kernel", NUMBER_F32, 2, {2, 3}}, .role = ROLE_PARAMETER},
                                    {{"c", NUMBER_F32, 0, {0}}, .role = ROLE_STATE},
                                    {{"moment", NUMBER_F32, 0, {0}}, .role = ROLE_OPTIMIZER}};
  cr_assert(!weights_match(&file, variables, 3, (SkipList){0}, &error));
  assert_contains(error.message, "misshapen: a/kernel, [3, 2] in the file, [2, 3] in the model\n"
                                 "  missing: c, [] in the model\n  extra: b, [3] in the file\n-");
  const char *const patterns[] = {"a", "[bc]", "d"};
  cr_assert(weights_match(&file, variables, 3, (SkipList){patterns, 2}, &error));
  cr_assert(!weights_match(&file, variables, 3, (SkipList){patterns, 3}, &error));
  assert_contains(error.message, "--skip-weights d matches no tensor");
  safetensors_close(&file);
}

Test(safetensors, weights_are_widened_and_never_nan) {
  const char *header = "{" ENTRY("a", "BF16", "2", "0,4") "," ENTRY("b", "F16", "", "4,6") "}";
  Safetensors file;
  Error error;
  cr_assert(safetensors_parse(
      &file, "f", with_header(header, VALUES(uint16_t, 0x3fc0, 0xff80, 0x7e00)), &error));
  float values[2];
  cr_assert(weights_read(&file, &(TfccTensor){"a", NUMBER_F32, 1, {2}}, values, &error));
  cr_assert(values[0] == 1.5F && values[1] == -INFINITY);
  cr_assert(!weights_read(&file, &(TfccTensor){"b", NUMBER_F32, 0, {0}}, values, &error));
  assert_contains(error.message, "tensor b holds nan");
  safetensors_close(&file);
}

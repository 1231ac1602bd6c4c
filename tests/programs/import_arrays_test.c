#include "tests/support/results.h"
#include "tests/support/sandbox.h"

TestSuite(import_arrays, IN_SANDBOX);

#define FIXTURES SOURCE_FOLDER "/tests/programs/fixtures/hdf5"

static const char *npy_text(const char *path) {
  Array array = read_array(path);
  const char *text =
      formatted("%s%s", number_name(array.type), tuple_text(array.rank, array.shape).text);
  for (int64_t i = 0; i < array_size(&array); i++) {
    double value = 0;
    array_read(&array, i, 1, &value);
    text = formatted("%s %g", text, value);
  }
  return text;
}

Test(import_arrays, all_or_by_name) {
  must_run("gunzip <" FIXTURES "/arrays.h5.gz >a.h5 && cp a.h5 other.h5 && echo 1234 >other.raw");
  assert_contains(must_run("tfcc import a.h5 | tr -s ' '"), "note holds text\noutside keeps");
  assert_contains(run_command("tfcc import a.h5 -o all").err, "note is left out");
  cr_assert_str_eq(must_run("ls all | xargs"),
                   "alias.npy flags.npy half.npy long.npy run_x.npy y.npy\n");
  cr_assert_str_eq(npy_text("all/run_x.npy"), "f32[3, 2] 0 1 2 3 4 5");
  cr_assert_str_eq(npy_text("all/alias.npy"), "i16[3] 2 0 -1");
  cr_assert_str_eq(npy_text("all/flags.npy"), "i8[2] 1 0");
  cr_assert_str_eq(npy_text("all/half.npy"), "f32[] 1.5");
  Array rows = read_array("all/long.npy");
  cr_assert_eq(array_size(&rows), 3000000);
  for (int i = 0; i < 3000000; i += 499)
    if (rows.data[i] != i / 1000 % 256) cr_assert_fail("element %d is %d", i, rows.data[i]);

  must_run("tfcc import a.h5 x=/run/x y -o named && tfcc import a.h5 y -o labels.npy");
  cr_assert(same_bytes("named/x.npy", "all/run_x.npy") && same_bytes("labels.npy", "named/y.npy"));
}

Test(import_arrays, netcdf_is_unpacked) {
  assert_contains(must_run("tfcc import " FIXTURES "/weather.nc.gz -o w"),
                  "w/t2m.npy: f32[2, 2], unpacked, with 1 missing as NaN");
  cr_assert_str_eq(must_run("ls w | xargs"), "gaps.npy kind.npy rain.npy t2m.npy\n");
  cr_assert_str_eq(npy_text("w/t2m.npy"), "f32[2, 2] 271 280.5 nan 260");
  cr_assert_str_eq(npy_text("w/kind.npy"), "i32[2] 1 0");
  cr_assert_str_eq(npy_text("w/gaps.npy"), "f32[2] 3 nan");
  cr_assert_str_eq(npy_text("w/rain.npy"), "f32[2] 0.25 nan");
}

Test(import_arrays, netcdf_says_what_is_unsigned_and_missing) {
  const char *const cases[][2] = {
      {"i1", "f32[3] 1 2 nan"},           {"u1", "u8[3] 1 2 255"},
      {"i2", "f32[3] 1 2 nan"},           {"u2", "f32[3] 1 2 nan"},
      {"i4", "f64[3] 1 2 nan"},           {"u4", "f64[3] 1 2 nan"},
      {"i8", "f64[3] 1 2 nan"},           {"u8", "f64[3] 1 2 nan"},
      {"f4", "f32[3] 1 2 nan"},           {"f8", "f64[3] 1 2 nan"},
      {"packed_u1", "f32[3] 0.5 1 nan"},  {"own_fill", "f32[3] 1 -32767 nan"},
      {"unsigned", "u8[3] 1 200 254"},    {"unsigned_range", "f32[3] nan 65529 nan"},
      {"signed", "i8[3] 1 -56 2"},        {"range", "f32[3] 8 20 nan"},
      {"float_range", "f32[3] 8 20 nan"}, {"unpacked_range", "f32[3] 204 210 nan"},
      {"least", "f32[3] nan 0.1 5"},      {"most", "f64[3] -1 0 nan"},
      {"many", "f32[3] 1 nan 3"},         {"text", "f32[3] 1 nan 3"},
  };
  const char *names = "";
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    names = formatted("%s %s", names, cases[i][0]);
  assert_contains(run_command("tfcc import " FIXTURES "/conventions.nc.gz %s -o out", names).err,
                  "the 255s of u1 stay numbers");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    cr_expect_str_eq(npy_text(formatted("out/%s.npy", cases[i][0])), cases[i][1], "%s",
                     cases[i][0]);
  must_run("tfcc import " FIXTURES "/counts.h5.gz -o plain");
  cr_assert_str_eq(npy_text("plain/counts.npy"), "u16[2] 1 65535");
}

Test(import_arrays, refusals_write_nothing) {
  must_run("gunzip <" FIXTURES
           "/arrays.h5.gz >a.h5 && cp a.h5 other.h5 && head -c 3000 a.h5 >cut.h5");
  const char *const cases[][2] = {
      {"a.h5 y run/X -o out", "did you mean run/x?"},
      {"a.h5 y note -o out", "the array note holds text"},
      {"a.h5 elsewhere -o out", "has no array elsewhere"},
      {"a.h5 outside -o out", "keeps its values in other files"},
      {"a.h5 y flags -o out.npy", "holds only one array"},
      {"a.h5 -o out.model", "holds arrays but no model"},
      {"cut.h5 -o out", "cut.h5 is truncated or damaged"},
      {FIXTURES "/conventions.nc.gz -o out", "the scale_factor of bands"},
      {FIXTURES "/hollow.h5.gz -o out", "expand past the limit"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    assert_failure(run_command("tfcc import %s", cases[i][0]), 1, cases[i][1]);
  cr_assert_str_eq(must_run("ls | xargs"), "a.h5 cut.h5 other.h5\n");
}

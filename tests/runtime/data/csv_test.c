#include "runtime/data/csv/number.h"
#include "runtime/support/parallel.h"
#include "tests/runtime/data/loading.h"

#include <math.h>
#include <stdlib.h>

TestSuite(csv, IN_SANDBOX);

#define TWO_FEATURES INPUT("x", NUMBER_F32, 1, 2)
#define REGRESSION COLUMNS(TWO_FEATURES, TARGET(NUMBER_F32, 1, 1))
#define CLASSES COLUMNS(TWO_FEATURES, LABEL(3))

static const char CLEAN[] = "1.5 -2 1000 0.25 | 3 4";

static LoadResult load_table(const char *text, DatasetOptions options) {
  write_text("t.csv", text);
  return load_split("t.csv", options, SPLIT_TRAIN);
}

Test(csv, as_tools_really_write_it) {
  const char *const tables[] = {
      "a,b,y\n1.5,-2,3\n1000,0.25,4\n",
      "1.5,-2,3\n1000,0.25,4",
      "a,b,y\r1.5,-2,3\r1000,0.25,4\r",
      "a\tb\ty\n1.5\t-2\t3\n1e3\t.25\t+4.\n",
      "a|b|y\n1.5|-2|3\n1000|0.25|4\n",
      "a , b , y\n 1.5 , -2 , 3 \n\n 1000 , 0.25 , 4 \n\n\n",
      // R: write.csv, write.csv2, write.table
      "\"\",\"a\",\"b\",\"y\"\n\"1\",1.5,-2,3\n\"2\",1000,0.25,4\n",
      "\"\";\"a\";\"b\";\"y\"\n\"1\";1,5;-2;3\n\"2\";1e+03;0,25;4\n",
      "\"a\" \"b\" \"y\"\n\"1\" 1.5 -2 3\n\"2\" 1000 0.25 4\n",
      "a\tb\ty\nfirst\t1.5\t-2\t3\nsecond\t1000\t0.25\t4\n",
      // pandas: with its index, saved twice, and from an array
      ",a,b,y\n0,1.5,-2.0,3\n1,1000.0,0.25,4\n",
      ",Unnamed: 0,a,b,y\n0,0,1.5,-2.0,3\n1,1,1000.0,0.25,4\n",
      ",0,1,2\n0,1.5,-2.0,3\n1,1000.0,0.25,4\n",
      "0,1,2\n1.5,-2.0,3.0\n1000.0,0.25,4.0\n",
      // NumPy and Fortran
      "# run 7\n# a b y\n1.500e+00 -2.000e+00 3.000e+00\n1.000e+03 2.500e-01 4.000e+00\n",
      "   1.5D+00  -2.0D+00   3\n   1.0D+03   2.5d-01   4\n",
      // Excel
      "\xef\xbb\xbf\"a\",\"b\",\"y\"\r\n\"1.5\",\"-2\",\"3\"\r\n\"1,000\",\"0.25\",\"4\"\r\n",
      "Results;;\r\n;;\r\na;b;y\r\n1,5;-2;3\r\n1.000;0,25;4\r\n;;\r\n",
      "sep=;\r\na;b;y\r\n1.5;-2;3\r\n1000;0.25;4\r\n",
      ",a,b,y,,\r\n,1.5,-2,3,,\r\n,1000,0.25,4,,\r\n",
      "a,b,y\n\"1,5\",-2,3\n1000,\"0,25\",4\n",
      "\"a, in\r\n\"\"m\"\"\",b,y\r\n1.5,\u22122,3\r\n1\u00a0000,0.25,4\r\n",
      "Run 7 of 2024\na,b,y\n(m),(s),(kg)\n1.5,-2,3\n1000,0.25,4\n",
  };
  for (size_t i = 0; i < LENGTH(tables); i++) {
    const char *text = load_table(tables[i], (DatasetOptions){REGRESSION}).text;
    cr_expect_str_eq(text, CLEAN, "%s\ngave %s", tables[i], text);
  }
}

Test(csv, encodings) {
  static const uint16_t wide[] = u"\ufeffgröße\t😀\ty\r\n1.5\t-2\t3\r\n1000\t0.25\t4\r\n";
  uint16_t swapped[LENGTH(wide)];
  for (size_t i = 0; i < LENGTH(wide); i++) swapped[i] = __builtin_bswap16(wide[i]);
  const Bytes files[] = {{(const void *)wide, sizeof wide - 2},
                         {(const void *)swapped, sizeof wide - 2},
                         {(const void *)(wide + 1), sizeof wide - 4},
                         gzipped(BYTES("gr\xf6\xdf"
                                       "e,😀,y\n1.5,-2,3\n1000,0.25,4\n\x1a"))};
  for (size_t i = 0; i < LENGTH(files); i++) {
    save("t.csv", files[i]);
    LoadResult result = load_split("t.csv", (DatasetOptions){REGRESSION}, SPLIT_TRAIN);
    cr_assert_str_eq(result.text, CLEAN);
    cr_assert_str_eq(result.notes, "t.csv: features größe, 😀; target y\n");
  }
}

Test(csv, bad_or_ambiguous_tables_name_the_cause) {
  const char *const cases[][2] = {
      {"a,b,y\n1,2,3\n4,NA,6\n",
       "t.csv: row 2 (line 3), column 2 (b): the value is missing (NaN); 1 of 2 rows"},
      {"a,b,y\nNA,2,3\n4,5,6\n", "row 1 (line 2), column 1 (a): the value is missing"},
      {"1,NA,3\n4,5,6\n7,8,9\n", "row 1 (line 1), column 2: the value is missing"},
      {"a,b,y\n1,2,3\n4,,6\n", "row 2 (line 3), column 2 (b): the value is missing"},
      {"a,b,y\n1,2,3\n4,Inf,6\n", "\"Inf\" is not finite"},
      {"a,b,y\n1,2,3\n4,1e39,6\n", "too large for f32"},
      {"a,b,y\n1,2,3\n4,5%,6\n7,8,9\n", "\"5%\" is not a plain number"},
      {"a,b,y\n1,2,$3\n4,5,$6\n7,8,$9\n", "remove the text around it"},
      {"a,b,y\n1,red,3\n4,blue,6\n", "\"red\" is text"},
      {"a,b,y\n1,2,3\n4,5,6\n7,8", "row 3 (line 4): it has 2 cells, but the table has 3; is the"},
      {"a,b,y\n1,2,3\n4,5,6\n7,8,9,1\n1,2,3\n", "row 3 (line 4): it has 4 cells"},
      {"a,b,y\n1,2,3\n4,5,6\na,b,y\n7,8,9\n", "repeats the header"},
      {"a;b;y\n1.234;2;3\n4;5;6\n", "pass --decimal point or --decimal comma"},
      {"a;b;y\n1,5;2;3\n4.5;5;6\n", "has a decimal point, but --decimal or the numbers before"},
      {"0,1,2\n3,4,5\n6,7,8\n", "pass --header true"},
      {"a,b,y\nm,s,kg\n1,2,3\n4,5,6\n", "lines 1 and 2 could both name the columns"},
      {"id,a,b,y\n1,1,2,3\n2,4,5,6\n", "A column is left over"},
      {"a,b\n1,2\n4,5\n", "seems to lack the target"},
      {"a,b,y\n1,2,3\n4,5,3\n", "the target (y) is constant"},
      {"a,b,y\n", "no rows"},
      {"", "it is empty"},
      {"<html>\n1,2,3\n</html>", "an HTML page"},
  };
  for (size_t i = 0; i < LENGTH(cases); i++) {
    const char *text = load_table(cases[i][0], (DatasetOptions){REGRESSION}).text;
    cr_expect(strstr(text, cases[i][1]), "%s\ngave %s", cases[i][0], text);
  }
}

Test(csv, flags_settle_what_is_ambiguous) {
  const char *marks = "1.234;2;3\n4;5;6\n", *counts = "0,1,2\n3,4,5\n6,7,8\n";
  cr_assert_str_eq(load_table(marks, (DatasetOptions){REGRESSION, .decimal = ','}).text,
                   "1234 2 4 5 | 3 6");
  cr_assert_str_eq(load_table(marks, (DatasetOptions){REGRESSION, .decimal = '.'}).text,
                   "1.234 2 4 5 | 3 6");
  cr_assert_str_eq(load_table(counts, (DatasetOptions){REGRESSION, .header = HEADER_PRESENT}).text,
                   "3 4 6 7 | 5 8");
  cr_assert_str_eq(load_table(counts, (DatasetOptions){REGRESSION, .header = HEADER_ABSENT}).text,
                   "0 1 3 4 6 7 | 2 5 8");
}

Test(csv, columns_by_name_number_and_range) {
  const char *table = "note,y,x-1,x-2\n\"a, b\",1,2,3\nNA,4,5,6\n";
  const char *const cases[][3] = {
      {"x-1,x-2", "y", "2 3 5 6 | 1 4"},
      {"4,3", "2", "3 2 6 5 | 1 4"},
      {"3-4", "y", "2 3 5 6 | 1 4"},
      {"x-1:x-2", NULL, "2 3 5 6 | 1 4"},
      {"y-x-1", NULL, "1 2 4 5 | 3 6"},
      {"3-", "#2", "2 3 5 6 | 1 4"},
      {"x-1,X-2", "y", "did you mean \"x-2\"?"},
      {"2-3", "y", "column 2 (y) is chosen twice"},
      {"4-3", "y", "runs backwards"},
      {"3-5", "y", "has no column \"3-5\""},
  };
  for (size_t i = 0; i < LENGTH(cases); i++) {
    DatasetOptions options = {REGRESSION, .features = cases[i][0], .target = cases[i][1]};
    assert_contains(load_table(table, options).text, cases[i][2]);
  }
}

Test(csv, later_files_are_matched_to_the_training_columns) {
  LoadResult trained =
      load_table("a,b,kind\n1,2,dog\n3,4,\"cat\"\n5,6,dog\n", (DatasetOptions){CLASSES});
  cr_assert_str_eq(trained.text, "1 2 3 4 5 6 | 1 0 1");
  assert_contains(trained.notes, "t.csv: classes \"cat\", \"dog\"\n");
  DatasetOptions later = {CLASSES, .schema = trained.schema};
  cr_assert_str_eq(load_table("kind,id,b,a\ndog,7,2,1\n", later).text, "1 2 | 1");
  cr_assert_str_eq(load_table("1,2,cat\n", later).text, "1 2 | 0");
  assert_contains(load_table("a,b,kind\n1,2,Dog\n", later).text,
                  "\"Dog\" is not a class of the training data");
  assert_contains(load_table("a,c,kind\n1,2,dog\n", later).text, "has no column \"b\"");
  later.without_targets = true;
  cr_assert_str_eq(load_table("b,a\n2,1\n", later).text, "1 2");
  cr_assert_str_eq(load_table("a,b,kind\n1,2,\n3,4,NA\n", later).text, "1 2 3 4");
}

Test(csv, classes_take_the_form_that_the_loss_wants) {
  const char *table = "a,b,y\n1,2,yes\n3,4,no\n";
  assert_contains(load_table(table, (DatasetOptions){REGRESSION}).text, "| 1 0");
  assert_contains(
      load_table(table, (DatasetOptions){COLUMNS(TWO_FEATURES, TARGET(NUMBER_F32, 1, 2))}).text,
      "| 0 1 1 0");
  assert_contains(load_table("y,a,b\nab,1,2\na,1,2\n\"a\",1,2\nab,1,2\na,1,2\n",
                             (DatasetOptions){CLASSES, .target = "y"})
                      .text,
                  "| 1 0 0 1 0");
  assert_contains(load_table("a,b,y\n1,2,TRUE\n3,4,False\n", (DatasetOptions){CLASSES}).text,
                  "| 1 0");
  assert_contains(load_table("a,b,y\n1,2,a\n1,2,b\n1,2,c\n1,2,d\n", (DatasetOptions){CLASSES}).text,
                  "row 4 (line 5), column 3 (y): \"d\" is one class more than the 3");
  cr_expect_str_eq(load_table("a,b,y\n1,2,7\n1,2,-1\n1,2,3\n", (DatasetOptions){CLASSES}).text,
                   "1 2 1 2 1 2 | 2 0 1");
  assert_contains(load_table("a,b,y\n1,2,1\n\n1,2,1\n1,2,3\n", (DatasetOptions){CLASSES}).text,
                  "row 3 (line 5), column 3 (y): the label 3 is outside 0 to 2");
}

Test(csv, pixels_stay_bytes) {
  DatasetOptions options = {COLUMNS(INPUT("image", NUMBER_U8, 2, 2, 3), LABEL(10)), .target = "1"};
  cr_assert_str_eq(load_table("7,0,255,12,0,0,3\n2,1,2,3,4,5.0,006\n", options).text,
                   "0 255 12 0 0 3 1 2 3 4 5 6 | 7 2");
  assert_contains(load_table("7,0,255,12,0,0,3\n2,1,256,3,4,5,6\n", options).text,
                  "row 2 (line 2), column 3: \"256\" does not fit");
}

// About 4 MB, with these lines put in before two rows that are far apart.
static void write_long_table(const char *early, const char *late) {
  FILE *file = fopen("t.csv", "w");
  cr_assert_not_null(file);
  fputs("a,b,note,kind\n", file);
  for (int row = 0; row < 150000; row++)
    fprintf(file, "%s%d.5,%d,some text,class %d\n",
            row == 60000    ? early
            : row == 140000 ? late
                            : "",
            row, -row, row * 7 / 1000 % 20);
  fclose(file);
}

Test(csv, threads_change_neither_the_rows_nor_the_first_error) {
  const char *const cases[][3] = {
      {"\n\n# a comment\n", "", "0.5 0 1.5 -1"},
      {"1,2,\"two\nlines\",class 0\n", "", "0.5 0 1.5 -1"},
      {"1,x,,class 0\n", "1,2\n", "row 60001 (line 60002), column 2 (b)"},
      {"1,2,,early\n", "1,2,,late\n", "row 60001 (line 60002), column 4 (kind): \"early\""}};
  DatasetOptions options = {COLUMNS(TWO_FEATURES, LABEL(20)), .features = "a,b"};
  write_long_table("", "");
  uint64_t plain = load_split("t.csv", options, SPLIT_TRAIN).fingerprint;
  for (size_t i = 0; i < LENGTH(cases); i++) {
    write_long_table(cases[i][0], cases[i][1]);
    parallel_set_threads(1);
    LoadResult alone = load_split("t.csv", options, SPLIT_TRAIN);
    parallel_set_threads(7);
    LoadResult together = load_split("t.csv", options, SPLIT_TRAIN);
    assert_contains(alone.text, cases[i][2]);
    cr_assert_str_eq(together.text, alone.text);
    cr_assert_eq(together.fingerprint, alone.fingerprint);
    cr_assert_eq(together.fingerprint == plain, i == 0);
  }
}

Test(csv, numbers_round_as_strtod_rounds_them) {
  unsigned short seed[3] = {1, 2, 3};
  for (int i = 0; i < 100000; i++) {
    double near = (erand48(seed) - 0.5) * pow(10, 80 * erand48(seed) - 42), found = 0;
    // Halfway between two doubles is where a sloppy conversion shows.
    long double wanted = i % 2 ? near : ((long double)near + nextafter(near, 0)) / 2;
    char text[96];
    snprintf(text, sizeof text, i % 3 ? "%.*Le" : "%.*Lf", (int)(nrand48(seed) % 26), wanted);
    if (!number_read(bytes_of(text), '.', &found) || found != strtod(text, NULL))
      cr_assert_fail("%s gave %.17g", text, found);
  }
}

Test(csv, short_numbers_are_read_as_long_ones_are) {
  unsigned short seed[3] = {4, 5, 6};
  int taken = 0;
  for (int i = 0; i < 100000; i++) {
    unsigned char text[SHORT_BYTES];
    for (size_t k = 0; k < sizeof text; k++)
      text[k] = (unsigned char)"00123456789-..,,/:\xb5"[nrand48(seed) % 19];
    double quick = 0, slow = 0;
    const unsigned char *stop = number_scan_short(text, '.', &quick);
    if (!stop || *stop != ',') continue;
    taken++;
    if (number_scan(text, text + sizeof text, '.', &slow) != stop || quick != slow)
      cr_assert_fail("%.17s gave %.17g", text, quick);
  }
  cr_assert_gt(taken, 10000);
}

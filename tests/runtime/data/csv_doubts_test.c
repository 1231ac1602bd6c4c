// Lines that could be two things, and columns and classes that must keep their meaning.
#include "tests/runtime/data/loading.h"

TestSuite(csv_doubts, IN_SANDBOX);

#define ONE COLUMNS(INPUT("x", NUMBER_F32, 1, 1))
#define TWO_FEATURES INPUT("x", NUMBER_F32, 1, 2)
#define PAIR COLUMNS(TWO_FEATURES)
#define REGRESSION COLUMNS(TWO_FEATURES, TARGET(NUMBER_F32, 1, 1))
#define CLASSES(count) COLUMNS(TWO_FEATURES, LABEL(count))
#define A_AND_B INPUT("a", NUMBER_F32, 0, 0), INPUT("b", NUMBER_F32, 0, 0)

static LoadResult load_table(const char *text, DatasetOptions options) {
  write_text("t.csv", text);
  return load_split("t.csv", options, SPLIT_TRAIN);
}

// What is expected is all the values, or else a part of the message.
static void check(const char *table, DatasetOptions options, const char *expected) {
  const char *text = load_table(table, options).text;
  cr_expect(strstr(text, "t.csv") ? strstr(text, expected) != NULL : strcmp(text, expected) == 0,
            "%s\ngave %s", table, text);
}

#define CHECK(table, expected, ...) check(table, (DatasetOptions){__VA_ARGS__}, expected)

Test(csv_doubts, a_header_is_never_dropped_as_a_title) {
  CHECK("b a\n20\t1\n", "line 1 could be the header", PAIR);
  CHECK("b,a,note\n20,1\n", "it has 3 cells where the rows have 2", PAIR);
  CHECK("b;a\n20,1\n30,2\n", "could be the header", PAIR, .header = HEADER_PRESENT);
  CHECK("b a\n20\t1\n", "20 1", PAIR, .header = HEADER_ABSENT);
  CHECK("Results,\n,\n20,1\n", "20 1", PAIR);
  CHECK("# Source: here\n# a test\n20,1\n", "20 1", PAIR);
  CHECK("# b a y\n20,1,3\n", "line 1 could be the header", REGRESSION);
  CHECK("# b a y\n20,1,3\n", "20 1 | 3", REGRESSION, .header = HEADER_ABSENT);
  CHECK("# measured by hand in May\n20,1,3\n", "20 1 | 3", REGRESSION);
  CHECK("a,b\n# by hand, twice\n20,1\n", "20 1", PAIR, .features = "a,b");

  const char *schema = load_table("a,b\n1,20\n", (DatasetOptions){PAIR}).schema;
  CHECK("# b a\n# ------\n20 1\n", "1 20", PAIR, .schema = schema);
  CHECK("# one\n# two\n#\n# b a\n# (m) (s)\n#####\n20 1\n", "1 20", PAIR, .schema = schema);
  CHECK("# b a\n20,1\n", "its top lines name", PAIR, .schema = schema);
  CHECK("# columns: B, A\n# measured in May\n20 1\n", "its top lines name", PAIR, .schema = schema);
  CHECK("b a\n\n20\t1\n", "its top lines name", PAIR, .schema = schema);
  CHECK("# a test\n1,20\n", "1 20", PAIR, .schema = schema);
}

Test(csv_doubts, a_row_is_never_dropped) {
  const char *doubt = "could be a comment or a row";
  CHECK("id,a,b\nblank,1,2\n# 2,3,4\n", doubt, PAIR, .features = "a,b");
  CHECK("# 1,1,2\nblank,3,4\n", doubt, PAIR, .features = "2,3");
  CHECK(",a,b\n## 1,1,2\nblank,3,4\n", doubt, PAIR);
  CHECK("a,b\n1,2\n######,4\n", doubt, PAIR);
  CHECK("id,a,b\nblank,1,2\n\"# 2\",3,4\n# one, two, three\n", "1 2 3 4", PAIR, .features = "a,b");
  CHECK("a,b\n1,2\n# 3,4\n5,6\n", "1 2 5 6", PAIR);
  CHECK("blank,,\nfirst,1,2\n", "row 1 (line 1), column 2: the value is missing", PAIR,
        .features = "2,3");
  CHECK("<0.1,n.d.\n1,2\n", "only what may stand for numbers", PAIR);
  CHECK("#DIV/0!\n1\n", "only what may stand for numbers", ONE);
  CHECK("a;b\n1;2\n;,,\n", "1 2", PAIR);
  CHECK("1;2\n\n3,4\n5,6\n", "line 1 holds numbers", PAIR, .header = HEADER_ABSENT);
  CHECK("a,b\n-,-\n1,2\n", "could both name the columns", PAIR);
  CHECK("id,a,b\n,(m),-\nfirst,1,2\n", "1 2", PAIR, .features = "a,b");
  CHECK("a\r\n1\r\n\r\n3\r\n", "line 3 is blank", ONE);
  CHECK("a\r\r\n\r\r\n1\r\r\n3\r\r\n\r\n\r\n", "1 3", ONE);
}

Test(csv_doubts, a_header_of_numbers_is_never_taken_for_a_row) {
  const char *const doubtful[] = {"0,1\n0.5,10.5\n1.5,20.5\n", "0,1\n10,20\n",
                                  "400,410\n0.5,10.5\n", "2020,2019\n3,8\n5,7\n",
                                  "400.5,410.5\n0.5,0.7\n0.6,0.2\n"};
  for (size_t i = 0; i < LENGTH(doubtful); i++) CHECK(doubtful[i], "pass --header true", PAIR);
  CHECK("0\n0.5\n", "pass --header true", ONE);
  CHECK("0,1,2\n0.5,1,3\n1,2,4\n", "pass --header true", REGRESSION);
  CHECK("id,400,410\n1,500,300\n2,200,600\n", "\"id\" above a column", PAIR, .features = "2-3");
  CHECK("400,410,420,430,440,450\n5,900,3,800,7,600\n900,4,700,2,500,1\n", "pass --header true",
        COLUMNS(INPUT("x", NUMBER_F32, 1, 6)));
  CHECK("# 400 410\n1 2\n3 4\n", "could both name", PAIR, .header = HEADER_PRESENT);

  CHECK("1,2\n3,4\n5,6\n", "1 2 3 4 5 6", PAIR);
  CHECK("0.0,1.0\n0.1,0.9\n0.2,0.8\n", "0 1 0.1 0.9 0.2 0.8", PAIR);
  CHECK("0,1,cat\n1,0,dog\n1,1,cat\n", "0 1 1 0 1 1 | 0 1 0", CLASSES(2));
  LoadResult named = load_table("7,5\n6,6\n", (DatasetOptions){PAIR, .header = HEADER_PRESENT});
  cr_assert_str_eq(named.text, "6 6");
  CHECK("5,7\n6,6\n", "pass --header true", PAIR, .schema = named.schema);
}

Test(csv_doubts, totals_are_not_a_row) {
  const char *rows = "id,a,b\np,1,2\nq,3,4\nr,5,6\ns,7,8\n";
  CHECK(formatted("%sSumme,16,20\n", rows), "row 5 (line 6): it holds the totals", PAIR,
        .features = "a,b");
  CHECK(formatted("%st,16,21\n", rows), "1 2 3 4 5 6 7 8 16 21", PAIR, .features = "a,b");
}

Test(csv_doubts, the_decimal_flag_decides_before_the_delimiter) {
  CHECK("temp\n1,5\n2,25\n", "1.5 2.25", ONE, .decimal = ',');
  CHECK("21,5\n22\n-19,75\n", "21.5 22 -19.75", ONE, .decimal = ',');
  CHECK("a b\n1,5 2,5\n3,5 4,5\n", "1.5 2.5 3.5 4.5", PAIR, .decimal = ',');
  CHECK("a,b\n\"1,5\",2\n3,\"4,5\"\n", "1.5 2 3 4.5", PAIR, .decimal = ',');
  CHECK("temp\n1,5\n2,25\n", "--decimal comma if each row is one number", ONE);
}

Test(csv_doubts, several_inputs_take_the_columns_of_their_names) {
  CHECK("b,a\n100,1\n", "1 | 100", COLUMNS(A_AND_B));
  CHECK("y,b,a\n5,100,1\n", "1 | 100 | 5", COLUMNS(A_AND_B, TARGET(NUMBER_F32, 1, 1)));
  CHECK("b,a\n100,1\n", "1 | 100", COLUMNS(A_AND_B), .features = "1-2");
  CHECK("b,a\n100,1\n", "100 | 1", COLUMNS(A_AND_B), .features = "b,a");
  CHECK("p,q\n100,1\n", "100 | 1", COLUMNS(A_AND_B));
  CHECK("b,c\n100,1\n", "column 1 (b) would take place 1", COLUMNS(A_AND_B));
  CHECK("B,A\n100,1\n", "column 1 (B) would take place 1", COLUMNS(A_AND_B));
  CHECK("age,p,q\n1,2,3\n", "(age) would take place 1",
        COLUMNS(TWO_FEATURES, INPUT("age", NUMBER_F32, 0, 0)));
  const char *schema = load_table("b,a\n1,2\n", (DatasetOptions){PAIR}).schema;
  CHECK("a,b\n1,100\n", "100 | 1", COLUMNS(A_AND_B), .schema = schema);
}

Test(csv_doubts, trained_columns_keep_their_places) {
  const char *schema = load_table("a,b,y\n1,2,3\n", (DatasetOptions){REGRESSION}).schema;
  for (int tuning = 0; tuning < 2; tuning++) {
    DatasetOptions options = {REGRESSION, .schema = schema, .is_fine_tuning = tuning};
    const char *const flags[][2] = {{NULL, NULL}, {NULL, "y"}, {"b,a", NULL}, {"2-3", "1"}};
    for (size_t i = 0; i < LENGTH(flags); i++) {
      options.features = flags[i][0];
      options.target = flags[i][1];
      check("y,b,a\n3,2,1\n", options, "1 2 | 3");
    }
  }
  DatasetOptions tuning = {REGRESSION, .schema = schema, .is_fine_tuning = true};
  check("b,a,z\n2,1,3\n", tuning, "1 2 | 3");
  CHECK("2,1,3\n", "in different orders", REGRESSION,
        .schema = load_table("b,a,z\n2,1,3\n", tuning).schema);
  check("b,c,y\n2,1,3\n", tuning, "the weights have that name in place 2");
  assert_contains(load_table("p,q,z\n1,2,3\n", tuning).notes, "columns of other names");
  CHECK("y,b,a\n3,2,1\n", "1 2 | 3", REGRESSION, .schema = load_table("1,2,3\n", tuning).schema);

  schema =
      load_table("id,a,b,y\n0,1,2,3\n", (DatasetOptions){REGRESSION, .features = "a,b"}).schema;
  CHECK("1,2\n", "1 2", REGRESSION, .schema = schema, .without_targets = true);
  CHECK("7,1,2\n", "order of the features is unknown", REGRESSION, .schema = schema,
        .without_targets = true);
  schema = load_table("1,2,3\n", (DatasetOptions){REGRESSION, .features = "2,1"}).schema;
  CHECK("1,2\n", "order of the features is unknown", REGRESSION, .schema = schema,
        .without_targets = true);
}

Test(csv_doubts, trained_classes_keep_their_numbers) {
  const char *schema =
      load_table("a,b,k\n1,1,bee\n1,1,fly\n1,1,wasp\n", (DatasetOptions){CLASSES(3)}).schema;
  const char *fewer = "a,b,z\n1,2,wasp\n3,4,fly\n", *other = "a,b,k\n1,2,wasp\n3,4,ant\n5,6,bee\n";
  DatasetOptions tuning = {CLASSES(3), .schema = schema, .is_fine_tuning = true, .target = "3"};
  check(fewer, tuning, "1 2 3 4 | 2 1");
  check(other, tuning, "1 2 3 4 5 6 | 2 1 0");
  assert_contains(load_table(other, tuning).schema, "[\"bee\",\"ant\",\"wasp\"]");
  CHECK(other, "1 2 3 4 5 6 | 2 3 0", CLASSES(4), .schema = schema, .is_fine_tuning = true);
  tuning.has_new_outputs = true;
  check(other, tuning, "1 2 3 4 5 6 | 2 0 1");
  check(fewer, tuning, "1 2 3 4 | 1 0");

  // The runs of 0.1.0 have these numbers in their hashes.
  tuning.target = NULL;
  check("a,b,k\n1,2,wasp\n3,4,fly\n", tuning, "1 2 3 4 | 2 1");
  check(other, tuning, "1 2 3 4 5 6 | 2 0 1");
  CHECK("a,b,k\n1,2,bee\n3,4,moth\n", "1 2 3 4 | 0 1", CLASSES(4), .schema = schema,
        .is_fine_tuning = true);

  write_text("t.csv", fewer);
  assert_contains(load_split("t.csv", (DatasetOptions){CLASSES(3)}, SPLIT_TEST).text,
                  "has only the classes");
}

Test(csv_doubts, half_of_a_number_is_never_left_unread) {
  DatasetOptions options = {COLUMNS(INPUT("x", NUMBER_F32, 1, 1), TARGET(NUMBER_F32, 1, 1))};
  const char *named = load_table("x,y\n1,2\n", options).schema;
  const char *bare = load_table("3,2\n", options).schema;
  options.without_targets = true;
  check("21,5\n22,25\n", options, "one column or two");
  options.schema = bare;
  check("21,5\n22,25\n", options, "21 22");
  options.schema = named;
  check("21,5\n22,25\n", options, "one column or two");
  check("21,5\n22,2.5\n", options, "21 22");
  options.decimal = ',';
  check("21,5\n22,25\n", options, "21.5 22.25");
}

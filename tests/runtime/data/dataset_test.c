#include "tests/runtime/data/loading.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(dataset, IN_SANDBOX);

#define PAIRS ((DatasetOptions){COLUMNS(INPUT("x", NUMBER_F32, 1, 2), LABEL(3))})
#define DIGITS ((DatasetOptions){COLUMNS(INPUT("image", NUMBER_U8, 2, 2, 2), LABEL(10))})
#define PHOTOS ((DatasetOptions){COLUMNS(INPUT("image", NUMBER_U8, 3, 32, 32, 3), LABEL(10))})

// ---- Arrays ----

Test(dataset, every_container_gives_the_same_rows) {
  Bytes x = npy_file("|u1", "3, 2", BYTES("\0\1\2\3\4\5"));
  Bytes y = npy_file("<f8", "3, 1", VALUES(double, 2, 0, 1));
  save("folder/x.npy", x);
  save("folder/y.npy", y);
  save("x.gz", gzipped(idx_file((uint32_t[]){3, 1, 2, 0}, BYTES("\0\1\2\3\4\5"))));
  save("upper.npz", zip_file((ZipEntry[]){{"X_train.npy", x}, {"Y_train.npy", y}, {0}}, false));
  save("savez.npz", zip_file((ZipEntry[]){{"arr_0.npy", x}, {"arr_1.npy", y}, {0}}, false));
  save("words.npz", zip_file((ZipEntry[]){{"train_images.npy", x},
                                          {"train_labels.npy", y},
                                          {"test_labels.npy", y},
                                          {0}},
                             false));
  write_text("table", "0,1,2\n2,3,0\n4,5,1\n");
  must_run("tar czf all.tgz folder");
  DatasetOptions options = PAIRS;
  options.header = HEADER_ABSENT;
  LoadResult first = load_split(FORMAT_FIXTURE("stored.npz"), options, SPLIT_TRAIN);
  const char *deflated = FORMAT_FIXTURE("deflated.npz");
  const char *const sources[] = {deflated,
                                 "folder/x.npy,folder/y.npy",
                                 "x.gz,folder/y.npy",
                                 "folder",
                                 "upper.npz",
                                 "all.tgz",
                                 "table",
                                 "savez.npz",
                                 "words.npz"};
  for (size_t i = 0; i < LENGTH(sources); i++) {
    LoadResult result = load_split(sources[i], options, SPLIT_TEST);
    cr_assert_str_eq(result.text, "0 1 2 3 4 5 | 2 0 1", "%s: %s", sources[i], result.text);
    cr_assert_eq(result.fingerprint, first.fingerprint);
  }
  write_text("table", "0,1,2\n2,3,0\n4,6,1\n");
  cr_assert_neq(load_split("table", options, SPLIT_TRAIN).fingerprint, first.fingerprint);
}

Test(dataset, four_numbered_arrays_are_not_guessed_at) {
  Bytes x = npy_file("|u1", "1, 2", BYTES("\0\1")), y = npy_file("|u1", "1,", BYTES("\1"));
  const ZipEntry entries[] = {
      {"arr_0.npy", x}, {"arr_1.npy", y}, {"arr_2.npy", x}, {"arr_3.npy", y}, {0}};
  save("f.npz", zip_file(entries, false));
  assert_contains(load_text("f.npz", PAIRS), "f.npz has no data set in it");
}

Test(dataset, several_inputs_go_by_their_names) {
  Bytes one = npy_file("|u1", "1,", BYTES("\1")), two = npy_file("|u1", "1,", BYTES("\2"));
  const ZipEntry entries[] = {{"b_train.npy", one}, {"a_train.npy", two}, {"y_train.npy", one},
                              {"a_test.npy", one},  {"b_test.npy", two},  {0}};
  save("f.npz", zip_file(entries, true));
  DatasetOptions options = {COLUMNS(INPUT("a", NUMBER_F32, 0, 0), INPUT("b", NUMBER_I32, 1, 1),
                                    TARGET(NUMBER_F32, 1, 1))};
  cr_assert_str_eq(load_text("f.npz", options), "2 | 1 | 1");
  assert_contains(load_split("f.npz", options, SPLIT_TEST).text, "f.npz has no array y_test");
  options.without_targets = true;
  cr_assert_str_eq(load_split("f.npz", options, SPLIT_TEST).text, "1 | 2");
}

Test(dataset, an_input_called_y_is_not_the_target) {
  const ZipEntry entries[] = {{"x.npy", npy_file("|u1", "1,", BYTES("\1"))},
                              {"y.npy", npy_file("|u1", "1,", BYTES("\2"))},
                              {"target.npy", npy_file("|u1", "1,", BYTES("\3"))},
                              {0}};
  save("f.npz", zip_file(entries, false));
  DatasetOptions options = {COLUMNS(INPUT("x", NUMBER_F32, 0, 0), INPUT("y", NUMBER_F32, 0, 0),
                                    {{"target", NUMBER_F32, 0, {0}}, true, .index_limit = 0})};
  cr_assert_str_eq(load_text("f.npz", options), "1 | 2 | 3");
}

Test(dataset, bad_arrays_name_file_row_and_cause) {
  Bytes x = npy_file("<f4", "3, 2", zero_bytes(24)), y = npy_file("|u1", "3,", BYTES("\0\1\2"));
  const struct {
    Bytes x, y;
    const char *place, *cause;
  } cases[] = {
      {x, npy_file("|u1", "3,", BYTES("\0\3\0")), "y.npy: row 2", "label 3 is outside 0 to 2"},
      {x, npy_file("|u1", "3,", BYTES("\1\1\3")), "y.npy: row 3", "seem to count from 1"},
      {x, npy_file("|i1", "3,", BYTES("\1\1\xff")), "y.npy: row 3", "none may be negative"},
      {x, npy_file("<f4", "3,", VALUES(float, 0, 0.5F, 1)), "y.npy: row 2", "not a whole number"},
      {x, npy_file("|u1", "3, 3", zero_bytes(9)), "y.npy has the shape [3, 3]", "look one-hot"},
      {x, npy_file("|u1", "2,", zero_bytes(2)), "x.npy has 3 rows", "y.npy has 2"},
      {npy_file("<f4", "3, 2", VALUES(float, 0, 0, 0, NAN, 0, 0)), y, "x.npy: row 2, column 2",
       "NaN"},
      {npy_file("<f8", "3, 2", VALUES(double, 0, 0, 0, 0, 1e39, 0)), y, "x.npy: row 3, column 1",
       "scale the data down"},
      {npy_file("<f4", "2, 3", zero_bytes(24)), y, "`x` is [2]", "save the transpose"},
      {npy_file("<f4", "0, 2", BYTES("")), y, "x.npy", "has no rows"},
      {npy_file("<f4", "", zero_bytes(4)), y, "x.npy", "one number"},
      {BYTES("<html><body>404</body></html>"), y, "x.npy", "an HTML page"},
  };
  for (size_t i = 0; i < LENGTH(cases); i++) {
    save("x.npy", cases[i].x);
    save("y.npy", cases[i].y);
    const char *message = load_text("x.npy,y.npy", PAIRS);
    assert_contains(message, cases[i].place);
    assert_contains(message, cases[i].cause);
  }
  assert_contains(load_text("y.npy", PAIRS), "as in --data X.npy,Y.npy");
  assert_contains(load_text("mnsit", PAIRS), "did you mean the data set mnist?");
}

Test(dataset, axes_are_never_silently_reordered) {
  DatasetOptions options = {COLUMNS(INPUT("x", NUMBER_U8, 3, 2, 2, 3))};
  save("x.npy", npy_file("|u1", "1, 3, 2, 2", zero_bytes(12)));
  assert_contains(load_text("x.npy", options), "channels come last");
  save("x.npy", npy_file("|u1", "1, 12", BYTES("\1\2\3\4\5\6\7\0\0\0\0\1")));
  cr_assert_str_eq(load_text("x.npy", options), "1 2 3 4 5 6 7 0 0 0 0 1");
}

Test(dataset, a_bad_value_is_found_wherever_it_lies) {
  enum { ROWS = 700 };
  const int places[] = {0, 255, 256, 511, 512, ROWS - 1};
  for (size_t i = 0; i < LENGTH(places); i++) {
    float *values = scratch_memory(ROWS * sizeof *values);
    values[places[i]] = -INFINITY;
    save("x.npy", npy_file("<f4", "700,", (Bytes){(void *)values, ROWS * sizeof *values}));
    assert_contains(load_text("x.npy", (DatasetOptions){COLUMNS(INPUT("x", NUMBER_F32, 1, 1))}),
                    formatted("row %d, column 1", places[i] + 1));
  }
}

// A sanitizer's own tables would count against the limit.
#ifndef __SANITIZE_ADDRESS__
static void limit_memory(rlim_t bytes) {
  cr_assert(setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}) == 0);
}

Test(dataset, arrays_may_exceed_the_memory_allowed) {
  const char *const types[] = {"<f4", "<i4"}; // mapped in place, and converted into a file
  DatasetOptions options = {COLUMNS(INPUT("x", NUMBER_F32, 1, 1000))};
  limit_memory(48 << 20);
  for (size_t i = 0; i < LENGTH(types); i++) {
    save("x.npy", npy_file(types[i], "16000, 1000", BYTES("")));
    cr_assert(truncate("x.npy", 128 + 64000000) == 0);
    assert_contains(load_text("x.npy", options), "0 0 0 0");
  }
  setenv("TMPDIR", "missing", 1);
  assert_contains(load_text("x.npy", options), "a temporary file in missing failed");
}

Test(dataset, a_decompression_bomb_is_refused) {
  Bytes bomb = gzipped(zero_bytes(1 << 20));
  for (int i = 0; i < 8; i++) bomb = joined(bomb, bomb);
  save("bomb.gz", bomb);
  limit_memory(128 << 20);
  assert_contains(load_text("bomb.gz", PAIRS), "bomb.gz: expands past the limit of 101 MB");
}
#endif

Test(dataset, two_arrays_for_one_input_are_refused) {
  Bytes rows = npy_file("<f4", "1,", VALUES(float, 1));
  DatasetOptions options = {COLUMNS(INPUT("u", NUMBER_F32, 1, 1))};
  save("split.zip",
       zip_file((ZipEntry[]){{"train/x.npy", rows}, {"test/x.npy", rows}, {0}}, false));
  assert_contains(load_text("split.zip", options), "holds both test/x.npy and train/x.npy");
  save("grid.npz", zip_file((ZipEntry[]){{"x.npy", rows}, {"u.npy", rows}, {0}}, false));
  assert_contains(load_text("grid.npz", options), "holds both x.npy and u.npy");
}

// ---- IDX ----

static void save_digits(const char *folder) {
  Bytes images = idx_file((uint32_t[]){2, 2, 2, 0}, BYTES("\1\2\3\4\5\6\7\xff"));
  save(formatted("%s/train-images-idx3-ubyte.gz", folder), gzipped(images));
  save(formatted("%s/train-labels.idx1-ubyte", folder),
       idx_file((uint32_t[]){2, 0}, BYTES("\x09\0")));
  save(formatted("%s/t10k-images-idx3-ubyte", folder),
       idx_file((uint32_t[]){1, 2, 2, 0}, BYTES("\4\3\2\1")));
  save(formatted("%s/t10k-labels-idx1-ubyte.gz", folder),
       idx_file((uint32_t[]){1, 0}, BYTES("\5")));
}

Test(dataset, idx_files_in_a_folder_or_an_archive) {
  save_digits("MNIST/raw");
  must_run("tar cf digits.tar MNIST");
  const char *const sources[] = {"MNIST/raw/", "MNIST", "digits.tar"};
  for (size_t i = 0; i < LENGTH(sources); i++) {
    cr_assert_str_eq(load_text(sources[i], DIGITS), "1 2 3 4 5 6 7 255 | 9 0");
    cr_assert_str_eq(load_split(sources[i], DIGITS, SPLIT_TEST).text, "4 3 2 1 | 5");
  }
  write_text("MNIST/raw/train-images-idx3-ubyte.gz", "<!DOCTYPE html>\n<title>Forbidden</title>");
  assert_contains(load_text("MNIST", DIGITS),
                  "train-images-idx3-ubyte.gz is not an npy or IDX file: it is an HTML page");
  must_run("rm MNIST/raw/t10k-labels*");
  assert_contains(load_split("MNIST", DIGITS, SPLIT_TEST).text, "lacks the file t10k-labels");
}

Test(dataset, names_are_looked_up_in_order) {
  setenv("HOME", "home", 1);
  setenv("TFCC_DATA", "first::second", 1);
  unsetenv("XDG_DATA_HOME");
  unsetenv("KERAS_HOME");
  write_text("mnist", "the program");
  const char *const places[] = {"home/.keras/datasets/mnist", "home/.local/share/tfcc/mnist",
                                "second/MNIST", "first/mnist"};
  for (size_t i = 0; i < LENGTH(places); i++) {
    save_digits(places[i]);
    assert_contains(load_text("mnist", PAIRS), formatted("%s/train-images", places[i]));
  }
  must_run("rm first/mnist/*");
  assert_contains(load_text("mnist", PAIRS), "second/MNIST/");
}

Test(dataset, a_missing_name_says_how_to_fetch_it) {
  if (path_exists("/usr/share/datasets/cifar10")) cr_skip_test("CIFAR-10 is installed");
  setenv("TFCC_DATA", "first", 1);
  setenv("XDG_DATA_HOME", "share", 1);
  setenv("KERAS_HOME", "keras", 1);
  assert_contains(load_text("cifar10", PHOTOS),
                  "\n  first\n  share/tfcc\n  keras/datasets\n  /usr/share/datasets\n"
                  "Run `tfcc fetch cifar10`");
}

// ---- CIFAR ----

// Pixel i of the image is (i, 100 + i, 200 + i), modulo 256.
static Bytes planes(void) {
  unsigned char *image = scratch_memory(3072);
  for (int i = 0; i < 3072; i++) image[i] = (unsigned char)(i / 1024 * 100 + i % 1024);
  return (Bytes){image, 3072};
}

// What Python 2 wrote for {"data": u8[1, 3072], "labels": [label], "batch_label": "x"}.
static Bytes pickled_batch(unsigned char label) {
  Bytes start = BYTES("\x80\2}q\1(U\4dataq\2cnumpy.core.multiarray\n_reconstruct\nq\3cnumpy\n"
                      "ndarray\nq\4K\0\x85U\1b\x87Rq\5(K\1K\1M\0\x0c\x86"
                      "cnumpy\ndtype\nq\6U\2u1K\0K\1\x87Rq\7(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff"
                      "\xff\xffK\0tb\x89T\0\x0c\0\0");
  Bytes labels = joined(BYTES("tbU\6labelsq\x08]q\x09(K"), (Bytes){&label, 1});
  return joined(joined(start, planes()), joined(labels, BYTES("eU\x0b"
                                                              "batch_labelU\1xu.")));
}

Test(dataset, cifar_in_both_forms) {
  for (unsigned char i = 1; i <= 6; i++) {
    const char *name = i < 6 ? formatted("data_batch_%d", i) : "test_batch";
    save(formatted("cifar-10-batches-bin/%s.bin", name), joined((Bytes){&i, 1}, planes()));
    save(formatted("keras/cifar-10-batches-py-target/cifar-10-batches-py/%s", name),
         pickled_batch(i));
  }
  must_run("tar czf binary.tgz cifar-10-batches-bin");
  setenv("TFCC_DATA", "keras", 1);
  LoadResult binary = load_split("binary.tgz", PHOTOS, SPLIT_TRAIN);
  cr_assert_str_eq(binary.text, "0 100 200 1 101 201 2 102 202 3 103 203 4 104 204 5 105 205 "
                                "6 106 206 7 107 207 | 1 2 3 4 5");
  cr_assert_eq(load_split("cifar10", PHOTOS, SPLIT_TRAIN).fingerprint, binary.fingerprint);
  assert_contains(load_split("cifar10", PHOTOS, SPLIT_TEST).text, "207 | 6");
}

Test(dataset, bad_cifar_batches) {
  Bytes good = joined(BYTES("\1"), planes());
  save("c/data_batch_1.bin", good);
  assert_contains(load_split("c", PHOTOS, SPLIT_TRAIN).notes, "only 1 of CIFAR-10's 5");
  save("c/data_batch_3.bin", good);
  assert_contains(load_text("c", PHOTOS), "c lacks data_batch_2");
  save("c/data_batch_2.bin", joined(good, joined(BYTES("\x0a"), planes())));
  assert_contains(load_text("c", PHOTOS), "c/data_batch_2.bin: row 2: the label 10 is outside");
  save("c/data_batch_2.bin", joined(good, BYTES("\1\2")));
  assert_contains(load_text("c", PHOTOS), "c/data_batch_2.bin is truncated in row 2");
}

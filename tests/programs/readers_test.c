// A program links only the readers that its model can use.
#include "tests/support/sandbox.h"

TestSuite(readers, IN_SANDBOX);

// Two black images, in a tar archive of CIFAR-10's binary form.
static void make_batches(void) {
  must_run("head -c 6146 /dev/zero >test_batch.bin && tar cf photos.tar test_batch.bin");
}

static bool has_symbol(const char *file, const char *symbol) {
  return run_command("nm --defined-only %s | grep -w %s", file, symbol).status == 0;
}

Test(readers, a_model_of_small_photos_reads_cifar) {
  make_batches();
  const char *const types[] = {"u8[32, 32, 3]", "f32[3072]"};
  for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
    compile_model("m", formatted("model m(x: %s) { max(x) + 1 }\n", types[i]));
    cr_assert(has_symbol("m", "pickle_parse"));
    cr_assert_str_eq(must_run("./m predict --data photos.tar"), "output\n1\n1\n");
  }
}

Test(readers, another_model_has_no_pickle_reader_and_says_why) {
  make_batches();
  compile_model("m", "model m(x: u8[28, 28]) { max(x) }\n");
  cr_assert_not(has_symbol("m", "pickle_parse"));
  assert_failure(run_command("./m predict --data photos.tar"), 1,
                 "CIFAR batches, if the model takes one 32 x 32 x 3 image");
}

Test(readers, a_library_has_none) {
  write_text("net.model", "model net(x: u8[32, 32, 3]) { max(x) }\n");
  must_run("tfcc net.model --library -o lib --cpu native --gpu none");
  cr_assert(has_symbol("lib/libnet.so", "safetensors_open"));
  const char *const readers[] = {"pickle_parse", "tar_list", "zip_list", "npy_parse", "table_open"};
  for (size_t i = 0; i < sizeof readers / sizeof *readers; i++)
    cr_assert_not(has_symbol("lib/libnet.so", readers[i]), "%s", readers[i]);
}

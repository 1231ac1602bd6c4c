// HDF5, NetCDF and pictures, against what xarray, h5py and Pillow read: see
// fixtures/sources/make.py.
#include "tests/support/results.h"
#include "tests/support/samples.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <stdlib.h>

static void enter_with_sources(void) {
  sandbox_enter();
  must_run("cp -r " SOURCE_FOLDER "/tests/programs/fixtures/sources/* .");
  setenv("TFCC_PICTURE_CACHE", "cache", 1);
}

TestSuite(sources, .init = enter_with_sources, .fini = sandbox_leave, .timeout = 600);

// A gap in the second is -1 in the first.
static void expect_same_values(const char *path, const char *expected) {
  Array ours = read_array(path), theirs = read_array(expected);
  cr_assert_eq(array_size(&ours), array_size(&theirs));
  for (int64_t i = 0; i < array_size(&ours); i++) {
    double own = 0, other = 0;
    array_read(&ours, i, 1, &own);
    array_read(&theirs, i, 1, &other);
    if (own != (isnan(other) ? -1 : other))
      cr_assert_fail("element %d is %g and not %g", (int)i, own, other);
  }
}

Test(sources, netcdf_files_are_joined_and_unpacked) {
  compile_model("m", "model m(sst: f32[8, 8]) { nan_to_num(sst, -1) }");
  must_run("./m predict --data 'era/*.nc' --to out.npy");
  expect_same_values("out.npy", "sst.npy");
  must_run("./m predict --data 'era/*.nc' --to out.nc && ./m predict --data out.nc --features "
           "output --to again.npy");
  expect_same_values("again.npy", "sst.npy");
  assert_contains(
      must_run("./m predict --data out.nc --features output --keep time --limit 2 | cut -d, -f1"),
      "time\n2020-01-01\n2020-01-02\n");
  assert_contains(must_run("tfcc import out.nc"), "lat");

  assert_failure(run_command("./m predict --data era/*.nc"), 2, "put a pattern in quotes");
  assert_failure(run_command("./m predict --data 'era/*.grib'"), 1,
                 "the pattern era/*.grib matches no file");
  assert_failure(run_command("./m predict --data 'era/*.nc' --to era/2.nc"), 1, "would overwrite");
  assert_failure(run_command("TFCC_LIBNETCDF=absent.so ./m predict --data era/10.nc"), 1,
                 "load the module netcdf-c");
  must_run(
      "cp shifted.nc era/11.nc; head -c 3000 era/10.nc >cut.nc; head -c 9000 era/2.nc >cut4.nc");
  assert_failure(run_command("./m predict --data 'era/*.nc'"), 1, "era/11.nc");
  assert_failure(run_command("./m predict --data cut.nc"), 1, "cut.nc");
  assert_failure(run_command("./m predict --data cut4.nc"), 1, "cut4.nc");
}

static void compile_emulator(void) {
  compile_model(
      "m", "data(t2m: past(f32[8, 8], 2), land: fixed(f32[8, 8]),\n"
           "     target: future(f32[8, 8], 1) from \"t2m\") {}\n"
           "model m(t2m: f32[2, 8, 8], land: f32[8, 8]) { param a = 0.0\n t2m[1:] + a * land }\n"
           "train { loss = mse\n optimizer = adam() }");
  must_run("cp misfits/* . && ./m --data usual.nc --out run");
}

Test(sources, a_list_agrees_on_its_times_and_grids) {
  compile_model("m", "model m(a: f32[8, 8], t2m: f32[8, 8]) { sum(a - t2m) }");
  must_run("cp misfits/* .");
  const char *predict = "./m predict --limit 1 --data t2m=usual.nc,a";
  compile_model("copy", "model copy(t2m: f32[8, 8]) { a = t2m\n [a] }");
  const char *const names[] = {"noon", "later", "flipped", "elsewhere", "turned"};
  for (int i = 0; i < 5; i++)
    must_run("./copy predict --data %s.nc --to a_%s.nc", names[i], names[i]);
  cr_expect_str_eq(must_run("%s=a_noon.nc", predict), "output\n0\n");
  assert_failure(run_command("%s=a_later.nc", predict), 1, "time, row 1 differs from");
  assert_failure(run_command("tfcc init t2m=usual.nc,a=a_later.nc"), 1, "time, row 1 differs from");
  must_run("%s=a_later.nc --time none", predict);
  assert_failure(run_command("%s=a_flipped.nc", predict), 1, "runs in another direction");
  assert_failure(run_command("%s=a_elsewhere.nc", predict), 1, "has other coordinates");
  assert_failure(run_command("%s=a_turned.nc", predict), 1, "has another place among the axes");
}

Test(sources, weights_remember_units_and_orientation) {
  compile_emulator();
  assert_failure(run_command("./m predict --out run --data celsius.nc"), 1,
                 "t2m is in degC, but the model was trained on K");
  assert_failure(run_command("./m evaluate --out run --data flipped.nc"), 1,
                 "the axis lat of t2m runs in another direction");
  assert_failure(run_command("./m predict --out run --data turned.nc"), 1, "another place");
  must_run("./m predict --out run --data elsewhere.nc && ./m predict --out run --data flooded.nc");
  must_run("./m --weights run --data celsius.nc --out tuned && ./m predict --out tuned");
  assert_failure(run_command("./m predict --out tuned --data usual.nc"), 1, "trained on degC");
}

Test(sources, fixed_arrays_and_rows_are_what_they_claim) {
  compile_emulator();
  must_run("./m predict --out run --data usual.nc,later.nc");
  assert_failure(run_command("./m --data usual.nc,flooded.nc"), 1,
                 "flooded.nc: land has other values than in usual.nc");
  must_run("./m --data 't2m={usual,flooded}.nc,land=usual.nc' --time none");
  assert_failure(run_command("./m --data time_last.nc"), 1, "would run along lat");
  assert_failure(run_command("tfcc init time_last.nc --target t2m --past 2"), 1,
                 "would run along lat");
  assert_failure(run_command("tfcc init one_step.nc,one_step.nc --target t2m --past 2"), 1,
                 "would run along lat");
  assert_contains(run_command("./m --data numeric.nc").err, "left out 2 windows");
  assert_failure(run_command("./m predict --out run --data 'era/*.nc' --to era/new.nc"), 1,
                 "matches the pattern of the data");
  assert_failure(run_command("./m --data era"), 1, "give the pattern 'era/*.nc'");
}

Test(sources, split_folders_are_no_classes) {
  must_run(
      "for split in Training val test_set; do for class in train bus; do mkdir -p all/$split/$class"
      " && cp pictures/2.png pictures/3.png all/$split/$class; done; done; rm all/val/bus/2.png");
  assert_contains(must_run("tfcc init all -o m.model"), "The validation data is all/val");
  Outcome trained = run_command("tfcc m.model --cpu native --gpu none && ./m --epochs 1 --json");
  assert_contains(trained.err, "classes \"bus\", \"train\"\n");
  double thirds = 3 * event_number(trained.out, "epoch", 0, "val_accuracy");
  cr_expect(thirds > 0.5 && fabs(thirds - round(thirds)) < 1e-5);
  cr_expect_eq(event_number(trained.out, "evaluate", 0, "accuracy"), 0.5);
  assert_contains(must_run("tfcc init all/val"), "with 2 classes");
  must_run("cp mask.png all/Training/overview.png");
  assert_failure(run_command("./m"), 1, "all/Training/overview.png, which lies in no class folder");
}

Test(sources, a_picture_that_keeps_its_size_and_time_is_decoded_again) {
  compile_model("m", "model m(image: picture(2, 2, 1)) { image }");
  must_run("./m predict --data pictures && sleep 0.05 && cp -p pictures/2.png same.png && cp -p "
           "same.png pictures/2.png");
  assert_contains(run_command("./m predict --data pictures").err, "decoding 5 pictures");
}

Test(sources, masks_may_be_saved_in_colour_or_16_bits) {
  must_run("mkdir rgb deep && for name in 1 2 3 4 10; do cp mask_rgb.png rgb/$name.png; cp "
           "mask_deep.png deep/$name.png; done");
  assert_contains(must_run("tfcc init image=pictures,mask=rgb"), "with 2 classes");
  assert_contains(must_run("tfcc init image=pictures,mask=deep -o m.model"), "with 3 classes");
  assert_contains(must_run("tfcc m.model --cpu native --gpu none && ./m --epochs 1 --json"),
                  "val_accuracy");
  assert_contains(must_run("tfcc init image=rgb,mask=pictures"), "predicted as quantities");
}

Test(sources, hdf5_has_groups_and_text) {
  compile_model("m", "model m(x: f32[2] from \"run/x\", kind: category(3)) { x + 100 * kind }");
  cr_expect_str_eq(must_run("./m predict --data runs.h5 --keep kind"),
                   "kind,output_0,output_1\nb,100,101\nä,202,203\nb,104,105\na,6,7\n");
  must_run("./m predict --data runs.h5 --keep kind --to out.npz");
  compile_model("back", "model back(output: f32[2], kind: category(3)) { output - 100 * kind }");
  cr_expect_str_eq(must_run("./back predict --data out.npz --limit 2"),
                   "output_0,output_1\n0,1\n2,3\n");
}

Test(sources, pictures_are_decoded_once_and_as_pillow_does) {
  compile_model("m", "model m(image: picture(20, 6, 3)) { image }");
  must_run("touch pictures/.DS_Store pictures/._1.jpg pictures/Thumbs.db");
  assert_contains(run_command("./m predict --data pictures --to out.npy").err,
                  "decoding 5 pictures");
  expect_same_values("out.npy", "pictures.npy");
  must_run("TFCC_LIBJPEG=absent.so ./m predict --data pictures --to cached.npy");
  cr_expect(same_bytes("out.npy", "cached.npy"));

  must_run("./m predict --data pictures --to copies/ && ./m predict --data copies --to copied.npy");
  cr_expect_str_eq(must_run("ls copies | xargs"), "1.png 10.png 2.png 3.png 4.png\n");
  cr_expect(same_bytes("out.npy", "copied.npy"));
  assert_failure(run_command("./m predict --data copies --to pictures/"), 1, "would overwrite");

  const char *const names[] = {"1.jpg", "2.png", "4.tif"};
  for (int i = 0; i < 3; i++) {
    must_run("cp -r pictures cut%d && truncate -s -90 cut%d/%s", i, i, names[i]);
    assert_failure(run_command("./m predict --data cut%d", i), 1,
                   formatted("cut%d/%s", i, names[i]));
  }
  assert_failure(run_command("./m predict --data deep.png"), 1, "16");
  compile_model("deep", "model deep(image: f32[2, 2]) { image }");
  assert_contains(must_run("./deep predict --data deep.png"), "\n0,300,65535,7\n");
}

Test(sources, masks_pair_with_their_pictures) {
  must_run("mkdir masks && for name in 1 2 3 4 10; do cp mask.png masks/$name.png; done");
  must_run(
      "tfcc init image=pictures,mask=masks -o m.model && tfcc m.model --cpu native --gpu none");
  must_run("./m --epochs 2 && ./m predict --data pictures --to found/");
  compile_model("values", "model values(image: u8[13, 17]) { sum(image != 0 and image != 255) }");
  cr_expect_str_eq(must_run("./values predict --data found"), "output\n0\n0\n0\n0\n0\n");
  assert_contains(run_command("TFCC_LIBPNG=absent.so ./m job slurm").err, "load the module libpng");
  assert_failure(run_command("rm masks/3.png && ./m"), 1, "pictures/3.png has no partner in masks");
}

#ifndef __SANITIZE_ADDRESS__ // which cannot start under such a limit
Test(sources, streaming_changes_no_bit) {
  enum { FILES = 9, ROWS = 2000, WIDTH = 4096 }; // as f32, just over the size of a large source
  unsigned char *values = scratch_memory((size_t)ROWS * WIDTH);
  for (unsigned file = 0, state = 1; file < FILES; file++) {
    for (int i = 0; i < ROWS * WIDTH; i++)
      values[i] = (unsigned char)((state = state * 1664525 + 1013904223) >> 24);
    write_npy_file(formatted("parts/%u.npy", file), "|u1", formatted("(%d, %d)", ROWS, WIDTH),
                   values, (int64_t)ROWS * WIDTH);
  }
  compile_model("m", "data(x: past(f32[4096], 2) from \"v\", next: future(f32[4096], 1) from "
                     "\"v\") { target = next[0, :2] / 255 }\n"
                     "model m(x: f32[2, 4096]) { x[:, :8] / 255 |> flatten() |> dense(2) }\n"
                     "train { data = \"v=parts/*.npy\"\n loss = mse\n optimizer = adam()\n "
                     "validation_split = 0.1\n epochs = 2\n stride = 3 }");
  must_run("./m --out held && ./m predict --out held --to held.npy");
  const char *limited = "ulimit -d 250000; ./m --threads 2 --out streamed";
  cr_expect_eq(run_command("%s --time-limit 0.001", limited).status, 75);
  must_run("%s --epochs 1", limited);
  must_run("%s && ./m predict --threads 2 --out streamed --to streamed.npy", limited);
  cr_expect(same_bytes("held/weights.safetensors", "streamed/weights.safetensors"));
  cr_expect(same_bytes("held.npy", "streamed.npy"));
}
#endif

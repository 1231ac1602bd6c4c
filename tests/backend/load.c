#include "compiler/pipeline.h"
#include "ir/support/text.h"
#include "tests/backend/harness.h"
#include "tests/support/sandbox.h"

#include <dlfcn.h>
#include <string.h>

const TfccProgram *load_program(Sample *sample, const TargetOptions *options) {
  Targets targets;
  Error error;
  TargetOptions chosen = *options;
  if (sample->precision) chosen.precision = sample->precision;
  cr_assert(choose_targets(sample->arena, &chosen, &targets, &error), "%s", error.message);
  TfccProgram program = {.name = "sample",
                         .option_count = sample->module.option_count,
                         .options =
                             NEW_ARRAY(sample->arena, TfccOption, sample->module.option_count)};
  BlobList blobs = compile_module(&sample->module, &targets, program, &error);
  cr_assert_gt(blobs.count, 0, "%s", error.message);
  Text objects = {.arena = sample->arena};
  for (int i = 0; i < blobs.count; i++) {
    write_bytes(formatted("%d.o", i), blobs.items[i].bytes, blobs.items[i].size);
    text_add(&objects, " %d.o", i);
  }
  // The loader knows a library by its path, so each needs a new one.
  int number = 0;
  while (path_exists(formatted("%d.so", number))) number++;
  must_run("cc -shared -o %d.so%s -lm", number, text_string(&objects));
  void *library = dlopen(formatted("./%d.so", number), RTLD_NOW | RTLD_LOCAL);
  cr_assert_not_null(library, "%s", dlerror());
  return dlsym(library, PROGRAM_SYMBOL);
}

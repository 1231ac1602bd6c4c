// `tfcc doctor`: what tfcc finds on this machine, and how to get what it does not.
#include "codegen/gpu/cuda/nvrtc.h"
#include "compiler/driver/commands.h"
#include "compiler/driver/temporary_folder.h"
#include "compiler/driver/tools.h"
#include "compiler/support/configuration.h"
#include "ir/support/text.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/libraries.h"
#include "runtime/support/flags.h"
#include "runtime/support/heap.h"

#include <stdlib.h>
#include <string.h>

static bool report(const char *topic, const char *found, const Error *remedy) {
  printf("%-8s%-15s%s\n", found ? "ok" : "missing", topic, found ? found : remedy->message);
  return found != NULL;
}

// A compiler on the PATH may still lack its headers or libraries, so it has to build something.
static const char *if_working(Arena *arena, const char *compiler, const char *header,
                              const char *call, Error *error) {
  TemporaryFolder folder;
  if (!compiler || !temporary_folder_open(&folder, arena, error)) return NULL;
  const char *source = arena_format(arena, "#include <%s>\nint main(void) { %s; }\n", header, call);
  Words command = {0};
  PUSH(arena, command, compiler);
  PUSH(arena, command, "probe.c");
  bool works = temporary_folder_write(&folder, "probe.c", source, strlen(source), error) &&
               temporary_folder_run(&folder, run_program, command, error);
  temporary_folder_close(&folder);
  return works ? compiler : NULL;
}

static const char *describe_nvrtc(Arena *arena, Error *error) {
  const Nvrtc *nvrtc = nvrtc_open(arena, &(ArchitectureList){0}, error);
  if (!nvrtc) {
    error_set(error, "programs will be CPU only" REMEDY
                     "load a CUDA module, run `pip install nvidia-cuda-nvrtc-cu12`, or name "
                     "libnvrtc.so in TFCC_NVRTC");
    return NULL;
  }
  Text text = {.arena = arena};
  text_add(&text, "%s, release %d.%d, for", nvrtc->path, nvrtc->major, nvrtc->minor);
  for (int i = 0; i < nvrtc->supported.count; i++)
    text_add(&text, " sm_%d", nvrtc->supported.items[i]);
  return text_string(&text);
}

static void report_data(const char *name) {
  Error error;
  AUTO_FREE char *path = find_data_source(name, &error);
  error_set(&error, "run `tfcc fetch %s`, or add its folder to TFCC_DATA", name);
  report(name, path, &error);
}

static void report_file_libraries(void) {
  for (FileLibrary library = 0; library < LIB_COUNT; library++) {
    Error why;
    report(file_library_format(library), file_library_path(library, &why), &why);
  }
}

Status command_doctor(Arena *arena, char *const *words, Error *error) {
  static const Flag help = {"help", NULL, "print this", .letter = 'h'};
  FlagReader reader = {.flags = &help, .flag_count = 1, .words = words};
  FlagArgument argument;
  if (!flags_next(&reader, &argument, error)) return STATUS_USAGE;
  if (argument.flag == ARGUMENT_WORD) {
    error_set(error, "doctor takes no arguments");
    return STATUS_USAGE;
  }
  if (argument.flag != ARGUMENT_END) {
    puts("tfcc doctor says what tfcc finds on this machine, and how to get what it does not.");
    return STATUS_DONE;
  }

  puts("tfcc " TFCC_VERSION ", with LLVM and lld " TFCC_LLVM_VERSION);
  Error why;
  const char *cc = if_working(arena, find_c_compiler(arena, &why), "stdlib.h", "abort()", &why);
  bool usable = report("C compiler", cc, &why) || !links_with_c_compiler();
  report("NVRTC", describe_nvrtc(arena, &why), &why);
  report("MPI", if_working(arena, find_mpi_compiler(arena, &why), "mpi.h", "MPI_Finalize()", &why),
         &why);
  report_file_libraries();
  report_data("mnist");
  report_data("fashion_mnist");
  report_data("cifar10");
  if (usable) return STATUS_DONE;
  error_set(error, "no model can be linked by that C compiler" REMEDY "mend or unset TFCC_CC");
  return STATUS_FAULT;
}

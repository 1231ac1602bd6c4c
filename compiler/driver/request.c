#include "compiler/driver/request.h"

#include "compiler/driver/variants.h"
#include "compiler/support/configuration.h"
#include "runtime/support/flags.h"

#include <string.h>
#include <unistd.h>

static void print_help(const Flag *flags, int count) {
  fputs("tfcc compiles a model into one program that trains, evaluates and predicts.\n\n"
        "  tfcc MODEL [-o PROGRAM]       compile; needs no GPU and no data\n"
        "  tfcc init SOURCE -o X.model   a first model file for a table, pictures or arrays\n"
        "  tfcc doctor                   what was found on this machine, and how to get the rest\n"
        "  tfcc check MODEL              layers, shapes, parameters, FLOPs and memory\n"
        "  tfcc import FILE -o X.model   a Keras or ONNX model as X.model and X.safetensors\n"
        "  tfcc export MODEL -o X.onnx   the prediction with a run's --weights, as an ONNX file\n"
        "  tfcc fetch NAME               download mnist, fashion_mnist or cifar10 for later jobs\n"
        "\nFlags for compiling:\n",
        stdout);
  flags_print_help(stdout, flags, count);
}

static bool read_define(Arena *arena, const char *text, Request *request, Error *error) {
  const char *equals = strchr(text, '=');
  if (!equals || equals == text || !equals[1])
    return FAIL(error, "-D takes NAME=VALUE, not '%s'", text);
  Define define = {arena_format(arena, "%.*s", (int)(equals - text), text), equals + 1};
  PUSH(arena, request->defines, define);
  return true;
}

// What the table of flags does not store by itself.
static bool read_argument(Arena *arena, const FlagArgument *argument, Request *request,
                          Error *error) {
  if (strcmp(argument->name, "define") == 0)
    return read_define(arena, argument->value, request, error);
  if (strcmp(argument->name, "variants") == 0)
    return variants_read(arena, argument->value, request, error);
  if (strcmp(argument->name, "emit") == 0) {
    int stage = 0;
    if (!flag_choice(argument, STAGE_NAMES, &stage, error)) return false;
    request->stage = (Stage)stage;
  }
  if (strcmp(argument->name, "precision") == 0) {
    int precision = 0;
    if (!flag_choice(argument, PRECISION_CHOICES, &precision, error)) return false;
    request->targets.options.precision = (PrecisionId)precision;
  }
  if (argument->flag != ARGUMENT_WORD) return true;
  if (request->model_path)
    return FAIL(error,
                "'%s' is no command, and only one model is compiled at a time" REMEDY "see --help",
                request->model_path);
  request->model_path = argument->value;
  return true;
}

bool request_is_foreign(const Request *request) {
#ifdef __aarch64__
  return !strstr(request->targets.cpus.items->triple, "aarch64");
#else
  return !strstr(request->targets.cpus.items->triple, "x86_64");
#endif
}

// The code is loaded where it is made, so by default it is only for this machine.
static bool settle_for_host(Request *request, Error *error) {
  TargetOptions *options = &request->targets.options;
  if (options->across_ranks || request->is_static || request->is_library || request->variants.count)
    return FAIL(error, "--host goes with none of --mpi, --static, --library and --variants");
  if (!options->cpus) options->cpus = "native";
  bool has_gpu = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0; // or WSL's
  if (!options->gpus && !has_gpu) options->gpus = "none";
  return true;
}

static bool check_request(Arena *arena, Request *request, Error *error) {
  request->names_output = request->output != NULL;
  if (!request->model_path)
    return FAIL(error, "name a model file, as in `tfcc mnist.model -o mnist`" REMEDY "see --help");
  if (request->targets.options.across_ranks + request->is_static + request->is_library > 1)
    return FAIL(error, "--mpi, --static and --library exclude each other");
  if (request->is_for_host && !settle_for_host(request, error)) return false;
  if (!variants_check(request, error)) return false;
  const char *gpus = request->targets.options.gpus;
  if (request->is_static && (request->targets.options.blas || (gpus && strcmp(gpus, "none") != 0)))
    return FAIL(error, "a --static program opens no libraries, which --gpu and --blas need");
  if (!gpus && !request->is_static) request->targets.options.gpus = DEFAULT_GPUS;
  if (!choose_targets(arena, &request->targets.options, &request->targets, error)) return false;
  if (request_is_foreign(request) && !request->emits &&
      (request->targets.options.across_ranks || request->is_library || request->is_for_host))
    return FAIL(error,
                "--mpi, --library and --host need a tfcc that runs on the same architecture");
  const Target *cpu = request->targets.cpus.items;
  return llvm_can_target(cpu) || FAIL(error, "this LLVM was built without %s", cpu->name);
}

bool request_read(Arena *arena, char *const *words, Request *request, Error *error) {
  *request = (Request){0};
  bool wants_version = false, wants_help = false;
  const Flag flags[] = {
      {"output", "PROGRAM", "default: the model file's name, without .model", 'o',
       .text = &request->output},
      {"define", "NAME=VALUE", "override a const", .letter = 'D'},
      {"variants", "NAME=A,B,...",
       .help = "build in these values of a const, as a flag that can be swept; may be repeated"},
      {"cpu", "LIST",
       arena_format(arena,
                    "any of %s; default: every level of this architecture, the best one chosen "
                    "when the program starts",
                    processor_names(arena)),
       .text = &request->targets.options.cpus},
      {"gpu", "LIST",
       "none, or sm_70,sm_90,...; default: from the oldest GPU that NVRTC supports up "
       "to sm_90, and PTX for later ones",
       .text = &request->targets.options.gpus},
      {"precision", PRECISION_CHOICES, .help = "how the program computes; default: f32"},
      {"weights", "FILE", "build these weights in", .text = &request->weights},
      {"blas", NULL, "send matrix products to OpenBLAS and cuBLAS",
       .is_given = &request->targets.options.blas},
      {"mpi", NULL, "train across ranks; links with the site's mpicc",
       .is_given = &request->targets.options.across_ranks},
      {"static", NULL, "use no shared libraries at all (CPU only)",
       .is_given = &request->is_static},
      {"library", NULL, "write libNAME.a, libNAME.so, NAME.h and NAME.f90 into the folder -o",
       .is_given = &request->is_library},
      {"host", NULL, "write the shared object that the Python and R packages load",
       .is_given = &request->is_for_host},
      {"emit", "STAGE", "print a stage instead: " STAGE_NAMES, .is_given = &request->emits},
      {"disable", "LIST", "leave these optimisations out",
       .text = &request->targets.options.disabled},
      {"version", NULL, "print the version", .is_given = &wants_version},
      {"help", NULL, "print this", 'h', .is_given = &wants_help},
  };
  FlagReader reader = {.flags = flags, .flag_count = COUNT_OF(flags), .words = words};
  for (FlagArgument argument; flags_next(&reader, &argument, error);) {
    if (argument.flag == ARGUMENT_END) return check_request(arena, request, error);
    if (!read_argument(arena, &argument, request, error)) return false;
    if (wants_version) puts("tfcc " TFCC_VERSION);
    if (wants_help) print_help(flags, COUNT_OF(flags));
    if (wants_help || wants_version) {
      request->model_path = NULL;
      return true;
    }
  }
  return false;
}

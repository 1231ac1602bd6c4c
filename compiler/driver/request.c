#include "compiler/driver/request.h"

#include "compiler/support/configuration.h"
#include "runtime/support/flags.h"

#include <string.h>

typedef enum {
  FLAG_OUTPUT,
  FLAG_DEFINE,
  FLAG_CPU,
  FLAG_GPU,
  FLAG_WEIGHTS,
  FLAG_BLAS,
  FLAG_MPI,
  FLAG_STATIC,
  FLAG_LIBRARY,
  FLAG_EMIT,
  FLAG_DISABLE,
  FLAG_VERSION,
  FLAG_HELP,
} FlagIndex;

#define STAGES "ir|fused|kernel|llvm|asm|cuda|ptx"

static const Flag flags[] = {
    [FLAG_OUTPUT] = {"output", "PROGRAM", "default: the model file's name, without .model", 'o'},
    [FLAG_DEFINE] = {"define", "NAME=VALUE", "override a const", 'D'},
    [FLAG_CPU] = {"cpu", "LIST",
                  "native, x86-64-v2, x86-64-v3, x86-64-v4 or aarch64; default: every level of "
                  "this architecture, the best one chosen when the program starts"},
    [FLAG_GPU] = {"gpu", "LIST",
                  "none, or sm_70,sm_90,...; default: from the oldest GPU that NVRTC supports up "
                  "to sm_90, and PTX for later ones"},
    [FLAG_WEIGHTS] = {"weights", "FILE", "build these weights in"},
    [FLAG_BLAS] = {"blas", NULL, "send matrix products to OpenBLAS and cuBLAS"},
    [FLAG_MPI] = {"mpi", NULL, "train across ranks; links with the site's mpicc"},
    [FLAG_STATIC] = {"static", NULL, "use no shared libraries at all (CPU only)"},
    [FLAG_LIBRARY] = {"library", NULL,
                      "write libNAME.a, libNAME.so, NAME.h and NAME.f90 into the folder -o"},
    [FLAG_EMIT] = {"emit", "STAGE", "print a stage instead: " STAGES},
    [FLAG_DISABLE] = {"disable", "LIST", "leave these optimisations out"},
    [FLAG_VERSION] = {"version", NULL, "print the version"},
    [FLAG_HELP] = {"help", NULL, "print this", 'h'},
};

static void print_help(void) {
  fputs("tfcc compiles a model into one program that trains, evaluates and predicts.\n\n"
        "  tfcc MODEL [-o PROGRAM]       compile; needs no GPU and no data\n"
        "  tfcc doctor                   what was found on this machine, and how to get the rest\n"
        "  tfcc check MODEL              layers, shapes, parameters, FLOPs and memory\n"
        "  tfcc import FILE -o X.model   a Keras or ONNX model as X.model and X.safetensors\n"
        "  tfcc fetch NAME               download mnist, fashion_mnist or cifar10 for later jobs\n"
        "\nFlags for compiling:\n",
        stdout);
  flags_print_help(stdout, flags, COUNT_OF(flags));
}

static bool read_define(Arena *arena, const char *text, Request *request, Error *error) {
  const char *equals = strchr(text, '=');
  if (!equals || equals == text || !equals[1])
    return FAIL(error, "-D takes NAME=VALUE, not '%s'", text);
  Define define = {arena_format(arena, "%.*s", (int)(equals - text), text), equals + 1};
  PUSH(arena, request->defines, define);
  return true;
}

static bool read_stage(const FlagArgument *argument, Request *request, Error *error) {
  int stage = 0;
  request->emits = flag_choice(argument, STAGES, &stage, error);
  request->stage = (Stage)stage;
  return request->emits;
}

static bool read_flag(Arena *arena, const FlagArgument *argument, Request *request, Error *error) {
  const char *value = argument->value;
  switch ((FlagIndex)argument->flag) {
  case FLAG_OUTPUT: request->output = value; break;
  case FLAG_DEFINE: return read_define(arena, value, request, error);
  case FLAG_CPU: request->codegen.cpus = value; break;
  case FLAG_GPU: request->codegen.gpus = value; break;
  case FLAG_WEIGHTS: request->weights = value; break;
  case FLAG_BLAS: request->codegen.blas = true; break;
  case FLAG_MPI: request->codegen.across_ranks = true; break;
  case FLAG_LIBRARY: request->is_library = true; break;
  case FLAG_STATIC: request->is_static = true; break;
  case FLAG_EMIT: return read_stage(argument, request, error);
  case FLAG_DISABLE: request->codegen.disabled = value; break;
  case FLAG_VERSION: puts("tfcc " TFCC_VERSION); break;
  case FLAG_HELP: print_help(); break;
  }
  return true;
}

static bool read_model_path(const char *word, Request *request, Error *error) {
  if (request->model_path)
    return FAIL(error,
                "'%s' is no command, and only one model is compiled at a time" REMEDY "see --help",
                request->model_path);
  request->model_path = word;
  return true;
}

bool request_is_foreign(const Request *request) {
#ifdef __aarch64__
  const char *other = "x86-64";
#else
  const char *other = "aarch64";
#endif
  return request->codegen.cpus && strstr(request->codegen.cpus, other);
}

static bool check_request(Request *request, Error *error) {
  request->names_output = request->output != NULL;
  if (!request->model_path)
    return FAIL(error, "name a model file, as in `tfcc mnist.model -o mnist`" REMEDY "see --help");
  if (request->codegen.across_ranks + request->is_static + request->is_library > 1)
    return FAIL(error, "--mpi, --static and --library exclude each other");
  const char *gpus = request->codegen.gpus;
  if (request->is_static && (request->codegen.blas || (gpus && strcmp(gpus, "none") != 0)))
    return FAIL(error, "a --static program opens no libraries, which --gpu and --blas need");
  if (!gpus && !request->is_static) request->codegen.gpus = DEFAULT_GPUS;
  if (request_is_foreign(request) && !request->emits &&
      (request->codegen.across_ranks || request->is_library))
    return FAIL(error, "--mpi and --library need a tfcc that runs on the same architecture");
  return true;
}

bool request_read(Arena *arena, char *const *words, Request *request, Error *error) {
  *request = (Request){0};
  FlagReader reader = {.flags = flags, .flag_count = COUNT_OF(flags), .words = words};
  for (FlagArgument argument; flags_next(&reader, &argument, error);) {
    if (argument.flag == ARGUMENT_END) return check_request(request, error);
    if (argument.flag == ARGUMENT_WORD ? !read_model_path(argument.value, request, error)
                                       : !read_flag(arena, &argument, request, error))
      return false;
    if (argument.flag == FLAG_HELP || argument.flag == FLAG_VERSION) {
      request->model_path = NULL;
      return true;
    }
  }
  return false;
}

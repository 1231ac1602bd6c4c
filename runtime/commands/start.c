// Only a program links this file, and the linker gives the function the name `main`.
#include "runtime/program.h"

extern const TfccProgram tfcc_program;
int tfcc_start(int argc, char **argv);

int tfcc_start(int argc, char **argv) {
  return tfcc_main(&tfcc_program, argc, argv);
}

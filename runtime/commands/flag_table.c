#include "runtime/commands/flag_table.h"

const CommandText command_texts[COMMAND_COUNT] = {
    [COMMAND_TRAIN] = {"train", "train, then evaluate on the test split if there is one"},
    [COMMAND_EVALUATE] = {"evaluate", "loss and metrics on the test split, or on the only split"},
    [COMMAND_PREDICT] = {"predict", "the model's outputs for the same rows, which need no target"},
    [COMMAND_SUMMARY] = {"summary", "layers, shapes and parameters, and what was compiled in"},
    [COMMAND_WEIGHTS] = {"weights", "list the trained weights, and print the small ones"},
    [COMMAND_DEVICES] = {"devices", "the CPU and each GPU"},
    [COMMAND_BENCH] = {"bench", "time a step, whole and kernel by kernel"},
    [COMMAND_PLAN] = {"plan",
                      "count what a step costs on any number of threads, without running it"},
    [COMMAND_COMPARE] = {"compare", "CPU against GPU, kernel by kernel"},
    [COMMAND_JOB] = {"job", "`job slurm` or `job pbs`: a batch script for the flags that follow"},
};

#define AS_FLAG(id, ...) [id] = {__VA_ARGS__},
const Flag program_flags[FLAG_COUNT] = {PROGRAM_FLAGS(AS_FLAG)};

bool command_takes(Command command, FlagId flag) {
  switch (flag) {
  case FLAG_RESTART: return command == COMMAND_TRAIN || command == COMMAND_JOB;
  case FLAG_MODEL:
  case FLAG_KEEP: return command == COMMAND_PREDICT;
  case FLAG_TO: return command == COMMAND_PREDICT || command == COMMAND_COMPARE;
  case FLAG_SPLIT:
  case FLAG_LIMIT: return command == COMMAND_PREDICT || command == COMMAND_EVALUATE;
  case FLAG_RUNS: return command == COMMAND_BENCH || command == COMMAND_COMPARE;
  default: return !flag_is_of_job((int)flag) || command == COMMAND_JOB;
  }
}

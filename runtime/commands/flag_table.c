#include "runtime/commands/flag_table.h"

const CommandText command_texts[COMMAND_COUNT] = {
    [COMMAND_TRAIN] = {"train", "train, then evaluate on the test split if there is one"},
    [COMMAND_EVALUATE] = {"evaluate", "loss and metrics on the test split, or on the only split"},
    [COMMAND_PREDICT] = {"predict", "the model's outputs for the same rows, which need no target"},
    [COMMAND_SWEEP] =
        {"sweep",
         "a study of many trials: `sweep seed=1,2,3`, `sweep lr=log:1e-4..1e-1 --trials 99`"},
    [COMMAND_RUNS] = {"runs", "`runs [DIR]`: the runs in a folder side by side, best first"},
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
  case FLAG_TRIALS:
  case FLAG_HALVING: return command == COMMAND_SWEEP;
  case FLAG_MONITOR: return command == COMMAND_SWEEP || command == COMMAND_RUNS;
  case FLAG_FOLD: return command != COMMAND_SWEEP;
  case FLAG_RESTART:
    return command == COMMAND_TRAIN || command == COMMAND_SWEEP || command == COMMAND_JOB;
  case FLAG_MODEL:
  case FLAG_ENSEMBLE: return command == COMMAND_PREDICT;
  case FLAG_KEEP: return command == COMMAND_PREDICT || command == COMMAND_SWEEP;
  case FLAG_TO:
    return command == COMMAND_PREDICT || command == COMMAND_COMPARE || command == COMMAND_RUNS;
  case FLAG_SPLIT:
  case FLAG_LIMIT: return command == COMMAND_PREDICT || command == COMMAND_EVALUATE;
  case FLAG_RUNS: return command == COMMAND_BENCH || command == COMMAND_COMPARE;
  default: return !flag_is_of_job((int)flag) || command == COMMAND_JOB;
  }
}

bool flag_defines_run(int id) {
  switch (id) {
  case FLAG_DATA:
  case FLAG_VALIDATION_DATA:
  case FLAG_TARGET:
  case FLAG_FEATURES:
  case FLAG_MISSING:
  case FLAG_GROUPS:
  case FLAG_STRIDE:
  case FLAG_EXAMPLES:
  case FLAG_VALIDATION_BY:
  case FLAG_VALIDATION_FROM:
  case FLAG_TEST_FROM:
  case FLAG_BATCH_SIZE:
  case FLAG_SHUFFLE:
  case FLAG_VALIDATION_SPLIT:
  case FLAG_CALLBACKS:
  case FLAG_FOLDS:
  case FLAG_FOLD:
  case FLAG_SEED:
  case FLAG_WEIGHTS:
  case FLAG_SKIP_WEIGHTS:
  case FLAG_PRECISION: return true;
  default: return id < 0 || id >= FLAG_COUNT;
  }
}

// The commands and flags of every generated program.
#pragma once

#include "runtime/program.h"
#include "runtime/support/flags.h"

typedef enum {
  COMMAND_TRAIN,
  COMMAND_EVALUATE,
  COMMAND_PREDICT,
  COMMAND_SWEEP,
  COMMAND_RUNS,
  COMMAND_SUMMARY,
  COMMAND_WEIGHTS,
  COMMAND_DEVICES,
  COMMAND_BENCH,
  COMMAND_PLAN,
  COMMAND_COMPARE,
  COMMAND_JOB,
  COMMAND_COUNT,
} Command;

typedef struct {
  const char *name, *help;
} CommandText;

// The id and then the members of a Flag, in the order of the help. FLAG_TIME and all after it are
// for `job` alone.
// clang-format off
#define PROGRAM_FLAGS(X)                                                                           \
  X(FLAG_DATA, "data", "SOURCE",                                                                   \
    "a CSV, npz, HDF5 or NetCDF file, a folder, a pattern, X.npy,Y.npy, or a name like mnist")     \
  X(FLAG_VALIDATION_DATA, "validation-data", "SOURCE", "rows to measure after each epoch")         \
  X(FLAG_TEST_DATA, "test-data", "SOURCE", "rows to measure at the end")                           \
  X(FLAG_TARGET, "target", "COLUMNS", "of a CSV file, by name or from 1; default: the last")       \
  X(FLAG_FEATURES, "features", "COLUMNS", "of a CSV file; default: all but the target")            \
  X(FLAG_HEADER, "header", HEADER_CHOICES, "whether a CSV file names its columns")                 \
  X(FLAG_DECIMAL, "decimal", DECIMAL_CHOICES, "a CSV file's decimal mark")                         \
  X(FLAG_MISSING_VALUES, "missing-values", "A,B,...", "numbers that stand for a gap")              \
  X(FLAG_MISSING, "missing", MISSING_CHOICES, "for examples with a gap that the model refuses")    \
  X(FLAG_TIME_ARRAY, "time", "NAME", "the times or dates of the rows, or `none`")                  \
  X(FLAG_GROUPS, "groups", "NAME", "patients or sites: windows and splits keep each whole")        \
  X(FLAG_STRIDE, "stride", "N", "an example starts every N rows")                                  \
  X(FLAG_EXAMPLES, "examples", "N", "how many a data block without fields makes up")               \
  X(FLAG_EPOCHS, "epochs", "[STAGE=]N", "passes over the data; more extend a run")                 \
  X(FLAG_BATCH_SIZE, "batch-size", "N", "rows in a step, over all ranks")                          \
  X(FLAG_SHUFFLE, "shuffle", "true|false", "a new order of rows in each epoch")                    \
  X(FLAG_VALIDATION_SPLIT, "validation-split", "SHARE", "hold out so many of the rows")            \
  X(FLAG_VALIDATION_BY, "validation-by", VALIDATION_CHOICES, "which those are; default: last")     \
  X(FLAG_VALIDATION_FROM, "validation-from", "VALUE", "hold out the targets from this time on")    \
  X(FLAG_TEST_FROM, "test-from", "VALUE", "test on the targets from this time on")                 \
  X(FLAG_CALLBACKS, "callbacks", "true|false", "false leaves out early stopping and plateaus")     \
  X(FLAG_SEED, "seed", "N", "of all random numbers")                                               \
  X(FLAG_WEIGHTS, "weights", "FILE",                                                               \
    "start from, evaluate or predict with these, or with a run's; also `initial` or `built-in`")   \
  X(FLAG_SKIP_WEIGHTS, "skip-weights", "PATTERN",                                                  \
    "tensors not to load, as in dense_1 or '*/bias'; may be repeated")                             \
  X(FLAG_FROM_CHECKPOINT, "from-checkpoint", "RUN",                                                \
    "start a new run from that one's weights, optimizer and step")                                 \
  X(FLAG_OUT, "out", "DIR", "the run's folder; default: runs/NAME-HASH")                           \
  X(FLAG_RESTART, "restart", NULL, "move the run's files to previous-N/ and start again")          \
  X(FLAG_CHECKPOINT_EVERY, "checkpoint-every", "TIME",                                             \
    "within an epoch, in seconds or [D-]HH:MM:SS; default: 600")                                   \
  X(FLAG_TIME_LIMIT, "time-limit", "TIME",                                                         \
    "save and exit with status 75 by then; default: the scheduler's limit")                        \
  X(FLAG_TRIALS, "trials", "N", "sweep: how many to draw from the ranges; more extend a study")    \
  X(FLAG_HALVING, "halving", NULL, "sweep: stop the poor trials early")                            \
  X(FLAG_FOLDS, "folds", "K", "sweep: rank by the mean over so many folds of the training rows")   \
  X(FLAG_FOLD, "fold", "N", "train: validate on this one of the --folds, from 1")                  \
  X(FLAG_MONITOR, "monitor", "[max:|min:]NAME", "sweep, runs: what to rank by; default: val_loss") \
  X(FLAG_ENSEMBLE, "ensemble", "STUDY", "predict: the mean and deviation of a study's members")    \
  X(FLAG_DEVICE, "device", "auto|cpu|gpu", "auto takes a usable GPU, else the CPU")                \
  X(FLAG_THREADS, "threads", "N", "default: the cores that the job was given")                     \
  X(FLAG_GPUS, "gpus", "N|all", "share each batch among the GPUs of one node")                     \
  X(FLAG_PRECISION, "precision", PRECISION_CHOICES, "one of those that were built in")             \
  X(FLAG_TO, "to", "FILE",                                                                         \
    "predict: write .csv, .tsv, .npy, .npz or .nc, or PNG files to DIR/; compare: its page")       \
  X(FLAG_MODEL, "model", "NAME", "predict: with another model of the file")                        \
  X(FLAG_KEEP, "keep", "NAMES", "predict, sweep: copy these arrays beside the outputs")            \
  X(FLAG_SPLIT, "split", "train|test", "evaluate, predict: which rows; default: test")             \
  X(FLAG_LIMIT, "limit", "N", "evaluate, predict: only the first rows")                            \
  X(FLAG_RUNS, "runs", "N", "bench, compare: the steps to time; default: 10")                      \
  X(FLAG_JSON, "json", NULL, "one JSON object a line on standard output")                          \
  X(FLAG_VERSION, "version", NULL, "the tfcc that compiled this program")                          \
  X(FLAG_HELP, "help", NULL, "this page", 'h')                                                     \
  X(FLAG_TIME, "time", "TIME", "of each turn in the queue; default: 01:00:00")                     \
  X(FLAG_CORES, "cores", "N", "for each process; default: as many as the plan can use")                          \
  X(FLAG_MEMORY, "memory", "SIZE", "for each node, as in 8G; default: what model and data need")   \
  X(FLAG_GRES, "gres", "TEXT", "Slurm's name for the GPUs, as in gpu:1g.10gb:1")                   \
  X(FLAG_NODES, "nodes", "N", "more than one needs a program compiled with --mpi")                 \
  X(FLAG_RANKS_PER_NODE, "ranks-per-node", "N", "default: one, or with --mpi one for each GPU")    \
  X(FLAG_PARTITION, "partition", "NAME", "or --queue")                                             \
  X(FLAG_QUEUE, "queue", "NAME", NULL)                                                             \
  X(FLAG_ACCOUNT, "account", "NAME", "to charge")                                                  \
  X(FLAG_MODULE, "module", "NAME", "to load first; may be repeated")                               \
  X(FLAG_SWEEP, "sweep", "FLAG=A,B,...",                                                           \
    "a job array over these values; repeat it for every combination")
// clang-format on

#define AS_FLAG_ID(id, ...) id,
typedef enum { PROGRAM_FLAGS(AS_FLAG_ID) FLAG_COUNT } FlagId;

extern const CommandText command_texts[COMMAND_COUNT];
extern const Flag program_flags[FLAG_COUNT];

static inline bool flag_is_of_job(int id) {
  return id >= FLAG_TIME && id < FLAG_COUNT;
}

// A GivenFlag's id for a const that has variants.
static inline int variant_flag(int constant) {
  return -1 - constant;
}

// Takes a GivenFlag's id. Runs that differed in any other flag would be one run.
bool flag_defines_run(int id);

// A command that has no use for a flag still takes it, so that one line of flags serves them all,
// unless the user would wait in vain for what the flag does.
bool command_takes(Command command, FlagId flag);

#include "runtime/commands/flag_table.h"

const CommandText command_texts[COMMAND_COUNT] = {
    [COMMAND_TRAIN] = {"train", "train, then evaluate on the test split if there is one"},
    [COMMAND_EVALUATE] = {"evaluate", "loss and metrics on the test split, or on the only split"},
    [COMMAND_PREDICT] = {"predict", "the model's outputs for the same rows, which need no target"},
    [COMMAND_SUMMARY] = {"summary", "layers, shapes and parameters, and what was compiled in"},
    [COMMAND_DEVICES] = {"devices", "the CPU and each GPU"},
    [COMMAND_BENCH] = {"bench", "time a step, whole and kernel by kernel"},
    [COMMAND_COMPARE] = {"compare", "CPU against GPU, kernel by kernel"},
    [COMMAND_JOB] = {"job", "`job slurm` or `job pbs`: a batch script for the flags that follow"},
};

const Flag program_flags[FLAG_COUNT] = {
    [FLAG_DATA] = {"data", "SOURCE",
                   "mnist, fashion_mnist, cifar10, a folder or tar archive, FILE.npz, X.npy,Y.npy "
                   "or FILE.csv"},
    [FLAG_VALIDATION_DATA] = {"validation-data", "SOURCE", "rows to measure after each epoch"},
    [FLAG_TEST_DATA] = {"test-data", "SOURCE", "rows to measure at the end"},
    [FLAG_TARGET] = {"target", "COLUMNS", "of a CSV file, by name or from 1; default: the last"},
    [FLAG_FEATURES] = {"features", "COLUMNS", "of a CSV file; default: all but the target"},
    [FLAG_HEADER] = {"header", "auto|true|false", "whether a CSV file names its columns"},
    [FLAG_DECIMAL] = {"decimal", "auto|point|comma", "a CSV file's decimal mark"},

    [FLAG_EPOCHS] = {"epochs", "N", "passes over the data; more extend a run"},
    [FLAG_BATCH_SIZE] = {"batch-size", "N", "rows in a step, over all ranks"},
    [FLAG_SHUFFLE] = {"shuffle", "true|false", "a new order of rows in each epoch"},
    [FLAG_VALIDATION_SPLIT] = {"validation-split", "SHARE", "hold out the last rows"},
    [FLAG_SEED] = {"seed", "N", "of all random numbers"},
    [FLAG_WEIGHTS] = {"weights", "FILE",
                      "start from, evaluate or predict with these, or with a run's; also `initial` "
                      "or `built-in`"},
    [FLAG_SKIP_WEIGHTS] = {"skip-weights", "PATTERN",
                           "tensors not to load, as in dense_1 or '*/bias'; may be repeated"},

    [FLAG_OUT] = {"out", "DIR", "the run's folder; default: runs/NAME-HASH"},
    [FLAG_RESTART] = {"restart", NULL, "move the run's files to previous-N/ and start again"},
    [FLAG_CHECKPOINT_EVERY] = {"checkpoint-every", "TIME",
                               "within an epoch, in seconds or [D-]HH:MM:SS; default: 600"},
    [FLAG_TIME_LIMIT] = {"time-limit", "TIME",
                         "save and exit with status 75 by then; default: the scheduler's limit"},

    [FLAG_DEVICE] = {"device", "auto|cpu|gpu", "auto takes a usable GPU, else the CPU"},
    [FLAG_THREADS] = {"threads", "N", "default: the cores that the job was given"},
    [FLAG_GPUS] = {"gpus", "N|all", "share each batch among the GPUs of one node"},
    [FLAG_PRECISION] = {"precision", "f32|tf32", "of a GPU's matrix products; default: f32"},

    [FLAG_TO] = {"to", "FILE", "predict: write FILE.npy, FILE.csv or FILE.tsv"},
    [FLAG_SPLIT] = {"split", "train|test", "evaluate, predict: which rows; default: test"},
    [FLAG_LIMIT] = {"limit", "N", "evaluate, predict: only the first rows"},
    [FLAG_RUNS] = {"runs", "N", "bench, compare: the steps to time; default: 10"},
    [FLAG_JSON] = {"json", NULL, "one JSON object a line on standard output"},
    [FLAG_VERSION] = {"version", NULL, "the tfcc that compiled this program"},
    [FLAG_HELP] = {"help", NULL, "this page", 'h'},

    [FLAG_TIME] = {"time", "TIME", "of each turn in the queue; default: 01:00:00"},
    [FLAG_CORES] = {"cores", "N", "for each process; default: up to 4"},
    [FLAG_MEMORY] = {"memory", "SIZE",
                     "for each node, as in 8G; default: what model and data need"},
    [FLAG_GRES] = {"gres", "TEXT", "Slurm's name for the GPUs, as in gpu:1g.10gb:1"},
    [FLAG_NODES] = {"nodes", "N", "more than one needs a program compiled with --mpi"},
    [FLAG_RANKS_PER_NODE] = {"ranks-per-node", "N", "default: one, or with --mpi one for each GPU"},
    [FLAG_PARTITION] = {"partition", "NAME", "or --queue"},
    [FLAG_QUEUE] = {"queue", "NAME", NULL},
    [FLAG_ACCOUNT] = {"account", "NAME", "to charge"},
    [FLAG_MODULE] = {"module", "NAME", "to load first; may be repeated"},
    [FLAG_SWEEP] = {"sweep", "FLAG=A,B,...",
                    "a job array over these values; repeat it for every combination"},
};

bool command_takes(Command command, FlagId flag) {
  switch (flag) {
  case FLAG_RESTART: return command == COMMAND_TRAIN || command == COMMAND_JOB;
  case FLAG_TO: return command == COMMAND_PREDICT;
  case FLAG_SPLIT:
  case FLAG_LIMIT: return command == COMMAND_PREDICT || command == COMMAND_EVALUATE;
  case FLAG_RUNS: return command == COMMAND_BENCH || command == COMMAND_COMPARE;
  default: return !flag_is_of_job((int)flag) || command == COMMAND_JOB;
  }
}

// What the Python and R packages call. `tfcc MODEL --host -o FILE` writes a shared object that
// holds the model and the whole runtime, and exports one symbol: `const TfccHost tfcc_host`. It is
// the same for every model, and this file includes nothing of the project, so a package can copy
// it.
//
// No call exits, prints, installs a signal handler, changes malloc's settings, or changes the
// caller's affinity or floating-point mode. None calls back: a command runs on a thread of its own
// while the host asks it for news, so the host may be interrupted between any two calls. Any thread
// may make any call, and a net works in a forked child. Never unload the object.
#pragma once

#include <stdint.h>

enum { TFCC_HOST_VERSION = 1, TFCC_HOST_MAX_RANK = 17 };

// An array in the host's memory, or in ours. Zero all members that are not needed.
typedef struct {
  const char *name; // UTF-8, or NULL
  // "bool", "u8" to "u64", "i8" to "i64", "f16", "bf16", "f32", "f64" or "long double", in this
  // processor's byte order. NULL for text without codes.
  const char *type;
  const void *data;
  int64_t rank; // the first axis counts rows, unless the array is a weight or a `fixed` field
  int64_t shape[TFCC_HOST_MAX_RANK], strides[TFCC_HOST_MAX_RANK]; // strides are in bytes

  // Text has one value a row, in UTF-8, and NULL for a gap. With a `type`, the data are codes:
  // `first_code` stands for the first text, and a code that stands for none is a gap. Without one,
  // there is a text for each row.
  const char *const *texts;
  int64_t text_count, first_code;
  const char *time_unit; // the numbers count "days", "hours", "seconds", "ns" and so on since 1970
  int64_t lowest_is_gap; // of i32 or i64: R's NA, and NumPy's NaT. Among floats, gaps are NaN.
  int64_t is_target;     // it was given apart from the inputs, as `y` is
} TfccHostArray;

// One flag of the program, or an option of the model. Underscores in a name stand for hyphens.
//
// The flags "data", "validation_data" and "test_data" take arrays in place of a value:
//   - Those without names go to the model's inputs in turn, as the files of X.npy,Y.npy do.
//   - Those with names are read like the members of an npz file, or with `is_table` like the
//     columns of a CSV file.
//   - Those with `is_target` go to the model's targets: by name if they bear the targets' names,
//     side by side if there is one target, and else in turn.
typedef struct {
  const char *name;  // "epochs"; NULL for an operand, such as "lr=0.1,0.2" of a sweep
  const char *value; // a flag that takes none, such as "restart", takes "true" or "false" here
  const TfccHostArray *arrays;
  int64_t array_count, is_table;
} TfccHostFlag;

typedef enum {
  TFCC_NAME,    // of the model
  TFCC_SOURCE,  // the model file
  TFCC_SUMMARY, // what `tfcc check` prints
  TFCC_RUN,     // the full path of the run that the weights are from, or NULL
} TfccHostText;

// The first four have no data, and never change. Shapes are those of one example or of a weight,
// but an output that each row has begins with an axis of length -1.
typedef enum {
  TFCC_INPUTS,
  TFCC_TARGETS,
  TFCC_OUTPUTS,
  TFCC_WEIGHTS,
  TFCC_CLASSES, // one array of text, by output; or none if the labels were 0 to n - 1
} TfccHostList;

typedef enum {
  TFCC_QUIET,    // nothing has happened in the time given
  TFCC_PROGRESS, // a progress bar on one line, which replaces the one before
  TFCC_LINE,     // what the program would print: a note, or an epoch's result
  TFCC_WARNING,  // to be shown even to a user who asked for silence
  // The rest end the job, and every later `wait` repeats them.
  TFCC_DONE,
  TFCC_STOPPED, // by `stop` or by the time limit; training has been saved
  TFCC_FAILED,  // the text is the message, as for the next two
  TFCC_MISUSED, // wrong flags
  TFCC_LOST,    // memory ran out or a GPU hangs. Threads remain, so never free the job's arrays.
} TfccHostNews;

typedef struct TfccNet TfccNet; // a model with its present weights
typedef struct TfccJob TfccJob; // a command that runs on a net

// A call that gives an int returns 0, and one that gives a handle is not NULL, unless it has
// failed.
typedef struct {
  int64_t version;            // TFCC_HOST_VERSION; use nothing else if it is another
  const char *(*error)(void); // the message of this thread's latest failure

  // ---- Nets ----
  TfccNet *(*open)(void);      // with the built-in weights, if there are any
  void (*close)(TfccNet *net); // after `release` of its jobs; takes NULL
  // Both results last until the net's weights change.
  const char *(*text)(TfccNet *net, TfccHostText which);
  const TfccHostArray *(*list)(TfccNet *net, TfccHostList which, int64_t *count);

  // ---- Weights. A failure changes nothing, and no change is possible while a job runs. ----
  // A safetensors file, the folder of a finished run or study, or "initial".
  int (*load_weights)(TfccNet *net, const char *path);
  int (*save_weights)(TfccNet *net, const char *path);
  // Writes one of TFCC_WEIGHTS, row-major and in its own type. Before any training they are the
  // initial ones.
  int (*get_weight)(TfccNet *net, int64_t index, void *values);
  // Replaces those that the arrays name. Any type and strides will do.
  int (*set_weights)(TfccNet *net, const TfccHostArray *arrays, int64_t count);

  // ---- Commands ----
  // Starts "train", "evaluate", "predict" or "sweep". The flags and all that they point to must
  // stay as they are until `release`. The jobs of one shared object take turns.
  //
  // Unless a flag names other weights, a command uses the net's, and "train" leaves its result in
  // the net, also after a stop. As in Keras, the next "train" goes on from there, as a new run that
  // starts from the last one's checkpoint. But it takes up the last run itself if `out` names its
  // folder, or if that run was stopped and has the same data and flags.
  TfccJob *(*start)(TfccNet *net, const char *command, const TfccHostFlag *flags, int64_t count);
  // Gives the oldest news, within so many seconds. The text lasts until the next call on the job.
  TfccHostNews (*wait)(TfccJob *job, double seconds, const char **text);
  void (*stop)(TfccJob *job); // returns at once; go on waiting for the end
  // After TFCC_DONE or TFCC_STOPPED. Named, row-major arrays, which last until `release`:
  //   train     an f64 for each of the run's epochs: "loss", "val_loss" and so on
  //   evaluate  f64 numbers of rank 0: "loss" and the metrics
  //   predict   the outputs, unless the flag "to" has sent them to a file
  //   sweep     "out", whose one text is the study's folder
  const TfccHostArray *(*results)(TfccJob *job, int64_t *count);
  void (*release)(TfccJob *job); // stops the job if it still runs, and waits for that; takes NULL

  // A short cut for a few rows, on the calling thread and the CPU. It takes an array for each
  // input, of any type and strides, and writes the outputs row-major and in their own types. It
  // returns 1 for anything that needs the command, which then does the work or gives the message.
  int (*predict)(TfccNet *net, const TfccHostArray *inputs, void *const *outputs);

  // For R: all numbers of an array as doubles, with the first axis varying fastest.
  int (*read_columns)(const TfccHostArray *array, double *values);
  // 0 until weights are built in, loaded, set or trained. Only then is there anything to save.
  int (*has_weights)(TfccNet *net);
} TfccHost;

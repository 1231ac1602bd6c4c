// The one interface between the compiler and the runtime. tfcc builds a TfccProgram as a value, and
// writes it as constant tables beside the kernels; the runtime knows nothing else about a model.
// A member that holds a pointer also needs a row in codegen/image/image.c. Where a union pairs an
// address with a symbol, the compiler gives the symbol and the linker turns it into the address.
#pragma once

#include "runtime/numbers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { TFCC_MAX_RANK = 16, MAX_SCAN_DEPTH = 4 };

// ---- What the model is ----

// The shape is that of one example, or of a whole variable.
typedef struct {
  const char *name;
  NumberType type;
  int rank;
  int64_t shape[TFCC_MAX_RANK];
} TfccTensor;

// In every row, so many elements from `first` on are indices, and must lie in [low, end).
typedef struct {
  int64_t first, count, low, end;
} TfccIndexRange;

typedef enum { FIELD_NUMBERS, FIELD_CATEGORY, FIELD_DATE, FIELD_PICTURE } TfccFieldKind;
// The rows that an example takes. The first axis of a past or a future counts them.
typedef enum { WINDOW_OWN, WINDOW_PAST, WINDOW_FUTURE, WINDOW_FIXED } TfccWindow;
typedef enum { RESIZE_NEVER, RESIZE_BILINEAR, RESIZE_NEAREST } TfccResizing;

// How a column is read from a source. Zeroed, it is the numbers of the example's own row.
typedef struct {
  bool is_declared; // the model file names it as a field, so all columns are found by name
  bool allows_nan;
  bool is_indirect; // prediction does not need it, but no loss takes it as it is either
  TfccFieldKind kind;
  TfccWindow window;
  const char *from;          // or NULL for the column's own name
  const char *format;        // of a date, or NULL
  const char *const *levels; // of a category if they are listed, and then NULL
  int64_t level_limit;
  TfccResizing resizing;
} TfccField;

typedef struct {
  TfccTensor tensor;
  bool is_target;      // prediction does not need it
  int64_t index_limit; // if not 0, values must lie in [0, index_limit)
  bool is_probability; // values must lie in [0, 1]
  int range_count;     // what index_limit cannot say
  const TfccIndexRange *ranges;
  TfccField field;
} TfccColumn;

typedef enum {
  ROLE_PARAMETER, // in the weights file
  ROLE_STATE,     // in the weights file, but not trained
  ROLE_OPTIMIZER, // in checkpoints only
  ROLE_TOTAL,     // a running sum, zeroed before each pass over the data
  ROLE_PICTURE,   // what `show` was last given, as [height, width, channels]
  ROLE_FAULT,     // counts the indices or sums that were out of range; its name is the message
} TfccRole;

static inline bool is_weight_role(TfccRole role) {
  return role == ROLE_PARAMETER || role == ROLE_STATE;
}

#define PRESENT_TOTAL "present" // in the name of a total that counts the values that are no gaps

typedef struct {
  TfccTensor tensor;
  TfccRole role;
  int stage;      // of an optimizer's state: it means nothing in any other
  int average_of; // from 1, or 0: the weight that this state replaces when its stage ends
} TfccVariable;

#define PICTURE_PREFIX "shown/"

// What an output says of its target's classes, if the target holds any. A lone probability parts
// two classes at 0.5, and a lone logit at 0.
typedef enum { SCORES_NONE, SCORES_PROBABILITIES, SCORES_LOGITS } TfccScores;

typedef enum { BETTER_LOWER, BETTER_HIGHER, BETTER_UNKNOWN } TfccBetter;

typedef struct {
  TfccTensor tensor;
  bool batched; // else there is one value, whatever the rows
  TfccScores scores;
  bool is_gauge;     // of a report: it is read off the variables, and is no mean over rows
  TfccBetter better; // likewise
} TfccOutput;

// An entry is a function of the model. A program has only those that it needs, and commands find
// them by name. Devices, ranks and the back end go by the flags alone. The entries of a further
// model, and of each stage but the last, have its name and a colon in front: "head:train".
#define ENTRY_INITIALIZE "initialize" // gives the weights their first values
#define ENTRY_BEGIN "begin"           // gives a stage's optimizers theirs
#define ENTRY_SHOW "show"             // draws the pictures of one example
#define ENTRY_CHECK "check"       // an i32 for each check on options, named by its message; 0 fails
#define ENTRY_PREDICT "predict"   // the model's outputs
#define ENTRY_TRAIN "train"       // one step, which also adds to the totals
#define ENTRY_EVALUATE "evaluate" // adds a batch to the totals
#define ENTRY_REPORT "report"     // real scalars from the totals: "loss" first, then the metrics
#define ENTRY_PREPARE "prepare"   // one for each pass that statistics of the data need
#define ENTRY_GENERATE "generate" // makes up examples: an output for each column

typedef enum {
  ENTRY_TAKES_ROWS = 1,
  ENTRY_ADVANCES_STEP = 2,  // each batch adds 1 to SETTING_STEP
  ENTRY_IS_COLLECTIVE = 4,  // all ranks run it together, and share out its rows
  ENTRY_IS_PREPARATION = 8, // runs over all training rows before the first step
} TfccEntryFlag;

typedef struct {
  const char *name;
  unsigned flags;
  const TfccOutput *outputs;
  int output_count;
} TfccEntry;

typedef struct {
  const char *name;
  double value;
  bool is_aside; // only further models read it, so it is no part of a run
} TfccOption;

// One model of the file. Each has columns of its own, which follow those of the model before.
typedef struct {
  const char *name, *prefix; // the second stands before the names of its entries
  int first_column, column_count;
} TfccSignature;

typedef struct {
  const char *name, *value; // as the model file or -D spells it
  const char *define;       // what -D gave, or NULL
  bool in_model, in_inputs; // the model's code reads it, and the type of an input does
  bool has_variants;        // so it is a flag
} TfccConst;

// What weights must agree with, beyond their shapes. Lists of names end in NULL.
typedef struct {
  const char *digest, *inputs_digest; // of the graph, and of the shapes of its inputs
  const char *const *options;         // those that it or the statistics read
  const char *const *statistics;      // the weights that the preparations find in the data
  bool is_random;
} TfccPrediction;

// A row of the summary, for pictures of the model. They come in the order of evaluation.
typedef struct {
  const char *name;   // "block_1/conv2d"
  const char *output; // "f32[30, 30, 32]"
  int64_t parameters;
  double flops;             // of the forward pass, for one example
  const char *const *reads; // the names of the parts and input columns that feed it, then NULL
} TfccPart;

// Keras's callbacks that watch a metric from epoch to epoch.
typedef struct {
  const char *monitor; // NULL if there is none
  const char *mode;    // "auto", "min" or "max"
  double min_delta;
  int64_t patience;
  int64_t start_from_epoch; // early stopping
  double factor, min_lr;    // plateaus
  int64_t cooldown;
} TfccWatch;

#define HEADER_CHOICES "auto|true|false"
#define DECIMAL_CHOICES "auto|point|comma"
#define MISSING_CHOICES "error|drop"
#define VALIDATION_CHOICES "last|random|stratified"

// A train block, with the keys that it takes over from the one before.
typedef struct {
  const char *name;         // of the stage, or NULL
  const char *prefix;       // before the names of its entries
  const char *data;         // or NULL
  const char *const *flags; // defaults for those that read data: a name, its value, ..., NULL
  bool redraws;             // examples that are made up are new in each step
  int64_t epochs, batch_size, seed;
  bool shuffle;
  double validation_split;
  TfccWatch early_stopping, plateau;
  int64_t parameters;   // that its optimizers take
  int64_t search_steps; // that a line search takes on each batch, or 0 if there is none
  bool batch_varies;    // for that search, the same rows never give the same loss again
} TfccTraining;

// Run-time numbers, as kernels read them. Option i is SETTING_FIRST_OPTION + i.
typedef enum {
  SETTING_SEED,
  SETTING_STEP,
  SETTING_EPOCH,
  SETTING_STEPS_PER_EPOCH,
  SETTING_BATCH_ROWS, // of all ranks together
  SETTING_DRAWS_ROWS, // 1 if a training step makes up its examples
  SETTING_SAME_ROWS,  // 1 if its batch has the rows of the step before
  SETTING_RATE_SCALE, // this and the options are real
  SETTING_FIRST_OPTION,
} TfccSettingIndex;

typedef union {
  int32_t i32;
  double real; // kernels round it to their own precision
} TfccSetting;

// ---- How one kind of processor runs it ----

// A tensor is stored as `lines` of its last axis, `pitch` elements apart. With `panel` not 0 it is
// cut into panels of that many columns, one after the other, and the pitch is the panel's width:
//   position(line, column) = (column / panel * lines + line) * panel + column % panel
typedef struct {
  int64_t pitch, panel;
} TfccLayout;

typedef struct {
  int64_t offset; // in the space of variables
  TfccLayout layout;
} TfccPlace;

// Every space starts on a 256-byte boundary and may be read, not written, for TFCC_SLACK_BYTES
// past its end, since vector loads do not stop at a tensor's last element.
enum { TFCC_SLACK_BYTES = 512, TFCC_CAPACITY_MULTIPLE = 16 };
typedef enum {
  SPACE_VARIABLES,
  SPACE_CONSTANTS,
  SPACE_WORK,    // work_bytes
  SPACE_ROWS,    // row_bytes * capacity, the most rows rounded up to TFCC_CAPACITY_MULTIPLE
  SPACE_SCRATCH, // scratch_bytes for each micro-batch that is under way; on a GPU, counters
                 // of blocks, which are zeros between launches and are sized like SPACE_ROWS
} TfccSpace;

// A kernel's argument is, in bytes,
//   space + offset * (space is ROWS ? capacity : 1) + row * row_stride + partial * partial_stride
// where the micro-batch gives its first row and its partial accumulator. Outside one, both are 0.
typedef struct {
  TfccSpace space;
  int64_t offset, row_stride, partial_stride;
  bool is_private; // while steps are replicated, it lies in the thread's own copy of the space
  NumberType type;
  int64_t crew_offset; // of scratch: see TfccCrew
} TfccAddress;

typedef struct {
  const TfccSetting *settings;
  int64_t rows;                      // of the micro-batch, or of this rank's batch outside one
  int64_t first_row;                 // the place of the first of them, for random numbers
  int64_t first_task, end_task;      // the share of the kernel to do
  int64_t accumulate;                // 0 in the first micro-batch of a partial accumulator, else 1
  int64_t iteration[MAX_SCAN_DEPTH]; // of each enclosing loop, counted up from 0
} TfccCall;

typedef void TfccFunction(const TfccCall *call, void *const *arguments);

// For a library: `count` row-major matmuls c[m, n] = a[m, k] b[k, n].
typedef struct {
  int64_t fixed, per_row;
} TfccSize;

static inline int64_t size_for(TfccSize size, int64_t rows) {
  return size.fixed + size.per_row * rows;
}

typedef struct {
  int argument;
  int64_t offset, pitch, stride; // in elements: to its start, its next line and the next matrix
  bool transposed;
} TfccMatrix;

typedef struct {
  TfccSize count, m, n, k;
  TfccMatrix a, b, c;
  NumberType type;
} TfccMatmul;

// How much of an argument a kernel may touch.
typedef struct {
  NumberType type;
  TfccSize bytes;
  bool written;
} TfccExtent;

// A kernel may prefetch for the kernels that follow it. It then takes one more argument, and task t
// prefetches block t from there on. Up to `end_task`, that argument lies `skip` bytes past the
// address in this micro-batch, or in the thread's next one.
typedef struct {
  TfccAddress address;
  int64_t skip, end_task;
  bool is_next;
} TfccFetch;

// The sums of a matmul that a core or a GPU's block holds in registers, or zeros.
typedef struct {
  int m, n;
} TfccTile;

// A kernel has tasks * (rows_per_task ? ceil(rows / rows_per_task) : 1) tasks. They write apart,
// and how they are shared among threads changes no bit of the result.
typedef struct TfccKernel {
  const char *name; // "dense.forward#2", where a layer has several in one phase
  union {
    TfccFunction *function;
    const char *function_symbol;
  };
  const TfccAddress *arguments;
  const TfccExtent *extents; // by argument
  int argument_count;
  int64_t tasks, rows_per_task;
  double flops, flops_per_row;
  const TfccMatmul *matmul; // if not NULL, BLAS does the kernel's work
  const TfccFetch *fetches;
  int fetch_count;
  const TfccMatmul *sizes; // of the matmul that it holds, for a whole batch, or NULL
  // If it skips the zeros in a column of bytes: a twin that does not, and gives the same bits.
  const struct TfccKernel *dense;
  TfccSize traffic; // the bytes that one call reads and writes, each counted once
  TfccTile tile;
} TfccKernel;

static inline double kernel_flops(const TfccKernel *kernel, int64_t rows) {
  return kernel->flops + kernel->flops_per_row * (double)rows;
}

// One kernel in a GPU's launch.
typedef struct {
  const char *name, *schedule; // the second is for people
  double flops, flops_per_row;
  TfccSize bytes; // that it reads and writes in device memory
  TfccTile tile;
  bool uses_tensor_cores;
  const TfccKernel *reference; // for `compare`, or NULL: the same work for the CPU
} TfccStage;

typedef struct {
  int64_t blocks, row_elements, block_elements;
} TfccBlocks;

static inline int64_t blocks_for(TfccBlocks count, int64_t rows) {
  if (!count.row_elements) return count.blocks;
  return count.blocks *
         ((rows * count.row_elements + count.block_elements - 1) / count.block_elements);
}

// The function takes a Call (see codegen/gpu/cuda/prelude.cuh), then the kernel's arguments.
typedef struct {
  int function; // its place in TfccTarget.functions
  int shared_bytes;
  const TfccBlocks *grid; // it has the sum of their blocks
  int grid_count;
  int cache_bytes; // more shared memory that it can use, as far as the GPU has it
} TfccVariant;

enum { TFCC_BLOCK_THREADS = 128, TFCC_BRANCHES = 4, TFCC_ALL_STAGES = -1 };
typedef struct {
  const TfccVariant *variants; // they give equal bits; a kernel with a `matmul` may have none
  const TfccStage *stages;
  int variant_count, stage_count;
  int first_stage; // its number in the function, which may have more
  int selection;   // the Call's `only` that runs all of these stages
} TfccLaunch;

typedef enum {
  // Threads share its tasks, in contiguous ranges. Any steps inside are empty: it does their work.
  STEP_KERNEL,
  // Gradient accumulation. The batch is cut into n micro-batches of `microbatch_rows`, and each
  // goes through the steps inside: kernels and loops of kernels. Of s = min(n, partials) partial
  // accumulators, number i takes micro-batches [i * n / s, (i + 1) * n / s) in order. `partials` is
  // 0 if no kernel sums over the batch. With a `trip_count`, each example is so many micro-batches:
  // its tiles, which kernels see as the iterations of a loop.
  STEP_MICROBATCHES,
  // The steps inside run `trip_count` times.
  STEP_LOOP,
  // `count` elements at `address` become their sum over all ranks.
  STEP_ALL_REDUCE,
} TfccStepKind;

typedef struct {
  int64_t first, end;
} TfccRange;

// What a stage of micro-batches allows where threads outnumber its partial accumulators. A crew of
// them then takes several micro-batches at once, and cuts each into slices of rows. Afterwards it
// runs the deferred kernels on those micro-batches in order, so every sum keeps its order.
//
// A micro-batch's scratch then holds the kept buffers, which deferred kernels read, and after them
// each slice's own buffers. For either kind, `crew_offset` is in bytes for each row.
typedef struct {
  int64_t kept_bytes, bytes; // for each row: of the kept buffers, and of all
  int64_t slice_multiple;    // of the rows in a slice, or 0 if micro-batches stay whole
  bool defers;               // else only one micro-batch at a time can add to an accumulator
} TfccCrew;

// The steps of a plan form a tree, listed with each parent before the `inside` steps below it.
typedef struct {
  TfccStepKind kind;
  bool barrier;    // all threads that share it must have finished the earlier steps
  bool replicated; // every thread runs all of it, in a batch of up to the plan's replicate_rows
  bool barrier_if_replicating; // stands for `barrier` in such a batch
  bool is_serial;              // the first of those threads runs all of it
  bool is_deferred;            // see TfccCrew
  int inside;
  TfccKernel kernel;
  // On a GPU, where `kernel` has only a name, arguments and a matmul. A launch also does all the
  // steps inside its own: a loop's body, or its pieces, between which several GPUs have
  // all-reduces.
  const TfccLaunch *launch;
  // A GPU's outermost steps lie on branches. Each waits for the one before on its own branch, and
  // for the step so many places back on each other, unless that is 0.
  int branch, after[TFCC_BRANCHES];
  int64_t microbatch_rows, partials;
  TfccCrew crew;
  int64_t trip_count;
  // If not NULL, the only iterations that change a result: one range for each time that the loop
  // begins, in the order of the loops around it.
  const TfccRange *live;
  int64_t live_count;
  TfccAddress address;
  int64_t count;
} TfccStep;

// How to run one entry. Columns and outputs are plain row-major arrays.
typedef struct {
  const TfccStep *steps;
  int step_count;
  // The first steps read only variables that the entry leaves alone. Their results stay good until
  // another entry runs or a variable is written.
  int invariant_steps;
  int64_t replicate_rows;     // 0 if no step is replicated
  const TfccAddress *columns; // row_stride is 0 for one that the entry does not read
  const TfccAddress *outputs;
  int column_count, output_count;
  int64_t work_bytes, row_bytes, scratch_bytes;
  double barrier_flops; // on a CPU: what a core could compute while it passes a barrier
} TfccPlan;

// One bit in one of the words by which a processor and its system say what they can do.
typedef enum {
  CPUID_1_ECX,
  CPUID_7_EBX,
  CPUID_7_ECX,
  CPUID_7_EDX,
  CPUID_7_1_EAX,
  CPUID_EXTENDED_ECX,
  X86_XCR0,
  X86_VENDOR,      // bit 0: AMD
  X86_PERMISSIONS, // the parts of XCR0 that Linux grants this process on request
  ARM_HWCAP,
  ARM_HWCAP2
} TfccFeatureWord;
typedef struct {
  const char *name; // NULL ends a list
  TfccFeatureWord word;
  int bit;
} TfccFeature;

// A CUDA module, which the targets of one architecture share.
typedef struct {
  bool is_ptx;      // text that ends in a zero, else a cubin
  int cuda_version; // of the NVRTC that made it: 12090 for 12.9
  const unsigned char *bytes;
  int64_t size;
} TfccImage;

// The model as compiled for one processor or GPU, in one precision.
typedef struct {
  const char *name; // "x86-64-v3", "sm_90" or "compute_90"
  PrecisionId precision;
  const TfccPlace *places; // by variable
  const TfccPlan *plans;   // by entry
  int place_count, plan_count;
  int64_t variable_bytes;
  const unsigned char *constants;
  int64_t constant_bytes; // with the slack

  // A CPU
  const TfccFeature *features; // that it must have
  TfccKernel peak;             // nothing but multiply-adds, on one argument of TFCC_PEAK_BYTES

  // A GPU. Its plans have no micro-batches, and all their layouts are dense.
  int architecture; // 90 for sm_90
  const TfccImage *image;
  const char *const *functions; // their names in the image
  const int *registers;         // by function, or 0 where the assembler did not say
  int function_count;
  int64_t most_rows; // in one GPU's batch; indices are only as wide as that needs
  bool uses_blas, has_tensor_cores;
} TfccTarget;

enum { TFCC_PEAK_BYTES = 8192 };

// ---- The whole ----

typedef struct TfccProgram {
  const char *name;
  const char *version;   // of tfcc
  const char *source;    // the model file
  const char *meaning;   // a hash of what the file means, whatever its comments and spacing
  const char *summary;   // what `tfcc check` prints
  PrecisionId precision; // the default
  const TfccPart *parts;
  int part_count;
  const TfccColumn *columns; // of all models; each has its inputs first
  int column_count;
  const TfccSignature *further_models;
  int further_model_count;
  const TfccVariable *variables;
  int variable_count;
  const TfccOption *options;
  int option_count;
  const TfccConst *consts;
  int const_count;
  TfccPrediction prediction;
  bool counts_epochs; // a training step reads the epoch or its length
  const TfccEntry *entries;
  int entry_count;
  const TfccTraining *stages;
  int stage_count;
  const TfccTraining *training; // the last of them, or NULL
  const unsigned char *weights; // a safetensors file that was built in, or NULL
  size_t weight_bytes;
  const TfccTarget *cpus; // the most demanding first
  const TfccTarget *gpus; // by rising architecture; an image has one for each precision
  int cpu_count, gpu_count;
  union {
    const struct TfccTransport *transport; // NULL without --mpi
    const char *transport_symbol;
  };
  // With --variants, an executable holds a whole program for each combination of their values.
  int variant; // its place in that list, which begins with the default
  union {
    const struct TfccProgram *next_variant;
    const char *next_variant_symbol;
  };
} TfccProgram;

// What holds the program's real inputs, outputs, weights and options.
static inline NumberType real_type(const TfccProgram *program) {
  return precision_of(program->precision)->accumulate;
}

// The first model, which makes the weights and is trained, has the number 0.
static inline TfccSignature signature_at(const TfccProgram *program, int model) {
  if (model) return program->further_models[model - 1];
  return (TfccSignature){program->name, "", 0,
                         program->further_model_count ? program->further_models->first_column
                                                      : program->column_count};
}

// -1 if the program has no such entry.
static inline int entry_behind(const TfccProgram *program, const char *prefix, const char *name) {
  size_t length = strlen(prefix);
  int index = program->entry_count - 1;
  while (index >= 0 && (strncmp(program->entries[index].name, prefix, length) != 0 ||
                        strcmp(program->entries[index].name + length, name) != 0))
    index--;
  return index;
}

static inline int entry_index(const TfccProgram *program, const char *name) {
  return entry_behind(program, "", name);
}

// One that the program lacks has no outputs.
static inline const TfccEntry *entry_at(const TfccProgram *program, int index) {
  static const TfccEntry NONE = {0};
  return index < 0 ? &NONE : &program->entries[index];
}

static inline const TfccEntry *entry_named(const TfccProgram *program, const char *name) {
  return entry_at(program, entry_index(program, name));
}

static inline bool entry_has(const TfccProgram *program, int entry, TfccEntryFlag flag) {
  return program->entries[entry].flags & flag;
}

// A generated program's main() is this call.
int tfcc_main(const TfccProgram *program, int argc, char **argv);

#include "runtime/commands/workshop.h"

#include "runtime/commands/hardware.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/device/cpu/tally.h"
#include "runtime/device/gpu/gpu.h"
#include "runtime/engine/footprint.h"
#include "runtime/support/cores.h"
#include "runtime/support/parallel.h"
#include "runtime/training/trainer.h"

#include <stdlib.h>

enum { ENOUGH_ROWS = 16384 }; // to fill any node
static const double BYTES_OF_A_FEED = 512 << 20;

static Device *open_gpu(Workshop *workshop, int worker, const TfccProgram *program,
                        int64_t batch_size, Error *error) {
  const Session *session = workshop->session;
  GpuOptions options = {.batch_size = batch_size,
                        .entry = entry_index(program, ENTRY_TRAIN),
                        .precision = session->invocation.precision,
                        .first =
                            session->ranks.local_rank * workshop->gpus + worker % workshop->gpus};
  pthread_mutex_lock(&workshop->opening);
  Device *device = gpu_device_open(program, &options, error);
  pthread_mutex_unlock(&workshop->opening);
  return device;
}

void workshop_discard(Workshop *workshop, int worker) {
  Workbench *bench = &workshop->benches[worker];
  if (bench->device) bench->device->close(bench->device);
  *bench = (Workbench){0};
}

Device *workshop_lend(Workshop *workshop, int worker, int threads, Session *trial) {
  Workbench *bench = &workshop->benches[worker];
  if (bench->device && bench->program == trial->program &&
      (workshop->gpus || bench->device->threads == threads))
    return bench->device;
  workshop_discard(workshop, worker);
  bench->program = trial->program;
  bench->device = workshop->gpus ? open_gpu(workshop, worker, trial->program,
                                            trial->invocation.training.batch_size, &trial->error)
                                 : cpu_device_open(trial->program, threads, &trial->error);
  return bench->device;
}

static bool count_gpus(Workshop *workshop, Error *error) {
  const Session *session = workshop->session;
  int asked = session->invocation.gpus, count = 0, driver = 0;
  AUTO_FREE GpuFacts *facts = NULL;
  if (!gpu_has_code(session->program, error) || !gpu_survey(&facts, &count, &driver, error))
    return false;
  workshop->gpus = asked == ALL_GPUS ? (int)larger(count / session->ranks.local_count, 1)
                                     : (int)larger(asked, 1);
  return workshop->gpus <= count ||
         FAIL(error, "--gpus %d is more than the %d that the driver shows", asked, count);
}

bool workshop_open(Workshop *workshop, Session *session, const Session *trial) {
  const Invocation *invocation = &session->invocation;
  int cores = invocation->threads ? invocation->threads : session->ranks.cores;
  parallel_set_threads(cores);
  *workshop = (Workshop){session,
                         dataset_cache_create(),
                         cores ? cores : cores_granted(),
                         .benches = heap_zeroed(1, sizeof(Workbench)),
                         .bench_count = 1,
                         .opening = PTHREAD_MUTEX_INITIALIZER};
  DeviceChoice choice = invocation->gpus ? DEVICE_GPU : invocation->device;
  Session first = *trial;
  if (choice != DEVICE_CPU && !ranks_all_succeed(&session->ranks,
                                                 count_gpus(workshop, &first.error) &&
                                                     workshop_lend(workshop, 0, 1, &first),
                                                 &first.error)) {
    workshop_discard(workshop, 0);
    workshop->gpus = 0;
  }
  Error no_gpu = first.error;
  if (!workshop->gpus &&
      (choice == DEVICE_GPU || !workshop_lend(workshop, 0, workshop->cores, &first))) {
    session->error = first.error;
    return false;
  }
  hardware_announce(session, workshop->benches->device, &no_gpu);
  return true;
}

void workshop_close(Workshop *workshop) {
  for (int i = 0; i < workshop->bench_count; i++) workshop_discard(workshop, i);
  dataset_cache_free(workshop->datasets);
  free(workshop->benches);
  free(workshop->first_weights);
}

// ---- How many trials at once ----

static void measure_stage(Workshop *workshop, const TfccProgram *program, const RunStage *stage) {
  int entry = entry_behind(program, stage->training.prefix, ENTRY_TRAIN);
  int64_t batch_size = smaller(stage->training.batch_size, stage->rows.count);
  double bytes = CHECKPOINT_COPIES * (double)variables_bytes(program, ALL_VARIABLES) +
                 trainer_own_bytes(program, &stage->training, 3 * stage->rows.count) +
                 (stage->rows.feed ? BYTES_OF_A_FEED : 0);
  for (int i = 0; stage->rows.is_fleeting && i < signature_at(program, 0).column_count; i++)
    if (stage->makes_up_rows || program->columns[i].field.kind == FIELD_CATEGORY)
      bytes += (double)(stage->rows.count * tensor_bytes(&program->columns[i].tensor));
  const TfccTarget *cpu = workshop->gpus ? NULL : processor_choose_target(program, IGNORED_ERROR);
  if (cpu) {
    Footprint need = footprint_on_cpu(program, cpu, entry, batch_size, 1);
    bytes += need.fixed + need.per_row * (double)(batch_size + TFCC_CAPACITY_MULTIPLE);
  }
  int threads = cpu ? tally_useful_threads(program, &cpu->plans[entry],
                                           smaller(batch_size, ENOUGH_ROWS), workshop->cores)
                    : 1;
  workshop->useful_threads = (int)larger(workshop->useful_threads, threads);
  workshop->batch_size = larger(workshop->batch_size, batch_size);
  if (bytes > workshop->bytes) workshop->largest = program;
  workshop->bytes = fmax(workshop->bytes, bytes);
}

bool workshop_measure(Workshop *workshop, Session *trial, const StageData *data) {
  for (int i = 0; i < data->stages.count; i++)
    measure_stage(workshop, trial->program, &data->stages.items[i]);
  return stage_data_check_memory(data, trial, NULL);
}

bool workshop_vouch_for(Workshop *workshop, const Variables *weights, Error *error) {
  uint64_t own = weights ? variables_digest(weights) : 0;
  for (int i = 0; i < workshop->first_weights_count; i++)
    if (workshop->first_weights[i] == own) return true;
  if (workshop->is_staffed)
    return FAIL(error, "the first weights changed during the study" REMEDY
                       "put them back, and run the command again");
  HEAP_PUSH(workshop->first_weights, workshop->first_weights_count, own);
  return true;
}

void workshop_staff(Workshop *workshop, int64_t runs) {
  double fitting = footprint_room(&workshop->session->ranks) / workshop->bytes;
  int most = workshop->gpus ? workshop->gpus * TRIALS_ON_A_GPU : workshop->cores;
  int count = (int)fmax(1, fmin(fmin(most, (double)runs), fitting));
  workshop->benches = heap_resize(workshop->benches, (size_t)count, sizeof(Workbench));
  while (workshop->bench_count < count) {
    Workbench bench = {.program = workshop->largest};
    if (workshop->gpus)
      bench.device = open_gpu(workshop, workshop->bench_count, bench.program, workshop->batch_size,
                              IGNORED_ERROR);
    if (workshop->gpus && !bench.device) break; // the GPU's memory is full
    workshop->benches[workshop->bench_count++] = bench;
  }
  if (workshop->gpus) workshop->cores = workshop->bench_count; // a worker only waits for its GPU
  workshop->is_staffed = true;
}

#include "runtime/commands/commands.h"
#include "runtime/commands/workload.h"
#include "runtime/device/cpu/blas.h"
#include "runtime/device/cpu/peak.h"
#include "runtime/device/cpu/processor.h"
#include "runtime/engine/footprint.h"

#include <inttypes.h>
#include <math.h>

// Adds the speed to an event, and ends a row of the table with it.
static void show_speed(Session *session, const Timings *timings, KernelTime time, int name_width,
                       json_t *event) {
  double speed = gigaflops(time.flops, time.seconds);
  char share[16] = "", blas[48] = "";
  json_object_set_new(event, "gflops", json_float((float)speed));
  if (timings->peak > 0) {
    json_object_set_new(event, "peak_share", json_float((float)(speed / timings->peak)));
    snprintf(share, sizeof share, "%8.0f%%", 100 * speed / timings->peak);
  }
  if (time.blas_seconds > 0) {
    json_object_set_new(event, "openblas_seconds", json_float((float)time.blas_seconds));
    snprintf(blas, sizeof blas, " %10s", figure_of_seconds(time.blas_seconds).text);
  }
  console_event(&session->console, event);
  console_result(&session->console, "%-*s %10s %9.1f%s%s", name_width, time.name,
                 figure_of_seconds(time.seconds).text, speed, share, blas);
}

static void show_timings(Session *session, const Workload *workload, const Timings *timings) {
  const Profile *profile = &timings->profile;
  const char *device = session->engine.device->kind;
  int64_t runs = session->invocation.runs;
  int width = (int)strlen("whole step");
  for (int i = 0; i < profile->count; i++)
    width = (int)fmax(width, (double)strlen(profile->kernels[i].name));
  console_result(&session->console, "%-*s %10s %9s%s%s", width, "kernel", "best time", "GFLOP/s",
                 timings->peak > 0 ? "  of peak" : "", timings->with_blas ? "   OpenBLAS" : "");
  for (int i = 0; i < profile->count; i++) {
    KernelTime kernel = profile->kernels[i];
    show_speed(session, timings, kernel, width,
               json_pack("{ss so ss so}", "event", "kernel", "name", json_text(kernel.name),
                         "device", device, "seconds", json_float((float)kernel.seconds)));
  }
  json_t *event = json_pack("{ss ss sI so so sI}", "event", "bench", "device", device, "runs",
                            (json_int_t)runs, "seconds", json_float((float)timings->seconds),
                            "best_seconds", json_float((float)timings->best_seconds), "batch_size",
                            (json_int_t)workload->batch_size);
  if (timings->peak > 0) {
    json_object_set_new(event, "peak_gflops", json_float((float)timings->peak));
    json_object_set_new(event, "barriers", json_integer(session->engine.device->barriers));
  }
  show_speed(session, timings,
             (KernelTime){"whole step", timings->best_seconds, .flops = profile->flops}, width,
             event);

  char rows[48] = "", peak[48] = "";
  if (workload->batch_size)
    snprintf(rows, sizeof rows, " on %" PRId64 " row%s", workload->batch_size,
             plural(workload->batch_size));
  if (timings->peak > 0) snprintf(peak, sizeof peak, "; the peak is %.0f GFLOP/s", timings->peak);
  console_result(&session->console, "%" PRId64 " step%s of %s%s took %s, or %s each%s", runs,
                 plural(runs), session->program->training ? "training" : "prediction", rows,
                 figure_of_seconds(timings->seconds).text,
                 figure_of_seconds(timings->seconds / (double)runs).text, peak);
}

ExitStatus command_bench(Session *session) {
  AUTO(workload_close) Workload workload = {0};
  Timings timings = {0};
  Engine *engine = &session->engine;
  bool ok = workload_open(&workload, session) && session_start_engine(session, workload.entry) &&
            footprint_check(engine, workload.entry, workload.batch_size, workload.batch_size, 0,
                            &session->error);
  if (ok) session_announce(session, NULL);
  ok = ok && workload_prepare(&workload, engine, &session->error) &&
       workload_time(&workload, engine, session->invocation.runs, &timings, &session->error);
  if (ok && strcmp(engine->device->kind, "cpu") == 0) {
    const TfccTarget *target = processor_choose_target(session->program, &session->error);
    timings.peak = processor_peak(target, engine->device->threads);
    timings.with_blas = blas_time_matmuls(timings.profile.kernels, timings.profile.count,
                                          workload.batch_size, engine->device->threads);
  }
  if (ok) show_timings(session, &workload, &timings);
  profile_free(&timings.profile);
  return session_status(session, ok);
}

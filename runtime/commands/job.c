#include "runtime/commands/commands.h"
#include "runtime/commands/job_cores.h"
#include "runtime/commands/job_memory.h"
#include "runtime/commands/made_up.h"
#include "runtime/device/gpu/gpu.h"
#include "runtime/support/heap.h"
#include "runtime/support/shell.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum { USUAL_SECONDS = 3600, MOST_NODES = 100000, MOST_ON_A_NODE = 4096 };

// Its value is NULL if the flag was not given.
static FlagArgument argument_of(const Session *session, FlagId id) {
  return (FlagArgument){.name = program_flags[id].name,
                        .value = invocation_value(&session->invocation, (int)id)};
}

// Like the readers below, it leaves the default alone if the flag was not given.
static bool read_count(Session *session, FlagId id, int most, int *count) {
  FlagArgument argument = argument_of(session, id);
  int64_t value = *count;
  bool ok = !argument.value || flag_integer(&argument, 1, most, &value, &session->error);
  *count = (int)value;
  return ok;
}

static bool read_name(Session *session, FlagId id, const char **name) {
  FlagArgument argument = argument_of(session, id);
  if (!argument.value) return true;
  for (const char *c = argument.value; *c; c++)
    if (!isalnum((unsigned char)*c) && !strchr(c == argument.value ? "_@" : "_.,:@+=/-", *c))
      return FAIL(&session->error,
                  "--%s goes into a directive of the scheduler, so it takes only letters, digits "
                  "and _.,:@+=/-",
                  argument.name);
  *name = argument.value;
  return true;
}

static bool read_time(Session *session, int64_t *whole_seconds) {
  FlagArgument argument = argument_of(session, FLAG_TIME);
  double limit = session->invocation.time_limit;
  double seconds = isfinite(limit) ? fmax(limit, 1) : USUAL_SECONDS;
  if (argument.value && !flag_duration(&argument, &seconds, &session->error)) return false;
  if (seconds < 1 || seconds > 365 * 86400)
    return FAIL(&session->error, "a job's time is from a second to a year");
  *whole_seconds = (int64_t)ceil(seconds);
  return true;
}

static bool read_memory(Session *session, int64_t *megabytes) {
  const char *text = invocation_value(&session->invocation, FLAG_MEMORY);
  if (!text) return true;
  char *unit = NULL;
  double size = strtod(text, &unit);
  const char *units = "MGT", *power = *unit ? strchr(units, toupper((unsigned char)*unit)) : NULL;
  if (power) size *= pow(1024, (double)(power - units));
  if (!power || !(size >= 1 && size < 1e12) ||
      (unit[1] && strcasecmp(unit + 1, "B") != 0 && strcasecmp(unit + 1, "iB") != 0))
    return FAIL(&session->error, "--memory takes a size such as 500M or 8G, not '%s'", text);
  *megabytes = (int64_t)ceil(size);
  return true;
}

// Of a list such as "gpu:a100:2,tmp:10G". Without a count it means one.
static int gpus_in_gres(const char *gres) {
  AUTO_FREE char *list = heap_format("%s", gres);
  long gpus = 0;
  for (char *rest = list; rest;) {
    const char *item = strsep(&rest, ","), *colon = strrchr(item, ':');
    if (strcmp(item, "gpu") != 0 && strncmp(item, "gpu:", 4) != 0) continue;
    char *end = NULL;
    long count = colon ? strtol(colon + 1, &end, 10) : 1;
    gpus += colon && (*end || count < 0 || count > MOST_ON_A_NODE) ? 1 : count;
  }
  return (int)gpus;
}

static bool read_gpus(Session *session, JobScript *job) {
  const Invocation *invocation = &session->invocation;
  if (!read_name(session, FLAG_GRES, &job->gres)) return false;
  job->gpus = job->gres ? gpus_in_gres(job->gres) : invocation->gpus;
  if (job->gres && invocation->gpus > 0 && invocation->gpus != job->gpus)
    return FAIL(&session->error, "--gres %s is not the %d GPUs of --gpus" REMEDY "give only --gres",
                job->gres, invocation->gpus);
  if (job->gpus == ALL_GPUS)
    return FAIL(&session->error, "a job must say how many GPUs it needs: give --gpus N");
  if (job->gpus == 0 && invocation->device == DEVICE_GPU) job->gpus = 1;
  return job->gpus == 0 || session->program->gpu_count ||
         FAIL(&session->error,
              "this program holds no code for a GPU" REMEDY
              "compile it again where `tfcc doctor` finds NVRTC, without --gpu none");
}

static bool read_ranks(Session *session, JobScript *job) {
  if (!read_count(session, FLAG_NODES, MOST_NODES, &job->nodes)) return false;
  job->ranks_per_node = job->nodes > 1 && job->gpus ? job->gpus : 1;
  if (!read_count(session, FLAG_RANKS_PER_NODE, MOST_ON_A_NODE, &job->ranks_per_node)) return false;
  if (job->nodes * job->ranks_per_node == 1) return true;
  if (!session->program->transport)
    return FAIL(&session->error, "several nodes or ranks need a program compiled with --mpi");
  job->srun_plugin = session->program->transport->srun_plugin;
  return job->gpus == 0 || job->gpus == job->ranks_per_node ||
         FAIL(&session->error, "each rank takes one GPU, so --ranks-per-node must be %d",
              job->gpus);
}

static bool read_resources(Session *session, JobScript *job) {
  const Invocation *invocation = &session->invocation;
  job->cores = invocation->threads;
  for (int i = 0; i < invocation->given_count; i++)
    if (invocation->given[i].id == FLAG_MODULE)
      job->modules[job->module_count++] = invocation->given[i].value;
  return read_time(session, &job->seconds) && read_memory(session, &job->megabytes) &&
         read_count(session, FLAG_CORES, MOST_ON_A_NODE, &job->cores) && read_gpus(session, job) &&
         read_ranks(session, job) && read_name(session, FLAG_QUEUE, &job->partition) &&
         read_name(session, FLAG_PARTITION, &job->partition) &&
         read_name(session, FLAG_ACCOUNT, &job->account);
}

// A launcher may kill the ranks before they can save, and so does the loss of any one node. So they
// save every minute, or less often if that would write over 10 MB a second.
static double checkpoint_seconds_of_ranks(const Session *session) {
  double seconds = (double)variables_bytes(session->program, ALL_VARIABLES) / 10e6;
  return fmin(fmax(seconds, 60), session->invocation.checkpoint_seconds);
}

static char *command_of(const Session *session, const JobScript *job, bool is_pbs) {
  const Invocation *invocation = &session->invocation;
  HeapText text;
  FILE *out = heap_text_begin(&text);
  // The job may have another PATH.
  AUTO_FREE char *path =
      strchr(invocation->program_path, '/') ? NULL : realpath("/proc/self/exe", NULL);
  shell_write_word(out, path ? path : invocation->program_path);
  invocation_write_operands(invocation, out);
  if (!invocation->is_study) fputs(" train", out);
  for (int i = 0; i < invocation->given_count; i++) {
    int id = invocation->given[i].id;
    if (!flag_is_of_job(id) && id != FLAG_GPUS && !(id == FLAG_OUT && job->variant_count))
      given_flag_write(out, &invocation->given[i]);
  }
  // A job that has waited for a GPU should not settle for the CPU.
  if (job->gpus && !invocation_has(invocation, FLAG_DEVICE)) fputs(" --device gpu", out);
  if (job->gpus > job->ranks_per_node && invocation->device != DEVICE_CPU)
    fprintf(out, " --gpus %d", job->gpus);
  if (job->nodes * job->ranks_per_node > 1 && !invocation->is_study &&
      !invocation_has(invocation, FLAG_CHECKPOINT_EVERY))
    fprintf(out, " --checkpoint-every %.0f", checkpoint_seconds_of_ranks(session));
  if (is_pbs && invocation->time_limit >= (double)job->seconds) // less the time to start
    fprintf(out, " --time-limit %.0f", (double)job->seconds - fmin(60, (double)job->seconds / 20));
  return heap_text_end(&text);
}

// PBS wants a letter or a digit first.
static char *name_of(const TfccProgram *program) {
  char *name =
      heap_format("%s%.60s", isalnum((unsigned char)*program->name) ? "" : "job", program->name);
  for (char *c = name; *c; c++)
    if (!isalnum((unsigned char)*c)) *c = '_';
  return name;
}

static bool names_data(const Session *session, const JobSweep *sweep) {
  AUTO(subsession_close) Subsession task = {0};
  return swept_task_open(&task, sweep, 0, session) &&
         (task.session.invocation.training.data || session_makes_up_rows(session, NULL));
}

static bool write_script(Session *session, JobScript *job, JobSweep *sweep) {
  const Invocation *invocation = &session->invocation;
  const char *scheduler = invocation->scheduler ? invocation->scheduler : "";
  bool is_pbs = strcmp(scheduler, "pbs") == 0;
  if (!is_pbs && strcmp(scheduler, "slurm") != 0)
    return FAIL(&session->error, "name the scheduler: `job slurm` or `job pbs`");
  if (is_pbs && invocation_has(invocation, FLAG_GRES))
    return FAIL(&session->error, "--gres is Slurm's" REMEDY "for PBS give --gpus N");
  if (!read_resources(session, job) || !job_sweep_read(sweep, session)) return false;
  if (!names_data(session, sweep))
    return FAIL(&session->error, "the train block names no data" REMEDY "give --data SOURCE");
  job->variant_count = sweep->flag_count ? sweep->task_count : 0;
  job->variants = heap_zeroed((size_t)job->variant_count, sizeof *job->variants);
  for (int i = 0; i < job->variant_count; i++)
    job->variants[i] = job_sweep_flags(sweep, i, invocation_value(invocation, FLAG_OUT));
  job->cores = job_cores(session, job, job_runs_of_rank(sweep, job));
  job->command = command_of(session, job, is_pbs);
  if (!job->megabytes) job->megabytes = job_megabytes(session, sweep, job);
  (is_pbs ? script_for_pbs : script_for_slurm)(stdout, job);
  return true;
}

ExitStatus command_job(Session *session) {
  AUTO_FREE char *name = name_of(session->program);
  JobScript job = {.name = name,
                   .nodes = 1,
                   .modules = heap_zeroed((size_t)session->invocation.given_count, sizeof(char *)),
                   .data_path = getenv("TFCC_DATA")};
  AUTO(job_sweep_free) JobSweep sweep = {0};
  bool ok = write_script(session, &job, &sweep);
  for (int i = 0; i < job.variant_count; i++) free(job.variants[i]);
  free((void *)job.variants);
  free(job.command);
  free((void *)job.modules);
  return ok ? EXIT_DONE : EXIT_USAGE;
}

// The plan's kernels and loops, and which of them must wait for which. Only uses of the same buffer
// count, since memory is shared out again afterwards.
#include "codegen/gpu/launches/packer.h"

int argument_place(const ArgumentList *arguments, const Buffer *buffer) {
  for (int i = 0; i < arguments->count; i++)
    if (arguments->items[i].buffer == buffer) return i;
  return -1;
}

void add_arguments(Arena *arena, ArgumentList *arguments, const KernelArgument *more, int count) {
  for (const KernelArgument *argument = more; argument < more + count; argument++) {
    int known = argument_place(arguments, argument->buffer);
    if (known < 0) PUSH(arena, *arguments, *argument);
    if (known >= 0 && argument->array->written) arguments->items[known] = *argument;
  }
}

static void *by_buffer(Table *table, const Buffer *buffer, size_t size) {
  void **place = table_place(table, &buffer->id, sizeof buffer->id);
  return *place = *place ? *place : arena_allocate(table->arena, 1, size);
}

int count_users(const Chain *chain, const Buffer *buffer) {
  int users = 0;
  for (int i = 0; i < chain->kernels.count; i++)
    users += argument_place(&chain->kernels.items[i]->arguments, buffer) >= 0;
  return users;
}

bool is_private(const Packer *packer, const Chain *chain, const Buffer *buffer) {
  const int *users = table_find(&packer->users, &buffer->id, sizeof buffer->id);
  return (buffer->space == SPACE_WORK || buffer->space == SPACE_ROWS) && !buffer->is_public &&
         users && *users == count_users(chain, buffer);
}

// A bound on the rows lets most indices be 32 bits wide. Where the rows are an output axis, a block
// runs only if there is at least one.
static Kernel *with_bounded_rows(const Kernel *kernel, int64_t most_rows) {
  Kernel *copy = kernel_copy(kernel);
  Pool *pool = kernel->pool;
  for (Axis *axis = copy->axes.items; axis < copy->axes.items + copy->axes.count; axis++)
    if (!axis_is_fixed(axis) && !axis_is_segment(axis))
      axis->extent =
          substitute_one(pool, axis->extent, expr_call(pool, CALL_ROWS, 0, INT32_MAX),
                         expr_call(pool, CALL_ROWS, axis->role == AXIS_OUTPUT, most_rows));
  return copy;
}

static void take_kernel(Packer *packer, GpuJob *job) {
  const Target *target = packer->plan->target;
  job->lowered = lower_kernel(packer->arena, packer->plan, job->step);
  job->kernel = with_bounded_rows(job->lowered, packer->most_rows);
  add_arguments(packer->arena, &job->arguments, job->kernel->arguments.items,
                job->kernel->arguments.count);
  for (int i = 0; i < job->arguments.count; i++)
    ++*(int *)by_buffer(&packer->users, job->arguments.items[i].buffer, sizeof(int));
  if (target->uses_blas) job->call = choose_schedule(job->kernel, target).call;
  measure_job(job);
}

static void take_loop(Packer *packer, GpuJob *job) {
  job->body = list_jobs(packer, job->step + 1, job->step->inside);
  for (int i = 0; i < job->body.count; i++) {
    const GpuJob *inner = job->body.items[i];
    add_arguments(packer->arena, &job->arguments, inner->arguments.items, inner->arguments.count);
    job->time += (double)job->step->loop->trip_count * (inner->time + LAUNCH_TIME);
  }
}

// The last job to write a buffer, and those that have read it since.
typedef struct {
  GpuJob *writer;
  GpuJobs readers;
} Uses;

static void find_needs(Arena *arena, const GpuJobs *jobs) {
  Table all = {.arena = arena};
  for (int i = 0; i < jobs->count; i++) {
    GpuJob *job = jobs->items[i];
    for (int k = 0; k < job->arguments.count; k++) {
      Uses *uses = by_buffer(&all, job->arguments.items[k].buffer, sizeof(Uses));
      if (uses->writer) PUSH(arena, job->needs, uses->writer);
      if (!job->arguments.items[k].array->written) {
        PUSH(arena, uses->readers, job);
        continue;
      }
      for (int r = 0; r < uses->readers.count; r++) PUSH(arena, job->needs, uses->readers.items[r]);
      *uses = (Uses){.writer = job};
    }
  }
  for (int i = jobs->count - 1; i >= 0; i--) {
    const GpuJob *job = jobs->items[i];
    for (GpuJob **need = job->needs.items; need < job->needs.items + job->needs.count; need++)
      if ((*need)->height <= job->height) (*need)->height = job->height + 1;
  }
}

GpuJobs list_jobs(Packer *packer, const Step *steps, int count) {
  GpuJobs jobs = {0};
  GpuJob *job = NULL;
  for (const Step *step = steps; step < steps + count; step += 1 + step->inside) {
    if (step->kind == STEP_ALL_REDUCE) {
      INVARIANT(job && argument_place(&job->arguments, step->buffer) >= 0);
      job->all_reduce = step;
      continue;
    }
    job = arena_copy(packer->arena, &(GpuJob){.step = step}, sizeof *job);
    (step->kind == STEP_KERNEL ? take_kernel : take_loop)(packer, job);
    PUSH(packer->arena, jobs, job);
  }
  find_needs(packer->arena, &jobs);
  return jobs;
}

// Each kernel's schedule and loops, once it is known what it shares a launch with.
#include "codegen/gpu/launches/packer.h"

enum {
  FEW_SHARED_BYTES = 12 << 10, // with these, a multiprocessor still holds all its warps
  MOST_CACHED_BYTES = 1 << 20, // of one operand, of which no GPU holds a fourth
};

const Private *private_of(const Chain *chain, const Buffer *buffer) {
  for (int i = 0; i < chain->privates.count; i++)
    if (chain->privates.items[i].buffer == buffer) return &chain->privates.items[i];
  return NULL;
}

bool is_in_shared_memory(const Chain *chain, const Buffer *buffer) {
  const Private *private = private_of(chain, buffer);
  return private && !private->copies;
}

TfccBlocks chain_blocks(const Chain *chain, int variant) {
  if (!chain->parts) return chain->jobs.items[0]->stages[variant]->schedule.count;
  return (TfccBlocks){chain->parts * parallel_iterations(chain), chain->batched, 1};
}

static void add_buffer(Arena *arena, Launch *launch, const Buffer *buffer) {
  KernelArray array = {ARRAY_ARGUMENT, .type = buffer->type, .written = true};
  add_arguments(arena, &launch->arguments,
                &(KernelArgument){arena_copy(arena, &array, sizeof array), buffer}, 1);
}

// A loop's state: its first kernel to touch the buffer reads what the iteration before has left.
static bool is_carried(const Chain *chain, const Buffer *buffer) {
  if (!chain_loop(chain) || parallel_iterations(chain) > 1 || buffer->batched != chain->batched)
    return false;
  for (int i = 0; i < chain->kernels.count; i++)
    if (argument_place(&chain->kernels.items[i]->arguments, buffer) >= 0)
      return reads_whole(chain->kernels.items[i], buffer);
  return false;
}

// Private values take up to half of the shared memory, in the order in which they are made. The
// others stay where they are, unless blocks would then meet in them.
static void place_privates(const Packer *packer, Launch *launch, Chain *chain) {
  Arena *arena = packer->arena;
  int64_t room = packer->plan->target->shared_bytes / 2, parallel = parallel_iterations(chain);
  for (int i = 0; i < launch->kernels.count && !chain_loop(chain); i++)
    if (!launch->kernels.items[i]->is_small) room = FEW_SHARED_BYTES;
  for (int i = 0, count = launch->arguments.count; i < count; i++) {
    const Buffer *buffer = launch->arguments.items[i].buffer;
    bool is_own = is_private(packer, chain, buffer);
    if (!launch->arguments.items[i].array->written || !(is_own || is_carried(chain, buffer)))
      continue;
    Private private = {buffer, buffer->layout.size / chain->parts, .offset = chain->shared_bytes,
                       .is_carried = !is_own};
    int64_t bytes =
        quotient_up(private.slice * number_size(buffer->type), CHUNK_BYTES) * CHUNK_BYTES;
    if (chain->shared_bytes + bytes <= room) {
      chain->shared_bytes += (int)bytes;
    } else if (parallel > 1 || buffer->batched != chain->batched) {
      private.copies = plain_buffer(arena, buffer->type,
                                    parallel * bytes / number_size(buffer->type), chain->batched);
      add_buffer(arena, launch, private.copies);
    } else {
      continue;
    }
    PUSH(arena, chain->privates, private);
  }
}

bool is_cached(const Chain *chain, const Buffer *buffer) {
  for (int i = 0; chain && i < chain->cached.count; i++)
    if (chain->cached.items[i] == buffer) return true;
  return false;
}

// Weights that each iteration reads whole. Tiles copy theirs from global memory anyway.
static bool is_worth_caching(const Chain *chain, const KernelArgument *argument) {
  const Buffer *buffer = argument->buffer;
  bool is_read = false;
  for (int i = 0; i < chain->kernels.count; i++) {
    const GpuJob *job = chain->kernels.items[i];
    if (argument_place(&job->arguments, buffer) < 0) continue;
    if (job->stages[0]->schedule.kind != SCHEDULE_DIRECT) return false;
    is_read |= kernel_is_matmul(job->kernel) && reads_whole(job, buffer);
  }
  return is_read && !argument->array->written && !buffer->batched &&
         buffer_row_bytes(buffer) <= MOST_CACHED_BYTES &&
         buffer_row_bytes(buffer) % CHUNK_BYTES == 0;
}

static void choose_cached(const Packer *packer, Launch *launch, Chain *chain) {
  if (!chain_loop(chain) || chain_loop(chain)->is_parallel) return;
  for (int i = 0; i < launch->arguments.count; i++) {
    if (!is_worth_caching(chain, &launch->arguments.items[i])) continue;
    PUSH(packer->arena, chain->cached, launch->arguments.items[i].buffer);
    launch->cache_bytes += (int)buffer_row_bytes(launch->arguments.items[i].buffer);
  }
}

static bool multiplies_shared_memory(const Chain *chain, const Kernel *kernel) {
  for (int side = 0; chain && kernel_is_matmul(kernel) && side < 2; side++)
    if (is_in_shared_memory(
            chain, kernel->arguments.items[kernel->term->operands[side]->array->index].buffer))
      return true;
  return false;
}

// One block does a part of the kernel if it is in a chain, and else all of it.
static void schedule_for_one_block(const Packer *packer, const Chain *chain, GpuJob *job) {
  Target *block = arena_copy(packer->arena, packer->plan->target, sizeof(Target));
  block->cores = 1;
  block->shared_bytes /= 2;
  block->uses_blas = block->uses[USE_SPLIT_K] = false;
  block->uses[USE_ASYNC_COPIES] &= !multiplies_shared_memory(chain, job->kernel);
  const Expr *part = NULL;
  Schedule schedule =
      choose_schedule(chain ? kernel_for_part(packer, chain, job, &part) : job->kernel, block);
  job->stages[0] = write_gpu_loops(&schedule, (SplitBuffers){0}, part);
  job->bytes = bytes_moved(chain, job);
}

// Each variant takes as long to compile as a kernel, so only the heaviest kernels get them all.
static int count_variants(const Packer *packer, const GpuJob *job, const Schedule *schedule) {
  int worth = 1 + (job->flops >= 0x1p30 && !packer->is_minor) + (job->flops >= 0x1p33);
  if (schedule->kind != SCHEDULE_TILED) return 1;
  return worth < schedule->tiled.variant_count ? worth : schedule->tiled.variant_count;
}

// A heavy kernel has a launch to itself, and there it competes with its variants and the library.
static void schedule_alone(const Packer *packer, Launch *launch, GpuJob *job) {
  Target *target = arena_copy(packer->arena, packer->plan->target, sizeof(Target));
  bool is_tuned = job->is_heavy && target->uses[USE_VARIANTS];
  target->uses_blas &= !is_tuned;
  target->shared_bytes -= launch->private_bytes;
  Schedule variants[MOST_VARIANTS] = {choose_schedule(job->kernel, target)};
  int count = is_tuned ? count_variants(packer, job, variants) : 1;
  for (int i = 1; i < count; i++) variants[i] = tiled_variant(variants, i);
  SplitBuffers buffers = split_buffers(variants, count);
  for (int i = 0; i < count; i++) job->stages[i] = write_gpu_loops(&variants[i], buffers, NULL);
  launch->variant_count = variants->kind == SCHEDULE_LIBRARY ? 0 : count;
  job->bytes = bytes_moved(NULL, job);
  if (!buffers.partials) return;
  add_buffer(packer->arena, launch, buffers.partials);
  add_buffer(packer->arena, launch, buffers.counters);
  *(buffers.partials->batched ? &job->bytes.per_row : &job->bytes.fixed) +=
      2 * buffer_row_bytes(buffers.partials);
}

// On several GPUs, a kernel of the tail that needs an all-reduce starts a new piece of the launch.
static void number_kernels(Arena *arena, Launch *launch) {
  launch->kernels = (GpuJobs){0};
  for (int i = 0; i < launch->chains.count; i++)
    for (int k = 0; k < launch->chains.items[i]->kernels.count; k++)
      PUSH(arena, launch->kernels, launch->chains.items[i]->kernels.items[k]);
  for (int i = 0, piece = 0; i < launch->tail.count; i++) {
    GpuJob *job = launch->tail.items[i];
    for (int k = 0; k < job->needs.count; k++) {
      const GpuJob *need = job->needs.items[k];
      piece += need->launch == launch && need->all_reduce && need->piece == piece;
    }
    job->piece = piece;
    PUSH(arena, launch->kernels, job);
  }
  for (int i = 0; i < launch->kernels.count; i++) launch->kernels.items[i]->number = i;
}

static void schedule_launch(const Packer *packer, Launch *launch) {
  launch->variant_count = 1;
  number_kernels(packer->arena, launch);
  for (int i = 0; i < launch->chains.count; i++) {
    Chain *chain = launch->chains.items[i];
    if (chain->parts) place_privates(packer, launch, chain);
    if (chain->shared_bytes > launch->private_bytes) launch->private_bytes = chain->shared_bytes;
  }
  for (int i = 0; i < launch->chains.count; i++) {
    Chain *chain = launch->chains.items[i];
    if (!chain->parts) {
      schedule_alone(packer, launch, chain->jobs.items[0]);
      continue;
    }
    for (int k = 0; k < chain->kernels.count; k++)
      schedule_for_one_block(packer, chain, chain->kernels.items[k]);
    choose_cached(packer, launch, chain);
  }
  for (int i = 0; i < launch->tail.count; i++)
    schedule_for_one_block(packer, NULL, launch->tail.items[i]);
  if (launch->tail.count)
    add_buffer(packer->arena, launch, launch->counter = counter_buffer(packer->arena, 1, false));
}

void schedule_launches(const Packer *packer, const LaunchList *launches) {
  for (int i = 0; i < launches->count; i++) {
    Launch *launch = launches->items[i];
    if (!launch->loop) schedule_launch(packer, launch);
    schedule_launches(packer, &launch->body);
    for (int k = 0; k < launch->body.count; k++)
      add_arguments(packer->arena, &launch->arguments, launch->body.items[k]->arguments.items,
                    launch->body.items[k]->arguments.count);
  }
}

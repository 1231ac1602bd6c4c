// The passes of pack_launches, in the order in which they run.
//
// Which kernels share a launch depends only on their shapes. So GPUs of different generations meet
// their all-reduces in the same order, and f32 and tf32 share most of their code.
#pragma once

#include "codegen/gpu/launches/launches.h"

enum { LAUNCH_TIME = 1200 }; // in ns, from the end of one launch until the next is at full speed

typedef struct {
  Arena *arena;
  const Plan *plan;
  EntryPlan *entry;
  int64_t most_rows;
  bool is_minor; // the model trains, but in another entry
  Table users;   // by buffer: how many kernels have it as an argument
} Packer;

// jobs.c
GpuJobs list_jobs(Packer *packer, const Step *steps, int count);
void add_arguments(Arena *arena, ArgumentList *arguments, const KernelArgument *more, int count);
int count_users(const Chain *chain, const Buffer *buffer);
// Whether no kernel outside the chain has the buffer, and nothing outside the plan.
bool is_private(const Packer *packer, const Chain *chain, const Buffer *buffer);

// packing.c
LaunchList group_jobs(const Packer *packer, GpuJobs jobs);

// parts.c
void measure_job(GpuJob *job);
// Sets the chain's parts and time. The time is infinite if its kernels cannot share their blocks.
void choose_parts(const Packer *packer, Chain *chain);
double time_in_one_block(const GpuJob *job);
// The kernel for one part of a chain, which the new variable `part` names.
const Kernel *kernel_for_part(const Packer *packer, const Chain *chain, const GpuJob *job,
                              const Expr **part);
bool reads_whole(const GpuJob *job, const Buffer *buffer);   // in each iteration of a loop
TfccSize bytes_moved(const Chain *chain, const GpuJob *job); // the chain may be NULL

// stages.c
void schedule_launches(const Packer *packer, const LaunchList *launches);
bool is_in_shared_memory(const Chain *chain, const Buffer *buffer);

// memory.c
void place_again(const Packer *packer, const LaunchList *launches);

// branches.c
void choose_branches(const Packer *packer, const LaunchList *launches);
// Whether one writes what the other touches. Before buffers are placed, only the same one counts.
bool are_tied(const Launch *a, const Launch *b, bool are_placed);

#include "runtime/ranks/all_reduce.h"
#include "runtime/support/elements.h"
#include "tests/support/sandbox.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_done_at_third_asking(Transfer *transfer) {
  return --transfer->number == 0;
}

static struct {
  NumberType type;
  const void *values;
  void *sums;
  int count;
} begun[256];
static int begun_count, begun_in_place;

static void begin_doubling(NumberType type, const void *values, void *sums, int count,
                           Transfer *transfer) {
  cr_assert(((uintptr_t)values | (uintptr_t)sums) % (uintptr_t)number_size(type) == 0);
  begun[begun_count].type = type;
  begun[begun_count].values = values;
  begun[begun_count].sums = sums;
  begun[begun_count].count = count;
  begun_in_place += values == sums;
  transfer->number = begun_count++;
}

// As if a second rank held the same values. They are read as late as MPI may read them.
static bool finish_doubling(Transfer *transfer) {
  int at = transfer->number;
  for (int i = 0; i < begun[at].count; i++)
    element_store(begun[at].type, begun[at].sums, i,
                  2 * element_load(begun[at].type, begun[at].values, i));
  return true;
}

static const TfccTransport twin = {.begin_all_reduce = begin_doubling, .is_done = finish_doubling};

static TfccStep sum_of(int64_t offset, int64_t count) {
  return (TfccStep){.kind = STEP_ALL_REDUCE,
                    .address = {.space = SPACE_WORK, .offset = offset, .type = NUMBER_F32},
                    .count = count};
}

static TfccStep kernel_on(const TfccAddress *address) {
  return (TfccStep){.kernel = {.arguments = address, .argument_count = 1}};
}

Test(ranks, only_a_step_that_uses_a_sum_waits_for_it) {
  const TfccAddress first = {.space = SPACE_WORK, .offset = 36};
  const TfccAddress second = {.space = SPACE_WORK, .offset = 40};
  const TfccAddress elsewhere = {.space = SPACE_VARIABLES, .offset = 0};
  const TfccStep steps[] = {sum_of(0, 10),
                            kernel_on(&second),
                            kernel_on(&elsewhere),
                            sum_of(40, 1),
                            {.kind = STEP_LOOP, .inside = 1},
                            kernel_on(&first),
                            kernel_on(&second)};
  Ranks ranks = {.count = 2, .transport = &twin};
  AllReducer *sums = all_reducer_create(&ranks, &(TfccPlan){.steps = steps, .step_count = 7});
  const bool expected[] = {false, false, false, false, true, false, false};
  cr_assert_arr_eq(all_reduce_waits(sums), expected, sizeof expected);
  all_reducer_destroy(sums);
}

static void assert_sums_arrive(int rank_count) {
  enum { COUNT = 40 };
  TfccStep steps[COUNT];
  int64_t total = 0;
  for (int64_t i = 0; i < COUNT; total += steps[i++].count)
    steps[i] = sum_of(4 * total, 1 + i * i * 7919 % 20000);
  float *values = calloc((size_t)total, sizeof *values);
  cr_assert(values);
  for (int64_t i = 0; i < total; i++) values[i] = (float)i;
  Ranks ranks = {.count = rank_count, .transport = &twin, .patience = 100};
  AllReducer *sums = all_reducer_create(&ranks, &(TfccPlan){.steps = steps, .step_count = COUNT});
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < COUNT; i++) {
      all_reduce_begin(sums, &steps[i], values + steps[i].address.offset / 4);
      if (i % 8 == 7) all_reduce_advance(sums);
    }
    all_reduce_finish(sums);
  }
  int64_t right = 0;
  for (int64_t i = 0; i < total; i++) right += values[i] == 4 * (float)i;
  cr_assert_eq(right, total);
  all_reducer_destroy(sums);
  free(values);
}

Test(ranks, small_and_large_sums_all_arrive) {
  assert_sums_arrive(2);
  cr_assert_eq(begun_in_place, begun_count);
}

Test(ranks, four_ranks_sum_from_a_second_buffer) {
  assert_sums_arrive(4);
  cr_assert_eq(begun_in_place, 0);
}

Test(ranks, buffers_of_two_types_travel_in_their_own_buckets) {
  TfccStep steps[] = {sum_of(0, 3), sum_of(16, 1), sum_of(24, 1)};
  steps[1].address.type = NUMBER_F64;
  float three[] = {1, 2, 3}, one = 4;
  double wide = 0.1;
  void *values[] = {three, &wide, &one};
  Ranks ranks = {.count = 4, .transport = &twin, .patience = 100};
  AllReducer *reducer = all_reducer_create(&ranks, &(TfccPlan){.steps = steps, .step_count = 3});
  for (int i = 0; i < 3; i++) all_reduce_begin(reducer, &steps[i], values[i]);
  all_reduce_finish(reducer);
  cr_assert(three[0] == 2 && three[2] == 6 && wide == 0.2 && one == 8);
  all_reducer_destroy(reducer);
}

static bool is_done_after_a_suspension(Transfer *transfer) {
  if (transfer->number == 3) usleep(50000);
  return is_done_at_third_asking(transfer);
}

Test(ranks, a_suspended_job_has_no_dead_rank) {
  const TfccTransport suspended = {.is_done = is_done_after_a_suspension};
  Transfer transfer = {.number = 3};
  ranks_await(&(Ranks){.count = 2, .transport = &suspended, .patience = 0.01}, &transfer);
  cr_assert_eq(transfer.number, 0);
}

Test(ranks, shares_cover_each_row_once) {
  for (int64_t rows = 0; rows < 12; rows++) {
    int64_t next = 0;
    for (int rank = 0; rank < 5; rank++) {
      RankShare share = ranks_share(&(Ranks){.rank = rank, .count = 5}, rows);
      cr_assert(share.first == next && share.count <= (rows + 4) / 5);
      next += share.count;
    }
    cr_assert_eq(next, rows);
  }
}

Test(ranks, several_tasks_need_mpi) {
  clearenv();
  const TfccProgram program = {0};
  Ranks ranks;
  Error error;
  setenv("SLURM_NTASKS", "4", 1); // the batch script's own process has this too
  cr_assert(ranks_join(&ranks, &program, &error));
  setenv("SLURM_STEP_NUM_TASKS", "4", 1);
  cr_assert_not(ranks_join(&ranks, &program, &error));
  cr_assert(strstr(error.message, "compiled without --mpi"));
  setenv("TFCC_SEPARATE_TASKS", "1", 1);
  cr_assert(ranks_join(&ranks, &program, &error));
}

Test(ranks, an_interactive_shell_is_one_task_unless_it_launches_more) {
  clearenv();
  Ranks ranks;
  Error error;
  setenv("SLURM_STEP_NUM_TASKS", "8", 1);
  setenv("SLURM_PTY_PORT", "40000", 1);
  // Joining this MPI would crash, as the real one would wait for the seven others.
  cr_assert(ranks_join(&ranks, &(TfccProgram){.transport = &twin}, &error));
  cr_assert(ranks.count == 1 && !ranks.transport);
  const char *launched[][2] = {{"SLURM_PROCID", "3"},
                               {"SLURM_TASK_PID", formatted("%d", getpid())},
                               {"OMPI_COMM_WORLD_SIZE", "2"},
                               {"PMI_SIZE", "2"}};
  for (size_t i = 0; i < sizeof launched / sizeof *launched; i++) {
    setenv(launched[i][0], launched[i][1], 1);
    cr_assert_not(ranks_join(&ranks, &(TfccProgram){0}, &error), "%s", launched[i][0]);
    unsetenv(launched[i][0]);
  }
}

#include "runtime/device/cpu/tally.h"

#include "runtime/device/cpu/batch.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <stdlib.h>

// A thread's work up to a barrier.
typedef struct {
  double work;
  Circle circle;
} WorkToBarrier;

typedef struct {
  WorkToBarrier *legs;
  int64_t count, done;
  double work;  // since its last barrier
  double clock; // the longest path to the start of leg `done`
} Itinerary;

struct Tally {
  const TfccPlan *plan;
  PlanCount count;
  Itinerary *itineraries; // by member
  double *shares;         // by step: the work of the member at hand
  int member;
};

static void close_shares(Tally *tally) {
  for (int i = 0; i < tally->plan->step_count; i++) {
    StepCount *step = &tally->count.steps[i];
    step->longest_share = fmax(step->longest_share, tally->shares[i]);
    tally->shares[i] = 0;
  }
}

void tally_call(Tally *tally, int member, const TfccStep *step, int64_t rows, double share,
                bool is_replica) {
  if (member != tally->member) close_shares(tally);
  tally->member = member;
  double work = share * kernel_work(&step->kernel, rows);
  tally->itineraries[member].work += work;
  tally->shares[step - tally->plan->steps] += work;
  if (is_replica) return;
  StepCount *count = &tally->count.steps[step - tally->plan->steps];
  count->flops += share * kernel_flops(&step->kernel, rows);
  count->bytes += share * (double)size_for(step->kernel.traffic, rows);
  count->work += work;
  tally->count.work += work;
}

void tally_copy(Tally *tally, int member, int64_t bytes, bool is_replica) {
  double work = 2 * WORK_OF_A_BYTE * (double)bytes;
  tally->itineraries[member].work += work;
  tally->count.work += is_replica ? 0 : work;
}

void tally_meet(Tally *tally, int member, Circle circle) {
  Itinerary *own = &tally->itineraries[member];
  HEAP_PUSH(own->legs, own->count, ((WorkToBarrier){own->work, circle}));
  own->work = 0;
  if (own->count > tally->count.barriers) tally->count.barriers = own->count;
}

// ---- The longest path ----

// Lets a circle pass the barrier at which its first member stands, if all the others stand there
// too.
static bool pass_barrier(Itinerary *itineraries, int first) {
  Itinerary *members = itineraries + first;
  if (members->done == members->count) return false;
  Circle circle = members->legs[members->done].circle;
  if (circle.first != first) return false;
  double latest = 0;
  for (const Itinerary *member = members; member < members + circle.size; member++) {
    const WorkToBarrier *leg = &member->legs[member->done];
    if (leg->circle.level != circle.level || leg->circle.first != first) return false;
    latest = fmax(latest, member->clock + leg->work);
  }
  for (Itinerary *member = members; member < members + circle.size; member++) {
    member->clock = latest;
    member->done++;
  }
  return true;
}

static double longest_path(Itinerary *itineraries, int threads) {
  for (bool moved = true; moved;) {
    moved = false;
    for (int member = threads - 1; member >= 0; member--)
      while (pass_barrier(itineraries, member)) moved = true;
  }
  return itineraries->clock + itineraries->work;
}

// ---- Walks ----

static PlanCount count_batch(Batch batch) {
  const TfccPlan *plan = batch.plan;
  size_t steps = (size_t)plan->step_count + 1;
  Tally tally = {plan,
                 {.steps = heap_zeroed(steps, sizeof(StepCount))},
                 heap_zeroed((size_t)batch.threads, sizeof(Itinerary)),
                 .shares = heap_zeroed(steps, sizeof(double))};
  batch.tally = &tally;
  batch.division.steps = heap_zeroed(steps, sizeof(StepDivision));
  batch.data = batch.rows ? &(Rows){0} : NULL;
  batch.first_step = plan->invariant_steps;
  batch.private_rows = division_scratch(plan, batch.rows, batch.threads).replicates;
  batch_run(&batch);
  close_shares(&tally);
  tally.count.longest_path = longest_path(tally.itineraries, batch.threads);
  for (int i = 0; i < batch.threads; i++) free(tally.itineraries[i].legs);
  free(tally.itineraries);
  free(tally.shares);
  free(batch.division.steps);
  return tally.count;
}

PlanCount tally_plan(const TfccProgram *program, const TfccPlan *plan, int64_t rows, int threads) {
  return count_batch((Batch){program, plan, .threads = threads, .rows = rows});
}

void plan_count_free(PlanCount *count) {
  free(count->steps);
  count->steps = NULL;
}

int64_t tally_all_reduces(const TfccProgram *program, const TfccPlan *plan, int64_t rows) {
  AllReducer *counter = all_reducer_create(NULL, plan);
  AUTO(plan_count_free)
  PlanCount count =
      count_batch((Batch){program, plan, .threads = 1, .reducer = counter, .rows = rows});
  int64_t calls = all_reduce_calls(counter);
  all_reducer_destroy(counter);
  return calls;
}

int tally_useful_threads(const TfccProgram *program, const TfccPlan *plan, int64_t rows, int most) {
  double before = INFINITY;
  int threads = 1;
  for (; threads <= most; threads *= 2) {
    AUTO(plan_count_free) PlanCount count = tally_plan(program, plan, rows, threads);
    // Each level of a barrier's tree adds a trip between cores.
    double path = count.longest_path + (double)count.barriers * plan->barrier_flops * log2(threads);
    if (path > 0.75 * before) break;
    before = path;
  }
  return threads / 2;
}

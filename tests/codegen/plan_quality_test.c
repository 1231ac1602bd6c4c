// Other tests pass as long as results are right. These fail when a plan of an example model gets
// worse, as by one lost fusion. When a change improves a plan, lower its limits.
#include "codegen/gpu/launches/launches.h"
#include "codegen/target/targets.h"
#include "compiler/pipeline.h"
#include "tests/support/sandbox.h"

#include <glob.h>
#include <string.h>

TestSuite(plan_quality, IN_SANDBOX);

// Of one batch of the usual size. A kernel in a loop counts once. A GPU's memory includes the
// partial sums of split-K, and what lets launches on different branches run at once.
typedef struct {
  int64_t kernels, moved_kib, memory_kib;
} PlanCost;

typedef struct {
  const char *model;
  PlanCost cpu, gpu;
  int launches;
} PlanLimits;

static const PlanLimits LIMITS[] = {
    {"burgers", {210, 922000, 33200}, {194, 922000, 216000}, 5034},
    {"cifar10", {79, 2250000, 117000}, {55, 753000, 180000}, 24},
    {"conv", {4, 26400, 13200}, {5, 252000, 125000}, 5},
    {"diffusion", {25, 2670, 742}, {29, 2610, 1000}, 5},
    {"emulator", {39, 164000, 4330}, {30, 63300, 26200}, 11},
    {"fashion", {99, 446000, 29300}, {88, 224000, 48800}, 26},
    {"forecaster", {41, 135000, 12100}, {37, 134000, 52800}, 10},
    {"fourier", {145, 46900, 9800}, {143, 46900, 11900}, 8},
    {"gan", {54, 57000, 20400}, {66, 65700, 24800}, 19},
    {"gpt", {424, 402000, 42900}, {361, 385000, 70000}, 57},
    {"hello", {1, 2, 2}, {1, 2, 2}, 2},
    {"inverse", {120, 3920, 792}, {122, 3920, 1070}, 804},
    {"mnist", {19, 3320, 1400}, {24, 4120, 1800}, 6},
    {"mnist512", {19, 12300, 5190}, {24, 15500, 7170}, 6},
    {"penguins", {21, 60, 22}, {26, 64, 26}, 4},
    {"photos", {65, 270000, 5400}, {48, 135000, 36600}, 18},
    {"pinn", {40, 755, 192}, {46, 757, 244}, 4},
    {"resnet20", {565, 3860000, 194000}, {425, 1800000, 238000}, 137},
    {"rollout", {105, 19100, 3470}, {101, 19100, 6610}, 10},
    {"signal", {89, 18700, 3140}, {95, 17400, 2680}, 19},
    {"surrogate", {29, 373, 136}, {36, 378, 155}, 5},
    {"unet", {250, 1160000, 75700}, {126, 398000, 86700}, 53},
    {"vae", {35, 22800, 7710}, {39, 24300, 10200}, 10},
    {"weather", {25, 89, 38}, {30, 97, 43}, 4},
};

// The training step, or prediction where there is none.
static int main_entry(const Module *module) {
  const Entry *train = module_entry(module, ENTRY_TRAIN);
  return (int)((train->name ? train : module_entry(module, ENTRY_PREDICT)) - module->entries.items);
}

static int64_t bytes_accessed(const AccessList *accesses, int64_t rows) {
  int64_t bytes = 0;
  for (int i = 0; i < accesses->count; i++) {
    const Buffer *buffer = accesses->items[i].buffer;
    bytes += shape_size(buffer->shape) * number_size(buffer->type) * (buffer->batched ? rows : 1);
  }
  return bytes;
}

static PlanCost plan_cost(const Plan *plan) {
  const EntryPlan *entry = &plan->entries[main_entry(plan->module)];
  int64_t rows = plan->module->usual_rows, kernels = 0, moved = 0;
  for (int i = 0; i < entry->steps.count; i++) {
    const Step *step = &entry->steps.items[i];
    if (step->kind != STEP_KERNEL) continue;
    kernels++;
    moved += bytes_accessed(&step->group->reads, rows) + bytes_accessed(&step->group->writes, rows);
  }
  int64_t memory =
      plan->variable_bytes + entry->work_bytes + entry->row_bytes * rows + entry->scratch_bytes;
  return (PlanCost){kernels, quotient_up(moved, 1024), quotient_up(memory, 1024)};
}

static void expect_within(PlanCost cost, PlanCost limit, const char *model, const char *target) {
  cr_expect(
      cost.kernels <= limit.kernels && cost.moved_kib <= limit.moved_kib &&
          cost.memory_kib <= limit.memory_kib,
      "%s on %s: %ld kernels move %ld KiB within %ld KiB, but the limits are %ld, %ld and %ld",
      model, target, (long)cost.kernels, (long)cost.moved_kib, (long)cost.memory_kib,
      (long)limit.kernels, (long)limit.moved_kib, (long)limit.memory_kib);
}

// A launch in a loop counts for each iteration.
static int64_t count_launches(const LaunchList *launches) {
  int64_t count = 0;
  for (int i = 0; i < launches->count; i++) {
    const Launch *launch = launches->items[i];
    count +=
        launch->loop ? launch->loop->step->loop->trip_count * count_launches(&launch->body) : 1;
  }
  return count;
}

static void check_model(const PlanLimits *limits) {
  Arena *arena = arena_create();
  const Model *model =
      model_load(arena, formatted("%s/models/%s.model", SOURCE_FOLDER, limits->model), NULL, 0,
                 NUMBER_F32, stderr);
  cr_assert_not_null(model);
  TargetList cpus = {0};
  Error error;
  cr_assert(choose_cpus(arena, &(TargetOptions){.cpus = "x86-64-v3"}, &cpus, &error));
  const Target *cpu = &cpus.items[0];
  expect_within(plan_cost(plan_for(&model->module, cpu)), limits->cpu, limits->model, cpu->name);
  const Target *gpu = gpu_targets(arena, 90, &(TargetOptions){.precision = PRECISION_TF32}).items;
  const GpuPlan *plan = pack_launches(plan_for(&model->module, gpu));
  expect_within(plan_cost(plan->plan), limits->gpu, limits->model, gpu->name);
  int launches = 1 + (int)count_launches(&plan->entries[main_entry(&model->module)]); // 1 gathers
  cr_expect_leq(launches, limits->launches, "%s takes %d launches", limits->model, launches);
  arena_destroy(arena);
}

Test(plan_quality, never_stores_the_gradient_of_a_large_table) {
  Arena *arena = arena_create();
  const Model *model = model_load(arena, SOURCE_FOLDER "/bench/models/recommender.model", NULL, 0,
                                  NUMBER_F32, stderr);
  cr_assert_not_null(model);
  TargetList cpus = {0};
  cr_assert(choose_cpus(arena, &(TargetOptions){.cpus = "x86-64-v3"}, &cpus, IGNORED_ERROR));
  const Plan *plan = plan_for(&model->module, &cpus.items[0]);
  cr_expect_lt(plan->entries[main_entry(plan->module)].work_bytes, plan->variable_bytes / 50);
  arena_destroy(arena);
}

Test(plan_quality, of_the_example_models) {
  for (int i = 0; i < COUNT_OF(LIMITS); i++) check_model(&LIMITS[i]);
  glob_t models;
  cr_assert_eq(glob(SOURCE_FOLDER "/models/*.model", 0, NULL, &models), 0);
  cr_expect_eq(models.gl_pathc, COUNT_OF(LIMITS), "each model needs its limits");
  globfree(&models);
}
